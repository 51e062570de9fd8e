//! The ops that only the coordinator runs. They have a type of their own, so the wire, the fused pass and a site's
//! guard cannot meet one.

use std::fmt;

use super::{Algebra, Cost, Density, QuantileUpdate, Scan};
use crate::{Result, Shape, bail, ensure};

/// An op on whole matrices at the coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CoordinatorOp {
    /// The row numbers, from 1, that sort the input.
    Order { decreasing: bool },
    /// The unrounded state of a running sum or product after some ranges: the merged partial results of its total.
    Carry(Scan),
    /// The coordinator's step of a search for quantiles.
    QuantileUpdate(QuantileUpdate),
    /// A linear system or a decomposition.
    Algebra(Algebra),
}

impl CoordinatorOp {
    /// The shape of the result, or why the inputs do not fit.
    pub fn shape(self, inputs: &[Shape]) -> Result<Shape> {
        match (self, inputs) {
            (Self::Order { .. }, [keys]) => Shape::new(keys.rows, 1),
            (Self::Carry(scan), &[before, next]) => {
                ensure!(before == next && before.rows == scan.carry_rows(), "{before} and {next} are not two carries");
                before
            }
            (Self::Order { .. } | Self::Carry(_), _) => bail!("`{self}` does not take {} inputs", inputs.len()),
            (Self::QuantileUpdate(update), _) => update.shape(inputs)?,
            (Self::Algebra(algebra), _) => algebra.shape(inputs)?,
        }
        .checked()
    }

    pub fn density(self) -> Density {
        match self {
            Self::QuantileUpdate(update) => update.density(),
            Self::Order { .. } | Self::Carry(_) | Self::Algebra(_) => Density::Fixed(1.0),
        }
    }

    pub fn cost(self) -> Cost<'static> {
        match self {
            Self::Algebra(_) => Cost::Cubic,
            Self::Order { .. } | Self::Carry(_) | Self::QuantileUpdate(_) => Cost::Light,
        }
    }
}

/// The op's name in plans and statistics.
impl fmt::Display for CoordinatorOp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Order { .. } => out.write_str("order"),
            Self::Carry(scan) => write!(out, "carried {}", scan.name()),
            Self::QuantileUpdate(update) => out.write_str(update.name()),
            Self::Algebra(algebra) => out.write_str(algebra.name()),
        }
    }
}
