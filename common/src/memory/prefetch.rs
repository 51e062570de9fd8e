//! Brings scattered places into the processor's cache before they are used.

/// How many places to prefetch at once. They must all stay in the cache until they are used.
pub const PREFETCH_BATCH: usize = 512;

/// Makes these reads and drops their values. In a loop that does nothing else, their waits for memory overlap.
#[inline(always)]
pub fn prefetch(reads: impl Iterator<Item = u64>) {
    std::hint::black_box(reads.fold(0, |all, read| all | read));
}
