//! The library's functions on a table's named columns and its groups.

use super::Study;

/// Row `i` has `x = i`, except that it is missing in every tenth.
fn study() -> Study {
    Study::new().with("t", "arm,dose,x", |row| {
        let x = if row % 10 == 9 { String::new() } else { row.to_string() };
        format!("{},{},{x}", ["a", "b"][row % 2], 5 * (row % 60 / 30))
    })
}

const OPEN: &str = "T = federated('t', type='frame')\n";

#[test]
fn groups_are_pooled_over_the_sites() {
    let script =
        "G = groupSummary(T[T[, 'arm'] == 'a' | T[, 'dose'] == 0, ], list('dose', 'arm'), list('', 'x', 'x', 'x'),
                                   list('size', 'count', 'max', 'median'))
                  print(toString(G, decimal=0))";
    let printed = study().printed(&format!("{OPEN}{script}"));
    assert!(printed.contains("dose arm size count(x) max(x) median(x)"), "{printed}");
    assert!(printed.ends_with("0 a 30 30 88 44 0 b 30 24 87 44 5 a 30 30 118 74"), "{printed}");
    study()
        .run(&format!("{OPEN}G = groupSummary(T, list('arm'), list('x'), list('mode'))"))
        .assert_fails(1, &["\"mode\""]);
}

#[test]
fn a_percentile_lies_between_two_values() {
    let script = "print(toString(percentile(T[, list('x', 'dose')], list(0, 0.25, 0.5)), decimal=2))";
    assert_eq!(study().printed(&format!("{OPEN}{script}")), "0.00 0.00 29.50 0.00 59.00 2.50");
}

#[test]
fn columns_are_dropped_and_renamed_by_name() {
    let script = "T = renameColumns(dropColumns(T, list('ARM')), list('dose', 'x'), list('x', 'dose'))
                  print(ncol(T) + ' ' + max(T[, 'x']))";
    assert_eq!(study().printed(&format!("{OPEN}{script}")), "2 5.0");
    study().run(&format!("{OPEN}T = dropColumns(T, list('does'))")).assert_fails(1, &["does"]);
}
