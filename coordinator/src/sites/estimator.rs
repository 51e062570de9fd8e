//! Learns a link's latency and bandwidth from the traffic that a job has anyway.

use std::time::Duration;

use fedra_planner::SiteProfile;

use super::stream::Exchange;

/// The smallest transfer that counts as a sample of bandwidth. Smaller ones say more about latency than about
/// bandwidth.
const MIN_SAMPLE_BYTES: usize = 64 << 10;

pub struct LinkEstimator {
    /// The shortest round trip seen, less the site's own work.
    latency: f64,
    stated_bandwidth: Option<f64>,
    /// The bytes of all samples, and the seconds that they took beyond their latency.
    bytes: f64,
    seconds: f64,
}

impl LinkEstimator {
    pub fn new(handshake_time: Duration, stated_bandwidth: Option<f64>) -> Self {
        Self { latency: handshake_time.as_secs_f64(), stated_bandwidth, bytes: 0.0, seconds: 0.0 }
    }

    pub fn observe(&mut self, exchange: &Exchange) {
        let Ok(reply) = &exchange.reply else { return };
        let in_transit = exchange.elapsed.saturating_sub(reply.busy).as_secs_f64();
        let bytes = exchange.bytes_sent + exchange.bytes_received;
        self.latency = self.latency.min(in_transit / exchange.requests as f64);
        if bytes >= MIN_SAMPLE_BYTES {
            self.bytes += bytes as f64;
            self.seconds += in_transit - self.latency * exchange.requests as f64;
        }
    }

    fn bandwidth(&self) -> f64 {
        // The first guess is 250 KB for each round trip: 5 MB/s between hospitals, 1 GB/s within a building. It
        // counts as one sample, so measurements soon outweigh it.
        let guess = (250e3 / self.latency).clamp(1e6, 1e9);
        let prior = MIN_SAMPLE_BYTES as f64;
        self.stated_bandwidth.unwrap_or((prior + self.bytes) / (prior / guess + self.seconds))
    }

    /// Puts the estimates into a site's profile. Small changes are left out, since each would make the cached plans
    /// miss.
    pub fn update(&self, profile: &mut SiteProfile) {
        for (known, measured) in [(&mut profile.latency, self.latency), (&mut profile.bandwidth, self.bandwidth())] {
            if !(0.75..1.33).contains(&(measured / *known)) {
                *known = measured;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fedra_common::protocol::udf::Reply;

    use super::*;

    fn transfer(bytes: usize, millis: u64, busy_millis: u64) -> Exchange {
        let reply = Ok(Reply { busy: Duration::from_millis(busy_millis), ..Reply::default() });
        Exchange { reply, requests: 1, bytes_sent: 0, bytes_received: bytes, elapsed: Duration::from_millis(millis) }
    }

    #[test]
    fn transfers_correct_the_first_guess_but_not_a_stated_bandwidth() {
        let mut estimators = [None, Some(3e6)].map(|stated| LinkEstimator::new(Duration::from_millis(80), stated));
        for estimator in &mut estimators {
            estimator.observe(&transfer(100, 950, 900));
        }
        assert_eq!((estimators[0].latency, estimators[0].bandwidth().round()), (0.05, 5e6));
        for estimator in &mut estimators {
            estimator.observe(&transfer(40_000_000, 1250, 200));
        }
        assert!((estimators[0].bandwidth() / 40e6 - 1.0).abs() < 0.02);
        assert_eq!(estimators[1].bandwidth(), 3e6);
    }
}
