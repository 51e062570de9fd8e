//! What the cells of a column could stand for, worked out once for each distinct text.

use std::collections::HashMap;

use fedra_common::Result;
use fedra_common::data::frame::{ColumnType, Frame};
use fedra_common::memory::Reservation;

use super::dates::{self, WrittenDate};
use crate::format::csv::number::is_number_in_any_notation;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub enum Meaning {
    /// A text such as `NA`, which is missing among numbers or dates, and may be a word among words.
    Mark,
    Number(f64),
    /// A text that parses as this number, but may not be the only one that does.
    Identifier(f64),
    /// A number only if its marks are taken otherwise than the file's notation has them, as `1,234` may be.
    Marked,
    Boolean(f64),
    Date(WrittenDate),
    Duration(f64),
    Word,
}

impl Meaning {
    /// `number` is what the format's reader made of the text, since only it knows the file's decimal mark.
    fn of(text: &str, number: f64, settings: &Settings) -> Self {
        let text = text.trim();
        let bytes = text.as_bytes();
        if settings.is_default_mark(bytes) || text.parse().is_ok_and(f64::is_nan) {
            return Self::Mark;
        }
        if let Some(truth) = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)) {
            return Self::Boolean(truth as f64);
        }
        match Some(number).filter(|number| !number.is_nan()) {
            Some(number) if is_identifier(bytes, number) => Self::Identifier(number),
            Some(number) => Self::Number(number),
            None if is_number_in_any_notation(bytes) => Self::Marked,
            None => WrittenDate::parse(bytes)
                .map(Self::Date)
                .or_else(|| dates::duration(bytes).map(Self::Duration))
                .unwrap_or(Self::Word),
        }
    }

    /// The narrowest type that holds the cell.
    #[inline]
    fn evidence(self) -> Evidence {
        match self {
            Self::Mark => Evidence::Nothing,
            Self::Number(0.0 | 1.0) => Evidence::ZerosAndOnes,
            Self::Number(number) if ColumnType::Int64.fit(number).is_some() => Evidence::WholeNumbers,
            Self::Number(_) => Evidence::Numbers,
            Self::Identifier(_) => Evidence::Identifiers,
            Self::Marked => Evidence::MarkedNumbers,
            Self::Boolean(_) => Evidence::Booleans,
            Self::Date(_) => Evidence::Dates,
            Self::Duration(_) => Evidence::Durations,
            Self::Word => Evidence::Words,
        }
    }
}

/// Whether a text that parses as a number is rather a code: `007`, `2E10`, or more digits than a double holds.
#[inline]
pub fn is_identifier(text: &[u8], number: f64) -> bool {
    match text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text) {
        [b'0', b'0'..=b'9', ..] => true,
        unsigned @ [b'0'..=b'9', ..] if unsigned.iter().all(u8::is_ascii_alphanumeric) => {
            !unsigned.iter().all(u8::is_ascii_digit) || ColumnType::Int64.fit(number).is_none()
        }
        _ => false,
    }
}

/// What all the cells that were seen have in common. Each of the first six takes in those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    #[default]
    Nothing,
    ZerosAndOnes,
    WholeNumbers,
    Numbers,
    Identifiers,
    MarkedNumbers,
    Booleans,
    Dates,
    Durations,
    Words,
}

impl Evidence {
    #[inline]
    pub fn and(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (low, high) if low == high || low == Self::Nothing || high <= Self::MarkedNumbers => high,
            (Self::ZerosAndOnes, Self::Booleans) => Self::Booleans,
            _ => Self::Words,
        }
    }
}

/// The meanings of one column's texts.
pub struct Meanings {
    by_code: HashMap<u64, Meaning>,
    pub evidence: Evidence,
    _charge: Reservation,
}

impl Meanings {
    /// Goes through a column's rows, or only as far as they show it to hold words if `stops_at_words`.
    pub fn of(frame: &Frame, col: usize, settings: &Settings, stops_at_words: bool) -> Result<Self> {
        let (mut by_code, mut evidence) = (HashMap::new(), Evidence::Nothing);
        let (mut charge, mut charged) = (Reservation::default(), 0);
        for row in 0..frame.numbers.shape().rows {
            let (number, code) = (frame.numbers.get(row, col), frame.texts.get(row, col));
            if code == 0.0 && !number.is_nan() {
                evidence = evidence.and(Meaning::Number(number).evidence());
            } else if code != 0.0 && !by_code.contains_key(&code.to_bits()) {
                if by_code.len() == charged {
                    charged = 2 * charged + 64;
                    charge = Reservation::of::<[(u64, Meaning); 2]>(charged)?;
                }
                let meaning = Meaning::of(frame.dictionary.get(code).unwrap_or_default(), number, settings);
                by_code.insert(code.to_bits(), meaning);
                evidence = evidence.and(meaning.evidence());
            }
            if stops_at_words && evidence == Evidence::Words {
                break;
            }
        }
        Ok(Self { by_code, evidence, _charge: charge })
    }

    pub fn has_texts(&self) -> bool {
        !self.by_code.is_empty()
    }

    /// The meaning of a cell in the rows that were gone through.
    pub fn of_cell(&self, number: f64, code: f64) -> Meaning {
        match code {
            0.0 if number.is_nan() => Meaning::Mark,
            0.0 => Meaning::Number(number),
            _ => self.by_code[&code.to_bits()],
        }
    }

    pub fn dates(&self) -> impl Iterator<Item = WrittenDate> {
        self.by_code.values().filter_map(|meaning| if let Meaning::Date(date) = meaning { Some(*date) } else { None })
    }
}
