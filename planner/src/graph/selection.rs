//! Matrices that only pick or scale rows. A product with one is done without it.

use fedra_common::op::{Axis, Binary, Generator, Number, Op};
use fedra_common::{Result, Shape};

use super::{Graph, Rewrite, Tensor};

#[derive(Clone)]
pub(super) enum Selection {
    /// Each row has a 1 in the column that its label names.
    Rows {
        labels: Tensor,
    },
    Diagonal {
        weights: Tensor,
    },
}

const POSITIONS: Generator = Generator::Sequence { from: Number(1.0), step: Number(1.0) };

impl Tensor {
    /// A selection keeps its source alive. One of another selection is not noted, or a loop could chain them without end.
    fn note_selection(&self, selection: Selection) {
        let (Selection::Rows { labels: source } | Selection::Diagonal { weights: source }) = &selection;
        if source.node.selection.get().is_none() {
            drop(self.node.selection.set(selection));
        }
    }

    /// Whether it is known to be the column 1, 2, 3, ...
    pub fn is_positions(&self) -> bool {
        let is_generated = || {
            self.node.pending_op().is_some_and(
                |pending_op| matches!(pending_op.op.shared(), Some(&Op::Generate { generator, .. }) if generator == POSITIONS),
            )
        };
        let counts_up = |cells: &[f64]| {
            cells.len() == self.shape().rows
                && cells.iter().zip(1u64..).all(|(&cell, position)| cell == position as f64)
        };
        self.shape().cols == 1
            && self.node.map.is_none()
            && (is_generated() || self.node.part(0).is_some_and(|cells| counts_up(cells.stored())))
    }
}

impl Graph {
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
            result.note_selection(selection);
        }
        Ok(result)
    }

    /// As [`one_hot`](Self::one_hot), with NaN in the rows whose label is missing, since zeros would pass for a category.
    /// A product with it is still a look-up, in which such a row finds zeros: that is how padding is embedded.
    pub fn one_hot_or_missing(&mut self, labels: Tensor, values: Option<Tensor>, cols: usize) -> Result<Tensor> {
        let is_selection = values.is_none() && labels.keeps_missing();
        let dummies = self.one_hot(labels.clone(), values, cols)?;
        let result = self.missing_where(&labels, dummies)?;
        if is_selection {
            result.note_selection(Selection::Rows { labels });
        }
        Ok(result)
    }

    pub fn diagonal_matrix(&mut self, weights: Tensor) -> Result<Tensor> {
        let size = weights.shape().rows;
        let positions = self.positions(size)?;
        let result = self.one_hot(positions, Some(weights.clone()), size)?;
        result.note_selection(Selection::Diagonal { weights });
        Ok(result)
    }

    /// A chain of factors, with each selection applied to its neighbour.
    pub(super) fn absorb_selections(&mut self, factors: &[Tensor]) -> Result<Vec<Tensor>> {
        // From the right, and so in reverse.
        let mut chain: Vec<Tensor> = Vec::with_capacity(factors.len());
        for left in factors.iter().rev() {
            let Some(right) = chain.last_mut() else {
                chain.push(left.clone());
                continue;
            };
            *right = match (left.node.selection.get(), right.node.selection.get()) {
                (Some(Selection::Diagonal { weights }), _) => {
                    self.zip(Binary::Term, vec![right.clone(), weights.clone()])?
                }
                (_, Some(Selection::Diagonal { weights })) => {
                    self.zip(Binary::Term, vec![left.clone(), weights.t()])?
                }
                (Some(Selection::Rows { labels }), _) if !left.transposed && right.split() != Some(Axis::Rows) => {
                    self.apply(Op::Lookup, &[labels.clone(), right.clone()])?
                }
                _ => {
                    chain.push(left.clone());
                    continue;
                }
            };
            self.fired(Rewrite::Selection);
        }
        chain.reverse();
        Ok(chain)
    }
}
