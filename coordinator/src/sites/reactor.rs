//! Drives the sockets from the interpreter's own thread, which saves two thread switches in every round trip.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Interval, MissedTickBehavior};

/// While the interpreter computes, another thread drives the sockets this often, so that pings are answered.
const TEND_EVERY: Duration = Duration::from_secs(1);
const TEND_FOR: Duration = Duration::from_millis(2);

const WATCH_EVERY: Duration = Duration::from_millis(100);

pub struct Reactor {
    /// One for all waits, so that a short one sets no timer.
    ticks: Interval,
    runtime: Arc<Runtime>,
    /// Dropping it ends the tending thread.
    _alive: mpsc::Sender<()>,
}

impl Reactor {
    pub fn start() -> Result<Self> {
        let start = || {
            let runtime = Arc::new(Builder::new_current_thread().enable_all().build()?);
            let (tended, (alive, ended)) = (runtime.clone(), mpsc::channel());
            std::thread::Builder::new().name("keepalive".into()).spawn(move || {
                while ended.recv_timeout(TEND_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                    tended.block_on(async { tokio::time::sleep(TEND_FOR).await });
                }
            })?;
            let mut ticks = runtime.block_on(async { tokio::time::interval(WATCH_EVERY) });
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

    /// Also calls `meanwhile` now and then, whose error ends the wait.
    pub fn watch<T>(&mut self, future: impl Future<Output = T>, meanwhile: impl Fn() -> Result<()>) -> Result<T> {
        self.runtime.block_on(async {
            let mut future = std::pin::pin!(future);
            loop {
                tokio::select! {
                    biased;
                    _ = self.ticks.tick() => meanwhile()?,
                    outcome = &mut future => return Ok(outcome),
                }
            }
        })
    }
}
