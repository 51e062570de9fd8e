//! The standard gRPC health check. A daemon also serves it on a Unix socket, so that a check on its own machine needs
//! neither a port nor a certificate.

use std::io::ErrorKind::AddrInUse;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use fedra_common::{Error, ErrorKind, Result};
use hyper_util::rt::TokioIo;
use tokio::net::{UnixListener, UnixStream};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::{Channel, Endpoint, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

/// Whether a daemon takes new jobs. It starts as serving, and clones share one status.
#[derive(Clone, Default)]
pub struct Health(HealthReporter);

impl Health {
    pub async fn set_serving(&self, is_serving: bool) {
        use tonic_health::ServingStatus::{NotServing, Serving};
        self.0.set_service_status("", if is_serving { Serving } else { NotServing }).await;
    }

    /// The gRPC service that answers with this status.
    pub fn service(&self) -> HealthServer<HealthService> {
        HealthServer::new(HealthService::from_health_reporter(self.0.clone()))
    }

    /// Serves on a Unix socket in the background. A socket that a dead process has left there is replaced.
    pub fn serve_on_socket(&self, socket: &Path) -> Result<()> {
        let is_socket = || socket.symlink_metadata().is_ok_and(|it| it.file_type().is_socket());
        let bind = || {
            if is_socket() && std::os::unix::net::UnixStream::connect(socket).is_err() {
                std::fs::remove_file(socket)?;
            }
            UnixListener::bind(socket)
        };
        let listener = bind().map_err(|cause| {
            let kind = if cause.kind() == AddrInUse && is_socket() { ErrorKind::Unavailable } else { ErrorKind::Usage };
            Error::new(kind, format!("`health`: cannot make the socket {socket:?}: {cause}"))
        })?;
        tokio::spawn(Server::builder().serve_with_incoming(self.service(), UnixListenerStream::new(listener)));
        Ok(())
    }
}

/// Opens a channel to the socket of [`Health::serve_on_socket`].
pub async fn connect_to_socket(socket: &Path) -> Result<Channel> {
    let path = socket.to_owned();
    let connect = tower::service_fn(move |_| {
        let path = path.clone();
        async { UnixStream::connect(path).await.map(TokioIo::new) }
    });
    Endpoint::from_static("http://localhost").connect_with_connector(connect).await.map_err(|cause| {
        Error::new(ErrorKind::Unavailable, format!("cannot connect to {socket:?}: {}", fedra_proto::root_cause(&cause)))
    })
}

/// Asks the daemon at the other end of `channel` whether it takes new jobs.
pub async fn is_serving(channel: Channel) -> Result<bool> {
    match HealthClient::new(channel).check(HealthCheckRequest::default()).await {
        Ok(response) => Ok(response.get_ref().status() == ServingStatus::Serving),
        Err(status) => Err(Error::new(ErrorKind::Unavailable, fedra_proto::reason(&status))),
    }
}
