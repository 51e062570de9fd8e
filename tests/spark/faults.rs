//! Executors, tasks, workers and clusters that fail.

use std::fs;
use std::process::Stdio;

use crate::server::{Spark, free_port};
use crate::support::Scratch;
use crate::support::site::{Site, command_at, eventually, signal};
use crate::support::study::script;
use crate::{files_at_work, in_memory, lines_of, patients_on, tables, with_wrapper};

const SUM: &str = "print(sum(federated('patients', columns=list('age', 'dose'))))";

fn parent_of(process: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once("PPid:")?.1.split_whitespace().next()?.parse().ok()
}

fn is_running(process: &str) -> bool {
    fs::read_to_string(format!("/proc/{process}/status")).is_ok_and(|status| !status.contains("zombie"))
}

#[test]
fn a_killed_executor_changes_no_bit() {
    let Some(spark) = Spark::shared() else { return };
    // The first task does all its work, names its executor, and then waits for that to die.
    let wrapper = r#"if mkdir first; then $fedra "$@" >/dev/null; echo $PPID >executor; while kill -0 $PPID; do sleep 0.1; done
        else exec $fedra "$@"; fi 2>/dev/null"#;
    let (site, scratch) = (with_wrapper(spark, 20_000, wrapper), Scratch::new());
    let mut job = command_at(&[&site], &scratch, &script("logistic"));
    let job = job.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    let executor: u32 = eventually("the first task", || lines_of(&site, "executor").first()?.parse().ok());
    assert!(fs::read_to_string(format!("/proc/{executor}/cmdline")).unwrap().contains("ExecutorBackend"));
    assert!(std::iter::successors(Some(executor), |&it| parent_of(it)).any(|it| it == spark.supervisor.id()));
    signal("KILL", executor);

    let output = job.wait_with_output().unwrap();
    let expected = in_memory(1, 20_000, "").run(&script("logistic"));
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected.printed(), "{}", site.worker.log());
}

#[test]
fn a_missing_or_doubled_chunk_is_an_error() {
    let Some(spark) = Spark::shared() else { return };
    let site = with_wrapper(spark, 3_000, "source ./mode");
    for (mode, problem) in [
        (r#"grep -vx 5 | $fedra "$@""#, "left out a chunk"),
        (r#"grep -vx 11 | $fedra "$@""#, "left out a chunk"),
        ("cat >/dev/null", "left out a chunk"),
        (r#"sed '/^7$/p' | $fedra "$@""#, "gave a chunk of the rows twice"),
        (r#"sed 's/^7$/6/' | $fedra "$@""#, "gave a chunk of the rows twice"),
        (r#"$fedra "$@" | sed p"#, "gave a chunk of the rows twice"),
        ("cat >/dev/null; echo ../../token", "gave a malformed report"),
        ("echo 'seen by 7' >&2; exit 1", "could not run a pass"),
    ] {
        site.folder.write("mode", mode);
        let ran = site.run(SUM);
        ran.assert_fails(4, &["site north", problem]);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("seen by"), "{ran:?}");
    }
    site.folder.write("mode", r#"exec $fedra "$@""#);
    assert_eq!(site.run(SUM).printed(), in_memory(1, 3_000, "").run(SUM).printed());
}

#[test]
fn a_cancelled_job_or_a_crashed_worker_stops_its_tasks_and_leaves_nothing() {
    let Some(spark) = Spark::shared() else { return };
    let (mut site, scratch) = (with_wrapper(spark, 100_000, r#"echo $$ >>tasks; exec $fedra "$@""#), Scratch::new());
    // Left alone, the tasks would take far longer than the test waits for them.
    let endless = format!(
        "X = federated('patients', columns=list('age')); print(sum({}X %*% matrix(1, 1, 10000){}))",
        "sin(".repeat(30),
        ")".repeat(30)
    );
    for crashes in [false, true] {
        drop(fs::remove_file(site.folder.path("tasks")));
        let mut job = command_at(&[&site], &scratch, &endless).stderr(Stdio::null()).spawn().unwrap();
        eventually("a task", || lines_of(&site, "tasks").iter().any(|task| is_running(task)).then_some(()));
        if crashes {
            site.worker.process.kill().unwrap();
        }
        signal("INT", job.id());
        job.wait().unwrap();
        eventually("the tasks stop", || (!lines_of(&site, "tasks").iter().any(|task| is_running(task))).then_some(()));
    }
    eventually("the work folder empty", || (site.folder.path("work").read_dir().unwrap().count() == 0).then_some(()));
}

#[test]
fn a_withdrawn_data_set_leaves_nothing() {
    let Some(spark) = Spark::shared() else { return };
    let site = crate::on_spark(spark, 1, 500, "", "");
    site.run(SUM).printed();
    assert!(!files_at_work(&site).is_empty());
    site.reload("[data_sets.visits]\nfile = 'visits.csv'");
    eventually("the work folder empty", || (site.folder.path("work").read_dir().unwrap().count() == 0).then_some(()));
}

#[test]
fn a_cluster_that_is_down_is_exit_4_with_the_site_s_name() {
    let Some(spark) = Spark::shared() else { return };
    let (folder, port) = (tables(1, 100), free_port());
    let settings =
        patients_on(spark, &folder, "", "").replace(&format!("port = {}", spark.port), &format!("port = {port}"));
    let ran = Site::start(folder, &settings, |_| ()).run(SUM);
    ran.assert_fails(4, &["site north", "its Spark cluster cannot be reached"]);
    assert!(!ran.stderr.contains(&port.to_string()), "{}", ran.stderr);
}
