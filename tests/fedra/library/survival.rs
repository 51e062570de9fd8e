//! Survival curves and tests where times do not lie neatly on a grid.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Trial;
use crate::support::{Scratch, assert_close};

const COLUMNS: &str = "months = D[, 'months']; died = D[, 'died']; stage = D[, 'stage']; x = D[, 'bmi']\n";

#[test]
fn the_log_rank_test_holds_its_level_under_unequal_dropout() {
    const TRIALS: usize = 1000;
    const PATIENTS_AT_A_SITE: usize = 60;
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(1));
    let mut waiting_time = |mean: f64| -mean * (1.0 - random.random::<f64>()).ln();
    // Both arms have their site's hazard, and one drops out ten times as fast as the other.
    for (site, mean_life) in [("a", 8.0), ("b", 14.0)] {
        let mut rows = String::from("months,died,arm\n");
        for arm in (0..TRIALS * PATIENTS_AT_A_SITE).map(|patient| patient % 2) {
            let (death, last_seen) = (waiting_time(mean_life), waiting_time([80.0, 8.0][arm]).min(36.0));
            writeln!(rows, "{:.1},{},{arm}", death.min(last_seen), u8::from(death <= last_seen)).unwrap();
        }
        scratch.write(&format!("sites/{site}/trials.csv"), rows);
    }
    let script = format!(
        "D = federated('trials'); n = {PATIENTS_AT_A_SITE}; positives = 0
         for (i in 1:{TRIALS}) {{
           T = rbind(D[(i - 1) * n + 1:i * n, ], D[({TRIALS} + i - 1) * n + 1:({TRIALS} + i) * n, ])
           [statistic, p] = logRankTest(T[, 1], T[, 2], T[, 3], seq(12, 36, 12), verbose=FALSE)
           if (p < 0.05) positives += 1
         }}
         print(positives)"
    );
    let positives: usize = scratch.run(&script, &["--simulate", "sites"]).printed().trim().parse().unwrap();
    println!("{positives} false positives in {TRIALS} trials");
    assert!((35..=65).contains(&positives), "{positives} false positives");
}

#[test]
fn a_group_that_leaves_before_the_first_event_is_not_compared() {
    let script = "third = stage == 3
        [all, p, df] = logRankTest(months * (!third), died * (!third), stage, verbose=FALSE)
        T = removeEmpty(target=cbind(months, died, stage), margin='rows', select=!third)
        print(df + ' ' + (abs(all - logRankTest(T[, 1], T[, 2], T[, 3], verbose=FALSE)) < 1e-9))";
    assert_eq!(Trial::new().guarded(&format!("{COLUMNS}{script}")).printed(), "1 TRUE\n");
}

#[test]
fn the_log_rank_test_is_within_sites_unless_they_can_count_every_event() {
    let trial = Trial::new();
    let test = |grid: &str| format!("{COLUMNS}logRankTest(months, died, 10 * stage{grid})");
    // By statsmodels' `survdiff`, with the hospitals as strata and with none.
    let within_sites = "Log-rank test of 3 groups, stratified by 3 sites: 26.2337 on 2 degrees of freedom";
    let pooled = "Log-rank test of 3 groups: 25.7520 on 2 degrees of freedom";
    for (grid, reason) in [
        ("", ""),
        (", seq(12, 36, 12)", "some events lie off the grid"),
        (", seq(1, 12)", "some events lie off the grid"),
        (", seq(1, 36)", "too few rows to release"),
    ] {
        let ran = trial.guarded(&test(grid));
        assert!(ran.printed().starts_with(within_sites), "{ran:?}");
        assert!(ran.stderr.contains(reason) && ran.stderr.contains("warning") != reason.is_empty(), "{ran:?}");
        let ran = trial.pooled(&test(grid));
        assert!(ran.printed().starts_with(pooled) && ran.stderr.is_empty(), "{ran:?}");
    }
    // Censored rows may lie anywhere.
    let on_grid = format!(
        "{COLUMNS}logRankTest(ifelse(died, ceil(months / 12) * 12, months), died, D[, 'treated'], seq(12, 36, 12))"
    );
    assert_eq!(trial.guarded(&on_grid).printed(), trial.pooled(&on_grid).printed());

    let ran = trial.guarded(&format!("{COLUMNS}logRankTest(months, died, D[, 'hospital'])"));
    ran.assert_fails(1, &["the groups cannot be compared", "at the same site"]);
}

#[test]
fn a_curve_bounds_its_own_bias_and_refuses_one_above_its_error() {
    let trial = Trial::new();
    let script = format!(
        "{COLUMNS}exact = kaplanMeier(months, died, seq(1, 36), subset=stage == 1, verbose=FALSE)
         exact = rbind(exact[12, ], exact[24, ], exact[36, ])
         [curve, bias] = kaplanMeier(months, died, seq(12, 36, 12), subset=stage == 1)
         gap = abs(curve[, 'survival'] - exact[, 'survival'])
         print(min(gap > 0 & gap < bias) + ' ' + max(abs(curve[, 'at risk'] - exact[, 'at risk'])))"
    );
    let ran = trial.pooled(&script);
    assert!(ran.printed().contains("max.bias") && ran.printed().ends_with("\n1.0 0.0\n"), "{ran:?}");
    assert_eq!(ran.stderr.matches("the curve is approximate from time 12 on").count(), 1, "{ran:?}");

    let ran = trial.guarded(&format!("{COLUMNS}kaplanMeier(months, died, as.matrix(36))"));
    ran.assert_fails(1, &["the grid is too coarse", "at time 36"]);
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_curve_is_exact_where_the_order_is_known_and_ends_with_follow_up() {
    // Two rows are censored before the event at 2, and two events come before the row that is censored at 4.
    let script = "time = matrix('0.5 1.5 2 2.5 3.5 4 4.5 5', 8, 1); event = matrix('0 0 1 1 1 0 1 0', 8, 1)
                  curve = kaplanMeier(time, event, seq(2, 8, 2)); print(t(curve[, 'survival']))";
    let ran = Scratch::new().run(script, &[]);
    let wanted = "time  at risk  events  survival  std.error   lower   upper
                     2        6       1    0.8333     0.1521  0.2731  0.9747
                     4        3       2    0.5000     0.2041  0.1109  0.8037
                  Follow-up ends before time 6.
                  0.833 0.500 NaN NaN";
    assert_eq!(Vec::from_iter(ran.printed().split_whitespace()), Vec::from_iter(wanted.split_whitespace()));
    assert_eq!(ran.stderr, "");
}

#[test]
fn times_that_differ_by_rounding_error_are_equal_and_no_others() {
    let trial = Trial::new();
    // `time` and `years` hold whole numbers from 0, which each of these formulas puts on another scale.
    let study = |scaled: &str| {
        let of = |time: &str, entry: &str| scaled.replace("TIME", time).replace("ENTRY", entry);
        let (time, years) = (of("(months - 1)", "x"), of("floor((months - 1) / 12)", "x"));
        let grid = of("seq(0, 2)", "0");
        format!(
            "{COLUMNS}print(toString(coxBySite(x, {time}, died, verbose=FALSE), decimal=8))
             logRankTest({time}, died, stage)
             logRankTest({years}, died, D[, 'treated'], {grid})
             curve = kaplanMeier({years}, died, {grid}, verbose=FALSE); print(toString(curve[, 2:7], decimal=8))"
        )
    };
    let plain = trial.guarded(&study("TIME"));
    for scaled in [
        "abs(ENTRY + TIME / 10 - ENTRY * 0.7 - ENTRY * 0.3)",
        "(2000 + ENTRY + TIME / 365.25) - (2000 + ENTRY)",
        "TIME * 1e-12",
        "TIME / 10 + 1.7e9",
    ] {
        let ran = trial.guarded(&study(scaled));
        assert_close(plain.printed(), ran.printed(), 1e-7);
        assert!(!ran.stderr.contains("warning"), "{scaled}: {}", ran.stderr);
    }
}

#[test]
fn a_far_value_takes_no_digits_from_a_partial_likelihood() {
    // A row that is censored with no hazard, or that fails first with all of it, leaves the likelihood as it is.
    for (far, time, event) in [("-2000", 20, 0), ("-1e12", 40, 0), ("2000", 0, 1), ("1e12", 0, 1)] {
        let script = format!(
            "{COLUMNS}A = cbind(x, months, died); B = rbind(A, matrix('{far} {time} {event}', 1, 3))
             print(toString(coxLikelihood(A[, 1], A[, 1] / 2, A[, 2], A[, 3], 0 * A[, 1]), decimal=6))
             print('|')
             print(toString(coxLikelihood(B[, 1], B[, 1] / 2, B[, 2], B[, 3], 0 * B[, 1]), decimal=6))"
        );
        let ran = Trial::new().pooled(&script);
        let (without, with) = ran.printed().split_once("|\n").unwrap();
        assert!(!without.contains("NaN"));
        assert_close(without, with, 1e-9);
    }
}
