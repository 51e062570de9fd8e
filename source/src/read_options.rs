//! What a site's steward has said about how one data set is to be read.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::Result;
use fedra_common::data::frame::ColumnType;
use fedra_common::text::folded;

use crate::Options;
use crate::missing::MissingCodes;
use crate::settings::Settings;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReadOptions {
    options: Options,
    missing_codes: MissingCodes,
    /// The stated types, by the folded names of their columns.
    types: BTreeMap<String, ColumnType>,
    text_columns: BTreeSet<usize>,
    min_features: usize,
    /// The folded names of all the columns that the steward has named.
    declared_columns: BTreeSet<String>,
}

impl ReadOptions {
    /// Checks the options. `missing` gives, by column, the codes that mean missing there.
    pub fn new(options: Options, missing: impl IntoIterator<Item = (String, Vec<String>)>) -> Result<Self> {
        Settings::new(None, &options)?;
        let mut missing_codes = MissingCodes::new();
        for (column, codes) in missing {
            missing_codes.entry(folded(&column)).or_default().extend(codes.iter().map(|code| code.trim().into()));
        }
        Ok(Self {
            options,
            declared_columns: missing_codes.keys().cloned().collect(),
            missing_codes,
            ..Self::default()
        })
    }

    /// Adds columns that the steward says the file has, as evidence of its header. Never pass names from a script.
    pub fn with_declared_columns(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.declared_columns.extend(columns.into_iter().map(|name| folded(name.as_ref())));
        self
    }

    /// States the types of columns, in place of those that the file has or that its cells suggest.
    pub fn with_types(mut self, types: impl IntoIterator<Item = (impl AsRef<str>, ColumnType)>) -> Self {
        self.types.extend(types.into_iter().map(|(name, kind)| (folded(name.as_ref()), kind)));
        self.declared_columns.extend(self.types.keys().cloned());
        self
    }

    /// Keeps the columns at these positions, among those that are read, as text. A stated type still holds.
    pub fn with_text_columns(self, positions: impl IntoIterator<Item = usize>) -> Self {
        Self { text_columns: positions.into_iter().collect(), ..self }
    }

    /// Gives a LIBSVM file at least this many features, unless its steward has fixed their number.
    pub fn with_min_features(self, min_features: usize) -> Self {
        Self { min_features, ..self }
    }

    /// States the number of rows, so that a table with more or fewer is an error.
    pub fn with_rows(mut self, rows: usize) -> Self {
        self.options.insert("rows".into(), rows.into());
        self
    }

    /// The folded names of the columns that have missing codes or a type stated.
    pub fn described_columns(&self) -> impl Iterator<Item = &String> {
        self.missing_codes.keys().chain(self.types.keys())
    }

    /// These options, together with those of the data set's `.mtd` file.
    pub(crate) fn settings(&self, mtd: Option<&str>) -> Result<Settings> {
        let Self { options, missing_codes, types, text_columns, min_features, declared_columns } = self.clone();
        Ok(Settings {
            missing_codes,
            types,
            text_columns,
            min_features,
            declared_columns,
            ..Settings::new(mtd, &options)?
        })
    }
}
