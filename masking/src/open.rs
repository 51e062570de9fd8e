//! The coordinator's side of a secure sum: adds the shares, and reads the total if it opens.

use fedra_common::exec::total::{Exact, Terms};
use fedra_common::memory::Buffer;
use fedra_common::protocol::sums::{Gate, Share, Sum};
use fedra_common::{Error, Result};

use crate::claim;
use crate::digest::stream;
use crate::gate::{self, SLOT_WORDS};
use crate::layout::{CHECK, FIRST_CELL, FIRST_FLAG, HAS_SMALL_CELL, Layout, OUT_OF_RANGE, Parts, Sign};

/// What the shares of all members add up to.
pub enum Outcome {
    Total(Terms<'static>),
    /// Some site has sent noise. With no gate it has a small cell, and with one a cell whose rows all count as no one.
    SmallAtASite,
    /// Some site has a number that does not fit the encoding.
    OutOfRange,
    /// A pooled count is small. With [`Gate::ByCell`], this has what is known of each cell's.
    Shut(Vec<PooledCount>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PooledCount {
    Zero,
    Small,
    Enough,
}

/// Opens a sum from the share of each member. `expected` has as many numbers and flags as their terms, and `cells` is
/// the number of cells that can be withheld.
pub fn open(sum: &Sum, expected: &Terms, cells: usize, shares: &[Share]) -> Result<Outcome> {
    let ungated = Layout::new(sum.encoding, expected, if sum.gate == Gate::ByCell { 2 * cells } else { 0 }, 0);
    let length = shares.first().map_or(0, |share| share.0.len());
    let layout = Layout { slots: length.saturating_sub(ungated.words()) / SLOT_WORDS, ..ungated };
    if layout.words() != length || shares.iter().any(|share| share.0.len() != length) {
        return Err(no_total());
    }
    let mut words = Buffer::filled(length, 0)?;
    shares.iter().for_each(|share| layout.combine(&mut words, Sign::Plus, &share.0));

    let Parts { signals, slots, value } = layout.parts(&mut words);
    if signals[CHECK] != 0 {
        return Err(no_total());
    }
    let has_small_cell = signals[HAS_SMALL_CELL] != 0;
    if slots.iter().any(gate::is_shut) || (has_small_cell && sum.gate == Gate::ByCell) {
        return Ok(Outcome::Shut(pooled_counts(signals[FIRST_CELL..].as_chunks().0, slots)));
    }
    if has_small_cell {
        return Ok(Outcome::SmallAtASite);
    }
    if !slots.is_empty() {
        layout.combine_values(value, Sign::Minus, &stream(&gate::unlock(slots)?, value.len())?);
    }
    if value[OUT_OF_RANGE] != 0 {
        return Ok(Outcome::OutOfRange);
    }
    let flags = Buffer::collect(value[FIRST_FLAG..][..layout.flags].iter().map(|&word| word != 0))?;
    let claims = claim::read(value[layout.first_claim()..].as_chunks().0)?;
    let start = length - value.len();
    let number = Box::new(move |at| read_number(layout, &words[start..], at));
    Ok(Outcome::Total(Terms { count: layout.numbers, number, flags, claims }))
}

fn no_total() -> Error {
    Error::invalid("the sites' shares do not add up to a total, so they were not all computed in the same way")
        .with_help("in a cohort, a data set and its columns must have the same names at every site")
}

fn pooled_counts(cell_flags: &[[u64; 2]], slots: &[[u64; SLOT_WORDS]]) -> Vec<PooledCount> {
    let per_cell = slots.len() / cell_flags.len().max(1);
    let count = |(cell, flags): (usize, &[u64; 2])| match flags {
        _ if slots[cell * per_cell..][..per_cell].iter().any(gate::is_shut) => PooledCount::Small,
        [0, 0] => PooledCount::Zero,
        [_, 0] => PooledCount::Enough,
        _ => PooledCount::Small,
    };
    cell_flags.iter().enumerate().map(count).collect()
}

fn read_number(layout: Layout, value: &[u64], at: usize) -> Exact {
    let fixed_point = layout.fixed_point;
    match value[layout.flags_of(at)..layout.flags_of(at + 1)] {
        [] | [0, 0] => {
            fixed_point.decode(&value[layout.first_number() + at * fixed_point.words..][..fixed_point.words])
        }
        [_, 0] => f64::INFINITY.into(),
        [0, _] => f64::NEG_INFINITY.into(),
        _ => f64::NAN.into(),
    }
}
