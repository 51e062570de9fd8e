//! What a steward decides in `site.toml`, and what the worker records.

mod audit;
mod callers;
mod config;
mod data_sets;
mod guide;
mod limits;
mod output;
mod person;
mod reload;

use std::process::Command;
use std::time::{Duration, Instant};

use fedra_common::Result;
use fedra_common::op::{Op, Over, Reduction};
use fedra_common::protocol::udf::{Request, Step, ValueId};
use serde_json::Value;

use crate::support::{Ran, Raw, Scratch, Udf, Worker, fedra};

/// Eight rows. Three have no cholesterol, which the site writes as 0. The ages add up to 360.
const VISITS: &str = "\
patient,age,chol,hiv_status
Ann,10,200,0
Bo,20,0,1
Cy,30,220,0
Di,40,0,0
Ed,50,240,1
Flo,60,0,0
Gus,70,260,0
Hal,80,280,0
";

/// A data set of the two plain columns, to which more keys can be added.
const PLAIN: &str = "[data_sets.visits]\nfile = 'visits.csv'\ncolumns = ['age', 'chol']\n";

const SUM_OF_AGES: &str = "print(sum(federated('visits', columns=list('age'))))";

/// A worker in plain text, whose files are in `north/`. It runs from the folder above, so paths must follow the file.
struct Site {
    scratch: Scratch,
    worker: Worker,
}

impl Site {
    fn start(config: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("north/visits.csv", VISITS);
        scratch.write("north/site.toml", trusting(config));
        Self::resume(scratch)
    }

    fn resume(scratch: Scratch) -> Self {
        let worker = Worker::spawn(&mut worker(&scratch, &["--insecure"]));
        scratch.write("federation.toml", format!("[sites.north]\naddress = '{}'\n", worker.address));
        Self { scratch, worker }
    }

    fn run(&self, script: &str) -> Ran {
        self.scratch.run(script, &["--federation", "federation.toml", "--insecure"])
    }

    /// A job that has the data set `visits` open as value 1.
    fn job(&self) -> Raw {
        let (mut job, mut udf) = (Raw::connect(&self.worker.address), Udf::default());
        udf.open("visits");
        assert_eq!(job.ask(udf.request).unwrap().faults, []);
        job
    }

    /// Returns once the worker has taken the file, or turned it down.
    fn reload(&self, config: &str) {
        self.scratch.write("north/site.toml", trusting(config));
        hang_up(&self.worker, "kill -HUP PID");
    }

    fn entries(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.scratch.path("north/audit.jsonl")).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// These tests are about what holds even for a script that may run.
fn trusting(config: &str) -> String {
    format!("require_approval = false\n{config}")
}

fn worker(scratch: &Scratch, flags: &[&str]) -> Command {
    let mut command = tool(scratch, &["worker", "--config", "north/site.toml", "--listen", "127.0.0.1:0"]);
    command.args(flags);
    command
}

fn tool(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = fedra();
    command.current_dir(scratch.path("")).env_remove("RUST_LOG").args(arguments);
    command
}

fn hang_up(worker: &Worker, command: &str) {
    let reloads = || worker.log().matches("reloaded").count();
    let (before, command) = (reloads(), command.replace("PID", &worker.process.id().to_string()));
    Ran::of(Command::new("sh").args(["-ec", &command])).printed();
    wait_until(|| reloads() > before);
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came to hold");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The sum of a value's cells, or the site's reason for keeping it.
fn total(job: &mut Raw, value: ValueId) -> Result<f64> {
    let step = Step { id: 1000, op: Op::Reduce(Reduction::Sum, Over::All), inputs: vec![value] };
    let mut reply = job.ask(Request { steps: vec![step], fetch: vec![1000], ..Request::default() })?;
    reply
        .faults
        .pop()
        .map_or_else(|| Ok(crate::support::numbers(&reply.values[0].1).get(0, 0)), |(_, error)| Err(error))
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases.iter() {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}
