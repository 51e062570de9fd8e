//! The maximum or the mean of each window, and their gradients, channel by channel.

use std::hint::select_unpredictable;

use super::for_images;
use crate::kernel::real::Real;
use crate::kernel::simd::vectorised;
use crate::memory::Buffer;
use crate::op::{ConvOrPool, Window};
use crate::{Result, Shape};

/// About how many cells of lines are put end to end at a time.
const LINED_UP_CELLS: usize = 1024;

/// The cells of a channel that lie under the window at each of its positions. Padding is left out.
struct Pools {
    cells: Buffer<u32>,
    /// Where each position's cells begin, and last where they all end.
    starts: Buffer<u32>,
}

impl Pools {
    fn new(window: Window) -> Result<Self> {
        let inside = |axis: usize, step: usize| {
            let (first, padding) = (step * window.stride[axis] as usize, window.padding[axis] as usize);
            first.saturating_sub(padding)
                ..(first + window.size[axis] as usize - padding).min(window.image[axis] as usize)
        };
        let ([down, across], mut cells, mut starts) = (window.steps(), Buffer::new(), Buffer::copied(&[0])?);
        for position in 0..down * across {
            for line in inside(0, position / across) {
                for col in inside(1, position % across) {
                    cells.push((line * window.image[1] as usize + col) as u32)?;
                }
            }
            starts.push(cells.len() as u32)?;
        }
        Ok(Self { cells, starts })
    }

    fn each(&self) -> impl Iterator<Item = &[u32]> {
        self.starts.windows(2).map(|pair| &self.cells[pair[0] as usize..pair[1] as usize])
    }
}

/// The first largest cell of a pool, or its first NaN.
fn winner<T: Real>(channel: &[T], cells: &[u32]) -> usize {
    let better = |best: u32, &cell: &u32| {
        select_unpredictable(beats(channel[cell as usize], channel[best as usize]), cell, best)
    };
    cells[1..].iter().fold(cells[0], better) as usize
}

#[inline(always)]
fn beats<T: Real>(value: T, best: T) -> bool {
    (value > best) | (value.to_f64().is_nan() & !best.to_f64().is_nan())
}

pub fn run<T: Real>(kind: ConvOrPool, window: Window, inputs: [&[T]; 2], shape: Shape, out: &mut [T]) -> Result<()> {
    let halves = [window.size, window.stride, window.padding, window.image.map(|side| side % 2)]
        == [[2; 2], [2; 2], [0; 2], [0; 2]];
    if halves && matches!(kind, ConvOrPool::MaxPool | ConvOrPool::MaxPoolGradient) {
        return for_images(window, shape, out, |first, out| {
            let (images, is_gradient) =
                (&inputs[0][first * window.image_cells()..], kind == ConvOrPool::MaxPoolGradient);
            let gradients = is_gradient.then(|| &inputs[1][first * window.image_cells() / 4..]);
            halve(images, gradients, window.image[1] as usize, out)
        });
    }
    let (pools, channels, area) = (Pools::new(window)?, window.channels as usize, window.area() as f64);
    let (pixels, positions) = (window.image_cells() / channels, window.positions());
    for_images(window, shape, out, |first, out| {
        for (out, at) in out.chunks_exact_mut(shape.cols / channels).zip(first * channels..) {
            let (channel, gradient) =
                (&inputs[0][at * pixels..][..pixels], |position| inputs[1][at * positions + position]);
            out.fill(T::ZERO);
            for (position, cells) in pools.each().enumerate() {
                match kind {
                    ConvOrPool::MaxPool => out[position] += channel[winner(channel, cells)],
                    ConvOrPool::MaxPoolGradient => out[winner(channel, cells)] += gradient(position),
                    ConvOrPool::MeanPool => {
                        let sum = cells.iter().fold(T::ZERO, |sum, &cell| sum + channel[cell as usize]);
                        out[position] += T::of(sum.to_f64() / area);
                    }
                    ConvOrPool::MeanPoolGradient => {
                        let share = T::of(gradient(position).to_f64() / area);
                        cells.iter().for_each(|&cell| out[cell as usize] += share);
                    }
                    ConvOrPool::Convolve | ConvOrPool::FilterGradient | ConvOrPool::DataGradient => {
                        unreachable!("it is no pooling")
                    }
                }
            }
        }
        Ok(())
    })
}

/// The maximum of squares of four that tile lines of this width, or its gradient. Nearly every network pools so.
///
/// A line is too short for vectors. So the upper and the lower lines of many squares are first put end to end.
fn halve<T: Real>(images: &[T], gradients: Option<&[T]>, width: usize, out: &mut [T]) -> Result<()> {
    let length = LINED_UP_CELLS.next_multiple_of(width);
    let (mut upper, mut lower) = (Buffer::filled(length, T::ZERO)?, Buffer::filled(length, T::ZERO)?);
    let per_square = if gradients.is_some() { 4 } else { 1 };
    vectorised(
        #[inline(always)]
        || {
            for (at, out) in out.chunks_mut(length / 2 * per_square).enumerate() {
                let (squares, lines) =
                    (out.len() / per_square, upper.chunks_exact_mut(width).zip(lower.chunks_exact_mut(width)));
                for (both, (upper, lower)) in
                    images[2 * at * length..][..4 * squares].chunks_exact(2 * width).zip(lines)
                {
                    upper.copy_from_slice(&both[..width]);
                    lower.copy_from_slice(&both[width..]);
                }
                let pairs = upper.as_chunks_mut::<2>().0.iter_mut().zip(lower.as_chunks_mut::<2>().0);
                let larger = |a: T, b: T| if beats(b, a) { b } else { a };
                let Some(gradients) = gradients else {
                    for ((&mut [a, b], &mut [c, d]), out) in pairs.zip(out) {
                        *out = larger(larger(a, b), larger(c, d)) + T::ZERO;
                    }
                    continue;
                };
                for ((upper, lower), &gradient) in pairs.zip(&gradients[at * length / 2..][..squares]) {
                    let ([a, b], [c, d]) = (*upper, *lower);
                    let parted =
                        |share: T, to_second: bool| if to_second { [T::ZERO, share] } else { [share, T::ZERO] };
                    let [above, below] = parted(gradient + T::ZERO, beats(larger(c, d), larger(a, b)));
                    (*upper, *lower) = (parted(above, beats(b, a)), parted(below, beats(d, c)));
                }
                for (both, (upper, lower)) in
                    out.chunks_exact_mut(2 * width).zip(upper.chunks(width).zip(lower.chunks(width)))
                {
                    both[..width].copy_from_slice(upper);
                    both[width..].copy_from_slice(lower);
                }
            }
        },
    );
    Ok(())
}
