//! Divides the daemon's memory budget among the processes of its jobs. Each slot's equal share is guaranteed. A job may
//! borrow more while nobody needs it, and is ended if it stands in the way of another's share.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, table};
use tokio::sync::watch;

use super::child::REPAY_EVERY;
use super::messages::Shortage;

/// How long a job waits for the others to give back what they no longer use.
const REPAID_WITHIN: Duration = REPAY_EVERY.saturating_mul(4);
const RETRY_EVERY: Duration = Duration::from_millis(10);

/// What a process takes before its job has done anything.
const IDLE_PROCESS_BYTES: usize = 16 << 20;

/// For what no budget counts, such as stacks and syntax trees.
const UNCHARGED_BYTES: usize = 256 << 20;

pub struct Pool {
    budget: usize,
    share: usize,
    /// The most that the processes may really take. An allocator keeps freed pages for a while, so it is generous.
    max_resident: usize,
    /// By process id.
    holdings: Mutex<HashMap<u32, Holding>>,
}

struct Holding {
    lent: usize,
    resident: usize,
    /// Why the process must end, once it must.
    eviction: watch::Sender<Option<Error>>,
}

/// One process's part of the pool. It is free again on drop.
pub struct Account<'a> {
    pool: &'a Pool,
    process: u32,
    eviction: watch::Receiver<Option<Error>>,
}

impl Pool {
    /// `capacity` is where the kernel would start to kill.
    pub fn new(budget: usize, slots: usize, capacity: usize) -> Self {
        let max_resident = budget.saturating_mul(2).saturating_add(UNCHARGED_BYTES).min(capacity / 20 * 19);
        Self { budget, share: budget / slots, max_resident, holdings: Mutex::default() }
    }

    pub fn open(&self, process: u32) -> Account<'_> {
        let (sender, eviction) = watch::channel(None);
        self.holdings().insert(process, Holding { lent: 0, resident: 0, eviction: sender });
        Account { pool: self, process, eviction }
    }

    pub fn lent(&self) -> usize {
        self.holdings().values().map(|holding| holding.lent).sum()
    }

    fn holdings(&self) -> MutexGuard<'_, HashMap<u32, Holding>> {
        self.holdings.lock().expect("never poisoned")
    }
}

impl Holding {
    fn is_evicted(&self) -> bool {
        self.eviction.borrow().is_some()
    }
}

impl Account<'_> {
    /// Raises what the process holds to `total` bytes.
    pub async fn borrow(&self, total: usize) -> Result<(), Shortage> {
        let asked = Instant::now();
        loop {
            if let Some(answer) = self.try_to_borrow(total, asked.elapsed() >= REPAID_WITHIN) {
                return answer;
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    /// None if memory may soon be free.
    fn try_to_borrow(&self, total: usize, has_waited: bool) -> Option<Result<(), Shortage>> {
        let (Pool { budget, share, .. }, mut holdings) = (self.pool, self.pool.holdings());
        let others = || holdings.iter().filter(|(process, _)| **process != self.process).map(|(_, holding)| holding);
        let held_by_others: usize = others().map(|holding| holding.lent).sum();
        if total <= budget - held_by_others {
            holdings.entry(self.process).and_modify(|own| own.lent = total);
            return Some(Ok(()));
        }
        if !has_waited || others().any(Holding::is_evicted) {
            return None;
        }
        match others().max_by_key(|holding| holding.lent) {
            Some(largest) if total <= *share && largest.lent > *share => {
                let [held, budget, share] = [largest.lent, *budget, *share].map(|bytes| table::bytes(bytes as f64));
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
    pub fn keep(&self, total: usize) {
        self.pool.holdings().entry(self.process).and_modify(|own| own.lent = own.lent.min(total));
    }

    /// Notes what the process really takes. If all together take too much, the one furthest past its loan must end.
    pub fn measured(&self, resident: usize) {
        let mut holdings = self.pool.holdings();
        holdings.entry(self.process).and_modify(|own| own.resident = resident.saturating_sub(IDLE_PROCESS_BYTES));
        let staying = || holdings.values().filter(|holding| !holding.is_evicted());
        if staying().map(|holding| holding.resident).sum::<usize>() <= self.pool.max_resident {
            return;
        }
        if let Some(worst) = staying().max_by_key(|holding| holding.resident.saturating_sub(holding.lent)) {
            let [taken, budget] = [worst.resident, self.pool.budget].map(|bytes| table::bytes(bytes as f64));
            let message = format!("not enough memory: the job took {taken}, and all jobs share a budget of {budget}");
            worst.eviction.send_replace(Some(Error::new(ErrorKind::TooLarge, message)));
        }
    }

    /// Returns once the process must end to make room.
    pub async fn evicted(&self) -> Error {
        let why = self.eviction.clone().wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        why.expect("the sender lives as long as the account")
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        self.pool.holdings().remove(&self.process);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: usize = 1_000_000_000;

    #[test]
    fn memory_that_was_never_charged_ends_the_job_that_took_it() {
        let pool = Pool::new(8 * GB, 4, 10 * GB);
        let (honest, leaking) = (pool.open(1), pool.open(2));
        assert_eq!(honest.try_to_borrow(6 * GB, false), Some(Ok(())));
        honest.measured(6 * GB);
        leaking.measured(3 * GB);
        let evicted = || [&honest, &leaking].map(|account| account.eviction.borrow().is_some());
        assert_eq!(evicted(), [false, false]);
        leaking.measured(4 * GB);
        honest.measured(6 * GB);
        assert_eq!(evicted(), [false, true]);
    }
}
