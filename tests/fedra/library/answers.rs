//! The cases of `tests/library`. `record.py` there made their answers.

use super::{Trial, assert_round_trips, text_of};
use crate::support::{Ran, assert_close};

fn case(name: &str) -> String {
    text_of("tests/library/common.dml") + &text_of(&format!("tests/library/{name}.dml"))
}

#[track_caller]
fn assert_silent(ran: &Ran) {
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

fn matches_the_record(name: &str) {
    let (trial, wanted) = (Trial::new(), text_of(&format!("tests/library/{name}.out")));
    for ran in [trial.pooled(&case(name)), trial.guarded(&case(name))] {
        assert_close(&wanted, ran.printed(), 1e-6);
        assert_silent(&ran);
    }
}

#[test]
fn regressions_and_tests_match_statsmodels() {
    matches_the_record("regression");
}

#[test]
fn survival_matches_statsmodels() {
    matches_the_record("survival");
}

#[test]
fn preparation_matches_pandas() {
    matches_the_record("preparation");
}

#[test]
fn models_meet_their_definitions_pooled_and_guarded() {
    let trial = Trial::new();
    assert_close(trial.pooled(&case("models")).printed(), trial.guarded(&case("models")).printed(), 1e-6);
}

#[test]
fn every_function_is_in_a_case() {
    let mut cases = ["regression", "survival", "preparation", "models"].map(case).concat();
    let folders = [
        "tests/conformance/cases/library",
        "tests/methods",
        "tests/learning",
        "tests/fedra/learning",
        "tests/fedra/tables",
    ]
    .map(|it| crate::support::repository().join(it));
    for path in folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "dml" || extension == "rs") {
            cases += &std::fs::read_to_string(path).unwrap();
        }
    }
    let is_called = |name: &str| [' ', '(', '='].iter().any(|before| cases.contains(&format!("{before}{name}(")));
    assert_eq!(fedra_dml::library::exports().filter(|name| !is_called(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn models_too_wide_for_a_gram_matrix_are_fitted_too() {
    let script = "X = rand(rows=20, cols=1030, sparsity=0.1, seed=1); y = rowSums(X[, 1:100])
                  pull = t(X) %*% (y - X %*% lasso(X, y, tol=1e-6, tau=5, verbose=FALSE))
                  print('%.2f %.4f', max(abs(pull)), max(abs(lmPredict(X, lm(X, y, verbose=FALSE)) - y)))";
    assert_eq!(Trial::new().pooled(script).printed(), "5.00 0.0000\n");
}

#[test]
fn a_verbose_call_prints_a_summary_from_aggregates() {
    let script = "X = D[, 2:6]; y = D[, 'relapsed']; s = D[, 'stage']
        p = lmPredict(X, lm(X, y), y, verbose=TRUE); B = lmCG(X, y); p = glmPredict(X, glm(X, y, dfam=2), y, dfam=2)
        p = multiLogRegPredict(X, multiLogReg(X, s), s, TRUE); W = l2svm(X, y, verbose=TRUE); w = lasso(X, y)
        P = naiveBayes(X, s); W = pnmf(X, 1, maxi=1, seed=1); U = alsCG(X, 1); R = outlierBySd(X[, 1])";
    let trial = Trial::new();
    let ran = trial.guarded(script);
    assert_eq!(ran.printed().lines().filter(|line| line.starts_with("700 rows, ")).count(), 12);
    assert_close(trial.pooled(script).printed(), ran.printed(), 1e-5);
}

#[test]
fn each_site_is_a_stratum_and_has_an_indicator() {
    let trial = Trial::new();
    let cox = |strata: &str| {
        format!(
            "A = rbind(D[1:300, ], D, D[301:700, ])
             print(toString(coxBySite(A[, 2:6], A[, 'months'], A[, 'died']{strata}, verbose=FALSE), decimal=9))"
        )
    };
    assert_close(trial.pooled(&cox(", strata=A[, 'hospital']")).printed(), trial.guarded(&cox("")).printed(), 1e-8);

    let indicator = "A = rbind(D, D[221:700, ]); S = siteIndicator(A)
                     print(toTable(setNames(t(A[, 'hospital']) %*% S / colSums(S), columnNames(S))))";
    assert_eq!(trial.guarded(indicator).printed(), "east  north  west\n   1      2     3\n");
}

#[test]
fn column_names_follow_slices_filters_and_arithmetic() {
    let script = "old = removeEmpty(target=D[1:600, 2:5], margin='rows', select=D[1:600, 'AGE'] > 50)
                  old[, 'bmi'] = old[, 'bmi'] + old[, 'age']
                  print(columnNames(cbind(scale(old), old[, 1] * old[, 2], setNames(old[, 1] ^ 2, 'square'))))
                  print(columnNames(removeEmpty(target=old, margin='cols', select=matrix('0 1 0 1', 1, 4))))
                  print(columnNames(old %*% matrix(1, 4, 2)))";
    let trial = Trial::new();
    for ran in [trial.pooled(script), trial.guarded(script)] {
        assert_eq!(ran.printed(), "[age, female, bmi, smoker, x5, square]\n[female, smoker]\n[x1, x2]\n");
    }
    trial.pooled("x = D[, 'smokr']").assert_fails(1, &["no column \"smokr\"", "did you mean \"smoker\"?"]);
}

#[test]
fn round_trips_are_few() {
    for (call, most) in [
        ("lm(D[, 2:7], D[, 'pressure'], verbose=FALSE)", 1),
        ("lm(D[, 2:7], D[, 'pressure'], icpt=1, verbose=FALSE)", 2),
        ("lasso(scale(D[, 2:7]), D[, 'pressure'], verbose=FALSE)", 2),
        ("regression(D[, 2:7], D[, 'pressure'])", 3),
        ("regression(D[, 2:7], D[, 'relapsed'], 'binomial')", 6),
        ("coxBySite(D[, 2:7], D[, 'months'], D[, 'died'])", 5),
        ("kaplanMeier(D[, 'months'], D[, 'died'], seq(12, 36, 12), D[, 'treated'])", 1),
        ("logRankTest(D[, 'months'], D[, 'died'], D[, 'treated'])", 2),
        ("describe(D[, 7:8])", 9),
    ] {
        assert_round_trips("trial", &format!("D = federated('patients'); print(sum({call}))"), 1 + most);
    }
}
