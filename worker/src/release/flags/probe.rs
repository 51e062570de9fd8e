//! What is to be looked at in one step, and the watchers that do so while it runs.

use std::ops::Range;
use std::sync::Arc;

use fedra_common::exec::pipeline::Watcher;
use fedra_common::op::{Axis, Form, Op, Over, Reduction, Scan};
use fedra_common::{Matrix, Result, Shape};

use super::holders::Holders;
use super::members::Members;
use super::rarity::Rarity;
use super::terms::Terms;
use crate::release::guard::{Admitted, Origins, Standing};

#[derive(Default)]
pub struct Probe {
    pub(super) min_rows: u32,
    /// The sets of rows that the step works on or picks, each with its number of positions.
    pub(super) row_sets: Vec<(Origins, usize)>,
    pub(super) terms: Option<Arc<Terms>>,
    /// For `sum(a + b)`, those of `sum(a)` and `sum(b)`: an analyst who knows one of them gets the other.
    pub(super) addends: Vec<Arc<Terms>>,
    pub(super) holders: Option<Arc<Holders>>,
    pub(super) rarity: Option<Arc<Rarity>>,
    /// Whether it gives single people's values, whatever the data.
    pub(super) gives_single_values: bool,
    pub(super) is_training: bool,
}

impl Probe {
    /// Without `reads_terms`, the step's sums get no profiles.
    pub(super) fn new(op: &Op, inputs: &[&Standing], admitted: &Admitted, reads_terms: bool) -> Self {
        use Reduction::{IndexMax, IndexMin, Max, Min};
        let (result, shapes) = (&admitted.standing, Vec::from_iter(inputs.iter().map(|input| input.shape())));
        let min_rows = result.min_rows();
        let mut probe = Self { min_rows, is_training: matches!(op, Op::Train(_)), ..Self::default() };
        if let Some((axis, origins)) = admitted.collapsed.first().filter(|_| !probe.is_training) {
            probe.row_sets.push((origins.clone(), axis.length(shapes[0])));
            match *op {
                Op::Reduce(reduction @ (Min | Max), over @ (Over::Rows | Over::All)) if *axis == Axis::Rows => {
                    probe.holders = Some(Arc::new(Holders::new(reduction, over, origins.clone(), min_rows)));
                }
                Op::Reduce(Min | Max | IndexMin | IndexMax, _)
                | Op::Scan(Scan::Min | Scan::Max, _)
                | Op::QuantileQuery(_) => {
                    probe.gives_single_values = true;
                }
                _ if reads_terms => {
                    probe.terms = Terms::new(op, *axis, &shapes, origins.clone(), min_rows).map(Arc::new)
                }
                _ => {}
            }
        }
        if let Some(origins) = result.origins(Axis::Rows).filter(|_| op.form() != Form::Reducing) {
            probe.watch_rows(op, &shapes, result.shape(), origins, reads_terms);
        }
        probe
    }

    /// For a step whose result has a row for each row of the data.
    fn watch_rows(&mut self, op: &Op, inputs: &[Shape], shape: Shape, origins: &Origins, reads_terms: bool) {
        match *op {
            Op::Slice(Axis::Rows, _) | Op::Filter { axis: Axis::Rows, .. } => {
                self.row_sets.push((origins.clone(), shape.rows));
            }
            Op::Assign { row, .. } => self.row_sets.push((origins.from(row), inputs[1].rows)),
            _ => {}
        }
        let is_condition = match *op {
            Op::Zip(function) => function.is_predicate(),
            Op::Map(function) => function.is_predicate(),
            _ => false,
        };
        // A column of the data may be rare by itself. That is for the threshold to judge, if it is ever summed.
        let only_moves_cells = matches!(
            op,
            Op::Slice(..) | Op::Bind(_) | Op::Filter { .. } | Op::Reverse(_) | Op::Transpose | Op::Numbers { .. }
        );
        if shape.cells() > 0 && (is_condition || (shape.cols == 1 && !only_moves_cells)) {
            let terms = || {
                Terms::new(&Op::Reduce(Reduction::Sum, Over::All), Axis::Rows, &[shape], origins.clone(), self.min_rows)
            };
            let members = (shape.cols == 1 && reads_terms).then(|| Some(Members::new(terms()?, terms()?))).flatten();
            self.rarity = Some(Arc::new(Rarity::new(origins.clone(), self.min_rows, is_condition, members)));
        }
    }

    /// Watchers for an addition whose result is what this step sums, one for each of these inputs of the addition.
    pub fn watch_addends(&mut self, op: &Op, summed: &Standing, positions: Vec<usize>) -> Vec<Arc<dyn Watcher>> {
        let is_sum =
            matches!(op, Op::Reduce(Reduction::Sum | Reduction::Mean, Over::Rows | Over::All)) && self.terms.is_some();
        let Some(origins) = summed.origins(Axis::Rows).filter(|_| is_sum) else { return Vec::new() };
        let mut watchers: Vec<Arc<dyn Watcher>> = Vec::new();
        for position in positions {
            let terms = Terms::new(op, Axis::Rows, &[summed.shape()], origins.clone(), self.min_rows).map(Arc::new);
            watchers.extend(terms.clone().map(|terms| Arc::new(OneInput(position, terms)) as Arc<dyn Watcher>));
            self.addends.extend(terms);
        }
        watchers
    }

    pub fn input_watchers(&self) -> impl Iterator<Item = Arc<dyn Watcher>> {
        let terms = self.terms.clone().map(|terms| terms as Arc<dyn Watcher>);
        terms.into_iter().chain(self.holders.clone().map(|holders| holders as Arc<dyn Watcher>))
    }

    pub fn result_watcher(&self) -> Option<Arc<dyn Watcher>> {
        self.rarity.clone().map(|rarity| rarity as Arc<dyn Watcher>)
    }
}

/// Shows its terms only the input at this position.
struct OneInput(usize, Arc<Terms>);

impl Watcher for OneInput {
    fn see(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        self.1.see(rows, &[inputs[self.0]])
    }

    fn forget(&self) {
        self.1.forget();
    }
}
