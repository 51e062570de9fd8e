//! What a whole federation has: its sites' data dictionaries set side by side. It is plain data, so it is the same
//! whether it comes from the sites, from a coordinator daemon or from a file.

mod cohort;
mod disagreement;
mod json;

use std::collections::BTreeMap;

use fedra_common::protocol::dictionary::Description;
use fedra_common::{Error, ErrorKind, Result};
use futures_util::future::join_all;

pub use self::disagreement::{Disagreement, Subject};
use super::reactor::Reactor;
use super::{Federation, JobIdentity, Survey, local_user};

pub struct Inventory {
    pub sites: BTreeMap<String, SiteListing>,
}

pub struct SiteListing {
    /// None for a site that dials out.
    pub address: Option<String>,
    pub survey: Result<Survey<Description>>,
}

/// What each site that has a data set said of it, by the site's name.
pub type Parts<'a> = BTreeMap<&'a str, &'a Result<Description>>;

impl Inventory {
    /// Surveys every site, as the user of this process.
    pub fn of(federation: &Federation) -> Result<Self> {
        Ok(Reactor::start()?.block_on(Self::survey(federation, &local_user())))
    }

    /// Surveys all sites at once. One that fails does not hold up the others.
    pub async fn survey(federation: &Federation, analyst: &str) -> Self {
        let id = format!("sites-{:08x}", rand::random::<u32>());
        let visits = federation.members.iter().map(async |(name, member)| {
            let survey = federation.describe_site(JobIdentity { id: &id, analyst }, name, member).await;
            (name.clone(), SiteListing { address: member.address.clone(), survey })
        });
        Self { sites: join_all(visits).await.into_iter().collect() }
    }

    /// The parts of each data set, by its name.
    pub fn data_sets(&self) -> BTreeMap<&str, Parts<'_>> {
        let mut data_sets = BTreeMap::<&str, Parts>::new();
        for (site, listing) in &self.sites {
            for (name, part) in listing.survey.iter().flat_map(|survey| &survey.data_sets) {
                data_sets.entry(name).or_default().insert(site, part);
            }
        }
        data_sets
    }

    pub fn disagreements(&self) -> Vec<Disagreement> {
        let members = self.cohort();
        let mut found = cohort::of_lists(self, &members);
        for (name, parts) in self.data_sets() {
            found.extend(cohort::of_data_set(&members, name, &parts));
            found.extend(disagreement::find(name, &parts));
        }
        found
    }

    /// The sites that name a cohort.
    pub fn cohort(&self) -> cohort::Members<'_> {
        let sites = self.sites.iter();
        sites.filter_map(|(site, it)| Some((site.as_str(), it.survey.as_ref().ok()?.cohort.as_ref()?))).collect()
    }

    /// Fails as a script over all of the federation's data would.
    pub fn verdict(&self) -> Result<()> {
        let failed: Vec<&Error> = self.sites.values().filter_map(|site| site.survey.as_ref().err()).collect();
        if !failed.is_empty() {
            let all_refuse = failed.iter().all(|error| error.kind == ErrorKind::Refused);
            let kind = if all_refuse { ErrorKind::Refused } else { ErrorKind::Unavailable };
            return Err(Error::new(kind, format!("{} of {} sites cannot be used", failed.len(), self.sites.len())));
        }
        if let Some(fault) = self.data_sets().values().flat_map(BTreeMap::values).find_map(|part| part.as_ref().err()) {
            let kind = if fault.kind == ErrorKind::TooLarge { ErrorKind::Refused } else { fault.kind };
            return Err(Error::new(kind, "not every data set can be opened"));
        }
        let errors = Vec::from_iter(self.disagreements().into_iter().filter(|disagreement| disagreement.is_error));
        if errors.iter().any(|error| matches!(error.subject, Subject::Cohort)) {
            return Err(Error::new(ErrorKind::Refused, "the cohort's sites disagree").with_help(
                "each needs the same `cohort`, which `fedra pki cohort` prints, and the same data sets to mask",
            ));
        }
        if !errors.is_empty() {
            return Err(Error::invalid("the sites' columns disagree")
                .with_help("a script can name the columns that all sites share: `columns=list(...)`"));
        }
        Ok(())
    }
}
