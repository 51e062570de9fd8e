//! Connects a job with its sites: dials those that listen, listens for those that dial out, and says why a site cannot
//! be reached.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use fedra_common::{Error, Result};
use fedra_identity::{Credentials, ExpectedName, ExpectedPeer, Role};
use fedra_net::{DialError, PeerChannel, Route};
use fedra_proto::site_client::SiteClient;
use fedra_proto::{self as proto, ToSite};
use tokio::io::DuplexStream;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::stream::{Inbox, StreamError, seconds, unavailable};
use super::{Federation, Member, Security};

/// Dials a site, never through a proxy, and starts `Site.Session` with the `outgoing` messages.
pub async fn dial(
    member: &Member,
    address: &str,
    security: &Security,
    outgoing: mpsc::Receiver<ToSite>,
) -> Result<Inbox, StreamError> {
    let route = Route::direct(address).ok_or_else(|| {
        StreamError::Fatal(Error::invalid("this is neither HOST:PORT nor the name of a site in the federation"))
    })?;
    let credentials = security.credentials().map_err(StreamError::Fatal)?;
    let named =
        member.certified_name.clone().map_or_else(|| ExpectedName::Host(route.host().into()), ExpectedName::Member);
    let dialled = route.dial(credentials, &ExpectedPeer { roles: &[Role::Site], named }).await;
    start_session(dialled.map_err(|failure| member.dial_error(failure))?, outgoing).await
}

/// Starts `Site.Session` in plain text with a worker in this process, which holds the other end of `pipe`.
pub async fn over_pipe(
    member: &Member,
    pipe: DuplexStream,
    outgoing: mpsc::Receiver<ToSite>,
) -> Result<Inbox, StreamError> {
    let connection =
        fedra_identity::dial(pipe, None, &ExpectedPeer { roles: &[Role::Site], named: ExpectedName::Anyone }).await;
    let endpoint = proto::endpoint("rehearsal:1").expect("it is HOST:PORT");
    let opened = PeerChannel::over(connection.map_err(StreamError::Fatal)?, &endpoint).await;
    start_session(opened.map_err(|failure| member.dial_error(failure))?, outgoing).await
}

async fn start_session(
    PeerChannel { channel, peer, close_reason }: PeerChannel,
    outgoing: mpsc::Receiver<ToSite>,
) -> Result<Inbox, StreamError> {
    let mut client = SiteClient::new(channel).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
    let hello_sent_at = Instant::now();
    match client.session(ReceiverStream::new(outgoing)).await {
        Ok(response) => {
            Ok(Inbox { messages: response.into_inner(), peer, close_reason, hello_sent_at, is_relayed: false })
        }
        Err(status) => Err(StreamError::from(status).or_close_reason(&close_reason)),
    }
}

impl Member {
    /// The error for a site that has not answered in time. A site that dials out may have tried, and been turned away.
    pub(super) fn timeout_error(&self, security: &Security, limit: Duration) -> StreamError {
        if self.address.is_some() {
            return self.unreachable(unavailable(format!("no answer within {}", seconds(limit))));
        }
        let refusal = match (security, &self.certified_name) {
            (Security::Tls(credentials), Some(name)) => credentials.last_refusal_of_site(name),
            _ => None,
        };
        match refusal {
            Some(refusal) => StreamError::Transient(refusal.within("it dials in and is turned away")),
            None => self.unreachable(unavailable(format!("it has not dialled in within {}", seconds(limit)))),
        }
    }

    fn dial_error(&self, failure: DialError) -> StreamError {
        match failure {
            DialError::Unreachable(cause) => self.unreachable(unavailable(cause)),
            DialError::Handshake(error) => StreamError::Transient(error),
            DialError::Aborted(error) => StreamError::Fatal(error),
        }
    }

    fn unreachable(&self, error: Error) -> StreamError {
        StreamError::Transient(
            error.with_help(match &self.address {
                Some(address) => {
                    format!("check that `fedra worker` runs at {address}, and that this machine can reach it")
                }
                None => {
                    "check that its `fedra worker` runs with `connect` set to this coordinator; its log says why it \
                     cannot join"
                        .into()
                }
            }),
        )
    }
}

impl Federation {
    /// Lets the sites that dial out join on `address`, until the runtime is dropped. Also returns the bound address.
    pub fn listen(&self, address: &str) -> Result<(Runtime, SocketAddr)> {
        let credentials = self.security.credentials()?.cloned();
        let (runtime, service) = (fedra_net::runtime()?, self.switchboard.service());
        let (listener, address) = runtime.block_on(fedra_net::listen(address))?;
        runtime.spawn(async move {
            let expected = ExpectedPeer { roles: &[Role::Site], named: ExpectedName::Anyone };
            proto::server()
                .serve_with_incoming(service, fedra_identity::incoming(listener, credentials, expected))
                .await
        });
        Ok((runtime, address))
    }
}

impl Security {
    /// The certificates to connect with, or None for plain text.
    fn credentials(&self) -> Result<Option<&Credentials>> {
        match self {
            Self::Unset => Err(Self::unset()),
            Self::PlainText => Ok(None),
            Self::Tls(credentials) => Ok(Some(credentials)),
        }
    }
}
