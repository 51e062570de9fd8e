//! Begins a connection from either end. Without credentials it is plain text, and has no peer.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fedra_common::{Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{ClientConfig, CommonState, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::connection::{Connection, Io, PeerVerifier, is_tls};
use crate::verify::{HandshakeVerifier, PROVIDER, PeerSide, no_host};
use crate::{Credentials, ExpectedPeer, Peer, Role, errors};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a refused peer has to read why.
const LINGER: Duration = Duration::from_secs(1);

const HTTP2: &[u8] = b"h2";

/// An empty HTTP/2 SETTINGS frame. Sent in answer to a TLS hello, it shows the caller that this end speaks plain text.
const EMPTY_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];

/// Does the handshake as the client. Returns once the other end has sent its first byte, as either end of HTTP/2 does
/// unasked. Until then a TLS 1.3 client cannot know that its certificate was accepted.
pub async fn dial(io: impl Io, credentials: Option<&Credentials>, expected: &ExpectedPeer) -> Result<Connection> {
    let Some(credentials) = credentials else { return Ok(Connection::plain(io)) };
    let handshake = Handshake::new(credentials, PeerSide::Server, expected);
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider has TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(handshake.verifier.clone())
        .with_client_cert_resolver(handshake.own());
    config.alpn_protocols = vec![HTTP2.into()];
    with_timeout(async {
        let mut tls = match TlsConnector::from(Arc::new(config)).connect(no_host(), io).into_fallible().await {
            Ok(tls) => tls,
            Err((cause, io)) => return hang_up(io, &[], handshake.explain(&cause)).await,
        };
        tls.fill_buf().await.map_err(|cause| handshake.explain(&cause))?;
        let (peer, peer_verifier) = handshake.finish(tls.get_ref().1)?;
        Ok(Connection::secure(tls, peer, peer_verifier))
    })
    .await
}

/// Does the handshake as the server.
pub async fn accept(io: impl Io, credentials: Option<&Credentials>, expected: &ExpectedPeer) -> Result<Connection> {
    let Some(credentials) = credentials else { return with_timeout(accept_plain(io)).await };
    let handshake = Handshake::new(credentials, PeerSide::Client, expected);
    // Each connection has a configuration of its own, so none resumes a session and skips the checks.
    let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider has TLS 1.3")
        .with_client_cert_verifier(handshake.verifier.clone())
        .with_cert_resolver(handshake.own());
    (config.alpn_protocols, config.send_tls13_tickets) = (vec![HTTP2.into()], 0);
    with_timeout(async {
        match TlsAcceptor::from(Arc::new(config)).accept(io).into_fallible().await {
            Ok(tls) => {
                let (peer, peer_verifier) = handshake.finish(tls.get_ref().1)?;
                if peer.role == Role::Site {
                    credentials.forget_refusal(&peer.name);
                }
                Ok(Connection::secure(tls, peer, peer_verifier))
            }
            Err((cause, io)) => {
                let error = handshake.explain(&cause);
                if let Some(site) = handshake.verifier.invalid_site.get() {
                    credentials.note_refusal(site, error.clone());
                }
                hang_up(io, &[], error).await
            }
        }
    })
    .await
}

async fn accept_plain(io: impl Io) -> Result<Connection> {
    let mut io = BufReader::with_capacity(1, io);
    if is_tls(io.fill_buf().await.map_err(|cause| errors::hung_up(&cause))?) {
        return hang_up(io, &EMPTY_SETTINGS, errors::speaks_tls()).await;
    }
    Ok(Connection::plain(io))
}

struct Handshake<'a> {
    credentials: &'a Credentials,
    verifier: Arc<HandshakeVerifier>,
}

impl<'a> Handshake<'a> {
    fn new(credentials: &'a Credentials, side: PeerSide, expected: &ExpectedPeer) -> Self {
        let (snapshot, expected) = (credentials.current(), expected.clone());
        Self {
            credentials,
            verifier: Arc::new(HandshakeVerifier {
                snapshot,
                side,
                expected,
                verdict: OnceLock::new(),
                invalid_site: OnceLock::new(),
            }),
        }
    }

    fn own(&self) -> Arc<SingleCertAndKey> {
        Arc::new(self.verifier.snapshot.key.clone().into())
    }

    fn explain(&self, cause: &std::io::Error) -> Error {
        match self.verifier.verdict.get() {
            Some(Err(refusal)) => refusal.clone(),
            _ => errors::failed_handshake(cause, &self.verifier.snapshot.own),
        }
    }

    fn finish(&self, tls: &CommonState) -> Result<(Peer, PeerVerifier)> {
        let (peer, chain) = self.verifier.verdict.get().zip(tls.peer_certificates()).ok_or_else(errors::malformed)?;
        Ok((peer.clone()?, PeerVerifier::new(self.credentials.clone(), &self.verifier, chain.to_vec())))
    }
}

async fn with_timeout(handshake: impl Future<Output = Result<Connection>>) -> Result<Connection> {
    timeout(HANDSHAKE_TIMEOUT, handshake).await.unwrap_or_else(|_| {
        let cause = format!("it did not finish the handshake within {} seconds", HANDSHAKE_TIMEOUT.as_secs());
        Err(errors::untrusted(cause, "check that the other end is fedra, and that no firewall holds its traffic"))
    })
}

/// Sends `reply`, drains the socket and fails with `error`. Closing a socket that has unread bytes resets it, and
/// the reset can overtake the alert that says why.
async fn hang_up(mut io: impl Io, reply: &[u8], error: Error) -> Result<Connection> {
    let drain = async {
        io.write_all(reply).await?;
        io.shutdown().await?;
        tokio::io::copy(&mut io, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, drain).await;
    Err(error)
}
