//! What the site knows of each value that it holds, and so whether the value may leave.
//!
//! A [`Standing`] is worked out from the ops that the site runs itself. Its fields are private to this module, and
//! [`Standing::clear`] is the only source of the [`Released`] values that a reply takes.

mod batches;
mod census;
mod follow;
mod origins;
mod small_cells;
mod suppress;
mod tally;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fedra_common::data::compressed::Stored;
use fedra_common::exec::pipeline::Watcher;
use fedra_common::op::{Axis, Form, Op, Reduction, Scan};
use fedra_common::policy::{Exposure, Policy, Release};
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};

use self::batches::Batches;
use self::census::Census;
pub use self::origins::Origins;
pub use self::tally::Tally;
use crate::data::people::People;
use crate::release::provenance::InputColumns;

/// A value that has passed the release check.
pub struct Released {
    matrix: Matrix,
    has_withheld_cells: bool,
}

impl Released {
    pub fn into_matrix(self) -> Matrix {
        self.matrix
    }

    pub fn has_withheld_cells(&self) -> bool {
        self.has_withheld_cells
    }
}

#[derive(Clone)]
pub struct Standing {
    /// Tells values apart, whatever ids the coordinator gives them.
    serial: u64,
    shape: Shape,
    /// The strictest of the data sets that it comes from.
    policy: Policy,
    exposure: Exposure,
    /// For each axis that runs over rows of a data set, which they are.
    origins: [Option<Origins>; 2],
    /// A step that its own policy allowed, and that a stricter one will not if this value is ever mixed in.
    flaw: Option<Arc<Error>>,
    /// For a partial result, what was counted while it was made.
    censuses: Vec<Arc<Census>>,
}

/// A step that the site will run, under the eyes of these watchers.
pub struct Admitted {
    pub standing: Standing,
    pub watchers: Vec<Arc<dyn Watcher>>,
    /// The axes of its first input along which it combines protected rows, each with those rows.
    pub collapsed: Vec<(Axis, Origins)>,
}

impl Standing {
    fn new(shape: Shape, policy: Policy, exposure: Exposure, origins: [Option<Origins>; 2]) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            shape,
            policy,
            exposure,
            origins,
            flaw: None,
            censuses: Vec::new(),
        }
    }

    /// A data set.
    pub fn of_rows(shape: Shape, policy: Policy, people: Option<Arc<People>>) -> Self {
        let origins = people.map_or_else(|| Origins::rows(policy.release == Release::Aggregates), Origins::people);
        Self::new(shape, policy, Exposure::RECORDS, [Some(origins), None])
    }

    /// Random numbers that the site has drawn for its rows. They stay as secret as rows, but make up for none.
    pub fn of_random(shape: Shape, policy: Policy) -> Self {
        Self::new(shape, policy, Exposure::RECORDS, [Some(Origins::rows(false)), None])
    }

    pub fn of_operand(operand: &Matrix) -> Self {
        Self::new(operand.shape(), Policy::OPEN, Exposure::of_operand(operand), [None, None])
    }

    /// Whether the value has a cell for each row of a data set, or for some.
    pub fn holds_records(&self) -> bool {
        self.exposure.holds_records()
    }

    pub fn is_protected(&self) -> bool {
        self.policy.release == Release::Aggregates
    }

    pub fn min_rows(&self) -> u32 {
        self.policy.min_rows
    }

    /// For a partial result, that of the finished one.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn origins(&self, axis: Axis) -> Option<&Origins> {
        self.origins[axis as usize].as_ref()
    }

    /// The standing of an op's result, whose shape rule has given `shape`. If the site will not run the op, also the
    /// reason. With `withholds`, small cells of a partial result become NaN in place of a refusal. `columns` is
    /// for refusals to name.
    pub fn after(
        op: &Op,
        inputs: &[&Self],
        shape: Shape,
        withholds: bool,
        columns: impl Fn() -> InputColumns,
    ) -> (Admitted, Option<Error>) {
        let policy = inputs.iter().map(|input| input.policy).fold(Policy::OPEN, Policy::stricter);
        let exposures: Vec<Exposure> = inputs.iter().map(|input| input.exposure).collect();
        let followed = Exposure::after(op, &exposures, shape)
            .and_then(|exposure| Ok((exposure, follow::follow(op, inputs, shape)?)));
        let flaw = followed
            .as_ref()
            .err()
            .cloned()
            .map(Arc::new)
            .or_else(|| inputs.iter().find_map(|input| input.flaw.clone()));
        let (exposure, course) = followed.unwrap_or_else(|_| (Exposure::RECORDS, follow::Course::default()));

        let mut watchers: Vec<Arc<dyn Watcher>> = course.recorder.into_iter().collect();
        let mut standing = Self { flaw, ..Self::new(shape, policy, exposure, course.origins) };
        if policy.release == Release::Rows {
            return (Admitted { standing, watchers, collapsed: Vec::new() }, None);
        }
        let refusal = standing.flaw.as_deref().cloned().or_else(|| {
            let (refusal, columns) = (forbids(policy, op, !course.collapsed.is_empty())?, columns());
            Some(columns.name_in(refusal, &columns.of_input(0)))
        });
        if let Op::Train(training) = op {
            let batches = Batches::new(training, inputs, policy).map(|batches| watchers.push(Arc::new(batches)));
            return (Admitted { standing, watchers, collapsed: course.collapsed }, batches.err().or(refusal));
        }
        for (axis, origins) in course.collapsed.iter().cloned() {
            let census =
                Arc::new(Census::new(op, axis, origins, policy.min_rows, withholds && axis == Axis::Rows, columns()));
            standing.censuses.extend((op.form() == Form::Reducing).then(|| census.clone()));
            watchers.push(census);
        }
        (Admitted { standing, watchers, collapsed: course.collapsed }, refusal)
    }

    /// The release check.
    pub fn clear(&self, value: &Stored) -> Result<Released> {
        if self.policy.release == Release::Aggregates {
            self.exposure.may_leave()?;
        }
        let mut released = Released { matrix: value.whole()?, has_withheld_cells: false };
        for census in &self.censuses {
            if let Some(matrix) = census.clear(&released.matrix)? {
                released = Released { matrix, has_withheld_cells: true };
            }
        }
        Ok(released)
    }
}

/// What a site that releases only aggregates will not do, whatever the data.
fn forbids(policy: Policy, op: &Op, collapses_rows: bool) -> Option<Error> {
    use Reduction::{IndexMax, IndexMin, Max, Min};
    let (reason, help): (String, _) = match *op {
        Op::Reduce(Min | Max | IndexMin | IndexMax, _) | Op::Scan(Scan::Min | Scan::Max, _) | Op::QuantileQuery(_)
            if collapses_rows && !policy.single_values =>
        {
            (
                "it lets no single row's value leave (`single_values`), and extremes and quantiles are such values"
                    .into(),
                "use means and moments, or count rows above fixed thresholds; give `table` and `aggregate` their sizes",
            )
        }
        Op::Distinct if collapses_rows && !policy.single_values => (
            "it lets no single row's value leave (`single_values`), and categories are such values".into(),
            "use `hash`, or give `transformapply` your own categories",
        ),
        _ => return None,
    };
    Some(Error::new(ErrorKind::Refused, reason).with_help(help))
}
