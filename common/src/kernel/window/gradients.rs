//! The two gradients of a convolution, from that of its result.
//!
//! After a pooling and a rectifier most of that gradient is zero, so both go through its other cells alone. Each of
//! those stands for one filter at one position of the window. An image has the channels of each pixel side by side here,
//! so a line of the window is consecutive, and fills vectors.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::for_images;
use super::padded::{Padded, transpose};
use crate::data::set_bits;
use crate::kernel::real::{Real, group, lanes, load, store};
use crate::memory::Buffer;
use crate::op::Window;
use crate::{Result, Shape};

/// The filters' gradient is added up in this many parts, whatever the number of threads, so that its bits repeat.
const PARTS: usize = 4;

/// How many of a filter's vectors are held in registers at a time.
const HELD: usize = 5;

/// A filter with each of its lines padded to whole [groups](group), and where those lie in an image. The groups go down
/// the lines first, so that those in registers together seldom meet the same cells as the next position's.
struct Layout {
    padded: Padded,
    channels: usize,
    /// For each group of a filter, its distance from the first cell under the window.
    groups: Buffer<usize>,
    /// The cells of an image, with room for the last group to reach past it.
    cells: usize,
}

impl Layout {
    fn new<T>(window: Window) -> Result<Self> {
        let (padded, channels) = (Padded::new(window)?, window.channels as usize);
        let in_line = (window.size[1] as usize * channels).div_ceil(group::<T>());
        let down = window.size[0] as usize;
        let start = |at: usize| at % down * padded.width * channels + at / down * group::<T>();
        let groups = Buffer::collect((0..down * in_line).map(start))?;
        Ok(Self { channels, groups, cells: padded.cells() + group::<T>(), padded })
    }

    fn filter_cells<T>(&self) -> usize {
        self.groups.len() * group::<T>()
    }

    /// Where each cell of a filter is, in the order of the op's own filters.
    fn places<T>(&self) -> Result<Buffer<usize>> {
        let (window, [down, across]) = (self.padded.window, self.padded.window.size.map(|length| length as usize));
        Buffer::collect((0..window.filter_cells()).map(|tap| {
            let (line, cell) = (tap / across % down, tap % across * self.channels + tap / window.area());
            (cell / group::<T>() * down + line) * group::<T>() + cell % group::<T>()
        }))
    }

    /// Visits each line of an image, with where it begins in a channel and in this layout.
    fn for_lines(&self, mut visit: impl FnMut(usize, usize)) {
        let [height, width] = self.padded.window.image.map(|length| length as usize);
        self.padded
            .lines()
            .take(height)
            .enumerate()
            .for_each(|(y, (_, start))| visit(y * width, start * self.channels));
    }
}

pub fn of_filters<T: Real>(
    window: Window,
    [images, gradients]: [&[T]; 2],
    shape: Shape,
    is_careful: bool,
    out: &mut [T],
) -> Result<()> {
    let (layout, pixels) = (Layout::new::<T>(window)?, window.image_cells() / window.channels as usize);
    let (part, outputs) = ((images.len() / window.image_cells()).div_ceil(PARTS), shape.rows * window.positions());
    let parts = images.par_chunks(part * window.image_cells()).zip(gradients.par_chunks(part * outputs));
    let parts = parts.map(|(images, gradients)| {
        let (mut image, mut terms) =
            (Buffer::filled(layout.cells, T::ZERO)?, Buffer::filled(window.positions(), (0, T::ZERO))?);
        let mut filters = Buffer::filled(shape.rows * layout.filter_cells::<T>(), T::ZERO)?;
        for (given, gradient) in images.chunks_exact(window.image_cells()).zip(gradients.chunks(outputs)) {
            layout.for_lines(|line, start| {
                let (from, to) = ((&given[line..], pixels), (&mut image[start..], layout.channels));
                transpose(from, to, layout.channels, window.image[1] as usize);
            });
            let target = Target::Filters { image: &image, filters: &mut filters };
            Arch::new().dispatch(Pass { layout: &layout, gradient, terms: &mut terms, target, is_careful });
        }
        Ok(filters)
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let places = layout.places::<T>()?;
    out.fill(T::ZERO);
    for part in &parts {
        for (out, filter) in out.chunks_exact_mut(shape.cols).zip(part.chunks_exact(layout.filter_cells::<T>())) {
            out.iter_mut().zip(places.iter()).for_each(|(cell, &place)| *cell += filter[place]);
        }
    }
    Ok(())
}

pub fn of_images<T: Real>(
    window: Window,
    [gradients, given]: [&[T]; 2],
    shape: Shape,
    is_careful: bool,
    out: &mut [T],
) -> Result<()> {
    let (layout, pixels) = (Layout::new::<T>(window)?, window.image_cells() / window.channels as usize);
    let count = given.len() / window.filter_cells();
    let mut filters = Buffer::filled(count * layout.filter_cells::<T>(), T::ZERO)?;
    let places = layout.places::<T>()?;
    for (filter, given) in filters.chunks_exact_mut(layout.filter_cells::<T>()).zip(given.chunks_exact(places.len())) {
        places.iter().zip(given).for_each(|(&place, &weight)| filter[place] = weight);
    }
    for_images(window, shape, out, |first, out| {
        let (mut image, mut terms) =
            (Buffer::filled(layout.cells, T::ZERO)?, Buffer::filled(window.positions(), (0, T::ZERO))?);
        let gradients = gradients.chunks(count * window.positions()).skip(first);
        for (out, gradient) in out.chunks_exact_mut(shape.cols).zip(gradients) {
            image.fill(T::ZERO);
            let target = Target::Image { image: &mut image, filters: &filters };
            Arch::new().dispatch(Pass { layout: &layout, gradient, terms: &mut terms, target, is_careful });
            layout.for_lines(|line, start| {
                let (from, to) = ((&image[start..], layout.channels), (&mut out[line..], pixels));
                transpose(from, to, window.image[1] as usize, layout.channels);
            });
        }
        Ok(())
    })
}

/// Which of the two is added to. The other is the factor.
enum Target<'a, T> {
    Filters { image: &'a [T], filters: &'a mut [T] },
    Image { image: &'a mut [T], filters: &'a [T] },
}

/// The work for one image.
struct Pass<'a, T> {
    layout: &'a Layout,
    gradient: &'a [T],
    /// Room for one filter's cells of the gradient that are not zero, each with its window's place in the image.
    terms: &'a mut [(u32, T)],
    target: Target<'a, T>,
    /// Whether to leave out the other factor's zeros too, as it must be if the gradient is not finite. That is slow.
    is_careful: bool,
}

impl<T: Real> WithSimd for Pass<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (layout, lanes) = (self.layout, lanes::<T, S>());
        let (length, positions) = (layout.filter_cells::<T>(), &layout.padded.positions);
        let offset = |cell: usize| layout.groups[cell / group::<T>()] + cell % group::<T>();
        for (filter, plane) in self.gradient.chunks_exact(positions.len()).enumerate() {
            let mut count = 0;
            for (cells, positions) in plane.chunks(u64::BITS as usize).zip(positions.chunks(u64::BITS as usize)) {
                let filled =
                    cells.iter().enumerate().fold(0, |bits, (at, &cell)| bits | u64::from(cell != T::ZERO) << at);
                for at in set_bits(filled) {
                    self.terms[count] = ((positions[at] * layout.channels) as u32, cells[at]);
                    count += 1;
                }
            }
            let (terms, own) = (&self.terms[..count], filter * length..(filter + 1) * length);
            if self.is_careful {
                self.target.add_carefully(terms, own, offset);
                continue;
            }
            let mut first = 0;
            while first < length {
                let (start, held) = (own.start + first, if first + HELD * lanes <= length { HELD } else { 1 });
                match held {
                    HELD => self.target.add::<S, HELD>(
                        simd,
                        terms,
                        start,
                        std::array::from_fn(|n| offset(first + n * lanes)),
                    ),
                    _ => self.target.add::<S, 1>(simd, terms, start, [offset(first)]),
                }
                first += held * lanes;
            }
        }
    }
}

impl<T: Real> Target<'_, T> {
    /// Adds the terms for `N` vectors of a filter, which begin at the cell `first` and lie at these offsets from the window.
    #[inline(always)]
    #[expect(unsafe_code, reason = "the compiler cannot tell that one check covers all of a window's vectors")]
    fn add<S: Simd, const N: usize>(&mut self, simd: S, terms: &[(u32, T)], first: usize, offsets: [usize; N]) {
        let (lanes, mut held) = (lanes::<T, S>(), [T::ZERO.splat(simd); N]);
        let filters: &[T] = match self {
            Self::Filters { filters, .. } => filters,
            Self::Image { filters, .. } => filters,
        };
        for (n, vector) in held.iter_mut().enumerate() {
            *vector = load::<T, S>(&filters[first + n * lanes..]);
        }
        // One check for all of a term's vectors. A check for each would take as long as the arithmetic.
        let reach = offsets.into_iter().fold(0, usize::max) + lanes;
        match self {
            Self::Filters { image, filters } => {
                for &(place, term) in terms {
                    let (window, term) = (image[place as usize..][..reach].as_ptr(), term.splat(simd));
                    for (sum, offset) in held.iter_mut().zip(offsets) {
                        // SAFETY: the window has `reach` cells, which hold a vector at each offset.
                        let cells = unsafe { window.add(offset).cast::<T::Vector<S>>().read_unaligned() };
                        *sum = T::multiply_add(simd, term, cells, *sum);
                    }
                }
                for (n, sum) in held.into_iter().enumerate() {
                    store::<T, S>(&mut filters[first + n * lanes..], sum);
                }
            }
            Self::Image { image, .. } => {
                for &(place, term) in terms {
                    let (window, term) = (image[place as usize..][..reach].as_mut_ptr(), term.splat(simd));
                    for (weights, offset) in held.into_iter().zip(offsets) {
                        // SAFETY: as above, and the window is borrowed exclusively.
                        unsafe {
                            let cells = window.add(offset).cast::<T::Vector<S>>();
                            cells.write_unaligned(T::multiply_add(simd, term, weights, cells.read_unaligned()));
                        }
                    }
                }
            }
        }
    }

    fn add_carefully(&mut self, terms: &[(u32, T)], own: std::ops::Range<usize>, offset: impl Fn(usize) -> usize) {
        let product = |term: T, other: T| if other == T::ZERO { T::ZERO } else { term * other };
        for &(place, term) in terms {
            for (cell, pixel) in own.clone().zip((0..).map(|cell| place as usize + offset(cell))) {
                match self {
                    Self::Filters { image, filters } => filters[cell] += product(term, image[pixel]),
                    Self::Image { image, filters } => image[pixel] += product(term, filters[cell]),
                }
            }
        }
    }
}
