//! What only the coordinator knows and a site's audit log should have: that the script gets a result of that site
//! alone, or that the analyst was refused in its name. A note goes with the site's next request.

use std::collections::BTreeMap;

use fedra_common::op::{Aggregate, Op};
use fedra_common::protocol::udf::AuditNote;
use fedra_common::{Error, Result};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::{FederationMap, HERE, Node, Pattern, PendingOp, SiteId};

/// The most maps that are remembered, since each new one is compared with all of them.
const MAX_MAPS: usize = 64;

#[derive(Default)]
pub struct AuditNotes {
    /// The federation maps that results have been merged over.
    merged_over: Vec<FederationMap>,
    /// The sites that have a note of an unpooled result. Each gets only one.
    unpooled: Vec<SiteId>,
    unsent: BTreeMap<SiteId, AuditNote>,
}

impl AuditNotes {
    /// Notes the sites whose own share a reducing op would reveal, before it runs at the sites. A result over one site
    /// is that site's share, and two results whose maps differ by one site give its share by subtraction.
    pub(super) fn note_merge(&mut self, graph: &Graph, pending_op: &PendingOp) {
        // A cohort's totals are always over all of it.
        if pending_op.pattern != Pattern::Reduce || pending_op.node.pooled_min_rows > 0 {
            return;
        }
        // Sites train apart, and flag their updates themselves.
        let is_update = pending_op.op.shared().and_then(Op::aggregate).is_some_and(Aggregate::is_model_update);
        if graph.is_bookkeeping(&pending_op.node) || is_update {
            return;
        }
        let Some(map) = pending_op.inputs.iter().find_map(|input| input.map()) else { return };
        if self.merged_over.contains(map) {
            return;
        }
        let empty = FederationMap::from_iter([]);
        let others = self.merged_over.iter().chain([&empty]);
        for site in Vec::from_iter(others.filter_map(|other| only_differing_site(map, other))) {
            self.note_unpooled(site);
        }
        if self.merged_over.len() < MAX_MAPS {
            self.merged_over.push(map.clone());
        }
    }

    /// Notes the sites of a node that is about to be fetched, if its ranges are aggregates, as where the data is split
    /// by columns.
    pub(super) fn note_fetch(&mut self, graph: &Graph, node: &Node) {
        if !graph.holds_records(node) {
            self.note_all_unpooled(node);
        }
    }

    /// Notes all the sites of `x` when the script asks for their indicator columns, with which it can take any result
    /// apart by site. The library is exempt, since it shows no such part.
    pub fn note_site_indicator(&mut self, graph: &mut Graph, x: &Tensor) -> Result<()> {
        if graph.library_call.is_none() { self.note_results_by_site(graph, x) } else { Ok(()) }
    }

    /// Notes all the sites of `x`, since the script can get a result for each.
    pub fn note_results_by_site(&mut self, graph: &mut Graph, x: &Tensor) -> Result<()> {
        let node = graph.stored_node(x)?;
        self.note_all_unpooled(&node);
        Ok(())
    }

    /// Notes each refusal that was made in a site's name and that the job's final error shows to the analyst.
    pub(super) fn note_failure(&mut self, graph: &Graph, failure: &Error) {
        for (site, refusal) in &graph.foreseen_refusals {
            if failure.message.contains(refusal) {
                let reason = refusal.split_once(" refuses: ").map_or(&refusal[..], |(_, reason)| reason);
                self.unsent.entry(*site).or_default().refusal = Some(reason.into());
            }
        }
    }

    /// The sites that have unsent notes.
    pub(super) fn recipients(&self) -> impl Iterator<Item = SiteId> {
        self.unsent.keys().copied()
    }

    /// Takes the notes for a site's next request.
    pub(super) fn take(&mut self, site: SiteId) -> AuditNote {
        self.unsent.remove(&site).unwrap_or_default()
    }

    fn note_all_unpooled(&mut self, node: &Node) {
        for range in 0..node.range_count() {
            self.note_unpooled(node.site_of(range));
        }
    }

    fn note_unpooled(&mut self, site: SiteId) {
        if site != HERE && !self.unpooled.contains(&site) {
            self.unpooled.push(site);
            self.unsent.entry(site).or_default().unpooled = true;
        }
    }
}

/// The site whose ranges one map has and the other lacks, if the maps are otherwise the same.
fn only_differing_site(a: &FederationMap, b: &FederationMap) -> Option<SiteId> {
    let (larger, smaller) = if a.ranges().len() > b.ranges().len() { (a, b) } else { (b, a) };
    let site = larger.ranges().iter().find(|range| !smaller.ranges().contains(range))?.site;
    larger.ranges().iter().filter(|range| range.site != site).eq(smaller.ranges()).then_some(site)
}
