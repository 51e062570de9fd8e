//! The inside of a job's process. Standard input is a socket for [`super::messages`], and standard output one for the
//! streams to the sites.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use bytesize::ByteSize;
use fedra_common::memory::{self, Lender};
use fedra_common::{Error, ErrorKind, Result, table};
use fedra_proto::Submission;
use fedra_proto::submission::{Compress, Planner};
use prost::Message;

use super::ending::Ending;
use super::messages::{Assignment, FromJob, Shortage, Task, ToJob, line};
use super::spool::MAX_PIECE_BYTES;
use fedra_coordinator::folder::Folder;
use fedra_coordinator::relay::Relay;
use fedra_coordinator::{Cancel, Compression, Federation, Job, LinkTimeouts, Strategy};

pub(super) const REPAY_EVERY: Duration = Duration::from_millis(50);

/// What a stored piece of output costs beside its text.
const PIECE_OVERHEAD: u64 = 64;

/// Does what the daemon assigns, and tells it how that ended. The process exits as soon as the daemon is gone.
pub fn run_job() -> io::Result<()> {
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let links = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    // This fails for anything but a socket.
    control.local_addr()?;
    let mut orders = BufReader::new(control.try_clone()?);
    let (assignment, submission) = read_assignment(&mut orders)?;
    let (task, max_output_bytes) = (assignment.task, assignment.max_output_bytes);
    memory::set_budget(assignment.max_memory_bytes);
    let job = job(assignment, &submission, Relay::new(links));

    let (daemon, cancel, (answers, answered)) =
        (Control(Arc::new(Mutex::new(control))), job.cancel.clone(), mpsc::channel());
    memory::borrow_from(DaemonPool { daemon: daemon.clone(), answered: Mutex::new(answered) });
    thread::Builder::new().name("orders".into()).spawn(move || obey(orders, &cancel, &answers))?;
    thread::Builder::new().name("repay".into()).spawn(|| {
        loop {
            thread::sleep(REPAY_EVERY);
            memory::repay();
        }
    })?;

    let printer =
        Printer { daemon: daemon.clone(), max_bytes: max_output_bytes, bytes: 0.into(), unsent: Mutex::default() };
    let Ending { exit_status, error, stats, .. } = perform(task, &job, &submission, &printer);
    printer.sink(false).flush()?;
    daemon.send(&FromJob::Ended { exit_status, error, stats });
    Ok(())
}

fn read_assignment(orders: &mut impl BufRead) -> io::Result<(Assignment, Submission)> {
    let mut first = String::new();
    orders.read_line(&mut first)?;
    let (assignment, mut message): (Assignment, _) = (serde_json::from_str(&first)?, Vec::new());
    orders.take(assignment.submission_bytes as u64).read_to_end(&mut message)?;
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

fn perform(task: Task, job: &Job, submission: &Submission, printer: &Printer) -> Ending {
    let files = submission.script.iter().flat_map(|script| &script.files);
    let files: Vec<_> = files.map(|file| (file.name.as_str(), file.text.as_str())).collect();
    let (mut output, mut log) = (printer.sink(false), printer.sink(true));
    let stats_json = match task {
        Task::AwaitApproval => job.await_approval(&files, &mut log).map(|()| String::new()),
        Task::Run => job.run_files(&files, &mut output, &mut log).map(|stats| {
            if submission.stats {
                drop(write!(log, "{stats}"));
            }
            serde_json::to_string_pretty(&stats).expect("all keys are text")
        }),
    };
    stats_json.map_or_else(Ending::failed, Ending::done)
}

fn obey(orders: impl BufRead, cancel: &Cancel, answers: &mpsc::Sender<Result<(), Shortage>>) {
    for order in orders.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match order {
            ToJob::Cancel => cancel.cancel(),
            ToJob::Lent(answer) => drop(answers.send(answer)),
        }
    }
    // The kernel closes the daemon's end however that process ends.
    std::process::exit(1);
}

/// The socket on which messages go to the daemon.
#[derive(Clone)]
struct Control(Arc<Mutex<UnixStream>>);

impl Control {
    /// If the daemon is gone, [`obey`] ends the process.
    fn send(&self, message: &FromJob) {
        let line = line(message);
        drop(self.0.lock().expect("never poisoned").write_all(&line));
    }
}

struct DaemonPool {
    daemon: Control,
    answered: Mutex<mpsc::Receiver<Result<(), Shortage>>>,
}

impl Lender for DaemonPool {
    fn raise(&self, total: usize, needed: usize) -> Result<()> {
        let answered = self.answered.lock().expect("never poisoned");
        self.daemon.send(&FromJob::Borrow(total));
        let answer = answered.recv().expect("the process ends before its orders do");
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
        self.daemon.send(&FromJob::Keep(total));
    }
}

/// Sends each line at once, so that a job which is killed has shown all that it printed.
struct Printer {
    daemon: Control,
    max_bytes: u64,
    bytes: AtomicU64,
    /// Whether the last text was log, and the part of it that ends no line yet.
    unsent: Mutex<(bool, String)>,
}

struct Sink<'a> {
    printer: &'a Printer,
    is_log: bool,
}

impl Printer {
    fn sink(&self, is_log: bool) -> Sink<'_> {
        Sink { printer: self, is_log }
    }

    fn send(&self, (is_log, unsent): &mut (bool, String)) {
        let mut rest = &unsent[..];
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(MAX_PIECE_BYTES));
            self.daemon.send(&FromJob::Output { is_log: *is_log, text: piece.into() });
            rest = after;
        }
        unsent.clear();
    }
}

impl Write for Sink<'_> {
    /// Formatting writes whole characters.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (printer, mut unsent) = (self.printer, self.printer.unsent.lock().expect("never poisoned"));
        let switches = unsent.0 != self.is_log;
        let cost = bytes.len() as u64 + if switches { PIECE_OVERHEAD } else { 0 };
        if printer.bytes.fetch_add(cost, Ordering::Relaxed) + cost > printer.max_bytes {
            let limit = table::bytes(printer.max_bytes as f64);
            return Err(io::Error::other(format!("a job's output may take {limit} (`limits.output`)")));
        }
        if switches {
            printer.send(&mut unsent);
            unsent.0 = self.is_log;
        }
        unsent.1.push_str(&String::from_utf8_lossy(bytes));
        if bytes.ends_with(b"\n") || unsent.1.len() >= MAX_PIECE_BYTES {
            printer.send(&mut unsent);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.printer.send(&mut self.printer.unsent.lock().expect("never poisoned"));
        Ok(())
    }
}
