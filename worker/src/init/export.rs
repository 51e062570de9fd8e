//! Reads a steward's file as the worker will.

use std::collections::HashMap;
use std::path::Path;

use fedra_common::data::frame::{ColumnType, Frame};
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result, bail};
use fedra_source::{Contents, Options, ReadOptions, Reader, SourceFile};

/// If this many columns fail before one can be read, the fault is the file's and not theirs.
const MAX_FIRST_FAILURES: usize = 5;

/// The widest table in which unreadable columns are looked for, which takes a read of the file for each column.
const MAX_COLUMNS_TRIED: usize = 1000;

/// A file or a folder of parts, and the options to read it with.
pub struct Export<'a> {
    pub path: &'a Path,
    pub options: Options,
}

/// The columns of an export that can be read.
pub struct Table {
    pub frame: Frame,
    /// The others, each with its cause.
    pub unreadable: Vec<(String, Error)>,
}

impl Export<'_> {
    /// Adds to the options those that the reader finds, so that a later export is never read in another way.
    pub fn state_layout(&mut self) -> Result<()> {
        let mut found = self.reader(&[])?.layout()?;
        let mark = found.remove("dec").filter(|_| !self.options.contains_key("dec"));
        found.extend(std::mem::take(&mut self.options));
        self.options = found;
        let Some(mark) = mark else { return Ok(()) };
        // A stated decimal mark also makes `1,250` a thousand and more. Only the steward can say that it is.
        let unmarked = self.table()?.frame.columns;
        self.options.insert("dec".into(), mark);
        if !self.table().is_ok_and(|marked| marked.frame.columns == unmarked) {
            self.options.remove("dec");
        }
        Ok(())
    }

    /// Whether the file gives its columns names.
    pub fn has_names(&self) -> Result<bool> {
        Ok(!self.reader(&[])?.column_names()?.is_empty())
    }

    /// Reads these columns, or with none all of them, with some types stated.
    pub fn read(&self, columns: &[String], types: &[(String, ColumnType)]) -> Result<Frame> {
        match self.reader(types)?.read(columns)? {
            Contents::Frame(frame) => Ok(frame),
            Contents::Matrix { .. } | Contents::Scalar { .. } => bail!("it does not hold a table"),
        }
    }

    /// Reads all that can be read. A column that cannot is hidden, and so does not spoil the others.
    pub fn table(&self) -> Result<Table> {
        let whole = match self.read(&[], &[]) {
            Ok(frame) => return Ok(Table { frame, unreadable: Vec::new() }),
            Err(error) => error,
        };
        let names = self.reader(&[]).and_then(|reader| reader.column_names()).unwrap_or_default();
        if whole.kind != ErrorKind::Invalid || names.len() > MAX_COLUMNS_TRIED {
            return Err(whole);
        }
        let (mut readable, mut unreadable) = (Vec::new(), Vec::new());
        for name in names {
            match self.read(std::slice::from_ref(&name), &[]) {
                Ok(_) => readable.push(name),
                Err(error) => unreadable.push((name, error)),
            }
            if readable.is_empty() && unreadable.len() == MAX_FIRST_FAILURES {
                break;
            }
        }
        if readable.is_empty() || unreadable.is_empty() {
            return Err(whole);
        }
        Ok(Table { frame: self.read(&readable, &[])?, unreadable })
    }

    fn reader(&self, types: &[(String, ColumnType)]) -> Result<Reader> {
        let mtd = Some(self.path.with_added_extension("mtd")).filter(|mtd| mtd.exists());
        let mtd = mtd.map(|mtd| fedra_disk::open(&mtd)).transpose()?;
        let file = SourceFile::new(SourceFile::open_handle(self.path)?, self.path, mtd)?;
        Reader::open_data_set(
            file,
            &ReadOptions::new(self.options.clone(), [])?.with_types(types.iter().cloned()),
            true,
        )
    }
}

impl Table {
    /// For each column, whether `site.toml` can name it: it has a name, and no other column has the same.
    pub fn nameable(&self) -> Vec<bool> {
        let names = || self.frame.columns.iter().map(|column| folded(&column.name));
        let mut counts = HashMap::<String, usize>::new();
        for name in names() {
            *counts.entry(name).or_default() += 1;
        }
        names().map(|name| !name.is_empty() && counts[&name] == 1).collect()
    }
}
