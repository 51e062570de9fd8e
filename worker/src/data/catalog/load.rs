//! Reads a table: into memory if it fits there, plain or compressed, and else into a spool.

use std::collections::BTreeSet;
use std::sync::Arc;

use fedra_common::data::compressed::CompressionMode;
use fedra_common::data::streamed::{Spill, Storage};
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_source::{Reader, TableSink, Typed};

use super::Catalog;
use crate::data::people::{People, PeopleBuilder};
use crate::data::snapshots::Pins;
use crate::data::spool::TableSpooler;
use crate::data::table::{LoadedTable, TableKey};

/// A table stays in memory only if it leaves one part in so many of the budget to work in. Ops on a compressed one hold
/// their results in memory, so that must leave half.
const BUDGET_PER_SLACK: usize = 16;
const BUDGET_PER_COMPRESSED_TABLE: usize = 2;

/// A sink for a reading that is only to show whether there is an error.
struct Discard;

impl TableSink for Discard {
    fn push(&mut self, _: Typed) -> Result<()> {
        Ok(())
    }
}

impl Catalog {
    pub(super) fn read(&self, reader: &Reader, key: &TableKey, pins: &Pins) -> Result<LoadedTable> {
        let storage = self.storage_for(&key.origin, pins)?;
        let (may_stream, must_stream) = (storage.room() > 0, storage.takes_all());
        let is_short = |error: &Error| error.kind == ErrorKind::TooLarge && may_stream;
        if key.mode != CompressionMode::Plain {
            let is_small = |table: &LoadedTable| table.cells.bytes() <= memory::budget() / BUDGET_PER_COMPRESSED_TABLE;
            match (!must_stream).then(|| self.read_compressed(reader, key, pins)) {
                Some(Ok(Some(table))) if is_small(&table) || !may_stream => return Ok(table),
                Some(Err(error)) if !is_short(&error) => return Err(error),
                _ => {}
            }
            return self.compressed_copy(key, pins);
        }
        let in_memory = (!must_stream).then(|| {
            let typed = reader.read_typed(key.columns())?;
            let people = key.people_in(&typed.contents)?.map(Arc::new);
            let table = LoadedTable { people, ..LoadedTable::from_typed(typed, key.as_frame)? };
            let table = self.complete(table, reader, key, pins)?;
            // Other jobs may hold the rest for a moment, which is no reason to stream a small table.
            let slack = memory::budget() / BUDGET_PER_SLACK;
            Ok(Some(table).filter(|table| table.cells.bytes() < slack || memory::has_room_for(slack) || !may_stream))
        });
        match in_memory {
            Some(Ok(Some(table))) => Ok(table),
            Some(Err(error)) if !is_short(&error) => Err(error),
            _ => self.read_into_spool(reader, key, pins, storage),
        }
    }

    /// Compresses a table as it is read. `None` if it is better held plain, or its source gives no batches of numbers.
    fn read_compressed(&self, reader: &Reader, key: &TableKey, pins: &Pins) -> Result<Option<LoadedTable>> {
        let Some(matrix) = reader.read_compressed(key.columns(), key.mode)? else { return Ok(None) };
        let table = LoadedTable::new(matrix.cells, matrix.names.unwrap_or_default(), None);
        self.complete(LoadedTable { column_types: matrix.column_types, ..table }, reader, key, pins).map(Some)
    }

    /// The plain table, compressed if it is in memory and the key's mode calls for that. It comes from the cache, so if
    /// it stays plain it is shared with the jobs that ask for that.
    fn compressed_copy(&self, key: &TableKey, pins: &Pins) -> Result<LoadedTable> {
        let plain = self.load_pinned(&key.clone().with_compression(CompressionMode::Plain), pins)?;
        let cells = match plain.cells.spill() {
            Some(_) => plain.cells.clone(),
            None => key.mode.maybe_compress(plain.cells.whole()?)?,
        };
        let (column_types, features, people) = (plain.column_types.clone(), plain.features, plain.people.clone());
        Ok(LoadedTable { column_types, features, people, ..LoadedTable::new(cells, plain.column_names.clone(), None) })
    }

    fn read_into_spool(
        &self,
        reader: &Reader,
        key: &TableKey,
        pins: &Pins,
        storage: Arc<dyn Storage>,
    ) -> Result<LoadedTable> {
        let spill = Spill { storage, cancelled: pins.cancelled.clone() };
        let spooler = reader.stream(key.columns(), || Ok(TableSpooler::new(&spill, key.as_frame)))?;
        // The table outlasts the job that loads it, whose flag is set when it ends.
        let (table, no_job) = (spooler.finish(reader)?, Arc::default());
        let (cells, texts) = (table.cells.for_job(&no_job), table.texts.as_ref().map(|texts| texts.for_job(&no_job)));
        self.complete(LoadedTable { cells, texts, ..table }, reader, key, pins)
    }

    /// Gives a table that has been read its features and people, and checks its required columns.
    fn complete(&self, table: LoadedTable, reader: &Reader, key: &TableKey, pins: &Pins) -> Result<LoadedTable> {
        self.check_required_columns(key, pins, &table.column_names)?;
        let people = match table.people {
            Some(people) => Some(people),
            None => self.read_people(key, pins, table.cells.shape().rows)?.map(Arc::new),
        };
        Ok(LoadedTable { features: reader.features(), people, ..table })
    }

    /// Reads a table in batches into a sink, and keeps nothing of it.
    pub fn stream<S: TableSink>(&self, key: &TableKey, pins: &Pins, new_sink: impl FnMut() -> Result<S>) -> Result<S> {
        self.reader(key, pins)?.stream(key.columns(), new_sink)
    }

    /// Fails unless each of the key's required columns is among those that were read, is in the header, or can be read.
    pub fn check_required_columns(&self, key: &TableKey, pins: &Pins, read: &[String]) -> Result<()> {
        let read: BTreeSet<String> = read.iter().map(|name| folded(name)).collect();
        let mut unread: Vec<String> = key.required.iter().filter(|name| !read.contains(*name)).cloned().collect();
        if !unread.is_empty() {
            let header: BTreeSet<String> = self.column_names(key, pins)?.iter().map(|name| folded(name)).collect();
            unread.retain(|name| !header.contains(name));
        }
        if !unread.is_empty() {
            let probe = self.reader(&key.for_frame(), pins)?.stream(&unread, || Ok(Discard));
            probe.map_err(|error| error.within("the site's `types` or `missing` does not fit its file"))?;
        }
        Ok(())
    }

    /// Reads the `person` column, if the key has one. It must have `rows` rows.
    pub fn read_people(&self, key: &TableKey, pins: &Pins, rows: usize) -> Result<Option<People>> {
        let Some(person) = &key.person else { return Ok(None) };
        // The column may be hidden, so only the site's own log names it.
        let unfit = |cause: String| Error::invalid("the site's `person` does not fit its file").with_private(cause);
        let reader = self.reader(&key.for_frame(), pins)?;
        let spill = Spill { storage: self.spool.clone(), cancelled: pins.cancelled.clone() };
        let spill = Some(&spill).filter(|spill| spill.storage.room() > 0);
        let builder = reader.stream(std::slice::from_ref(person), || PeopleBuilder::new(rows, spill));
        match builder.and_then(PeopleBuilder::finish) {
            Ok(people) => Ok(Some(people)),
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
            Err(error) if error.kind == ErrorKind::TooLarge => Err(error.within("the index of its people (`person`)")),
            Err(error) => Err(unfit(format!("{person:?}: {error}"))),
        }
    }
}
