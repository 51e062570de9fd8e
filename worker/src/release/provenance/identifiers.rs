//! Which columns of a value still hold people's identifiers, unchanged. Only those may be the keys of a group or a join
//! without counting as something that is computed from a `person` column. A key that a script had made itself could
//! pick out the people whom it names.

use std::ops::Range;

use fedra_common::Shape;
use fedra_common::op::{Axis, Flow, Keyed, Move, Op, Summary};

use super::ColumnSet;

#[derive(Clone, Default)]
pub struct Identifiers {
    /// The value's columns in which every cell is an identifier.
    pub positions: ColumnSet,
    /// The columns of the data that those come from, by their numbers in the job.
    pub columns: ColumnSet,
}

impl Identifiers {
    pub fn after(op: &Op, inputs: &[(&Self, Shape)]) -> Self {
        let of = |input: usize| &inputs[input].0.positions;
        let positions = match op.flow() {
            Flow::Move(Move::Slice(Axis::Cols, range)) => moved(of(0), range.clone(), 0),
            Flow::Move(Move::Slice(Axis::Rows, _) | Move::Reverse(Axis::Rows) | Move::Filter(Axis::Rows)) => {
                of(0).clone()
            }
            Flow::Move(Move::Bind(Axis::Cols)) => {
                let (mut parts, mut start) = (Vec::new(), 0);
                for (input, shape) in inputs {
                    parts.push(moved(&input.positions, 0..shape.cols, start));
                    start += shape.cols;
                }
                ColumnSet::union(&parts)
            }
            Flow::Move(Move::Bind(Axis::Rows)) => {
                (1..inputs.len()).fold(of(0).clone(), |all, at| all.intersection(of(at)))
            }
            Flow::Move(Move::Assign { col, .. }) => {
                let (target, block) = (inputs[0].1, inputs[1].1);
                let written = moved(of(1), 0..block.cols, col);
                let written = if block.rows == target.rows { written } else { written.intersection(of(0)) };
                ColumnSet::union([&of(0).without(&ColumnSet::of(Some(col..col + block.cols))), &written])
            }
            Flow::Keyed(Keyed::Take { .. } | Keyed::Summarise { summary: Summary::Pick { .. }, .. }) => of(1).clone(),
            Flow::Keyed(_) | Flow::Move(_) | Flow::Generated(_) | Flow::ElementWise(_) => return Self::default(),
            Flow::WithinRows | Flow::Lookup | Flow::Product { .. } | Flow::Scan(_) => return Self::default(),
            Flow::Reduce(_) | Flow::AcrossRows(_) | Flow::Table | Flow::Training(_) => return Self::default(),
        };
        Self { positions, columns: ColumnSet::union(inputs.iter().map(|(input, _)| &input.columns)) }
    }
}

/// The positions within a range, once that is moved to begin at `start`.
fn moved(positions: &ColumnSet, range: Range<usize>, start: usize) -> ColumnSet {
    ColumnSet::of(
        positions.within(range.clone()).map(|it| it.start - range.start + start..it.end - range.start + start),
    )
}
