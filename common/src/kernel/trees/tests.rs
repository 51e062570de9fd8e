use std::sync::atomic::AtomicBool;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::data::Stored;
use crate::op::{BIN_FIELDS, Histogram, Number, ONE_PERSON};

const FEATURES: usize = 8;

fn matrix(rows: usize, cols: usize, cell: impl FnMut(usize, usize) -> f64) -> Matrix {
    Dense::from_fn(Shape::new(rows, cols), cell).unwrap().into()
}

/// Feature `f` has the cuts 0, 1, ... below this number.
fn cut_count(feature: usize) -> usize {
    [0, 1, 2, 7, 100, 253, MAX_CUTS, 31][feature]
}

/// Random values, with the bin of each by a plain count, and all the bins as the kernel packs them.
fn binned(rows: usize) -> (Vec<[usize; FEATURES]>, Matrix) {
    let mut random = ChaCha8Rng::seed_from_u64(rows as u64);
    let values = matrix(rows, FEATURES, |_, _| match random.random_range(0..20) {
        0 => f64::NAN,
        1 => f64::INFINITY,
        2 => f64::NEG_INFINITY,
        _ => f64::from(random.random_range(-4..600)) / 2.0,
    });
    let cuts = matrix(FEATURES, CUT_FIELDS, |feature, field| match field {
        0 => feature as f64,
        _ if field <= cut_count(feature) => field as f64 - 1.0,
        _ => f64::NAN,
    });
    let bin_of = |row: usize, feature: usize| match values.get(row, feature) {
        value if value.is_nan() => 0,
        value => 1 + (0..cut_count(feature)).filter(|&cut| cut as f64 <= value).count(),
    };
    let plain = (0..rows).map(|row| std::array::from_fn(|feature| bin_of(row, feature))).collect();
    (plain, bin(&values, &cuts, Shape::new(rows, 2)).unwrap())
}

#[test]
fn histograms_are_the_plain_sums_at_every_length() {
    for rows in [0, 1, 7, 300, 20_000] {
        let (plain, bins) = binned(rows);
        let counts = Vec::from_iter((0..FEATURES).map(|feature| cut_count(feature) as u32 + 2));
        let op = Histogram { bins: counts.clone(), nodes: vec![1, 2, 5], scales: [Number(8.0), Number(1.0)] };
        let (node, gradient) = (|row: usize| (row * row + 1) % 9, |row: usize| (row as f64).sin() * 10.0);
        let nodes = matrix(rows, 1, |row, _| node(row) as f64);
        let inputs = [bins, nodes, matrix(rows, 1, |row, _| gradient(row)), matrix(1, 1, |_, _| 2.0)].map(Stored::from);
        let shape = Shape::new(3, BIN_FIELDS * counts.iter().sum::<u32>() as usize);
        let found = histogram(&op, &inputs.each_ref(), shape, &AtomicBool::new(false)).unwrap();

        let mut expected = vec![0.0; shape.cells()];
        for (row, bins) in plain.iter().enumerate() {
            let Some(position) = op.nodes.iter().position(|&own| own as usize == node(row)) else { continue };
            for (feature, bin) in bins.iter().enumerate() {
                let before = counts[..feature].iter().sum::<u32>() as usize;
                let sums = &mut expected[position * shape.cols + BIN_FIELDS * (before + bin)..];
                for (sum, term) in sums.iter_mut().zip([(8.0 * gradient(row)).round(), 2.0, ONE_PERSON]) {
                    *sum += term;
                }
            }
        }
        assert_eq!(found.stored(), expected, "{rows} rows");
    }
}

#[test]
fn rows_end_at_the_leaves_that_their_bins_lead_to() {
    let (plain, bins) = binned(500);
    let goes_right = |bin: usize| bin.is_multiple_of(3);
    // Two trees of one split each, by the features 6 and 4.
    let nodes = matrix(6, NODE_FIELDS, |node, field| match (node % 3, field) {
        (0, 0) => [6.0, 4.0][node / 3],
        (0, 1) => 1.0,
        (_, 2) => 10_f64.powi(node as i32),
        (0, word) => (0..32).filter(|bit| goes_right(32 * (word - 3) + bit)).map(|bit| (1_u64 << bit) as f64).sum(),
        _ => 0.0,
    });
    let found = descend(3, &bins, &matrix(1, 2, |_, tree| 3.0 * tree as f64), &nodes).unwrap();
    let leaf = |root: i32, bin: usize| 10_f64.powi(root + 1 + i32::from(goes_right(bin)));
    assert_eq!(found.stored(), Vec::from_iter(plain.iter().map(|bins| leaf(0, bins[6]) + leaf(3, bins[4]))));

    for start in [6.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(descend(1, &bins, &matrix(1, 1, |_, _| start), &nodes).is_err(), "{start}");
    }
}
