//! New columns, conditions, and frames where matrices are expected. The pooled answers are pandas'.

use super::cohort::{Cohort, assert_prints};
use crate::support::Scratch;

#[test]
fn columns_are_added_and_compute_as_matrices() {
    assert_prints(&[
        (
            "P[, 'age'] = floor((P[, 'seen'] - P[, 'born']) / 365.25); print('%.4f', mean(P[, 'age'], na.rm=TRUE))",
            "58.1636",
        ),
        (
            "P[, 'heavy'] = P[, 'weight'] / 2 > 40; P[, 'one'] = 1; P[, 'arm'] = 'x'
             print(P[P[, 'stage'] > 2, 10:13])",
            "# FRAME: nrow = 0, ncol = 4 # age heavy one arm # FP64 BOOLEAN INT64 TEXT",
        ),
        (
            "w = P[, 'weight']; print('%.4f %.4f %.4f', sum(w, na.rm=TRUE), sd(w, na.rm=TRUE), var(w, na.rm=TRUE))",
            "25484.0000 17.8962 320.2757",
        ),
        (
            "print('%d %d %d %d', min(w, na.rm=TRUE), max(w, na.rm=TRUE), median(w, na.rm=TRUE), quantile(w, 0.3, na.rm=TRUE))",
            "50 110 79 67",
        ),
        (
            "print(toTable(colMeans(P[, list('stage', 'weight', 'smoker')], na.rm=TRUE)))",
            "stage weight smoker 1 79.6375 0.3214",
        ),
        ("print('%d %d', sum(!P[, 'smoker'] & w > 80, na.rm=TRUE), sum(is.na(P[, list('sex', 'seen')])))", "100 66"),
        (
            "print('%.4f %.4f', sum(pnorm(-P[, 'stage'])), as.scalar(t(P[, 'stage']) %*% exp(P[, 'stage'])))",
            "81.7686 2099.5673",
        ),
        (
            "print(toTable(t(aggregate(target=w, groups=P[, 'stage'] + 1, fn='mean', na.rm=TRUE))))",
            "x1 x2 x3 78.2273 81.0100 79.8000",
        ),
        (
            "C = dropIncomplete(P[, list('sex', 'weight', 'born')])
             print('%d %d', nrow(C), sum(C[, 'sex'] == 'Male'))",
            "290 130",
        ),
        (
            "b = lm(C[, 'sex'] == 'Male', C[, 'weight'], icpt=1, verbose=FALSE); print('%.4f', as.scalar(b[1]))",
            "0.3240",
        ),
        (
            "print(toTable(describe(P[, list('sex', 'weight')], quartiles=FALSE, verbose=FALSE)))",
            "count missing mean sd weight 320 40 79.6375 17.8962",
        ),
        (
            "X = as.matrix(P[, 7:9]); X[, 'twice'] = 2 * w; X[, 'one'] = 1
             print(toTable(colSums(X[, 4:5], na.rm=TRUE)))",
            "twice one 50968 360",
        ),
        ("for (k in 1:20) P[, 'c' + k + 'x'] = P[, 'stage'] * k; print('%d', sum(P[P[, 'c3x'] > 3, 'c20x']))", "4800"),
        ("print('%d %d', sum(ifelse(FALSE, P[, 'stage'], 1)), length(columnNames(P[, 1:3])))", "360 3"),
    ]);
}

#[test]
fn conditions_pick_rows_and_assign_to_them() {
    assert_prints(&[
        (
            "W = P[P[, 'sex'] == 'Female' & P[, 'weight'] >= 70, ]; print('%d %d', nrow(W), sum(W[, 'ward'] == 'A'))",
            "106 67",
        ),
        ("print('%.4f', mean(P[P[, 'ward'] == 'C', 'weight'], na.rm=TRUE))", "79.5000"),
        ("print('%d %d', nrow(P[P[, 'smoker'], ]), nrow(P[P[, 'stage'] %% 2, ]))", "108 120"),
        ("print('%d', sum(P[P[, 'smoker'], 'weight'] * P[P[, 'smoker'], 'stage'], na.rm=TRUE))", "3779"),
        ("None = P[P[, 'stage'] > 2, ]; None[, 'x'] = 'a'; print('%d %d', nrow(None), ncol(None))", "0 10"),
        (
            "X = as.matrix(P[, 7:9]); print(toTable(colSums(X[X[, 'weight'] < 60, list('stage', 1)])))",
            "stage weight 49 2995",
        ),
        (
            "Q = P; male = P[, 'sex'] == 'Male'; Q[male, 'weight'] = Q[male, 'weight'] * 2
             print('%d', sum(Q[, 7], na.rm=TRUE))",
            "35879",
        ),
        ("Q = P; Q[Q[, 'born'] == min(Q[, 'born']), 'weight'] = 1000; print('%d', sum(Q[, 7], na.rm=TRUE))", "26434"),
        (
            "Q[male, 'weight'] = Q[male, 'weight'] - mean(P[male, 'weight'], na.rm=TRUE)
             print('%.4f', mean(Q[, 7], na.rm=TRUE))",
            "50.1219",
        ),
        (
            "Q[is.na(Q[, 'sex']), 'sex'] = 'other'; Q[male, 'note'] = 'm'
             print(table(Q[, 'sex'], is.na(Q[, 'note'])))",
            "FALSE TRUE Female 0 180 Male 150 0 other 0 30",
        ),
        (
            "X[X[, 'stage'] == 0, list('weight', 'new')] = 1; print(toTable(colSums(X[, list(1, 4)], na.rm=TRUE)))",
            "weight new 16999 120",
        ),
        (
            "A = P[male, 7:9]; B = P[!male, 7:9]; A[, 'arm'] = 'a'; B[, 'arm'] = 'b'; S = rbind(A, B)
             print(table(S[, 'arm']))",
            "count a 150 b 180",
        ),
    ]);
}

#[test]
fn a_filter_takes_one_round() {
    let cohort = Cohort::new();
    for condition in ["P[, 'sex'] == 'Male'", "P[, 'stage'] %% 2"] {
        assert_eq!(cohort.rounds(&format!("print(nrow(P[{condition}, ]))")), 1, "{condition}");
    }
    let pair = "print(sum(P[P[, 'stage'] > 0, 'stage'] * P[P[, 'stage'] > 0, 'born']))";
    assert_eq!(cohort.rounds(pair), 2);
}

#[test]
fn a_missing_condition_is_reported_and_a_filter_keeps_to_the_release_rules() {
    let cohort = Cohort::new();
    assert!(cohort.run("print(nrow(P[P[, 'smoker'], ]))").stderr.contains("rows whose condition is missing"));
    assert!(!cohort.run("print(nrow(P[P[, 'stage'] > 0, ]))").stderr.contains("warning"));
    cohort.run("print(nrow(P[P[, 'id'] < 1003, ]))").assert_fails(3, &["min_rows"]);
    cohort.run("print(P[P[, 'stage'] > 0, 'sex'])").assert_fails(3, &["a value for each of its rows"]);
}

#[test]
fn the_audit_log_has_only_the_columns_that_were_computed_on() {
    let cohort = Cohort::split(&[360], "person = 'id'");
    let script = "P[, 'late'] = P[, 'born'] > '1970-01-01'; P[P[, 'late'], 'ward'] = 'D'
                  Q = P[P[, 'ward'] == 'D', ]; print(nrow(removeEmpty(target=Q, margin='rows', select=Q[, 'late'])))";
    assert_eq!(cohort.run(script).printed(), "113\n");
    let log = std::fs::read_to_string(cohort.0.path("sites/s0/audit.jsonl")).unwrap();
    let entries: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let used = entries.iter().filter_map(|entry| entry["used"].as_array()).flatten();
    let mut columns: Vec<_> =
        used.flat_map(|it| it["columns"].as_array().unwrap()).map(|it| it.as_str().unwrap()).collect();
    columns.sort_unstable();
    assert_eq!(columns, ["born", "ward"], "{log}");
    cohort.run("print(nrow(P[P[, 'id'] > 1100, ]))").assert_fails(3, &["`person`"]);
}

#[test]
fn a_column_of_numbers_is_written_at_its_site() {
    let cohort = Cohort::split(&[360], "output = 'out'");
    let ran = cohort.run("P[, 'next'] = P[, 'stage'] + 1; write(P[, list('id', 'next')], 'next.csv', header=TRUE)");
    ran.printed();
    let file = ran.stderr.split_once("keeps its part in \"").unwrap().1.split('"').next().unwrap();
    let written = std::fs::read_to_string(cohort.0.path(file)).unwrap();
    assert!(written.starts_with("id,next\n1000.0,1.0\n") && !cohort.0.path("next.csv").exists(), "{written}");
}

#[test]
fn one_cell_is_a_position_unless_it_is_the_condition_of_the_only_row() {
    let script = "X = matrix('2 5 7', 3, 1); One = X[2, ]
        print(as.scalar(X[X[1, 1], ]) + ' ' + as.scalar(X[X[1, 1] > 0, ]) + ' ' + as.scalar(One[One / 5, ]))
        print(nrow(One[One > 9, ]) + ' ' + nrow(One[One > 1, ]) + ' ' + ncol(t(X)[, X > 2]))
        X[X > 2] = X[X > 2] * 10; print(sum(X[list(3, 1)]))";
    assert_eq!(Scratch::new().run(script, &[]).printed(), "5.0 2.0 5.0\n0 1 2\n72.0\n");
}

#[test]
fn mistakes_name_their_cause() {
    Cohort::new().assert_errors(&[
        ("print(mean(P[, 'sex'] + 1))", "the column \"sex\" is taken as numbers"),
        ("print(colMeans(P[, list('weight', 'ward')]))", "the column \"ward\" is taken as numbers"),
        ("print(nrow(P[P[, 'stage'], ]))", "other values than 0 and 1"),
        ("P[P[, 'stage'], 'x'] = 1", "other values than 0 and 1"),
        ("print(nrow(P[seq(1, 360), ]))", "other values than 0 and 1"),
        ("print(nrow(P[seq(1, 5), ]))", "no vector of positions"),
        ("print(nrow(P[, list('sex', 'wieght')]))", "did you mean \"weight\""),
        ("print(nrow(P['sex']))", "[, \"sex\"]"),
        ("P[, 'x'] = P[, 7:8]", "cannot assign a 360 x 2 frame"),
        ("late = P[, 'stage'] > 0; w = P[late, 'weight']; P[late, 'weight'] = w", "same condition on both sides"),
        ("print(sum(P[P[, 'stage'] == 0, 7] * P[P[, 'stage'] == 1, 7]))", "filtered apart"),
    ]);
}
