//! The conformance cases of the ops that run on executors, in a federation with a site of each kind.

use std::fs;
use std::os::unix::fs::DirBuilderExt;

use crate::query_of;
use crate::server::Spark;
use crate::support::cases::{Case, path, shares};
use crate::support::site::Site;
use crate::support::{Scratch, difference};

const GROUPS: [&str; 4] = ["moments", "algebra", "nary", "reshape"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Memory,
    Spark,
    Disk,
}

fn rows_of(data_set: &str) -> Vec<String> {
    fs::read_to_string(path(&format!("data/{data_set}.csv"))).unwrap().lines().map(String::from).collect()
}

/// The site at this position, with its share of each data set.
fn start(spark: &Spark, position: usize, kind: Kind, data_sets: &[&str], release: &str) -> Site {
    let (folder, mut settings) = (Scratch::new(), String::new());
    fs::DirBuilder::new().mode(0o700).create(folder.path("work")).unwrap();
    for &name in data_sets {
        let rows = rows_of(name);
        let columns = Vec::from_iter((1..=rows[0].split(',').count()).map(|col| format!("x{col}")));
        let own = shares(rows.len()).nth(position).unwrap().map(|row| format!("{row},{}\n", rows[row]));
        folder.write(&format!("{name}.csv"), format!("position,{}\n{}", columns.join(","), own.collect::<String>()));
        settings += &format!("[data_sets.{name}]\nrelease = '{release}'\ncolumns = {columns:?}\n");
        settings += &match kind {
            Kind::Spark => {
                let typed = format!("position INT, {} DOUBLE", columns.join(" DOUBLE, "));
                spark.table(name, &query_of(&folder, name, &typed), "position")
            }
            Kind::Memory | Kind::Disk => format!("file = '{name}.csv'\n"),
        };
    }
    Site::start(folder, &settings, |worker| {
        worker.env("FEDRA_STREAM", if kind == Kind::Disk { "always" } else { "never" });
    })
}

/// The call that names a data set's parts at these sites.
fn federate(sites: &[Site], data_set: &str) -> String {
    let rows = rows_of(data_set);
    let (cols, addresses) =
        (rows[0].split(',').count(), sites.iter().map(|it| format!("'{}/{data_set}'", it.worker.address)));
    let ranges = shares(rows.len()).map(|share| format!("list({}, 0), list({}, {cols})", share.start, share.end));
    let (addresses, ranges) = (Vec::from_iter(addresses).join(", "), Vec::from_iter(ranges).join(", "));
    format!("federated(addresses=list({addresses}), ranges=list({ranges}))")
}

fn run_layout(layout: &str, release: &str) {
    let Some(spark) = Spark::shared() else { return };
    let cases = Vec::from_iter(GROUPS.into_iter().flat_map(Case::all_in).filter(|case| case.has_layout(layout)));
    let mut data_sets =
        Vec::from_iter(cases.iter().flat_map(|it| it.words("inputs", "")).map(|it| it.split_once('=').unwrap().1));
    data_sets.sort_unstable();
    data_sets.dedup();
    // The second site has half of the rows.
    let [memory, mixed] = [[Kind::Memory; 3], [Kind::Memory, Kind::Spark, Kind::Disk]].map(|kinds| {
        Vec::from_iter(kinds.into_iter().enumerate().map(|(at, kind)| start(spark, at, kind, &data_sets, release)))
    });

    let mut failures = Vec::new();
    for case in &cases {
        let [expected, found] =
            [&memory, &mixed].map(|sites| case.run(&case.script(|it| federate(sites, it)), "--planner=federated"));
        let problem = case.verdict(layout, &found).or_else(|| difference(&expected.stdout, &found.stdout, 0.0));
        failures.extend(problem.map(|problem| format!("{}: {problem}", case.name)));
    }
    assert!(cases.len() > 30 && failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn rows() {
    run_layout("rows", "rows");
}

#[test]
fn guarded() {
    run_layout("guarded", "aggregates");
}
