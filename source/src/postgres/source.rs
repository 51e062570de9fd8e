//! Reads a snapshot as a table.

use std::sync::Arc;

use fedra_common::data::frame::Column;
use fedra_common::{Error, Result};

use super::snapshot::{Snapshot, next_cell};
use super::types::{Kind, Unreadable};
use crate::builder::{BatchBuilder, FrameBuilder, RowSink, Value};
use crate::settings::{DataType, Settings};
use crate::source::{BatchSink, Projection, Scratch, Source};
use crate::{Contents, Version, columns};

pub struct SnapshotSource {
    pub snapshot: Arc<Snapshot>,
    pub settings: Settings,
}

impl SnapshotSource {
    /// The kind that a column is decoded as. A `numeric` that is stated to be text keeps its digits, as in `345.10`.
    fn kind_of(&self, at: usize) -> &Kind {
        let (name, kind) = &self.snapshot.columns[at];
        let keeps_spelling = self.settings.stated_type(name, at).is_some_and(|it| it.keeps_spelling());
        if keeps_spelling && *kind == Kind::Numeric { &Kind::Text } else { kind }
    }

    /// The error for the column `at`, which is at `position` among those that are read.
    fn error(&self, at: usize, position: usize, Unreadable { problem, remedy }: Unreadable) -> Error {
        let quoted = format!("\"{}\"", self.snapshot.columns[at].0.replace('"', "\"\""));
        Error::invalid(format!("column {} {problem}", position + 1))
            .with_help("leave the column out, or have the steward convert it in the data set's `query`")
            .with_private(format!("the column is {quoted}: {}", remedy.replace("{}", &quoted)))
    }

    fn builder(&self) -> Result<FrameBuilder<'_>> {
        Ok(FrameBuilder::new(&self.settings).picking_from(self.column_names()?))
    }

    fn decode(&self, wanted: Projection, sink: &mut impl RowSink) -> Result<()> {
        let names = self.column_names()?;
        let picks = wanted.map_or_else(|| Ok((0..names.len()).collect()), |wanted| columns::pick(&names, wanted))?;
        let kinds = Vec::from_iter(picks.iter().map(|&at| self.kind_of(at)));
        let declared = picks.iter().enumerate().map(|(position, &at)| {
            let kind = kinds[position].column_type().map_err(|cause| self.error(at, position, cause))?;
            Ok(Column { name: names[at].clone(), kind })
        });
        sink.columns(declared.collect::<Result<_>>()?)?;
        let is_frame = self.settings.data_type == Some(DataType::Frame);
        for (rows, cells) in &self.snapshot.batches {
            let bytes = picks.iter().map(|&at| cells[at].bytes()).collect::<Result<Vec<_>>>()?;
            let (mut unread, mut row) =
                (Vec::from_iter(bytes.iter().map(|it| &it[..])), vec![Value::Missing; picks.len()]);
            for _ in 0..*rows {
                for (position, rest) in unread.iter_mut().enumerate() {
                    let value =
                        next_cell(rest).map_or(Ok(Value::Missing), |cell| kinds[position].decode(cell, is_frame));
                    row[position] = value.map_err(|cause| self.error(picks[position], position, cause))?;
                }
                sink.row(&row)?;
            }
        }
        Ok(())
    }
}

impl Source for SnapshotSource {
    fn version(&self) -> Version {
        self.snapshot.version()
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(self.snapshot.columns.iter().map(|(name, _)| name.clone()).collect())
    }

    fn read(&self, wanted: Projection) -> Result<Contents> {
        let mut builder = self.builder()?;
        self.decode(wanted, &mut builder)?;
        builder.finish()
    }

    fn stream(&self, wanted: Projection, _: Scratch, sink: &mut BatchSink) -> Result<bool> {
        let mut batches = BatchBuilder::new(self.builder()?, sink);
        self.decode(wanted, &mut batches)?;
        batches.finish().map(|()| true)
    }
}
