//! The one way from the graph to the sites. It adds to each request the values that its site can free and the notes for
//! its audit log, and counts every round in the statistics.

use std::collections::BTreeMap;
use std::path::Path;

use fedra_common::data::frame::TextList;
use fedra_common::protocol::udf::{Reply, Request};
use fedra_common::{Error, Result};
use fedra_planner::SiteId;
use fedra_planner::graph::Graph;

use super::audit_notes::AuditNotes;
use super::stage::SumHistory;
use super::stats::{RoundKind, Stats};
use crate::refusals;
use crate::sites::{Exchange, Sessions};

pub struct Dispatcher<'a> {
    pub sessions: Sessions<'a>,
    pub audit_notes: AuditNotes,
    pub(super) stats: Stats,
    pub sum_history: SumHistory,
    /// The texts that members of a cohort have sent with their categories, until the dictionary takes them.
    pub(super) offered_texts: Vec<(SiteId, TextList)>,
}

impl<'a> Dispatcher<'a> {
    pub(super) fn new(sessions: Sessions<'a>) -> Self {
        let (audit_notes, stats, sum_history, offered_texts) = Default::default();
        Self { sessions, audit_notes, stats, sum_history, offered_texts }
    }

    /// The ids of the sites with these names or addresses, once the job has a session with each.
    pub(super) fn connect(&mut self, graph: &mut Graph, names: &[&str]) -> Result<Vec<SiteId>> {
        let names = self.sessions.connect(&mut graph.sites, names)?;
        self.ensure_reads_are_approved(graph)?;
        self.sessions.require(&names)
    }

    /// Fails if a steward's approval must cover the file that the script is about to read, and does not.
    pub fn check_read(&mut self, graph: &mut Graph, path: &Path) -> Result<()> {
        self.sessions.study.record_read(path);
        self.ensure_reads_are_approved(graph)
    }

    fn ensure_reads_are_approved(&self, graph: &mut Graph) -> Result<()> {
        match self.sessions.unapproved_read() {
            Some((site, reason)) => Err(graph.refusal(site, reason)),
            None => Ok(()),
        }
    }

    /// Sends each site its request and waits for all replies. An error here means that a session is lost.
    pub(super) fn round(
        &mut self,
        graph: &mut Graph,
        requests: BTreeMap<SiteId, Request>,
        kind: RoundKind,
    ) -> Result<BTreeMap<SiteId, Exchange>> {
        let exchanges = self.send(graph, requests)?;
        self.stats.round(&exchanges, kind);
        Ok(exchanges)
    }

    /// Makes a round that is no part of a plan, such as one that opens files. A fault at any site fails it.
    pub(super) fn control_round(
        &mut self,
        graph: &mut Graph,
        requests: BTreeMap<SiteId, Request>,
        kind: RoundKind,
    ) -> Result<Vec<(SiteId, Reply)>> {
        let (mut replies, mut errors) = (Vec::new(), Vec::new());
        for (site, exchange) in self.round(graph, requests, kind)? {
            match exchange.reply {
                Ok(reply) if reply.faults.is_empty() => replies.push((site, reply)),
                Ok(mut reply) => errors.push(graph.sites[site].attribute(reply.faults.swap_remove(0).1)),
                Err(error) => errors.push(graph.sites[site].attribute(error)),
            }
        }
        refusals::combine(errors).map_or(Ok(replies), Err)
    }

    /// Makes one more round, if any site has an unsent audit note. A failure of that round is ignored.
    pub(super) fn send_last_notes(&mut self, graph: &mut Graph, failure: Option<&Error>) {
        if let Some(failure) = failure {
            self.audit_notes.note_failure(graph, failure);
        }
        let requests = self.audit_notes.recipients().map(|site| (site, Request::default())).collect();
        _ = self.send(graph, requests);
    }

    fn send(
        &mut self,
        graph: &mut Graph,
        mut requests: BTreeMap<SiteId, Request>,
    ) -> Result<BTreeMap<SiteId, Exchange>> {
        for (&site, request) in &mut requests {
            request.audit_note = self.audit_notes.take(site);
            request.free.append(&mut graph.take_unneeded(site));
        }
        self.sessions.exchange(&mut graph.sites, requests)
    }
}
