//! Matrices that only pick or scale rows. A product with one is done without it.

use fedra_common::op::{Binary, Generator, Number, Op};
use fedra_common::{Matrix, Result, Shape};

use super::{Graph, Rewrite, Tensor};
use crate::placement::Placement;

/// What a one-hot or diagonal matrix was made from.
#[derive(Clone)]
pub(super) enum Selection {
    /// Each row has a 1 in the column that its label names.
    Rows { labels: Tensor },
    /// The weights are on the diagonal.
    Diagonal { weights: Tensor },
}

const POSITIONS: Generator = Generator::Sequence { from: Number(1.0), step: Number(1.0) };

impl Graph {
    /// Whether a matrix is known to be the column 1, 2, 3, ...
    pub fn is_positions(&self, x: &Tensor) -> bool {
        if x.shape().cols != 1 || x.node.is_federated() {
            return false;
        }
        if let Some(pending) = self.pending_op(&x.node) {
            return matches!(pending.op.shared(), Some(&Op::Generate { generator, .. }) if generator == POSITIONS);
        }
        let Some(cells) = self.cells.get(&x.node, 0).map(Matrix::stored) else { return false };
        cells.len() == x.shape().rows && cells.iter().zip(1u64..).all(|(&cell, position)| cell == position as f64)
    }

    fn selection(&self, x: &Tensor) -> Option<&Selection> {
        self.annotations.selections.get(x.node.key).map(Box::as_ref)
    }

    /// Records that `x` is a selection, which keeps its source alive. One that is made from another selection is not
    /// recorded, or a loop could chain them without end.
    fn record_selection(&mut self, x: &Tensor, selection: Selection) {
        let (Selection::Rows { labels: source } | Selection::Diagonal { weights: source }) = &selection;
        if self.selection(source).is_none() && self.selection(x).is_none() {
            self.annotations.selections.insert(x.node.key, Box::new(selection));
        }
    }

    /// The column 1, 2, ..., `rows`.
    pub fn positions(&mut self, rows: usize) -> Result<Tensor> {
        self.generate(POSITIONS, Shape::new(rows, 1))
    }

    /// Rows of zeros with a value, by default 1, in the column that each label names.
    pub fn one_hot(&mut self, labels: Tensor, values: Option<Tensor>, cols: usize) -> Result<Tensor> {
        let selection = values.is_none().then(|| Selection::Rows { labels: labels.clone() });
        let values = values.map_or_else(|| self.scalar(1.0), Ok)?;
        let result = self.apply(Op::OneHot { cols }, &[labels, values])?;
        if let Some(selection) = selection {
            self.record_selection(&result, selection);
        }
        Ok(result)
    }

    /// As [`one_hot`](Self::one_hot), with NaN in the rows whose label is missing, since zeros would pass for a
    /// category. A product with it is still a look-up, in which such a row finds zeros: that is how padding is
    /// embedded.
    pub fn one_hot_or_missing(&mut self, labels: Tensor, values: Option<Tensor>, cols: usize) -> Result<Tensor> {
        let is_selection = values.is_none() && labels.keeps_missing();
        let dummies = self.one_hot(labels.clone(), values, cols)?;
        let result = self.missing_where(&labels, dummies)?;
        if is_selection {
            self.record_selection(&result, Selection::Rows { labels });
        }
        Ok(result)
    }

    /// The square matrix with a column of weights on its diagonal.
    pub fn diagonal_matrix(&mut self, weights: Tensor) -> Result<Tensor> {
        let size = weights.shape().rows;
        let positions = self.positions(size)?;
        let result = self.one_hot(positions, Some(weights.clone()), size)?;
        self.record_selection(&result, Selection::Diagonal { weights });
        Ok(result)
    }

    /// A chain of factors, with each selection applied to its neighbour.
    pub(super) fn absorb_selections(&mut self, factors: &[Tensor]) -> Result<Vec<Tensor>> {
        // The chain is built from the right, and reversed at the end.
        let mut chain: Vec<Tensor> = Vec::with_capacity(factors.len());
        for left in factors.iter().rev() {
            let Some(right) = chain.last_mut() else {
                chain.push(left.clone());
                continue;
            };
            *right = match (self.selection(left).cloned(), self.selection(right).cloned()) {
                (Some(Selection::Diagonal { weights }), _) => self.zip(Binary::Term, vec![right.clone(), weights])?,
                (_, Some(Selection::Diagonal { weights })) => {
                    self.zip(Binary::Term, vec![left.clone(), weights.t()])?
                }
                (Some(Selection::Rows { labels }), _) if !left.transposed && right.placement() != Placement::Rows => {
                    self.apply(Op::Lookup, &[labels, right.clone()])?
                }
                _ => {
                    chain.push(left.clone());
                    continue;
                }
            };
            self.record_rewrite(Rewrite::Selection);
        }
        chain.reverse();
        Ok(chain)
    }
}
