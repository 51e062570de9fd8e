//! Built-in functions at their edges: far tails, awkward matrices, gradients, files, and what stays at the sites.

mod algebra;
mod distributions;
mod files;
mod images;
mod reference;
mod variants;

use crate::support::Scratch;

const SITE_ROWS: [usize; 3] = [9, 270, 21];
const COLS: usize = 24;

/// `near(A, B, share)`: whether two values differ by at most that share of the second's largest cell.
const NEAR: &str = "near = function(Unknown a, Unknown b, Double share = 1e-11) return (Boolean holds) {
  A = as.matrix(a); B = as.matrix(b)
  holds = nrow(A) == nrow(B) & ncol(A) == ncol(B) & max(abs(A - B)) <= share * max(abs(B))
}\n";

/// A folder with the data set `x` at three sites in `sites`, and pooled in `x.csv`. No cell is zero.
fn study() -> Scratch {
    let (scratch, mut pooled, mut first) = (Scratch::new(), String::new(), 0);
    for (site, rows) in ["a", "b", "c"].into_iter().zip(SITE_ROWS) {
        let line =
            |row: usize| (1..=COLS).map(|col| ((row * COLS + col).pow(2) as f64).sin().to_string()).collect::<Vec<_>>();
        let text: String = (first..first + rows).map(|row| line(row).join(",") + "\n").collect();
        scratch.write(&format!("sites/{site}/x.csv"), &text);
        pooled += &text;
        first += rows;
    }
    scratch.write("x.csv", pooled);
    scratch
}

/// Each line of `script` that starts with `?` is a condition, which must hold.
#[track_caller]
fn assert_holds_in(scratch: &Scratch, script: &str, flags: &[&str]) {
    let lines = || script.lines().map(str::trim);
    let statement = |line: &str| line.strip_prefix('?').map_or(format!("{line}\n"), |test| format!("print({test})\n"));
    let ran = scratch.run(&(lines().map(statement).collect::<String>() + NEAR), flags);
    let conditions: Vec<_> = lines().filter(|line| line.starts_with('?')).collect();
    assert_eq!(ran.printed().lines().count(), conditions.len());
    let failed: Vec<_> = conditions.iter().zip(ran.printed().lines()).filter(|(_, found)| *found != "TRUE").collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[track_caller]
fn assert_holds(script: &str) {
    assert_holds_in(&Scratch::new(), script, &[]);
}

/// Each statement must end the script with status 1 and its phrase.
#[track_caller]
fn assert_errors(cases: &[(&str, &str)]) {
    let scratch = Scratch::new();
    for (statement, phrase) in cases {
        let ran = scratch.run(statement, &[]);
        assert!(ran.status == Some(1) && ran.stderr.contains(phrase), "{statement}: {ran:?}");
    }
}

/// On sites that release only aggregates, each expression of `X` must give what it gives on the pooled rows.
#[track_caller]
fn assert_stays_at_sites(setup: &str, expressions: &[&str]) {
    let checks =
        expressions.iter().map(|it| format!("X = Pooled; wanted = {it}\nX = Split\n?near({it}, wanted, 1e-10)\n"));
    let opening = format!("Pooled = read('x.csv', format='csv'); Split = federated('x'); n = nrow(Split)\n{setup}\n");
    assert_holds_in(&study(), &(opening + &checks.collect::<String>()), &["--simulate", "sites"]);
}
