//! Seeded tests: whatever is written reads back, and no damage to a file causes a panic.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use fedra_common::Dense;
use fedra_common::data::frame::{Column, ColumnType, Dictionary};
use fedra_common::data::matrix::prefers_sparse;

fn random_number(rng: &mut ChaCha8Rng) -> f64 {
    match rng.random_range(0..8) {
        0 => *[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 5e-324].choose(rng).unwrap(),
        1..4 => f64::from(rng.random_range(-9..10)),
        _ => f64::from_bits(rng.random()),
    }
}

fn random_text(rng: &mut ChaCha8Rng) -> String {
    let pieces = ["a", "é", "1", " ", "\t", "\n", "\r", "\"", "'", ",", ";", "|", "=", "-", "NA", "\u{feff}", "sep="];
    (0..rng.random_range(1..5)).map(|_| *pieces.choose(rng).unwrap()).collect()
}

fn random_shape(rng: &mut ChaCha8Rng) -> Shape {
    Shape::new(*[0, 1, 2, 7, 90].choose(rng).unwrap(), *[1, 2, 3, 9].choose(rng).unwrap())
}

fn random_matrix(rng: &mut ChaCha8Rng) -> Contents {
    let density = *[0.0, 0.1, 1.0].choose(rng).unwrap();
    let cells =
        Dense::from_fn(random_shape(rng), |_, _| if rng.random_bool(density) { random_number(rng) } else { 0.0 });
    Contents::Matrix { cells: Matrix::from(cells.unwrap()).by_density().unwrap(), names: None }
}

fn random_frame(rng: &mut ChaCha8Rng) -> Contents {
    use ColumnType::*;
    let shape = random_shape(rng);
    let kinds = [String, String, String, Int64, Int32, Fp64, Fp32, Boolean];
    let columns: Vec<_> =
        (0..shape.cols).map(|_| Column { name: random_text(rng), kind: *kinds.choose(rng).unwrap() }).collect();
    let mut dictionary = Dictionary::default();
    let texts = Dense::from_fn(shape, |_, col| match columns[col].kind {
        String if rng.random_bool(0.8) => dictionary.insert(&random_text(rng)).unwrap(),
        _ => 0.0,
    });
    let numbers = Dense::from_fn(shape, |_, col| match columns[col].kind {
        String => f64::NAN,
        kind => kind.fit(random_number(rng)).unwrap_or(f64::NAN) + 0.0,
    });
    let (numbers, texts) = (numbers.unwrap().into(), texts.unwrap().into());
    Contents::Frame(Frame { columns, numbers, texts, dictionary: Arc::new(dictionary) })
}

/// Something to write, and the arguments to write it with.
fn random_case(rng: &mut ChaCha8Rng) -> (Contents, Value) {
    let is_frame = rng.random();
    let formats = ["csv", "csv", "csv", "parquet", "binary", "text", "mm", "libsvm"];
    let format = formats[..if is_frame { 5 } else { 8 }].choose(rng);
    let (sep, sparse) = ([",", ";", "\t", " "].choose(rng), rng.random_bool(0.5));
    let contents = if is_frame { random_frame(rng) } else { random_matrix(rng) };
    (contents, json!({"format": format, "sep": sep, "sparse": sparse, "header": is_frame}))
}

#[test]
fn what_is_written_reads_back() {
    for seed in 0..300 {
        let (contents, arguments) = random_case(&mut ChaCha8Rng::seed_from_u64(seed));
        let (bytes, mtd) = written("x", &contents, arguments.clone());
        let context = format!("seed {seed}, {arguments}: {}", bytes[..bytes.len().min(200)].escape_ascii());
        let mut back = read(file(&bytes), "x", mtd.as_deref(), &Options::new()).expect(&context);
        match (&mut back, &contents) {
            (Contents::Frame(back), Contents::Frame(frame)) => assert_eq!(back.columns, frame.columns, "{context}"),
            (Contents::Matrix { cells, names }, _) => {
                assert_eq!(cells.is_sparse(), prefers_sparse(cells.shape(), cells.non_zeros()), "{context}");
                *names = None;
            }
            _ => panic!("another data type came back: {context}"),
        }
        assert_eq!(back.numbers().unwrap().shape(), contents.numbers().unwrap().shape(), "{context}");
        assert_eq!(show(Ok(back)), show(Ok(contents)), "{context}");
    }
}

#[test]
fn damage_causes_no_panic_and_never_passes_in_a_binary_file() {
    for seed in 0..100 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (contents, arguments) = random_case(rng);
        let (intact, mtd) = written("x", &contents, arguments.clone());
        for _ in 0..20 {
            let mut bytes = intact.clone();
            let at = rng.random_range(0..=bytes.len());
            match rng.random_range(0..4) {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, *b"\"\n\r,; 9e".choose(rng).unwrap()),
                2 => {
                    for byte in bytes.iter_mut().skip(at).take(8) {
                        *byte = 0xff;
                    }
                }
                _ => {
                    if let Some(byte) = bytes.get_mut(at) {
                        *byte = rng.random();
                    }
                }
            }
            let result = read(file(&bytes), "x", mtd.as_deref(), &Options::new());
            assert!(arguments["format"] != "binary" || bytes == intact || result.is_err(), "seed {seed}");
            let _ = read_data_set(file(&bytes), "x", None, rng.random(), None);
        }
    }
}
