//! The categories that a steward has published, which a member may name however few of its rows hold them.

use fedra_common::data::frame::{Cell, ColumnType};
use fedra_common::text::folded;

use crate::access::OpenTable;
use crate::config::Published;
use crate::release::provenance::ColumnSet;

/// The published categories of the columns that a job has opened.
#[derive(Default)]
pub struct DeclaredCategories(Vec<Column>);

struct Column {
    /// Its number in the job.
    number: ColumnSet,
    kind: ColumnType,
    categories: Vec<String>,
}

impl DeclaredCategories {
    /// Adds those of a table whose columns have these numbers in the job.
    pub fn add(&mut self, table: &OpenTable, published: &Published, numbers: &ColumnSet) {
        let Some(first) = numbers.ranges().first().filter(|_| table.policy.single_values) else { return };
        for (at, name) in table.column_names().iter().map(|name| folded(name)).enumerate() {
            let is_person = table.person.as_deref().is_some_and(|person| folded(person) == name);
            let number = ColumnSet::of(std::iter::once(first.start + at..first.start + at + 1));
            if let Some(categories) = published.categories.get(&name).filter(|_| !is_person)
                && self.0.iter().all(|known| known.number != number)
            {
                let kind = table.loaded.column_types.get(at).copied().unwrap_or(ColumnType::Fp64);
                self.0.push(Column { number, kind, categories: categories.clone() });
            }
        }
    }

    /// Each category of these columns, with the cell that holds it.
    pub fn of(&self, columns: &ColumnSet) -> impl Iterator<Item = (&str, Cell)> {
        let own = self.0.iter().filter(|column| !column.number.intersection(columns).is_empty());
        own.flat_map(|it| it.categories.iter().map(|name| (name.as_str(), Cell::of_category(name, it.kind))))
    }
}
