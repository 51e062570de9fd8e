//! The studies in `examples/`.

use std::path::PathBuf;

use super::{assert_round_trips, text_of};
use crate::support::{Ran, Scratch, assert_close, fedra, repository};

fn trial(study: &str) -> Ran {
    let script = format!("examples/trial/{study}.dml");
    Ran::of(fedra().current_dir(repository()).args(["run", &script, "--simulate", "examples/trial/sites"]))
}

#[test]
fn the_trial_reports_its_outcomes_and_survival() {
    for study in ["outcomes", "survival"] {
        assert_close(&text_of(&format!("examples/trial/{study}.out")), trial(study).printed(), 1e-3);
    }
}

#[test]
fn relapses_are_foreseen_better_than_by_chance() {
    let ran = trial("prediction");
    let area: f64 = ran.printed().split([':', ',']).nth(1).unwrap().trim().parse().unwrap();
    assert!((0.6..0.8).contains(&area), "{area}");
}

#[test]
fn a_logistic_model_takes_at_most_12_round_trips() {
    // Ten features that nearly separate the classes, which is hard on Newton's method.
    let script = "D = federated('tumours'); summary = regression(D[, 1:10], D[, 'malignant'], 'binomial')";
    assert_round_trips("breast-cancer", script, 12);
}

/// The study, with its table printed once more in the form of `tests/library/heart.out`.
fn heart_study(files: impl Fn(&str) -> Vec<u8>) -> Ran {
    let scratch = Scratch::new();
    for site in ["cleveland", "hungarian", "switzerland", "va"] {
        scratch.write(&format!("sites/{site}/heart.csv"), files(site));
    }
    let again = "s = regression(X, disease, 'binomial', verbose=FALSE)
                 s = matrix(cbind(s[, 1], log(s[, 2]), s[, 3], log(s[, 4]), s[, 5:6]), rows=1, cols=78)
                 print('heart ' + toString(s, decimal=10, linesep=''))";
    scratch.run(&(text_of("examples/heart/study.dml") + again), &["--simulate", "sites", "--secure-sums"])
}

#[test]
fn the_heart_study_runs_on_files_of_that_form() {
    let ran = heart_study(|site| {
        let cell = |row: usize, col: usize| match (col, (row * row + site.len()) * (col * col + 3) % 101) {
            (4 | 11, draw) if draw % 9 == 0 => "?".into(),
            (1 | 5 | 8 | 13, draw) => (draw % 2).to_string(),
            (2, draw) => (1 + draw % 4).to_string(),
            (_, draw) => draw.to_string(),
        };
        let line = |row| (0..14).map(|col| cell(row, col)).collect::<Vec<_>>().join(",") + "\n";
        (0..190).map(line).collect::<String>().into()
    });
    assert!(ran.printed().contains("odds ratio") && ran.stdout.contains("\nno chest pain "), "{}", ran.stdout);
}

#[test]
#[ignore = "needs the UCI files in the folder HEART_DATA; see examples/heart/README.md"]
fn the_heart_study_matches_statsmodels() {
    let folder = PathBuf::from(std::env::var_os("HEART_DATA").expect("HEART_DATA names a folder"));
    let ran = heart_study(|site| std::fs::read(folder.join(format!("processed.{site}.data"))).unwrap());
    assert_close(&text_of("tests/library/heart.out"), ran.printed().lines().last().unwrap(), 1e-6);
}
