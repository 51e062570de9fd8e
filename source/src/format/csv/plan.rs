//! Decides from the top of a CSV file which columns the result has, and how the rest is parsed.

use fedra_common::data::frame::ColumnType;
use fedra_common::text::folded;
use fedra_common::{Result, Shape, bail, ensure};
use fedra_disk::utf8;

use super::fields::whole_records;
use super::layout::Layout;
use super::number::Notation;
use super::rows::{RowParser, Target};
use crate::blocks::{Blocks, Position, whole_lines};
use crate::settings::{DataType, Settings};
use crate::source::Projection;
use crate::{SourceFile, columns};

pub struct ParsePlan<'a> {
    pub file: &'a SourceFile,
    pub parser: RowParser<'a>,
    /// The names of the result's columns.
    pub names: Vec<String>,
    /// The types of the result's columns, if it is a frame.
    pub kinds: Option<Vec<ColumnType>>,
    /// Whether the columns were picked by name, so that the file may have others.
    pub is_projected: bool,
    /// Where the data starts, below any title and header.
    start: Position,
    has_header: bool,
    has_row_near_top: bool,
    /// The number of columns in the file, apart from its margins.
    width: usize,
}

impl<'a> ParsePlan<'a> {
    pub fn new(file: &'a SourceFile, settings: &'a Settings, wanted: Projection) -> Result<Self> {
        let head =
            Blocks::new(&file.handle, Position::START, whole_lines)?.next().expect("even an empty file has a block")?;
        let mut layout = Layout::find(&head.text, &file.name, settings)?;
        // A file's only line may be a record. Unless the steward vouches for it, no name is looked up there.
        let is_header_confirmed = settings.header.is_some() || !settings.declared_columns.is_empty();
        if wanted.is_some() && layout.sample.is_empty() && !is_header_confirmed {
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
            layout.require_unambiguous_numbers(&picks)?;
        }
        // Semicolons come from countries where a point marks thousands.
        let point_is_unclear = notation.is_none() && layout.separator == b';';
        let mut codes = vec![&[][..]; width];
        for (name, &pick) in names.iter().zip(&picks) {
            codes[pick] = settings.missing_codes.get(&folded(name)).map_or(&[], Vec::as_slice);
        }
        let parser = RowParser {
            settings,
            codes,
            missing_numbers: settings.missing_numbers_in(""),
            separator: layout.separator,
            notation: notation.unwrap_or(Notation::POINT),
            point_is_unclear,
            targets,
            cols: picks.len(),
        };
        Ok(Self {
            file,
            parser,
            start: layout.start,
            has_row_near_top: layout.width > 0,
            width: width - margins.len(),
            names,
            has_header: layout.header.is_some(),
            is_projected: wanted.is_some(),
            kinds: kinds.map(|kinds| picks.iter().map(|&pick| kinds[pick]).collect()),
        })
    }

    /// The data in blocks of whole lines. A block may end inside a quoted field.
    pub fn line_blocks(&self) -> Result<Blocks<'a>> {
        Blocks::new(&self.file.handle, self.start, whole_lines)
    }

    /// The data in blocks of whole records, which can be parsed independently.
    pub fn record_blocks(&self) -> Result<Blocks<'a>> {
        let separator = self.parser.separator;
        Blocks::new(&self.file.handle, self.start, move |text| whole_records(text, separator))
    }

    /// The shape of the result, if the number of rows that were found agrees with the top of the file and the settings.
    pub fn confirm_shape(&self, rows: usize) -> Result<Shape> {
        ensure!(self.has_row_near_top || rows == 0, "there is no whole row near the top of the file");
        Ok(Shape::new(self.parser.settings.confirm_size(Shape::new(rows, self.width))?.rows, self.parser.cols))
    }

    /// The names of a matrix's columns. It has none unless they come from the header or the caller.
    pub fn matrix_names(&self) -> Option<Vec<String>> {
        (self.has_header || self.is_projected).then(|| self.names.clone())
    }
}

/// The name of each column of the file. An empty file has whichever are wanted.
fn column_names(layout: &Layout, width: usize, wanted: Projection) -> Result<Vec<String>> {
    Ok(match (&layout.header, wanted) {
        (Some(header), _) => {
            header.fields.iter().map(|field| field.unescape(&String::from_utf8_lossy(field.bytes)).into()).collect()
        }
        (None, Some(wanted)) if layout.width == 0 => wanted.to_vec(),
        (None, _) => columns::default_names(width)?,
    })
}

/// The positions in the file of the result's columns.
fn pick_columns(layout: &Layout, names: &[String], wanted: Projection, margins: &[usize]) -> Result<Vec<usize>> {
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
        for &pick in &picks {
            utf8(header.fields[pick].bytes)?;
        }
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
