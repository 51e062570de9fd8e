//! Recognising a last row that holds the totals of the rows above it.

use super::plan::ParsePlan;
use crate::settings::{DataType, Settings};
use fedra_common::{Error, Matrix, Result};

/// The fewest terms that must add up before a row is taken for totals. So many seldom add up by chance.
const MIN_TERMS: usize = 5;

/// The rows of a matrix in memory are examined this many at a time. The first block rules out totals in most files.
pub const BLOCK_ROWS: usize = 256;

pub fn unclear() -> Error {
    Error::invalid("the last row seems to hold totals, not data")
        .with_help("state `footer`: true leaves the row out, and false keeps it")
}

/// Whether a line's first field that is not empty is a word such as `Total`.
pub fn is_labelled(line: &[u8], separator: u8) -> bool {
    const LABELS: [&[u8]; 5] = [b"total", b"totals", b"grand total", b"sum", b"summe"];
    let mut fields = line.split(|&byte| byte == separator || b"\":".contains(&byte)).map(<[u8]>::trim_ascii);
    let first = fields.find(|field| !field.is_empty()).unwrap_or_default();
    LABELS.iter().any(|label| label.eq_ignore_ascii_case(first))
}

/// One column's cell in the last row, and what is known of the cells above it.
struct Candidate {
    col: usize,
    last: f64,
    sum: f64,
    terms: usize,
}

/// Fails if the `last` row holds the totals of the blocks of rows `above` it. Where those have only some of the file's
/// columns, all columns decide, so that picking columns cannot turn a record into totals.
pub fn require_none(plan: &ParsePlan, last: &Matrix, above: impl Iterator<Item = Result<Matrix>>) -> Result<()> {
    let settings = plan.parser.settings;
    if settings.footer.is_some() || !settings.infers_layout() || !adds_up(last, above)? {
        return Ok(());
    }
    if !plan.is_projected {
        return Err(unclear());
    }
    // Reading every column repeats this check on all of them.
    let as_frame = Settings { data_type: Some(DataType::Frame), ..settings.clone() };
    super::read(plan.file, &as_frame, None)?;
    Ok(())
}

/// Whether, whatever its label, at least half of the last row's positive numbers are the sums of their columns.
/// Terms that cancel, or of which one is half of the sum, add up by chance too often to count.
fn adds_up(last: &Matrix, mut above: impl Iterator<Item = Result<Matrix>>) -> Result<bool> {
    let cells = (0..last.shape().cols).map(|col| Candidate { col, last: last.get(0, col), sum: 0.0, terms: 0 });
    let mut candidates: Vec<_> = cells.filter(|it| it.last > 0.0 && it.last.is_finite()).collect();
    let mut positive = candidates.len();
    while !candidates.is_empty()
        && let Some(block) = above.next().transpose()?
    {
        candidates.retain_mut(|it| {
            let terms = (0..block.shape().rows).map(|row| block.get(row, it.col));
            terms.filter(|term| *term != 0.0 && !term.is_nan()).all(|term| {
                (it.sum, it.terms) = (it.sum + term, it.terms + 1);
                // A column with negative terms is evidence neither for nor against totals.
                positive -= usize::from(term < 0.0);
                term > 0.0 && term < it.last / 2.0 && it.sum <= it.last * (1.0 + 1e-9)
            })
        });
    }
    candidates.retain(|it| it.sum >= it.last * (1.0 - 1e-9));
    let terms: usize = candidates.iter().map(|it| it.terms).sum();
    Ok(terms >= MIN_TERMS && 2 * candidates.len() >= positive)
}
