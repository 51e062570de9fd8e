//! The lines of JSON that `fedra run --json` prints, and those that the job commands share with it.
//! `docs/reference/command-line.md` describes them.

use std::io::{self, Write, stdout};
use std::time::Duration;

use fedra_coordinator::{JobError, Progress, Round, Stats, exit_status};
use fedra_service::ErrorReport;
use serde_json::{Value, json};

const PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// A piece of what the script prints or, with `is_log`, of its notices.
pub fn text(is_log: bool, text: &str) -> Value {
    json!({"event": if is_log { "log" } else { "output" }, "text": text})
}

pub fn done(stats: &Stats) {
    drop(print(&json!({"event": "done", "stats": stats})));
}

pub fn error(error: &JobError) {
    let ErrorReport { failure, rendered } = ErrorReport::new(error);
    let status = exit_status(error.kind);
    drop(print(&json!({"event": "error", "exit_status": status, "error": rendered, "failure": failure})));
}

/// Prints the latest round trip a few times a second, for as long as the process runs.
pub fn report_progress() -> Progress {
    let progress = Progress::hidden();
    let watched = progress.clone();
    std::thread::spawn(move || {
        let mut reported = None;
        loop {
            std::thread::sleep(PROGRESS_EVERY);
            let latest = watched.round();
            if let Some(Round { number, slowest_site }) = latest.as_ref().filter(|_| latest != reported) {
                drop(print(&json!({"event": "progress", "round": number, "slowest_site": slowest_site})));
            }
            reported = latest;
        }
    });
    progress
}

/// A writer that prints an event for each write that ends a line.
pub fn writer(is_log: bool) -> impl Write + Send {
    TextEvents { is_log, unsent: Vec::new() }
}

struct TextEvents {
    is_log: bool,
    unsent: Vec<u8>,
}

impl Write for TextEvents {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unsent.extend_from_slice(bytes);
        if bytes.ends_with(b"\n") {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        if unsent.is_empty() { Ok(()) } else { print(&text(self.is_log, &String::from_utf8_lossy(&unsent))) }
    }
}

fn print(event: &Value) -> io::Result<()> {
    stdout().lock().write_all(format!("{event}\n").as_bytes())
}
