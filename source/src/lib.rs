//! Reading and writing files. `docs/reference/files.md` describes the formats and their options.
//!
//! The readers take open files, since a worker must control what is opened. Their errors
//! name a cause and no path; the line and its text go in [`Error::private`].

mod binary;
mod columns;
mod coordinate;
mod csv;
mod federated;
mod input;
mod libsvm;
mod output;
mod parquet;
mod read_options;
mod settings;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use federated::{FederatedPart, is_federated, read_federated};
pub use fedra_common::protocol::udf::Options;
pub use output::{write, write_within};
pub use read_options::ReadOptions;
use settings::{DataType, Format, Settings};

use fedra_common::data::compressed::{CompressionMode, Stored};
use fedra_common::data::frame::Frame;
use fedra_common::{Error, Matrix, Result, Shape, bail};

#[derive(Clone, Debug)]
pub enum Contents {
    Matrix { cells: Matrix, names: Option<Vec<String>> },
    Frame(Frame),
    Scalar { text: String, value_type: String },
}

impl Contents {
    /// The cells of a matrix, or the numbers of a frame.
    fn numbers(&self) -> Option<&Matrix> {
        match self {
            Self::Matrix { cells, .. } => Some(cells),
            Self::Frame(frame) => Some(&frame.numbers),
            Self::Scalar { .. } => None,
        }
    }
}

/// DML's `read`. `mtd` is the text of the `.mtd` file, if there is one. `name` serves only for its extension.
pub fn read(file: File, name: &str, mtd: Option<&str>, arguments: &Options) -> Result<Contents> {
    read_with(file, name, &Settings::new(mtd, arguments)?, None)
}

/// Reads a site's named data set. Unlike [`read`], it finds the header, separator and decimal mark unless they are
/// stated, and an empty cell, `NA`, `NaN` and `?` are missing, never 0.
///
/// `columns` picks columns by name, ignoring case and outer spaces, in the order given. The others are not parsed.
pub fn read_data_set(
    file: File,
    name: &str,
    mtd: Option<&str>,
    as_frame: bool,
    columns: Option<&[String]>,
) -> Result<Contents> {
    read_with(file, name, &Settings::new(mtd, &Options::new())?.for_data_set(as_frame), columns)
}

/// A matrix that was compressed as it was read, and its column names.
pub type Compressed = (Stored, Option<Vec<String>>);

/// As [`read`], without the dense matrix ever existing. `None` if the wish is better met by a plain matrix, or the
/// file is not a matrix in CSV.
pub fn compress(file: File, name: &str, mtd: Option<&str>, mode: CompressionMode) -> Result<Option<Compressed>> {
    compress_with(&file, name, &Settings::new(mtd, &Options::new())?, None, mode)
}

fn compress_with(
    file: &File,
    name: &str,
    settings: &Settings,
    wanted: Option<&[String]>,
    mode: CompressionMode,
) -> Result<Option<Compressed>> {
    match (choose_format(file, name, settings)?, settings.data_type) {
        (Format::Csv, None | Some(DataType::Matrix)) => csv::compress(file, name, settings, wanted, mode),
        _ => Ok(None),
    }
}

/// Opens a file of the caller's own, and reads the `.mtd` file beside it, if there is one.
pub fn open(path: &Path) -> Result<(File, Option<String>)> {
    let mtd = path.with_added_extension("mtd");
    Ok((input::open(path)?, mtd.exists().then(|| read_mtd(input::open(&mtd)?)).transpose()?))
}

pub fn read_mtd(file: File) -> Result<String> {
    input::read_small(&file).map_err(|error| error.within("the .mtd file"))
}

fn read_with(file: File, name: &str, settings: &Settings, wanted: Option<&[String]>) -> Result<Contents> {
    let mut contents = decode(file, name, settings, wanted)?;
    if let Contents::Frame(frame) = &mut contents {
        frame.number_booleans()?;
    }
    Ok(contents)
}

fn decode(file: File, name: &str, settings: &Settings, wanted: Option<&[String]>) -> Result<Contents> {
    let format = choose_format(&file, name, settings)?;
    if settings.data_type == Some(DataType::Scalar) {
        return read_scalar(&file, settings);
    }
    let unnamed = |cells| Contents::Matrix { cells, names: None };
    let whole = match format {
        // These two pick columns as they read.
        Format::Csv => return columns::convert(csv::read(&file, name, settings, wanted)?, settings),
        Format::Parquet => return columns::convert(parquet::read(file, settings, wanted)?, settings),
        Format::Text => unnamed(coordinate::read_text(&file, settings)?),
        Format::MatrixMarket => unnamed(coordinate::read_market(&file, settings)?),
        Format::Libsvm => unnamed(libsvm::read(&file, settings)?),
        Format::Binary => binary::read(&file, settings)?,
        Format::Federated => bail!("the file lists the parts of federated data, and holds no data itself"),
    };
    columns::convert(columns::select(whole, wanted)?, settings)
}

/// The names that a file gives its columns. Only a binary file is read whole for them.
fn column_names_with(file: File, name: &str, settings: &Settings) -> Result<Vec<String>> {
    Ok(match choose_format(&file, name, settings)? {
        Format::Csv => csv::column_names_of(&file, name, settings)?.unwrap_or_default(),
        Format::Parquet => parquet::column_names_of(file)?,
        Format::Binary => match binary::read(&file, settings)? {
            Contents::Matrix { names, .. } => names.unwrap_or_default(),
            Contents::Frame(frame) => frame.columns.into_iter().map(|column| column.name).collect(),
            Contents::Scalar { .. } => Vec::new(),
        },
        Format::Text | Format::MatrixMarket | Format::Libsvm | Format::Federated => Vec::new(),
    })
}

/// What is stated, else what the first bytes or the extension tell, else the default.
fn choose_format(file: &File, name: &str, settings: &Settings) -> Result<Format> {
    let mut start = Vec::new();
    input::rewound(file)?.take(16).read_to_end(&mut start).map_err(input::unreadable)?;
    // The byte after `SEQ` and `PAR1` tells them from the first name in a CSV header.
    if start.starts_with(b"SEQ\x06") {
        return Err(Error::invalid("the file is in SystemDS's own binary format, which fedra does not read").with_help(
            r#"convert it with SystemDS: write(read("old"), "new.csv", format="csv"), or format="mm" if it is sparse"#,
        ));
    }
    let mut text = Vec::new();
    input::decoded(file)?.take(16).read_to_end(&mut text).map_err(input::unreadable)?;
    let magics = [
        (&start, binary::MAGIC, Format::Binary),
        (&start, b"PAR1\x15", Format::Parquet),
        (&text, b"%%MatrixMarket", Format::MatrixMarket),
    ];
    let by_magic = magics.into_iter().find(|(start, magic, _)| start.starts_with(magic)).map(|(.., format)| format);
    let default = if settings.is_as_saved() { Format::Csv } else { Format::Text };
    Ok(settings.format.or(by_magic).or(Format::of_extension(Path::new(name))).unwrap_or(default))
}

fn read_scalar(file: &File, settings: &Settings) -> Result<Contents> {
    let value_type = settings.value_type.clone().unwrap_or_else(|| "double".into());
    let text = input::read_small(file)?;
    let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
    Ok(Contents::Scalar { text: if value_type == "string" { line } else { line.trim() }.into(), value_type })
}

/// The size of a table that was found to have the shape `found`, if that is what the settings state.
fn confirm_size(found: Shape, settings: &Settings) -> Result<Shape> {
    let stated = Shape::new(settings.rows.unwrap_or(found.rows), settings.cols.unwrap_or(found.cols));
    // A file with no cells cannot always show its other dimension.
    if stated == found || (found == Shape::default() && stated.cells() == 0) {
        return stated.checked();
    }
    let what = if stated.cols == found.cols { "rows" } else { "columns" };
    Err(Error::invalid(format!("the file does not have the stated number of {what}"))
        .with_help("correct `rows` and `cols`, or check that the file is complete and `header` and `sep` are right")
        .with_private(format!("stated {stated}, found {found}")))
}
