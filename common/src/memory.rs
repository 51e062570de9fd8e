//! The process's memory budget. Whatever grows with a script or its data is charged to it before it is allocated, so
//! that too large a job gets an error instead of being killed by the operating system.

mod cgroup;
mod loan;
mod prefetch;

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, RwLock, Weak};

use bytesize::ByteSize;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub use self::loan::{Lender, borrow_from, repay};
pub(crate) use self::prefetch::{PREFETCH_BATCH, prefetch};
use crate::{Error, ErrorKind, Result};

/// The bytes that reservations hold.
static CHARGED: AtomicUsize = AtomicUsize::new(0);

/// The budget in bytes. By default it is four fifths of the capacity, which leaves room for what is not charged.
static BUDGET: LazyLock<AtomicUsize> = LazyLock::new(|| AtomicUsize::new(capacity() / 5 * 4));

static CACHES: RwLock<Vec<Weak<dyn Cache>>> = RwLock::new(Vec::new());

/// Something that can give memory back when the budget runs out.
pub trait Cache: Send + Sync {
    /// Frees up to `needed` bytes. Any allocation may call this, so it must not wait without end for another.
    fn shrink(&self, needed: usize);
}

/// Adds a cache to those that are asked to shrink.
pub fn register(cache: Weak<dyn Cache>) {
    CACHES.write().expect("never poisoned").push(cache);
}

/// The memory that the operating system allows the process: the machine's, or less in a container or a service with a
/// limit.
pub fn capacity() -> usize {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let machine = System::new_with_specifics(ram).total_memory();
    cgroup::limit().map_or(machine, |limit| limit.min(machine)) as usize
}

pub fn set_budget(bytes: usize) {
    BUDGET.store(bytes, Relaxed);
}

pub fn budget() -> usize {
    BUDGET.load(Relaxed)
}

/// The part of the budget that is not taken.
pub fn available() -> usize {
    budget().saturating_sub(CHARGED.load(Relaxed))
}

/// Whether `bytes` more would fit the budget. To find out, the caches may be shrunk.
pub fn has_room_for(bytes: usize) -> bool {
    Reservation::of::<u8>(bytes).is_ok()
}

/// A share of the budget, given back on drop.
#[derive(Debug, Default)]
pub struct Reservation(usize);

impl Reservation {
    /// Reserves room for `count` values of `T`. If the budget lacks it, caches are shrunk, and then a lender is asked.
    pub fn of<T>(count: usize) -> Result<Self> {
        let bytes = count.saturating_mul(size_of::<T>());
        let fits = |charged: usize| charged.checked_add(bytes).filter(|&total| total <= budget());
        let charge = || CHARGED.fetch_update(Relaxed, Relaxed, fits);
        let mut charged = charge();
        if charged.is_err() && bytes <= budget() {
            for cache in CACHES.read().expect("never poisoned").iter().filter_map(Weak::upgrade) {
                cache.shrink(bytes);
            }
            charged = charge();
        }
        // Another thread may take what this one has borrowed.
        while charged.is_err() && loan::borrow(bytes)? {
            charged = charge();
        }
        charged.map(|_| Self(bytes)).map_err(|_| shortage(bytes, available()))
    }
}

fn shortage(needed: usize, free: usize) -> Error {
    let [needed, free, all] = [needed, free, budget()].map(|bytes| ByteSize(bytes as u64).display().si());
    let message = format!("not enough memory: this needs {needed}, and {free} of the {all} budget is free");
    Error::new(ErrorKind::TooLarge, message)
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            CHARGED.fetch_sub(self.0, Relaxed);
        }
    }
}

/// A vector whose capacity is charged to the budget.
#[derive(Debug, Default)]
pub struct Buffer<T> {
    values: Vec<T>,
    reservation: Reservation,
}

impl<T: Copy> Buffer<T> {
    pub fn new() -> Self {
        Self { values: Vec::new(), reservation: Reservation(0) }
    }

    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let reservation = Reservation::of::<T>(capacity)?;
        Ok(Self { values: Vec::with_capacity(capacity), reservation })
    }

    pub fn filled(len: usize, value: T) -> Result<Self> {
        let reservation = Reservation::of::<T>(len)?;
        Ok(Self { values: vec![value; len], reservation })
    }

    pub fn copied(values: &[T]) -> Result<Self> {
        let reservation = Reservation::of::<T>(values.len())?;
        Ok(Self { values: values.to_vec(), reservation })
    }

    pub fn collect(values: impl ExactSizeIterator<Item = T>) -> Result<Self> {
        let reservation = Reservation::of::<T>(values.len())?;
        Ok(Self { values: values.collect(), reservation })
    }

    /// As [`collect`](Self::collect), for values whose number is not known beforehand.
    pub fn collect_all(values: impl Iterator<Item = T>) -> Result<Self> {
        let mut buffer = Self::new();
        for value in values {
            buffer.push(value)?;
        }
        Ok(buffer)
    }

    #[inline]
    pub fn push(&mut self, value: T) -> Result<()> {
        self.reserve(1)?;
        self.values.push(value);
        Ok(())
    }

    #[inline]
    pub fn extend_from_slice(&mut self, values: &[T]) -> Result<()> {
        self.reserve(values.len())?;
        self.values.extend_from_slice(values);
        Ok(())
    }

    #[inline]
    pub fn extend(&mut self, values: impl ExactSizeIterator<Item = T>) -> Result<()> {
        self.reserve(values.len())?;
        self.values.extend(values);
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.values.truncate(len);
    }

    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if self.values.capacity() - self.values.len() < more { self.grow(more) } else { Ok(()) }
    }

    #[cold]
    fn grow(&mut self, more: usize) -> Result<()> {
        let len = self.values.len();
        let capacity = len.saturating_add(more.max(len / 2).max(8));
        self.reservation = Reservation::of::<T>(capacity)?;
        self.values.reserve_exact(capacity - len);
        Ok(())
    }

    pub(crate) fn into_parts(self) -> (Vec<T>, Reservation) {
        (self.values, self.reservation)
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}
