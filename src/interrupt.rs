//! Ctrl-C and SIGTERM during `fedra run`.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fedra_coordinator::Cancel;
use tokio::signal::unix::{SignalKind, signal};

/// How long a cancelled job has to stop before the process exits. A local factorisation cannot be interrupted.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// The exit status that a shell would give for the signal, once one has come.
pub struct Interrupt(Arc<OnceLock<i32>>);

impl Interrupt {
    /// Starts to watch for signals. The first cancels the job, so that its sites are told. The second ends the process.
    pub fn install(cancel: Cancel) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let [mut interrupts, mut terminations] = runtime
            .block_on(async { io::Result::Ok([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]) })?;
        let status = Arc::new(OnceLock::new());
        let shared_status = Self(status.clone());
        let watch = async move {
            let mut next = async || {
                tokio::select! {
                    _ = interrupts.recv() => SignalKind::interrupt(),
                    _ = terminations.recv() => SignalKind::terminate(),
                }
            };
            let first = next().await;
            shared_status.0.get_or_init(|| 128 + first.as_raw_value());
            cancel.cancel();
            drop(tokio::time::timeout(TIME_TO_STOP, next()).await);
            shared_status.exit_if_any();
        };
        std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(watch))?;
        Ok(Self(status))
    }

    pub fn exit_if_any(&self) {
        if let Some(&status) = self.0.get() {
            std::process::exit(status);
        }
    }
}
