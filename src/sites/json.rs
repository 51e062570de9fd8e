//! The report for programs.

use fedra_common::protocol::udf::Opened;
use fedra_common::{Error, Result};
use fedra_coordinator::Survey;
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;

use super::{Report, holds_text, release_name};

/// The version of the JSON, which rises when a field changes its meaning or goes away.
const VERSION: u32 = 1;

impl Report<'_> {
    pub(super) fn json(&self) -> Value {
        let sites = self.inventory.surveys.iter().map(|(&name, survey)| {
            let mut site = described(name, survey, site);
            site["address"] = self.federation.members[name].address.clone().into();
            site
        });
        let disagreements = self
            .inventory
            .disagreements
            .iter()
            .map(|it| json!({"data_set": it.data_set, "column": it.column, "sites": it.findings}));
        json!({"version": VERSION, "sites": Value::from_iter(sites), "disagreements": Value::from_iter(disagreements)})
    }
}

fn described<T>(name: &str, outcome: &Result<T>, describe: fn(&T) -> Value) -> Value {
    let failure = |Error { message, help, .. }: &Error| json!({"error": {"message": message, "help": help}});
    let mut value = outcome.as_ref().map_or_else(failure, describe);
    (value["name"], value["ok"]) = (name.into(), outcome.is_ok().into());
    value
}

fn site(Survey { round_trip, version, peer, data_sets }: &Survey) -> Value {
    json!({
        "round_trip_seconds": round_trip.as_secs_f64(),
        "fedra_version": version,
        "certificate": peer.as_ref().map(|it| json!({"name": it.name, "expires": it.expires.format(&Rfc3339).ok()})),
        "data_sets": Value::from_iter(data_sets.iter().map(|(name, part)| described(name, part, data_set))),
    })
}

fn data_set(part: &Opened) -> Value {
    let texts = part.column_names.iter().enumerate().filter(|&(column, _)| holds_text(part, column));
    json!({
        "rows": part.shape.rows,
        "columns": part.shape.cols,
        "column_names": part.column_names,
        "text_columns": Value::from_iter(texts.map(|(_, name)| name.as_str())),
        "policy": {
            "release": release_name(part.policy.release),
            "min_rows": part.policy.min_rows,
            "single_values": part.policy.single_values,
            "model_updates": part.policy.model_updates,
        },
    })
}
