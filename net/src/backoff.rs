//! Exponential back-off between tries to reach a peer.

use std::time::Duration;

/// A series of delays, each twice the one before, up to a limit.
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
    has_jitter: bool,
}

impl Backoff {
    pub fn exponential(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first, has_jitter: false }
    }

    pub fn constant(delay: Duration) -> Self {
        Self::exponential(delay, delay)
    }

    /// Shortens each delay by up to half at random, so that peers that lost one server do not all return at once.
    pub fn with_jitter(self) -> Self {
        Self { has_jitter: true, ..self }
    }

    /// The longest that the next [`wait`](Self::wait) takes.
    pub fn next_delay(&self) -> Duration {
        self.next
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.advance()).await;
    }

    /// Starts again from the first delay.
    pub fn reset(&mut self) {
        self.next = self.first;
    }

    fn advance(&mut self) -> Duration {
        let delay = self.next;
        self.next = (delay * 2).min(self.longest);
        if self.has_jitter { delay.mul_f64(rand::random_range(0.5..1.0)) } else { delay }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn delays_double_up_to_the_limit_and_start_again_after_a_reset() {
        let mut backoff = Backoff::exponential(20 * MS, 100 * MS);
        assert_eq!([(); 5].map(|()| backoff.advance().as_millis()), [20, 40, 80, 100, 100]);
        backoff.reset();
        assert_eq!(backoff.advance(), 20 * MS);
    }

    #[test]
    fn jitter_takes_at_most_half_of_a_delay_and_does_not_add_up() {
        let mut backoff = Backoff::constant(100 * MS).with_jitter();
        let delays = [(); 200].map(|()| backoff.advance());
        assert!(delays.iter().all(|delay| (50 * MS..=100 * MS).contains(delay)));
        assert!(delays.iter().any(|delay| *delay != delays[0]));
    }
}
