//! The ops that group and join a range's rows by their keys.
//!
//! Each job has three steps. One op makes an *index* of the keys. A second counts the rows of the result, since a shape
//! must be known before its op is traced. The others then move or summarise columns by the index. Only these ops can
//! read an index, and it never leaves a site that releases only aggregates.
#![deny(clippy::wildcard_enum_match_arm)]

use std::sync::Arc;

use super::properties::{reducing, row_wise, whole};
use super::{Aggregate, Cost, Density, Flow, Grain, MergeKind, Op, Properties, Summand};
use crate::{Result, Shape, bail, ensure};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Keyed {
    /// An index that gives each row its group, numbered from 1 in the order of their first rows. A row with a missing
    /// key has NaN.
    Group(Keys),
    /// From an index of groups, a row of two cells: their number, and 1 if some row is in none.
    CountGroups,
    /// A row for each of the `groups`. The inputs are their index, the values, and for [`Summary::Pick`] a column to
    /// order the rows by.
    Summarise { summary: Summary, groups: usize },
    /// An index with a number for each row of the left keys and then of the right ones. Rows with equal numbers match,
    /// and one with NaN matches none.
    Match { keys: Keys, join: Join, relationship: Relationship },
    /// From an index of matches, the number of rows in the join.
    CountPairs(Join),
    /// From an index of matches, one with a left and a right position for each of the join's `rows`. They count from 1
    /// and rise, and a left row with no match has NaN beside it.
    Pair { join: Join, rows: usize },
    /// The rows of the second input at one side's positions in an index of pairs. An index of groups counts as having
    /// only a left side, and so gives each row the values of its group.
    Take { side: Side, gap: Gap },
}

/// How to compare each key. The keys' columns lie side by side in one matrix.
pub type Keys = Arc<[KeyKind]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyKind {
    /// One column of numbers.
    Number,
    /// The three [layers](crate::data::frame::Cell) of a frame's column. Any spelling of a number is that number.
    Cell,
    /// The same three layers, compared by their texts. A bare number has its plainest spelling.
    Spelling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Summary {
    Sum {
        skips_nan: bool,
    },
    Mean {
        skips_nan: bool,
    },
    Min {
        skips_nan: bool,
    },
    Max {
        skips_nan: bool,
    },
    /// The cells of the row with the least order or, if `last`, the greatest. Ties go by position, and a row whose
    /// order is NaN is passed over.
    Pick {
        last: bool,
        gap: Gap,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Join {
    pub left_rows: usize,
    /// Whether a left row with no match stays, as in a left join.
    pub keeps_unmatched: bool,
}

/// On which sides a key that matches may be in several rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relationship {
    /// On either, but no key on both.
    NotManyToMany,
    OneToOne,
    OneToMany,
    ManyToOne,
    ManyToMany,
    /// A key that repeats on both sides matches only in its first left row. This is for the stand-ins of a rehearsal,
    /// whose rows are repeated.
    Thinned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Left,
    Right,
}

/// What fills a row that has no source. A missing cell of a frame has a NaN for its number, and zeros for its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    Nan,
    Zero,
}

impl KeyKind {
    /// The number of columns that one key takes.
    pub fn width(self) -> usize {
        if self == Self::Number { 1 } else { 3 }
    }
}

impl Gap {
    pub fn cell(self) -> f64 {
        if self == Self::Nan { f64::NAN } else { 0.0 }
    }
}

impl Keyed {
    /// These ops' part of the [table of ops](Op::properties).
    pub(super) fn properties(&self) -> Properties<'_> {
        let flow = Flow::Keyed(self);
        let count =
            |name| reducing(name, flow, Aggregate::Count, MergeKind::MatrixSum(Summand::Table)).grain(Grain::Range);
        match self {
            Self::Group(_) => whole("group by key", flow).cost(Cost::Heavy),
            Self::CountGroups => count("number of groups"),
            Self::Summarise { summary, .. } => whole([summary.name(), "by key"], flow).cost(Cost::Heavy),
            Self::Match { .. } => whole("match keys", flow).cost(Cost::Heavy),
            Self::CountPairs(_) => count("number of joined rows"),
            Self::Pair { .. } => whole("pair rows", flow).cost(Cost::Heavy),
            Self::Take { .. } => row_wise("join rows", flow).cuts_first(1).density(Density::OfInput(1)),
        }
    }

    /// These ops' part of the [shape rule](Op::shape). `op` is the one that holds `self`.
    pub(super) fn shape(&self, op: &Op, inputs: &[Shape]) -> Result<Shape> {
        let index = |cols: usize| match inputs.first() {
            Some(index) if index.cols == cols => Ok(index.rows),
            _ => bail!("the first input of `{op}` is no index"),
        };
        let check_keys = |keys: &Keys| {
            let width: usize = keys.iter().map(|kind| kind.width()).sum();
            ensure!(width > 0 && inputs.iter().all(|input| input.cols == width), "these are not the keys of `{op}`");
            Ok(())
        };
        let check_join = |join: &Join| {
            op.arity::<1>(inputs)?;
            ensure!(join.left_rows <= index(1)?, "the index of `{op}` has fewer rows than its left side");
            Ok(())
        };
        Ok(match self {
            Self::Group(keys) => {
                let [rows] = op.arity(inputs)?;
                check_keys(keys).map(|()| Shape::new(rows.rows, 1))?
            }
            Self::CountGroups => op.arity::<1>(inputs).and(index(1)).map(|_| Shape::new(1, 2))?,
            Self::Summarise { summary, groups } => {
                let (rows, is_pick) = (index(1)?, matches!(summary, Summary::Pick { .. }));
                let values = if is_pick { op.arity::<3>(inputs)?[1] } else { op.arity::<2>(inputs)?[1] };
                let is_column = |order: &Shape| [Shape::new(rows, 1), Shape::SCALAR].contains(order);
                ensure!(values.rows == rows && inputs[2..].iter().all(is_column), "`{op}` needs {rows} rows");
                ensure!(*groups <= rows, "`{op}` cannot have more groups than rows");
                values.with_rows(*groups)
            }
            Self::Match { keys, join, .. } => {
                let [left, right] = op.arity(inputs)?;
                ensure!(left.rows == join.left_rows, "the left side of `{op}` does not have the stated rows");
                check_keys(keys).map(|()| Shape::new(left.rows + right.rows, 1))?
            }
            Self::CountPairs(join) => check_join(join).map(|()| Shape::SCALAR)?,
            Self::Pair { join, rows } => check_join(join).map(|()| Shape::new(*rows, 2))?,
            Self::Take { side: Side::Left, .. } => op.arity::<2>(inputs)?[1].with_rows(index(1).or(index(2))?),
            Self::Take { side: Side::Right, .. } => op.arity::<2>(inputs)?[1].with_rows(index(2)?),
        })
    }
}

impl Summary {
    fn name(self) -> &'static str {
        match self {
            Self::Sum { .. } => "sum",
            Self::Mean { .. } => "mean",
            Self::Min { .. } => "min",
            Self::Max { .. } => "max",
            Self::Pick { last: false, .. } => "first",
            Self::Pick { last: true, .. } => "last",
        }
    }
}
