//! Raises one job's flags, and names the sets of rows that it works on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use fedra_common::Result;
use fedra_common::exec::Partial;
use fedra_common::op::Op;

use super::membership::{Membership, Set};
use super::probe::Probe;
use super::profile::Profile;
use super::row_set::{Extent, RowSet};
use super::{Flag, Kind};
use crate::audit::RequestRecord;
use crate::data::catalog::fingerprint;
use crate::release::guard::{Admitted, PrivacyLabel, RowProvenance};
use crate::release::provenance::{ColumnSet, Provenance, Usage};

/// How many profiles a job keeps for comparison: its first ones, and a ring buffer of its latest.
const FIRST_PROFILES: usize = 1024;
const LATEST_PROFILES: usize = 1024;

const MAX_FLAGS_OF_A_KIND: usize = 20;
const MAX_ROW_SETS: usize = 100;

/// Bounds the memory for telling a new step or set of rows from an earlier one.
const MAX_REMEMBERED: usize = 1 << 16;

/// Examining a sum takes longer than the sum. Past this much work, counted in cells read, a step that repeats an
/// earlier one, as in a loop, is examined only once in so many times, at random.
const FULL_CHECK_BUDGET: usize = 50_000_000;
const WORK_PER_MEMBER: usize = 20;
const WORK_PER_COMPARISON: usize = 20;
const REPEATS_PER_SAMPLE: u32 = 32;

type DataSets = Arc<BTreeSet<String>>;

/// What one job has done so far, as far as flags depend on it.
#[derive(Default)]
pub struct Monitor {
    /// Whether every sum is read, however long that takes.
    is_thorough: bool,
    work: usize,
    /// Hashes of the steps, and of the sets of rows, that it has seen.
    seen: HashSet<u64>,
    /// The data sets whose own rows have no profile yet, with their sizes and thresholds.
    unprofiled: Vec<(DataSets, RowProvenance, usize, u32)>,
    profiles: Vec<(DataSets, Profile)>,
    profile_count: usize,
    /// For each data set, its number of rows and how many numbers have been released from it.
    data_sets: BTreeMap<String, (usize, usize)>,
    raised: BTreeSet<Flag>,
    row_sets: BTreeSet<String>,
    /// The flags and the sets of rows that the audit log does not have yet.
    unlogged: (Vec<Flag>, Vec<String>),
}

impl Monitor {
    pub fn new(is_thorough: bool) -> Self {
        Self { is_thorough, ..Self::default() }
    }

    /// Notes a data set that the job has opened. Its rows get a profile too, since a set that is nearly the whole of it
    /// tells as much as two sets that are nearly the same.
    pub fn opened(&mut self, name: &str, label: &PrivacyLabel, provenance: &Provenance) {
        let (row_provenance, rows) = (label.rows_behind(fedra_common::op::Axis::Rows), label.shape().rows);
        if self.data_sets.contains_key(name) {
            return;
        }
        self.data_sets.insert(name.into(), (rows, 0));
        if let Some(row_provenance) = row_provenance.filter(|_| label.is_protected()) {
            self.unprofiled.push((provenance.data_sets.clone(), row_provenance.clone(), rows, label.min_rows()));
        }
    }

    /// The probe for a step, or None if its data may leave anyway.
    pub fn probe(
        &mut self,
        op: &Op,
        inputs: &[&PrivacyLabel],
        admitted: &Admitted,
        from: &Provenance,
    ) -> Option<Probe> {
        if !admitted.label.is_protected() || inputs.is_empty() {
            return None;
        }
        let shapes: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
        let is_new = self.is_new((op, &shapes, from.columns()));
        let is_cheap = self.is_thorough || self.work < FULL_CHECK_BUDGET;
        let probe = Probe::new(op, inputs, admitted, is_new || is_cheap || rand::random_ratio(1, REPEATS_PER_SAMPLE));
        if probe.profiler.is_some() {
            self.work = self.work.saturating_add(shapes[0].cells());
        }
        Some(probe)
    }

    fn is_new(&mut self, what: impl std::hash::Hash) -> bool {
        if self.seen.len() == MAX_REMEMBERED {
            self.seen.clear();
        }
        self.seen.insert(fingerprint(what))
    }

    /// Reads the probe of a step that has run.
    pub fn examine(&mut self, probe: &Probe, from: &Provenance, result: Disposition, usage: &Usage) -> Result<()> {
        for (data_sets, row_provenance, rows, min_rows) in std::mem::take(&mut self.unprofiled) {
            self.profiles
                .extend(RowSet::of(&row_provenance, rows, min_rows)?.profile.map(|profile| (data_sets, profile)));
        }
        let mut kinds = BTreeSet::new();
        for (row_provenance, length) in &probe.row_sets {
            if self.is_new((row_provenance, length, &from.data_sets)) {
                self.examine_rows(RowSet::of(row_provenance, *length, probe.min_rows)?, probe, from, &mut kinds);
            }
        }
        if let Some(small_group) = &probe.small_group {
            let picks_out_few = small_group.picks_out_few();
            if picks_out_few {
                kinds.insert(Kind::SmallGroup);
            }
            let set = small_group.membership.as_ref().filter(|_| !picks_out_few).map(Membership::finish).transpose()?;
            if let Some(Set { rows, inside, outside }) = set.flatten() {
                self.work += WORK_PER_MEMBER * rows;
                self.compare(&outside, probe, from, &mut kinds);
                if self.compare_and_keep(inside, probe, from, &mut kinds) {
                    let mut columns = usage.names(from.columns());
                    if from.is_random {
                        columns.push("random numbers".into());
                    }
                    self.name_rows(format!(
                        "{rows} rows of {} that meet a condition on {}",
                        data_set_names(from),
                        columns.join(", ")
                    ));
                }
            }
        }
        if !matches!(result, Disposition::Refused) {
            let released = if let Disposition::Released(partial) = result { partial.cells().ok() } else { None };
            for profiler in probe.profiler.iter().chain(&probe.addends) {
                for (profile, is_dominated) in profiler.finish(released)? {
                    if is_dominated {
                        kinds.insert(Kind::Dominance);
                    }
                    self.compare_and_keep(profile, probe, from, &mut kinds);
                }
            }
            let has_rare_extreme =
                probe.holders.as_ref().zip(released).is_some_and(|(holders, state)| holders.has_rare_extreme(state));
            if probe.gives_single_values || has_rare_extreme {
                kinds.insert(Kind::SingleValues);
            }
            if probe.is_training {
                kinds.insert(Kind::ModelUpdates);
            }
        }
        for kind in kinds {
            self.raise(kind, &from.data_sets, usage.names(from.columns()));
        }
        Ok(())
    }

    fn examine_rows(&mut self, set: RowSet, probe: &Probe, from: &Provenance, kinds: &mut BTreeSet<Kind>) {
        let RowSet { profile: Some(profile), extent: Extent { first, last, count, is_plain } } = set else { return };
        if profile.people() < probe.min_rows as usize {
            kinds.insert(Kind::SmallGroup);
            return self.name_rows(format!(
                "the rows of fewer than {} people in {}",
                probe.min_rows,
                data_set_names(from)
            ));
        }
        self.compare_and_keep(profile, probe, from, kinds);
        let is_whole =
            from.data_sets.iter().all(|name| self.data_sets.get(name).is_some_and(|(rows, _)| *rows == count));
        self.name_rows(match is_plain && last - first + 1 == count {
            true if is_whole => format!("all {count} rows of {}", data_set_names(from)),
            true => format!("rows {} to {} of {}", first + 1, last + 1, data_set_names(from)),
            false => format!("{count} rows that are filtered, stacked or reshaped from {}", data_set_names(from)),
        });
    }

    /// Compares a profile with the earlier ones, and flags differencing. Returns whether it equals one of them.
    fn compare(&mut self, profile: &Profile, probe: &Probe, from: &Provenance, kinds: &mut BTreeSet<Kind>) -> bool {
        self.work += WORK_PER_COMPARISON * self.profiles.len();
        let mut is_known = false;
        for (data_sets, earlier) in &self.profiles {
            let distance = profile.distance_below(earlier, probe.min_rows as usize);
            if let Some(distance) = distance.filter(|_| !data_sets.is_disjoint(&from.data_sets)) {
                is_known |= distance == 0;
                if distance > 0 {
                    kinds.insert(Kind::Differencing);
                }
            }
        }
        is_known
    }

    /// As [`Self::compare`], and keeps the profile if it is new. Returns whether it is new.
    fn compare_and_keep(
        &mut self,
        profile: Profile,
        probe: &Probe,
        from: &Provenance,
        kinds: &mut BTreeSet<Kind>,
    ) -> bool {
        let is_known = self.compare(&profile, probe, from, kinds);
        if !is_known {
            let entry = (from.data_sets.clone(), profile);
            match self.profiles.len() < FIRST_PROFILES + LATEST_PROFILES {
                true => self.profiles.push(entry),
                false => self.profiles[FIRST_PROFILES + self.profile_count % LATEST_PROFILES] = entry,
            }
            self.profile_count += 1;
        }
        !is_known
    }

    /// Counts a value that has left.
    pub fn released(&mut self, from: &Provenance, numbers: usize, is_row_level: bool, usage: &Usage) {
        if is_row_level {
            if !from.data_sets.is_empty() {
                self.raise(Kind::SingleValues, &from.data_sets, usage.names(from.columns()));
            }
            return;
        }
        for name in from.data_sets.iter() {
            let (rows, total) = self.data_sets.entry(name.clone()).or_default();
            *total = total.saturating_add(numbers);
            let (total, data_set) = (*total, BTreeSet::from([name.clone()]));
            let is_raised = |flag: &Flag| flag.kind == Kind::Volume && flag.data_sets == data_set;
            if total <= usage.cells_used_at_least(name).max(*rows) || self.raised.iter().any(is_raised) {
                continue;
            }
            let (columns, cells): (ColumnSet, _) = usage.used_of(name);
            if total > cells {
                self.raise(Kind::Volume, &data_set, usage.names(&columns));
            }
        }
    }

    /// Flags the coordinator's report that the script gets a result of this site alone, not pooled with others.
    pub fn unpooled(&mut self) {
        self.raise(Kind::SiteAlone, &BTreeSet::new(), Vec::new());
    }

    fn raise(&mut self, kind: Kind, data_sets: &BTreeSet<String>, columns: Vec<String>) {
        let flag = Flag { kind, data_sets: data_sets.clone(), columns };
        if self.raised.iter().filter(|flag| flag.kind == kind).count() < MAX_FLAGS_OF_A_KIND
            && self.raised.insert(flag.clone())
        {
            self.unlogged.0.push(flag);
        }
    }

    fn name_rows(&mut self, words: String) {
        if self.row_sets.len() < MAX_ROW_SETS && self.row_sets.insert(words.clone()) {
            self.unlogged.1.push(words);
        }
    }

    /// Moves the flags and sets of rows that were found since the last call into the audit record.
    pub fn report(&mut self, record: &mut RequestRecord) {
        (record.flags, record.row_sets) = std::mem::take(&mut self.unlogged);
    }
}

/// Whether the coordinator gets a step's result.
#[derive(Clone, Copy)]
pub enum Disposition<'a> {
    /// It has just been released, as this partial result.
    Released(&'a Partial),
    /// It stays at the site, for other steps to read.
    Kept,
    /// It is a partial result that was refused.
    Refused,
}

/// The names of the data sets behind a value, in words.
fn data_set_names(value: &Provenance) -> String {
    match Vec::from_iter(value.data_sets.iter().map(String::as_str)).join(" and ") {
        names if names.is_empty() => "random numbers".into(),
        names => names,
    }
}
