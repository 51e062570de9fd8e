//! Convolution and pooling, with their gradients, in doubles or singles.

mod convolution;
mod gradients;
mod padded;
mod pooling;
#[cfg(test)]
mod tests;

use rayon::prelude::*;

use super::real::Real;
use super::simd::vectorised;
use crate::memory::Buffer;
use crate::op::{ConvOrPool, Window};
use crate::{Dense, Matrix, Result, Shape};

/// A mini-batch is a single block, so its images are shared among threads once they cover this many cells.
const CELLS_FOR_A_THREAD: usize = 1 << 18;

/// The result of the op for these images. That of the filters' gradient is their part of a sum.
pub fn conv_or_pool(kind: ConvOrPool, window: Window, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let dense = inputs.iter().map(|input| input.to_dense()).collect::<Result<Vec<_>>>()?;
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    run(kind, window, [dense[0].cells(), dense[dense.len() - 1].cells()], shape, &mut out)?;
    Ok(Dense::new(shape, out).into())
}

/// Overwrites `out` with the op's result. An op with one input ignores the second.
pub fn run<T: Real>(kind: ConvOrPool, window: Window, inputs: [&[T]; 2], shape: Shape, out: &mut [T]) -> Result<()> {
    if inputs.iter().any(|input| input.is_empty()) {
        out.fill(T::ZERO);
        return Ok(());
    }
    let convolution = match kind {
        ConvOrPool::Convolve => convolution::convolve,
        ConvOrPool::FilterGradient => gradients::of_filters,
        ConvOrPool::DataGradient => gradients::of_images,
        ConvOrPool::MaxPool | ConvOrPool::MeanPool | ConvOrPool::MaxPoolGradient | ConvOrPool::MeanPoolGradient => {
            return pooling::run(kind, window, inputs, shape, out);
        }
    };
    convolution(window, inputs, shape, false, out)?;
    // As in any product, a term with a zero factor is zero even if the other is not finite. The fast loops make NaN of
    // that, which shows in the inputs or in the result, whichever is less to look through.
    let is_suspect = if inputs[0].len() + inputs[1].len() < out.len() {
        !inputs.into_iter().all(are_finite)
    } else {
        !are_finite(out)
    };
    if is_suspect { convolution(window, inputs, shape, true, out) } else { Ok(()) }
}

fn are_finite<T: Real>(cells: &[T]) -> bool {
    vectorised(
        #[inline(always)]
        || cells.iter().fold(true, |all, &cell| all & (cell * T::ZERO == T::ZERO)),
    )
}

/// Gives groups of a result's rows to threads, each with the number of its first image.
fn for_images<T: Real>(
    window: Window,
    shape: Shape,
    out: &mut [T],
    work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let images = CELLS_FOR_A_THREAD.div_ceil(window.filter_cells() * window.positions());
    out.par_chunks_mut(images * shape.cols).enumerate().try_for_each(|(group, out)| work(group * images, out))
}
