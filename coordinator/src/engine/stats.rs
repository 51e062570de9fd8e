//! What a job cost, as measured, beside what the planner expected.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use fedra_common::table::{Table, bytes, seconds};
use fedra_planner::SiteId;
use fedra_planner::graph::{Graph, Node};
use fedra_planner::plan::Planner;
use serde::Serialize;

use crate::sites::Exchange;

/// `docs/planner.md` describes the fields, which `--stats-json` writes.
#[derive(Debug, Default, Serialize)]
pub struct Stats {
    seconds: f64,
    rounds: u64,
    opening_rounds: u64,
    plans: PlanStats,
    sites: Vec<SiteStats>,
    ops: BTreeMap<String, OpStats>,
    rewrites: BTreeMap<String, u64>,
}

#[derive(Debug, Default, Serialize)]
struct PlanStats {
    made: u64,
    reused: u64,
    estimated_seconds: f64,
    seconds: f64,
}

#[derive(Debug, Default, Serialize)]
struct SiteStats {
    name: String,
    requests: u64,
    bytes_to: u64,
    bytes_from: u64,
    row_cells_fetched: u64,
    busy_seconds: f64,
    latency_seconds: f64,
    bytes_per_second: f64,
}

#[derive(Debug, Default, Serialize)]
struct OpStats {
    count: u64,
    estimated_seconds: f64,
    seconds: f64,
}

impl Stats {
    /// The list leaves out the coordinator, which is site 0.
    fn site(&mut self, site: SiteId) -> &mut SiteStats {
        self.sites.resize_with(self.sites.len().max(site), SiteStats::default);
        &mut self.sites[site - 1]
    }

    pub(super) fn round(&mut self, exchanges: &BTreeMap<SiteId, Exchange>, is_opening: bool) {
        *(if is_opening { &mut self.opening_rounds } else { &mut self.rounds }) += u64::from(!exchanges.is_empty());
        for (&site, exchange) in exchanges {
            let site = self.site(site);
            site.requests += 1;
            site.bytes_to += exchange.bytes_sent as u64;
            site.bytes_from += exchange.bytes_received as u64;
            site.busy_seconds += exchange.reply.as_ref().map_or(0.0, |reply| reply.busy.as_secs_f64());
        }
    }

    pub(super) fn fetched(&mut self, site: SiteId, row_cells: usize) {
        self.site(site).row_cells_fetched += row_cells as u64;
    }

    pub(super) fn ran(&mut self, pending: &Node, estimate: f64, measured: f64) {
        let op = self.ops.entry(pending.op_name().unwrap_or_default()).or_default();
        op.count += 1;
        op.estimated_seconds += estimate;
        op.seconds += measured;
    }

    pub(super) fn planned(&mut self, estimate: f64, measured: Duration) {
        self.plans.estimated_seconds += estimate;
        self.plans.seconds += measured.as_secs_f64();
    }

    pub(super) fn finish(&mut self, graph: &Graph, planner: &Planner, elapsed: Duration) {
        self.seconds = elapsed.as_secs_f64();
        (self.plans.made, self.plans.reused) = (planner.made, planner.reused);
        self.rewrites = graph.rewrites.iter().map(|(rewrite, &count)| (rewrite.to_string(), count)).collect();
        for (id, profile) in graph.sites.iter().enumerate().skip(1) {
            let site = self.site(id);
            (site.name, site.latency_seconds, site.bytes_per_second) =
                (profile.name.clone(), profile.latency, profile.bandwidth);
        }
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, opening_rounds, plans, .. } = self;
        writeln!(out, "time: {}", seconds(self.seconds))?;
        writeln!(out, "round trips: {rounds}, and {opening_rounds} to open data")?;
        let (measured, estimated) = (seconds(plans.seconds), seconds(plans.estimated_seconds));
        writeln!(
            out,
            "plans: {} made, {} reused; they took {measured}, estimated at {estimated}",
            plans.made, plans.reused
        )?;
        for (rewrite, count) in &self.rewrites {
            writeln!(out, "rewrite: {rewrite}, {count} times")?;
        }
        if !self.sites.is_empty() {
            let mut table = Table::new([
                "site",
                "requests",
                "sent to it",
                "from it",
                "rows fetched",
                "busy",
                "latency",
                "bandwidth",
            ]);
            for site in &self.sites {
                table.push([
                    site.name.clone(),
                    site.requests.to_string(),
                    bytes(site.bytes_to as f64),
                    bytes(site.bytes_from as f64),
                    if site.row_cells_fetched == 0 {
                        "none".into()
                    } else {
                        format!("{} cells", site.row_cells_fetched)
                    },
                    seconds(site.busy_seconds),
                    seconds(site.latency_seconds),
                    format!("{}/s", bytes(site.bytes_per_second)),
                ]);
            }
            write!(out, "\n{table}")?;
        }
        if !self.ops.is_empty() {
            let mut ops: Vec<_> = self.ops.iter().collect();
            ops.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
            let mut table = Table::new(["planned op", "count", "estimated", "measured, all sites and threads"]);
            for (name, op) in ops {
                table.push([name.clone(), op.count.to_string(), seconds(op.estimated_seconds), seconds(op.seconds)]);
            }
            write!(out, "\n{table}")?;
        }
        Ok(())
    }
}
