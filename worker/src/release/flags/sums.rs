//! Watches a sum over rows, and makes a [`Profile`] of each of its cells.
//!
//! A result with many cells has them added up in groups. What is found in a group is true of one of its cells.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use fedra_common::exec::pipeline::{Watcher, apply};
use fedra_common::kernel::simd::{sum_terms, vectorised};
use fedra_common::memory::Buffer;
use fedra_common::op::{Aggregate, Axis, Binary, Op, Over, Reduction};
use fedra_common::{Dense, Matrix, Result, Shape, ensure};

use super::persons::Persons;
use super::profile::{self, Profile, ROUNDING};
use crate::release::delegated::Tallying;
use crate::release::guard::RowProvenance;
use serde::{Deserialize, Serialize};

/// The most profiles for one input of a sum.
const MAX_GROUPS: usize = 128;

/// The most cells of a product whose spread is profiled too. A larger product is a fit or a projection, and is not
/// worth a second profile for each cell.
const MAX_PRODUCTS_WITH_SPREAD: usize = 8;

/// How many rows of a block are sampled to estimate the median term.
const SAMPLED_ROWS: usize = 31;

/// The watcher that profiles the terms of one sum.
pub struct SumProfiler {
    layout: TermLayout,
    /// The axis of the first input that runs over the rows.
    axis: Axis,
    pub persons: Persons,
    groups: usize,
    /// Whether each group is one cell.
    is_exact: bool,
    /// The exponent for each term's distance from the median term, if the spread of the terms is profiled too.
    spread: Option<i32>,
    /// Each group's median term, estimated from the first block that was seen.
    medians: OnceLock<Vec<f64>>,
    buckets: usize,
    /// A pool of tables, one for each concurrent thread. Each has a row for each bucket: the groups' sums, then their
    /// spreads.
    sums: Mutex<Vec<Buffer<f64>>>,
}

/// How a row's terms follow from the inputs.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum TermLayout {
    /// The terms are the product of all inputs, element-wise.
    Cells,
    /// The terms are each column of the first input times each column of the second.
    Pairs,
    /// The terms of `Pairs`, totalled by the first input's columns into this many groups, and then by the second's.
    Margins(usize),
    /// A row's weight goes to the cell that its labels name.
    Labels { rows: usize, cols: usize },
}

impl SumProfiler {
    /// A profiler for an aggregate. None if that is no plain sum, or has no terms.
    pub fn new(
        aggregate: Aggregate,
        axis: Axis,
        inputs: &[Shape],
        row_provenance: RowProvenance,
        min_rows: u32,
    ) -> Option<Self> {
        use Reduction::{Covariance, Deviation, IndexMax, IndexMin, Max, Mean, Min, Moments, Product, Sum, Variance};
        let width = axis.other().length(inputs[0]);
        let (layout, cells, groups, spread) = match aggregate {
            Aggregate::Reduce(reduction @ (Sum | Mean | Variance | Deviation | Moments | Covariance), over) => {
                let groups = if over == Over::All { 1 } else { width.min(MAX_GROUPS) };
                let power = if matches!(reduction, Variance | Deviation | Moments) { 2 } else { 1 };
                (TermLayout::Cells, if over == Over::All { 1 } else { width }, groups, Some(power))
            }
            Aggregate::Products { .. } | Aggregate::Grouped(_) => match width.saturating_mul(inputs[1].cols) {
                cells @ ..=MAX_GROUPS if axis == Axis::Rows => {
                    let power =
                        if matches!(aggregate, Aggregate::Grouped(Variance | Deviation | Moments)) { 2 } else { 1 };
                    (TermLayout::Pairs, cells, cells, (cells <= MAX_PRODUCTS_WITH_SPREAD).then_some(power))
                }
                _ => {
                    let [left, right] = [width, inputs[1].cols].map(|columns| columns.min(MAX_GROUPS));
                    (TermLayout::Margins(left), usize::MAX, left + right, None)
                }
            },
            Aggregate::Table(shape) => (
                TermLayout::Labels { rows: shape.rows, cols: shape.cols },
                shape.cells(),
                shape.cells().min(MAX_GROUPS),
                None,
            ),
            Aggregate::Reduce(Product | Min | Max | IndexMin | IndexMax, _) => return None,
            Aggregate::Running(_) | Aggregate::Multilinear | Aggregate::Count | Aggregate::Histogram => return None,
            Aggregate::Distinct | Aggregate::Quantiles | Aggregate::PartialLikelihood | Aggregate::Model(_) => {
                return None;
            }
        };
        let (buckets, medians, sums) = (profile::bucket_count(min_rows), OnceLock::new(), Mutex::default());
        let has_terms = groups > 0 && inputs.iter().all(|input| input.cells() > 0);
        has_terms.then(|| Self {
            layout,
            axis,
            persons: Persons::Traced(row_provenance),
            groups,
            is_exact: cells == groups,
            spread,
            medians,
            buckets,
            sums,
        })
    }

    fn width(&self) -> usize {
        self.groups * if self.spread.is_some() { 2 } else { 1 }
    }

    /// One row's absolute terms, by group. The first input's columns count from `first_col`.
    #[inline(always)]
    fn fill(&self, terms: &mut [f64], inputs: &[&Matrix], row: usize, first_col: usize) {
        terms.fill(0.0);
        let cell = |input: &Matrix, col| input.get(row.min(input.shape().rows - 1), col);
        let total = |input: &Matrix| sum_terms([input.stored_in_row(row)], |[value]| [value.abs()])[0];
        match (self.layout, inputs) {
            (TermLayout::Cells, &[x]) => add_row(terms, x, row, first_col, 1.0),
            (TermLayout::Cells, _) => inputs[0].for_non_zeros(row, |col, value| {
                let product = inputs[1..].iter().fold(1.0, |product, other| Binary::Term.of(product, cell(other, col)));
                terms[(first_col + col) % terms.len()] += Binary::Term.of(value, product).abs();
            }),
            (TermLayout::Pairs, &[left, right]) if right.shape().cols == 1 => {
                add_row(terms, left, row, 0, cell(right, 0))
            }
            (TermLayout::Pairs, _) => inputs[0].for_non_zeros(row, |col, value| {
                let width = inputs[1].shape().cols;
                add_row(&mut terms[col * width..][..width], inputs[1], row, 0, value);
            }),
            (TermLayout::Margins(left_groups), _) => {
                let (by_left, by_right) = terms.split_at_mut(left_groups);
                add_row(by_left, inputs[0], row, first_col, total(inputs[1]));
                add_row(by_right, inputs[1], row, 0, total(inputs[0]));
            }
            (TermLayout::Labels { rows, cols }, _) => {
                let position = |input, count| (cell(input, 0) as usize).checked_sub(1).filter(|&at| at < count);
                if let Some((i, j)) = position(inputs[0], rows).zip(position(inputs[1], cols)) {
                    terms[(i * cols + j) % terms.len()] = cell(inputs[2], 0).abs();
                }
            }
        }
    }

    /// Adds a block whose columns count from `first_col`. `spread` has the exponent and the median terms.
    #[inline(always)]
    fn add_block(
        &self,
        sums: &mut [f64],
        inputs: &[&Matrix],
        persons: &[Option<usize>],
        first_col: usize,
        spread: Option<(i32, &Vec<f64>)>,
    ) {
        let (mut terms, width) = (vec![0.0; self.groups], self.width());
        for (row, &person) in persons.iter().enumerate() {
            let Some(person) = person else { continue };
            self.fill(&mut terms, inputs, row, first_col);
            let (totals, spreads) = sums[person % self.buckets * width..][..width].split_at_mut(self.groups);
            let weight = profile::weight(person);
            for (total, term) in totals.iter_mut().zip(&terms) {
                *total += term * weight;
            }
            let Some((power, medians)) = spread else { continue };
            for ((spread, term), median) in spreads.iter_mut().zip(&terms).zip(medians) {
                let distance = (term - median).abs();
                *spread += if power == 2 { distance * distance } else { distance };
            }
        }
    }

    /// For each group, the median term of some rows.
    fn median_terms(&self, inputs: &[&Matrix], first_col: usize) -> Vec<f64> {
        let rows = inputs[0].shape().rows;
        let sample = (0..rows).step_by(rows.div_ceil(SAMPLED_ROWS)).map(|row| {
            let mut terms = vec![0.0; self.groups];
            self.fill(&mut terms, inputs, row, first_col);
            terms
        });
        let sample: Vec<_> = sample.collect();
        let median = |group: usize| {
            let mut terms: Vec<f64> = sample.iter().map(|terms| terms[group]).collect();
            *terms.select_nth_unstable_by(sample.len() / 2, f64::total_cmp).1
        };
        (0..self.groups).map(median).collect()
    }

    /// For each group that tells something: its profile, and whether two people dominate it. A cell that is NaN in the
    /// `released` partial result tells nothing.
    pub fn finish(&self, released: Option<&Matrix>) -> Result<Vec<(Profile, bool)>> {
        let hidden = released.filter(|state| state.stored().iter().any(|cell| cell.is_nan()));
        let is_released = |&group: &usize| match hidden {
            None => true,
            // A reduction has a column for each cell, so its first row has them all.
            Some(state) => self.is_exact && !state.get(group / state.shape().cols, group % state.shape().cols).is_nan(),
        };
        let (sums, width) = (std::mem::take(&mut *self.sums.lock().expect("never poisoned")), self.width());
        let column = |at: usize| {
            Profile::new((0..self.buckets).map(|bucket| sums.iter().map(|sums| sums[bucket * width + at]).sum()))
        };
        let mut found = Vec::new();
        for group in (0..self.groups).filter(is_released) {
            let Some(profile) = column(group)? else { continue };
            let mut is_dominated = profile.is_dominated();
            if let Some((power, medians)) = self.spread.zip(self.medians.get()) {
                let is_real = |spread: &Profile| spread.total() > (ROUNDING * medians[group]).powi(power);
                is_dominated |= column(self.groups + group)?.filter(is_real).is_some_and(|it| it.is_dominated());
            }
            found.push((profile, is_dominated));
        }
        Ok(found)
    }
}

impl Watcher for SumProfiler {
    fn observe(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        // If the data's rows run along the columns, a block has all of those rows but only some of the data's columns.
        let (first_row, first_col) = if self.axis == Axis::Rows { (rows.start, 0) } else { (0, rows.start) };
        let needs_transpose =
            |at: usize| self.axis == Axis::Cols && (at == 0 || matches!(self.layout, TermLayout::Cells));
        let oriented =
            |(at, &x): (usize, &&Matrix)| if needs_transpose(at) { apply(&Op::Transpose, &[x]) } else { Ok(x.clone()) };
        let inputs = inputs.iter().enumerate().map(oriented).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<&Matrix> = inputs.iter().collect();
        if inputs[0].shape().cells() == 0 {
            return Ok(());
        }
        // The spread is profiled only for blocks of whole rows, since each block of columns would add a distance of its
        // own.
        let spread = self.spread.filter(|_| self.axis == Axis::Rows);
        let spread = spread.map(|power| (power, self.medians.get_or_init(|| self.median_terms(&inputs, first_col))));

        let persons = self.persons.at(first_row..first_row + inputs[0].shape().rows)?;
        let (idle, width) = (self.sums.lock().expect("never poisoned").pop(), self.width());
        let mut sums = idle.map_or_else(|| Buffer::filled(self.buckets * width, 0.0), Ok)?;
        vectorised(
            #[inline(always)]
            || self.add_block(&mut sums, &inputs, &persons, first_col, spread),
        );
        self.sums.lock().expect("never poisoned").push(sums);
        Ok(())
    }

    fn reset(&self) {
        self.sums.lock().expect("never poisoned").clear();
    }
}

/// What a task on a cluster needs in order to go on with a [`SumProfiler`], apart from its persons.
#[derive(Serialize, Deserialize)]
pub struct ProfilerSpec {
    layout: TermLayout,
    groups: usize,
    is_exact: bool,
    spread: Option<i32>,
    /// As bits, since they need not be finite.
    medians: Vec<u64>,
    buckets: usize,
}

impl ProfilerSpec {
    pub fn build(&self, persons: Persons) -> SumProfiler {
        let &Self { layout, groups, is_exact, spread, ref medians, buckets } = self;
        let medians = Vec::from_iter(medians.iter().copied().map(f64::from_bits)).into();
        SumProfiler {
            layout,
            axis: Axis::Rows,
            persons,
            groups,
            is_exact,
            spread,
            medians,
            buckets,
            sums: Mutex::default(),
        }
    }
}

impl SumProfiler {
    /// None if the data's rows are not those that tasks take. The profiler must have seen a block.
    pub fn spec(&self) -> Option<ProfilerSpec> {
        let &Self { layout, groups, is_exact, spread, buckets, .. } = self;
        let medians = self.medians.get().into_iter().flatten().map(|median| median.to_bits()).collect();
        (self.axis == Axis::Rows).then_some(ProfilerSpec { layout, groups, is_exact, spread, medians, buckets })
    }
}

impl Tallying for SumProfiler {
    fn tally(&self) -> Result<Vec<Matrix>> {
        let (sums, shape) = (self.sums.lock().expect("never poisoned"), Shape::new(self.buckets, self.width()));
        let total = |bucket, at| sums.iter().map(|sums| sums[bucket * shape.cols + at]).sum();
        Ok(vec![Dense::from_fn(shape, total)?.into()])
    }

    fn absorb(&self, tally: &[Matrix]) -> Result<()> {
        let (mut sums, cells) = (self.sums.lock().expect("never poisoned"), self.buckets * self.width());
        ensure!(tally.len() == 1 && tally[0].stored().len() == cells, "these profiles do not add");
        match sums.first_mut() {
            Some(sums) => sums.iter_mut().zip(tally[0].stored()).for_each(|(sum, more)| *sum += more),
            None => sums.push(Buffer::copied(tally[0].stored())?),
        }
        Ok(())
    }
}

/// Adds the absolute values of a row, times `factor`, to the groups in turn.
#[inline(always)]
fn add_row(groups: &mut [f64], block: &Matrix, row: usize, first_col: usize, factor: f64) {
    match block {
        _ if factor == 0.0 => {}
        Matrix::Dense(dense) if first_col == 0 => {
            for values in dense.row(row).chunks(groups.len()) {
                for (group, value) in groups.iter_mut().zip(values) {
                    *group += (value * factor).abs();
                }
            }
        }
        Matrix::Dense(_) | Matrix::Sparse(_) => {
            block.for_non_zeros(row, |col, value| groups[(first_col + col) % groups.len()] += (value * factor).abs())
        }
    }
}
