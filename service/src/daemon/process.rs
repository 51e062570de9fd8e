//! A job's process as the daemon sees it: starts it, answers it, stops it, and finds out how it ended.

use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use fedra_common::{Error, ErrorKind};
use fedra_coordinator::{Federation, relay};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::memory_pool::Reservation;
use super::messages::{Assignment, FromJob, JOB_COMMAND, Task, ToJob, to_line};
use super::outcome::JobOutcome;
use super::output::OutputBuffer;
use super::queue::ActiveJob;

/// How long an aborted job has to stop by itself before it is killed. It cannot stop in the middle of a sort or a
/// factorisation.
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
    /// Starts the process, with the job's `id` on its command line for the operator's `ps`.
    pub fn start(id: &str, federation: Federation) -> io::Result<Self> {
        let ((control, stdin), (links, stdout), (stderr, their_stderr)) =
            (socket_pair()?, socket_pair()?, socket_pair()?);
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

    /// Gives the process its assignment, and serves it. Returns once it is gone, and so its memory is free.
    pub async fn run(
        self,
        assignment: &Assignment,
        submission: &[u8],
        active: &ActiveJob,
        reservation: Reservation<'_>,
        output: &OutputBuffer,
    ) -> JobOutcome {
        let Self { mut child, mut control, stderr, relay } = self;
        let stderr = tokio::spawn(read_start(stderr));
        let ((reader, writer), (to_job, queued)) = (control.split(), mpsc::unbounded_channel());
        let stopped = async {
            let outcome = active.aborted().await;
            drop(to_job.send(ToJob::Cancel));
            sleep(TIME_TO_STOP).await;
            outcome
        };
        let outcome = tokio::select! {
            reported = read_messages(reader, &to_job, &reservation, output) => reported,
            outcome = stopped => Some(outcome),
            why = reservation.evicted() => Some(JobOutcome::failed(why)),
            never = write_messages(writer, assignment, submission, queued) => match never {},
            never = monitor_memory(child.0.id(), assignment.task, &reservation) => match never {},
        };
        drop(relay);
        let status = tokio::task::spawn_blocking(move || child.kill()).await.ok().flatten();
        match outcome {
            Some(outcome) => outcome,
            None => crashed(status, &stderr.await.unwrap_or_default()),
        }
    }
}

impl KillOnDrop {
    /// Kills the process and waits for it. One that is ending already keeps its own status.
    fn kill(&mut self) -> Option<ExitStatus> {
        drop(self.0.kill());
        self.0.wait().ok()
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The daemon's end of a new socket, and the job's.
fn socket_pair() -> io::Result<(UnixStream, Stdio)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, OwnedFd::from(theirs).into()))
}

/// Handles the process's messages up to its outcome. Returns None if it ends without sending one.
async fn read_messages(
    reader: impl AsyncRead + Unpin,
    to_job: &mpsc::UnboundedSender<ToJob>,
    reservation: &Reservation<'_>,
    output: &OutputBuffer,
) -> Option<JobOutcome> {
    let mut lines = BufReader::new(reader).lines();
    loop {
        match serde_json::from_str(&lines.next_line().await.ok()??).ok()? {
            FromJob::Output(piece) => output.push(piece),
            FromJob::Grow(total) => {
                let grown = reservation.grow_to(total).await;
                drop(to_job.send(ToJob::Grown(grown)));
            }
            FromJob::Shrink(total) => reservation.shrink_to(total),
            FromJob::Ended(outcome) => return Some(outcome),
        }
    }
}

/// Sends the assignment, then each queued message. A write fails only if the process has ended, which
/// [`read_messages`] finds out.
async fn write_messages(
    mut writer: impl AsyncWrite + Unpin,
    assignment: &Assignment,
    submission: &[u8],
    mut to_job: mpsc::UnboundedReceiver<ToJob>,
) -> Infallible {
    drop(writer.write_all(&to_line(assignment)).await);
    drop(writer.write_all(submission).await);
    while let Some(message) = to_job.recv().await {
        drop(writer.write_all(&to_line(&message)).await);
    }
    std::future::pending().await
}

/// Reports the process's resident memory to the pool at intervals.
async fn monitor_memory(process: u32, task: Task, reservation: &Reservation<'_>) -> Infallible {
    let pause = Duration::from_millis(if task == Task::Run { 50 } else { 1000 });
    let resident_bytes = || {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<usize>().ok()? << 10)
    };
    loop {
        sleep(pause).await;
        reservation.record_resident(resident_bytes().unwrap_or(0));
    }
}

/// Returns the start of what comes on the socket. It reads to the end, so that the writer never waits.
async fn read_start(mut socket: UnixStream) -> String {
    let mut start = Vec::new();
    drop((&mut socket).take(MAX_STDERR_BYTES).read_to_end(&mut start).await);
    drop(tokio::io::copy(&mut socket, &mut tokio::io::sink()).await);
    String::from_utf8_lossy(&start).into_owned()
}

/// The outcome of a process that sent none. Rust's runtime says on standard error why it aborts.
fn crashed(status: Option<ExitStatus>, stderr: &str) -> JobOutcome {
    let how = status.map_or("no status".into(), |status| status.to_string());
    tracing::error!(stderr = stderr.trim(), "the job's process ended with {how}");
    let too_large = |message| JobOutcome::failed(Error::new(ErrorKind::TooLarge, message));
    if stderr.contains("memory allocation of") {
        too_large("not enough memory: the job asked for more than the coordinator's machine has")
    } else if stderr.contains("has overflowed its stack") {
        too_large("the job overflowed its stack: its calls or values nest too deeply")
    } else if status.is_some_and(|status| status.signal() == Some(SIGKILL)) {
        JobOutcome::internal_error(
            "the job's process was killed, by an operator or because its machine ran out of memory",
        )
    } else {
        JobOutcome::internal_error(&format!("the job's process crashed ({how}), which may be a bug in fedra"))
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
            let outcome = crashed(Some(status), stderr);
            assert_eq!((outcome.state(), outcome.exit_status()), (crate::view::JobState::Failed, exit_status));
            let error = &outcome.error().unwrap().rendered;
            assert!(error.contains(phrase) && !error.contains("thread"), "{error}");
        }
    }
}
