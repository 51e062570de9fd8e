//! Column names, which follow a matrix through the ops that keep its columns what they are.

use std::collections::HashSet;
use std::rc::Rc;

use fedra_common::format::folded;
use fedra_common::op::{Axis, Op};
use fedra_common::{Result, Shape, ensure};

use super::Tensor;

/// One for each column. An empty one is no name.
pub type Names = Rc<[Rc<str>]>;

impl Tensor {
    pub fn names(&self) -> Option<&Names> {
        self.names.as_ref()
    }

    /// For a file, in which each column needs a name of its own.
    pub fn header(&self) -> Option<Vec<String>> {
        let (names, mut seen) = (self.names()?, HashSet::from([String::new()]));
        names.iter().map(|name| seen.insert(folded(name)).then(|| name.to_string())).collect()
    }

    /// No names at all leave it unnamed.
    pub fn named(self, names: &[impl AsRef<str>]) -> Result<Self> {
        let (given, cols) = (names.len(), self.shape().cols);
        ensure!(given == cols || given == 0, "{given} names do not fit {cols} columns");
        let names = (given > 0).then(|| names.iter().map(|name| name.as_ref().trim().into()).collect());
        Ok(Self { names, ..self })
    }

    /// The names of the columns that `mask` keeps, if that is at hand.
    pub(super) fn names_kept(&self, mask: &Self) -> Option<Names> {
        let (names, mask) = (self.names()?, mask.node.part(0).filter(|_| mask.node.map.is_none())?);
        let kept = names
            .iter()
            .zip(mask.to_dense().ok()?.cells())
            .filter(|(_, cell)| **cell != 0.0)
            .map(|(name, _)| name.clone())
            .collect();
        Some(kept)
    }
}

/// The names of the result of `op`, as the script sees it.
pub(super) fn after(op: &Op, inputs: &[Tensor], result: Shape) -> Option<Names> {
    let any = inputs.iter().find_map(Tensor::names)?;
    match op {
        Op::Slice(Axis::Cols, range) => Some(any[range.clone()].into()),
        Op::Bind(Axis::Cols) => {
            let blank: Rc<str> = "".into();
            let own = |input: &Tensor| {
                input.names().map_or_else(|| vec![blank.clone(); input.shape().cols], |it| it.to_vec())
            };
            Some(inputs.iter().flat_map(own).collect())
        }
        Op::Assign { .. } => inputs[0].names.clone(),
        Op::Map(_)
        | Op::Zip(_)
        | Op::Select
        | Op::Slice(Axis::Rows, _)
        | Op::Bind(Axis::Rows)
        | Op::Reverse(Axis::Rows) => {
            // A column that mixes two others is neither of them.
            let mut full = inputs.iter().filter_map(Tensor::names).filter(|names| names.len() == result.cols);
            let first = full.next()?;
            full.all(|names| names == first).then(|| first.clone())
        }
        _ => None,
    }
}
