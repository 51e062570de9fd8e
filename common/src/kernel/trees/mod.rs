//! The kernels of [decision trees](crate::op::Trees).

mod histogram;
#[cfg(test)]
mod tests;

pub use self::histogram::histogram;
use super::simd::vectorised;
use crate::memory::Buffer;
use crate::op::{BINS_PER_CELL, CUT_FIELDS, MAX_CUTS, NODE_FIELDS};
use crate::{Dense, Error, Matrix, Result, Shape, ensure};

/// Adding this to a whole number below it puts that number into the low bits of the sum, which is faster than a cast.
const TWO_TO_THE_52: f64 = (1_u64 << 52) as f64;

/// So many searches advance side by side, each in a register, so that none waits for its last comparison.
const SEARCHES: usize = 8;

/// The whole number in a cell. Any other cell gives some number, so callers check the range.
#[inline(always)]
fn whole(cell: f64) -> u64 {
    (cell + TWO_TO_THE_52).to_bits() ^ TWO_TO_THE_52.to_bits()
}

pub fn bin(values: &Matrix, cuts: &Matrix, shape: Shape) -> Result<Matrix> {
    let (values, cuts) = (values.to_dense()?, cuts.to_dense()?);
    let (cells, cols) = (values.cells(), values.shape().cols);
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    for (feature, cuts) in cuts.cells().as_chunks::<CUT_FIELDS>().0.iter().enumerate() {
        let col = whole(cuts[0]) as usize;
        ensure!(col < cols, "the cuts are for a column that the data does not have");
        let (cell, place) = (feature / BINS_PER_CELL, (1_u64 << (8 * (feature % BINS_PER_CELL))) as f64);
        for first in (0..shape.rows).step_by(SEARCHES) {
            let row = |search: usize| (first + search).min(shape.rows - 1);
            let sought: [f64; SEARCHES] = std::array::from_fn(|search| cells[row(search) * cols + col]);
            let mut reached = [0_usize; SEARCHES];
            for step in [128, 64, 32, 16, 8, 4, 2, 1] {
                for (reached, &value) in reached.iter_mut().zip(&sought) {
                    let next = *reached | step;
                    *reached = std::hint::select_unpredictable(cuts[next % CUT_FIELDS] <= value, next, *reached);
                }
            }
            for search in 0..SEARCHES.min(shape.rows - first) {
                let bin = if sought[search].is_nan() { 0 } else { reached[search].min(MAX_CUTS) as u32 + 1 };
                out[(first + search) * shape.cols + cell] += f64::from(bin) * place;
            }
        }
    }
    Ok(Dense::new(shape, out).into())
}

/// All rows take a step in one tree before any takes the next, so that their reads overlap.
pub fn descend(steps: u32, bins: &Matrix, starts: &Matrix, nodes: &Matrix) -> Result<Matrix> {
    let (bins, starts, nodes) = (bins.to_dense()?, starts.to_dense()?, nodes.to_dense()?);
    let (Shape { rows, cols }, trees) = (bins.shape(), starts.shape().cols);
    let (nodes, stride) =
        (nodes.cells().as_chunks::<NODE_FIELDS>().0, if starts.shape().rows == 1 { 0 } else { trees });
    let (bins, starts) = (bins.cells(), starts.cells());
    let (mut sums, mut places) = (Buffer::filled(rows, 0.0)?, Buffer::filled(rows, 0)?);
    let walked = vectorised(
        #[inline(always)]
        || {
            for tree in 0..trees {
                for (row, place) in places.iter_mut().enumerate() {
                    *place = whole(starts[row * stride + tree]) as usize;
                }
                for _ in 0..steps {
                    for (place, bins) in places.iter_mut().zip(bins.chunks_exact(cols.max(1))) {
                        *place = place.wrapping_add(step(nodes.get(*place)?, bins)?);
                    }
                }
                for (sum, &place) in sums.iter_mut().zip(places.iter()) {
                    *sum += nodes.get(place)?[2];
                }
            }
            Some(())
        },
    );
    walked.ok_or_else(|| Error::invalid("a tree leads to a node or a feature that does not exist"))?;
    Ok(Dense::new(Shape::new(rows, 1), sums).into())
}

/// How many nodes further on a row with these bins goes.
#[inline(always)]
fn step(node: &[f64; NODE_FIELDS], bins: &[f64]) -> Option<usize> {
    let feature = whole(node[0]) as u32;
    let (cell, byte) = (feature / BINS_PER_CELL as u32, feature % BINS_PER_CELL as u32);
    let bin = usize::from((whole(*bins.get(cell as usize)?) >> (8 * byte)) as u8);
    let goes_right = whole(node[3 + bin / 32]) >> (bin % 32) & 1;
    Some(whole(node[1]).wrapping_add(goes_right) as usize)
}
