//! The release check at a member of a cohort. The site does not judge the people behind a cell, but counts them for the
//! gate on the pooled count.

use fedra_common::data::DistinctValues;
use fedra_common::exec::{Output, Partial};
use fedra_common::memory::Buffer;
use fedra_common::op::Axis;
use fedra_common::protocol::sums::Sum;
use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_masking::Tallies;

use super::{PrivacyLabel, Released};

pub(super) fn unmasked() -> Error {
    Error::new(ErrorKind::Refused, "it releases its aggregates only as masked shares of a total (`cohort`)")
        .with_help("run the script over all sites of the cohort, from a coordinator that has secure sums")
}

impl PrivacyLabel {
    /// The people behind each cell of this partial result, or why it may go into no such sum. With `hides_rows`, the
    /// number of its rows is no more public than a cell.
    pub fn tallies(&self, partial: &Partial, sum: &Sum, hides_rows: bool) -> Result<Tallies> {
        let Some(counted_to) = self.counted_to else {
            return Err(Error::new(
                ErrorKind::Refused,
                "it releases the rows of this data set, so they mask no others",
            )
            .with_help("give the data set the same `release` at every site of the cohort"));
        };
        self.exposure.may_leave()?;
        if sum.min_rows < self.policy.min_rows {
            let reason = format!("its threshold is {} (`min_rows`), and the sum asks for less", self.policy.min_rows);
            return Err(Error::new(ErrorKind::Refused, reason));
        }
        // Counts that stopped short of the threshold could add up to less, and the gate would tell by how much.
        ensure!(sum.min_rows <= counted_to, "it has counted people only up to {counted_to}");
        match (&self.thresholds[..], &self.pooled_people) {
            ([threshold], None) => threshold.tallies(partial, &sum.hint, hides_rows),
            ([], Some(people)) => {
                Ok(Tallies { rows: Some(*people.lock().expect("never poisoned")), ..Tallies::default() })
            }
            _ => Err(unmasked()),
        }
    }

    /// Fails unless the site may generate a row for each of this value's.
    pub fn check_beside(&self) -> Result<()> {
        ensure!(self.index.is_none() && self.rows_behind(Axis::Rows).is_some(), "these are no rows of a data set");
        Ok(())
    }

    /// The distinct values that the site may name by itself, with no counts: those that enough of its own people hold,
    /// and the `declared` ones.
    pub fn offer(&self, distinct: &DistinctValues, declared: impl Iterator<Item = f64>) -> Result<Released> {
        self.exposure.may_leave()?;
        // The coordinator says how far to count, so it would find a count by what is named if that decided here.
        let enough = self.policy.min_rows;
        let [threshold] = &self.thresholds[..] else { return Err(unmasked()) };
        let holders = threshold.holders(distinct, distinct.values())?;
        let common = distinct.values().iter().zip(holders.iter()).filter(|(_, tally)| tally.people >= enough);
        let declared = declared.filter(|value| !value.is_nan());
        let mut values = Buffer::collect_all(common.map(|(&value, _)| value).chain(declared))?;
        values.sort_unstable_by(f64::total_cmp);
        let values = Buffer::collect_all(values.chunk_by(|a, b| a == b).map(|same| same[0]))?;
        let ones = Buffer::filled(values.len(), 1)?;
        let value = Output::Partial(Partial::Distinct(DistinctValues::new(values, ones)?));
        Ok(Released { value, has_withheld_cells: false })
    }
}
