use std::sync::atomic::AtomicBool;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::exec::dispatch;
use crate::exec::pipeline::apply;
use crate::kernel::quantile::key;
use crate::op::Over;
use crate::{Dense, Matrix};

fn column(cells: &[f64]) -> Matrix {
    Matrix::from_cells(Shape::new(cells.len(), 1), cells).unwrap()
}

/// The shape of the result, and the partial results of the rows between these edges.
fn split(op: &Op, inputs: &[&Matrix], edges: &[usize]) -> (Shape, Vec<Partial>) {
    let shape = op.shape(&Vec::from_iter(inputs.iter().map(|input| input.shape()))).unwrap();
    let partial = |edge: &[usize]| {
        let own = Vec::from_iter(inputs.iter().map(|input| input.slice_rows(edge[0]..edge[1])));
        dispatch::run(op, &Vec::from_iter(&own), shape, &AtomicBool::new(false)).unwrap().into_partial().unwrap()
    };
    (shape, edges.windows(2).map(partial).collect())
}

/// The result as a cohort gets it, each range giving its own terms, and the number of rounds.
fn by_terms(op: &Op, result: Shape, partials: &[Partial]) -> (Matrix, usize) {
    let mut hint = Vec::new();
    for rounds in 1.. {
        let round = Round { op, result, hint: &hint };
        let total = partials.chunks(1).rev().map(|own| round.terms(own).unwrap()).reduce(Terms::plus).unwrap();
        let progress = round.finish(&total).unwrap();
        drop(total);
        match progress {
            Progress::Done(result) => return (result.into_matrix().unwrap(), rounds),
            Progress::Again(next) => hint = next,
        }
    }
    unreachable!()
}

fn bits(cells: &Matrix) -> Vec<u64> {
    Vec::from_iter(
        cells.to_dense().unwrap().cells().iter().map(|cell| if cell.is_nan() { 0xbad } else { cell.to_bits() }),
    )
}

#[test]
fn terms_give_the_bits_that_partial_results_do() {
    use Reduction::{Covariance, Deviation, Max, Mean, Min, Moments, Sum, Variance};
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for trial in 0..300 {
        let (offset, odd) = ([0.0, 1e9, -3.5][trial % 3], [f64::NAN, f64::INFINITY, 0.0, 1e300, -1e-300][trial % 5]);
        let mut draw = |_, _| if random.random_ratio(1, 90) { odd } else { offset + random.random_range(-1.0..1.0) };
        let [x, y] = [(); 2].map(|()| Matrix::from(Dense::from_fn(Shape::new(12, 3), &mut draw).unwrap()));
        let mut edges = Vec::from_iter((0..trial % 4 + 1).map(|_| random.random_range(0..=12)).chain([0, 12]));
        edges.sort_unstable();

        let mut ops = Vec::from([Sum, Mean, Min, Max, Variance, Deviation].map(|it| (Op::Reduce(it, Over::Rows), 1)));
        ops.extend([(Op::Reduce(Moments, Over::All), 1), (Op::Reduce(Covariance, Over::All), 2)]);
        ops.extend([false, true].map(|symmetric| (Op::Cross { symmetric }, 2)));
        for (op, arity) in ops {
            let (shape, partials) = split(&op, &[&x, &y][..arity], &edges);
            let merged = of(&op, shape, &partials).unwrap().into_matrix().unwrap();
            assert_eq!(bits(&by_terms(&op, shape, &partials).0), bits(&merged), "{op}, trial {trial}");
        }
    }
}

#[test]
fn moments_at_a_large_mean_are_those_of_the_distances_from_it() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let large = Vec::from_iter((0..900).map(|_| 1e9 + random.random_range(0.0..2.0_f64).powi(2)));
    let (large, small) = (column(&large), column(&Vec::from_iter(large.iter().map(|x| x - 1e9))));
    for (op, arity, expected_rounds) in
        [(Op::Reduce(Reduction::Moments, Over::All), 1, 1), (Op::Reduce(Reduction::Covariance, Over::All), 2, 2)]
    {
        let (shape, partials) = split(&op, &[&large, &large][..arity], &[0, 100, 450, 900]);
        let ((found, rounds), right) =
            (by_terms(&op, shape, &partials), apply(&op, &[&small, &small][..arity]).unwrap());
        assert_eq!(rounds, expected_rounds);
        for (found, right) in found.stored().iter().zip(right.stored()) {
            assert!((found / right - 1.0).abs() < 4e-15, "{op}: {found} for {right}");
        }
    }
}

#[test]
fn the_powers_of_a_single_row_are_never_sent_whole() {
    let (op, x) = (Op::Reduce(Reduction::Moments, Over::All), column(&[0.1, 7.3, 2.9, 4.4, 1.7]));
    let (result, partials) = split(&op, &[&x], &[0, 1, 3, 5]);
    let first = Round { op: &op, result, hint: &[] }.terms(&partials[..1]).unwrap();
    assert!(first.flags[0] && (2..5).all(|at| (first.number)(at).non_finite().is_some()));

    let ((found, rounds), right) = (by_terms(&op, result, &partials), apply(&op, &[&x]).unwrap());
    assert_eq!(rounds, 2);
    assert!(found.stored().iter().zip(right.stored()).all(|(found, right)| (found / right - 1.0).abs() < 4e-15));
}

#[test]
fn an_extreme_takes_three_rounds_unless_two_are_close_and_a_small_whole_number_one() {
    for (reduction, cells, expected, most) in [
        (Reduction::Max, [3.0, 12.0, 7.0], 12.0, 1),
        (Reduction::Min, [3.0, 12.0, 7.0], 3.0, 1),
        (Reduction::Min, [3.0, -12.0, 0.0], -12.0, 3),
        (Reduction::Max, [-3.0, -0.0, -7.0], 0.0, 1),
        (Reduction::Max, [0.1, 0.3, -0.7], 0.3, 3),
        (Reduction::Min, [-0.3, 0.2, -0.3], -0.3, 3),
        (Reduction::Max, [0.1 + 0.2, 0.3, -0.7], 0.1 + 0.2, 8),
        (Reduction::Min, [1e-300, 1e300, 1e-300_f64.next_up()], 1e-300, 10),
    ] {
        let op = Op::Reduce(reduction, Over::All);
        let (shape, partials) = split(&op, &[&column(&cells)], &[0, 1, 2, 3]);
        let (found, rounds) = by_terms(&op, shape, &partials);
        assert!(found.get(0, 0) == expected && rounds <= most, "{found:?} in {rounds} rounds");
    }
}

#[test]
fn sparse_terms_are_rounded_once_and_stay_sparse() {
    let (op, shape) = (Op::Table(Shape::new(1, 40)), Shape::new(1, 40));
    let term = |value: f64| {
        let cells = Matrix::from(Dense::from_fn(shape, |_, col| if col == 7 { value } else { 0.0 }).unwrap());
        Partial::MatrixSum(Summand::Table, cells.to_sparse().unwrap().into_owned().into())
    };
    let total = of(&op, shape, &[1e20, 3.0, -1e20].map(term)).unwrap().into_matrix().unwrap();
    assert!(total.is_sparse());
    assert_eq!((total.get(0, 7), total.non_zeros()), (3.0, 1));
}

#[test]
fn a_false_hint_shows_no_lesser_extreme() {
    let op = Op::Reduce(Reduction::Max, Over::All);
    let (result, partials) = split(&op, &[&column(&[0.3, 0.7])], &[0, 1, 2]);
    for (asked, claim) in [(0.7, Claim::Agreed(key(0.7))), (0.3, Claim::Disputed), (0.9, Claim::None)] {
        let round = Round { op: &op, result, hint: &[key(asked) - 9, key(asked) + 9] };
        let total = partials.chunks(1).map(|own| round.terms(own).unwrap()).reduce(Terms::plus).unwrap();
        assert_eq!(total.claims[..], [claim]);
    }
}
