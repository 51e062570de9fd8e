//! Tables with named, typed columns. The engine computes on matrices only, so a frame is matrices of one shape.

mod cell;
mod list;

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

pub use self::cell::{Cell, spelling};
pub use self::list::TextList;
use crate::memory::Reservation;
use crate::{Error, Matrix, Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    String,
    Int64,
    Int32,
    Fp64,
    Fp32,
    Boolean,
}

impl ColumnType {
    /// The number as a column of this type stores it, or `None` if it cannot. NaN, a missing cell, fits every type.
    pub fn fit(self, number: f64) -> Option<f64> {
        // From 2^53 on, a double may stand for a neighbour of the integer that was meant.
        const EXACT: f64 = (1u64 << 53) as f64;
        let fits = match self {
            Self::String | Self::Fp64 => true,
            Self::Fp32 => return Some(f64::from(number as f32)),
            Self::Int64 => number.fract() == 0.0 && number.abs() < EXACT,
            Self::Int32 => f64::from(number as i32) == number,
            Self::Boolean => number == 0.0 || number == 1.0,
        };
        (fits || number.is_nan()).then_some(number)
    }

    /// The number that a text stands for in a column of this type.
    pub fn parse(self, text: &str) -> Option<f64> {
        let text = text.trim_ascii();
        let truth = ["false", "true"].iter().position(|word| self == Self::Boolean && text.eq_ignore_ascii_case(word));
        truth.map(|truth| truth as f64).or_else(|| text.parse().ok())
    }

    /// The narrowest type that holds the cells of both.
    pub fn widened(self, other: Self) -> Result<Self> {
        use ColumnType::*;
        Ok(match (self, other) {
            _ if self == other => self,
            // TRUE would become the number 1, which is not the text "TRUE".
            (String, Boolean) | (Boolean, String) => bail!("a column cannot be BOOLEAN in part and STRING in part"),
            (String, _) | (_, String) => String,
            (Fp64 | Fp32, _) | (_, Fp64 | Fp32) => Fp64,
            _ => Int64,
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::String => "STRING",
            Self::Int64 => "INT64",
            Self::Int32 => "INT32",
            Self::Fp64 => "FP64",
            Self::Fp32 => "FP32",
            Self::Boolean => "BOOLEAN",
        })
    }
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.trim().to_ascii_uppercase().as_str() {
            "STRING" | "CHARACTER" => Self::String,
            "INT64" | "INT" | "LONG" => Self::Int64,
            "INT32" | "UINT8" => Self::Int32,
            "FP64" | "DOUBLE" => Self::Fp64,
            "FP32" | "FLOAT" => Self::Fp32,
            "BOOLEAN" => Self::Boolean,
            _ => {
                return Err(Error::invalid("the schema has an unknown column type")
                    .with_help("the types are STRING, INT64, INT32, FP64, FP32 and BOOLEAN")
                    .with_private(name));
            }
        })
    }
}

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
    /// In string columns, each cell's [`text_code`]. 0 where it is missing, and in all other columns.
    pub texts: Matrix,
    pub dictionary: Arc<Dictionary>,
}

impl Frame {
    /// The text in a cell, unless it is missing or its column is not of strings.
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
