use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::op::{BRACKET_FIELDS, CoordinatorOp, Op, SEARCH_WIDTH};
use crate::{Dense, Matrix, Result, Shape, kernel};

/// The value and weight of each of a site's rows.
type Site = Vec<(f64, f64)>;

struct Outcome {
    answers: Vec<f64>,
    brackets: Matrix,
    /// Every reply, with the query that it answers.
    released: Vec<(QuantileQuery, Vec<f64>)>,
}

fn column(cells: impl Iterator<Item = f64>) -> Matrix {
    let cells = Vec::from_iter(cells);
    Matrix::from_cells(Shape::new(cells.len(), 1), &cells).unwrap()
}

fn columns(site: &Site) -> [Matrix; 2] {
    [column(site.iter().map(|row| row.0)), column(site.iter().map(|row| row.1))]
}

fn cells(matrix: &Matrix) -> Vec<f64> {
    matrix.to_dense().unwrap().cells().to_vec()
}

fn answer(query: QuantileQuery, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let inputs = Vec::from_iter(inputs.iter().map(|&input| input.clone().into()));
    query::run(query, false, &Vec::from_iter(&inputs), shape)
}

/// A query's result for values that are all in one range.
fn ask_one_range(query: QuantileQuery, inputs: &[&Matrix]) -> Result<Matrix> {
    let shape = Op::QuantileQuery { query, skips_nan: false }
        .shape(&Vec::from_iter(inputs.iter().map(|input| input.shape())))?;
    merge(query, shape, &[&answer(query, inputs, shape)?])
}

fn search(sites: &[Site], shares: &[f64]) -> Outcome {
    let (rows, shares) = (sites.iter().map(Vec::len).sum(), column(shares.iter().copied()));
    let (sites, mut released) = (Vec::from_iter(sites.iter().map(columns)), Vec::new());
    let mut ask = |query, asked: &Matrix| {
        let op = Op::QuantileQuery { query, skips_nan: false };
        let shape = |rows| op.shape(&[Shape::new(rows, 1), Shape::new(rows, 1), asked.shape()]).unwrap();
        let reply = |[x, weights]: &[Matrix; 2]| answer(query, &[x, weights, asked], shape(x.shape().rows)).unwrap();
        let replies = Vec::from_iter(sites.iter().map(reply));
        released.extend(replies.iter().map(|reply| (query, cells(reply))));
        merge(query, shape(rows), &Vec::from_iter(&replies)).unwrap()
    };
    let (bins, brackets) = (bins(rows, sites.len()), ask(QuantileQuery::Bracket, &shares));
    let mut searches = kernel::run_at_coordinator(
        CoordinatorOp::QuantileUpdate(QuantileUpdate::Start { bins }),
        &[&shares, &brackets],
    )
    .unwrap();
    for (query, update) in rounds(bins) {
        searches =
            kernel::run_at_coordinator(CoordinatorOp::QuantileUpdate(update), &[&searches, &ask(query, &searches)])
                .unwrap();
    }
    Outcome { answers: cells(&searches), brackets, released }
}

/// The answers of a search in a cohort, and the pooled counts of each of its rounds.
fn search_by_counts(pooled: &Site, shares: &[f64]) -> (Vec<f64>, Vec<Vec<f64>>) {
    let ([x, weights], shares) = (columns(pooled), column(shares.iter().copied()));
    let update = |update, inputs: &[&Matrix]| kernel::run_at_coordinator(CoordinatorOp::QuantileUpdate(update), inputs);
    let own = ask_one_range(QuantileQuery::Bracket, &[&x, &weights, &shares]).unwrap();
    let bound = |col: usize| if col < BRACKET_FIELDS { own.get(0, col) } else { [-1.0, 1.0][col % 2] * f64::INFINITY };
    let brackets = Dense::from_fn(own.shape(), |_, col| bound(col)).unwrap().into();
    let total = |power| Matrix::scalar(pooled.iter().map(|(value, weight)| weight * value.powi(power)).sum()).unwrap();
    let ((start, rounds), mut released) = (rounds_in_cohort(pooled.len()), Vec::new());
    let mut searches = update(start, &[&shares, &brackets, &total(1), &total(2)]).unwrap();
    for (query, next) in rounds {
        let counts = ask_one_range(query, &[&x, &weights, &searches]).unwrap();
        searches = update(next, &[&searches, &counts]).unwrap();
        released.push(counts.stored().to_vec());
    }
    (cells(&update(QuantileUpdate::Finish, &[&searches, &Matrix::zeros(Shape::default()).unwrap()]).unwrap()), released)
}

/// The least and the greatest right answer, by a plain sort. They differ only where sums of the weights are rounded,
/// and the target is within that rounding of a value's edge.
fn by_sorting(rows: &Site, share: f64) -> [f64; 2] {
    let mut rows = Vec::from_iter(rows.iter().filter(|row| row.1 != 0.0));
    if rows.is_empty() || rows.iter().any(|row| row.0.is_nan() || !row.1.is_finite()) {
        return [f64::NAN; 2];
    }
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut running = CompensatedSum::default();
    let ranks = Vec::from_iter(rows.iter().map(|row| {
        running.add(row.1);
        running.value()
    }));
    let (total, is_fractional) = (running.value(), rows.iter().any(|row| row.1.fract() != 0.0));
    if share == 1.0 && !is_fractional {
        return [rows[rows.len() - 1].0; 2];
    }
    let wanted = share * total * if is_fractional { 1.0 - SHARE_TOLERANCE } else { 1.0 };
    let rounding = if is_fractional || total >= 2_f64.powi(53) { 2e-15 } else { 0.0 };
    [1.0 - rounding, 1.0 + rounding]
        .map(|factor| rows[ranks.iter().position(|&rank| rank >= wanted * factor).unwrap_or(rows.len() - 1)].0)
}

fn random_sites(random: &mut ChaCha8Rng) -> Vec<Site> {
    const EDGES: [f64; 9] = [f64::NEG_INFINITY, f64::MIN, -5e-324, -0.0, 0.0, 5e-324, 1.0, f64::MAX, f64::INFINITY];
    let (values, weights, has_nan) = (random.random_range(0..6), random.random_range(0..8), random.random_bool(0.05));
    let sites = (0..*[2, 2, 3, 5, 12].choose(random).unwrap()).map(|site| {
        let rows = *[0, 1, 2, 5, 10, 10, 30, 100, 700].choose(random).unwrap();
        let rows = (0..rows).map(|row| {
            let value = match values {
                _ if has_nan && random.random_bool(0.01) => f64::NAN,
                0 => random.random(),
                1 => f64::from(random.random_range(-2..3)),
                2 => random.random::<f64>() + 10_f64.powi(site * site),
                3 => 10_f64.powi(random.random_range(-300..300)) * [-1.0, 1.0].choose(random).unwrap(),
                4 => f64::from_bits(1_f64.to_bits() + random.random_range(0..40)),
                _ => *EDGES.choose(random).unwrap(),
            };
            let weight = match weights {
                0 | 1 => 1.0,
                2 => f64::from(random.random_range(0..4)),
                3 => 0.1,
                4 if site == 0 => random.random(),
                4 => 1.0,
                5 => 10_f64.powi(random.random_range(-200..200)),
                6 => 2_f64.powi(row),
                _ => 10_f64.powi(random.random_range(0..13)),
            };
            (value, weight)
        });
        rows.collect()
    });
    sites.collect()
}

#[test]
fn any_split_gives_the_answers_of_a_sort() {
    for seed in 0..1500 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let sites = random_sites(random);
        let shares = [0.0, 1e-60, 0.1, 0.1 + 0.2, 1.0 / 3.0, 0.5, 0.5 + 5e-13, 0.7, 0.9, 1.0, random.random()];
        let pooled = sites.concat();
        let [x, weights] = columns(&pooled);
        let direct = ask_one_range(QuantileQuery::Direct, &[&x, &weights, &column(shares.into_iter())]);
        // Its fine bins make a search by counts the slowest.
        let by_counts = (seed % 8 == 0).then(|| search_by_counts(&pooled, &shares).0);
        for answers in [search(&sites, &shares).answers, cells(&direct.unwrap())].into_iter().chain(by_counts) {
            for (answer, share) in answers.into_iter().zip(shares) {
                let [least, greatest] = by_sorting(&pooled, share);
                let is_held = pooled.iter().any(|&(value, weight)| value == answer && weight > 0.0);
                let is_right =
                    if least.is_nan() { answer.is_nan() } else { is_held && (least..=greatest).contains(&answer) };
                assert!(is_right, "seed {seed}, share {share}: {answer:e} is not in {least:e}..={greatest:e}");
            }
        }
    }
}

#[test]
fn a_search_by_counts_tells_apart_only_a_few_rows_near_its_answer() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let ages =
        Site::from_iter((0..1000).map(|_| (random.random_range(20.0..60.0) + random.random_range(0.0..30.0), 1.0)));
    let (answers, counts) = search_by_counts(&ages, &[0.5]);
    assert_eq!(answers[0], by_sorting(&ages, 0.5)[0]);
    assert!(counts[0].iter().all(|&count| count >= 30.0), "{:?}", counts[0]);
    assert!(counts[2].iter().sum::<f64>() <= 20.0, "{:?}", counts[2]);

    let years = Site::from_iter(ages.iter().map(|(age, _)| (age.round(), 1.0)));
    assert!(search_by_counts(&years, &[0.5]).1[3..].iter().all(Vec::is_empty));
}

#[test]
fn a_long_column_of_ties_keeps_their_weights() {
    let sites = [0, 1].map(|site| Site::from_iter((0..200_000).map(|row| (f64::from(row % 7 + site) * 1e-9, 1.0))));
    let sites = [&sites[..], &[vec![(1e9, 1.0)]]].concat();
    assert_eq!(search(&sites, &[0.3, 0.8]).answers, [0.3, 0.8].map(|share| by_sorting(&sites.concat(), share)[0]));
}

#[test]
fn moving_values_outside_the_bracket_changes_nothing_that_is_released() {
    let bits = |outcome: &Outcome| Vec::from_iter(outcome.released.iter().flat_map(|it| &it.1).map(|it| it.to_bits()));
    let mut moves = 0;
    for seed in 0..600 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (mut sites, share) = (random_sites(random), random.random_range(0.05..0.95));
        let before = search(&sites, &[share]);
        let [low, high] = [0, 1].map(|side| before.brackets.get(0, BRACKET_FIELDS + side));
        for (value, _) in sites.iter_mut().flatten() {
            let distance = 10_f64.powi(random.random_range(-3..100));
            if *value < low {
                (*value, moves) = ((low.min(f64::MAX) - distance).next_down(), moves + 1);
            } else if *value > high {
                (*value, moves) = ((high.max(f64::MIN) + distance).next_up(), moves + 1);
            }
        }
        assert_eq!(bits(&before), bits(&search(&sites, &[share])), "seed {seed}");
    }
    assert!(moves > 50_000, "{moves}");
}

#[test]
fn sites_that_agree_tell_only_the_answer_and_their_weight() {
    let site = |spread: f64| Site::from_iter((-50..50).map(|row| (7.0 + f64::from(row + 1) * spread, 1.0)));
    let outcome = search(&[site(1.0), site(0.3), site(9.0)], &[0.5]);
    let told = Vec::from_iter(outcome.released.into_iter().flat_map(|(_, numbers)| numbers));
    assert_eq!((outcome.answers, told), (vec![7.0], [100.0, 0.0, 7.0, 7.0].repeat(3)));
}

#[test]
fn little_is_listed_even_where_bins_of_equal_width_do_not_help() {
    // One far site stretches the bracket, so that all other rows fall into one bin.
    for (count, rows, most_listed, most_in_all) in [(2, 50_000, 80, 600), (100, 1000, 200, 12_000)] {
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        let site = |site| Site::from_iter((0..rows).map(|_| (f64::from(site) + random.random::<f64>(), 1.0)));
        let sites = Vec::from_iter((0..count).map(site).chain([vec![(1e300, 1.0); 5]]));
        let outcome = search(&sites, &[0.6]);
        assert_eq!(outcome.answers, by_sorting(&sites.concat(), 0.6)[..1]);
        let lists = outcome.released.iter().filter(|(query, _)| *query == QuantileQuery::List);
        let listed: usize = lists.map(|(_, list)| list.len() / 2).sum();
        let in_all: usize = outcome.released.iter().map(|(_, numbers)| numbers.len()).sum();
        assert!(listed <= most_listed && in_all <= most_in_all, "{count} sites: {listed} values, {in_all} numbers");
    }
}

#[test]
fn made_up_operands_and_replies_get_an_answer_or_an_error() {
    const ODD: [f64; 10] = [f64::NAN, f64::NEG_INFINITY, -1.0, -0.0, 0.0, 0.0, 1.0, 2.0, 1e300, f64::INFINITY];
    let (random, mut answered) = (&mut ChaCha8Rng::seed_from_u64(0), 0);
    for _ in 0..20_000 {
        let query = *QuantileQuery::ALL.choose(random).unwrap();
        let (rows, searches, reply_rows) =
            (random.random_range(0..7), random.random_range(0..3), random.random_range(0..5));
        let mut odd = |rows, cols, from: &[f64]| {
            let cell = |_, col| if col < 9 { *from.choose(random).unwrap() } else { 0.0 };
            Matrix::from(crate::Dense::from_fn(Shape::new(rows, cols), cell).unwrap())
        };
        let asked = odd(searches, if query.takes_shares() { 1 } else { SEARCH_WIDTH }, &ODD);
        let inputs = [&odd(rows, 2, &ODD), &odd(rows, 1, &[0.0, 1.0, 0.5, f64::NAN, f64::MAX, f64::INFINITY]), &asked];
        let op = Op::QuantileQuery { query, skips_nan: false };
        answered += usize::from(ask_one_range(query, &inputs).is_ok() && searches > 0);
        let shape = op.shape(&inputs.map(Matrix::shape)).unwrap();
        drop(merge(query, shape, &[&odd(reply_rows, 1 + rows % 3, &ODD)]));
    }
    assert!(answered > 2000, "{answered}");
}

#[test]
fn every_query_rejects_a_negative_weight() {
    let [x, weights] = columns(&vec![(1.0, 1.0), (2.0, -1.0)]);
    let mut search = [0.0; SEARCH_WIDTH];
    search[..5].copy_from_slice(&[0.0, 0.0, 1.0, 0.0, 1.0]);
    for query in QuantileQuery::ALL {
        let asked = if query.takes_shares() { &[0.5][..] } else { &search };
        let asked = Matrix::from_cells(Shape::new(1, asked.len()), asked).unwrap();
        let error = ask_one_range(query, &[&x, &weights, &asked]).unwrap_err();
        assert!(error.to_string().contains("negative"), "{query:?}: {error}");
    }
}

fn medians_of_rows(x: &Matrix, skips_nan: bool) -> Vec<u64> {
    let medians = row_medians(x, skips_nan).unwrap();
    assert_eq!(medians.shape(), Shape::new(x.shape().rows, 1));
    cells(&medians).into_iter().map(bits_or_nan).collect()
}

fn bits_or_nan(value: f64) -> u64 {
    if value.is_nan() { f64::NAN } else { value }.to_bits()
}

#[test]
fn row_medians_are_those_of_a_plain_sort_in_either_layout() {
    let random = &mut ChaCha8Rng::seed_from_u64(9);
    let choices = [-0.0, 1.0, 1.0, 2.5, 7.0, -1.0, -3.0, -3.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for (rows, cols) in [(0, 0), (0, 3), (4, 0), (300, 0), (40, 1), (80, 2), (600, 5), (300, 12)] {
        for density in [0.0, 0.3, 0.7, 1.0] {
            let draw = |_, _| if random.random_bool(density) { *choices.choose(random).unwrap() } else { 0.0 };
            let dense = Dense::from_fn(Shape::new(rows, cols), draw).unwrap();
            let x = Matrix::from(dense.clone());
            let sparse = Matrix::from(x.to_sparse().unwrap().into_owned());
            for skips_nan in [false, true] {
                let wanted = Vec::from_iter((0..rows).map(|row| {
                    let mut sorted = Vec::from_iter(dense.row(row).iter().filter(|value| !value.is_nan()));
                    sorted.sort_by(|a, b| a.total_cmp(b));
                    bits_or_nan(match sorted.len() {
                        count if count == 0 || (count < cols && !skips_nan) => f64::NAN,
                        count => (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0 + 0.0,
                    })
                }));
                assert_eq!(medians_of_rows(&x, skips_nan), wanted, "{rows} x {cols} at {density}");
                assert_eq!(medians_of_rows(&sparse, skips_nan), wanted, "sparse {rows} x {cols} at {density}");
            }
        }
    }
}

#[test]
fn a_row_median_neither_overflows_nor_fills_in_a_sparse_row() {
    let huge = Matrix::from_cells(Shape::new(1, 2), &[f64::MAX, f64::MAX]).unwrap();
    assert_eq!(medians_of_rows(&huge, false), [f64::MAX.to_bits()]);
    assert_eq!(medians_of_rows(&Matrix::zeros(Shape::new(100, 4_000_000_000)).unwrap(), false), [0; 100]);
}

/// A column long enough to be sampled, of a kind that can mislead a sample or the upper halves of keys.
fn awkward_column(kind: usize, rows: usize, random: &mut ChaCha8Rng) -> Vec<f64> {
    let cell = |row: usize| match kind % 8 {
        0 => random.random::<f64>() - 0.5,
        1 => (row % 17) as f64,
        2 => 1e15 + f64::from(random.random_range(0..5000)),
        3 if random.random_bool(0.3) => f64::NAN,
        4 if random.random_bool(0.9) => 0.0,
        5 => row as f64,
        6 if random.random_bool(0.4) => [f64::NEG_INFINITY, f64::INFINITY][row % 2],
        _ => 10_f64.powi(random.random_range(-9..9)) * (random.random::<f64>() - 0.5),
    };
    (0..rows).map(cell).collect()
}

#[test]
fn many_long_columns_give_the_answers_of_a_sort_in_either_layout() {
    let (random, shares) = (&mut ChaCha8Rng::seed_from_u64(4), [0.0, 0.01, 0.25, 0.5, 0.5 + 5e-13, 0.95, 1.0]);
    for (rows, cols) in [(513, 70), (5000, 35), (140_000, 8)] {
        let values = Vec::from_iter((0..cols).map(|kind| awkward_column(kind, rows, random)));
        let dense = Matrix::from(Dense::from_fn(Shape::new(rows, cols), |row, col| values[col][row]).unwrap());
        let sparse = Matrix::from(dense.to_sparse().unwrap().into_owned());
        // The sample is all but sure to miss the few heavy rows, so its first windows are in the wrong place.
        let heavy = Vec::from_iter((0..rows).map(|row| if row % 400 == 399 { 1e9 } else { (row % 3) as f64 }));
        for (weights, skips_nan) in [(vec![1.0], false), (vec![1.0], true), (heavy, true)] {
            let wanted = values.iter().flat_map(|values| {
                let all = values.iter().copied().zip(weights.iter().copied().cycle());
                let mut present = Site::from_iter(all.filter(|row| !(skips_nan && row.0.is_nan())));
                present.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                shares.map(|share| bits_or_nan(by_sorting(&present, share)[0]))
            });
            let wanted = Vec::from_iter(wanted);
            for x in [&dense, &sparse] {
                let inputs = [x.clone(), column(weights.iter().copied()), column(shares.into_iter())].map(Into::into);
                let shape = Shape::new(cols, shares.len());
                let found = query::run(QuantileQuery::Direct, skips_nan, &Vec::from_iter(&inputs), shape).unwrap();
                assert_eq!(Vec::from_iter(cells(&found).into_iter().map(bits_or_nan)), wanted, "{rows} x {cols}");
            }
        }
    }
}
