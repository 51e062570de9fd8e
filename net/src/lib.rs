//! The sockets that coordinators, workers and analysts' clients all need. A [`Route`] dials a peer, a [`Backoff`] paces
//! the retries, and [`listen`] opens a port. [`health`] and [`metrics`] are what both daemons serve to their operators,
//! and [`http`] serves pages within limits.
//!
//! Nothing here knows a role or a gRPC call of fedra's. Each caller has its own time limits, and words its own errors.

mod backoff;
mod dial;
pub mod health;
pub mod http;
pub mod metrics;
mod proxy;

use std::io::ErrorKind::{InvalidInput, PermissionDenied};
use std::net::SocketAddr;

use fedra_common::{Error, ErrorKind, Result};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

pub use backoff::Backoff;
pub use dial::{DialError, PeerChannel, Route};

/// A runtime for sockets. Kernels have threads of their own, so two are enough here.
pub fn runtime() -> Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.map_err(|cause| Error::new(ErrorKind::Unavailable, format!("cannot use the network: {cause}")))
}

/// Binds `address`, and also returns the bound address, which differs for port 0.
pub async fn listen(address: &str) -> Result<(TcpListener, SocketAddr)> {
    let bind = async {
        let listener = TcpListener::bind(address).await?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bind.await.map_err(|cause| {
        // A busy port, or an address that the network has not brought up yet, is worth another try. A service manager
        // tells that by the exit status.
        let is_permanent = matches!(cause.kind(), InvalidInput | PermissionDenied);
        let kind = if is_permanent { ErrorKind::Usage } else { ErrorKind::Unavailable };
        Error::new(kind, format!("cannot listen on {address:?}: {cause}"))
    })
}
