//! What `paramserv` and the sites will not do, and how they say so.

use super::{PRELUDE, run, sites};
use crate::support::{Ran, Scratch};

/// Its first line is that of `body`, and its second that of the call.
fn train(scratch: &Scratch, body: &str, options: &str, flags: &[&str]) -> Ran {
    let defaults = ["features=X", "labels=Y", "upd='own'", "agg='descend'", "epochs=1", "batchsize=10", "model=start"];
    let defaults = defaults.into_iter().filter(|it| !options.contains(it.split_inclusive('=').next().unwrap()));
    let options: Vec<_> = defaults.chain([options, "hyperparams=h"]).filter(|it| !it.is_empty()).collect();
    let script = format!(
        "own = function(List[Unknown] model, Matrix[Double] features, Matrix[Double] labels) return (List[Unknown] r) \
         {{ g = t(features) %*% labels; {body}; r = list(g) }}\nmodel = paramserv({})",
        options.join(", ")
    );
    run(scratch, &script, flags)
}

fn line(after_prelude: usize) -> String {
    format!("script.dml:{}:", PRELUDE.lines().count() + after_prelude)
}

#[test]
fn a_function_that_cannot_be_traced_fails_at_its_line() {
    let scratch = sites();
    for (body, reason) in [
        ("if (sum(features) > 0) g = -g", "cannot branch on data"),
        ("while (sum(as.matrix(model[1])) > 9) g = -g", "cannot branch on data"),
        ("assert(sum(labels) > 0)", "cannot branch on data"),
        ("g = g + nrow(removeEmpty(target=features, margin='rows'))", "cannot branch on data"),
        ("print('loss ' + sum(g))", "cannot call `print`"),
        ("g = federated('d')", "cannot call `federated`"),
        ("g = solve(t(features) %*% features, g)", "cannot run within a batch"),
        ("for (i in 1:1e9) g = sin(g)", "at most 16384 ops"),
    ] {
        train(&scratch, body, "", &[]).assert_fails(1, &[reason, &line(1)]);
    }
}

#[test]
fn a_wrong_call_says_what_is_wrong() {
    let scratch = sites();
    for (body, options, reason) in [
        ("g = g", "upd='slope'", "did you mean \"slopes\"?"),
        ("g = g", "upd='descend'", "has no `gradients` to give to `descend`"),
        (
            "g = g",
            "model=list(W=W, m=m, v=0 * v[1, ], t=0), agg='adapt'",
            "its entry 3 is 4 x 3, and that of the model is 1 x 3",
        ),
        ("g = g", "utype='SSP'", "use \"BSP\""),
        ("g = g", "utype='ASP'", "does not support `utype=\"ASP\"`"),
        ("g = g", "mode='REMOTE_SPARK'", "use \"LOCAL\""),
        ("g = g", "checkpointing='EPOCH'", "use \"NONE\""),
        ("g = g", "scheme='SHUFFLE'", "does not support `scheme=\"SHUFFLE\"`"),
        ("g = g", "he=TRUE", "no homomorphic encryption"),
        ("g = g", "batchsize=0", "`batchsize` of `paramserv` must be at least 1"),
        ("g = g", "val='own'", "needs `val_features` and `val_labels`"),
        ("g = g", "labels=PY[1:9, ]", "100 rows of features, and 9 of labels"),
        ("g = g", "model=list(W='a')", "only matrices, numbers and lists"),
        ("g = g", "model=list(W=W, v=v, m=m, t=0), agg='adapt'", "it has \"m\" where the model has \"v\""),
        ("g = g", "model=list(W=W, m=m, v=v, t=0, more=1), agg='adapt'", "it has 4 entries, and the model has 5"),
        ("g = features", "freq='BATCH', batchsize=28", "that for a batch of another size"),
    ] {
        train(&scratch, body, options, &[]).assert_fails(1, &[reason]);
    }
}

#[test]
fn sites_refuse_what_could_hand_rows_back() {
    let scratch = sites();
    let five_times = "features=rbind(X[1, ], X[1, ], X[1, ], X[1, ], X[1, ]), labels=Y[1:5, ]";
    for (body, options, reason) in [
        ("g = g", "batchsize=4", "at least 5 different rows (`min_rows`)"),
        (
            "g = g",
            "features=X[41:100, ], labels=Y[41:100, ]",
            "site a refuses: it trains only on batches of at least 5",
        ),
        ("g = g", five_times, "at least 5 different rows"),
        ("g = g", "labels=PY", "lined up with its rows"),
        ("g = t(features[1, ]) %*% labels[1, ]", "", "`slice rows` could single out a row"),
        ("g = t(features * (seq(1, nrow(features)) == 1)) %*% labels", "", "lined up with its rows"),
        ("g = g + max(features)", "", "`max` could single out a row"),
        (
            "g = features",
            "freq='BATCH', batchsize=30, features=X[44:73, ], labels=Y[44:73, ]",
            "lined up with its rows",
        ),
    ] {
        train(&scratch, body, options, &[]).assert_fails(3, &[reason, &line(2), "help"]);
    }
    train(&scratch, "g = g", "", &["--model-updates", "off"]).assert_fails(3, &["no model updates (`model_updates`)"]);
    let open = train(&scratch, "g = t(features[1, ]) %*% labels[1, ]", "batchsize=1", &["--release", "rows"]);
    assert_eq!(open.printed(), "");
}
