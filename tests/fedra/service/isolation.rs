//! Each job has a process of its own, so whatever ends it ends nothing else.

use std::fs;

use fedra_common::protocol::udf::Request;
use fedra_common::{Dense, Shape};

use super::monitoring::scrape;
use super::{Deployment, ENDLESS, SUM, eventually, signal, site};
use crate::support::{Raw, Scratch, Worker};

impl Deployment {
    /// Of a job that has begun.
    fn process_of(&self, id: &str) -> u32 {
        let log = self.hub.read("log");
        let line = log.lines().rfind(|line| line.contains(id) && line.contains("runs in process ")).unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }
}

/// An orphan may stay a zombie where nobody reaps it.
fn await_exit(process: u32) {
    let state = || fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    eventually(|| Some(state()).filter(|state| state.is_empty() || state.contains(") Z ")), state);
}

/// Keeps this many times 0.8 MB at the coordinator, in `kept`.
fn keep(parts: usize) -> String {
    format!(
        "kept = list()
        for (i in 1:{parts}) {{ X = cumsum(matrix(i, 1e5, 1)); if (as.scalar(X[2, 1]) > 0) kept = append(kept, X) }}\n"
    )
}

#[test]
fn a_job_that_is_killed_or_aborts_ends_alone_and_frees_its_sites() {
    // With this grace a site keeps a session that nobody closes for longer than the test waits.
    let hub = Deployment::new("links.grace_seconds = 900\n[sites.south]");
    let south = hub.join("south", "metrics = '127.0.0.1:0'", &[]);
    let (mut bystander, go_on) = hub.hold(SUM, "");
    let training = "X = federated('visits'); i = 0; while (sum(X + i) > 0) { i = i + 1; if (i == 2) print('begun') }";
    for (name, phrase) in [("KILL", "the job's process was killed"), ("ABRT", "SIGABRT")] {
        let (mut client, id) = hub.begin(training, "");
        let half_written = hub.folder.write(&format!("hub/state/jobs/{id}/results/.tmp"), "1,2");
        signal(hub.process_of(&id), name);
        client.wait().assert_fails(4, &[phrase]);
        assert!(!half_written.exists());
        assert_eq!(hub.job(&id)["state"], "failed");
        eventually(|| scrape(&south).contains("fedra_jobs_running 0\n").then_some(()), || south.read("log"));
    }
    go_on();
    assert_eq!(bystander.wait().printed(), "begun\n150.0\n");
    assert_eq!(hub.submit(SUM, "").printed(), "150.0\n");
}

#[test]
fn a_process_ends_with_its_job_or_its_daemon_and_not_before() {
    let mut hub = Deployment::new("");
    let (mut client, id) = hub.begin(ENDLESS, "");
    let frozen = hub.process_of(&id);
    signal(frozen, "STOP");
    assert_eq!(hub.ada(&format!("cancel {id}")).printed(), format!("job {id}: cancelled\n"));
    client.wait().assert_fails(130, &["the job was cancelled"]);
    await_exit(frozen);

    // systemd signals every process of a service, and the daemon must still be able to drain.
    let (mut client, go_on) = hub.hold("print('ended')", "");
    let process = hub.process_of(&client.await_log("job "));
    for name in ["TERM", "INT", "HUP"] {
        signal(process, name);
    }
    go_on();
    assert_eq!(client.wait().printed(), "begun\nended\n");

    let (_client, id) = hub.begin(ENDLESS, "");
    let orphan = hub.process_of(&id);
    hub.hub.end();
    await_exit(orphan);
}

#[test]
fn a_job_can_use_all_free_memory_but_never_anothers_share() {
    let hub = Deployment::new("memory = '40 MB'\nmetrics = '127.0.0.1:0'\n[limits]\nrunning = 4");
    let holder = format!("{}print('begun'); while (length(kept) > 0) {{ i = 0 }}", keep(44));
    let (mut large, id) = hub.begin(&holder, "");
    let used: f64 =
        scrape(&hub.hub).split_once("\nfedra_memory_used_bytes ").unwrap().1.lines().next().unwrap().parse().unwrap();
    assert!((35e6..=40e6).contains(&used), "{used}");

    // What is past a share can only be had if it is free.
    let greedy = hub.submit("print(as.scalar(cumsum(matrix(1, 2e6, 1))[2, 1]))", "");
    greedy.assert_fails(1, &["not enough memory", "other jobs hold", "can always have 10.0 MB"]);
    assert_eq!(hub.job(&id)["state"], "running");

    assert_eq!(hub.submit(&(keep(9) + "print(length(kept))"), "").printed(), "9\n");
    large.wait().assert_fails(1, &["not enough memory", "another needed its share"]);

    let (mut modest, go_on) = hub.hold("print('ended')", "");
    hub.submit(&(keep(1000) + "print(length(kept))"), "").assert_fails(1, &["not enough memory"]);
    go_on();
    assert_eq!(modest.wait().printed(), "begun\nended\n");
    eventually(|| scrape(&hub.hub).contains("fedra_memory_used_bytes 0.0\n").then_some(()), || scrape(&hub.hub));
}

#[test]
fn a_job_gives_back_memory_as_it_goes_and_can_be_held_to_a_part() {
    let hub = Deployment::new("memory = '40 MB'\n[limits]\njob_memory = '30 MB'");
    let (_client, id) = hub.begin(&format!("{}if (length(kept) > 0) kept = list()\n{ENDLESS}", keep(30)), "");
    assert_eq!(hub.submit(&(keep(30) + "print(length(kept))"), "").printed(), "30\n");
    hub.submit(&(keep(40) + "print(length(kept))"), "").assert_fails(1, &["of the 30.0 MB budget"]);
    assert_eq!(hub.job(&id)["state"], "running");
}

#[test]
fn the_daemon_carries_large_values_and_a_restart_between_a_job_and_its_site() {
    let hub = Deployment::new("[sites.south]");
    let south = hub.join("south", "", &[]);
    let wide =
        "X = federated('visits'); s = sum(colSums(X %*% t(cumsum(matrix(1, 1e6, 1)))))\nprint(s == 75000075000000)";
    assert_eq!(hub.submit(wide, "--planner federated").printed(), "TRUE\n");

    hub.folder.write("work/gate.csv", "0\n");
    let script = "X = federated('visits') * 2; if (sum(X) > 0) print('begun')
                  while (sum(read('gate.csv')) == 0) { i = 0 }\nprint(sum(X * X))";
    let (mut client, id) = hub.begin(script, "--input gate.csv --planner federated");
    drop(south);
    let _south = site(&hub.folder, "south", &format!("connect = '{}'", hub.address), &[]);
    let gate = hub.folder.path(&format!("hub/state/jobs/{id}/inputs/gate.csv"));
    fs::rename(hub.folder.write("open.csv", "1\n"), gate).unwrap();
    let ran = client.wait();
    assert_eq!(ran.printed(), "begun\n22000.0\n");
    assert!(ran.stderr.contains("site south: its values are rebuilt"), "{}", ran.stderr);
}

#[test]
fn at_a_site_the_job_that_keeps_nearly_all_memory_gives_way_and_no_other() {
    let scratch = Scratch::new();
    let worker = Worker::start(&scratch.path("data"), &["--memory", "8MB"]);
    let keep = |job: &mut Raw, id, kilobytes: usize| {
        let cells = Dense::from_fn(Shape::new(kilobytes * 125, 1), |row, _| row as f64 + 0.5).unwrap();
        job.ask(Request { operands: vec![(id, cells.into())], ..Request::default() }).map(drop).map_err(|it| it.message)
    };
    let (mut large, mut small) = (Raw::connect(&worker.address), Raw::connect(&worker.address));
    keep(&mut large, 1, 6000).unwrap();
    assert!(keep(&mut small, 1, 3000).unwrap_err().contains("this needs 3.0 MB"));
    keep(&mut large, 2, 1600).unwrap();
    assert!(keep(&mut small, 1, 1500).unwrap_err().contains("this needs 1.5 MB"));
    large.ask(Request::default()).unwrap();

    keep(&mut small, 1, 900).unwrap();
    assert!(large.ask(Request::default()).unwrap_err().message.contains("the job kept 7.6 MB of the 8.0 MB budget"));
}
