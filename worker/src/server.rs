//! The gRPC service.

use std::sync::Arc;
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{Credentials, Expected, Named, Peer, Role};
use fedra_proto::site_server::{self, SiteServer};
use fedra_proto::{self as proto, FromSite, ToSite};
use tokio::net::TcpListener;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};

use crate::custodian::Custodian;
use crate::leases::Leases;

/// tonic sets no limit of its own.
const MAX_STREAMS_PER_CONNECTION: u32 = 256;

/// What all of a worker's streams share.
pub struct Site {
    pub custodian: Arc<Custodian>,
    pub leases: Leases,
}

pub struct Worker(Arc<Site>);

impl Worker {
    /// How long a session outlives its stream, unless a worker is told otherwise.
    pub const DEFAULT_LEASE: Duration = Duration::from_secs(10);

    pub fn new(custodian: Arc<Custodian>, lease: Duration) -> Self {
        Self(Arc::new(Site { custodian, leases: Leases::new(lease) }))
    }

    /// Serves until the future is dropped. Without `tls`, in plain text and to anyone.
    pub async fn serve(self, listener: TcpListener, tls: Option<Credentials>) -> Result<()> {
        let failed =
            |cause: tonic::transport::Error| Error::new(ErrorKind::Unavailable, format!("cannot serve: {cause:?}"));
        let server = Server::builder()
            .initial_stream_window_size(proto::STREAM_WINDOW_BYTES)
            .initial_connection_window_size(proto::CONNECTION_WINDOW_BYTES)
            .max_frame_size(proto::MAX_FRAME_BYTES)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(proto::PING_INTERVAL))
            .http2_keepalive_timeout(Some(proto::PING_TIMEOUT));
        if let Some(warning) = tls.as_ref().and_then(|credentials| credentials.warning(Role::Site)) {
            tracing::warn!("{warning}");
        }
        let coordinators = Expected { roles: &[Role::Coordinator], named: Named::Anyone };
        let incoming = fedra_identity::incoming(listener, tls, coordinators);
        let service = SiteServer::new(self).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
        server.serve_with_incoming(service, incoming).await.map_err(failed)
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
