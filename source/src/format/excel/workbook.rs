//! Opens a workbook of any kind, by its contents and not its name, and gives the cells of its sheets.

use std::fs::File;
use std::io::{BufReader, Read};
use std::iter;

use calamine::{
    Data, DataRef, Dimensions, Ods, OdsError, Range, Reader, SheetType, SheetVisible, Sheets, Xls, XlsError, Xlsb,
    Xlsx, XlsxError, XlsxFormulaMetadata,
};
use fedra_common::{Error, Result, ensure};
use fedra_disk::{rewound, unreadable};

use super::archive::{self, Signs};
use super::cell::{Cell, Content, summarises_column};
use super::{damaged, ods};

/// The start of the container that `.xls` files, and encrypted workbooks of the later kinds, are in.
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0";

pub type Cells<'a> = Box<dyn Iterator<Item = Result<Cell>> + 'a>;

pub struct Workbook<'a> {
    file: &'a File,
    sheets: Sheets<BufReader<&'a File>>,
    signs: Signs,
}

impl<'a> Workbook<'a> {
    pub fn open(file: &'a File) -> Result<Self> {
        let mut start = Vec::new();
        rewound(file)?.take(4).read_to_end(&mut start).map_err(unreadable)?;
        let bytes = || rewound(file).map(BufReader::new);
        if start == COMPOUND_FILE {
            if let Err(XlsxError::Password) = Xlsx::new(bytes()?) {
                return Err(protected());
            }
            let book =
                Xls::new(bytes()?).map_err(|it| if let XlsError::Password = it { protected() } else { damaged(it) });
            return Ok(Self { file, sheets: Sheets::Xls(book?), signs: Signs::default() });
        }
        ensure!(!start.is_empty(), "the file is empty, and so is not a workbook");
        if !start.starts_with(b"PK") {
            return Err(Error::invalid("the file is not a workbook").with_help(
                "some programs give this ending to text or to a web page: state format=\"csv\" for text, or open it in \
                 a spreadsheet program and save it as .xlsx",
            ));
        }
        let mut archive = archive::open(file)?;
        let signs = archive::verify(&mut archive)?;
        let has = |name| archive.index_for_name(name).is_some();
        let sheets = if has("mimetype") {
            let book =
                Ods::new(bytes()?).map_err(|it| if let OdsError::Password = it { protected() } else { damaged(it) });
            Sheets::Ods(book?)
        } else if has("xl/workbook.bin") {
            Sheets::Xlsb(Xlsb::new(bytes()?).map_err(damaged)?)
        } else if has("[Content_Types].xml") || has("xl/workbook.xml") {
            Sheets::Xlsx(Xlsx::new(bytes()?).map_err(damaged)?)
        } else {
            return Err(Error::invalid("the file is a zip archive, and not a workbook").with_help("unpack it"));
        };
        Ok(Self { file, sheets, signs })
    }

    pub fn all_sheets(&self) -> Vec<String> {
        self.sheets.sheet_names()
    }

    /// The names of the sheets that have a tab, each with whether it is one of cells, and not a chart.
    pub fn visible_sheets(&self) -> Vec<(String, bool)> {
        let visible = self.sheets.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
        visible.map(|sheet| (sheet.name.clone(), sheet.typ == SheetType::WorkSheet)).collect()
    }

    pub fn merged_cells(&mut self, sheet: &str) -> Result<Vec<Dimensions>> {
        match &mut self.sheets {
            Sheets::Xls(book) => book.merge_cells_by_sheet_name(sheet).map_err(damaged),
            Sheets::Xlsb(book) => book.merge_cells_by_sheet_name(sheet).map_err(damaged),
            _ if !self.signs.merged_cells => Ok(Vec::new()),
            Sheets::Xlsx(book) => book.merge_cells_by_sheet_name(sheet).map_err(damaged),
            Sheets::Ods(_) => ods::merged_cells(self.file, sheet),
        }
    }

    /// The cells of a sheet that are not empty, row by row.
    pub fn cells(&mut self, sheet: &str) -> Result<Cells<'_>> {
        match &mut self.sheets {
            Sheets::Xlsx(book) => {
                let has_placeholders =
                    self.signs.awaits_calculation && self.signs.formulas && are_all_formulas_zero(book, sheet)?;
                let mut reader = book.worksheet_cells_reader(sheet).map_err(damaged)?;
                let records = iter::from_fn(move || reader.next_cell_with_formula_metadata().transpose());
                Ok(filled(records.map(move |record| {
                    let record = record.map_err(damaged)?;
                    let formula = record.formula.as_ref().map(formula_text);
                    let is_uncalculated = formula.is_some() && (has_placeholders || record.value == DataRef::Empty);
                    Ok(cell(record.pos, record.value.into(), formula, is_uncalculated))
                })))
            }
            Sheets::Xlsb(book) => {
                let mut reader = book.worksheet_cells_reader(sheet).map_err(damaged)?;
                Ok(filled(iter::from_fn(move || reader.next_cell().transpose()).map(|record| {
                    let record = record.map_err(damaged)?;
                    Ok(cell(record.get_position(), record.get_value().clone().into(), None, false))
                })))
            }
            book => {
                let values = book.worksheet_range(sheet).map_err(damaged)?;
                Ok(cells_of_ranges(values, book.worksheet_formula(sheet).map_err(damaged)?))
            }
        }
    }
}

fn protected() -> Error {
    Error::invalid("the workbook is protected by a password")
        .with_help("save a copy without the password, in a folder that only the site can read")
}

fn cell((row, col): (u32, u32), data: Data, formula: Option<&str>, is_uncalculated: bool) -> Option<Cell> {
    let (row, col) = (row as usize, col as usize);
    let content = if is_uncalculated { Content::Uncalculated } else { Content::of(data)? };
    Some(Cell { row, col, content, is_summary: formula.is_some_and(|formula| summarises_column(formula, col)) })
}

fn filled<'a>(cells: impl Iterator<Item = Result<Option<Cell>>> + 'a) -> Cells<'a> {
    Box::new(cells.fuse().filter_map(Result::transpose))
}

/// The text of a formula. It is empty in a cell that shares the formula of another.
fn formula_text(formula: &XlsxFormulaMetadata) -> &str {
    match formula {
        XlsxFormulaMetadata::Normal { formula } | XlsxFormulaMetadata::Shared { formula, .. } => formula,
        _ => "",
    }
}

/// Whether no formula has a value but 0, which XlsxWriter saves in place of the one that it does not know.
fn are_all_formulas_zero(book: &mut Xlsx<BufReader<&File>>, sheet: &str) -> Result<bool> {
    let mut reader = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    while let Some(record) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
        let is_zero = match record.value {
            DataRef::Float(number) => number == 0.0,
            DataRef::DateTime(serial) => serial.as_f64() == 0.0,
            other => other == DataRef::Empty,
        };
        if record.formula.is_some() && !is_zero {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The cells of a sheet that calamine reads whole. In these kinds a formula with no value looks like one that gives an
/// empty text, so formulas count as not calculated if none has a value.
fn cells_of_ranges(values: Range<Data>, formulas: Range<String>) -> Cells<'static> {
    let corners = [values.start(), values.end(), formulas.start(), formulas.end()];
    let span = |of: fn(&(u32, u32)) -> u32| {
        let places = || corners.iter().flatten().map(of);
        places().min().unwrap_or(0)..=places().max().unwrap_or(0)
    };
    let (rows, cols) = (span(|corner| corner.0), span(|corner| corner.1));
    let (top, left) = formulas.start().unwrap_or_default();
    let are_uncalculated = formulas.used_cells().all(|(row, col, _)| {
        values.get_value((top + row as u32, left + col as u32)).cloned().and_then(Content::of).is_none()
    });
    filled(rows.flat_map(move |row| cols.clone().map(move |col| (row, col))).map(move |place| {
        let formula = formulas.get_value(place).map(String::as_str).filter(|formula| !formula.is_empty());
        let data = values.get_value(place).cloned().unwrap_or_default();
        Ok(cell(place, data, formula, are_uncalculated && formula.is_some()))
    }))
}
