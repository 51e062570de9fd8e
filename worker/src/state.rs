//! What all jobs at a site share: the rules in force, the files and the audit log.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock};

use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_identity::Credentials;
use fedra_masking::Party;
use fedra_proto::Unapproved;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::access::Access;
use crate::approval::{Approvals, Authorizer, Submission};
use crate::audit::{AuditLog, Caller, Event};
use crate::config::{Config, Data};
use crate::data::catalog::Catalog;
use crate::metrics::Metrics;
use crate::release::flags::Monitor;
use crate::session::Session;

pub struct WorkerState {
    config: RwLock<Arc<Config>>,
    pub catalog: Arc<Catalog>,
    pub audit_log: AuditLog,
    pub authorizer: Authorizer,
    pub metrics: Metrics,
    /// The key that the site signs with as a member of a cohort.
    credentials: Option<Credentials>,
    /// The number of [`JobPermit`]s. It is no semaphore, since a reload can lower `limits.jobs` below it.
    running_jobs: Arc<AtomicUsize>,
}

/// Counts one job against `limits.jobs` until it is dropped.
pub struct JobPermit(Arc<AtomicUsize>);

impl JobPermit {
    fn try_acquire(running_jobs: &Arc<AtomicUsize>, limit: usize) -> Option<Self> {
        running_jobs.fetch_update(Relaxed, Relaxed, |jobs| (jobs < limit).then_some(jobs + 1)).ok()?;
        Some(Self(running_jobs.clone()))
    }
}

impl Drop for JobPermit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl WorkerState {
    pub fn new(config: Config, credentials: Option<Credentials>) -> Result<Arc<Self>> {
        let (audit_log, catalog) = (AuditLog::open(config.audit.as_deref())?, Catalog::open(&config)?);
        let (authorizer, metrics) = (Authorizer::new(Approvals::of(&config), audit_log.clone()), Metrics::new());
        let start = Event::Start { version: env!("CARGO_PKG_VERSION").into(), config: config.hash().map(Into::into) };
        audit_log.record(start).map_err(|error| Error { kind: ErrorKind::Usage, help: None, ..error })?;
        if config.require_approval {
            authorizer.recover()?;
        }
        let config = RwLock::new(Arc::new(config));
        Ok(Arc::new(Self {
            config,
            catalog,
            audit_log,
            authorizer,
            metrics,
            credentials,
            running_jobs: Arc::default(),
        }))
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().expect("never poisoned").clone()
    }

    /// Puts other rules in force, for running jobs too. The audit log stays where it is.
    pub fn replace_config(&self, config: Config) {
        let mut current = self.config.write().expect("never poisoned");
        // A log that cannot be written stops every release, and is no reason to keep rules that may be too loose.
        drop(self.audit_log.record(Event::Reload { config: config.hash().map(Into::into) }));
        *current = Arc::new(config);
        self.catalog.snapshots.expire();
    }

    /// Drops the copies on disk of what the site no longer serves.
    pub fn drop_withdrawn(&self) {
        self.catalog.drop_withdrawn(&self.config());
    }

    /// The names of all data sets, even those that bar the caller, so that the site refuses a job and is not silently
    /// left out of it.
    pub fn data_sets(&self, caller: &Caller) -> Vec<String> {
        let config = self.config();
        let is_there = |name: &&String| config.stand_in(&caller.site).is_none_or(|stand_in| stand_in.has(name));
        match &config.data {
            Data::Folder(_) => self.catalog.data_sets(),
            Data::Named(data_sets) => data_sets.keys().filter(is_there).cloned().collect(),
        }
    }

    /// Starts a job, if the caller may and there is room.
    pub fn admit(self: &Arc<Self>, caller: Caller) -> Result<Session> {
        let config = self.config();
        if !config.allow.admits(caller.peer.as_deref()) {
            let message = format!("it does not let {} connect (`allow`)", caller.certified());
            let refusal = Error::new(ErrorKind::Refused, message).with_help("ask its steward for access");
            return Err(self.deny(caller, refusal));
        }
        let limit = config.limits.jobs;
        let Some(permit) = JobPermit::try_acquire(&self.running_jobs, limit) else {
            let message = format!("it already runs as many jobs as it may, {limit} (`limits.jobs`)");
            return Err(self.deny(caller, Error::new(ErrorKind::Refused, message).with_help("try again later")));
        };
        let party = self.party(&config, &caller).map_err(|refusal| self.deny(caller.clone(), refusal))?;
        self.audit_log.record(Event::Job(caller.clone()))?;
        self.metrics.admitted.inc();
        Ok(Session::new(self.clone(), Access::new(caller, config), party, permit))
    }

    /// The site's part in the secure sums of a new job, if it is in a cohort.
    fn party(&self, config: &Config, caller: &Caller) -> Result<Option<Party>> {
        let credentials = match &config.stand_ins {
            Some(stand_ins) => stand_ins.credentials.get(&caller.site),
            None => self.credentials.as_ref(),
        };
        match (&config.cohort, credentials) {
            (Some(cohort), Some(credentials)) => Party::new(cohort, credentials, config.strictest().min_rows).map(Some),
            // This one plays a site that is outside the cohort.
            (Some(_), None) if config.stand_in(&caller.site).is_some() => Ok(None),
            (Some(_), None) => Err(Error::new(ErrorKind::Refused, "its `cohort` needs the key in `[tls]`")
                .with_help("its steward must restart the worker with its certificates")),
            (None, _) => Ok(None),
        }
    }

    /// Records a refusal, and returns the error for the caller.
    fn deny(&self, caller: Caller, refusal: Error) -> Error {
        self.metrics.denied.inc();
        self.audit_log.record(Event::Denied { caller, reason: refusal.message.clone() }).err().unwrap_or(refusal)
    }

    /// Puts the steward's latest decisions in the audit log.
    pub fn log_decisions(&self) -> Result<()> {
        if self.config().require_approval { self.authorizer.log_decisions() } else { Ok(()) }
    }

    /// What to tell a new job, if approval is all that it lacks. A job that names no script needs none,
    /// since it can only look at the catalog.
    pub fn unapproved(&self, caller: &Caller) -> Result<Option<Unapproved>> {
        let config = self.config();
        let is_let_in = config.allow.admits(caller.peer.as_deref());
        if !is_let_in || caller.script.is_empty() || !config.needs_approval(&caller.analyst) {
            return Ok(None);
        }
        let missing = self.authorizer.missing_approval(caller).map_err(|refusal| self.deny(caller.clone(), refusal))?;
        Ok(missing.map(|(status, has_inputs)| Unapproved {
            status: status.into(),
            data_sets: self.data_sets(caller),
            max_input_bytes: if has_inputs { 0 } else { config.limits.inputs.0 },
        }))
    }

    /// Keeps an unapproved study for the steward, and returns the refusal for its job.
    pub fn refuse_study(&self, caller: Caller, submission: Result<Submission>) -> Error {
        let refusal = self.authorizer.refuse(&caller, submission);
        self.deny(caller, refusal)
    }

    /// A new job's monitor, if there is a log to put its flags in. In a rehearsal it has the time to examine every sum.
    pub fn monitor(&self, caller: &Caller) -> Option<Monitor> {
        let config = self.config();
        (self.audit_log.is_on() && config.stand_in(&caller.site).is_none())
            .then(|| Monitor::new(config.stand_ins.is_some()))
    }

    /// Adds the site's metrics, with their present values.
    pub fn register_metrics(&self, registry: &mut Registry) {
        fedra_net::metrics::register_memory(registry, memory::budget().saturating_sub(memory::available()));
        let spooled = ConstGauge::new(self.catalog.spool.quota.used() as i64);
        registry.register("spool_bytes", "Bytes in the spool on the worker's own disk", spooled);
        let jobs = self.running_jobs.load(Relaxed) as i64;
        registry.register("jobs_running", "Jobs that have a session", ConstGauge::new(jobs));
        let waiting = self.authorizer.waiting().len() as i64;
        registry.register("scripts_waiting", "Scripts that wait for approval", ConstGauge::new(waiting));
        self.metrics.register(registry);
    }
}
