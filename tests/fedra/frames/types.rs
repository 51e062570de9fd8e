//! The types of a data set's columns, where its sites write or state them differently.

use crate::support::{Ran, Scratch};

/// Runs a script on two sites whose column `x` repeats these cells five times, and whose stewards state these keys.
fn run(sites: [(&str, &str); 2], script: &str) -> Ran {
    let scratch = Scratch::new();
    for (site, (cells, keys)) in ["a", "b"].into_iter().zip(sites) {
        // The sites also have the columns in different orders.
        let line = |x: &str, y: &str| if site == "a" { format!("{x},{y}\n") } else { format!("{y},{x}\n") };
        let rows = String::from_iter(cells.split('|').map(|cell| line(cell, "1"))).repeat(5);
        scratch.write(&format!("sites/{site}/d.csv"), line("x", "y") + &rows);
        scratch.write(&format!("sites/{site}/site.toml"), format!("[data_sets.d]\nfile = 'd.csv'\n{keys}"));
    }
    scratch.run(script, super::AGGREGATES)
}

fn count(value: &str) -> String {
    format!("F = federated('d', type='frame')\nprint(sum(as.matrix(F[, 'x'] == {value})))")
}

const TEXT: &str = "types = { x = 'text' }";
const MEAN: &str = "X = federated('d')\nprint(mean(X[, 'x']))";

#[test]
fn booleans_agree_however_a_site_writes_them() {
    for other in ["True|False", "1|0", "1.0|0.0", "true|maybe"] {
        assert_eq!(run([("TRUE|FALSE", ""), (other, "")], &count("TRUE")).printed(), "10.0\n", "{other}");
    }
}

#[test]
fn text_at_one_site_is_text_at_all() {
    for other in ["345.10|345.1", "345.10|345.1|V10"] {
        for code in ["'345.10'", "'345.1'"] {
            assert_eq!(run([("345.10|345.1", TEXT), (other, "")], &count(code)).printed(), "10.0\n", "{other} {code}");
        }
    }
    let ran = run([("2020-03-01|2020-03-02", ""), ("2020-03-01|unknown", "")], &count("'2020-03-01'"));
    assert_eq!(ran.printed(), "10.0\n");
    assert!(ran.stderr.contains(r#"column "x" has the type text at site b but date at site a"#), "{}", ran.stderr);
}

#[test]
fn dates_at_one_site_and_numbers_at_another_are_an_error() {
    for script in [MEAN, &count("1")] {
        run([("2020-03-01", ""), ("43891", "")], script)
            .assert_fails(1, &[r#""x""#, "date at site a", "number at site b"]);
    }
    run([("2020-03-01", "types = { x = 'date' }"), ("soon", "")], &count("1")).assert_fails(1, &["text at site b"]);
    let is_missing = "X = federated('d')\nprint(sum(is.na(X[, 'x'])))";
    assert_eq!(run([("2020-03-01", ""), ("NA", "read = { header = true }")], is_missing).printed(), "5.0\n");
}

#[test]
fn durations_at_one_site_and_anything_else_at_another_are_an_error() {
    for (other, script) in [("720", MEAN), ("720", &count("30")), ("30 days|soon", &count("30"))] {
        run([("30 days", ""), (other, "")], script).assert_fails(1, &[r#""x""#, "duration at site a"]);
    }
    assert_eq!(run([("30 days", ""), ("10", "types = { x = 'duration' }")], MEAN).printed(), "20.0\n");
}

#[test]
fn a_column_of_diagnoses_keeps_its_last_zeros_at_all_sites() {
    assert_eq!(run([("345.10|V10", ""), ("345.1|345.10", "")], &count("'345.1'")).printed(), "5.0\n");
}

#[test]
fn a_number_that_is_compared_with_categories_gives_a_warning() {
    let ran = run([("female|male", "types = { x = 'category' }"); 2], &count("1"));
    assert!(ran.stderr.contains("not with their codes"), "{}", ran.stderr);
}

#[test]
fn a_spreadsheets_serial_numbers_are_dates_only_with_their_origin() {
    let sum = |of: &str| {
        let script = format!("F = federated('d', type='frame')\nx = F[, 'x']\nprint(sum({of}))");
        run([("44209", ""); 2], &script)
    };
    for of in ["year(x)", "x > as.Date('2021-06-01')", "as.Date('2021-06-01') > x", "x - as.Date('2021-06-01')"] {
        assert!(sum(of).stderr.contains("1899-12-30"), "{of}");
    }
    let ran = sum("year(as.Date(x, origin='1899-12-30'))");
    assert_eq!(ran.printed(), "20210.0\n");
    assert!(!ran.stderr.contains("since 1970"), "{}", ran.stderr);
}

#[test]
fn people_are_told_apart_by_more_digits_than_a_double_holds() {
    let ids = Vec::from_iter((0..5).map(|last| format!("1234567890123456789{last}"))).join("|");
    let script = "print(sum(federated('d', columns=list('y'))))";
    assert_eq!(run([(ids.as_str(), "person = 'x'"); 2], script).printed(), "50.0\n");
}

#[test]
fn categories_at_one_site_and_codes_at_another_are_an_error() {
    let (labelled, script) = (("female|male", "types = { x = 'category' }"), count("'female'"));
    run([labelled, ("2|1", "")], &script).assert_fails(1, &[r#""x""#, "category at site a", "number at site b"]);
    assert_eq!(run([labelled, ("female|male", "")], &script).printed(), "10.0\n");
}

#[test]
fn unclear_dates_name_the_option_and_spare_the_other_columns() {
    let sites = |keys| [("1970-01-03", ""), ("05/01/1970", keys)];
    run(sites(""), MEAN).assert_fails(1, &["site b", r#""x""#, "dates = \"dmy\""]);
    assert_eq!(run(sites("read = { dates = 'dmy' }"), MEAN).printed(), "3.0\n");
    let ran = run(sites(""), "F = federated('d', type='frame')\nprint(sum(as.matrix(F[, 'y'])))");
    assert_eq!(ran.printed(), "10.0\n");
    assert!(ran.stderr.contains("site b: column \"x\": its dates are ambiguous"), "{}", ran.stderr);
}

#[test]
fn a_date_can_be_a_missing_code() {
    let site = ("1970-01-03|9999-12-31", "missing = { x = 9999-12-31 }");
    assert_eq!(run([site, site], "print(mean(dropIncomplete(federated('d', columns=list('x')))))").printed(), "2.0\n");
}

#[test]
fn a_mistake_in_types_is_an_error() {
    for (keys, status, cause) in [
        ("types = { z = 'text' }", 1, "no column `z`"),
        ("types = { z = 'text' }\ncolumns = ['x', 'y']", 2, "not in `columns`"),
        ("types = { x = 'txet' }", 2, "`text`"),
        ("types = { x = 'boolean' }", 1, "does not fit"),
    ] {
        run([("2", ""), ("2", keys)], MEAN).assert_fails(status, &[cause]);
    }
}
