//! Who is behind each position, as far as a flag needs to know.

use std::ops::Range;

use fedra_common::Result;
use fedra_common::data::Stored;

use crate::release::guard::{Listing, RowProvenance};

pub enum Persons {
    Traced(RowProvenance),
    /// A column of their numbers, with NaN for no one. A task on a cluster gets this, since it cannot trace.
    Listed(Stored),
}

impl Persons {
    /// The [number of the person](RowProvenance::person_at) at each of these positions.
    pub fn at(&self, positions: Range<usize>) -> Result<Vec<Option<usize>>> {
        Ok(match self {
            Self::Traced(provenance) if provenance.is_plain() => positions.map(Some).collect(),
            Self::Traced(provenance) => {
                let mut listing = Listing::default();
                positions.map(|position| provenance.person_at(position, &mut listing)).collect()
            }
            Self::Listed(column) => {
                column.rows(positions)?.stored().iter().map(|&it| (!it.is_nan()).then_some(it as usize)).collect()
            }
        })
    }
}
