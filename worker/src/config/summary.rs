//! Who can get what from a site, in one sentence for its steward.

use fedra_common::policy::Release;

use super::{Config, Data};

impl Config {
    /// Says who can get what. Without `has_certificates`, a caller is whoever it says it is.
    pub fn access_summary(&self, has_certificates: bool) -> String {
        let (what, trusted) = (self.what_leaves(), listed(&self.trusted, "and"));
        let who = match self.allow.0.as_deref() {
            _ if !has_certificates => "Anyone who can connect".into(),
            Some([]) => return "Nobody can get anything: `allow` names no coordinator.".into(),
            Some(names) => format!("Analysts at the coordinator {}", listed(names, "or")),
            None => "Analysts at any coordinator of the federation".into(),
        };
        let approved = format!("{who} can get {what}, but only by a script that the steward has approved for them");
        if !self.require_approval {
            format!("{who} can get {what} by any script, and so can work out single records.")
        } else if self.trusted.is_empty() {
            format!("{approved}.")
        } else if has_certificates {
            format!("{approved}, except that {trusted} may run any script, and so can work out single records.")
        } else {
            format!("{approved}, except that whoever claims to be {} may run any.", listed(&self.trusted, "or"))
        }
    }

    fn what_leaves(&self) -> String {
        let policies = match &self.data {
            Data::Folder(policy) if policy.release == Release::Rows => return "every row".into(),
            Data::Folder(policy) => vec![(*policy, false)],
            Data::Named(data_sets) => data_sets.values().map(|it| (it.policy, it.person.is_some())).collect(),
        };
        let protected: Vec<_> = policies.iter().filter(|(policy, _)| policy.release == Release::Aggregates).collect();
        let mut kinds = Vec::new();
        if let Some(least) = protected.iter().map(|(policy, _)| policy.min_rows).min() {
            let unit = if protected.iter().all(|(_, has_person)| *has_person) { "people" } else { "rows" };
            kinds.push(match &self.cohort {
                Some(cohort) => format!("totals over {} of at least {least} {unit} in all", cohort.names()),
                None => format!("aggregates of at least {least} {unit}"),
            });
        }
        if protected.iter().any(|(policy, _)| policy.single_values) {
            kinds.push("single values such as extremes".into());
        }
        if protected.iter().any(|(policy, _)| policy.model_updates) {
            kinds.push("model updates".into());
        }
        let open = self.data_sets().filter(|(_, it)| it.policy.release == Release::Rows);
        let open: Vec<String> = open.map(|(name, _)| name.clone()).collect();
        if !open.is_empty() {
            kinds.push(format!("every row of {}", listed(&open, "and")));
        }
        if kinds.is_empty() { "nothing".into() } else { joined(kinds, "and") }
    }
}

fn listed(names: &[String], conjunction: &str) -> String {
    joined(names.iter().map(|name| format!("{name:?}")).collect(), conjunction)
}

fn joined(mut items: Vec<String>, conjunction: &str) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) }
}
