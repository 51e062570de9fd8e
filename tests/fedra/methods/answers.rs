//! Each method against what R gives on the pooled rows. `tests/methods/record.R` made the answers, and says how far each
//! may differ.

use std::fs;

use super::{People, Setting, reported, reported_text, text_of};
use crate::support::{Ran, Scratch, fedra, repository};

fn matches_r(case: &str) {
    let (script, wanted) = (text_of(&format!("{case}.dml")), text_of(&format!("{case}.out")));
    for setting in [Setting::Apart, Setting::Cohort, Setting::Pooled] {
        let ran = People::new(setting).run(&script);
        assert_eq!(ran.printed().lines().filter(|line| line.starts_with("= ")).count(), wanted.lines().count());
        for line in wanted.lines() {
            let [label, kind, rest] = Vec::from_iter(line.splitn(3, ' '))[..] else { panic!("{line}") };
            if kind == "text" {
                assert_eq!(reported_text(&ran, label), rest, "{setting:?}");
                continue;
            }
            let numbers = Vec::from_iter(rest.split_whitespace().map(|word| word.parse::<f64>().unwrap()));
            let (bound, numbers, found) = (numbers[0], &numbers[1..], reported(&ran, label));
            let is_close =
                |(r, ours): (&f64, &f64)| (r - ours).abs() <= bound * if kind == "absolute" { 1.0 } else { r.abs() };
            assert!(
                numbers.len() == found.len() && numbers.iter().zip(&found).all(is_close),
                "{setting:?}: {line}\n{found:?}"
            );
        }
    }
}

#[test]
fn formulas_give_rs_columns_and_names() {
    matches_r("formulas");
}

#[test]
fn regressions_match_glm_and_sandwich() {
    matches_r("regressions");
}

#[test]
fn mixed_models_match_lme4() {
    matches_r("mixed");
}

#[test]
fn cox_models_match_survival() {
    matches_r("cox");
}

#[test]
fn curves_match_survival() {
    matches_r("curves");
}

#[test]
fn first_tables_and_weights_match_r() {
    matches_r("tables");
}

#[test]
fn imputation_matches_mice() {
    matches_r("imputation");
}

#[test]
fn a_file_with_no_types_gives_the_same_fit() {
    let people = People::new(Setting::Pooled);
    let fit = "summary = regression('relapsed ~ arm + bmi + (1 | ward)', data=P, family='binomial')";
    let local = people.0.run(&format!("P = read('sites/all/people.csv', data_type='frame', header=TRUE); {fit}"), &[]);
    assert_eq!(local.printed(), people.run(fit).printed());
}

#[test]
fn the_whole_study_runs_under_secure_sums_as_the_readme_shows() {
    let (example, scratch) = (repository().join("examples/cohort"), Scratch::new());
    let read = |path: &str| fs::read_to_string(example.join(path)).unwrap();
    let mut command = fedra();
    command.current_dir(scratch.path("")).arg("run").arg(example.join("study.dml"));
    let ran = Ran::of(command.arg("--simulate").arg(example.join("sites")).arg("--secure-sums"));
    assert_eq!(ran.printed(), read("study.out"));
    assert!(!ran.stderr.contains("warning") && scratch.path("outputs.json").is_file(), "{}", ran.stderr);
    assert!(read("study.dml").lines().count() <= 30);

    let readme = read("../../README.md");
    let (piece, _) = readme.split_once("```r\n").unwrap().1.split_once("```").unwrap();
    let whole = read("study.dml");
    assert!(piece.lines().count() > 3 && piece.lines().all(|line| whole.lines().any(|own| own == line)), "{piece}");
}
