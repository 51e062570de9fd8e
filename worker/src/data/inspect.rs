//! The start-up check: what a steward should know of each data set before an analyst finds out.

use fedra_common::data::frame::ColumnType;
use fedra_common::memory::Buffer;
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::udf::Source;
use fedra_common::{Error, ErrorKind, Result, table};
use fedra_source::{TableSink, Typed};

use crate::config::{Config, Data, DataSet, Origin};
use crate::data::catalog::Catalog;
use crate::data::published;
use crate::data::snapshots::Pins;
use crate::data::table::{LoadedTable, TableKey};

/// The most columns or categories that one finding names.
const NAMES_SHOWN: usize = 20;

/// The widest matrix whose columns are examined. A wider one is sparse, and empty columns in it are no surprise.
const MAX_COLUMNS_EXAMINED: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Fact,
    Warning,
    /// No script can use the data set as it is.
    Fault,
}

/// One thing to say of a data set. It is for the steward alone, since it may quote data.
pub struct Finding {
    pub data_set: String,
    pub severity: Severity,
    pub text: String,
}

impl Config {
    /// Reads each data set in turn, but for those that would take it past `max_bytes` in all.
    pub fn inspect(&self, mut max_bytes: u64) -> Result<Vec<Finding>> {
        let catalog = Catalog::open(self)?;
        let data_sets: Vec<(String, Result<TableKey>, Policy)> = match &self.data {
            Data::Folder(policy) => {
                let key =
                    |name: &String| catalog.key(&Source::DataSet { name: name.clone(), columns: Vec::new() }, false);
                catalog.data_sets().iter().map(|name| (name.clone(), key(name), *policy)).collect()
            }
            Data::Named(data_sets) => (data_sets.iter())
                .map(|(name, it)| (name.clone(), Ok(TableKey::of(it, &[], false)), it.policy))
                .collect(),
        };
        let mut findings = Vec::new();
        for (name, key, policy) in data_sets {
            let mut report = |severity, text| findings.push(Finding { data_set: name.clone(), severity, text });
            let Some(left) = max_bytes.checked_sub(key.as_ref().map_or(0, |key| catalog.size(key))) else {
                report(Severity::Fact, "too large to check at start-up; `--check` reads it".into());
                continue;
            };
            max_bytes = left;
            if let Err(error) = key.and_then(|key| examine(&catalog, &key, policy, self.data_set(&name), &mut report)) {
                report(Severity::Fault, format!("cannot be read: {}", one_line(&error)));
            }
        }
        Ok(findings)
    }
}

fn examine(
    catalog: &Catalog,
    key: &TableKey,
    policy: Policy,
    data_set: Option<&DataSet>,
    report: &mut impl FnMut(Severity, String),
) -> Result<()> {
    // Staging a table on a cluster may take an hour, so only its columns are looked at.
    if let Origin::Spark(query) = &key.origin {
        let names = catalog.snapshots.clusters.check(query)?;
        let shown = listed(names.iter().map(|name| name.escape_debug().to_string()));
        report(
            Severity::Fact,
            format!("on Spark, where the first job will stage it; {} columns: {shown}", names.len()),
        );
        report(Severity::Fact, describe_policy(policy));
        return Ok(());
    }
    let pins = &Pins::default();
    let survey = |key: &TableKey| catalog.stream(key, pins, || Ok(Survey::new(key.as_frame)));
    let (survey, matrix_error) = match survey(key) {
        // Columns of text do not spoil the others.
        Err(error) if error.kind == ErrorKind::Invalid => {
            let choose_error = |other: Error| if other.kind == ErrorKind::Invalid { other } else { error.clone() };
            (survey(&key.for_frame()).map_err(choose_error)?, Some(error))
        }
        read => (read?, None),
    };
    let Survey { rows, ranges, has_words, last, .. } = survey;
    let LoadedTable { cells, column_names: names, texts, warnings, .. } = last.expect("a stream has a batch");
    catalog.check_required_columns(key, pins, &names)?;
    let (cols, people) = (cells.shape().cols, catalog.read_people(key, pins, rows)?);
    // Text is no surprise in a column that the steward or the file has typed so.
    let is_untyped = |col: usize| texts.as_ref().is_some_and(|texts| texts.column_types[col] == ColumnType::String);
    let has_typed_text = texts.iter().flat_map(|texts| &texts.column_types).any(|kind| kind.keeps_spelling());
    let list = |test: &dyn Fn(usize) -> bool| {
        let name = |col: usize| names.get(col).map_or(format!("C{}", col + 1), |name| name.escape_debug().to_string());
        listed((0..cols).filter(|&col| test(col)).map(name))
    };
    report(Severity::Fact, format!("{rows} rows, {cols} columns: {}", list(&|_| true)));
    report(Severity::Fact, describe_policy(policy));
    if let Some(people) = &people {
        let (count, max) = (people.count(), table::counted(people.most_rows, "row"));
        report(Severity::Fact, format!("{count} people, with up to {max} each; `min_rows` counts people"));
        if people.unattributed_rows > 0 {
            report(Severity::Warning, format!("{} rows name no person, and count as none", people.unattributed_rows));
        }
    }
    for warning in &warnings {
        report(Severity::Warning, one_line(warning));
    }
    if let Some(data_set) = data_set {
        for warning in published::misfits(catalog, pins, data_set, &names, people.as_ref())? {
            report(Severity::Warning, warning);
        }
    }
    let counted = people.map_or(rows, |people| people.count());
    if rows == 0 || (policy.release == Release::Aggregates && counted < policy.min_rows as usize) {
        report(Severity::Warning, "too few rows for any result to leave".into());
    }
    if cols > MAX_COLUMNS_EXAMINED {
        return Ok(());
    }
    let mut warn = |what: &str, columns: String| {
        if rows > 1 && !columns.is_empty() {
            report(Severity::Warning, format!("{what}: {columns}"));
        }
    };
    warn("wholly missing", list(&|col| ranges[col].min > ranges[col].max));
    warn("constant", list(&|col| ranges[col].min == ranges[col].max));
    warn("holds text", list(&|col| has_words[col] && is_untyped(col)));
    if let Some(error) = matrix_error.filter(|_| !has_typed_text) {
        warn("not a matrix as a whole", one_line(&error));
    }
    Ok(())
}

/// The first few items, and how many more there are.
pub fn listed(mut items: impl Iterator<Item = String>) -> String {
    let shown = items.by_ref().take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The range of a column's cells that are not missing.
#[derive(Clone, Copy)]
struct ColumnRange {
    min: f64,
    max: f64,
    /// How many cells of the current batch are not zero.
    non_zeros: usize,
}

impl ColumnRange {
    const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY, non_zeros: 0 };

    fn widen(&mut self, value: f64) {
        *self = Self { min: self.min.min(value), max: self.max.max(value), non_zeros: self.non_zeros + 1 };
    }
}

/// What the batches of a table show of its columns.
struct Survey {
    as_frame: bool,
    rows: usize,
    /// A word counts as its code.
    ranges: Buffer<ColumnRange>,
    has_words: Buffer<bool>,
    /// The latest batch, whose names and types are the table's.
    last: Option<LoadedTable>,
}

impl Survey {
    fn new(as_frame: bool) -> Self {
        Self { as_frame, rows: 0, ranges: Buffer::new(), has_words: Buffer::new(), last: None }
    }
}

impl TableSink for Survey {
    fn push(&mut self, batch: Typed) -> Result<()> {
        let batch = self.last.insert(LoadedTable::from_typed(batch, self.as_frame)?);
        let (numbers, codes) = (batch.cells.whole()?, batch.texts.as_ref().map(|it| it.codes.whole()).transpose()?);
        let (rows, cols) = (numbers.shape().rows, numbers.shape().cols);
        self.rows += rows;
        if cols > MAX_COLUMNS_EXAMINED {
            return Ok(());
        }
        if self.ranges.len() != cols {
            (self.ranges, self.has_words) = (Buffer::filled(cols, ColumnRange::EMPTY)?, Buffer::filled(cols, false)?);
        }
        for row in 0..rows {
            numbers.for_non_zeros(row, |col, number| {
                let code = codes.as_ref().filter(|_| number.is_nan()).map_or(0.0, |codes| codes.get(row, col));
                self.has_words[col] |= code != 0.0;
                self.ranges[col].widen(if code == 0.0 { number } else { code });
            });
        }
        for range in self.ranges.iter_mut() {
            if std::mem::take(&mut range.non_zeros) < rows {
                *range = ColumnRange { min: range.min.min(0.0), max: range.max.max(0.0), non_zeros: 0 };
            }
        }
        Ok(())
    }
}

fn describe_policy(Policy { release, min_rows, single_values, model_updates }: Policy) -> String {
    match release {
        Release::Rows => "releases rows: anything may leave".into(),
        Release::Aggregates => format!(
            "releases aggregates: min_rows = {min_rows}, single_values = {single_values}, model_updates = {model_updates}"
        ),
    }
}

/// An error and its help on one line, whatever the data holds.
fn one_line(error: &Error) -> String {
    let help = error.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
    format!("{error}{help}").replace(char::is_control, " ")
}
