//! A table that changes while the worker runs.

use super::*;

/// A site whose data set `t` is a new table with the rows (1, 10), (2, 20) and (3, 30).
fn site_with(server: &Postgres, table: &str, settings: &str) -> Site {
    server.run(&format!("CREATE TABLE {table} AS SELECT id, id * 10 AS x FROM generate_series(1, 3) AS id"));
    Site::new(&format!("{OPEN}{}{settings}", server.table("t", &format!("SELECT * FROM {table}"), "'id'")))
}

fn fingerprint(worker: &Worker) -> u64 {
    let mut udf = Udf::default();
    udf.open("t");
    Raw::connect(&worker.address).ask(udf.request).unwrap().fingerprints[0].1
}

fn reload(worker: &Worker) {
    let before = worker.log().len();
    Ran::of(Command::new("sh").args(["-c", &format!("kill -HUP {}", worker.process.id())])).printed();
    await_log(worker, before, "reloaded");
}

#[test]
fn a_job_keeps_its_rows_while_new_jobs_get_new_ones() {
    let Some(server) = Postgres::shared() else { return };
    let site = site_with(server, "busy", "refresh_seconds = 0");
    let worker = site.start();
    let mut long = Job::at(&worker);
    assert_eq!(long.column("t", "id").unwrap(), [1.0, 2.0, 3.0]);

    server.run("UPDATE busy SET x = 11 WHERE id = 1; DELETE FROM busy WHERE id = 2; INSERT INTO busy VALUES (0, 5)");
    assert_eq!(server.run("SELECT string_agg(id::text, ' ') FROM busy"), "3 1 0", "the update moves its row");
    assert_eq!(Job::at(&worker).column("t", "x").unwrap(), [5.0, 11.0, 30.0]);
    assert_eq!(long.column("t", "x").unwrap(), [10.0, 20.0, 30.0]);
}

#[test]
fn rows_are_kept_until_they_are_too_old_or_the_worker_reloads() {
    let Some(server) = Postgres::shared() else { return };
    let site = site_with(server, "calm", "");
    let worker = site.start();
    let mut long = Job::at(&worker);
    long.column("t", "id").unwrap();
    server.run("UPDATE calm SET x = x + 1");
    assert_eq!(Job::at(&worker).column("t", "x").unwrap(), [10.0, 20.0, 30.0]);

    reload(&worker);
    assert_eq!(Job::at(&worker).column("t", "x").unwrap(), [11.0, 21.0, 31.0]);
    assert_eq!(long.column("t", "x").unwrap(), [10.0, 20.0, 30.0]);

    site.configure(&format!("{OPEN}{}refresh_seconds = 1", server.table("t", "SELECT * FROM calm", "'id'")));
    reload(&worker);
    assert_has(&long.column("t", "x").unwrap_err().message, &["has changed since this job first opened it"]);

    server.run("UPDATE calm SET x = x + 1; SELECT pg_sleep(1.1)");
    assert_eq!(Job::at(&worker).column("t", "x").unwrap(), [12.0, 22.0, 32.0]);
}

#[test]
fn the_fingerprint_follows_the_rows_and_only_the_site_can_compute_it() {
    let Some(server) = Postgres::shared() else { return };
    let site = site_with(server, "signed", "refresh_seconds = 0");
    let first = fingerprint(&site.start());
    server.run("UPDATE signed SET x = x WHERE id = 1");
    let worker = site.start();
    assert_eq!(fingerprint(&worker), first, "a job can go on after a restart");
    server.run("UPDATE signed SET x = x + 1");
    let changed = fingerprint(&worker);
    assert_ne!(changed, first);

    drop(worker);
    std::fs::remove_file(site.0.path("sites/north/.fedra-secret")).unwrap();
    assert_ne!(fingerprint(&site.start()), changed);
}

#[test]
fn rows_are_charged_and_evicted_and_a_job_never_gets_others_in_their_place() {
    let Some(server) = Postgres::shared() else { return };
    server.run("CREATE TABLE level AS SELECT 1 AS x");
    // Each row takes 10 kB, so the budget holds the rows of `t` or of `u`, and not both. Nothing may stream.
    let data_sets = [("t", 1000), ("u", 1001), ("huge", 5000)].map(|(name, rows)| {
        let query = format!("SELECT id, x, repeat('a', 10000) AS notes FROM level, generate_series(1, {rows}) AS id");
        format!("[data_sets.{name}]\nrelease = 'rows'\ncolumns = ['id', 'x']\n{}", server.table(name, &query, "'id'"))
    });
    let site = Site::new(&format!("memory = '24 MB'\nspool.quota = '0 B'\n{}", data_sets.concat()));
    let worker = site.start();
    let evict =
        || assert_eq!(Job::at(&worker).column("huge", "id").unwrap_err().kind, fedra_common::ErrorKind::TooLarge);
    let mut long = Job::at(&worker);
    assert_eq!(long.column("t", "id").unwrap().len(), 1000);
    assert_eq!(long.column("u", "id").unwrap().len(), 1001);
    evict();
    assert_eq!(long.column("t", "x").unwrap(), [1.0; 1000]);

    server.run("UPDATE level SET x = 2");
    assert_has(&long.column("u", "x").unwrap_err().message, &["has changed since this job first opened it"]);
    assert_eq!(Job::at(&worker).column("u", "x").unwrap(), [2.0; 1001]);
}
