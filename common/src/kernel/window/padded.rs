//! The layout of an image with its padding.

use crate::Result;
use crate::kernel::real::Real;
use crate::kernel::simd::vectorised;
use crate::memory::Buffer;
use crate::op::Window;

/// A transpose goes through squares of this side.
const SIDE: usize = 4;

/// Where things are in an image with its padding.
pub struct Padded {
    pub window: Window,
    height: usize,
    pub width: usize,
    /// The first cell under the window, at each of its positions.
    pub positions: Buffer<usize>,
    /// Each cell of a filter, from there.
    pub taps: Buffer<usize>,
}

impl Padded {
    pub fn new(window: Window) -> Result<Self> {
        let ([height, width], [_, across]) = ([0, 1].map(|axis| window.padded(axis)), window.steps());
        let [size, stride] = [window.size, window.stride].map(|pair| pair.map(|length| length as usize));
        let position = |at: usize| at / across * stride[0] * width + at % across * stride[1];
        let tap = |at: usize| (at / window.area() * height + at / size[1] % size[0]) * width + at % size[1];
        let positions = Buffer::collect((0..window.positions()).map(position))?;
        Ok(Self { window, height, width, positions, taps: Buffer::collect((0..window.filter_cells()).map(tap))? })
    }

    pub fn cells(&self) -> usize {
        (self.window.channels as usize).saturating_mul(self.height).saturating_mul(self.width)
    }

    /// The channel of each line of an image, and where the line begins within a padded channel.
    pub fn lines(&self) -> impl Iterator<Item = (usize, usize)> {
        let ([top, left], height) = (self.window.padding.map(|cells| cells as usize), self.window.image[0] as usize);
        (0..self.window.channels as usize)
            .flat_map(move |channel| (top..top + height).map(move |line| (channel, line * self.width + left)))
    }

    /// Copies an image into the middle of `padded`.
    pub fn place<T: Real>(&self, image: &[T], padded: &mut [T]) {
        for (line, (channel, start)) in image.chunks_exact(self.window.image[1] as usize).zip(self.lines()) {
            padded[channel * self.height * self.width + start..][..line.len()].copy_from_slice(line);
        }
    }
}

/// Writes the transpose of `rows` by `cols` cells. Each matrix comes with the distance between its rows. As in
/// every result, no zero is negative.
pub fn transpose<T: Real>(
    (from, from_width): (&[T], usize),
    (to, to_width): (&mut [T], usize),
    rows: usize,
    cols: usize,
) {
    if rows.min(cols) < SIDE {
        for row in 0..rows {
            let line = to[row..].iter_mut().step_by(to_width).zip(&from[row * from_width..][..cols]);
            line.for_each(|(to, &from)| *to = from + T::ZERO);
        }
        return;
    }
    // The last square of a row or a column moves back to fit, and so repeats part of the one before.
    let starts = |length: usize| (0..length).step_by(SIDE).map(move |start| start.min(length - SIDE));
    vectorised(
        #[inline(always)]
        || {
            for row in starts(rows) {
                for col in starts(cols) {
                    let mut square = [[T::ZERO; SIDE]; SIDE];
                    for (k, line) in square.iter_mut().enumerate() {
                        line.copy_from_slice(&from[(row + k) * from_width + col..][..SIDE]);
                    }
                    for k in 0..SIDE {
                        for (cell, line) in to[(col + k) * to_width + row..][..SIDE].iter_mut().zip(&square) {
                            *cell = line[k] + T::ZERO;
                        }
                    }
                }
            }
        },
    );
}
