//! A job's process as the daemon sees it: starts it, answers it, stops it, and finds out how it ended.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use fedra_common::{Error, ErrorKind};
use fedra_proto::job::State;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::ending::Ending;
use super::messages::{Assignment, FromJob, JOB_COMMAND, Task, ToJob, line};
use super::pool::Account;
use super::queue::Live;
use super::spool::Spool;
use fedra_coordinator::Federation;
use fedra_coordinator::relay;

/// A halted job has this long to stop by itself, which it cannot in the middle of a sort or a factorisation.
const TIME_TO_STOP: Duration = Duration::from_millis(1500);

/// How much of a process's standard error is kept. Only a panic or an abort writes there.
const MAX_STDERR_BYTES: u64 = 4000;

const SIGKILL: i32 = 9;

/// A process that has been started. Dropping it kills the process.
pub struct JobProcess {
    child: KillOnDrop,
    control: UnixStream,
    stderr: UnixStream,
    relay: relay::Serving,
}

struct KillOnDrop(Child);

impl JobProcess {
    /// `id` is there for the operator's `ps`.
    pub fn start(id: &str, federation: Federation) -> io::Result<Self> {
        let ((control, stdin), (links, stdout), (stderr, their_stderr)) = (pair()?, pair()?, pair()?);
        // The path that the daemon was started by may hold another release by now.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("fedra").args([JOB_COMMAND, id]).stdin(stdin).stdout(stdout).stderr(their_stderr);
        // Ctrl-C at a terminal is for the daemon, which lets its jobs end.
        let child = KillOnDrop(command.process_group(0).spawn()?);
        Ok(Self { child, control, stderr, relay: relay::serve(federation, links) })
    }

    pub fn id(&self) -> u32 {
        self.child.0.id()
    }

    /// Returns once the process is gone, and so its memory is free.
    pub async fn run(
        self,
        assignment: &Assignment,
        submission: &[u8],
        live: &Live,
        account: Account<'_>,
        spool: &Spool,
    ) -> Ending {
        let Self { mut child, mut control, stderr, relay } = self;
        let stderr = tokio::spawn(read_start(stderr));
        let ((reader, writer), (orders, queued)) = (control.split(), mpsc::unbounded_channel());
        let stopped = async {
            let ending = live.halted().await;
            drop(orders.send(ToJob::Cancel));
            sleep(TIME_TO_STOP).await;
            ending
        };
        let ending = tokio::select! {
            reported = listen(reader, &orders, &account, spool) => reported,
            ending = stopped => Some(ending),
            why = account.evicted() => Some(Ending::failed(why)),
            never = write(writer, assignment, submission, queued) => match never {},
            never = measure(child.0.id(), assignment.task, &account) => match never {},
        };
        drop(relay);
        let status = tokio::task::spawn_blocking(move || child.end()).await.ok().flatten();
        match ending {
            Some(ending) => ending,
            None => crashed(status, &stderr.await.unwrap_or_default()),
        }
    }
}

impl KillOnDrop {
    /// A process that is ending already keeps its own status.
    fn end(&mut self) -> Option<ExitStatus> {
        drop(self.0.kill());
        self.0.wait().ok()
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.end();
    }
}

/// The daemon's end of a new socket, and the job's.
fn pair() -> io::Result<(UnixStream, Stdio)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, OwnedFd::from(theirs).into()))
}

/// None if the process ends without saying how.
async fn listen(
    reader: impl AsyncRead + Unpin,
    orders: &mpsc::UnboundedSender<ToJob>,
    account: &Account<'_>,
    spool: &Spool,
) -> Option<Ending> {
    let mut lines = BufReader::new(reader).lines();
    loop {
        match serde_json::from_str(&lines.next_line().await.ok()??).ok()? {
            FromJob::Output { is_log, text } => spool.push(is_log, text),
            FromJob::Borrow(total) => drop(orders.send(ToJob::Lent(account.borrow(total).await))),
            FromJob::Keep(total) => account.keep(total),
            FromJob::Ended { exit_status, error, stats } => {
                let state = if exit_status == 0 { State::Done } else { State::Failed };
                return Some(Ending { state, exit_status, error, stats });
            }
        }
    }
}

/// A write fails only if the process has ended, which [`listen`] finds out.
async fn write(
    mut writer: impl AsyncWrite + Unpin,
    assignment: &Assignment,
    submission: &[u8],
    mut orders: mpsc::UnboundedReceiver<ToJob>,
) -> Infallible {
    drop(writer.write_all(&line(assignment)).await);
    drop(writer.write_all(submission).await);
    while let Some(order) = orders.recv().await {
        drop(writer.write_all(&line(&order)).await);
    }
    std::future::pending().await
}

/// Tells the pool what the process really takes.
async fn measure(process: u32, task: Task, account: &Account<'_>) -> Infallible {
    let pause = Duration::from_millis(if task == Task::Run { 50 } else { 1000 });
    let resident_bytes = || {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<usize>().ok()? << 10)
    };
    loop {
        sleep(pause).await;
        account.measured(resident_bytes().unwrap_or(0));
    }
}

/// Reads to the end, so that the writer never waits.
async fn read_start(mut socket: UnixStream) -> String {
    let mut start = Vec::new();
    drop((&mut socket).take(MAX_STDERR_BYTES).read_to_end(&mut start).await);
    drop(tokio::io::copy(&mut socket, &mut tokio::io::sink()).await);
    String::from_utf8_lossy(&start).into_owned()
}

/// Rust's runtime says on standard error why it aborts.
fn crashed(status: Option<ExitStatus>, stderr: &str) -> Ending {
    let how = status.map_or("no status".into(), |status| status.to_string());
    tracing::error!(stderr = stderr.trim(), "the job's process ended with {how}");
    let too_large = |message| Ending::failed(Error::new(ErrorKind::TooLarge, message));
    if stderr.contains("memory allocation of") {
        too_large("not enough memory: the job asked for more than the coordinator's machine has")
    } else if stderr.contains("has overflowed its stack") {
        too_large("the job overflowed its stack: its calls or values nest too deeply")
    } else if status.is_some_and(|status| status.signal() == Some(SIGKILL)) {
        Ending::broken("the job's process was killed, by an operator or because its machine ran out of memory")
    } else {
        Ending::broken(&format!("the job's process crashed ({how}), which may be a bug in fedra"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_told_by_its_cause() {
        let (aborted, panicked) = (ExitStatus::from_raw(6), ExitStatus::from_raw(101 << 8));
        for (status, stderr, exit_status, phrase) in [
            (aborted, "memory allocation of 24000000000 bytes failed\n", 1, "not enough memory"),
            (aborted, "\nthread 'interpreter' (7) has overflowed its stack\n", 1, "overflowed its stack"),
            (panicked, "thread 'interpreter' panicked at src/a.rs", 4, "a bug in fedra"),
        ] {
            let ending = crashed(Some(status), stderr);
            assert_eq!((ending.state, ending.exit_status), (State::Failed, exit_status));
            assert!(ending.error.contains(phrase) && !ending.error.contains("thread"), "{}", ending.error);
        }
    }
}
