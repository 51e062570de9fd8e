//! The codes of a group: for each row, which entry of the dictionary it holds.

use std::ops::Range;

use crate::Result;
use crate::memory::Buffer;

/// The most entries that byte-wide codes tell apart.
pub const BYTE_CODES: usize = 1 << 8;

/// The most entries of any dictionary.
pub const MAX_CODES: usize = 1 << 16;

#[derive(Debug)]
pub enum Codes {
    /// Codes of one, two or four bits, packed from the low end of a byte.
    Bits {
        width: usize,
        packed: Buffer<u8>,
    },
    Bytes(Buffer<u8>),
    Words(Buffer<u16>),
    /// Run-length encoding, for sorted and mostly constant columns: the row before which each run ends, and its code.
    Runs {
        ends: Buffer<u32>,
        codes: Buffer<u16>,
    },
}

impl Codes {
    /// The codes as runs, if that is their smallest form. `distinct` is the size of their dictionary.
    pub fn as_runs<T: Copy + PartialEq + Into<u16>>(all: &[T], distinct: usize) -> Result<Option<Self>> {
        let count = 1 + all.windows(2).filter(|pair| pair[0] != pair[1]).count();
        if 48 * count >= all.len() * width_for(distinct) {
            return Ok(None);
        }
        let (mut ends, mut codes, mut end) = (Buffer::with_capacity(count)?, Buffer::with_capacity(count)?, 0);
        for run in all.chunk_by(|a, b| a == b) {
            end += run.len() as u32;
            ends.push(end)?;
            codes.push(run[0].into())?;
        }
        Ok(Some(Self::Runs { ends, codes }))
    }

    /// Each code in as few bits as hold it.
    pub fn packed(all: Buffer<u8>, distinct: usize) -> Result<Self> {
        let width = width_for(distinct);
        if width == 8 {
            return Ok(Self::Bytes(all));
        }
        let byte = |codes: &[u8]| codes.iter().rev().fold(0, |byte, code| byte << width | code);
        Ok(Self::Bits { width, packed: Buffer::collect(all.chunks(8 / width).map(byte))? })
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Bits { packed: bytes, .. } | Self::Bytes(bytes) => bytes.len(),
            Self::Words(words) => 2 * words.len(),
            Self::Runs { ends, .. } => 6 * ends.len(),
        }
    }

    /// Visits the runs of `rows` that share a code, as (positions within `rows`, code).
    #[inline(always)]
    pub fn visit(&self, rows: Range<usize>, mut visit: impl FnMut(Range<usize>, usize)) {
        match self {
            Self::Bits { width, packed } => {
                for (at, bit) in rows.map(|row| row * width).enumerate() {
                    visit(at..at + 1, usize::from(packed[bit / 8] >> (bit % 8)) & ((1 << width) - 1));
                }
            }
            Self::Bytes(codes) => {
                for (at, &code) in codes[rows].iter().enumerate() {
                    visit(at..at + 1, code.into());
                }
            }
            Self::Words(codes) => {
                for (at, &code) in codes[rows].iter().enumerate() {
                    visit(at..at + 1, code.into());
                }
            }
            Self::Runs { ends, codes } => {
                let (mut run, mut start) = (ends.partition_point(|&end| end as usize <= rows.start), rows.start);
                while start < rows.end {
                    let end = rows.end.min(ends[run] as usize);
                    visit(start - rows.start..end - rows.start, codes[run].into());
                    (run, start) = (run + 1, end);
                }
            }
        }
    }
}

/// The bits in a code: 1, 2, 4, 8 or 16.
fn width_for(distinct: usize) -> usize {
    (distinct.next_power_of_two().ilog2() as usize).next_power_of_two()
}
