//! What a whole federation has: its sites' surveys set side by side, and where their columns disagree.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::data::frame::ColumnType;
use fedra_common::protocol::udf::Opened;
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result};

use super::{Federation, Survey};

pub struct Inventory<'a> {
    /// Each site's survey, by its name.
    pub surveys: BTreeMap<&'a str, Result<Survey>>,
    /// For each data set's name, what each site that has it said.
    pub data_sets: BTreeMap<String, BTreeMap<&'a str, Result<Opened>>>,
    pub disagreements: Vec<Disagreement>,
}

/// A way in which the sites' parts of one data set differ.
pub struct Disagreement {
    pub data_set: String,
    /// None if the disagreement concerns the header or the number of columns.
    pub column: Option<String>,
    /// Each finding, such as "missing", with the sites that it holds at.
    pub findings: BTreeMap<String, Vec<String>>,
}

impl<'a> Inventory<'a> {
    /// Surveys every site.
    pub fn of(federation: &'a Federation) -> Result<Self> {
        let (surveys, mut data_sets) = (federation.survey()?, BTreeMap::<String, BTreeMap<_, _>>::new());
        for (&site, survey) in &surveys {
            for (name, opened) in survey.iter().flat_map(|survey| &survey.data_sets) {
                data_sets.entry(name.clone()).or_default().insert(site, opened.clone());
            }
        }
        let disagreements = data_sets.iter().flat_map(|(name, parts)| compare_columns(name, parts)).collect();
        Ok(Self { surveys, data_sets, disagreements })
    }

    /// Fails as a script over all of the federation's data would.
    pub fn verdict(&self) -> Result<()> {
        let failed: Vec<&Error> = self.surveys.values().filter_map(|survey| survey.as_ref().err()).collect();
        if !failed.is_empty() {
            let all_refuse = failed.iter().all(|error| error.kind == ErrorKind::Refused);
            let kind = if all_refuse { ErrorKind::Refused } else { ErrorKind::Unavailable };
            return Err(Error::new(kind, format!("{} of {} sites cannot be used", failed.len(), self.surveys.len())));
        }
        if let Some(fault) = self.data_sets.values().flat_map(BTreeMap::values).find_map(|part| part.as_ref().err()) {
            let kind = if fault.kind == ErrorKind::TooLarge { ErrorKind::Refused } else { fault.kind };
            return Err(Error::new(kind, "not every data set can be opened"));
        }
        if !self.disagreements.is_empty() {
            return Err(Error::invalid("the sites' columns disagree")
                .with_help("a script can name the columns that all sites share: `columns=list(...)`"));
        }
        Ok(())
    }
}

/// As in a script, the order of columns and the case and outer spaces of their names do not matter.
fn compare_columns(data_set: &str, parts: &BTreeMap<&str, Result<Opened>>) -> Vec<Disagreement> {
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
    let kind = |column| if part.column_types.get(column) == Some(&ColumnType::String) { "text" } else { "numbers" };
    part.column_names.iter().enumerate().map(|(column, name)| (folded(name), kind(column))).collect()
}
