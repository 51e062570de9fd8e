//! Sites in a cohort, which release only masked shares. Restarts, previews and Spark are tested beside their own kind.

mod answers;
mod protocol;
mod setup;
mod threshold;

use crate::support::study::{patients, visits};
use crate::support::{Ran, Scratch};

const MASKED: [&str; 3] = ["--simulate", "sites", "--secure-sums"];

/// A folder for `--simulate sites`, with this many patients at each site. `pooled` has them all at one.
fn hospitals(sizes: &[usize]) -> Scratch {
    let (scratch, mut pooled) = (Scratch::new(), [patients(1, 0), visits(1, 0, 0)]);
    for (site, &rows) in sizes.iter().enumerate() {
        let first_id = 1 + 10_000 * site;
        let files = [("patients", patients(first_id, rows)), ("visits", visits(first_id, rows, rows * 3 / 2))];
        for ((name, file), all) in files.into_iter().zip(&mut pooled) {
            *all += file.split_once('\n').unwrap().1;
            scratch.write(&format!("sites/s{site}/{name}.csv"), file);
            scratch.write(&format!("pooled/all/{name}.csv"), &*all);
        }
    }
    scratch
}

/// A folder for `--simulate sites`, in which each site has these lines as its data set `d`.
fn sites_with(header: &str, lines: &[String]) -> Scratch {
    let scratch = Scratch::new();
    for (site, lines) in lines.iter().enumerate() {
        scratch.write(&format!("sites/s{site}/d.csv"), format!("{header}\n{lines}"));
    }
    scratch
}

fn masked(scratch: &Scratch, script: &str) -> Ran {
    scratch.run(script, &MASKED)
}
