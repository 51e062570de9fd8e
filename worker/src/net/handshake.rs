//! The start of a stream: a job gets its session, or is asked for the study that its steward has yet to approve.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fedra_common::memory::{self, Buffer};
use fedra_common::{Error, Result, bail, ensure};
use fedra_identity::Peer;
use fedra_proto::{
    FromSite, HANDSHAKE_TIMEOUT, Hello, Introduction, PROTOCOL_VERSION, Study, ToSite, Welcome, from_site, to_site,
};
use tokio::time::timeout;
use tonic::{Status, Streaming};
use tracing::Instrument;

use crate::approval::Submission;
use crate::audit::Caller;
use crate::net::leases::Lease;
use crate::net::server::ServerState;
use crate::net::stream::{Outbox, run_blocking};

const MIN_HEARTBEAT: Duration = Duration::from_millis(10);

/// A stream's hold on its session, with the times that the handshake has settled.
pub struct Attachment {
    pub lease: Arc<Lease>,
    pub epoch: u64,
    pub lease_length: Duration,
    pub heartbeat: Option<Duration>,
    pub span: tracing::Span,
}

/// Reads Hello and answers it. Returns None if the coordinator has learned that it lacks approval,
/// and does not ask for it.
pub async fn accept_job(
    server: &ServerState,
    peer: Option<&Peer>,
    inbox: &mut Streaming<ToSite>,
    outbox: &Outbox,
) -> Result<Option<Attachment>, Status> {
    let hello = read_hello(inbox).await?;
    let caller = Caller::new(peer.map(|peer| peer.name.clone()), &hello);
    let caller = caller.map_err(|error| Status::invalid_argument(error.message))?;
    let span = tracing::info_span!("job", id = caller.job, analyst = caller.analyst, coordinator = caller.peer);
    let needs_approval = server.worker.config().needs_approval(&caller.analyst);
    let attached = match hello.session.as_str() {
        "" => start_session(server, peer, caller.clone(), inbox, outbox).instrument(span.clone()).await?,
        session => Some((server.leases.resume(session, peer)?, None)),
    };
    let Some(((lease, epoch), introduction)) = attached else { return Ok(None) };

    let (config, lease_length) = (server.worker.config(), server.leases.length(hello.lease_millis));
    let heartbeat =
        (hello.heartbeat_millis > 0).then(|| Duration::from_millis(hello.heartbeat_millis).max(MIN_HEARTBEAT));
    let welcome = Welcome {
        session: lease.id.clone(),
        lease_millis: lease_length.as_millis() as u64,
        acknowledged: lease.acknowledged.load(Relaxed),
        data_sets: server.worker.data_sets(&caller),
        release: fedra_proto::Release::from(config.strictest().release).into(),
        memory_budget_bytes: memory::budget() as u64,
        max_steps: config.limits.steps.try_into().unwrap_or(u32::MAX),
        max_operand_bytes: config.limits.request.map(|size| size.0),
        software_version: env!("CARGO_PKG_VERSION").into(),
        needs_approval,
        introduction,
    };
    send(outbox, from_site::Message::Welcome(welcome)).await;
    Ok(Some(Attachment { lease, epoch, lease_length, heartbeat, span }))
}

async fn read_hello(inbox: &mut Streaming<ToSite>) -> Result<Hello, Status> {
    let first = timeout(HANDSHAKE_TIMEOUT, inbox.message()).await.unwrap_or(Ok(None))?;
    let Some(ToSite { message: Some(to_site::Message::Hello(hello)) }) = first else {
        return Err(Status::invalid_argument("a stream must start with Hello"));
    };
    let theirs = hello.protocol_version;
    if theirs == PROTOCOL_VERSION {
        return Ok(hello);
    }
    let older = if theirs < PROTOCOL_VERSION { "coordinator" } else { "site" };
    Err(Status::failed_precondition(format!(
        "the site speaks protocol version {PROTOCOL_VERSION} and the coordinator version {theirs}; \
         upgrade fedra at the {older}"
    )))
}

/// Starts a session, or takes in and refuses a study that lacks approval. Returns the session with the stream's epoch,
/// and the site's introduction if it is in a cohort.
async fn start_session(
    server: &ServerState,
    peer: Option<&Peer>,
    caller: Caller,
    inbox: &mut Streaming<ToSite>,
    outbox: &Outbox,
) -> Result<Option<((Arc<Lease>, u64), Option<Introduction>)>, Status> {
    server.leases.check_open()?;
    let (worker, job) = (server.worker.clone(), caller.clone());
    let unapproved = run_blocking(move || worker.unapproved(&job)).await?.map_err(refusal_status)?;
    let worker = server.worker.clone();
    let Some(unapproved) = unapproved else {
        let session = run_blocking(move || worker.admit(caller)).await?.map_err(refusal_status)?;
        let introduction = session.introduction().cloned();
        return Ok(Some((server.leases.start(session, peer)?, introduction)));
    };

    let max_input_bytes = unapproved.max_input_bytes;
    send(outbox, from_site::Message::Unapproved(unapproved)).await;
    let submission = match next(inbox).await {
        Some(to_site::Message::Close(_)) => return Ok(None),
        Some(to_site::Message::Study(study)) => {
            read_inputs(&study, max_input_bytes, inbox).await.map(|inputs| Submission { study, inputs })
        }
        _ => Err(Error::invalid("the coordinator did not send it")),
    };
    Err(refusal_status(run_blocking(move || worker.refuse_study(caller, submission)).await?))
}

/// The bytes of a study's input files, if they follow it.
async fn read_inputs(study: &Study, max_bytes: u64, inbox: &mut Streaming<ToSite>) -> Result<Option<Buffer<u8>>> {
    if !study.sends_inputs {
        return Ok(None);
    }
    let total = study.input_bytes();
    ensure!(total <= max_bytes, "its input files are over the site's limit (`limits.inputs`)");
    let mut bytes = Buffer::with_capacity(total as usize)?;
    let receive = async {
        while (bytes.len() as u64) < total {
            match inbox.message().await {
                Ok(Some(ToSite { message: Some(to_site::Message::Chunk(chunk)) })) => {
                    bytes.extend_from_slice(&chunk)?
                }
                _ => bail!("its input files were cut short"),
            }
        }
        Ok(())
    };
    let received = timeout(fedra_proto::STUDY_TIMEOUT, receive).await;
    received.unwrap_or_else(|_| Err(Error::invalid("its input files took too long to arrive")))?;
    Ok(Some(bytes))
}

async fn next(inbox: &mut Streaming<ToSite>) -> Option<to_site::Message> {
    timeout(HANDSHAKE_TIMEOUT, inbox.message()).await.ok()?.ok()??.message
}

/// Sends a message, and ignores a failure: if the peer is gone, the next read finds out.
async fn send(outbox: &Outbox, message: from_site::Message) {
    drop(outbox.send(Ok(FromSite { message: Some(message) })).await);
}

/// Logs a refusal and makes a status of it. A status has no field for the help, so that joins the message.
fn refusal_status(Error { message, help, .. }: Error) -> Status {
    tracing::info!("job refused: {message}");
    Status::permission_denied([message].into_iter().chain(help).collect::<Vec<_>>().join("; "))
}
