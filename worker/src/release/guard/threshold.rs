//! Watches an op that collapses a data set's rows, and finds the cells that too few of them contribute to.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use fedra_common::exec::Partial;
use fedra_common::exec::pipeline::{Watcher, apply};
use fedra_common::kernel::{distinct, survival};
use fedra_common::op::{Aggregate, Axis, Binary, Form, Op, Over, Reduction};
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};

use super::contributors::ContributorCounts;
use super::row_provenance::RowProvenance;
use super::{small_cells, suppress};
use crate::release::provenance::InputColumns;

/// The `min_rows` rule, for one step and one axis.
pub struct ThresholdCheck {
    op: Op,
    /// The axis of the op's first input that runs over the rows.
    axis: Axis,
    provenance: RowProvenance,
    min_rows: u32,
    /// Whether small cells are withheld rather than refused, which takes full counts.
    withholds: bool,
    /// Whether each block gives a result of its own, which other steps may read at once.
    checks_each_block: bool,
    columns: InputColumns,
    /// A counter for each [`Contribution`] of a block. None of them may have a small cell.
    counters: Mutex<Vec<ContributorCounts>>,
    /// Whether every cell has enough rows already.
    is_full: AtomicBool,
    /// Whether the op is a table with no weights, whose result is the count of its rows.
    counts_itself: AtomicBool,
}

/// What a block adds to one count of contributors. The matrices have a row for each position along the collapsed axis.
enum Contribution {
    /// A row contributes to cell (i, j) where neither column i of the first nor column j of the second is zero. With
    /// no second, there is a cell for each column.
    Pairs(Matrix, Option<Matrix>),
    /// A row contributes to all cells, this many, of each group in whose column it is not zero.
    Members(Matrix, usize),
    /// A row contributes where its value is neither of the `neutral` ones: to its column's cell, or to the only one.
    Values { values: Matrix, neutral: [f64; 2], is_one_cell: bool },
    /// A row with weight contributes to the cell that its two labels name.
    Labels([Matrix; 3], Shape),
    /// For an op that is linear in each input: a row contributes where the op, run on the pattern of that
    /// row's non-zero cells, is not zero.
    Patterns(Vec<Matrix>),
}

impl ThresholdCheck {
    pub fn new(
        op: &Op,
        axis: Axis,
        provenance: RowProvenance,
        min_rows: u32,
        withholds: bool,
        columns: InputColumns,
    ) -> Self {
        let checks_each_block = op.form() != Form::Reducing;
        let provenance = if axis == Axis::Cols && !checks_each_block { provenance.repeated() } else { provenance };
        let (counters, is_full, counts_itself) = Default::default();
        Self {
            op: op.clone(),
            axis,
            provenance,
            min_rows,
            withholds,
            checks_each_block,
            columns,
            counters,
            is_full,
            counts_itself,
        }
    }

    /// Which rows of a block contribute to which cells, in each way that must reach the threshold.
    fn contributions(&self, inputs: &[&Matrix]) -> Result<Vec<Contribution>> {
        let oriented = |x: &Matrix| if self.axis == Axis::Rows { Ok(x.clone()) } else { apply(&Op::Transpose, &[x]) };
        let both = |a: &Matrix, b: &Matrix| apply(&Op::Zip(Binary::And), &[a, b]);
        let aggregate = self.aggregate()?;
        let is_one_cell = matches!(aggregate, Aggregate::Reduce(_, Over::All) | Aggregate::Count);
        let values_except =
            |x: &Matrix, neutral| Ok::<_, Error>(Contribution::Values { values: oriented(x)?, neutral, is_one_cell });
        let non_zero = |x: &Matrix| values_except(x, [0.0; 2]);
        // A neutral value, which leaves the result unchanged, counts as no contribution, just like a zero. A group's
        // extreme also masks the other groups' rows with an infinite neutral value, so the remaining rows are its
        // members, and are counted a second time with their zeros.
        let for_reduction = |x: &Matrix, neutral: Option<f64>| match neutral {
            None => Ok(vec![non_zero(x)?]),
            Some(neutral) if neutral.is_finite() => Ok(vec![values_except(x, [0.0, neutral])?]),
            Some(neutral) => Ok(vec![values_except(x, [0.0, neutral])?, values_except(x, [neutral; 2])?]),
        };
        let x = inputs[0];
        match aggregate {
            Aggregate::Products { .. } => Ok(vec![Contribution::Pairs(oriented(x)?, Some(inputs[1].clone()))]),
            Aggregate::Grouped(reduction) => {
                let (members, values) = (x, inputs[1]);
                let mut contributions = vec![Contribution::Pairs(members.clone(), Some(values.clone()))];
                // Every grouped reduction but a sum also reveals the weight of each group.
                if reduction != Reduction::Sum {
                    contributions.push(Contribution::Members(members.clone(), values.shape().cols));
                }
                Ok(contributions)
            }
            Aggregate::Table(shape) => {
                Ok(vec![Contribution::Labels([x, inputs[1], inputs[2]].map(Matrix::clone), shape)])
            }
            Aggregate::Count => Ok(vec![non_zero(inputs[1])?]),
            Aggregate::Distinct => Ok(vec![Contribution::Pairs(distinct::holders(&oriented(x)?)?, None)]),
            Aggregate::PartialLikelihood => {
                let [events, cells] = survival::contributions(x)?;
                let events = Contribution::Values { values: events, neutral: [0.0; 2], is_one_cell: true };
                Ok(vec![events, Contribution::Pairs(cells.clone(), Some(cells))])
            }
            // A single weight for all rows says nothing of any.
            Aggregate::Quantiles if inputs[1].shape().rows != x.shape().rows => {
                Ok(vec![Contribution::Pairs(x.clone(), None)])
            }
            Aggregate::Quantiles => {
                Ok(vec![Contribution::Pairs(x.clone(), Some(inputs[1].clone())), non_zero(inputs[1])?])
            }
            Aggregate::Running(reduction) => for_reduction(x, neutral_of(reduction)),
            Aggregate::Reduce(Reduction::Covariance, _) => match inputs.get(2) {
                None => [x, inputs[1], &both(x, inputs[1])?].map(non_zero).into_iter().collect(),
                Some(&weights) => {
                    let (x, y) = (both(x, weights)?, both(inputs[1], weights)?);
                    [&x, &y, &both(&x, &y)?, weights].map(non_zero).into_iter().collect()
                }
            },
            Aggregate::Reduce(reduction, _) => match inputs.get(1) {
                None => for_reduction(x, neutral_of(reduction)),
                Some(&weights) => Ok(vec![non_zero(&both(x, weights)?)?, non_zero(weights)?]),
            },
            Aggregate::Multilinear => {
                let zero = Matrix::scalar(0.0)?;
                let patterns = inputs.iter().map(|input| apply(&Op::Zip(Binary::NotEqual), &[input, &zero]));
                Ok(vec![Contribution::Patterns(patterns.collect::<Result<_>>()?)])
            }
            // A training is checked by its batches, and not by its cells.
            Aggregate::Model(_) => Err(uncountable(&self.op)),
        }
    }

    fn aggregate(&self) -> Result<Aggregate<'_>> {
        self.op.aggregate().ok_or_else(|| uncountable(&self.op))
    }

    /// Counts the contributions of a block that starts at position `first`.
    fn count(&self, counters: &mut Vec<ContributorCounts>, first: usize, contributions: &[Contribution]) -> Result<()> {
        let enough = if self.withholds && self.provenance.positions_per_counted_row().is_some() {
            u32::MAX
        } else {
            self.min_rows
        };
        for (at, contributions) in contributions.iter().enumerate() {
            if at == counters.len() {
                let shape = match contributions {
                    Contribution::Pairs(left, right) => {
                        Shape::new(left.shape().cols, right.as_ref().map_or(1, |right| right.shape().cols))
                    }
                    Contribution::Members(members, cols) => Shape::new(members.shape().cols, *cols),
                    Contribution::Values { is_one_cell: true, .. } => Shape::SCALAR,
                    Contribution::Values { values, .. } => Shape::new(values.shape().cols, 1),
                    Contribution::Labels(_, shape) => *shape,
                    Contribution::Patterns(inputs) => {
                        self.op.shape(&inputs.iter().map(Matrix::shape).collect::<Vec<_>>())?
                    }
                };
                counters.push(ContributorCounts::new(shape, self.provenance.clone(), enough)?);
            }
            let counter = &mut counters[at];
            match contributions {
                _ if counter.is_full() => {}
                Contribution::Pairs(left, Some(right)) => counter.add_pairs(first, left, right)?,
                Contribution::Pairs(values, None) => counter.add_columns(first, values, |value| value != 0.0)?,
                Contribution::Members(members, _) => counter.add_members(first, members)?,
                Contribution::Values { values, neutral, is_one_cell } => {
                    let (counts, Shape { rows, cols }) = (|value| !neutral.contains(&value), values.shape());
                    let has_term =
                        |stored: &[f64]| stored.iter().copied().any(counts) || (stored.len() < cols && counts(0.0));
                    match is_one_cell {
                        true => {
                            counter.add_rows(first, rows, |row| has_term(values.stored_in_row(row)).then_some(0))?
                        }
                        false => counter.add_columns(first, values, counts)?,
                    }
                }
                Contribution::Labels(columns, shape) => counter.add_rows(first, columns[0].shape().rows, |row| {
                    let [a, b, weight] = columns.each_ref().map(|it| it.get(row.min(it.shape().rows - 1), 0));
                    let position = |label: f64, count| (label as usize).checked_sub(1).filter(|&at| at < count);
                    Some(position(a, shape.rows)? * shape.cols + position(b, shape.cols)?).filter(|_| weight != 0.0)
                })?,
                Contribution::Patterns(inputs) => self.count_by_running(counter, first, inputs)?,
            }
        }
        Ok(())
    }

    /// Runs the op on each row of the patterns alone, to see which cells it reaches.
    fn count_by_running(&self, counter: &mut ContributorCounts, first: usize, inputs: &[Matrix]) -> Result<()> {
        for row in 0..inputs[0].shape().rows {
            if counter.is_full() {
                break;
            }
            let alone: Vec<Matrix> = inputs.iter().map(|input| input.slice_rows(row..row + 1)).collect();
            let (reached, cols) = (apply(&self.op, &alone.iter().collect::<Vec<_>>())?, counter.shape.cols);
            (0..counter.shape.rows).try_for_each(|i| {
                reached.try_for_non_zeros(i, |j, _| counter.credit(i * cols + j, first + row).map(drop))
            })?;
        }
        Ok(())
    }

    fn check(&self, counters: &[ContributorCounts]) -> Result<()> {
        let Some(counter) = counters.iter().find(|counter| counter.has_small_cell(self.min_rows)) else {
            return Ok(());
        };
        let aggregate = self.aggregate()?;
        let at_fault = small_cells::columns_behind(aggregate, self.axis, counter, self.min_rows, &self.columns);
        Err(self.columns.name_in(self.provenance.explain(self.refusal(aggregate)), &at_fault))
    }

    /// The refusal for a cell with too few rows.
    fn refusal(&self, aggregate: Aggregate) -> Error {
        let min_rows = self.min_rows;
        if self.provenance.is_lost() {
            return untracked(min_rows);
        }
        let (message, help) = if let Aggregate::Distinct = aggregate {
            (
                format!(
                    "it tells a category or distinct value only if at least {min_rows} of its rows hold it (`min_rows`)"
                ),
                "merge rare values with `replace`, use `hash` or `bin`, or give `transformapply` your own categories",
            )
        } else if let Aggregate::Count = aggregate {
            (
                format!("it tells how many rows pass a filter only if none or at least {min_rows} do (`min_rows`)"),
                "widen the selection",
            )
        } else {
            (
                format!(
                    "it releases only values that no row or at least {min_rows} rows contribute to (`min_rows`), and \
                     this has a cell with fewer"
                ),
                "widen the selection, merge rare categories, or drop rare columns, which `describe(X)` shows as \
                 withheld; `withheld(...)` around a table or group statistic gives small cells as NaN",
            )
        };
        Error::new(ErrorKind::Refused, message).with_help(help)
    }

    /// Fails unless the op's partial result may leave. If it may only with some cells withheld, gives it in that form.
    pub fn check_release(&self, partial: &Partial) -> Result<Option<Partial>> {
        let mut counters = self.counters.lock().expect("never poisoned");
        if self.counts_itself.load(Ordering::Relaxed) {
            *counters = vec![ContributorCounts::of_counts(partial.cells()?, self.provenance.clone())?];
        }
        match self.check(&counters) {
            Err(_) if self.withholds && suppress::applies_to(self.aggregate()?) => {
                suppress::withhold(partial, &counters, self.min_rows).map(Some)
            }
            verdict => verdict.map(|()| None),
        }
    }
}

impl Watcher for ThresholdCheck {
    fn observe(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        if let (Aggregate::Table(_), [_, _, weights]) = (self.aggregate()?, inputs)
            && (weights.shape(), weights.stored()) == (Shape::SCALAR, &[1.0])
            && self.provenance.positions_per_counted_row().is_some()
        {
            self.counts_itself.store(true, Ordering::Relaxed);
            return Ok(());
        }
        // The terms are made before the lock is taken, since making them may wait for other threads.
        let (contributions, first) =
            (self.contributions(inputs)?, if self.axis == Axis::Rows { rows.start } else { 0 });
        if self.checks_each_block {
            let mut counters = Vec::new();
            return self.count(&mut counters, first, &contributions).and_then(|()| self.check(&counters));
        }
        let mut counters = self.counters.lock().expect("never poisoned");
        self.count(&mut counters, first, &contributions)?;
        self.is_full.store(counters.iter().all(ContributorCounts::is_full), Ordering::Relaxed);
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_full.load(Ordering::Relaxed)
    }

    fn reset(&self) {
        self.counters.lock().expect("never poisoned").clear();
        self.is_full.store(false, Ordering::Relaxed);
    }
}

/// The refusal for rows that the site has lost track of.
pub fn untracked(min_rows: u32) -> Error {
    let message =
        format!("its rows have been mixed with each other too often to show that {min_rows} of them lie behind this");
    Error::new(ErrorKind::Refused, message)
        .with_help("stack, reshape, shift and join the rows fewer times, and stack no constants on them")
}

/// The refusal for an op that combines rows, and does not say how.
pub fn uncountable(op: &Op) -> Error {
    Error::new(ErrorKind::Refused, format!("it releases only aggregates, and cannot count the rows behind `{op}`"))
}

/// The value other than zero that leaves a reduction as it is, if there is one.
fn neutral_of(reduction: Reduction) -> Option<f64> {
    match reduction {
        Reduction::Product => Some(1.0),
        Reduction::Min | Reduction::IndexMin => Some(f64::INFINITY),
        Reduction::Max | Reduction::IndexMax => Some(f64::NEG_INFINITY),
        Reduction::Sum | Reduction::Mean | Reduction::Covariance => None,
        Reduction::Variance | Reduction::Deviation | Reduction::Moments => None,
    }
}
