//! Checks that two data sets whose rows a script pairs by position have the same people in the same order. The
//! evidence is their `person` columns and the columns that both headers name, and only the verdict leaves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fedra_common::memory::Buffer;
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Matrix, Result};

use crate::access::Access;
use crate::data::catalog::{Catalog, LoadedTable};

/// The shared columns of one of the two data sets.
struct SharedColumns {
    file: Arc<LoadedTable>,
    numbers: Matrix,
}

/// Compares two data sets. A mismatch is the inner error, and the outer one means that there is no verdict.
pub fn check(access: &mut Access, catalog: &Catalog, names: &[String; 2]) -> Result<Result<()>> {
    let header = |name: &String| catalog.column_names(&access.internal_key(name, &[], catalog)?, &access.pins);
    let shared = shared_names(&header(&names[0])?, &header(&names[1])?);
    let config = access.config.clone();
    let data_sets = names.each_ref().map(|name| config.data_set(name));
    let persons = data_sets.map(|data_set| data_set.and_then(|it| it.person.clone()));

    // Each pair of columns is compared, and the `person` columns may differ in name.
    let mut columns = [shared.clone(), shared];
    if let [Some(ours), Some(theirs)] = &persons {
        for names in &mut columns {
            names.retain(|it| ![folded(ours), folded(theirs)].contains(&folded(it)));
        }
        columns[0].insert(0, ours.clone());
        columns[1].insert(0, theirs.clone());
    }
    if columns[0].is_empty() {
        return Ok(Ok(()));
    }
    let mut load = |side: usize| {
        let key = access.internal_key(&names[side], &columns[side], catalog)?;
        // The cause may name a hidden column.
        let file = catalog.load_pinned(&key, &access.pins).map_err(|error| match error.kind {
            ErrorKind::Invalid => {
                Error::invalid(format!("{:?}: a column that shows whose its rows are cannot be read", names[side]))
                    .with_help("its steward can see the cause in the site's log")
                    .with_private(error.to_string())
            }
            _ => error,
        })?;
        access.check_version(&names[side], &file)?;
        Ok::<_, Error>(SharedColumns { numbers: file.cells.whole()?, file })
    };
    let is_person = |col: usize| persons.iter().flatten().any(|person| folded(person) == folded(&columns[0][col]));
    let Some(col) = first_mismatch(&load(0)?, &load(1)?, is_person)? else { return Ok(Ok(())) };

    let name = &columns[0][col];
    let hides = |side: usize| data_sets[side].is_some_and(|it| it.first_hidden([&columns[side][col]]).is_some());
    let is_hidden = hides(0) || hides(1);
    let column = if is_hidden { "a column that both have".into() } else { format!("their column {name:?}") };
    let [first, second] = names;
    let message = format!("the rows of {first:?} and {second:?} are paired by position, but {column} does not agree");
    Ok(Err(Error::invalid(message)
        .with_help("ask its steward for both with the same people in the same order, or for one table")
        .with_private(format!("the column is {name:?}"))))
}

/// The names that each header has once.
fn shared_names(ours: &[String], theirs: &[String]) -> Vec<String> {
    let [ours_once, theirs_once] = [ours, theirs].map(|header| {
        let mut counts = HashMap::<String, usize>::new();
        for name in header {
            *counts.entry(folded(name)).or_default() += 1;
        }
        counts.into_iter().filter(|(name, count)| *count == 1 && !name.is_empty()).map(|(name, _)| name).collect()
    });
    let in_both = |name: &String| [&ours_once, &theirs_once].iter().all(|once: &&HashSet<String>| once.contains(name));
    ours.iter().filter(|name| in_both(&folded(name))).cloned().collect()
}

/// Finds a column that shows that the rows of the two data sets do not belong together. If an identifying column
/// agrees, others may differ, as a blood pressure does before and after treatment. But an identifying column that
/// differs is a mismatch, unless the `person` column agrees.
fn first_mismatch(
    ours: &SharedColumns,
    theirs: &SharedColumns,
    is_person: impl Fn(usize) -> bool,
) -> Result<Option<usize>> {
    let shape = ours.numbers.shape();
    if shape != theirs.numbers.shape() {
        return Ok(Some(0));
    }
    let agrees = |&col: &usize| (0..shape.rows).all(|row| ours.cell(row, col) == theirs.cell(row, col));
    let (agreeing, differing): (Vec<usize>, Vec<usize>) = (0..shape.cols).partition(agrees);
    if let Some(&col) = differing.iter().find(|&&col| is_person(col)) {
        return Ok(Some(col));
    }
    for &col in agreeing.iter().filter(|&&col| is_person(col) && !differing.is_empty()) {
        if ours.identifies(col)? {
            return Ok(None);
        }
    }
    for &col in &differing {
        if ours.identifies(col)? && theirs.identifies(col)? {
            return Ok(Some(col));
        }
    }
    for &col in agreeing.iter().filter(|_| !differing.is_empty()) {
        if ours.identifies(col)? && !ours.counts_rows(col) {
            return Ok(None);
        }
    }
    Ok(differing.first().copied())
}

impl SharedColumns {
    /// A cell in comparable form: whether it is a number, and the bits of that number or else of its text's code. A
    /// missing cell has the code zero.
    fn cell(&self, row: usize, col: usize) -> (bool, u64) {
        let number = self.numbers.get(row, col);
        let code = || self.file.texts.as_ref().map_or(0.0, |texts| texts.codes.get(row, col));
        if number.is_nan() { (false, code().to_bits()) } else { (true, (number + 0.0).to_bits()) }
    }

    /// Whether a column goes up by one from row to row. A row number agrees however the rows were sorted.
    fn counts_rows(&self, col: usize) -> bool {
        (1..self.numbers.shape().rows).all(|row| self.numbers.get(row, col) == self.numbers.get(row - 1, col) + 1.0)
    }

    /// Whether a column gives each row a text or a whole number of its own.
    fn identifies(&self, col: usize) -> Result<bool> {
        let mut cells = Buffer::collect((0..self.numbers.shape().rows).map(|row| self.cell(row, col)))?;
        let fits =
            |&(is_number, bits): &(bool, u64)| if is_number { f64::from_bits(bits).fract() == 0.0 } else { bits != 0 };
        cells.sort_unstable();
        Ok(cells.iter().all(fits) && cells.windows(2).all(|pair| pair[0] != pair[1]))
    }
}
