//! Where the sites' parts of one data set differ.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::data::frame::ColumnType;
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary};
use fedra_common::text::folded;
use serde::Serialize;

use super::Parts;

/// The most categories that one finding names. The dictionaries have them all.
const CATEGORIES_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Disagreement {
    /// None if the disagreement concerns the cohort as a whole.
    pub data_set: Option<String>,
    /// None if the disagreement concerns the data set as a whole.
    pub column: Option<String>,
    pub subject: Subject,
    /// Whether it keeps a script from using the sites' columns together.
    pub is_error: bool,
    /// Each finding, such as "missing", with the sites that it holds at.
    #[serde(rename = "sites")]
    pub findings: Findings,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Names,
    Types,
    Categories,
    Units,
    Person,
    Cohort,
}

pub(super) type Findings = BTreeMap<String, Vec<String>>;

/// One column, at each site that has it.
type ColumnParts<'a> = BTreeMap<&'a str, &'a ColumnEntry>;

/// As in a script, the order of columns and the case and outer spaces of their names do not matter.
pub fn find(data_set: &str, parts: &Parts) -> Vec<Disagreement> {
    // A site with no rows takes no part in a script either.
    let parts: Vec<(&str, &DataDictionary)> = parts
        .iter()
        .filter_map(|(&site, part)| Some((site, &part.as_ref().ok().filter(|part| part.rows > 0)?.dictionary)))
        .collect();
    let mut found = Vec::new();
    let mut note = |column: Option<&String>, subject, is_error, findings: Findings| {
        if findings.len() > 1 {
            found.push(Disagreement {
                data_set: Some(data_set.into()),
                column: column.cloned(),
                subject,
                is_error,
                findings,
            });
        }
    };
    if parts.iter().any(|(_, part)| part.columns.is_empty()) {
        note(None, Subject::Names, true, grouped(parts.iter().map(|&(site, part)| (site, layout(part)))));
        return found;
    }
    note(None, Subject::Person, false, grouped(parts.iter().map(|&(site, part)| (site, person(part)))));

    let mut columns = BTreeMap::<String, ColumnParts>::new();
    for &(site, part) in &parts {
        for column in &part.columns {
            columns.entry(folded(&column.name)).or_default().insert(site, column);
        }
    }
    for (name, column) in &columns {
        if column.len() < parts.len() {
            let finding = |site| column.get(site).map_or("missing", |entry| contents(entry.kind)).to_owned();
            note(Some(name), Subject::Names, true, grouped(parts.iter().map(|&(site, _)| (site, finding(site)))));
        } else {
            let known = || column.iter().filter(|(_, entry)| entry.kind != ColumnType::Unknown);
            let families: BTreeSet<_> = known().map(|(_, entry)| family(entry.kind)).collect();
            let findings = grouped(known().map(|(&site, entry)| (site, contents(entry.kind).into())));
            note(Some(name), Subject::Types, families.len() > 1, findings);
        }
        note(Some(name), Subject::Categories, false, categories(column));
        let units = column.iter().filter_map(|(&site, entry)| Some((site, format!("in {:?}", entry.unit.as_ref()?))));
        note(Some(name), Subject::Units, false, grouped(units));
    }
    found
}

pub(super) fn grouped<'a>(by_site: impl Iterator<Item = (&'a str, String)>) -> Findings {
    let mut findings = Findings::new();
    for (site, finding) in by_site {
        findings.entry(finding).or_default().push(site.into());
    }
    findings
}

fn layout(part: &DataDictionary) -> String {
    format!("{} columns and {} header", part.width, if part.columns.is_empty() { "no" } else { "a" })
}

fn person(part: &DataDictionary) -> String {
    match part.person.as_ref().map(|person| &person.column) {
        None => "no `person`".into(),
        Some(None) => "a hidden `person`".into(),
        Some(Some(column)) => format!("`person` is {:?}", folded(column)),
    }
}

/// What the cells of a type are called.
fn contents(kind: ColumnType) -> &'static str {
    match kind.noun() {
        "number" => "numbers",
        "boolean" => "booleans",
        "date" => "dates",
        "duration" => "durations",
        "category" => "categories",
        noun => noun,
    }
}

/// The types of one family mean the same when the sites' parts are stacked.
fn family(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::Date | ColumnType::Duration => kind.noun(),
        _ if kind.holds_text() => "text",
        _ => "number",
    }
}

/// What each site lacks of the categories that the others list. A site that lists none says nothing of them.
fn categories(column: &ColumnParts) -> Findings {
    let all: BTreeSet<&String> = column.values().flat_map(|entry| &entry.categories).collect();
    let finding = |entry: &ColumnEntry| {
        let own = BTreeSet::from_iter(&entry.categories);
        let lacking: Vec<_> = all.difference(&own).collect();
        let shown = Vec::from_iter(lacking.iter().take(CATEGORIES_SHOWN).map(|it| format!("{it:?}"))).join(", ");
        match lacking.len() {
            0 => "all categories".into(),
            1..=CATEGORIES_SHOWN => format!("no {shown}"),
            count => format!("no {shown} and {} more", count - CATEGORIES_SHOWN),
        }
    };
    grouped(
        column.iter().filter(|(_, entry)| !entry.categories.is_empty()).map(|(&site, entry)| (site, finding(entry))),
    )
}
