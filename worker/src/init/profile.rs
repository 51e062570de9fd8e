//! Judges from a column's name and cells whether it may be offered to analysts.

use fedra_common::Result;
use fedra_common::data::frame::ColumnType;
use fedra_common::memory::Buffer;

use crate::column_name::{ColumnName, is_in};
use crate::data::people::People;
use crate::data::values::{ColumnView, ValueCount};

/// The most distinct values of a column whose categories are listed, if it is of words and if it is of numbers.
const FEW_WORDS: usize = 60;
const FEW_NUMBERS: usize = 12;

/// How many people make a value a common one. It does not follow `min_rows`, since a low threshold must not make a
/// column of surnames look like one of categories.
const COMMON: usize = 5;

/// How many distinct values are examined for their form.
const SAMPLE: usize = 1000;

/// Common names that are seldom ordinary words. They give away a column of few names under a header that does not.
const COMMON_NAMES: &str = "smith johnson williams jones miller davis wilson anderson taylor thomas moore martin \
    jackson thompson lee harris clark lewis robinson evans roberts davies murphy kelly garcia garcía rodriguez martinez \
    hernandez lopez gonzalez perez sanchez fernandez silva santos müller mueller muller schmidt schneider fischer weber \
    meyer meier wagner becker schulz hoffmann bernard dubois durand rossi russo jansen visser bakker hansen jensen \
    nielsen olsen larsen andersson johansson karlsson nowak kowalski novak ivanov nguyen tran wang zhang chen liu kim \
    sato suzuki singh kumar patel khan ali ahmed mohamed mohammed muhammad cohen john james robert michael william david \
    richard joseph peter paul daniel george hans jose josé juan carlos jean pierre mary maria anna ann anne patricia \
    jennifer linda elizabeth susan sarah emma laura julia alice bob fatima";

/// Why a column is left out.
#[derive(Clone, Copy, PartialEq)]
pub enum Suspicion {
    NamedAsName,
    NamedAsAddress,
    NamedAsFreeText,
    NamedAsIdentifier,
    Emails,
    LongDigits,
    CommonNames,
    SerialNumbers,
    Distinct,
    ManyWords,
}

pub struct Profile<'a> {
    pub column: ColumnView<'a>,
    pub name: ColumnName,
    pub values: Buffer<ValueCount>,
    /// The labels of some distinct values.
    sample: Vec<String>,
    has_people: bool,
}

impl Suspicion {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NamedAsName => "its name suggests people's names",
            Self::NamedAsAddress => "its name suggests an address or a way to reach someone",
            Self::NamedAsFreeText => "its name suggests free text",
            Self::NamedAsIdentifier => "its name suggests an identifier",
            Self::Emails => "it holds e-mail addresses",
            Self::LongDigits => "it holds long strings of digits, as identifiers and telephone numbers are",
            Self::CommonNames => "it holds common names of people",
            Self::SerialNumbers => "its numbers never repeat, as an identifier's do not",
            Self::Distinct => "nearly every value is one person's, as with names, identifiers and free text",
            Self::ManyWords => "it holds many rare words, as names and free text do",
        }
    }
}

impl<'a> Profile<'a> {
    pub fn new(column: ColumnView<'a>, people: Option<&People>) -> Result<Self> {
        let values = column.value_counts(people)?;
        let sample = values.iter().step_by(values.len() / SAMPLE + 1).map(|value| column.label(value.row)).collect();
        Ok(Self { column, name: ColumnName::new(column.name()), values, sample, has_people: people.is_some() })
    }

    pub fn suspicion(&self) -> Option<Suspicion> {
        if !self.may_identify() {
            return None;
        }
        self.by_name().or_else(|| self.by_cells())
    }

    /// Whether its type and cells could name a person at all, as dates and answers of yes or no cannot.
    pub fn may_identify(&self) -> bool {
        let is_flag = (1..=3).contains(&self.values.len()) && self.all_numbers(|it| [0.0, 1.0, 2.0].contains(&it));
        !is_flag && !matches!(self.column.kind(), ColumnType::Boolean | ColumnType::Date | ColumnType::Duration)
    }

    fn by_name(&self) -> Option<Suspicion> {
        // A column that is empty now may be filled in a later export.
        let may_hold_words = self.values.is_empty() || self.column.kind().holds_text();
        let is_shared = self.has_few_values() || (self.name.is_thing() && !self.is_nearly_distinct());
        if self.name.is_address() {
            Some(Suspicion::NamedAsAddress)
        } else if may_hold_words && self.name.is_personal_name() {
            Some(Suspicion::NamedAsName)
        } else if may_hold_words && self.name.is_free_text() {
            Some(Suspicion::NamedAsFreeText)
        } else if self.name.is_subject()
            || (self.name.is_identifier() && (self.name.is_plain_identifier() || !is_shared))
            || (self.name.is_key() && self.is_nearly_distinct() && !self.has_fractions())
        {
            Some(Suspicion::NamedAsIdentifier)
        } else {
            None
        }
    }

    fn by_cells(&self) -> Option<Suspicion> {
        let is_shared_code = self.name.is_code() && !self.is_nearly_distinct();
        let is_time = self.name.has_prefix("date datum time");
        if self.sample.iter().any(|label| is_email(label)) {
            return Some(Suspicion::Emails);
        }
        if self.share(is_long_digits) >= 0.5 && !is_shared_code && !is_time {
            return Some(Suspicion::LongDigits);
        }
        if self.is_mostly_numbers() {
            return (self.is_serial() && !is_time).then_some(Suspicion::SerialNumbers);
        }
        if self.share(has_common_name) >= 0.1 && !self.name.is_thing() {
            return Some(Suspicion::CommonNames);
        }
        let are_codes = self.share(is_code) >= 0.8;
        if self.has_few_values() || (are_codes && self.name.is_code()) {
            None
        } else if self.is_nearly_distinct() {
            Some(Suspicion::Distinct)
        } else {
            let are_terms = self.name.is_thing() && self.share(|label| label.split_whitespace().count() > 8) < 0.1;
            (!are_codes && !are_terms).then_some(Suspicion::ManyWords)
        }
    }

    /// Whether the column is a short list of words or small whole numbers that people share.
    pub fn has_few_values(&self) -> bool {
        let count = self.values.len();
        let is_short = match self.column.kind() {
            kind if kind.holds_text() => count <= FEW_WORDS,
            ColumnType::Boolean | ColumnType::Date | ColumnType::Duration => false,
            _ => count <= FEW_NUMBERS && self.all_numbers(|it| it.fract() == 0.0 && it.abs() < 1000.0),
        };
        let common: usize = self.values.iter().filter(|it| it.people >= COMMON).map(|it| it.people).sum();
        // In a table of few people no value is common.
        let is_tiny = count <= 4 && self.holders() >= 2 * count;
        count > 0 && is_short && (5 * common >= 4 * self.holders() || is_tiny)
    }

    /// Whether most cells are numbers. `007` is a code.
    pub fn is_mostly_numbers(&self) -> bool {
        let is_number = |row| {
            let is_padded = || matches!(self.column.label(row).as_bytes(), [b'0', b'0'..=b'9', ..]);
            !self.column.number(row).is_nan() && !is_padded()
        };
        let numbers = || self.values.iter().filter(|value| is_number(value.row)).map(|value| value.rows).sum::<usize>();
        !self.column.kind().holds_text() || 2 * numbers() >= self.filled_rows()
    }

    pub fn has_fractions(&self) -> bool {
        self.values.iter().any(|value| self.column.number(value.row).fract().abs() > 0.0)
    }

    pub fn filled_rows(&self) -> usize {
        self.values.iter().map(|value| value.rows).sum()
    }

    /// Whether its texts have the form of `31/12/2020`.
    pub fn looks_like_dates(&self) -> bool {
        self.column.kind().holds_text() && self.share(is_date_like) >= 0.9
    }

    /// Whether its texts have the form of `P0042`.
    pub fn looks_like_codes(&self) -> bool {
        self.share(|label| label.contains(|it: char| it.is_ascii_digit()) && !label.contains(' ')) >= 0.8
    }

    /// The sum over its values of the people who hold each.
    fn holders(&self) -> usize {
        self.values.iter().map(|value| value.people.max(1)).sum()
    }

    fn is_nearly_distinct(&self) -> bool {
        10 * self.values.len() >= 9 * self.holders()
    }

    /// Whether it has whole numbers of which none is two people's, although they lie so close that measurements would
    /// have met by chance.
    fn is_serial(&self) -> bool {
        let count = self.values.len() as f64;
        if self.values.len() < self.holders() || count < 5.0 || !self.all_numbers(|it| it.fract() == 0.0) {
            return false;
        }
        let numbers = || self.values.iter().map(|value| self.column.number(value.row));
        let span = numbers().fold(f64::MIN, f64::max) - numbers().fold(f64::MAX, f64::min) + 1.0;
        let expected_repeats = count * count / (2.0 * span);
        // A number that one person has in many rows may be a measurement, such as a height.
        let is_constant_within_people = self.has_people && self.filled_rows() > self.values.len();
        expected_repeats > 10.0 || (span == count && !is_constant_within_people)
    }

    fn all_numbers(&self, test: impl Fn(f64) -> bool) -> bool {
        self.values.iter().all(|value| test(self.column.number(value.row)))
    }

    fn share(&self, test: impl Fn(&str) -> bool) -> f64 {
        self.sample.iter().filter(|label| test(label)).count() as f64 / self.sample.len().max(1) as f64
    }
}

fn is_email(text: &str) -> bool {
    let is_domain = |domain: &str| domain.starts_with(char::is_alphabetic) && domain.contains('.');
    text.split_whitespace().filter_map(|word| word.split_once('@')).any(|(user, at)| !user.is_empty() && is_domain(at))
}

/// Whether a text is seven digits or more, with at most the marks of a telephone number. A round number is an amount.
fn is_long_digits(text: &str) -> bool {
    text.chars().filter(char::is_ascii_digit).count() >= 7
        && text.chars().all(|it| it.is_ascii_digit() || " -+()/".contains(it))
        && !text.ends_with("000")
}

fn has_common_name(text: &str) -> bool {
    let text = text.to_lowercase();
    let words: Vec<&str> = text.split(|it: char| !it.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    matches!(words[..], ["dr" | "prof" | "mrs" | "herr" | "frau", _, ..])
        || (words.len() <= 4 && words.iter().any(|word| is_in(word, COMMON_NAMES)))
}

/// Whether a text is like `I21.4` or `120/80`.
fn is_code(text: &str) -> bool {
    text.len() <= 12 && text.contains(|it: char| it.is_ascii_digit()) && !text.contains(' ')
}

fn is_date_like(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = text.split(' ').next().unwrap_or_default().split(['/', '.', '-']);
    let lengths: Vec<usize> = parts.map(|part| if is_digits(part) { part.len() } else { 0 }).collect();
    matches!(lengths[..], [1 | 2, 1 | 2, 2 | 4])
}
