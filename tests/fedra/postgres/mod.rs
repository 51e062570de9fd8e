//! Data sets that are PostgreSQL queries, against a real server.

mod connection;
mod queries;
mod refresh;
mod types;

use std::process::Command;

use fedra_common::Result;
use fedra_common::protocol::udf::Source;

use crate::support::{Postgres, Ran, Raw, Scratch, Udf, Worker, fedra};

/// The top of a data set `t` whose rows may leave, so that a test can look at them.
const OPEN: &str = "[data_sets.t]\nrelease = 'rows'\n";

/// The folder of the site `north`.
struct Site(Scratch);

impl Site {
    fn new(data_sets: &str) -> Self {
        let site = Self(Scratch::new());
        site.configure(data_sets);
        site
    }

    fn configure(&self, data_sets: &str) {
        self.0.write("sites/north/site.toml", format!("require_approval = false\n{data_sets}"));
    }

    fn command(&self, flags: &[&str]) -> Command {
        let mut command = fedra();
        command.current_dir(self.0.path("")).env_remove("RUST_LOG");
        command.args(["worker", "--insecure", "--config", "sites/north/site.toml"]).args(flags);
        command
    }

    fn check(&self) -> Ran {
        Ran::of(&mut self.command(&["--check"]))
    }

    /// Asserts that `--check` fails, and says each of the phrases.
    #[track_caller]
    fn assert_faulty(&self, phrases: &[&str]) {
        let ran = self.check();
        ran.assert_fails(2, &[]);
        assert_has(&(ran.stdout + &ran.stderr), phrases);
    }

    fn start(&self) -> Worker {
        self.start_with(&mut self.command(&[]))
    }

    fn start_with(&self, command: &mut Command) -> Worker {
        let worker = Worker::spawn(command.args(["--listen", "127.0.0.1:0"]));
        self.0.write("federation.toml", format!("[sites.north]\naddress = '{}'\n", worker.address));
        worker
    }

    /// Runs a script against the worker that was started last.
    fn run(&self, script: &str) -> Ran {
        self.0.run(script, &["--federation", "federation.toml", "--insecure"])
    }
}

/// One job at a worker, which lasts as long as a test needs.
struct Job(Raw, Udf);

impl Job {
    fn at(worker: &Worker) -> Self {
        Self(Raw::connect(&worker.address), Udf::default())
    }

    /// Opens one column of a data set, and gives its cells.
    fn column(&mut self, data_set: &str, name: &str) -> Result<Vec<f64>> {
        self.1.request.opens.clear();
        let id = self.1.open(data_set);
        self.1.request.opens[0].source = Source::DataSet { name: data_set.into(), columns: vec![name.into()] };
        if let Some((_, fault)) = self.0.ask(self.1.request.clone())?.faults.pop() {
            return Err(fault);
        }
        let cells = self.0.fetch(&Udf::default(), id)?;
        Ok((0..cells.shape().rows).map(|row| cells.get(row, 0)).collect())
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

#[track_caller]
fn assert_lacks(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(!text.contains(phrase), "{phrase:?} in:\n{text}");
    }
}

/// Waits until the worker's log has the phrase, after its first `skipped` bytes.
#[track_caller]
fn await_log(worker: &Worker, skipped: usize, phrase: &str) {
    let started = std::time::Instant::now();
    while !worker.log()[skipped..].contains(phrase) {
        assert!(started.elapsed().as_secs() < 120, "no {phrase:?} in:\n{}", worker.log());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
