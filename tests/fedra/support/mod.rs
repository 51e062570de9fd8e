//! What the tests share: a folder to work in, workers, and runs of the command.

pub mod cases;
pub mod cohort;
mod compare;
mod distant;
mod guide;
mod postgres;
mod prerequisite;
mod ran;
mod raw;
mod relay;
pub mod site;
mod strace;
pub mod study;
mod worker;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub use self::compare::{assert_close, difference};
pub use self::distant::Distant;
pub use self::guide::Guide;
pub use self::postgres::Postgres;
pub use self::prerequisite::is_available;
pub use self::ran::Ran;
pub use self::raw::{Raw, Udf, numbers};
pub use self::relay::Relay;
pub use self::strace::Strace;
pub use self::worker::Worker;

pub fn fedra() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fedra"));
    command.stdin(Stdio::null());
    command
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A temporary working folder.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// `fedra run script.dml` in this folder, ready for more arguments.
    pub fn command(&self, script: &str) -> Command {
        self.write("script.dml", script);
        let mut command = fedra();
        command.current_dir(self.0.path()).args(["run", "script.dml"]);
        command
    }

    pub fn run(&self, script: &str, flags: &[&str]) -> Ran {
        Ran::of(self.command(script).args(flags))
    }

    /// A run that succeeds, with its `--stats-json`.
    #[track_caller]
    pub fn run_with_stats(&self, script: &str, flags: &[&str]) -> (Ran, serde_json::Value) {
        let ran = Ran::of(self.command(script).args(flags).args(["--stats-json", "stats.json"]));
        ran.printed();
        (ran, serde_json::from_slice(&fs::read(self.path("stats.json")).unwrap()).unwrap())
    }
}
