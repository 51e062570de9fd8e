//! What all jobs at a site share: the rules in force, the files and the audit log.

use std::sync::{Arc, RwLock};

use fedra_common::{Error, ErrorKind, Result};
use fedra_proto::Script;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::approval::{Approvals, Gate};
use crate::audit::{Caller, Event, Log};
use crate::catalog::Catalog;
use crate::config::{Config, Data};
use crate::metrics::Metrics;
use crate::session::Session;

pub struct Custodian {
    config: RwLock<Arc<Config>>,
    pub(crate) catalog: Arc<Catalog>,
    log: Option<Log>,
    gate: Gate,
    pub(crate) metrics: Metrics,
    /// Each running job holds a clone.
    seats: Arc<()>,
}

impl Custodian {
    pub fn new(config: Config) -> Result<Arc<Self>> {
        let log = config.audit.as_deref().map(Log::open).transpose()?;
        let (catalog, hash) = (Catalog::open(&config.home)?, hash_of(&config));
        let (gate, metrics) = (Gate::new(Approvals::of(&config)), Metrics::new());
        let custodian =
            Self { config: RwLock::new(Arc::new(config)), catalog, log, gate, metrics, seats: Arc::default() };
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
            self.metrics.admitted.inc();
            return Ok(Session::new(self.clone(), caller, seat));
        };
        Err(self.deny(caller, refusal))
    }

    fn deny(&self, caller: Caller, refusal: Error) -> Error {
        self.metrics.denied.inc();
        self.record(|| Event::Denied { caller, reason: refusal.message.clone() }).err().unwrap_or(refusal)
    }

    /// Puts the steward's latest approvals in the audit log, and so in force.
    pub fn log_decisions(&self) -> Result<()> {
        if self.config().require_approval { self.gate.log_decisions(|event| self.record(|| event)) } else { Ok(()) }
    }

    /// Whether approval is all that a new job lacks. One that names no script can look at the catalog and no more.
    pub(crate) fn wants_script(&self, caller: &Caller) -> bool {
        drop(self.log_decisions().inspect_err(|error| tracing::error!("{error}")));
        !caller.script.is_empty()
            && self.config().allow.admits(caller.peer.as_deref())
            && self.check_approval(caller).is_err()
    }

    pub(crate) fn refuse_script(&self, caller: Caller, script: Option<Script>) -> Error {
        let refusal = self.gate.refuse(&caller, script);
        self.deny(caller, refusal)
    }

    pub(crate) fn check_approval(&self, caller: &Caller) -> Result<()> {
        if !self.config().require_approval || self.gate.is_open_to(&caller.script) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Refused, "this job's script is not, or is no longer, approved (`require_approval`)")
            .with_help("run it again, so that it waits there for its steward"))
    }

    /// As they are now.
    pub fn report_metrics(&self, registry: &mut Registry) {
        let jobs = Arc::strong_count(&self.seats) as i64 - 1;
        registry.register("jobs_running", "Jobs that have a session", ConstGauge::new(jobs));
        let waiting = self.gate.waiting() as i64;
        registry.register("scripts_waiting", "Scripts that wait for approval", ConstGauge::new(waiting));
        self.metrics.report(registry);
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
