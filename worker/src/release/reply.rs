//! Builds a reply, which is the only way for anything to leave a site.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::time::Duration;

use fedra_common::data::Stored;
use fedra_common::data::frame::TextList;
use fedra_common::exec::{Output, Partial};
use fedra_common::op::Summand;
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::dictionary::Description;
use fedra_common::protocol::sums::{Share, Sum};
use fedra_common::protocol::udf::{Medium, Opened, Reply, ValueId};
use fedra_common::{Error, ErrorKind, Result, Shape};

use crate::access::OpenTable;
use crate::audit::{self, AuditLog, Caller, Event, RequestRecord};
use crate::cohort::KeptPartial;
use crate::data::{catalog, spark};
use crate::release::flags::Monitor;
use crate::release::guard::{PrivacyLabel, Released};
use crate::release::provenance::{Provenance, Usage};
use crate::release::strings::StringDecoder;
use crate::session::SessionValue;

/// For the audit log: the shape of a value as it is sent, and how many numbers it tells. `finished` is the shape of the
/// result that it is part of.
fn audited_size(value: &Output, finished: Shape) -> Result<(Shape, usize)> {
    Ok(match value {
        Output::Matrix(matrix) => (matrix.shape(), finished.cells()),
        Output::Partial(Partial::Distinct(distinct)) => {
            let values_and_counts = Shape::new(2, distinct.values().len());
            (values_and_counts, values_and_counts.cells())
        }
        Output::Partial(Partial::Quantiles(_, cells)) => (cells.shape(), cells.shape().cells()),
        Output::Partial(Partial::MatrixSum(Summand::Gram, cells)) => {
            (cells.shape(), (finished.cells() + finished.rows) / 2)
        }
        Output::Partial(partial) => (partial.cells()?.shape(), finished.cells()),
    })
}

/// Builds a reply. Values can only be added through the release check, and the reply is only handed out once the audit
/// log has its entry.
#[derive(Default)]
pub struct ReplyBuilder {
    reply: Reply,
    /// What the audit log will say of the reply.
    record: RequestRecord,
}

impl ReplyBuilder {
    /// Adds a value to the reply if it has passed the release check, and else the refusal.
    pub fn release(
        &mut self,
        id: ValueId,
        checked: Result<Released>,
        label: &PrivacyLabel,
        provenance: &Provenance,
        usage: &mut Usage,
        monitor: Option<&mut Monitor>,
    ) {
        let checked = checked.and_then(|released| {
            usage.use_for_release(provenance.columns())?;
            let (withheld, value) = (released.has_withheld_cells(), released.into_value());
            Ok((audited_size(&value, label.shape())?, withheld, value))
        });
        let Some(((Shape { rows, cols }, numbers), withheld, released)) = self.report(id, checked) else { return };
        // Only a site with an audit log has a monitor.
        if let Some(monitor) = monitor {
            let row_level = label.holds_records();
            monitor.released(provenance, numbers, row_level, usage);
            self.record.released.push(audit::ReleasedValue {
                kind: provenance.kind(),
                rows,
                cols,
                row_level,
                data_sets: (*provenance.data_sets).clone(),
                columns: usage.names(provenance.columns()),
                numbers,
                withheld,
                masked: false,
            });
        }
        self.reply.values.push((id, released));
    }

    /// Adds the share of a sum of these partial results.
    pub fn release_share(
        &mut self,
        sum: &Sum,
        share: Share,
        kept: &[&KeptPartial],
        usage: &mut Usage,
        mut monitor: Option<&mut Monitor>,
    ) {
        let mut values = Vec::new();
        for KeptPartial { partial, label, provenance, .. } in kept {
            let size = audited_size(&Output::Partial(partial.clone()), label.shape());
            let size = usage.use_for_release(provenance.columns()).and(size);
            let Some((Shape { rows, cols }, numbers)) = self.report(sum.number, size) else { return };
            if let Some(monitor) = &mut monitor {
                monitor.released(provenance, numbers, false, usage);
            }
            values.push(audit::ReleasedValue {
                kind: provenance.kind(),
                rows,
                cols,
                row_level: false,
                data_sets: (*provenance.data_sets).clone(),
                columns: usage.names(provenance.columns()),
                numbers,
                withheld: sum.gate.blanks().is_some(),
                masked: true,
            });
        }
        self.record.released.append(&mut values);
        self.reply.shares.push((sum.number, share));
    }

    pub fn add_sealed_keys(&mut self, sealed_keys: Vec<Vec<u8>>) {
        self.reply.sealed_keys = sealed_keys;
    }

    /// The values that have failed so far.
    pub fn failed(&self) -> HashSet<ValueId> {
        self.reply.faults.iter().map(|(id, _)| *id).collect()
    }

    pub fn releases_anything(&self) -> bool {
        !self.record.released.is_empty() || !self.reply.values.is_empty()
    }

    /// The values that have passed the release check so far.
    pub fn released(&self) -> impl DoubleEndedIterator<Item = (ValueId, &Output)> {
        self.reply.values.iter().map(|(id, value)| (*id, value))
    }

    /// Adds the texts of some codes, as far as they may leave. They come in the order of the codes, so those must pass
    /// the release check too. The coordinator chooses the codes, so the log names all `data_sets` that the job has
    /// opened.
    pub fn release_strings(
        &mut self,
        id: ValueId,
        codes: &SessionValue,
        decoder: &StringDecoder,
        usage: &mut Usage,
        data_sets: BTreeSet<String>,
    ) {
        let checked = usage
            .use_for_release(codes.provenance.columns())
            .and_then(|()| codes.label.check_release(&Output::Matrix(codes.matrix.clone())));
        let decoded = checked.and_then(|codes| decoder.decode(codes.into_value().into_matrix()?.stored(), usage));
        let Some((texts, columns)) = self.report(id, decoded) else { return };
        self.log_texts(texts.iter().count(), data_sets, usage.names(&columns));
        self.reply.texts = texts;
    }

    /// Adds the texts of categories that have passed the release check.
    pub fn add_texts(&mut self, texts: &[&str], data_sets: BTreeSet<String>, columns: Vec<String>) -> Result<()> {
        if !texts.is_empty() {
            self.reply.texts = TextList::new(self.reply.texts.iter().flatten().chain(texts.iter().copied()))?;
            self.log_texts(texts.len(), data_sets, columns);
        }
        Ok(())
    }

    fn log_texts(&mut self, rows: usize, data_sets: BTreeSet<String>, columns: Vec<String>) {
        let kind = "texts".into();
        let released =
            audit::ReleasedValue { kind, rows, cols: 1, data_sets, columns, numbers: rows, ..Default::default() };
        self.record.released.push(released);
    }

    /// Adds the verdict on whether the rows of two data sets belong together, which releases one bit about their cells.
    pub fn release_pairing(&mut self, data_sets: [String; 2], verdict: Result<()>) {
        let (kind, data_sets) = ("check of row order".into(), data_sets.into());
        let released = audit::ReleasedValue { kind, rows: 1, cols: 1, data_sets, numbers: 1, ..Default::default() };
        self.record.released.push(released);
        if let Err(error) = verdict {
            self.fail(0, error);
        }
    }

    /// Logs a refusal that the coordinator says it gave in the site's name.
    pub fn log_predicted_refusal(&mut self, reason: &str) {
        self.record.note(&Error::new(ErrorKind::Refused, format!("the coordinator did not ask, since {reason}")));
    }

    /// Returns the value of a success. A failure is [added to the reply](Self::fail), and gives None.
    pub fn report<T>(&mut self, id: ValueId, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.fail(id, error)).ok()
    }

    /// Puts a fault into the reply and, with its private part, into the site's own log.
    pub fn fail(&mut self, id: ValueId, error: Error) {
        let error = with_memory_help(error);
        if self.reply.faults.last().is_none_or(|(_, last)| *last != error) {
            tracing::warn!(value = id, kind = ?error.kind, reason = ?error.to_string(), "not served");
            self.record.note(&error);
        }
        self.reply.faults.push((id, error));
    }

    /// Describes the matrices of a file that was opened. Shapes are not secret. The numbers of zeros and of distinct
    /// values are, so the density is only a power of two, and the compression ratio has one digit. A job that may not
    /// compute on all these columns gets neither, and is not told where the rows lie. Nor are they told of rows that
    /// are `masked`.
    pub fn add_opened(&mut self, layers: &[(ValueId, Stored)], table: &OpenTable, may_compute: bool, masked: bool) {
        let describes_cells = may_compute && !masked;
        const MAX_WARNINGS: usize = 20;
        let &OpenTable { ref data_set, ref loaded, policy, has_output, .. } = table;
        let (shape @ Shape { rows, cols }, columns) = (loaded.cells.shape(), table.column_names().to_vec());
        // The private part stays at the site.
        let warning = |cause: &Error| {
            format!("{}, so it is read as text; {}", cause.message, cause.help.as_deref().unwrap_or_default())
        };
        self.reply.opened.extend(layers.iter().map(|(id, cells)| Opened {
            id: *id,
            shape,
            density: if describes_cells { cells.density().log2().ceil().exp2() } else { 1.0 },
            compression:
                cells.ratio().filter(|_| describes_cells).and_then(|ratio| format!("{ratio:.0e}").parse().ok()),
            medium: if may_compute { spark::medium_of(cells) } else { Medium::Memory },
            column_names: columns.clone(),
            column_types: loaded.column_types.clone(),
            warnings: loaded.warnings.iter().take(MAX_WARNINGS).map(warning).collect(),
            features: loaded.features,
            policy,
            has_output,
        }));
        self.record.opened.push(audit::OpenedDataSet { data_set: data_set.clone(), rows, cols, columns });
    }

    /// Adds a data set's dictionary, which is the steward's own word and so passes no release check.
    pub fn add_description(&mut self, data_set: String, described: Result<Description>) {
        let Some(description) = self.report(0, described) else { return };
        let (rows, cols) = (description.rows, description.dictionary.width);
        let columns = description.dictionary.columns.iter().map(|column| column.name.clone()).collect();
        self.record.opened.push(audit::OpenedDataSet { data_set, rows, cols, columns });
        self.reply.description = Some(description);
    }

    /// Adds a fingerprint of what the site itself puts into a value: `source`, which stands for a file's version or for
    /// the secret, and the policy. By it a coordinator can tell whether the site would make the same value again.
    pub fn add_fingerprint(&mut self, id: ValueId, source: u64, policy: Policy) {
        let Policy { release, min_rows, single_values, model_updates } = policy;
        let rules = (release == Release::Rows, min_rows, single_values, model_updates);
        self.reply.fingerprints.push((id, catalog::fingerprint((source, rules))));
    }

    /// Names a file that was written at the site from these data sets.
    pub fn add_stored_file(&mut self, path: &Path, data_sets: &BTreeSet<String>) {
        let file = path.strip_prefix(".").unwrap_or(path).display().to_string();
        self.reply.stored.push(file.clone());
        self.record.stored.push(audit::StoredFile { file, data_sets: data_sets.clone() });
    }

    /// Removes everything from the reply, and records the reason. Stored files stay in the audit record.
    pub fn retract(&mut self, reason: &Error) {
        tracing::warn!(reason = ?reason.to_string(), "request rejected");
        *self = Self {
            record: RequestRecord { stored: std::mem::take(&mut self.record.stored), ..RequestRecord::default() },
            ..Self::default()
        };
        self.record.note(reason);
    }

    pub fn set_times(&mut self, step_times: Vec<Duration>, busy: Duration) {
        (self.reply.step_times, self.reply.busy) = (step_times, busy);
    }

    /// Writes the entry in the audit log, and only then gives the reply.
    pub fn finish(
        mut self,
        audit_log: &AuditLog,
        caller: &Caller,
        usage: &mut Usage,
        monitor: Option<&mut Monitor>,
    ) -> Result<Reply> {
        if let Some(monitor) = monitor {
            self.record.used = usage.newly_used();
            monitor.report(&mut self.record);
        }
        if audit_log.is_on() && !self.record.is_empty() {
            audit_log.record(Event::Request { caller: caller.clone(), record: Box::new(self.record) })?;
        }
        Ok(self.reply)
    }
}

/// Gives an error of the memory budget its remedy. The budget knows nothing of sites, and cannot say who can raise it.
pub fn with_memory_help(error: Error) -> Error {
    if error.kind != ErrorKind::TooLarge || error.help.is_some() {
        return error;
    }
    error.with_help(
        "work on less at a time, try again when its other jobs are done, or ask its steward for more `memory`",
    )
}
