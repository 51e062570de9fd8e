//! A job's sessions with its sites. Everything async ends here: callers see blocking rounds.

pub mod approval;
mod dial;
mod federation;
mod lineage;
mod link;
mod measure;
mod reactor;
mod rehearsal;
pub mod relay;
mod replay;
mod split;
mod stream;
mod survey;
mod switchboard;
mod timeouts;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::protocol::udf::{Remarks, Request};
use fedra_common::{Error, ErrorKind, Result};
use fedra_planner::graph::Graph;
use fedra_planner::{SiteId, SiteProfile};
use fedra_proto::{Hello, PROTOCOL_VERSION};
use futures_util::future::{join_all, try_join_all};

pub use self::federation::{Entry, Federation, Member, Security};
use self::lineage::Allowance;
use self::link::{Link, Reached};
use self::measure::Gauge;
use self::reactor::Reactor;
pub use self::rehearsal::Rehearsal;
pub use self::stream::{Exchange, breach};
pub use self::survey::Survey;
pub use self::switchboard::Switchboard;
pub use self::timeouts::LinkTimeouts;
use crate::Job;
use crate::study::{Draft, Study};

/// A round that has lasted this long says more about the slowest site than the one before.
const LONG_ROUND: Duration = Duration::from_secs(1);

pub struct Sites<'a> {
    pub federation: &'a Federation,
    job: &'a Job,
    pub draft: Draft,
    /// Made by the first connection, since hashing the inputs takes time.
    study: Option<Arc<Study>>,
    ids: HashMap<String, SiteId>,
    /// The data sets of each site whose steward has not approved the study. It is asked only if the job needs it.
    unapproved: BTreeMap<String, Vec<String>>,
    /// Go with each site's next request.
    pub remarks: BTreeMap<SiteId, Remarks>,
    sessions: BTreeMap<SiteId, (Link<'a>, Gauge)>,
    allowance: Allowance,
    /// Started by the first connection, so that a script with no sites has no threads to wait for.
    reactor: Option<Reactor>,
    /// After one session is lost the others may be in mid-reply, so none is used again.
    lost: Option<Error>,
    rounds: u64,
    /// In the last round.
    slowest: Option<SiteId>,
}

impl<'a> Sites<'a> {
    pub fn new(job: &'a Job, draft: Draft) -> Self {
        Self {
            federation: &job.federation,
            job,
            draft,
            study: None,
            ids: HashMap::new(),
            unapproved: BTreeMap::new(),
            remarks: BTreeMap::new(),
            sessions: BTreeMap::new(),
            allowance: Allowance::new(job.federation.timeouts.lineage_bytes()),
            reactor: None,
            lost: None,
            rounds: 0,
            slowest: None,
        }
    }

    /// Reaches the sites with these names or addresses that are new, all together. Those that give the job a session
    /// are added to the graph. Returns their names.
    pub fn greet(&mut self, graph: &mut Graph, names: &[&str]) -> Result<Vec<String>> {
        let members: Vec<(String, Member)> =
            names.iter().map(|name| self.federation.find(name)).collect::<Result<_>>()?;
        let is_new = |name| !self.ids.contains_key(name) && !self.unapproved.contains_key(name);
        let new: BTreeMap<&String, &Member> =
            members.iter().filter(|(name, _)| is_new(name)).map(|(name, member)| (name, member)).collect();
        let study = match &self.study {
            Some(study) => study,
            None => self.study.insert(Arc::new(self.draft.seal(&self.job.folder)?)),
        };
        let reactor = match &mut self.reactor {
            Some(reactor) => reactor,
            unstarted => unstarted.insert(Reactor::start()?),
        };
        let reach = |(&name, &member): (&&String, &&Member)| {
            let (hello, member) = (self.job.hello(name, study), member.clone());
            let (federation, study, room) = (self.federation, study.clone(), self.allowance.clone());
            async move {
                match Link::connect(federation, &member, hello, study, room).await? {
                    Reached::Session(link) => Ok(Ok(link)),
                    Reached::Unapproved(stream, unapproved) => {
                        stream.close().await;
                        Ok(Err(unapproved.data_sets))
                    }
                }
            }
        };
        let answers = reactor.watch(join_all(new.iter().map(reach)), || self.job.cancel.check())?;
        let mut failures = Vec::new();
        for ((&name, member), answer) in new.iter().zip(answers) {
            let mut profile = SiteProfile { name: name.clone(), ..graph.sites[fedra_planner::HERE].clone() };
            match answer {
                Ok(Ok(link)) => {
                    let gauge = Gauge::new(link.greeting(), member.bandwidth);
                    profile.release = link.welcome.release().into();
                    gauge.update(&mut profile);
                    self.ids.insert(name.clone(), graph.sites.len());
                    self.sessions.insert(graph.sites.len(), (*link, gauge));
                    graph.sites.push(profile);
                }
                Ok(Err(data_sets)) => drop(self.unapproved.insert(name.clone(), data_sets)),
                Err(error) => failures.push(profile.attribute(error)),
            }
        }
        match crate::refusals::combine(failures) {
            Some(first) => Err(first),
            None => Ok(members.iter().map(|(name, _)| name.clone()).collect()),
        }
    }

    /// The sessions with these sites. If one lacks approval, every site that the script may need is asked for it.
    pub fn connect(&mut self, graph: &mut Graph, names: &[&str], log: &mut dyn Write) -> Result<Vec<SiteId>> {
        let names = self.greet(graph, names)?;
        self.check_reads(graph)?;
        if let Some(ids) = names.iter().map(|name| self.ids.get(name).copied()).collect() {
            return Ok(ids);
        }
        if let Some(path) = self.draft.uncovered_read() {
            return Err(uncovered(path, "a site needs its steward's approval, which"));
        }
        let (study, reactor) = self.study.clone().zip(self.reactor.as_mut()).expect("the sites have been greeted");
        let admitted = self.ids.iter().map(|(name, id)| (name.clone(), self.sessions[id].0.welcome.needs_approval));
        Err(approval::ask(self.job, &self.draft, study, reactor, admitted.collect(), &names, log))
    }

    /// Fails if the script has read a file that its study does not list, and some site holds the job to that list.
    pub fn check_reads(&self, graph: &mut Graph) -> Result<()> {
        let strict = self.sessions.iter().find(|(_, (link, _))| link.welcome.needs_approval);
        match strict.zip(self.draft.uncovered_read()) {
            Some(((&site, _), path)) => Err(graph.refusal(site, uncovered(path, "its steward's approval"))),
            None => Ok(()),
        }
    }

    /// Of a site that has been greeted.
    pub fn data_sets(&self, name: &str) -> &[String] {
        self.ids.get(name).map_or_else(|| &self.unapproved[name], |id| &self.sessions[id].0.welcome.data_sets)
    }

    /// One round: sends each site its request, with the values that it can free, and waits for all replies. `log` is
    /// told of trouble on the way.
    pub fn exchange(
        &mut self,
        graph: &mut Graph,
        mut requests: BTreeMap<SiteId, Request>,
        log: &mut dyn Write,
    ) -> Result<BTreeMap<SiteId, Exchange>> {
        self.lost.clone().map_or(Ok(()), Err)?;
        self.job.cancel.check()?;
        let Some(reactor) = self.reactor.as_mut().filter(|_| !requests.is_empty()) else { return Ok(BTreeMap::new()) };
        graph
            .unneeded
            .borrow_mut()
            .retain(|&(site, id)| requests.get_mut(&site).map(|request| request.free.push(id)).is_none());
        for (site, request) in &mut requests {
            request.remarks = self.remarks.remove(site).unwrap_or_default();
        }
        self.rounds += 1;

        let (profiles, log, started) = (&graph.sites, &RefCell::new(log), Instant::now());
        let awaited = &RefCell::new(BTreeSet::from_iter(requests.keys().copied()));
        let exchanges = self.sessions.iter_mut().filter_map(|(&site, (link, _))| {
            let request = requests.remove(&site)?;
            Some(async move {
                let tell = |news: &str| {
                    let notice = format!("notice: site {}: {news}", profiles[site].name);
                    drop(writeln!(log.borrow_mut(), "{}", notice.replace(char::is_control, " ")));
                };
                let exchange = link.exchange(request, &tell).await.map_err(|error| profiles[site].attribute(error))?;
                awaited.borrow_mut().remove(&site);
                Ok((site, exchange))
            })
        });
        let meanwhile = || {
            let slowest = self.slowest.filter(|_| started.elapsed() < LONG_ROUND).or(awaited.borrow().first().copied());
            if let Some((progress, site)) = self.job.progress.as_ref().zip(slowest) {
                progress.report(self.rounds, &profiles[site].name);
            }
            self.job.cancel.check()
        };
        let replies = reactor.watch(try_join_all(exchanges), meanwhile).flatten();
        let replies = replies.inspect_err(|error| self.lost = Some(error.clone()))?;

        self.slowest = replies.iter().max_by_key(|(_, exchange)| exchange.elapsed).map(|(site, _)| *site);
        for (site, exchange) in &replies {
            let (_, gauge) = self.sessions.get_mut(site).expect("it replied");
            gauge.observe(exchange);
            gauge.update(&mut graph.sites[*site]);
        }
        Ok(replies.into_iter().collect())
    }
}

/// Stops the job's work at the sites, and frees its values.
impl Drop for Sites<'_> {
    fn drop(&mut self) {
        if let Some(reactor) = &self.reactor {
            reactor.block_on(join_all(std::mem::take(&mut self.sessions).into_values().map(|(link, _)| link.close())));
        }
    }
}

fn uncovered(path: &std::path::Path, approval: &str) -> Error {
    let message = format!("{approval} must cover every file that the script reads, and {path:?} was not named in time");
    Error::new(ErrorKind::Refused, format!("{message} (`require_approval`)"))
        .with_help("the script computes that path, so name the file with `--input FILE`")
}

impl Job {
    fn hello(&self, site: &str, study: &Study) -> Hello {
        let (job, analyst, script_hash) = (self.id.clone(), self.analyst.clone(), study.hash.clone());
        Hello { protocol_version: PROTOCOL_VERSION, job, analyst, script_hash, site: site.into(), ..Hello::default() }
    }
}
