//! What a steward says of a data set for its analysts to read. It changes nothing of how the data is read or released.

use std::collections::{BTreeMap, HashSet};

use fedra_common::data::frame::{date, spelling};
use fedra_common::protocol::dictionary::{ColumnEntry, checked_range};
use fedra_common::text::folded;
use fedra_common::{Error, Result, bail};
use toml::Value;

/// The maps go by the folded names of columns.
#[derive(Default)]
pub struct Published {
    pub categories: BTreeMap<String, Vec<String>>,
    pub descriptions: BTreeMap<String, String>,
    pub units: BTreeMap<String, String>,
    pub ranges: BTreeMap<String, [f64; 2]>,
    pub one_row_per_person: Option<bool>,
}

impl Published {
    /// Adds to a column's name and type what the steward has written about it.
    pub fn complete(&self, column: ColumnEntry) -> ColumnEntry {
        let name = folded(&column.name);
        ColumnEntry {
            categories: self.categories.get(&name).cloned().unwrap_or_default(),
            description: self.descriptions.get(&name).cloned(),
            unit: self.units.get(&name).cloned(),
            range: self.ranges.get(&name).copied(),
            ..column
        }
    }

    /// Each key of `site.toml` with each column that it speaks of.
    pub fn mentions(&self) -> impl Iterator<Item = (&'static str, &String)> {
        (self.categories.keys().map(|name| ("categories", name)))
            .chain(self.descriptions.keys().map(|name| ("descriptions", name)))
            .chain(self.units.keys().map(|name| ("units", name)))
            .chain(self.ranges.keys().map(|name| ("ranges", name)))
    }
}

/// Checks the entries of the table `key` of a data set, and files them under their columns' folded names.
pub(super) fn by_column<T, U>(
    key: &str,
    stated: BTreeMap<String, T>,
    check: impl Fn(T) -> Result<U>,
) -> Result<BTreeMap<String, U>> {
    let mut entries = BTreeMap::new();
    for (column, entry) in stated {
        let entry = check(entry).map_err(|error| error.within(format_args!("`{key}` of {column:?}")))?;
        if entries.insert(folded(&column), entry).is_some() {
            bail!("`{key}` has {column:?} twice");
        }
    }
    Ok(entries)
}

pub(super) fn categories(stated: Vec<Value>) -> Result<Vec<String>> {
    let (mut categories, mut seen) = (Vec::new(), HashSet::new());
    for category in stated {
        let category = match category {
            Value::String(text) if !text.is_empty() => text,
            Value::Integer(number) => number.to_string(),
            Value::Float(number) if number.is_finite() => spelling(number),
            _ => bail!("a category is a number, or a string that is not empty"),
        };
        if !seen.insert(category.clone()) {
            bail!("it has {category:?} twice");
        }
        categories.push(category);
    }
    Ok(categories)
}

pub(super) fn range([low, high]: [Value; 2]) -> Result<[f64; 2]> {
    let end = |stated: Value| {
        let end = match stated {
            Value::Integer(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            Value::String(text) => date::parse(&text),
            Value::Datetime(moment) => date::parse(&moment.to_string()),
            _ => None,
        };
        end.ok_or_else(|| Error::invalid("a range has two numbers, or two dates such as 2020-12-31"))
    };
    checked_range([end(low)?, end(high)?])
}
