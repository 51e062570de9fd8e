//! What is to be looked at in one step, and the watchers that do so while it runs.

use std::ops::Range;
use std::sync::Arc;

use fedra_common::exec::pipeline::Watcher;
use fedra_common::op::{Aggregate, Axis, ElementWise, Flow, Form, Keyed, Move, Op, Over, Reduction, SingleValues};
use fedra_common::{Matrix, Result, Shape};

use super::extremes::ExtremeHolders;
use super::membership::Membership;
use super::small_group::SmallGroupWatcher;
use super::sums::SumProfiler;
use crate::release::guard::{Admitted, PrivacyLabel, RowProvenance};

/// The watchers of one step, and the flags that follow from its op alone.
#[derive(Default)]
pub struct Probe {
    pub(super) min_rows: u32,
    /// The sets of rows that the step works on or picks, each with its number of positions.
    pub(super) row_sets: Vec<(RowProvenance, usize)>,
    pub(super) profiler: Option<Arc<SumProfiler>>,
    /// For `sum(a + b)`, the profilers of `sum(a)` and `sum(b)`: an analyst who knows one of them gets the other.
    pub(super) addends: Vec<Arc<SumProfiler>>,
    pub(super) holders: Option<Arc<ExtremeHolders>>,
    pub(super) small_group: Option<Arc<SmallGroupWatcher>>,
    /// Whether the step gives single people's values, whatever the data.
    pub(super) gives_single_values: bool,
    pub(super) is_training: bool,
}

impl Probe {
    /// The probe for a step. Without `profiles_sums`, its sums get no profiles.
    pub(super) fn new(op: &Op, inputs: &[&PrivacyLabel], admitted: &Admitted, profiles_sums: bool) -> Self {
        let (result, shapes) = (&admitted.label, Vec::from_iter(inputs.iter().map(|input| input.shape())));
        let min_rows = result.min_rows();
        let is_training = op.aggregate().is_some_and(Aggregate::is_model_update);
        let mut probe = Self { min_rows, is_training, ..Self::default() };
        if let Some(((axis, row_provenance), aggregate)) = admitted.collapsed.first().zip(op.aggregate())
            && !is_training
        {
            probe.row_sets.push((row_provenance.clone(), axis.length(shapes[0])));
            if let Aggregate::Reduce(reduction @ (Reduction::Min | Reduction::Max), over @ (Over::Rows | Over::All)) =
                aggregate
                && *axis == Axis::Rows
            {
                probe.holders = Some(Arc::new(ExtremeHolders::new(reduction, over, row_provenance.clone(), min_rows)));
            } else {
                match aggregate.single_values() {
                    Some(SingleValues::OrderStatistics) => probe.gives_single_values = true,
                    None if profiles_sums => {
                        probe.profiler =
                            SumProfiler::new(aggregate, *axis, &shapes, row_provenance.clone(), min_rows).map(Arc::new);
                    }
                    // The threshold lets a category leave only if enough people have it.
                    Some(SingleValues::Categories) | None => {}
                }
            }
        }
        if let Some(row_provenance) = result.rows_behind(Axis::Rows).filter(|_| op.form() != Form::Reducing) {
            probe.watch_rows(op, &shapes, result.shape(), row_provenance, profiles_sums);
        }
        probe
    }

    /// Sets the watchers for a step whose result has a row for each row of the data.
    fn watch_rows(
        &mut self,
        op: &Op,
        inputs: &[Shape],
        shape: Shape,
        row_provenance: &RowProvenance,
        profiles_sums: bool,
    ) {
        // A column of the data may be rare by itself. That is for the threshold to judge, if it is ever summed.
        let keeps_columns = match op.flow() {
            Flow::Move(Move::Slice(Axis::Rows, _) | Move::Filter(Axis::Rows)) => {
                self.row_sets.push((row_provenance.clone(), shape.rows));
                true
            }
            Flow::Keyed(Keyed::Summarise { .. } | Keyed::Take { .. }) => {
                self.row_sets.push((row_provenance.clone(), shape.rows));
                true
            }
            // The guard watches an index itself.
            Flow::Keyed(_) => return,
            Flow::Move(Move::Assign { row, .. }) => {
                self.row_sets.push((row_provenance.starting_at(row), inputs[1].rows));
                false
            }
            Flow::Move(Move::Slice(Axis::Cols, _) | Move::Filter(Axis::Cols))
            | Flow::Move(Move::Bind(_) | Move::Reverse(_) | Move::Transpose)
            | Flow::ElementWise(ElementWise::Check) => true,
            Flow::Move(Move::Reshape | Move::Diagonal { .. }) | Flow::ElementWise(_) | Flow::Generated(_) => false,
            Flow::WithinRows | Flow::Lookup | Flow::Product { .. } | Flow::Scan(_) | Flow::Reduce(_) => false,
            Flow::AcrossRows(_) | Flow::Table | Flow::Training(_) => false,
        };
        let is_condition = op.is_predicate();
        if shape.cells() > 0 && (is_condition || (shape.cols == 1 && !keeps_columns)) {
            let profiler = || {
                SumProfiler::new(
                    Aggregate::Reduce(Reduction::Sum, Over::All),
                    Axis::Rows,
                    &[shape],
                    row_provenance.clone(),
                    self.min_rows,
                )
            };
            let membership =
                (shape.cols == 1 && profiles_sums).then(|| Some(Membership::new(profiler()?, profiler()?))).flatten();
            self.small_group =
                Some(Arc::new(SmallGroupWatcher::new(row_provenance.clone(), self.min_rows, is_condition, membership)));
        }
    }

    /// Watchers for an addition whose result is what this step sums, one for each of these inputs of the addition.
    pub fn watch_addends(&mut self, op: &Op, summed: &PrivacyLabel, positions: Vec<usize>) -> Vec<Arc<dyn Watcher>> {
        let (
            Some(sum @ Aggregate::Reduce(Reduction::Sum | Reduction::Mean, Over::Rows | Over::All)),
            Some(row_provenance),
        ) = (op.aggregate(), summed.rows_behind(Axis::Rows).filter(|_| self.profiler.is_some()))
        else {
            return Vec::new();
        };
        let mut watchers: Vec<Arc<dyn Watcher>> = Vec::new();
        for position in positions {
            let profiler = SumProfiler::new(sum, Axis::Rows, &[summed.shape()], row_provenance.clone(), self.min_rows)
                .map(Arc::new);
            watchers
                .extend(profiler.clone().map(|profiler| Arc::new(OneInput(position, profiler)) as Arc<dyn Watcher>));
            self.addends.extend(profiler);
        }
        watchers
    }

    pub fn input_watchers(&self) -> impl Iterator<Item = Arc<dyn Watcher>> {
        let profiler = self.profiler.clone().map(|profiler| profiler as Arc<dyn Watcher>);
        profiler.into_iter().chain(self.holders.clone().map(|holders| holders as Arc<dyn Watcher>))
    }

    pub fn result_watcher(&self) -> Option<Arc<dyn Watcher>> {
        self.small_group.clone().map(|small_group| small_group as Arc<dyn Watcher>)
    }
}

/// Shows a profiler only the input at this position.
pub struct OneInput(pub usize, pub Arc<SumProfiler>);

impl Watcher for OneInput {
    fn observe(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        self.1.observe(rows, &[inputs[self.0]])
    }

    fn reset(&self) {
        self.1.reset();
    }
}
