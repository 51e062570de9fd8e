//! What the coordinator counts. No label is a text that a caller chose.

use std::time::Duration;

use fedra_proto::job::State;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{Daemon, state_name};

pub struct Metrics {
    ended: Family<Vec<(&'static str, &'static str)>, Counter>,
    seconds: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        let metrics = Self { ended: Family::default(), seconds: Histogram::new(exponential_buckets(0.25, 4.0, 10)) };
        // A series that starts at 1 would hide its first job from `rate`.
        [State::Done, State::Failed, State::Cancelled].into_iter().for_each(|state| drop(metrics.of(state)));
        metrics
    }

    fn of(&self, state: State) -> Counter {
        self.ended.get_or_create_owned(&vec![("state", state_name(state))])
    }

    pub fn ended(&self, state: State) {
        self.of(state).inc();
    }

    pub fn ran_for(&self, time: Duration) {
        self.seconds.observe(time.as_secs_f64());
    }
}

impl Daemon {
    /// As they are now.
    pub fn report_metrics(&self, registry: &mut Registry) {
        let (running, queued) = self.queue.jobs();
        registry.register("jobs_running", "Jobs that are running", ConstGauge::new(running.len() as i64));
        registry.register("jobs_queued", "Jobs that wait for their turn", ConstGauge::new(queued.len() as i64));
        registry.register("jobs_ended", "Jobs that have ended", self.metrics.ended.clone());
        registry.register("job_seconds", "How long jobs ran", self.metrics.seconds.clone());

        let federation = self.roster.current();
        let (joined, sites) = (federation.switchboard.joined(), Family::<Vec<(&str, String)>, Gauge>::default());
        for (name, _) in federation.members.iter().filter(|(_, member)| member.address.is_none()) {
            let label = name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            sites.get_or_create(&vec![("site", label)]).set(joined.contains(name).into());
        }
        registry.register("site_joined", "Whether a site that dials out can be called", sites);
    }
}
