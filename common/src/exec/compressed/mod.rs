//! The ops that run on the compressed form. Each takes its inputs whole and is fused with nothing, since reading
//! the codes twice costs little.

mod products;
mod reduce;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicBool;

use super::pipeline::apply;
use super::{Output, Partial, partial};
use crate::data::Stored;
use crate::data::compressed::{Coding, Compressed, Group};
use crate::kernel::simd::are_within;
use crate::op::{Axis, Op, Over, Reduction};
use crate::{Dense, Matrix, Result, Shape};

/// The widest plain factor of a product on the compressed form. With a wider one, decompressing is faster.
const NARROW: usize = 16;

/// The form of what an op on compressed inputs gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultForm {
    Plain,
    Compressed(Coding),
}

/// The form of the result, if the op can run on compressed inputs and has any. A plain input has no coding.
pub fn result_form(op: &Op, inputs: &[(Shape, Option<Coding>)]) -> Option<ResultForm> {
    use Reduction::{Deviation, Max, Mean, Min, Moments, Sum, Variance};
    let coding = inputs.iter().find_map(|&(_, coding)| coding)?;
    let columns_if = |compressed: bool| -> usize {
        inputs.iter().filter(|(_, coding)| coding.is_some() == compressed).map(|(shape, _)| shape.cols).sum()
    };
    match (op, inputs) {
        (Op::Map(_) | Op::Zip(_) | Op::Select, _) => {
            let (whole, _) = *inputs.iter().find(|(_, coding)| coding.is_some())?;
            let fits = |&(shape, its): &(Shape, Option<Coding>)| {
                its == Some(coding) || (its.is_none() && shape.rows == 1 && [1, whole.cols].contains(&shape.cols))
            };
            inputs.iter().all(fits).then_some(ResultForm::Compressed(coding))
        }
        (Op::Slice(..), _) => Some(ResultForm::Compressed(Coding::new())),
        (Op::Bind(Axis::Cols), _) if columns_if(false) <= columns_if(true) => {
            Some(ResultForm::Compressed(Coding::new()))
        }
        (Op::Reduce(Sum | Min | Max | Mean | Variance | Deviation | Moments, Over::Rows | Over::All), [_])
        | (Op::Cross { .. }, [(_, Some(_)), (_, Some(_))]) => Some(ResultForm::Plain),
        (Op::Product | Op::Cross { .. }, [_, (partner, None)]) | (Op::Cross { .. }, [(partner, None), _]) => {
            (partner.cols <= NARROW).then_some(ResultForm::Plain)
        }
        _ => None,
    }
}

/// Runs an op that has a [`result_form`].
pub fn run(op: &Op, inputs: &[&Stored], shape: Shape, cancelled: &AtomicBool) -> Result<Output<Stored>> {
    let x = inputs.iter().find_map(|input| input.compressed()).expect("an input is compressed");
    let compressed = |result| Output::Matrix(Stored::Compressed(result));
    Ok(match (op, inputs) {
        (Op::Slice(Axis::Rows, rows), _) => compressed(x.slice_rows(rows.clone())),
        (Op::Slice(Axis::Cols, columns), _) => compressed(x.slice_columns(columns.clone())?),
        (Op::Bind(_), _) => compressed(Compressed::side_by_side(inputs, shape)?),
        (Op::Reduce(..), _) => Output::Partial(reduce::reduce(op, x, shape)?),
        (Op::Product, [_, right]) => Output::Matrix(products::product(x, &*right.whole()?.to_dense()?)?.into()),
        (Op::Cross { symmetric }, &[left, right]) => {
            let sum = match left {
                Stored::Compressed(_) => products::cross(x, right, *symmetric, cancelled)?,
                Stored::Plain(_) | Stored::Streamed(_) => {
                    apply(&Op::Transpose, &[&products::cross(x, left, false, cancelled)?])?
                }
            };
            Output::Partial(if are_within(sum.stored(), f64::MAX) {
                Partial::from_cells(partial::merge_kind(op)?, sum)?
            } else {
                products::cross_by_blocks(op, [left, right], shape, cancelled)?
            })
        }
        _ => compressed(on_dictionaries(op, x, inputs)?),
    })
}

/// Runs an element-wise op whose other inputs are the same for every row, or coded alike.
fn on_dictionaries(op: &Op, x: &Compressed, inputs: &[&Stored]) -> Result<Compressed> {
    let groups = x.groups.iter().enumerate().map(|(at, group)| {
        let operand = |input: &&Stored| match input {
            Stored::Compressed(alike) => Ok(alike.groups[at].dictionary.clone().into()),
            scalar if scalar.shape().cols == 1 => scalar.whole(),
            row => {
                let row = row.whole()?;
                Ok(Dense::from_fn(Shape::new(1, group.columns.len()), |_, col| row.get(0, group.columns[col]))?.into())
            }
        };
        let operands = inputs.iter().map(operand).collect::<Result<Vec<Matrix>>>()?;
        let dictionary = apply(op, &Vec::from_iter(&operands))?.to_dense()?.into_owned();
        Ok(Group { dictionary, ..group.clone() })
    });
    Ok(Compressed { groups: groups.collect::<Result<_>>()?, ..x.clone() })
}
