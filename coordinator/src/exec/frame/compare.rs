//! Tests of a frame's cells. Each gives a matrix of ones and zeros.

use fedra_common::Result;
use fedra_common::data::frame::ColumnType;
use fedra_common::op::{Axis, Binary, Op, Unary};
use fedra_planner::graph::{Graph, Tensor};

use super::{Frame, layers};

/// Applies a function to each cell and one number.
pub fn with_scalar(graph: &mut Graph, x: &Tensor, function: Binary, number: f64) -> Result<Tensor> {
    let number = graph.scalar(number)?;
    graph.zip(function, vec![x.clone(), number])
}

/// When two cells with different texts, or with none, are still equal because their numbers are.
#[derive(Clone, Copy, PartialEq)]
enum NumbersMatch {
    /// A text is compared with a number, so `1.0` and `01` are both 1.
    Always,
    UnlessWords,
    /// Both columns keep their spelling, so only a bare number stands for its plainest text.
    IfOneIsBare,
}

impl NumbersMatch {
    fn between(a: ColumnType, b: ColumnType) -> Self {
        match (a.keeps_spelling(), b.keeps_spelling()) {
            (true, true) => Self::IfOneIsBare,
            (true, false) if !b.holds_text() => Self::Always,
            (false, true) if !a.holds_text() => Self::Always,
            _ => Self::UnlessWords,
        }
    }
}

impl Frame {
    pub fn is_word(&self, graph: &mut Graph) -> Result<Tensor> {
        with_scalar(graph, &self.layers[2], Binary::Greater, 0.0)
    }

    pub fn is_missing(&self, graph: &mut Graph) -> Result<Tensor> {
        let no_number = graph.map(Unary::IsNan, &self.layers[0])?;
        if !self.has_texts() {
            return Ok(no_number);
        }
        let no_text = graph.map(Unary::Not, &self.layers[1])?;
        graph.zip(Binary::And, vec![no_number, no_text])
    }

    /// The layers in a form that does not depend on spelling: a word keeps its code and check, and any other cell its
    /// number. The other layers of a cell are NaN.
    pub fn canonical(&self, graph: &mut Graph) -> Result<[Tensor; 3]> {
        let (is_word, none) = (self.is_word(graph)?, graph.scalar(f64::NAN)?);
        layers(|at| match at {
            0 if !self.has_texts() => Ok(self.layers[0].clone()),
            0 => graph.select(is_word.clone(), none.clone(), self.layers[0].clone()),
            _ if !self.has_texts() => Ok(none.clone()),
            _ => graph.select(is_word.clone(), self.layers[at].clone(), none.clone()),
        })
    }

    /// Compares two frames cell by cell. A missing cell equals another, and a single row or column of either is
    /// broadcast.
    pub fn equals(&self, graph: &mut Graph, other: &Self) -> Result<Tensor> {
        let cols = Op::Zip(Binary::Equal).shape(&[self.shape(), other.shape()])?.cols;
        if cols == 0 || !(self.has_texts() || other.has_texts()) {
            return graph.zip(Binary::Matches, vec![self.layers[0].clone(), other.layers[0].clone()]);
        }
        let kind = |frame: &Self, at: usize| frame.columns[at % frame.columns.len()].kind;
        let rule = |at| NumbersMatch::between(kind(self, at), kind(other, at));
        let widest = if self.columns.len() == cols { self } else { other };
        let mut parts = Vec::new();
        for run in widest.columns.runs_by(rule) {
            let mut part = |frame: &Self| match frame.columns.len() {
                1 => Ok(frame.clone()),
                _ => frame.slice(graph, Axis::Cols, run.clone()),
            };
            let (ours, theirs) = (part(self)?, part(other)?);
            parts.push(ours.equals_by(graph, &theirs, rule(run.start))?);
        }
        graph.bind(Axis::Cols, &parts)
    }

    fn equals_by(&self, graph: &mut Graph, other: &Self, rule: NumbersMatch) -> Result<Tensor> {
        let ([_, our_codes, our_checks], [_, their_codes, their_checks]) = (&self.layers, &other.layers);
        let both = |at: usize| vec![self.layers[at].clone(), other.layers[at].clone()];
        // NaN matches NaN, and a word is NaN too, so each rule must also tell a word from a missing cell.
        let mut by_number = vec![graph.zip(Binary::Matches, both(0))?];
        if rule == NumbersMatch::Always {
            let are_missing = vec![self.is_missing(graph)?, other.is_missing(graph)?];
            by_number.push(graph.zip(Binary::Equal, are_missing)?);
            return graph.zip(Binary::And, by_number);
        }
        for checks in [our_checks, their_checks] {
            by_number.push(with_scalar(graph, checks, Binary::LessOrEqual, 0.0)?);
        }
        if rule == NumbersMatch::IfOneIsBare {
            let both_have_text = graph.zip(Binary::And, both(1))?;
            by_number.push(graph.map(Unary::Not, &both_have_text)?);
        }
        // A check's sign depends on its column's type, so only its size belongs to the text.
        let hashes = vec![graph.map(Unary::Abs, our_checks)?, graph.map(Unary::Abs, their_checks)?];
        let same_code = graph.zip(Binary::Equal, vec![our_codes.clone(), their_codes.clone()])?;
        let by_text = vec![same_code, graph.zip(Binary::Equal, hashes)?, their_codes.clone()];
        let either = vec![graph.zip(Binary::And, by_text)?, graph.zip(Binary::And, by_number)?];
        graph.zip(Binary::Or, either)
    }
}
