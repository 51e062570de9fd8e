//! The picked columns of a Parquet file, read whole with a thread for each row group, or in batches.

use std::fs::File;
use std::sync::{Arc, Mutex};

use fedra_common::data::frame::ColumnType;
use fedra_common::text::folded;
use fedra_common::{Dense, Error, Result, Shape};
use parquet::file::metadata::RowGroupMetaData;

use super::ahead::Overflow;
use super::column::{ColumnReader, Start};
use super::fields::{self, Field, Storage};
use super::footer::Footer;
use super::values;
use crate::builder::{Band, FrameBuilder, RowSink};
use crate::settings::{DataType, Settings};
use crate::source::{BatchSink, Batches, Projection, Sample, Scan, Scratch, TEXT_BYTES_PER_CELL, batch_cells};
use crate::{Contents, columns};

/// The cells that are written together, column by column. They are few enough to stay in a core's cache.
const TILE_CELLS: usize = if cfg!(test) { 1 << 8 } else { 1 << 15 };
const MIN_TILE_ROWS: usize = 64;

/// The tiles in a batch of a scan.
const BATCH_TILES: usize = 8;

pub struct Table<'a> {
    file: &'a Arc<File>,
    settings: &'a Settings,
    footer: Footer,
    fields: Vec<Field>,
    /// The positions of the picked fields.
    picks: Vec<usize>,
}

impl<'a> Table<'a> {
    pub fn open(file: &'a Arc<File>, settings: &'a Settings, wanted: Projection) -> Result<Self> {
        let footer = Footer::read(file)?;
        let fields = fields::of(&footer)?;
        // The columns of a data set's frame go by name, so there one that is left out cannot pass for another.
        let may_leave_out = settings.is_data_set && settings.data_type == Some(DataType::Frame);
        let is_picked = |field: &Field| if may_leave_out { field.is_offered() } else { field.is_data() };
        let picks = match wanted {
            Some(wanted) => columns::pick(&Vec::from_iter(fields.iter().map(|field| &field.column.name)), wanted)?,
            None => (0..fields.len()).filter(|&at| is_picked(&fields[at])).collect(),
        };
        let table = Self { file, settings, footer, fields, picks };
        table.picked().try_for_each(|field| field.check_readable().map_err(in_column(field)))?;
        settings.confirm_size(Shape::new(table.footer.rows, fields::offered_names(&table.fields).len()))?;
        Ok(table)
    }

    pub fn read(&self) -> Result<Contents> {
        let mut starts = vec![Start::default()];
        for (group, height) in self.footer.heights.iter().enumerate() {
            starts.push(Start { group: group + 1, row: starts[group].row + height });
        }
        let mut builder = self.builder()?;
        builder.fill_bands(&self.footer.heights, |group, band| self.fill(band, &mut self.readers(starts[group])?))?;
        builder.finish()
    }

    pub fn stream(&self, scratch: Scratch, sink: &mut BatchSink) -> Result<()> {
        let rows = self.footer.rows;
        let batch_rows = (batch_cells() / self.cells_per_row().max(1)).max(MIN_TILE_ROWS);
        let readers = self.readers_of(self.tile_rows().min(batch_rows), Start::default())?;
        let overflow = scratch.filter(|storage| storage.room() > 0).map(Overflow::new);
        let mut readers = Vec::from_iter(readers.into_iter().map(|it| it.with_overflow(overflow.as_ref())));
        let mut heights = (0..rows.max(1)).step_by(batch_rows).map(|top| batch_rows.min(rows - top));
        let mut next = || heights.next().map(|rows| self.next_rows(&mut readers, rows)?.into_contents()).transpose();
        // The next batch is decoded while the sink takes this one.
        let mut batch = next()?;
        while let Some(current) = batch {
            let mut following = Ok(None);
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| following = next());
                sink(current)
            })?;
            batch = following?;
        }
        Ok(())
    }

    /// Whether the builder's numbers are all that there is to know of each column, so that batches can carry them.
    pub fn needs_no_typing(&self) -> bool {
        let Settings { missing_codes, na_strings, is_data_set, .. } = self.settings;
        let is_final = |Field { column, .. }: &Field| match column.kind {
            ColumnType::String | ColumnType::Text | ColumnType::Category => false,
            ColumnType::Date | ColumnType::Duration => !is_data_set,
            ColumnType::Boolean => !missing_codes.contains_key(&folded(&column.name)) && na_strings.is_empty(),
            _ => true,
        };
        !self.picks.is_empty() && self.picked().all(is_final)
    }

    fn picked(&self) -> impl Iterator<Item = &Field> {
        self.picks.iter().map(|&at| &self.fields[at])
    }

    fn builder(&self) -> Result<FrameBuilder<'a>> {
        let mut builder = FrameBuilder::new(self.settings).picking_from(fields::offered_names(&self.fields));
        builder.columns(self.picked().map(|field| field.column.clone()).collect())?;
        Ok(builder)
    }

    fn tile_rows(&self) -> usize {
        (TILE_CELLS / self.picks.len().max(1)).max(MIN_TILE_ROWS)
    }

    /// How many cells a row counts as in a batch. Long texts count as several, by the row group that has the longest.
    fn cells_per_row(&self) -> usize {
        let leaves =
            self.picked().filter_map(|it| if let Storage::Leaf(leaf, _) = it.storage { Some(leaf) } else { None });
        let leaves = Vec::from_iter(leaves);
        let row_bytes = |group: &RowGroupMetaData| {
            let bytes = leaves.iter().map(|&leaf| group.column(leaf).uncompressed_size().max(0));
            (bytes.fold(0, i64::saturating_add) / group.num_rows().max(1)) as usize
        };
        let longest = self.footer.metadata.row_groups().iter().map(row_bytes).max().unwrap_or(0);
        self.picks.len().max(longest / TEXT_BYTES_PER_CELL)
    }

    fn readers(&self, start: Start) -> Result<Vec<ColumnReader<'_>>> {
        self.readers_of(self.tile_rows(), start)
    }

    /// Readers that decode so many rows at a time.
    fn readers_of(&self, rows: usize, start: Start) -> Result<Vec<ColumnReader<'_>>> {
        let rows = rows.min(self.footer.rows).max(1);
        self.picked().map(|field| ColumnReader::new(self.file, &self.footer, field, start, rows)).collect()
    }

    /// Fills a band with the readers' next rows.
    fn fill(&self, band: &mut Band, readers: &mut [ColumnReader]) -> Result<()> {
        let height = if readers.is_empty() { 0 } else { band.height() };
        for start in (0..height).step_by(self.tile_rows()) {
            let end = height.min(start + self.tile_rows());
            for (col, (reader, field)) in readers.iter_mut().zip(self.picked()).enumerate() {
                let mut top = start;
                while top < end {
                    let array = reader.next(end - top).map_err(in_column(field))?;
                    values::write(&*array, band, top, col, self.settings.is_data_set).map_err(in_column(field))?;
                    top += array.len();
                }
            }
        }
        Ok(())
    }

    fn batch(&self, readers: &mut [ColumnReader], rows: usize) -> Result<Dense> {
        self.next_rows(readers, rows).map(FrameBuilder::into_batch)
    }

    /// A builder that holds the readers' next rows.
    fn next_rows(&self, readers: &mut [ColumnReader], rows: usize) -> Result<FrameBuilder<'a>> {
        let (mut builder, readers) = (self.builder()?, Mutex::new(readers));
        builder.fill_bands(&[rows], |_, band| self.fill(band, &mut readers.lock().expect("never poisoned")))?;
        Ok(builder)
    }
}

impl Scan for Table<'_> {
    fn width(&self) -> usize {
        self.picks.len()
    }

    fn names(&self) -> Option<Vec<String>> {
        Some(self.picked().map(|field| field.column.name.clone()).collect())
    }

    fn sample(&self, min_rows: usize) -> Result<Option<Sample>> {
        let total_rows = self.footer.rows;
        let rows = self.batch(&mut self.readers(Start::default())?, min_rows.min(total_rows));
        Ok(rows.ok().map(|rows| Sample { rows, total_rows }))
    }

    fn batches(&self, min_rows: usize) -> Result<Batches<'_>> {
        let (max_rows, batch_rows) = (self.footer.rows, min_rows.max(BATCH_TILES * self.tile_rows()));
        let mut readers = self.readers(Start::default())?;
        let batch = move |top| self.batch(&mut readers, batch_rows.min(max_rows - top));
        Ok(Batches { max_rows, iter: Box::new((0..max_rows).step_by(batch_rows).map(batch)) })
    }
}

fn in_column(field: &Field) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("column {:?}", field.column.name))
}
