//! Ops that only move rows. Their result is a view, which finds any of its rows in the inputs.

use std::ops::Range;
use std::sync::Arc;

use super::{cost_of, depth_above};
use crate::data::streamed::RowSource;
use crate::data::{Selection, Stored};
use crate::kernel::pick::{self, take_rows_or};
use crate::kernel::{DENSE_TARGET_CELLS, arrange, assign, keyed, reshape};
use crate::memory::Buffer;
use crate::op::{Axis, Keyed, Op, Side};
use crate::{Matrix, Result, Shape, bail};

/// Looking up one row out of order takes about as long as reading this many bytes in order.
const RANDOM_READ_BYTES: f64 = 8192.0;

pub struct View {
    op: Op,
    /// The op's inputs, without a filter's mask.
    inputs: Vec<Stored>,
    /// What a filter's mask has become.
    selection: Option<Arc<Selection>>,
}

/// The form that a view would have in memory.
pub(in crate::exec) enum Layout {
    Dense,
    /// Sparse, with this many entries if that is known without reading it.
    Sparse(Option<usize>),
    /// Sparse if it has few enough entries.
    ByDensity,
}

impl View {
    /// Whether an op's result can be a view.
    pub(in crate::exec) fn is_of(op: &Op) -> bool {
        use Axis::Rows;
        matches!(op, Op::Slice(Rows, _) | Op::Reverse(Rows) | Op::Filter { axis: Rows, .. } | Op::Bind(Rows))
            || matches!(op, Op::Assign { .. } | Op::Reshape(_) | Op::Lookup | Op::Keyed(Keyed::Take { .. }))
    }

    /// The view for an op whose inputs have passed its shape rule.
    pub(in crate::exec) fn of(op: &Op, mut inputs: Vec<Stored>) -> Result<Self> {
        let mut selection = None;
        match *op {
            Op::Filter { axis, kept } => selection = Some(Arc::new(pick::selection(&inputs.remove(1), axis, kept)?)),
            Op::Lookup => inputs[1] = inputs[1].whole()?.into(),
            _ => {}
        }
        Ok(Self::from_parts(op.clone(), inputs, selection))
    }

    pub(super) fn slice(x: Stored, rows: Range<usize>) -> Self {
        Self::from_parts(Op::Slice(Axis::Rows, rows), vec![x], None)
    }

    /// Puts together what [`parts`](Self::parts) gave.
    pub fn from_parts(op: Op, inputs: Vec<Stored>, selection: Option<Arc<Selection>>) -> Self {
        Self { op, inputs, selection }
    }

    pub fn parts(&self) -> (&Op, &[Stored], Option<&Selection>) {
        (&self.op, &self.inputs, self.selection.as_deref())
    }

    /// Whether reading it may fail on a bad label or position, which must be found when the op runs.
    pub(in crate::exec) fn checks_its_input(&self) -> bool {
        matches!(self.op, Op::Lookup | Op::Keyed(_))
    }

    /// The form that the op's kernel gives a result of this shape.
    pub(in crate::exec) fn layout(&self, shape: Shape) -> Layout {
        let entries = self.inputs[0].sparse_entries();
        let forms = self.inputs.iter().map(|input| (input.shape(), input.sparse_entries().is_some()));
        match &self.op {
            Op::Bind(_) if self.inputs.len() > 1 && !arrange::is_bound_sparse(forms, shape) => Layout::Dense,
            Op::Bind(_) if self.inputs.len() > 1 => {
                Layout::Sparse(self.inputs.iter().map(Stored::sparse_entries).sum())
            }
            Op::Lookup => Layout::ByDensity,
            Op::Keyed(_) if self.inputs[1].sparse_entries().is_some() => Layout::ByDensity,
            Op::Keyed(_) => Layout::Dense,
            _ if entries.is_none() => Layout::Dense,
            Op::Assign { .. } if shape.cells() <= DENSE_TARGET_CELLS => Layout::Dense,
            Op::Assign { .. } | Op::Slice(..) => Layout::Sparse(None),
            Op::Bind(_) | Op::Reshape(_) => Layout::Sparse(entries),
            _ => Layout::ByDensity,
        }
    }

    fn stacked_rows(&self, rows: Range<usize>) -> Result<Matrix> {
        let (mut parts, mut top) = (Vec::new(), 0);
        for input in &self.inputs {
            parts.extend(overlap(&rows, top, input).map(|own| input.rows(own)).transpose()?);
            top += input.shape().rows;
        }
        Matrix::stacked(&parts, parts[0].shape().cols, parts.iter().all(Matrix::is_sparse))
    }
}

/// Which rows of `part`, whose first is at `top`, are among `rows`.
fn overlap(rows: &Range<usize>, top: usize, part: &Stored) -> Option<Range<usize>> {
    let (start, end) = (rows.start.max(top), rows.end.min(top + part.shape().rows));
    (start < end).then(|| start - top..end - top)
}

impl RowSource for View {
    fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        let x = &self.inputs[0];
        match (&self.op, &self.selection) {
            (_, Some(selection)) => take_rows_or(x, &selection.positions(rows)?, 0.0),
            (Op::Slice(_, slice), _) => x.rows(slice.start + rows.start..slice.start + rows.end),
            (Op::Reverse(_), _) => {
                take_rows_or(x, &Buffer::collect(rows.map(|it| (x.shape().rows - 1 - it) as u32))?, 0.0)
            }
            (Op::Bind(_), _) => self.stacked_rows(rows),
            (Op::Reshape(shape), _) => reshape::reshaped_rows(x, shape.cols, rows),
            (&Op::Assign { row, col }, _) => match overlap(&rows, row, &self.inputs[1]) {
                Some(own) => {
                    assign(x.rows(rows.clone())?, row + own.start - rows.start, col, &self.inputs[1].rows(own)?)
                }
                None => x.rows(rows),
            },
            (Op::Lookup, _) => pick::lookup(&x.rows(rows)?, &self.inputs[1].whole()?),
            (&Op::Keyed(Keyed::Take { side, gap }), _) => keyed::take(&x.rows(rows)?, side, &self.inputs[1], gap),
            (op, None) => bail!("`{op}` gives no view"),
        }
    }

    fn cost(&self) -> f64 {
        let (x, all) = (&self.inputs[0], self.inputs.iter().map(cost_of).sum::<f64>());
        match &self.op {
            Op::Slice(_, slice) => all * slice.len() as f64 / x.shape().rows.max(1) as f64,
            Op::Keyed(Keyed::Take { side: Side::Right, .. }) => all + RANDOM_READ_BYTES * x.shape().rows as f64,
            // These copy each row once more.
            Op::Filter { .. } | Op::Reverse(_) | Op::Keyed(_) => 1.25 * all,
            _ => all,
        }
    }

    fn depth(&self) -> usize {
        depth_above(&self.inputs)
    }
}
