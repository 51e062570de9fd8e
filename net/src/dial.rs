//! Opens a gRPC channel to a peer: TCP, directly or through a proxy, then mutual TLS, then HTTP/2.

use std::fmt;
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{CloseReason, Connection, Credentials, ExpectedPeer, Peer};
use fedra_proto::root_cause;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::net::TcpStream;
use tonic::transport::{Channel, Endpoint, Uri};
use tower::ServiceExt;

use crate::proxy;

/// A peer's address, and the way to it.
#[derive(Clone)]
pub struct Route {
    endpoint: Endpoint,
    /// The address as an `https` URL, the form that proxy settings apply to.
    target: Uri,
    proxy: Option<Intercept>,
}

/// A gRPC channel over one connection. It never dials again, since the next peer could be another.
pub struct PeerChannel {
    pub channel: Channel,
    /// The verified peer, or None in plain text.
    pub peer: Option<Peer>,
    /// Holds the reason once this end has cut the connection.
    pub close_reason: CloseReason,
}

/// The step at which dialling failed.
pub enum DialError {
    /// TCP, the proxy or HTTP/2 failed, for this cause.
    Unreachable(String),
    /// The TLS handshake failed.
    Handshake(Error),
    /// This end cut the connection after the handshake.
    Aborted(Error),
}

impl Route {
    /// A route that uses no proxy. Returns None unless `address` is `HOST:PORT` or `[IPV6]:PORT`.
    pub fn direct(address: &str) -> Option<Self> {
        let endpoint = fedra_proto::endpoint(address)?;
        Some(Self { endpoint, target: format!("https://{address}").parse().ok()?, proxy: None })
    }

    /// Goes through the HTTP proxy that the environment names for this address, if it names one.
    pub fn with_proxy_from_environment(self) -> Result<Self> {
        Ok(Self { proxy: proxy::for_target(&self.target)?, ..self })
    }

    /// Replaces the usual times of the HTTP/2 pings that detect a dead connection.
    pub fn with_keep_alive(self, interval: Duration, timeout: Duration) -> Self {
        Self { endpoint: self.endpoint.http2_keep_alive_interval(interval).keep_alive_timeout(timeout), ..self }
    }

    /// The host name or IP address, without brackets.
    pub fn host(&self) -> &str {
        self.target.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// Makes one try, in plain text if there are no `credentials`. The caller limits the time.
    pub async fn dial(
        &self,
        credentials: Option<&Credentials>,
        expected: &ExpectedPeer,
    ) -> Result<PeerChannel, DialError> {
        let socket = self.connect_tcp().await.map_err(DialError::Unreachable)?;
        let connection = fedra_identity::dial(socket, credentials, expected).await.map_err(DialError::Handshake)?;
        PeerChannel::over(connection, &self.endpoint).await
    }

    async fn connect_tcp(&self) -> Result<TcpStream, String> {
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        connector.set_nodelay(true);
        let socket = match &self.proxy {
            None => connector.oneshot(self.target.clone()).await.map_err(|cause| root_cause(&cause))?,
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                let socket = tunnel.oneshot(self.target.clone()).await;
                socket.map_err(|cause| format!("at the proxy: {}", root_cause(&cause)))?
            }
        };
        Ok(socket.into_inner())
    }
}

/// Shows the address and the proxy, but not the proxy's user name or password.
impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(target) = self.target.authority() {
            write!(out, "{target}")?;
        }
        if let Some(proxy) = &self.proxy {
            write!(out, " through the proxy {}", proxy.uri())?;
        }
        Ok(())
    }
}

impl PeerChannel {
    /// Starts HTTP/2 on a connection that is already open.
    pub async fn over(connection: Connection, endpoint: &Endpoint) -> Result<Self, DialError> {
        let (peer, close_reason) = (connection.peer().cloned(), connection.close_reason());
        match connection.into_channel(endpoint).await {
            Ok(channel) => Ok(Self { channel, peer, close_reason }),
            Err(cause) => Err(match close_reason.get() {
                Some(reason) => DialError::Aborted(reason.clone()),
                None => DialError::Unreachable(root_cause(&cause)),
            }),
        }
    }
}

impl DialError {
    pub fn into_error(self) -> Error {
        match self {
            Self::Unreachable(cause) => Error::new(ErrorKind::Unavailable, cause),
            Self::Handshake(error) | Self::Aborted(error) => error,
        }
    }
}
