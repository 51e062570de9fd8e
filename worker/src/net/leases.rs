//! The live sessions. One ends when its stream closes it, or when no stream has held it for the length of a lease.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fedra_common::protocol::udf::Reply;
use fedra_common::{Error, Result};
use fedra_identity::Peer;
use tokio::sync::watch;
use tonic::Status;

use crate::data::eviction::OverLimit;
use crate::session::Session;

/// How long a session outlives its stream, unless its coordinator asks for another time.
const DEFAULT_LEASE: Duration = Duration::from_secs(10);

/// The longest lease that a coordinator can ask for.
const MAX_LEASE: Duration = Duration::from_secs(300);

const DRAIN_CHECK_EVERY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Leases {
    is_draining: AtomicBool,
    sessions: Mutex<HashMap<String, Arc<Lease>>>,
}

/// A session, as the streams that attach to it share it.
pub struct Lease {
    /// The session's id. It is unguessable, since in plain text it is all that a stream needs to take the session over.
    pub id: String,
    /// The coordinator that began the session, and alone may resume it.
    pub peer: Option<Peer>,
    pub cancelled: Arc<AtomicBool>,
    /// The number of streams that have attached to the session. Each takes it over from the one before.
    pub epoch: watch::Sender<u64>,
    /// The number of the last request that has begun. It changes only under the lock of `session_state`, but can be
    /// read while a long request holds that.
    pub acknowledged: AtomicU64,
    pub session_state: Arc<tokio::sync::Mutex<SessionState>>,
    pub over_limit: OverLimit,
}

/// The state of a session that a request locks while it runs.
pub struct SessionState {
    pub session: Session,
    /// The reply to the last request, kept for a coordinator whose stream broke before it arrived.
    pub last_reply: Result<Reply>,
    /// The error that answers every request, once the job's values have been evicted to free memory.
    pub eviction: Option<Error>,
}

impl Leases {
    /// The length of lease to grant for a requested one. A request for 0 gets the default.
    pub fn length(&self, asked_millis: u64) -> Duration {
        if asked_millis == 0 { DEFAULT_LEASE } else { Duration::from_millis(asked_millis).min(MAX_LEASE) }
    }

    pub fn all(&self) -> Vec<Arc<Lease>> {
        self.sessions.lock().expect("never poisoned").values().cloned().collect()
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Starts no session from now on, and waits for the others to end. They can still be resumed.
    pub fn drain(&self) -> impl Future<Output = ()> {
        self.is_draining.store(true, Ordering::Relaxed);
        async {
            while !self.sessions.lock().expect("never poisoned").is_empty() {
                tokio::time::sleep(DRAIN_CHECK_EVERY).await;
            }
        }
    }

    /// Adds a new session, and returns it with the epoch of the calling stream.
    pub fn start(&self, session: Session, peer: Option<&Peer>) -> Result<(Arc<Lease>, u64), Status> {
        let mut sessions = self.sessions.lock().expect("never poisoned");
        self.check_open()?;
        let lease = Arc::new(Lease {
            id: format!("{:032x}", rand::random::<u128>()),
            peer: peer.cloned(),
            cancelled: session.cancelled().clone(),
            epoch: watch::Sender::new(1),
            acknowledged: AtomicU64::new(0),
            session_state: Arc::new(SessionState { session, last_reply: Ok(Reply::default()), eviction: None }.into()),
            over_limit: OverLimit::default(),
        });
        sessions.insert(lease.id.clone(), lease.clone());
        Ok((lease, 1))
    }

    /// Takes over the session with this id, and returns it with the epoch of the calling stream.
    pub fn resume(&self, id: &str, peer: Option<&Peer>) -> Result<(Arc<Lease>, u64), Status> {
        let sessions = self.sessions.lock().expect("never poisoned");
        let own = sessions.get(id).filter(|lease| lease.peer.as_ref().map(Peer::member) == peer.map(Peer::member));
        let lease = own.cloned().ok_or_else(|| Status::not_found("the session has ended, or its lease ran out"))?;
        lease.epoch.send_modify(|epoch| *epoch += 1);
        let epoch = *lease.epoch.borrow();
        Ok((lease, epoch))
    }

    /// Fails if the worker is draining, and so starts no new sessions.
    pub fn check_open(&self) -> Result<(), Status> {
        if self.is_draining() { Err(Status::unavailable("it is shutting down, and takes no new jobs")) } else { Ok(()) }
    }

    /// Ends the session, unless a later stream has taken it over.
    pub fn end(&self, lease: &Lease, epoch: u64) {
        let mut sessions = self.sessions.lock().expect("never poisoned");
        if *lease.epoch.borrow() == epoch {
            lease.cancelled.store(true, Ordering::Relaxed);
            sessions.remove(&lease.id);
        }
    }
}
