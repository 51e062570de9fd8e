//! Reads a table of any size in typed batches, which together are what one whole read gives.
//!
//! A column's type depends on all its cells. So each batch is typed by what is known so far, and if later rows show that
//! to have been wrong, the source is read again with all that is known by then. Most tables show their types in their
//! first batch, and are read once.

use fedra_common::data::frame::{ColumnType, Frame};
use fedra_common::{Error, ErrorKind, Result, bail, ensure};

use super::{Reader, Typed, projection};
use crate::Contents;
use crate::columns::to_frame;
use crate::typing::Facts;

/// Takes the batches of one reading of a table. The names, types and warnings of the last batch hold for the whole.
pub trait TableSink {
    fn push(&mut self, batch: Typed) -> Result<()>;

    /// Called for each batch that is only looked at, so that a long reading can be stopped with an error.
    fn pass_over(&mut self) -> Result<()> {
        Ok(())
    }
}

/// What the batches so far have shown.
#[derive(Clone, Default)]
struct Knowledge {
    /// For each column, a type that holds all that the source has given.
    stored_types: Vec<ColumnType>,
    facts: Vec<Facts>,
}

impl Knowledge {
    fn widen(&mut self, frame: &mut Frame) -> Result<()> {
        if self.stored_types.is_empty() {
            self.stored_types = frame.columns.iter().map(|column| column.kind).collect();
        }
        ensure!(self.stored_types.len() == frame.columns.len(), "the file changed while it was being read");
        for (known, column) in self.stored_types.iter_mut().zip(&mut frame.columns) {
            *known =
                known.widened(column.kind).map_err(|error| error.within(format_args!("column {:?}", column.name)))?;
            column.kind = *known;
        }
        Ok(())
    }

    /// Whether a batch that was typed with this knowledge would come out the same with the later.
    fn agrees_with(&self, later: &Self) -> bool {
        self.stored_types == later.stored_types
            && self.facts.iter().zip(&later.facts).all(|(facts, later)| facts.agree_with(*later))
    }
}

impl Reader {
    /// Reads the table into a sink from `new_sink`, and returns that. It starts over with a new one if it must. A format
    /// that can only be read whole gives one batch.
    pub fn stream<S: TableSink>(&self, columns: &[String], mut new_sink: impl FnMut() -> Result<S>) -> Result<S> {
        if self.settings.is_data_set {
            // Typing may ask for the names, which it cannot do while the source is being read. An error can wait.
            drop(self.column_names());
        }
        let mut known = Knowledge::default();
        loop {
            let mut sink = new_sink()?;
            // What was known after the first batch, and the first batch's error in typing, which later ones may clear up.
            let (mut at_first, mut failure) = (None::<Knowledge>, None::<Error>);
            let can_stream = self.source.stream(projection(columns), self.scratch.as_deref(), &mut |batch| {
                let is_empty = batch.numbers().is_some_and(|numbers| numbers.shape().rows == 0);
                if is_empty && at_first.is_some() {
                    return Ok(());
                }
                let typed = self.type_batch(batch, columns, &mut known);
                let is_current = is_empty || at_first.get_or_insert_with(|| known.clone()).agrees_with(&known);
                match typed {
                    Ok(typed) if is_current && failure.is_none() => return sink.push(typed),
                    Err(error) if error.kind != ErrorKind::Invalid => return Err(error),
                    Err(error) => drop(failure.get_or_insert(error)),
                    Ok(_) => {}
                }
                sink.pass_over()
            })?;
            if !can_stream {
                return sink.push(self.read_whole_batch(columns)?).map(|()| sink);
            }
            if at_first.is_none_or(|at_first| at_first.agrees_with(&known)) {
                return failure.map_or(Ok(sink), Err);
            }
        }
    }

    fn type_batch(&self, batch: Contents, columns: &[String], known: &mut Knowledge) -> Result<Typed> {
        let mut frame = match batch {
            Contents::Frame(frame) => frame,
            Contents::Matrix { .. } if !self.settings.is_data_set => {
                return self.typed(batch, columns, &mut known.facts);
            }
            // Other batches may have dates in these columns, so the numbers must be known as such.
            Contents::Matrix { cells, names } => to_frame(cells, names)?,
            Contents::Scalar { .. } => bail!("it does not hold a table"),
        };
        known.widen(&mut frame)?;
        self.typed(Contents::Frame(frame), columns, &mut known.facts)
    }

    fn read_whole_batch(&self, columns: &[String]) -> Result<Typed> {
        let whole = self.source.read(projection(columns)).and_then(|all| self.typed(all, columns, &mut Vec::new()));
        whole.map_err(|error| match error.kind {
            ErrorKind::TooLarge if error.help.is_none() => {
                error.within("a source of this kind cannot stream").with_help(
                    "ask for fewer columns, or ask its steward for more `memory` or an export as Parquet or CSV",
                )
            }
            _ => error,
        })
    }
}
