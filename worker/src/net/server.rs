//! The gRPC service.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_identity::{Credentials, Expected, Named, Peer, Role};
use fedra_proto::site_server::{self, SiteServer};
use fedra_proto::{self as proto, FromSite, ToSite};
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status, Streaming};
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use crate::net::join::Coordinator;
use crate::net::leases::Leases;
use crate::state::WorkerState;

/// Whoever dialled. The site's `allow` then chooses among them.
pub const COORDINATORS: Expected = Expected { roles: &[Role::Coordinator], named: Named::Anyone };

/// What all of a worker's streams share.
pub struct Site {
    pub custodian: Arc<WorkerState>,
    pub leases: Leases,
    health: HealthReporter,
}

impl Site {
    /// A site is healthy while a coordinator can start a job at it.
    pub async fn set_reachable(&self, is_reachable: bool) {
        let is_serving = is_reachable && !self.leases.is_draining();
        self.health
            .set_service_status("", if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing })
            .await;
    }
}

#[derive(Clone)]
pub struct Worker(Arc<Site>);

impl Worker {
    /// How long a session outlives its stream, unless its coordinator asks otherwise.
    pub const DEFAULT_LEASE: Duration = Duration::from_secs(10);

    pub fn new(custodian: Arc<WorkerState>, lease: Duration) -> Self {
        let site = Arc::new(Site { custodian, leases: Leases::new(lease), health: HealthReporter::new() });
        // After the catalog, so that unused files go first.
        memory::register(Arc::<Site>::downgrade(&site));
        Self(site)
    }

    /// Not serving until the worker listens or has joined.
    pub async fn health(&self) -> HealthReporter {
        self.0.set_reachable(false).await;
        self.0.health.clone()
    }

    /// Serves until the future is dropped. Without `tls`, in plain text and to anyone.
    pub async fn serve(self, listener: TcpListener, tls: Option<Credentials>) -> Result<()> {
        let failed =
            |cause: tonic::transport::Error| Error::new(ErrorKind::Unavailable, format!("cannot serve: {cause:?}"));
        let incoming = fedra_identity::incoming(listener, tls, COORDINATORS);
        let health = HealthServer::new(HealthService::from_health_reporter(self.0.health.clone()));
        self.0.set_reachable(true).await;
        let service = SiteServer::new(self).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
        proto::server().add_service(health).add_service(service).serve_with_incoming(incoming).await.map_err(failed)
    }

    /// Serves streams of bytes within this process, in plain text, until the future is dropped.
    pub async fn serve_pipes(self, pipes: mpsc::UnboundedReceiver<DuplexStream>) {
        let service = SiteServer::new(self).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
        let incoming = UnboundedReceiverStream::new(pipes).map(Ok::<_, Infallible>);
        drop(proto::server().serve_with_incoming(service, incoming).await);
    }

    /// Serves a coordinator without listening, until the future is dropped.
    pub async fn join(self, coordinator: Coordinator) -> Infallible {
        Arc::new(coordinator).stay_joined(self.0).await
    }

    /// Takes no new jobs from now on. The future waits for those that run.
    pub fn drain(&self) -> impl Future<Output = ()> {
        let drained = self.0.leases.drain();
        async {
            self.0.set_reachable(false).await;
            drained.await;
        }
    }
}

#[tonic::async_trait]
impl site_server::Site for Worker {
    type SessionStream = ReceiverStream<Result<FromSite, Status>>;

    async fn session(&self, request: Request<Streaming<ToSite>>) -> Result<Response<Self::SessionStream>, Status> {
        let (outbox, replies) = mpsc::channel(4);
        let peer = request.extensions().get::<Option<Peer>>().cloned().flatten();
        tokio::spawn(crate::net::stream::converse(self.0.clone(), peer, request.into_inner(), outbox));
        Ok(Response::new(ReceiverStream::new(replies)))
    }
}
