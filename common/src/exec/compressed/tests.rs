use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::data::Stored;
use crate::data::compressed::{Codes, CompressionMode};
use crate::exec::pipeline::{Pipeline, apply};
use crate::exec::{Output, partial};
use crate::op::Reduction::{Deviation, Max, Mean, Min, Sum, Variance};
use crate::op::{Axis, Binary, Op, Over, Reduction, Scan, Unary};
use crate::{Dense, Matrix, Shape};

/// Columns of every kind that has a form of its own, the awkward values only if asked for.
fn table(random: &mut ChaCha8Rng, shape: Shape, awkward: bool) -> Matrix {
    let kinds: Vec<u32> = (0..shape.cols).map(|_| random.random_range(0..if awkward { 10 } else { 9 })).collect();
    let mut previous = 0.0;
    let cell = |row: usize, col: usize| {
        previous = match kinds[col] {
            0 => f64::from(random.random_range(0..2)),
            1 | 2 => f64::from(random.random_range(-3..9)) * 0.1,
            3 => f64::from(random.random_range(0..200)),
            4 => 1e9 + f64::from(random.random_range(0..600)),
            5 => f64::from(u8::from(random.random_bool(0.004))) * 7.0,
            6 => (row / 700) as f64,
            7 => previous * 2.0 + 1.0,
            8 => random.random(),
            _ => [0.0, -0.0, 1.0, 2.0, f64::INFINITY, f64::NAN][random.random_range(0..4 + col % 3)],
        };
        previous
    };
    Dense::from_fn(shape, cell).unwrap().into()
}

fn compress(matrix: &Matrix) -> Stored {
    CompressionMode::Compressed.maybe_compress(matrix.clone()).unwrap()
}

fn bits(matrix: &Matrix) -> Vec<u64> {
    matrix.to_dense().unwrap().cells().iter().map(|cell| cell.to_bits()).collect()
}

/// Each group's form and number of columns.
fn forms(stored: &Stored) -> Vec<(&'static str, usize)> {
    let Stored::Compressed(x) = stored else { return Vec::new() };
    let form = |codes: Option<&Codes>| match codes {
        None => "plain",
        Some(Codes::Bits { .. }) => "bits",
        Some(Codes::Bytes(_)) => "bytes",
        Some(Codes::Words(_)) => "words",
        Some(Codes::Runs { .. }) => "runs",
    };
    x.groups.iter().map(|group| (form(group.codes.as_ref().map(|(codes, _)| &**codes)), group.columns.len())).collect()
}

/// The op's finished result, through a pipeline as at a site.
fn run(op: &Op, inputs: &[&Stored]) -> Stored {
    let mut pipeline = Pipeline::default();
    let slots = inputs.iter().map(|&input| pipeline.input(input.clone())).collect();
    let slot = pipeline.step(op.clone(), slots).unwrap();
    pipeline.want(slot);
    pipeline.run(&AtomicBool::new(false));
    match pipeline.outcome(slot).unwrap().clone().unwrap() {
        Output::Matrix(matrix) => matrix,
        Output::Partial(own) => partial::merge(op, pipeline.shape(slot), [&own]).unwrap().into_matrix().unwrap().into(),
    }
}

/// Checks the op against its result on the unpacked inputs.
fn check(op: Op, inputs: &[&Stored]) -> Stored {
    let plain: Vec<Matrix> = inputs.iter().map(|input| input.whole().unwrap()).collect();
    let (expected, result) = (apply(&op, &Vec::from_iter(&plain)).unwrap(), run(&op, inputs));
    assert_eq!(result.shape(), expected.shape(), "{op}");
    let (expected, found) = (expected.to_dense().unwrap().into_owned(), result.whole().unwrap());
    for (at, (&ours, &theirs)) in found.to_dense().unwrap().cells().iter().zip(expected.cells()).enumerate() {
        let is_close = theirs.is_finite() && (ours - theirs).abs() <= 1e-9 * theirs.abs().max(1.0);
        assert!(is_close || ours == theirs || (ours.is_nan() && theirs.is_nan()), "{op}, cell {at}: {ours} {theirs}");
    }
    result
}

#[test]
fn every_op_equals_the_dense_one() {
    let mut seen = BTreeSet::new();
    for seed in 0..24 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let rows = if seed == 0 { 70_000 } else { [2, 60, 257, 2500, 5001][seed as usize % 5] };
        let shape = Shape::new(rows, if seed == 0 { 6 } else { random.random_range(2..30) });
        let dense = table(random, shape, seed % 2 == 1);
        let whole = compress(&dense);
        assert_eq!(bits(&whole.whole().unwrap()), bits(&dense), "seed {seed}");
        seen.extend(forms(&whole).into_iter().map(|(form, columns)| (form, columns > 1)));

        let x = &check(Op::Slice(Axis::Rows, random.random_range(0..rows / 2)..rows - seed as usize % 2), &[&whole]);
        let Shape { rows, cols } = x.shape();
        let mut partner = |rows, cols| {
            let cell = |_, _| f64::from(random.random_range(0..4)) * random.random::<f64>();
            Stored::from(Matrix::from(Dense::from_fn(Shape::new(rows, cols), cell).unwrap()))
        };
        for width in [1, 3, 11, 17] {
            check(Op::Product, &[x, &partner(cols, width)]);
            check(Op::Cross { symmetric: false }, &[x, &partner(rows, width)]);
            check(Op::Cross { symmetric: false }, &[&partner(rows, width), x]);
        }
        check(Op::Cross { symmetric: true }, &[x, x]);
        let column = &check(Op::Slice(Axis::Cols, cols - 1..cols), &[x]);
        check(Op::Reduce(Reduction::Moments, Over::All), &[column]);
        for reduction in [Sum, Mean, Min, Max, Variance, Deviation] {
            for over in [Over::All, Over::Rows, Over::Cols] {
                check(Op::Reduce(reduction, over), &[x]);
            }
        }

        let missing = check(Op::Map(Unary::IsNan), &[x]);
        let derived = [
            check(Op::Select, &[&missing, &partner(1, 1), x]),
            check(Op::Zip(Binary::Multiply), &[x, x]),
            check(Op::Zip(Binary::Divide), &[&partner(1, 1), x]),
            check(Op::Zip(Binary::Max), &[x, &partner(1, cols), &partner(1, 1)]),
            check(Op::Bind(Axis::Cols), &[column, &partner(rows, 2), x]),
        ];
        for derived in &derived {
            assert!(matches!(derived, Stored::Compressed(_)));
            check(Op::Reduce(Sum, Over::Rows), &[derived]);
            check(Op::Cross { symmetric: false }, &[derived, column]);
        }

        check(Op::Zip(Binary::Add), &[x, column]);
        check(Op::Zip(Binary::Multiply), &[x, &partner(rows, 1)]);
        check(Op::Scan(Scan::Sum, Axis::Rows), &[x]);
        check(Op::Transpose, &[x]);
        check(Op::Reduce(Max, Over::Rows), &[&check(Op::Slice(Axis::Rows, 0..0), &[x])]);
    }
    for form in [("plain", true), ("bits", false), ("bytes", false), ("bytes", true), ("words", false), ("runs", false)]
    {
        assert!(seen.contains(&form), "no case had {form:?}");
    }
}

#[test]
fn an_infinity_meets_each_term_and_not_their_sum() {
    let x =
        compress(&Matrix::from_cells(Shape::new(2, 2), &[f64::INFINITY, f64::NAN, f64::INFINITY, f64::NAN]).unwrap());
    for terms in [[1.0, -1.0], [2.0, -1.0], [0.0, 0.0]] {
        check(Op::Cross { symmetric: false }, &[&x, &Matrix::from_cells(Shape::new(2, 1), &terms).unwrap().into()]);
    }
}

#[test]
fn correlated_columns_share_a_code() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let keys: Vec<[u8; 2]> = (0..20_000).map(|_| [0, 1].map(|_| random.random_range(0..100))).collect();
    let cell = |row: usize, col: usize| f64::from(keys[row][col % 2]) * (col + 1) as f64;
    assert_eq!(forms(&compress(&Dense::from_fn(Shape::new(20_000, 6), cell).unwrap().into())), [("bytes", 3); 2]);
}

#[test]
fn a_misleading_sample_loses_nothing() {
    let cell = |row: usize, col: usize| if row < 5000 { 1.0 } else { (row % [300, 1 << 20][col]) as f64 };
    let dense = Matrix::from(Dense::from_fn(Shape::new(20_000, 2), cell).unwrap());
    let compressed = compress(&dense);
    assert_eq!(forms(&compressed), [("words", 1), ("plain", 1)]);
    assert_eq!(bits(&compressed.whole().unwrap()), bits(&dense));
}

#[test]
fn only_a_large_matrix_of_few_values_is_worth_it() {
    let random = &mut ChaCha8Rng::seed_from_u64(2);
    let mut is_chosen = |rows, cell: fn(&mut ChaCha8Rng) -> f64| {
        let sample = Dense::from_fn(Shape::new(1000, 50), |_, _| cell(random)).unwrap();
        CompressionMode::IfWorthwhile.should_compress(&sample, rows)
    };
    let coded = |random: &mut ChaCha8Rng| f64::from(random.random_range(0..6));
    assert!(is_chosen(100_000, coded));
    assert!(!is_chosen(1000, coded), "it fits the cache");
    assert!(!is_chosen(100_000, |random| random.random()), "it is incompressible");
    assert!(!is_chosen(100_000, |random| f64::from(u8::from(random.random_bool(0.002)))), "it is ultra-sparse");
}
