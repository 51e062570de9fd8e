//! A site that dials out. It stays joined to its coordinator, and answers each call on a new connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{Credentials, Peer};
use fedra_net::{Backoff, DialError, PeerChannel, Route};
use fedra_proto::switchboard_client::SwitchboardClient;
use fedra_proto::{self as proto, FromSite, HANDSHAKE_TIMEOUT, Hangup, Joining, from_site};
use tokio::sync::Semaphore;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Request, Status};

use crate::net::server::{COORDINATORS, ServerState};
use crate::usage;

/// The bounds of the back-off between tries to join. It stays well below the time that a job waits for a site.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(4);

/// Pings on the joining connection are frequent, so that it is replaced while jobs still wait for the site.
const PING_INTERVAL: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(7);

/// The most calls that are answered at one time, so that a coordinator cannot use up the open files.
const MAX_ANSWERS: usize = 512;

/// A client of the `Switchboard` of the coordinator that a site dials.
pub struct JoinClient {
    route: Route,
    tls: Option<Credentials>,
    joining: Joining,
}

impl JoinClient {
    /// Reads the proxy from the environment. Without `tls` it is plain text, and the site goes by `name`.
    pub fn new(address: &str, tls: Option<Credentials>, name: String) -> Result<Self> {
        let route = Route::direct(address)
            .ok_or_else(|| usage(format!("cannot connect to {address:?}: it is not HOST:PORT")))?;
        Ok(Self {
            route: route.with_proxy_from_environment()?,
            tls,
            joining: Joining { name, instance: rand::random() },
        })
    }

    pub(crate) async fn stay_joined(self: Arc<Self>, server: Arc<ServerState>) -> Infallible {
        tracing::info!("dialling {}", self.route);
        if let Some(credentials) = &self.tls {
            credentials.log_warnings();
        }
        let (answers, mut last_cause) = (Arc::new(Semaphore::new(MAX_ANSWERS)), None);
        let mut backoff = Backoff::exponential(FIRST_DELAY, LONGEST_DELAY).with_jitter();
        loop {
            let started = Instant::now();
            let Err(cause) = self.take_calls(&server, &answers, &mut last_cause).await;
            server.set_reachable(false).await;
            // Each cause is logged only once in a row, since a coordinator can be down for days.
            if last_cause.as_ref() != Some(&cause) {
                tracing::warn!(help = cause.help, "not joined to {}, and trying again: {cause}", self.route);
            }
            last_cause = Some(cause);
            if started.elapsed() > LONGEST_DELAY {
                backoff.reset();
            }
            backoff.wait().await;
        }
    }

    /// Joins, and answers calls until the connection breaks.
    async fn take_calls(
        self: &Arc<Self>,
        server: &Arc<ServerState>,
        answers: &Arc<Semaphore>,
        last_cause: &mut Option<Error>,
    ) -> Result<Infallible> {
        let route = self.route.clone().with_keep_alive(PING_INTERVAL, PING_TIMEOUT);
        let joining = self.joining.clone();
        let (mut calls, _) = self.open(&route, |mut client| async move { client.join(joining).await }).await?;
        server.set_reachable(true).await;
        tracing::info!("joined {}", self.route);
        *last_cause = None;
        while let Some(call) = calls.message().await.map_err(broken)? {
            let permit = answers.clone().acquire_owned().await;
            let (client, server) = (self.clone(), server.clone());
            tokio::spawn(async move {
                if let Err(error) = client.answer(server, &call.ticket).await {
                    tracing::warn!(help = error.help, "cannot answer a call: {error}");
                }
                drop(permit);
            });
        }
        Err(unavailable("it hung up"))
    }

    async fn answer(&self, server: Arc<ServerState>, ticket: &str) -> Result<()> {
        let (outbox, replies) = tokio::sync::mpsc::channel(4);
        let mut request = Request::new(ReceiverStream::new(replies).map(with_hangup));
        let ticket = ticket.parse().map_err(|_| unavailable("its ticket is malformed"))?;
        request.metadata_mut().insert(proto::TICKET_KEY, ticket);
        let (inbox, peer) = self.open(&self.route, |mut client| async move { client.answer(request).await }).await?;
        crate::net::stream::serve_stream(server, peer, inbox, outbox).await;
        Ok(())
    }

    /// Makes one call on a new connection.
    async fn open<T, Called: Future<Output = Result<tonic::Response<T>, Status>>>(
        &self,
        route: &Route,
        call: impl FnOnce(SwitchboardClient<Channel>) -> Called,
    ) -> Result<(T, Option<Peer>)> {
        let open = async {
            let PeerChannel { channel, peer, close_reason } =
                route.dial(self.tls.as_ref(), &COORDINATORS).await.map_err(DialError::into_error)?;
            let response =
                call(SwitchboardClient::new(channel).max_decoding_message_size(proto::MAX_MESSAGE_BYTES)).await;
            let response = response.map_err(|status| close_reason.get().cloned().unwrap_or_else(|| broken(status)))?;
            Ok((response.into_inner(), peer))
        };
        let silent = |_| unavailable(format!("no answer within {} s", HANDSHAKE_TIMEOUT.as_secs()));
        tokio::time::timeout(HANDSHAKE_TIMEOUT, open).await.map_err(silent)?
    }
}

/// Turns an error status into a Hangup message, since the end that dialled cannot send a status.
fn with_hangup(message: Result<FromSite, Status>) -> FromSite {
    message.unwrap_or_else(|status| {
        let hangup = Hangup { code: status.code().into(), message: status.message().into() };
        FromSite { message: Some(from_site::Message::Hangup(hangup)) }
    })
}

fn broken(status: Status) -> Error {
    unavailable(proto::reason(&status).replace(char::is_control, " "))
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}
