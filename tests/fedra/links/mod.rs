//! Sites that dial out, and what becomes of a job when a link or a site fails.

mod cable;
mod cohort;
mod dial_out;
mod endurance;
mod recovery;
mod stopping;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use self::cable::Cable;
use crate::support::{Ran, Scratch, Worker, fedra};

/// Defines `pause`. Printing it fills the pipe, so a job goes no further until its test reads on.
const PAUSE: &str = "pause = '#'; for (i in 1:17) pause = pause + pause\n";

/// Each step leaves values at the sites that descend from a file, their random numbers and all operands so far.
fn training(steps: usize) -> String {
    format!(
        "{PAUSE}X = federated('visits')
        R = X + rand(rows=nrow(X), cols=ncol(X), seed=3)
        for (step in 1:{steps}) {{
          means = colMeans(R)
          if (sum(means) != 0) R = R * 0.99 + sin(X * means)
          size = sum(R * R)
          if (size > 0) print(size)
          if (step %% 10 == 5) print(pause)
        }}"
    )
}

fn visits(first: usize) -> String {
    (first..first + 12).fold("age,bmi\n".into(), |text, row| text + &format!("{row},{}\n", 20 + row % 7))
}

#[track_caller]
fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
fn await_log(worker: &Worker, phrase: &str) {
    wait_until(phrase, || worker.log().contains(phrase));
}

fn signal(process: &Child, name: &str) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {}", process.id())).status().unwrap().success());
}

/// `fedra` in this folder, with no proxy. Its words are split at spaces.
fn tool(scratch: &Scratch, line: &str) -> Command {
    let mut command = fedra();
    command.current_dir(scratch.path("")).env_clear().env("RAYON_NUM_THREADS", "1").args(line.split_whitespace());
    command
}

/// The site `north`, in plain text at the far end of a cable.
struct North {
    worker: Worker,
    cable: Cable,
    flags: &'static str,
    scratch: Scratch,
}

impl North {
    /// `links` is the federation file's table of that name.
    fn start(links: &str, flags: &'static str) -> Self {
        let (scratch, cable) = (Scratch::new(), Cable::new());
        scratch.write("visits.csv", visits(30));
        scratch
            .write("site.toml", "require_approval = false\n[data_sets.visits]\nfile = 'visits.csv'\noutput = 'out'\n");
        scratch.write("federation.toml", format!("[links]\n{links}\n[sites.north]\naddress = '{}'", cable.address));
        Self { worker: Self::worker(&scratch, &cable, flags), cable, flags, scratch }
    }

    fn worker(scratch: &Scratch, cable: &Cable, flags: &str) -> Worker {
        let line = format!("worker --insecure --config site.toml --listen 127.0.0.1:0 {flags}");
        let worker = Worker::spawn(&mut tool(scratch, &line));
        cable.lead_to(&worker.address);
        worker
    }

    fn kill(&mut self) {
        self.cable.cut();
        self.worker.process.kill().unwrap();
        self.worker.process.wait().unwrap();
    }

    fn restart(&mut self) {
        self.kill();
        self.worker = Self::worker(&self.scratch, &self.cable, self.flags);
    }

    fn job(&self, script: &str) -> Running {
        Running::start(&self.scratch, script, "--insecure")
    }

    /// A job at its first pause.
    fn paused(&self, script: &str) -> Running {
        let mut job = self.job(script);
        job.read_to_pause();
        job
    }

    fn audited(&self, key: &str) -> usize {
        fs::read_to_string(self.scratch.path("audit.jsonl")).unwrap().matches(&format!("\"{key}\":")).count()
    }
}

/// A `fedra run` on `federation.toml`. Ends the process on drop.
struct Running {
    process: Child,
    stdout: BufReader<ChildStdout>,
    printed: String,
    stderr: Arc<Mutex<String>>,
    listener: Option<JoinHandle<()>>,
}

impl Running {
    fn start(scratch: &Scratch, script: &str, flags: &str) -> Self {
        let name = format!("{:x}.dml", rand::random::<u64>());
        scratch.write(&name, script);
        let mut command = tool(scratch, &format!("run {name} --federation federation.toml {flags}"));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, lines) = (Arc::new(Mutex::new(String::new())), BufReader::new(process.stderr.take().unwrap()));
        let written = stderr.clone();
        let listener =
            thread::spawn(move || lines.lines().for_each(|line| *written.lock().unwrap() += &(line.unwrap() + "\n")));
        let stdout = BufReader::new(process.stdout.take().unwrap());
        Self { process, stdout, printed: String::new(), stderr, listener: Some(listener) }
    }

    /// Returns while the job waits to print the rest of its next pause.
    #[track_caller]
    fn read_to_pause(&mut self) {
        if self.printed.ends_with('#') {
            self.stdout.skip_until(b'\n').unwrap();
        }
        let mut bytes = Vec::new();
        self.stdout.read_until(b'#', &mut bytes).unwrap();
        assert!(bytes.ends_with(b"#"), "the job ended early: {}", self.finish().stderr);
        self.printed += str::from_utf8(&bytes).unwrap();
    }

    /// Lets the job go on from its pause.
    fn resume(&mut self) {
        self.stdout.skip_until(b'\n').unwrap();
        self.printed.push('\n');
    }

    /// The rest of the first line of standard error that has this phrase.
    #[track_caller]
    fn await_notice(&self, phrase: &str) -> String {
        let rest = || Some(self.stderr.lock().unwrap().split_once(phrase)?.1.lines().next()?.to_owned());
        wait_until(phrase, || rest().is_some());
        rest().unwrap()
    }

    /// Pauses and empty lines are left out of what it printed.
    fn finish(&mut self) -> Ran {
        self.stdout.read_to_string(&mut self.printed).unwrap();
        let status = self.process.wait().unwrap().code();
        self.listener.take().unwrap().join().unwrap();
        let stdout = self.printed.split(['#', '\n']).filter(|line| !line.is_empty()).map(|line| format!("{line}\n"));
        Ran { status, stdout: stdout.collect(), stderr: self.stderr.lock().unwrap().clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
