//! Runs the cases of `tests/conformance` in every layout that they name. Split by rows, they must also print the same
//! bits when the sites stream.

use std::fs;

use serde_json::Value as Json;

use crate::support::cases::{Case, path, read, shares, sorted_entries};
use crate::support::{Scratch, Worker, difference};

macro_rules! groups {
    ($($group:ident)*) => {
        $(#[test]
        fn $group() {
            run_group(stringify!($group));
        })*

        #[test]
        fn every_group_is_run() {
            let names = sorted_entries("cases").into_iter().map(|path| path.file_name().unwrap().to_owned());
            assert_eq!(names.collect::<Vec<_>>(), [$(stringify!($group)),*]);
        }
    };
}

groups!(algebra builtins errors frames language library moments nary ops release reshape);

fn run_group(group: &str) {
    let cases = Case::all_in(group);
    let mut failures = Vec::new();
    for layout in ["local", "rows", "cols", "guarded"] {
        let (mut sites, mut streaming) = (None, None);
        for case in cases.iter().filter(|case| case.has_layout(layout)) {
            let script = case.script(|data_set| match layout {
                "local" => read(data_set),
                _ => sites.get_or_insert_with(|| Sites::start(layout, "never")).federate(data_set),
            });
            for flag in flags_for(layout) {
                let problem = case.verdict(layout, &case.run(&script, flag));
                failures.extend(problem.map(|problem| format!("{} [{layout}, {flag}]: {problem}", case.name)));
            }
            if ["rows", "guarded"].contains(&layout) {
                let streamed =
                    case.script(|it| streaming.get_or_insert_with(|| Sites::start(layout, "always")).federate(it));
                let [in_memory, streamed] = [&script, &streamed].map(|script| case.run(script, "--planner=federated"));
                let problem =
                    case.verdict(layout, &streamed).or_else(|| difference(&in_memory.stdout, &streamed.stdout, 0.0));
                failures.extend(problem.map(|problem| format!("{} [{layout}, streamed]: {problem}", case.name)));
            }
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

/// A case runs once with each.
fn flags_for(layout: &str) -> &[&str] {
    match layout {
        "local" => &["--planner=cost"],
        "rows" => &["--planner=cost", "--planner=federated", "--planner=local", "--compress=on"],
        _ => &["--planner=cost", "--compress=on"],
    }
}

struct Sites {
    workers: [Worker; 3],
    folders: Scratch,
    by_columns: bool,
}

impl Sites {
    /// `streams` says when they stream, as the variable `FEDRA_STREAM` does.
    fn start(layout: &str, streams: &str) -> Self {
        let (folders, release) = (Scratch::new(), if layout == "guarded" { "aggregates" } else { "rows" });
        let workers = ["0", "1", "2"].map(|site| {
            Worker::spawn(
                Worker::command(&folders.path(site)).args(["--release", release]).env("FEDRA_STREAM", streams),
            )
        });
        Self { workers, folders, by_columns: layout == "cols" }
    }

    /// Gives each site its part of a data set, and returns the call that names the parts.
    fn federate(&self, data_set: &str) -> String {
        let text = |ending: &str| fs::read_to_string(path(&format!("data/{data_set}.{ending}"))).unwrap();
        let (csv, mut mtd) = (text("csv"), serde_json::from_str::<Json>(&text("csv.mtd")).unwrap());
        let cells: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
        let (height, width) = (cells.len(), cells[0].len());

        let (mut addresses, mut ranges) = (Vec::new(), Vec::new());
        for (site, share) in shares(if self.by_columns { width } else { height }).enumerate() {
            let (rows, cols) = if self.by_columns { (0..height, share) } else { (share, 0..width) };
            let file = format!("{site}/{data_set}.csv");
            if !self.folders.path(&file).exists() {
                let lines = cells[rows.clone()].iter().map(|row| row[cols.clone()].join(",") + "\n");
                self.folders.write(&file, lines.collect::<String>());
                (mtd["rows"], mtd["cols"]) = (rows.len().into(), cols.len().into());
                self.folders.write(&format!("{file}.mtd"), mtd.to_string());
            }
            addresses.push(format!("\"{}/{data_set}.csv\"", self.workers[site].address));
            ranges.push(format!("list({}, {}), list({}, {})", rows.start, cols.start, rows.end, cols.end));
        }
        let (addresses, ranges) = (addresses.join(", "), ranges.join(", "));
        format!("federated(type={}, addresses=list({addresses}), ranges=list({ranges}))", mtd["data_type"])
    }
}
