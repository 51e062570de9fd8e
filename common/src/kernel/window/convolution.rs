//! A convolution, as a product whose left factor is read from the image in place, through tables of offsets. Vectors run
//! along the filters, so any stride and any size of image fill them.

use pulp::{Arch, Simd, WithSimd};

use super::for_images;
use super::padded::{Padded, transpose};
use crate::kernel::real::{Real, group, lanes, load, store};
use crate::memory::Buffer;
use crate::op::Window;
use crate::{Result, Shape};

/// A tile has this many positions of up to two vectors, which keeps the multipliers busy and fits the registers.
const TILE_ROWS: usize = 8;

pub fn convolve<T: Real>(
    window: Window,
    [images, filters]: [&[T]; 2],
    shape: Shape,
    is_careful: bool,
    out: &mut [T],
) -> Result<()> {
    let (padded, taps, positions) = (&Padded::new(window)?, window.filter_cells(), window.positions());
    let count = filters.len() / taps;
    let width = count.next_multiple_of(group::<T>());
    let mut weights = Buffer::filled(taps * width, T::ZERO)?;
    transpose((filters, taps), (&mut weights, width), count, taps);
    for_images(window, shape, out, |first, out| {
        let mut image = Buffer::filled(padded.cells(), T::ZERO)?;
        let mut sums = Buffer::filled(positions * width, T::ZERO)?;
        for (out, given) in out.chunks_exact_mut(shape.cols).zip(images.chunks_exact(window.image_cells()).skip(first))
        {
            padded.place(given, &mut image);
            let product = Product { padded, image: &image, weights: &weights, width, sums: &mut sums };
            if is_careful {
                product.term_by_term()
            } else {
                Arch::new().dispatch(product)
            }
            transpose((&sums, width), (out, positions), positions, count);
        }
        Ok(())
    })
}

struct Product<'a, T> {
    padded: &'a Padded,
    image: &'a [T],
    /// A row for each cell of a filter, and one of `sums` for each position. Both have `width` columns, one for each filter.
    weights: &'a [T],
    width: usize,
    sums: &'a mut [T],
}

impl<T: Real> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let lanes = lanes::<T, S>();
        for col in (0..self.width).step_by(2 * lanes) {
            for row in (0..self.padded.positions.len()).step_by(TILE_ROWS) {
                if col + lanes < self.width {
                    self.tile::<S, 2>(simd, row, col)
                } else {
                    self.tile::<S, 1>(simd, row, col)
                }
            }
        }
    }
}

impl<T: Real> Product<'_, T> {
    /// Computes the tile of `N` vectors that begins at this position and filter.
    #[inline(always)]
    fn tile<S: Simd, const N: usize>(&mut self, simd: S, row: usize, col: usize) {
        let (Padded { positions, taps, .. }, lanes) = (self.padded, lanes::<T, S>());
        // The last tile repeats its last row. All windows have one length, so that one check of a tap serves them all.
        let reach = taps[taps.len() - 1] + 1;
        let mut windows = [&self.image[..reach]; TILE_ROWS];
        for (k, window) in windows.iter_mut().enumerate() {
            *window = &self.image[positions[(row + k).min(positions.len() - 1)]..][..reach];
        }
        let mut tile = [[T::ZERO.splat(simd); N]; TILE_ROWS];
        for (&tap, weights) in taps.iter().zip(self.weights.chunks_exact(self.width)) {
            let (weights, mut vectors) = (&weights[col..][..N * lanes], tile[0]);
            for (n, vector) in vectors.iter_mut().enumerate() {
                *vector = load::<T, S>(&weights[n * lanes..]);
            }
            for (sums, window) in tile.iter_mut().zip(windows) {
                let factor = window[tap].splat(simd);
                for (sum, vector) in sums.iter_mut().zip(vectors) {
                    *sum = T::multiply_add(simd, factor, vector, *sum);
                }
            }
        }
        for (k, sums) in tile.into_iter().enumerate() {
            let start = (row + k).min(positions.len() - 1) * self.width + col;
            for (n, sum) in sums.into_iter().enumerate() {
                store::<T, S>(&mut self.sums[start + n * lanes..], sum);
            }
        }
    }

    /// Leaves out each term that has a factor of zero, as it must be if the other may be NaN. That is slow.
    fn term_by_term(self) {
        self.sums.fill(T::ZERO);
        for (position, sums) in self.padded.positions.iter().zip(self.sums.chunks_exact_mut(self.width)) {
            for (tap, weights) in self.padded.taps.iter().zip(self.weights.chunks_exact(self.width)) {
                let cell = self.image[position + tap];
                let terms = sums.iter_mut().zip(weights).filter(|(_, weight)| cell != T::ZERO && **weight != T::ZERO);
                terms.for_each(|(sum, &weight)| *sum += cell * weight);
            }
        }
    }
}
