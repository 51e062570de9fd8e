//! Holds what a job prints until it is stored, so that a script with many short lines costs few transactions.

use std::sync::Mutex;

pub const MAX_PIECE_BYTES: usize = 256 << 10;

/// Each piece is whether it is log, and its text.
#[derive(Default)]
pub struct Spool(Mutex<Vec<(bool, String)>>);

impl Spool {
    pub fn push(&self, is_log: bool, text: String) {
        let mut pieces = self.0.lock().expect("never poisoned");
        match pieces.last_mut() {
            Some((kind, last)) if *kind == is_log && last.len() + text.len() <= MAX_PIECE_BYTES => last.push_str(&text),
            _ => pieces.push((is_log, text)),
        }
    }

    pub fn take(&self) -> Vec<(bool, String)> {
        std::mem::take(&mut self.0.lock().expect("never poisoned"))
    }
}
