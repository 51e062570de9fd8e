//! The texts of the frames that a job has opened, and which of them it may be told.

use std::collections::HashMap;
use std::sync::Arc;

use fedra_common::data::DistinctValues;
use fedra_common::data::frame::{ColumnType, Dictionary, Frame, TextList};
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::policy::{Policy, Release};
use fedra_common::{Matrix, Result};

use crate::data::people::People;
use crate::release::provenance::{ColumnSet, Usage};

/// What a frame has beside its numbers and names.
pub struct Texts {
    pub column_types: Vec<ColumnType>,
    pub codes: Matrix,
    pub checks: Matrix,
    dictionary: Arc<Dictionary>,
}

impl Texts {
    pub fn of(frame: &Frame) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            column_types: frame.columns.iter().map(|column| column.kind).collect(),
            codes: frame.texts.clone(),
            checks: frame.checks()?,
            dictionary: frame.dictionary.clone(),
        }))
    }

    /// The same with other rows.
    pub fn map(&self, change: impl Fn(&Matrix) -> Result<Matrix>) -> Result<Arc<Self>> {
        let (codes, checks) = (change(&self.codes)?, change(&self.checks)?);
        Ok(Arc::new(Self {
            column_types: self.column_types.clone(),
            codes,
            checks,
            dictionary: self.dictionary.clone(),
        }))
    }
}

/// One for each frame. They outlast the frames' values, whose codes live on in other values.
#[derive(Default)]
pub struct Glossaries(Vec<Glossary>);

struct Glossary {
    texts: Arc<Texts>,
    people: Option<Arc<People>>,
    policy: Policy,
    /// The frame's columns, by their numbers in the job.
    columns: ColumnSet,
    /// The codes that have left as distinct values, and that `min_rows` people hold, rising. They are counted in the
    /// file itself, so nothing that a job computes can make a rare text common.
    unlocked: Buffer<f64>,
    /// The columns whose texts may be told.
    telling: ColumnSet,
}

impl Glossaries {
    pub fn add(&mut self, texts: &Arc<Texts>, people: Option<Arc<People>>, policy: Policy, columns: &ColumnSet) {
        let is_same = |it: &Glossary| Arc::ptr_eq(&it.texts, texts) && it.policy == policy && it.columns == *columns;
        if !self.0.iter().any(is_same) {
            let (texts, columns) = (texts.clone(), columns.clone());
            let telling = if policy.release == Release::Rows { columns.clone() } else { ColumnSet::default() };
            self.0.push(Glossary { texts, people, policy, columns, unlocked: Buffer::new(), telling });
        }
    }

    /// Notes distinct values that have passed the release check, and that come from these columns.
    pub fn unlock(&mut self, released: &DistinctValues, columns: &ColumnSet) -> Result<()> {
        let is_locked = |policy: Policy| policy.release == Release::Aggregates && policy.single_values;
        self.0.iter_mut().filter(|it| is_locked(it.policy)).try_for_each(|glossary| glossary.unlock(released, columns))
    }

    /// The texts that may be told, and the columns that they are from. A locked text and one that the site lacks are left out alike.
    pub fn look_up(&self, codes: &[f64], usage: &mut Usage) -> Result<(TextList, ColumnSet)> {
        // No text of a frame that releases its rows is locked, so the job must be free to use all of it.
        let is_open =
            |it: &&Glossary| it.policy.release == Release::Aggregates || usage.use_at_site(&it.columns).is_ok();
        let open: Vec<_> = self.0.iter().filter(is_open).collect();
        let texts = open.iter().flat_map(|glossary| codes.iter().filter_map(|&code| glossary.get(code)));
        Ok((TextList::new(texts)?, ColumnSet::union(open.iter().map(|glossary| &glossary.telling))))
    }
}

impl Glossary {
    fn unlock(&mut self, released: &DistinctValues, columns: &ColumnSet) -> Result<()> {
        let (own, min_rows) = (self.columns.intersection(columns), self.policy.min_rows as usize);
        let (Some(all), false) = (self.columns.ranges().first(), own.is_empty()) else { return Ok(()) };
        let codes = released.values();
        // For each code, up to `min_rows` of the people who hold it.
        let (mut holders, _room) =
            (HashMap::<usize, Vec<usize>>::new(), Reservation::of::<usize>(codes.len().saturating_mul(min_rows + 8))?);
        for row in 0..self.texts.codes.shape().rows {
            let person = self.people.as_ref().map_or(Some(row), |people| Some(people.at(row)?.index));
            let Some(person) = person else { continue };
            let cells = own.ranges().iter().cloned().flatten().map(|col| self.texts.codes.get(row, col - all.start));
            for level in cells.filter(|&code| code != 0.0).filter_map(|code| position(codes, code)) {
                let people = holders.entry(level).or_default();
                if people.len() < min_rows && !people.contains(&person) {
                    people.push(person);
                }
            }
        }
        for (level, people) in holders {
            if people.len() == min_rows {
                self.unlocked.push(codes[level])?;
            }
        }
        self.unlocked.sort_unstable_by(f64::total_cmp);
        self.telling = ColumnSet::union([&self.telling, &own]);
        Ok(())
    }

    fn get(&self, code: f64) -> Option<&str> {
        let may_tell = self.policy.release == Release::Rows || position(&self.unlocked, code).is_some();
        self.texts.dictionary.get(code).filter(|_| may_tell)
    }
}

fn position(rising: &[f64], code: f64) -> Option<usize> {
    rising.binary_search_by(|other| other.total_cmp(&code)).ok()
}
