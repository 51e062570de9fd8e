//! Chooses the sheet to read. The names of sheets may tell of a site's data, so no message has one.

use fedra_common::text::folded;
use fedra_common::{Error, Result};

use super::rows::Rows;
use super::workbook::Workbook;
use crate::header::SAMPLE_ROWS;
use crate::settings::Sheet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    Nothing,
    /// Lines of text, one below the other.
    Notes,
    Table,
}

/// The name of the sheet that is stated, or else of the only visible one with data.
pub fn choose(book: &mut Workbook, stated: Option<&Sheet>) -> Result<String> {
    let (all, visible) = (book.all_sheets(), book.visible_sheets());
    let found = match stated {
        Some(Sheet::Named(name)) => {
            all.iter().find(|own| *own == name).or_else(|| all.iter().find(|own| folded(own) == folded(name)))
        }
        Some(Sheet::Numbered(number)) => visible.get(number - 1).map(|(name, _)| name),
        None => {
            return only_with_data(book, visible.into_iter().filter_map(|(name, has_cells)| has_cells.then_some(name)));
        }
    };
    if found.is_some_and(|name| visible.contains(&(name.clone(), false))) {
        return Err(Error::invalid("`sheet` names a chart, and not a sheet of cells"));
    }
    found.cloned().ok_or_else(|| with_choices(Error::invalid("the workbook does not have the stated `sheet`"), &all))
}

fn only_with_data(book: &mut Workbook, visible: impl Iterator<Item = String>) -> Result<String> {
    let mut sheets = visible.map(|name| Ok((holds(book, &name)?, name))).collect::<Result<Vec<_>>>()?;
    let most = sheets.iter().map(|(holds, _)| *holds).max().unwrap_or(Holds::Nothing);
    let all = book.all_sheets();
    if most == Holds::Nothing && (sheets.is_empty() || sheets.len() < all.len()) {
        return Err(with_choices(Error::invalid("no visible sheet of the workbook has data"), &all));
    }
    sheets.retain(|(holds, _)| *holds == most);
    if most != Holds::Nothing && sheets.len() > 1 {
        return Err(with_choices(Error::invalid("several sheets of the workbook have data"), &all));
    }
    Ok(sheets.swap_remove(0).1)
}

fn holds(book: &mut Workbook, sheet: &str) -> Result<Holds> {
    let mut holds = Holds::Nothing;
    for (count, row) in Rows::new(book.cells(sheet)?, Vec::new()).enumerate() {
        if row?.lone_text().is_none() || count == SAMPLE_ROWS {
            return Ok(Holds::Table);
        }
        holds = Holds::Notes;
    }
    Ok(holds)
}

fn with_choices(error: Error, sheets: &[String]) -> Error {
    error
        .with_help("state `sheet`: its name in quotes, or its place among the visible sheets, counted from 1")
        .with_private(format!("the sheets are {:?}", &sheets[..sheets.len().min(50)]))
}
