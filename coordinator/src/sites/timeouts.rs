//! How long a job waits for a site, and what it keeps in order to go on. `docs/reference/links.md` describes both.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};

/// The `[links]` table of a federation file.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LinkTimeouts {
    /// The time from a site's last sign of life to the end of the job. All other times follow from it.
    #[serde(rename = "grace_seconds", deserialize_with = "seconds")]
    pub grace: Duration,
    /// The most memory for one job's lineage.
    #[serde(deserialize_with = "size")]
    pub lineage: Option<ByteSize>,
}

impl Default for LinkTimeouts {
    fn default() -> Self {
        Self { grace: Duration::from_secs(30), lineage: None }
    }
}

impl LinkTimeouts {
    pub(super) fn heartbeat(&self) -> Duration {
        (self.grace / 30).min(Duration::from_secs(1))
    }

    /// How long a site may be silent before the analyst is told.
    pub(super) fn warn_after(&self) -> Duration {
        self.heartbeat() * 3
    }

    /// How long a site may be silent before a new connection is tried. Later tries wait twice as long, since the link
    /// may only be slow.
    pub(super) fn give_up_after(&self, is_first_try: bool) -> Duration {
        self.grace / 3 * if is_first_try { 1 } else { 2 }
    }

    pub(super) fn lease(&self) -> Duration {
        self.grace / 3
    }

    pub(super) fn lineage_bytes(&self) -> usize {
        self.lineage.map_or((fedra_common::memory::budget() / 8).min(256_000_000), |size| size.0 as usize)
    }
}

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let seconds = f64::deserialize(input).ok().filter(|seconds| (0.1..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| de::Error::custom("expected a number from 0.1 to 86400"))
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<ByteSize>, D::Error> {
    let size = String::deserialize(input).ok().filter(|text| text.ends_with('B')).and_then(|text| text.parse().ok());
    size.map(Some).ok_or_else(|| de::Error::custom("expected a size with its unit, such as \"256 MB\""))
}
