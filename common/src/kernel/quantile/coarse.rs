//! The upper halves of keys. A vector holds twice as many of those, and they settle where nearly all values lie.

use super::keys::key;
use crate::Dense;
use crate::data::BLOCK_ROWS;
use crate::kernel::copy::transpose;
use crate::kernel::simd::vectorised;

/// How many columns are turned at a time.
pub const TILE_COLS: usize = 32;

/// The least and the greatest of some coarse keys.
pub type Span = (u32, u32);

/// Room for a block's positions, and for a vector beyond them.
pub type Positions = [u32; BLOCK_ROWS + 16];

#[inline(always)]
pub const fn coarse(key: u64) -> u32 {
    (key >> 32) as u32
}

#[inline(always)]
pub fn is_within(key: u32, (least, greatest): Span) -> bool {
    key.wrapping_sub(least) <= greatest - least
}

/// The coarse keys of some columns of a block.
#[repr(C, align(64))]
pub struct Tile {
    /// Those of NaN fill up each column.
    columns: [[u32; BLOCK_ROWS]; TILE_COLS],
    rows: [u32; BLOCK_ROWS * TILE_COLS],
}

impl Tile {
    pub fn new() -> Box<Self> {
        Box::new(Self { columns: [[0; _]; _], rows: [0; _] })
    }

    /// Takes `width` columns of a block, from this one on.
    pub fn fill(&mut self, block: &Dense, first: usize, width: usize) {
        let (rows, cols) = (block.shape().rows, block.shape().cols);
        let (length, stride) = if width == cols { (rows * cols, rows * cols) } else { (width, cols) };
        vectorised(
            #[inline(always)]
            || {
                for (out, line) in self.rows.chunks_mut(length).zip(block.cells()[first..].chunks(stride)) {
                    for (out, &value) in out.iter_mut().zip(line) {
                        *out = coarse(key(value));
                    }
                }
            },
        );
        transpose((&self.rows, width), (self.columns.as_flattened_mut(), BLOCK_ROWS), rows, width);
        self.columns[..width].iter_mut().for_each(|column| column[rows..].fill(coarse(key(f64::NAN))));
    }

    #[inline(always)]
    pub fn column(&self, at: usize) -> &[u32; BLOCK_ROWS] {
        &self.columns[at]
    }
}

#[inline(always)]
pub fn count_within(keys: &[u32; BLOCK_ROWS], span: Span) -> u32 {
    let mut count = 0;
    for &key in keys {
        count += u32::from(is_within(key, span));
    }
    count
}

/// The positions of the keys that are within the span, written to `room`. It takes no branch on any key.
#[inline(always)]
pub fn positions_within<'r>(keys: &[u32; BLOCK_ROWS], span: Span, room: &'r mut Positions) -> &'r [u32] {
    let mut count = 0;
    // The compiler does not use the instruction that packs a vector.
    #[cfg(target_arch = "x86_64")]
    if let Some(pulp::x86::V4 { avx512f: avx, .. }) = pulp::x86::V4::try_new() {
        let (least, width) = (pulp::cast([span.0; 16]), pulp::cast([span.1 - span.0; 16]));
        let mut positions = pulp::cast::<[u32; 16], _>(std::array::from_fn(|at| at as u32));
        for &keys in keys.as_chunks::<16>().0 {
            let inside = avx._mm512_cmple_epu32_mask(avx._mm512_sub_epi32(pulp::cast(keys), least), width);
            let packed: [u32; 16] = pulp::cast(avx._mm512_maskz_compress_epi32(inside, positions));
            room[count % BLOCK_ROWS..][..16].copy_from_slice(&packed);
            count += inside.count_ones() as usize;
            positions = avx._mm512_add_epi32(positions, pulp::cast([16_u32; 16]));
        }
        return &room[..count];
    }
    for (at, &key) in keys.iter().enumerate() {
        room[count % BLOCK_ROWS] = at as u32;
        count += usize::from(is_within(key, span));
    }
    &room[..count]
}
