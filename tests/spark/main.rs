//! Sites whose data is on Spark, against a real cluster with two executor processes on loopback. Each result must
//! equal that of a site in memory, to the bit.

mod answers;
mod conformance;
mod faults;
mod server;
mod setup;
#[path = "../fedra/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the other tests use the rest")]
mod support;

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

use self::server::Spark;
use self::support::Scratch;
use self::support::site::Site;
use self::support::study::{patients, visits};

/// The columns of `patients` after its `id`, as Spark's SQL declares them.
const PATIENT_COLUMNS: &str = "age DOUBLE, dose DOUBLE, weight DOUBLE, days DOUBLE, died DOUBLE, ward DOUBLE, \
    rare DOUBLE, chol DOUBLE, sex STRING, admitted DATE, note STRING";
const VISIT_COLUMNS: &str = "id INT, day DOUBLE, cost DOUBLE";

/// A folder with this many patients and their visits, and an empty work folder.
fn tables(first_id: usize, rows: usize) -> Scratch {
    let folder = Scratch::new();
    folder.write("patients.csv", patients(first_id, rows));
    folder.write("visits.csv", visits(first_id, rows, rows * 3 / 2));
    fs::DirBuilder::new().mode(0o700).create(folder.path("work")).unwrap();
    folder
}

/// The site that has the same tables in memory. `extra` goes into each data set.
fn in_memory(first_id: usize, rows: usize, extra: &str) -> Site {
    let data_sets = ["patients", "visits"].map(|name| format!("[data_sets.{name}]\nfile = '{name}.csv'\n{extra}\n"));
    Site::start(tables(first_id, rows), &data_sets.concat(), |_| ())
}

/// A query for a CSV file with a header and these columns. Its rows come in no order.
fn query_of(folder: &Scratch, name: &str, columns: &str) -> String {
    let cast = |(at, column): (usize, &str)| {
        let (name, kind) = column.split_once(' ').unwrap();
        format!("CAST(_c{at} AS {kind}) AS {name}")
    };
    let cells = Vec::from_iter(columns.split(", ").enumerate().map(cast)).join(", ");
    let (file, first) = (folder.path(&format!("{name}.csv")), columns.split_once(' ').unwrap().0);
    format!("SELECT /*+ REPARTITION(3) */ {cells} FROM csv.`{}` WHERE _c0 != '{first}'", file.display())
}

/// The settings of a site whose `patients` are on Spark. `extra` goes into the data set, and `of_spark` into its
/// `spark` table.
fn patients_on(spark: &Spark, folder: &Scratch, extra: &str, of_spark: &str) -> String {
    let query = query_of(folder, "patients", &format!("id INT, {PATIENT_COLUMNS}"));
    format!("[data_sets.patients]\n{extra}\n{}{of_spark}\n", spark.table("patients", &query, "id"))
}

fn on_spark(spark: &Spark, first_id: usize, rows: usize, extra: &str, of_spark: &str) -> Site {
    let folder = tables(first_id, rows);
    let visits = spark.table("visits", &query_of(&folder, "visits", &format!("visit INT, {VISIT_COLUMNS}")), "visit");
    let settings = format!("{}[data_sets.visits]\n{extra}\n{visits}", patients_on(spark, &folder, extra, of_spark));
    Site::start(folder, &settings, |_| ())
}

/// A site whose tasks start through a shell script in its folder, in which `$fedra` is the program.
fn with_wrapper(spark: &Spark, rows: usize, script: &str) -> Site {
    let folder = tables(1, rows);
    let head = format!("#!/bin/bash\ncd {:?}\nfedra={:?}", folder.path(""), env!("CARGO_BIN_EXE_fedra"));
    let wrapper = folder.write("wrapper", format!("{head}\n{script}\n"));
    fs::set_permissions(wrapper, fs::Permissions::from_mode(0o700)).unwrap();
    let settings = patients_on(spark, &folder, "", "program = 'wrapper'");
    Site::start(folder, &settings, |_| ())
}

/// The lines of a file in the site's folder, if it is there.
fn lines_of(site: &Site, name: &str) -> Vec<String> {
    fs::read_to_string(site.folder.path(name)).unwrap_or_default().lines().map(String::from).collect()
}

/// The paths of all files in the site's work folder.
fn files_at_work(site: &Site) -> Vec<String> {
    let found = support::Ran::of(std::process::Command::new("find").arg(site.folder.path("work")).args(["-type", "f"]));
    found.stdout.lines().map(String::from).collect()
}
