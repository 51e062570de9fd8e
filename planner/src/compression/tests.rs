use fedra_dml::Sources;

use super::Advice;

const NO_LOOP: &str = "used in a loop";
const UPDATED: &str = "never updated conditionally";
const UNSUPPORTED: &str = "every op is supported";

/// For each read in the script, in order, the conditions that fail.
fn failures(script: &str) -> Vec<Vec<&'static str>> {
    let mut sources = Sources::default();
    let program = fedra_dml::load_files(&[("test.dml", script)], &mut sources).unwrap();
    let advice = Advice::for_program(&program);
    let failed = |&read| {
        let failed = advice.conditions(read, &sources).into_iter().filter(|(_, holds, _)| !holds);
        let failed: Vec<_> = failed.map(|(condition, ..)| condition).collect();
        assert_eq!(advice.recommends(read), failed.is_empty());
        failed
    };
    advice.uses.keys().map(failed).collect()
}

#[track_caller]
fn check(uses: &str, failed: &[&str]) {
    let script = format!("X = federated('x'); v = matrix(1, 3, 1); s = 0; c = time() > 0\n{uses}\nprint(s)");
    assert_eq!(failures(&script), [failed]);
}

#[test]
fn it_must_be_used_in_a_loop() {
    check("s = sum(X %*% v)", &[NO_LOOP]);
    check("for (i in 1:9) s = s + nrow(X)", &[NO_LOOP]);
    check("w = X %*% v; for (i in 1:9) s = s + sum(w)", &[NO_LOOP]);
    check("for (i in 1:9) v = t(X) %*% (X %*% v); s = sum(v)", &[]);
    check("parfor (i in 1:9) s += sum(X[, i])", &[]);
    check("while (s < sum(X)) s = s + 1", &[]);
    check("Y = t(cbind(X * 2, v)); while (s < 9) if (c) s = s + sum(Y %*% v)", &[]);
}

#[test]
fn it_must_not_be_updated_conditionally() {
    let used = "for (i in 1:9) s = s + sum(X)";
    check(&format!("X = X + 1; {used}"), &[]);
    check(&format!("if (c) X = X + 1; {used}"), &[UPDATED]);
    check(&format!("if (c) s = 1 else X = v; {used}"), &[UPDATED]);
    check("while (s < 9) { X = X * 2; s = sum(X) }", &[UPDATED]);
    check("for (i in 1:9) if (c) { T = X * i; s = s + sum(T) }", &[]);
    check(&format!("{used}; if (c) X = v"), &[]);
}

#[test]
fn every_op_must_be_supported_on_descendants_too() {
    let supported = [
        "sum(X ^ 2) + min(X) + max(X) + var(X)",
        "sum(t(X) %*% X) + sum(t(v) %*% X)",
        "sum(colSds(X - colMeans(X))) + sum(rowMins(t(X)))",
        "sum(X * X) + sum(ifelse(is.nan(X), 0, X)) + sum(max(exp(X), i, 0))",
        "sum(bitwAnd(X, 1)) + sum(ppred(X, 0, '>'))",
        "sum(X[, 1] * v) + sum(X[1:5, 2:3] / 2)",
    ];
    for ops in supported {
        check(&format!("for (i in 1:9) s = s + {ops}"), &[]);
    }
    let unsupported =
        ["X * v", "cumsum(X * 2)", "rowSums(X)", "colSums(t(X))", "X[, 1:2] * X[, 2:3]", "eval('abs', X)"];
    for op in unsupported {
        check(&format!("for (i in 1:9) s = s + sum({op})"), &[UNSUPPORTED]);
    }
    check("for (i in 1:9) s = s + sum(X); X[1, 1] = 0; s = sum(X)", &[UNSUPPORTED]);
    check("for (i in 1:9) s = s + sum(cumsum(X %*% v))", &[]);
    // The descendant reaches `A` only in the third step.
    check("A = v; B = v; for (i in 1:9) { s = s + sum(cumsum(A)); A = B; B = X + 1 }", &[UNSUPPORTED]);
    check("l = list(X, v); for (i in 1:9) s = s + sum(cumsum(as.matrix(l[1])))", &[UNSUPPORTED]);
}

#[test]
fn each_call_is_followed_with_its_own_arguments() {
    let script = "
        twice = function(Matrix[Double] A, Double k = 2) return (Matrix[Double] B) { B = A * k }
        load = function() return (Matrix[Double] A) { A = federated('first') }
        X = twice(load()); Y = twice(A=federated('second')); Z = twice(federated('third'), 3)
        for (i in 1:9) print(sum(X) + sum(cumsum(twice(Y))))
        print(sum(Z))";
    assert_eq!(failures(script), [vec![], vec![UNSUPPORTED], vec![NO_LOOP]]);
}

#[test]
fn recursion_is_a_loop_and_its_results_are_followed() {
    let swap = "swap = function(Matrix[Double] A, Matrix[Double] B, Integer n) return (Matrix[Double] R) {
        if (n == 0) R = A else R = swap(B, A, n - 1) * 2 }\n";
    check(&format!("{swap} s = sum(swap(v, X, 5))"), &[]);
    check(&format!("{swap} s = sum(cumsum(swap(v, X, 5)))"), &[UNSUPPORTED]);
}

#[test]
fn a_program_too_involved_to_follow_gets_no_advice() {
    let variables: String = (0..2000).map(|n| format!("if (time() > 0) x{n} = X\n")).collect();
    assert!(failures(&format!("X = federated('x'); for (i in 1:9) print(sum(X))\n{variables}")).is_empty());
}
