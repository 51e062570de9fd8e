//! One job's session with one site.

use std::time::{Duration, Instant};

use fedra_common::udf::{Reply, Request};
use fedra_common::{Error, ErrorKind, Result, wire};
use fedra_identity::{Fault, Peer};
use fedra_proto::site_client::SiteClient;
use fedra_proto::{self as proto, FromSite, Hello, ToSite, Welcome, from_site, to_site};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::dial::{Dialled, dial};
use super::{Member, Security};

/// How long the end of a job waits for a site to take in its Close. If that is lost, the lease runs out.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Link {
    pub welcome: Welcome,
    /// None in plain text.
    pub peer: Option<Peer>,
    /// How long the greeting took: a first measure of the round trip.
    pub greeting: Duration,
    outbox: mpsc::Sender<ToSite>,
    inbox: Streaming<FromSite>,
    requests: u64,
    fault: Fault,
}

/// What came of one request.
pub struct Exchange {
    /// An error here concerns this request alone.
    pub reply: Result<Reply>,
    pub bytes_sent: usize,
    pub bytes_received: usize,
    pub elapsed: Duration,
}

impl Link {
    pub async fn connect(member: &Member, security: &Security, hello: Hello) -> Result<Self> {
        let connect = async {
            let dialled = dial(member, security).await?;
            let fault = dialled.fault.clone();
            Self::greet(dialled, hello).await.map_err(|error| fault.get().cloned().unwrap_or(error))
        };
        let silent = || unavailable(format!("no answer within {} seconds", proto::GREETING_TIMEOUT.as_secs()));
        let outcome = tokio::time::timeout(proto::GREETING_TIMEOUT, connect).await;
        outcome.unwrap_or_else(|_| Err(member.unreachable(silent()))).map_err(|error| match error.kind {
            ErrorKind::Unavailable => error.within("cannot connect"),
            _ => error,
        })
    }

    async fn greet(Dialled { channel, peer, fault }: Dialled, hello: Hello) -> Result<Self> {
        let (outbox, queued) = mpsc::channel(4);
        outbox.try_send(ToSite { message: Some(to_site::Message::Hello(hello)) }).expect("the queue is empty");
        let started = Instant::now();
        let mut client = SiteClient::new(channel).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
        let mut inbox = client.session(ReceiverStream::new(queued)).await.map_err(from_status)?.into_inner();
        match inbox.message().await.map_err(from_status)? {
            Some(FromSite { message: Some(from_site::Message::Welcome(welcome)) }) => {
                Ok(Self { welcome, peer, greeting: started.elapsed(), outbox, inbox, requests: 0, fault })
            }
            _ => Err(unavailable("it does not answer as a fedra worker")),
        }
    }

    /// An error here means that the session is lost.
    pub async fn exchange(&mut self, request: Request) -> Result<Exchange> {
        let (started, mut bytes_sent, mut bytes_received) = (Instant::now(), 0, 0);
        self.requests += 1;
        for message in wire::send_request(self.requests, request)? {
            bytes_sent += message.encoded_len();
            if self.outbox.send(message).await.is_err() {
                // The stream has ended, and reading it tells why.
                break;
            }
        }
        let mut arriving: Option<wire::Arriving<Reply>> = None;
        let reply = loop {
            let message = self.inbox.message().await.map_err(|status| {
                let help = "`fedra sites` shows whether the site is up, and whether it still trusts this end";
                let cause = self.fault.get().cloned().unwrap_or_else(|| from_status(status).with_help(help));
                cause.within("the connection was lost")
            })?;
            let message = message.ok_or_else(|| unavailable("it closed the connection"))?;
            bytes_received += message.encoded_len();
            match (message.message, &mut arriving) {
                (Some(from_site::Message::Reply(reply)), None) if reply.number == self.requests => {
                    arriving = Some(wire::receive_reply(reply).map_err(breach)?);
                }
                (Some(from_site::Message::Chunk(chunk)), Some(reply)) => reply.feed(&chunk).map_err(breach)?,
                _ => return Err(breach(Error::invalid("a message is unknown or out of turn"))),
            }
            if let Some(reply) = arriving.take_if(|reply| reply.is_complete()) {
                break reply.finish();
            }
        };
        Ok(Exchange { reply, bytes_sent, bytes_received, elapsed: started.elapsed() })
    }

    pub async fn close(mut self) {
        let close = async {
            self.outbox.send(ToSite { message: Some(to_site::Message::Close(proto::Close {})) }).await.ok()?;
            self.inbox.message().await.ok()
        };
        drop(tokio::time::timeout(CLOSE_TIMEOUT, close).await);
    }
}

pub fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

/// A site has sent what the protocol does not allow.
pub fn breach(error: Error) -> Error {
    unavailable(format!("malformed reply: {}", error.message))
}

fn from_status(status: tonic::Status) -> Error {
    let kind = match status.code() {
        tonic::Code::ResourceExhausted | tonic::Code::PermissionDenied => ErrorKind::Refused,
        tonic::Code::Unimplemented => return unavailable("it does not answer as a fedra worker"),
        _ => ErrorKind::Unavailable,
    };
    Error::new(kind, std::error::Error::source(&status).map_or_else(|| status.message().into(), root_cause))
}

/// The outer layers only say "transport error".
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
