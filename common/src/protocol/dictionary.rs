//! What a steward publishes about a data set. `site.proto` documents the fields.

use crate::data::frame::ColumnType;
use crate::policy::Policy;
use crate::{Result, ensure};

/// A site's answer when it is asked to describe a data set.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub rows: usize,
    pub dictionary: DataDictionary,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataDictionary {
    /// The number of visible columns.
    pub width: usize,
    /// The visible columns. Empty for a matrix whose columns have no names.
    pub columns: Vec<ColumnEntry>,
    pub person: Option<PersonEntry>,
    pub policy: Policy,
    pub has_output: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnEntry {
    pub name: String,
    /// One of the types that have a [noun](ColumnType::noun) of their own, so all numbers are `Fp64`.
    pub kind: ColumnType,
    pub categories: Vec<String>,
    pub description: Option<String>,
    pub unit: Option<String>,
    /// The lowest and the highest plausible value.
    pub range: Option<[f64; 2]>,
}

/// How the rows of a data set belong to people.
#[derive(Clone, Debug, PartialEq)]
pub struct PersonEntry {
    /// The column that says who each row is about. None if it is hidden.
    pub column: Option<String>,
    /// Whether each person has one row, if the steward says.
    pub has_one_row: Option<bool>,
}

impl ColumnEntry {
    /// A column of which only the name and the type are published.
    pub fn new(name: String, kind: ColumnType) -> Self {
        let kind = kind.noun().parse().expect("every noun is the name of a type");
        Self { name, kind, categories: Vec::new(), description: None, unit: None, range: None }
    }
}

/// Checks the two ends of a [plausible range](ColumnEntry::range).
pub fn checked_range([low, high]: [f64; 2]) -> Result<[f64; 2]> {
    ensure!(low <= high && (high - low).is_finite(), "a range has two finite ends, the lower one first");
    Ok([low, high])
}
