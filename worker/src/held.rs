//! Values as a site holds them, and the one door through which they leave.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::compressed::Stored;
use fedra_common::disclosure::{Policy, Release};
use fedra_common::op::Op;
use fedra_common::udf::{Opened, Reply, ValueId};
use fedra_common::{Error, ErrorKind, Result, Shape};

use crate::access::Grant;
use crate::audit::{self, Caller, Event, Traffic};
use crate::catalog::{self, Loaded};
use crate::custodian::Custodian;
use crate::guard::Standing;
use crate::texts::Glossaries;

#[derive(Clone)]
pub struct Held {
    pub matrix: Stored,
    pub standing: Standing,
    pub provenance: Provenance,
    /// Keeps a file in the cache while a job has it open.
    pub _file: Option<Arc<Loaded>>,
}

/// Where a value comes from, for the audit log and the choice of an output folder.
#[derive(Clone, Default)]
pub struct Provenance {
    pub data_sets: Arc<BTreeSet<String>>,
    /// None for a file or an operand.
    op: Option<Op>,
}

impl Provenance {
    pub fn of_data_set(name: &str) -> Self {
        Self { data_sets: Arc::new([name.to_owned()].into()), op: None }
    }

    pub fn after<'a>(op: &Op, inputs: impl Iterator<Item = &'a Self>) -> Self {
        // Most steps read one data set, and share the set that names it.
        let data_sets = inputs.map(|input| input.data_sets.clone()).reduce(|a, b| match () {
            () if b.is_subset(&a) => a,
            () if a.is_subset(&b) => b,
            () => Arc::new(&*a | &*b),
        });
        Self { data_sets: data_sets.unwrap_or_default(), op: Some(op.clone()) }
    }

    fn kind(&self) -> String {
        let unmade = if self.data_sets.is_empty() { "operand" } else { "data set" };
        self.op.as_ref().map_or_else(|| unmade.into(), Op::to_string)
    }
}

/// A reply in the making. Values can only be added through the release check, and the reply can only be had through
/// the audit log.
#[derive(Default)]
pub struct Answer {
    reply: Reply,
    traffic: Traffic,
}

impl Answer {
    pub fn release(&mut self, id: ValueId, value: &Held) {
        let Some(released) = self.report(id, value.standing.clear(&value.matrix)) else { return };
        let Shape { rows, cols } = value.matrix.shape();
        self.traffic.released.push(audit::Released {
            kind: value.provenance.kind(),
            rows,
            cols,
            row_level: value.standing.holds_records(),
            data_sets: (*value.provenance.data_sets).clone(),
        });
        self.reply.values.push((id, released.into_matrix()));
    }

    /// Unlocks the texts of the codes among a step's distinct values, if those have been released.
    pub fn unlock(&mut self, id: ValueId, glossaries: &mut Glossaries) {
        let released = self.reply.values.iter().find(|(released, _)| *released == id);
        let outcome = released.map_or(Ok(()), |(_, levels)| glossaries.unlock(levels));
        self.report(id, outcome);
    }

    /// The texts come in the order of the codes, so those must be free to leave too. The codes come from the
    /// coordinator, so the log names every data set that the job has opened.
    pub fn tell(&mut self, id: ValueId, codes: &Held, glossaries: &Glossaries, data_sets: BTreeSet<String>) {
        let cleared = codes.standing.clear(&codes.matrix);
        let texts = cleared.and_then(|codes| glossaries.look_up(codes.into_matrix().stored()));
        let Some(texts) = self.report(id, texts) else { return };
        let (kind, rows) = ("texts".into(), texts.iter().count());
        self.traffic.released.push(audit::Released { kind, rows, cols: 1, row_level: false, data_sets });
        self.reply.texts = texts;
    }

    /// Passes a success on. A failure goes into the reply and, with its private part, into the site's own log.
    pub fn report<T>(&mut self, id: ValueId, outcome: Result<T>) -> Option<T> {
        let error = match outcome {
            Ok(value) => return Some(value),
            Err(error) => with_remedy(error),
        };
        if self.reply.faults.last().is_none_or(|(_, last)| *last != error) {
            tracing::warn!(value = id, kind = ?error.kind, reason = ?error.to_string(), "not served");
            self.traffic.note(&error);
        }
        self.reply.faults.push((id, error));
        None
    }

    /// Shapes are not secret. The numbers of zeros and of distinct values are, so the density is only a power of two,
    /// and the compression has one digit.
    pub fn describe(&mut self, layers: &[(ValueId, Stored)], grant: &Grant) {
        let &Grant { ref data_set, ref file, policy, has_output } = grant;
        let shape @ Shape { rows, cols } = file.cells.shape();
        // A file's only line may be a record that was taken for a header.
        let columns = if rows > 0 || policy.release == Release::Rows { file.column_names.clone() } else { Vec::new() };
        self.reply.opened.extend(layers.iter().map(|(id, cells)| Opened {
            id: *id,
            shape,
            density: cells.density().log2().ceil().exp2(),
            compression: cells.ratio().and_then(|ratio| format!("{ratio:.0e}").parse().ok()),
            column_names: columns.clone(),
            column_types: file.texts.as_ref().map_or_else(Vec::new, |texts| texts.column_types.clone()),
            policy,
            has_output,
        }));
        self.traffic.opened.push(audit::Opened { data_set: data_set.clone(), rows, cols, columns });
    }

    /// Lets a coordinator tell whether the site would make the same value again.
    pub fn mark(&mut self, id: ValueId, source: u64, policy: Policy) {
        let Policy { release, min_rows, single_values, model_updates } = policy;
        let rules = (release == Release::Rows, min_rows, single_values, model_updates);
        self.reply.marks.push((id, catalog::mark((source, rules))));
    }

    pub fn stored(&mut self, path: &Path, data_sets: &BTreeSet<String>) {
        let file = path.strip_prefix(".").unwrap_or(path).display().to_string();
        self.reply.stored.push(file.clone());
        self.traffic.stored.push(audit::Stored { file, data_sets: data_sets.clone() });
    }

    /// Takes back all that was to leave. What was stored stays on record.
    pub fn retract(&mut self, reason: &Error) {
        tracing::warn!(reason = ?reason.to_string(), "request rejected");
        *self = Self {
            traffic: Traffic { stored: std::mem::take(&mut self.traffic.stored), ..Traffic::default() },
            ..Self::default()
        };
        self.traffic.note(reason);
    }

    pub fn timed(&mut self, step_times: Vec<Duration>, busy: Duration) {
        (self.reply.step_times, self.reply.busy) = (step_times, busy);
    }

    pub fn finish(self, custodian: &Custodian, caller: &Caller) -> Result<Reply> {
        if !self.traffic.is_empty() {
            custodian.record(|| Event::Request { caller: caller.clone(), traffic: self.traffic })?;
        }
        Ok(self.reply)
    }
}

/// The memory budget knows nothing of sites, so its errors do not say who can raise it.
pub fn with_remedy(error: Error) -> Error {
    if error.kind != ErrorKind::TooLarge || error.help.is_some() {
        return error;
    }
    error.with_help(
        "work on less at a time, try again when its other jobs are done, or ask its steward for more `memory`",
    )
}
