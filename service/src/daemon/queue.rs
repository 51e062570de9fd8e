//! The jobs that have not ended, and whose turn it is. A free slot goes to the analyst with the fewest running jobs,
//! and among equals they take turns. Each analyst's jobs start in the order of their coming.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;

use super::config::Limits;
use super::outcome::JobOutcome;
use crate::view::Wait;

const DRAIN_CHECK_EVERY: Duration = Duration::from_millis(20);

pub struct Queue {
    limits: Limits,
    state: Mutex<State>,
    permits: PermitCounts,
}

/// The number of [`QueuePermit`]s of each analyst who has any.
type PermitCounts = Arc<Mutex<HashMap<String, usize>>>;

/// Counts one job against its analyst's `limits.queued`, from the start of its upload until it has a slot.
pub struct QueuePermit {
    analyst: String,
    counts: PermitCounts,
}

impl Drop for QueuePermit {
    fn drop(&mut self) {
        let mut counts = self.counts.lock().expect("never poisoned");
        let count = counts.get_mut(&self.analyst).expect("this permit is counted");
        *count -= 1;
        if *count == 0 {
            counts.remove(&self.analyst);
        }
    }
}

#[derive(Default)]
struct State {
    active: HashMap<String, Arc<ActiveJob>>,
    /// The analysts with a job that has a slot or waits for one.
    analysts: HashMap<String, Analyst>,
    running: usize,
    /// A logical clock, which orders the queue's events.
    clock: u64,
    is_draining: bool,
}

struct Analyst {
    running: usize,
    /// The tick at which the analyst came, or last took or left a slot.
    served_at: u64,
    /// The jobs that wait for a slot, the oldest first.
    waiting: VecDeque<Arc<ActiveJob>>,
}

/// A job that is queued or running.
pub struct ActiveJob {
    analyst: String,
    entered_at: u64,
    /// Tells the job's followers of new output, and of its end.
    updates: watch::Sender<()>,
    stage: watch::Sender<Stage>,
    abort_reason: watch::Sender<Option<JobOutcome>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    AwaitsApproval,
    AwaitsSlot,
    Running,
}

impl ActiveJob {
    /// Asks the job to stop, with the outcome that it then has. Of several, the first counts.
    pub fn abort(&self, outcome: JobOutcome) {
        self.abort_reason.send_modify(|first| {
            first.get_or_insert(outcome);
        });
    }

    pub fn abort_reason(&self) -> Option<JobOutcome> {
        self.abort_reason.borrow().clone()
    }

    /// Returns once the job has been asked to stop.
    pub async fn aborted(&self) -> JobOutcome {
        drop(self.abort_reason.subscribe().wait_for(Option::is_some).await);
        self.abort_reason().expect("a reason is never taken back")
    }

    /// Waits until the job has a slot. It never returns once the coordinator drains: the job stays queued for the next
    /// start.
    pub async fn wait_for_slot(&self) {
        drop(self.stage.subscribe().wait_for(|stage| *stage == Stage::Running).await);
    }

    /// Subscribes to the job. The receiver changes with new output, and closes once the job's end is stored. While it
    /// exists, the job does not count as abandoned.
    pub fn follow(&self) -> watch::Receiver<()> {
        self.updates.subscribe()
    }

    pub fn has_followers(&self) -> bool {
        self.updates.receiver_count() > 0
    }

    pub fn notify_followers(&self) {
        self.updates.send_replace(());
    }

    fn stage(&self) -> Stage {
        *self.stage.borrow()
    }
}

impl Queue {
    pub fn new(limits: Limits) -> Self {
        Self { limits, state: Mutex::default(), permits: PermitCounts::default() }
    }

    /// Takes a place in the analyst's queue. Returns None if the analyst has as many jobs waiting as is allowed.
    pub fn try_acquire(&self, analyst: &str) -> Option<QueuePermit> {
        let state = self.state();
        let own = state.analysts.get(analyst).map_or(0, |analyst| analyst.running);
        self.acquire_within(analyst, self.limits.queued.saturating_add(self.open_slots(state.running, own)))
    }

    /// A permit for a job that an earlier daemon accepted, perhaps under a higher limit.
    pub fn acquire_over_limit(&self, analyst: &str) -> QueuePermit {
        self.acquire_within(analyst, usize::MAX).expect("no count reaches that limit")
    }

    fn acquire_within(&self, analyst: &str, limit: usize) -> Option<QueuePermit> {
        let mut counts = self.permits.lock().expect("never poisoned");
        let count = counts.get(analyst).copied().unwrap_or(0);
        if count >= limit {
            return None;
        }
        counts.insert(analyst.into(), count + 1);
        Some(QueuePermit { analyst: analyst.into(), counts: self.permits.clone() })
    }

    /// How many more jobs an analyst may start now, when `running` jobs run and `own` of them are that analyst's.
    fn open_slots(&self, running: usize, own: usize) -> usize {
        let free = usize::from(self.limits.running.get()) - running;
        let unreserved = free.saturating_sub(self.limits.reserved.into());
        if own == 0 { unreserved.max(free.min(1)) } else { unreserved }
    }

    /// Adds a job. One that awaits approval asks for no slot until [`mark_approved`](Self::mark_approved).
    pub fn enter(&self, id: &str, analyst: &str, awaits_approval: bool) -> Arc<ActiveJob> {
        let mut state = self.state();
        let job = Arc::new(ActiveJob {
            analyst: analyst.into(),
            entered_at: state.tick(),
            updates: watch::Sender::default(),
            stage: watch::Sender::new(Stage::AwaitsApproval),
            abort_reason: watch::Sender::default(),
        });
        state.active.insert(id.into(), job.clone());
        if !awaits_approval {
            self.request_slot(&mut state, &job);
        }
        job
    }

    pub fn mark_approved(&self, job: &Arc<ActiveJob>) {
        self.request_slot(&mut self.state(), job);
    }

    fn request_slot(&self, state: &mut State, job: &Arc<ActiveJob>) {
        let newcomer = Analyst { running: 0, served_at: state.tick(), waiting: VecDeque::new() };
        let analyst = state.analysts.entry(job.analyst.clone()).or_insert(newcomer);
        analyst.waiting.insert(analyst.ahead_of(job), job.clone());
        job.stage.send_replace(Stage::AwaitsSlot);
        self.fill_slots(state);
    }

    fn fill_slots(&self, state: &mut State) {
        while !state.is_draining {
            let now = state.tick();
            let waiting = state.analysts.values_mut().filter(|analyst| !analyst.waiting.is_empty());
            let next = waiting.min_by_key(|analyst| (analyst.running, analyst.served_at));
            let Some(analyst) = next.filter(|analyst| self.open_slots(state.running, analyst.running) > 0) else {
                return;
            };
            analyst.waiting.pop_front().expect("it is not empty").stage.send_replace(Stage::Running);
            (analyst.running, analyst.served_at) = (analyst.running + 1, now);
            state.running += 1;
        }
    }

    /// Removes a job that has ended, and passes on its slot if it has one.
    pub fn leave(&self, id: &str) {
        let state = &mut *self.state();
        let (Some(job), now) = (state.active.remove(id), state.tick()) else { return };
        if let Some(analyst) = state.analysts.get_mut(&job.analyst) {
            match job.stage() {
                Stage::AwaitsApproval => {}
                Stage::AwaitsSlot => {
                    analyst.waiting.remove(analyst.ahead_of(&job));
                }
                Stage::Running => {
                    (analyst.running, analyst.served_at) = (analyst.running - 1, now);
                    state.running -= 1;
                }
            }
            if analyst.running == 0 && analyst.waiting.is_empty() {
                state.analysts.remove(&job.analyst);
            }
        }
        self.fill_slots(state);
        job.notify_followers();
    }

    pub fn find(&self, id: &str) -> Option<Arc<ActiveJob>> {
        self.state().active.get(id).cloned()
    }

    /// What a job waits for, or None if it is not queued.
    pub fn wait_of(&self, id: &str) -> Option<Wait> {
        let state = self.state();
        let job = state.active.get(id)?;
        match job.stage() {
            Stage::Running => None,
            Stage::AwaitsApproval => Some(Wait::Approval),
            Stage::AwaitsSlot if state.is_draining => Some(Wait::Restart),
            Stage::AwaitsSlot => {
                let analyst = &state.analysts[&job.analyst];
                Some(Wait::Slot {
                    slots: self.limits.running.get().into(),
                    taken: state.running as u64,
                    taken_by_analyst: analyst.running as u64,
                    own_jobs_ahead: analyst.ahead_of(job) as u64,
                })
            }
        }
    }

    pub fn running_jobs(&self) -> Vec<Arc<ActiveJob>> {
        self.state().active.values().filter(|job| job.stage() == Stage::Running).cloned().collect()
    }

    pub fn count_running_and_queued(&self) -> (usize, usize) {
        let state = self.state();
        (state.running, state.active.len() - state.running)
    }

    pub fn is_draining(&self) -> bool {
        self.state().is_draining
    }

    /// Lets no more jobs start, and returns when none runs.
    pub async fn drain(&self) {
        self.state().is_draining = true;
        while self.state().running > 0 {
            tokio::time::sleep(DRAIN_CHECK_EVERY).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("never poisoned")
    }
}

impl State {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}

impl Analyst {
    fn ahead_of(&self, job: &ActiveJob) -> usize {
        self.waiting.partition_point(|other| other.entered_at < job.entered_at)
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU16;

    use super::*;

    #[test]
    fn an_analyst_has_permits_for_the_queue_and_the_open_slots_and_gets_dropped_ones_back() {
        let queue = Queue::new(Limits { running: NonZeroU16::MIN, queued: 2, ..Limits::default() });
        let mut permits = Vec::from_iter(std::iter::from_fn(|| queue.try_acquire("ada")).take(10));
        assert_eq!(permits.len(), 3);
        assert!(queue.try_acquire("bob").is_some());
        permits.pop();
        assert!(queue.try_acquire("ada").is_some());
        permits.clear();
        assert!(queue.permits.lock().unwrap().is_empty());
    }
}
