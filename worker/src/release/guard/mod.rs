//! What the site knows of each value that it holds, and so whether the value may leave.
//!
//! A [`PrivacyLabel`] is worked out from the ops that the site runs itself. Its fields are private to this module, and
//! [`PrivacyLabel::check_release`] is the only source of the [`Released`] values whose cells go into a reply.
//!
//! A step passes four rules, in [`PrivacyLabel::after`]: its [`Exposure`], the flow of its rows (`row_flow`), the
//! policy's switches ([`forbids`]), and the count of the rows behind each cell (`threshold`, or `batches` for a
//! training). Each is an exhaustive `match` on the op's properties, so a new op is released only as its entry in the
//! table says. In a cohort the counts decide nothing at the site, and go into the gate of a secure sum (`pooled`).
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod batches;
mod contributors;
mod keyed;
mod pooled;
mod recorded;
mod row_flow;
mod row_provenance;
mod rows;
mod shares;
mod small_cells;
mod threshold;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use fedra_common::data::Stored;
use fedra_common::exec::Output;
use fedra_common::exec::pipeline::Watcher;
use fedra_common::op::{Aggregate, Axis, Form, Op, SingleValues};
use fedra_common::policy::suppress::Withholding;
use fedra_common::policy::{Exposure, Policy, Release};
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};
use fedra_masking::Tally;

use self::batches::BatchCheck;
pub use self::contributors::ContributorCounts;
use self::keyed::Index;
use self::row_flow::RowFlow;
pub use self::row_provenance::RowProvenance;
pub use self::rows::Listing;
use self::shares::PersonShares;
pub(super) use self::threshold::{ThresholdCheck, ThresholdSpec};
use crate::data::people::People;
use crate::release::provenance::InputColumns;

/// A value that has passed the release check.
pub struct Released {
    value: Output,
    has_withheld_cells: bool,
}

impl Released {
    pub fn into_value(self) -> Output {
        self.value
    }

    pub fn has_withheld_cells(&self) -> bool {
        self.has_withheld_cells
    }
}

/// What a site knows of a value, as far as its release depends on it.
#[derive(Clone)]
pub struct PrivacyLabel {
    /// A number that tells values apart, whatever ids the coordinator gives them.
    serial: u64,
    shape: Shape,
    /// The strictest policy of the data sets that the value comes from.
    policy: Policy,
    exposure: Exposure,
    /// The original rows behind each axis, or None for an axis that does not run over a data set's rows.
    provenance: [Option<RowProvenance>; 2],
    /// The first rule for aggregates that a step towards this value broke, if any. The value's own policy may allow
    /// that step, but a stricter policy refuses whatever the value is mixed into.
    violation: Option<Arc<Error>>,
    /// For a partial result, the checks that counted its rows while it was made.
    thresholds: Vec<Arc<ThresholdCheck>>,
    /// What the site knows of the value, if it is an index of keys.
    index: Option<Arc<Index>>,
    /// If it may leave only as a masked share, how far the people behind its cells are counted.
    counted_to: Option<u32>,
    /// In a cohort, for an index, its number of rows or a model update: the people behind it, once it is made.
    pooled_people: Option<Arc<Mutex<Tally>>>,
    /// Each row's share of a person, once a histogram has needed it.
    person_shares: Arc<OnceLock<(RowProvenance, Matrix)>>,
}

/// Who decides whether a cell has enough people behind it.
#[derive(Clone, Copy)]
pub enum Threshold {
    /// The site. With a `withholding`, small cells of a partial result become NaN in place of a refusal.
    Own { withholding: Option<Withholding> },
    /// Its cohort, for which the site counts up to its own `min_rows` or to this number.
    Pooled { count_to: u32 },
}

/// A step that the site will run, with the watchers that must see its inputs.
pub struct Admitted {
    pub label: PrivacyLabel,
    pub watchers: Vec<Arc<dyn Watcher>>,
    /// A watcher that must see its result.
    pub result_watcher: Option<Arc<dyn Watcher>>,
    /// The axes of its first input along which it combines protected rows, each with those rows.
    pub collapsed: Vec<(Axis, RowProvenance)>,
}

/// A number that no other label or record of this process has.
fn next_serial() -> u64 {
    static SERIALS: AtomicU64 = AtomicU64::new(0);
    SERIALS.fetch_add(1, Ordering::Relaxed)
}

impl PrivacyLabel {
    fn new(shape: Shape, policy: Policy, exposure: Exposure, provenance: [Option<RowProvenance>; 2]) -> Self {
        Self {
            serial: next_serial(),
            shape,
            policy,
            exposure,
            provenance,
            violation: None,
            thresholds: Vec::new(),
            index: None,
            counted_to: None,
            pooled_people: None,
            person_shares: Arc::default(),
        }
    }

    /// The label of a data set as it is loaded. `file` is a hash that tells its file from others.
    pub fn of_rows(shape: Shape, policy: Policy, people: Option<Arc<People>>, file: u64) -> Self {
        let provenance =
            people.map_or_else(|| RowProvenance::rows(policy.release == Release::Aggregates), RowProvenance::people);
        Self::new(shape, policy, Exposure::RECORDS, [Some(provenance.of_file(file)), None])
    }

    /// The label of random numbers that the site has drawn for its rows. They stay as secret as rows, but count as
    /// none.
    pub fn of_random(shape: Shape, policy: Policy) -> Self {
        Self::new(shape, policy, Exposure::RECORDS, [Some(RowProvenance::rows(false)), None])
    }

    /// The label of numbers that the site makes up, one row for each of this value's. They come under `policy` too.
    pub fn beside(&self, shape: Shape, policy: Policy) -> Self {
        let provenance = [self.rows_behind(Axis::Rows).cloned(), None];
        Self {
            violation: self.violation.clone(),
            ..Self::new(shape, self.policy.stricter(policy), Exposure::RECORDS, provenance)
        }
    }

    /// The label of a value that the coordinator has sent.
    pub fn of_operand(operand: &Matrix) -> Self {
        Self::new(operand.shape(), Policy::OPEN, Exposure::of_operand(operand), [None, None])
    }

    /// Whether the value has a cell for each row of a data set, or for some.
    pub fn holds_records(&self) -> bool {
        self.exposure.holds_records()
    }

    /// Whether the value comes from a data set that releases only aggregates.
    pub fn is_protected(&self) -> bool {
        self.policy.release == Release::Aggregates
    }

    pub fn is_masked(&self) -> bool {
        self.counted_to.is_some()
    }

    pub fn min_rows(&self) -> u32 {
        self.policy.min_rows
    }

    /// The value's shape or, for a partial result, the shape of the finished result.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The rows of a data set that lie behind an axis, if any do.
    pub fn rows_behind(&self, axis: Axis) -> Option<&RowProvenance> {
        self.provenance[axis as usize].as_ref()
    }

    /// Labels an op's result, which has this `shape`, and gives the refusal if the site will not run the op.
    /// `columns` gives the columns for a refusal to name.
    pub fn after(
        op: &Op,
        inputs: &[&Self],
        shape: Shape,
        threshold: Threshold,
        columns: impl Fn() -> InputColumns,
    ) -> (Admitted, Option<Error>) {
        let policy = inputs.iter().map(|input| input.policy).fold(Policy::OPEN, Policy::stricter);
        let exposures: Vec<Exposure> = inputs.iter().map(|input| input.exposure).collect();
        let followed = Exposure::after(op, &exposures, shape)
            .and_then(|exposure| Ok((exposure, RowFlow::through(op, inputs, shape, policy, threshold)?)));
        let violation = followed
            .as_ref()
            .err()
            .cloned()
            .map(Arc::new)
            .or_else(|| inputs.iter().find_map(|input| input.violation.clone()));
        let (exposure, flow) = followed.unwrap_or_else(|_| (Exposure::RECORDS, RowFlow::default()));

        let mut watchers: Vec<Arc<dyn Watcher>> = flow.recorder.into_iter().collect();
        let (index, result_watcher) = (flow.index.map(Arc::new), flow.result_watcher);
        let mut label = Self { violation, index, ..Self::new(shape, policy, exposure, flow.provenance) };
        if policy.release == Release::Rows {
            return (Admitted { label, watchers, result_watcher, collapsed: Vec::new() }, None);
        }
        let (min_rows, withholding) = match threshold {
            Threshold::Own { withholding } => (policy.min_rows, withholding.and_then(|way| way.of(op))),
            Threshold::Pooled { count_to } => (policy.min_rows.max(count_to), None),
        };
        label.counted_to = matches!(threshold, Threshold::Pooled { .. }).then_some(min_rows);
        label.pooled_people = flow.people;
        let refusal = forbids_updates(policy, op).or_else(|| label.violation.as_deref().cloned()).or_else(|| {
            let (refusal, columns) = (forbids(policy, op, !flow.collapsed.is_empty())?, columns());
            Some(columns.name_in(refusal, &columns.of_input(0)))
        });
        if let Some(Aggregate::Model(training)) = op.aggregate() {
            label.pooled_people = label.is_masked().then(Arc::default);
            let refusal = match BatchCheck::new(training, inputs, &label) {
                Ok(check) => {
                    watchers.push(Arc::new(check));
                    refusal
                }
                Err(reason) => forbids_updates(policy, op).or(Some(reason)),
            };
            return (Admitted { label, watchers, result_watcher, collapsed: flow.collapsed }, refusal);
        }
        if let Some(Aggregate::Histogram) = op.aggregate() {
            let shares = flow.collapsed.first().and_then(|(_, provenance)| PersonShares::of(provenance, inputs[0]));
            watchers.extend(shares.map(|shares| Arc::new(shares) as Arc<dyn Watcher>));
        }
        // In a cohort, a filter does not tell how many rows pass.
        let tells = !label.is_masked() || !matches!(op.aggregate(), Some(Aggregate::Count));
        for (axis, provenance) in flow.collapsed.iter().filter(|_| tells).cloned() {
            let threshold = Arc::new(ThresholdCheck::new(
                op,
                inputs.iter().map(|input| input.shape).collect(),
                axis,
                provenance,
                min_rows,
                withholding.filter(|_| axis == Axis::Rows),
                columns(),
            ));
            match op.form() {
                Form::Reducing => label.thresholds.push(threshold.clone()),
                // Other steps read such a result at once, so its check fails the step itself.
                Form::RowWise | Form::Whole => {}
            }
            watchers.push(threshold);
        }
        (Admitted { label, watchers, result_watcher, collapsed: flow.collapsed }, refusal)
    }

    /// The release check: gives the value as it may leave, or the reason why it may not.
    pub fn check_release(&self, value: &Output<Stored>) -> Result<Released> {
        if self.policy.release == Release::Aggregates {
            self.exposure.may_leave()?;
        }
        if self.is_masked() {
            return Err(pooled::unmasked());
        }
        let mut released = Released { value: value.decompress()?, has_withheld_cells: false };
        for threshold in &self.thresholds {
            if let Some(partial) = threshold.check_release(&released.value.clone().into_partial()?)? {
                released = Released { value: Output::Partial(partial), has_withheld_cells: true };
            }
        }
        Ok(released)
    }
}

/// The refusal, if the op gives a model update and the policy lets none leave.
fn forbids_updates(policy: Policy, op: &Op) -> Option<Error> {
    (!policy.model_updates && op.aggregate()?.is_model_update()).then(|| {
        Error::new(ErrorKind::Refused, "it releases no model updates (`model_updates`)")
            .with_help("its steward can allow them for this data set with `model_updates = true`")
    })
}

/// The refusal, if any, that an op gets whatever the data: it gives single values against the policy, or its rows
/// cannot be counted.
fn forbids(policy: Policy, op: &Op, collapses_rows: bool) -> Option<Error> {
    if !collapses_rows {
        return None;
    }
    let Some(aggregate) = op.aggregate() else { return Some(threshold::uncountable(op)) };
    let (values, help) = match aggregate.single_values().filter(|_| !policy.single_values)? {
        SingleValues::OrderStatistics => (
            "extremes and quantiles",
            "use means and moments, or count rows above fixed thresholds; give `table` and `aggregate` their sizes",
        ),
        SingleValues::Categories => ("categories", "use `hash`, or give `transformapply` your own categories"),
    };
    let reason = format!("it lets no single row's value leave (`single_values`), and {values} are such values");
    Some(Error::new(ErrorKind::Refused, reason).with_help(help))
}
