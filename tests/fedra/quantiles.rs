//! How much a search for quantiles releases, by the sites' audit logs, and how many rounds it takes.

use std::fs;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::support::{Scratch, Worker, repository};

struct Logged {
    printed: String,
    rounds: u64,
    /// For each site, the kind and the number of cells of each value that left.
    released: Vec<Vec<(String, u64)>>,
}

/// Runs a script on `D`, of which each site holds one of the files.
fn run(files: &[String], script: &str) -> Logged {
    let (scratch, mut federation) = (Scratch::new(), String::new());
    let log = |site| scratch.path(&format!("audit{site}.jsonl"));
    let mut workers = Vec::new();
    for (site, file) in files.iter().enumerate() {
        let data = scratch.write(&format!("site{site}/d.csv"), file);
        let worker = Worker::start(data.parent().unwrap(), &["--audit", log(site).to_str().unwrap()]);
        federation += &format!("[sites.site{site}]\naddress = {:?}\n", worker.address);
        workers.push(worker);
    }
    scratch.write("federation.toml", federation);
    let flags = ["--federation", "federation.toml", "--insecure"];
    let (ran, stats) = scratch.run_with_stats(&format!("D = federated('d')\n{script}"), &flags);
    let released = (0..files.len()).map(|site| {
        let text = fs::read_to_string(log(site)).unwrap();
        let entries = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let values = entries.flat_map(|entry| entry["released"].as_array().cloned().unwrap_or_default());
        let cells = |value: &Value| value["rows"].as_u64().unwrap() * value["cols"].as_u64().unwrap();
        values.map(|value| (value["kind"].as_str().unwrap().into(), cells(&value))).collect()
    });
    Logged { printed: ran.printed().into(), rounds: stats["rounds"].as_u64().unwrap(), released: released.collect() }
}

/// Checks the numbers that a `describe` releases, as parts of the cells at each site and in the whole table.
#[track_caller]
fn assert_describe_releases(files: &[String], at_a_site: f64, in_all: f64) {
    let cells = |file: &String| file.lines().skip(1).map(|line| line.split(',').count() as f64).sum::<f64>();
    let released = run(files, "describe(D)").released;
    let released = Vec::from_iter(released.iter().map(|site| site.iter().map(|value| value.1 as f64).sum::<f64>()));
    for (file, &numbers) in files.iter().zip(&released) {
        assert!(numbers > 0.0 && numbers <= at_a_site * cells(file), "{numbers} numbers from {} cells", cells(file));
    }
    let (numbers, cells) = (released.iter().sum::<f64>(), files.iter().map(cells).sum::<f64>());
    assert!(numbers <= in_all * cells, "{numbers} numbers from {cells} cells");
}

/// Files of one skewed column, whose level differs a little from site to site.
fn skewed(sizes: &[usize]) -> Vec<String> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let file = |(site, &rows): (usize, &usize)| {
        let lines = (0..rows).map(|_| format!("{}\n", 0.1 * (site % 3) as f64 - random.random::<f64>().ln()));
        format!("x\n{}", lines.collect::<String>())
    };
    sizes.iter().enumerate().map(file).collect()
}

#[test]
fn describe_releases_fewer_numbers_than_small_sites_have_cells() {
    for (example, file) in [("breast-cancer", "tumours"), ("trial", "patients")] {
        let path = |site| repository().join(format!("examples/{example}/sites/{site}/{file}.csv"));
        let files = ["east", "north", "west"].map(|site| fs::read_to_string(path(site)).unwrap());
        assert_describe_releases(&files, 0.6, 0.35);
    }
}

#[test]
fn describe_releases_a_tiny_share_of_large_sites() {
    assert_describe_releases(&skewed(&[40_000, 60_000, 50_000]), 0.01, 0.01);
}

#[test]
fn a_site_releases_no_more_for_having_many_or_larger_peers() {
    assert_describe_releases(&skewed(&[200; 100]), 0.45, 0.35);
    assert_describe_releases(&skewed(&[100, 100_000]), 0.6, 0.01);
}

#[test]
fn a_single_site_releases_only_the_answers_in_one_round() {
    let file = format!("x\n{}", (1..=100).map(|row| format!("{row}\n")).collect::<String>());
    let logged = run(&[file], "print(quantile(D, 0.9) + ' ' + median(D))");
    assert_eq!((logged.printed.as_str(), logged.rounds), ("90.0 50.5\n", 1));
    assert_eq!(logged.released, [[("quantiles".into(), 1), ("quantiles".into(), 2)]]);
}

#[test]
fn describe_takes_four_round_trips_whatever_the_columns_hold() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for (sizes, cols) in [(&[20_000, 5_000, 300][..], 5), (&[15, 15], 500)] {
        let mut cell = |row: usize, col: usize| match col % 5 {
            0 => random.random::<f64>().to_string(),
            1 => (-random.random::<f64>().ln()).to_string(),
            2 if row.is_multiple_of(3) => "NA".to_owned(),
            3 => u8::from(row == 1).to_string(),
            _ => random.random_range(20..90).to_string(),
        };
        let header = Vec::from_iter((0..cols).map(|col| format!("c{col}"))).join(",") + "\n";
        let mut line = |row| Vec::from_iter((0..cols).map(|col| cell(row, col))).join(",") + "\n";
        let files = sizes.iter().map(|&rows| header.clone() + &String::from_iter((0..rows).map(&mut line)));
        let logged = run(&Vec::from_iter(files), "S = describe(D, verbose=FALSE)\nprint(sum(is.nan(S[, 'median'])))");
        // One row at each site is not 0 in every fifth column, which is withheld.
        assert_eq!(logged.printed, format!("{}.0\n", cols / 5));
        assert!(logged.rounds <= 4, "{} rounds for {cols} columns", logged.rounds);
    }
}
