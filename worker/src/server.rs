//! The gRPC service.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{Credentials, Expected, Named, Peer, Role};
use fedra_proto::site_server::{self, SiteServer};
use fedra_proto::{self as proto, FromSite, ToSite};
use tokio::net::TcpListener;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::custodian::Custodian;
use crate::join::Coordinator;
use crate::leases::Leases;

/// Whoever dialled. The site's `allow` then chooses among them.
pub const COORDINATORS: Expected = Expected { roles: &[Role::Coordinator], named: Named::Anyone };

/// What all of a worker's streams share.
pub struct Site {
    pub custodian: Arc<Custodian>,
    pub leases: Leases,
}

#[derive(Clone)]
pub struct Worker(Arc<Site>);

impl Worker {
    /// How long a session outlives its stream, unless its coordinator asks otherwise.
    pub const DEFAULT_LEASE: Duration = Duration::from_secs(10);

    pub fn new(custodian: Arc<Custodian>, lease: Duration) -> Self {
        Self(Arc::new(Site { custodian, leases: Leases::new(lease) }))
    }

    /// Serves until the future is dropped. Without `tls`, in plain text and to anyone.
    pub async fn serve(self, listener: TcpListener, tls: Option<Credentials>) -> Result<()> {
        let failed =
            |cause: tonic::transport::Error| Error::new(ErrorKind::Unavailable, format!("cannot serve: {cause:?}"));
        let incoming = fedra_identity::incoming(listener, tls, COORDINATORS);
        let service = SiteServer::new(self).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
        proto::server().serve_with_incoming(service, incoming).await.map_err(failed)
    }

    /// Serves a coordinator without listening, until the future is dropped.
    pub async fn join(self, coordinator: Coordinator) -> Infallible {
        Arc::new(coordinator).stay_joined(self.0).await
    }

    /// Takes no new jobs from now on. The future waits for those that run.
    pub fn drain(&self) -> impl Future<Output = ()> {
        self.0.leases.drain()
    }
}

#[tonic::async_trait]
impl site_server::Site for Worker {
    type SessionStream = ReceiverStream<Result<FromSite, Status>>;

    async fn session(&self, request: Request<Streaming<ToSite>>) -> Result<Response<Self::SessionStream>, Status> {
        let (outbox, replies) = tokio::sync::mpsc::channel(4);
        let peer = request.extensions().get::<Option<Peer>>().cloned().flatten();
        tokio::spawn(crate::stream::converse(self.0.clone(), peer, request.into_inner(), outbox));
        Ok(Response::new(ReceiverStream::new(replies)))
    }
}
