//! The signs by which a last row is known to hold the totals of the rows above it, in a CSV file or a sheet.

use fedra_common::Error;

/// The fewest terms that must add up before a row is taken for totals. So many seldom add up by chance.
const MIN_TERMS: usize = 5;

pub fn unclear() -> Error {
    Error::invalid("the last row seems to hold totals, not data")
        .with_help("state `footer`: true leaves the row out, and false keeps it")
}

/// Whether a row's first cell is a word such as `Total`.
pub fn is_label(cell: &[u8]) -> bool {
    const LABELS: [&[u8]; 5] = [b"total", b"totals", b"grand total", b"sum", b"summe"];
    LABELS.iter().any(|label| label.eq_ignore_ascii_case(cell))
}

/// What is known of the numbers in a column above the last row.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    sum: f64,
    count: usize,
    largest: f64,
    has_negative: bool,
}

impl Terms {
    pub fn add(&mut self, term: f64) {
        if term != 0.0 && !term.is_nan() {
            (self.sum, self.count) = (self.sum + term, self.count + 1);
            self.largest = self.largest.max(term);
            self.has_negative |= term < 0.0;
        }
    }

    /// Whether these terms and further ones could have this total. Terms that cancel, or of which one is half of the
    /// sum, add up by chance too often to count.
    pub fn may_reach(&self, total: f64) -> bool {
        total.is_finite() && !self.has_negative && self.largest < total / 2.0 && self.sum <= total * (1.0 + 1e-9)
    }
}

/// Whether, whatever its label, at least half of the last row's positive numbers are the sums of their columns.
pub fn adds_up(last_row: impl Iterator<Item = (f64, Terms)>) -> bool {
    let (mut positive, mut sums, mut count) = (0, 0, 0);
    // A column with negative terms is evidence neither for nor against totals.
    for (last, terms) in last_row.filter(|(last, terms)| *last > 0.0 && last.is_finite() && !terms.has_negative) {
        positive += 1;
        if terms.may_reach(last) && terms.sum >= last * (1.0 - 1e-9) {
            (sums, count) = (sums + 1, count + terms.count);
        }
    }
    count >= MIN_TERMS && 2 * sums >= positive
}
