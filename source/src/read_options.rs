//! What a site's steward has said about how one data set is to be read.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;

use super::columns::default_names;
use super::settings::Settings;
use super::{Compressed, Contents, Options, column_names_with, compress_with, read_with};
use fedra_common::data::compressed::{CompressionMode, Stored};
use fedra_common::text::folded;
use fedra_common::{Error, Matrix, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReadOptions {
    options: Options,
    /// By the folded name of a column, the codes that mean missing there. A code that is a number matches by value.
    missing: BTreeMap<String, Vec<String>>,
    /// The folded names of all the columns that the steward has named.
    declared_columns: BTreeSet<String>,
}

impl ReadOptions {
    pub fn new(options: Options, missing: impl IntoIterator<Item = (String, Vec<String>)>) -> Result<Self> {
        Settings::new(None, &options)?;
        let mut reading = Self { options, ..Self::default() };
        for (column, codes) in missing {
            reading.missing.entry(folded(&column)).or_default().extend(codes.iter().map(|code| code.trim().into()));
        }
        reading.declared_columns.extend(reading.missing.keys().cloned());
        Ok(reading)
    }

    /// Adds columns that the steward says the file has, as evidence of its header. Never pass names from a script.
    pub fn declaring(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.declared_columns.extend(columns.into_iter().map(|name| folded(name.as_ref())));
        self
    }

    /// As [`read_data_set`](super::read_data_set). With no `columns`, all of them.
    pub fn read(
        &self,
        file: File,
        name: &str,
        mtd: Option<&str>,
        as_frame: bool,
        columns: &[String],
    ) -> Result<Contents> {
        let wanted = (!columns.is_empty()).then_some(columns);
        let mut contents = read_with(file, name, &self.settings(mtd, as_frame)?, wanted)?;
        self.blank(&mut contents)?;
        Ok(contents)
    }

    /// The names that the file gives its columns, which may be none.
    pub fn column_names(&self, file: File, name: &str, mtd: Option<&str>) -> Result<Vec<String>> {
        column_names_with(file, name, &self.settings(mtd, true)?)
    }

    /// As [`compress`](super::compress).
    pub fn compress(
        &self,
        file: File,
        name: &str,
        mtd: Option<&str>,
        columns: &[String],
        mode: CompressionMode,
    ) -> Result<Option<Compressed>> {
        let wanted = (!columns.is_empty()).then_some(columns);
        let mut read = compress_with(&file, name, &self.settings(mtd, false)?, wanted, mode)?;
        read.iter_mut().try_for_each(|(cells, names)| self.blank_matrix(cells, names))?;
        Ok(read)
    }

    fn settings(&self, mtd: Option<&str>, as_frame: bool) -> Result<Settings> {
        let (column_marks, declared_columns) = (self.missing.clone(), self.declared_columns.clone());
        Ok(Settings { column_marks, declared_columns, ..Settings::new(mtd, &self.options)? }.for_data_set(as_frame))
    }

    /// The columns that have codes of their own.
    pub fn coded_columns(&self) -> impl Iterator<Item = &String> {
        self.missing.keys()
    }

    fn blank(&self, contents: &mut Contents) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        match contents {
            Contents::Matrix { cells, names } => {
                let mut stored = std::mem::replace(cells, Matrix::scalar(0.0)?).into();
                self.blank_matrix(&mut stored, names)?;
                *cells = stored.whole()?;
            }
            Contents::Frame(frame) => {
                for (col, codes) in self.coded(frame.columns.iter().map(|column| &column.name)) {
                    let (numbers, texts) =
                        (numbers(codes), HashSet::<&str>::from_iter(codes.iter().map(AsRef::as_ref)));
                    let rows = rows_where(&frame.numbers, |row| {
                        numbers.contains(&frame.numbers.get(row, col))
                            || frame.text(row, col).is_some_and(|text| texts.contains(text.trim()))
                    });
                    fill(&mut frame.numbers, &rows, col, f64::NAN)?;
                    if rows.iter().any(|&row| frame.text(row, col).is_some()) {
                        fill(&mut frame.texts, &rows, col, 0.0)?;
                    }
                }
            }
            Contents::Scalar { .. } => return Err(Error::invalid("it does not hold a table")),
        }
        Ok(())
    }

    fn blank_matrix(&self, cells: &mut Stored, names: &Option<Vec<String>>) -> Result<()> {
        let names = names.clone().map_or_else(|| default_names(cells.shape().cols), Ok)?;
        let coded = self.coded(names.iter());
        coded.into_iter().try_for_each(|(col, codes)| cells.replace_in_column(col, &numbers(codes), f64::NAN))
    }

    /// The position and the codes of each of these columns that has some.
    fn coded<'a>(&self, names: impl Iterator<Item = &'a String>) -> Vec<(usize, &[String])> {
        names.enumerate().filter_map(|(col, name)| Some((col, &self.missing.get(&folded(name))?[..]))).collect()
    }
}

fn numbers(codes: &[String]) -> Vec<f64> {
    codes.iter().filter_map(|code| code.parse().ok()).collect()
}

fn rows_where(cells: &Matrix, test: impl Fn(usize) -> bool) -> Vec<usize> {
    (0..cells.shape().rows).filter(|&row| test(row)).collect()
}

fn fill(cells: &mut Matrix, rows: &[usize], col: usize, value: f64) -> Result<()> {
    let cols = cells.shape().cols;
    if !rows.is_empty() {
        let dense = cells.cells_mut()?;
        rows.iter().for_each(|row| dense[row * cols + col] = value);
    }
    Ok(())
}
