//! Opens a source, and does on top of it what is the same for every format.

mod stream;

use std::cell::OnceCell;
use std::sync::Arc;

use fedra_common::data::Stored;
use fedra_common::data::compressed::CompressionMode;
use fedra_common::data::frame::{ColumnType, Frame};
use fedra_common::data::streamed::Storage;
use fedra_common::protocol::udf::Features;
use fedra_common::{Error, Result, bail, ensure};

pub use self::stream::TableSink;
use crate::postgres::{Snapshot, SnapshotSource};
use crate::settings::{DataType, Settings};
use crate::source::{Projection, Source};
use crate::typing::{self, Facts, matrix};
use crate::{
    CompressedMatrix, Contents, Options, ReadOptions, SourceFile, Version, columns, compress, format, missing,
};

/// What a read gives, with what it found out about the columns.
pub struct Typed {
    pub contents: Contents,
    /// The types of a frame's columns. A named data set's matrix has them only if it has dates, durations or a column
    /// with no value, and its other columns are then `Fp64`.
    pub column_types: Vec<ColumnType>,
    /// For each column of a frame whose dates or numbers are left as text, the reason.
    pub warnings: Vec<Error>,
}

/// An open source of any format.
///
/// Its methods pick `columns` by name, ignoring case and outer spaces, in the order given. An empty list is all of
/// them.
pub struct Reader {
    source: Box<dyn Source>,
    settings: Settings,
    /// The names in the source. Looking for them again would disturb a stream that is under way.
    names: OnceCell<Result<Vec<String>>>,
    scratch: Option<Arc<dyn Storage>>,
}

impl Reader {
    fn new(source: Box<dyn Source>, settings: Settings) -> Self {
        Self { source, settings, names: OnceCell::new(), scratch: None }
    }

    /// The same reader, whose [streams](Self::stream) may put in this storage what they have no memory for.
    pub fn with_scratch(self, storage: Arc<dyn Storage>) -> Self {
        Self { scratch: Some(storage), ..self }
    }

    /// Opens a file as DML's `read` does, with the options of its `.mtd` and these arguments.
    pub fn open(file: SourceFile, arguments: &Options) -> Result<Self> {
        let settings = Settings::new(file.mtd.as_deref(), arguments)?;
        Ok(Self::new(format::open(file, settings.clone())?, settings))
    }

    /// Opens a site's named data set. Unlike [`Self::open`], it finds the header, separator and decimal mark unless
    /// they are stated, gives the columns their types, and takes an empty cell for missing, never for 0.
    pub fn open_data_set(file: SourceFile, options: &ReadOptions, as_frame: bool) -> Result<Self> {
        let settings = options.settings(file.mtd.as_deref())?.for_data_set(as_frame);
        Ok(Self::new(format::open(file, settings.clone())?, settings))
    }

    /// Opens the rows of a query as a site's named data set.
    pub fn open_snapshot(snapshot: Arc<Snapshot>, options: &ReadOptions, as_frame: bool) -> Result<Self> {
        let settings = options.settings(None)?.for_data_set(as_frame);
        Ok(Self::new(Box::new(SnapshotSource { snapshot, settings: settings.clone() }), settings))
    }

    /// The version that the data had when it was opened.
    pub fn version(&self) -> Version {
        self.source.version()
    }

    /// The names that the source gives its columns. Empty if it gives none.
    pub fn column_names(&self) -> Result<Vec<String>> {
        self.names.get_or_init(|| self.source.column_names()).clone()
    }

    /// The options that state the layout which was found, so that it need not be found again.
    pub fn layout(&self) -> Result<Options> {
        self.source.layout()
    }

    /// After a read of a LIBSVM file, what it showed of its features.
    pub fn features(&self) -> Option<Features> {
        self.source.features()
    }

    pub fn read(&self, columns: &[String]) -> Result<Contents> {
        Ok(self.read_typed(columns)?.contents)
    }

    pub fn read_typed(&self, columns: &[String]) -> Result<Typed> {
        let mut typed = self.typed(self.source.read(projection(columns))?, columns, &mut Vec::new())?;
        if let Contents::Matrix { cells, .. } = &typed.contents {
            typed.column_types = self.matrix_types(&cells.clone().into(), &typed.column_types)?;
        }
        Ok(typed)
    }

    /// The [types](Typed::column_types) of a whole matrix, whose columns were read with these.
    pub fn matrix_types(&self, cells: &Stored, kinds: &[ColumnType]) -> Result<Vec<ColumnType>> {
        if self.settings.is_data_set { matrix::column_types(cells, kinds) } else { Ok(Vec::new()) }
    }

    /// Types what the source gave. A matrix comes with the types that its columns had as a frame, if they were one.
    fn typed(&self, contents: Contents, columns: &[String], facts: &mut Vec<Facts>) -> Result<Typed> {
        let settings = &self.settings;
        let (mut contents, mut column_types, warnings) = match contents {
            other if !settings.is_data_set => (columns::convert(other, settings.data_type)?, Vec::new(), Vec::new()),
            Contents::Scalar { .. } => bail!("it does not hold a table"),
            Contents::Matrix { mut cells, names } if !self.is_frame() && !settings.states_types() => {
                let was_sparse = cells.is_sparse();
                missing::mask_everywhere(&mut cells, settings)?;
                let mut cells = Stored::from(cells);
                missing::mask_columns(&mut cells, names.as_deref(), &settings.missing_codes)?;
                (Contents::Matrix { cells: cells.whole()?.in_form(was_sparse)?, names }, Vec::new(), Vec::new())
            }
            Contents::Matrix { cells, names } => self.type_frame(columns::to_frame(cells, names)?, columns, facts)?,
            Contents::Frame(frame) => self.type_frame(frame, columns, facts)?,
        };
        if let Contents::Frame(frame) = &mut contents {
            frame.number_booleans()?;
            column_types = kinds_of(frame);
        }
        Ok(Typed { contents, column_types, warnings })
    }

    /// Reads a matrix straight into the compressed form, so that its dense form never exists. `None` if `mode` prefers
    /// it plain, or if the source does not give batches of numbers.
    pub fn read_compressed(&self, columns: &[String], mode: CompressionMode) -> Result<Option<CompressedMatrix>> {
        let is_matrix = matches!(self.settings.data_type, None | Some(DataType::Matrix));
        if mode == CompressionMode::Plain || !is_matrix || self.settings.states_types() {
            return Ok(None);
        }
        let Some(scan) = self.source.scan(projection(columns))? else { return Ok(None) };
        let compressed = match compress::compress(&*scan, mode) {
            Err(error) if error == matrix::needs_whole_read() => None,
            other => other?,
        };
        let Some(mut compressed) = compressed else { return Ok(None) };
        if self.settings.is_data_set {
            missing::mask_columns(&mut compressed.cells, compressed.names.as_deref(), &self.settings.missing_codes)?;
            compressed.column_types = matrix::column_types(&compressed.cells, &[])?;
        }
        Ok(Some(compressed))
    }

    fn is_frame(&self) -> bool {
        self.settings.data_type == Some(DataType::Frame)
    }

    /// Types a named data set's columns. Gives the frame or matrix that was asked for, those types and any warnings.
    fn type_frame(
        &self,
        mut frame: Frame,
        columns: &[String],
        facts: &mut Vec<Facts>,
    ) -> Result<(Contents, Vec<ColumnType>, Vec<Error>)> {
        let stated = self.stated_types(&frame, columns)?;
        facts.resize(stated.len(), Facts::default());
        let unclear = typing::type_columns(&mut frame, &stated, facts, &self.settings)?;
        let kinds = kinds_of(&frame);
        if self.is_frame() {
            return Ok((Contents::Frame(frame), kinds, unclear));
        }
        if let Some(error) = unclear.into_iter().next() {
            return Err(error);
        }
        frame.number_booleans()?;
        matrix::require_numbers(&frame)?;
        // The columns of a file with no header are numbered in a frame, and have no names in a matrix.
        let names = Vec::from_iter(frame.columns.into_iter().map(|column| column.name));
        let is_unnamed =
            columns.is_empty() && names == columns::default_names(names.len())? && self.column_names()?.is_empty();
        Ok((Contents::Matrix { cells: frame.numbers, names: (!is_unnamed).then_some(names) }, kinds, Vec::new()))
    }

    /// The stated type of each column that was read.
    fn stated_types(&self, frame: &Frame, columns: &[String]) -> Result<Vec<Option<ColumnType>>> {
        let mut positions: Vec<usize> = (0..frame.columns.len()).collect();
        if let Some(schema) = self.settings.schema.as_ref().filter(|_| frame.numbers.shape().rows > 0) {
            let mut width = positions.len();
            if !columns.is_empty() {
                let names = self.column_names()?;
                let names = if names.is_empty() { columns::default_names(schema.len())? } else { names };
                (width, positions) = (names.len(), columns::pick(&names, columns)?);
            }
            ensure!(width == schema.len(), "the schema does not have one type for each column of the file");
        }
        let stated =
            frame.columns.iter().zip(positions).map(|(column, at)| self.settings.stated_type(&column.name, at));
        Ok(stated.collect())
    }
}

fn kinds_of(frame: &Frame) -> Vec<ColumnType> {
    frame.columns.iter().map(|column| column.kind).collect()
}

fn projection(columns: &[String]) -> Projection<'_> {
    if columns.is_empty() { None } else { Some(columns) }
}
