//! Finds where what a steward has published no longer fits the data.

use std::collections::{BTreeSet, HashMap};

use fedra_common::Result;
use fedra_common::data::frame::{Column, Frame};
use fedra_common::policy::Release;
use fedra_common::text::folded;

use crate::config::DataSet;
use crate::data::catalog::{Catalog, TableKey};
use crate::data::inspect::listed;
use crate::data::people::People;
use crate::data::values::ColumnView;

/// The warnings on a data set's dictionary. `names` are its visible columns.
pub fn misfits(
    catalog: &Catalog,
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
    let table = catalog.read(&TableKey::of(data_set, &columns, true))?;
    let Some(texts) = &table.texts else { return Ok(warnings) };
    let column = |(name, &kind): (&String, _)| Column { name: name.clone(), kind };
    let frame = Frame {
        columns: table.column_names.iter().zip(&texts.column_types).map(column).collect(),
        numbers: table.cells.whole()?,
        texts: texts.codes.clone(),
        dictionary: texts.dictionary.clone(),
    };
    for (col, name) in columns.iter().enumerate() {
        let column = ColumnView { frame: &frame, col };
        warnings.extend(compare(data_set, &published.categories[name], column, table.people.as_deref())?);
    }
    Ok(warnings)
}

/// The warnings on one column's categories.
fn compare(data_set: &DataSet, stated: &[String], column: ColumnView, people: Option<&People>) -> Result<Vec<String>> {
    let least = if data_set.policy.release == Release::Rows { 1 } else { data_set.policy.min_rows as usize };
    // For each stated category, whether enough people hold it.
    let mut is_common: HashMap<String, bool> = stated.iter().map(|it| (column.label_of(it), false)).collect();
    let mut unlisted = BTreeSet::new();
    for value in column.value_counts(people)?.iter().filter(|value| value.people >= least) {
        let label = column.label(value.row);
        match is_common.get_mut(&label) {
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
    Ok(warnings)
}
