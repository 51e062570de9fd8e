//! Watches a column that may turn out to hold only zeros and ones, and so to be a set of rows.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use fedra_common::exec::pipeline::{Watcher, apply};
use fedra_common::op::{Op, Unary};
use fedra_common::{Matrix, Result, Shape, ensure};

use super::profile::Profile;
use super::sums::SumProfiler;
use crate::release::delegated::Tallying;

/// Profiles the rows at which a column is one, and those at which it is zero.
pub struct Membership {
    pub inside: SumProfiler,
    pub outside: SumProfiler,
    rows: AtomicUsize,
    has_other_values: AtomicBool,
}

/// The set of rows at which a column is one.
pub struct Set {
    pub rows: usize,
    pub inside: Profile,
    /// The other rows. A sum over them is the total less the sum over the set, so they tell as much as the set does.
    pub outside: Profile,
}

impl Membership {
    /// Both profilers must be for the sum of one column.
    pub fn new(inside: SumProfiler, outside: SumProfiler) -> Self {
        Self { inside, outside, rows: AtomicUsize::new(0), has_other_values: AtomicBool::new(false) }
    }

    /// The set of rows that the column stands for. None unless it has only zeros and ones, and some of each.
    pub fn finish(&self) -> Result<Option<Set>> {
        if self.has_other_values.load(Relaxed) {
            return Ok(None);
        }
        let both = self.inside.finish(None)?.pop().zip(self.outside.finish(None)?.pop());
        Ok(both.map(|((inside, _), (outside, _))| Set { rows: self.rows.load(Relaxed), inside, outside }))
    }
}

/// The tally is the number of ones and whether there were other values, and then those of the two profilers.
impl Tallying for Membership {
    fn tally(&self) -> Result<Vec<Matrix>> {
        let counts = [self.rows.load(Relaxed) as f64, self.is_done().into()];
        Ok([vec![Matrix::from_cells(Shape::new(1, 2), &counts)?], self.inside.tally()?, self.outside.tally()?].concat())
    }

    fn absorb(&self, tally: &[Matrix]) -> Result<()> {
        ensure!(tally.len() == 3 && tally[0].stored().len() == 2, "these sets do not add");
        self.rows.fetch_add(tally[0].get(0, 0) as usize, Relaxed);
        self.has_other_values.fetch_or(tally[0].get(0, 1) != 0.0, Relaxed);
        self.inside.absorb(&tally[1..2]).and_then(|()| self.outside.absorb(&tally[2..]))
    }
}

impl Watcher for Membership {
    fn observe(&self, rows: Range<usize>, column: &[&Matrix]) -> Result<()> {
        if self.is_done() || column[0].stored().iter().any(|&value| value != 0.0 && value != 1.0) {
            self.has_other_values.store(true, Relaxed);
            return Ok(());
        }
        self.rows.fetch_add(column[0].non_zeros(), Relaxed);
        self.inside.observe(rows.clone(), column)?;
        self.outside.observe(rows, &[&apply(&Op::Map(Unary::Not), column)?])
    }

    fn is_done(&self) -> bool {
        self.has_other_values.load(Relaxed)
    }

    fn reset(&self) {
        self.inside.reset();
        self.outside.reset();
        self.rows.store(0, Relaxed);
    }
}
