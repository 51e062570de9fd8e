//! Output waits for the sites, and yet comes as if the script ran line by line.

use crate::support::{Ran, Scratch};

/// Runs a script, from line 2 on, with `X` as the column 1 to 20 at two sites that release only aggregates.
fn run(scratch: &Scratch, script: &str) -> Ran {
    for (site, rows) in [("a", 1..=8), ("b", 9..=20)] {
        scratch.write(&format!("sites/{site}/x.csv"), rows.map(|row| format!("{row}\n")).collect::<String>());
    }
    scratch.run(&format!("X = federated(\"x\")\n{script}"), &["--simulate", "sites", "--insecure"])
}

#[test]
fn output_keeps_the_order_of_the_script() {
    let script = r#"
        report = function(Matrix[Double] X, String name) { print(name + " " + max(X)) }
        print("slow " + sum(X - mean(X)))
        print("at hand")
        report(X, "quick")
        for (k in 1:3) print("%d %.1f", k, sum(X * k))
        write(colSums(X), "total.csv", format="csv")
        print(as.scalar(read("total.csv")))
        write(colMaxs(X), "total.csv", format="csv")
        write(matrix(7, 1, 1), "total.csv", format="csv")
        print(as.scalar(read("total.csv")))"#;
    let wanted = "slow 0.0\nat hand\nquick 20.0\n1 210.0\n2 420.0\n3 630.0\n210.0\n7.0\n";
    assert_eq!(run(&Scratch::new(), script).printed(), wanted);
}

#[test]
fn a_late_error_comes_before_any_later_output() {
    let cases = [
        ("b = solve(matrix(0, 2, 2) * sum(X), matrix(1, 2, 1))", 1, "singular"),
        ("b = as.matrix(mean(X, X - 5))", 1, "weight is negative"),
        ("b = colSums(X * (X > 18))", 3, "site b"),
        ("b = as.matrix(1); assert(sum(X) < 0)", 1, "assertion"),
    ];
    for (failing, status, phrase) in cases {
        let scratch = Scratch::new();
        let later = r#"print("after"); write(colMaxs(X), "never.csv"); print(b); stop("a later error")"#;
        let script = format!("print(sum(X - mean(X)))\n{failing}\n{later}");
        let ran = run(&scratch, &script);
        ran.assert_fails(status, &[phrase, "script.dml:3:"]);
        assert_eq!(ran.stdout, "0.0\n", "{failing}");
        assert!(!scratch.path("never.csv").exists(), "{failing}");
    }
}

#[test]
fn what_was_printed_before_an_error_comes_out() {
    let ran = run(&Scratch::new(), "print(sum(X - mean(X)))\nstop(\"the mean is \" + mean(X))");
    ran.assert_fails(1, &["the mean is 10.5", "script.dml:3:"]);
    assert_eq!(ran.stdout, "0.0\n");
}

#[test]
fn a_value_that_only_rode_along_fails_only_if_it_is_used() {
    let script = "few = sum(X * (X > 18))\nif (sum(X) > 1000) print(few) else print(\"not needed\")";
    assert_eq!(run(&Scratch::new(), script).printed(), "not needed\n");
}
