//! The live sessions. One ends when its stream closes it, or when no stream has held it for the length of a lease.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fedra_common::Result;
use fedra_common::udf::Reply;
use fedra_identity::Peer;
use tokio::sync::watch;
use tonic::Status;

use crate::session::Session;

pub struct Leases {
    pub length: Duration,
    sessions: Mutex<HashMap<String, Arc<Lease>>>,
}

pub struct Lease {
    /// Unguessable, since in plain text it is all that another stream needs to take the session over.
    pub id: String,
    /// Who began the session, and alone may resume it.
    pub peer: Option<Peer>,
    pub cancelled: AtomicBool,
    /// Counts the streams that have held the session. Only the latest still does.
    pub holder: watch::Sender<u64>,
    pub progress: Arc<tokio::sync::Mutex<Progress>>,
}

pub struct Progress {
    pub session: Session,
    pub acknowledged: u64,
    /// For a coordinator whose stream broke before the reply arrived.
    pub last_reply: Result<Reply>,
}

impl Leases {
    pub fn new(length: Duration) -> Self {
        Self { length, sessions: Mutex::default() }
    }

    /// Starts a session, or resumes the one with this id. Also returns the caller's number as its holder.
    pub fn take(
        &self,
        id: &str,
        peer: Option<&Peer>,
        start: impl FnOnce() -> Result<Session, Status>,
    ) -> Result<(Arc<Lease>, u64), Status> {
        let mut sessions = self.sessions.lock().expect("never poisoned");
        let lease = if !id.is_empty() {
            let own = sessions.get(id).filter(|lease| lease.peer.as_ref().map(Peer::member) == peer.map(Peer::member));
            own.cloned().ok_or_else(|| Status::not_found("the session has ended, or its lease ran out"))?
        } else {
            let progress = Progress { session: start()?, acknowledged: 0, last_reply: Ok(Reply::default()) };
            let lease = Arc::new(Lease {
                id: format!("{:032x}", rand::random::<u128>()),
                peer: peer.cloned(),
                cancelled: AtomicBool::new(false),
                holder: watch::Sender::new(0),
                progress: Arc::new(progress.into()),
            });
            sessions.insert(lease.id.clone(), lease.clone());
            lease
        };
        lease.holder.send_modify(|holder| *holder += 1);
        let holder = *lease.holder.borrow();
        Ok((lease, holder))
    }

    /// Ends the session, unless a later stream has taken it over.
    pub fn end(&self, lease: &Lease, holder: u64) {
        let mut sessions = self.sessions.lock().expect("never poisoned");
        if *lease.holder.borrow() == holder {
            lease.cancelled.store(true, Ordering::Relaxed);
            sessions.remove(&lease.id);
        }
    }
}
