//! The jobs that have not ended, and whose turn it is.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::config::Limits;
use super::ending::Ending;

pub struct Queue {
    limits: Limits,
    /// Fair, so jobs start in the order of their coming.
    turns: Semaphore,
    is_draining: AtomicBool,
    live: Mutex<HashMap<String, Arc<Live>>>,
    /// By analyst. Each of their jobs holds a clone from the start of its upload until its turn.
    places: Mutex<HashMap<String, Place>>,
}

pub type Place = Arc<()>;

/// A job that is queued or running.
#[derive(Default)]
pub struct Live {
    /// Tells its followers of new output, and of its end.
    pub news: watch::Sender<()>,
    pub is_running: AtomicBool,
    halt: watch::Sender<Option<Ending>>,
}

impl Live {
    /// Of several reasons, the first counts.
    pub fn halt(&self, ending: Ending) {
        self.halt.send_modify(|first| _ = first.get_or_insert(ending));
    }

    pub async fn halted(&self) -> Ending {
        let ending = self.halt.subscribe().wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        ending.expect("the sender is here")
    }
}

impl Queue {
    pub fn new(limits: Limits) -> Self {
        let turns = Semaphore::new(limits.running.get().into());
        Self { limits, turns, is_draining: false.into(), live: Mutex::default(), places: Mutex::default() }
    }

    pub fn place(&self, analyst: &str) -> Place {
        let mut places = self.places.lock().expect("never poisoned");
        places.retain(|_, place| Arc::strong_count(place) > 1);
        places.entry(analyst.into()).or_default().clone()
    }

    /// None if the analyst has as many jobs waiting as is allowed.
    pub fn place_within_limit(&self, analyst: &str) -> Option<Place> {
        let room = self.limits.queued.saturating_add(self.turns.available_permits());
        Some(self.place(analyst)).filter(|place| Arc::strong_count(place) - 1 <= room)
    }

    /// Never comes once the coordinator drains: the job stays queued for the next one.
    pub async fn turn(&self) -> SemaphorePermit<'_> {
        match self.turns.acquire().await.ok().filter(|_| !self.is_draining()) {
            Some(turn) => turn,
            None => std::future::pending().await,
        }
    }

    pub fn enter(&self, id: &str) -> Arc<Live> {
        self.live.lock().expect("never poisoned").entry(id.into()).or_default().clone()
    }

    pub fn leave(&self, id: &str) {
        self.live.lock().expect("never poisoned").remove(id).into_iter().for_each(|job| job.news.send_replace(()));
    }

    pub fn find(&self, id: &str) -> Option<Arc<Live>> {
        self.live.lock().expect("never poisoned").get(id).cloned()
    }

    /// Those that run, and those that wait.
    pub fn jobs(&self) -> (Vec<Arc<Live>>, Vec<Arc<Live>>) {
        let live = self.live.lock().expect("never poisoned");
        live.values().cloned().partition(|job| job.is_running.load(Ordering::Relaxed))
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Lets no more jobs start, and returns when none runs.
    pub async fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
        drop(self.turns.acquire_many(self.limits.running.get().into()).await);
    }
}
