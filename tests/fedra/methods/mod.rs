//! The methods that take formulas, on the made-up people of `tests/methods`.

mod answers;
mod faults;
mod grids;
mod imputation;
mod results;
mod round_trips;

use std::fs;

use crate::support::{Ran, Scratch, repository};

const SITES: [&str; 4] = ["east", "north", "south", "west"];

fn text_of(name: &str) -> String {
    fs::read_to_string(repository().join("tests/methods").join(name)).unwrap()
}

/// Where the people are.
#[derive(Clone, Copy, Debug)]
enum Setting {
    /// At four sites that release only aggregates.
    Apart,
    /// At the same sites, which sum securely.
    Cohort,
    /// In one file at one site, with a column `site` of its own.
    Pooled,
}

/// A folder with the people as the setting has them.
struct People(Scratch, Setting);

impl People {
    fn new(setting: Setting) -> Self {
        let (scratch, mut pooled) = (Scratch::new(), Vec::new());
        for site in SITES {
            let people = text_of(&format!("sites/{site}/people.csv"));
            let (header, rows) = people.split_once('\n').unwrap();
            pooled.extend(pooled.is_empty().then(|| format!("site,{header}\n")));
            // A ward is the second column, and its number means another ward at each site.
            pooled.extend(rows.lines().map(|row| format!("{site},{}\n", row.replacen(',', &format!(",{site}"), 1))));
            if !matches!(setting, Setting::Pooled) {
                scratch.write(&format!("sites/{site}/people.csv"), &people);
            }
        }
        if matches!(setting, Setting::Pooled) {
            scratch.write("sites/all/people.csv", pooled.concat());
        }
        Self(scratch, setting)
    }

    fn flags(&self) -> &'static [&'static str] {
        &["--simulate", "sites", "--secure-sums"][..if matches!(self.1, Setting::Cohort) { 3 } else { 2 }]
    }

    /// Runs a script in which `P` is the table.
    fn run(&self, script: &str) -> Ran {
        self.0.run(&(text_of("prelude.dml") + script), self.flags())
    }

    /// A coordinator that is kept waiting for a processor sends what it has early, so the best of a few runs counts.
    fn round_trips(&self, script: &str) -> u64 {
        let rounds = |_| {
            let (_, stats) = self.0.run_with_stats(&(text_of("prelude.dml") + script), self.flags());
            stats["rounds"].as_u64().unwrap() + stats["opening_rounds"].as_u64().unwrap()
        };
        (0..3).map(rounds).min().unwrap()
    }
}

/// The numbers that `report` has printed under a label.
fn reported(ran: &Ran, label: &str) -> Vec<f64> {
    reported_text(ran, label).split_whitespace().map(|word| word.parse().unwrap()).collect()
}

fn reported_text<'a>(ran: &'a Ran, label: &str) -> &'a str {
    let found = ran.printed().lines().find_map(|line| line.strip_prefix(&format!("= {label} ")));
    found.unwrap_or_else(|| panic!("no {label} in {}", ran.stdout))
}
