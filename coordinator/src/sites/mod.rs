//! A job's sessions with its sites. Everything async ends here: callers see blocking rounds.

mod dial;
mod federation;
mod link;
mod measure;
mod reactor;
mod survey;

use std::collections::BTreeMap;

use fedra_common::udf::Request;
use fedra_common::{Error, Result};
use fedra_planner::graph::Graph;
use fedra_planner::{SiteId, SiteProfile};
use fedra_proto::{Hello, PROTOCOL_VERSION};
use futures_util::future::{join_all, try_join_all};

pub use self::federation::{Federation, Member, Security};
use self::link::Link;
pub use self::link::{Exchange, breach};
use self::measure::Gauge;
use self::reactor::Reactor;
pub use self::survey::Survey;

pub struct Sites<'a> {
    pub federation: &'a Federation,
    hello: Hello,
    sessions: BTreeMap<SiteId, (Link, Gauge)>,
    /// Started by the first connection, so that a script with no sites has no threads to wait for.
    reactor: Option<Reactor>,
    /// After one session is lost the others may be in mid-reply, so none is used again.
    lost: Option<Error>,
}

impl<'a> Sites<'a> {
    pub fn new(federation: &'a Federation) -> Self {
        let (job, analyst) = (format!("{:016x}", rand::random::<u64>()), std::env::var("USER").unwrap_or_default());
        let hello = Hello { protocol_version: PROTOCOL_VERSION, job, analyst, ..Hello::default() };
        Self { federation, hello, sessions: BTreeMap::new(), reactor: None, lost: None }
    }

    pub fn for_script(mut self, hash: String) -> Self {
        self.hello.script_hash = hash;
        self
    }

    /// The sites with these names or addresses. Those that are new are dialled together and added to the graph.
    pub fn connect(&mut self, graph: &mut Graph, names: &[&str]) -> Result<Vec<SiteId>> {
        let members: Vec<(String, Member)> = names.iter().map(|name| self.federation.find(name)).collect();
        let id = |graph: &Graph, name: &str| self.sessions.keys().copied().find(|&site| graph.sites[site].name == name);
        let new: BTreeMap<&String, &Member> =
            members.iter().filter(|(name, _)| id(graph, name).is_none()).map(|(name, member)| (name, member)).collect();
        let reactor = match &mut self.reactor {
            Some(reactor) => reactor,
            unstarted => unstarted.insert(Reactor::start()?),
        };
        let dial = |member| Link::connect(member, &self.federation.security, self.hello.clone());
        let mut failures = Vec::new();
        for ((name, member), link) in new.iter().zip(reactor.block_on(join_all(new.values().copied().map(dial)))) {
            let mut profile = SiteProfile { name: name.to_string(), ..graph.sites[fedra_planner::HERE].clone() };
            match link {
                Ok(link) => {
                    let gauge = Gauge::new(link.greeting, member.bandwidth);
                    profile.release = link.welcome.release().into();
                    gauge.update(&mut profile);
                    self.sessions.insert(graph.sites.len(), (link, gauge));
                    graph.sites.push(profile);
                }
                Err(error) => failures.push(profile.attribute(error)),
            }
        }
        if let Some(first) = failures.into_iter().next() {
            return Err(first);
        }
        let id = |name: &str| self.sessions.keys().copied().find(|&site| graph.sites[site].name == name);
        Ok(members.iter().map(|(name, _)| id(name).expect("every site is connected")).collect())
    }

    pub fn data_sets(&self, site: SiteId) -> &[String] {
        &self.sessions[&site].0.welcome.data_sets
    }

    /// One round: sends each site its request, with the values that it can free, and waits for all replies.
    pub fn exchange(
        &mut self,
        graph: &mut Graph,
        mut requests: BTreeMap<SiteId, Request>,
    ) -> Result<BTreeMap<SiteId, Exchange>> {
        self.lost.clone().map_or(Ok(()), Err)?;
        let Some(reactor) = self.reactor.as_ref().filter(|_| !requests.is_empty()) else { return Ok(BTreeMap::new()) };
        graph
            .unneeded
            .borrow_mut()
            .retain(|&(site, id)| requests.get_mut(&site).map(|request| request.free.push(id)).is_none());
        let profiles = &graph.sites;
        let exchanges =
            self.sessions.iter_mut().filter_map(|(&site, (link, _))| {
                let request = requests.remove(&site)?;
                Some(async move {
                    Ok((site, link.exchange(request).await.map_err(|error| profiles[site].attribute(error))?))
                })
            });
        let replies =
            reactor.block_on(try_join_all(exchanges)).inspect_err(|error: &Error| self.lost = Some(error.clone()))?;
        for (site, exchange) in &replies {
            let (_, gauge) = self.sessions.get_mut(site).expect("it replied");
            gauge.observe(exchange);
            gauge.update(&mut graph.sites[*site]);
        }
        Ok(replies.into_iter().collect())
    }
}

/// Frees the job's values at the sites.
impl Drop for Sites<'_> {
    fn drop(&mut self) {
        if let Some(reactor) = &self.reactor {
            reactor.block_on(join_all(std::mem::take(&mut self.sessions).into_values().map(|(link, _)| link.close())));
        }
    }
}
