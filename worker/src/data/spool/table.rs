//! Writes the batches of a table to spools.

use fedra_common::data::Stored;
use fedra_common::data::matrix::prefers_sparse;
use fedra_common::data::streamed::{Spill, Spool, SpoolWriter};
use fedra_common::{Matrix, Result, check_cancelled};
use fedra_source::{Contents, Reader, TableSink, Typed};

use crate::data::table::LoadedTable;
use crate::data::texts::{SpooledTexts, TextStore, Texts};

pub struct TableSpooler<'a> {
    spill: &'a Spill,
    as_frame: bool,
    /// The numbers and, of a frame, the codes and the checks.
    layers: Vec<Layer>,
    texts: SpooledTexts,
    /// The latest batch, whose names and types are the table's.
    last: Option<LoadedTable>,
}

/// One matrix of the table, in a file of its own so that dense rows follow each other.
struct Layer {
    writer: SpoolWriter,
    cols: usize,
    entries: usize,
    /// Whether each batch was sparse.
    forms: Vec<bool>,
}

impl Layer {
    fn push(&mut self, batch: Matrix) -> Result<()> {
        self.entries += batch.entries();
        self.forms.push(batch.is_sparse());
        self.writer.push(batch)
    }

    /// The matrix, in the form that a read of all rows at once would have given it.
    fn finish(self, spill: &Spill) -> Result<Stored> {
        let spool = Spool::new(self.cols, self.writer.finish()?);
        let is_sparse = if let [only] = self.forms[..] { only } else { prefers_sparse(spool.shape(), self.entries) };
        spool.into_stored(is_sparse.then_some(self.entries), spill)
    }
}

impl<'a> TableSpooler<'a> {
    pub fn new(spill: &'a Spill, as_frame: bool) -> Self {
        Self { spill, as_frame, layers: Vec::new(), texts: SpooledTexts::default(), last: None }
    }

    pub fn finish(self, reader: &Reader) -> Result<LoadedTable> {
        let last = self.last.expect("a stream has a batch");
        if self.layers.is_empty() {
            return Ok(last);
        }
        let mut layers = self.layers.into_iter().map(|layer| layer.finish(self.spill));
        let cells = layers.next().expect("there is a layer")?;
        let (Some(codes), Some(checks)) = (layers.next().transpose()?, layers.next().transpose()?) else {
            let column_types = reader.matrix_types(&cells, &last.column_types)?;
            return Ok(LoadedTable { cells, column_types, ..last });
        };
        let (column_types, store) = (last.column_types.clone(), TextStore::Spooled(self.texts).into());
        Ok(LoadedTable { cells, texts: Some(Texts { column_types, codes, checks, store }.into()), ..last })
    }
}

impl TableSink for TableSpooler<'_> {
    fn push(&mut self, batch: Typed) -> Result<()> {
        self.pass_over()?;
        if let Contents::Frame(frame) = &batch.contents {
            self.texts.add(&frame.dictionary, &*self.spill.storage)?;
        }
        let batch = self.last.insert(LoadedTable::from_typed(batch, self.as_frame)?);
        // A table with no cells stays in memory.
        if batch.cells.shape().cells() == 0 {
            return Ok(());
        }
        let texts = batch.texts.iter().flat_map(|texts| [&texts.codes, &texts.checks]);
        for (at, cells) in [&batch.cells].into_iter().chain(texts).enumerate() {
            if at == self.layers.len() {
                let (file, cols) = (self.spill.storage.create()?, cells.shape().cols);
                self.layers.push(Layer { writer: SpoolWriter::new(file, cols), cols, entries: 0, forms: Vec::new() });
            }
            self.layers[at].push(cells.whole()?)?;
        }
        Ok(())
    }

    fn pass_over(&mut self) -> Result<()> {
        check_cancelled(&self.spill.cancelled)
    }
}
