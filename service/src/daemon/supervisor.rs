//! Takes one job from its place in the queue to its stored outcome.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, memory};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tracing::Instrument;

use super::Daemon;
use super::messages::{Assignment, Task};
use super::outcome::JobOutcome;
use super::output::OutputBuffer;
use super::process::JobProcess;
use super::queue::{ActiveJob, QueuePermit};
use super::store::{QueuedJob, Store, StoreResult};
use crate::view::{Output, state_name};

const STORE_OUTPUT_EVERY: Duration = Duration::from_millis(50);
const COUNT_FOLLOWERS_EVERY: Duration = Duration::from_millis(250);
const CHECK_REVOCATION_EVERY: Duration = Duration::from_secs(1);
const RETRY_STORING_AFTER: Duration = Duration::from_secs(5);

const CANNOT_STORE: &str = "the coordinator cannot store the job";

struct Supervisor {
    daemon: Arc<Daemon>,
    job: QueuedJob,
    active: Arc<ActiveJob>,
}

/// Puts a stored job in the queue, and supervises it in the background.
pub fn spawn(daemon: &Arc<Daemon>, job: QueuedJob, permit: QueuePermit) {
    let span = tracing::info_span!(parent: None, "job", id = job.id, analyst = job.analyst);
    let active = daemon.queue.enter(&job.id, &job.analyst, job.awaits_approval);
    let supervisor = Supervisor { daemon: daemon.clone(), job, active };
    let supervise = async move {
        tracing::info!("job queued");
        tokio::select! {
            biased;
            never = supervisor.abort_if_revoked() => match never {},
            () = supervisor.run_to_end(permit) => {}
            never = supervisor.abort_if_abandoned(), if supervisor.job.is_attended => match never {},
        }
    };
    tokio::spawn(supervise.instrument(span));
}

impl Supervisor {
    async fn abort_if_revoked(&self) -> Infallible {
        loop {
            if self.daemon.credentials.as_ref().is_some_and(|own| own.has_revoked(&self.job.certificate)) {
                let reason = Error::invalid("the certificate that submitted the job has been revoked");
                self.active.abort(JobOutcome::cancelled(reason));
            }
            sleep(CHECK_REVOCATION_EVERY).await;
        }
    }

    async fn abort_if_abandoned(&self) -> Infallible {
        let (seconds, mut followed_at) = (self.daemon.limits.abandon_seconds.get(), Instant::now());
        loop {
            sleep(COUNT_FOLLOWERS_EVERY).await;
            if self.active.has_followers() {
                followed_at = Instant::now();
            } else if followed_at.elapsed().as_secs() >= seconds.into() {
                let message =
                    format!("the job was abandoned: nobody followed it for {seconds} s (`limits.abandon_seconds`)");
                let reason = Error::invalid(message).with_help("submit it with `--detach` to leave it alone");
                self.active.abort(JobOutcome::cancelled(reason));
            }
        }
    }

    async fn run_to_end(&self, permit: QueuePermit) {
        let waited = self.wait_in_queue().await;
        drop(permit);
        let outcome = match waited {
            Ok(()) => self.run_script().await,
            Err(outcome) => outcome,
        };
        loop {
            let outcome = outcome.clone();
            match self.with_store(move |store, id| store.end(id, &outcome)).await {
                Ok(()) => break,
                Err(_) => sleep(RETRY_STORING_AFTER).await,
            }
        }
        tracing::info!(state = state_name(outcome.state()), exit_status = outcome.exit_status(), "job ended");
        self.daemon.metrics.count_end(outcome.state());
        self.daemon.queue.leave(&self.job.id);
    }

    /// Returns once the job has a slot, or fails with the outcome of a job that ends without one. A job that waits for
    /// stewards does so first, and so keeps no other from running.
    async fn wait_in_queue(&self) -> Result<(), JobOutcome> {
        if self.job.awaits_approval {
            match self.run_task(Task::AwaitApproval).await {
                JobOutcome::Done(_) => self.daemon.queue.mark_approved(&self.active),
                outcome => return Err(outcome),
            }
        }
        let wait = self.daemon.queue.wait_of(&self.job.id);
        if let Some(wait) = wait {
            self.log_notice(&format!("the job is queued, and waits for {wait}")).await;
        }
        tokio::select! {
            biased;
            outcome = self.active.aborted() => return Err(outcome),
            () = self.active.wait_for_slot() => {}
        }
        if wait.is_some() {
            self.log_notice("the job starts").await;
        }
        Ok(())
    }

    /// Adds to the job's log. A notice that cannot be stored does not stop the job.
    async fn log_notice(&self, notice: &str) {
        drop(self.store_output(vec![Output { is_log: true, text: format!("notice: {notice}\n") }]).await);
    }

    async fn run_script(&self) -> JobOutcome {
        let started = Instant::now();
        if self.with_store(Store::start).await.is_err() {
            return JobOutcome::internal_error(CANNOT_STORE);
        }
        tracing::info!("job started");
        let seconds = self.daemon.limits.run_seconds.get();
        let mut running = std::pin::pin!(self.run_task(Task::Run));
        let outcome = match timeout(Duration::from_secs(seconds.into()), &mut running).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let message = format!("a job may run for {seconds} s (`limits.run_seconds`)");
                self.active.abort(JobOutcome::failed(Error::new(ErrorKind::TooLarge, message)));
                running.await
            }
        };
        self.daemon.metrics.observe_run_time(started.elapsed());
        outcome
    }

    /// Has a new process do the task, and stores its output meanwhile.
    async fn run_task(&self, task: Task) -> JobOutcome {
        let (output, has_ended) = (OutputBuffer::default(), Notify::new());
        let work = async {
            let outcome = self.run_process(task, &output).await;
            has_ended.notify_one();
            outcome
        };
        let store = async {
            loop {
                let is_last = timeout(STORE_OUTPUT_EVERY, has_ended.notified()).await.is_ok();
                let stored = self.store_output(output.take()).await;
                if stored.is_err() {
                    self.active.abort(JobOutcome::internal_error(CANNOT_STORE));
                }
                if is_last || stored.is_err() {
                    return stored;
                }
            }
        };
        match tokio::join!(work, store) {
            // With a gap in its output, not even a job that ran to its end is done.
            (_, Err(_)) => JobOutcome::internal_error(CANNOT_STORE),
            (done @ JobOutcome::Done(_), Ok(())) => done,
            (failed, Ok(())) => self.active.abort_reason().unwrap_or(failed),
        }
    }

    async fn run_process(&self, task: Task, output: &OutputBuffer) -> JobOutcome {
        let Ok(submission) = self.with_store(Store::submission).await else {
            return JobOutcome::internal_error(CANNOT_STORE);
        };
        let (Daemon { limits, store, membership, .. }, id) = (&*self.daemon, &self.job.id);
        let federation = membership.current();
        let assignment = Assignment {
            id: id.clone(),
            analyst: self.job.analyst.clone(),
            task,
            members: federation.members.clone(),
            grace: federation.timeouts.grace,
            lineage_bytes: federation.timeouts.lineage.map(|size| size.0),
            inputs: store.inputs(id).into(),
            results: store.results(id).into(),
            max_result_bytes: limits.results.bytes(),
            max_output_bytes: limits.output.bytes(),
            max_memory_bytes: limits.job_memory.map_or(usize::MAX, |size| size.bytes() as usize).min(memory::budget()),
            submission_bytes: submission.len(),
        };
        match JobProcess::start(id, federation) {
            Ok(process) => {
                tracing::info!("the job runs in process {}", process.id());
                let reservation = self.daemon.memory.register(process.id());
                process.run(&assignment, &submission, &self.active, reservation, output).await
            }
            Err(cause) => {
                tracing::error!("cannot start the job's process: {cause}");
                JobOutcome::internal_error("the coordinator cannot start a process for the job")
            }
        }
    }

    async fn store_output(&self, pieces: Vec<Output>) -> Result<(), Status> {
        if pieces.is_empty() {
            return Ok(());
        }
        let stored = self.with_store(move |store, id| store.append(id, &pieces)).await;
        self.active.notify_followers();
        stored
    }

    /// Calls `work` with the store and this job's id.
    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store, &str) -> StoreResult<T> + Send + 'static,
    ) -> Result<T, Status> {
        let id = self.job.id.clone();
        self.daemon.with_store(move |store| work(store, &id)).await
    }
}
