//! How long planning takes, and how the cost planner does against the two baselines over slow links.
//!
//!     cargo bench --bench planner [-- STEPS]
//!
//! The large table grows with the number of steps, 200 by default, so that it is always too large to fetch.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/fedra/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Instant;

use fedra_common::Result;
use fedra_common::op::{Binary, Over, Reduction, Unary};
use fedra_common::policy::Release;
use fedra_common::table::{Table, bytes, seconds};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::plan::{Planner, Speculation, Strategy};
use fedra_planner::{Range, SiteProfile};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::support::{Distant, Scratch};

const NODES: usize = 1000;
const MEMORY: usize = 1 << 32;
const MAX_PLANNING_SECONDS: f64 = 0.01;

const BYTES_PER_SECOND: f64 = 5e6;
const COLUMNS: usize = 50;
const MAX_RATIO: f64 = 1.1;

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, but without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let steps = std::env::args().skip(1).find_map(|argument| argument.parse().ok()).unwrap_or(200);
    if plans_quickly() & keeps_up_with_the_baselines(steps) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Element-wise ops and centrings over three sites that release rows, so that every node has a choice of places.
fn random_graph(graph: &mut Graph, seed: u64) -> Result<Vec<Tensor>> {
    let site = |name: &str| SiteProfile {
        name: name.into(),
        release: Release::Rows,
        member: None,
        latency: 0.05,
        bandwidth: 5e6,
    };
    graph.sites.extend(["a", "b", "c"].map(site));
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let rows = random.random_range(1000..100_000);
    let (id, map) = (graph.reserve()(0), (1..=3).map(|site| Range { site, rows }).collect());
    let mut values = vec![graph.source(id, map, 20, 1.0, Default::default(), (None, 0))?];
    while graph.pending().len() < NODES {
        let [a, b] = [(); 2].map(|()| values[random.random_range(values.len() / 2..values.len())].clone());
        values.push(match random.random_range(0..3) {
            0 => graph.map(Unary::Exp, &a)?,
            1 => graph.zip(Binary::Multiply, vec![a, b])?,
            _ => {
                let sums = graph.reduce(Reduction::Sum, Over::Rows, &[b])?;
                graph.zip(Binary::Subtract, vec![a, sums])?
            }
        });
    }
    Ok(values)
}

fn plans_quickly() -> bool {
    let time = |seed| {
        let mut graph = Graph::new(MEMORY);
        let _live = random_graph(&mut graph, seed).unwrap();
        let attempts = (0..5).map(|_| {
            let started = Instant::now();
            let batch = graph.batch([], Speculation::All);
            std::hint::black_box(Planner::new(Strategy::Cost, MEMORY).plan(batch, &graph.sites));
            started.elapsed().as_secs_f64()
        });
        attempts.fold(f64::INFINITY, f64::min)
    };
    let mut times: Vec<f64> = (0..11).map(time).collect();
    times.sort_by(f64::total_cmp);
    let [median, slowest, limit] = [times[5], times[10], MAX_PLANNING_SECONDS].map(seconds);
    println!("planning 11 graphs of {NODES} nodes: median {median}, slowest {slowest}, limit {limit}\n");
    times[10] < MAX_PLANNING_SECONDS
}

fn keeps_up_with_the_baselines(steps: usize) -> bool {
    // Fetching the large table takes as long as one and a half round trips for each step.
    let large = (1.5 * steps as f64 * 0.05 * BYTES_PER_SECOND) as usize / (8 * COLUMNS);
    let mut table = Table::new(["table at each site", "release", "cost", "federated", "local", "cost / better"]);
    let mut keeps_up = true;
    for (rows, release) in [(500, "rows"), (large, "rows"), (500, "aggregates")] {
        let [cost, federated, local] = race(rows, release, steps);
        let ratio = cost.0 / federated.0.min(local.0);
        keeps_up &= ratio <= MAX_RATIO;
        let times = [cost, federated, local].map(|(time, rounds)| format!("{} ({rounds})", seconds(time)));
        let case = [bytes((8 * rows * COLUMNS) as f64), release.into()];
        table.push(case.into_iter().chain(times).chain([format!("{ratio:.2}")]));
    }
    println!("time (rounds) of {steps} steps at two sites, 50 ms away at 5 MB/s; limit {MAX_RATIO}\n{table}");
    keeps_up
}

/// The seconds and rounds under each planner.
fn race(rows: usize, release: &str, steps: usize) -> [(f64, u64); 3] {
    let scratch = Scratch::new();
    for (site, seed) in [("north", 1), ("south", 2)] {
        std::fs::create_dir_all(scratch.path(&format!("sites/{site}"))).unwrap();
        let table = format!("rand(rows={rows}, cols={COLUMNS}, seed={seed})");
        scratch.run(&format!("write({table}, \"sites/{site}/data.parquet\", format=\"parquet\")"), &[]).printed();
    }
    let _sites = Distant::start(&scratch, release, BYTES_PER_SECOND, "");
    // So that no planner pays for the sites' reading their files.
    scratch.run("print(sum(federated(\"data\")))", &Distant::FLAGS).printed();

    let script = format!(
        "X = federated(\"data\")
        w = matrix(1, rows=ncol(X), cols=1)
        for (i in 1:{steps}) {{ w = w - t(X) %*% (X %*% w - 1) / length(X) }}
        print(sum(w))"
    );
    let mut first_answer = None;
    ["cost", "federated", "local"].map(|planner| {
        let run = || {
            let (ran, stats) =
                scratch.run_with_stats(&script, &[&Distant::FLAGS[..], &["--planner", planner]].concat());
            (ran.stdout, (stats["seconds"].as_f64().unwrap(), stats["rounds"].as_u64().unwrap()))
        };
        let (answer, first) = run();
        assert_eq!(first_answer.get_or_insert(answer.clone()), &answer);
        // Only short runs are noisy.
        let again = (0..if first.0 < 1.0 { 4 } else { 0 }).map(|_| run().1);
        again.fold(first, |best, next| if next.0 < best.0 { next } else { best })
    })
}
