//! Sites at the far end of slow links.

use std::time::Duration;

use super::{Relay, Scratch, Worker};

/// A worker for each of `sites/north` and `sites/south`, 50 ms away.
pub struct Distant(#[expect(dead_code, reason = "held for their drop")] [Worker; 2]);

impl Distant {
    /// The working folder of the runs that use these sites.
    pub const FLAGS: [&str; 3] = ["--federation", "federation.toml", "--insecure"];

    /// `entry` is added to each site's table in the federation file.
    pub fn start(scratch: &Scratch, release: &str, bytes_per_second: f64, entry: &str) -> Self {
        let mut federation = String::new();
        let workers = ["north", "south"].map(|site| {
            let worker = Worker::start(&scratch.path(&format!("sites/{site}")), &["--release", release]);
            let relay = Relay::start(&worker.address, Duration::from_millis(50), bytes_per_second);
            federation += &format!("[sites.{site}]\naddress = {:?}\n{entry}\n", relay.address);
            worker
        });
        scratch.write("federation.toml", federation);
        Self(workers)
    }
}
