//! The report for people.

use std::collections::{HashMap, HashSet};
use std::fmt;

use fedra_common::Error;
use fedra_common::data::frame::{ColumnType, date, spelling};
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary, Description};
use fedra_common::table::{self, Table};
use fedra_common::text::folded;
use fedra_coordinator::{Disagreement, Inventory, Parts, SiteListing, Survey};
use time::OffsetDateTime;

/// The most column names or categories in a line, and the most disagreements. The JSON has them all.
const MAX_LISTED: usize = 40;

/// The most lines in the dictionary of one data set.
const MAX_ENTRIES: usize = 500;

pub struct Report<'a>(pub &'a Inventory);

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sites = Table::new(["site", "address", "status", "round trip", "version", "certificate expires"]);
        for (name, SiteListing { address, survey }) in &self.0.sites {
            let facts = survey.as_ref().map_or_else(|_| vec!["FAILED".into()], facts);
            let cells = [name.clone(), address.clone().unwrap_or("dials out".into())].into_iter().chain(facts);
            sites.push(cells.map(|cell| escaped(&cell)));
        }
        write!(out, "sites\n{sites}")?;
        for (name, site) in &self.0.sites {
            failure(out, name, site.survey.as_ref().err())?;
        }
        cohort(out, self.0)?;
        for (name, parts) in self.0.data_sets() {
            data_set(out, name, &parts)?;
        }
        let disagreements = self.0.disagreements();
        if !disagreements.is_empty() {
            // Those that stop a script come first, so that the limit does not hide them.
            let (errors, others): (Vec<_>, Vec<_>) = disagreements.iter().partition(|it| it.is_error);
            let lines = [errors, others].concat().into_iter().map(disagreement);
            writeln!(out, "\ndisagreements\n  {}", listed(lines, "\n  "))?;
        }
        Ok(())
    }
}

fn facts(Survey { round_trip, version, certificate, .. }: &Survey<Description>) -> Vec<String> {
    let expiry = certificate.as_ref().map_or("plain text".into(), |certificate| {
        let days = (certificate.expires - OffsetDateTime::now_utc()).whole_days();
        format!("{} (in {days} days)", fedra_identity::date(certificate.expires))
    });
    vec!["ok".into(), table::seconds(round_trip.as_secs_f64()), version.clone(), expiry]
}

fn cohort(out: &mut fmt::Formatter<'_>, inventory: &Inventory) -> fmt::Result {
    let (members, mut table) = (inventory.cohort(), Table::new(["site", "member", "key"]));
    if members.is_empty() {
        return Ok(());
    }
    for (site, cohort) in members {
        let key = cohort.members.get(&cohort.name).map_or("", String::as_str);
        table.push([site, &cohort.name, key].map(escaped));
    }
    write!(out, "\ncohort, whose aggregates leave masked, with `min_rows` on the people at all its sites\n{table}")
}

fn data_set(out: &mut fmt::Formatter<'_>, name: &str, parts: &Parts) -> fmt::Result {
    let mut table = Table::new(["site", "rows", "policy", "columns"]);
    for (&site, part) in parts {
        let cells = match part {
            Ok(Description { rows, dictionary }) => {
                vec![site.into(), rows.to_string(), policy(dictionary.policy), columns(dictionary)]
            }
            Err(_) => vec![site.into(), "FAILED".into()],
        };
        table.push(cells.iter().map(|cell| escaped(cell)));
    }
    write!(out, "\ndata set {}\n{table}", escaped(name))?;
    for (site, part) in parts {
        failure(out, site, part.as_ref().err())?;
    }
    published(out, parts)
}

fn failure(out: &mut fmt::Formatter<'_>, site: &str, error: Option<&Error>) -> fmt::Result {
    let Some(Error { message, help, .. }) = error else { return Ok(()) };
    writeln!(out, "\n  {}: {}", escaped(site), escaped(message))?;
    if let Some(help) = help {
        writeln!(out, "    help: {}", escaped(help))?;
    }
    Ok(())
}

fn policy(policy: Policy) -> String {
    let mut rules = vec![if policy.release == Release::Rows { "rows" } else { "aggregates" }.to_owned()];
    if policy.release == Release::Aggregates {
        rules.push(format!("min_rows {}", policy.min_rows));
        if !policy.single_values {
            rules.push("no single values".into());
        }
        if !policy.model_updates {
            rules.push("no model updates".into());
        }
    }
    rules.join(", ")
}

/// The visible columns, each with its type unless that is number.
fn columns(part: &DataDictionary) -> String {
    let marked = |column: &ColumnEntry| match column.kind.noun() {
        "number" => column.name.clone(),
        noun => format!("{} ({noun})", column.name),
    };
    match part.columns.as_slice() {
        [] => format!("{}, with no header", part.width),
        columns => format!("{}: {}", part.width, listed(columns.iter().map(marked), ", ")),
    }
}

/// A line for each column of which some steward says more than its type, with what all of them say.
fn published(out: &mut fmt::Formatter<'_>, parts: &Parts) -> fmt::Result {
    let (mut lines, mut positions) = (Vec::<(&str, Vec<String>)>::new(), HashMap::new());
    for part in parts.values().filter_map(|part| Some(&part.as_ref().ok()?.dictionary)) {
        for column in &part.columns {
            let at = *positions.entry(folded(&column.name)).or_insert(lines.len());
            if at == lines.len() {
                lines.push((&column.name, Vec::new()));
            }
            lines[at].1.extend(remarks(column, part));
        }
    }
    lines.retain(|(_, remarks)| !remarks.is_empty());
    if lines.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(["column", "published"]);
    for (name, remarks) in lines.iter().take(MAX_ENTRIES) {
        let mut seen = HashSet::new();
        let distinct: Vec<String> = remarks.iter().filter(|remark| seen.insert(*remark)).cloned().collect();
        table.push([escaped(name), escaped(&listed(distinct.into_iter(), ", "))]);
    }
    if lines.len() > MAX_ENTRIES {
        table.push([format!("and {} more", lines.len() - MAX_ENTRIES)]);
    }
    write!(out, "\n{table}")
}

fn remarks(column: &ColumnEntry, part: &DataDictionary) -> Vec<String> {
    let mut remarks = Vec::from_iter(column.description.clone());
    if let Some(person) = part.person.as_ref().filter(|person| person.column.as_ref() == Some(&column.name)) {
        remarks.push("the person".into());
        remarks.extend(person.has_one_row.map(|one| if one { "one row each" } else { "several rows each" }.into()));
    }
    remarks.extend(column.unit.as_ref().map(|unit| format!("in {unit}")));
    let end = if column.kind == ColumnType::Date { date::format } else { spelling };
    remarks.extend(column.range.map(|[low, high]| format!("from {} to {}", end(low), end(high))));
    let category =
        |category: &String| if column.kind.holds_text() { format!("\"{category}\"") } else { category.clone() };
    remarks.extend(column.categories.iter().map(category));
    remarks
}

fn disagreement(Disagreement { data_set, column, findings, .. }: &Disagreement) -> String {
    let column = column.as_ref().map(|column| format!(", column {column:?}")).unwrap_or_default();
    let findings: Vec<_> =
        findings.iter().map(|(finding, sites)| format!("{finding} at {}", sites.join(", "))).collect();
    escaped(&format!("{}{column}: {}", data_set.as_deref().unwrap_or("`cohort`"), findings.join("; ")))
}

fn listed(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let rest = (items.len() > MAX_LISTED).then(|| format!("and {} more", items.len() - MAX_LISTED));
    items.take(MAX_LISTED).chain(rest).collect::<Vec<_>>().join(separator)
}

/// Escapes a site's text, so that it cannot control the terminal or pose as a line of the report.
pub fn escaped(text: &str) -> String {
    const HARMLESS: [char; 3] = ['"', '\'', '\\'];
    let escape = |piece: &str| {
        let body = piece.trim_end_matches(HARMLESS);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(HARMLESS).map(escape).collect()
}
