//! The start-up check: what a steward should know of each data set before an analyst finds out.

use fedra_common::data::frame::ColumnType;
use fedra_common::memory::Buffer;
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::udf::Source;
use fedra_common::{Dense, Error, ErrorKind, Matrix, Result, table};

use crate::config::{Config, Data, DataSet};
use crate::data::catalog::{Catalog, LoadedTable, TableKey};
use crate::data::published;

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
        let catalog = Catalog::open(&self.home)?;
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
    let (file, matrix_error) = match catalog.read(key) {
        // Columns of text do not spoil the others.
        Err(error) if error.kind == ErrorKind::Invalid => {
            let choose_error = |other: Error| if other.kind == ErrorKind::Invalid { other } else { error.clone() };
            (catalog.read(&key.for_frame()).map_err(choose_error)?, Some(error))
        }
        read => (read?, None),
    };
    let LoadedTable { cells, column_names: names, texts, people, warnings, .. } = file;
    let mut cells = cells.whole()?;
    let mut has_text = vec![false; names.len()];
    // Text is no surprise in a column that the steward or the file has typed so.
    let is_untyped = |col: usize| texts.as_ref().is_some_and(|texts| texts.column_types[col] == ColumnType::String);
    let has_typed_text = texts.iter().flat_map(|texts| &texts.column_types).any(|kind| kind.keeps_spelling());
    if let Some(texts) = &texts {
        let cell = |row, col| match (cells.get(row, col), texts.codes.get(row, col)) {
            (number, code) if number.is_nan() && code != 0.0 => {
                has_text[col] = is_untyped(col);
                code
            }
            (number, _) => number,
        };
        cells = Dense::from_fn(cells.shape(), cell)?.into();
    }
    let (rows, cols) = (cells.shape().rows, cells.shape().cols);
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
        for warning in published::misfits(catalog, data_set, &names, people.as_deref())? {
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
    let ranges = ranges(&cells)?;
    let mut warn = |what: &str, columns: String| {
        if rows > 1 && !columns.is_empty() {
            report(Severity::Warning, format!("{what}: {columns}"));
        }
    };
    warn("wholly missing", list(&|col| ranges[col].min > ranges[col].max));
    warn("constant", list(&|col| ranges[col].min == ranges[col].max));
    warn("holds text", list(&|col| has_text.get(col) == Some(&true)));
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
    non_zeros: usize,
}

fn ranges(cells: &Matrix) -> Result<Buffer<ColumnRange>> {
    let empty = ColumnRange { min: f64::INFINITY, max: f64::NEG_INFINITY, non_zeros: 0 };
    let (rows, mut ranges) = (cells.shape().rows, Buffer::filled(cells.shape().cols, empty)?);
    let widen = |range: &mut ColumnRange, value: f64| {
        *range = ColumnRange { min: range.min.min(value), max: range.max.max(value), non_zeros: range.non_zeros + 1 };
    };
    for row in 0..rows {
        cells.for_non_zeros(row, |col, value| widen(&mut ranges[col], value));
    }
    for range in ranges.iter_mut().filter(|range| range.non_zeros < rows) {
        widen(range, 0.0);
    }
    Ok(ranges)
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
