//! Turns codes back into the texts of the frames that a job has opened, as far as those may leave.
//!
//! Where a site releases only aggregates, every text starts locked. It is unlocked once its code has left as a distinct
//! value, if `min_rows` people hold it.

use std::sync::Arc;

use fedra_common::Result;
use fedra_common::data::DistinctValues;
use fedra_common::data::frame::{Dictionary, TextList};
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::policy::{Policy, Release};

use crate::data::people::People;
use crate::data::texts::Texts;
use crate::release::provenance::{ColumnSet, Usage};

/// The texts of each frame that a job has opened. They outlast the frames' values, whose codes live on in other values.
#[derive(Default)]
pub struct StringDecoder {
    frames: Vec<OpenedFrame>,
}

struct OpenedFrame {
    texts: Arc<Texts>,
    people: Option<Arc<People>>,
    policy: Policy,
    /// The frame's columns, by their numbers in the job.
    columns: ColumnSet,
    /// The unlocked codes, rising. The people who hold one are counted in the file itself, so nothing that a job
    /// computes can make a rare text common.
    unlocked: Buffer<f64>,
    /// The columns whose texts may leave, for the audit log to name.
    released_columns: ColumnSet,
}

impl StringDecoder {
    /// Adds a frame, unless the job has opened the same one before.
    pub fn add(&mut self, texts: Arc<Texts>, people: Option<Arc<People>>, policy: Policy, columns: &ColumnSet) {
        let is_same = |it: &OpenedFrame| {
            Arc::ptr_eq(&it.texts.store, &texts.store) && it.policy == policy && it.columns == *columns
        };
        if !self.frames.iter().any(is_same) {
            let columns = columns.clone();
            let released_columns = if policy.release == Release::Rows { columns.clone() } else { ColumnSet::default() };
            self.frames.push(OpenedFrame { texts, people, policy, columns, unlocked: Buffer::new(), released_columns });
        }
    }

    /// Unlocks the common codes among distinct values that come from these columns and have passed the release check.
    pub fn unlock(&mut self, released: &DistinctValues, columns: &ColumnSet) -> Result<()> {
        for frame in &mut self.frames {
            if frame.policy.release == Release::Aggregates && frame.policy.single_values {
                frame.unlock(released.values(), columns)?;
            }
        }
        Ok(())
    }

    /// The texts of these codes that may leave, and the columns that they are from. A locked text and one that the site
    /// lacks are left out alike.
    pub fn decode(&self, codes: &[f64], usage: &mut Usage) -> Result<(TextList, ColumnSet)> {
        // No text of a frame that releases its rows is locked, so the job must be free to use all of it.
        let is_usable =
            |it: &&OpenedFrame| it.policy.release == Release::Aggregates || usage.use_at_site(&it.columns).is_ok();
        let frames: Vec<_> = self.frames.iter().filter(is_usable).collect();
        let found = frames.iter().map(|frame| frame.texts_that_may_leave(codes)).collect::<Result<Vec<_>>>()?;
        let texts = found.iter().flat_map(|(codes, texts)| codes.iter().filter_map(|&code| texts.get(code)));
        Ok((TextList::new(texts)?, ColumnSet::union(frames.iter().map(|frame| &frame.released_columns))))
    }
}

impl OpenedFrame {
    /// Unlocks those of the rising `codes` that `min_rows` people hold in this frame's part of `columns`.
    fn unlock(&mut self, codes: &[f64], columns: &ColumnSet) -> Result<()> {
        let (own, min_rows) = (self.columns.intersection(columns), self.policy.min_rows.max(1) as usize);
        let Some(all) = self.columns.ranges().first().filter(|_| !own.is_empty()) else { return Ok(()) };
        // For the position of each code, up to `min_rows` of the people who hold it.
        let _reservation = Reservation::of::<usize>(codes.len().saturating_mul(min_rows + 8))?;
        let (mut holders, mut locked) = (vec![Vec::new(); codes.len()], codes.len());
        let mut pieces = self.texts.codes.pieces();
        while let Some((rows, piece)) = (locked > 0).then(|| pieces.next()).flatten().transpose()? {
            for row in rows.clone() {
                let person = self.people.as_ref().map_or(Some(row), |people| people.index_at(row));
                let Some(person) = person else { continue };
                let cells =
                    own.ranges().iter().cloned().flatten().map(|col| piece.get(row - rows.start, col - all.start));
                for at in cells.filter(|&code| code != 0.0).filter_map(|code| position(codes, code)) {
                    let people = &mut holders[at];
                    if people.len() < min_rows && !people.contains(&person) {
                        people.push(person);
                        locked -= usize::from(people.len() == min_rows);
                    }
                }
                if locked == 0 {
                    break;
                }
            }
        }
        for (&code, _) in codes.iter().zip(holders).filter(|(_, people)| people.len() == min_rows) {
            self.unlocked.push(code)?;
        }
        self.unlocked.sort_unstable_by(f64::total_cmp);
        self.released_columns = ColumnSet::union([&self.released_columns, &own]);
        Ok(())
    }

    /// Those of the codes whose texts may leave, and a dictionary with the ones that the frame has.
    fn texts_that_may_leave(&self, codes: &[f64]) -> Result<(Buffer<f64>, Arc<Dictionary>)> {
        let may_leave = |code: &f64| self.policy.release == Release::Rows || position(&self.unlocked, *code).is_some();
        let codes = Buffer::collect_all(codes.iter().copied().filter(may_leave))?;
        self.texts.dictionary_for(&codes).map(|dictionary| (codes, dictionary))
    }
}

fn position(rising: &[f64], code: f64) -> Option<usize> {
    rising.binary_search_by(|other| other.total_cmp(&code)).ok()
}
