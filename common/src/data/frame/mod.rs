//! Tables with named, typed columns. The engine computes on matrices only, so a frame is matrices of one shape.

mod cell;
mod column_type;
pub mod date;
mod list;

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

pub use self::cell::{Cell, spelling};
pub use self::column_type::ColumnType;
pub use self::list::TextList;
use crate::memory::{PREFETCH_BATCH, Reservation, prefetch};
use crate::{Error, Matrix, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
}

/// A table as a file gives it.
#[derive(Clone, Debug)]
pub struct Frame {
    pub columns: Vec<Column>,
    /// Each cell as a number: a boolean is 1 or 0, and a text is what it parses to. NaN if missing or not a number.
    pub numbers: Matrix,
    /// In columns that [hold text](ColumnType::holds_text), each cell's [`text_code`]. 0 where it is missing or a bare
    /// number, and in all other columns.
    pub texts: Matrix,
    pub dictionary: Arc<Dictionary>,
}

impl Frame {
    /// The text in a cell, unless it is missing or a bare number.
    pub fn text(&self, row: usize, col: usize) -> Option<&str> {
        self.dictionary.get(self.texts.get(row, col))
    }
}

/// The number that stands for a text. It is made from 62 bits of a hash, so every site gives a text the same code
/// with no exchange, and it lies between 1e-154 and 1e155, far from underflow and overflow.
pub fn text_code(text: &str) -> f64 {
    const LOWEST: u64 = 512 << 52;
    f64::from_bits(LOWEST + (xxh3_64(text.as_bytes()) >> 2))
}

/// A map from [codes](text_code) to their texts. Clones share the texts, and their charge to the memory budget.
#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    texts: HashMap<u64, Arc<str>>,
    reservations: Vec<Arc<Reservation>>,
    /// Bytes that are reserved and not yet used.
    credit: usize,
}

impl Dictionary {
    /// Records a text and gives its code. Fails if another text has that code.
    pub fn insert(&mut self, text: &str) -> Result<f64> {
        let code = text_code(text);
        match self.get(code) {
            Some(known) if known == text => {}
            Some(known) => {
                return Err(Error::invalid("two different texts have the same hash, so they cannot be told apart")
                    .with_help("change the spelling of one of them")
                    .with_private(format!("{known:?} and {text:?}")));
            }
            None => {
                self.charge(text)?;
                self.texts.insert(code.to_bits(), text.into());
            }
        }
        Ok(code)
    }

    /// Records many texts, faster than one at a time.
    pub fn insert_all(&mut self, texts: &[&str]) -> Result<()> {
        for texts in texts.chunks(PREFETCH_BATCH) {
            self.prefetch(&Vec::from_iter(texts.iter().map(|text| text_code(text))));
            texts.iter().try_for_each(|text| self.insert(text).map(drop))?;
        }
        Ok(())
    }

    /// Brings the texts of these codes into the cache.
    fn prefetch(&self, codes: &[f64]) {
        let texts = Vec::from_iter(codes.iter().filter(|&&code| code != 0.0).filter_map(|&code| self.get(code)));
        prefetch(texts.iter().map(|text| text.bytes().next().map_or(0, u64::from)));
    }

    pub fn get(&self, code: f64) -> Option<&str> {
        self.texts.get(&code.to_bits()).map(|text| &**text)
    }

    /// Every code and its text, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (f64, &str)> {
        self.texts.iter().map(|(&code, text)| (f64::from_bits(code), &**text))
    }

    /// Charges a new entry to the memory budget, in steps that grow with the dictionary.
    fn charge(&mut self, text: &str) -> Result<()> {
        const ENTRY_OVERHEAD: usize = 72;
        let bytes = text.len() + ENTRY_OVERHEAD;
        if self.credit < bytes {
            let step = bytes.max(self.texts.len() * ENTRY_OVERHEAD / 4);
            self.reservations.push(Arc::new(Reservation::of::<u8>(step)?));
            self.credit += step;
        }
        self.credit -= bytes;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_fixed_because_files_and_sites_share_them() {
        // The published XXH3 hash of no bytes.
        assert_eq!(text_code("").to_bits(), (512 << 52) + (0x2D06_8005_38D3_94C2 >> 2));
        assert!((0..1000).map(|n| text_code(&n.to_string())).all(|code| (1e-154..1e155).contains(&code)));
    }

    #[test]
    fn a_collision_is_an_error_that_quotes_no_text() {
        let mut dictionary = Dictionary::default();
        let code = dictionary.insert("north").unwrap();
        assert_eq!((dictionary.get(code), dictionary.get(0.0)), (Some("north"), None));
        dictionary.texts.insert(text_code("south").to_bits(), "north".into());
        assert!(!dictionary.insert("south").unwrap_err().message.contains("south"));
    }
}
