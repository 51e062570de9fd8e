//! Turns the codes that a steward has listed for a column, such as -999, into missing values.

use std::collections::{BTreeMap, HashSet};

use fedra_common::data::compressed::Stored;
use fedra_common::data::frame::Frame;
use fedra_common::text::folded;
use fedra_common::{Matrix, Result, bail};

use crate::Contents;
use crate::columns::default_names;

/// By the folded name of a column, the codes that mean missing there. A code that is a number matches by value.
pub type MissingCodes = BTreeMap<String, Vec<String>>;

pub fn mask(contents: &mut Contents, codes: &MissingCodes) -> Result<()> {
    if codes.is_empty() {
        return Ok(());
    }
    match contents {
        Contents::Matrix { cells, names } => {
            // The matrix is moved out, since a shared one would be copied when it is written to.
            let mut stored = std::mem::replace(cells, Matrix::scalar(0.0)?).into();
            mask_matrix(&mut stored, names.as_deref(), codes)?;
            *cells = stored.whole()?;
            Ok(())
        }
        Contents::Frame(frame) => mask_frame(frame, codes),
        Contents::Scalar { .. } => bail!("it does not hold a table"),
    }
}

pub fn mask_matrix(cells: &mut Stored, names: Option<&[String]>, codes: &MissingCodes) -> Result<()> {
    let names = match names {
        Some(names) => names,
        None => &default_names(cells.shape().cols)?,
    };
    for (col, name) in names.iter().enumerate() {
        if let Some(codes) = codes.get(&folded(name)) {
            cells.replace_in_column(col, &as_numbers(codes), f64::NAN)?;
        }
    }
    Ok(())
}

fn mask_frame(frame: &mut Frame, codes: &MissingCodes) -> Result<()> {
    for col in 0..frame.columns.len() {
        let Some(codes) = codes.get(&folded(&frame.columns[col].name)) else { continue };
        let (numbers, texts) = (as_numbers(codes), HashSet::<&str>::from_iter(codes.iter().map(AsRef::as_ref)));
        let has_code = |&row: &usize| {
            numbers.contains(&frame.numbers.get(row, col))
                || frame.text(row, col).is_some_and(|text| texts.contains(text.trim()))
        };
        let rows: Vec<usize> = (0..frame.numbers.shape().rows).filter(has_code).collect();
        fill(&mut frame.numbers, &rows, col, f64::NAN)?;
        if rows.iter().any(|&row| frame.text(row, col).is_some()) {
            fill(&mut frame.texts, &rows, col, 0.0)?;
        }
    }
    Ok(())
}

fn as_numbers(codes: &[String]) -> Vec<f64> {
    codes.iter().filter_map(|code| code.parse().ok()).collect()
}

/// Sets these rows of one column. With no rows, a sparse matrix stays sparse.
fn fill(cells: &mut Matrix, rows: &[usize], col: usize, value: f64) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let cols = cells.shape().cols;
    let dense = cells.cells_mut()?;
    for row in rows {
        dense[row * cols + col] = value;
    }
    Ok(())
}
