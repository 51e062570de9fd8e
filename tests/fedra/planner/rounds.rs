//! Round trips and bytes, at sites that release only aggregates.

use serde_json::Value;

use super::{DATA, SIMULATED, by_site, sites};
use crate::support::Scratch;

fn stats(scratch: &Scratch, script: &str) -> Value {
    scratch.run_with_stats(&format!("{DATA}{script}"), &SIMULATED).1
}

fn rounds(scratch: &Scratch, script: &str) -> u64 {
    stats(scratch, script)["rounds"].as_u64().unwrap()
}

/// Each step takes one round trip, in a `for` loop and in one that tests a result, and a hundred times the rows
/// take no more bytes.
#[track_caller]
fn assert_one_round_a_step(before: &str, step: &str, state: &str, other_rounds: u64) {
    let counted = |steps: u64| format!("{before}\nfor (i in 1:{steps}) {{{step}}}\nprint(sum({state}))");
    let (few, many) = (sites(100, 6), sites(10_000, 6));
    assert_eq!(rounds(&few, &counted(2)), 2 + other_rounds);
    let tested = format!("{before}\ni = 0\nwhile (i < 4 & sum({state}) != 12345) {{{step}\ni = i + 1}}");
    assert_eq!(rounds(&few, &tested), 4 + other_rounds);

    let [few, many] = [few, many].map(|scratch| stats(&scratch, &counted(4)));
    assert_eq!([&few["rounds"], &many["rounds"]], [4 + other_rounds; 2]);
    for field in ["bytes_to", "bytes_from"] {
        for (few, many) in by_site(&few, field).into_iter().zip(by_site(&many, field)) {
            // Replies carry their ops' times, whose digits vary. One number for each row would be 40 kB.
            assert!(few.abs_diff(many) < 200 && many < 4000, "{field}: {few} and {many}");
        }
    }
}

#[test]
fn a_step_of_conjugate_gradients_takes_one_round_trip() {
    let before = "r = t(X) %*% y\np = r\nb = matrix(0, rows=5, cols=1)\nrr = sum(r * r)";
    let step = "
        q = t(X) %*% (X %*% p) + 0.1 * p
        length = rr / sum(p * q)
        b = b + length * p
        r = r - length * q
        previous = rr
        rr = sum(r * r)
        p = r + (rr / previous) * p";
    assert_one_round_a_step(before, step, "b", 1);
}

#[test]
fn a_step_of_newtons_method_with_its_loss_and_accuracy_takes_one_round_trip() {
    let before = "
        loss = function(matrix[double] p, matrix[double] label) return (double total) {
          total = -sum(label * log(p) + (1 - label) * log(1 - p))
        }
        label = y > 0
        b = matrix(0, rows=5, cols=1)";
    let step = r#"
        p = 1 / (1 + exp(-(X %*% b)))
        print("loss " + loss(p, label))
        b = b + solve(t(X) %*% (X * (p * (1 - p))), t(X) %*% (label - p))
        print("accuracy " + mean((p > 0.5) == label))"#;
    assert_one_round_a_step(before, step, "b", 0);
}

#[test]
fn a_step_of_k_means_takes_one_round_trip() {
    let before = "C = rbind(matrix(0.3, rows=1, cols=5), matrix(\"-0.3 0.1 -0.2 0 0.1\", rows=1, cols=5))";
    let step = r#"
        distances = -2 * (X %*% t(C)) + t(rowSums(C ^ 2))
        P = distances <= rowMins(distances)
        C = (t(P) %*% X) / t(colSums(P))
        print("within " + (sum(X ^ 2) + sum(rowMins(distances))))"#;
    assert_one_round_a_step(before, step, "C", 0);
}

#[test]
fn independent_aggregates_share_a_round_trip() {
    let script = r#"
        spread = function(matrix[double] x) return (double width) {
          print("the mean is " + mean(x))
          width = max(x) - min(x)
        }
        total = sum(y)
        print(toString(colSds(X)))
        for (j in 1:5) { print(spread(X[, j]) + " " + cov(X[, j], y)) }
        if (total < 1e9) { print(total) }"#;
    assert_eq!(rounds(&sites(100, 6), script), 1);
}

#[test]
fn aggregates_that_wait_for_others_share_their_rounds_across_a_loop() {
    let scratch = sites(100, 6);
    let centred = "for (j in 1:5) { x = X[, j]\nprint(sum((x - mean(x)) ^ 2)) }";
    assert_eq!(rounds(&scratch, centred), 2);
    let unlike = "for (j in 1:5) { if (j == 1) { print(mean(X[, j])) } else { print(median(X[, j])) } }";
    assert_eq!(rounds(&scratch, unlike), 4);
    let nested = "for (j in 1:5) { m = 0\nfor (k in 1:3) { m = mean(abs(X[, j] - m)) }\nprint(m) }";
    assert_eq!(rounds(&scratch, nested), 3);
}

#[test]
fn quantiles_in_a_loop_over_many_columns_share_their_rounds() {
    let script =
        "for (j in 1:ncol(D)) { x = D[, j]\nprint(median(x) + \" \" + quantile(x, 0.1) + \" \" + quantile(x, 0.9)) }";
    let rounds = rounds(&sites(40, 150), script);
    assert!((4..=6).contains(&rounds), "{rounds}");
}

#[test]
fn a_long_loop_of_independent_steps_is_cut_into_few_rounds() {
    let script = "total = 0\nfor (i in 1:4000) { total = total + sum(y * i) }\nprint(total / sum(y))";
    let (ran, stats) = sites(20, 6).run_with_stats(&format!("{DATA}{script}"), &SIMULATED);
    assert!((ran.printed().trim().parse::<f64>().unwrap() / 8_002_000.0 - 1.0).abs() < 1e-9);
    assert!((2..100).contains(&stats["rounds"].as_u64().unwrap()), "{stats}");
}

#[test]
fn a_broadcast_is_sent_once() {
    // The same 40 kB in each of six rounds: first under one name, then as equal matrices that are made anew.
    let make = "W = matrix(sin(seq(1, 5000)), rows=5, cols=1000)";
    let step = "s = sum((X %*% W - s) ^ 2) / 1e9";
    for script in [format!("{make}\nfor (i in 1:6) {{{step}}}"), format!("for (i in 1:6) {{{make}\n{step}}}")] {
        let stats = stats(&sites(20, 6), &format!("s = 0\n{script}\nprint(s)"));
        assert_eq!(stats["rounds"], 6);
        assert!(by_site(&stats, "bytes_to").iter().all(|bytes| (40_000..45_000).contains(bytes)), "{stats}");
    }
}

#[test]
fn an_aggregate_that_no_step_changes_is_asked_for_once() {
    let script = "b = matrix(0, rows=5, cols=1)
        for (i in 1:20) { b = b - ((t(X) %*% X) %*% b - t(X) %*% y) / 1000\nif (sum(b) > 1e9) { stop(\"diverged\") } }";
    let stats = stats(&sites(100, 6), script);
    assert_eq!([&stats["rounds"], &stats["rewrites"]["value reused through its lineage"]], [1, 2 * 19]);
}
