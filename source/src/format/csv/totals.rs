//! Recognising a last row that holds the totals of the rows above it.

use super::plan::ParsePlan;
use crate::settings::{DataType, Settings};
use crate::totals::{self, Terms};
use fedra_common::{Matrix, Result};

/// The rows of a matrix in memory are examined this many at a time. The first block rules out totals in most files.
pub const BLOCK_ROWS: usize = 256;

/// Whether a line's first field that is not empty is a word such as `Total`.
pub fn is_labelled(line: &[u8], separator: u8) -> bool {
    let mut fields = line.split(|&byte| byte == separator || b"\":".contains(&byte)).map(<[u8]>::trim_ascii);
    fields.find(|field| !field.is_empty()).is_some_and(totals::is_label)
}

/// Fails if the `last` row holds the totals of the blocks of rows `above` it. Where those have only some of the file's
/// columns, all columns decide, so that picking columns cannot turn a record into totals.
pub fn require_none(plan: &ParsePlan, last: &Matrix, above: impl Iterator<Item = Result<Matrix>>) -> Result<()> {
    let settings = plan.parser.settings;
    if settings.footer.is_some() || !settings.infers_layout() || !adds_up(last, above)? {
        return Ok(());
    }
    if !plan.is_projected {
        return Err(totals::unclear());
    }
    // Reading every column repeats this check on all of them.
    let as_frame = Settings { data_type: Some(DataType::Frame), ..settings.clone() };
    super::read(plan.file, &as_frame, None)?;
    Ok(())
}

fn adds_up(last: &Matrix, mut above: impl Iterator<Item = Result<Matrix>>) -> Result<bool> {
    let mut columns: Vec<_> = (0..last.shape().cols).map(|col| (last.get(0, col), Terms::default())).collect();
    while columns.iter().any(|(last, terms)| terms.may_reach(*last))
        && let Some(block) = above.next().transpose()?
    {
        for (col, (last, terms)) in columns.iter_mut().enumerate() {
            for row in 0..block.shape().rows {
                if !terms.may_reach(*last) {
                    break;
                }
                terms.add(block.get(row, col));
            }
        }
    }
    Ok(totals::adds_up(columns.into_iter()))
}
