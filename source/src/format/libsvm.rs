//! LIBSVM files: on each line a label, then `index:value` pairs. The label is the matrix's last column.

use std::fs::File;
use std::io::Write;

use fedra_common::memory::Buffer;
use fedra_common::text::Double;
use fedra_common::{Matrix, Result, Shape, bail, ensure};
use serde_json::json;

use super::{Format, Magic, Mtd, MtdKeys};
use crate::blocks::for_each_line;
use crate::columns::select;
use crate::entries::{Entries, index, value};
use crate::output::{Output, unwritable};
use crate::settings::Settings;
use crate::source::{Projection, Source};
use crate::{Contents, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "libsvm",
    extensions: &["libsvm"],
    magic: Magic::None,
    open: |file, settings| Box::new(Libsvm { file, settings }),
    write_matrix: Some(|out, cells, _, settings| write(out, cells, settings)),
    write_frame: None,
    mtd: Mtd::Extended(mtd_keys),
};

struct Libsvm {
    file: SourceFile,
    settings: Settings,
}

impl Source for Libsvm {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        select(Contents::unnamed(read(&self.file.handle, &self.settings)?), columns)
    }
}

fn index_separator(settings: &Settings) -> u8 {
    settings.index_separator.unwrap_or(b':')
}

/// Reads the file. White space always separates features, as well as `sep`: DML writes commas, and every other program
/// spaces.
fn read(file: &File, settings: &Settings) -> Result<Matrix> {
    let (separator, index_separator) = (settings.separator.unwrap_or(b','), index_separator(settings));
    let (mut entries, mut labels) = (Entries::default(), Buffer::new());
    let mut features = settings.cols.unwrap_or(0);
    for_each_line(file, |line| {
        let data = line.split(|&byte| byte == b'#').next().unwrap_or_default();
        let mut words =
            data.split(|&byte| byte == separator || byte.is_ascii_whitespace()).filter(|word| !word.is_empty());
        let Some(label) = words.next() else { return Ok(()) };
        for word in words {
            let Some(at) = word.iter().position(|&byte| byte == index_separator) else {
                bail!("a feature is not of the form `index{}value`", char::from(index_separator));
            };
            let col = index(&word[..at], settings.cols.unwrap_or(usize::MAX))?;
            features = features.max(col + 1);
            entries.push(labels.len(), col, value(&word[at + 1..])?)?;
        }
        labels.push(value(label)?)
    })?;
    let rows = settings.confirm_size(Shape::new(labels.len(), features))?.rows;
    ensure!(rows == labels.len(), "the file does not have the stated number of rows");
    for (row, &label) in labels.iter().enumerate() {
        entries.push(row, features, label)?;
    }
    entries.into_matrix(Shape::new(rows, features + 1))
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
