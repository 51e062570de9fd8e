//! Finds where what a steward has published no longer fits the data.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use fedra_common::Result;
use fedra_common::data::frame::Frame;
use fedra_common::memory::Reservation;
use fedra_common::policy::Release;
use fedra_common::text::folded;
use fedra_source::{Contents, TableSink, Typed};

use crate::config::DataSet;
use crate::data::catalog::Catalog;
use crate::data::inspect::listed;
use crate::data::people::People;
use crate::data::snapshots::Pins;
use crate::data::table::TableKey;
use crate::data::values::{ColumnView, ValueKey};

/// The warnings on a data set's dictionary. `names` are its visible columns.
pub fn misfits(
    catalog: &Catalog,
    pins: &Pins,
    data_set: &DataSet,
    names: &[String],
    people: Option<&People>,
) -> Result<Vec<String>> {
    let (published, mut warnings) = (&data_set.published, Vec::new());
    let visible: BTreeSet<String> = names.iter().map(|name| folded(name)).collect();
    for (key, column) in published.mentions().filter(|(_, column)| !visible.contains(*column)) {
        warnings.push(format!("`{key}` of {column:?} is not published: there is no such visible column"));
    }
    if published.one_row_per_person == Some(true) && people.is_some_and(|people| people.most_rows > 1) {
        warnings.push("`one_row_per_person` is true, but some people have several rows".into());
    }

    let mut columns: Vec<String> = published.categories.keys().filter(|it| visible.contains(*it)).cloned().collect();
    if let Some(at) = columns.iter().position(|column| data_set.person.as_deref().map(folded).as_ref() == Some(column))
    {
        warnings.push(format!("`categories` of {:?} is not published: it is the `person` column", columns.remove(at)));
    }
    if columns.is_empty() {
        return Ok(warnings);
    }
    if !data_set.policy.single_values {
        warnings.push("`categories` is not published, since `single_values` is false".into());
        return Ok(warnings);
    }
    let least = if data_set.policy.release == Release::Rows { 1 } else { data_set.policy.min_rows as usize };
    let new_census = || Ok(Census { people, least, rows: 0, values: HashMap::new(), last: None });
    let census = catalog.stream(&TableKey::of(data_set, &columns, true), pins, new_census)?;
    let Some(frame) = &census.last else { return Ok(warnings) };
    for (col, name) in columns.iter().enumerate() {
        warnings.extend(compare(&published.categories[name], ColumnView { frame, col }, &census));
    }
    Ok(warnings)
}

/// Finds the values of each column that enough people hold.
struct Census<'a> {
    people: Option<&'a People>,
    least: usize,
    rows: usize,
    /// For each column and value, its label and up to `least` of the people who hold it.
    values: HashMap<(usize, ValueKey), (String, Vec<usize>, Reservation)>,
    last: Option<Frame>,
}

impl TableSink for Census<'_> {
    fn push(&mut self, batch: Typed) -> Result<()> {
        let Contents::Frame(frame) = batch.contents else { return Ok(()) };
        for column in (0..frame.columns.len()).map(|col| ColumnView { frame: &frame, col }) {
            for row in (0..column.rows()).filter(|&row| !column.is_missing(row)) {
                let person = self.people.map_or(Some(self.rows + row), |people| people.index_at(self.rows + row));
                let (_, holders, _) = match self.values.entry((column.col, column.key(row))) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert((column.label(row), Vec::new(), Reservation::of::<usize>(self.least + 32)?))
                    }
                };
                holders.extend(person.filter(|person| holders.len() < self.least && !holders.contains(person)));
            }
        }
        self.rows += frame.numbers.shape().rows;
        self.last = Some(frame);
        Ok(())
    }
}

/// The warnings on one column's categories.
fn compare(stated: &[String], column: ColumnView, census: &Census) -> Vec<String> {
    let &Census { people, least, .. } = census;
    // For each stated category, whether enough people hold it.
    let mut is_common: HashMap<String, bool> = stated.iter().map(|it| (column.label_of(it), false)).collect();
    let mut unlisted = BTreeSet::new();
    for (_, (label, ..)) in
        census.values.iter().filter(|(key, (_, holders, _))| key.0 == column.col && holders.len() == least)
    {
        match is_common.get_mut(label) {
            Some(is_common) => *is_common = true,
            None => drop(unlisted.insert(label)),
        }
    }
    let rare = listed(stated.iter().filter(|it| !is_common[&column.label_of(it)]).map(|it| format!("{it:?}")));
    let unlisted = listed(unlisted.iter().map(|it| format!("{it:?}")));
    let (name, unit, mut warnings) = (column.name(), if people.is_some() { "people" } else { "rows" }, Vec::new());
    if !rare.is_empty() {
        warnings.push(format!("`categories` of {name:?} publishes what fewer than {least} {unit} hold: {rare}"));
    }
    if !unlisted.is_empty() {
        warnings.push(format!("`categories` of {name:?} lacks what {least} or more {unit} hold: {unlisted}"));
    }
    warnings
}
