//! Convolution and pooling, image by image. The cells under each position of the window become a column of a
//! matrix of patches, which makes a convolution a product.

use rayon::prelude::*;

use super::arrange::transpose;
use super::cross;
use super::product::product;
use crate::memory::Buffer;
use crate::op::{ConvOrPool, Window, max};
use crate::{Dense, Matrix, Result, Shape};

/// A mini-batch is a single block, so its images are shared among threads once they cover this many cells.
const CELLS_FOR_A_THREAD: usize = 1 << 16;

/// Runs a convolution, a pooling or one of their gradients. The filters' gradient is not handled here, since it is
/// [added up](add_filter_gradient) over the images.
pub fn conv_or_pool(kind: ConvOrPool, window: Window, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    let transposed_filters = (kind == ConvOrPool::DataGradient).then(|| transpose(inputs[1])).transpose()?;
    let (positions, area) = (window.positions(), window.area());
    let pool = |tap: usize, position: usize| tap / area * positions + position;
    let one_image = |(row, out): (usize, &mut [f64])| {
        let first = dense_row(inputs[0], row)?;
        let image = first.cells();
        match kind {
            ConvOrPool::Convolve => product(inputs[1], &patches(window, image)?)?.write_cells(out),
            ConvOrPool::DataGradient => {
                let gradients = product(transposed_filters.as_ref().expect("made above"), &planes(window, &first))?;
                let gradients = gradients.to_dense()?;
                let gradients = gradients.cells();
                for_each_tap(window, |tap, position, cell| out[cell] += gradients[tap * positions + position]);
            }
            ConvOrPool::MaxPool => {
                out.fill(f64::NEG_INFINITY);
                for_each_tap(window, |tap, position, cell| {
                    let largest = &mut out[pool(tap, position)];
                    *largest = max(*largest, image[cell]);
                });
            }
            ConvOrPool::MeanPool => {
                for_each_tap(window, |tap, position, cell| out[pool(tap, position)] += image[cell]);
                out.iter_mut().for_each(|sum| *sum /= area as f64);
            }
            ConvOrPool::MaxPoolGradient => {
                let gradient = dense_row(inputs[1], row)?;
                let mut winners = Buffer::filled(gradient.cells().len(), None)?;
                for_each_tap(window, |tap, position, cell| {
                    let winner = &mut winners[pool(tap, position)];
                    let beats = |best: f64| image[cell] > best || (image[cell].is_nan() && !best.is_nan());
                    if winner.is_none_or(|best: usize| beats(image[best])) {
                        *winner = Some(cell);
                    }
                });
                winners.iter().flatten().zip(gradient.cells()).for_each(|(&cell, share)| out[cell] += share);
            }
            ConvOrPool::MeanPoolGradient => {
                let gradient = dense_row(inputs[1], row)?;
                let gradients = gradient.cells();
                for_each_tap(window, |tap, position, cell| out[cell] += gradients[pool(tap, position)] / area as f64);
            }
            ConvOrPool::FilterGradient => unreachable!("it is a partial result"),
        }
        // As in every result, no zero is negative.
        out.iter_mut().for_each(|cell| *cell += 0.0);
        Result::<()>::Ok(())
    };
    let images_for_a_thread = CELLS_FOR_A_THREAD.div_ceil(window.filter_cells() * positions);
    out.par_chunks_mut(shape.cols.max(1)).enumerate().with_min_len(images_for_a_thread).try_for_each(one_image)?;
    Ok(Dense::new(shape, out).into())
}

/// Adds these images' part of the filters' gradient to `sum`.
pub fn add_filter_gradient(sum: &mut Matrix, window: Window, images: &Matrix, gradient: &Matrix) -> Result<()> {
    (0..images.shape().rows).try_for_each(|row| {
        let patches = transpose(&patches(window, dense_row(images, row)?.cells())?)?;
        cross::merge(sum, &product(&planes(window, &dense_row(gradient, row)?), &patches)?)
    })
}

fn dense_row(matrix: &Matrix, row: usize) -> Result<Dense> {
    Ok(matrix.slice_rows(row..row + 1).to_dense()?.into_owned())
}

/// One image's result, with a row for each filter.
fn planes(window: Window, row: &Dense) -> Matrix {
    row.reshaped(Shape::new(row.shape().cols / window.positions(), window.positions())).into()
}

/// The im2col matrix of an image: a row for each cell of a filter, and a column for each position of the window.
fn patches(window: Window, image: &[f64]) -> Result<Matrix> {
    let shape = Shape::new(window.filter_cells(), window.positions());
    let mut patches = Buffer::filled(shape.cells(), 0.0)?;
    for_each_tap(window, |tap, position, cell| patches[tap * shape.cols + position] = image[cell]);
    Ok(Dense::new(shape, patches).into())
}

/// Calls `visit(tap, position, cell)` for each cell of a filter (a tap) at each position of the window, with the index
/// of the image's cell under it. Taps over padding are skipped.
#[inline(always)]
fn for_each_tap(window: Window, mut visit: impl FnMut(usize, usize, usize)) {
    let [image, size, stride, padding] =
        [window.image, window.size, window.stride, window.padding].map(|pair| pair.map(|length| length as usize));
    let steps = window.steps();
    let inside = |axis: usize, offset: usize| {
        let steps_to = |edge: usize| edge.saturating_sub(offset).div_ceil(stride[axis]);
        steps_to(padding[axis])..steps_to(padding[axis] + image[axis]).min(steps[axis])
    };
    for tap in 0..window.filter_cells() {
        let (channel, down, across) = (tap / window.area(), tap / size[1] % size[0], tap % size[1]);
        let columns = inside(1, across);
        for i in inside(0, down) {
            let line = (channel * image[0] + i * stride[0] + down - padding[0]) * image[1];
            for j in columns.clone() {
                visit(tap, i * steps[1] + j, line + j * stride[1] + across - padding[1]);
            }
        }
    }
}
