//! The code that runs in a job's process. Standard input is a socket for [`super::messages`], and standard output is
//! one for the streams to the sites.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{fs, thread};

use bytesize::ByteSize;
use fedra_common::memory::{self, Lender};
use fedra_common::{Error, ErrorKind, Result, table};
use fedra_coordinator::folder::Folder;
use fedra_coordinator::relay::Relay;
use fedra_coordinator::{Cancel, Compression, Federation, Job, LinkTimeouts, Strategy};
use fedra_proto::Submission;
use fedra_proto::submission::{Compress, Planner};
use prost::Message;
use tokio::signal::unix::{SignalKind, signal};

use super::messages::{Assignment, FromJob, Shortage, Task, ToJob, to_line};
use super::outcome::JobOutcome;
use super::output::MAX_PIECE_BYTES;
use crate::usage;
use crate::view::Output;

/// How often a process gives back the memory that it has reserved and no longer uses.
pub(super) const SHRINK_EVERY: Duration = Duration::from_millis(50);

/// What a stored piece of output costs beside its text.
const PIECE_OVERHEAD: u64 = 64;

/// Does what the daemon assigns, and tells it the outcome. The process exits as soon as the daemon is gone.
pub fn run_job() -> Result<()> {
    // If the machine runs short, the kernel is to end a job and not the daemon.
    drop(fs::write("/proc/self/oom_score_adj", "1000"));
    drop(fs::write("/proc/self/comm", "fedra-job"));
    let ran = ignore_signals().and_then(|()| run_assignment());
    ran.map_err(|cause| usage(format!("cannot run a job, which only `fedra coordinator` may ask for: {cause}")))
}

/// Ignores SIGTERM, SIGINT and SIGHUP. A service manager sends them to every process of a service, but the daemon
/// decides when its jobs end.
fn ignore_signals() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _context = runtime.enter();
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        // The handler stays when its listener is dropped.
        drop(signal(kind)?);
    }
    Ok(())
}

fn run_assignment() -> io::Result<()> {
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let links = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    // This fails for anything but a socket.
    control.local_addr()?;
    let mut from_daemon = BufReader::new(control.try_clone()?);
    let (assignment, submission) = read_assignment(&mut from_daemon)?;
    let (task, max_output_bytes) = (assignment.task, assignment.max_output_bytes);
    memory::set_budget(assignment.max_memory_bytes);
    let job = job(assignment, &submission, Relay::new(links));

    let (daemon, cancel) = (ToDaemon(Arc::new(Mutex::new(control))), job.cancel.clone());
    let (answers, answered) = mpsc::channel();
    memory::borrow_from(DaemonPool { daemon: daemon.clone(), answered: Mutex::new(answered) });
    thread::Builder::new().name("messages".into()).spawn(move || read_messages(from_daemon, &cancel, &answers))?;
    thread::Builder::new().name("memory".into()).spawn(|| {
        loop {
            thread::sleep(SHRINK_EVERY);
            memory::repay();
        }
    })?;

    let unsent = Output { is_log: false, text: String::new() };
    let sender = Mutex::new(OutputSender { daemon: daemon.clone(), max_bytes: max_output_bytes, bytes: 0, unsent });
    let [mut output, mut log] = [false, true].map(|is_log| OutputWriter { sender: &sender, is_log });
    let outcome = run_task(task, &job, &submission, &mut output, &mut log);
    output.flush()?;
    daemon.send(&FromJob::Ended(outcome));
    Ok(())
}

fn read_assignment(from_daemon: &mut impl BufRead) -> io::Result<(Assignment, Submission)> {
    let mut first = String::new();
    from_daemon.read_line(&mut first)?;
    let (assignment, mut message): (Assignment, _) = (serde_json::from_str(&first)?, Vec::new());
    from_daemon.take(assignment.submission_bytes as u64).read_to_end(&mut message)?;
    Ok((assignment, Submission::decode(&message[..])?))
}

fn job(assignment: Assignment, submission: &Submission, relay: Relay) -> Job {
    let Assignment { id, analyst, members, grace, lineage_bytes, inputs, results, max_result_bytes, .. } = assignment;
    let timeouts = LinkTimeouts { grace, lineage: lineage_bytes.map(ByteSize) };
    Job {
        id,
        analyst,
        arguments: submission.script.as_ref().map(|script| script.arguments.clone()).unwrap_or_default(),
        federation: Federation { members, timeouts, is_closed: true, relay: Some(relay), ..Federation::default() },
        folder: Folder::own(inputs.into(), results.into(), ByteSize(max_result_bytes)),
        strategy: match submission.planner() {
            Planner::Cost => Strategy::Cost,
            Planner::Federated => Strategy::Federated,
            Planner::Local => Strategy::Local,
        },
        compression: match submission.compress() {
            Compress::Auto => Compression::Auto,
            Compress::On => Compression::On,
            Compress::Off => Compression::Off,
        },
        seed: submission.seed,
        explain: submission.explain,
        ..Job::default()
    }
}

fn run_task(
    task: Task,
    job: &Job,
    submission: &Submission,
    output: &mut OutputWriter,
    log: &mut OutputWriter,
) -> JobOutcome {
    let files = submission.script.iter().flat_map(|script| &script.files);
    let files: Vec<_> = files.map(|file| (file.name.as_str(), file.text.as_str())).collect();
    let ran = match task {
        Task::AwaitApproval => job.await_approval(&files, log).map(|()| None),
        Task::Run => job.run_files(&files, output, log).map(Some),
    };
    match ran {
        Ok(stats) => {
            if let Some(stats) = &stats
                && submission.stats
            {
                drop(write!(log, "{stats}"));
            }
            JobOutcome::Done(stats.map(Box::new))
        }
        Err(error) => JobOutcome::failed(error),
    }
}

/// Handles the daemon's messages, and ends the process when there are no more.
fn read_messages(from_daemon: impl BufRead, cancel: &Cancel, answers: &mpsc::Sender<Result<(), Shortage>>) {
    for message in from_daemon.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match message {
            ToJob::Cancel => cancel.cancel(),
            ToJob::Grown(answer) => drop(answers.send(answer)),
        }
    }
    // The kernel closes the daemon's end however that process ends.
    std::process::exit(1);
}

/// The socket on which messages go to the daemon.
#[derive(Clone)]
struct ToDaemon(Arc<Mutex<UnixStream>>);

impl ToDaemon {
    /// Sends a message, and ignores a failure: if the daemon is gone, [`read_messages`] ends the process.
    fn send(&self, message: &FromJob) {
        let line = to_line(message);
        drop(self.0.lock().expect("never poisoned").write_all(&line));
    }
}

/// The daemon's memory pool, as this process reaches it.
struct DaemonPool {
    daemon: ToDaemon,
    answered: Mutex<mpsc::Receiver<Result<(), Shortage>>>,
}

impl Lender for DaemonPool {
    fn raise(&self, total: usize, needed: usize) -> Result<()> {
        let answered = self.answered.lock().expect("never poisoned");
        self.daemon.send(&FromJob::Grow(total));
        let answer = answered.recv().expect("the process ends with the daemon's messages");
        answer.map_err(|Shortage { held_by_others, budget, share }| {
            let [needed, held, budget, share] =
                [needed, held_by_others, budget, share].map(|it| table::bytes(it as f64));
            let message =
                format!("not enough memory: this needs {needed}, and other jobs hold {held} of the {budget} budget");
            Error::new(ErrorKind::TooLarge, message)
                .with_help(format!("a job can always have {share}; submit it again when fewer jobs run"))
        })
    }

    fn lower(&self, total: usize) {
        self.daemon.send(&FromJob::Shrink(total));
    }
}

/// Sends each line of output at once, so that a job which is killed has shown all that it printed.
struct OutputSender {
    daemon: ToDaemon,
    max_bytes: u64,
    /// What the output so far counts for against `max_bytes`.
    bytes: u64,
    /// The buffered text of the current, unfinished line.
    unsent: Output,
}

impl OutputSender {
    fn write(&mut self, is_log: bool, bytes: &[u8]) -> io::Result<()> {
        let starts_piece = self.unsent.is_log != is_log;
        self.bytes += bytes.len() as u64 + if starts_piece { PIECE_OVERHEAD } else { 0 };
        if self.bytes > self.max_bytes {
            let limit = table::bytes(self.max_bytes as f64);
            return Err(io::Error::other(format!("a job's output may take {limit} (`limits.output`)")));
        }
        if starts_piece {
            self.flush();
            self.unsent.is_log = is_log;
        }
        // Formatting writes whole characters, so nothing is lost here.
        self.unsent.text.push_str(&String::from_utf8_lossy(bytes));
        if bytes.ends_with(b"\n") || self.unsent.text.len() >= MAX_PIECE_BYTES {
            self.flush();
        }
        Ok(())
    }

    fn flush(&mut self) {
        let mut rest = &self.unsent.text[..];
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(MAX_PIECE_BYTES));
            self.daemon.send(&FromJob::Output(Output { is_log: self.unsent.is_log, text: piece.into() }));
            rest = after;
        }
        self.unsent.text.clear();
    }
}

/// The job's output or its log. Both go through one sender, which keeps their order.
struct OutputWriter<'a> {
    sender: &'a Mutex<OutputSender>,
    is_log: bool,
}

impl Write for OutputWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sender.lock().expect("never poisoned").write(self.is_log, bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sender.lock().expect("never poisoned").flush();
        Ok(())
    }
}
