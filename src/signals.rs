//! Signals as streams, which is how the daemons take their requests to reload and to stop.

use std::pin::Pin;
use std::task::{Context, Poll};

use fedra_common::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_stream::Stream;

use crate::usage;

/// A stream that yields whenever one of its signals arrives. Once it exists, those signals no longer end the process.
/// The default stream never yields.
#[derive(Default)]
pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn hangups() -> Result<Self> {
        Self::catch(&[SignalKind::hangup()], "SIGHUP")
    }

    pub fn terminations() -> Result<Self> {
        Self::catch(&[SignalKind::terminate()], "SIGTERM")
    }

    pub fn terminations_and_interrupts() -> Result<Self> {
        Self::catch(&[SignalKind::terminate(), SignalKind::interrupt()], "signals")
    }

    fn catch(kinds: &[SignalKind], name: &str) -> Result<Self> {
        let signals: std::io::Result<_> = kinds.iter().map(|&kind| signal(kind)).collect();
        signals.map(Self).map_err(|cause| usage(format!("cannot wait for {name}: {cause}")))
    }
}

impl Stream for Signals {
    type Item = ();

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<()>> {
        for signal in &mut self.0 {
            if let ready @ Poll::Ready(_) = signal.poll_recv(context) {
                return ready;
            }
        }
        Poll::Pending
    }
}
