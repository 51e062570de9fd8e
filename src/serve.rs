//! `fedra worker`.

use std::io::IsTerminal;

use fedra_common::{Error, ErrorKind, Result};
use fedra_worker::Worker;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tracing_subscriber::EnvFilter;

use crate::cli::WorkerArguments;
use crate::usage;

pub fn serve(arguments: WorkerArguments) -> Result<()> {
    if !arguments.insecure {
        return Err(usage("a worker with no certificates does not listen")
            .with_help("for a trial in plain text, add `--insecure`"));
    }
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
    arguments.budget.apply();

    let worker = Worker::new(&arguments.data, arguments.release.into(), Worker::DEFAULT_LEASE)?;
    runtime()?.block_on(async {
        let (listener, address) = listen(&arguments.listen).await?;
        tracing::warn!("plain text: anyone who can connect can ask, and anyone on the network can read the answers");
        tracing::info!(data = ?arguments.data, "listening on {address}");
        worker.serve(listener, None).await
    })
}

/// Kernels have threads of their own, so a few are enough for the sockets.
pub fn runtime() -> Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.map_err(|cause| Error::new(ErrorKind::Unavailable, format!("cannot use the network: {cause}")))
}

pub async fn listen(address: &str) -> Result<(TcpListener, std::net::SocketAddr)> {
    let bind = async {
        let listener = TcpListener::bind(address).await?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bind.await.map_err(|cause| usage(format!("cannot listen on {address:?}: {cause}")))
}
