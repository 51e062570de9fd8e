//! Finds the cohort among a job's sites, and carries the messages by which its members agree their keys.

use std::collections::BTreeMap;

use fedra_common::protocol::sums::Introduction;
use fedra_common::protocol::udf::Request;
use fedra_common::{Error, ErrorKind, Result};
use fedra_masking::Member;
use fedra_planner::{CohortMember, SiteId, SiteProfile};

use super::Exchange;

#[derive(Default)]
pub struct CohortKeys {
    /// What each site that is in a cohort has said of itself, with the introduction of its current session.
    introduced: BTreeMap<SiteId, (Member, Introduction)>,
    /// The members in the order of their names, once the job has a session with each and they agree.
    members: Vec<SiteId>,
    /// Whether every member's current session has been sent the roster of them all.
    has_roster: bool,
    /// The group key, as the first member has sealed it for each other that has not been sent it yet.
    sealed: BTreeMap<SiteId, Vec<u8>>,
}

impl CohortKeys {
    /// Takes in the introduction of a site's first session.
    pub fn add(&mut self, site: SiteId, introduction: &Introduction) -> Result<CohortMember> {
        let member = Member::read(introduction)?;
        let place = member.cohort.members().keys().take_while(|name| **name != member.name).count();
        let profile = CohortMember { place, min_rows: member.min_rows };
        self.introduced.insert(site, (member, introduction.clone()));
        self.members = self.find_members(|_| String::new()).unwrap_or_default();
        Ok(profile)
    }

    /// Notes the introduction that a site has now. After a restart it is another, and all members need new keys.
    pub(super) fn update(&mut self, site: SiteId, current: Option<&Introduction>) {
        if let Some(((_, known), current)) = self.introduced.get_mut(&site).zip(current)
            && known != current
        {
            *known = current.clone();
            self.forget();
        }
    }

    /// The members in the order of their names, or why the job's sites make no whole cohort.
    pub fn members(&self, sites: &[SiteProfile]) -> Result<Vec<SiteId>> {
        if self.members.is_empty() {
            self.find_members(|site| sites[site].name.clone())
        } else {
            Ok(self.members.clone())
        }
    }

    fn find_members(&self, name_of: impl Fn(SiteId) -> String) -> Result<Vec<SiteId>> {
        let Some((&first, (Member { cohort, .. }, _))) = self.introduced.first_key_value() else {
            return Ok(Vec::new());
        };
        let refusal = |reason: String, help: &str| {
            SiteProfile::attribute_to(&name_of(first), Error::new(ErrorKind::Refused, reason).with_help(help))
        };
        if let Some((&other, _)) = self.introduced.iter().find(|(_, (member, _))| member.cohort != *cohort) {
            let reason = format!("site {} states another `cohort`", name_of(other));
            return Err(refusal(reason, "`fedra sites` shows where they disagree"));
        }
        let find = |name: &String| {
            let found = self.introduced.iter().find(|(_, (member, _))| member.name == *name);
            found.map(|(&site, _)| site).ok_or_else(|| {
                let reason = format!(
                    "it sums only together with its whole `cohort` ({}), and {name:?} is left out here or names no cohort",
                    cohort.names()
                );
                refusal(reason, WHOLE_COHORT)
            })
        };
        cohort.members().keys().map(find).collect()
    }

    /// The members that must be sent a roster before the next sum, if any.
    pub fn lacking_keys(&self) -> &[SiteId] {
        if self.has_roster { &[] } else { &self.members }
    }

    /// The highest threshold of any member.
    pub(super) fn count_to(&self) -> u32 {
        self.introduced.values().map(|(member, _)| member.min_rows).max().unwrap_or(0)
    }

    /// Adds to a round's requests what their sites still need for their keys. A roster goes to all members at once.
    pub(super) fn attach(&mut self, requests: &mut BTreeMap<SiteId, Request>) {
        let lacking = self.lacking_keys();
        if !lacking.is_empty() && lacking.iter().all(|site| requests.contains_key(site)) {
            let roster = Vec::from_iter(lacking.iter().map(|site| self.introduced[site].1.clone()));
            for (_, request) in requests.iter_mut().filter(|(site, _)| lacking.contains(site)) {
                request.masking.roster = roster.clone();
            }
            self.has_roster = true;
        }
        for (site, request) in requests {
            request.masking.sealed_key = self.sealed.remove(site).unwrap_or_default();
        }
    }

    /// Keeps the group key from the first member's reply to a roster.
    pub(super) fn collect(&mut self, site: SiteId, exchange: &mut Exchange) {
        if let (Some((&first, others)), Ok(reply)) = (self.members.split_first(), &mut exchange.reply)
            && site == first
        {
            self.sealed.extend(others.iter().copied().zip(std::mem::take(&mut reply.sealed_keys)));
        }
    }

    /// Has the members agree their keys again, because one of them may have missed a part of that.
    pub(super) fn forget(&mut self) {
        self.has_roster = false;
        self.sealed.clear();
    }
}

/// The remedy for a script that asks only some sites of a cohort.
pub const WHOLE_COHORT: &str =
    "use every site of the cohort, in one call of `federated`; for a figure of each site, group by `siteIndicator(X)`";
