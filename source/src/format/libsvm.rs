//! LIBSVM files: on each line a label, then `index:value` pairs. The label is the matrix's last column.

use std::io::Write;
use std::sync::OnceLock;

use fedra_common::data::matrix::MAX_DIMENSION;
use fedra_common::memory::Buffer;
use fedra_common::protocol::udf::Features;
use fedra_common::text::Double;
use fedra_common::{Error, Matrix, Result, Shape, bail, ensure};
use serde_json::json;

use super::{Format, Magic, Mtd, MtdKeys};
use crate::blocks::for_each_line;
use crate::columns::select;
use crate::entries::{Entries, count, value};
use crate::output::{Output, unwritable};
use crate::settings::Settings;
use crate::source::{Projection, Source};
use crate::{Contents, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "libsvm",
    extensions: &["libsvm", "svm", "svmlight"],
    magic: Magic::None,
    open: |file, settings| Box::new(Libsvm { file, settings, features: OnceLock::new() }),
    write_matrix: Some(|out, cells, _, settings| write(out, cells, settings)),
    write_frame: None,
    mtd: Mtd::Extended(mtd_keys),
};

struct Libsvm {
    file: SourceFile,
    settings: Settings,
    features: OnceLock<Features>,
}

impl Source for Libsvm {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        let (cells, features) = read(&self.file, &self.settings)?;
        self.features.get_or_init(|| features);
        select(Contents::unnamed(cells), columns).map_err(|error| match self.settings.cols {
            None if error.help.is_none() => error.with_help(
                "the columns are C1, C2 and so on, with the label last; if the file lacks the last features, state \
                 their number as `cols`",
            ),
            _ => error,
        })
    }

    fn features(&self) -> Option<Features> {
        self.features.get().copied()
    }

    fn spans_parts(&self) -> bool {
        true
    }
}

fn index_separator(settings: &Settings) -> u8 {
    settings.index_separator.unwrap_or(b':')
}

/// Reads the file. White space always separates features, as well as `sep`: DML writes commas, and every other program
/// spaces.
fn read(file: &SourceFile, settings: &Settings) -> Result<(Matrix, Features)> {
    let (separator, index_separator) = (settings.separator.unwrap_or(b','), index_separator(settings));
    let (mut entries, mut labels) = (Entries::default(), Buffer::new());
    let (mut has_zero, mut end) = (false, 0);
    for_each_line(file, |line| {
        let data = line.split(|&byte| byte == b'#').next().unwrap_or_default();
        let mut words =
            data.split(|&byte| byte == separator || byte.is_ascii_whitespace()).filter(|word| !word.is_empty());
        let Some(label) = words.next() else { return Ok(()) };
        // SVMlight's `qid` groups rows for ranking, and is no feature.
        for word in words.filter(|word| !word.starts_with(b"qid:")) {
            let Some(at) = word.iter().position(|&byte| byte == index_separator) else {
                bail!("a feature is not of the form `index{}value`", char::from(index_separator));
            };
            let index = count(&word[..at])?;
            ensure!(index < MAX_DIMENSION, "an index is over the limit of {MAX_DIMENSION} columns");
            (has_zero, end) = (has_zero || index == 0, end.max(index + 1));
            entries.push(labels.len(), index, value(&word[at + 1..])?)?;
        }
        labels.push(value(label)?)
    })?;
    let first_index = first_index(has_zero, settings)?;
    if first_index != Some(0) {
        entries.shift_left();
        end = end.saturating_sub(1);
    }
    // The places of the columns that a steward has named must not depend on other sites.
    let pooled = if settings.declared_columns.is_empty() { settings.min_features } else { 0 };
    let count = settings.cols.unwrap_or(end.max(pooled));
    ensure!(end <= count, "an index lies outside the stated size: `cols` must count all the features");
    let rows = settings.confirm_size(Shape::new(labels.len(), count))?.rows;
    ensure!(rows == labels.len(), "the file does not have the stated number of rows");
    let shape = Shape::new(rows, count.saturating_add(1)).checked()?;
    for (row, &label) in labels.iter().enumerate() {
        entries.push(row, count, label)?;
    }
    Ok((entries.into_matrix(shape)?, Features { count, first_index }))
}

/// The index of the first feature, if that is stated or the file shows it.
fn first_index(has_zero: bool, settings: &Settings) -> Result<Option<usize>> {
    match (settings.first_index, has_zero) {
        (Some(1), true) => bail!("an index is 0, but `first_index` is 1"),
        // A sister file that lacks the first feature would get the same width, with its columns shifted. Only the files
        // of a named data set are compared with each other.
        (None, true) if settings.cols.is_some() && !settings.is_data_set => {
            Err(Error::invalid("an index is 0, so the features do not count from 1")
                .with_help("state first_index=0, for this file and for all others of the same export"))
        }
        (None, true) => Ok(Some(0)),
        (stated, _) => Ok(stated),
    }
}

fn write(out: &mut Output, cells: &Matrix, settings: &Settings) -> Result<()> {
    let Some(label) = cells.shape().cols.checked_sub(1) else { bail!("libsvm needs a last column, for the labels") };
    let [separator, index_separator] = [settings.separator.unwrap_or(b','), index_separator(settings)].map(char::from);
    ensure!(separator != index_separator, "`sep` and `indSep` must differ");
    let write_row = |row| {
        write!(out, "{}", Double(cells.get(row, label)))?;
        cells.try_for_non_zeros(row, |col, value| {
            if col == label { Ok(()) } else { write!(out, "{separator}{}{index_separator}{}", col + 1, Double(value)) }
        })?;
        writeln!(out)
    };
    (0..cells.shape().rows).try_for_each(write_row).map_err(unwritable)
}

/// The extra keys of the `.mtd` file. `cols` counts the features, and not the label.
fn mtd_keys(contents: &Contents, settings: &Settings) -> MtdKeys {
    vec![
        ("cols", json!(contents.numbers().map(|cells| cells.shape().cols - 1))),
        ("sep", json!(settings.separator.map(char::from))),
        ("indSep", json!(char::from(index_separator(settings)))),
    ]
}
