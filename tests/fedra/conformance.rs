//! Runs the cases of `tests/conformance`, whose README gives their format, in every layout that they name.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value as Json;

use crate::support::{Ran, Scratch, Worker, difference, repository};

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

/// Where the three sites' shares begin and end.
const CUTS: [f64; 4] = [0.0, 0.2, 0.7, 1.0];

fn run_group(group: &str) {
    let scripts =
        sorted_entries(&format!("cases/{group}")).into_iter().filter(|path| path.extension().unwrap() == "dml");
    let cases: Vec<Case> = scripts.map(|path| Case::load(group, path)).collect();

    let mut failures = Vec::new();
    for layout in ["local", "rows", "cols", "guarded"] {
        let mut sites = None;
        for case in cases.iter().filter(|case| case.words("layouts", "local").any(|word| word == layout)) {
            let script = case.script(|data_set| match layout {
                "local" => read(data_set),
                _ => sites.get_or_insert_with(|| Sites::start(layout)).federate(data_set),
            });
            for flag in flags_for(layout) {
                let problem = case.verdict(layout, &case.run(&script, flag));
                failures.extend(problem.map(|problem| format!("{} [{layout}, {flag}]: {problem}", case.name)));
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

fn path(name: &str) -> PathBuf {
    repository().join("tests/conformance").join(name)
}

fn sorted_entries(folder: &str) -> Vec<PathBuf> {
    let mut entries: Vec<_> = path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

fn read(data_set: &str) -> String {
    format!("read({:?})", path(&format!("data/{data_set}.csv")))
}

struct Case {
    name: String,
    path: PathBuf,
    text: String,
}

impl Case {
    fn load(group: &str, path: PathBuf) -> Self {
        let name = format!("{group}/{}", path.file_stem().unwrap().display());
        Self { name, text: fs::read_to_string(&path).unwrap(), path }
    }

    fn header(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| Some(line.strip_prefix("#: ")?.strip_prefix(key)?.strip_prefix(':')?.trim()))
    }

    fn words(&self, key: &str, default: &'static str) -> impl Iterator<Item = &str> {
        self.header(key).unwrap_or(default).split_whitespace()
    }

    /// The inputs are bound in front of the comment on line 1, so that line numbers hold.
    fn script(&self, mut place: impl FnMut(&str) -> String) -> String {
        let bindings = |key| self.words(key, "").map(|word| word.split_once('=').unwrap());
        let local = bindings("local").map(|(variable, data_set)| format!("{variable} = {}; ", read(data_set)));
        let placed = bindings("inputs").map(|(variable, data_set)| format!("{variable} = {}; ", place(data_set)));
        local.chain(placed).collect::<String>() + &self.text
    }

    fn run(&self, script: &str, flag: &str) -> Ran {
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(path("modules"), scratch.path("modules")).unwrap();
        Ran::of(scratch.command(script).args(["--insecure", flag]).args(self.words("args", "")))
    }

    /// Why the run fails the case, if it does.
    fn verdict(&self, layout: &str, ran: &Ran) -> Option<String> {
        let unless = |holds: bool, wanted: &str| (!holds).then(|| format!("wanted {wanted}, found {ran:?}"));
        if layout == "guarded" && self.header("refused").is_some() {
            return unless(ran.status == Some(3) && ran.stdout.is_empty(), "a refusal and no output");
        }
        if let Some(line) = self.header("fails") {
            let points_there = ran.stderr.contains(&format!("script.dml:{line}:"));
            return unless(ran.status == Some(1) && points_there, &format!("an error on line {line}"));
        }
        let wanted = fs::read_to_string(self.path.with_extension("out")).unwrap();
        let tolerance = self.header("tolerance").map_or(1e-9, |text| text.parse().unwrap());
        unless(ran.status == Some(0), "success").or_else(|| difference(&wanted, &ran.stdout, tolerance))
    }
}

struct Sites {
    workers: [Worker; 3],
    folders: Scratch,
    by_columns: bool,
}

impl Sites {
    fn start(layout: &str) -> Self {
        let (folders, release) = (Scratch::new(), if layout == "guarded" { "aggregates" } else { "rows" });
        let workers = ["0", "1", "2"].map(|site| Worker::start(&folders.path(site), &["--release", release]));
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

fn shares(total: usize) -> impl Iterator<Item = Range<usize>> {
    let [a, b, c, d] = CUTS.map(|cut| (total as f64 * cut).round_ties_even() as usize);
    [a..b, b..c, c..d].into_iter().filter(|share| !share.is_empty())
}
