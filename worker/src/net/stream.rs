//! One stream from a coordinator: the handshake, then requests in order until it closes or breaks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fedra_common::protocol::udf::{Reply, Request};
use fedra_common::protocol::wire;
use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::Peer;
use fedra_proto::{FromSite, HANDSHAKE_TIMEOUT, Heartbeat, ToSite, from_site, to_site};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use tracing::Instrument;

use crate::net::handshake::{Attachment, accept_job};
use crate::net::leases::{Lease, SessionState};
use crate::net::server::ServerState;

/// Work on fewer cells than this takes less time than handing it to another thread would.
const INLINE_WORK: usize = 1 << 17;

/// How many requests may wait while one runs.
const QUEUED_REQUESTS: usize = 64;

pub type Outbox = mpsc::Sender<Result<FromSite, Status>>;

/// Serves a stream to its end. `peer` is the verified coordinator, or None in plain text.
pub async fn serve_stream(server: Arc<ServerState>, peer: Option<Peer>, mut inbox: Streaming<ToSite>, outbox: Outbox) {
    let Attachment { lease, epoch, lease_length, heartbeat, span } =
        match accept_job(&server, peer.as_ref(), &mut inbox, &outbox).await {
            Ok(Some(attachment)) => attachment,
            Ok(None) => return,
            Err(status) => return reject(inbox, &outbox, status).await,
        };
    let serving = async {
        tracing::info!("job connected");
        let (queue, requests) = mpsc::channel(QUEUED_REQUESTS);
        let (mut epochs, unanswered) = (lease.epoch.subscribe(), AtomicUsize::new(0));
        // Reading goes on while a kernel runs, so that a Close stops it.
        let is_closed = tokio::select! {
            closed = read_requests(&server, &mut inbox, queue, &unanswered) => closed,
            broken = answer_requests(&server, &lease, requests, &outbox, &unanswered) => broken.map(|()| false),
            never = send_heartbeats(heartbeat, &outbox, &unanswered) => match never {},
            _ = async { epochs.wait_for(|&latest| latest != epoch).await.is_ok() } => Ok(false),
        };
        match is_closed {
            Ok(true) => tracing::info!("job done"),
            Ok(false) => {
                tracing::info!("stream lost");
                drop((inbox, outbox));
                tokio::time::sleep(lease_length).await;
            }
            Err(status) => {
                server.leases.end(&lease, epoch);
                drop(lease);
                return reject(inbox, &outbox, status).await;
            }
        }
        server.leases.end(&lease, epoch);
    };
    serving.instrument(span).await;
}

/// Sends heartbeats while a request is unanswered. At other times the coordinator does not read, and pings keep the
/// link open.
async fn send_heartbeats(
    every: Option<Duration>,
    outbox: &Outbox,
    unanswered: &AtomicUsize,
) -> std::convert::Infallible {
    let Some(every) = every else { return std::future::pending().await };
    loop {
        tokio::time::sleep(every).await;
        if unanswered.load(Relaxed) > 0 {
            drop(outbox.try_send(Ok(FromSite { message: Some(from_site::Message::Heartbeat(Heartbeat {})) })));
        }
    }
}

/// Ends a stream with an error status. A peer that has stopped reading is not waited for.
async fn reject(mut inbox: Streaming<ToSite>, outbox: &Outbox, status: Status) {
    tracing::warn!(reason = ?status.message(), "stream rejected");
    let send_status = async {
        drop(outbox.send(Err(status)).await);
        // At a site that dialled, dropping the inbox would reset the stream before the status is out.
        while let Ok(Some(_)) = inbox.message().await {}
    };
    drop(tokio::time::timeout(HANDSHAKE_TIMEOUT, send_status).await);
}

/// Queues requests as they become complete. Returns whether the stream ended with Close.
async fn read_requests(
    server: &ServerState,
    inbox: &mut Streaming<ToSite>,
    queue: mpsc::Sender<(u64, Result<Request>)>,
    unanswered: &AtomicUsize,
) -> Result<bool, Status> {
    let malformed = |error: Error| Status::invalid_argument(format!("malformed request: {}", error.message));
    let mut arriving: Option<wire::Assembler<Request>> = None;
    loop {
        let message = match inbox.message().await {
            Ok(Some(ToSite { message })) => message,
            // Bytes that do not decode, or too many of them.
            Err(status)
                if matches!(status.code(), tonic::Code::Internal | tonic::Code::OutOfRange)
                    && std::error::Error::source(&status).is_none() =>
            {
                return Err(malformed(Error::invalid(status.message())));
            }
            Ok(None) | Err(_) => return Ok(false),
        };
        match (message, &mut arriving) {
            (Some(to_site::Message::Close(_)), _) => return Ok(true),
            (Some(to_site::Message::Request(request)), None) => {
                unanswered.fetch_add(1, Relaxed);
                let max_bytes = server.worker.config().limits.request.map_or(u64::MAX, |size| size.0);
                arriving = Some(wire::receive_request(request, max_bytes).map_err(malformed)?)
            }
            (Some(to_site::Message::Chunk(chunk)), Some(request)) => request.feed(&chunk).map_err(malformed)?,
            _ => return Err(malformed(Error::invalid("a message is unknown or out of turn"))),
        }
        if let Some(request) = arriving.take_if(|request| request.is_complete()) {
            drop(queue.send((request.number, request.finish())).await);
        }
    }
}

/// Answers requests in order. Returns when the peer no longer listens.
async fn answer_requests(
    server: &ServerState,
    lease: &Arc<Lease>,
    mut requests: mpsc::Receiver<(u64, Result<Request>)>,
    outbox: &Outbox,
    unanswered: &AtomicUsize,
) -> Result<(), Status> {
    while let Some((number, request)) = requests.recv().await {
        let reply = answer(server, lease, number, request).await?;
        unanswered.fetch_sub(1, Relaxed);
        for message in wire::send_reply(number, reply) {
            if outbox.send(Ok(message)).await.is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Runs the next request, or repeats the reply to the last one. The outer error ends the stream.
async fn answer(
    server: &ServerState,
    lease: &Arc<Lease>,
    number: u64,
    request: Result<Request>,
) -> Result<Result<Reply>, Status> {
    let mut session_state = lease.session_state.clone().lock_owned().await;
    let acknowledged = lease.acknowledged.load(Relaxed);
    if number == acknowledged && number > 0 {
        return Ok(session_state.last_reply.clone());
    }
    if number != acknowledged + 1 {
        return Err(Status::invalid_argument(format!("malformed request: number {number} follows {acknowledged}")));
    }
    lease.acknowledged.store(number, Relaxed);
    session_state.last_reply = Err(Error::new(ErrorKind::Unavailable, "the request was lost"));

    let (lease, request) = (lease.clone(), session_state.eviction.clone().map_or(request, Err));
    let opens_files = request
        .as_ref()
        .is_ok_and(|request| !request.opens.is_empty() || request.paired.is_some() || request.describe.is_some());
    let prepare =
        move |session_state: &mut SessionState| request.and_then(|request| session_state.session.prepare(request));
    let finish = move |session_state: &mut SessionState, work: Result<_>| {
        session_state.last_reply = session_state.session.reply(work, &lease.cancelled);
        lease.note_memory(session_state);
        session_state.last_reply.clone()
    };
    // Opening files and writing the audit log both wait for the disk, so they need a thread that may block. So does a
    // member of a cohort, which counts rows and makes masks outside its steps.
    if opens_files || session_state.session.introduction().is_some() || server.worker.audit_log.is_on() {
        return run_blocking(move || {
            let work = prepare(&mut session_state);
            finish(&mut session_state, work)
        })
        .await;
    }
    match run_inline(|| prepare(&mut session_state))? {
        Ok(work) if work.size() > INLINE_WORK => run_blocking(move || finish(&mut session_state, Ok(work))).await,
        work => run_inline(|| finish(&mut session_state, work)),
    }
}

/// Runs work that may block on a thread of its own. A panic costs one job and not the daemon.
pub async fn run_blocking<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    let span = tracing::Span::current();
    let outcome = tokio::task::spawn_blocking(move || span.in_scope(task)).await;
    outcome.map_err(|_| bug())
}

/// Runs brief work on this thread, and catches its panic. One that unwound the stream's task would leak the session.
fn run_inline<T>(task: impl FnOnce() -> T) -> Result<T, Status> {
    catch_unwind(AssertUnwindSafe(task)).map_err(|_| bug())
}

fn bug() -> Status {
    Status::internal("the request hit a bug in fedra; the site's log has the details")
}
