//! Fits at the limits of their data and of their models.

use super::{Trial, text_of};
use crate::support::Scratch;

#[test]
fn hard_inputs_give_the_answers_of_easy_ones() {
    let script = text_of("tests/library/common.dml") + &text_of("tests/library/hard.dml");
    let ran = Trial::new().guarded(&script);
    assert_eq!(ran.printed(), "done\n");
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

#[test]
fn an_exact_fit_has_its_coefficients_and_no_tests() {
    let script = "X = round(D[, 2:4]); e = X %*% matrix('2 0 -1', 3, 1) + 5
        S = rbind(regression(X, e, verbose=FALSE), regression(X, exp(e / 100), 'gamma', 'log', verbose=FALSE) * 100)
        print(toString(t(round(S[, 1:4] * 1e6) / 1e6), decimal=0))";
    let ran = Trial::new().guarded(script);
    let none = "NaN NaN NaN NaN NaN NaN NaN NaN";
    assert_eq!(ran.printed(), format!("2 0 -1 5 2 0 -1 5\n0 0 0 0 0 0 0 0\n{none}\n{none}\n\n"));
    assert!(ran.stderr.contains("the fit is exact"), "{}", ran.stderr);
}

#[test]
fn a_saturated_model_has_the_errors_of_its_table() {
    // The log odds ratio of a two by two table, with Woolf's standard error. The third row has no trials.
    let script = "[s, fit] = regression(matrix('0 1 9', 3, 1), matrix('3 7 6 4 0 0', 3, 2), 'binomial', verbose=FALSE)
        print('%.6f %.6f %d', as.scalar(s[1, 1]) / log(6 / 4 * 7 / 3),
              as.scalar(s[1, 2]) / sqrt(1 / 3 + 1 / 7 + 1 / 6 + 1 / 4), as.scalar(fit['df']))";
    assert_eq!(Trial::new().pooled(script).printed(), "1.000000 1.000000 0\n");
}

#[test]
fn a_fit_on_the_edge_has_coefficients_but_no_wald_tests() {
    let (trial, prelude) = (Trial::new(), "x = D[, 'treated']; y = D[, 'relapsed'] * x; ");
    for model in ["'binomial', 'identity'", "'poisson', 'identity'", "'poisson', 'sqrt'"] {
        trial.guarded(&format!("{prelude}regression(x, y, {model})")).assert_fails(1, &["edge", "Wald"]);
    }
    trial.guarded(&format!("{prelude}regression(x, 1 - y, 'binomial', 'log')")).assert_fails(1, &["edge"]);
    let ran = trial.guarded(&format!(
        "{prelude}B = glm(x, y, dfam=2, link=1, lpow=1, icpt=1, verbose=FALSE)
         print('%.6f %.6f', as.scalar(B[1]) / mean(y, x), abs(as.scalar(B[2])))"
    ));
    assert_eq!(ran.printed(), "1.000000 0.000000\n");
    assert!(ran.stderr.contains("edge"), "{}", ran.stderr);
}

#[test]
fn collinear_columns_share_their_coefficient_in_any_units() {
    let script = "x = D[, 'age'] * 1e-9; y = D[, 'pressure']
        B = lm(cbind(x, 2 * x), y, icpt=1, verbose=FALSE); alone = lm(x, y, icpt=1, verbose=FALSE)
        print(toString(t(B[1:2] / alone[1]), decimal=8))";
    assert_eq!(Trial::new().guarded(script).printed(), "0.20000000 0.40000000\n\n");
}

#[test]
fn one_far_value_leaves_the_other_clusters_apart() {
    let script = "x = D[, 'bmi'] / 100 + 10 * D[, 'stage']; x[1, 1] = 1e13
        [C, Y] = kmeans(x, k=4, runs=2, seed=1); print(toString(t(floor(order(target=C) / 10) %% 1000), decimal=0))
        print(sum(rowMaxs(table(Y, D[, 'stage']))))";
    assert_eq!(Trial::new().pooled(script).printed(), "1 2 3 0\n\n700.0\n");
}

#[test]
fn a_cluster_that_every_site_withholds_gets_no_centre() {
    let script = "x = D[, 'bmi']; C = kmeans(ifelse(x == max(x), 1e9, x), k=2, runs=1, seed=1)";
    Trial::new().guarded(script).assert_fails(1, &["the sites withhold too many"]);
}

#[test]
fn every_fit_names_the_column_that_is_missing_or_infinite() {
    let trial = Trial::new();
    let prelude = "y = D[, 'stage']; b = D[, 'relapsed']; X = cbind(D[, 'age'], D[, 'cholesterol'])
                   I = replace(target=X, pattern=NaN, replacement=Inf); ";
    let calls = "lm(?, y); lmCG(?, y, maxi=3); glm(?, b, dfam=2); regression(?, y); multiLogReg(?, y); l2svm(?, b); \
                 msvm(?, y); lasso(?, y); naiveBayes(?, y); kmeans(?, k=2); pca(?); pnmf(?, 1); alsCG(?, 1); cor(?); \
                 univar(?, matrix(1, 1, 2)); lm(y, ?[, 2]); multiLogReg(y, ?[, 2]); l2svm(y, ?[, 2]); \
                 msvm(y, ?[, 2]); naiveBayes(y, ?[, 2]); tTest(y, ?[, 2]); regression(y, y, offset=?[, 2])";
    for (at, call) in calls.split("; ").enumerate() {
        let script = format!("{prelude}R = {}", call.replace('?', if at % 3 == 2 { "I" } else { "X" }));
        trial.guarded(&script).assert_fails(1, &["missing or infinite values", " in cholesterol"]);
    }
}

#[test]
fn missing_cells_are_no_outliers() {
    let script = "x = D[, 'cholesterol']; gaps = sum(is.nan(x))
        print(sum(is.nan(outlierBySd(x, k=1, repairMethod=0, max_iterations=2, verbose=FALSE))) == gaps)
        print(sum(is.nan(outlierByIQR(x, verbose=FALSE))) == gaps)";
    assert_eq!(Trial::new().guarded(script).printed(), "TRUE\nTRUE\n");
}

#[test]
fn results_keep_the_names_of_their_columns() {
    let script = "X = cbind(D[, 'age'], D[, 'bmi']); y = D[, 'stage']; none = matrix(0, 1, 2)
        show = function(Matrix[Double] A, Matrix[Double] B) { print(columnNames(A)); print(columnNames(B)) }
        [A, B] = scale(X); show(A, B); [A, B] = normalize(X); show(A, B); [A, B] = winsorize(X); show(A, B)
        [A, B] = imputeByMean(X, none); show(A, B); [A, B] = imputeByMedian(X, none); show(A, B)
        [A, B] = outlierBySd(X, verbose=FALSE); show(A, B); [A, B] = outlierByIQR(X, verbose=FALSE); show(A, B)
        [A, B] = naiveBayes(X, y, verbose=FALSE); show(B, kmeans(X, k=2, runs=1, seed=1))
        [W, A] = pnmf(X, 1, maxi=1, verbose=FALSE); [U, B] = alsCG(X, 1, verbose=FALSE); show(A, B)
        [P, A] = cvlm(X, y, k=2); show(A, univar(X, none + 1))";
    assert_eq!(Trial::new().pooled(script).printed(), "[age, bmi]\n".repeat(20));
}

#[test]
fn no_two_terms_of_a_regression_have_one_name() {
    let script =
        "X = cbind(D[, 'age'], D[, 'age'] ^ 2, setNames(D[, 'bmi'], '(Intercept)')); regression(X, D[, 'cost'])";
    let ran = Trial::new().pooled(script);
    let terms = Vec::from_iter(ran.printed().lines().skip(2).take(4).filter_map(|line| line.split(' ').next()));
    assert_eq!(terms, ["age", "age.1", "(Intercept).1", "(intercept)"]);
}

#[test]
fn describe_tells_a_statistic_that_does_not_exist_from_one_that_is_withheld() {
    let script = "x = D[, 'age']; rare = D[, 'hospital'] == 1 & x == 44
        X = cbind(x * NaN, ifelse(x > 55, Inf, -Inf), rare); describe(setNames(X, list('none', 'both', 'rare')), FALSE)";
    let wanted = [
        "      count  missing      mean        sd",
        "none      0      700       NaN       NaN",
        "both    700        0       NaN       NaN",
        "rare    700        0  withheld  withheld",
    ];
    assert_eq!(Vec::from_iter(Trial::new().guarded(script).printed().lines()), wanted);
}

#[test]
fn a_flag_that_is_rare_in_a_cluster_leaves_no_site_out_of_its_centre() {
    for width in [1, 501] {
        let scratch = Scratch::new();
        for site in 0..3 {
            let place = |row: usize| format!("{},", 100 * (row % 2) + site).repeat(width);
            let lines = (0..40).map(|row| format!("{}{}\n", place(row), u8::from(row < 8)));
            scratch.write(&format!("sites/s{site}/d.csv"), String::from_iter(lines));
        }
        let script = "[C, Y] = kmeans(federated('d'), k=2, runs=2, seed=1)
            print(toString(order(target=setNames(C[, (ncol(C) - 1):ncol(C)], list())), decimal=3))";
        let ran = scratch.run(script, &["--simulate", "sites", "--insecure"]);
        assert_eq!(ran.printed().trim_end(), "1.000 0.200\n101.000 0.200");
    }
}

#[test]
fn a_table_of_one_row_is_its_own_percentile() {
    let ran = Scratch::new().run("print(toString(percentile(matrix('1 2', rows=1, cols=2), 0.5), decimal=0))", &[]);
    assert_eq!(ran.printed().trim_end(), "1 2");
}
