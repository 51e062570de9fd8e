//! Boosted trees, gradients, networks, their evaluation, and the files that models travel in.

mod digits;
mod evaluation;
mod files;
mod gradients;
mod networks;
mod trees;

use std::fs;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Ran, Scratch, repository};

const HEADER: &str = "age,dose,arm,smoker,cost,died,outcome\n";
const ARMS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Made-up patients. Some ages and arms are missing, and that tells of the outcome too.
fn patients(count: usize, seed: u64) -> Vec<String> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let row = |_| {
        let age = Some(random.random_range(20..90)).filter(|_| random.random_bool(0.9));
        let arm = Some(random.random_range(0..6)).filter(|_| random.random_bool(0.95));
        let (dose, smoker): (f64, bool) = (random.random::<f64>().powi(3) * 1000.0, random.random_bool(0.3));
        let risk = age.map_or(1.5, |age| f64::from(age - 55) / 15.0)
            + arm.map_or(0.0, |arm| [1.0, -1.0, 1.0, -1.0, 0.0, 0.5][arm])
            + if smoker { dose.sqrt() / 10.0 } else { -0.5 };
        let mut noisy = || risk - (1.0 / random.random::<f64>() - 1.0).ln();
        let (cost, died, grade) = (5000.0 + 1000.0 * noisy(), u8::from(noisy() > 0.0), noisy());
        let outcome = ["home", "care", "ward"][usize::from(grade > -1.0) + usize::from(grade > 1.0)];
        let (age, arm) = (age.map_or(String::new(), |age| age.to_string()), arm.map_or("", |arm| ARMS[arm]));
        format!("{age},{dose:.3},{arm},{},{cost:.2},{died},{outcome}\n", if smoker { "TRUE" } else { "FALSE" })
    };
    (0..count).map(row).collect()
}

/// A folder with these rows at sites that hold so many each, all of them in `pooled.csv`, and others in `new.csv`.
fn dealt(header: &str, rows: &[String], sizes: &[usize]) -> Scratch {
    let (scratch, mut rest) = (Scratch::new(), rows);
    for (site, &size) in ["east", "north", "south", "west"].into_iter().zip(sizes) {
        scratch.write(
            &format!("sites/{site}/patients.csv"),
            header.to_owned() + &rest.split_off(..size).unwrap().concat(),
        );
    }
    scratch.write("pooled.csv", header.to_owned() + &rows.concat());
    scratch.write("new.csv", HEADER.to_owned() + &patients(400, 99).concat());
    scratch
}

fn three_sites() -> Scratch {
    dealt(HEADER, &patients(1500, 1), &[900, 400, 200])
}

const APART: &[&str] = &["--simulate", "sites", "--seed", "1"];
const COHORT: &[&str] = &["--simulate", "sites", "--seed", "1", "--secure-sums"];

const PRELUDE: &str = "P = federated('patients', type='frame')
    L = read('pooled.csv', data_type='frame', header=TRUE)
    N = read('new.csv', data_type='frame', header=TRUE)\n";

/// Runs a script in which `P` is the sites' table, `L` the same rows at the coordinator, and `N` new ones.
fn run(scratch: &Scratch, script: &str, flags: &[&str]) -> Ran {
    scratch.run(&(PRELUDE.to_owned() + script), flags)
}

/// The numbers that a script has printed, one on each line.
#[track_caller]
fn numbers(ran: &Ran) -> Vec<f64> {
    ran.printed().lines().map(|line| line.parse().unwrap_or_else(|_| panic!("{}", ran.stdout))).collect()
}

fn text_of(name: &str) -> String {
    fs::read_to_string(repository().join("tests/learning").join(name)).unwrap()
}
