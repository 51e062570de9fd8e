//! The start of a stream: a job gets its session, or is asked for the study that its steward has yet to approve.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fedra_common::memory::{self, Buffer};
use fedra_common::{Error, Result, bail, ensure};
use fedra_identity::Peer;
use fedra_proto::{FromSite, GREETING_TIMEOUT, Hello, PROTOCOL_VERSION, Study, ToSite, Welcome, from_site, to_site};
use tokio::time::timeout;
use tonic::{Status, Streaming};
use tracing::Instrument;

use crate::approval::Submission;
use crate::audit::Caller;
use crate::net::leases::Lease;
use crate::net::server::Site;
use crate::net::stream::{Outbox, off_the_async_threads};

const MIN_HEARTBEAT: Duration = Duration::from_millis(10);

/// What a greeting has settled.
pub struct Greeted {
    pub lease: Arc<Lease>,
    pub holder: u64,
    pub lease_length: Duration,
    pub heartbeat: Option<Duration>,
    pub span: tracing::Span,
}

/// None if the coordinator has learned that it lacks approval, and does not ask for it.
pub async fn greet(
    site: &Site,
    peer: Option<&Peer>,
    inbox: &mut Streaming<ToSite>,
    outbox: &Outbox,
) -> Result<Option<Greeted>, Status> {
    let hello = hello(inbox).await?;
    let caller = Caller::new(peer.map(|peer| peer.name.clone()), &hello);
    let caller = caller.map_err(|error| Status::invalid_argument(error.message))?;
    let span = tracing::info_span!("job", id = caller.job, analyst = caller.analyst, coordinator = caller.peer);
    let needs_approval = site.custodian.config().needs_approval(&caller.analyst);
    let taken = match hello.session.as_str() {
        "" => start(site, peer, caller.clone(), inbox, outbox).instrument(span.clone()).await?,
        session => Some(site.leases.resume(session, peer)?),
    };
    let Some((lease, holder)) = taken else { return Ok(None) };

    let (config, lease_length) = (site.custodian.config(), site.leases.length(hello.lease_millis));
    let heartbeat =
        (hello.heartbeat_millis > 0).then(|| Duration::from_millis(hello.heartbeat_millis).max(MIN_HEARTBEAT));
    let welcome = Welcome {
        session: lease.id.clone(),
        lease_millis: lease_length.as_millis() as u64,
        acknowledged: lease.acknowledged.load(Relaxed),
        data_sets: site.custodian.data_sets(&caller),
        release: fedra_proto::Release::from(config.strictest().release).into(),
        memory_budget_bytes: memory::budget() as u64,
        max_steps: config.limits.steps.try_into().unwrap_or(u32::MAX),
        max_operand_bytes: config.limits.request.map(|size| size.0),
        software_version: env!("CARGO_PKG_VERSION").into(),
        needs_approval,
    };
    send(outbox, from_site::Message::Welcome(welcome)).await;
    Ok(Some(Greeted { lease, holder, lease_length, heartbeat, span }))
}

async fn hello(inbox: &mut Streaming<ToSite>) -> Result<Hello, Status> {
    let first = timeout(GREETING_TIMEOUT, inbox.message()).await.unwrap_or(Ok(None))?;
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

/// A new session, with the caller's number as its holder.
async fn start(
    site: &Site,
    peer: Option<&Peer>,
    caller: Caller,
    inbox: &mut Streaming<ToSite>,
    outbox: &Outbox,
) -> Result<Option<(Arc<Lease>, u64)>, Status> {
    site.leases.check_open()?;
    let (custodian, asker) = (site.custodian.clone(), caller.clone());
    let unapproved = off_the_async_threads(move || custodian.unapproved(&asker)).await?.map_err(turned_away)?;
    let custodian = site.custodian.clone();
    let Some(unapproved) = unapproved else {
        let session = off_the_async_threads(move || custodian.admit(caller)).await?.map_err(turned_away)?;
        return site.leases.start(session, peer).map(Some);
    };

    let max_input_bytes = unapproved.max_input_bytes;
    send(outbox, from_site::Message::Unapproved(unapproved)).await;
    let submission = match next(inbox).await {
        Some(to_site::Message::Close(_)) => return Ok(None),
        Some(to_site::Message::Study(study)) => {
            inputs(&study, max_input_bytes, inbox).await.map(|inputs| Submission { study, inputs })
        }
        _ => Err(Error::invalid("the coordinator did not send it")),
    };
    Err(turned_away(off_the_async_threads(move || custodian.refuse_study(caller, submission)).await?))
}

/// The bytes of a study's input files, if they follow it.
async fn inputs(study: &Study, max_bytes: u64, inbox: &mut Streaming<ToSite>) -> Result<Option<Buffer<u8>>> {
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
    timeout(GREETING_TIMEOUT, inbox.message()).await.ok()?.ok()??.message
}

/// If the peer is gone already, the next read finds out.
async fn send(outbox: &Outbox, message: from_site::Message) {
    drop(outbox.send(Ok(FromSite { message: Some(message) })).await);
}

/// A status has no place of its own for the remedy.
fn turned_away(Error { message, help, .. }: Error) -> Status {
    tracing::info!("job refused: {message}");
    Status::permission_denied([message].into_iter().chain(help).collect::<Vec<_>>().join("; "))
}
