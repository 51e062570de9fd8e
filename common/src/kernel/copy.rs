//! Copies between layouts. A table's rows are so short that a plain loop spends more on each row than on its cells.

use bytemuck::Pod;

use super::simd::vectorised;

/// A transpose goes through squares of this side.
const SIDE: usize = 4;

/// Copies the first `width` cells of each pair's second slice to its first.
#[inline(always)]
pub fn copy_rows<'a>(width: usize, pairs: impl Iterator<Item = (&'a mut [f64], &'a [f64])>) {
    /// Copies a row of up to twice `N` cells as its first and its last `N`.
    #[inline(always)]
    fn by_ends<'a, const N: usize>(width: usize, pairs: impl Iterator<Item = (&'a mut [f64], &'a [f64])>) {
        for (to, from) in pairs {
            let (to, from) = (&mut to[..width], &from[..width]);
            to[..N].copy_from_slice(&from[..N]);
            to[width - N..].copy_from_slice(&from[width - N..][..N]);
        }
    }

    vectorised(
        #[inline(always)]
        || match width {
            0 => {}
            1 => by_ends::<1>(1, pairs),
            2..=4 => by_ends::<2>(width, pairs),
            5..=8 => by_ends::<4>(width, pairs),
            9..=16 => by_ends::<8>(width, pairs),
            17..=32 => by_ends::<16>(width, pairs),
            _ => pairs.for_each(|(to, from)| to[..width].copy_from_slice(&from[..width])),
        },
    );
}

/// Writes the transpose of `rows` by `cols` cells. Each matrix comes with the distance between its rows.
pub fn transpose<T: Pod>(
    (from, from_width): (&[T], usize),
    (to, to_width): (&mut [T], usize),
    rows: usize,
    cols: usize,
) {
    if rows == 0 || cols == 0 {
        return;
    }
    let (from, to) = (&from[..(rows - 1) * from_width + cols], &mut to[..(cols - 1) * to_width + rows]);
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new().filter(|_| rows.min(cols) >= SIDE) {
        return simd.vectorize(
            #[inline(always)]
            || by_squares(simd, (from, from_width), (to, to_width), rows, cols),
        );
    }
    for col in 0..cols {
        let column = from[col..].chunks(from_width);
        to[col * to_width..][..rows].iter_mut().zip(column).for_each(|(to, from)| *to = from[0]);
    }
}

/// The compiler does not find these shuffles by itself. The last square of a row or a column moves back to fit.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[expect(unsafe_code, reason = "a check for each vector would take three times as long as the copy")]
fn by_squares<T: Pod>(
    simd: pulp::x86::V3,
    (from, from_width): (&[T], usize),
    (to, to_width): (&mut [T], usize),
    rows: usize,
    cols: usize,
) {
    let starts = |length: usize| (0..length.div_ceil(SIDE)).map(move |at| (at * SIDE).min(length - SIDE));
    let last = |lines: usize, width: usize, length: usize| (lines - 1).checked_mul(width)?.checked_add(length);
    assert!(
        rows.min(cols) >= SIDE
            && last(rows, from_width, cols) == Some(from.len())
            && last(cols, to_width, rows) == Some(to.len())
    );
    for row in starts(rows) {
        for col in starts(cols) {
            let mut square = [[T::zeroed(); SIDE]; SIDE];
            for (k, line) in square.iter_mut().enumerate() {
                // SAFETY: the square is within the `rows` and `cols`, whose last cell is the last of `from`.
                *line = unsafe { from.as_ptr().add((row + k) * from_width + col).cast::<[T; SIDE]>().read() };
            }
            for (k, column) in turned(simd, square).into_iter().enumerate() {
                // SAFETY: likewise, its transpose is within `to`.
                unsafe { to.as_mut_ptr().add((col + k) * to_width + row).cast::<[T; SIDE]>().write(column) };
            }
        }
    }
}

/// The transpose of a square of doubles, or of numbers of half their size.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn turned<T: Pod>(pulp::x86::V3 { sse, avx, .. }: pulp::x86::V3, square: [[T; SIDE]; SIDE]) -> [[T; SIDE]; SIDE] {
    use std::arch::x86_64::{__m128, __m256d};

    use bytemuck::cast;

    if size_of::<T>() == size_of::<f64>() {
        let [a, b, c, d]: [__m256d; SIDE] = cast(square);
        let (even, odd) = (avx._mm256_unpacklo_pd(a, b), avx._mm256_unpackhi_pd(a, b));
        let (even_below, odd_below) = (avx._mm256_unpacklo_pd(c, d), avx._mm256_unpackhi_pd(c, d));
        return cast([
            avx._mm256_permute2f128_pd::<0x20>(even, even_below),
            avx._mm256_permute2f128_pd::<0x20>(odd, odd_below),
            avx._mm256_permute2f128_pd::<0x31>(even, even_below),
            avx._mm256_permute2f128_pd::<0x31>(odd, odd_below),
        ]);
    }
    let [a, b, c, d]: [__m128; SIDE] = cast(square);
    let (left, right) = (sse._mm_unpacklo_ps(a, b), sse._mm_unpackhi_ps(a, b));
    let (left_below, right_below) = (sse._mm_unpacklo_ps(c, d), sse._mm_unpackhi_ps(c, d));
    cast([
        sse._mm_movelh_ps(left, left_below),
        sse._mm_movehl_ps(left_below, left),
        sse._mm_movelh_ps(right, right_below),
        sse._mm_movehl_ps(right_below, right),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_size_is_copied_and_transposed_and_no_other_cell_changes() {
        let from = Vec::from_iter((0..40 * 41).map(f64::from));
        for (rows, cols) in (0..14).flat_map(|rows| (0..40).map(move |cols| (rows, cols))) {
            let (mut copy, mut turned) = (vec![-1.0; 14 * 43], vec![-1.0; 40 * 15]);
            copy_rows(cols, copy.chunks_mut(43).zip(from.chunks(41)).take(rows));
            transpose((&from, 41), (&mut turned, 15), rows, cols);
            let (singles, mut turned_singles) = (Vec::from_iter(from.iter().map(|&it| it as f32)), vec![-1.0; 40 * 15]);
            transpose((&singles, 41), (&mut turned_singles, 15), rows, cols);
            assert_eq!(Vec::from_iter(turned_singles.into_iter().map(f64::from)), turned);
            let cell = |row: usize, col: usize| if row < rows && col < cols { from[row * 41 + col] } else { -1.0 };
            assert_eq!(copy, Vec::from_iter((0..copy.len()).map(|at| cell(at / 43, at % 43))), "{rows} x {cols}");
            assert_eq!(turned, Vec::from_iter((0..turned.len()).map(|at| cell(at % 15, at / 15))), "{rows} x {cols}");
        }
    }
}
