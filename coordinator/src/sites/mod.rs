//! A job's sessions with its sites. Everything async ends here: callers see blocking rounds.

mod dial;
mod federation;
mod lineage;
mod link;
mod measure;
mod patience;
mod reactor;
mod replay;
mod stream;
mod survey;
mod switchboard;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::udf::Request;
use fedra_common::{Error, Result};
use fedra_planner::graph::Graph;
use fedra_planner::{SiteId, SiteProfile};
use fedra_proto::{Hello, PROTOCOL_VERSION, Script};
use futures_util::future::{join_all, try_join_all};
use sha2::{Digest, Sha256};

pub use self::federation::{Entry, Federation, Member, Security};
use self::lineage::Allowance;
use self::link::Link;
use self::measure::Gauge;
pub use self::patience::Patience;
use self::reactor::Reactor;
pub use self::stream::{Exchange, breach};
pub use self::survey::Survey;
pub use self::switchboard::Switchboard;
use crate::Job;

/// A round that has lasted this long says more about the slowest site than the one before.
const LONG_ROUND: Duration = Duration::from_secs(1);

pub struct Sites<'a> {
    pub federation: &'a Federation,
    job: &'a Job,
    hello: Hello,
    /// For a site that wants its steward to read it.
    script: Arc<Script>,
    ids: HashMap<String, SiteId>,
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
    pub fn new(job: &'a Job) -> Self {
        Self {
            federation: &job.federation,
            job,
            hello: job.hello(),
            script: Arc::default(),
            ids: HashMap::new(),
            sessions: BTreeMap::new(),
            allowance: Allowance::new(job.federation.patience.lineage_bytes()),
            reactor: None,
            lost: None,
            rounds: 0,
            slowest: None,
        }
    }

    pub fn for_script(mut self, script: Script) -> Self {
        self.hello.script_hash = format!("{:x}", Sha256::digest(script.hashed_text()));
        self.script = Arc::new(script);
        self
    }

    /// The sites with these names or addresses. Those that are new are reached together and added to the graph.
    pub fn connect(&mut self, graph: &mut Graph, names: &[&str]) -> Result<Vec<SiteId>> {
        let members: Vec<(String, Member)> =
            names.iter().map(|name| self.federation.find(name)).collect::<Result<_>>()?;
        let new: BTreeMap<&String, &Member> =
            members.iter().filter(|(name, _)| !self.ids.contains_key(name)).map(|(name, it)| (name, it)).collect();
        let reactor = match &mut self.reactor {
            Some(reactor) => reactor,
            unstarted => unstarted.insert(Reactor::start()?),
        };
        let reach = |member| {
            Link::connect(self.federation, member, self.hello.clone(), self.script.clone(), self.allowance.clone())
        };
        let links = reactor.watch(join_all(new.values().copied().map(reach)), || self.job.cancel.check())?;
        let mut failures = Vec::new();
        for ((&name, member), link) in new.iter().zip(links) {
            let mut profile = SiteProfile { name: name.clone(), ..graph.sites[fedra_planner::HERE].clone() };
            match link {
                Ok(link) => {
                    let gauge = Gauge::new(link.greeting(), member.bandwidth);
                    profile.release = link.welcome.release().into();
                    gauge.update(&mut profile);
                    self.ids.insert(name.clone(), graph.sites.len());
                    self.sessions.insert(graph.sites.len(), (link, gauge));
                    graph.sites.push(profile);
                }
                Err(error) => failures.push(profile.attribute(error)),
            }
        }
        if let Some(first) = failures.into_iter().next() {
            return Err(first);
        }
        Ok(members.iter().map(|(name, _)| self.ids[name]).collect())
    }

    pub fn data_sets(&self, site: SiteId) -> &[String] {
        &self.sessions[&site].0.welcome.data_sets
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

impl Job {
    fn hello(&self) -> Hello {
        let (job, analyst) = (self.id.clone(), self.analyst.clone());
        Hello { protocol_version: PROTOCOL_VERSION, job, analyst, ..Hello::default() }
    }
}
