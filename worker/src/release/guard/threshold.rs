//! Watches an op that collapses a data set's rows, and finds the cells that too few of them contribute to.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use fedra_common::data::DistinctValues;
use fedra_common::exec::Partial;
use fedra_common::exec::pipeline::{Watcher, WholeRange, apply};
use fedra_common::kernel::quantile;
use fedra_common::kernel::survival::Contributions;
use fedra_common::memory::Buffer;
use fedra_common::op::{Aggregate, Axis, Binary, Form, Op, Over, Reduction, Unary};
use fedra_common::policy::suppress::{self, Withholding};
use fedra_common::{Dense, Error, ErrorKind, Matrix, Result, Shape, ensure};
use fedra_masking::{Tallies, Tally};

use super::contributors::ContributorCounts;
use super::row_provenance::RowProvenance;
use super::small_cells;
use crate::release::delegated::Tallying;
use crate::release::provenance::InputColumns;
use serde::{Deserialize, Serialize};

/// The partners of a withheld cell are those with the fewest rows, so cells are counted this far. All that have more are
/// alike.
const PARTNERS_COUNTED_TO: u32 = 1000;

/// The `min_rows` rule, for one step and one axis.
pub struct ThresholdCheck {
    op: Op,
    /// The shapes of its inputs. A block does not show whether a single row of its own stands for all.
    shapes: Vec<Shape>,
    /// The axis of the op's first input that runs over the rows.
    axis: Axis,
    provenance: RowProvenance,
    min_rows: u32,
    /// How small cells are withheld, if they are not refused.
    withholding: Option<Withholding>,
    /// Whether each block gives a result of its own, which other steps may read at once.
    checks_each_block: bool,
    columns: InputColumns,
    /// A counter for each [`Contribution`] of a block. None of them may have a small cell.
    counters: Mutex<Vec<ContributorCounts>>,
    /// Whether every cell has enough rows already.
    is_full: AtomicBool,
    /// Whether the op is a table with no weights or a list of distinct values, whose result counts its rows.
    counts_itself: AtomicBool,
    /// In a search for quantiles, whether anything is asked about each column.
    is_asked: OnceLock<Buffer<bool>>,
}

/// What a block adds to one count of contributors. The matrices have a row for each position along the collapsed axis.
enum Contribution {
    /// A row contributes to cell (i, j) where neither column i of the first nor column j of the second is zero.
    Pairs(Matrix, Matrix),
    /// A row contributes to all cells, this many, of each group in whose column it is not zero.
    Members(Matrix, usize),
    /// A row contributes where its value is neither of the `neutral` ones: to its column's cell, or to the only one.
    Values { values: Matrix, neutral: [f64; 2], is_one_cell: bool },
    /// A row with weight contributes to the cell that its two labels name.
    Labels([Matrix; 3], Shape),
    /// A row contributes to the cell of each value that it holds.
    Holders(Matrix),
    /// For an op that is linear in each input: a row contributes where the op, run on the pattern of that
    /// row's non-zero cells, is not zero.
    Patterns(Vec<Matrix>),
}

impl ThresholdCheck {
    pub fn new(
        op: &Op,
        shapes: Vec<Shape>,
        axis: Axis,
        provenance: RowProvenance,
        min_rows: u32,
        withholding: Option<Withholding>,
        columns: InputColumns,
    ) -> Self {
        let checks_each_block = op.form() == Form::RowWise;
        let provenance = if axis == Axis::Cols && !checks_each_block { provenance.repeated() } else { provenance };
        let (counters, is_full, counts_itself, is_asked) = Default::default();
        Self {
            op: op.clone(),
            shapes,
            axis,
            provenance,
            min_rows,
            withholding,
            checks_each_block,
            columns,
            counters,
            is_full,
            counts_itself,
            is_asked,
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
            Aggregate::Products { .. } => Ok(vec![Contribution::Pairs(oriented(x)?, inputs[1].clone())]),
            Aggregate::Grouped(reduction) => {
                let (members, values) = (x, inputs[1]);
                let mut contributions = vec![Contribution::Pairs(members.clone(), values.clone())];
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
            Aggregate::Distinct => Ok(vec![Contribution::Holders(oriented(x)?)]),
            Aggregate::Quantiles => {
                let is_absent = self.absent_from_quantiles(inputs)?;
                let present = apply(&Op::Select, &[&is_absent, &Matrix::scalar(0.0)?, x])?;
                Ok(vec![non_zero(&present)?, values_except(&is_absent, [1.0; 2])?])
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
            // A bin may hold few rows, so only all of them together are counted.
            Aggregate::Histogram => {
                Ok(vec![Contribution::Values { values: x.clone(), neutral: [f64::NAN; 2], is_one_cell: true }])
            }
            // A training is checked by its batches, and the rows of a partial likelihood only all together.
            Aggregate::Model(_) | Aggregate::PartialLikelihood => Err(uncountable(&self.op)),
        }
    }

    /// The cells of a block that have no part in their column's quantiles. It also notes which columns are asked about.
    fn absent_from_quantiles(&self, inputs: &[&Matrix]) -> Result<Matrix> {
        let (&Op::QuantileQuery { query, skips_nan }, &[x, weights, asked]) = (&self.op, inputs) else {
            return Err(uncountable(&self.op));
        };
        if !query.takes_shares() && self.is_asked.get().is_none() {
            let is_open = quantile::open_columns(asked, x.shape().cols)?;
            self.is_asked.get_or_init(|| is_open);
        }
        let is_nan =
            |x: &Matrix| if skips_nan { apply(&Op::Map(Unary::IsNan), &[x]) } else { Matrix::zeros(x.shape()) };
        let has_no_weight =
            apply(&Op::Zip(Binary::Or), &[&apply(&Op::Map(Unary::Not), &[weights])?, &is_nan(weights)?])?;
        apply(&Op::Zip(Binary::Or), &[&is_nan(x)?, &has_no_weight])
    }

    fn aggregate(&self) -> Result<Aggregate<'_>> {
        self.op.aggregate().ok_or_else(|| uncountable(&self.op))
    }

    fn has_partners(&self) -> bool {
        self.withholding == Some(Withholding::WithPartners)
    }

    /// Counts the contributions of a block that starts at position `first`.
    fn count(&self, counters: &mut Vec<ContributorCounts>, first: usize, contributions: &[Contribution]) -> Result<()> {
        let ranks_cells = self.has_partners() && self.provenance.positions_per_counted_row().is_some();
        let enough = if ranks_cells { self.min_rows.max(PARTNERS_COUNTED_TO) } else { self.min_rows };
        for (at, contributions) in contributions.iter().enumerate() {
            if at == counters.len() {
                counters.push(self.counter_for(contributions, enough)?);
            }
            let counter = &mut counters[at];
            match contributions {
                _ if counter.is_full() => {}
                Contribution::Pairs(left, right) => counter.add_pairs(first, left, right)?,
                Contribution::Members(members, _) => counter.add_members(first, members)?,
                Contribution::Values { values, neutral, is_one_cell } => {
                    let (counts, Shape { rows, cols }) =
                        (|value: f64| (value != neutral[0]) & (value != neutral[1]), values.shape());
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
                Contribution::Holders(values) => counter.add_values(first, values)?,
                Contribution::Patterns(inputs) => self.count_by_running(counter, first, inputs)?,
            }
        }
        Ok(())
    }

    fn counter_for(&self, contribution: &Contribution, enough: u32) -> Result<ContributorCounts> {
        let shape = match contribution {
            Contribution::Pairs(left, right) => Shape::new(left.shape().cols, right.shape().cols),
            Contribution::Members(members, cols) => Shape::new(members.shape().cols, *cols),
            Contribution::Values { is_one_cell: true, .. } => Shape::SCALAR,
            Contribution::Values { values, .. } => Shape::new(values.shape().cols, 1),
            Contribution::Labels(_, shape) => *shape,
            Contribution::Holders(_) => return ContributorCounts::by_value(self.provenance.clone(), self.min_rows),
            Contribution::Patterns(inputs) => self.op.shape(&inputs.iter().map(Matrix::shape).collect::<Vec<_>>())?,
        };
        let mut counter = ContributorCounts::new(shape, self.provenance.clone(), enough)?;
        for (col, _) in self.is_asked.get().iter().flat_map(|it| it.iter().enumerate()).filter(|(_, asked)| !**asked) {
            counter.exempt(col);
        }
        Ok(counter)
    }

    /// Counts a block of a result that all rows go into.
    fn add(&self, first: usize, contributions: &[Contribution]) -> Result<()> {
        let mut counters = self.counters.lock().expect("never poisoned");
        self.count(&mut counters, first, contributions)?;
        self.is_full.store(counters.iter().all(ContributorCounts::is_full), Ordering::Relaxed);
        Ok(())
    }

    /// Whether the op's own result says how many rows lie behind each of its cells.
    fn is_its_own_count(&self, inputs: &[&Matrix]) -> Result<bool> {
        let aggregate = self.aggregate()?;
        let has_no_weights = || self.shapes[2] == Shape::SCALAR && inputs[2].stored() == [1.0];
        let counts =
            matches!(aggregate, Aggregate::Distinct) || (matches!(aggregate, Aggregate::Table(_)) && has_no_weights());
        Ok(counts && self.axis == Axis::Rows && self.provenance.positions_per_counted_row().is_some())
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
                "merge rare values with `cut` or `replace`, use `hash` or `bin`, or give `transformapply` your own categories",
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

    /// The counters, once the op has given this partial result.
    fn finished(&self, partial: &Partial) -> Result<MutexGuard<'_, Vec<ContributorCounts>>> {
        let mut counters = self.counters.lock().expect("never poisoned");
        if self.counts_itself.load(Ordering::Relaxed) {
            let counts = if let Partial::Distinct(distinct) = partial {
                let counts = distinct.counts();
                &Dense::from_fn(Shape::new(counts.len(), 1), |at, _| counts[at] as f64)?.into()
            } else {
                partial.cells()?
            };
            *counters = vec![ContributorCounts::of_counts(counts, self.provenance.clone())?];
        }
        Ok(counters)
    }

    /// Fails unless the op's partial result may leave. If it may only with some cells withheld, gives it in that form.
    pub fn check_release(&self, partial: &Partial) -> Result<Option<Partial>> {
        let counters = self.finished(partial)?;
        let way = match (self.check(&counters), self.withholding) {
            (Err(_), Some(way)) => way,
            (verdict, _) => return verdict.map(|()| None),
        };
        let shape = counters[0].shape;
        suppress::check_size(way, shape, self.min_rows)?;
        let fewest = |cell| counters.iter().map(|it| it.rows_in(cell)).filter(|&rows| rows > 0).min().unwrap_or(0);
        let counts = Vec::from_iter((0..shape.cells()).map(fewest));
        let is_withheld = match way {
            Withholding::WithPartners => suppress::pattern(&counts, shape, self.min_rows),
            Withholding::Alone => counts.iter().map(|count| (1..self.min_rows).contains(count)).collect(),
        };
        partial.withhold(&is_withheld).map(Some)
    }
}

/// The counts for a cohort's gate. How many there are follows from the op and its columns, and never from the rows.
impl ThresholdCheck {
    /// The tallies of the op's partial result, in a round with this hint.
    pub fn tallies(&self, partial: &Partial, hint: &[u64], hides_rows: bool) -> Result<Tallies> {
        let all_rows = || ContributorCounts::people_in(self.provenance.clone(), self.shapes[0].rows, self.min_rows);
        let mut tallies = Tallies { rows: hides_rows.then(all_rows).transpose()?, ..Tallies::default() };
        if let Partial::Distinct(distinct) = partial {
            let asked = Buffer::collect(hint.iter().map(|&bits| f64::from_bits(bits)))?;
            return Ok(Tallies { counters: vec![self.holders(distinct, &asked)?], ..tallies });
        }
        let mut counters = self.finished(partial)?;
        if let Op::PartialLikelihood(_, form) = self.op {
            // Where no event is without weight, the counts repeat to fill the room that such events would take.
            let side = Contributions::most_columns(form, self.shapes[0].cols);
            let of_pair = |it: &ContributorCounts, at: usize| {
                it.tally(at / side % it.shape.rows * it.shape.cols + at % side % it.shape.cols)
            };
            let pairs = (0..side * side).map(|at| counters.get(1).map_or(Tally::of(0), |counter| of_pair(counter, at)));
            let events = counters.first().map_or(Tally::of(0), |counter| counter.tally(0));
            return Ok(Tallies { counters: vec![Buffer::copied(&[events])?, Buffer::collect(pairs)?], ..tallies });
        }
        if counters.is_empty() {
            let no_rows =
                self.shapes.iter().map(|shape| Matrix::zeros(shape.with_rows(0))).collect::<Result<Vec<_>>>()?;
            self.count(&mut counters, 0, &self.contributions(&Vec::from_iter(&no_rows))?)?;
        }
        for counter in counters.iter() {
            tallies.counters.push(Buffer::collect((0..counter.shape.cells()).map(|cell| counter.tally(cell)))?);
        }
        let way = Withholding::Alone.of(&self.op);
        let cells = Some(counters[0].shape).filter(|&shape| way.is_some_and(|way| way.fits(shape)));
        Ok(Tallies { cells, are_columns: way == Some(Withholding::Alone), ..tallies })
    }

    /// How many people hold each of the `asked` values, where the op has found these distinct ones.
    pub fn holders(&self, distinct: &DistinctValues, asked: &[f64]) -> Result<Buffer<Tally>> {
        let counters = self.finished(&Partial::Distinct(distinct.clone()))?;
        let is_by_position = self.counts_itself.load(Ordering::Relaxed);
        let holders = |value: &f64| {
            let at = distinct.values().binary_search_by(|other| other.total_cmp(&(value + 0.0))).ok()?;
            Some(counters.first()?.tally(if is_by_position { at } else { (value + 0.0).to_bits() as usize }))
        };
        Buffer::collect(asked.iter().map(|value| holders(value).unwrap_or_default()))
    }
}

impl Watcher for ThresholdCheck {
    fn observe(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        if self.is_its_own_count(inputs)? {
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
        self.add(first, &contributions)
    }

    fn observe_range(&self, range: &WholeRange) -> Result<()> {
        if let Op::PartialLikelihood(_, form) = self.op {
            let contributions = Contributions::of(range.values[0], form)?;
            let count = |rows: Range<usize>, blocks: &[&Matrix]| {
                let [events, cells] = contributions.in_block(rows.start, blocks[0])?;
                let events = Contribution::Values { values: events, neutral: [0.0; 2], is_one_cell: true };
                self.add(rows.start, &[events, Contribution::Pairs(cells.clone(), cells)])
            };
            return range.for_blocks(|| self.is_done(), count);
        }
        range.for_blocks(|| self.is_done(), |rows, blocks| self.observe(rows, blocks))?;
        match self.op.form() {
            // Other steps read such a result at once, so its check fails the step itself.
            Form::Whole => self.check(&self.counters.lock().expect("never poisoned")),
            Form::RowWise | Form::Reducing => Ok(()),
        }
    }

    fn is_done(&self) -> bool {
        self.is_full.load(Ordering::Relaxed) || self.counts_itself.load(Ordering::Relaxed)
    }

    fn reset(&self) {
        self.counters.lock().expect("never poisoned").clear();
        self.is_full.store(false, Ordering::Relaxed);
    }
}

/// What a task on a cluster needs in order to count for a [`ThresholdCheck`].
#[derive(Serialize, Deserialize)]
pub struct ThresholdSpec {
    shapes: Vec<[usize; 2]>,
    positions_per_row: u32,
    min_rows: u32,
    has_partners: bool,
}

impl ThresholdSpec {
    pub fn build(&self, op: &Op) -> ThresholdCheck {
        let shapes = self.shapes.iter().map(|&[rows, cols]| Shape::new(rows, cols)).collect();
        let provenance = RowProvenance::counted_by_position(self.positions_per_row);
        let withholding = self.has_partners.then_some(Withholding::WithPartners);
        ThresholdCheck::new(op, shapes, Axis::Rows, provenance, self.min_rows, withholding, InputColumns::default())
    }
}

impl ThresholdCheck {
    /// None unless the counts of separate chunks add. They do not if one person may have rows in several.
    pub fn spec(&self) -> Option<ThresholdSpec> {
        let shapes = self.shapes.iter().map(|shape| [shape.rows, shape.cols]).collect();
        let adds = self.axis == Axis::Rows && self.op.form() == Form::Reducing;
        let positions_per_row = self.provenance.positions_per_counted_row().filter(|_| adds)?;
        Some(ThresholdSpec { shapes, positions_per_row, min_rows: self.min_rows, has_partners: self.has_partners() })
    }
}

impl Tallying for ThresholdCheck {
    fn tally(&self) -> Result<Vec<Matrix>> {
        self.counters.lock().expect("never poisoned").iter().map(ContributorCounts::to_matrix).collect()
    }

    fn absorb(&self, tally: &[Matrix]) -> Result<()> {
        let mut counters = self.counters.lock().expect("never poisoned");
        // A task whose only block was the first has counted nothing.
        ensure!(tally.is_empty() || tally.len() == counters.len(), "these counts do not add");
        counters.iter_mut().zip(tally).try_for_each(|(counter, counts)| counter.add_counts(counts))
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
