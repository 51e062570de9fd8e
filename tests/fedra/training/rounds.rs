//! What `paramserv` computes, against the same method written out as loops over the pooled rows.

use super::{PRELUDE, assert_small, run, sites};

/// `gap` is infinite for a model that has not moved, so that it cannot be small by accident.
const BY_HAND: &str = r#"
gap = function(List[Unknown] a, List[Unknown] b) return (Double d) {
  d = ifelse(sum(abs(as.matrix(a["W"]) - rand(rows=4, cols=3, seed=1))) > 0.1, 0, 1 / 0)
  for (i in 1:4) d += sum(abs(as.matrix(a[i]) - as.matrix(b[i])))
}
step = function(String agg, List[Unknown] model, Matrix[Double] g) return (List[Unknown] model) {
  if (agg == "adapt") model = adapt(model, list(g), list(rate=0.1)) else model = descend(model, list(g), list(rate=0.1))
}
# A row of `ends` has a worker's first row less one, and then the last row of each of its batches.
byHand = function(List[Unknown] model, Matrix[Double] X, Matrix[Double] Y, Matrix[Double] ends, String agg,
                  Integer epochs, Integer per, Boolean averages, Boolean weighs = TRUE) return (List[Unknown] model) {
  for (epoch in 1:epochs) for (first in seq(1, ncol(ends) - 1, per)) {
    total = 0; sums = matrix(0, 4, 3); means = list(W=sums, m=sums, v=sums, t=0)
    for (worker in 1:nrow(ends)) {
      own = model; rows = 0; accrued = matrix(0, 4, 3)
      for (batch in first:min(first + per - 1, ncol(ends) - 1)) {
        from = as.scalar(ends[worker, batch]) + 1; to = as.scalar(ends[worker, batch + 1])
        if (to > 0) {
          g = as.matrix(slopes(own, X[from:to, ], Y[from:to, ]))
          own = step(agg, own, g); accrued += g; rows += to - from + 1
        }
      }
      weight = ifelse(weighs, rows, rows > 0); total += weight; sums += weight * accrued
      for (i in 1:4) means[i] = as.matrix(means[i]) + weight * as.matrix(own[i])
    }
    if (averages) for (i in 1:4) model[i] = as.matrix(means[i]) / total
    else model = step(agg, model, sums / total)
  }
}
"#;

#[test]
fn one_full_batch_is_pooled_gradient_descent() {
    let mut script = BY_HAND.to_owned();
    for agg in ["descend", "adapt"] {
        script += &format!("want = start; for (i in 1:5) want = {agg}(want, slopes(want, PX, PY), h)\n");
        // Adam is not linear in the gradient, so the mean of the sites' steps is not the pooled step.
        let averaged = (agg == "descend").then_some("features=X, labels=Y, modelAvg=TRUE");
        let others = [
            "features=X, labels=Y",
            "features=X, labels=Y, freq='BATCH', utype='BSP', mode='LOCAL', checkpointing='NONE', k=7",
            "features=PX, labels=PY",
            "features=PX, labels=PY, k=3, weighting='true'",
        ];
        for options in others.into_iter().chain(averaged) {
            script += &format!(
                "print(\"{agg}, {options}: \" + gap(want, paramserv(model=start, upd='slopes', agg='{agg}', epochs=5,
                    batchsize=100, hyperparams=h, {options})))\n"
            );
        }
    }
    assert_small(&run(&sites(), &script, &[]), 9, 1e-9);
}

#[test]
fn mini_batches_are_taken_in_order_and_weighted_by_rows() {
    let mut script = BY_HAND.to_owned()
        + "atSites = matrix('0 10 20 30 43  43 53 63 73 0  73 83 93 100 0', 3, 5)
           inHalves = matrix('0 16 32 48 50  50 66 82 98 100', 2, 5)\n";
    let cases = [
        ("atSites, 'adapt', 2, 4, TRUE", "agg='adapt', modelAvg=TRUE"),
        ("atSites, 'adapt', 2, 4, FALSE", "agg='adapt'"),
        ("atSites, 'adapt', 2, 1, FALSE", "agg='adapt', freq='BATCH'"),
        ("atSites, 'descend', 2, 1, TRUE", "agg='descend', freq='BATCH', modelAvg=TRUE"),
        ("atSites, 'descend', 2, 3, FALSE", "agg='descend', freq='NBATCHES', nbatches=3"),
        ("atSites, 'descend', 2, 4, TRUE, FALSE", "agg='descend', modelAvg=TRUE, weighting=FALSE"),
        ("inHalves, 'adapt', 2, 4, TRUE", "agg='adapt', modelAvg=TRUE"),
    ];
    for (by_hand, options) in cases {
        let is_local = by_hand.starts_with("inHalves");
        let rows = if is_local { "PX, labels=PY, batchsize=16, k=2" } else { "X, labels=Y, batchsize=10" };
        script += &format!(
            "print(\"{options}: \" + gap(byHand(start, PX, PY, {by_hand}),
                paramserv(model=start, upd='slopes', epochs=2, hyperparams=h, features={rows}, {options})))\n"
        );
    }
    assert_small(&run(&sites(), &script, &[]), cases.len(), 1e-9);
}

#[test]
fn an_epoch_is_one_round_trip_and_validation_rides_along() {
    let rounds = |options: &str| {
        let script = format!(
            "{PRELUDE}
            check = function(List[Unknown] model, Matrix[Double] val_features) return (Double size, Double steps) {{
              size = mean((val_features %*% as.matrix(model['W'])) ^ 2); steps = as.scalar(model['t'])
            }}
            model = paramserv(model=start, features=X, labels=Y, upd='script.dml::slopes', agg='./script.dml::adapt',
                              batchsize=10, hyperparams=h, {options})"
        );
        let (ran, stats) = sites().run_with_stats(&script, &["--simulate", "sites"]);
        (stats["rounds"].as_u64().unwrap(), ran.stderr)
    };
    assert_eq!(rounds("epochs=6, modelAvg=TRUE").0, 6);
    assert_eq!(rounds("epochs=2, freq='BATCH'").0, 8);
    let (validated, log) = rounds("epochs=6, val='check', val_features=X, val_labels=Y");
    assert_eq!(validated, 7);
    let epochs: Vec<_> = log.lines().filter(|line| line.starts_with("epoch ")).collect();
    assert!(epochs.len() == 6 && epochs[5].starts_with("epoch 6 of 6: size ") && epochs[5].ends_with(", steps 6.0000"));
}

#[test]
fn random_numbers_differ_by_batch_site_and_epoch_and_follow_the_seed() {
    // Each batch writes what it drew into the next of the model's places.
    let script = r#"
        draw = function(Matrix[Double] features, List[Unknown] hyperparams) return (List[Unknown] g) {
          [out, mask] = dropout::forward(features, 0.5, as.scalar(hyperparams["seed"]))
          g = list(sum(mask * rand(rows=nrow(mask), cols=4, seed=3)), as.scalar(rand()))
        }
        keep = function(List[Unknown] model, List[Unknown] gradients) return (List[Unknown] model) {
          at = as.scalar(model[2]) + 1
          drawn = t(as.matrix(gradients))
          model = list(as.matrix(model[1]) + (seq(1, 6) == at) %*% drawn, ifelse(at > 0, at, 0))
        }
        train = function(Matrix[Double] X, Integer seed, Integer own = -1) return (Matrix[Double] drawn) {
          model = paramserv(model=list(matrix(0, 6, 2), 0), features=X, labels=X, upd="draw", agg="keep", epochs=2,
                            batchsize=9, modelAvg=TRUE, hyperparams=list(seed=own), seed=seed)
          drawn = as.matrix(model[1])
        }
        A = X[1:27, ]; first = train(A, 7)
        print(countDistinct(first))
        print(sum(first == train(A, 7)) + " " + sum(first == train(A, 8)) + " " + sum(first == train(A, -1)))
        print(sum(first == train(X[74:100, ], 7)) + " " + sum(first == train(PX[1:27, ], 7)))
        print(countDistinct(train(A, -1, 5)) + " " + sum(train(A, -1, 5) == train(A, -1, 5)))"#;
    assert_eq!(run(&sites(), script, &[]).printed(), "12\n12.0 0.0 0.0\n0.0 0.0\n12 6.0\n");
}

#[test]
fn the_place_of_the_work_changes_no_bit() {
    let script = "model = paramserv(model=start, features=X, labels=PY, upd='slopes', agg='adapt', epochs=2,
                                    batchsize=10, modelAvg=TRUE, hyperparams=h)
                  print(toString(as.matrix(model['W']), decimal=20))";
    let scratch = sites();
    let [here, there] = ["local", "federated"].map(|it| run(&scratch, script, &["--release", "rows", "--planner", it]));
    assert_eq!(here.printed(), there.printed());
}
