//! Numbers keys that are too many for a table in memory, with three sorts on disk.

use super::for_pieces;
use super::numbering::Numbering;
use crate::data::Stored;
use crate::data::streamed::{Collector, Spill};
use crate::kernel::sort::sorted_rows;
use crate::{ErrorKind, Result, Shape};

/// What `in_table` gives or, if that runs out of memory and there is a `spill`, what `by_sorting` does.
pub fn or_by_sorting<T>(
    in_table: Result<T>,
    spill: Option<&Spill>,
    by_sorting: impl FnOnce(&Spill) -> Result<T>,
) -> Result<T> {
    match (in_table, spill) {
        (Err(error), Some(spill)) if error.kind == ErrorKind::TooLarge && error.help.is_none() => by_sorting(spill),
        (outcome, _) => outcome,
    }
}

/// The numbers that an empty `numbering` would give the rows of these tables, one table after the other.
pub fn number(numbering: &Numbering, tables: &[&Stored], spill: &Spill) -> Result<Stored> {
    let rows = tables.iter().map(|keys| keys.shape().rows).sum();
    // Each row as the two words of its digest, and whether its key is missing.
    let mut digests = Collector::new(Shape::new(rows, 3), Some(spill))?;
    for keys in tables {
        for_pieces(keys, 0..keys.shape().rows, |_, keys| {
            for (row, out) in digests.next_rows(keys.shape().rows)?.chunks_exact_mut(3).enumerate() {
                let digest = numbering.digest(keys.row(row));
                let [low, high] = digest.unwrap_or_default().map(f64::from_bits);
                out.copy_from_slice(&[low, high, digest.is_none().into()]);
            }
            Ok(())
        })?;
    }
    let key_of = |row: &[f64]| [row[0], row[1], row[2]].map(f64::to_bits);
    let by_key = sorted_rows(&digests.finish()?, 3, key_of, Some(spill))?;

    // Each row's position, after that of the first row with its key.
    let mut first = None;
    let with_first = map_rows(by_key, spill, |row| {
        let (_, position) =
            *first.insert(first.filter(|(key, _)| *key == key_of(row)).unwrap_or((key_of(row), row[3])));
        [if row[2] == 0.0 { position } else { f64::INFINITY }, row[3]]
    })?;
    let (mut count, mut latest) = (0.0, None);
    let with_number = map_rows(sorted_by_first_column(with_first, spill)?, spill, |row| {
        count += f64::from(latest.replace(row[0]) != Some(row[0]));
        [row[1], if row[0].is_finite() { count } else { f64::NAN }]
    })?;
    map_rows(sorted_by_first_column(with_number, spill)?, spill, |row| [row[1]])
}

/// Sorts two columns by the first, which is not negative.
fn sorted_by_first_column(x: Stored, spill: &Spill) -> Result<Stored> {
    sorted_rows(&x, 2, |row| row[0].to_bits(), Some(spill))
}

fn map_rows<const N: usize>(x: Stored, spill: &Spill, mut map: impl FnMut(&[f64]) -> [f64; N]) -> Result<Stored> {
    let mut out = Collector::new(Shape::new(x.shape().rows, N), Some(spill))?;
    for_pieces(&x, 0..x.shape().rows, |_, piece| {
        let rows = out.next_rows(piece.shape().rows)?.as_chunks_mut().0.iter_mut().enumerate();
        rows.for_each(|(row, out)| *out = map(piece.row(row)));
        Ok(())
    })?;
    out.finish()
}
