//! Writes the tables of a `site.toml`. Names and categories come from files and from other sites, so each goes through
//! the TOML library and takes one line.

use std::collections::BTreeMap;

use fedra_common::data::frame::{ColumnType, date, spelling};
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary};
use fedra_source::Options;
use serde_json::Value;
use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

/// The length after which a list goes on in the next line.
const LINE_CHARS: usize = 100;

/// One `[data_sets.NAME]` table.
pub struct DataSetDraft {
    pub name: String,
    pub file: String,
    pub read: Options,
    /// The `person` column, visible or not.
    pub person: Option<String>,
    pub dictionary: DataDictionary,
    /// Whether to write `columns`. Without it, every column is visible.
    pub lists_columns: bool,
    pub missing: BTreeMap<String, Vec<String>>,
    /// The lines of a comment below `columns`.
    pub comments: Vec<String>,
}

impl DataSetDraft {
    pub fn to_toml(&self) -> String {
        let DataDictionary { columns, person, policy, has_output, .. } = &self.dictionary;
        let mut lines = vec![format!("[data_sets.{}]", key(&self.name)), format!("file = {}", string(&self.file))];
        if !self.read.is_empty() {
            let options = self.read.iter().map(|(name, value)| format!("{} = {}", key(name), option(value)));
            lines.push(format!("read = {{ {} }}", Vec::from_iter(options).join(", ")));
        }
        lines.extend(self.person.as_ref().map(|column| format!("person = {}", string(column))));
        if let Some(has_one_row) = person.as_ref().and_then(|person| person.has_one_row) {
            lines.push(format!("one_row_per_person = {has_one_row}"));
        }
        lines.extend(policy_lines(*policy));
        if *has_output {
            lines.push("output = \"results\"".into());
        }
        if self.lists_columns {
            lines.push(list("columns", columns.iter().map(|column| string(&column.name))));
        }
        lines.extend(self.comments.iter().map(|text| comment(text)));
        for (column, codes) in &self.missing {
            lines.push(list(&format!("missing.{}", key(column)), codes.iter().map(|code| string(code))));
        }
        lines.extend(columns.iter().flat_map(column_lines));
        lines.join("\n") + "\n"
    }
}

/// A line of comment that no text can break out of.
pub fn comment(text: &str) -> String {
    format!("# {}", text.replace(char::is_control, " "))
}

fn policy_lines(Policy { release, min_rows, single_values, model_updates }: Policy) -> Vec<String> {
    match release {
        Release::Rows => vec!["release = \"rows\"".into()],
        Release::Aggregates => {
            let mut lines = vec![format!("min_rows = {min_rows}")];
            lines.extend((!single_values).then(|| "single_values = false".into()));
            lines.extend(model_updates.then(|| "model_updates = true".into()));
            lines
        }
    }
}

fn column_lines(ColumnEntry { name, kind, categories, description, unit, range }: &ColumnEntry) -> Vec<String> {
    let (name, mut lines) = (key(name), Vec::new());
    if *kind != ColumnType::Unknown {
        lines.push(format!("types.{name} = {}", string(kind.noun())));
    }
    if !categories.is_empty() {
        let category = |text: &String| match text.parse::<i32>() {
            Ok(number) if !kind.holds_text() && number.to_string() == *text => number.to_toml_value(),
            _ => string(text),
        };
        lines.push(list(&format!("categories.{name}"), categories.iter().map(category)));
    }
    lines.extend(description.as_ref().map(|text| format!("descriptions.{name} = {}", string(text))));
    lines.extend(unit.as_ref().map(|text| format!("units.{name} = {}", string(text))));
    let end = |end: f64| match date::format(end) {
        day if *kind == ColumnType::Date && date::parse(&day).is_some() => string(&day),
        _ if end.abs() < 1e15 => spelling(end),
        _ => format!("{end:e}"),
    };
    lines.extend(range.map(|range| list(&format!("ranges.{name}"), range.into_iter().map(end))));
    lines
}

fn list(name: &str, items: impl Iterator<Item = String>) -> String {
    let mut text = format!("{name} = [");
    let mut line_start = 0;
    for (position, item) in items.enumerate() {
        if position > 0 && text.len() - line_start + item.len() > LINE_CHARS {
            line_start = text.len();
            text += ",\n  ";
        } else if position > 0 {
            text += ", ";
        }
        text += &item;
    }
    text + "]"
}

fn option(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(option)).join(", ")),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        // JSON has null in place of NaN.
        Value::Null => "nan".into(),
        Value::Object(_) => string(&value.to_string()),
    }
}

fn key(name: &str) -> String {
    let builder = TomlKeyBuilder::new(name);
    builder.as_unquoted().unwrap_or_else(|| builder.as_basic()).to_toml_key()
}

fn string(text: &str) -> String {
    TomlStringBuilder::new(text).as_basic().to_toml_value()
}
