//! Whether rows come to the coordinator, over links of 50 ms.

use serde_json::Value;

use super::{DATA, by_site, sites};
use crate::support::{Distant, Scratch};

const STEP: &str = "b = b - t(X) %*% (X %*% b - y) / 1e4";

fn run(scratch: &Scratch, script: &str, planner: &str) -> (String, Value) {
    let script = format!("{DATA}b = matrix(0, rows=5, cols=1)\n{script}\nprint(sum(b))");
    let (ran, stats) = scratch.run_with_stats(&script, &[&Distant::FLAGS[..], &["--planner", planner]].concat());
    (ran.stdout, stats)
}

#[test]
fn a_small_public_table_is_fetched_once() {
    let scratch = sites(2000, 6);
    let _sites = Distant::start(&scratch, "rows", 5e6, "bandwidth = \"5 MB/s\"");
    let script = format!("for (i in 1:200) {{{STEP}}}");
    let (printed, stats) = run(&scratch, &script, "cost");
    assert_eq!((stats["rounds"].as_u64(), by_site(&stats, "row_cells_fetched")), (Some(1), [12_000, 6000]));
    assert_eq!(printed, run(&scratch, &script, "local").0);

    // One use does not pay for it.
    assert_eq!(by_site(&run(&scratch, STEP, "cost").1, "row_cells_fetched"), [0, 0]);
}

#[test]
fn a_table_stays_where_the_link_is_narrow_or_the_sites_release_only_aggregates() {
    let (scratch, script) = (sites(2000, 6), format!("for (i in 1:10) {{{STEP}}}"));
    for (release, bandwidth) in [("rows", "1 kB/s"), ("aggregates", "5 MB/s")] {
        let _sites = Distant::start(&scratch, release, 5e6, &format!("bandwidth = {bandwidth:?}"));
        let (_, stats) = run(&scratch, &script, "cost");
        assert_eq!((stats["rounds"].as_u64(), by_site(&stats, "row_cells_fetched")), (Some(10), [0, 0]));
    }
}

#[test]
fn a_loop_of_unknown_length_fetches_once_it_has_paid_as_much_in_round_trips() {
    // North's 96 kB take 0.48 s, which is ten round trips, or fewer if this machine makes them longer.
    let scratch = sites(2000, 6);
    let _sites = Distant::start(&scratch, "rows", 5e6, "bandwidth = \"200 kB/s\"");
    let (_, stats) = run(&scratch, &format!("i = 0\nwhile (i < 50 & sum(b) < 1e9) {{{STEP}\ni = i + 1}}"), "cost");
    assert_eq!(by_site(&stats, "row_cells_fetched"), [12_000, 6000]);
    assert!((3..=12).contains(&stats["rounds"].as_u64().unwrap()), "{stats}");
}

#[test]
fn what_a_loop_carries_at_the_sites_is_fetched_with_the_table() {
    let scratch = sites(2000, 6);
    let _sites = Distant::start(&scratch, "rows", 5e6, "bandwidth = \"1 MB/s\"");
    let step = "g = t(X) %*% y / 1e4\ny = y - X %*% g\nb = b + g\ni = i + 1";
    let (_, stats) = run(&scratch, &format!("i = 0\nwhile (i < 50 & sum(b) < 1e9) {{{step}}}"), "cost");
    assert!(stats["rounds"].as_u64().unwrap() <= 6, "{stats}");
}
