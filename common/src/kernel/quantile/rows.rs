//! The median of each row. A row lies at one site, so it needs no search.

use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, Shape};

/// The kernel of [`Op::RowMedians`](crate::op::Op::RowMedians). The zeros of a sparse row are only counted.
pub(crate) fn row_medians(x: &Matrix, skips_nan: bool) -> Result<Matrix> {
    let Shape { rows, cols } = x.shape();
    let (mut medians, mut values) = (Buffer::filled(rows, f64::NAN)?, Buffer::new());
    for (row, median) in medians.iter_mut().enumerate() {
        let stored = x.stored_in_row(row);
        values.truncate(0);
        for &value in stored.iter().filter(|value| !value.is_nan()) {
            values.push(value)?;
        }
        let zeros = cols - stored.len();
        let count = values.len() + zeros;
        if count > 0 && (skips_nan || count == cols) {
            let lower = nth_smallest(&mut values, zeros, (count - 1) / 2);
            let upper = if count % 2 == 1 { lower } else { nth_smallest(&mut values, zeros, count / 2) };
            *median = lower.midpoint(upper) + 0.0;
        }
    }
    Ok(Dense::new(Shape::new(rows, 1), medians).into())
}

/// The value of this rank, from 0, among `values` and as many more `zeros`. It reorders the values.
fn nth_smallest(values: &mut [f64], zeros: usize, rank: usize) -> f64 {
    let negatives = values.iter().filter(|&&value| value < 0.0).count();
    if (negatives..negatives + zeros).contains(&rank) {
        return 0.0;
    }
    let rank = if rank < negatives { rank } else { rank - zeros };
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
