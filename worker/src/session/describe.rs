//! Answers a request for a data set's dictionary.

use fedra_common::data::frame::ColumnType;
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary, Description, PersonEntry};
use fedra_common::protocol::udf::Source;
use fedra_common::text::folded;
use fedra_common::{ErrorKind, Result};

use super::Session;
use crate::access::{Form, OpenTable};
use crate::data::values::is_positional;

impl Session {
    /// Opens a data set as a job would, so the same rules decide who sees it and which columns. Of its cells, only
    /// their types and their number go into the answer.
    pub(super) fn describe(&mut self, name: &str) -> Result<Description> {
        let table = match self.open_whole(name, true) {
            // A frame takes more memory than a matrix, and has a limit on its columns.
            Err(error) if error.kind == ErrorKind::TooLarge => self.open_whole(name, false).map_err(|_| error)?,
            opened => opened?,
        };
        let types = table.loaded.texts.as_ref().map_or(&[][..], |texts| &texts.column_types);
        let names = if self.is_unnamed_matrix(&table, types)? { &[] } else { table.column_names() };
        let published = self.access.config.data_set(name).map(|data_set| &data_set.published);
        let is_person = |name: &str| table.person.as_deref().is_some_and(|person| folded(person) == folded(name));

        let entry = |(col, name): (usize, &String)| {
            let mut entry = ColumnEntry::new(name.clone(), types.get(col).copied().unwrap_or(ColumnType::Unknown));
            if let Some(published) = published {
                entry = published.complete(entry);
            }
            if !table.policy.single_values || is_person(name) {
                entry.categories.clear();
            }
            entry
        };
        let person = table.person.as_ref().map(|_| PersonEntry {
            column: names.iter().find(|name| is_person(name)).cloned(),
            has_one_row: published.and_then(|published| published.one_row_per_person),
        });
        let shape = table.loaded.cells.shape();
        let dictionary = DataDictionary {
            width: shape.cols,
            columns: names.iter().enumerate().map(entry).collect(),
            person,
            policy: table.policy,
            has_output: table.has_output,
        };
        Ok(Description { rows: shape.rows, dictionary })
    }

    fn open_whole(&mut self, name: &str, as_frame: bool) -> Result<OpenTable> {
        let source = Source::DataSet { name: name.into(), columns: Vec::new() };
        self.access.open(&source, Form { as_frame, ..Form::default() }, &self.state.catalog, &self.usage)
    }

    /// Whether the table is only numbers, under the names that a frame makes up where neither the file nor the steward
    /// gives any.
    fn is_unnamed_matrix(&self, table: &OpenTable, types: &[ColumnType]) -> Result<bool> {
        let data_set = self.access.config.data_set(&table.data_set);
        if data_set.is_some_and(|it| it.visible.is_some() || it.published.mentions().next().is_some())
            || types.iter().any(|kind| kind.holds_text())
            || !is_positional(table.column_names())
        {
            return Ok(false);
        }
        let catalog = &self.state.catalog;
        Ok(catalog
            .column_names(&self.access.internal_key(&table.data_set, &[], catalog)?, &self.access.pins)?
            .is_empty())
    }
}
