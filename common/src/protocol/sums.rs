//! What a coordinator and the members of a cohort say to each other about secure sums. `site.proto` documents the
//! fields.

use std::sync::Arc;

pub use fedra_proto::Introduction;

use super::udf::ValueId;
use crate::memory::Buffer;

/// The part of a request that only a member of a cohort takes.
#[derive(Clone, Debug, Default)]
pub struct Masking {
    pub count_to: u32,
    pub roster: Vec<Introduction>,
    pub sealed_key: Vec<u8>,
    pub sums: Vec<Sum>,
}

/// Asks for a site's share of one round of a [total](crate::exec::total).
#[derive(Clone, Debug)]
pub struct Sum {
    pub number: u64,
    /// The partial results of the site's ranges. All the other fields are the same for every member.
    pub ids: Vec<ValueId>,
    pub hint: Vec<u64>,
    pub encoding: Encoding,
    pub min_rows: u32,
    pub gate: Gate,
}

/// How a share holds its numbers, from the smallest way to the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Encoding {
    Whole,
    Narrow,
    Wide,
    Widest,
}

impl Encoding {
    /// The next one to try for numbers that do not fit this.
    pub fn wider(self) -> Option<Self> {
        [Self::Narrow, Self::Wide, Self::Widest].into_iter().find(|&other| other > self)
    }
}

/// How the members make sure that a total has enough people behind each cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Each by itself: one that has a small cell sends noise.
    None,
    /// The total opens only if no cell is small when pooled.
    Pooled,
    /// As `Pooled`, and if it stays shut it shows which cells are small, and which empty.
    ByCell,
    /// As `Pooled`, with NaN for these cells.
    Without(Vec<u32>),
    /// As `Without`, for cells that are each withheld [alone](crate::policy::suppress::Withholding::Alone).
    WithoutColumns(Vec<u32>),
}

impl Gate {
    /// The cells that are NaN, if any may be.
    pub fn blanks(&self) -> Option<&[u32]> {
        match self {
            Self::None | Self::Pooled | Self::ByCell => None,
            Self::Without(cells) | Self::WithoutColumns(cells) => Some(cells),
        }
    }
}

/// A site's masked words for one [`Sum`]. Cloning shares them.
#[derive(Clone, Debug)]
pub struct Share(pub Arc<Buffer<u64>>);
