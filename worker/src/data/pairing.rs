//! Checks that two data sets whose rows a script pairs by position have the same people in the same order. The
//! evidence is their `person` columns and the columns that both headers name, and only the verdict leaves.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use fedra_common::data::{Stored, common_pieces};
use fedra_common::memory::Buffer;
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result};

use crate::access::Access;
use crate::data::catalog::Catalog;

/// The shared columns of one of the two data sets.
struct SharedColumns {
    numbers: Stored,
    codes: Option<Stored>,
}

/// A cell in comparable form: whether it is a number, and the bits of that number or else of its text's code. A missing
/// cell has the code zero.
type Cell = (bool, u64);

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
        let for_job = |cells: &Stored| cells.for_job(&access.pins.cancelled);
        let codes = file.texts.as_ref().map(|texts| for_job(&texts.codes));
        Ok::<_, Error>(SharedColumns { numbers: for_job(&file.cells), codes })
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
    let mut agrees = vec![true; shape.cols];
    for rows in common_pieces(&[&ours.numbers, &theirs.numbers]) {
        let (ours, theirs) = (ours.cells(rows.clone())?, theirs.cells(rows.clone())?);
        for (col, agrees) in agrees.iter_mut().enumerate() {
            *agrees = *agrees && (0..rows.len()).all(|row| ours(row, col) == theirs(row, col));
        }
    }
    let (agreeing, differing): (Vec<usize>, Vec<usize>) = (0..shape.cols).partition(|&col| agrees[col]);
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
        if ours.identifies(col)? && !ours.counts_rows(col)? {
            return Ok(None);
        }
    }
    Ok(differing.first().copied())
}

impl SharedColumns {
    /// The cells of these rows, by their row among them and their column.
    fn cells(&self, rows: Range<usize>) -> Result<impl Fn(usize, usize) -> Cell + use<>> {
        let codes = self.codes.as_ref().map(|codes| codes.rows(rows.clone())).transpose()?;
        let numbers = self.numbers.rows(rows)?;
        Ok(move |row, col| match numbers.get(row, col) {
            number if number.is_nan() => (false, codes.as_ref().map_or(0.0, |codes| codes.get(row, col)).to_bits()),
            number => (true, (number + 0.0).to_bits()),
        })
    }

    /// Whether `holds` is true of each cell of a column, from the top.
    fn all(&self, col: usize, mut holds: impl FnMut(Cell) -> Result<bool>) -> Result<bool> {
        for rows in common_pieces(&[&self.numbers]) {
            let cell = self.cells(rows.clone())?;
            for row in 0..rows.len() {
                if !holds(cell(row, col))? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Whether a column goes up by one from row to row. A row number agrees however the rows were sorted.
    fn counts_rows(&self, col: usize) -> Result<bool> {
        let mut previous = None;
        self.all(col, |(is_number, bits)| {
            let number = if is_number { f64::from_bits(bits) } else { f64::NAN };
            Ok(previous.replace(number).is_none_or(|previous| number == previous + 1.0))
        })
    }

    /// Whether a column gives each row a text or a whole number of its own.
    fn identifies(&self, col: usize) -> Result<bool> {
        let mut cells = Buffer::new();
        let fits = self.all(col, |(is_number, bits)| {
            cells.push((is_number, bits)).map_err(|error| error.within("the check that two data sets line up"))?;
            Ok(if is_number { f64::from_bits(bits).fract() == 0.0 } else { bits != 0 })
        })?;
        cells.sort_unstable();
        Ok(fits && cells.windows(2).all(|pair| pair[0] != pair[1]))
    }
}
