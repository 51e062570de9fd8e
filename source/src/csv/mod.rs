//! CSV and TSV files.

mod compress;
mod fields;
mod header;
mod layout;
mod number;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod totals;
mod write;

use std::fs::File;
use std::sync::Arc;

pub use compress::compress;
use layout::Layout;
use number::Notation;
use rows::{RowParser, Target};
pub use write::{write_frame, write_matrix};

use super::input::{Blocks, utf8, whole_lines};
use super::settings::{DataType, Settings};
use super::{Contents, columns, confirm_size};
use fedra_common::data::frame::{Column, ColumnType, Frame};
use fedra_common::text::folded;
use fedra_common::{Dense, Matrix, Result, Shape, bail, ensure};

pub fn read(file: &File, name: &str, settings: &Settings, wanted: Option<&[String]>) -> Result<Contents> {
    let outline = Outline::find(file, name, settings, wanted)?;
    let table = table::read(file, outline.start, &outline.parser, outline.kinds.is_some())?;
    let shape = outline.shape(table.rows)?;
    let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
    let numbers = matrix(table.numbers)?;
    totals::require_none(file, name, settings, wanted.is_some(), shape, |rows| Ok(numbers.slice_rows(rows)))?;
    let Some(kinds) = outline.kinds else {
        return Ok(Contents::Matrix { cells: numbers, names: outline.matrix_names() });
    };
    let columns = outline.names.into_iter().zip(kinds).map(|(name, kind)| Column { name, kind }).collect();
    Ok(Contents::Frame(Frame { columns, numbers, texts: matrix(table.texts)?, dictionary: Arc::new(table.dictionary) }))
}

/// The names in the file's header, if it has one.
pub fn column_names_of(file: &File, name: &str, settings: &Settings) -> Result<Option<Vec<String>>> {
    Ok(Outline::find(file, name, settings, None)?.matrix_names())
}

/// What the top of a file says about the result, and about how to parse the rest.
struct Outline<'a> {
    parser: RowParser<'a>,
    /// The byte and the line at which the data starts.
    start: (usize, usize),
    has_row_near_top: bool,
    /// The file's columns, apart from its margins.
    width: usize,
    names: Vec<String>,
    /// Whether the names come from the file or the caller.
    is_named: bool,
    /// For a frame.
    kinds: Option<Vec<ColumnType>>,
}

impl<'a> Outline<'a> {
    fn find(file: &File, name: &str, settings: &'a Settings, wanted: Option<&[String]>) -> Result<Self> {
        let head = Blocks::new(file, whole_lines)?.next().expect("even an empty file has a block")?;
        let mut layout = Layout::find(&head.text, name, settings)?;
        // A file's only line may be a record. Unless the steward vouches for it, no name is looked up there.
        let is_vouched_for = settings.header.is_some() || !settings.declared_columns.is_empty();
        if wanted.is_some() && layout.sample.is_empty() && !is_vouched_for {
            (layout.header, layout.width) = (None, 0);
        }
        // An empty file has the stated columns, so that it can be stacked on others.
        let width = match layout.width {
            0 => wanted.map(<[_]>::len).or(settings.cols).or(settings.schema.as_ref().map(Vec::len)).unwrap_or(0),
            width => width,
        };
        columns::check_width(width)?;
        let margins = layout.margins(settings)?;
        let all_names = column_names(&layout, width, wanted)?;
        let picks = pick_columns(&layout, &all_names, wanted, &margins)?;
        let names: Vec<String> = picks.iter().map(|&pick| all_names[pick].clone()).collect();
        let kinds = (settings.data_type == Some(DataType::Frame)).then(|| column_types(settings, width)).transpose()?;

        let unpicked = if wanted.is_some() { Target::Ignored } else { Target::Margin };
        let mut targets = vec![unpicked; width];
        for (col, &pick) in picks.iter().enumerate() {
            targets[pick] = kinds.as_ref().map_or(Target::Matrix(col), |kinds| Target::Frame(col, kinds[pick]));
        }
        let notation = layout.notation(&all_names, settings);
        if notation.is_none() {
            layout.require_no_marks(&picks)?;
        }
        // Semicolons come from countries where a point marks thousands.
        let point_is_unclear = notation.is_none() && layout.separator == b';';
        let mut marks = vec![&[][..]; width];
        for (name, &pick) in names.iter().zip(&picks) {
            marks[pick] = settings.column_marks.get(&folded(name)).map_or(&[], Vec::as_slice);
        }
        let parser = RowParser {
            settings,
            marks,
            missing_numbers: settings.missing_numbers_in(""),
            separator: layout.separator,
            notation: notation.unwrap_or(Notation::POINT),
            point_is_unclear,
            targets,
            cols: picks.len(),
        };
        Ok(Self {
            parser,
            start: layout.start,
            has_row_near_top: layout.width > 0,
            width: width - margins.len(),
            names,
            is_named: layout.header.is_some() || wanted.is_some(),
            kinds: kinds.map(|kinds| picks.iter().map(|&pick| kinds[pick]).collect()),
        })
    }

    /// The shape of the result, if the number of rows found agrees with all else.
    fn shape(&self, rows: usize) -> Result<Shape> {
        ensure!(self.has_row_near_top || rows == 0, "there is no whole row near the top of the file");
        Ok(Shape::new(confirm_size(Shape::new(rows, self.width), self.parser.settings)?.rows, self.parser.cols))
    }

    fn matrix_names(self) -> Option<Vec<String>> {
        self.is_named.then_some(self.names)
    }
}

/// The name of each column of the file. An empty file has whichever are wanted.
fn column_names(layout: &Layout, width: usize, wanted: Option<&[String]>) -> Result<Vec<String>> {
    Ok(match (&layout.header, wanted) {
        (Some(header), _) => {
            header.fields.iter().map(|field| field.unescape(&String::from_utf8_lossy(field.bytes)).into()).collect()
        }
        (None, Some(wanted)) if layout.width == 0 => wanted.to_vec(),
        (None, _) => columns::default_names(width)?,
    })
}

/// The positions in the file of the result's columns.
fn pick_columns(layout: &Layout, names: &[String], wanted: Option<&[String]>, margins: &[usize]) -> Result<Vec<usize>> {
    let mut picks: Vec<usize> = (0..names.len()).filter(|col| margins.binary_search(col).is_err()).collect();
    if let Some(wanted) = wanted {
        let offered: Vec<&String> = picks.iter().map(|&col| &names[col]).collect();
        let chosen = columns::pick(&offered, wanted).map_err(|error| match layout.header {
            Some(_) => error.with_help("check the name; if the names are not in the first row, state `skip`"),
            None => error.with_help(
                "the file is read with no header, so its columns are C1, C2 and so on; if it has one, state `header`",
            ),
        })?;
        picks = chosen.into_iter().map(|at| picks[at]).collect();
    }
    if let Some(header) = &layout.header {
        picks.iter().try_for_each(|&pick| utf8(header.fields[pick].bytes).map(drop))?;
    }
    Ok(picks)
}

fn column_types(settings: &Settings, width: usize) -> Result<Vec<ColumnType>> {
    match settings.schema.as_deref() {
        None => Ok(vec![ColumnType::String; width]),
        Some(schema) if schema.len() == width => Ok(schema.to_vec()),
        Some(_) => bail!("the schema does not have one type for each column of the file"),
    }
}
