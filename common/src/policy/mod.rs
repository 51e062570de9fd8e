//! What a value would tell of a site's records. A worker applies these rules to the ops that it ran itself; the
//! planner applies them only to avoid asking for what would be refused.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

pub mod suppress;
mod training;

use crate::op::{Axis, ElementWise, Flow, Generator, Keyed, Move, Op, Over, Properties};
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
    /// The policy of an operand that the coordinator has sent.
    pub const OPEN: Self = Self { release: Release::Rows, min_rows: 1, single_values: true, model_updates: true };

    pub fn default_for(release: Release) -> Self {
        Self { release, min_rows: 5, single_values: true, model_updates: release == Release::Rows }
    }

    /// The policy of a value that comes from two data sets. It names every field, so that a new setting must say which
    /// of two values is the stricter.
    pub fn stricter(self, other: Self) -> Self {
        match (self.release, other.release) {
            (_, Release::Rows) => self,
            (Release::Rows, _) => other,
            (Release::Aggregates, Release::Aggregates) => Self {
                release: Release::Aggregates,
                min_rows: self.min_rows.max(other.min_rows),
                single_values: self.single_values && other.single_values,
                model_updates: self.model_updates && other.model_updates,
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

/// The refusal, by a member of a cohort, of an op that goes by the positions of rows.
pub fn by_position(op: &str) -> Error {
    let reason =
        format!("it shows nothing of one site alone (`cohort`), and in `{op}` a row's position tells its site");
    Error::new(ErrorKind::Refused, reason).with_help(
        "choose rows by a condition, as in `X[X[, \"age\"] > 50, ]`, or at random, as `split(X, y, cont=FALSE)` does; \
         for a running total, take `cumsum` of a `table`",
    )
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
        if let Matrix::Dense(dense) = operand
            && rows * cols > 0
        {
            return Self {
                rows: role(same(&dense.cells()[cols..], &dense.cells()[..(rows - 1) * cols])),
                cols: role(dense.cells().chunks_exact(cols).all(|row| same(&row[1..], &row[..cols - 1]))),
            };
        }
        Self::of_shape(if operand.stored().is_empty() { Shape::SCALAR } else { operand.shape() })
    }

    fn along(self, axis: Axis) -> Role {
        match axis {
            Axis::Rows => self.rows,
            Axis::Cols => self.cols,
        }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows }
    }

    /// Whether values may meet along an axis: not if it runs over records in one, and the script chose it in another.
    pub fn line_up(values: impl Iterator<Item = Self>, axis: Axis) -> Result<()> {
        values.map(|value| value.along(axis)).try_fold(Role::Uniform, Role::aligned)?;
        Ok(())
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

    /// The exposure of a matrix product.
    fn times(self, right: Self) -> Result<Self> {
        self.cols.aligned(right.rows)?;
        Ok(Self { rows: self.rows, cols: right.cols })
    }

    /// The exposure of an op's result, or why a site that releases only aggregates will not run it. The inputs
    /// have passed the op's shape rule.
    pub fn after(op: &Op, inputs: &[Self], shape: Shape) -> Result<Self> {
        use Axis::{Cols, Rows};
        let Properties { flow, cut_inputs, .. } = op.properties();
        let (cut, whole) = inputs.split_at(cut_inputs.min(inputs.len()));
        let aligned =
            |inputs: &[Self], axis| inputs.iter().map(|input| input.along(axis)).try_fold(Role::Uniform, Role::aligned);
        let joined = |axis| inputs.iter().map(|input| input.along(axis)).fold(Role::Chosen, Role::max);
        let paired = || Ok::<_, Error>(Self { rows: aligned(inputs, Rows)?, cols: aligned(inputs, Cols)? });
        // An input that every row sees whole must not hold records.
        let rows_of_cut = || {
            let rows = aligned(cut, Rows)?;
            whole.iter().try_for_each(|input| input.may_leave()).map(|()| rows)
        };
        let result = match flow {
            // In a cohort, a site generates a row for each of another value's.
            Flow::Generated(_) if !inputs.is_empty() => Self::RECORDS,
            Flow::Generated(Generator::Fill(_) | Generator::Site) => Self::of_shape(Shape::SCALAR),
            // A site mixes its secret into the seed, so no one can tell which row has which number.
            Flow::Generated(Generator::Random { .. }) => Self::RECORDS,
            Flow::Generated(Generator::Sequence { .. } | Generator::Permutation { .. }) => Self::of_shape(shape),
            Flow::ElementWise(ElementWise::Arithmetic | ElementWise::Opaque | ElementWise::Check)
            | Flow::Move(Move::Filter(_)) => paired()?,
            Flow::ElementWise(ElementWise::InTable) => inputs[1].may_leave().map(|()| inputs[0])?,
            Flow::ElementWise(ElementWise::ByPosition) | Flow::Move(Move::Assign { .. }) | Flow::Scan(_) => {
                paired().map(|both| Self { rows: both.rows.indexed(), cols: both.cols.indexed() })?
            }
            Flow::Move(Move::Slice(..) | Move::Reverse(_)) => inputs[0],
            Flow::Move(Move::Transpose) => inputs[0].transposed(),
            Flow::Move(Move::Bind(Rows)) => Self { rows: joined(Rows), cols: aligned(inputs, Cols)? },
            Flow::Move(Move::Bind(Cols)) => Self { rows: aligned(inputs, Rows)?, cols: joined(Cols) },
            Flow::Move(Move::Reshape) => match inputs[0] {
                Self { rows: Role::Uniform, cols: Role::Uniform } => inputs[0],
                Self { cols: Role::Records, .. } => Self { rows: Role::Records, cols: Role::Records },
                Self { rows, .. } => Self { rows: rows.indexed(), cols: Role::Chosen },
            },
            Flow::Move(Move::Diagonal { .. }) => {
                Self { rows: inputs[0].rows.aligned(inputs[0].cols)?, cols: Role::Uniform }
            }
            Flow::WithinRows => Self { rows: rows_of_cut()?, cols: joined(Cols) },
            Flow::Lookup => Self { cols: inputs[0].cols.indexed(), ..inputs[0] }.times(inputs[1])?,
            Flow::Product { inner: Cols } => inputs[0].times(inputs[1])?,
            Flow::Product { inner: Rows } => inputs[0].transposed().times(inputs[1])?,
            Flow::Reduce(Over::Rows) => Self { rows: Role::Uniform, ..paired()? },
            Flow::Reduce(Over::Cols) => Self { cols: Role::Uniform, ..paired()? },
            Flow::Reduce(Over::All) => paired().map(|_| Self::of_shape(shape))?,
            Flow::AcrossRows(over_columns) => {
                rows_of_cut()?;
                let role = |axis| if over_columns.contains(&axis) { joined(Cols) } else { Role::Chosen };
                Self { rows: role(Rows), cols: role(Cols) }
            }
            Flow::Table => paired().map(|_| Self { rows: joined(Cols), cols: Role::Chosen })?,
            Flow::Keyed(keyed) => Self::after_keyed(keyed, inputs, shape)?,
            Flow::Training(training) => training::check(training, inputs).map(|()| Self::of_shape(shape))?,
        };
        // An axis of one position is the same all along, unless that position is a record.
        let sized = |role, length| if role == Role::Chosen && length <= 1 { Role::Uniform } else { role };
        Ok(Self { rows: sized(result.rows, shape.rows), cols: sized(result.cols, shape.cols) })
    }

    /// A group of records is a record, and so is a joined row.
    fn after_keyed(op: &Keyed, inputs: &[Self], shape: Shape) -> Result<Self> {
        let first = inputs[0];
        // The right side of a join may come from the coordinator, as a table to look things up in.
        let is_lookup = matches!(op, Keyed::Match { .. } | Keyed::Take { .. });
        let is_misplaced =
            |input: &Self| input.has_records_across() || (input.holds_records() && !first.holds_records());
        if inputs.iter().any(is_misplaced) {
            return Err(refusal("it groups and joins its rows only as the rows of a table, by keys of their own"));
        }
        if !is_lookup {
            Self::line_up(inputs.iter().copied(), Axis::Rows)?;
        }
        Ok(match op {
            Keyed::CountGroups | Keyed::CountPairs(_) => Self::of_shape(shape),
            Keyed::Group(_)
            | Keyed::Summarise { .. }
            | Keyed::Match { .. }
            | Keyed::Pair { .. }
            | Keyed::Take { .. } => Self { rows: first.rows.indexed(), cols: Role::Chosen },
        })
    }
}
