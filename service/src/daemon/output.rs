//! Holds what a job prints until it is stored, so that a script with many short lines costs few transactions.

use std::sync::Mutex;

use crate::view::Output;

pub const MAX_PIECE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct OutputBuffer(Mutex<Vec<Output>>);

impl OutputBuffer {
    /// Joins the piece to the one before, if both are of one kind and fit together.
    pub fn push(&self, piece: Output) {
        let mut pieces = self.0.lock().expect("never poisoned");
        match pieces.last_mut() {
            Some(last) if last.is_log == piece.is_log && last.text.len() + piece.text.len() <= MAX_PIECE_BYTES => {
                last.text.push_str(&piece.text);
            }
            _ => pieces.push(piece),
        }
    }

    pub fn take(&self) -> Vec<Output> {
        std::mem::take(&mut self.0.lock().expect("never poisoned"))
    }
}
