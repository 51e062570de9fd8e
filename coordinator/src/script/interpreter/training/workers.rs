//! Divides the training rows among workers, and each worker's rows into batches.

use std::ops::Range;

use fedra_planner::Node;

use crate::script::Context;

/// One worker's rows: a range of a federated matrix, or a part of a local one.
pub struct Worker {
    pub range: usize,
    first_row: usize,
    pub batches: usize,
    batch_rows: usize,
    last_batch_rows: usize,
}

impl Worker {
    /// Divides rows into batches. A last batch of fewer than `least` rows joins the one before it.
    fn new(range: usize, rows: Range<usize>, batch_rows: usize, least: usize) -> Self {
        let batch_rows = batch_rows.min(rows.len()).max(1);
        let (batches, last_batch_rows) = match (rows.len() / batch_rows, rows.len() % batch_rows) {
            (full, rest) if rest < least.max(1) => (full, batch_rows + rest),
            (full, rest) => (full + 1, rest),
        };
        Self { range, first_row: rows.start, batches, batch_rows, last_batch_rows }
    }

    pub fn all(cx: &Context, features: &Node, batch_rows: usize, local_parts: usize) -> Vec<Self> {
        let parts = if features.is_federated() { 1 } else { local_parts };
        let of_range = |range| {
            let (rows, least) = (features.shape_of(range).rows, cx.opener.min_rows(features.site_of(range)));
            let length = rows.div_ceil(parts).max(1);
            // The masks of a cohort need a share even from a member with no rows.
            let end = rows.max(cx.graph.masks(features, range).into());
            (0..end).step_by(length).map(move |at| Self::new(range, at..rows.min(at + length), batch_rows, least))
        };
        (0..features.range_count()).flat_map(of_range).collect()
    }

    /// The number of round trips in which it gets through its batches.
    pub fn rounds(&self, batches_per_round: usize) -> usize {
        self.batches.div_ceil(batches_per_round).max(1)
    }

    pub fn first_row_of(&self, batch: usize) -> usize {
        self.first_row + batch * self.batch_rows
    }

    /// The worker's batches among `batches`, as runs of one size: the rows in each batch, and the number of batches.
    pub fn runs(&self, batches: Range<usize>) -> Vec<(usize, usize)> {
        let count = batches.end.min(self.batches).saturating_sub(batches.start);
        let odd = usize::from(count > 0 && self.batches <= batches.end && self.last_batch_rows != self.batch_rows);
        let runs = [(self.batch_rows, count - odd), (self.last_batch_rows, odd)];
        runs.into_iter().filter(|&(_, count)| count > 0).collect()
    }
}
