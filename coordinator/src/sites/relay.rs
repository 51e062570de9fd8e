//! Carries a job's streams between its own process and the daemon, which alone has the keys and the sites that dial in.
//! The daemon serves `Site.Session` on a socket that only the two share, and passes each stream on to the site that its
//! Hello names.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind};
use fedra_proto::site_client::SiteClient;
use fedra_proto::site_server::{Site, SiteServer};
use fedra_proto::{self as proto, FromSite, Hangup, ToSite, from_site, to_site};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status, Streaming};

use super::Federation;
use super::stream::{HelloResponse, Inbox, Stream, StreamError, unavailable};

/// The metadata key for how long the site may take to answer, and in the response for how long its greeting took.
const MICROSECONDS_KEY: &str = "fedra-microseconds";

/// The HTTP/2 flow-control windows. The connection's is all but unbounded, so that a site which stalls holds up no
/// other.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

/// How long to wait, after a job's stream has ended, to see whether its process has ended too.
const JOB_EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// The job's end of the socket. It is driven by the runtime of its first call, so a process makes all its calls on one.
#[derive(Clone)]
pub struct Relay {
    socket: Arc<Mutex<Option<std::os::unix::net::UnixStream>>>,
    channel: Arc<OnceLock<Channel>>,
}

impl Relay {
    pub fn new(socket: std::os::unix::net::UnixStream) -> Self {
        Self { socket: Arc::new(Mutex::new(Some(socket))), channel: Arc::default() }
    }

    /// Opens a stream through the daemon. The daemon gives the site `limit` to answer, since it knows best why one does
    /// not.
    pub(super) async fn call(&self, outgoing: mpsc::Receiver<ToSite>, limit: Duration) -> Result<Inbox, StreamError> {
        let channel = self.channel.get_or_init(|| self.connect()).clone();
        let mut request = Request::new(ReceiverStream::new(outgoing));
        set_time(request.metadata_mut(), limit);
        let mut client = SiteClient::new(channel).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
        let response = client.session(request).await?;
        let hello_sent_at = Instant::now() - time_in(response.metadata());
        Ok(Inbox {
            messages: response.into_inner(),
            peer: None,
            close_reason: Default::default(),
            hello_sent_at,
            is_relayed: true,
        })
    }

    fn connect(&self) -> Channel {
        let mut unused = self.socket.lock().expect("never poisoned").take();
        let mut take = move || {
            let socket = unused.take().ok_or(io::Error::other("the coordinator hung up"))?;
            socket.set_nonblocking(true)?;
            UnixStream::from_std(socket).map(TokioIo::new)
        };
        Endpoint::from_static("http://coordinator")
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(proto::MAX_FRAME_BYTES)
            .connect_with_connector_lazy(tower::service_fn(move |_| std::future::ready(take())))
    }
}

/// A guard on the daemon's end of the socket. Dropping it says that the job's process has ended. The sessions that it
/// left open are then closed.
pub struct Serving {
    _alive: watch::Sender<()>,
}

/// Serves the daemon's end of the socket in the background.
pub fn serve(federation: Federation, socket: UnixStream) -> Serving {
    let (alive, job_alive) = watch::channel(());
    let service = SiteServer::new(Proxy { federation, job_alive }).max_decoding_message_size(proto::MAX_MESSAGE_BYTES);
    let server = Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(proto::MAX_FRAME_BYTES);
    tokio::spawn(server.serve_with_incoming(service, tokio_stream::once(Ok::<_, Infallible>(socket))));
    Serving { _alive: alive }
}

struct Proxy {
    federation: Federation,
    job_alive: watch::Receiver<()>,
}

type Replies = mpsc::Sender<Result<FromSite, Status>>;

#[tonic::async_trait]
impl Site for Proxy {
    type SessionStream = ReceiverStream<Result<FromSite, Status>>;

    async fn session(&self, request: Request<Streaming<ToSite>>) -> Result<Response<Self::SessionStream>, Status> {
        let (limit, mut requests) = (time_in(request.metadata()), request.into_inner());
        let Some(ToSite { message: Some(to_site::Message::Hello(hello)) }) = requests.message().await? else {
            return Err(Status::invalid_argument("a stream must start with Hello"));
        };
        let member = self.federation.members.get(&hello.site);
        let member = member.ok_or_else(|| Status::invalid_argument("it is no site of this federation"))?;

        let (replies, queued) = mpsc::channel(4);
        let mut response = Response::new(ReceiverStream::new(queued));
        match Stream::open(&self.federation, member, hello, limit).await {
            Ok((stream, hello_response)) => {
                set_time(response.metadata_mut(), stream.handshake_time);
                let first_message = match hello_response {
                    HelloResponse::Welcome(welcome) => from_site::Message::Welcome(welcome),
                    HelloResponse::Unapproved(unapproved) => from_site::Message::Unapproved(unapproved),
                };
                reply(&replies, first_message).await;
                tokio::spawn(forward(stream, requests, replies, self.job_alive.clone()));
            }
            Err(error) => reply(&replies, hangup(error)).await,
        }
        Ok(response)
    }
}

/// Passes messages both ways until either end has gone.
async fn forward(
    mut stream: Stream,
    mut requests: Streaming<ToSite>,
    replies: Replies,
    mut job_alive: watch::Receiver<()>,
) {
    let to_site = async {
        while let Ok(Some(message)) = requests.message().await {
            // If the site's stream has ended, reading it tells why.
            _ = stream.outbox.send(message).await;
        }
    };
    let to_job = async {
        loop {
            match stream.inbox.next().await {
                Ok(message) => reply(&replies, message).await,
                Err(error) => return reply(&replies, hangup(error)).await,
            }
        }
    };
    tokio::select! {
        () = to_job => return,
        () = to_site => {}
        () = replies.closed() => {}
    }
    // A job that lives on may resume the session on another stream.
    if timeout(JOB_EXIT_TIMEOUT, job_alive.changed()).await.is_ok() {
        stream.close().await;
    }
}

async fn reply(replies: &Replies, message: from_site::Message) {
    _ = replies.send(Ok(FromSite { message: Some(message) })).await;
}

/// A [`StreamError`] on its way to the job, as JSON in a Hangup. A gRPC status would lose its kind and its help.
#[derive(Serialize, Deserialize)]
enum Cause {
    Transient(Failure),
    UnknownSession,
    Fatal(Failure),
}

#[derive(Serialize, Deserialize)]
struct Failure(#[serde(with = "Kind")] ErrorKind, String, Option<String>);

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind")]
enum Kind {
    Invalid,
    TooLarge,
    Usage,
    Refused,
    Unavailable,
}

fn hangup(error: StreamError) -> from_site::Message {
    let failure = |error: Error| Failure(error.kind, error.message, error.help);
    let cause = match error {
        StreamError::Transient(error) => Cause::Transient(failure(error)),
        StreamError::UnknownSession => Cause::UnknownSession,
        StreamError::Fatal(error) => Cause::Fatal(failure(error)),
    };
    from_site::Message::Hangup(Hangup { code: 0, message: serde_json::to_string(&cause).expect("it has no map") })
}

/// Decodes the error in a Hangup from the daemon.
pub(super) fn cause_of(hangup: &Hangup) -> StreamError {
    let error = |Failure(kind, message, help)| Error { help, ..Error::new(kind, message) };
    match serde_json::from_str(&hangup.message) {
        Ok(Cause::Transient(failure)) => StreamError::Transient(error(failure)),
        Ok(Cause::UnknownSession) => StreamError::UnknownSession,
        Ok(Cause::Fatal(failure)) => StreamError::Fatal(error(failure)),
        Err(_) => StreamError::Fatal(unavailable("the coordinator hung up")),
    }
}

fn set_time(metadata: &mut MetadataMap, time: Duration) {
    metadata.insert(MICROSECONDS_KEY, (time.as_micros() as u64).into());
}

fn time_in(metadata: &MetadataMap) -> Duration {
    Duration::from_micros(metadata.get(MICROSECONDS_KEY).and_then(|it| it.to_str().ok()?.parse().ok()).unwrap_or(0))
}
