//! Runs the cases of `tests/field`, whose README gives their format.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Ran, fedra, repository};

#[test]
fn every_case_gives_its_answer_or_its_message() {
    let cases: Vec<PathBuf> = folders(&repository().join("tests/field")).flat_map(|group| folders(&group)).collect();
    let faults: Vec<String> = cases.iter().filter_map(|case| Some(format!("{case:?}: {}", fault_in(case)?))).collect();
    assert!(!cases.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

fn folders(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    parent.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
}

fn fault_in(case: &Path) -> Option<String> {
    let script = fs::read_to_string(case.join("script.dml")).unwrap();
    let header = |key: &str| script.lines().find_map(|line| line.strip_prefix(&format!("#: {key}: ")[..]));
    let mut command = fedra();
    command.current_dir(case).args(["run", "script.dml"]).args(header("args").unwrap_or_default().split_whitespace());
    if case.join("sites").exists() {
        command.args(["--simulate", "sites"]);
    }
    let ran = Ran::of(&mut command);
    let tolerance = header("tolerance").map_or(0.0, |it| it.parse().unwrap());
    let is_right = match (header("want"), header("error")) {
        (None, None) if header("refused").is_some() => ran.status == Some(3) && ran.stdout.is_empty(),
        (Some(wanted), None) => {
            ran.status == Some(0) && wanted.split_whitespace().all(|want| is_shown(want, &ran.stdout, tolerance))
        }
        (None, Some(phrase)) => ran.status == Some(1) && ran.stderr.contains(phrase),
        _ => panic!("{case:?} needs one of `want`, `error` and `refused`"),
    };
    (!is_right).then(|| format!("{ran:?}"))
}

/// A whole number must be exact, and a fraction right to its last digit.
fn is_shown(want: &str, output: &str, tolerance: f64) -> bool {
    let Some(wanted) = want.parse::<f64>().ok().filter(|it| it.is_finite()) else { return output.contains(want) };
    let last_digit = want.split_once('.').map_or(0.0, |(_, decimals)| 0.1_f64.powi(decimals.len() as i32));
    let words = output.split(|c: char| c.is_whitespace() || ",;:()=".contains(c));
    let mut numbers = words.filter_map(|word| word.parse::<f64>().ok());
    numbers.any(|found| (found - wanted).abs() <= last_digit + tolerance * wanted.abs())
}
