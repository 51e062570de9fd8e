//! Describes the rows behind the positions of an axis, for the audit log and for comparison with other sets.

use fedra_common::Result;
use rayon::prelude::*;

use super::profile::{self, Profile};
use crate::release::guard::{Listing, RowProvenance};

const POSITIONS_PER_TASK: usize = 1 << 18;

pub struct RowSet {
    pub profile: Option<Profile>,
    pub extent: Extent,
}

#[derive(Clone, Copy)]
pub struct Extent {
    /// The least and the greatest row number.
    pub first: usize,
    pub last: usize,
    pub count: usize,
    /// Whether each position is one row, after that of the position before.
    pub is_plain: bool,
}

impl Extent {
    const EMPTY: Self = Self { first: usize::MAX, last: 0, count: 0, is_plain: true };

    fn followed_by(self, next: Self) -> Self {
        Self {
            first: self.first.min(next.first),
            last: self.last.max(next.last),
            count: self.count + next.count,
            is_plain: self.is_plain && next.is_plain && (self.count == 0 || next.first > self.last),
        }
    }
}

impl RowSet {
    pub fn of(row_provenance: &RowProvenance, length: usize, min_rows: u32) -> Result<Self> {
        let empty = || (vec![0.0; profile::bucket_count(min_rows)], Extent::EMPTY);
        let describe = |task: usize| {
            let ((mut buckets, mut extent), mut behind) = (empty(), Listing::default());
            let positions = task * POSITIONS_PER_TASK..length.min((task + 1) * POSITIONS_PER_TASK);
            // Every job describes its tables whole, so those are not traced row by row.
            if row_provenance.is_plain() {
                let turns = (0..buckets.len()).cycle().skip(positions.start % buckets.len());
                positions.clone().zip(turns).for_each(|(row, bucket)| buckets[bucket] += profile::weight(row));
                let (first, last) = (positions.start, positions.end - 1);
                return (buckets, Extent { first, last, count: positions.len(), is_plain: true });
            }
            for position in positions {
                let Some(person) = row_provenance.person_at(position, &mut behind) else { continue };
                let (row, bucket) = (behind.rows[0].number, person % buckets.len());
                buckets[bucket] += profile::weight(person);
                let is_plain = behind.rows.len() == 1;
                extent = extent.followed_by(Extent { first: row, last: row, count: 1, is_plain });
            }
            (buckets, extent)
        };
        let parts = (0..length.div_ceil(POSITIONS_PER_TASK)).into_par_iter().map(describe);
        let (buckets, extent) = parts.reduce(empty, |(mut buckets, extent), (more, next)| {
            buckets.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
            (buckets, extent.followed_by(next))
        });
        Ok(Self { profile: Profile::new(buckets.into_iter())?, extent })
    }
}
