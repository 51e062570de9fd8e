//! What a cohort answers, in how many round trips, and what it refuses.

use super::{MASKED, hospitals, masked, sites_with};
use crate::support::cohort::{Keys, MEMBERS};
use crate::support::site::{Site, run_at};
use crate::support::study::{patients, script, visits, with_prelude};
use crate::support::{Scratch, assert_close};

const STUDIES: [&str; 6] = ["logistic", "aggregates", "frames", "joins", "survival", "training"];

/// A study without the product, which is no sum.
fn study(name: &str) -> String {
    script(name).replace(r#" + " " + prod(1 + X[, 2] / 1e4)"#, "")
}

#[test]
fn studies_print_the_bits_that_they_do_with_no_masks() {
    let scratch = hospitals(&[900, 600, 1_100]);
    let extra = [
        "big = X[, 2] + 1e9; print(moment(big, 2) + ' ' + moment(big, 3) + ' ' + cov(big, big + X[, 1]))",
        "show('wide', t(X * 1e40) %*% (X %*% rand(rows=3, cols=20, seed=1)) + sum(X * 1e-300))",
        "print(sum(X / 0) + ' ' + sum(-X / 0) + ' ' + sum(X * 0 / 0) + ' ' + max(X * 0 / 0))",
        "print(sd(X[, 1] * 1e200) + ' ' + sd(X[, 1] * 1e-200) + ' ' + moment(exp(-8 * X[, 1]), X[, 3] * 1e-250, 4))",
        "show('by site', t(siteIndicator(X)) %*% X)",
        "show('joined rows', colSums(matrix(X, rows=nrow(X) / 2, cols=6)))",
    ];
    for script in STUDIES.map(study).into_iter().chain([with_prelude(&extra.join("\n"))]) {
        assert_eq!(masked(&scratch, &script).printed(), scratch.run(&script, &MASKED[..2]).printed(), "{script}");
    }
}

#[test]
fn sites_that_stream_give_the_same_bits() {
    let (keys, in_memory) = (Keys::new(), hospitals(&[2_100, 600, 700]));
    let sites = [(0, 2_100), (1, 600), (2, 700)].map(|(place, rows)| {
        let (folder, first_id) = (Scratch::new(), 1 + 10_000 * place);
        folder.write("patients.csv", patients(first_id, rows));
        folder.write("visits.csv", visits(first_id, rows, rows * 3 / 2));
        let tables =
            "data_sets.patients = {file = 'patients.csv', model_updates = true}\ndata_sets.visits.file = 'visits.csv'";
        Site::start(folder, &(keys.member(MEMBERS[place]) + tables), |worker| {
            worker.env("FEDRA_STREAM", if place == 1 { "never" } else { "always" });
        })
    });
    for script in STUDIES.map(study) {
        assert_eq!(run_at(&sites.each_ref(), &script, &[]).printed(), in_memory.run(&script, &MASKED[..2]).printed());
    }
    assert!(sites[0].worker.log().contains("streamed=true"));
}

#[test]
fn sites_with_no_rows_or_very_few_give_the_pooled_answer() {
    let scratch = hospitals(&[0, 700, 1, 2]);
    let extra = "old = D[X[, 1] > 60, ]; young = D[X[, 1] <= 60, ]; A = rbind(old, young, D)
        show('stacked', rbind(colMeans(A), colVars(A), colMaxs(A), t(A[, 5]) %*% A)); print(median(A[, 1]))
        A = A[A[, 5] == 1, ]; print(nrow(A) + ' ' + moment(A[, 2], 4))
        Z = matrix(0, nrow(old), 3); Z[, 1:2] = old[, 1:2]; Z[, 3] = 2; show('assigned', colSums(Z))
        print(sum(matrix(old, rows=2 * nrow(old), cols=3) ^ 2) + sum(old + matrix(1, nrow(old), 1) %*% t(seq(1, 6))))
        [A, B, a, b] = split(X=X, Y=y, cont=FALSE, seed=1); show('split', t(A) %*% a + t(B) %*% b)
        r = rand(rows=nrow(old), cols=1) < 0.5; print(sum(old[r, ]) + sum(old[!r, ]) + sum(rbind(X, matrix(1, 2, 3))))";
    for script in ["logistic", "aggregates", "frames", "joins"].map(study).into_iter().chain([with_prelude(extra)]) {
        assert_close(
            scratch.run(&script, &["--simulate", "pooled"]).printed(),
            masked(&scratch, &script).printed(),
            1e-9,
        );
    }
}

#[test]
fn what_goes_by_position_or_is_no_sum_is_refused_with_a_remedy() {
    let scratch = hospitals(&[40, 50, 160]);
    let by_condition = "choose rows by a condition";
    for (expression, remedy) in [
        ("sum(X[1:40, ])", by_condition),
        ("sum(cumsum(X))", by_condition),
        ("sum(rev(X) * X)", by_condition),
        ("sum(roll(X, 3) * X)", by_condition),
        ("prod(X[, 2])", "sum the logarithms"),
        ("sum(federated('patients', columns=list('age'), sites=list('s0', 's1')))", "use every site of the cohort"),
        ("sum(federated('patients', columns=list('age'), sites=list('s2')))", "siteIndicator"),
    ] {
        let ran = masked(&scratch, &with_prelude(&format!("print({expression})")));
        ran.assert_fails(3, &["`cohort`", remedy]);
        assert_eq!(ran.stdout, "");
    }
    for rows in ["X", "t(X)", "as.frame(D)"] {
        masked(&scratch, &with_prelude(&format!("print({rows})"))).assert_fails(3, &["a value for each of its rows"]);
    }
}

/// Forty features, so that the Gram matrix is too large to be gated from the start. The last is rare at each site if
/// `rare` says so.
fn features(rare: bool) -> Scratch {
    let cell = |site: usize, row: usize, col: usize| match col {
        39 if rare => f64::from(row < 2),
        _ => ((site * 977 + row * 41 + col) as f64).powi(2).sin(),
    };
    let line = |site, row| Vec::from_iter((0..40).map(|col| cell(site, row, col).to_string())).join(",") + "\n";
    let header = Vec::from_iter((0..40).map(|col| format!("x{col}"))).join(",");
    sites_with(&header, &[0, 1, 2].map(|site| (0..200).map(|row| line(site, row)).collect()))
}

const NEWTON: &str = "X = federated('d'); y = X[, 1] + X[, 2] * X[, 3] > X[, 4] * X[, 5] * 9; b = matrix(0, 40, 1)
    for (i in 1:6) {
      p = 1 / (1 + exp(-X %*% b))
      b = b + solve(t(X) %*% (X * (p * (1 - p))) + diag(matrix(1, 40, 1)), t(X) %*% (y - p) - b)
    }
    print(sum(b))";

#[test]
fn a_newton_step_is_one_round_trip_and_small_cells_cost_one_more_in_all() {
    let trips = |scratch: &Scratch, flags: &[&str]| {
        let (_, stats) = scratch.run_with_stats(NEWTON, flags);
        [&stats["rounds"], &stats["opening_rounds"]].map(|count| count.as_u64().unwrap())
    };
    let common = features(false);
    assert_eq!([trips(&common, &MASKED[..2]), trips(&common, &MASKED)], [[6, 1]; 2]);
    assert_eq!(trips(&features(true), &MASKED), [7, 1]);
}

#[test]
fn a_gram_matrix_takes_at_most_five_times_the_bytes() {
    let scratch = features(false);
    let [plain, masked] = [&MASKED[..2], &MASKED].map(|flags| {
        let [with_gram, without] = ["sum(abs(t(X) %*% X))", "nrow(X)"].map(|result| {
            let (_, stats) = scratch.run_with_stats(&format!("X = federated('d'); print({result})"), flags);
            stats["sites"][1]["bytes_from"].as_u64().unwrap()
        });
        with_gram - without
    });
    assert!(plain < masked && masked <= 5 * plain, "{masked} bytes for {plain}");
}

#[test]
fn no_member_sits_out_a_round_of_training() {
    let scratch = hospitals(&[130, 45, 300]);
    let training = |options: &str| script("training").replace(r#"batchsize=500, freq="EPOCH""#, options);
    for options in ["batchsize=50, freq='BATCH'", "batchsize=20, freq='NBATCHES', nbatches=4, modelAvg=TRUE"] {
        let (ran, cycled) =
            (masked(&scratch, &training(options)), format!("{options}, runtime_balancing='CYCLE_ROUNDS'"));
        assert!(ran.stderr.contains("no site of a cohort sits out a round"), "{}", ran.stderr);
        assert_eq!(ran.printed(), scratch.run(&training(&cycled), &MASKED[..2]).printed());
        assert_ne!(ran.printed(), scratch.run(&training(options), &MASKED[..2]).printed());
        assert!(!masked(&scratch, &training(&cycled)).stderr.contains("warning"));
    }
}

#[test]
fn members_with_very_few_rows_train_too_if_all_have_enough() {
    let (script, with_empty) = (script("training"), hospitals(&[60, 0, 40]));
    assert_eq!(masked(&with_empty, &script).printed(), with_empty.run(&script, &MASKED[..2]).printed());
    // Each site has one batch, so a round is a step on the pooled rows.
    let (few, script) = (hospitals(&[2, 2, 4]), script.replace("X / colMeans(X)", "X / 100"));
    assert_close(few.run(&script, &["--simulate", "pooled"]).printed(), masked(&few, &script).printed(), 1e-12);
    masked(&hospitals(&[2, 1, 1]), &script).assert_fails(3, &["the cohort refuses"]);
}
