//! How a value was made, in terms that are the same at every member of a cohort.

use fedra_common::op::{Axis, Batching, Join, Keyed, Number, Op, Stage, Training};
use fedra_common::protocol::wire;
use fedra_common::text::folded;
use fedra_common::{Matrix, Result};
use fedra_masking::{Digest, Hasher};
use prost::Message;

use crate::access::OpenTable;

pub struct Recipe {
    /// A hash of the data sets, columns, ops and operands behind the value. It has no ids, and no number of rows that
    /// is the site's own.
    pub digest: Digest,
    pub(super) height: Height,
    /// What it is an index of, if it is one.
    pub(super) index: Option<Index>,
    /// Whether some input of its op [hides its rows](Self::hides_rows).
    pub reads_hidden_rows: bool,
}

/// A value's number of rows, as far as a request may depend on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Height {
    Public(usize),
    /// A number that the cells decide, known only by a hash of what decides it.
    Hidden(Digest),
}

#[derive(Clone, Copy)]
pub(super) enum Index {
    Groups,
    Matches(Sides),
    Pairs(Sides),
}

/// The two sides of a join.
#[derive(Clone, Copy)]
pub(super) struct Sides {
    pub heights: [Height; 2],
    pub left_rows: usize,
}

impl Height {
    pub fn is_hidden(self) -> bool {
        matches!(self, Self::Hidden(_))
    }

    /// The height that follows from these others. If they are all public, it is `rows`.
    pub fn derived(rule: Hasher, heights: impl Iterator<Item = Self> + Clone, rows: usize) -> Self {
        let add = |hasher: Hasher, height| match height {
            Self::Public(rows) => hasher.with_number(rows),
            Self::Hidden(digest) => hasher.with(digest),
        };
        if heights.clone().any(Self::is_hidden) {
            Self::Hidden(heights.fold(rule, add).finish())
        } else {
            Self::Public(rows)
        }
    }
}

impl Recipe {
    pub(super) fn public(digest: Digest, rows: usize) -> Self {
        Self { digest, height: Height::Public(rows), index: None, reads_hidden_rows: false }
    }

    /// The recipe of one of an opened table's matrices. The request has had the `text_columns` read as text.
    pub fn of_table(table: &OpenTable, text_columns: &[usize], layer: usize) -> Self {
        let (shape, names) = (table.loaded.cells.shape(), table.loaded.column_names.iter().map(|name| folded(name)));
        let hasher = Hasher::new("table").with(folded(&table.data_set)).with_all(names);
        let hasher = hasher.with(bytemuck::cast_slice(text_columns)).with_number(shape.cols).with_number(layer);
        Self::public(hasher.finish(), shape.rows)
    }

    pub fn of_operand(operand: &Matrix) -> Self {
        let shape = operand.shape();
        let mut hasher = Hasher::new("operand").with_number(shape.rows).with_number(shape.cols);
        if let Matrix::Sparse(sparse) = operand {
            hasher = hasher.with_all((0..shape.rows).map(|row| bytemuck::cast_slice::<_, u8>(sparse.row(row).0)));
        }
        Self::public(hasher.with(bytemuck::cast_slice(operand.stored())).finish(), shape.rows)
    }

    /// Whether no one may learn how many rows the value has.
    pub fn hides_rows(&self) -> bool {
        self.height.is_hidden()
    }
}

/// The digest of an op's result.
pub(super) fn digest_after(op: &Op, inputs: &[&Recipe]) -> Result<Digest> {
    let hasher = Hasher::new("step").with(wire::op::encode(op)?.encode_to_vec());
    Ok(hasher.with_all(inputs.iter().map(|input| input.digest)).finish())
}

/// As [`digest_after`], for an op on the site's own rows.
pub(super) fn digest_on_own_rows(op: &Op, inputs: &[&Recipe]) -> Result<Digest> {
    let any_side = |join: Join| Join { left_rows: 0, ..join };
    let for_any_rows = match op.clone() {
        Op::Generate { generator, first_row, shape } => {
            Op::Generate { generator, first_row, shape: shape.with_rows(0) }
        }
        Op::Filter { axis: axis @ Axis::Rows, .. } => Op::Filter { axis, kept: 0 },
        Op::Reshape(shape) => Op::Reshape(shape.with_rows(0)),
        Op::Keyed(Keyed::Summarise { summary, .. }) => Op::Keyed(Keyed::Summarise { summary, groups: 0 }),
        Op::Keyed(Keyed::Match { keys, join, relationship }) => {
            Op::Keyed(Keyed::Match { keys, join: any_side(join), relationship })
        }
        Op::Keyed(Keyed::CountPairs(join)) => Op::Keyed(Keyed::CountPairs(any_side(join))),
        Op::Keyed(Keyed::Pair { join, .. }) => Op::Keyed(Keyed::Pair { join: any_side(join), rows: 0 }),
        // Which batches a site takes follows from its number of rows.
        Op::Train(training) => {
            let stages = training.stages.iter().map(|stage| Stage { batches: 0, body: stage.body.clone() }).collect();
            let batching = match training.batching {
                Batching::InOrder { .. } => Batching::InOrder { first_row: 0, weight: Number(1.0) },
                shuffled @ Batching::Shuffled { .. } => shuffled,
            };
            Op::Train(Training { batching, stages, seed: 0, ..*training }.into())
        }
        other => other,
    };
    digest_after(&for_any_rows, inputs)
}
