//! Random UDF graphs. Each step is also run here, so that the next can be drawn to fit its result.

use fedra_common::exec::pipeline::evaluate;
use fedra_common::op::*;
use fedra_common::policy::Exposure;
use fedra_common::protocol::udf::ValueId;
use fedra_common::{Matrix, Shape};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::training::{carrying_last, from_row};

const REDUCTIONS: &[Reduction] = {
    use Reduction::*;
    &[Sum, Product, Min, Max, IndexMin, IndexMax, Mean, Variance, Deviation, Moments, Covariance]
};

#[test]
fn every_reduction_of_the_protocol_is_drawn() {
    let in_the_protocol = (0..).take_while(|&number| fedra_proto::reduce::Reduction::try_from(number).is_ok());
    assert_eq!(REDUCTIONS.len(), in_the_protocol.count());
}
use super::{COLUMN_SUMS, SUM, matrix};
use crate::support::Udf;

const MAX_CELLS: usize = 8000;

const QUERIES: [QuantileQuery; 6] = {
    use QuantileQuery::*;
    [Direct, Bracket, Count, CoarseSample, FineSample, List]
};

#[derive(Clone)]
struct Value {
    id: ValueId,
    cells: Matrix,
    exposure: Exposure,
}

pub struct Drawing<'a> {
    random: &'a mut ChaCha8Rng,
    pub udf: Udf,
    /// Those that later steps may read.
    values: Vec<Value>,
    /// Whether sizes and positions are drawn with no regard for the inputs.
    is_wild: bool,
}

impl<'a> Drawing<'a> {
    /// This many valid steps on the data set `x`, each followed by attempts to get its result out.
    pub fn valid(random: &'a mut ChaCha8Rng, x: &Matrix, steps: usize) -> Self {
        let mut udf = Udf::default();
        let values = vec![Value { id: udf.open("x"), cells: x.clone(), exposure: Exposure::RECORDS }];
        let mut drawing = Self { random, udf, values, is_wild: false };
        let mut left = steps;
        while left > 0 {
            left -= usize::from(drawing.add_step().is_some());
        }
        drawing
    }

    /// Adds a step whose sizes are anything at all.
    pub fn add_wild_step(&mut self) {
        self.is_wild = true;
        let (op, inputs) = self.op();
        self.udf.step(op, &inputs.iter().map(|input| input.id).collect::<Vec<_>>());
    }

    fn add_step(&mut self) -> Option<()> {
        let (op, inputs) = self.op();
        let shape = op.shape(&inputs.iter().map(|input| input.cells.shape()).collect::<Vec<_>>()).ok()?;
        (shape.cells() <= MAX_CELLS && shape.rows.max(shape.cols) <= MAX_CELLS).then_some(())?;
        let result = evaluate(&op, &inputs.iter().map(|input| &input.cells).collect::<Vec<_>>()).ok()?;
        let exposure = Exposure::after(&op, &inputs.iter().map(|input| input.exposure).collect::<Vec<_>>(), shape);
        let id = self.udf.step(op.clone(), &inputs.iter().map(|input| input.id).collect::<Vec<_>>());
        if op.form() == Form::Reducing {
            let request = &mut self.udf.request;
            let withheld = if id.is_multiple_of(2) { &mut request.withhold } else { &mut request.withhold_alone };
            withheld.extend(self.random.random_bool(0.3).then_some(id));
            return Some(());
        }
        let cells = result.into_matrix().unwrap();
        let row_sums = Op::Reduce(Reduction::Sum, Over::Cols);
        for op in [COLUMN_SUMS, SUM, row_sums] {
            self.udf.step(op, &[id]);
        }
        // A step that is sure to be refused would take all its readers with it.
        self.values.extend(exposure.ok().filter(|it| it.holds_records() && shape.cells() > 0).map(|exposure| Value {
            id,
            cells,
            exposure,
        }));
        Some(())
    }

    /// Adds a step that makes an index of keys, or counts its rows. Later steps may try to read the index too.
    fn keyed(&mut self, op: Keyed, inputs: &[&Value]) -> Value {
        let op = Op::Keyed(op);
        let cells = evaluate(&op, &Vec::from_iter(inputs.iter().map(|input| &input.cells))).unwrap();
        let id = self.udf.step(op.clone(), &Vec::from_iter(inputs.iter().map(|input| input.id)));
        let value = Value { id, cells: cells.into_matrix().unwrap(), exposure: Exposure::RECORDS };
        if op.form() != Form::Reducing && value.cells.shape().cells() > 0 && self.random.random_bool(0.1) {
            self.values.push(value.clone());
        }
        value
    }

    /// One of a value's columns, as a key.
    fn key_of(&mut self, x: &Value) -> Value {
        let col = self.random.random_range(0..x.cells.shape().cols);
        let op = Op::Slice(Axis::Cols, col..col + 1);
        let cells = evaluate(&op, &[&x.cells]).unwrap().into_matrix().unwrap();
        Value { id: self.udf.step(op, &[x.id]), cells, exposure: x.exposure }
    }

    /// The last step of a summary of `x`, after those that lead to it.
    fn summary_of(&mut self, x: Value) -> (Op, Vec<Value>) {
        let keys = self.key_of(&x);
        let index = self.keyed(Keyed::Group([KeyKind::Number].into()), &[&keys]);
        let groups = self.keyed(Keyed::CountGroups, &[&index]).cells.get(0, 0) as usize;
        let groups = if self.is_wild { self.up_to(groups) } else { groups };
        let (skips_nan, pick) = (self.random.random(), Summary::Pick { last: self.random.random(), gap: Gap::Nan });
        let summary =
            self.one_of(&[Summary::Sum { skips_nan }, Summary::Mean { skips_nan }, Summary::Max { skips_nan }, pick]);
        let order = (summary == pick).then(|| self.key_of(&x));
        (Op::Keyed(Keyed::Summarise { summary, groups }), [index, x].into_iter().chain(order).collect())
    }

    /// The last step of a join of `x` to another value, after those that lead to it.
    fn join_of(&mut self, x: Value) -> (Op, Vec<Value>) {
        let other = self.values.choose(self.random).unwrap().clone();
        let keys = [self.key_of(&x), self.key_of(&other)];
        let join = Join { left_rows: x.cells.shape().rows, keeps_unmatched: self.random.random() };
        let matching = Keyed::Match { keys: [KeyKind::Number].into(), join, relationship: Relationship::ManyToMany };
        let matches = self.keyed(matching, &[&keys[0], &keys[1]]);
        let rows = self.keyed(Keyed::CountPairs(join), &[&matches]).cells.get(0, 0) as usize;
        if self.is_wild || rows > MAX_CELLS {
            return (Op::Keyed(Keyed::Pair { join, rows: self.up_to(MAX_CELLS) }), vec![matches]);
        }
        let (pairs, side) =
            (self.keyed(Keyed::Pair { join, rows }, &[&matches]), self.one_of(&[Side::Left, Side::Right]));
        let gap = self.one_of(&[Gap::Nan, Gap::Zero]);
        (Op::Keyed(Keyed::Take { side, gap }), vec![pairs, if side == Side::Left { x } else { other }])
    }

    /// An op of the trees with its inputs after the first, which has this shape and is taken for values or for bins.
    fn step_of_trees(&mut self, Shape { rows, cols }: Shape, kind: usize) -> (Op, Vec<Value>) {
        let column = Shape::new(rows, 1);
        let (step, others) = match kind {
            1 => (Trees::Bin, vec![self.operand(matrix(3, CUT_FIELDS, |_, field| field as f64))]),
            2 => {
                let stump = matrix(3, NODE_FIELDS, |node, field| if node == 0 { field as f64 } else { 0.0 });
                (Trees::Descend { steps: self.up_to(3) as u32 }, vec![self.broadcasting(column), self.operand(stump)])
            }
            _ => {
                let (bins, nodes) = (vec![self.up_to(3) as u32; BINS_PER_CELL * cols], vec![0, self.up_to(9) as u32]);
                let histogram = Histogram { bins, nodes, scales: [Number(self.number()), Number(1.0)] };
                (Trees::Histogram(histogram.into()), (0..3).map(|_| self.broadcasting(column)).collect())
            }
        };
        (Op::Trees(step), others)
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(self.random).unwrap()
    }

    fn up_to(&mut self, most: usize) -> usize {
        if self.is_wild {
            return self.one_of(&[0, 1, most + 1, 1 << 16, 1 << 31, u32::MAX as usize, 1 << 32, usize::MAX]);
        }
        self.random.random_range(0..=most)
    }

    fn number(&mut self) -> f64 {
        self.one_of(&[0.0, 0.0, 1.0, 1.0, 1.0, 2.0, 3.0, 5.0, -1.0, 0.5, 8.5, f64::NAN, f64::INFINITY])
    }

    fn operand(&mut self, cells: Matrix) -> Value {
        Value { id: self.udf.operand(cells.clone()), exposure: Exposure::of_operand(&cells), cells }
    }

    /// An earlier value of this shape, or an operand. A long operand is mostly the same all along, as it must be.
    fn shaped(&mut self, rows: usize, cols: usize) -> Value {
        let fitting: Vec<_> = self.values.iter().filter(|it| it.cells.shape() == Shape::new(rows, cols)).collect();
        if let Some(&value) = fitting.choose(self.random).filter(|_| self.random.random_bool(0.8)) {
            return value.clone();
        }
        let [down, across] = [rows, cols].map(|length| if length < 8 || self.random.random_bool(0.1) { 7 } else { 1 });
        let numbers: Vec<f64> = (0..49).map(|_| self.number()).collect();
        self.operand(matrix(rows, cols, |row, col| numbers[row % down * 7 + col % across]).by_density().unwrap())
    }

    /// A value that can be broadcast to this shape.
    fn broadcasting(&mut self, Shape { rows, cols }: Shape) -> Value {
        let (rows, cols) = self.one_of(&[(rows, cols), (rows, cols), (rows, 1), (1, cols), (1, 1)]);
        self.shaped(rows, cols)
    }

    /// An op with its inputs, of which the first is mostly one of the latest values.
    fn op(&mut self) -> (Op, Vec<Value>) {
        use Reduction::*;
        let reach = self.one_of(&[1, 1, 2, 4, usize::MAX]).min(self.values.len());
        let x = self.values[self.values.len() - self.random.random_range(1..=reach)].clone();
        let (shape @ Shape { rows, cols }, axis) = (x.cells.shape(), self.one_of(&[Axis::Rows, Axis::Cols]));
        let (length, small) = (axis.length(shape), self.random.random_range(1..5));
        let (op, others) = match self.random.random_range(0..37) {
            0 => {
                let (from, step, density) = (Number(self.number()), Number(1.0), Number(self.one_of(&[1.0, 0.1])));
                let random = Generator::Random { distribution: RandomDistribution::Normal, density, seed: 1 };
                let permutation = Generator::Permutation { range: 1000, seed: 1 };
                let generator = self.one_of(&[
                    Generator::Fill(from),
                    Generator::Sequence { from, step },
                    permutation,
                    random,
                    random,
                ]);
                let shape = if self.is_wild { Shape::new(self.up_to(rows), self.up_to(cols)) } else { shape };
                return (Op::Generate { generator, first_row: self.up_to(9), shape }, Vec::new());
            }
            1 => (Op::Map(self.one_of(Unary::ALL)), vec![]),
            2 | 3 => (Op::Zip(self.one_of(Binary::ALL)), vec![self.broadcasting(shape)]),
            4 | 5 => (
                Op::Zip(self.one_of(&[Binary::Multiply, Binary::Add, Binary::Greater])),
                vec![self.broadcasting(shape)],
            ),
            6 => (Op::Select, vec![self.broadcasting(shape), self.broadcasting(shape)]),
            7 | 8 => {
                let reduction = self.one_of(REDUCTIONS);
                let others = (0..self.one_of(&[0, 0, 1, 2])).map(|_| self.shaped(rows, cols)).collect();
                (Op::Reduce(reduction, self.one_of(&[Over::Rows, Over::Cols, Over::All])), others)
            }
            9 => {
                let width = self.one_of(&[small, rows]);
                (Op::Product, vec![self.shaped(cols, width)])
            }
            // Few values have a diagonal that may leave, so the chance is taken.
            10..16 if rows == cols && rows > 5 => (Op::Diagonal { first_col: 0 }, vec![]),
            10 if small > 2 => {
                let cols = self.one_of(&[1, cols]);
                (Op::Grouped(self.one_of(&[Sum, Mean, Variance, Deviation, Moments])), vec![self.shaped(rows, cols)])
            }
            10 => {
                let cols = self.one_of(&[1, cols]);
                (Op::Cross { symmetric: self.random.random() }, vec![self.shaped(rows, cols)])
            }
            11 => (Op::Transpose, vec![]),
            12..=15 => {
                let (start, most) = (self.up_to(length - 1), self.one_of(&[1, 4, 6, length, length]));
                (Op::Slice(axis, start..start.saturating_add(most).min(length)), vec![])
            }
            16 => {
                let (block_rows, block_cols) = self.one_of(&[(1, cols), (rows, 1), (1, 1), (small, cols)]);
                let [row, col] = [rows.saturating_sub(block_rows), cols - block_cols].map(|most| self.up_to(most));
                (Op::Assign { row, col }, vec![self.shaped(block_rows, block_cols)])
            }
            17 | 18 => {
                let lengths: Vec<_> = (0..small).map(|_| self.one_of(&[length, length, 1, 9])).collect();
                let shapes = lengths.into_iter().map(|length| axis.resize(shape, length));
                (Op::Bind(axis), shapes.map(|it| self.shaped(it.rows, it.cols)).collect())
            }
            19 => {
                let divisors: Vec<_> = (1..=shape.cells()).filter(|&it| shape.cells().is_multiple_of(it)).collect();
                let rows = if self.is_wild { self.up_to(rows) } else { self.one_of(&divisors) };
                (Op::Reshape(Shape::new(rows, shape.cells() / rows.max(1))), vec![])
            }
            // The two that follow seldom fit so wide a value.
            20 | 21 if cols > 4 && small < 4 => {
                let forms = [CoxForm::Plain, CoxForm::General, CoxForm::Residuals];
                let ties = self.one_of(&[Ties::Efron, Ties::Breslow, Ties::Hypergeometric]);
                let is_general = cols > CoxForm::General.fields() && ties != Ties::Hypergeometric;
                (Op::PartialLikelihood(ties, if is_general { self.one_of(&forms) } else { CoxForm::Plain }), vec![])
            }
            20 => (Op::Diagonal { first_col: self.up_to(cols.saturating_sub(rows)) }, vec![]),
            21 => (Op::OneHot { cols: self.up_to(9) }, vec![self.broadcasting(shape)]),
            22 => (Op::Lookup, vec![self.shaped(7, small)]),
            23 => (
                Op::Table(Shape::new(self.up_to(9), self.up_to(9))),
                vec![self.broadcasting(shape), self.broadcasting(shape)],
            ),
            24 => {
                let scan = self.one_of(&[Scan::Sum, Scan::Sum, Scan::Product, Scan::Min, Scan::Max, Scan::Recurrence]);
                (
                    Op::Scan(scan, axis),
                    (0..self.one_of(&[0, 0, 1, scan.carry_rows()])).map(|_| self.shaped(1, cols)).collect(),
                )
            }
            25 => (Op::Reverse(axis), vec![]),
            26 => {
                let Shape { rows, cols } = axis.other().resize(shape, 1);
                let mask = self.shaped(rows, cols);
                let kept = if self.is_wild { self.up_to(length) } else { mask.cells.non_zeros() };
                (Op::Filter { axis, kept }, vec![mask])
            }
            27 => (Op::Band { from: (self.up_to(rows) as i64).wrapping_neg(), to: self.up_to(cols) as i64 }, vec![]),
            28 => {
                let (query, weights) = (self.one_of(&QUERIES), self.broadcasting(Shape::new(rows, 1)));
                // One search of the first column over nearly all values, with two pivots.
                let search = [0.0, -1e300, 1e300, 0.0, 1.0, 2.0, 0.0, 50.0];
                let asked = match query.takes_shares() {
                    true => matrix(small, 1, |row, _| 1.0 / (row + 1) as f64),
                    false => matrix(1, SEARCH_WIDTH, |_, col| search.get(col).copied().unwrap_or(0.0)),
                };
                (Op::QuantileQuery { query, skips_nan: small % 2 == 0 }, vec![weights, self.operand(asked)])
            }
            29 => match small {
                1 | 2 => (Op::Distinct, vec![]),
                3 => (
                    Op::SearchSorted { exact: self.random.random() },
                    vec![self.operand(matrix(2, 9, |_, col| col as f64))],
                ),
                _ => (Op::Numbers { columns: axis, first: self.up_to(9) }, vec![self.shaped(rows, cols)]),
            },
            34 => return self.summary_of(x),
            35 => return self.join_of(x),
            36 => self.step_of_trees(shape, small),
            33 => (Op::RowMedians { skips_nan: small % 2 == 0 }, vec![]),
            32 => {
                let (batch, sums) =
                    (shape.with_rows(rows.div_ceil(small)), Instruction { op: COLUMN_SUMS, inputs: vec![0] });
                let training =
                    carrying_last(small.max(2) - 1, vec![batch, batch, shape.with_rows(1)], vec![sums]).unwrap();
                let training = Training {
                    batching: from_row(self.up_to(1)),
                    precision: self.one_of(&[Precision::Double, Precision::Single]),
                    ..training
                };
                (Op::Train(training.into()), vec![self.shaped(rows, cols), self.shaped(1, cols)])
            }
            30 => {
                let (distribution, [inverse, upper]) = (self.one_of(&Distribution::ALL), self.random.random());
                let parameters = distribution.parameters().iter().map(|_| self.shaped(1, 1)).collect();
                (Op::Probability(Probability { distribution, inverse, upper }), parameters)
            }
            _ => {
                use ConvOrPool::*;
                let kind = self.one_of(&[
                    Convolve,
                    FilterGradient,
                    DataGradient,
                    MaxPool,
                    MeanPool,
                    MaxPoolGradient,
                    MeanPoolGradient,
                ]);
                // A window of three cells with this padding takes as many positions as the image has.
                let padding = if self.is_wild { self.up_to(1) as u32 } else { 1 };
                let window = Window {
                    channels: 1,
                    image: [1, cols as u32],
                    size: [1, 3],
                    stride: [1, 1],
                    padding: [0, padding],
                };
                let second = match kind {
                    Convolve | DataGradient => vec![self.shaped(1, 3)],
                    MaxPool | MeanPool => vec![],
                    _ => vec![self.shaped(rows, cols)],
                };
                (Op::ConvOrPool(kind, window), second)
            }
        };
        let mut inputs: Vec<Value> = [x].into_iter().chain(others).collect();
        if self.random.random_bool(0.2) {
            inputs.reverse();
        }
        (op, inputs)
    }
}
