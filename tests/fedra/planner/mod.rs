//! What scripts cost in round trips and bytes, and what a run says of that.

mod fetching;
mod reports;
mod rounds;

use serde_json::Value;

use crate::support::Scratch;

const SIMULATED: [&str; 3] = ["--simulate", "sites", "--insecure"];

/// Five features and a response.
const DATA: &str = "D = federated(\"data\")\nX = D[, 1:5]\ny = D[, 6]\n";

/// Two sites with a data set `data` of numbers between -1 and 1. North has `rows` rows, and south half as many.
fn sites(rows: usize, cols: usize) -> Scratch {
    let scratch = Scratch::new();
    for (site, rows) in [("north", 0..rows), ("south", rows..rows + rows / 2)] {
        let cell = |row: usize, col: usize| format!("{:.4}", ((row * cols + col).pow(2) as f64).sin());
        let lines = rows.map(|row| (0..cols).map(|col| cell(row, col)).collect::<Vec<_>>().join(",") + "\n");
        scratch.write(&format!("sites/{site}/data.csv"), lines.collect::<String>());
    }
    scratch
}

/// One of the figures in `--stats-json`, for north and south.
fn by_site(stats: &Value, field: &str) -> [u64; 2] {
    [0, 1].map(|site| stats["sites"][site][field].as_u64().unwrap())
}
