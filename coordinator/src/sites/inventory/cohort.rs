//! Where the members of a cohort differ: in whom they list, or in how they release a data set.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::policy::{Policy, Release};

use super::disagreement::{Findings, grouped};
use super::{Disagreement, Inventory, Parts, Subject};
use crate::sites::StatedCohort;

/// What each site that names a cohort says of it, by the site's name in the federation.
pub type Members<'a> = BTreeMap<&'a str, &'a StatedCohort>;

fn disagreement(data_set: Option<&str>, is_error: bool, findings: Findings) -> Disagreement {
    Disagreement { data_set: data_set.map(Into::into), column: None, subject: Subject::Cohort, is_error, findings }
}

/// One disagreement for each listed name that not all members list with one key, or that no site answers to.
pub fn of_lists(inventory: &Inventory, members: &Members) -> Vec<Disagreement> {
    // A site that is down may be the missing member, and has its own error.
    let have_all_answered = inventory.sites.values().all(|site| site.survey.is_ok());
    let mut found = Vec::new();
    for name in BTreeSet::from_iter(members.values().flat_map(|cohort| cohort.members.keys())) {
        let listing = |cohort: &StatedCohort| match cohort.members.get(name) {
            Some(key) => format!("{name:?} has the key {key}"),
            None => format!("{name:?} is not listed"),
        };
        let mut findings = grouped(members.iter().map(|(&site, cohort)| (site, listing(cohort))));
        if have_all_answered && members.values().all(|cohort| cohort.name != *name) {
            let listers = members.iter().filter(|(_, cohort)| cohort.members.contains_key(name));
            let finding = match inventory.sites.contains_key(name) {
                true => format!("{name:?}, which names no `cohort`, is listed"),
                false => format!("{name:?}, which is not in this federation, is listed"),
            };
            findings = grouped(listers.map(|(&site, _)| (site, finding.clone())));
        } else if findings.len() == 1 {
            continue;
        }
        found.push(disagreement(None, true, findings));
    }
    found
}

/// A data set that one member masks must be masked by all. Their highest threshold then holds.
pub fn of_data_set(members: &Members, name: &str, parts: &Parts) -> Option<Disagreement> {
    let policy = |site: &str| -> Option<Policy> { Some(parts.get(site)?.as_ref().ok()?.dictionary.policy) };
    let is_masked = |site: &&str| policy(site).is_some_and(|policy| policy.release == Release::Aggregates);
    let sites = Vec::from_iter(members.keys().copied().filter(|site| parts.get(site).is_none_or(|part| part.is_ok())));
    let finding = |site: &str| match policy(site) {
        None => "missing".to_owned(),
        Some(policy) if policy.release == Release::Rows => "released as rows".into(),
        Some(policy) => format!("masked, with min_rows {}", policy.min_rows),
    };
    let findings = grouped(sites.iter().map(|&site| (site, finding(site))));
    (findings.len() > 1 && sites.iter().any(is_masked))
        .then(|| disagreement(Some(name), !sites.iter().all(is_masked), findings))
}
