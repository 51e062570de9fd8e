//! What a job cost, as measured, beside what the planner expected.

mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fedra_dml::{Sources, Span};
use fedra_planner::graph::Graph;
use fedra_planner::plan::{Planner, Step};
use fedra_planner::{HERE, SiteId};
use serde::{Deserialize, Deserializer, Serialize};

use crate::sites::Exchange;

/// A job's statistics, as `--stats-json` writes them. `docs/reference/explain.md` describes the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    /// In a rehearsal, the start of each branch or loop body that was reached but never entered, outside the library.
    #[serde(skip)]
    pub untaken_branches: Vec<String>,
    pub seconds: f64,
    pub rounds: u64,
    pub opening_rounds: u64,
    pub plans: PlanStats,
    pub sites: Vec<SiteStats>,
    pub ops: BTreeMap<String, OpStats>,
    pub rewrites: BTreeMap<String, u64>,
    /// The ratio of compression, by matrix and site.
    #[serde(deserialize_with = "ratios")]
    pub compression: BTreeMap<String, BTreeMap<String, f64>>,
    pub rows_fetched_at: Vec<String>,
    #[serde(skip)]
    fetched_spans: BTreeSet<Span>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanStats {
    pub made: u64,
    pub reused: u64,
    pub planning_seconds: f64,
    #[serde(deserialize_with = "null_as_infinity")]
    pub estimated_seconds: f64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteStats {
    pub name: String,
    pub requests: u64,
    pub bytes_to: u64,
    pub bytes_from: u64,
    pub row_cells_fetched: u64,
    pub busy_seconds: f64,
    pub transit_seconds: f64,
    #[serde(deserialize_with = "null_as_infinity")]
    pub latency_seconds: f64,
    #[serde(deserialize_with = "null_as_infinity")]
    pub bytes_per_second: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpStats {
    pub count: u64,
    #[serde(deserialize_with = "null_as_infinity")]
    pub estimated_seconds: f64,
    pub seconds: f64,
}

/// Reads an estimate, which need not be finite. JSON has `null` for such a number.
fn null_as_infinity<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or(f64::INFINITY))
}

/// Reads the ratios of compression. Sites report them, so they need not be finite either.
fn ratios<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, BTreeMap<String, f64>>, D::Error> {
    let by_matrix = BTreeMap::<String, BTreeMap<String, Option<f64>>>::deserialize(input)?;
    let read = |(site, ratio): (String, Option<f64>)| (site, ratio.unwrap_or(f64::INFINITY));
    Ok(by_matrix.into_iter().map(|(matrix, by_site)| (matrix, by_site.into_iter().map(read).collect())).collect())
}

/// The purpose of a round trip. The statistics count those that open data apart from all others.
#[derive(Clone, Copy)]
pub enum RoundKind {
    Opening,
    Work,
}

impl Stats {
    /// A site's entry. The list leaves out the coordinator, which is site 0.
    fn site(&mut self, site: SiteId) -> &mut SiteStats {
        self.sites.resize_with(self.sites.len().max(site), SiteStats::default);
        &mut self.sites[site - 1]
    }

    pub(super) fn round(&mut self, exchanges: &BTreeMap<SiteId, Exchange>, kind: RoundKind) {
        let rounds = exchanges.values().map(|exchange| exchange.requests).max().unwrap_or(0);
        match kind {
            RoundKind::Opening => self.opening_rounds += rounds,
            RoundKind::Work => self.rounds += rounds,
        }
        for (&site, exchange) in exchanges {
            let site = self.site(site);
            site.requests += exchange.requests;
            site.bytes_to += exchange.bytes_sent as u64;
            site.bytes_from += exchange.bytes_received as u64;
            let busy = exchange.reply.as_ref().map_or(Duration::ZERO, |reply| reply.busy);
            site.busy_seconds += busy.as_secs_f64();
            site.transit_seconds += exchange.elapsed.saturating_sub(busy).as_secs_f64();
        }
    }

    /// Counts cells that belong to single rows of a site's data.
    pub(super) fn record_fetch(&mut self, site: SiteId, row_cells: usize, span: Span) {
        if site != HERE {
            self.site(site).row_cells_fetched += row_cells as u64;
            self.fetched_spans.insert(span);
        }
    }

    pub(super) fn record_op(&mut self, step: &Step, measured: f64) {
        let op = self.ops.entry(step.name.clone()).or_default();
        op.count += 1;
        op.estimated_seconds += step.estimate;
        op.seconds += measured;
    }

    pub(super) fn record_compression(&mut self, matrix: &str, site: &str, ratio: f64) {
        self.compression.entry(matrix.into()).or_default().insert(site.into(), ratio);
    }

    pub(super) fn record_plan(&mut self, planning: Duration, estimate: f64, measured: Duration) {
        self.plans.planning_seconds += planning.as_secs_f64();
        self.plans.estimated_seconds += estimate;
        self.plans.seconds += measured.as_secs_f64();
    }

    pub(super) fn finish(&mut self, graph: &Graph, planner: &Planner, sources: &Sources, elapsed: Duration) {
        let locations = self.fetched_spans.iter().map(|&span| sources.location(span));
        self.rows_fetched_at = locations.map(|at| format!("{}:{}", at.file, at.line)).collect();
        self.rows_fetched_at.dedup();
        self.seconds = elapsed.as_secs_f64();
        (self.plans.made, self.plans.reused) = (planner.made, planner.reused);
        self.rewrites = graph.rewrites().iter().map(|(rewrite, &count)| (rewrite.to_string(), count)).collect();
        for (id, profile) in graph.sites.iter().enumerate().skip(1) {
            let site = self.site(id);
            (site.name, site.latency_seconds, site.bytes_per_second) =
                (profile.name.clone(), profile.latency, profile.bandwidth);
        }
    }
}
