//! Decides from the top of a CSV file which columns the result has, and how the rest is parsed.

use std::sync::atomic::AtomicBool;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::text::folded;
use fedra_common::{Result, Shape, ensure};

use super::fields::whole_records;
use super::layout::Layout;
use super::number::Notation;
use super::rows::{RowParser, Target, utf8};
use crate::blocks::{Blocks, Position, whole_lines};
use crate::header::Row;
use crate::settings::{DataType, Settings};
use crate::source::Projection;
use crate::typing::dates;
use crate::{Options, SourceFile, columns};

pub struct ParsePlan<'a> {
    pub file: &'a SourceFile,
    pub parser: RowParser<'a>,
    /// Whether the columns were picked by name, so that the file may have others.
    pub is_projected: bool,
    /// Where the data starts, below any title and header.
    start: Position,
    title_lines: Option<usize>,
    has_header: bool,
    has_row_near_top: bool,
    /// The number of columns in the file, apart from its margins.
    width: usize,
}

impl<'a> ParsePlan<'a> {
    pub fn new(file: &'a SourceFile, settings: &'a Settings, wanted: Projection) -> Result<Self> {
        let head = Blocks::new(file, settings.encoding, Position::START, whole_lines)?
            .next()
            .expect("even an empty file has a block")?;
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
        // A data set's schema has no types for the margins.
        let position = |col: usize| col - margins.partition_point(|&margin| margin < col);
        let stated = |col: usize| settings.stated_type(&all_names[col], position(col));
        let notation = layout.notation(&all_names, |col| stated(col).is_some_and(ColumnType::holds_text), settings);

        let mut codes = vec![&[][..]; width];
        for (name, &pick) in names.iter().zip(&picks) {
            codes[pick] = settings.missing_codes.get(&folded(name)).map_or(&[], Vec::as_slice);
        }
        let mut parser = RowParser {
            settings,
            names,
            codes,
            missing_numbers: settings.missing_numbers_in(""),
            separator: layout.separator,
            notation: notation.unwrap_or(Notation::POINT),
            knows_notation: notation.is_some(),
            targets: vec![if wanted.is_some() { Target::Ignored } else { Target::Margin }; width],
            misfits: (0..width).map(|_| AtomicBool::new(false)).collect(),
            cols: picks.len(),
        };
        let is_frame = settings.data_type == Some(DataType::Frame);
        if let Some(schema) =
            settings.schema.as_ref().filter(|_| layout.width > 0 && (is_frame || settings.is_data_set))
        {
            let columns = if settings.is_data_set { width - margins.len() } else { width };
            ensure!(schema.len() == columns, "the schema does not have one type for each column of the file");
        }
        for (col, &pick) in picks.iter().enumerate() {
            parser.targets[pick] = if settings.is_data_set {
                data_set_target(&parser, &layout, pick, col, stated(pick))
            } else if is_frame {
                let kind = settings.schema.as_ref().and_then(|schema| schema.get(pick));
                Target::Frame(col, kind.copied().unwrap_or(ColumnType::String))
            } else {
                Target::Matrix(col)
            };
        }
        Ok(Self {
            file,
            parser,
            start: layout.start,
            title_lines: layout.title_lines,
            has_row_near_top: layout.width > 0,
            width: width - margins.len(),
            has_header: layout.header.is_some(),
            is_projected: wanted.is_some(),
        })
    }

    /// The layout as options. The decimal mark is among them only if it was stated or some cell shows it.
    pub fn layout(&self) -> Options {
        let RowParser { separator, notation, knows_notation, .. } = self.parser;
        let mark = |byte: u8| char::from(byte).to_string().into();
        let mut options =
            Options::from_iter([("header".into(), self.has_header.into()), ("sep".into(), mark(separator))]);
        options.extend(knows_notation.then(|| ("dec".into(), mark(notation.decimal_mark))));
        options.extend(self.title_lines.map(|lines| ("skip".into(), lines.into())));
        options
    }

    /// The data in blocks of whole lines. A block may end inside a quoted field.
    pub fn line_blocks(&self) -> Result<Blocks<'a>> {
        Blocks::new(self.file, self.parser.settings.encoding, self.start, whole_lines)
    }

    /// The data in blocks of whole records, which can be parsed independently.
    pub fn record_blocks(&self) -> Result<Blocks<'a>> {
        let separator = self.parser.separator;
        Blocks::new(self.file, self.parser.settings.encoding, self.start, move |text| whole_records(text, separator))
    }

    /// The shape of the result, if the number of rows that were found agrees with the top of the file and the settings.
    pub fn confirm_shape(&self, rows: usize) -> Result<Shape> {
        ensure!(self.has_row_near_top || rows == 0, "there is no whole row near the top of the file");
        Ok(Shape::new(self.parser.settings.confirm_size(Shape::new(rows, self.width))?.rows, self.parser.cols))
    }

    /// The names of a matrix's columns. It has none unless they come from the header or the caller.
    pub fn matrix_names(&self) -> Option<Vec<String>> {
        (self.has_header || self.is_projected).then(|| self.parser.names.clone())
    }

    /// The result's columns, unless it is a matrix.
    pub fn frame_columns(&self) -> Option<Vec<Column>> {
        let RowParser { settings, targets, names, .. } = &self.parser;
        let is_in_matrix = |target: &Target| matches!(target, Target::Matrix(_) | Target::Ignored | Target::Margin);
        if settings.data_type != Some(DataType::Frame) && targets.iter().all(is_in_matrix) {
            return None;
        }
        let mut columns =
            Vec::from_iter(names.iter().map(|name| Column { name: name.clone(), kind: ColumnType::String }));
        for target in targets {
            match *target {
                Target::Frame(col, kind) => columns[col].kind = kind,
                Target::Dates(col) => columns[col].kind = ColumnType::Date,
                _ => {}
            }
        }
        Some(columns)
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
        let chosen = columns::pick(&offered, wanted).map_err(|error| match &layout.header {
            // The name may be there, in bytes that could not be read.
            Some(header) if let Some(cause) = header.fields.iter().find_map(|it| utf8(it.bytes).err()) => {
                cause.within(format_args!("{}, or the header cannot be read", error.message))
            }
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

/// How the column `pick` of a named data set's file is parsed into the column `col` of the result. The reader gives it
/// its type afterwards, so the first rows decide only whether it is worth trying to do without its texts.
fn data_set_target(parser: &RowParser, layout: &Layout, pick: usize, col: usize, stated: Option<ColumnType>) -> Target {
    let settings = parser.settings;
    let texts = Target::Frame(col, ColumnType::String);
    // The parts of a folder may have their columns in other positions than the result.
    let is_wanted_as_text =
        if settings.is_part { !settings.text_columns.is_empty() } else { settings.text_columns.contains(&col) };
    let cells = layout.sample.iter().map(|record| record.text(pick));
    let mut cells = cells.filter(|text| !text.is_empty() && !parser.is_missing(text, pick)).peekable();
    match stated {
        Some(ColumnType::Text) => Target::Frame(col, ColumnType::Text),
        Some(ColumnType::Category | ColumnType::Duration) => texts,
        None if is_wanted_as_text => texts,
        // Each part of a folder must give a column one type, which only texts can be sure of.
        _ if cells.peek().is_some() && !settings.is_part && cells.clone().all(|it| dates::year_first(it).is_some()) => {
            Target::Dates(col)
        }
        _ if settings.data_type == Some(DataType::Frame) => {
            if cells.all(|text| parser.plain_number(text).is_some()) {
                Target::Numbers(col)
            } else {
                texts
            }
        }
        _ if cells.any(dates::is_date_or_duration) => texts,
        _ => Target::Matrix(col),
    }
}
