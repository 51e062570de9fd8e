//! The longer and the shared parts of [`Op::shape`].

use super::{Axis, Generator, Op, Over, RandomDistribution, Reduction, Scan};
use crate::{Error, Result, Shape, bail, ensure};

/// The largest mean of a Poisson distribution. A draw takes steps in proportion to the standard deviation.
const MAX_POISSON_MEAN: f64 = 1e9;

impl Op {
    /// The inputs' shapes, if there are exactly `N`.
    pub(super) fn arity<const N: usize>(&self, inputs: &[Shape]) -> Result<[Shape; N]> {
        inputs.try_into().map_err(|_| Error::invalid(format!("`{self}` takes {N} inputs, not {}", inputs.len())))
    }

    /// The shape that all inputs take on when their axes of length 1 are repeated.
    pub(super) fn broadcast(&self, inputs: &[Shape]) -> Result<Shape> {
        let length = |a: usize, b: usize| if a == 1 { Some(b) } else { (b == 1 || b == a).then_some(a) };
        inputs.iter().try_fold(Shape::SCALAR, |a, &b| match (length(a.rows, b.rows), length(a.cols, b.cols)) {
            (Some(rows), Some(cols)) => Ok(Shape::new(rows, cols)),
            _ => Err(Error::invalid(format!("`{self}` cannot combine a {a} matrix with a {b} matrix"))
                .with_help("the shapes must be equal, or one must be a row or column that fits the other")),
        })
    }

    pub(super) fn reduced(&self, reduction: Reduction, over: Over, inputs: &[Shape]) -> Result<Shape> {
        use Reduction::*;
        let fits = match (reduction, over) {
            (Sum | Product | Min | Max, _) | (IndexMin | IndexMax, Over::Cols) => inputs.len() == 1,
            (Mean | Variance | Deviation, _) | (Moments, Over::All) => matches!(inputs.len(), 1 | 2),
            (Covariance, Over::All) => matches!(inputs.len(), 2 | 3),
            (IndexMin | IndexMax, Over::Rows | Over::All) | (Moments | Covariance, Over::Rows | Over::Cols) => false,
        };
        ensure!(fits, "there is no `{self}` of {} inputs", inputs.len());
        let x = inputs[0];
        if let Some(other) = inputs.iter().find(|&&other| other != x) {
            bail!("the {self} needs inputs of one shape, not {x} and {other}");
        }
        Ok(match over {
            Over::Rows => Shape::new(1, x.cols),
            Over::Cols => Shape::new(x.rows, 1),
            Over::All => Shape::new(if reduction == Moments { 3 } else { 1 }, 1),
        })
    }

    pub(super) fn scanned(&self, scan: Scan, axis: Axis, inputs: &[Shape]) -> Result<Shape> {
        let Some((&x, carry)) = inputs.split_first() else { bail!("`{self}` needs an input") };
        let is_recurrence = scan == Scan::Recurrence;
        ensure!(!is_recurrence || (x.cols == 2 && axis == Axis::Rows), "`cumsumprod` needs two columns, not {x}");
        let result = Shape::new(x.rows, if is_recurrence { 1 } else { x.cols });
        let fits = |&row: &Shape| axis == Axis::Rows && row == result.with_rows(1);
        ensure!(carry.len() <= scan.carry_rows() && carry.iter().all(fits), "these are not the rows of a carry");
        Ok(result)
    }

    pub(super) fn bound(&self, axis: Axis, inputs: &[Shape]) -> Result<Shape> {
        let Some(&first) = inputs.first() else { bail!("`{self}` needs an input") };
        let across = axis.other();
        if let Some(other) = inputs.iter().find(|&&other| across.length(other) != across.length(first)) {
            bail!("`{self}` cannot join a {first} matrix and a {other} matrix: their {} differ", across.noun());
        }
        Ok(axis.resize(first, inputs.iter().map(|&input| axis.length(input)).sum()))
    }
}

impl Generator {
    pub(super) fn check(&self, first_row: usize, shape: Shape) -> Result<()> {
        if let Self::Permutation { range, .. } = *self {
            ensure!(range <= 1 << 53 && shape.cols == 1, "a sample is one column of numbers up to 2^53");
            let size = first_row.saturating_add(shape.rows);
            ensure!(size as u64 <= range, "cannot draw {size} distinct numbers from {range}");
        }
        let Self::Random { distribution, density, .. } = self else { return Ok(()) };
        ensure!((0.0..=1.0).contains(&density.0), "the sparsity must be between 0 and 1");
        match *distribution {
            RandomDistribution::Uniform { min, max } => {
                ensure!((max.0 - min.0).is_finite() && min.0 <= max.0, "`min` and `max` must be finite and in order");
            }
            RandomDistribution::Poisson { mean } => {
                ensure!(mean.0 > 0.0 && mean.0 <= MAX_POISSON_MEAN, "`lambda` must be above 0 and at most 1e9");
            }
            RandomDistribution::Normal => {}
        }
        Ok(())
    }
}
