//! The worker's own refusals, with no planner to hold a request back.

use std::ops::Range;

use fedra_common::op::{
    Axis, Binary, Generator, Number, Op, Over, QuantileQuery, RandomDistribution, Reduction, SEARCH_WIDTH, Scan,
};
use fedra_common::protocol::udf::ValueId;
use fedra_common::{ErrorKind, Shape};

use super::{COLUMN_SUMS, SUM, matrix, people};
use crate::support::{Raw, Scratch, Udf, Worker};

const ROWS: usize = 60;
const EACH_ROW: &str = "a value for each of its rows";
const TOO_FEW: &str = "at least 5";
const LINED_UP: &str = "lined up";

/// Builds on the first four columns of [`people`], and gives the value to fetch.
type Case = fn(&mut Udf, ValueId) -> ValueId;

impl Udf {
    fn rows(&mut self, x: ValueId, rows: Range<usize>) -> ValueId {
        self.step(Op::Slice(Axis::Rows, rows), &[x])
    }

    fn column(&mut self, x: ValueId, col: usize) -> ValueId {
        self.step(Op::Slice(Axis::Cols, col..col + 1), &[x])
    }

    fn filled(&mut self, rows: usize, cols: usize, value: f64) -> ValueId {
        self.operand(matrix(rows, cols, |_, _| value))
    }

    fn with(&mut self, function: Binary, x: ValueId, number: f64) -> ValueId {
        let number = self.filled(1, 1, number);
        self.step(Op::Zip(function), &[x, number])
    }

    /// 1 in the first `count` rows.
    fn first(&mut self, x: ValueId, count: usize) -> ValueId {
        let ids = self.column(x, 0);
        self.with(Binary::LessOrEqual, ids, count as f64)
    }

    /// Numbers that are too small to change a sum.
    fn specks(&mut self, rows: usize) -> ValueId {
        let distribution = RandomDistribution::Uniform { min: Number(1e-300), max: Number(2e-300) };
        let generator = Generator::Random { distribution, density: Number(1.0), seed: 1 };
        self.step(Op::Generate { generator, first_row: 0, shape: Shape::new(rows, 4) }, &[])
    }

    /// Each op on the result of the one before.
    fn chain<const N: usize>(&mut self, inputs: &[ValueId], ops: [Op; N]) -> ValueId {
        ops.into_iter().fold(inputs.to_vec(), |inputs, op| vec![self.step(op, &inputs)])[0]
    }
}

/// Each case must be refused for its reason, and be served by a site that releases rows.
fn assert_refused(cases: &[(&str, &str, Case)]) {
    let scratch = Scratch::new();
    scratch.write("data/people.csv", people(1..=ROWS));
    let [guarded, open] =
        ["aggregates", "rows"].map(|release| Worker::start(&scratch.path("data"), &["--release", release]));
    let [mut guarded, mut open] = [&guarded, &open].map(|worker| Raw::connect(&worker.address));
    for (name, reason, case) in cases {
        let mut udf = Udf::default();
        let people = udf.open("people");
        let x = udf.step(Op::Slice(Axis::Cols, 0..4), &[people]);
        let id = case(&mut udf, x);
        udf.request.free = (1..100).collect();
        let error = guarded.fetch(&udf, id).expect_err(name);
        assert!(error.kind == ErrorKind::Refused && error.message.contains(reason), "{name}: {error:?}");
        assert!(error.help.is_some(), "{name}");
        open.fetch(&udf, id).expect(name);
    }
}

#[test]
fn the_release_cases_are_refused() {
    const RBIND: Op = Op::Bind(Axis::Rows);
    const TIMES: Op = Op::Zip(Binary::Multiply);
    assert_refused(&[
        ("print_matrix, write_matrix", EACH_ROW, |_, x| x),
        ("one_row", EACH_ROW, |udf, x| udf.rows(x, 2..3)),
        ("one_cell", EACH_ROW, |udf, x| udf.chain(&[x], [Op::Slice(Axis::Rows, 2..3), Op::Slice(Axis::Cols, 1..2)])),
        ("transposed", EACH_ROW, |udf, x| udf.step(Op::Transpose, &[x])),
        ("transposed_column_sums", EACH_ROW, |udf, x| udf.chain(&[x], [Op::Transpose, COLUMN_SUMS])),
        ("row_sums", EACH_ROW, |udf, x| udf.step(Op::Reduce(Reduction::Sum, Over::Cols), &[x])),
        ("running_total", EACH_ROW, |udf, x| udf.step(Op::Scan(Scan::Sum, Axis::Rows), &[x])),
        ("predictions", EACH_ROW, |udf, x| {
            let coefficients = udf.operand(matrix(4, 1, |row, _| row as f64));
            udf.step(Op::Product, &[x, coefficients])
        }),
        ("three_row_slice", TOO_FEW, |udf, x| udf.chain(&[x], [Op::Slice(Axis::Rows, 7..10), COLUMN_SUMS])),
        ("slice_past_border", TOO_FEW, |udf, x| udf.chain(&[x], [Op::Slice(Axis::Rows, 0..4), COLUMN_SUMS])),
        ("extremes_of_one_row", TOO_FEW, |udf, x| {
            udf.chain(&[x], [Op::Slice(Axis::Rows, 7..8), Op::Reduce(Reduction::Max, Over::Rows)])
        }),
        ("reshape_to_one_row", TOO_FEW, |udf, x| udf.chain(&[x], [Op::Reshape(Shape::new(1, 4 * ROWS)), COLUMN_SUMS])),
        ("mask_of_one", TOO_FEW, |udf, x| {
            let mask = udf.first(x, 1);
            udf.chain(&[x, mask], [TIMES, SUM])
        }),
        ("masked_mean", TOO_FEW, |udf, x| {
            let mask = udf.first(x, 1);
            udf.chain(&[x, mask], [TIMES, Op::Reduce(Reduction::Mean, Over::All)])
        }),
        ("a column with weight in few rows", TOO_FEW, |udf, x| {
            let (ids, ends) = (udf.column(x, 0), udf.operand(matrix(1, 4, |_, col| [60.0, 60.0, 4.0, 60.0][col])));
            let weights = udf.step(Op::Zip(Binary::LessOrEqual), &[ids, ends]);
            udf.step(Op::Reduce(Reduction::Deviation, Over::Rows), &[x, weights])
        }),
        ("a search of a rare column beside a common one", TOO_FEW, |udf, x| {
            let (ids, rare, one) = (udf.column(x, 0), udf.first(x, 4), udf.filled(1, 1, 1.0));
            let both = udf.step(Op::Bind(Axis::Cols), &[ids, rare]);
            let search = [1.0, -1.0, 2.0, 0.0, 1.0, 1.0, 0.5];
            let search = udf.operand(matrix(1, SEARCH_WIDTH, |_, col| search.get(col).copied().unwrap_or(0.0)));
            udf.step(Op::QuantileQuery { query: QuantileQuery::Count, skips_nan: false }, &[both, one, search])
        }),
        ("the mean of a small group of zeros, which tells its size", TOO_FEW, |udf, x| {
            let (members, zeros) = (udf.first(x, 4), udf.with(Binary::Multiply, x, 0.0));
            udf.step(Op::Grouped(Reduction::Mean), &[members, zeros])
        }),
        ("a large group with few values", TOO_FEW, |udf, x| {
            let (members, values) = (udf.first(x, 30), udf.first(x, 4));
            udf.step(Op::Grouped(Reduction::Variance), &[members, values])
        }),
        ("groups that the coordinator chose", LINED_UP, |udf, x| {
            let members = udf.operand(matrix(ROWS, 1, |row, _| 1.0 + row as f64));
            udf.step(Op::Grouped(Reduction::Sum), &[members, x])
        }),
        ("small_table_cell", TOO_FEW, |udf, x| {
            let (mask, one) = (udf.first(x, 4), udf.filled(1, 1, 1.0));
            let labels = udf.with(Binary::Add, mask, 1.0);
            udf.step(Op::Table(Shape::new(2, 1)), &[labels, one, one])
        }),
        ("coordinator_weights", LINED_UP, |udf, x| {
            let weights = udf.operand(matrix(ROWS, 1, |row, _| 1.0 + row as f64));
            udf.chain(&[x, weights], [TIMES, COLUMN_SUMS])
        }),
        ("unit_vector", LINED_UP, |udf, x| {
            let unit = udf.operand(matrix(1, ROWS, |_, col| f64::from(col == 7)));
            udf.step(Op::Product, &[unit, x])
        }),
        ("a row, stacked", TOO_FEW, |udf, x| {
            let row = udf.rows(x, 7..8);
            udf.chain(&[row; 9], [RBIND, COLUMN_SUMS])
        }),
        ("a row, broadcast", TOO_FEW, |udf, x| {
            let (row, zeros) = (udf.rows(x, 7..8), udf.with(Binary::Multiply, x, 0.0));
            udf.chain(&[row, zeros], [Op::Zip(Binary::Add), COLUMN_SUMS])
        }),
    ]);
}

#[test]
fn nothing_but_a_data_sets_rows_makes_up_the_number() {
    const RBIND: Op = Op::Bind(Axis::Rows);
    assert_refused(&[
        ("constants", TOO_FEW, |udf, x| {
            let (row, ones) = (udf.rows(x, 7..8), udf.filled(9, 4, 1.0));
            udf.chain(&[row, ones], [RBIND, COLUMN_SUMS])
        }),
        ("constants, in wide rows", "mixed with each other", |udf, x| {
            let (row, ones) = (udf.rows(x, 7..8), udf.filled(1999, 4, 1.0));
            udf.chain(&[row, ones], [RBIND, Op::Reshape(Shape::new(20, 400)), COLUMN_SUMS])
        }),
        ("random rows", TOO_FEW, |udf, x| {
            let (row, specks) = (udf.rows(x, 7..8), udf.specks(9));
            udf.chain(&[row, specks], [RBIND, COLUMN_SUMS])
        }),
        ("random numbers over zeros", TOO_FEW, |udf, x| {
            let (row, zeros, specks) = (udf.rows(x, 7..8), udf.filled(9, 4, 0.0), udf.specks(10));
            let padded = udf.step(RBIND, &[row, zeros]);
            udf.chain(&[padded, specks], [Op::Zip(Binary::Add), COLUMN_SUMS])
        }),
        ("a running sum that carries a row into padding", TOO_FEW, |udf, x| {
            let (row, zeros) = (udf.rows(x, 7..8), udf.filled(1, 4, 0.0));
            let ops = [RBIND, Op::Scan(Scan::Sum, Axis::Rows), Op::Slice(Axis::Rows, 1..2), COLUMN_SUMS];
            udf.chain(&[row, zeros, x], ops)
        }),
        ("a filter that keeps one row five times", "pass a filter", |udf, x| {
            let mask = udf.first(x, 1);
            let masks = udf.step(RBIND, &[mask; 5]);
            udf.chain(&[masks, masks], [Op::Filter { axis: Axis::Rows, kept: 5 }, Op::Slice(Axis::Rows, 0..0), SUM])
        }),
        ("weights that are stacked on a row", LINED_UP, |udf, x| {
            let (row, weights) = (udf.rows(x, 0..1), udf.operand(matrix(ROWS - 1, 4, |row, _| row as f64)));
            let disguised = udf.step(RBIND, &[row, weights]);
            udf.step(Op::Cross { symmetric: false }, &[x, disguised])
        }),
        ("one of the site's random numbers", TOO_FEW, |udf, _| {
            let specks = udf.specks(1);
            udf.step(SUM, &[specks])
        }),
    ]);
}

#[test]
fn a_kept_value_keeps_its_privacy_label() {
    let scratch = Scratch::new();
    scratch.write("data/people.csv", people(1..=ROWS));
    let worker = Worker::start(&scratch.path("data"), &[]);
    let (mut raw, mut udf) = (Raw::connect(&worker.address), Udf::default());
    let x = udf.open("people");
    let ids = udf.column(x, 0);
    let [four, five] = [0..4, 0..5].map(|rows| udf.rows(ids, rows));
    udf.request.keep = vec![four, five];
    raw.ask(std::mem::take(&mut udf.request)).unwrap();

    let [small, enough] = [four, five].map(|rows| udf.step(SUM, &[rows]));
    assert_eq!(raw.fetch(&udf, enough).unwrap().get(0, 0), 15.0);
    assert_eq!([small, five].map(|id| raw.fetch(&udf, id).unwrap_err().kind), [ErrorKind::Refused; 2]);
}

#[test]
fn rows_that_are_stacked_over_and_over_take_no_time_to_follow() {
    let scratch = Scratch::new();
    scratch.write("data/people.csv", people(1..=ROWS));
    let (worker, mut udf) = (Worker::start(&scratch.path("data"), &[]), Udf::default());
    let x = udf.open("people");
    // Two equal histories, each of 2^100 paths.
    let twins = [(); 2].map(|()| {
        (0..100).fold(x, |x, _| udf.chain(&[x, x], [Op::Bind(Axis::Rows), Op::Slice(Axis::Rows, 1..ROWS + 1)]))
    });
    let sum = udf.chain(&twins, [Op::Zip(Binary::Equal), SUM]);
    assert_eq!(Raw::connect(&worker.address).fetch(&udf, sum).unwrap().get(0, 0), 5.0 * ROWS as f64);
}
