//! Writing a file and its `.mtd`, so that a reader sees the old one or the new one and never a part. Both are on
//! the disk when the write returns.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serializer;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::format::{self, FORMATS, Format, Mtd, MtdKeys};
use crate::settings::Settings;
use crate::{Contents, Options};
use fedra_common::{Error, Result, bail, ensure};
use fedra_disk::durable;

pub type Output<'a> = BufWriter<QuotaWriter<'a>>;

/// A file whose writes count against a quota of bytes. The quota turns `None` once it is exceeded.
pub struct QuotaWriter<'a> {
    file: &'a File,
    quota: &'a mut Option<u64>,
}

impl Write for QuotaWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        *self.quota = self.quota.and_then(|quota| quota.checked_sub(bytes.len() as u64));
        self.quota.ok_or(io::ErrorKind::QuotaExceeded)?;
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
    write_with_quota(path, contents, arguments, &mut Some(u64::MAX))
}

/// Writes a text that describes itself, and so has no `.mtd`. `quota` is that of [`write_with_quota`].
pub fn write_document(path: &Path, bytes: &[u8], quota: &mut Option<u64>) -> Result<()> {
    publish(draft(path, quota, |out| out.write_all(bytes).map_err(unwritable))?, path)?;
    durable::sync_parent(path).map_err(unwritable)
}

/// As [`write()`], and takes the bytes from `quota`. If they do not fit, it fails as soon as that shows and leaves
/// `None`.
pub fn write_with_quota(path: &Path, contents: &Contents, arguments: &Options, quota: &mut Option<u64>) -> Result<()> {
    let mut settings = Settings::new(None, arguments)?;
    let format = format::for_writing(path, contents, &settings);
    settings.separator = Some(settings.separator_for(path));
    ensure!(settings.decimal_mark != Some(b','), "numbers are always written with a decimal point");

    let data = draft(path, quota, |out| write_data(out, contents, format, &settings))?;
    let mtd_path = path.with_added_extension("mtd");
    if let Mtd::None = format.mtd {
        // An earlier file's description would contradict this one.
        publish(data, path)?;
        return match fs::remove_file(mtd_path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(unwritable(cause)),
            _ => durable::sync_parent(path).map_err(unwritable),
        };
    }
    let mut keys = describe(contents, format, &settings);
    keys.extend(arguments.get("description").map(|description| ("description", description.clone())));
    let mtd = draft(&mtd_path, quota, |out| {
        let mut json = serde_json::Serializer::pretty(&mut *out);
        json.collect_map(keys).map_err(io::Error::from).and_then(|()| writeln!(out)).map_err(unwritable)
    })?;
    publish(data, path)?;
    publish(mtd, &mtd_path)?;
    durable::sync_parent(path).map_err(unwritable)
}

fn write_data(out: &mut Output, contents: &Contents, format: &Format, settings: &Settings) -> Result<()> {
    match (contents, format.write_matrix, format.write_frame) {
        (Contents::Scalar { text, .. }, ..) => writeln!(out, "{text}").map_err(unwritable),
        (Contents::Matrix { cells, names }, Some(write), _) => write(out, cells, names.as_deref(), settings),
        (Contents::Frame(frame), _, Some(write)) => write(out, frame, settings),
        (_, None, _) => bail!("fedra reads the format {:?}, but does not write it", format.name),
        (Contents::Frame(_), Some(_), None) => {
            let names: Vec<_> = FORMATS.iter().filter(|it| it.write_frame.is_some()).map(|it| it.name).collect();
            let (last, others) = names.split_last().expect("CSV can hold a frame");
            bail!("a frame can be written as {} or {last}, not as {}", others.join(", "), format.name)
        }
    }
}

/// The keys of the `.mtd` file. SystemDS adds an author and a time, which would make equal results differ.
fn describe(contents: &Contents, format: &Format, settings: &Settings) -> MtdKeys {
    let mut keys = match contents {
        Contents::Scalar { value_type, .. } => vec![("data_type", json!("scalar")), ("value_type", json!(value_type))],
        Contents::Matrix { .. } => vec![("data_type", json!("matrix")), ("value_type", json!("double"))],
        Contents::Frame(frame) => {
            let schema: String = frame.columns.iter().map(|column| format!("{},", column.kind)).collect();
            vec![("data_type", json!("frame")), ("schema", json!(schema))]
        }
    };
    if let Some(shape) = contents.numbers().map(|numbers| numbers.shape()) {
        keys.extend([("rows", json!(shape.rows)), ("cols", json!(shape.cols))]);
    }
    if let Contents::Matrix { cells, .. } = contents {
        keys.push(("nnz", json!(cells.non_zeros())));
    }
    keys.push(("format", json!(format.name)));
    if let Mtd::Extended(own_keys) = format.mtd {
        for (key, value) in own_keys(contents, settings) {
            match keys.iter_mut().find(|(standard, _)| *standard == key) {
                Some((_, standard)) => *standard = value,
                None => keys.push((key, value)),
            }
        }
    }
    keys
}

/// Writes a temporary file beside `path`, which is deleted on drop unless it is published.
fn draft(path: &Path, quota: &mut Option<u64>, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<NamedTempFile> {
    let existing = fs::metadata(path).ok();
    ensure!(existing.as_ref().is_none_or(|file| file.is_file()), "cannot replace a folder or a device with a file");
    let folder = path.parent().unwrap_or(Path::new(""));
    durable::create_folder(folder).map_err(unwritable)?;
    // Made like any new file, since a temporary one would be readable by its owner alone.
    let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(unwritable)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions()).map_err(unwritable)?;
    }
    let mut out = BufWriter::with_capacity(1 << 16, QuotaWriter { file: file.as_file(), quota });
    fill(&mut out)?;
    out.into_inner().map_err(io::Error::from).and_then(|out| out.file.sync_all()).map_err(unwritable)?;
    Ok(file)
}

fn publish(draft: NamedTempFile, path: &Path) -> Result<()> {
    draft.persist(path).map(drop).map_err(|failure| unwritable(failure.error))
}
