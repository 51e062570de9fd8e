//! A table as jobs get it, and the key by which they ask for it.

use std::sync::Arc;

use fedra_common::data::Stored;
use fedra_common::data::compressed::CompressionMode;
use fedra_common::data::frame::ColumnType;
use fedra_common::protocol::udf::Features;
use fedra_common::text::folded;
use fedra_common::{Error, Result, bail};
use fedra_source::{Contents, ReadOptions, Typed};

use crate::config::{DataSet, Origin};
use crate::data::people::People;
use crate::data::texts::Texts;

/// Identifies a table in the cache. It holds all that decides what a load gives, but for the source's version.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TableKey {
    pub(super) origin: Origin,
    /// Whether the path is the steward's, and so may lead anywhere.
    pub(super) is_trusted: bool,
    /// For a data set, how it is read and the columns asked for.
    pub(super) data_set: Option<(ReadOptions, Vec<String>)>,
    /// Columns that the file must have, asked for or not.
    pub(super) required: Vec<String>,
    /// The column that says who each row is about.
    pub(super) person: Option<String>,
    pub(super) as_frame: bool,
    pub(super) mode: CompressionMode,
}

impl TableKey {
    /// The key of some columns of a named data set. With no `columns`, of all that are visible.
    pub fn of(data_set: &DataSet, columns: &[String], as_frame: bool) -> Self {
        let DataSet { origin, read_options, visible, person, .. } = data_set;
        let columns = if columns.is_empty() { visible.as_deref().unwrap_or_default() } else { columns };
        // Columns with missing codes or a type must exist, since the codes of a misspelt column would pass for data.
        // With a list of visible columns, the configuration has already checked their names.
        let required = read_options.described_columns().filter(|_| visible.is_none()).cloned().collect();
        let data_set = Some((read_options.clone(), columns.to_vec()));
        let (origin, person) = (origin.clone(), person.clone());
        Self { origin, is_trusted: true, data_set, required, person, as_frame, mode: CompressionMode::Plain }
    }

    /// The columns to read. Empty for all of them.
    pub(super) fn columns(&self) -> &[String] {
        self.data_set.as_ref().map_or(&[], |(_, columns)| columns)
    }

    /// The people of this key's table, if it has the `person` column just as a read of that alone would give it.
    pub(super) fn people_in(&self, table: &Contents) -> Result<Option<People>> {
        let (Contents::Frame(frame), Some(person)) = (table, &self.person) else { return Ok(None) };
        let is_person = |&col: &usize| folded(&frame.columns[col].name) == folded(person);
        match Vec::from_iter((0..frame.columns.len()).filter(is_person))[..] {
            [col] if *self == self.for_frame() => People::of(frame, col).map(Some),
            _ => Ok(None),
        }
    }

    pub fn for_frame(&self) -> Self {
        Self { as_frame: true, ..self.clone() }.with_text_columns(&[])
    }

    /// The same key with the columns at these positions kept as text, if it is of a data set's frame.
    pub fn with_text_columns(self, positions: &[usize]) -> Self {
        let positions = positions.iter().copied().filter(|_| self.as_frame);
        let data_set = self.data_set.map(|(options, columns)| (options.with_text_columns(positions), columns));
        Self { data_set, ..self }
    }

    /// The same key with at least this many features, if it is of a data set's LIBSVM file.
    pub fn with_min_features(self, count: usize) -> Self {
        let data_set = self.data_set.map(|(options, columns)| (options.with_min_features(count), columns));
        Self { data_set, ..self }
    }

    /// The same key with this mode of compression, unless it is of a frame, which is always plain.
    pub fn with_compression(self, mode: CompressionMode) -> Self {
        Self { mode: if self.as_frame { CompressionMode::Plain } else { mode }, ..self }
    }
}

/// A table in memory or in a spool, which all the jobs that open it share.
pub struct LoadedTable {
    pub cells: Stored,
    pub column_names: Vec<String>,
    /// As [`Typed::column_types`].
    pub column_types: Vec<ColumnType>,
    /// For each column whose dates are left as text, the reason.
    pub warnings: Vec<Error>,
    pub features: Option<Features>,
    /// The texts, if it is a frame.
    pub texts: Option<Arc<Texts>>,
    /// The person of each row, if the data set has a `person` column.
    pub people: Option<Arc<People>>,
    /// A hash of the source's version and the way it was read. It leaves the site, so no cell can be guessed from it.
    pub fingerprint: u64,
    /// A hash of its [`Origin`].
    pub origin_hash: u64,
    /// A hash of the source's version, however it was read.
    pub version_hash: u64,
}

impl LoadedTable {
    pub fn new(cells: Stored, column_names: Vec<String>, texts: Option<Arc<Texts>>) -> Self {
        let (column_types, warnings) = (texts.iter().flat_map(|it| it.column_types.clone()).collect(), Vec::new());
        Self {
            cells,
            column_names,
            column_types,
            warnings,
            features: None,
            texts,
            people: None,
            fingerprint: 0,
            origin_hash: 0,
            version_hash: 0,
        }
    }

    pub fn is_streamed(&self) -> bool {
        self.cells.spill().is_some()
    }

    pub(super) fn from_typed(Typed { contents, column_types, warnings }: Typed, as_frame: bool) -> Result<Self> {
        let (cells, column_names, texts) = match contents {
            Contents::Matrix { cells, names } => (cells, names.unwrap_or_default(), None),
            Contents::Frame(frame) if as_frame => {
                let names = frame.columns.iter().map(|column| column.name.clone()).collect();
                (frame.numbers.clone(), names, Some(Texts::of(&frame)?))
            }
            Contents::Frame(_) => bail!("it holds a frame, so it needs `type=\"frame\"`"),
            Contents::Scalar { .. } => bail!("it holds a scalar"),
        };
        Ok(Self { column_types, warnings, ..Self::new(cells.into(), column_names, texts) })
    }
}
