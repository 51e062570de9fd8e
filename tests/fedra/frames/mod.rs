//! Frames, their encodings, and distinct values.

mod encoding;
mod language;
mod release;
mod splits;
mod types;

use crate::support::{Ran, Scratch, repository};

const ROWS: &[&str] = &["--simulate", "sites", "--release", "rows", "--planner", "federated"];
const AGGREGATES: &[&str] = &["--simulate", "sites"];

/// The data set `people` at two sites. They meet the regions in different orders, each lacks a region and a grade,
/// and they write the grade 1 differently. Five rows of a site hold each of its categories.
fn people() -> Scratch {
    let scratch = Scratch::new();
    let sites = [("a", ["south", "north"], ["1", "10"], 20), ("b", ["north", "east"], ["1.0", "2.0"], 30)];
    for (site, regions, grades, first_age) in sites {
        let rows = (0..10).map(|row| format!("{},{},{}\n", regions[row / 5], grades[row % 2], first_age + row));
        scratch.write(&format!("sites/{site}/people.csv"), format!("region,grade,age\n{}", rows.collect::<String>()));
    }
    scratch
}

/// Runs a script in which `F` is the frame `people`.
fn on_people(scratch: &Scratch, script: &str, flags: &[&str]) -> Ran {
    scratch.run(&format!("F = federated(\"people\", type=\"frame\")\n{script}"), flags)
}

#[test]
fn the_embedding_example_gives_the_pooled_answer_from_aggregates() {
    let folder = repository().join("examples/embeddings");
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let (vocabulary, vectors) = (read("vocabulary.csv"), read("vectors.csv"));
    let vector = |word: &str| -> Vec<f64> {
        let row = vocabulary.lines().find_map(|line| line.strip_prefix(word)?.strip_prefix('·')?.parse::<usize>().ok());
        let line = row.map_or("0,0,0", |row| vectors.lines().nth(row - 1).unwrap());
        line.split(',').map(|cell| cell.parse().unwrap()).collect()
    };
    let notes = ["harbour", "hill"].map(|site| read(&format!("sites/{site}/notes.csv")));
    let words = notes.iter().flat_map(|file| file.lines().skip(1)).map(|line| line.split_once(',').unwrap().1);
    let cells: Vec<f64> = words.flat_map(vector).collect();
    let documents = cells.len() / 18;
    let mean: Vec<String> = (0..18)
        .map(|col| (cells[col..].iter().step_by(18).sum::<f64>() / documents as f64).to_string())
        .map(|mean| if mean.contains('.') { mean } else { mean + ".0" })
        .collect();

    let ran = Ran::of(crate::support::fedra().current_dir(&folder).args(["run", "embed.dml", "--simulate", "sites"]));
    let lines: Vec<String> = mean.chunks(3).map(|position| position.join(" ")).collect();
    let wanted =
        format!("{documents} notes of 18 numbers each\nmean vector at each position:\n{}\n\n", lines.join("\n"));
    crate::support::assert_close(&wanted, ran.printed(), 1e-3);
}
