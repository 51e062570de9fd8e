//! The worker's Prometheus metrics. None has a label, so none reveals a data set, a caller or a value.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub struct Metrics {
    pub admitted: Counter,
    pub denied: Counter,
    pub request_seconds: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        let request_seconds = Histogram::new(exponential_buckets(1e-4, 10.0, 8));
        Self { admitted: Counter::default(), denied: Counter::default(), request_seconds }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("jobs_admitted", "Jobs that were let in", self.admitted.clone());
        registry.register("jobs_denied", "Jobs that were turned away", self.denied.clone());
        registry.register("request_seconds", "How long requests took to compute", self.request_seconds.clone());
    }
}
