//! The `aggregates` rule as a script meets it, both ways: what is refused, and its nearest neighbour that is not.

use super::{Sites, people};
use crate::support::{Scratch, Worker};

const NAMES: &str = "id = X[, 1]; age = X[, 2]; dose = X[, 3]; group = X[, 4]; rare = X[, 5]; V = X[, 1:4]";

/// The first site's rows span two blocks.
fn two_sites(policy: &str) -> Sites {
    Sites::start(&[people(1..=300), people(301..=360)], policy, NAMES)
}

#[test]
fn reductions_over_enough_rows_are_answered() {
    two_sites("").assert_answers(&[
        "colSums(V[1:5, ])",
        "colMeans(V[296:305, ])",
        "colVars(V[254:258, ])",
        "sum(age * (id >= 254 & id <= 258))",
        "sum(age * (id > 1000))",
        "colSums(cbind(V, 0 * age))",
        "t(V) %*% V",
        "rowSums(t(V))",
        "cov(age, dose) + moment(age, group, 3) + mean(age, dose)",
        "colSums(rbind(V[1:5, ], V[301:305, ], V[3:9, ]))",
        "colSums(rbind(V[1:5, ], V[1:5, ], matrix(seq(1, 8), rows=2, cols=4)))",
        "colSums(V[1:5, ] - V[6:10, ])",
        "sum((age[2:300, ] - age[1:299, ]) ^ 2)",
        "colSums(rev(V)[1:5, ])",
        "sum(matrix(V[1:5, ], rows=20, cols=1))",
        "colSums(matrix(V, rows=180, cols=8))",
        "colSums((V - colMeans(V)) / colSds(V) * t(seq(1, 4)) > 0)",
        "sum(V * matrix(2, rows=360, cols=4))",
        "sum(age * (rand(rows=360, cols=1, seed=1) >= 0))",
        "sum(cumsum(age))",
        "colSums(removeEmpty(target=V, margin='rows', select=id <= 5))",
        "nrow(removeEmpty(target=V, margin='rows', select=id > 2))",
        "colSums(removeEmpty(target=V, margin='rows', select=group == 1)[2:6, ])",
        "table(group, 1 + (age > 40))",
        "table(group, rare + 1, dose * (1 - rare))",
        "aggregate(target=age, groups=group, fn='variance')",
        "aggregate(target=age, groups=group, fn='min')",
        "colMaxs(V) - colMins(V)",
        "mean(rowMedians(V))",
        "rowMedians(t(V))",
        "median(age) + quantile(age, dose, 0.9)",
    ]);
}

#[test]
fn rows_are_counted_through_every_rearrangement() {
    let sites = two_sites("");
    sites.assert_refuses(
        "at least 5",
        &[
            "colSums(V[1:4, ])",
            "colSums(V[1:304, ])",
            "sum(V[1:4, ])",
            "sum(age * (id >= 255 & id <= 258))",
            "colSums(X)",
            "t(V) %*% rare",
            "rowSums(t(V[1:4, ]))",
            "var(age * (id == 7))",
            "mean(age, id <= 4)",
            "cov(age * (id <= 100), dose * (id >= 97 & id <= 200))",
            "colSums(rbind(V[1, ], V[1, ], V[1, ], V[1, ], V[1, ]))",
            "colSums(rbind(V[1, ], matrix(1, rows=9, cols=4)))",
            "sum(cbind(V[1:4, ], V[1:4, ]))",
            "colSums(rev(V)[1:4, ])",
            "sum(matrix(V[1:4, ], rows=16, cols=1))",
            "sum(matrix(V, rows=1440, cols=1)[3:16, ])",
            "sum(cumsum(age * (id == 1)))",
            "nrow(removeEmpty(target=V, margin='rows', select=rare))",
            "colSums(removeEmpty(target=V, margin='rows', select=group == 1)[2:5, ])",
            "table(group, rare + 1)",
            "table(group, 1, dose * (id <= 14))",
            "aggregate(target=age, groups=rare + 1, fn='mean')",
            "max(ifelse(id == 7, age, -1 / 0))",
            "max(ifelse(id == 7, 0 * age, -1 / 0))",
            "prod(ifelse(id == 7, age, 1))",
            "median(age[1:4, ])",
            "sum(rowMedians(V)[1:4, ])",
            "quantile(age, id == 7, 0.5)",
        ],
    );
    sites.assert_refuses(
        "only aggregates",
        &[
            "t(V)",
            "rowMedians(V)",
            "sum(V - V[1, ])",
            "sum(age * as.scalar(V[1, 2]))",
            "sum(V %*% t(V))",
            "order(target=age, by=1)",
        ],
    );
    sites.assert_refuses(
        "lined up",
        &[
            "sum(age * seq(1, 360))",
            "sum(cbind(age, seq(1, 360)))",
            "sum(age[1:300, ] * rbind(0 * age[1, ], seq(2, 300)))",
            "trace(V %*% matrix(seq(1, 1440), rows=4, cols=360))",
        ],
    );
}

#[test]
fn a_refusal_is_the_same_whatever_the_small_count() {
    let sites = two_sites("");
    let refusal = |count| sites.run(&format!("n = {count}\nprint(sum(age * (id <= n)))")).stderr;
    let [one, four] = [1, 4].map(refusal);
    assert!(one.contains("`min_rows`"), "{one}");
    assert_eq!(one.split_once("error").unwrap().1, four.split_once("error").unwrap().1);
}

#[test]
fn a_site_sets_its_threshold_and_can_keep_single_values() {
    let sites = two_sites("min_rows = 10\nsingle_values = false");
    sites.assert_answers(&["colSums(V[1:10, ])", "sum(rowMaxs(V) + max(age, 30))", "table(group, 1, 3, 1)"]);
    sites.assert_refuses("at least 10", &["colSums(V[1:9, ])"]);
    sites.assert_refuses(
        "`single_values`",
        &["max(age)", "colMins(V)", "rowMaxs(t(V))", "median(age)", "sum(cummax(age))", "unique(group)"],
    );
}

#[test]
fn sparse_data_is_counted_by_its_non_zero_cells() {
    // Of 20 columns, the last has no cell and the one before it four.
    let row = |row: usize| {
        let cell = |col: usize| {
            if (col < 18 && row % 18 == col) || (col == 18 && row.is_multiple_of(90)) { row + 1 } else { 0 }
        };
        (0..20).map(|col| cell(col).to_string()).collect::<Vec<_>>().join(",") + "\n"
    };
    let header = (0..20).map(|col| format!("x{col}")).collect::<Vec<_>>().join(",") + "\n";
    let sites =
        Sites::start(&[(0..360).map(row).fold(header, |text, row| text + &row)], "", "S = cbind(X[, 1:18], X[, 20])");
    sites.assert_answers(&["colSums(S)", "t(S) %*% S", "colMaxs(S)", "colMins(S)", "colVars(S)", "sum(X) + max(X)"]);
    sites.assert_refuses(
        "at least 5",
        &["colSums(X)", "t(X) %*% X", "colMaxs(X)", "colSums(S[1:72, ])", "sum(X[1:4, ])"],
    );
}

#[test]
fn sites_that_split_the_columns_keep_their_rows_too() {
    let scratch = Scratch::new();
    scratch.write("data/x.csv", people(1..=40).split_once('\n').unwrap().1);
    let workers = [(); 2].map(|()| Worker::start(&scratch.path("data"), &[]));
    let [a, b] = workers.each_ref().map(|worker| &worker.address);
    let binding = format!(
        "X = federated(addresses=list('{a}/x.csv', '{b}/x.csv'), ranges=list(list(0, 0), list(40, 5), list(0, 5), list(40, 10)))"
    );
    let run = |line: &str| scratch.run(&format!("{binding}\nprint({line})"), &["--insecure"]);
    let answered = "sum(X[, 1]) + ' ' + sum(colSums(X[1:5, 6:7])) + ' ' + max(X[, 6]) + ' ' + sum(X[, 1] * X[, 5] >= 0) + ' ' + sum(table(X[, 4], 1))";
    assert_eq!(run(answered).printed(), "820.0 220.0 40.0 40.0 40.0\n");
    for refused in
        ["sum(X[1:4, ])", "toString(colSums(X))", "toString(rowSums(X))", "sum(X[, 1] * X[, 7])", "as.scalar(X[3, 7])"]
    {
        run(refused).assert_fails(3, &["site "]);
    }
}
