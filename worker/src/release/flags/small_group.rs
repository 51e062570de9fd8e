//! Watches a value that is computed for each row, and finds whether it sets fewer than `min_rows` people apart from all
//! the others. A condition does that plainly. So does arithmetic such as `max(0, 1 - abs(id - 7))`, or overwriting
//! rows.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fedra_common::exec::pipeline::Watcher;
use fedra_common::{Matrix, Result, Shape};

use super::membership::Membership;
use super::persons::Persons;
use super::profile::ROUNDING;
use super::sums::ProfilerSpec;
use crate::release::delegated::Tallying;
use crate::release::guard::{ContributorCounts, RowProvenance};
use serde::{Deserialize, Serialize};

/// Counts, in each column of a result, the people who differ from nearly everyone.
pub struct SmallGroupWatcher {
    row_provenance: RowProvenance,
    min_rows: u32,
    is_condition: bool,
    /// Each candidate for the value that nearly everyone has, with a count by column of the people who have another.
    exceptions: Mutex<Option<Vec<(f64, ContributorCounts)>>>,
    /// Whether every candidate has enough exceptions in every column, so that counting can stop.
    is_saturated: AtomicBool,
    /// The watcher of the set that the value may stand for, if it is a single column.
    pub membership: Option<Membership>,
}

impl SmallGroupWatcher {
    pub fn new(
        row_provenance: RowProvenance,
        min_rows: u32,
        is_condition: bool,
        membership: Option<Membership>,
    ) -> Self {
        let (exceptions, is_saturated) = Default::default();
        Self { row_provenance, min_rows, is_condition, exceptions, is_saturated, membership }
    }

    pub fn picks_out_few(&self) -> bool {
        let exceptions = self.exceptions.lock().expect("never poisoned");
        exceptions.iter().flatten().any(|(_, counter)| counter.has_small_cell(self.min_rows))
    }

    fn count(&self, first: usize, block: &Matrix) -> Result<()> {
        let mut exceptions = self.exceptions.lock().expect("never poisoned");
        let exceptions = match &mut *exceptions {
            Some(exceptions) => exceptions,
            unset => {
                let common = if self.is_condition { vec![0.0, 1.0] } else { Vec::from_iter(majority(block)) };
                let counter = || {
                    ContributorCounts::new(
                        Shape::new(block.shape().cols, 1),
                        self.row_provenance.clone(),
                        self.min_rows,
                    )
                };
                unset.insert(common.into_iter().map(|value| Ok((value, counter()?))).collect::<Result<_>>()?)
            }
        };
        for (common, counter) in exceptions.iter_mut() {
            counter.add_columns(first, block, |value| !is_same(value, *common))?;
        }
        self.is_saturated.store(exceptions.iter().all(|(_, counter)| counter.is_full()), Relaxed);
        Ok(())
    }
}

/// What a task on a cluster needs in order to go on with a [`SmallGroupWatcher`], apart from its persons.
#[derive(Serialize, Deserialize)]
pub struct SmallGroupSpec {
    min_rows: u32,
    positions_per_row: u32,
    cols: usize,
    /// The bits of each value that nearly everyone may have. There are none once the count is saturated.
    common: Vec<u64>,
    membership: Option<[ProfilerSpec; 2]>,
}

impl SmallGroupSpec {
    pub fn build(&self, persons: impl Fn() -> Persons) -> Result<SmallGroupWatcher> {
        let provenance = RowProvenance::counted_by_position(self.positions_per_row);
        let counter = || ContributorCounts::new(Shape::new(self.cols, 1), provenance.clone(), self.min_rows);
        let exceptions =
            self.common.iter().map(|&bits| Ok((f64::from_bits(bits), counter()?))).collect::<Result<_>>()?;
        let membership = self.membership.as_ref().map(|[a, b]| Membership::new(a.build(persons()), b.build(persons())));
        let watcher = SmallGroupWatcher::new(provenance, self.min_rows, false, membership);
        Ok(SmallGroupWatcher { exceptions: Mutex::new(Some(exceptions)), ..watcher })
    }
}

impl SmallGroupWatcher {
    /// None unless what it has still to count adds over separate chunks. The watcher must have seen a block.
    pub fn spec(&self) -> Option<SmallGroupSpec> {
        let exceptions = self.exceptions.lock().expect("never poisoned");
        let open = if self.is_saturated.load(Relaxed) { &[][..] } else { exceptions.as_deref()? };
        let membership = match self.membership.as_ref().filter(|membership| !membership.is_done()) {
            Some(membership) => Some([membership.inside.spec()?, membership.outside.spec()?]),
            None => None,
        };
        Some(SmallGroupSpec {
            min_rows: self.min_rows,
            positions_per_row: if open.is_empty() { 1 } else { self.row_provenance.positions_per_counted_row()? },
            cols: open.first().map_or(0, |(_, counter)| counter.shape.rows),
            common: open.iter().map(|(value, _)| value.to_bits()).collect(),
            membership,
        })
    }
}

/// The tally is the counts for each common value, and then that of the membership.
impl Tallying for SmallGroupWatcher {
    fn tally(&self) -> Result<Vec<Matrix>> {
        let exceptions = self.exceptions.lock().expect("never poisoned");
        let counts = exceptions.iter().flatten().map(|(_, counter)| counter.to_matrix()).collect::<Result<_>>()?;
        Ok([counts, self.membership.as_ref().map_or(Ok(Vec::new()), Membership::tally)?].concat())
    }

    fn absorb(&self, mut tally: &[Matrix]) -> Result<()> {
        let mut exceptions = self.exceptions.lock().expect("never poisoned");
        for (_, counter) in exceptions.iter_mut().flatten().filter(|_| !self.is_saturated.load(Relaxed)) {
            tally.split_off_first().map_or(Ok(()), |counts| counter.add_counts(counts))?;
        }
        self.membership.as_ref().filter(|_| !tally.is_empty()).map_or(Ok(()), |membership| membership.absorb(tally))
    }
}

impl Watcher for SmallGroupWatcher {
    fn observe(&self, rows: Range<usize>, result: &[&Matrix]) -> Result<()> {
        if let Some(membership) = &self.membership {
            membership.observe(rows.clone(), result)?;
        }
        if self.is_saturated.load(Relaxed) { Ok(()) } else { self.count(rows.start, result[0]) }
    }

    fn is_done(&self) -> bool {
        self.membership.as_ref().is_none_or(Membership::is_done) && self.is_saturated.load(Relaxed)
    }

    fn reset(&self) {
        *self.exceptions.lock().expect("never poisoned") = None;
        self.is_saturated.store(false, Relaxed);
        if let Some(membership) = &self.membership {
            membership.reset();
        }
    }
}

fn is_same(a: f64, b: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= ROUNDING * b.abs())
}

/// The value that most of a block's first column has, if any does, by Boyer and Moore's vote.
fn majority(block: &Matrix) -> Option<f64> {
    let values = || (0..block.shape().rows).map(|row| block.get(row, 0));
    let (candidate, _) = values().fold((0.0, 0), |(candidate, lead), value| match lead {
        0 => (value, 1),
        _ if is_same(value, candidate) => (candidate, lead + 1),
        _ => (candidate, lead - 1),
    });
    (2 * values().filter(|&value| is_same(value, candidate)).count() > block.shape().rows).then_some(candidate)
}
