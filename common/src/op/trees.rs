//! The ops of decision trees. They work on *bins*: each feature of a row as a number below 256, packed
//! [`BINS_PER_CELL`] to a cell. Bin 0 is for a missing value.
#![deny(clippy::wildcard_enum_match_arm)]

use std::sync::Arc;

use super::properties::{reducing, row_wise};
use super::{Aggregate, Cost, Flow, Grain, MergeKind, Number, Op, Properties, Summand};
use crate::{Result, Shape, ensure};

/// Six bytes make a whole number that a double holds exactly.
pub const BINS_PER_CELL: usize = 6;

pub const MAX_CUTS: usize = 254;

/// A row of a table of cuts has the feature's column, from 0, then its rising cuts, and then NaN up to this width.
pub const CUT_FIELDS: usize = 256;

/// A row of a table of nodes has the feature that the node asks for, from 0; how many rows further on its left child
/// is, with the right one after that; its value; and eight words of 32 bits, with a 1 for each bin that goes right. A
/// leaf is its own left child, and sends no bin right.
pub const NODE_FIELDS: usize = 11;

pub const MAX_TREE_DEPTH: u32 = 24;

/// A histogram has these sums for each bin: of the gradients, of the curvatures, and of the people.
pub const BIN_FIELDS: usize = 3;

/// What one person adds to the people of a histogram. It divides evenly among up to 16 rows.
pub const ONE_PERSON: f64 = 720_720.0;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trees {
    /// Takes values and a table of cuts, and gives the bins. A value's bin is 1 and the number of cuts that it reaches.
    Bin,
    /// Takes bins, a column for each tree with the node at which each row starts, and a table of nodes. Each row goes
    /// down so many steps, and gets the sum of the values of the nodes that it ends at.
    Descend { steps: u32 },
    /// Takes bins, and columns of each row's node, gradient and curvature. The result has a row for each of the listed
    /// nodes, with the [sums](BIN_FIELDS) of each bin of each feature. They are whole numbers, and so add exactly.
    ///
    /// Each row counts as [one person](ONE_PERSON), unless the site adds a fifth input with each row's share of that.
    Histogram(Arc<Histogram>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Histogram {
    /// How many bins each feature has.
    pub bins: Vec<u32>,
    /// The nodes whose rows are summed, in rising order.
    pub nodes: Vec<u32>,
    /// What gradients and curvatures are multiplied by before they are rounded.
    pub scales: [Number; 2],
}

impl Trees {
    #[inline(always)]
    pub(super) fn properties(&self) -> Properties<'_> {
        match self {
            Self::Bin => row_wise("bin", Flow::WithinRows).cuts_first(1).cost(Cost::Heavy),
            Self::Descend { .. } => row_wise("descend trees", Flow::WithinRows).cuts_first(2).cost(Cost::Heavy),
            Self::Histogram(_) => {
                let merge = MergeKind::MatrixSum(Summand::Histogram);
                reducing("gradient histogram", Flow::AcrossRows(&[]), Aggregate::Histogram, merge)
                    .grain(Grain::Range)
                    .cost(Cost::Heavy)
            }
        }
    }

    pub(super) fn shape(&self, op: &Op, inputs: &[Shape]) -> Result<Shape> {
        let lines_up = |input: Shape| input.rows == 1 || input.rows == inputs[0].rows;
        Ok(match self {
            Self::Bin => {
                let [values, cuts] = op.arity(inputs)?;
                ensure!(cuts.cols == CUT_FIELDS, "a table of cuts has {CUT_FIELDS} columns, not {}", cuts.cols);
                Shape::new(values.rows, cuts.rows.div_ceil(BINS_PER_CELL))
            }
            Self::Descend { steps } => {
                let [bins, starts, nodes] = op.arity(inputs)?;
                ensure!(*steps <= MAX_TREE_DEPTH, "a tree may have {MAX_TREE_DEPTH} levels");
                ensure!(lines_up(starts) && nodes.cols == NODE_FIELDS, "these inputs do not fit `{op}`");
                Shape::new(bins.rows, 1)
            }
            Self::Histogram(histogram) => {
                let Histogram { bins, nodes, .. } = &**histogram;
                let fits = matches!(inputs.len(), 4 | 5)
                    && inputs[0].cols == bins.len().div_ceil(BINS_PER_CELL)
                    && inputs[1..].iter().all(|&column| column.cols == 1 && lines_up(column));
                ensure!(fits, "these inputs do not fit `{op}`");
                let are_bytes = !bins.is_empty() && bins.iter().all(|count| (1..=256).contains(count));
                ensure!(are_bytes, "a histogram needs features of 1 to 256 bins");
                let rise = !nodes.is_empty() && nodes.is_sorted_by(|a, b| a < b);
                ensure!(rise && nodes[nodes.len() - 1] < 2 << MAX_TREE_DEPTH, "a histogram needs nodes of one tree");
                Shape::new(nodes.len(), BIN_FIELDS * bins.iter().map(|&count| count as usize).sum::<usize>())
            }
        })
    }
}
