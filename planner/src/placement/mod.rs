//! Where values lie and where ops run, as types, and the [`rules`] that relate them.

pub mod rules;

use std::fmt;

use crate::FederationMap;

/// Where a value's cells are, as the script sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Placement {
    /// In one piece, at the coordinator.
    Local,
    /// In ranges of rows, each at its site.
    Rows,
    /// In ranges of columns, each at its site.
    Columns,
    /// As a partial result of each range. They merge at the coordinator, and the value is local from then on.
    Partial,
    /// In one piece, with a copy at each site that reads it.
    Replicated,
}

/// How a node's cells are divided. A matrix that is split by columns is the transposed view of one that is split by
/// rows, so ranges of rows are the only kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Partitioning {
    Local,
    Rows(FederationMap),
}

impl Partitioning {
    pub fn map(&self) -> Option<&FederationMap> {
        match self {
            Self::Local => None,
            Self::Rows(map) => Some(map),
        }
    }

    /// The placement of the cells as they are stored or, if `transposed`, of their transpose.
    pub fn placement(&self, transposed: bool) -> Placement {
        match self {
            Self::Local => Placement::Local,
            Self::Rows(_) if transposed => Placement::Columns,
            Self::Rows(_) => Placement::Rows,
        }
    }
}

/// Where an op's tasks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Sites,
    Coordinator,
}

impl Location {
    pub const BOTH: [Self; 2] = [Self::Sites, Self::Coordinator];

    pub fn other(self) -> Self {
        match self {
            Self::Sites => Self::Coordinator,
            Self::Coordinator => Self::Sites,
        }
    }

    /// The output that an op at this location needs of its inputs.
    pub fn reads(self) -> Output {
        match self {
            Self::Sites => Output::Fout,
            Self::Coordinator => Output::Lout,
        }
    }
}

/// Where an op's result is, by SystemDS's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Output {
    /// Federated output: at the sites.
    Fout,
    /// Local output: at the coordinator.
    Lout,
}

impl Output {
    pub const BOTH: [Self; 2] = [Self::Fout, Self::Lout];
}

/// What a plan does with a result: the `output` column of `--explain`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Delivery {
    pub output: Output,
    pub placement: Placement,
    /// The transfer after the op, unless the placement already implies it.
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Transfer {
    /// The ranges come to the coordinator.
    Fetch,
    /// Each site is sent its range.
    Send,
    /// Each site is sent the merged value.
    Broadcast,
}

impl fmt::Display for Placement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Local => "local",
            Self::Rows => "rows",
            Self::Columns => "columns",
            Self::Partial => "partial",
            Self::Replicated => "replicated",
        })
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Fout => "FOUT",
            Self::Lout => "LOUT",
        })
    }
}

impl fmt::Display for Delivery {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { output, placement, transfer } = self;
        match transfer {
            None => write!(out, "{output} {placement}"),
            Some(Transfer::Fetch) => write!(out, "{output} fetched"),
            Some(Transfer::Send) => write!(out, "{output} {placement}, sent"),
            Some(Transfer::Broadcast) => write!(out, "{output} {placement}, replicated"),
        }
    }
}
