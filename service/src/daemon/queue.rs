//! The jobs that have not ended, and whose turn it is. A free slot goes to the analyst with the fewest running jobs, and
//! among equals they take turns. Each analyst's jobs start in the order of their coming.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;

use super::config::Limits;
use super::ending::Ending;

const DRAIN_CHECK_EVERY: Duration = Duration::from_millis(20);

pub struct Queue {
    limits: Limits,
    state: Mutex<State>,
    /// By analyst. Each of their jobs holds a clone from the start of its upload until its turn.
    places: Mutex<HashMap<String, Place>>,
}

pub type Place = Arc<()>;

#[derive(Default)]
struct State {
    live: HashMap<String, Arc<Live>>,
    /// Those with a job that has a slot or waits for one.
    analysts: HashMap<String, Analyst>,
    running: usize,
    /// Numbers the events, so that they can be ordered.
    clock: u64,
    is_draining: bool,
}

struct Analyst {
    running: usize,
    /// When they came, or last took or left a slot.
    served_at: u64,
    /// The oldest first.
    waiting: VecDeque<Arc<Live>>,
}

/// A job that is queued or running.
pub struct Live {
    analyst: String,
    entered_at: u64,
    /// Tells its followers of new output, and of its end.
    pub news: watch::Sender<()>,
    stage: watch::Sender<Stage>,
    halt: watch::Sender<Option<Ending>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    AwaitsApproval,
    AwaitsSlot,
    Running,
}

impl Live {
    /// Of several reasons, the first counts.
    pub fn halt(&self, ending: Ending) {
        self.halt.send_modify(|first| _ = first.get_or_insert(ending));
    }

    pub fn why_halted(&self) -> Option<Ending> {
        self.halt.borrow().clone()
    }

    pub async fn halted(&self) -> Ending {
        let ending = self.halt.subscribe().wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        ending.expect("the sender is here")
    }

    /// Never comes once the coordinator drains: the job stays queued for the next one.
    pub async fn turn(&self) {
        drop(self.stage.subscribe().wait_for(|stage| *stage == Stage::Running).await);
    }

    fn stage(&self) -> Stage {
        *self.stage.borrow()
    }
}

impl Queue {
    pub fn new(limits: Limits) -> Self {
        Self { limits, state: Mutex::default(), places: Mutex::default() }
    }

    pub fn place(&self, analyst: &str) -> Place {
        let mut places = self.places.lock().expect("never poisoned");
        places.retain(|_, place| Arc::strong_count(place) > 1);
        places.entry(analyst.into()).or_default().clone()
    }

    /// None if the analyst has as many jobs waiting as is allowed.
    pub fn place_within_limit(&self, analyst: &str) -> Option<Place> {
        let state = self.state();
        let own = state.analysts.get(analyst).map_or(0, |analyst| analyst.running);
        let room = self.limits.queued.saturating_add(self.open_slots(state.running, own));
        Some(self.place(analyst)).filter(|place| Arc::strong_count(place) - 1 <= room)
    }

    /// How many jobs an analyst may start who has `own` of the `running` ones.
    fn open_slots(&self, running: usize, own: usize) -> usize {
        let free = usize::from(self.limits.running.get()) - running;
        let unreserved = free.saturating_sub(self.limits.reserved.into());
        if own == 0 { unreserved.max(free.min(1)) } else { unreserved }
    }

    /// A job that awaits approval asks for no slot until it is [`approved`](Self::approved).
    pub fn enter(&self, id: &str, analyst: &str, awaits_approval: bool) -> Arc<Live> {
        let mut state = self.state();
        let job = Arc::new(Live {
            analyst: analyst.into(),
            entered_at: state.tick(),
            news: watch::Sender::default(),
            stage: watch::Sender::new(Stage::AwaitsApproval),
            halt: watch::Sender::default(),
        });
        state.live.insert(id.into(), job.clone());
        if !awaits_approval {
            self.line_up(&mut state, &job);
        }
        job
    }

    pub fn approved(&self, job: &Arc<Live>) {
        self.line_up(&mut self.state(), job);
    }

    fn line_up(&self, state: &mut State, job: &Arc<Live>) {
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

    /// Passes on the job's slot, if it has one.
    pub fn leave(&self, id: &str) {
        let state = &mut *self.state();
        let (Some(job), now) = (state.live.remove(id), state.tick()) else { return };
        if let Some(analyst) = state.analysts.get_mut(&job.analyst) {
            match job.stage() {
                Stage::AwaitsApproval => {}
                Stage::AwaitsSlot => drop(analyst.waiting.remove(analyst.ahead_of(&job))),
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
        job.news.send_replace(());
    }

    pub fn find(&self, id: &str) -> Option<Arc<Live>> {
        self.state().live.get(id).cloned()
    }

    /// What a queued job waits for, as its analyst is told.
    pub fn waits_for(&self, id: &str) -> Option<String> {
        let state = self.state();
        let job = state.live.get(id)?;
        match job.stage() {
            Stage::Running => None,
            Stage::AwaitsApproval => Some("approval".into()),
            Stage::AwaitsSlot if state.is_draining => Some("the coordinator's restart".into()),
            Stage::AwaitsSlot => {
                let (analyst, slots) = (&state.analysts[&job.analyst], usize::from(self.limits.running.get()));
                let mut words = format!("a slot: {} of {slots} taken, {} by you", state.running, analyst.running);
                if state.running < slots {
                    words += &format!(", {} kept for other analysts", slots - state.running);
                }
                Some(match analyst.ahead_of(job) {
                    0 => words,
                    ahead => format!("{words}; {ahead} of your jobs ahead"),
                })
            }
        }
    }

    /// Those that run, and those that wait.
    pub fn jobs(&self) -> (Vec<Arc<Live>>, Vec<Arc<Live>>) {
        self.state().live.values().cloned().partition(|job| job.stage() == Stage::Running)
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
    fn ahead_of(&self, job: &Live) -> usize {
        self.waiting.partition_point(|other| other.entered_at < job.entered_at)
    }
}
