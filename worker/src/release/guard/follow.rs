//! Follows a data set's rows through each op: which lie behind the result's axes, and which axes are collapsed.

use std::ops::Range;
use std::sync::Arc;

use fedra_common::exec::pipeline::Watcher;
use fedra_common::memory::Buffer;
use fedra_common::op::{Axis, Form, Op, Over};
use fedra_common::policy::Exposure;
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};

use super::Standing;
use super::origins::{Kept, Origins};

const AXES: [Axis; 2] = [Axis::Rows, Axis::Cols];

#[derive(Default)]
pub struct Course {
    pub origins: [Option<Origins>; 2],
    /// The axes of the first input along which the op combines rows of a data set, each with those rows.
    pub collapsed: Vec<(Axis, Origins)>,
    /// Notes what the origins will need from the op's inputs.
    pub recorder: Option<Arc<dyn Watcher>>,
}

/// The rows behind an axis of `length` that several inputs share. An input of length 1 is stretched along it.
fn lined_up(inputs: &[&Standing], axis: Axis, length: usize) -> Option<Origins> {
    Origins::mixed(
        inputs.iter().filter_map(|input| Some(input.origins(axis)?.scaled(axis.length(input.shape), length))),
    )
}

pub fn follow(op: &Op, inputs: &[&Standing], shape: Shape) -> Result<Course> {
    let Some(&first) = inputs.first() else { return Ok(Course::default()) };
    if let Op::Bind(axis) = op {
        // Once it is stacked on a site's rows, an operand could be lined up with them like any of their own values.
        Exposure::line_up(inputs.iter().map(|input| input.exposure), *axis)?;
    }
    let mut course = Course::default();
    let cellwise = |shape: Shape| AXES.map(|axis| lined_up(inputs, axis, axis.length(shape)));
    let along = |axis: Axis, mut origins: [Option<Origins>; 2], change: &dyn Fn(Origins) -> Origins| {
        origins[axis as usize] = origins[axis as usize].take().map(change);
        origins
    };
    let mut collapse =
        |axis: Axis, origins: Option<Origins>| course.collapsed.extend(origins.map(|origins| (axis, origins)));

    course.origins = match op {
        Op::Map(_) | Op::Zip(_) | Op::Select | Op::Probability(_) | Op::Band { .. } | Op::Numbers { .. } => {
            cellwise(shape)
        }
        Op::SearchSorted { .. } => first.origins.clone(),
        Op::Distinct => {
            AXES.into_iter().for_each(|axis| collapse(axis, first.origins(axis).cloned()));
            [None, None]
        }
        Op::Transpose => [first.origins[1].clone(), first.origins[0].clone()],
        Op::Slice(axis, range) => along(*axis, first.origins.clone(), &|origins| origins.from(range.start)),
        Op::Reverse(axis) => along(*axis, first.origins.clone(), &|origins| origins.reversed(axis.length(shape))),
        Op::Filter { axis, .. } => {
            let kept = Arc::new(Kept { mask: inputs[1].serial, ..Kept::default() });
            course.recorder = Some(kept.clone());
            // The result's shape tells how many rows pass, which is a sum over them.
            let origins = cellwise(first.shape);
            collapse(*axis, origins[*axis as usize].clone());
            along(*axis, origins, &|origins| origins.filtered(kept.clone()))
        }
        Op::Bind(along) => AXES.map(|axis| match axis == *along {
            true => {
                Origins::joined(inputs.iter().map(|input| (axis.length(input.shape), input.origins(axis).cloned())))
            }
            false => lined_up(inputs, axis, axis.length(shape)),
        }),
        Op::Assign { row, col } => [(Axis::Rows, *row), (Axis::Cols, *col)].map(|(axis, start)| {
            // A block that is made from the very rows that it goes into brings no others there.
            if first.origins(axis).map(|own| own.from(start)).as_ref() == inputs[1].origins(axis) {
                return first.origins(axis).cloned();
            }
            let length = axis.length(inputs[1].shape);
            let block = Origins::joined([
                (start, None),
                (length, inputs[1].origins(axis).cloned()),
                (axis.length(shape) - start - length, None),
            ]);
            Origins::mixed(first.origins(axis).cloned().into_iter().chain(block))
        }),
        Op::Reshape(_) if first.origins(Axis::Cols).is_some() => AXES.map(|_| Some(Origins::lost())),
        Op::Diagonal { first_col } => {
            let columns = first.origins(Axis::Cols).map(|origins| origins.from(*first_col));
            [Origins::mixed(first.origins(Axis::Rows).cloned().into_iter().chain(columns)), None]
        }
        // A running value spreads each row over the ones after it, so it takes as many rows as a total does.
        Op::Scan(_, axis) => {
            let origins = cellwise(first.shape);
            collapse(*axis, origins[*axis as usize].clone());
            [origins[0].clone(), origins[1].clone().map(|origins| origins.scaled(first.shape.cols, shape.cols))]
        }
        Op::Reduce(_, over) => {
            let [rows, cols] = cellwise(first.shape);
            let mut keep_or_collapse = |axis, origins, is_kept| {
                if is_kept {
                    origins
                } else {
                    collapse(axis, origins);
                    None
                }
            };
            [
                keep_or_collapse(Axis::Rows, rows, *over == Over::Cols),
                keep_or_collapse(Axis::Cols, cols, *over == Over::Rows),
            ]
        }
        Op::Product | Op::Cross { .. } => {
            let inner = if *op == Op::Product { Axis::Cols } else { Axis::Rows };
            collapse(
                inner,
                Origins::mixed(first.origins(inner).into_iter().chain(inputs[1].origins(Axis::Rows)).cloned()),
            );
            [first.origins(inner.other()).cloned(), inputs[1].origins(Axis::Cols).cloned()]
        }
        // All other ops are followed only where the data set's rows are their own rows, and stay so or are reduced.
        _ => {
            let rows = op.rows_spanned(&[first.shape], shape);
            let is_cut =
                |position: usize| matches!(op, Op::Reshape(_)) || op.cuts(position, inputs[position].shape, rows);
            if (0..inputs.len()).any(|at| {
                inputs[at].origins(Axis::Cols).is_some() || (inputs[at].origins(Axis::Rows).is_some() && !is_cut(at))
            }) {
                let reason = format!(
                    "it releases only aggregates, and cannot tell which of its rows lie behind `{op}` on these inputs"
                );
                return Err(
                    Error::new(ErrorKind::Refused, reason).with_help("keep the data's rows as the rows of the matrix")
                );
            }
            let origins = lined_up(inputs, Axis::Rows, rows);
            if op.form() == Form::Reducing {
                collapse(Axis::Rows, origins);
                [None, None]
            } else {
                [origins, None]
            }
        }
    };
    Ok(course)
}

/// Notes the positions that a filter's mask keeps.
impl Watcher for Kept {
    fn see(&self, _: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        if self.positions.get().is_none() {
            let mut positions = Buffer::new();
            for (position, _) in inputs[1].to_dense()?.cells().iter().enumerate().filter(|(_, cell)| **cell != 0.0) {
                positions.push(position as u32)?;
            }
            drop(self.positions.set(positions));
        }
        Ok(())
    }
}
