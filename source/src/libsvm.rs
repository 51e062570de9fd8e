//! LIBSVM files: on each line a label, then `index:value` pairs. The label is the matrix's last column.

use std::fs::File;
use std::io::Write;

use super::confirm_size;
use super::coordinate::{Entries, index, value};
use super::input::for_each_line;
use super::output::{Output, unwritable};
use super::settings::Settings;
use fedra_common::memory::Buffer;
use fedra_common::text::Double;
use fedra_common::{Matrix, Result, Shape, bail, ensure};

pub fn index_separator(settings: &Settings) -> u8 {
    settings.index_separator.unwrap_or(b':')
}

/// DML separates with commas, and everyone else with spaces, so white space always serves.
pub fn read(file: &File, settings: &Settings) -> Result<Matrix> {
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
    let rows = confirm_size(Shape::new(labels.len(), features), settings)?.rows;
    ensure!(rows == labels.len(), "the file does not have the stated number of rows");
    labels.iter().enumerate().try_for_each(|(row, &label)| entries.push(row, features, label))?;
    entries.into_matrix(Shape::new(rows, features + 1))
}

pub fn write(out: &mut Output, cells: &Matrix, settings: &Settings) -> Result<()> {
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
