//! Tells a site what only the coordinator knows and its audit log should have: that a script gets a result of that site
//! alone, or that its analyst was refused in its name.

use fedra_common::op::Op;
use fedra_common::protocol::udf::Request;
use fedra_common::{Error, Result};
use fedra_planner::graph::{Kind, Node, Tensor};
use fedra_planner::{FederationMap, HERE, SiteId};

use super::Engine;

/// Comparing each new map with the earlier ones takes time in the square of this.
const MAX_MAPS: usize = 64;

#[derive(Default)]
pub struct Pools {
    /// The ranges that results have been merged over.
    maps: Vec<FederationMap>,
    /// The sites that have been told of a result of their own.
    told: Vec<SiteId>,
}

impl Engine<'_> {
    /// For a node whose tasks are about to run at the sites.
    pub(super) fn remark_on_merge(&mut self, node: &Node) {
        let Some(pending_op) = node.pending_op().filter(|pending_op| pending_op.kind == Kind::Merge) else { return };
        // Sites train apart, and flag their updates themselves.
        let is_seen = !node.is_bookkeeping.get() && !matches!(pending_op.op.shared(), Some(Op::Train(_)));
        let Some(map) = pending_op.inputs.iter().find_map(|input| input.map.as_ref()).filter(|_| is_seen) else {
            return;
        };
        if self.pools.maps.contains(map) {
            return;
        }
        let nothing = FederationMap::from_iter([]);
        let lone: Vec<_> = self.pools.maps.iter().chain([&nothing]).filter_map(|it| lone_difference(map, it)).collect();
        lone.into_iter().for_each(|site| self.remark_unpooled(site));
        if self.pools.maps.len() < MAX_MAPS {
            self.pools.maps.push(map.clone());
        }
    }

    /// For a node whose ranges are about to be fetched. Where the data is split by columns, those are aggregates.
    pub(super) fn remark_on_fetch(&mut self, node: &Node) {
        if !node.holds_records() {
            (0..node.range_count()).for_each(|range| self.remark_unpooled(node.home(range)));
        }
    }

    /// With a column for each site, a script can take any result apart by site. The library shows no such part.
    pub fn remark_on_site_indicator(&mut self, x: &Tensor) -> Result<()> {
        if self.graph.library_call.is_some() {
            return Ok(());
        }
        let node = self.graph.in_place(x)?;
        (0..node.range_count()).for_each(|range| self.remark_unpooled(node.home(range)));
        Ok(())
    }

    fn remark_unpooled(&mut self, site: SiteId) {
        if site != HERE && !self.pools.told.contains(&site) {
            self.pools.told.push(site);
            self.sites.remarks.entry(site).or_default().unpooled = true;
        }
    }

    /// One more round, if any site has yet to be told something. Its failure changes nothing for the job.
    pub(super) fn send_last_remarks(&mut self, failure: Option<&Error>) {
        for (site, refusal) in &self.graph.foreseen_refusals {
            if failure.is_some_and(|failure| failure.message.contains(refusal)) {
                let reason = refusal.split_once(" refuses: ").map_or(&refusal[..], |(_, reason)| reason);
                self.sites.remarks.entry(*site).or_default().refusal = Some(reason.into());
            }
        }
        let requests = self.sites.remarks.keys().map(|&site| (site, Request::default())).collect();
        drop(self.sites.exchange(&mut self.graph, requests, self.log));
    }
}

/// The site whose ranges one map has and the other lacks, if they are otherwise the same.
fn lone_difference(a: &FederationMap, b: &FederationMap) -> Option<SiteId> {
    let (larger, smaller) = if a.ranges().len() > b.ranges().len() { (a, b) } else { (b, a) };
    let site = larger.ranges().iter().find(|range| !smaller.ranges().contains(range))?.site;
    larger.ranges().iter().filter(|range| range.site != site).eq(smaller.ranges()).then_some(site)
}
