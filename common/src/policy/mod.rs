//! What a value would tell of a site's records. A worker applies these rules to the ops that it ran itself; the
//! planner applies them only to avoid asking for what would be refused.

mod training;

use crate::op::{Axis, ConvOrPool, Generator, Op, Over};
use crate::{Error, ErrorKind, Matrix, Result, Shape};

/// What may leave a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Release {
    Rows,
    /// Only reductions over the data set's rows.
    Aggregates,
}

/// A data set's rules. Under [`Release::Rows`] the others do not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub release: Release,
    /// Each cell that leaves has no row behind it, or at least this many.
    pub min_rows: u32,
    /// Whether extremes, quantiles and category names may leave.
    pub single_values: bool,
    /// Whether a model that was trained on its rows may leave.
    pub model_updates: bool,
}

impl Policy {
    /// Of what the coordinator has sent.
    pub const OPEN: Self = Self { release: Release::Rows, min_rows: 1, single_values: true, model_updates: true };

    pub fn default_for(release: Release) -> Self {
        Self { release, min_rows: 5, single_values: true, model_updates: release == Release::Rows }
    }

    /// The policy of a value that comes from two data sets.
    pub fn stricter(self, other: Self) -> Self {
        match (self.release, other.release) {
            (_, Release::Rows) => self,
            (Release::Rows, _) => other,
            _ => Self {
                min_rows: self.min_rows.max(other.min_rows),
                single_values: self.single_values && other.single_values,
                model_updates: self.model_updates && other.model_updates,
                ..self
            },
        }
    }
}

/// What an axis of a value runs over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Role {
    /// The value is the same all along it.
    Uniform,
    /// Positions that the script can tell apart, such as features.
    Chosen,
    /// The rows of a data set.
    Records,
}

/// The roles of a value's two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exposure {
    rows: Role,
    cols: Role,
}

impl Role {
    /// The role of two axes that are lined up with each other.
    fn aligned(self, other: Self) -> Result<Self> {
        if (self.min(other), self.max(other)) != (Self::Chosen, Self::Records) {
            return Ok(self.max(other));
        }
        Err(refusal("an operand from the coordinator is lined up with its rows, and could single one out").with_help(
            "use columns that the sites hold, or an operand that is the same for every row; the sites draw `rand` \
                    themselves only if its first use is beside their data",
        ))
    }

    /// The role of an axis whose positions an op tells apart.
    fn indexed(self) -> Self {
        self.max(Self::Chosen)
    }
}

fn refusal(reason: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("it releases only aggregates, and {reason}"))
}

impl Exposure {
    /// A data set as it is loaded.
    pub const RECORDS: Self = Self { rows: Role::Records, cols: Role::Chosen };

    /// A value from the coordinator, of which only the shape is known.
    pub fn of_shape(shape: Shape) -> Self {
        let role = |length| if length <= 1 { Role::Uniform } else { Role::Chosen };
        Self { rows: role(shape.rows), cols: role(shape.cols) }
    }

    /// A value from the coordinator.
    pub fn of_operand(operand: &Matrix) -> Self {
        let role = |uniform| if uniform { Role::Uniform } else { Role::Chosen };
        let Shape { rows, cols } = operand.shape();
        let same = |a: &[f64], b: &[f64]| a.iter().map(|x| x.to_bits()).eq(b.iter().map(|x| x.to_bits()));
        match operand {
            Matrix::Dense(dense) if rows * cols > 0 => Self {
                rows: role(same(&dense.cells()[cols..], &dense.cells()[..(rows - 1) * cols])),
                cols: role(dense.cells().chunks_exact(cols).all(|row| same(&row[1..], &row[..cols - 1]))),
            },
            _ if operand.stored().is_empty() => Self::of_shape(Shape::SCALAR),
            _ => Self::of_shape(operand.shape()),
        }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows }
    }

    /// Whether values may meet along an axis: not if it runs over records in one, and the script chose it in another.
    pub fn line_up(values: impl Iterator<Item = Self>, axis: Axis) -> Result<()> {
        let mut roles = values.map(|value| if axis == Axis::Rows { value.rows } else { value.cols });
        roles.try_fold(Role::Uniform, Role::aligned).map(drop)
    }

    /// Whether the value has a cell for each record, or for some.
    pub fn holds_records(self) -> bool {
        self.rows == Role::Records || self.cols == Role::Records
    }

    /// Whether the records run along the value's columns, as in the transpose of a data set.
    pub fn has_records_across(self) -> bool {
        self.cols == Role::Records
    }

    /// Whether a site that releases only aggregates lets the value go.
    pub fn may_leave(self) -> Result<()> {
        if !self.holds_records() {
            return Ok(());
        }
        Err(refusal("this needs a value for each of its rows")
            .with_help("reduce over the rows first, as `sum`, `colMeans` and `t(X) %*% y` do"))
    }

    /// The exposure of an op's result, or why a site that releases only aggregates will not run it. The inputs
    /// have passed the op's shape rule.
    pub fn after(op: &Op, inputs: &[Self], shape: Shape) -> Result<Self> {
        let aligned = |role: fn(&Self) -> Role| inputs.iter().map(role).try_fold(Role::Uniform, Role::aligned);
        let joined = |role: fn(&Self) -> Role| inputs.iter().map(role).fold(Role::Chosen, Role::max);
        let (rows, cols) = (|input: &Self| input.rows, |input: &Self| input.cols);
        let cellwise = || Ok::<_, Error>(Self { rows: aligned(rows)?, cols: aligned(cols)? });
        let result = match op {
            Op::Generate { generator: Generator::Fill(_), .. } => Self::of_shape(Shape::SCALAR),
            // A site mixes its secret into the seed, so no one can tell which row has which number.
            Op::Generate { generator: Generator::Random { .. }, .. } => Self::RECORDS,
            Op::Generate { .. } => Self::of_shape(shape),
            Op::Map(_) | Op::Slice(..) | Op::Reverse(_) => inputs[0],
            Op::Zip(_) | Op::Select | Op::Probability(_) | Op::Filter { .. } | Op::Numbers { .. } => cellwise()?,
            Op::Search { .. } => inputs[1].may_leave().map(|()| inputs[0])?,
            Op::Reduce(_, Over::Rows) | Op::Carry(_) => Self { rows: Role::Uniform, ..cellwise()? },
            Op::Reduce(_, Over::Cols) => Self { cols: Role::Uniform, ..cellwise()? },
            Op::Reduce(_, Over::All) | Op::Distinct => cellwise().map(|_| Self::of_shape(shape))?,
            Op::Grouped(_) => aligned(rows).map(|_| Self { rows: Role::Chosen, cols: joined(cols) })?,
            Op::Product => {
                inputs[0].cols.aligned(inputs[1].rows)?;
                Self { rows: inputs[0].rows, cols: inputs[1].cols }
            }
            Op::Cross { .. } => Self::after(&Op::Product, &[inputs[0].transposed(), inputs[1]], shape)?,
            Op::Transpose => inputs[0].transposed(),
            Op::Assign { .. } | Op::Scan(..) | Op::Band { .. } => {
                cellwise().map(|both| Self { rows: both.rows.indexed(), cols: both.cols.indexed() })?
            }
            Op::Bind(Axis::Rows) => Self { rows: joined(rows), cols: aligned(cols)? },
            Op::Bind(Axis::Cols) => Self { rows: aligned(rows)?, cols: joined(cols) },
            Op::Reshape(_) => match inputs[0] {
                Self { rows: Role::Uniform, cols: Role::Uniform } => inputs[0],
                Self { cols: Role::Records, .. } => Self { rows: Role::Records, cols: Role::Records },
                Self { rows, .. } => Self { rows: rows.indexed(), cols: Role::Chosen },
            },
            Op::Diagonal { .. } => Self { rows: inputs[0].rows.aligned(inputs[0].cols)?, cols: Role::Uniform },
            Op::OneHot { .. } => Self { rows: aligned(rows)?, cols: joined(cols) },
            Op::Lookup => {
                Self::after(&Op::Product, &[Self { cols: inputs[0].cols.indexed(), ..inputs[0] }, inputs[1]], shape)?
            }
            Op::Table(_) => cellwise().map(|_| Self { rows: joined(cols), cols: Role::Chosen })?,
            Op::PartialLikelihood(_) => Self { rows: joined(cols), cols: joined(cols) },
            Op::QuantileQuery(_) => {
                inputs[0].rows.aligned(inputs[1].rows)?;
                inputs[2].may_leave()?;
                Self { rows: joined(cols), cols: Role::Chosen }
            }
            Op::ConvOrPool(sweep, _) if sweep.takes_filters() => {
                inputs[1].may_leave()?;
                Self { rows: inputs[0].rows, cols: joined(cols) }
            }
            Op::ConvOrPool(ConvOrPool::FilterGradient, _) => {
                aligned(rows).map(|_| Self { rows: joined(cols), cols: Role::Chosen })?
            }
            Op::ConvOrPool(..) => Self { rows: aligned(rows)?, cols: joined(cols) },
            Op::Train(training) => training::check(training, inputs).map(|()| Self::of_shape(shape))?,
            Op::Algebra(_) | Op::Order { .. } | Op::QuantileUpdate(_) => {
                inputs.iter().try_for_each(|input| input.may_leave())?;
                Self::of_shape(shape)
            }
        };
        // An axis of one position is the same all along, unless that position is a record.
        let settle = |role, length| if role == Role::Chosen && length <= 1 { Role::Uniform } else { role };
        Ok(Self { rows: settle(result.rows, shape.rows), cols: settle(result.cols, shape.cols) })
    }
}
