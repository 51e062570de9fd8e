//! The same data and split give the same bits, whatever the threads, the delays and the plan.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Ran, Relay, Scratch, Worker};

/// Enough blocks of rows for several threads to share.
const ROWS: [usize; 3] = [20_000, 300, 9_000];
const COLS: usize = 6;

const STUDY: &str = r#"
x = X[, 1]
w = abs(X[, 2])
print(sum(X) + " " + sum(exp(X / 1000)) + " " + moment(x, w, 3) + " " + cov(x, w) + " " + sum(cumsum(x)))
print(toString(rbind(colMeans(X), colVars(X), t(X) %*% (X * w)), decimal=30))
print(toString(table(1 + (x > 0), 1 + (w > 1), x, 2, 2), decimal=30))
v = matrix(1, rows=ncol(X), cols=1)
for (step in 1:3) {
  v = t(X) %*% tanh(X %*% v)
  v = v / sqrt(sum(v ^ 2))
}
print(toString(v, decimal=30))
"#;

#[test]
fn twenty_runs_print_the_same_bits() {
    let (scratch, mut rng) = (Scratch::new(), ChaCha8Rng::seed_from_u64(1));
    for (site, rows) in ROWS.into_iter().enumerate() {
        // Sizes differ widely, so that any change in the order of a sum shows.
        let mut cell = || rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-3..4));
        let lines = (0..rows).map(|_| [(); COLS].map(|()| cell().to_string()).join(",") + "\n");
        scratch.write(&format!("{site}/x.csv"), lines.collect::<String>());
    }

    let mut outputs = Vec::new();
    for threads in [1, 2, 3, 8] {
        let workers = [0, 1, 2].map(|site: usize| {
            let mut command = Worker::command(&scratch.path(&site.to_string()));
            Worker::spawn(command.args(["--release", "rows"]).env("RAYON_NUM_THREADS", threads.to_string()))
        });
        for planner in ["cost", "federated", "cost", "local", "federated"] {
            let (mut addresses, mut ranges, mut top) = (Vec::new(), Vec::new(), 0);
            for (worker, rows) in workers.iter().zip(ROWS) {
                let relay = Relay::start(&worker.address, Duration::from_millis(rng.random_range(0..12)), 1e9);
                addresses.push(format!("\"{}/x.csv\"", relay.address));
                ranges.push(format!("list({top}, 0), list({}, {COLS})", top + rows));
                top += rows;
            }
            let (addresses, ranges) = (addresses.join(", "), ranges.join(", "));
            let mut command =
                scratch.command(&format!("X = federated(addresses=list({addresses}), ranges=list({ranges})){STUDY}"));
            command.args(["--insecure", "--planner", planner]).env("RAYON_NUM_THREADS", (9 - threads).to_string());
            outputs.push(Ran::of(&mut command).printed().to_owned());
            assert_eq!(outputs.last(), outputs.first(), "{threads} threads, {planner} planner");
        }
    }
    assert_eq!((outputs.len(), outputs[0].lines().count()), (20, 20));
}
