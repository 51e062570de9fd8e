//! Divides the daemon's memory budget among the processes of its jobs. Each slot's equal share is guaranteed. A job may
//! reserve more while nobody needs it, and is ended if it stands in the way of another's share.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, table};
use tokio::sync::watch;

use super::child::SHRINK_EVERY;
use super::messages::Shortage;

/// How long a job waits for the others to give back what they no longer use.
const SHRUNK_WITHIN: Duration = SHRINK_EVERY.saturating_mul(4);
const RETRY_EVERY: Duration = Duration::from_millis(10);

/// What a process takes before its job has done anything.
const IDLE_PROCESS_BYTES: usize = 16 << 20;

/// Room for what no budget counts, such as stacks and syntax trees.
const UNCHARGED_BYTES: usize = 256 << 20;

pub struct MemoryPool {
    budget: usize,
    /// The part of the budget that each slot is guaranteed.
    share: usize,
    /// The limit on the resident memory of all processes together. An allocator keeps freed pages for a while, so it is
    /// generous.
    max_resident: usize,
    /// The memory of each process, by its id.
    usages: Mutex<HashMap<u32, Usage>>,
}

struct Usage {
    reserved: usize,
    resident: usize,
    /// The reason why the process is evicted, or None while it may run.
    eviction: watch::Sender<Option<Error>>,
}

/// One process's part of the pool. It is free again on drop.
pub struct Reservation<'a> {
    pool: &'a MemoryPool,
    process: u32,
    eviction: watch::Receiver<Option<Error>>,
}

impl MemoryPool {
    /// A pool that divides `budget` among `slots`. `capacity` is the memory at which the kernel would start to kill
    /// processes.
    pub fn new(budget: usize, slots: usize, capacity: usize) -> Self {
        let max_resident = budget.saturating_mul(2).saturating_add(UNCHARGED_BYTES).min(capacity / 20 * 19);
        Self { budget, share: budget / slots, max_resident, usages: Mutex::default() }
    }

    /// Adds a process, which has reserved nothing yet.
    pub fn register(&self, process: u32) -> Reservation<'_> {
        let (sender, eviction) = watch::channel(None);
        self.usages().insert(process, Usage { reserved: 0, resident: 0, eviction: sender });
        Reservation { pool: self, process, eviction }
    }

    pub fn reserved(&self) -> usize {
        self.usages().values().map(|usage| usage.reserved).sum()
    }

    fn usages(&self) -> MutexGuard<'_, HashMap<u32, Usage>> {
        self.usages.lock().expect("never poisoned")
    }
}

impl Usage {
    fn is_evicted(&self) -> bool {
        self.eviction.borrow().is_some()
    }
}

impl Reservation<'_> {
    /// Raises what the process holds to `total` bytes.
    pub async fn grow_to(&self, total: usize) -> Result<(), Shortage> {
        let asked = Instant::now();
        loop {
            if let Some(answer) = self.try_grow_to(total, asked.elapsed() >= SHRUNK_WITHIN) {
                return answer;
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    /// Tries once to raise the reservation. Returns None if the caller should try again, since memory may soon be free.
    fn try_grow_to(&self, total: usize, has_waited: bool) -> Option<Result<(), Shortage>> {
        let (MemoryPool { budget, share, .. }, mut usages) = (self.pool, self.pool.usages());
        let others = || usages.iter().filter(|(process, _)| **process != self.process).map(|(_, usage)| usage);
        let held_by_others: usize = others().map(|usage| usage.reserved).sum();
        if total <= budget - held_by_others {
            usages.entry(self.process).and_modify(|own| own.reserved = total);
            return Some(Ok(()));
        }
        if !has_waited || others().any(Usage::is_evicted) {
            return None;
        }
        match others().max_by_key(|usage| usage.reserved) {
            Some(largest) if total <= *share && largest.reserved > *share => {
                let [held, budget, share] = [largest.reserved, *budget, *share].map(|bytes| table::bytes(bytes as f64));
                let message = format!(
                    "not enough memory: the job held {held} of the {budget} budget when another needed its share"
                );
                let help = format!("a job can always have {share}; submit it again when fewer jobs run");
                largest.eviction.send_replace(Some(Error::new(ErrorKind::TooLarge, message).with_help(help)));
                None
            }
            _ => Some(Err(Shortage { held_by_others, budget: *budget, share: *share })),
        }
    }

    /// Lowers what the process holds to `total` bytes.
    pub fn shrink_to(&self, total: usize) {
        self.pool.usages().entry(self.process).and_modify(|own| own.reserved = own.reserved.min(total));
    }

    /// Records the process's resident memory. If all processes together take too much, the one furthest past its
    /// reservation is evicted.
    pub fn record_resident(&self, resident: usize) {
        let mut usages = self.pool.usages();
        usages.entry(self.process).and_modify(|own| own.resident = resident.saturating_sub(IDLE_PROCESS_BYTES));
        let staying = || usages.values().filter(|usage| !usage.is_evicted());
        if staying().map(|usage| usage.resident).sum::<usize>() <= self.pool.max_resident {
            return;
        }
        if let Some(worst) = staying().max_by_key(|usage| usage.resident.saturating_sub(usage.reserved)) {
            let [taken, budget] = [worst.resident, self.pool.budget].map(|bytes| table::bytes(bytes as f64));
            let message = format!("not enough memory: the job took {taken}, and all jobs share a budget of {budget}");
            worst.eviction.send_replace(Some(Error::new(ErrorKind::TooLarge, message)));
        }
    }

    /// Returns once the process must end to make room.
    pub async fn evicted(&self) -> Error {
        let why = self.eviction.clone().wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        why.expect("the sender lives as long as the reservation")
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.pool.usages().remove(&self.process);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: usize = 1_000_000_000;

    #[test]
    fn memory_that_was_never_charged_ends_the_job_that_took_it() {
        let pool = MemoryPool::new(8 * GB, 4, 10 * GB);
        let (honest, leaking) = (pool.register(1), pool.register(2));
        assert_eq!(honest.try_grow_to(6 * GB, false), Some(Ok(())));
        honest.record_resident(6 * GB);
        leaking.record_resident(3 * GB);
        let evicted = || [&honest, &leaking].map(|reservation| reservation.eviction.borrow().is_some());
        assert_eq!(evicted(), [false, false]);
        leaking.record_resident(4 * GB);
        honest.record_resident(6 * GB);
        assert_eq!(evicted(), [false, true]);
    }
}
