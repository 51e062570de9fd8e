//! Reads a folder whose parts are each a whole table, and puts them one below the other.

use std::sync::Arc;

use fedra_common::data::frame::{Cell, Column, ColumnType, Dictionary, Frame};
use fedra_common::data::matrix::SparseBuilder;
use fedra_common::memory::Buffer;
use fedra_common::text::folded;
use fedra_common::{Dense, Error, Matrix, Result, Shape, ensure};
use rayon::prelude::*;

use super::scan::StackScan;
use super::{Folder, Part};
use crate::columns::{pick, select, to_frame, to_matrix};
use crate::format::Format;
use crate::settings::{DataType, Settings};
use crate::source::{BatchSink, Projection, Scan, Scratch, Source};
use crate::typing::no_texts;
use crate::{Contents, SourceFile, Version};

pub struct Stack {
    pub file: SourceFile,
    pub folder: Arc<Folder>,
    pub format: &'static Format,
    pub settings: Settings,
}

/// Where a column of the table comes from.
#[derive(Clone, Copy)]
enum Origin {
    /// The column at this position among those that were read from each part.
    Stored(usize),
    /// The key at this position among the folder's.
    Key(usize),
}

/// What is read of each part, and what becomes of it.
struct Picks {
    stored: Option<Vec<String>>,
    data_type: Option<DataType>,
    /// The table's columns, unless they are all that is read and then the keys.
    origins: Option<Vec<Origin>>,
    /// Whether the table is a matrix, if that does not follow from what is read.
    is_matrix: Option<bool>,
}

/// What was read of one part.
struct Block<'a> {
    part: &'a Part,
    frame: Frame,
    is_matrix: bool,
    has_names: bool,
}

impl Source for Stack {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        let mut names = self.stored_names()?;
        if !names.is_empty() {
            names.extend(self.keys_beside(&names).into_iter().map(|key| self.folder.keys[key].clone()));
        }
        Ok(names)
    }

    fn layout(&self) -> Result<crate::Options> {
        let part = self.folder.first_filled();
        self.open(part, self.settings.data_type).and_then(|source| source.layout()).map_err(in_part(part))
    }

    fn read(&self, wanted: Projection) -> Result<Contents> {
        let picks = self.picks(wanted)?;
        let contents = self.assembled(self.read_blocks(&picks)?, &picks)?;
        self.confirm_size(contents.numbers().expect("it is a table").shape(), wanted)?;
        Ok(contents)
    }

    fn stream(&self, wanted: Projection, scratch: Scratch, sink: &mut BatchSink) -> Result<bool> {
        let (picks, mut shape) = (self.picks(wanted)?, Shape::default());
        // The stored columns of the first rows, with types that hold all rows so far.
        let mut columns: Option<Vec<Column>> = None;
        for part in self.folder.parts.iter().filter(|part| part.bytes > 0) {
            // An error of the sink's is no part's fault.
            let mut failure = None;
            let mut take = |contents| {
                let block = Block::of(part, contents, &picks).map_err(in_part(part))?;
                if block.rows() == 0 {
                    return Ok(());
                }
                let known = columns.get_or_insert_with(|| block.frame.columns.clone());
                let block = block.with_columns(&Vec::from_iter(known.iter().map(|column| column.name.clone())))?;
                known.iter_mut().enumerate().try_for_each(|(col, column)| block.widen(col, column))?;
                let batch = self.assembled(vec![block], &picks)?;
                let Shape { rows, cols } = batch.numbers().expect("it is a table").shape();
                shape = Shape::new(shape.rows + rows, cols);
                sink(batch)
            };
            let mut take = |contents| take(contents).inspect_err(|error| failure = Some(error.clone()));
            let streamed = self.open(part, picks.data_type).and_then(|source| {
                let stored = picks.stored.as_deref();
                if source.stream(stored, scratch, &mut take)? { Ok(()) } else { take(source.read(stored)?) }
            });
            streamed.map_err(|error| failure.unwrap_or_else(|| in_part(part)(error)))?;
        }
        if shape.rows == 0 {
            return sink(self.read(wanted)?).map(|()| true);
        }
        self.confirm_size(shape, wanted).map(|()| true)
    }

    fn scan(&self, wanted: Projection) -> Result<Option<Box<dyn Scan + '_>>> {
        Ok(StackScan::new(self, wanted).map(|scan| Box::new(scan) as _))
    }
}

impl Stack {
    pub(super) fn open(&self, part: &Part, data_type: Option<DataType>) -> Result<Box<dyn Source>> {
        let cols = self.settings.cols.filter(|_| self.folder.keys.is_empty());
        let settings =
            Settings { rows: None, cols, non_zeros: None, data_type, is_part: true, ..self.settings.clone() };
        Ok(self.format.open(self.file.part(&self.folder, part)?, settings))
    }

    fn stored_names(&self) -> Result<Vec<String>> {
        let part = self.folder.first_filled();
        self.open(part, self.settings.data_type).and_then(|source| source.column_names()).map_err(in_part(part))
    }

    /// The keys that are not among the parts' own columns, where some writers repeat them.
    fn keys_beside(&self, stored: &[String]) -> Vec<usize> {
        let keys = &self.folder.keys;
        (0..keys.len()).filter(|&key| stored.iter().all(|name| folded(name) != folded(&keys[key]))).collect()
    }

    fn picks(&self, wanted: Projection) -> Result<Picks> {
        let data_type = self.settings.data_type;
        let Some(wanted) = wanted.filter(|_| !self.folder.keys.is_empty()) else {
            return Ok(Picks { stored: wanted.map(Vec::from), data_type, origins: None, is_matrix: None });
        };
        let names = self.stored_names()?;
        ensure!(!names.is_empty(), "the columns of the parts have no names to pick them by");
        let keys = self.keys_beside(&names);
        let (mut stored, mut origins) = (Vec::new(), Vec::new());
        for position in pick(&self.column_names()?, wanted)? {
            origins.push(match position.checked_sub(names.len()) {
                Some(at) => Origin::Key(keys[at]),
                None => Origin::Stored(stored.len()),
            });
            stored.extend(names.get(position).cloned());
        }
        if !stored.is_empty() {
            return Ok(Picks { stored: Some(stored), data_type, origins: Some(origins), is_matrix: None });
        }
        // One column is read only to count the rows. It may hold text, even if a matrix is wanted.
        let (stored, is_matrix) = (Some(names[..1].to_vec()), Some(data_type != Some(DataType::Frame)));
        Ok(Picks { stored, data_type: Some(DataType::Frame), origins: Some(origins), is_matrix })
    }

    /// Puts blocks with the same columns one below the other, beside their keys.
    fn assembled(&self, blocks: Vec<Block>, picks: &Picks) -> Result<Contents> {
        let origins = picks.origins.clone().unwrap_or_else(|| {
            let names = names_of(&blocks[0].frame);
            (0..names.len()).map(Origin::Stored).chain(self.keys_beside(&names).into_iter().map(Origin::Key)).collect()
        });
        let (is_matrix, has_names) = (blocks.iter().all(|block| block.is_matrix), blocks[0].has_names);
        let frame = self.stacked(blocks, &origins)?;
        let has_key_texts = self.settings.is_data_set && !self.folder.keys.is_empty();
        match (is_matrix, has_names || !self.folder.keys.is_empty()) {
            (true, false) => Ok(Contents::unnamed(frame.numbers)),
            (true, true) if !has_key_texts => to_matrix(frame),
            _ => Ok(Contents::Frame(frame)),
        }
    }

    fn confirm_size(&self, shape: Shape, wanted: Projection) -> Result<()> {
        // Where the parts are the whole table, each has checked its own width.
        let is_own_width = wanted.is_none() && !self.folder.keys.is_empty();
        let cols = self.settings.cols.filter(|_| !is_own_width).unwrap_or(shape.cols);
        self.settings.confirm_size(Shape::new(shape.rows, cols)).map(drop)
    }

    /// Reads the parts, and gives at least one block. All have the same columns, in the order of the first.
    fn read_blocks(&self, picks: &Picks) -> Result<Vec<Block<'_>>> {
        let mut blocks = Vec::new();
        // Only a few parts are open at a time.
        for parts in self.folder.parts.chunks(rayon::current_num_threads()) {
            let read = |part| self.read_block(part, picks).map_err(in_part(part));
            let read: Vec<_> = parts.par_iter().map(read).collect();
            blocks.extend(read.into_iter().collect::<Result<Vec<_>>>()?);
        }
        // A writer leaves a part for each of its tasks, and one with no rows may lack names and types too.
        if blocks.iter().any(|block| block.rows() > 0) {
            blocks.retain(|block| block.rows() > 0);
        } else {
            blocks.sort_by_key(|block| block.frame.columns.is_empty());
            blocks.truncate(1);
        }
        let names = names_of(&blocks[0].frame);
        blocks.into_iter().map(|block| block.with_columns(&names)).collect()
    }

    fn read_block<'a>(&self, part: &'a Part, picks: &Picks) -> Result<Block<'a>> {
        let stored = picks.stored.as_deref().filter(|_| part.bytes > 0);
        Block::of(part, self.open(part, picks.data_type)?.read(stored)?, picks)
    }

    fn stacked(&self, mut blocks: Vec<Block>, origins: &[Origin]) -> Result<Frame> {
        if blocks.len() == 1 && self.folder.keys.is_empty() {
            return Ok(blocks.remove(0).frame);
        }
        let column = |&origin: &Origin| match origin {
            Origin::Stored(col) => common_column(&blocks, col),
            Origin::Key(key) => Ok(Column { name: self.folder.keys[key].clone(), kind: ColumnType::String }),
        };
        let columns = origins.iter().map(column).collect::<Result<_>>()?;
        let mut dictionary = Dictionary::default();
        for block in &mut blocks {
            let own = std::mem::take(&mut block.frame.dictionary);
            let keys = block.part.values.iter().map(String::as_str).filter(|value| !value.is_empty());
            own.iter().map(|(_, text)| text).chain(keys).try_for_each(|text| dictionary.insert(text).map(drop))?;
        }
        let numbers = stacked_layer(&blocks, origins, |frame| &frame.numbers, |cell| cell.number)?;
        let texts = match dictionary.iter().next() {
            Some(_) => stacked_layer(&blocks, origins, |frame| &frame.texts, |cell| cell.code)?,
            None => no_texts(numbers.shape())?,
        };
        Ok(Frame { columns, numbers, texts, dictionary: Arc::new(dictionary) })
    }
}

impl<'a> Block<'a> {
    fn of(part: &'a Part, contents: Contents, picks: &Picks) -> Result<Self> {
        let (frame, is_matrix, has_names) = match contents {
            Contents::Frame(frame) => (frame, false, true),
            Contents::Matrix { cells, names } => {
                let has_names = names.is_some();
                (to_frame(cells, names)?, true, has_names)
            }
            Contents::Scalar { .. } => return Err(Error::invalid("it does not hold a table")),
        };
        Ok(Self { part, frame, is_matrix: picks.is_matrix.unwrap_or(is_matrix), has_names })
    }

    /// Gives `column` a type that also holds this block's column `col`.
    fn widen(&self, col: usize, column: &mut Column) -> Result<()> {
        let kinds = [column.kind, self.frame.columns[col].kind];
        // Durations are days, and the numbers of another part may be in any unit.
        let mixes_units = kinds.contains(&ColumnType::Duration) && kinds.iter().any(|kind| kind.noun() == "number");
        column.kind = kinds[0].widened(kinds[1]).ok().filter(|_| !mixes_units).ok_or_else(|| {
            let [one, other] = kinds.map(ColumnType::noun);
            Error::invalid(format!("column {} is of type {one} in one part and {other} in another", col + 1))
                .with_private(format!("{:?} in {}", column.name, self.part.path.display()))
        })?;
        Ok(())
    }

    fn rows(&self) -> usize {
        self.frame.numbers.shape().rows
    }

    /// Puts the columns in the order of `names`, which must be all of them.
    fn with_columns(self, names: &[String]) -> Result<Self> {
        let own = names_of(&self.frame);
        if own == names {
            return Ok(self);
        }
        if own.len() != names.len() || pick(&own, names).is_err() {
            return Err(Error::invalid("the parts of the folder do not all have the same columns")
                .with_help("ask only for the columns that all of them have, or export the table again")
                .with_private(format!("{} has {own:?}, and the first part {names:?}", self.part.path.display())));
        }
        let Contents::Frame(frame) = select(Contents::Frame(self.frame), Some(names))? else {
            unreachable!("some columns of a frame are a frame");
        };
        Ok(Self { frame, ..self })
    }
}

fn names_of(frame: &Frame) -> Vec<String> {
    frame.columns.iter().map(|column| column.name.clone()).collect()
}

/// A stored column, with a type that holds its cells in every part.
fn common_column(blocks: &[Block], col: usize) -> Result<Column> {
    let mut column = blocks[0].frame.columns[col].clone();
    blocks.iter().try_for_each(|block| block.widen(col, &mut column))?;
    Ok(column)
}

/// One of a frame's matrices for the whole table. `of_key` gives its value for the cell of a key.
fn stacked_layer(
    blocks: &[Block],
    origins: &[Origin],
    layer: fn(&Frame) -> &Matrix,
    of_key: fn(Cell) -> f64,
) -> Result<Matrix> {
    let shape = Shape::new(blocks.iter().map(Block::rows).sum(), origins.len()).checked()?;
    let has_keys = origins.iter().any(|origin| matches!(origin, Origin::Key(_)));
    let matrices = || blocks.iter().map(|block| layer(&block.frame));
    if !has_keys && matrices().any(Matrix::is_sparse) {
        let mut builder = SparseBuilder::new(shape, matrices().map(Matrix::non_zeros).sum())?;
        for matrix in matrices() {
            for row in 0..matrix.shape().rows {
                matrix.try_for_entries(row, |col, value| builder.push(col, value))?;
                builder.end_row()?;
            }
        }
        return Matrix::from(builder.finish()?).by_density();
    }
    let mut cells = Buffer::filled(shape.cells(), 0.0)?;
    let mut rest = &mut cells[..];
    let shares = blocks.iter().map(|block| rest.split_off_mut(..block.rows() * shape.cols).expect("it has all rows"));
    Vec::from_iter(shares).into_par_iter().zip(blocks).for_each(|(share, block)| {
        let matrix = layer(&block.frame);
        if !has_keys {
            return matrix.write_cells(share);
        }
        let keys: Vec<_> = block.part.values.iter().map(|value| of_key(Cell::of_text(value))).collect();
        for (row, out) in share.chunks_exact_mut(shape.cols).enumerate() {
            for (cell, &origin) in out.iter_mut().zip(origins) {
                *cell = match origin {
                    Origin::Stored(col) => matrix.get(row, col),
                    Origin::Key(key) => keys[key],
                };
            }
        }
    });
    Matrix::from(Dense::new(shape, cells)).by_density()
}

/// Says that an error arose in a part, and tells the data's owner in which.
pub(super) fn in_part(part: &Part) -> impl Fn(Error) -> Error {
    move |error| {
        let place = part.path.display().to_string();
        let private = error.private.as_ref().map_or(place.clone(), |private| format!("{place}: {private}"));
        error.within("a part of the folder").with_private(private)
    }
}
