//! A memory budget that is shared with other processes. This process borrows memory as it needs it, and the part of the
//! budget that it has not borrowed counts as charged.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use super::{CHARGED, budget};
use crate::Result;

/// The most that is borrowed beyond the need, so that few allocations wait for the lender.
const MAX_SPARE_BYTES: usize = 4 << 20;

/// Whoever divides the budget among the processes.
pub trait Lender: Send + Sync {
    /// Raises the loan to `total` bytes, or says why an allocation of `needed` bytes must fail.
    fn raise(&self, total: usize, needed: usize) -> Result<()>;

    /// Lowers the loan to `total` bytes.
    fn lower(&self, total: usize);
}

struct Loan {
    lender: Box<dyn Lender>,
    bytes: Mutex<usize>,
}

static LOAN: OnceLock<Loan> = OnceLock::new();

/// Makes the process borrow from `lender` all that it charges from now on. Nothing may be charged yet, and the budget
/// must stay as it is.
pub fn borrow_from(lender: impl Lender + 'static) {
    if LOAN.set(Loan { lender: Box::new(lender), bytes: Mutex::new(0) }).is_ok() {
        CHARGED.fetch_add(budget(), Relaxed);
    }
}

/// Gives back what is borrowed and no longer used.
pub fn repay() {
    let Some(loan) = LOAN.get() else { return };
    let mut lent = loan.bytes.lock().expect("never poisoned");
    let spare = if used(*lent) == 0 { 0 } else { spare() };
    let ceiling = budget() - spare;
    if let Ok(charged) = CHARGED.fetch_update(Relaxed, Relaxed, |charged| (charged < ceiling).then_some(ceiling)) {
        *lent -= ceiling - charged;
        loan.lender.lower(*lent);
    }
}

/// Makes room for `needed` more bytes. Returns false if the process has no lender.
pub(super) fn borrow(needed: usize) -> Result<bool> {
    let Some(loan) = LOAN.get() else { return Ok(false) };
    let mut lent = loan.bytes.lock().expect("never poisoned");
    let (used, budget) = (used(*lent), budget());
    if needed > budget - used {
        return Err(super::shortage(needed, budget - used));
    }
    if used + needed > *lent {
        let total = (used + needed).saturating_add(spare()).min(budget);
        loan.lender.raise(total, needed)?;
        CHARGED.fetch_sub(total - *lent, Relaxed);
        *lent = total;
    }
    Ok(true)
}

/// The bytes that reservations really hold, while the loan is `lent`.
fn used(lent: usize) -> usize {
    CHARGED.load(Relaxed) - (budget() - lent)
}

fn spare() -> usize {
    (budget() / 256).min(MAX_SPARE_BYTES)
}
