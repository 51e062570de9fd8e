//! Watches an op that collapses a data set's rows, and finds the cells that too few of them contribute to.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use fedra_common::exec::pipeline::{Watcher, apply};
use fedra_common::kernel::survival;
use fedra_common::op::{Axis, Binary, Form, Op, Over, Reduction, Scan};
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape, levels};

use super::origins::Origins;
use super::tally::Tally;
use super::{small_cells, suppress};
use crate::release::provenance::InputColumns;

pub struct Census {
    op: Op,
    /// The axis of the op's first input that runs over the rows.
    axis: Axis,
    origins: Origins,
    min_rows: u32,
    /// Whether small cells are withheld rather than refused, which takes full counts.
    withholds: bool,
    /// Whether each block gives a result of its own, which other steps may read at once.
    judges_blocks: bool,
    columns: InputColumns,
    tallies: Mutex<Vec<Tally>>,
    is_full: AtomicBool,
    /// A table with no weights is its own tally.
    counts_itself: AtomicBool,
}

/// What a block adds to one tally. The matrices have a row for each position along the collapsed axis.
enum Terms {
    /// A row contributes to cell (i, j) where neither column i of the first nor column j of the second is zero. With
    /// no second, there is a cell for each column.
    Pairs(Matrix, Option<Matrix>),
    /// A row contributes to all cells, this many, of each group in whose column it is not zero.
    Members(Matrix, usize),
    /// A row contributes where its value is neither of those that are `idle`: to its column's cell, or to the only one.
    Values { values: Matrix, idle: [f64; 2], is_one_cell: bool },
    /// A row with weight contributes to the cell that its two labels name.
    Labels([Matrix; 3], Shape),
    /// For any other op that is linear in each input: a row contributes where the op, run on the pattern of that
    /// row's non-zero cells, is not zero.
    Probed(Vec<Matrix>),
}

impl Census {
    pub fn new(op: &Op, axis: Axis, origins: Origins, min_rows: u32, withholds: bool, columns: InputColumns) -> Self {
        let judges_blocks = op.form() != Form::Reducing;
        let origins = if axis == Axis::Cols && !judges_blocks { origins.repeated() } else { origins };
        let (tallies, is_full, counts_itself) = Default::default();
        Self {
            op: op.clone(),
            axis,
            origins,
            min_rows,
            withholds,
            judges_blocks,
            columns,
            tallies,
            is_full,
            counts_itself,
        }
    }

    fn terms(&self, inputs: &[&Matrix]) -> Result<Vec<Terms>> {
        let upright = |x: &Matrix| if self.axis == Axis::Rows { Ok(x.clone()) } else { apply(&Op::Transpose, &[x]) };
        let both = |a: &Matrix, b: &Matrix| apply(&Op::Zip(Binary::And), &[a, b]);
        let is_one_cell = matches!(self.op, Op::Reduce(_, Over::All) | Op::Filter { .. });
        let unless = |x: &Matrix, idle| Ok::<_, Error>(Terms::Values { values: upright(x)?, idle, is_one_cell });
        let non_zero = |x: &Matrix| unless(x, [0.0; 2]);
        // A value that leaves the result as it is hides a row as well as a zero does. It is also how a group's
        // extreme leaves out the others, so the rest are its members, and count even if they are all zero.
        let folded = |x: &Matrix, neutral: Option<f64>| match neutral {
            None => Ok(vec![non_zero(x)?]),
            Some(neutral) if neutral.is_finite() => Ok(vec![unless(x, [0.0, neutral])?]),
            Some(neutral) => Ok(vec![unless(x, [0.0, neutral])?, unless(x, [neutral; 2])?]),
        };
        match (&self.op, inputs) {
            (Op::Product | Op::Cross { .. }, &[a, b]) => Ok(vec![Terms::Pairs(upright(a)?, Some(b.clone()))]),
            (Op::Grouped(reduction), &[members, x]) => {
                let mut terms = vec![Terms::Pairs(members.clone(), Some(x.clone()))];
                // All but a sum also tell the weight of each group.
                terms.extend((*reduction != Reduction::Sum).then(|| Terms::Members(members.clone(), x.shape().cols)));
                Ok(terms)
            }
            (Op::Table(shape), &[a, b, weights]) => Ok(vec![Terms::Labels([a, b, weights].map(Matrix::clone), *shape)]),
            (Op::Filter { .. }, &[_, mask]) => Ok(vec![non_zero(mask)?]),
            (Op::Distinct, &[x]) => Ok(vec![Terms::Pairs(levels::holders(&upright(x)?)?, None)]),
            (Op::PartialLikelihood(_), &[rows]) => {
                let [events, cells] = survival::contributions(rows)?;
                let events = Terms::Values { values: events, idle: [0.0; 2], is_one_cell: true };
                Ok(vec![events, Terms::Pairs(cells.clone(), Some(cells))])
            }
            // A single weight for all rows says nothing of any.
            (Op::QuantileQuery(_), &[x, w, ..]) if w.shape().rows != x.shape().rows => {
                Ok(vec![Terms::Pairs(x.clone(), None)])
            }
            (Op::QuantileQuery(_), &[x, w, ..]) => Ok(vec![Terms::Pairs(x.clone(), Some(w.clone())), non_zero(w)?]),
            (Op::Scan(scan, _), &[x, ..]) => folded(x, neutral_of_scan(*scan)),
            (Op::Reduce(reduction, _), &[x]) => folded(x, neutral_of(*reduction)),
            (Op::Reduce(Reduction::Covariance, _), &[x, y]) => [x, y, &both(x, y)?].map(non_zero).into_iter().collect(),
            (Op::Reduce(Reduction::Covariance, _), &[x, y, w]) => {
                let (x, y) = (both(x, w)?, both(y, w)?);
                [&x, &y, &both(&x, &y)?, w].map(non_zero).into_iter().collect()
            }
            (Op::Reduce(..), &[x, w]) => Ok(vec![non_zero(&both(x, w)?)?, non_zero(w)?]),
            _ => {
                let zero = Matrix::scalar(0.0)?;
                let patterns = inputs.iter().map(|input| apply(&Op::Zip(Binary::NotEqual), &[input, &zero]));
                Ok(vec![Terms::Probed(patterns.collect::<Result<_>>()?)])
            }
        }
    }

    fn count(&self, tallies: &mut Vec<Tally>, first: usize, terms: &[Terms]) -> Result<()> {
        let enough =
            if self.withholds && self.origins.positions_for_a_row().is_some() { u32::MAX } else { self.min_rows };
        for (at, terms) in terms.iter().enumerate() {
            if at == tallies.len() {
                let shape = match terms {
                    Terms::Pairs(left, right) => {
                        Shape::new(left.shape().cols, right.as_ref().map_or(1, |right| right.shape().cols))
                    }
                    Terms::Members(members, cols) => Shape::new(members.shape().cols, *cols),
                    Terms::Values { is_one_cell: true, .. } => Shape::SCALAR,
                    Terms::Values { values, .. } => Shape::new(values.shape().cols, 1),
                    Terms::Labels(_, shape) => *shape,
                    Terms::Probed(inputs) => self.op.shape(&inputs.iter().map(Matrix::shape).collect::<Vec<_>>())?,
                };
                tallies.push(Tally::new(shape, self.origins.clone(), enough)?);
            }
            let tally = &mut tallies[at];
            match terms {
                _ if tally.is_full() => {}
                Terms::Pairs(left, Some(right)) => tally.add_pairs(first, left, right)?,
                Terms::Pairs(values, None) => tally.add_columns(first, values, |value| value != 0.0)?,
                Terms::Members(members, _) => tally.add_members(first, members)?,
                Terms::Values { values, idle, is_one_cell } => {
                    let (counts, Shape { rows, cols }) = (|value| !idle.contains(&value), values.shape());
                    let has_term =
                        |stored: &[f64]| stored.iter().copied().any(counts) || (stored.len() < cols && counts(0.0));
                    match is_one_cell {
                        true => tally.add_rows(first, rows, |row| has_term(values.stored_in_row(row)).then_some(0))?,
                        false => tally.add_columns(first, values, counts)?,
                    }
                }
                Terms::Labels(columns, shape) => tally.add_rows(first, columns[0].shape().rows, |row| {
                    let [a, b, weight] = columns.each_ref().map(|it| it.get(row.min(it.shape().rows - 1), 0));
                    let position = |label: f64, count| (label as usize).checked_sub(1).filter(|&at| at < count);
                    Some(position(a, shape.rows)? * shape.cols + position(b, shape.cols)?).filter(|_| weight != 0.0)
                })?,
                Terms::Probed(inputs) => self.probe(tally, first, inputs)?,
            }
        }
        Ok(())
    }

    fn probe(&self, tally: &mut Tally, first: usize, inputs: &[Matrix]) -> Result<()> {
        for row in 0..inputs[0].shape().rows {
            if tally.is_full() {
                break;
            }
            let alone: Vec<Matrix> = inputs.iter().map(|input| input.slice_rows(row..row + 1)).collect();
            let (reached, cols) = (apply(&self.op, &alone.iter().collect::<Vec<_>>())?, tally.shape.cols);
            (0..tally.shape.rows).try_for_each(|i| {
                reached.try_for_non_zeros(i, |j, _| tally.credit(i * cols + j, first + row).map(drop))
            })?;
        }
        Ok(())
    }

    fn judge(&self, tallies: &[Tally]) -> Result<()> {
        let Some(tally) = tallies.iter().find(|tally| tally.has_small_cell(self.min_rows)) else { return Ok(()) };
        let at_fault = small_cells::columns_behind(&self.op, self.axis, tally, self.min_rows, &self.columns);
        self.refuse().map_err(|refusal| self.columns.name_in(self.origins.explain(refusal), &at_fault))
    }

    fn refuse(&self) -> Result<()> {
        let min_rows = self.min_rows;
        if self.origins.is_lost() {
            let message = format!(
                "its rows have been mixed with each other too often to show that {min_rows} of them lie behind this"
            );
            return Err(
                Error::new(ErrorKind::Refused, message).with_help("stack, reshape and shift the rows fewer times")
            );
        }
        if self.op == Op::Distinct {
            let message = format!(
                "it tells a category or distinct value only if at least {min_rows} of its rows hold it (`min_rows`)"
            );
            return Err(Error::new(ErrorKind::Refused, message).with_help(
                "merge rare values with `replace`, use `hash` or `bin`, or give `transformapply` your own categories",
            ));
        }
        if matches!(self.op, Op::Filter { .. }) {
            let message =
                format!("it tells how many rows pass a filter only if none or at least {min_rows} do (`min_rows`)");
            return Err(Error::new(ErrorKind::Refused, message).with_help("widen the selection"));
        }
        let message = format!(
            "it releases only values that no row or at least {min_rows} rows contribute to (`min_rows`), and this has a cell with fewer"
        );
        Err(Error::new(ErrorKind::Refused, message).with_help(
            "widen the selection, merge rare categories, or drop rare columns, which `describe(X)` shows as withheld; \
             `withheld(...)` around a table or group statistic gives small cells as NaN",
        ))
    }

    /// Whether the op's partial result may leave. If only with some cells withheld, gives it so.
    pub fn clear(&self, state: &Matrix) -> Result<Option<Matrix>> {
        let mut tallies = self.tallies.lock().expect("never poisoned");
        if self.counts_itself.load(Ordering::Relaxed) {
            *tallies = vec![Tally::of_counts(state, self.origins.clone())?];
        }
        match self.judge(&tallies) {
            Err(_) if self.withholds && suppress::applies_to(&self.op) => {
                suppress::withhold(&self.op, state, &tallies, self.min_rows).map(Some)
            }
            verdict => verdict.map(|()| None),
        }
    }
}

impl Watcher for Census {
    fn see(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        if self.has_seen_enough() {
            return Ok(());
        }
        if let (Op::Table(_), [_, _, weights]) = (&self.op, inputs)
            && (weights.shape(), weights.stored()) == (Shape::SCALAR, &[1.0])
            && self.origins.positions_for_a_row().is_some()
        {
            self.counts_itself.store(true, Ordering::Relaxed);
            return Ok(());
        }
        // The terms are made before the lock is taken, since making them may wait for other threads.
        let (terms, first) = (self.terms(inputs)?, if self.axis == Axis::Rows { rows.start } else { 0 });
        if self.judges_blocks {
            let mut tallies = Vec::new();
            return self.count(&mut tallies, first, &terms).and_then(|()| self.judge(&tallies));
        }
        let mut tallies = self.tallies.lock().expect("never poisoned");
        self.count(&mut tallies, first, &terms)?;
        self.is_full.store(tallies.iter().all(Tally::is_full), Ordering::Relaxed);
        Ok(())
    }

    fn has_seen_enough(&self) -> bool {
        self.is_full.load(Ordering::Relaxed)
    }

    fn forget(&self) {
        self.tallies.lock().expect("never poisoned").clear();
        self.is_full.store(false, Ordering::Relaxed);
    }
}

fn neutral_of(reduction: Reduction) -> Option<f64> {
    match reduction {
        Reduction::Product => Some(1.0),
        Reduction::Min | Reduction::IndexMin => Some(f64::INFINITY),
        Reduction::Max | Reduction::IndexMax => Some(f64::NEG_INFINITY),
        Reduction::Sum | Reduction::Mean | Reduction::Covariance => None,
        Reduction::Variance | Reduction::Deviation | Reduction::Moments => None,
    }
}

fn neutral_of_scan(scan: Scan) -> Option<f64> {
    match scan {
        Scan::Product => neutral_of(Reduction::Product),
        Scan::Min => neutral_of(Reduction::Min),
        Scan::Max => neutral_of(Reduction::Max),
        Scan::Sum | Scan::Recurrence => None,
    }
}
