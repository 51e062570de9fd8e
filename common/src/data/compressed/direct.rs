//! The ops that run on the compressed form. Each takes its inputs whole and is fused with nothing, since reading
//! the codes twice costs little.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::{Compressed, Group, Stored, products, reduce};
use crate::exec::pipeline::apply;
use crate::kernel::simd::are_within;
use crate::op::{Axis, Op, Over, Reduction};
use crate::{Dense, Matrix, Result, Shape};

/// With a wider partner, unpacking for a dense product is faster.
const NARROW: usize = 16;

/// Compressed matrices with the same coding differ in their dictionaries alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coding(u64);

impl Coding {
    pub(super) fn new() -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Self(SERIALS.fetch_add(1, Ordering::Relaxed))
    }

    pub fn of(value: &Stored) -> Option<Self> {
        value.compressed().map(|compressed| compressed.coding)
    }
}

/// What an op on the compressed form gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    Plain,
    Compressed(Coding),
}

/// `None` if no input is compressed, or if the op needs them unpacked. A plain input has no coding.
pub fn gives(op: &Op, inputs: &[(Shape, Option<Coding>)]) -> Option<Gives> {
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
            inputs.iter().all(fits).then_some(Gives::Compressed(coding))
        }
        (Op::Slice(..), _) => Some(Gives::Compressed(Coding::new())),
        (Op::Bind(Axis::Cols), _) if columns_if(false) <= columns_if(true) => Some(Gives::Compressed(Coding::new())),
        (Op::Reduce(Sum | Min | Max | Mean | Variance | Deviation | Moments, Over::Rows | Over::All), [_])
        | (Op::Cross { .. }, [(_, Some(_)), (_, Some(_))]) => Some(Gives::Plain),
        (Op::Product | Op::Cross { .. }, [_, (partner, None)]) | (Op::Cross { .. }, [(partner, None), _]) => {
            (partner.cols <= NARROW).then_some(Gives::Plain)
        }
        _ => None,
    }
}

/// Runs an op for which [`gives`] has an answer. As with a kernel, a reducing op gives its partial result's state.
pub fn run(op: &Op, inputs: &[&Stored], shape: Shape, cancelled: &AtomicBool) -> Result<Stored> {
    let x = inputs.iter().find_map(|input| input.compressed()).expect("an input is compressed");
    Ok(match (op, inputs) {
        (Op::Slice(Axis::Rows, rows), _) => Stored::Compressed(x.slice_rows(rows.clone())),
        (Op::Slice(Axis::Cols, columns), _) => Stored::Compressed(x.slice_columns(columns.clone())?),
        (Op::Bind(_), _) => Stored::Compressed(side_by_side(inputs, shape)?),
        (Op::Reduce(..), _) => reduce::state(op, x, shape)?.into(),
        (Op::Product, [_, right]) => products::product(x, &*right.whole()?.to_dense()?)?.into(),
        (Op::Cross { symmetric }, &[left, right]) => {
            let sum = match left {
                Stored::Compressed(_) => products::cross(x, right, *symmetric, cancelled)?,
                Stored::Plain(_) => apply(&Op::Transpose, &[&products::cross(x, left, false, cancelled)?])?,
            };
            let is_finite = are_within(sum.stored(), f64::MAX);
            if is_finite { sum } else { products::cross_by_blocks(op, [left, right], shape, cancelled)? }.into()
        }
        _ => Stored::Compressed(on_dictionaries(op, x, inputs)?),
    })
}

/// A cell-wise op whose other inputs are the same for every row, or coded alike.
fn on_dictionaries(op: &Op, x: &Compressed, inputs: &[&Stored]) -> Result<Compressed> {
    let groups = x.groups.iter().enumerate().map(|(at, group)| {
        let operand = |input: &&Stored| match input {
            Stored::Compressed(alike) => Ok(alike.groups[at].dictionary.clone().into()),
            Stored::Plain(scalar) if scalar.shape().cols == 1 => Ok(scalar.clone()),
            Stored::Plain(row) => {
                Ok(Dense::from_fn(Shape::new(1, group.columns.len()), |_, col| row.get(0, group.columns[col]))?.into())
            }
        };
        let operands = inputs.iter().map(operand).collect::<Result<Vec<Matrix>>>()?;
        let dictionary = apply(op, &Vec::from_iter(&operands))?.to_dense()?.into_owned();
        Ok(Group { dictionary, ..group.clone() })
    });
    Ok(Compressed { groups: groups.collect::<Result<_>>()?, ..x.clone() })
}

fn side_by_side(inputs: &[&Stored], shape: Shape) -> Result<Compressed> {
    let (mut groups, mut first) = (Vec::new(), 0);
    for input in inputs.iter().filter(|input| input.shape().cols > 0) {
        let end = first + input.shape().cols;
        match input {
            Stored::Plain(plain) => groups.push(Group::plain((first..end).collect(), plain.to_dense()?.into_owned())),
            Stored::Compressed(x) => groups.extend(x.groups.iter().map(|group| Group {
                columns: group.columns.iter().map(|col| first + col).collect(),
                ..group.clone()
            })),
        }
        first = end;
    }
    Ok(Compressed::new(shape, groups))
}

impl Stored {
    fn compressed(&self) -> Option<&Compressed> {
        match self {
            Self::Plain(_) => None,
            Self::Compressed(compressed) => Some(compressed),
        }
    }
}

impl Compressed {
    fn slice_rows(&self, rows: Range<usize>) -> Self {
        let groups = self.groups.iter().map(|group| match &group.codes {
            Some((codes, first)) => Group { codes: Some((codes.clone(), first + rows.start)), ..group.clone() },
            None => Group::plain(group.columns.clone(), group.dictionary.slice_rows(rows.clone())),
        });
        Self::new(self.shape.with_rows(rows.len()), groups.collect())
    }

    /// The dictionaries lose columns and may then repeat themselves, which does no harm.
    pub(super) fn slice_columns(&self, wanted: Range<usize>) -> Result<Self> {
        let groups = self.groups.iter().filter_map(|group| {
            let kept = group.columns.iter().enumerate().filter(|(_, col)| wanted.contains(col));
            let (places, columns): (Vec<usize>, Vec<usize>) = kept.map(|(at, col)| (at, col - wanted.start)).unzip();
            let dictionary = match places.len() {
                0 => return None,
                all if all == group.columns.len() => Ok(group.dictionary.clone()),
                some => Dense::from_fn(Shape::new(group.dictionary.shape().rows, some), |code, at| {
                    group.dictionary.row(code)[places[at]]
                }),
            };
            Some(dictionary.map(|dictionary| Group { columns, dictionary, codes: group.codes.clone() }))
        });
        Ok(Self::new(Shape::new(self.shape.rows, wanted.len()), groups.collect::<Result<_>>()?))
    }
}
