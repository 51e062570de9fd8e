//! Names the columns of the data that lie behind a step's inputs, for a refusal.

use std::ops::Range;
use std::sync::Arc;

use fedra_common::op::{Axis, Op};
use fedra_common::{Error, Shape};

use super::ColumnSet;
use super::sources::ColumnSources;

/// The most columns that a refusal names. Any more are only counted.
const MAX_NAMES: usize = 8;

/// The numbers that a file's columns have in a job, and their names, which are none if it has no header.
#[derive(Clone)]
pub(super) struct Header {
    pub columns: Range<usize>,
    pub names: Arc<[String]>,
}

impl Header {
    pub fn name(&self, column: usize) -> String {
        let position = column - self.columns.start;
        self.names.get(position).cloned().unwrap_or_else(|| format!("C{}", position + 1))
    }
}

/// The columns behind a step's inputs. It is cheap to make for every step, since it looks nothing up until asked.
#[derive(Clone, Default)]
pub struct InputColumns {
    pub(super) headers: Arc<Vec<Header>>,
    pub(super) inputs: Vec<(ColumnSources, Shape)>,
}

impl InputColumns {
    /// The columns behind any cell of an input.
    pub fn of_input(&self, input: usize) -> ColumnSet {
        self.inputs[input].0.all.clone()
    }

    pub fn of_all(&self) -> ColumnSet {
        ColumnSet::union(self.inputs.iter().map(|(sources, _)| &sources.all))
    }

    /// The columns behind some positions along one axis of an input.
    pub fn at(&self, input: usize, axis: Axis, positions: &[usize]) -> ColumnSet {
        let (sources, shape) = &self.inputs[input];
        let slice =
            |&at: &usize| ColumnSources::after(&Op::Slice(axis, at..at + 1), &[(sources, *shape)], *shape).0.all;
        ColumnSet::union(&Vec::from_iter(positions.iter().map(slice)))
    }

    /// The refusal, with the names of these columns at its end.
    pub fn name_in(&self, refusal: Error, columns: &ColumnSet) -> Error {
        let (mut names, mut numbers) = (Vec::new(), columns.ranges().iter().cloned().flatten());
        let mut more: usize = columns.ranges().iter().map(Range::len).sum();
        while names.len() < MAX_NAMES
            && let Some(column) = numbers.next()
        {
            let header = &self.headers[self.headers.partition_point(|header| header.columns.end <= column)];
            let name = format!("{:?}", header.name(column));
            // A data set that was opened twice has each name twice.
            if !names.contains(&name) {
                names.push(name);
            }
            more -= 1;
        }
        let named = match (&names[..], more) {
            ([], _) => return refusal,
            ([name], 0) => format!("column {name}"),
            (_, 0) => format!("columns {}", names.join(", ")),
            _ => format!("columns {} and {more} more", names.join(", ")),
        };
        Error { message: format!("{}; look at the {named}", refusal.message), ..refusal }
    }
}
