//! The parent's side: starts the child, charges the budget for it, and finds out how it ended.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind as IoKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fedra_common::memory::{self, Reservation};
use fedra_common::{Error, ErrorKind, Result};
use fedra_disk::unreadable;
use rustix::process::Signal;

use super::wire::{self, Failure};
use super::{Assignment, COMMAND, Decoder, Limits, Request, status_bytes};
use crate::builder::RowSink;

/// The memory that any process of this binary takes. It is not charged, so that a small budget can still read a file.
const UNCHARGED_BYTES: u64 = 32 << 20;

const CHARGE_EVERY: Duration = Duration::from_millis(20);

/// How many times its processor time a child may keep the parent waiting for its next bytes. The wait also covers a
/// busy machine and a slow disk.
const WAITS_PER_PROCESSOR_SECOND: u32 = 12;

/// How much of the child's standard error is kept. Only a panic or an abort writes there.
const MAX_STDERR_BYTES: u64 = 1000;

impl Limits {
    /// Far more than a sound file of this size needs, even a compressed one.
    fn for_file(bytes: u64) -> Self {
        let memory_bytes = bytes.saturating_mul(200).saturating_add(256 << 20).min(memory::budget() as u64);
        Self { memory_bytes: memory_bytes + UNCHARGED_BYTES, processor_seconds: 10 + bytes / 100_000 }
    }
}

pub fn run(decoder: &Decoder, file: &File, request: &Request, sink: &mut dyn RowSink) -> Result<()> {
    let limits = Limits::for_file(file.metadata().map_err(unreadable)?.len());
    let assignment =
        Assignment { decoder: decoder.name.into(), request: request.clone(), parent: std::process::id(), limits };
    // The path that this process was started by may hold another release by now.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("fedra").arg(COMMAND);
    let patience = Duration::from_secs(limits.processor_seconds).saturating_mul(WAITS_PER_PROCESSOR_SECOND);
    let process = Process::start(command, file, &assignment, patience).map_err(|cause| {
        let message = format!("cannot start the process that reads a {} file: {cause}", decoder.name);
        Error::new(ErrorKind::Unavailable, message)
    })?;
    process.receive(decoder, sink)
}

/// A running child, whose output can be read. Dropping it kills and reaps the child.
///
/// The kernel kills the child when the thread that started it ends, so it must be used up on that thread.
pub struct Process {
    child: Child,
    socket: UnixStream,
    /// The longest wait for its next bytes.
    patience: Duration,
    /// What the budget holds for the child's own memory, and when that was last measured.
    reservations: Vec<Reservation>,
    charged_bytes: u64,
    charged_at: Instant,
}

impl Process {
    pub fn start(
        mut command: Command,
        file: &File,
        assignment: &impl serde::Serialize,
        patience: Duration,
    ) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(CHARGE_EVERY))?;
        socket.set_write_timeout(Some(patience))?;
        command.env_clear().stdin(file.try_clone()?).stdout(OwnedFd::from(theirs)).stderr(Stdio::piped());
        // Ctrl-C at a terminal is for the parent.
        let child = command.process_group(0).spawn()?;
        // The command holds the child's end of the socket, which would never close.
        drop(command);
        let mut process =
            Self { child, socket, patience, reservations: Vec::new(), charged_bytes: 0, charged_at: Instant::now() };
        // These fail only if the child has ended or hangs, which `receive` reports.
        drop(process.socket.write_all(&serde_json::to_vec(assignment)?));
        drop(process.socket.shutdown(Shutdown::Write));
        Ok(process)
    }

    /// Passes the child's table on to `sink`.
    pub fn receive(mut self, decoder: &Decoder, sink: &mut dyn RowSink) -> Result<()> {
        let received = wire::receive(BufReader::with_capacity(wire::BUFFER_BYTES, &mut self), sink);
        received.map_err(|failure| match failure {
            Failure::Stated(error) => error,
            Failure::Malformed => decoder.damaged("the decoder's output is malformed"),
            Failure::Io(cause) if cause.kind() == IoKind::TimedOut => decoder.damaged("the decoder stopped answering"),
            Failure::Io(cause) => cause.downcast().unwrap_or_else(|_| self.crash(decoder)),
        })
    }

    /// The error for a child whose output ended early.
    fn crash(&mut self, decoder: &Decoder) -> Error {
        // A process that is ending already keeps its own status.
        drop(self.child.kill());
        let status = self.child.wait().ok();
        let mut stderr = Vec::new();
        if let Some(pipe) = self.child.stderr.take() {
            drop(pipe.take(MAX_STDERR_BYTES).read_to_end(&mut stderr));
        }
        let stderr = Vec::from_iter(String::from_utf8_lossy(&stderr).split_whitespace().map(String::from)).join(" ");
        let cause =
            format!("the decoder ended with {}: {stderr}", status.map_or("no status".into(), |it| it.to_string()));
        let name = decoder.name;
        if stderr.contains("memory allocation of") {
            Error::invalid(format!("the {name} file is damaged, or needs more memory than the budget has"))
                .with_private(cause)
        } else if matches!(
            status.and_then(|it| it.signal()).and_then(Signal::from_named_raw),
            Some(Signal::KILL | Signal::TERM)
        ) {
            let message = format!("the process that read the {name} file was killed, by an operator or for its memory");
            Error::new(ErrorKind::Unavailable, message).with_private(cause)
        } else {
            decoder.damaged(cause)
        }
    }

    /// Charges the budget for the most memory that the child has been seen to hold.
    fn charge(&mut self) -> Result<()> {
        if self.charged_at.elapsed() < CHARGE_EVERY {
            return Ok(());
        }
        self.charged_at = Instant::now();
        let held = status_bytes(self.child.id(), "RssAnon:").unwrap_or(0).saturating_sub(UNCHARGED_BYTES);
        if held > self.charged_bytes {
            self.reservations.push(Reservation::of::<u8>((held - self.charged_bytes) as usize)?);
            self.charged_bytes = held;
        }
        Ok(())
    }
}

impl Read for Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while started.elapsed() < self.patience {
            self.charge().map_err(io::Error::other)?;
            match self.socket.read(buffer) {
                Err(cause) if matches!(cause.kind(), IoKind::WouldBlock | IoKind::Interrupted) => {}
                read => return read,
            }
        }
        Err(IoKind::TimedOut.into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
