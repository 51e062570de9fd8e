//! The line that a terminal shows while a job has nothing else to say.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const SHOWN_AFTER: Duration = Duration::from_secs(1);
const REDRAW_EVERY: Duration = Duration::from_millis(200);

/// A handle on the progress line. The line is on standard error, until the last clone is dropped.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<State>>);

struct State {
    started: Instant,
    quiet_since: Instant,
    round: Option<Round>,
    line: Option<ProgressBar>,
}

/// The latest round trip of a job.
#[derive(Clone, PartialEq)]
pub struct Round {
    pub number: u64,
    pub slowest_site: String,
}

impl Progress {
    /// Draws no line, and only keeps the [`round`](Self::round) for a program to show.
    pub fn hidden() -> Self {
        let now = Instant::now();
        Self(Arc::new(Mutex::new(State { started: now, quiet_since: now, round: None, line: None })))
    }

    pub fn start() -> io::Result<Self> {
        let Self(state) = Self::hidden();
        let watched = Arc::downgrade(&state);
        std::thread::Builder::new().name("progress".into()).spawn(move || {
            while let Some(state) = watched.upgrade() {
                Self(state).state().draw();
                std::thread::sleep(REDRAW_EVERY);
            }
        })?;
        Ok(Self(state))
    }

    /// A writer to the same terminal, which takes the line away first.
    pub fn around<W: Write + Send>(&self, writer: W) -> impl Write + Send + use<W> {
        Clearing(self.clone(), writer)
    }

    /// Erases the line. It comes back once the job has been quiet for a second.
    pub fn clear(&self) {
        let mut state = self.state();
        (state.quiet_since, state.line) = (Instant::now(), None);
    }

    pub fn round(&self) -> Option<Round> {
        self.state().round.clone()
    }

    pub(crate) fn report(&self, number: u64, slowest_site: &str) {
        self.state().round = Some(Round { number, slowest_site: slowest_site.into() });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("never poisoned")
    }
}

impl State {
    fn draw(&mut self) {
        if self.quiet_since.elapsed() < SHOWN_AFTER {
            return;
        }
        let line = self.line.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
            ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear)
        });
        let seconds = self.started.elapsed().as_secs();
        let mut message = format!("{}:{:02} elapsed", seconds / 60, seconds % 60);
        if let Some(Round { number, slowest_site }) = &self.round {
            message += &format!(", round {number}, slowest site {}", slowest_site.escape_debug());
        }
        line.set_message(message);
        line.tick();
    }
}

struct Clearing<W>(Progress, W);

impl<W: Write> Write for Clearing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.clear();
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
