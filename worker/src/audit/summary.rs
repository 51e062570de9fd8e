//! What a log says, in tables. Callers chose some of its texts, so all are escaped before a terminal sees them.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::table::Table;

use super::entry::{Caller, DecisionRecord, Entry, Event, RequestRecord};

const COUNTS: [&str; 8] =
    ["values released", "of them masked", "cells", "row-level cells", "files stored", "refusals", "flags", "data sets"];

#[derive(Default)]
pub struct Summary {
    entries: u64,
    period: Option<(String, String)>,
    /// The jobs, by peer, analyst, job id and script hash.
    jobs: BTreeMap<(Option<String>, [String; 3]), Job>,
    refusals: BTreeMap<String, u64>,
    /// The ids of the jobs that raised each flag, by analyst and flag.
    flags: BTreeMap<(String, String), BTreeSet<String>>,
    /// A row for each decision: its time, verdict, script, analyst, steward and reason.
    decisions: Vec<[String; 6]>,
}

#[derive(Default)]
struct Job {
    started: String,
    /// Whether the site turned it away, as it does until a script is approved.
    was_denied: bool,
    /// The values for the first seven columns of [`COUNTS`].
    counts: [usize; 7],
    data_sets: BTreeSet<String>,
}

/// What all the jobs of one analyst's script have released.
#[derive(Default)]
pub struct StudyTotals {
    pub peer: Option<String>,
    pub analyst: String,
    /// Its hash. It is empty for the jobs that only read the data dictionary.
    pub script: String,
    /// When the latest job began.
    pub latest: String,
    /// The jobs that the site let in.
    pub jobs: usize,
    pub values: usize,
    pub masked_values: usize,
    pub row_level_cells: usize,
    pub refusals: usize,
    pub flags: usize,
    pub data_sets: BTreeSet<String>,
}

impl Summary {
    pub(super) fn add(&mut self, Entry { time, event, .. }: Entry) {
        self.entries += 1;
        self.period.get_or_insert_with(|| (time.clone(), String::new())).1.clone_from(&time);
        let was_denied = matches!(event, Event::Denied { .. });
        let (Caller { peer, analyst, job, script, .. }, record) = match event {
            Event::Start { .. } | Event::Reload { .. } | Event::Reopen => return,
            Event::Approved(decided) => return self.add_decision(time, "approved", decided),
            Event::Rejected(decided) => return self.add_decision(time, "rejected", decided),
            Event::Withdrawn(decided) => return self.add_decision(time, "withdrawn", decided),
            Event::Job(caller) => (caller, RequestRecord::default()),
            Event::Denied { caller, reason } => {
                (caller, RequestRecord { refused: [reason].into(), ..RequestRecord::default() })
            }
            Event::Request { caller, record } => (caller, *record),
        };
        for flag in &record.flags {
            self.flags.entry((analyst.clone(), flag.to_string())).or_default().insert(job.clone());
        }
        let key = (peer, [analyst, job, script]);
        let job = self.jobs.entry(key).or_insert_with(|| Job { started: time, was_denied, ..Job::default() });
        job.was_denied &= was_denied;
        for value in &record.released {
            let cells = value.rows.saturating_mul(value.cols);
            job.count([1, value.masked.into(), cells, if value.row_level { cells } else { 0 }, 0, 0, 0]);
        }
        job.count([0, 0, 0, 0, record.stored.len(), record.refused.len(), record.flags.len()]);
        job.data_sets.extend(record.opened.into_iter().map(|opened| opened.data_set));
        job.data_sets.extend(record.released.into_iter().flat_map(|value| value.data_sets));
        for reason in record.refused {
            *self.refusals.entry(reason).or_default() += 1;
        }
    }

    fn add_decision(
        &mut self,
        time: String,
        verdict: &str,
        DecisionRecord { script, analyst, by, reason, .. }: DecisionRecord,
    ) {
        let [analyst, by, reason] = [analyst, by, reason].map(Option::unwrap_or_default);
        self.decisions.push([time, verdict.into(), script, analyst, by, reason]);
    }

    /// The tables as text, with a row for each caller or, `by_job`, for each job.
    pub fn render(&self, by_job: bool) -> String {
        let Some((first, last)) = &self.period else { return "no entries\n".into() };
        let mut text = format!("{} entries, from {} to {}\n", self.entries, escaped(first), escaped(last));
        if !self.jobs.is_empty() {
            text += &format!("\n{}", if by_job { self.by_job() } else { self.by_caller() });
        }
        if !self.flags.is_empty() {
            let mut table = Table::new(["analyst", "jobs", "flag"]);
            for ((analyst, flag), jobs) in &self.flags {
                table.push([escaped(analyst), jobs.len().to_string(), escaped(flag)]);
            }
            text += &format!("\n{table}");
        }
        if !self.refusals.is_empty() {
            let mut table = Table::new(["times", "refusal"]);
            for (reason, times) in &self.refusals {
                table.push([times.to_string(), escaped(reason)]);
            }
            text += &format!("\n{table}");
        }
        if !self.decisions.is_empty() {
            let mut table = Table::new(["time", "decision", "script", "analyst", "by", "reason"]);
            for decision in &self.decisions {
                table.push(decision.iter().map(|text| escaped(text)));
            }
            text += &format!("\n{table}");
        }
        text
    }

    /// The time of the first entry.
    pub fn since(&self) -> &str {
        self.period.as_ref().map_or("", |(first, _)| first)
    }

    /// The totals of each study, with the latest first.
    pub fn by_study(&self) -> Vec<StudyTotals> {
        let mut studies = BTreeMap::<_, StudyTotals>::new();
        for ((peer, [analyst, _, script]), job) in &self.jobs {
            let total = studies.entry((peer, analyst, script)).or_insert_with(|| StudyTotals {
                peer: peer.clone(),
                analyst: analyst.clone(),
                script: script.clone(),
                ..StudyTotals::default()
            });
            let [values, masked_values, _, row_level_cells, _, refusals, flags] = job.counts;
            total.latest = job.started.as_str().max(&total.latest).into();
            total.jobs += usize::from(!job.was_denied);
            total.values += values;
            total.masked_values += masked_values;
            total.row_level_cells = total.row_level_cells.saturating_add(row_level_cells);
            total.refusals += refusals;
            total.flags += flags;
            total.data_sets.extend(job.data_sets.iter().cloned());
        }
        let mut studies = Vec::from_iter(studies.into_values());
        studies.sort_by(|a, b| b.latest.cmp(&a.latest));
        studies
    }

    fn by_job(&self) -> Table {
        let mut jobs: Vec<_> = self.jobs.iter().collect();
        jobs.sort_by_key(|(_, job)| &job.started);
        let mut table = Table::new(["started", "certificate", "analyst", "job", "script"].into_iter().chain(COUNTS));
        for ((peer, key), job) in jobs {
            let names = key.iter().map(|text| escaped(text));
            table.push([escaped(&job.started), certificate(peer)].into_iter().chain(names).chain(job.cells()));
        }
        table
    }

    fn by_caller(&self) -> Table {
        let mut callers = BTreeMap::<_, (usize, Job)>::new();
        for ((peer, [analyst, ..]), job) in &self.jobs {
            let (jobs, total) = callers.entry((peer, analyst)).or_default();
            *jobs += 1;
            total.count(job.counts);
            total.data_sets.extend(job.data_sets.iter().cloned());
        }
        let mut table = Table::new(["certificate", "analyst", "jobs"].into_iter().chain(COUNTS));
        for ((peer, analyst), (jobs, total)) in callers {
            table.push([certificate(peer), escaped(analyst), jobs.to_string()].into_iter().chain(total.cells()));
        }
        table
    }
}

impl Job {
    fn count(&mut self, more: [usize; 7]) {
        for (count, more) in self.counts.iter_mut().zip(more) {
            *count = count.saturating_add(more);
        }
    }

    fn cells(&self) -> impl Iterator<Item = String> {
        let data_sets = self.data_sets.iter().map(|name| escaped(name)).collect::<Vec<_>>().join(", ");
        self.counts.iter().map(usize::to_string).chain([data_sets])
    }
}

fn certificate(peer: &Option<String>) -> String {
    escaped(peer.as_deref().unwrap_or("(no certificate)"))
}

fn escaped(text: &str) -> String {
    text.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'")
}
