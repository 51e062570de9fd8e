//! Where the sites' columns disagree. As in a script, order, case and outer spaces do not matter.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::Result;
use fedra_common::protocol::udf::Opened;
use fedra_common::text::folded;

use super::holds_text;

pub struct Disagreement {
    pub data_set: String,
    /// None if it concerns the header or the number of columns.
    pub column: Option<String>,
    /// Each finding, such as "missing", with the sites that it holds at.
    pub findings: BTreeMap<String, Vec<String>>,
}

pub fn columns(data_set: &str, parts: &BTreeMap<&str, Result<Opened>>) -> Vec<Disagreement> {
    // A site with no rows takes no part in a script either.
    let parts: Vec<(&str, &Opened)> = parts
        .iter()
        .filter_map(|(&site, part)| Some((site, part.as_ref().ok().filter(|part| part.shape.rows > 0)?)))
        .collect();
    let compare = |column: Option<&str>, finding: &dyn Fn(usize) -> String| {
        let mut findings = BTreeMap::<String, Vec<String>>::new();
        for (position, (site, _)) in parts.iter().enumerate() {
            findings.entry(finding(position)).or_default().push(site.to_string());
        }
        (findings.len() > 1).then(|| Disagreement {
            data_set: data_set.into(),
            column: column.map(Into::into),
            findings,
        })
    };

    if parts.iter().any(|(_, part)| part.column_names.is_empty()) {
        let layout = |position: usize| {
            let Opened { column_names, shape, .. } = parts[position].1;
            format!("{} columns and {} header", shape.cols, if column_names.is_empty() { "no" } else { "a" })
        };
        return compare(None, &layout).into_iter().collect();
    }
    let kinds: Vec<BTreeMap<String, &str>> = parts.iter().map(|(_, part)| kinds(part)).collect();
    let names: BTreeSet<&String> = kinds.iter().flat_map(BTreeMap::keys).collect();
    let kind = |name: &str, position: usize| kinds[position].get(name).copied().unwrap_or("missing").to_owned();
    names.into_iter().filter_map(|name| compare(Some(name), &|position| kind(name, position))).collect()
}

fn kinds(part: &Opened) -> BTreeMap<String, &'static str> {
    let kind = |column| if holds_text(part, column) { "text" } else { "numbers" };
    part.column_names.iter().enumerate().map(|(column, name)| (folded(name), kind(column))).collect()
}
