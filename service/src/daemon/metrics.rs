//! The coordinator's Prometheus metrics. No label is a text that a caller chose.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Daemon;
use crate::view::{JobState, state_name};

pub struct Metrics {
    ended: Family<Vec<(&'static str, &'static str)>, Counter>,
    seconds: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        let metrics = Self { ended: Family::default(), seconds: Histogram::new(exponential_buckets(0.25, 4.0, 10)) };
        // A series that starts at 1 would hide its first job from `rate`.
        for state in [JobState::Done, JobState::Failed, JobState::Cancelled] {
            metrics.ended_as(state);
        }
        metrics
    }

    /// The counter of the jobs that ended in this state. The first call adds its series.
    fn ended_as(&self, state: JobState) -> Counter {
        self.ended.get_or_create_owned(&vec![("state", state_name(state))])
    }

    pub fn count_end(&self, state: JobState) {
        self.ended_as(state).inc();
    }

    pub fn observe_run_time(&self, time: Duration) {
        self.seconds.observe(time.as_secs_f64());
    }
}

impl Daemon {
    /// Adds the daemon's metrics, with their present values.
    pub(super) fn register_metrics(&self, registry: &mut Registry) {
        fedra_net::metrics::register_memory(registry, self.memory.reserved());
        let (running, queued) = self.queue.count_running_and_queued();
        registry.register("jobs_running", "Jobs that are running", ConstGauge::new(running as i64));
        registry.register("jobs_queued", "Jobs that wait for their turn", ConstGauge::new(queued as i64));
        registry.register("jobs_ended", "Jobs that have ended", self.metrics.ended.clone());
        registry.register("job_seconds", "How long jobs ran", self.metrics.seconds.clone());

        let federation = self.membership.current();
        let (joined, sites) = (federation.switchboard.joined(), Family::<Vec<(&str, String)>, Gauge>::default());
        for (name, _) in federation.members.iter().filter(|(_, member)| member.address.is_none()) {
            let label = name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            sites.get_or_create(&vec![("site", label)]).set(joined.contains(name).into());
        }
        registry.register("site_joined", "Whether a site that dials out can be called", sites);
    }
}
