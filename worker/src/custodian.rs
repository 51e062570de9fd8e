//! What all jobs at a site share: the rules in force, the files and the audit log.

use std::sync::{Arc, RwLock};

use fedra_common::{Error, ErrorKind, Result};

use crate::audit::{Caller, Event, Log};
use crate::catalog::Catalog;
use crate::config::{Config, Data};
use crate::session::Session;

pub struct Custodian {
    config: RwLock<Arc<Config>>,
    pub(crate) catalog: Arc<Catalog>,
    log: Option<Log>,
    /// Each running job holds a clone.
    seats: Arc<()>,
}

impl Custodian {
    pub fn new(config: Config) -> Result<Arc<Self>> {
        let log = config.audit.as_deref().map(Log::open).transpose()?;
        let (catalog, hash) = (Catalog::open(&config.home)?, hash_of(&config));
        let custodian = Self { config: RwLock::new(Arc::new(config)), catalog, log, seats: Arc::default() };
        let start = Event::Start { version: env!("CARGO_PKG_VERSION").into(), config: hash };
        custodian.record(|| start).map_err(|error| Error { kind: ErrorKind::Usage, help: None, ..error })?;
        Ok(Arc::new(custodian))
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().expect("never poisoned").clone()
    }

    /// Puts other rules in force, for running jobs too. The audit log stays where it is.
    pub fn replace(&self, config: Config) {
        let mut current = self.config.write().expect("never poisoned");
        // A log that cannot be written stops every release, and is no reason to keep rules that may be too loose.
        drop(self.record(|| Event::Reload { config: hash_of(&config) }));
        *current = Arc::new(config);
    }

    /// All of them, so that a site which bars a caller from one refuses, and is not silently left out.
    pub(crate) fn data_sets(&self) -> Vec<String> {
        match &self.config().data {
            Data::Folder(_) => self.catalog.data_sets(),
            Data::Named(data_sets) => data_sets.keys().cloned().collect(),
        }
    }

    /// Starts a job, if the caller may and there is room.
    pub(crate) fn admit(self: &Arc<Self>, caller: Caller) -> Result<Session> {
        let (config, seat) = (self.config(), self.seats.clone());
        let (jobs, limit) = (Arc::strong_count(&seat) - 1, config.limits.jobs);
        let refusal = if !config.allow.admits(caller.peer.as_deref()) {
            Error::new(ErrorKind::Refused, format!("it does not let {} connect (`allow`)", caller.certified()))
                .with_help("ask its steward for access")
        } else if jobs > limit {
            Error::new(ErrorKind::Refused, format!("it already runs as many jobs as it may, {limit} (`limits.jobs`)"))
                .with_help("try again later")
        } else {
            self.record(|| Event::Job(caller.clone()))?;
            return Ok(Session::new(self.clone(), caller, seat));
        };
        self.record(|| Event::Denied { caller, reason: refusal.message.clone() })?;
        Err(refusal)
    }

    pub(crate) fn record(&self, event: impl FnOnce() -> Event) -> Result<()> {
        let Some(log) = &self.log else { return Ok(()) };
        log.append(event()).map_err(|cause| {
            tracing::error!(%cause, "the audit log cannot be written, so nothing is released");
            Error::new(ErrorKind::Refused, "it cannot write its audit log, and releases nothing until it can")
                .with_help("tell its steward, whose log has the cause")
                .with_private(cause.to_string())
        })
    }
}

fn hash_of(config: &Config) -> Option<String> {
    config.origin.as_ref().map(|(_, hash)| hash.clone())
}
