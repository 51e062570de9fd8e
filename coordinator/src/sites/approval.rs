//! Asks the stewards of all the sites that a script may need to approve it, and tells the analyst where each stands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fedra_common::protocol::udf::Opened;
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result};
use fedra_dml::FederatedCall;
use fedra_net::Backoff;
use fedra_planner::SiteProfile;
use fedra_proto::unapproved::Status;
use fedra_proto::{OtherSite, Outline};
use futures_util::future::join_all;

use super::lineage::ByteBudget;
use super::link::{Connection, Link};
use super::reactor::Reactor;
use super::study::{SiteContext, Study, StudyBuilder};
use super::{JobEnv, Member, Survey};

/// The bounds on the delay between two polls of the sites that have not approved.
const FIRST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY: Duration = Duration::from_secs(15);

/// How many digits of a study's hash are shown, which is enough for a steward's commands.
const HASH_DIGITS: usize = 12;

/// Where a study stands at one site.
#[derive(Clone, PartialEq)]
enum ApprovalStatus {
    /// The script opens nothing there.
    NotNeeded,
    Exempt,
    Approved,
    /// The site has been sent the study, and refuses the job with this error until its steward decides.
    Waiting(Error),
    /// The site refuses for good, so asking again will not help.
    Refused(Error),
    Unreachable(Error),
}

/// The questions to the sites about one study, and their latest answers.
struct ApprovalPoll<'a, 'e> {
    env: JobEnv<'e>,
    /// What the script's calls of `federated` may open.
    federated_calls: &'a BTreeSet<FederatedCall>,
    study: Arc<Study>,
    /// The sites that the job is known to need, whatever its script seems to say.
    needed: &'a [String],
    statuses: BTreeMap<String, ApprovalStatus>,
    /// The shapes of the data sets that the script may open, by site. They are asked for once a site needs the study.
    surveys: Option<BTreeMap<String, Survey>>,
}

/// Polls the sites once, for a job that needs a site which has not approved it. `admitted` has the sites that the job
/// has a session with, each with whether it needed approval. Gives the refusal that ends the job.
pub(super) fn ask(
    env: JobEnv,
    builder: &StudyBuilder,
    study: Arc<Study>,
    reactor: &mut Reactor,
    admitted: BTreeMap<String, bool>,
    needed: &[String],
) -> Error {
    let statuses =
        admitted.into_iter().map(|(name, needs_approval)| (name, ApprovalStatus::admitted(needs_approval))).collect();
    let mut poll =
        ApprovalPoll { env, federated_calls: &builder.federated_calls, study, needed, statuses, surveys: None };
    if let Err(error) = poll.ask_all(reactor) {
        return error;
    }
    poll.report();
    let blocker = needed.iter().find_map(|name| Some(attributed(name, poll.statuses.get(name)?.blocker()?)));
    match (poll.refusal(), blocker) {
        (Some(refusal), _) => refusal,
        (None, Some(waiting)) if waiting.kind == ErrorKind::Refused => {
            waiting.with_help("run it again once it is approved, or add `--wait` to wait for that")
        }
        (None, Some(unreachable)) => unreachable,
        (None, None) => {
            Error::new(ErrorKind::Refused, "the last approval came just after the job began").with_help("run it again")
        }
    }
}

/// Returns once every site that the script may need has approved it. Fails as soon as one has refused it for good.
pub fn wait(env: JobEnv, builder: &StudyBuilder) -> Result<()> {
    let study = Arc::new(builder.build(env.folder)?);
    let (mut poll, mut reactor) = (
        ApprovalPoll {
            env,
            federated_calls: &builder.federated_calls,
            study,
            needed: &[],
            statuses: BTreeMap::new(),
            surveys: None,
        },
        Reactor::start()?,
    );
    let (mut backoff, mut reported) = (Backoff::exponential(FIRST_DELAY, LONGEST_DELAY), None);
    loop {
        poll.ask_all(&mut reactor)?;
        let (refusal, is_blocked) = (poll.refusal(), poll.statuses.values().any(|it| it.blocker().is_some()));
        if (is_blocked || reported.is_some()) && reported.as_ref() != Some(&poll.statuses) {
            poll.report();
            reported = Some(poll.statuses.clone());
        }
        match refusal {
            Some(refusal) => return Err(refusal),
            None if !is_blocked => return Ok(()),
            None => reactor.block_on_with_ticks(backoff.wait(), || env.cancel.check())?,
        }
    }
}

impl ApprovalPoll<'_, '_> {
    /// Asks the sites that may yet change their answer, all at once.
    fn ask_all(&mut self, reactor: &mut Reactor) -> Result<()> {
        let (mut sites, cancel) = (self.candidates()?, self.env.cancel);
        sites.retain(|name, _| self.statuses.get(name).is_none_or(|status| status.blocker().is_some()));
        loop {
            let asking = join_all(sites.iter().map(|(name, member)| self.ask_one(name, member)));
            let statuses = reactor.block_on_with_ticks(asking, || cancel.check())?;
            for (name, status) in Vec::from_iter(sites.keys().cloned()).into_iter().zip(statuses) {
                if let Some(status) = status {
                    sites.remove(&name);
                    self.statuses.insert(name, status);
                }
            }
            if sites.is_empty() {
                return Ok(());
            }
            let candidates = self.candidates()?;
            self.surveys = Some(reactor.block_on_with_ticks(self.survey(&candidates), || cancel.check())?);
        }
    }

    /// Asks these sites for the shapes of their data sets. A site that does not answer is left out.
    async fn survey(&self, sites: &BTreeMap<String, Member>) -> BTreeMap<String, Survey> {
        let visits = sites.iter().map(async |(name, member)| {
            let is_wanted = |data_set: &str| self.may_open(name, data_set);
            Some((
                name.clone(),
                self.env.federation.survey_site(self.env.identity, name, member, is_wanted).await.ok()?,
            ))
        });
        join_all(visits).await.into_iter().flatten().collect()
    }

    /// What `site` is told of the other sites, so that its steward can rehearse the script.
    fn site_context(&self, site: &str) -> SiteContext {
        let (members, survey) = (&self.env.federation.members, |name: &str| self.surveys.as_ref()?.get(name));
        let outline = |(name, opened): (&String, &Result<Opened>)| {
            let own = survey(site).and_then(|own| own.data_sets.get(name)?.as_ref().ok());
            let outline = opened.as_ref().map(|Opened { shape, column_names, .. }| {
                let is_alike = own.is_some_and(|own| own.column_names == *column_names);
                Outline {
                    rows: Some(shape.rows as u64),
                    columns: if is_alike { Vec::new() } else { column_names.clone() },
                }
            });
            (name.clone(), outline.unwrap_or_default())
        };
        let other_sites = members.keys().filter(|name| *name != site).map(|name| OtherSite {
            name: name.clone(),
            is_known: survey(name).is_some(),
            data_sets: survey(name).iter().flat_map(|survey| &survey.data_sets).map(outline).collect(),
        });
        SiteContext {
            address: members.get(site).and_then(|member| member.address.clone()),
            other_sites: other_sites.collect(),
        }
    }

    /// The sites that some call of `federated` may reach.
    fn candidates(&self) -> Result<BTreeMap<String, Member>> {
        let federation = self.env.federation;
        let mut sites = self.needed.iter().map(|name| federation.find(name)).collect::<Result<BTreeMap<_, _>>>()?;
        for call in self.federated_calls {
            match call {
                FederatedCall::DataSet { sites: chosen, .. } => {
                    let members = federation.members.iter().filter(|(name, _)| is_among(name, chosen.as_deref()));
                    sites.extend(members.map(|(name, member)| (name.clone(), member.clone())));
                }
                // A wrong address is for the script to report, on its line.
                FederatedCall::Addresses(addresses) => sites.extend(addresses.iter().filter_map(|it| self.site_at(it))),
            }
        }
        Ok(sites)
    }

    fn site_at(&self, address: &str) -> Option<(String, Member)> {
        self.env.federation.find(address.split_once('/')?.0).ok()
    }

    fn may_open(&self, site: &str, data_set: &str) -> bool {
        self.federated_calls.iter().any(|call| match call {
            FederatedCall::DataSet { name, sites } => {
                is_among(site, sites.as_deref()) && name.as_ref().is_none_or(|it| folded(it) == folded(data_set))
            }
            FederatedCall::Addresses(_) => false,
        })
    }

    fn may_need(&self, site: &str, data_sets: &[String]) -> bool {
        let has_address_there = |call: &FederatedCall| match call {
            FederatedCall::DataSet { .. } => false,
            FederatedCall::Addresses(addresses) => {
                addresses.iter().filter_map(|it| self.site_at(it)).any(|it| it.0 == site)
            }
        };
        self.needed.iter().any(|name| name == site)
            || data_sets.iter().any(|data_set| self.may_open(site, data_set))
            || self.federated_calls.iter().any(has_address_there)
    }

    /// Asks one site. None if it needs the study, and the others have not been surveyed yet.
    async fn ask_one(&self, name: &str, member: &Member) -> Option<ApprovalStatus> {
        let (federation, hello) = (self.env.federation, self.env.identity.hello(name, &self.study));
        let (stream, unapproved) =
            match Link::connect(federation, member, hello, self.study.clone(), ByteBudget::new(0)).await {
                Ok(Connection::Unapproved(stream, unapproved)) => (stream, unapproved),
                Ok(Connection::Session(link)) => {
                    let needs_approval = link.welcome.needs_approval;
                    link.close().await;
                    return Some(ApprovalStatus::admitted(needs_approval));
                }
                Err(error) => return Some(ApprovalStatus::failed(error)),
            };
        // A site logs each study that it is sent, so one that has it is only asked how things stand.
        let status = match (self.statuses.get(name), unapproved.status()) {
            _ if !self.may_need(name, &unapproved.data_sets) => Some(ApprovalStatus::NotNeeded),
            (Some(ApprovalStatus::Waiting(refusal)), Status::Waiting) => Some(ApprovalStatus::Waiting(refusal.clone())),
            (_, Status::NotAsked) if self.surveys.is_none() => None,
            (earlier, at_site) => {
                let refusal = stream.submit(&self.study, &unapproved, self.site_context(name)).await;
                // A site that gives the same refusal and still has nothing waiting cannot keep the study, and says why.
                let is_final =
                    at_site == Status::Rejected || earlier == Some(&ApprovalStatus::Waiting(refusal.clone()));
                let waits = refusal.kind == ErrorKind::Refused && !is_final;
                return Some(if waits { ApprovalStatus::Waiting(refusal) } else { ApprovalStatus::failed(refusal) });
            }
        };
        stream.close().await;
        status
    }

    fn refusal(&self) -> Option<Error> {
        self.statuses.iter().find_map(|(name, status)| match status {
            ApprovalStatus::Refused(refusal) => Some(attributed(name, refusal)),
            _ => None,
        })
    }

    /// Logs where the study stands at each site.
    fn report(&self) {
        let mut lines = format!("approval of {}:", &self.study.hash[..HASH_DIGITS]);
        for (name, status) in &self.statuses {
            let words = match status {
                ApprovalStatus::NotNeeded => continue,
                ApprovalStatus::Exempt => "needs no approval",
                ApprovalStatus::Approved => "approved",
                ApprovalStatus::Waiting(_) => "not approved yet",
                ApprovalStatus::Refused(error) | ApprovalStatus::Unreachable(error) => &error.message,
            };
            lines.push('\n');
            lines += &format!("  site {name}: {words}").replace(char::is_control, " ");
        }
        self.env.log.line(format_args!("{lines}"));
    }
}

impl ApprovalStatus {
    fn admitted(needs_approval: bool) -> Self {
        if needs_approval { Self::Approved } else { Self::Exempt }
    }

    fn failed(error: Error) -> Self {
        if error.kind == ErrorKind::Unavailable { Self::Unreachable(error) } else { Self::Refused(error) }
    }

    /// What keeps the job from running at the site, if anything does.
    fn blocker(&self) -> Option<&Error> {
        match self {
            Self::NotNeeded | Self::Exempt | Self::Approved => None,
            Self::Waiting(error) | Self::Refused(error) | Self::Unreachable(error) => Some(error),
        }
    }
}

/// Whether a site is in a list. No list stands for all sites.
fn is_among(site: &str, sites: Option<&[String]>) -> bool {
    sites.is_none_or(|sites| sites.iter().any(|name| name == site))
}

fn attributed(site: &str, error: &Error) -> Error {
    SiteProfile::attribute_to(site, error.clone())
}
