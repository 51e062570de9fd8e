//! Tables in files, and the results that a script names.

use std::fs;

use super::{People, Setting, text_of};
use crate::support::Scratch;

#[test]
fn a_table_is_written_with_its_terms_and_headings() {
    let people = People::new(Setting::Apart);
    let ran = people.run(
        "summary = regression('sbp ~ arm + ns(age, 2)', data=P, verbose=FALSE)
         write(summary, 'fit.csv'); write(summary, 'fit.parquet'); write(summary, 'fit.bin', format='binary')
         write(regression(P[, 'age'], P[, 'sbp'], verbose=FALSE), 'matrices.csv')
         F = read('fit.parquet', data_type='frame')
         print('%s %s', as.scalar(F[5, 'term']), max(abs(F[, 2:7] - read('fit.bin'))))",
    );
    assert_eq!(ran.printed(), "ns(age, 2)2 0.0\n");
    let starts = |name: &str, starts: &[&str]| {
        let text = fs::read_to_string(people.0.path(name)).unwrap();
        assert!(
            text.lines().count() == starts.len()
                && text.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
            "{text}"
        );
    };
    let header = "term,estimate,std.error,t,p,lower,upper";
    starts("fit.csv", &[header, "(Intercept),1", "armlow,", "armplacebo,", "\"ns(age, 2)1\",", "\"ns(age, 2)2\","]);
    starts("matrices.csv", &[header, "age,", "(intercept),"]);
}

/// `outputs.json` there is version 1 of the format, which clients read.
#[test]
fn named_results_keep_their_types() {
    let scratch = Scratch::new();
    scratch.run(&text_of("outputs.dml"), &["--outputs", "named.json"]).printed();
    let written = fs::read_to_string(scratch.path("named.json")).unwrap();
    assert_eq!(written, text_of("outputs.json"));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&written).unwrap()["outputs"][3]["value"], "say \"hi\"\n");
}

#[test]
fn results_from_before_an_error_are_kept_whole() {
    for (script, phrase) in [
        ("output(a=2)", "named `a` already"),
        ("output(3)", "needs a name"),
        ("output(b=list(1, matrix(0, rows=100000, cols=100000)))", "256 MB"),
    ] {
        let scratch = Scratch::new();
        let ran = scratch.run(&format!("output(a=1); {script}"), &[]);
        assert!(ran.status != Some(0) && ran.stderr.contains(phrase), "{}", ran.stderr);
        let kept: serde_json::Value = serde_json::from_slice(&fs::read(scratch.path("outputs.json")).unwrap()).unwrap();
        assert_eq!(kept["outputs"], serde_json::json!([{"name": "a", "type": "integer", "value": 1}]));
    }
}
