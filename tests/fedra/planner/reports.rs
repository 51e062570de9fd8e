//! `--explain`, `--stats` and `--stats-json`.

use insta::assert_snapshot;

use super::{DATA, SIMULATED, by_site, sites};
use crate::support::{Scratch, Worker};

/// The plans, with each time as `T` and each gap between columns as a bar.
fn plans(stderr: &str) -> String {
    let lines = stderr.lines().skip_while(|line| !line.starts_with("plan 1:")).map(|line| {
        let cells: Vec<&str> = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        let mut words: Vec<String> = Vec::new();
        for word in cells.join(" | ").split(' ') {
            match word.trim_end_matches([',', ';']) {
                unit @ ("µs" | "ms" | "s") => *words.last_mut().unwrap() = word.replace(unit, "T"),
                _ => words.push(word.into()),
            }
        }
        words.join(" ").replace(", or T with one-time costs spread over the loop", "")
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn each_distinct_plan_is_explained_once() {
    let script = "b = matrix(1, rows=5, cols=1)
for (i in 1:300) {
  b = b - t(X) %*% (X %*% b - y) / 1e4
}
print(sum(b))";
    let ran = sites(100, 6).run(&format!("{DATA}{script}"), &[&SIMULATED[..], &["--explain"]].concat());
    assert_eq!(ran.printed().lines().count(), 1);
    assert_snapshot!(plans(&ran.stderr));
}

#[test]
fn a_split_by_columns_is_explained_as_the_script_sees_it() {
    let scratch = Scratch::new();
    scratch.write("left/x.csv", "1,2\n".repeat(20));
    scratch.write("right/x.csv", "3,4,5\n".repeat(20));
    let [left, right] = ["left", "right"].map(|site| Worker::start(&scratch.path(site), &["--release", "rows"]));
    let sites = format!("[sites.left]\naddress = {:?}\n[sites.right]\naddress = {:?}\n", left.address, right.address);
    scratch.write("federation.toml", sites);
    let script = format!(
        "X = federated(addresses=list(\"{}/x.csv\", \"{}/x.csv\"),
  ranges=list(list(0, 0), list(20, 2), list(0, 2), list(20, 5)))
Z = X - colMeans(X) + 1
print(sum(Z %*% seq(1, 5)))",
        left.address, right.address
    );
    let flags = ["--federation", "federation.toml", "--insecure", "--planner", "federated", "--explain"];
    let (ran, stats) = scratch.run_with_stats(&script, &flags);
    assert_eq!(ran.printed(), "300.0\n");
    assert_snapshot!(plans(&ran.stderr.replace(&left.address, "left").replace(&right.address, "right")));
    // Each site's share of the product has a number for every row.
    assert_eq!(by_site(&stats, "row_cells_fetched"), [20, 20]);
}

#[test]
fn a_run_says_when_rows_were_fetched_and_why() {
    let (scratch, script) = (sites(100, 6), format!("{DATA}print(toString(y))"));
    let flags = [&SIMULATED[..], &["--release", "rows", "--planner", "federated", "--explain", "--stats"]].concat();
    let (ran, stats) = scratch.run_with_stats(&script, &flags);
    for phrase in [
        "rows of line 4 come to the coordinator: their sites allow it, and an op needs them here",
        "rows fetched: those of script.dml:4, as their sites allow",
        "100 cells",
    ] {
        assert!(ran.stderr.contains(phrase), "no {phrase:?} in:\n{}", ran.stderr);
    }
    assert_eq!(stats["rows_fetched_at"], serde_json::json!(["script.dml:4"]));

    // Where they may not come, the op has no place to run.
    scratch.run(&script, &SIMULATED).assert_fails(3, &["script.dml:4:", "releases only aggregates"]);
}

#[test]
fn statistics_give_measurements_beside_estimates() {
    let script = format!("{DATA}print(sum(t(X) %*% X))");
    let (ran, stats) = sites(100, 6).run_with_stats(&script, &[&SIMULATED[..], &["--stats"]].concat());
    for phrase in ["round trips: 1, and 1 to open data", "rows fetched: none", "estimated at", "in transit", "north"] {
        assert!(ran.stderr.contains(phrase), "no {phrase:?} in:\n{}", ran.stderr);
    }
    assert_eq!([&stats["ops"]["Gram matrix"]["count"], &stats["rewrites"]["Gram matrix"]], [1, 1]);
    assert_eq!(by_site(&stats, "requests"), [2, 2]);
    assert!(by_site(&stats, "bytes_from").iter().all(|&bytes| bytes > 25 * 8));
    let times = [
        "/seconds",
        "/plans/planning_seconds",
        "/plans/seconds",
        "/plans/estimated_seconds",
        "/ops/Gram matrix/seconds",
        "/ops/Gram matrix/estimated_seconds",
        "/sites/0/busy_seconds",
        "/sites/1/transit_seconds",
    ];
    for time in times {
        assert!(stats.pointer(time).and_then(|seconds| seconds.as_f64()) > Some(0.0), "{time} in {stats}");
    }
}
