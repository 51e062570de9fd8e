//! Tests of a frame's cells. Each gives a matrix of ones and zeros.

use fedra_common::Result;
use fedra_common::op::{Binary, Unary};
use fedra_planner::graph::{Graph, Tensor};

use super::{Frame, layers};

/// Applies a function to each cell and one number.
pub fn with_scalar(graph: &mut Graph, x: &Tensor, function: Binary, number: f64) -> Result<Tensor> {
    let number = graph.scalar(number)?;
    graph.zip(function, vec![x.clone(), number])
}

impl Frame {
    pub fn is_word(&self, graph: &mut Graph) -> Result<Tensor> {
        with_scalar(graph, &self.layers[2], Binary::Greater, 0.0)
    }

    pub fn is_missing(&self, graph: &mut Graph) -> Result<Tensor> {
        let no_number = graph.map(Unary::IsNan, &self.layers[0])?;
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

    /// Compares two frames cell by cell. A missing cell equals another, and a single row or column of `other` is
    /// broadcast.
    pub fn equals(&self, graph: &mut Graph, other: &Self) -> Result<Tensor> {
        let (ours, theirs) = (self.canonical(graph)?, other.canonical(graph)?);
        let agree = layers(|at| graph.zip(Binary::Matches, vec![ours[at].clone(), theirs[at].clone()]))?;
        graph.zip(Binary::And, agree.into())
    }
}
