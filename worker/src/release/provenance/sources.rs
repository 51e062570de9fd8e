//! Which columns of the data lie behind each column of a value, so that `D[, 2]` is known to come from one column of
//! `D`. Where that would be too involved to follow, every cell is taken to come from all of them.

use std::ops::Range;
use std::sync::Arc;

use fedra_common::Shape;
use fedra_common::op::{Axis, ElementWise, Flow, Keyed, Move, Op, Summary};

use super::ColumnSet;

/// Past this many runs a value's columns are no longer told apart.
const MAX_RUNS: usize = 1024;

/// Up to this many runs are not joined, since narrow ones stay more exact when values are combined.
const FEW_RUNS: usize = 64;

/// The data's columns behind the cells of one value.
#[derive(Clone, Default)]
pub struct ColumnSources {
    /// The columns behind any cell.
    pub all: ColumnSet,
    /// The axis that the data's columns run along, in runs that tile it. None if all cells have the same sources.
    runs: Option<(Axis, Arc<[Run]>)>,
}

/// Consecutive positions of an axis whose sources follow one pattern.
#[derive(Clone)]
struct Run {
    width: usize,
    /// The column behind the first position. Each later position has the next column.
    first: Option<usize>,
    /// The columns behind every position.
    shared: ColumnSet,
}

type Input<'a> = (&'a ColumnSources, Shape);

impl ColumnSources {
    pub fn of_file(columns: Range<usize>) -> Self {
        let run = Run { width: columns.len(), first: Some(columns.start), shared: ColumnSet::default() };
        Self::of_runs(Axis::Cols, vec![run])
    }

    fn of_runs(axis: Axis, mut runs: Vec<Run>) -> Self {
        if runs.len() > FEW_RUNS {
            coalesce(&mut runs);
        }
        let ranges = runs.iter().flat_map(|run| run.shared.ranges().iter().cloned().chain(run.own()));
        let all = ColumnSet::of(ranges);
        let is_uniform = matches!(runs[..], [] | [Run { first: None, .. } | Run { width: 1, .. }]);
        Self { all, runs: (!is_uniform && runs.len() <= MAX_RUNS).then(|| (axis, runs.into())) }
    }

    /// The sources of an op's result, and the columns that it computes on.
    pub fn after(op: &Op, inputs: &[Input], shape: Shape) -> (Self, ColumnSet) {
        let all = || ColumnSet::union(inputs.iter().map(|(input, _)| &input.all));
        let along = inputs.iter().find_map(|(input, _)| Some(input.runs.as_ref()?.0));
        let moved = |sources| (sources, ColumnSet::default());
        match op.flow() {
            Flow::ElementWise(ElementWise::Arithmetic | ElementWise::ByPosition | ElementWise::Check) => {
                (Self::element_wise(inputs, along, shape), all())
            }
            Flow::Move(Move::Transpose) => {
                let runs = inputs[0].0.runs.clone().map(|(axis, runs)| (axis.other(), runs));
                moved(Self { all: all(), runs })
            }
            Flow::Move(Move::Slice(axis, range)) if along == Some(axis) => {
                moved(Self::of_runs(axis, cut(&runs_of(inputs[0], axis, axis.length(inputs[0].1)), range.clone())))
            }
            Flow::Move(Move::Slice(..)) => moved(inputs[0].0.clone()),
            Flow::Move(Move::Reverse(axis)) if along != Some(axis) => moved(inputs[0].0.clone()),
            Flow::Move(Move::Bind(axis)) if along.unwrap_or(Axis::Cols) == axis => {
                let runs = inputs.iter().flat_map(|&input| runs_of(input, axis, axis.length(input.1)));
                moved(Self::of_runs(axis, runs.collect()))
            }
            Flow::Move(Move::Bind(_)) => moved(Self::element_wise(inputs, along, shape)),
            Flow::Move(Move::Assign { row, col }) => {
                let axis = along.unwrap_or(Axis::Cols);
                moved(Self::assigned(inputs[0], inputs[1], axis, if axis == Axis::Cols { col } else { row }))
            }
            // The number of rows that pass tells of the mask, and of nothing else.
            Flow::Move(Move::Filter(axis)) if along != Some(axis) => {
                (Self::element_wise(inputs, along, shape), inputs[1].0.all.clone())
            }
            Flow::Keyed(op @ (Keyed::Take { .. } | Keyed::Summarise { .. })) if along != Some(Axis::Rows) => {
                let used = match op {
                    Keyed::Summarise { summary: Summary::Pick { .. }, .. } => inputs[2].0.all.clone(),
                    Keyed::Take { .. } => ColumnSet::default(),
                    Keyed::Summarise { .. } | Keyed::Group(_) | Keyed::Match { .. } => all(),
                    Keyed::CountGroups | Keyed::CountPairs(_) | Keyed::Pair { .. } => all(),
                };
                (Self::element_wise(inputs, along, shape), used)
            }
            // Each cell is taken to come from all the columns, which is always safe.
            Flow::Move(Move::Reverse(_) | Move::Filter(_) | Move::Reshape | Move::Diagonal { .. })
            | Flow::ElementWise(ElementWise::Opaque | ElementWise::InTable)
            | Flow::Generated(_)
            | Flow::WithinRows
            | Flow::Lookup
            | Flow::Product { .. }
            | Flow::Scan(_)
            | Flow::Reduce(_)
            | Flow::AcrossRows(_)
            | Flow::Table
            | Flow::Keyed(_)
            | Flow::Training(_) => (Self { all: all(), runs: None }, all()),
        }
    }

    /// The sources of a value whose every cell comes from all of these columns.
    pub fn uniform(all: ColumnSet) -> Self {
        Self { all, runs: None }
    }

    /// The columns behind some of the columns of a value of this shape.
    pub fn behind(&self, positions: &ColumnSet, shape: Shape) -> ColumnSet {
        let runs = runs_of((self, shape), Axis::Cols, shape.cols);
        let chosen = positions.ranges().iter().flat_map(|range| cut(&runs, range.clone()));
        Self::of_runs(Axis::Cols, chosen.collect()).all
    }

    fn element_wise(inputs: &[Input], along: Option<Axis>, shape: Shape) -> Self {
        let Some(axis) = along else {
            return Self { all: ColumnSet::union(inputs.iter().map(|(input, _)| &input.all)), runs: None };
        };
        let sourced = inputs.iter().filter(|(input, _)| !input.all.is_empty());
        let runs = sourced.map(|&input| runs_of(input, axis, axis.length(shape))).reduce(|a, b| overlay(&a, &b));
        Self::of_runs(axis, runs.unwrap_or_default())
    }

    fn assigned(target: Input, block: Input, axis: Axis, start: usize) -> Self {
        let (length, end) = (axis.length(target.1), start + axis.length(block.1));
        let (old, mut new) = (runs_of(target, axis, length), runs_of(block, axis, end - start));
        if axis.other().length(block.1) < axis.other().length(target.1) {
            new = overlay(&cut(&old, start..end), &new);
        }
        Self::of_runs(axis, [cut(&old, 0..start), new, cut(&old, end..length)].concat())
    }
}

impl Run {
    fn own(&self) -> Option<Range<usize>> {
        self.first.map(|first| first..first + self.width)
    }

    fn part(&self, positions: Range<usize>) -> Self {
        Self {
            width: positions.len(),
            first: self.first.map(|first| first + positions.start),
            shared: self.shared.clone(),
        }
    }
}

/// Joins runs that continue each other, so that a table which is put together again column by column is one run.
fn coalesce(runs: &mut Vec<Run>) {
    for run in runs.iter_mut() {
        if let (1, None, [only]) = (run.width, run.first, run.shared.ranges())
            && only.len() == 1
        {
            (run.first, run.shared) = (Some(only.start), ColumnSet::default());
        }
    }
    runs.dedup_by(|next, last| {
        let continues = last.own().map(|own| own.end) == next.first && last.shared == next.shared;
        if continues {
            last.width += next.width;
        }
        continues
    });
}

/// An input's runs along an axis, on which it is broadcast to `length`.
fn runs_of((sources, shape): Input, axis: Axis, length: usize) -> Vec<Run> {
    match &sources.runs {
        Some((own, runs)) if *own == axis && axis.length(shape) == length => runs.to_vec(),
        _ if length == 0 => Vec::new(),
        _ => vec![Run { width: length, first: None, shared: sources.all.clone() }],
    }
}

fn cut(runs: &[Run], positions: Range<usize>) -> Vec<Run> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for run in runs {
        let (from, to) = (positions.start.max(start), positions.end.min(start + run.width));
        if from < to {
            parts.push(run.part(from - start..to - start));
        }
        start += run.width;
    }
    parts
}

/// Merges two lists of runs that cover the same length. Each position gets the sources that it has in either.
fn overlay(a: &[Run], b: &[Run]) -> Vec<Run> {
    let (mut runs, mut start) = (Vec::new(), 0);
    for run in a {
        let mut offset = 0;
        for other in cut(b, start..start + run.width) {
            let own = run.part(offset..offset + other.width);
            let second = ColumnSet::of(other.own().filter(|_| own.first.is_some() && own.first != other.first));
            let shared = ColumnSet::union([&own.shared, &other.shared, &second]);
            runs.push(Run { width: own.width, first: own.first.or(other.first), shared });
            offset += other.width;
        }
        start += run.width;
    }
    runs
}

#[cfg(test)]
mod tests {
    use fedra_common::Matrix;
    use fedra_common::exec::pipeline::apply;
    use fedra_common::op::Binary;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_wide_table_that_is_rebuilt_from_its_columns_still_tells_them_apart() {
        let (table, shape, one) = (ColumnSources::of_file(0..5000), Shape::new(3, 5000), Shape::new(3, 1));
        let column = |of: &ColumnSources, col: usize| {
            ColumnSources::after(&Op::Slice(Axis::Cols, col..col + 1), &[(of, shape)], one).0
        };
        let columns = Vec::from_iter((0..5000).map(|col| column(&table, col)));
        let inputs = Vec::from_iter(columns.iter().map(|column| (column, one)));
        let (rebuilt, _) = ColumnSources::after(&Op::Bind(Axis::Cols), &inputs, shape);
        assert!((0..5000).all(|col| column(&rebuilt, col).all == columns[col].all));
    }

    /// Each cell holds a bit for its column, so running the ops themselves shows where every column has gone.
    #[test]
    fn no_column_is_lost_from_sight_and_most_are_told_apart() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(11);
        let (mut steps, mut exact) = (0, 0);
        for _ in 0..300 {
            let bits = Vec::from_iter((0..18).map(|cell| f64::from(1 << (cell % 6))));
            let mut values = vec![(ColumnSources::of_file(0..6), Matrix::from_cells(Shape::new(3, 6), &bits).unwrap())];
            for _ in 0..25 {
                let (a, b) = (values.choose(&mut random).unwrap(), values.choose(&mut random).unwrap());
                let axis = if random.random() { Axis::Rows } else { Axis::Cols };
                let start = random.random_range(0..axis.length(a.1.shape()));
                let end = random.random_range(start..axis.length(a.1.shape())) + 1;
                let (op, inputs) = match random.random_range(0..7) {
                    0 => (Op::Transpose, vec![a]),
                    1 => (Op::Reverse(axis), vec![a]),
                    2 => (Op::Zip(Binary::BitOr), vec![a, b]),
                    3 => (Op::Bind(axis), vec![a, b]),
                    4 => (Op::Assign { row: random.random_range(0..2), col: random.random_range(0..4) }, vec![a, b]),
                    _ => (Op::Slice(axis, start..end), vec![a]),
                };
                let Ok(cells) = apply(&op, &Vec::from_iter(inputs.iter().map(|(_, cells)| cells))) else { continue };
                let inputs = Vec::from_iter(inputs.iter().map(|(sources, cells)| (sources, cells.shape())));
                let (sources, _) = ColumnSources::after(&op, &inputs, cells.shape());
                let found = cells.stored().iter().fold(0, |all, &bits| all | bits as u64);
                let claimed = sources.all.ranges().iter().cloned().flatten().fold(0, |all, column| all | 1 << column);
                assert_eq!(found & !claimed, 0, "{op:?}");
                (steps, exact) = (steps + 1, exact + usize::from(found == claimed));
                values.push((sources, cells));
            }
        }
        assert!(exact * 10 > steps * 8, "{exact} of {steps}");
    }
}
