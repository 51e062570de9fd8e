//! The first example, run as the README runs it.

use std::fs;

use crate::support::{Ran, Scratch, assert_close, fedra, repository};

#[test]
fn the_logistic_model_is_that_of_the_pooled_file() {
    let arguments = ["run", "examples/breast-cancer/logistic.dml", "--simulate", "examples/breast-cancer/sites"];
    let federated = Ran::of(fedra().current_dir(repository()).args(arguments));
    assert!(federated.stderr.contains("east (100 rows), north (300 rows), west (169 rows)"), "{}", federated.stderr);

    let read = |name: &str| format!("read({:?})", repository().join("tests/conformance/data").join(name));
    let script = fs::read_to_string(repository().join(arguments[1])).unwrap();
    let pooled = script
        .replace(r#"federated("tumours", columns=features)"#, &format!("setNames({}, features)", read("cancer_x.csv")))
        .replace(r#"federated("tumours", columns=list("malignant"))"#, &read("cancer_y.csv"));
    let scratch = Scratch::new();
    assert_eq!(federated.printed(), scratch.run(&pooled, &[]).printed());
    assert!(federated.stdout.contains("estimate  std.error"));
    assert!(federated.stdout.ends_with("accuracy on these tumours: 94.2%\n"));

    let all_digits = "print(toString(beta, decimal=15))";
    let sites = repository().join(arguments[3]);
    let federated = scratch.run(&(script + all_digits), &["--simulate", sites.to_str().unwrap()]);
    assert_close(scratch.run(&(pooled + all_digits), &[]).printed(), federated.printed(), 1e-11);
}
