//! CSV and TSV files.

mod fields;
mod layout;
mod number;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod write;

use std::fs::File;
use std::sync::Arc;

use layout::Layout;
use rows::{RowParser, Target};
pub use write::{write_frame, write_matrix};

use super::input::{Blocks, utf8, whole_lines};
use super::settings::{DataType, Settings};
use super::{Contents, columns, confirm_size};
use crate::frame::{Column, ColumnType, Frame};
use crate::{Dense, Matrix, Result, Shape, bail, ensure};

pub fn read(file: &File, name: &str, settings: &Settings, wanted: Option<&[String]>) -> Result<Contents> {
    let head = Blocks::new(file, whole_lines)?.next().expect("even an empty file has a block")?;
    let layout = Layout::find(&head.text, name, settings, wanted)?;
    // An empty file has the stated columns, so that it can be stacked on others.
    let width = match layout.width {
        0 => wanted.map(<[_]>::len).or(settings.cols).or(settings.schema.as_ref().map(Vec::len)).unwrap_or(0),
        width => width,
    };
    columns::check_width(width)?;
    let margins = layout.margins(settings, wanted)?;
    let (picks, names) = pick_columns(&layout, width, wanted, &margins)?;
    let kinds = (settings.data_type == Some(DataType::Frame)).then(|| column_types(settings, width)).transpose()?;

    let unpicked = if wanted.is_some() { Target::Ignored } else { Target::Margin };
    let mut targets = vec![unpicked; width];
    for (col, &pick) in picks.iter().enumerate() {
        targets[pick] = kinds.as_ref().map_or(Target::Matrix(col), |kinds| Target::Frame(col, kinds[pick]));
    }
    let notation = layout.notation(&picks, settings)?;
    let mut marks = vec![&[][..]; width];
    for (name, &pick) in names.iter().zip(&picks) {
        marks[pick] = settings.column_marks.get(&columns::folded(name)).map_or(&[], Vec::as_slice);
    }
    let parser = RowParser { settings, marks, separator: layout.separator, notation, targets, cols: picks.len() };
    let table = table::read(file, layout.start, &parser, kinds.is_some())?;
    ensure!(layout.width > 0 || table.rows == 0, "there is no whole row near the top of the file");

    let shape = Shape::new(confirm_size(Shape::new(table.rows, width - margins.len()), settings)?.rows, picks.len());
    let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
    let numbers = matrix(table.numbers)?;
    let Some(kinds) = kinds else {
        return Ok(Contents::Matrix {
            cells: numbers,
            names: (layout.header.is_some() || wanted.is_some()).then_some(names),
        });
    };
    let columns = names.into_iter().zip(picks).map(|(name, pick)| Column { name, kind: kinds[pick] }).collect();
    Ok(Contents::Frame(Frame { columns, numbers, texts: matrix(table.texts)?, dictionary: Arc::new(table.dictionary) }))
}

/// The positions in the file, and the names, of the result's columns.
fn pick_columns(
    layout: &Layout,
    width: usize,
    wanted: Option<&[String]>,
    margins: &[usize],
) -> Result<(Vec<usize>, Vec<String>)> {
    let names = match (&layout.header, wanted) {
        (Some(header), _) => {
            header.fields.iter().map(|field| field.unescape(&String::from_utf8_lossy(field.bytes)).into()).collect()
        }
        (None, Some(wanted)) if layout.width == 0 => wanted.to_vec(),
        (None, _) => columns::default_names(width)?,
    };
    let picks = match wanted {
        Some(wanted) => columns::pick(&names, wanted).map_err(|error| match layout.header {
            Some(_) => error.with_help("check the name; if the names are not in the first row, state `skip`"),
            None => error.with_help("the file has no header, so its columns are C1, C2 and so on"),
        })?,
        None => (0..width).filter(|col| margins.binary_search(col).is_err()).collect(),
    };
    if let Some(header) = &layout.header {
        picks.iter().try_for_each(|&pick| utf8(header.fields[pick].bytes).map(drop))?;
    }
    let names = picks.iter().map(|&pick| names[pick].clone()).collect();
    Ok((picks, names))
}

fn column_types(settings: &Settings, width: usize) -> Result<Vec<ColumnType>> {
    match settings.schema.as_deref() {
        None => Ok(vec![ColumnType::String; width]),
        Some(schema) if schema.len() == width => Ok(schema.to_vec()),
        Some(_) => bail!("the schema does not have one type for each column of the file"),
    }
}
