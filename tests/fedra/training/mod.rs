//! `paramserv` and the `nn` library.

mod faults;
mod layers;
mod rounds;

use crate::support::{Ran, Scratch};

/// In batches of 10 these end with 3 rows, which is too few, with none, and with 7.
const SITE_ROWS: [usize; 3] = [43, 30, 27];

/// Softmax regression, with its data as `X` and `Y` at the sites and as `PX` and `PY` pooled. The model has Adam's
/// moments and step counter, which `descend` passes through.
const PRELUDE: &str = r#"
source("nn/layers/softmax.dml") as softmax
source("nn/layers/dropout.dml") as dropout
source("nn/optim/adam.dml") as adam
slopes = function(List[Unknown] model, Matrix[Double] features, Matrix[Double] labels) return (List[Unknown] g) {
  g = list(t(features) %*% (softmax::forward(features %*% as.matrix(model["W"])) - labels) / nrow(features))
}
descend = function(List[Unknown] model, List[Unknown] gradients, List[Unknown] hyperparams) return (List[Unknown] model) {
  model["W"] = as.matrix(model["W"]) - as.scalar(hyperparams["rate"]) * as.matrix(gradients[1])
}
adapt = function(List[Unknown] model, List[Unknown] gradients, List[Unknown] hyperparams) return (List[Unknown] model) {
  t = as.integer(as.scalar(model["t"]))
  [W, m, v] = adam::update(as.matrix(model["W"]), as.matrix(gradients[1]), as.scalar(hyperparams["rate"]),
                           0.9, 0.99, 1e-8, t, as.matrix(model["m"]), as.matrix(model["v"]))
  model = list(W=W, m=m, v=v, t=t + 1)
}
D = federated("d"); X = D[, 1:4]; Y = D[, 5:7]
P = read("pooled.csv", format="csv"); PX = P[, 1:4]; PY = P[, 5:7]
W = rand(rows=4, cols=3, seed=1); [m, v] = adam::init(W)
start = list(W=W, m=m, v=v, t=0)
h = list(rate=0.1)
"#;

fn sites() -> Scratch {
    let (scratch, mut pooled) = (Scratch::new(), Vec::new());
    for (site, rows) in ["a", "b", "c"].into_iter().zip(SITE_ROWS) {
        let first = pooled.len();
        pooled.extend((first..first + rows).map(|row| {
            let features = (1..=4).map(|col| ((row * col * 7 + col) as f64).sin() + f64::from(row % 3 == col % 3));
            let cells = features.chain((0..3).map(|class| f64::from(row % 3 == class)));
            cells.map(|cell| cell.to_string()).collect::<Vec<_>>().join(",") + "\n"
        }));
        scratch.write(&format!("sites/{site}/d.csv"), "a,b,c,d,x,y,z\n".to_owned() + &pooled[first..].concat());
    }
    scratch.write("pooled.csv", pooled.concat());
    scratch
}

fn run(scratch: &Scratch, script: &str, flags: &[&str]) -> Ran {
    scratch.run(&format!("{PRELUDE}{script}"), &[&["--simulate", "sites"], flags].concat())
}

/// Asserts that there are this many lines, each a label and a number of at most `bound`.
#[track_caller]
fn assert_small(ran: &Ran, lines: usize, bound: f64) {
    assert_eq!(ran.printed().lines().count(), lines, "{}", ran.stdout);
    for line in ran.stdout.lines() {
        assert!(line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap() <= bound, "{line} in:\n{}", ran.stdout);
    }
}
