//! Named data sets as tables: their missing values, which rows belong together, and the names of their columns.

mod categories;
mod cohort;
mod dates;
mod groups;
mod keyed;
mod missing;
mod names;
mod pairing;
mod prepare;

use crate::support::{Ran, Scratch};

const SITES: [&str; 2] = ["north", "south"];
const ROWS: usize = 60;

/// Two sites, which release only aggregates unless a run says otherwise.
struct Study(Scratch);

impl Study {
    fn new() -> Self {
        Self(Scratch::new())
    }

    /// A data set with 60 rows at each site. `line` gives each from its number, which runs from 0 to 119.
    fn with(self, name: &str, header: &str, line: impl Fn(usize) -> String) -> Self {
        for (site, first) in SITES.iter().zip([0, ROWS]) {
            let lines: String = (first..first + ROWS).map(|row| line(row) + "\n").collect();
            self.0.write(&format!("sites/{site}/{name}.csv"), format!("{header}\n{lines}"));
        }
        self
    }

    fn run(&self, script: &str) -> Ran {
        self.0.run(script, &["--simulate", "sites"])
    }

    /// Its output on one line, which must be the same wherever the work is done.
    #[track_caller]
    fn printed(&self, script: &str) -> String {
        let guarded = self.run(script);
        let fetched = self.0.run(script, &["--simulate", "sites", "--release", "rows", "--planner", "local"]);
        assert_eq!(guarded.printed(), fetched.printed());
        guarded.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
