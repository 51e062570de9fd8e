//! Drives the sockets from the interpreter's own thread, which saves two thread switches in every round trip.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Interval, MissedTickBehavior};

/// While the interpreter computes, another thread drives the sockets this often, so that pings are answered.
const KEEPALIVE_EVERY: Duration = Duration::from_secs(1);
const KEEPALIVE_FOR: Duration = Duration::from_millis(2);

const TICK_EVERY: Duration = Duration::from_millis(100);

pub struct Reactor {
    /// One timer for all waits, so that a short one sets no timer.
    ticks: Interval,
    runtime: Arc<Runtime>,
    /// Dropping this sender ends the keepalive thread.
    _alive: mpsc::Sender<()>,
}

impl Reactor {
    pub fn start() -> Result<Self> {
        let start = || {
            let runtime = Arc::new(Builder::new_current_thread().enable_all().build()?);
            let (shared, (alive, ended)) = (runtime.clone(), mpsc::channel());
            std::thread::Builder::new().name("keepalive".into()).spawn(move || {
                while ended.recv_timeout(KEEPALIVE_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                    shared.block_on(async { tokio::time::sleep(KEEPALIVE_FOR).await });
                }
            })?;
            let mut ticks = runtime.block_on(async { tokio::time::interval(TICK_EVERY) });
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Ok(Self { ticks, runtime, _alive: alive })
        };
        start().map_err(|cause: std::io::Error| {
            Error::new(ErrorKind::Unavailable, format!("cannot use the network: {cause}"))
        })
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Runs a future to its end, and calls `on_tick` ten times a second meanwhile. An error from that ends the wait.
    pub fn block_on_with_ticks<T>(
        &mut self,
        future: impl Future<Output = T>,
        on_tick: impl Fn() -> Result<()>,
    ) -> Result<T> {
        self.runtime.block_on(async {
            let mut future = std::pin::pin!(future);
            loop {
                tokio::select! {
                    biased;
                    _ = self.ticks.tick() => on_tick()?,
                    outcome = &mut future => return Ok(outcome),
                }
            }
        })
    }
}
