//! Watches an op that collapses a data set's rows, and finds the cells that too few of them contribute to.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use fedra_common::kernel::survival;
use fedra_common::op::{Axis, Binary, Form, Op, Over, Reduction, Scan};
use fedra_common::pipeline::{Watcher, apply};
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape, levels};

use super::origins::Origins;
use super::suppress;
use super::tally::Tally;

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
    tallies: Mutex<Vec<Tally>>,
    is_full: AtomicBool,
}

/// What a block adds to one tally. The matrices have a row for each position along the collapsed axis.
enum Terms {
    /// A row contributes to cell (i, j) where neither column i of the first nor column j of the second is zero.
    Pairs(Matrix, Option<Matrix>),
    /// A row contributes to the only cell if any of its own is not zero.
    Any(Matrix),
    /// For any other op that is linear in each input: a row contributes where the op, run on the pattern of that
    /// row's non-zero cells, is not zero.
    Probed(Vec<Matrix>),
}

impl Census {
    pub fn new(op: &Op, axis: Axis, origins: Origins, min_rows: u32, withholds: bool) -> Self {
        let judges_blocks = op.form() != Form::Reducing;
        let origins = if axis == Axis::Cols && !judges_blocks { origins.repeated() } else { origins };
        let (tallies, is_full) = (Mutex::default(), AtomicBool::new(false));
        Self { op: op.clone(), axis, origins, min_rows, withholds, judges_blocks, tallies, is_full }
    }

    fn terms(&self, inputs: &[&Matrix]) -> Result<Vec<Terms>> {
        let upright = |x: &Matrix| if self.axis == Axis::Rows { Ok(x.clone()) } else { apply(&Op::Transpose, &[x]) };
        let both = |a: &Matrix, b: &Matrix| apply(&Op::Zip(Binary::And), &[a, b]);
        // A value that leaves the result as it is hides a row as well as a zero does.
        let effective =
            |x: &Matrix, neutral: f64| both(x, &apply(&Op::Zip(Binary::NotEqual), &[x, &Matrix::scalar(neutral)?])?);
        let (cells, is_one_cell) = match (&self.op, inputs) {
            (Op::Product | Op::Cross { .. }, &[a, b]) => return Ok(vec![Terms::Pairs(upright(a)?, Some(b.clone()))]),
            (Op::Table(shape), &[a, b, weights]) => {
                let ones = apply(&Op::Zip(Binary::Matches), &[a, a])?;
                let left = apply(&Op::OneHot { cols: shape.rows }, &[a, weights])?;
                return Ok(vec![Terms::Pairs(left, Some(apply(&Op::OneHot { cols: shape.cols }, &[b, &ones])?))]);
            }
            (Op::Distinct, &[x]) => return Ok(vec![Terms::Pairs(levels::holders(&upright(x)?)?, None)]),
            (Op::PartialLikelihood(_), &[rows]) => {
                let [events, cells] = survival::contributions(rows)?;
                return Ok(vec![Terms::Any(events), Terms::Pairs(cells.clone(), Some(cells))]);
            }
            (Op::Histogram { .. }, &[x, weights, ..]) => (vec![both(x, weights)?, weights.clone()], false),
            (Op::Scan(scan, _), &[x, ..]) => {
                (vec![neutral_of_scan(*scan).map_or(Ok(x.clone()), |neutral| effective(x, neutral))?], false)
            }
            (Op::Reduce(reduction, over), _) => {
                let cells = match (reduction, inputs) {
                    (Reduction::Covariance, &[x, y]) => vec![x.clone(), y.clone(), both(x, y)?],
                    (Reduction::Covariance, &[x, y, w]) => {
                        vec![both(x, w)?, both(y, w)?, both(&both(x, y)?, w)?, w.clone()]
                    }
                    (_, &[x, weights]) => vec![both(x, weights)?, weights.clone()],
                    _ => vec![
                        neutral_of(*reduction)
                            .map_or(Ok(inputs[0].clone()), |neutral| effective(inputs[0], neutral))?,
                    ],
                };
                (cells, *over == Over::All)
            }
            _ => {
                let zero = Matrix::scalar(0.0)?;
                let patterns = inputs.iter().map(|input| apply(&Op::Zip(Binary::NotEqual), &[input, &zero]));
                return Ok(vec![Terms::Probed(patterns.collect::<Result<_>>()?)]);
            }
        };
        // A single weight for all rows says nothing of any.
        let varying = cells.iter().filter(|cells| cells.shape().rows == inputs[0].shape().rows);
        varying
            .map(|cells| {
                upright(cells).map(|cells| if is_one_cell { Terms::Any(cells) } else { Terms::Pairs(cells, None) })
            })
            .collect()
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
                    Terms::Any(_) => Shape::SCALAR,
                    Terms::Probed(inputs) => self.op.shape(&inputs.iter().map(Matrix::shape).collect::<Vec<_>>())?,
                };
                tallies.push(Tally::new(shape, self.origins.clone(), enough)?);
            }
            let tally = &mut tallies[at];
            match terms {
                Terms::Pairs(left, right) => tally.add(first, left, right.as_ref())?,
                Terms::Any(cells) => {
                    for row in
                        (0..cells.shape().rows).filter(|&row| cells.stored_in_row(row).iter().any(|&cell| cell != 0.0))
                    {
                        if tally.credit(0, first + row)? {
                            break;
                        }
                    }
                }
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
        if !tallies.iter().any(|tally| tally.has_small_cell(self.min_rows)) {
            return Ok(());
        }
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
        let message = format!(
            "it releases only values that no row or at least {min_rows} rows contribute to (`min_rows`), and this has a cell with fewer"
        );
        Err(Error::new(ErrorKind::Refused, message).with_help(
            "widen the selection or merge rare categories; `withheld(...)` around a table or group statistic gives such cells as NaN",
        ))
    }

    /// The partial result of the op, as it may leave.
    pub fn clear(&self, state: &Matrix) -> Result<Matrix> {
        let tallies = self.tallies.lock().expect("never poisoned");
        match (self.judge(&tallies), &tallies[..]) {
            (Err(_), [tally]) if self.withholds && suppress::applies_to(&self.op, tally.shape) => {
                suppress::withhold(&self.op, state, tally, self.min_rows)
            }
            (verdict, _) => verdict.map(|()| state.clone()),
        }
    }
}

impl Watcher for Census {
    fn see(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        if self.has_seen_enough() {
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
        Reduction::Sum | Reduction::Mean | Reduction::Variance | Reduction::Moments | Reduction::Covariance => None,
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
