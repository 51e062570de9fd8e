//! Workers with a `site.toml` each, and scripts that run against some of them.

use std::process::Command;
use std::time::{Duration, Instant};

use super::{Ran, Scratch, Worker, fedra};

/// A worker in a folder of its own.
pub struct Site {
    pub worker: Worker,
    pub folder: Scratch,
}

impl Site {
    /// Starts a worker that needs no approval. `adjust` may change its command.
    pub fn start(folder: Scratch, settings: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        Self::configure(&folder, settings);
        let mut command = Self::command(&folder);
        adjust(command.args(["--listen", "127.0.0.1:0"]));
        Self { worker: Worker::spawn(&mut command), folder }
    }

    pub fn command(folder: &Scratch) -> Command {
        let mut command = fedra();
        command.current_dir(folder.path("")).env_remove("RUST_LOG").args([
            "worker",
            "--insecure",
            "--config",
            "site.toml",
        ]);
        command
    }

    pub fn configure(folder: &Scratch, settings: &str) {
        folder.write("site.toml", format!("require_approval = false\n{settings}"));
    }

    pub fn reload(&self, settings: &str) {
        Self::configure(&self.folder, settings);
        signal("HUP", self.worker.process.id());
    }

    /// Runs a script against this site alone, as `north`.
    pub fn run(&self, script: &str) -> Ran {
        run_at(&[self], script, &[])
    }

    /// The most memory that the worker has had, in MB.
    pub fn peak_megabytes(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.worker.process.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap() / 1000
    }

    /// The flags in its audit log.
    pub fn flags(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.folder.path("audit.jsonl")).unwrap();
        let entries = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        entries
            .flat_map(|entry| entry["flags"].as_array().cloned().unwrap_or_default())
            .map(|it| it.to_string())
            .collect()
    }
}

/// The command that runs a script against these sites, as `north`, `south` and `west`.
pub fn command_at(sites: &[&Site], scratch: &Scratch, script: &str) -> Command {
    let member = |(site, name): (&&Site, &str)| format!("sites.{name}.address = '{}'\n", site.worker.address);
    scratch.write("federation.toml", sites.iter().zip(["north", "south", "west"]).map(member).collect::<String>());
    let mut command = scratch.command(script);
    command.args(["--federation", "federation.toml", "--insecure"]);
    command
}

pub fn run_at(sites: &[&Site], script: &str, flags: &[&str]) -> Ran {
    Ran::of(command_at(sites, &Scratch::new(), script).args(flags))
}

pub fn signal(name: &str, process: u32) {
    Ran::of(Command::new("sh").args(["-c", &format!("kill -{name} {process}")])).printed();
}

/// Waits until `look` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed().as_secs() < 120, "never saw {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
