//! An open connection. It ends when its peer's certificate is revoked or expires, so holding one open gains nothing.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use fedra_common::{Error, Result};
use hyper_util::rt::TokioIo;
use time::OffsetDateTime;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tonic::transport::server::Connected;
use tonic::transport::{Channel, Endpoint};

use crate::credentials::Snapshot;
use crate::verify::{HandshakeVerifier, PeerSide};
use crate::{Credentials, ExpectedPeer, Peer, errors};

const RECHECK_EVERY: Duration = Duration::from_secs(1);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// Why this end cut a connection. The layers above would only report that it was closed.
pub type CloseReason = Arc<OnceLock<Error>>;

pub struct Connection {
    io: Box<dyn Io>,
    transport: Transport,
    close_reason: CloseReason,
}

/// What is checked as the connection is read.
enum Transport {
    /// Plain text, whose first byte shows if the other end speaks TLS instead.
    Plain {
        has_read: bool,
    },
    Secure(Peer, Box<PeerVerifier>),
}

/// Verifies the peer of an open connection again, whenever the credentials change or its certificate expires.
pub struct PeerVerifier {
    credentials: Credentials,
    side: PeerSide,
    expected: ExpectedPeer,
    chain: Vec<CertificateDer<'static>>,
    checked_with: Arc<Snapshot>,
    checked_at: Instant,
}

impl PeerVerifier {
    pub fn new(credentials: Credentials, verifier: &HandshakeVerifier, chain: Vec<CertificateDer<'static>>) -> Self {
        let (side, expected, checked_with) = (verifier.side, verifier.expected.clone(), verifier.snapshot.clone());
        Self { credentials, side, expected, chain, checked_with, checked_at: Instant::now() }
    }

    fn recheck(&mut self, peer: &Peer) -> Result<()> {
        if self.checked_at.elapsed() < RECHECK_EVERY {
            return Ok(());
        }
        let snapshot = self.credentials.current();
        if !Arc::ptr_eq(&snapshot, &self.checked_with) || peer.expires < OffsetDateTime::now_utc() {
            let verdict = snapshot.trust.check(self.side, &self.expected, &self.chain[0], &self.chain[1..]);
            if let Err(refusal) = verdict {
                tracing::warn!("cut off {peer}: {}", refusal.error);
                return Err(refusal.error);
            }
        }
        (self.checked_with, self.checked_at) = (snapshot, Instant::now());
        Ok(())
    }
}

impl Connection {
    pub(crate) fn plain(io: impl Io) -> Self {
        Self { io: Box::new(io), transport: Transport::Plain { has_read: false }, close_reason: CloseReason::default() }
    }

    pub(crate) fn secure(io: impl Io, peer: Peer, peer_verifier: PeerVerifier) -> Self {
        Self {
            io: Box::new(io),
            transport: Transport::Secure(peer, Box::new(peer_verifier)),
            close_reason: CloseReason::default(),
        }
    }

    /// The verified other end. `None` in plain text.
    pub fn peer(&self) -> Option<&Peer> {
        match &self.transport {
            Transport::Plain { .. } => None,
            Transport::Secure(peer, _) => Some(peer),
        }
    }

    pub fn close_reason(&self) -> CloseReason {
        self.close_reason.clone()
    }

    /// A gRPC client's channel over this connection alone. It never dials again, since the next peer could differ.
    pub async fn into_channel(self, endpoint: &Endpoint) -> Result<Channel, tonic::transport::Error> {
        let mut unused = Some(TokioIo::new(self));
        let once = tower::service_fn(move |_| std::future::ready(unused.take().ok_or(io::Error::other("it hung up"))));
        endpoint.connect_with_connector(once).await
    }
}

/// Whether a stream begins with a TLS alert or handshake record. HTTP/2 begins with neither.
pub fn is_tls(first_bytes: &[u8]) -> bool {
    matches!(first_bytes, [21 | 22, ..])
}

/// A gRPC service finds the peer among each request's extensions.
impl Connected for Connection {
    type ConnectInfo = Option<Peer>;

    fn connect_info(&self) -> Option<Peer> {
        self.peer().cloned()
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let (this, start) = (&mut *self, buffer.filled().len());
        ready!(Pin::new(&mut this.io).poll_read(context, buffer))?;
        let verdict = match &mut this.transport {
            Transport::Plain { has_read } => {
                let is_first = !std::mem::replace(has_read, true);
                if is_first && is_tls(&buffer.filled()[start..]) { Err(errors::speaks_tls()) } else { Ok(()) }
            }
            Transport::Secure(peer, peer_verifier) => peer_verifier.recheck(peer),
        };
        if let Err(error) = verdict {
            buffer.set_filled(start);
            return Poll::Ready(Err(io::Error::other(this.close_reason.get_or_init(|| error).clone())));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
