//! The report for people.

use std::fmt;

use fedra_common::Error;
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::udf::Opened;
use fedra_common::table::{self, Table};
use fedra_coordinator::{Disagreement, Survey};
use fedra_identity::date;
use time::OffsetDateTime;

use super::{Report, holds_text, release_name};

/// The most column names in a line, and the most disagreements. The JSON has them all.
const MAX_LISTED: usize = 40;

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sites = Table::new(["site", "address", "status", "round trip", "version", "certificate expires"]);
        for (&name, survey) in &self.inventory.surveys {
            let facts = survey.as_ref().map_or_else(|_| vec!["FAILED".into()], facts);
            let cells = [name.into(), self.federation.members[name].address.clone().unwrap_or("dials out".into())]
                .into_iter()
                .chain(facts);
            sites.push(cells.map(|cell| escaped(&cell)));
        }
        write!(out, "sites\n{sites}")?;
        for (site, survey) in &self.inventory.surveys {
            failure(out, site, survey.as_ref().err())?;
        }

        for (name, parts) in &self.inventory.data_sets {
            let mut table = Table::new(["site", "rows", "policy", "columns"]);
            for (&site, part) in parts {
                let cells = part.as_ref().map_or_else(
                    |_| vec![site.into(), "FAILED".into()],
                    |part| vec![site.into(), part.shape.rows.to_string(), policy(part.policy), columns(part)],
                );
                table.push(cells.iter().map(|cell| escaped(cell)));
            }
            write!(out, "\ndata set {}\n{table}", escaped(name))?;
            for (site, part) in parts {
                failure(out, site, part.as_ref().err())?;
            }
        }

        if !self.inventory.disagreements.is_empty() {
            writeln!(
                out,
                "\ndisagreements\n  {}",
                listed(self.inventory.disagreements.iter().map(disagreement), "\n  ")
            )?;
        }
        Ok(())
    }
}

fn facts(Survey { round_trip, version, peer, .. }: &Survey) -> Vec<String> {
    let expiry = peer.as_ref().map_or("plain text".into(), |peer| {
        format!("{} (in {} days)", date(peer.expires), (peer.expires - OffsetDateTime::now_utc()).whole_days())
    });
    vec!["ok".into(), table::seconds(round_trip.as_secs_f64()), version.clone(), expiry]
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
    let mut rules = vec![release_name(policy.release).to_owned()];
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

fn columns(part: &Opened) -> String {
    let marked = |(column, name)| format!("{name}{}", if holds_text(part, column) { " (text)" } else { "" });
    match part.column_names.as_slice() {
        [] => format!("{}, with no header", part.shape.cols),
        names => format!("{}: {}", part.shape.cols, listed(names.iter().enumerate().map(marked), ", ")),
    }
}

fn disagreement(Disagreement { data_set, column, findings }: &Disagreement) -> String {
    let column = column.as_ref().map(|column| format!(", column {column:?}")).unwrap_or_default();
    let findings: Vec<_> =
        findings.iter().map(|(finding, sites)| format!("{finding} at {}", sites.join(", "))).collect();
    escaped(&format!("{data_set}{column}: {}", findings.join("; ")))
}

fn listed(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let rest = (items.len() > MAX_LISTED).then(|| format!("and {} more", items.len() - MAX_LISTED));
    items.take(MAX_LISTED).chain(rest).collect::<Vec<_>>().join(separator)
}

/// Escapes a site's text, so that it cannot control the terminal or pose as a line of the report.
fn escaped(text: &str) -> String {
    const HARMLESS: [char; 3] = ['"', '\'', '\\'];
    let escape = |piece: &str| {
        let body = piece.trim_end_matches(HARMLESS);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(HARMLESS).map(escape).collect()
}
