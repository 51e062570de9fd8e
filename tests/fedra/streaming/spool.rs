//! Spilled rows are protected rows.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Command, Stdio};

use super::{TABLES, streaming, tables};
use crate::support::site::{Site, command_at, eventually};
use crate::support::study::script;
use crate::support::{Postgres, Scratch, Worker};

const MEAN: &str = "print(mean(federated('patients', columns=list('age', 'dose'))) > 0)";

/// The size of each file that the worker has open in its spool. None of them may have a name.
fn spooled(site: &Site) -> Vec<u64> {
    let handles = fs::read_dir(format!("/proc/{}/fd", site.worker.process.id())).unwrap().flatten();
    let in_spool =
        handles.filter(|it| fs::read_link(it.path()).is_ok_and(|to| to.to_string_lossy().contains(".fedra-spool")));
    let files = Vec::from_iter(in_spool.filter_map(|handle| fs::metadata(handle.path()).ok()));
    assert!(files.iter().all(|file| file.nlink() == 0));
    files.iter().map(fs::Metadata::len).collect()
}

#[test]
fn only_the_table_outlasts_a_job_and_nothing_a_crash() {
    let mut site = streaming(1, 5_000, TABLES);
    site.run(&script("moves")).printed();
    eventually("the job's spools go", || (spooled(&site) == [5_000 * 6 * 8]).then_some(()));

    let (folder, scratch) = (site.folder.path(".fedra-spool"), Scratch::new());
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let endless = "X = federated('patients', columns=list('age')); while (sum(X) > 0) X = exp(X / 100)";
    let mut job = command_at(&[&site], &scratch, endless).stderr(Stdio::null()).spawn().unwrap();
    eventually("a result in the spool", || (spooled(&site).len() > 2).then_some(()));
    site.worker.process.kill().unwrap();
    job.kill().unwrap();
    job.wait().unwrap();
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}

#[test]
fn a_data_set_that_is_withdrawn_or_deleted_leaves_no_copy() {
    let site = streaming(1, 2_000, TABLES);
    site.run(&format!("{MEAN}; print(nrow(federated('visits')))")).printed();
    eventually("both tables alone", || (spooled(&site).len() == 2).then_some(()));
    site.reload("[data_sets.visits]\nfile = 'visits.csv'");
    eventually("the withdrawn table go", || (spooled(&site) == [3_000 * 4 * 8]).then_some(()));
    fs::remove_file(site.folder.path("visits.csv")).unwrap();
    eventually("the deleted table go", || spooled(&site).is_empty().then_some(()));
}

#[test]
fn a_reload_drops_the_spools_of_a_query() {
    let Some(server) = Postgres::shared() else { return };
    let settings = server.table("t", "SELECT id, sqrt(id) AS a FROM generate_series(1, 2000) AS id", "'id'");
    let site = Site::start(Scratch::new(), &settings, |worker| {
        worker.env("FEDRA_STREAM", "always");
    });
    site.run("print(sum(federated('t', columns=list('a'))))").printed();
    assert!(spooled(&site).contains(&(2_000 * 8)));
    site.reload(&settings);
    eventually("the table go", || (!spooled(&site).contains(&(2_000 * 8))).then_some(()));
}

#[test]
fn the_quota_is_kept_and_idle_tables_make_room() {
    // Two columns take 320 kB.
    let site = streaming(1, 20_000, &format!("spool.quota = '500 kB'\n{TABLES}"));
    for columns in ["'age', 'dose'", "'days', 'ward'", "'age', 'dose'"] {
        site.run(&format!("print(sum(federated('patients', columns=list({columns}))))")).printed();
        eventually("one table alone", || (spooled(&site) == [320_000]).then_some(()));
    }
    let ran = site.run("print(sum(federated('patients', columns=list('age', 'dose', 'days', 'ward'))))");
    ran.assert_fails(3, &["site north refuses", "its spool may hold only 500.0 kB (`spool.quota`)"]);
    assert!(spooled(&site).iter().sum::<u64>() <= 500_000);
    site.run(MEAN).printed();
}

#[test]
fn a_full_disk_is_a_clear_error() {
    let folder = tables(1, 50_000);
    Site::configure(&folder, TABLES);
    // To the process, a limit on the size of files is a disk that takes no more.
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 1000; exec "$@""#, "sh", env!("CARGO_BIN_EXE_fedra")]);
    limited.args(Site::command(&folder).get_args()).args(["--listen", "127.0.0.1:0"]).current_dir(folder.path(""));
    let site = Site { worker: Worker::spawn(limited.env("FEDRA_STREAM", "always")), folder };
    site.run(MEAN).assert_fails(3, &["site north refuses", "the disk of its spool is full", "`spool.folder`"]);
    assert!(spooled(&site).is_empty());
    site.run("print(sum(federated('patients', columns=list('age'))))").printed();
}
