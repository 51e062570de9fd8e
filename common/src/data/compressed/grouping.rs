//! Co-coding: chooses which columns share a code.
//! One look-up then serves them all, so sharing saves time as well as space.

use std::cmp::Reverse;

use super::codes::BYTE_CODES;
use crate::memory::Buffer;
use crate::{Dense, Result, Shape};

/// About how many rows, spread over the whole matrix, are sampled to choose a column's group.
const SAMPLE_ROWS: usize = 4096;

/// A column is tried against this many of the latest groups, which keeps the time linear in the columns.
const PARTNERS_TRIED: usize = 64;

/// Columns whose codes fit a byte.
pub struct Candidate {
    pub columns: Vec<usize>,
    pub dictionary: Dense,
    pub codes: Buffer<u8>,
}

/// Groups columns greedily, the largest dictionaries first. A column joins the group that it is most correlated with,
/// and among equals the one whose byte it fills best.
pub fn code_together(mut columns: Vec<Candidate>) -> Result<Vec<Candidate>> {
    columns.sort_by_key(|column| Reverse(column.distinct()));
    let mut groups: Vec<Candidate> = Vec::new();
    for column in columns {
        let stride = column.codes.len().div_ceil(SAMPLE_ROWS);
        let partners = groups.iter_mut().rev().take(PARTNERS_TRIED).filter_map(|group| {
            let pairs = group.pair_with(&column, stride, |_| {})?.len();
            let eighths_of_all_pairs = (8 * pairs).div_ceil(group.distinct() * column.distinct());
            Some(((eighths_of_all_pairs, Reverse(pairs)), group))
        });
        let Some((_, partner)) = partners.min_by_key(|&(rank, _)| rank) else {
            groups.push(column);
            continue;
        };
        match partner.joined(&column)? {
            Some(joined) => *partner = joined,
            None => groups.push(column),
        }
    }
    Ok(groups)
}

impl Candidate {
    fn distinct(&self) -> usize {
        self.dictionary.shape().rows
    }

    /// The distinct pairs of codes in every `stride`th row. `emit` gets each such row's index among the pairs. `None`
    /// if there are more pairs than a byte can code, or if their dictionary would outweigh the codes that it saves.
    fn pair_with(&self, other: &Self, stride: usize, mut emit: impl FnMut(u8)) -> Option<Vec<[u8; 2]>> {
        let tuple_bytes = 8 * (self.columns.len() + other.columns.len());
        let most = BYTE_CODES.min(self.codes.len() / tuple_bytes);
        let (mut places, mut pairs) = (vec![None; self.distinct() * other.distinct()], Vec::new());
        for (&ours, &theirs) in self.codes.iter().zip(other.codes.iter()).step_by(stride) {
            let place = places[usize::from(ours) * other.distinct() + usize::from(theirs)].get_or_insert_with(|| {
                pairs.push([ours, theirs]);
                (pairs.len() - 1) as u8
            });
            if pairs.len() > most {
                return None;
            }
            emit(*place);
        }
        Some(pairs)
    }

    /// Both groups under one code, or `None` if the rows hold more pairs than the sample showed.
    fn joined(&self, other: &Self) -> Result<Option<Self>> {
        let (mut codes, mut row) = (Buffer::filled(self.codes.len(), 0)?, 0);
        let emit = |code| (codes[row], row) = (code, row + 1);
        let Some(pairs) = self.pair_with(other, 1, emit) else { return Ok(None) };
        let columns = [&self.columns[..], &other.columns].concat();
        let dictionary = Dense::from_fn(Shape::new(pairs.len(), columns.len()), |code, col| {
            let [ours, theirs] = pairs[code].map(usize::from);
            col.checked_sub(self.columns.len())
                .map_or_else(|| self.dictionary.row(ours)[col], |col| other.dictionary.row(theirs)[col])
        })?;
        Ok(Some(Self { columns, dictionary, codes }))
    }
}
