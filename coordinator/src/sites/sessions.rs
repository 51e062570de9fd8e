//! A job's sessions with its sites. Everything async ends here: callers see blocking rounds.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::protocol::udf::Request;
use fedra_common::{Error, ErrorKind, Result};
use fedra_planner::{HERE, SiteId, SiteProfile};
use futures_util::future::{join_all, try_join_all};

use super::cohort::CohortKeys;
use super::estimator::LinkEstimator;
use super::lineage::ByteBudget;
use super::link::{Connection, Link};
use super::reactor::Reactor;
use super::study::{Study, StudyBuilder};
use super::{Exchange, JobEnv, Member, approval, malformed_reply};
use crate::refusals;

/// Once a round has lasted this long, the progress line names a site that it still waits for, and not the slowest of
/// the round before.
const LONG_ROUND: Duration = Duration::from_secs(1);

/// A job's sessions. A site's id is its position in the caller's list of profiles, which `connect` extends.
pub struct Sessions<'a> {
    pub env: JobEnv<'a>,
    pub study: StudyBuilder,
    pub cohort: CohortKeys,
    /// The study as the sites know it. The first connection builds it, since hashing the inputs takes time.
    built_study: Option<Arc<Study>>,
    ids: HashMap<String, SiteId>,
    sessions: BTreeMap<SiteId, Session<'a>>,
    /// The data sets of each site whose steward has not approved the study. The steward is asked only if the job needs
    /// the site.
    unapproved: BTreeMap<String, Vec<String>>,
    lineage_budget: ByteBudget,
    /// The reactor. The first connection starts it, so that a script with no sites has no threads to wait for.
    reactor: Option<Reactor>,
    /// Why a session was lost. The others may then be in mid-reply, so none is used again.
    lost: Option<Error>,
    rounds: u64,
    /// The site that took longest in the last round.
    slowest: Option<SiteId>,
}

struct Session<'a> {
    link: Link<'a>,
    estimator: LinkEstimator,
}

impl<'a> Sessions<'a> {
    pub fn new(env: JobEnv<'a>, study: StudyBuilder) -> Self {
        Self {
            env,
            study,
            cohort: CohortKeys::default(),
            built_study: None,
            ids: HashMap::new(),
            sessions: BTreeMap::new(),
            unapproved: BTreeMap::new(),
            lineage_budget: ByteBudget::new(env.federation.timeouts.lineage_bytes()),
            reactor: None,
            lost: None,
            rounds: 0,
            slowest: None,
        }
    }

    /// The rounds that have been made so far.
    pub fn rounds(&self) -> u64 {
        self.rounds
    }

    /// Reaches those of the sites with these names or addresses that are new, all together. Each that gives the job a
    /// session is added to `profiles`. Returns the names of all of them.
    pub fn connect(&mut self, profiles: &mut Vec<SiteProfile>, names: &[&str]) -> Result<Vec<String>> {
        let env = self.env;
        let members: Vec<(String, Member)> =
            names.iter().map(|name| env.federation.find(name)).collect::<Result<_>>()?;
        let is_new = |name| !self.ids.contains_key(name) && !self.unapproved.contains_key(name);
        let new: BTreeMap<&String, &Member> =
            members.iter().filter(|(name, _)| is_new(name)).map(|(name, member)| (name, member)).collect();
        let study = match &self.built_study {
            Some(study) => study,
            None => self.built_study.insert(Arc::new(self.study.build(env.folder)?)),
        };
        let reactor = match &mut self.reactor {
            Some(reactor) => reactor,
            unstarted => unstarted.insert(Reactor::start()?),
        };
        let reach = |(&name, &member): (&&String, &&Member)| {
            let (hello, member) = (env.identity.hello(name, study), member.clone());
            let (study, budget) = (study.clone(), self.lineage_budget.clone());
            async move {
                match Link::connect(env.federation, &member, hello, study, budget).await? {
                    Connection::Session(link) => Ok(Ok(link)),
                    Connection::Unapproved(stream, unapproved) => {
                        stream.close().await;
                        Ok(Err(unapproved.data_sets))
                    }
                }
            }
        };
        let answers = reactor.block_on_with_ticks(join_all(new.iter().map(reach)), || env.cancel.check())?;
        let mut failures = Vec::new();
        for ((&name, member), answer) in new.iter().zip(answers) {
            let mut profile = SiteProfile { name: name.clone(), ..profiles[HERE].clone() };
            match answer {
                Ok(Ok(link)) => {
                    let estimator = LinkEstimator::new(link.handshake_time(), member.bandwidth);
                    profile.release = link.welcome.release().into();
                    estimator.update(&mut profile);
                    let introduced = link.welcome.introduction.as_ref().map(|it| self.cohort.add(profiles.len(), it));
                    match introduced.transpose() {
                        Ok(member) => profile.member = member,
                        Err(error) => failures.push(profile.attribute(malformed_reply(error))),
                    }
                    self.ids.insert(name.clone(), profiles.len());
                    self.sessions.insert(profiles.len(), Session { link: *link, estimator });
                    profiles.push(profile);
                }
                Ok(Err(data_sets)) => {
                    self.unapproved.insert(name.clone(), data_sets);
                }
                Err(error) => failures.push(profile.attribute(error)),
            }
        }
        match refusals::combine(failures) {
            Some(first) => Err(first),
            None => Ok(members.iter().map(|(name, _)| name.clone()).collect()),
        }
    }

    /// The ids of these greeted sites. If one has not approved the study, this fails, after asking every site that the
    /// script may need for its approval.
    pub fn require(&mut self, names: &[String]) -> Result<Vec<SiteId>> {
        if let Some(ids) = names.iter().map(|name| self.ids.get(name).copied()).collect() {
            return Ok(ids);
        }
        if let Some(path) = self.study.unlisted_read() {
            return Err(unlisted(path, "a site needs its steward's approval, which"));
        }
        let (study, reactor) =
            self.built_study.clone().zip(self.reactor.as_mut()).expect("the sites have been greeted");
        let admitted = self.ids.iter().map(|(name, id)| (name.clone(), self.sessions[id].link.welcome.needs_approval));
        Err(approval::ask(self.env, &self.study, study, reactor, admitted.collect(), names))
    }

    /// If the script has read a file that its study does not list: a site that holds the job to that list, and the
    /// reason that it would refuse with.
    pub fn unapproved_read(&self) -> Option<(SiteId, Error)> {
        let path = self.study.unlisted_read()?;
        let (&site, _) = self.sessions.iter().find(|(_, session)| session.link.welcome.needs_approval)?;
        Some((site, unlisted(path, "its steward's approval")))
    }

    /// The names of the data sets at a site that has been greeted.
    pub fn data_sets(&self, site: &str) -> &[String] {
        self.ids.get(site).map_or_else(|| &self.unapproved[site], |id| &self.sessions[id].link.welcome.data_sets)
    }

    /// Makes one round: sends each site its request, and waits for all replies. What that shows of each link's latency
    /// and bandwidth goes into `profiles`.
    pub fn exchange(
        &mut self,
        profiles: &mut [SiteProfile],
        mut requests: BTreeMap<SiteId, Request>,
    ) -> Result<BTreeMap<SiteId, Exchange>> {
        if let Some(lost) = &self.lost {
            return Err(lost.clone());
        }
        let env = self.env;
        env.cancel.check()?;
        let Some(reactor) = self.reactor.as_mut().filter(|_| !requests.is_empty()) else { return Ok(BTreeMap::new()) };
        self.rounds += 1;
        self.cohort.attach(&mut requests);
        let has_keys = |request: &Request| !request.masking.roster.is_empty() || !request.masking.sealed_key.is_empty();
        let sent_keys = BTreeSet::from_iter(requests.iter().filter(|(_, it)| has_keys(it)).map(|(&site, _)| site));
        let count_to = self.cohort.count_to();

        let (sites, started) = (&*profiles, Instant::now());
        let awaited = &RefCell::new(BTreeSet::from_iter(requests.keys().copied()));
        let exchanges = self.sessions.iter_mut().filter_map(|(&site, Session { link, .. })| {
            let request = requests.remove(&site)?;
            link.count_to = count_to;
            Some(async move {
                let notify = |news: &str| {
                    let notice = format!("notice: site {}: {news}", sites[site].name);
                    env.log.line(format_args!("{}", notice.replace(char::is_control, " ")));
                };
                let exchange = link.exchange(request, &notify).await.map_err(|error| sites[site].attribute(error))?;
                awaited.borrow_mut().remove(&site);
                Ok((site, exchange))
            })
        });
        let on_tick = || {
            let slowest = self.slowest.filter(|_| started.elapsed() < LONG_ROUND).or(awaited.borrow().first().copied());
            if let Some((progress, site)) = env.progress.zip(slowest) {
                progress.report(self.rounds, &sites[site].name);
            }
            env.cancel.check()
        };
        let replies = reactor.block_on_with_ticks(try_join_all(exchanges), on_tick).flatten();
        let mut replies = replies.inspect_err(|error| self.lost = Some(error.clone()))?;

        self.slowest = replies.iter().max_by_key(|(_, exchange)| exchange.elapsed).map(|(site, _)| *site);
        replies.iter_mut().for_each(|(site, exchange)| self.cohort.collect(*site, exchange));
        for (site, exchange) in &replies {
            let Session { link, estimator } = self.sessions.get_mut(site).expect("it replied");
            self.cohort.update(*site, link.welcome.introduction.as_ref());
            if exchange.reply.is_err() && sent_keys.contains(site) {
                self.cohort.forget();
            }
            estimator.observe(exchange);
            estimator.update(&mut profiles[*site]);
        }
        Ok(replies.into_iter().collect())
    }
}

/// Stops the job's work at the sites, and frees its values.
impl Drop for Sessions<'_> {
    fn drop(&mut self) {
        if let Some(reactor) = &self.reactor {
            let sessions = std::mem::take(&mut self.sessions);
            reactor.block_on(join_all(sessions.into_values().map(|session| session.link.close())));
        }
    }
}

/// The refusal for a file that the script reads and its study does not list.
fn unlisted(path: &Path, approval: &str) -> Error {
    let message = format!("{approval} must cover every file that the script reads, and {path:?} was not named in time");
    Error::new(ErrorKind::Refused, format!("{message} (`require_approval`)"))
        .with_help("the script computes that path, so name the file with `--input FILE`")
}
