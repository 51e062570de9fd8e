//! What a script knows of a matrix beside its cells, and how that follows it through ops.

use std::collections::HashSet;
use std::rc::Rc;

use fedra_common::op::{Axis, ElementWise, Flow, Move, Op, Over};
use fedra_common::text::folded;
use fedra_common::{Error, Matrix, Result, Shape, ensure};

use super::{Names, Tensor};

#[derive(Clone, Default)]
pub(super) struct Metadata {
    /// The names of the columns.
    names: Option<Names>,
    /// The names of the rows, as a model's coefficients have them. They check products, and label a table.
    row_names: Option<Names>,
    /// Whether the matrix is made from a named data set, so that NaN is a missing value and follows R's rules.
    keeps_missing: bool,
    /// Whether the cells are truth values, as those of a comparison are: 0, 1 or missing.
    is_boolean: bool,
    /// What the rows are, if the matrix is a table. A table is shown and written with the names of its rows, and a file
    /// has those under this heading.
    heading: Option<Rc<str>>,
    /// Whether it is made from rows of several sites that were sorted together, so that no one knows whose each is.
    mixes_sites: bool,
}

impl Metadata {
    /// The metadata of the result of `op`, as the script sees it.
    pub fn after(op: &Op, inputs: &[Tensor], result: Shape) -> Result<Self> {
        let same_table = || inputs.iter().find(|input| input.is_table() && input.shape() == result);
        let row_names = match op {
            Op::Map(_) | Op::Zip(_) => same_table().and_then(|table| table.metadata.row_names.clone()),
            Op::Slice(Axis::Rows, range) => inputs[0].metadata.row_names.as_ref().map(|names| names.slice(range)),
            Op::Slice(Axis::Cols, _) | Op::Bind(Axis::Cols) | Op::Assign { .. } => inputs[0].metadata.row_names.clone(),
            _ => None,
        };
        let keeps_missing = inputs.iter().any(Tensor::keeps_missing);
        let is_boolean = match op {
            Op::Map(function) => function.is_predicate(),
            Op::Zip(function) => function.is_predicate(),
            Op::Slice(..) | Op::Bind(_) | Op::Assign { .. } | Op::Reverse(_) => inputs.iter().all(Tensor::is_boolean),
            _ => false,
        };
        let is_labelled = row_names.is_some() && result != Shape::SCALAR;
        let heading = inputs.iter().find_map(|input| input.metadata.heading.clone()).filter(|_| is_labelled);
        let mixes_sites = inputs.iter().any(|input| input.metadata.mixes_sites && input.shape().rows > 1)
            || (*op == Op::Lookup && inputs[1].node.range_count() > 1);
        Ok(Self { names: names_after(op, inputs, result)?, row_names, keeps_missing, is_boolean, heading, mixes_sites })
    }

    pub fn transposed(&self) -> Self {
        Self { names: self.row_names.clone(), row_names: self.names.clone(), ..self.clone() }
    }

    /// The same metadata without names, for an op after which they no longer apply.
    pub fn unnamed(&self) -> Self {
        Self { keeps_missing: self.keeps_missing, mixes_sites: self.mixes_sites, ..Self::default() }
    }

    /// The metadata for the rows that a filter keeps.
    pub fn of_some_rows(&self) -> Self {
        Self { row_names: None, heading: None, ..self.clone() }
    }

    /// The metadata for the columns that a mask keeps. They have names only if its cells are known.
    pub fn of_columns_at(&self, mask: Option<Matrix>) -> Result<Self> {
        let (Some(names), Some(mask)) = (&self.names, mask) else {
            return Ok(self.unnamed());
        };
        let mask = mask.to_dense()?;
        let kept = mask.cells().iter().enumerate().filter(|(_, cell)| **cell != 0.0).map(|(col, _)| col);
        Ok(Self { names: Some(names.picked(kept)?), ..self.unnamed() })
    }
}

impl Tensor {
    /// Whether it is at the coordinator, and has rows of several sites that were sorted together.
    pub(super) fn mixes_sites(&self) -> bool {
        self.metadata.mixes_sites && !self.node.is_federated()
    }

    /// These cells, with the names and marks of another matrix of their shape.
    pub fn described_as(self, other: &Self) -> Self {
        Self { metadata: other.metadata.clone(), ..self }
    }

    pub fn keeps_missing(&self) -> bool {
        self.metadata.keeps_missing
    }

    /// Marks the matrix's NaNs as missing values if `keeps`, and otherwise leaves it as it is.
    pub fn keeping_missing(mut self, keeps: bool) -> Self {
        self.metadata.keeps_missing |= keeps;
        self
    }

    pub fn is_boolean(&self) -> bool {
        self.metadata.is_boolean
    }

    /// States whether the cells are truth values, where the op that made them does not show it.
    pub fn boolean_if(mut self, is_boolean: bool) -> Self {
        self.metadata.is_boolean = is_boolean;
        self
    }

    pub fn is_table(&self) -> bool {
        self.metadata.heading.is_some()
    }

    /// What the rows of a table are, such as `term`.
    pub fn heading(&self) -> Option<&str> {
        self.metadata.heading.as_deref()
    }

    /// The same cells as a table with these names for its rows and columns.
    pub fn into_table(mut self, heading: &str, rows: Names, cols: Names) -> Self {
        (self.metadata.row_names, self.metadata.names) = (Some(rows), Some(cols));
        self.metadata.heading = Some(heading.into());
        self
    }

    /// The same cells and names, shown and written as those of any matrix.
    pub fn into_plain(mut self) -> Self {
        self.metadata.heading = None;
        self
    }

    pub fn row_names(&self) -> Option<&Names> {
        self.metadata.row_names.as_ref()
    }

    pub fn names(&self) -> Option<&Names> {
        self.metadata.names.as_ref()
    }

    /// The same matrix with these column names, which must be as many as its columns.
    pub fn with_names(mut self, names: Option<Names>) -> Self {
        self.metadata.names = names;
        self
    }

    /// The same matrix with a name for each column. An empty list leaves it unnamed.
    pub fn named(self, names: &[impl AsRef<str>]) -> Result<Self> {
        let (given, cols) = (names.len(), self.shape().cols);
        ensure!(given == cols || given == 0, "{given} names do not fit {cols} columns");
        Ok(self.with_names((given > 0).then(|| Names::new(names.iter())).transpose()?))
    }

    /// Fails if its columns and the rows of the factor to its right have the same names in different orders.
    pub(super) fn ensure_lined_up_with(&self, right: &Self) -> Result<()> {
        match (self.names(), &right.metadata.row_names) {
            (Some(ours), Some(theirs)) => ensure_same_order(ours, theirs),
            _ => Ok(()),
        }
    }

    /// The header for a file, if each column has a name of its own.
    pub fn header(&self) -> Option<Vec<String>> {
        let (named, mut seen) = (self.names()?.entries(), HashSet::new());
        let is_header = named.len() == self.shape().cols && named.iter().all(|(_, name)| seen.insert(folded(name)));
        is_header.then(|| named.iter().map(|(_, name)| name.to_string()).collect())
    }
}

/// The column names of an op's result. Names follow a matrix through the ops that keep its columns what they are.
fn names_after(op: &Op, inputs: &[Tensor], result: Shape) -> Result<Option<Names>> {
    let Some(any) = inputs.iter().find_map(Tensor::names) else { return Ok(None) };
    Ok(match op.flow() {
        Flow::Move(Move::Slice(Axis::Cols, range)) => Some(any.slice(range)),
        Flow::Move(Move::Bind(Axis::Cols)) => {
            Some(Names::concat(&Vec::from_iter(inputs.iter().map(|input| (input.names(), input.shape().cols))))?)
        }
        Flow::Move(Move::Assign { col, .. }) => {
            if let (Some(target), Some(block)) = (inputs[0].names(), inputs[1].names()) {
                ensure_same_order(&target.slice(&(col..col + block.width())), block)?;
            }
            inputs[0].names().cloned()
        }
        Flow::Reduce(Over::Rows) | Flow::Scan(Axis::Rows) => {
            inputs[0].names().filter(|names| names.width() == result.cols).cloned()
        }
        Flow::ElementWise(ElementWise::Arithmetic)
        | Flow::Move(Move::Slice(Axis::Rows, _) | Move::Bind(Axis::Rows) | Move::Reverse(Axis::Rows)) => {
            let mut full = inputs.iter().filter_map(Tensor::names).filter(|names| names.width() == result.cols);
            let Some(first) = full.next() else { return Ok(None) };
            let Some(other) = full.find(|&names| names != first) else { return Ok(Some(first.clone())) };
            ensure_same_order(first, other)?;
            // A column that mixes two others is neither of them.
            Some(Names::blank(result.cols)?)
        }
        Flow::Generated(_) | Flow::ElementWise(_) | Flow::Move(_) | Flow::WithinRows | Flow::Lookup => None,
        Flow::Product { .. } | Flow::Scan(_) | Flow::Reduce(_) | Flow::AcrossRows(_) | Flow::Table => None,
        Flow::Training(_) | Flow::Keyed(_) => None,
    })
}

/// Fails if two tables have the same columns in different orders, since those are not meant to be paired by position.
fn ensure_same_order(ours: &Names, theirs: &Names) -> Result<()> {
    if ours.width() == 1 || ours == theirs {
        return Ok(());
    }
    let [sorted, other] = [ours, theirs].map(|names| {
        let mut named: Vec<_> = names.entries().into_iter().map(|(col, name)| (folded(&name), col + 1)).collect();
        named.sort_unstable();
        named
    });
    let are_the_same =
        [sorted.len(), other.len()] == [ours.width(); 2] && sorted.iter().zip(&other).all(|(a, b)| a.0 == b.0);
    match sorted.iter().zip(&other).find(|(a, b)| are_the_same && a.1 != b.1) {
        Some(((name, here), (_, there))) => {
            Err(Error::invalid(format!("{name:?} is column {here} of one matrix and column {there} of the other"))
                .with_help("put the columns in one order, or take the names off one with `setNames(X, list())`"))
        }
        None => Ok(()),
    }
}
