//! One stream to one site, whoever dialled.

use std::time::{Duration, Instant};

use fedra_common::protocol::udf::{Reply, Request};
use fedra_common::protocol::wire;
use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{CloseReason, Peer};
use fedra_proto::{self as proto, FromSite, Hello, ToSite, Unapproved, Welcome, from_site, to_site};
use futures_util::TryStreamExt;
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::{Code, Status, Streaming};

use super::dial::dial;
use super::study::{SiteContext, Study};
use super::{Federation, Member, relay};

/// How long the end of a job waits for a site to receive its Close. If the Close is lost, the site ends the session
/// when the lease runs out.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

const NO_WORKER: &str = "it does not answer as a fedra worker";

pub struct Stream {
    pub(super) outbox: mpsc::Sender<ToSite>,
    pub inbox: Inbox,
    /// How long the greeting took: a first measure of the round trip.
    pub handshake_time: Duration,
    /// The last sign of life, or the start of the wait for one.
    pub heard_at: Instant,
}

pub struct Inbox {
    pub messages: Streaming<FromSite>,
    /// The site's certified identity. None in plain text.
    pub peer: Option<Peer>,
    pub close_reason: CloseReason,
    /// When Hello was sent.
    pub hello_sent_at: Instant,
    /// Whether the messages come by way of the daemon.
    pub is_relayed: bool,
}

/// A site's answer to Hello.
pub enum HelloResponse {
    Welcome(Welcome),
    Unapproved(Unapproved),
}

/// Why a stream ended, or never began.
pub enum StreamError {
    /// The link failed, and another stream may do better.
    Transient(Error),
    /// The site is there, and does not know the session.
    UnknownSession,
    /// Trying again would not help.
    Fatal(Error),
}

/// The outcome of one request, with its traffic and time.
pub struct Exchange {
    /// The reply, or an error that concerns this request alone.
    pub reply: Result<Reply>,
    /// How many requests were sent: more than one if it was split to fit the site's limits.
    pub requests: u64,
    pub bytes_sent: usize,
    pub bytes_received: usize,
    pub elapsed: Duration,
}

/// The time limits on a site that says nothing, and whom to tell of its silence.
pub struct Watchdog<'a> {
    pub warn_after: Duration,
    pub give_up_after: Duration,
    pub notify: &'a dyn Fn(&str),
}

impl Stream {
    pub async fn open(
        federation: &Federation,
        member: &Member,
        hello: Hello,
        limit: Duration,
    ) -> Result<(Self, HelloResponse), StreamError> {
        let (outbox, outgoing) = mpsc::channel(4);
        outbox.try_send(ToSite { message: Some(to_site::Message::Hello(hello)) }).expect("the queue is empty");
        let handshake = async {
            let mut inbox = match (&federation.relay, &federation.rehearsal, &member.address) {
                (Some(relay), _, _) => relay.call(outgoing, limit).await?,
                (None, Some(rehearsal), _) => rehearsal.call(member, outgoing).await?,
                (None, None, Some(address)) => dial(member, address, &federation.security, outgoing).await?,
                (None, None, None) => {
                    let name = member.certified_name.as_deref().unwrap_or_default();
                    federation.switchboard.call(name, outgoing).await.map_err(StreamError::Fatal)?
                }
            };
            let answer = match inbox.next().await? {
                from_site::Message::Welcome(welcome) => HelloResponse::Welcome(welcome),
                from_site::Message::Unapproved(unapproved) => HelloResponse::Unapproved(unapproved),
                _ => return Err(StreamError::Fatal(unavailable(NO_WORKER))),
            };
            Ok((
                Self { outbox, handshake_time: inbox.hello_sent_at.elapsed(), inbox, heard_at: Instant::now() },
                answer,
            ))
        };
        if federation.relay.is_some() {
            return handshake.await;
        }
        timeout(limit, handshake).await.map_err(|_| member.timeout_error(&federation.security, limit))?
    }

    /// Sends a study to a site that has not approved it. Gives the site's refusal, or why it gave none.
    pub async fn submit(mut self, study: &Study, unapproved: &Unapproved, site_context: SiteContext) -> Error {
        let mut messages = std::pin::pin!(study.messages(unapproved.max_input_bytes, site_context));
        let send = async {
            while let Some(message) = messages.try_next().await? {
                if self.outbox.send(ToSite { message: Some(message) }).await.is_err() {
                    // The stream has ended, and reading it tells why.
                    break;
                }
            }
            std::future::pending::<Result<std::convert::Infallible>>().await
        };
        tokio::select! {
            Err(unreadable) = send => unreadable,
            answer = timeout(proto::STUDY_TIMEOUT, self.inbox.next()) => match answer {
                Ok(Err(error)) => error.into_error(),
                Ok(Ok(_)) => malformed_reply(unexpected_message()),
                Err(_) => unavailable("it has not answered the request for approval"),
            },
        }
    }

    pub async fn exchange(
        &mut self,
        number: u64,
        request: Request,
        watchdog: &Watchdog<'_>,
    ) -> Result<Exchange, StreamError> {
        let (started, mut bytes_sent, mut bytes_received) = (Instant::now(), 0, 0);
        self.heard_at = started;
        let messages = wire::send_request(number, request).map_err(StreamError::Fatal)?;
        let send = async {
            for message in messages {
                bytes_sent += message.encoded_len();
                if self.outbox.send(message).await.is_err() {
                    // The stream has ended, and reading it tells why.
                    break;
                }
            }
            std::future::pending().await
        };
        let receive = async {
            let malformed = |error| StreamError::Fatal(malformed_reply(error));
            let mut arriving: Option<wire::Assembler<Reply>> = None;
            loop {
                let message = self.inbox.next_watched(watchdog).await?;
                self.heard_at = Instant::now();
                if let from_site::Message::Heartbeat(_) = message {
                    continue;
                }
                bytes_received += message.encoded_len();
                match (message, &mut arriving) {
                    (from_site::Message::Reply(reply), None) if reply.number == number => {
                        arriving = Some(wire::receive_reply(reply).map_err(malformed)?);
                    }
                    (from_site::Message::Chunk(chunk), Some(reply)) => reply.feed(&chunk).map_err(malformed)?,
                    _ => return Err(malformed(unexpected_message())),
                }
                if let Some(reply) = arriving.take_if(|reply| reply.is_complete()) {
                    return Ok(reply.finish());
                }
            }
        };
        let reply = tokio::select! {
            biased;
            never = send => never,
            reply = receive => reply?,
        };
        Ok(Exchange { reply, requests: 1, bytes_sent, bytes_received, elapsed: started.elapsed() })
    }

    pub async fn close(mut self) {
        let close = async {
            _ = self.outbox.send(ToSite { message: Some(to_site::Message::Close(proto::Close {})) }).await;
            while self.inbox.next().await.is_ok() {}
        };
        _ = timeout(CLOSE_TIMEOUT, close).await;
    }
}

impl Inbox {
    pub(super) async fn next(&mut self) -> Result<from_site::Message, StreamError> {
        let next = self
            .messages
            .message()
            .await
            .map_err(|status| StreamError::from(status).or_close_reason(&self.close_reason))?;
        match next.ok_or_else(|| StreamError::Transient(unavailable("it closed the connection")))?.message {
            Some(from_site::Message::Hangup(hangup)) if self.is_relayed => Err(relay::cause_of(&hangup)),
            Some(from_site::Message::Hangup(hangup)) => Err(Status::new(hangup.code.into(), hangup.message).into()),
            message => message.ok_or_else(|| StreamError::Fatal(malformed_reply(unexpected_message()))),
        }
    }

    async fn next_watched(&mut self, watchdog: &Watchdog<'_>) -> Result<from_site::Message, StreamError> {
        if let Ok(next) = timeout(watchdog.warn_after, self.next()).await {
            return next;
        }
        (watchdog.notify)(&format!("silent for {}; waiting", seconds(watchdog.warn_after)));
        let silent = |_| StreamError::Transient(unavailable(format!("silent for {}", seconds(watchdog.give_up_after))));
        let next = timeout(watchdog.give_up_after - watchdog.warn_after, self.next()).await.map_err(silent)?;
        next.inspect(|_| (watchdog.notify)("it answers again"))
    }
}

impl StreamError {
    /// If this end cut the connection, that is the cause, and trying again would not help.
    pub fn or_close_reason(self, close_reason: &CloseReason) -> Self {
        close_reason.get().cloned().map_or(self, Self::Fatal)
    }

    pub fn into_error(self) -> Error {
        match self {
            Self::Transient(error) | Self::Fatal(error) => error,
            Self::UnknownSession => unavailable("it does not know the session"),
        }
    }
}

impl From<Status> for StreamError {
    fn from(status: Status) -> Self {
        let error = unavailable(proto::reason(&status));
        match status.code() {
            // The transport failed, and the site has said nothing.
            _ if std::error::Error::source(&status).is_some() => Self::Transient(error),
            Code::Unavailable | Code::Cancelled | Code::Unknown => Self::Transient(error),
            Code::NotFound => Self::UnknownSession,
            Code::ResourceExhausted | Code::PermissionDenied => {
                Self::Fatal(Error { kind: ErrorKind::Refused, ..error })
            }
            Code::Unimplemented => Self::Fatal(unavailable(NO_WORKER)),
            _ => Self::Fatal(error),
        }
    }
}

pub fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

/// The error for a site that has sent what the protocol does not allow.
pub fn malformed_reply(error: Error) -> Error {
    unavailable(format!("malformed reply: {}", error.message))
}

fn unexpected_message() -> Error {
    Error::invalid("a message is unknown or out of turn")
}

pub fn seconds(time: Duration) -> String {
    format!("{} s", (time.as_secs_f64() * 100.0).round() / 100.0)
}
