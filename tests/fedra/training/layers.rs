//! The `nn` library: each backward pass against central differences, and each optimiser against known steps.

use std::fmt::Write;

use super::{assert_small, run, sites};
use crate::support::{Scratch, assert_close};

const SOURCES: &str = r#"
source("nn/layers/affine.dml") as affine
source("nn/layers/relu.dml") as relu
source("nn/layers/sigmoid.dml") as sigmoid
source("nn/layers/dropout.dml") as drop
source("scripts/nn/layers/conv2d_builtin.dml") as conv
source("./nn/layers/max_pool2d.dml") as pool
source("nn/layers/softmax.dml") as soft
source("nn/layers/cross_entropy_loss.dml") as entropy
source("nn/layers/l2_loss.dml") as l2
"#;

/// Two channels of 4 by 3, with windows of 2 by 3, strides of 2 and 1, and padding of 0 and 1.
const IMAGE: &str = "2, 4, 3, 2, 3, 2, 1, 0, 1";

#[test]
fn each_backward_pass_is_the_slope_of_its_forward_pass() {
    let (conv, pool) = (format!("conv::forward(X, F, c, {IMAGE})"), format!("pool::forward(X, {IMAGE})"));
    let conv_back = format!("[dX, dF, dc] = conv::backward(R, 2, 3, X, F, c, {IMAGE})");
    let pool_back = format!("dX = pool::backward(R, 2, 3, X, {IMAGE})");
    let layers = [
        ("affine::forward(X, W, b)", "[dX, dW, db] = affine::backward(R, X, W, b)", "X W b"),
        ("relu::forward(X)", "dX = relu::backward(R, X)", "X"),
        ("sigmoid::forward(X)", "dX = sigmoid::backward(R, X)", "X"),
        ("drop::forward(X, 0.7, 5)", "[o, mask] = drop::forward(X, 0.7, 5); dX = drop::backward(R, X, 0.7, mask)", "X"),
        (&conv, &conv_back, "X F c"),
        (&pool, &pool_back, "X"),
        ("soft::forward(X)", "dX = soft::backward(R, X)", "X"),
        ("as.matrix(entropy::forward(P, X > 0))", "dP = entropy::backward(P, X > 0) * as.scalar(R)", "P"),
        ("as.matrix(l2::forward(X, P))", "dX = l2::backward(X, P) * as.scalar(R)", "X"),
    ];
    let mut script = SOURCES.to_owned()
        + "X = rand(rows=2, cols=24, min=-1, max=1, seed=1); P = rand(rows=2, cols=24, min=0.2, max=1, seed=2)
           [W, b] = affine::init(24, 2, 3); [F, c] = conv::init(3, 2, 2, 3, 4); b += 0.5; c += 0.5\n";
    for (forward, backward, inputs) in layers {
        writeln!(script, "out = {forward}; R = rand(rows=nrow(out), cols=ncol(out), min=1, max=2, seed=6); {backward}")
            .unwrap();
        for x in inputs.split(' ') {
            writeln!(
                script,
                "was = {x}; slope = 0 * {x}
                 for (i in 1:nrow(was)) for (j in 1:ncol(was)) {{
                   {x}[i, j] = was[i, j] + 1e-6; up = {forward}
                   {x}[i, j] = was[i, j] - 1e-6; down = {forward}
                   slope[i, j] = sum(R * (up - down)) / 2e-6; {x} = was
                 }}
                 print('{forward} by {x}: ' + max(abs(slope - d{x})) / max(abs(slope)))"
            )
            .unwrap();
        }
    }
    assert_small(&Scratch::new().run(&script, &[]), 13, 1e-6);
}

#[test]
fn optimisers_and_losses_give_known_values() {
    let script = SOURCES.to_owned()
        + r#"
        source("nn/optim/sgd.dml") as sgd
        source("nn/optim/sgd_momentum.dml") as momentum
        source("nn/optim/adam.dml") as adam
        one = as.matrix(1)
        print(as.scalar(sgd::update(one, 2 * one, 0.1)))
        [x, v] = momentum::update(one, 2 * one, 0.1, 0.5, momentum::init(one))
        [x, v] = momentum::update(x, one, 0.1, 0.5, v)
        print(as.scalar(x))
        [m, v] = adam::init(one)
        [x, m, v] = adam::update(one, 2 * one, 0.1, 0.5, 0.75, 0, 0, m, v)
        print(as.scalar(x))
        [x, m, v] = adam::update(x, -4 * one, 0.1, 0.5, 0.75, 0, 1, m, v)
        print(as.scalar(x))
        print(entropy::forward(soft::forward(matrix("1000 1000 0 0", 2, 2)), matrix("1 0 0 1", 2, 2)))
        [out, height, width] = pool::forward(matrix(1, 1, 35), 1, 7, 5, 2, 2, 2, 2, 0, 1)
        print(height + " " + width + " " + ncol(out))"#;
    // Adam's second step: the corrected moments are -1.5 / 0.75 and 4.75 / 0.4375.
    let adam = 0.9 + 0.1 * 2.0 / (4.75f64 / 0.4375).sqrt();
    let wanted = format!("0.8\n0.6\n0.9\n{adam}\n{}\n3 3 9\n", 2f64.ln());
    assert_close(&wanted, Scratch::new().run(&script, &[]).printed(), 1e-9);
}

#[test]
fn a_convolutional_network_trains_at_the_sites_as_on_pooled_rows() {
    let script = SOURCES.to_owned()
        + r#"
        both = function(List[Unknown] model, Matrix[Double] features, Matrix[Double] labels) return (List[Unknown] g) {
          F = as.matrix(model[1]); c = as.matrix(model[2])
          [maps, height, width] = conv::forward(features, F, c, 1, 2, 2, 2, 2, 1, 1, 1, 1)
          [scores, rows, cols] = pool::forward(relu::forward(maps), 3, height, width, 3, 3, 1, 1, 0, 0)
          dscores = soft::backward(entropy::backward(soft::forward(scores), labels), scores)
          dmaps = pool::backward(dscores, 1, 1, relu::forward(maps), 3, height, width, 3, 3, 1, 1, 0, 0)
          [dX, dF, dc] = conv::backward(relu::backward(dmaps, maps), 3, 3, features, F, c, 1, 2, 2, 2, 2, 1, 1, 1, 1)
          g = list(dF, dc)
        }
        down = function(List[Unknown] model, List[Unknown] gradients) return (List[Unknown] model) {
          for (i in 1:2) model[i] = as.matrix(model[i]) - as.matrix(gradients[i])
        }
        [F, c] = conv::init(3, 1, 2, 2, 1)
        want = list(F, c)
        got = paramserv(model=want, features=X, labels=Y, upd="both", agg="down", epochs=3, modelAvg=TRUE)
        for (epoch in 1:3) want = down(want, both(want, PX, PY))
        moved = max(abs(as.matrix(want[1]) - F))
        for (i in 1:2) print(i + " " + max(abs(as.matrix(want[i]) - as.matrix(got[i]))) / moved)"#;
    assert_small(&run(&sites(), &script, &[]), 2, 1e-9);
}

#[test]
fn a_file_on_disk_comes_before_the_built_in_one() {
    let scratch = Scratch::new();
    scratch.write("nn/layers/relu.dml", "forward = function(Double x) return (Double y) { y = 7 }");
    assert_eq!(scratch.run("source('nn/layers/relu.dml') as relu; print(relu::forward(1))", &[]).printed(), "7.0\n");
    scratch.run("source('nn/layers/lstm.dml') as lstm", &[]).assert_fails(1, &["built in: nn/layers/affine.dml, "]);
}
