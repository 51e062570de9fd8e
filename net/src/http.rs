//! Serves HTTP beside a daemon's real work, so that no caller can take the descriptors which that needs.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// A browser opens about six. Further callers wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 64;

/// How long a connection may take to bring the head of its next request.
const IDLE: Duration = Duration::from_secs(5);

/// How long a connection may last at all, which also ends one that sends its body or reads its reply slowly.
const LIFETIME: Duration = Duration::from_secs(300);

/// Serves until the future is dropped.
pub async fn serve(mut listener: TcpListener, router: Router) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE);
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let connection = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            drop(tokio::time::timeout(LIFETIME, connection).await);
            drop(permit);
        });
    }
}
