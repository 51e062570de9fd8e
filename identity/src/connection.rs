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

use crate::credentials::Loaded;
use crate::verify::{Side, Verifier};
use crate::{Credentials, Expected, Peer, explain};

const RECHECK_EVERY: Duration = Duration::from_secs(1);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// Why this end cut a connection. The layers above would only report that it was closed.
pub type Fault = Arc<OnceLock<Error>>;

pub struct Connection {
    io: Box<dyn Io>,
    watch: Watch,
    fault: Fault,
}

enum Watch {
    /// Only the first byte can tell that the other end speaks TLS.
    Plain {
        has_read: bool,
    },
    Secure(Peer, Box<Standing>),
}

/// What it takes to verify a peer again.
pub struct Standing {
    credentials: Credentials,
    side: Side,
    expected: Expected,
    chain: Vec<CertificateDer<'static>>,
    checked_with: Arc<Loaded>,
    checked_at: Instant,
}

impl Standing {
    pub fn new(credentials: Credentials, verifier: &Verifier, chain: Vec<CertificateDer<'static>>) -> Self {
        let (side, expected, checked_with) = (verifier.side, verifier.expected.clone(), verifier.loaded.clone());
        Self { credentials, side, expected, chain, checked_with, checked_at: Instant::now() }
    }

    fn recheck(&mut self, peer: &Peer) -> Result<()> {
        if self.checked_at.elapsed() < RECHECK_EVERY {
            return Ok(());
        }
        let loaded = self.credentials.current();
        if !Arc::ptr_eq(&loaded, &self.checked_with) || peer.expires < OffsetDateTime::now_utc() {
            let verdict = loaded.trust.check(self.side, &self.expected, &self.chain[0], &self.chain[1..]);
            verdict.map_err(|refusal| refusal.1).inspect_err(|error| tracing::warn!("cut off {peer}: {error}"))?;
        }
        (self.checked_with, self.checked_at) = (loaded, Instant::now());
        Ok(())
    }
}

impl Connection {
    pub(crate) fn plain(io: impl Io) -> Self {
        Self { io: Box::new(io), watch: Watch::Plain { has_read: false }, fault: Fault::default() }
    }

    pub(crate) fn secure(io: impl Io, peer: Peer, standing: Standing) -> Self {
        Self { io: Box::new(io), watch: Watch::Secure(peer, Box::new(standing)), fault: Fault::default() }
    }

    /// None in plain text.
    pub fn peer(&self) -> Option<&Peer> {
        match &self.watch {
            Watch::Plain { .. } => None,
            Watch::Secure(peer, _) => Some(peer),
        }
    }

    pub fn fault(&self) -> Fault {
        self.fault.clone()
    }

    /// A gRPC client's channel over this connection alone. It never dials again, since the next peer could differ.
    pub async fn into_channel(self, endpoint: &Endpoint) -> Result<Channel, tonic::transport::Error> {
        let mut unused = Some(TokioIo::new(self));
        let once = tower::service_fn(move |_| std::future::ready(unused.take().ok_or(io::Error::other("it hung up"))));
        endpoint.connect_with_connector(once).await
    }
}

/// A TLS record begins with its type: an alert or a handshake. HTTP/2 begins with neither.
pub fn is_tls(first_bytes: &[u8]) -> bool {
    matches!(first_bytes, [21 | 22, ..])
}

/// A gRPC service finds this among each request's extensions.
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
        let verdict = match &mut this.watch {
            Watch::Plain { has_read } => {
                let is_first = !std::mem::replace(has_read, true);
                if is_first && is_tls(&buffer.filled()[start..]) { Err(explain::speaks_tls()) } else { Ok(()) }
            }
            Watch::Secure(peer, standing) => standing.recheck(peer),
        };
        Poll::Ready(verdict.map_err(|error| {
            buffer.set_filled(start);
            io::Error::other(this.fault.get_or_init(|| error).clone())
        }))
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
