//! Follows a data set's rows through each op: which lie behind the result's axes, and which axes are collapsed.

use std::sync::{Arc, Mutex};

use fedra_common::exec::pipeline::Watcher;
use fedra_common::op::{Axis, ElementWise, Flow, Move, Op, Over};
use fedra_common::policy::{Exposure, Policy};
use fedra_common::{Error, ErrorKind, Result, Shape};
use fedra_masking::Tally;

use super::keyed::{self, Index};
use super::recorded::FilterPositions;
use super::row_provenance::RowProvenance;
use super::{PrivacyLabel, Threshold};

/// What becomes of a data set's rows in one op.
#[derive(Default)]
pub struct RowFlow {
    /// The rows behind each axis of the result.
    pub provenance: [Option<RowProvenance>; 2],
    /// The axes of the first input along which the op combines rows of a data set, each with those rows.
    pub collapsed: Vec<(Axis, RowProvenance)>,
    /// For a filter, the watcher that records which positions it keeps.
    pub recorder: Option<Arc<dyn Watcher>>,
    /// What the site knows of the result, if that is an index of keys.
    pub index: Option<Index>,
    /// For an index, the watcher that records or checks it.
    pub result_watcher: Option<Arc<dyn Watcher>>,
    /// In a cohort, for an index or its number of rows, where that watcher puts its count of people.
    pub people: Option<Arc<Mutex<Tally>>>,
}

impl RowFlow {
    /// Follows the rows through an op whose result has this shape, or says why they cannot be followed.
    pub fn through(
        op: &Op,
        inputs: &[&PrivacyLabel],
        shape: Shape,
        policy: Policy,
        threshold: Threshold,
    ) -> Result<Self> {
        let mut flow = Self::default();
        let paired = |shape: Shape| Axis::BOTH.map(|axis| lined_up(inputs, axis, axis.length(shape)));
        let of_first = |axis| inputs[0].rows_behind(axis).cloned();
        flow.provenance = match op.flow() {
            Flow::Keyed(op) => return keyed::follow(op, inputs, policy, threshold),
            _ if inputs.iter().any(|input| input.index.is_some()) => return Err(keyed::misused_index(op)),
            Flow::Generated(_) => [None, None],
            Flow::ElementWise(
                ElementWise::Arithmetic | ElementWise::Opaque | ElementWise::Check | ElementWise::ByPosition,
            ) => paired(shape),
            Flow::ElementWise(ElementWise::InTable) => Axis::BOTH.map(of_first),
            Flow::Move(movement) => flow.moved(movement, inputs, shape)?,
            // A running value spreads each row over the ones after it, so it takes as many rows as a total does.
            Flow::Scan(axis) => {
                let both = paired(inputs[0].shape);
                flow.collapse(axis, both[axis as usize].clone());
                let [rows, cols] = both;
                [rows, cols.map(|cols| cols.scaled(inputs[0].shape.cols, shape.cols))]
            }
            Flow::Reduce(over) => {
                let mut both = paired(inputs[0].shape);
                let axes: &[Axis] = match over {
                    Over::Rows => &[Axis::Rows],
                    Over::Cols => &[Axis::Cols],
                    Over::All => &Axis::BOTH,
                };
                for &axis in axes {
                    flow.collapse(axis, both[axis as usize].take());
                }
                both
            }
            Flow::Product { inner } => {
                let summed = of_first(inner).into_iter().chain(inputs[1].rows_behind(Axis::Rows).cloned());
                flow.collapse(inner, RowProvenance::union(summed));
                [of_first(inner.other()), inputs[1].rows_behind(Axis::Cols).cloned()]
            }
            Flow::WithinRows | Flow::Lookup => [rows_of_cut_inputs(op, inputs, shape)?, None],
            Flow::AcrossRows(_) | Flow::Table | Flow::Training(_) => {
                flow.collapse(Axis::Rows, rows_of_cut_inputs(op, inputs, shape)?);
                [None, None]
            }
        };
        Ok(flow)
    }

    fn collapse(&mut self, axis: Axis, provenance: Option<RowProvenance>) {
        self.collapsed.extend(provenance.map(|provenance| (axis, provenance)));
    }

    /// The rows behind each axis, after an op that moves cells.
    fn moved(&mut self, movement: Move, inputs: &[&PrivacyLabel], shape: Shape) -> Result<[Option<RowProvenance>; 2]> {
        let first = inputs[0];
        let changed =
            |axis: Axis, mut both: [Option<RowProvenance>; 2], change: &dyn Fn(RowProvenance) -> RowProvenance| {
                both[axis as usize] = both[axis as usize].take().map(change);
                both
            };
        Ok(match movement {
            Move::Transpose => [first.provenance[1].clone(), first.provenance[0].clone()],
            Move::Slice(axis, range) => changed(axis, first.provenance.clone(), &|all| all.starting_at(range.start)),
            Move::Reverse(axis) => changed(axis, first.provenance.clone(), &|all| all.reversed(axis.length(shape))),
            Move::Filter(axis) => {
                let kept = Arc::new(FilterPositions::of_mask(inputs[1].serial));
                self.recorder = Some(kept.clone());
                // The result's shape tells how many rows pass, which is a sum over them.
                let both = Axis::BOTH.map(|axis| lined_up(inputs, axis, axis.length(first.shape)));
                self.collapse(axis, both[axis as usize].clone());
                changed(axis, both, &|all| all.filtered(kept.clone()))
            }
            Move::Bind(along) => {
                // Once it is stacked on a site's rows, an operand could be lined up with them like their own values.
                Exposure::line_up(inputs.iter().map(|input| input.exposure), along)?;
                let segments =
                    || inputs.iter().map(|input| (along.length(input.shape), input.rows_behind(along).cloned()));
                Axis::BOTH.map(|axis| {
                    // A range with no rows is still one of a data set's, whose counts a cohort needs.
                    if axis == along && along.length(shape) > 0 {
                        RowProvenance::concat(segments())
                    } else {
                        lined_up(inputs, axis, axis.length(shape))
                    }
                })
            }
            Move::Assign { row, col } => {
                [(Axis::Rows, row), (Axis::Cols, col)].map(|(axis, start)| assigned(first, inputs[1], axis, start))
            }
            Move::Reshape if first.rows_behind(Axis::Cols).is_some() => {
                [Some(RowProvenance::untracked()), Some(RowProvenance::untracked())]
            }
            Move::Reshape => [lined_up(inputs, Axis::Rows, shape.rows), None],
            Move::Diagonal { first_col } => {
                let columns = first.rows_behind(Axis::Cols).map(|all| all.starting_at(first_col));
                [RowProvenance::union(first.rows_behind(Axis::Rows).cloned().into_iter().chain(columns)), None]
            }
        })
    }
}

/// The rows behind an axis of `length` that several inputs share. An input of length 1 is broadcast along it.
fn lined_up(inputs: &[&PrivacyLabel], axis: Axis, length: usize) -> Option<RowProvenance> {
    RowProvenance::union(
        inputs.iter().filter_map(|input| Some(input.rows_behind(axis)?.scaled(axis.length(input.shape), length))),
    )
}

/// The rows behind an axis of `target`, once `block` is written over it from position `start` on.
fn assigned(target: &PrivacyLabel, block: &PrivacyLabel, axis: Axis, start: usize) -> Option<RowProvenance> {
    let (old, new) = (target.rows_behind(axis), block.rows_behind(axis));
    // A block that is made from the very rows that it goes into brings no others there.
    if old.map(|old| old.starting_at(start)).as_ref() == new {
        return old.cloned();
    }
    let length = axis.length(block.shape);
    let padded = RowProvenance::concat([
        (start, None),
        (length, new.cloned()),
        (axis.length(target.shape) - start - length, None),
    ]);
    RowProvenance::union(old.cloned().into_iter().chain(padded))
}

/// The rows that an op runs over. It fails if a data set's rows lie anywhere but down the inputs that the op cuts.
fn rows_of_cut_inputs(op: &Op, inputs: &[&PrivacyLabel], shape: Shape) -> Result<Option<RowProvenance>> {
    let rows = op.rows_spanned(&[inputs[0].shape], shape);
    let has_rows_elsewhere = |(position, input): (usize, &&PrivacyLabel)| {
        input.rows_behind(Axis::Cols).is_some()
            || (input.rows_behind(Axis::Rows).is_some() && !op.cuts(position, input.shape, rows))
    };
    if inputs.iter().enumerate().any(has_rows_elsewhere) {
        let reason =
            format!("it releases only aggregates, and cannot tell which of its rows lie behind `{op}` on these inputs");
        return Err(Error::new(ErrorKind::Refused, reason).with_help("keep the data's rows as the rows of the matrix"));
    }
    Ok(lined_up(inputs, Axis::Rows, rows))
}
