//! The shape of each op's result. Kernels rely on these checks, which a site repeats for every request.

use super::{Axis, COX_FIELDS, Generator, Op, Over, RandomDistribution, Reduction, Scan};
use crate::data::matrix::MAX_DIMENSION;
use crate::{Error, Result, Shape, bail, ensure};

/// Drawing from a Poisson distribution takes steps in proportion to its deviation.
const MAX_POISSON_MEAN: f64 = 1e9;

impl Op {
    /// The shape of the result, or why the inputs do not fit.
    pub fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match self {
            Self::Generate { generator, first_row, shape } => {
                let [] = self.arity(inputs)?;
                ensure!(*first_row <= MAX_DIMENSION, "a generated range starts past the last possible row");
                generator.check(*first_row, *shape)?;
                *shape
            }
            Self::Map(_) => self.arity::<1>(inputs)?[0],
            Self::Zip(_) => {
                ensure!(inputs.len() >= 2, "`{self}` needs at least two inputs");
                self.stretched(inputs)?
            }
            Self::Select => self.stretched(&self.arity::<3>(inputs)?)?,
            Self::Reduce(reduction, over) => self.reduced(*reduction, *over, inputs)?,
            Self::Grouped(reduction) => {
                use Reduction::{Deviation, Mean, Moments, Sum, Variance};
                let [members, x] = self.arity(inputs)?;
                ensure!(matches!(reduction, Sum | Mean | Variance | Deviation | Moments), "there is no `{self}`");
                ensure!(members.rows == x.rows, "`{self}` needs weights for {} rows, not {}", x.rows, members.rows);
                Shape::new(if *reduction == Moments { 3 } else { 1 }, members.cols.saturating_mul(x.cols))
            }
            Self::Product => {
                let [a, b] = self.arity(inputs)?;
                ensure!(a.cols == b.rows, "cannot multiply a {a} matrix by a {b} matrix: the inner sizes differ");
                Shape::new(a.rows, b.cols)
            }
            Self::Cross { symmetric } => {
                let [a, b] = self.arity(inputs)?;
                ensure!(!symmetric || a == b, "a Gram matrix needs inputs of one shape, not {a} and {b}");
                Self::Product.shape(&[a.transposed(), b])?
            }
            Self::Transpose => self.arity::<1>(inputs)?[0].transposed(),
            Self::Slice(axis, range) => {
                let [x] = self.arity(inputs)?;
                let fits = range.start <= range.end && range.end <= axis.length(x);
                ensure!(fits, "{} {range:?} are not within a {x} matrix", axis.noun());
                axis.resize(x, range.len())
            }
            Self::Assign { row, col } => {
                let [target, block] = self.arity(inputs)?;
                let fits =
                    row.saturating_add(block.rows) <= target.rows && col.saturating_add(block.cols) <= target.cols;
                ensure!(fits, "a {block} block does not fit there in a {target} matrix");
                target
            }
            Self::Bind(axis) => self.bound(*axis, inputs)?,
            Self::Reshape(shape) => {
                let [x] = self.arity(inputs)?;
                let (had, wanted) = (x.cells(), shape.checked()?.cells());
                ensure!(had == wanted, "cannot reshape a {x} matrix to {shape}: it has {had} cells, not {wanted}");
                *shape
            }
            Self::Diagonal { first_col } => {
                let [x] = self.arity(inputs)?;
                ensure!(first_col.saturating_add(x.rows) <= x.cols, "the diagonal leaves a {x} matrix");
                Shape::new(x.rows, 1)
            }
            Self::OneHot { cols } => {
                let both = self.stretched(&self.arity::<2>(inputs)?)?;
                ensure!(both.cols == 1, "labels and their values must be columns, not {both}");
                Shape::new(both.rows, *cols)
            }
            Self::Lookup => {
                let [labels, table] = self.arity(inputs)?;
                ensure!(labels.cols == 1, "labels must be a column, not {labels}");
                table.with_rows(labels.rows)
            }
            Self::Table(shape) => {
                let [a, b, weights] = self.arity(inputs)?;
                let fits = |other: Shape| other == a || other == Shape::SCALAR;
                ensure!(
                    a.cols == 1 && fits(b) && fits(weights),
                    "`table` needs columns of one length, not {a}, {b} and {weights}"
                );
                *shape
            }
            Self::Scan(scan, axis) => self.scanned(*scan, *axis, inputs)?,
            Self::Carry(scan) => {
                let [before, next] = self.arity(inputs)?;
                ensure!(before == next && before.rows == scan.carry_rows(), "{before} and {next} are not two carries");
                before
            }
            Self::Reverse(_) | Self::Band { .. } => self.arity::<1>(inputs)?[0],
            Self::Filter { axis, kept } => {
                let [x, mask] = self.arity(inputs)?;
                let fits = mask == axis.other().resize(x, 1) && *kept <= axis.length(x);
                ensure!(fits, "a {mask} selection does not fit the {} of a {x} matrix", axis.noun());
                axis.resize(x, *kept)
            }
            Self::Distinct => self.arity::<1>(inputs).map(|_| crate::levels::SHAPE)?,
            Self::Search { .. } => {
                let [x, table] = self.arity(inputs)?;
                ensure!(table.rows == 2, "a search needs a row of keys and a row of values, not {table}");
                x
            }
            Self::Numbers { first, .. } => {
                let [numbers, codes] = self.arity(inputs)?;
                ensure!(numbers == codes && *first <= MAX_DIMENSION, "these are not a frame's numbers and codes");
                numbers
            }
            Self::Order { .. } => Shape::new(self.arity::<1>(inputs)?[0].rows, 1),
            Self::PartialLikelihood(_) => {
                let [rows] = self.arity(inputs)?;
                ensure!(rows.cols > COX_FIELDS, "a partial likelihood needs at least one feature");
                Shape::new(rows.cols - COX_FIELDS + 1, rows.cols - COX_FIELDS + 1)
            }
            Self::QuantileQuery(query) => query.shape(self.arity(inputs)?)?,
            Self::QuantileUpdate(update) => update.shape(inputs)?,
            Self::Algebra(algebra) => algebra.shape(inputs)?,
            Self::Probability(function) => {
                let count = 1 + function.distribution.parameters().len();
                ensure!(inputs.len() == count, "`{self}` takes {count} inputs, not {}", inputs.len());
                self.stretched(inputs)?
            }
            Self::ConvOrPool(sweep, window) => sweep.shape(*window, inputs)?,
            Self::Train(training) => training.shape(inputs)?,
        }
        .checked()
    }

    fn arity<const N: usize>(&self, inputs: &[Shape]) -> Result<[Shape; N]> {
        inputs.try_into().map_err(|_| Error::invalid(format!("`{self}` takes {N} inputs, not {}", inputs.len())))
    }

    fn stretched(&self, inputs: &[Shape]) -> Result<Shape> {
        let length = |a: usize, b: usize| if a == 1 { Some(b) } else { (b == 1 || b == a).then_some(a) };
        inputs.iter().try_fold(Shape::SCALAR, |a, &b| match (length(a.rows, b.rows), length(a.cols, b.cols)) {
            (Some(rows), Some(cols)) => Ok(Shape::new(rows, cols)),
            _ => Err(Error::invalid(format!("`{self}` cannot combine a {a} matrix with a {b} matrix"))
                .with_help("the shapes must be equal, or one must be a row or column that fits the other")),
        })
    }

    fn reduced(&self, reduction: Reduction, over: Over, inputs: &[Shape]) -> Result<Shape> {
        use Reduction::*;
        let fits = match (reduction, over) {
            (Sum | Product | Min | Max, _) | (IndexMin | IndexMax, Over::Cols) => inputs.len() == 1,
            (Mean | Variance | Deviation, _) | (Moments, Over::All) => matches!(inputs.len(), 1 | 2),
            (Covariance, Over::All) => matches!(inputs.len(), 2 | 3),
            _ => false,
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

    fn scanned(&self, scan: Scan, axis: Axis, inputs: &[Shape]) -> Result<Shape> {
        let Some((&x, carry)) = inputs.split_first() else { bail!("`{self}` needs an input") };
        let is_recurrence = scan == Scan::Recurrence;
        ensure!(!is_recurrence || (x.cols == 2 && axis == Axis::Rows), "`cumsumprod` needs two columns, not {x}");
        let result = Shape::new(x.rows, if is_recurrence { 1 } else { x.cols });
        let fits = |&row: &Shape| axis == Axis::Rows && row == result.with_rows(1);
        ensure!(carry.len() <= scan.carry_rows() && carry.iter().all(fits), "these are not the rows of a carry");
        Ok(result)
    }

    fn bound(&self, axis: Axis, inputs: &[Shape]) -> Result<Shape> {
        let Some(&first) = inputs.first() else { bail!("`{self}` needs an input") };
        let across = axis.other();
        if let Some(other) = inputs.iter().find(|&&other| across.length(other) != across.length(first)) {
            bail!("`{self}` cannot join a {first} matrix and a {other} matrix: their {} differ", across.noun());
        }
        Ok(axis.resize(first, inputs.iter().map(|&input| axis.length(input)).sum()))
    }
}

impl Generator {
    fn check(&self, first_row: usize, shape: Shape) -> Result<()> {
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
