//! The limit on the bytes in one spool folder.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result, table};

/// With no stated quota, spools may take this share of the room that they and the free space have together.
const DEFAULT_SHARE: f64 = 0.8;

pub struct Quota {
    folder: PathBuf,
    stated: Option<ByteSize>,
    used: AtomicU64,
    /// Drops the spools of tables that no job has open.
    evict: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

/// The bytes of one file, which go back to the quota on drop.
pub struct Charge {
    quota: Arc<Quota>,
    bytes: AtomicU64,
}

impl Quota {
    pub fn new(folder: &Path, stated: Option<ByteSize>) -> Arc<Self> {
        Arc::new(Self { folder: folder.into(), stated, used: AtomicU64::new(0), evict: OnceLock::new() })
    }

    /// Says how to make room before a write is refused.
    pub fn on_shortage(&self, evict: impl Fn() + Send + Sync + 'static) {
        self.evict.get_or_init(|| Box::new(evict));
    }

    pub fn limit(&self) -> u64 {
        self.stated.map_or_else(|| (DEFAULT_SHARE * (self.free_space() + self.used()) as f64) as u64, |size| size.0)
    }

    /// The free bytes on the folder's disk. The folder may not be there yet.
    fn free_space(&self) -> u64 {
        let folder = std::path::absolute(&self.folder).unwrap_or_default();
        let disk = folder.ancestors().find_map(|path| rustix::fs::statvfs(path).ok());
        disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn room(&self) -> u64 {
        self.limit().saturating_sub(self.used())
    }

    /// A charge of no bytes yet.
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge { quota: self.clone(), bytes: AtomicU64::new(0) }
    }

    fn take(&self, bytes: u64) -> bool {
        let limit = self.limit();
        self.used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|&all| all <= limit)).is_ok()
    }
}

impl Charge {
    /// Charges more bytes, and gives the number that were charged before.
    pub fn add(&self, bytes: u64) -> Result<u64> {
        let quota = &self.quota;
        let after_eviction = || quota.evict.get().map(|evict| evict()).is_some() && quota.take(bytes);
        if quota.take(bytes) || after_eviction() {
            return Ok(self.bytes.fetch_add(bytes, Relaxed));
        }
        let limit = table::bytes(quota.limit() as f64);
        let problem = match quota.stated {
            Some(_) => format!("its spool may hold only {limit} (`spool.quota`)"),
            None => format!("the disk of its spool is nearly full, with room for {limit} in all"),
        };
        Err(Error::new(ErrorKind::TooLarge, format!("not enough memory for these rows, and {problem}")).with_help(
            "work on fewer columns, try again when its other jobs are done, or ask its steward for more room",
        ))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.quota.used.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
