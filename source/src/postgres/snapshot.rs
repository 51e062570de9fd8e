//! The rows that a query gave at one moment, held in memory, and the source that reads them.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use fedra_common::data::frame::Column;
use fedra_common::memory::Buffer;
use fedra_common::{Error, Result};

use super::types::{Kind, Unreadable};
use crate::builder::{FrameBuilder, RowSink, Value};
use crate::settings::{DataType, Settings};
use crate::source::{Projection, Source};
use crate::{Contents, Version, columns};

/// The length that stands for NULL.
const NULL: u32 = u32::MAX;

pub struct Snapshot {
    columns: Vec<SnapshotColumn>,
    rows: usize,
    version: Version,
}

/// Cells are kept as the server sent them, so a column that cannot be decoded fails only the reads that want it.
pub struct SnapshotColumn {
    name: String,
    pub kind: Kind,
    /// Each cell's length in four bytes, and then its bytes.
    cells: Buffer<u8>,
}

/// The number of rows, and each column's name, kind and bytes.
type Header = (usize, Vec<(String, Kind, usize)>);

impl SnapshotColumn {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.into(), kind, cells: Buffer::new() }
    }

    pub fn push(&mut self, cell: Option<&[u8]>) -> Result<()> {
        self.cells.extend_from_slice(&cell.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes())?;
        self.cells.extend_from_slice(cell.unwrap_or_default())
    }

    fn cells(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut rest = &self.cells[..];
        std::iter::from_fn(move || match u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?) {
            NULL => Some(None),
            length => rest.split_off(..length as usize).map(Some),
        })
    }

    /// The error for this column, which is at `position` among those that are read.
    fn error(&self, position: usize, Unreadable { problem, remedy }: Unreadable) -> Error {
        let quoted = format!("\"{}\"", self.name.replace('"', "\"\""));
        Error::invalid(format!("column {} {problem}", position + 1))
            .with_help("leave the column out, or have the steward convert it in the data set's `query`")
            .with_private(format!("the column is {quoted}: {}", remedy.replace("{}", &quoted)))
    }
}

impl Snapshot {
    pub(super) fn new(columns: Vec<SnapshotColumn>, rows: usize) -> Self {
        let version = Version::of(Vec::from_iter(columns.iter().map(|it| (&it.name, &it.kind, &it.cells[..]))));
        Self { columns, rows, version }
    }

    /// A hash of the cells, so a query that gives the same rows again has the same version. Whoever has it can test a
    /// guess at the cells, so it must not leave the site as it is.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Writes the snapshot for another process of the same build.
    pub fn send(&self, to: &mut impl Write) -> io::Result<()> {
        let columns = self.columns.iter().map(|it| (it.name.clone(), it.kind.clone(), it.cells.len()));
        let header: Header = (self.rows, columns.collect());
        to.write_all((serde_json::to_string(&header)? + "\n").as_bytes())?;
        self.columns.iter().try_for_each(|column| to.write_all(&column.cells))
    }

    /// Reads what [`Self::send`] wrote. It reads to the end even if the budget has no room, which is the inner error.
    pub fn receive(from: &mut impl BufRead) -> io::Result<Result<Self>> {
        let mut line = String::new();
        from.read_line(&mut line)?;
        let (rows, columns): Header = serde_json::from_str(&line)?;
        let mut body = from.take(columns.iter().map(|(_, _, bytes)| *bytes as u64).sum());
        let empty = |(name, kind, bytes)| Ok(SnapshotColumn { name, kind, cells: Buffer::filled(bytes, 0)? });
        let mut columns: Result<Vec<SnapshotColumn>> = columns.into_iter().map(empty).collect();
        for column in columns.iter_mut().flatten() {
            body.read_exact(&mut column.cells)?;
        }
        io::copy(&mut body, &mut io::sink())?;
        Ok(columns.map(|columns| Self::new(columns, rows)))
    }
}

pub struct SnapshotSource {
    pub snapshot: Arc<Snapshot>,
    pub settings: Settings,
}

impl SnapshotSource {
    /// The kind that a column is decoded as. A `numeric` that is stated to be text keeps its digits, as in `345.10`.
    fn kind_of(&self, at: usize) -> &Kind {
        let column = &self.snapshot.columns[at];
        let keeps_spelling = self.settings.stated_type(&column.name, at).is_some_and(|it| it.keeps_spelling());
        if keeps_spelling && column.kind == Kind::Numeric { &Kind::Text } else { &column.kind }
    }
}

impl Source for SnapshotSource {
    fn version(&self) -> Version {
        self.snapshot.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(self.snapshot.columns.iter().map(|column| column.name.clone()).collect())
    }

    fn read(&self, wanted: Projection) -> Result<Contents> {
        let names = self.column_names()?;
        let picks = wanted.map_or_else(|| Ok((0..names.len()).collect()), |wanted| columns::pick(&names, wanted))?;
        let (mut declared, mut readers) = (Vec::new(), Vec::new());
        for (position, at) in picks.into_iter().enumerate() {
            let (column, kind) = (&self.snapshot.columns[at], self.kind_of(at));
            let column_type = kind.column_type().map_err(|cause| column.error(position, cause))?;
            declared.push(Column { name: column.name.clone(), kind: column_type });
            readers.push((column, kind, column.cells()));
        }
        let mut builder = FrameBuilder::new(&self.settings).picking_from(names);
        builder.columns(declared)?;
        let is_frame = self.settings.data_type == Some(DataType::Frame);
        let mut row = vec![Value::Missing; readers.len()];
        for _ in 0..self.snapshot.rows {
            for (position, (column, kind, cells)) in readers.iter_mut().enumerate() {
                let value = cells.next().flatten().map_or(Ok(Value::Missing), |cell| kind.decode(cell, is_frame));
                row[position] = value.map_err(|cause| column.error(position, cause))?;
            }
            builder.row(&row)?;
        }
        builder.finish()
    }
}
