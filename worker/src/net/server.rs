//! The `Site` service of `site.proto`.

use std::convert::Infallible;
use std::sync::Arc;

use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_identity::{Credentials, ExpectedName, ExpectedPeer, Peer, Role};
use fedra_net::health::Health;
use fedra_proto::site_server::{self, SiteServer};
use fedra_proto::{self as proto, FromSite, ToSite};
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status, Streaming};

use crate::net::join::JoinClient;
use crate::net::leases::Leases;
use crate::state::WorkerState;

/// The peers of a worker: any coordinator of the federation. The site's `allow` then chooses among them.
pub const COORDINATORS: ExpectedPeer = ExpectedPeer { roles: &[Role::Coordinator], named: ExpectedName::Anyone };

/// What all of a worker's streams share.
pub struct ServerState {
    pub worker: Arc<WorkerState>,
    pub leases: Leases,
    health: Health,
}

impl ServerState {
    /// Updates the health status. A site is healthy while a coordinator can start a job at it.
    pub async fn set_reachable(&self, is_reachable: bool) {
        self.health.set_serving(is_reachable && !self.leases.is_draining()).await;
    }
}

#[derive(Clone)]
pub struct Server(Arc<ServerState>);

impl Server {
    pub fn new(worker: Arc<WorkerState>) -> Self {
        let server = Arc::new(ServerState { worker, leases: Leases::default(), health: Health::default() });
        // The catalog was registered before, so unused files are dropped before any job loses its values.
        memory::register(Arc::<ServerState>::downgrade(&server));
        Self(server)
    }

    /// The worker's health, which is "not serving" until it listens or has joined.
    pub async fn health(&self) -> Health {
        self.0.set_reachable(false).await;
        self.0.health.clone()
    }

    /// Serves until the future is dropped. Without `tls`, in plain text and to anyone.
    pub async fn serve(self, listener: TcpListener, tls: Option<Credentials>) -> Result<()> {
        let failed =
            |cause: tonic::transport::Error| Error::new(ErrorKind::Unavailable, format!("cannot serve: {cause:?}"));
        let incoming = fedra_identity::incoming(listener, tls, COORDINATORS);
        let health = self.0.health.service();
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
    pub async fn join(self, client: JoinClient) -> Infallible {
        Arc::new(client).stay_joined(self.0).await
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
impl site_server::Site for Server {
    type SessionStream = ReceiverStream<Result<FromSite, Status>>;

    async fn session(&self, request: Request<Streaming<ToSite>>) -> Result<Response<Self::SessionStream>, Status> {
        let (outbox, replies) = mpsc::channel(4);
        let peer = request.extensions().get::<Option<Peer>>().cloned().flatten();
        tokio::spawn(crate::net::stream::serve_stream(self.0.clone(), peer, request.into_inner(), outbox));
        Ok(Response::new(ReceiverStream::new(replies)))
    }
}
