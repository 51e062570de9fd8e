//! Holds what a job prints until it is stored, so that a script with many short lines costs few transactions.

use std::io::{self, Write};
use std::sync::Mutex;

use super::config::Size;

const MAX_PIECE_BYTES: usize = 256 << 10;

/// What a piece costs beside its text.
const PIECE_OVERHEAD: usize = 64;

pub struct Spool {
    limit: Size,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whether it is log, and its text.
    pieces: Vec<(bool, String)>,
    bytes: u64,
}

struct Sink<'a> {
    spool: &'a Spool,
    is_log: bool,
}

impl Spool {
    pub fn new(limit: Size) -> Self {
        Self { limit, state: Mutex::default() }
    }

    pub fn output(&self) -> impl Write + Send {
        Sink { spool: self, is_log: false }
    }

    pub fn log(&self) -> impl Write + Send {
        Sink { spool: self, is_log: true }
    }

    pub fn take(&self) -> Vec<(bool, String)> {
        std::mem::take(&mut self.state.lock().expect("never poisoned").pieces)
    }
}

impl Write for Sink<'_> {
    /// Formatting writes whole characters.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (limit, mut state) = (self.spool.limit, self.spool.state.lock().expect("never poisoned"));
        let switches = state.pieces.last().is_some_and(|(is_log, _)| *is_log != self.is_log);
        state.bytes += (bytes.len() + if switches { PIECE_OVERHEAD } else { 0 }) as u64;
        if state.bytes > limit.bytes() {
            return Err(io::Error::other(format!("a job's output may take {limit} (`limits.output`)")));
        }
        let text = String::from_utf8_lossy(bytes);
        let mut rest = &text[..];
        while !rest.is_empty() {
            let (part, after) = rest.split_at(rest.floor_char_boundary(MAX_PIECE_BYTES));
            match state.pieces.last_mut() {
                Some((is_log, last)) if *is_log == self.is_log && last.len() + part.len() <= MAX_PIECE_BYTES => {
                    last.push_str(part)
                }
                _ => state.pieces.push((self.is_log, part.into())),
            }
            rest = after;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
