//! The cases of `tests/conformance`, whose README gives their format.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use super::{Ran, Scratch, difference, repository};

/// Where the three sites' shares begin and end.
const CUTS: [f64; 4] = [0.0, 0.2, 0.7, 1.0];

pub fn path(name: &str) -> PathBuf {
    repository().join("tests/conformance").join(name)
}

pub fn sorted_entries(folder: &str) -> Vec<PathBuf> {
    let mut entries: Vec<_> = path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

pub fn read(data_set: &str) -> String {
    format!("read({:?})", path(&format!("data/{data_set}.csv")))
}

pub struct Case {
    pub name: String,
    path: PathBuf,
    text: String,
}

impl Case {
    pub fn all_in(group: &str) -> Vec<Self> {
        let scripts =
            sorted_entries(&format!("cases/{group}")).into_iter().filter(|it| it.extension().unwrap() == "dml");
        scripts.map(|path| Self::load(group, path)).collect()
    }

    pub fn has_layout(&self, layout: &str) -> bool {
        self.words("layouts", "local").any(|word| word == layout)
    }

    fn load(group: &str, path: PathBuf) -> Self {
        let name = format!("{group}/{}", path.file_stem().unwrap().display());
        Self { name, text: fs::read_to_string(&path).unwrap(), path }
    }

    pub fn header(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| Some(line.strip_prefix("#: ")?.strip_prefix(key)?.strip_prefix(':')?.trim()))
    }

    pub fn words(&self, key: &str, default: &'static str) -> impl Iterator<Item = &str> {
        self.header(key).unwrap_or(default).split_whitespace()
    }

    /// The inputs are bound in front of the comment on line 1, so that line numbers hold.
    pub fn script(&self, mut place: impl FnMut(&str) -> String) -> String {
        let bindings = |key| self.words(key, "").map(|word| word.split_once('=').unwrap());
        let local = bindings("local").map(|(variable, data_set)| format!("{variable} = {}; ", read(data_set)));
        let placed = bindings("inputs").map(|(variable, data_set)| format!("{variable} = {}; ", place(data_set)));
        local.chain(placed).collect::<String>() + &self.text
    }

    pub fn run(&self, script: &str, flag: &str) -> Ran {
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(path("modules"), scratch.path("modules")).unwrap();
        Ran::of(scratch.command(script).args(["--insecure", flag]).args(self.words("args", "")))
    }

    /// Why the run fails the case, if it does.
    pub fn verdict(&self, layout: &str, ran: &Ran) -> Option<String> {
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

/// Each site's share of so many rows or columns.
pub fn shares(total: usize) -> impl Iterator<Item = Range<usize>> {
    let [a, b, c, d] = CUTS.map(|cut| (total as f64 * cut).round_ties_even() as usize);
    [a..b, b..c, c..d].into_iter().filter(|share| !share.is_empty())
}
