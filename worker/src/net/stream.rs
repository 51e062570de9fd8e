//! One stream's conversation: the greeting, then requests in order until it closes or breaks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fedra_common::protocol::udf::{Reply, Request};
use fedra_common::protocol::wire;
use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::Peer;
use fedra_proto::{FromSite, GREETING_TIMEOUT, Heartbeat, ToSite, from_site, to_site};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use tracing::Instrument;

use crate::net::greeting::{Greeted, greet};
use crate::net::leases::{Lease, Progress};
use crate::net::server::Site;

/// Work on fewer cells than this takes less time than handing it to another thread would.
const INLINE_WORK: usize = 1 << 17;

/// How many requests may wait while one runs.
const QUEUED_REQUESTS: usize = 64;

pub type Outbox = mpsc::Sender<Result<FromSite, Status>>;

/// `peer` is the coordinator that its certificate names. In plain text there is none.
pub async fn converse(site: Arc<Site>, peer: Option<Peer>, mut inbox: Streaming<ToSite>, outbox: Outbox) {
    let Greeted { lease, holder, lease_length, heartbeat, span } =
        match greet(&site, peer.as_ref(), &mut inbox, &outbox).await {
            Ok(Some(greeted)) => greeted,
            Ok(None) => return,
            Err(status) => return fail(inbox, &outbox, status).await,
        };
    let conversation = async {
        tracing::info!("job connected");
        let (queue, requests) = mpsc::channel(QUEUED_REQUESTS);
        let (mut holders, unanswered) = (lease.holder.subscribe(), AtomicUsize::new(0));
        // Reading goes on while a kernel runs, so that a Close stops it.
        let is_closed = tokio::select! {
            closed = read(&site, &mut inbox, queue, &unanswered) => closed,
            broken = serve(&site, &lease, requests, &outbox, &unanswered) => broken.map(|()| false),
            never = beat(heartbeat, &outbox, &unanswered) => match never {},
            _ = async { holders.wait_for(|&latest| latest != holder).await.is_ok() } => Ok(false),
        };
        match is_closed {
            Ok(true) => tracing::info!("job done"),
            Ok(false) => {
                tracing::info!("stream lost");
                drop((inbox, outbox));
                tokio::time::sleep(lease_length).await;
            }
            Err(status) => {
                site.leases.end(&lease, holder);
                drop(lease);
                return fail(inbox, &outbox, status).await;
            }
        }
        site.leases.end(&lease, holder);
    };
    conversation.instrument(span).await;
}

/// Only while the coordinator waits. At other times it does not read, and pings keep the link open.
async fn beat(every: Option<Duration>, outbox: &Outbox, unanswered: &AtomicUsize) -> std::convert::Infallible {
    let Some(every) = every else { return std::future::pending().await };
    loop {
        tokio::time::sleep(every).await;
        if unanswered.load(Relaxed) > 0 {
            drop(outbox.try_send(Ok(FromSite { message: Some(from_site::Message::Heartbeat(Heartbeat {})) })));
        }
    }
}

/// A peer that has stopped reading is not waited for.
async fn fail(mut inbox: Streaming<ToSite>, outbox: &Outbox, status: Status) {
    tracing::warn!(reason = ?status.message(), "stream rejected");
    let last_words = async {
        drop(outbox.send(Err(status)).await);
        // At a site that dialled, dropping the inbox would reset the stream before they are out.
        while let Ok(Some(_)) = inbox.message().await {}
    };
    drop(tokio::time::timeout(GREETING_TIMEOUT, last_words).await);
}

/// Queues requests as they become complete. Returns whether the stream ended with Close.
async fn read(
    site: &Site,
    inbox: &mut Streaming<ToSite>,
    queue: mpsc::Sender<(u64, Result<Request>)>,
    unanswered: &AtomicUsize,
) -> Result<bool, Status> {
    let malformed = |error: Error| Status::invalid_argument(format!("malformed request: {}", error.message));
    let mut arriving: Option<wire::Arriving<Request>> = None;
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
                let max_bytes = site.custodian.config().limits.request.map_or(u64::MAX, |size| size.0);
                arriving = Some(wire::receive_request_within(request, max_bytes).map_err(malformed)?)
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
async fn serve(
    site: &Site,
    lease: &Arc<Lease>,
    mut requests: mpsc::Receiver<(u64, Result<Request>)>,
    outbox: &Outbox,
    unanswered: &AtomicUsize,
) -> Result<(), Status> {
    while let Some((number, request)) = requests.recv().await {
        let reply = answer(site, lease, number, request).await?;
        unanswered.fetch_sub(1, Relaxed);
        for message in wire::send_reply(number, reply) {
            if outbox.send(Ok(message)).await.is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}

async fn answer(
    site: &Site,
    lease: &Arc<Lease>,
    number: u64,
    request: Result<Request>,
) -> Result<Result<Reply>, Status> {
    let mut progress = lease.progress.clone().lock_owned().await;
    let acknowledged = lease.acknowledged.load(Relaxed);
    if number == acknowledged && number > 0 {
        return Ok(progress.last_reply.clone());
    }
    if number != acknowledged + 1 {
        return Err(Status::invalid_argument(format!("malformed request: number {number} follows {acknowledged}")));
    }
    lease.acknowledged.store(number, Relaxed);
    progress.last_reply = Err(Error::new(ErrorKind::Unavailable, "the request was lost"));

    let (lease, request) = (lease.clone(), progress.eviction.clone().map_or(request, Err));
    let opens_files = request.as_ref().is_ok_and(|request| !request.opens.is_empty() || request.paired.is_some());
    let prepare = move |progress: &mut Progress| request.and_then(|request| progress.session.prepare(request));
    let finish = move |progress: &mut Progress, work: Result<_>| {
        progress.last_reply = progress.session.reply(work, &lease.cancelled);
        lease.note_memory(progress);
        progress.last_reply.clone()
    };
    // An entry in the audit log waits for the disk.
    if opens_files || site.custodian.recorder.is_on() {
        return off_the_async_threads(move || {
            let work = prepare(&mut progress);
            finish(&mut progress, work)
        })
        .await;
    }
    match on_this_thread(|| prepare(&mut progress))? {
        Ok(work) if work.size() > INLINE_WORK => off_the_async_threads(move || finish(&mut progress, Ok(work))).await,
        work => on_this_thread(|| finish(&mut progress, work)),
    }
}

/// A panic costs one job and not the daemon.
pub async fn off_the_async_threads<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    let span = tracing::Span::current();
    let outcome = tokio::task::spawn_blocking(move || span.in_scope(task)).await;
    outcome.map_err(|_| bug())
}

/// The same for brief work. A panic that unwound the stream's task would leave its session, and its memory, for ever.
fn on_this_thread<T>(task: impl FnOnce() -> T) -> Result<T, Status> {
    catch_unwind(AssertUnwindSafe(task)).map_err(|_| bug())
}

fn bug() -> Status {
    Status::internal("the request hit a bug in fedra; the site's log has the details")
}
