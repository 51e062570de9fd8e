//! One job, from its place in the queue to its stored end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, memory};
use fedra_proto::job::State;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::ending::Ending;
use super::messages::{Assignment, Task};
use super::process::JobProcess;
use super::queue::{Live, Place};
use super::spool::Spool;
use super::store::Owner;
use super::{Daemon, state_name};
use fedra_coordinator::Security;

const STORE_OUTPUT_EVERY: Duration = Duration::from_millis(50);
const COUNT_FOLLOWERS_EVERY: Duration = Duration::from_millis(250);
const CHECK_REVOCATION_EVERY: Duration = Duration::from_secs(1);
const RETRY_STORING_AFTER: Duration = Duration::from_secs(5);

const CANNOT_STORE: &str = "the coordinator cannot store the job";

impl Daemon {
    pub(super) fn supervise(self: &Arc<Self>, id: String, owner: Owner, place: Place) {
        let Owner { analyst, certificate, is_attended, awaits_approval } = owner;
        let (daemon, live) = (self.clone(), self.queue.enter(&id, &analyst, awaits_approval));
        let span = tracing::info_span!(parent: None, "job", id, analyst);
        let life = async move {
            tracing::info!("job queued");
            tokio::select! {
                biased;
                () = daemon.halt_if_revoked(&live, &certificate) => {}
                () = daemon.see_through(&id, &analyst, awaits_approval, &live, place) => {}
                () = daemon.halt_if_abandoned(&live), if is_attended => {}
            }
        };
        tokio::spawn(life.instrument(span));
    }

    /// Never returns.
    async fn halt_if_revoked(&self, live: &Live, certificate: &[u8]) {
        loop {
            if matches!(&self.security, Security::Tls(own) if own.has_revoked(certificate)) {
                live.halt(Ending::cancelled(Error::invalid("the certificate that submitted the job has been revoked")));
            }
            sleep(CHECK_REVOCATION_EVERY).await;
        }
    }

    /// Never returns.
    async fn halt_if_abandoned(&self, live: &Live) {
        let (seconds, mut followed_at) = (self.limits.abandon_seconds.get(), Instant::now());
        loop {
            sleep(COUNT_FOLLOWERS_EVERY).await;
            if live.news.receiver_count() > 0 {
                followed_at = Instant::now();
            } else if followed_at.elapsed().as_secs() >= seconds.into() {
                let why =
                    format!("the job was abandoned: nobody followed it for {seconds} s (`limits.abandon_seconds`)");
                live.halt(Ending::cancelled(
                    Error::invalid(why).with_help("submit it with `--detach` to leave it alone"),
                ));
            }
        }
    }

    async fn see_through(
        self: &Arc<Self>,
        id: &str,
        analyst: &str,
        awaits_approval: bool,
        live: &Arc<Live>,
        place: Place,
    ) {
        let turn = async {
            if awaits_approval {
                self.await_approval(id, analyst, live).await?;
            }
            self.await_turn(id, live).await
        };
        let turn = turn.await;
        drop(place);
        let ending = match turn {
            Ok(()) => self.run(id, analyst, live).await,
            Err(ending) => ending,
        };
        loop {
            let (id, ending) = (id.to_owned(), ending.clone());
            match self.with_store(move |store| store.end(&id, &ending)).await {
                Ok(()) => break,
                Err(_) => sleep(RETRY_STORING_AFTER).await,
            }
        }
        tracing::info!(state = state_name(ending.state), exit_status = ending.exit_status, "job ended");
        self.metrics.ended(ending.state);
        self.queue.leave(id);
    }

    /// A job that waits for stewards does so in the queue, and keeps no other from running.
    async fn await_approval(self: &Arc<Self>, id: &str, analyst: &str, live: &Arc<Live>) -> Result<(), Ending> {
        let ending = self.perform(Task::AwaitApproval, id, analyst, live).await;
        if ending.state != State::Done {
            return Err(ending);
        }
        self.queue.approved(live);
        Ok(())
    }

    async fn await_turn(self: &Arc<Self>, id: &str, live: &Live) -> Result<(), Ending> {
        let waits_for = self.queue.waits_for(id);
        if let Some(what) = &waits_for {
            self.notify(id, live, &format!("the job is queued, and waits for {what}")).await;
        }
        tokio::select! {
            biased;
            ending = live.halted() => return Err(ending),
            () = live.turn() => {}
        }
        if waits_for.is_some() {
            self.notify(id, live, "the job starts").await;
        }
        Ok(())
    }

    /// Adds to the job's log. A notice that cannot be stored does not stop the job.
    async fn notify(self: &Arc<Self>, id: &str, live: &Live, notice: &str) {
        self.store_output(id, vec![(true, format!("notice: {notice}\n"))], live).await;
    }

    async fn run(self: &Arc<Self>, id: &str, analyst: &str, live: &Live) -> Ending {
        let (started, owned_id) = (Instant::now(), id.to_owned());
        if self.with_store(move |store| store.start(&owned_id)).await.is_err() {
            return Ending::broken(CANNOT_STORE);
        }
        tracing::info!("job started");
        let seconds = self.limits.run_seconds.get();
        let mut running = std::pin::pin!(self.perform(Task::Run, id, analyst, live));
        let ending = match timeout(Duration::from_secs(seconds.into()), &mut running).await {
            Ok(ending) => ending,
            Err(_) => {
                let why = format!("a job may run for {seconds} s (`limits.run_seconds`)");
                live.halt(Ending::failed(Error::new(ErrorKind::TooLarge, why)));
                running.await
            }
        };
        self.metrics.ran_for(started.elapsed());
        ending
    }

    /// Has a new process do the task, and stores what that prints.
    async fn perform(self: &Arc<Self>, task: Task, id: &str, analyst: &str, live: &Live) -> Ending {
        let (spool, has_ended) = (Spool::default(), Notify::new());
        let work = async {
            let ending = self.in_process(task, id, analyst, live, &spool).await;
            has_ended.notify_one();
            ending
        };
        let store = async {
            loop {
                let is_last = timeout(STORE_OUTPUT_EVERY, has_ended.notified()).await.is_ok();
                if !self.store_output(id, spool.take(), live).await {
                    live.halt(Ending::broken(CANNOT_STORE));
                    break false;
                }
                if is_last {
                    break true;
                }
            }
        };
        match tokio::join!(work, store) {
            // With a gap in its output, not even a job that ran to its end is done.
            (_, false) => Ending::broken(CANNOT_STORE),
            (ending, true) => live.why_halted().filter(|_| ending.state != State::Done).unwrap_or(ending),
        }
    }

    async fn in_process(self: &Arc<Self>, task: Task, id: &str, analyst: &str, live: &Live, spool: &Spool) -> Ending {
        let owned_id = id.to_owned();
        let Ok(submission) = self.with_store(move |store| store.submission(&owned_id)).await else {
            return Ending::broken(CANNOT_STORE);
        };
        let (federation, limits) = (self.roster.current(), &self.limits);
        let assignment = Assignment {
            id: id.into(),
            analyst: analyst.into(),
            task,
            members: federation.members.clone(),
            grace: federation.timeouts.grace,
            lineage_bytes: federation.timeouts.lineage.map(|size| size.0),
            inputs: self.store.inputs(id).into(),
            results: self.store.results(id).into(),
            max_result_bytes: limits.results.bytes(),
            max_output_bytes: limits.output.bytes(),
            max_memory_bytes: limits.job_memory.map_or(usize::MAX, |size| size.bytes() as usize).min(memory::budget()),
            submission_bytes: submission.len(),
        };
        match JobProcess::start(id, federation) {
            Ok(process) => {
                tracing::info!("the job runs in process {}", process.id());
                let account = self.pool.open(process.id());
                process.run(&assignment, &submission, live, account, spool).await
            }
            Err(cause) => {
                tracing::error!("cannot start the job's process: {cause}");
                Ending::broken("the coordinator cannot start a process for the job")
            }
        }
    }

    async fn store_output(self: &Arc<Self>, id: &str, pieces: Vec<(bool, String)>, live: &Live) -> bool {
        if pieces.is_empty() {
            return true;
        }
        let id = id.to_owned();
        let stored = self.with_store(move |store| store.append(&id, &pieces)).await;
        live.news.send_replace(());
        stored.is_ok()
    }
}
