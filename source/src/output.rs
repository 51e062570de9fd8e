//! Writing a file and its `.mtd`, so that a reader sees the old one or the new one and never a part. Both are on
//! the disk when the write returns.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serializer;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::settings::{Format, Settings};
use super::{Contents, Options, binary, columns, coordinate, csv, libsvm, parquet};
use fedra_common::{Error, Result, bail, ensure};
use fedra_disk::durable;

pub type Output<'a> = BufWriter<Capped<'a>>;

/// A file that takes only so many bytes.
pub struct Capped<'a> {
    file: &'a File,
    room: &'a mut Option<u64>,
}

impl Write for Capped<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        *self.room = self.room.and_then(|room| room.checked_sub(bytes.len() as u64));
        self.room.ok_or(io::ErrorKind::QuotaExceeded)?;
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

pub fn unwritable(cause: io::Error) -> Error {
    // The cause's own text may hold a path.
    Error::invalid(format!("cannot write the file: {}", cause.kind())).with_private(cause.to_string())
}

/// DML's `write`. Makes missing parent folders.
pub fn write(path: &Path, contents: &Contents, arguments: &Options) -> Result<()> {
    write_within(path, contents, arguments, &mut Some(u64::MAX))
}

/// As [`write`], and takes the bytes from `room`. If they do not fit, it fails as soon as that shows and leaves None.
pub fn write_within(path: &Path, contents: &Contents, arguments: &Options, room: &mut Option<u64>) -> Result<()> {
    let mut settings = Settings::new(None, arguments)?;
    let stated = settings.format.or(Format::of_extension(path));
    let format = match contents {
        Contents::Matrix { .. } => stated.unwrap_or(Format::Text),
        Contents::Frame(_) => stated.unwrap_or(Format::Csv),
        Contents::Scalar { .. } => Format::Text,
    };
    settings.separator = Some(settings.separator_for(path));
    ensure!(settings.decimal_mark != Some(b','), "numbers are always written with a decimal point");

    let data = draft(path, room, |out| write_data(out, contents, format, &settings))?;
    let mtd_path = path.with_added_extension("mtd");
    if format == Format::MatrixMarket {
        // Such a file describes itself, and an earlier file's description would contradict it.
        publish(data, path)?;
        return match fs::remove_file(mtd_path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(unwritable(cause)),
            _ => durable::sync_parent(path).map_err(unwritable),
        };
    }
    let mut keys = describe(contents, format, &settings);
    keys.extend(arguments.get("description").map(|description| ("description", description.clone())));
    let mtd = draft(&mtd_path, room, |out| {
        let mut json = serde_json::Serializer::pretty(&mut *out);
        json.collect_map(keys).map_err(io::Error::from).and_then(|()| writeln!(out)).map_err(unwritable)
    })?;
    publish(data, path)?;
    publish(mtd, &mtd_path)?;
    durable::sync_parent(path).map_err(unwritable)
}

fn write_data(out: &mut Output, contents: &Contents, format: Format, settings: &Settings) -> Result<()> {
    match (contents, format) {
        (Contents::Scalar { text, .. }, _) => writeln!(out, "{text}").map_err(unwritable),
        (_, Format::Federated) => bail!("fedra reads the format \"federated\", but does not write it"),

        (Contents::Matrix { cells, names }, Format::Csv) => {
            csv::write_matrix(out, cells, names.as_deref(), settings).map_err(unwritable)
        }
        (Contents::Matrix { cells, .. }, Format::Text) => coordinate::write_text(out, cells).map_err(unwritable),
        (Contents::Matrix { cells, .. }, Format::MatrixMarket) => {
            coordinate::write_market(out, cells).map_err(unwritable)
        }
        (Contents::Matrix { cells, .. }, Format::Libsvm) => libsvm::write(out, cells, settings),
        (Contents::Matrix { cells, names }, Format::Parquet) => {
            parquet::write(out, &columns::to_frame(cells.clone(), names.clone())?)
        }
        (Contents::Matrix { cells, names }, Format::Binary) => binary::write_matrix(out, cells, names.as_deref()),

        (Contents::Frame(frame), Format::Csv) => csv::write_frame(out, frame, settings).map_err(unwritable),
        (Contents::Frame(frame), Format::Parquet) => parquet::write(out, frame),
        (Contents::Frame(frame), Format::Binary) => binary::write_frame(out, frame),
        (Contents::Frame(_), _) => bail!("a frame can be written as csv, parquet or binary, not as {}", format.name()),
    }
}

/// The keys of the `.mtd` file. SystemDS adds an author and a time, which would make equal results differ.
fn describe(contents: &Contents, format: Format, settings: &Settings) -> Vec<(&'static str, Value)> {
    let mut keys = match contents {
        Contents::Scalar { value_type, .. } => vec![("data_type", json!("scalar")), ("value_type", json!(value_type))],
        Contents::Matrix { .. } => vec![("data_type", json!("matrix")), ("value_type", json!("double"))],
        Contents::Frame(frame) => {
            let schema: String = frame.columns.iter().map(|column| format!("{},", column.kind)).collect();
            vec![("data_type", json!("frame")), ("schema", json!(schema))]
        }
    };
    if let Some(shape) = contents.numbers().map(|numbers| numbers.shape()) {
        let label_columns = usize::from(format == Format::Libsvm);
        keys.extend([("rows", json!(shape.rows)), ("cols", json!(shape.cols - label_columns))]);
    }
    if let Contents::Matrix { cells, .. } = contents {
        keys.push(("nnz", json!(cells.non_zeros())));
    }
    keys.push(("format", json!(format.name())));
    let separator = ("sep", json!(settings.separator.map(char::from)));
    match format {
        Format::Csv => keys.extend([("header", json!(settings.header == Some(true))), separator]),
        Format::Libsvm => keys.extend([separator, ("indSep", json!(char::from(libsvm::index_separator(settings))))]),
        _ => {}
    }
    // Without this, a site would take the zeros that were left empty for missing values.
    if format == Format::Csv && settings.sparse && matches!(contents, Contents::Matrix { .. }) {
        keys.push(("default", json!(0.0)));
    }
    keys
}

/// A finished file beside `path`, which is deleted unless it is published.
fn draft(path: &Path, room: &mut Option<u64>, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<NamedTempFile> {
    let existing = fs::metadata(path).ok();
    ensure!(existing.as_ref().is_none_or(|file| file.is_file()), "cannot replace a folder or a device with a file");
    let folder = path.parent().unwrap_or(Path::new(""));
    durable::create_folder(folder).map_err(unwritable)?;
    // Made like any new file, since a temporary one would be readable by its owner alone.
    let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(unwritable)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions()).map_err(unwritable)?;
    }
    let mut out = BufWriter::with_capacity(1 << 16, Capped { file: file.as_file(), room });
    fill(&mut out)?;
    out.into_inner().map_err(io::Error::from).and_then(|out| out.file.sync_all()).map_err(unwritable)?;
    Ok(file)
}

fn publish(draft: NamedTempFile, path: &Path) -> Result<()> {
    draft.persist(path).map(drop).map_err(|failure| unwritable(failure.error))
}
