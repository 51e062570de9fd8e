//! What a site on Spark answers, refuses and flags.

use std::collections::BTreeSet;

use crate::server::Spark;
use crate::support::cohort::Keys;
use crate::support::site::{Site, eventually, run_at};
use crate::support::study::script;
use crate::{files_at_work, in_memory, lines_of, on_spark, patients_on, tables, with_wrapper};

#[test]
fn studies_print_the_same_bits_and_leave_only_the_tables() {
    let Some(spark) = Spark::shared() else { return };
    let policy = "model_updates = true";
    let (memory, on_spark) = (in_memory(1, 9_473, policy), on_spark(spark, 1, 9_473, policy, "tasks = 3"));
    let other = in_memory(20_001, 700, policy);
    on_spark.run(&script("training")).printed();
    let with_one_table = eventually("the job's files go", || {
        Some(files_at_work(&on_spark))
            .filter(|files| files.iter().filter(|it| !it.contains("rows.parquet")).count() == 3)
    });
    for study in ["logistic", "aggregates", "moves", "survival", "training", "frames", "joins"] {
        if study == "frames" {
            eventually("the jobs' files go", || (files_at_work(&on_spark) == with_one_table).then_some(()));
        }
        let [expected, found] = [&memory, &on_spark].map(|site| run_at(&[site, &other], &script(study), &[]));
        assert_eq!(found.printed(), expected.printed(), "{study}\n{}", on_spark.worker.log());
    }
    let plan = run_at(&[&on_spark], &script("training"), &["--explain"]).stderr;
    assert!(plan.contains("north holds it on Spark") && plan.contains(", on Spark at north"), "{plan}");
}

#[test]
fn n_ary_ops_moments_and_a_sparse_reshape_are_one_job_each() {
    let Some(spark) = Spark::shared() else { return };
    let (memory, site) =
        (in_memory(1, 3_000, ""), with_wrapper(spark, 3_000, r#"echo "$2" >>passes; exec $fedra "$@""#));
    let open = "X = federated('patients', columns=list('age', 'dose', 'weight'))\n";
    for (expression, jobs) in [
        (
            "sum(cbind(X, X * 2, X[, 1]) ^ 2) + sum(min(X, 3, X / 2, 40)) + sum(max(1, X, X * X)) + sum(X + 1 + X + 2)",
            1,
        ),
        ("sum(rbind(X, X, X) ^ 2)", 1),
        ("moment(X[, 1], 3) + moment(X[, 1], X[, 3], 4)", 1),
        // The first job finds that the rows are sparse, and counts their entries.
        ("sum(matrix(table(seq(1, 3000), round(X[, 1]), 3000, 100), rows=1500, cols=200) %*% seq(1, 200))", 2),
    ] {
        let (script, before) =
            (format!("{open}print({expression})"), BTreeSet::from_iter(lines_of(&site, "passes")).len());
        assert_eq!(site.run(&script).printed(), memory.run(&script).printed());
        assert_eq!(BTreeSet::from_iter(lines_of(&site, "passes")).len() - before, jobs, "{expression}");
    }
}

/// The three rows with `rare` lie in three chunks, so no task sees enough to decide.
#[test]
fn the_same_results_are_refused_withheld_and_flagged() {
    let Some(spark) = Spark::shared() else { return };
    let open = "P = federated('patients', columns=list('age', 'rare', 'ward', 'weight')); rare = P[, 'rare']\n";
    // With people, two of the rare rows may be one person's, so the worker counts them itself.
    for (policy, has_enough) in [("", false), ("min_rows = 3", true), ("min_rows = 3\nperson = 'admitted'", false)] {
        let sites = [in_memory(1, 1_891, policy), on_spark(spark, 1, 1_891, policy, "")];
        for (statement, passes) in [
            ("print(sum(rare))", has_enough),
            ("print(toString(t(P) %*% P))", has_enough),
            ("print(nrow(P[rare == 1, ]))", has_enough),
            ("print(toString(unique(rare)))", has_enough),
            ("print(toString(P[1:20, ]))", false),
            ("print(toString(withheld(colSums(P))))", true),
            (
                "Q = P[P[, 'age'] > 30, ]; print(sum(Q[, 'age'] * (1 - Q[, 'rare'])) + sum(Q[, 'age']) + max(Q[, 'age']))",
                true,
            ),
            (
                "print(sum(P[, 'weight'] + 1e9 * rare * (cumsum(P[, 'age']) > 9e4)) + sum(P[, 'age'] > 89.95 | rare < 2))",
                true,
            ),
        ] {
            let [expected, found] = sites.each_ref().map(|site| site.run(&format!("{open}{statement}")));
            assert_eq!(expected.status, Some(if passes { 0 } else { 3 }), "{policy}: {statement}: {expected:?}");
            assert_eq!((found.status, found.stdout, found.stderr), (expected.status, expected.stdout, expected.stderr));
        }
        assert!(sites[0].flags().len() >= 2, "{:?}", sites[0].flags());
        assert_eq!(sites[1].flags(), sites[0].flags(), "{policy}");
    }
}

#[test]
fn an_error_in_a_task_is_the_script_s_and_no_text_of_its_reaches_spark() {
    let Some(spark) = Spark::shared() else { return };
    let (memory, site) =
        (in_memory(1, 2_000, ""), with_wrapper(spark, 2_000, r#"echo "$@" >>calls; exec $fedra "$@""#));
    let bad_label = "A = federated('patients', columns=list('age')); print(sum(table(A - 20.9, 1, 100, 1)))";
    let [expected, found] = [&memory, &site].map(|site| site.run(bad_label));
    expected.assert_fails(1, &["a label is less than 1"]);
    assert_eq!((found.status, found.stderr), (expected.status, expected.stderr));

    site.run("print(sum(federated('patients', columns=list('age`; touch pwned'))))").assert_fails(1, &["no column"]);
    let is_plain = |call: &String| call.strip_prefix("spark-task /").is_some_and(|it| !it.contains([' ', '`', ';']));
    assert!(!lines_of(&site, "calls").is_empty() && lines_of(&site, "calls").iter().all(is_plain));
    assert!(!std::fs::read_to_string(spark.folder.join("log")).unwrap().contains("pwned"));
}

/// Whoever can read the work folder has a right only to the data that is on the cluster.
#[test]
fn rows_of_other_data_sets_stay_off_the_cluster() {
    let Some(spark) = Spark::shared() else { return };
    let site = with_wrapper(spark, 3_000, r#"grep -rl 'local.r@' work >>seen; echo >>passes; exec $fedra "$@""#);
    let memory = in_memory(1, 3_000, "");
    for site in [&site, &memory] {
        site.folder.write(
            "local.csv",
            String::from("mark\n") + &format!("{}\n", f64::from_le_bytes(*b"local.r@")).repeat(3_000),
        );
        let settings = lines_of(site, "site.toml")[1..].join("\n");
        site.reload(&format!("{settings}\n[data_sets.local]\nfile = 'local.csv'"));
        eventually("the reload", || site.worker.log().contains("reloaded").then_some(()));
    }
    // The passes over `X` alone have the tasks look into the folder, while the job keeps what it made from both.
    let script = "X = federated('patients', columns=list('age', 'dose')); L = federated('local')
        print(sum(X) + sum(L)); print(sum(t(X) %*% L))
        both = cbind(exp(X / 100), sqrt(L * L)); stacked = rbind(X[, 1], L); running = cummax(rbind(X[, 2], L))
        if (sum(both) + sum(stacked) + median(running) > 0) { if (sum(X * 2) > 0) print(1) }
        print(median(both[, 1])); print(sum(stacked) + sum(running))";
    assert_eq!(site.run(script).printed(), memory.run(script).printed());
    assert!(!lines_of(&site, "passes").is_empty());
    assert_eq!(lines_of(&site, "seen"), [""; 0]);
}

/// The partial results of all 40 chunks together would take 51 MB.
#[test]
fn partial_results_merge_one_by_one() {
    let Some(spark) = Spark::shared() else { return };
    let folder = tables(1, 10_000);
    let settings = patients_on(spark, &folder, "", "");
    let small = Site::start(folder, &settings, |worker| {
        worker.args(["--memory", "24MB"]);
    });
    let script = "W = federated('patients', columns=list('age')) %*% t(seq(1, 400)); print(sum(t(W) %*% W))";
    assert_eq!(small.run(script).printed(), in_memory(1, 10_000, "").run(script).printed());
}

#[test]
fn a_member_of_a_cohort_gives_the_bits_of_sites_with_no_masks() {
    let Some(spark) = Spark::shared() else { return };
    let (policy, first_id, rows) = ("model_updates = true", |place| 1 + 10_000 * place, [4_500, 600, 700]);
    let plain = [0, 1, 2].map(|place| in_memory(first_id(place), rows[place], policy));
    let cohort = Keys::new().start(|place| {
        let folder = tables(first_id(place), rows[place]);
        let in_file = format!("[data_sets.patients]\nfile = 'patients.csv'\n{policy}");
        let settings = if place == 0 { patients_on(spark, &folder, policy, "tasks = 3") } else { in_file };
        (folder, settings)
    });
    let moments = "print(moment(X[, 1], 3) + ' ' + cov(X[, 1], X[, 2]) + ' ' + max(X))";
    for script in [script("logistic") + moments, script("training")] {
        assert_eq!(
            run_at(&cohort.each_ref(), &script, &[]).printed(),
            run_at(&plain.each_ref(), &script, &[]).printed()
        );
    }
    // Three people at each site, and at the first in three chunks.
    let rare = "P = federated('patients', columns=list('rare', 'id')); print(sum(P[, 1] * (P[, 2] < $below)))";
    assert_eq!(run_at(&cohort.each_ref(), rare, &["-nvargs", "below=10400"]).printed(), "5.0\n");
    run_at(&cohort.each_ref(), rare, &["-nvargs", "below=10002"]).assert_fails(3, &["the cohort refuses"]);
}
