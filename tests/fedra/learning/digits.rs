//! `examples/digits`, as it is and with each site holding only some of the digits.

use super::*;
use crate::support::fedra;

const SCRIPT: &str = "examples/digits/train.dml";

fn accuracy_at(sites: &std::path::Path) -> f64 {
    let ran = Ran::of(fedra().current_dir(repository()).args(["run", SCRIPT, "--simulate"]).arg(sites));
    let share = ran.printed().lines().last().unwrap().strip_prefix("accuracy on 360 held-out digits: ").unwrap();
    share.trim_end_matches('%').parse().unwrap()
}

#[test]
fn the_example_is_short_and_reads_96_percent() {
    assert!(fs::read_to_string(repository().join(SCRIPT)).unwrap().lines().count() <= 12);
    let accuracy = accuracy_at(&repository().join("examples/digits/sites"));
    assert!(accuracy >= 96.0, "{accuracy}");
}

#[test]
fn it_reads_94_percent_when_no_two_sites_share_a_digit() {
    let read =
        |site| fs::read_to_string(repository().join(format!("examples/digits/sites/{site}/digits.csv"))).unwrap();
    let (files, scratch) = (["east", "north", "west"].map(read), Scratch::new());
    for (site, digits) in [("east", "012"), ("north", "3456"), ("west", "789")] {
        let rows =
            files.iter().flat_map(|file| file.lines().skip(1)).filter(|row| digits.contains(&row[row.len() - 1..]));
        let lines = files[0].lines().take(1).chain(rows).map(|line| format!("{line}\n"));
        scratch.write(&format!("{site}/digits.csv"), String::from_iter(lines));
    }
    let accuracy = accuracy_at(&scratch.path(""));
    assert!(accuracy >= 94.0, "{accuracy}");
}
