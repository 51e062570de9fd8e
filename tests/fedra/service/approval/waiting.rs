//! One submission asks every site that it needs, and can wait for them.

use super::*;

const BOTH: [(&str, &str); 2] = [("north", ""), ("south", "")];

#[test]
fn every_site_that_the_script_needs_is_asked_at_once_and_no_other() {
    let federation = Federation::new(&[("north", "data_sets.labs.file = 'visits.csv'"), ("south", "")]);
    let waiting = |site| federation.steward(site, "list").printed().matches("waiting").count();
    let hash = federation.approved(MEAN_AGE, "", "");
    assert_eq!(federation.submit(MEAN_AGE, "").printed(), "59.5\n");
    assert!(waiting("north") == 0 && !federation.entries("north").iter().any(|it| it["script"] == hash[..]));

    // The second site is asked although the script stops at the first.
    let script = "print(sum(federated('visits')[, 2]))\nprint(sum(federated('labs', sites=list('north'))[, 2]))";
    let ran = federation.submit(script, "");
    let hash = refused(&ran);
    assert_has(&ran.stderr, &["  site north: not approved yet\n  site south: not approved yet\n"]);
    assert_eq!([waiting("north"), waiting("south")], [1, 1]);
    federation.steward("north", &format!("approve {hash} --runs 1 --columns labs=age")).printed();
    assert_has(&federation.submit(script, "").stderr, &["  site north: approved\n  site south: not approved yet\n"]);
    // Being turned away elsewhere has used up no run.
    federation.steward("south", &format!("approve {hash}")).printed();
    assert_eq!(federation.submit(script, "").printed(), "3570.0\n3570.0\n");
}

#[test]
fn a_job_that_waits_holds_no_slot_outlasts_a_restart_and_runs_once_all_approve() {
    let mut federation = Federation::with_limits("limits.running = 1", &BOTH);
    let job = federation.submit(MEAN_AGE, "--wait --detach").printed().trim().to_owned();
    let log_has = |federation: &Federation, lines: &str| {
        let log = || federation.hub.ada(&format!("logs {job}")).stderr;
        eventually(|| log().contains(lines).then(log), log)
    };
    let log = log_has(&federation, "  site north: not approved yet\n  site south: not approved yet\n");
    let hash = &log.split_once("approval of ").unwrap().1[..12];
    assert_eq!(federation.submit("print(1)", "").printed(), "1\n");
    assert_eq!(federation.hub.job(&job)["state"], "queued");

    federation.steward("north", &format!("approve {hash}")).printed();
    log_has(&federation, "  site north: approved\n  site south: not approved yet\n");
    // Asking how things stand fills no log.
    assert_eq!(federation.entries("south").iter().filter(|entry| entry["event"] == "denied").count(), 1);
    federation.hub.restart();
    federation.steward("south", &format!("approve {hash}")).printed();
    assert_eq!(federation.hub.ada(&format!("logs {job} --follow")).printed(), "59.5\n");
}

#[test]
fn a_wait_ends_with_a_rejection_or_a_cancellation() {
    let federation = Federation::new(&BOTH);
    let mut client = Process::start(&mut federation.hub.submission(MEAN_AGE, "--wait"));
    let hash = client.await_log("approval of ").replace(':', "");
    federation.steward("south", &format!("reject {hash} --reason unwise")).printed();
    client.wait().assert_fails(3, &["site south refuses", "saying \"unwise\""]);

    let mut client = Process::start(&mut federation.hub.submission(&format!("{MEAN_AGE} # again"), "--wait"));
    client.await_log("approval of ");
    client.signal("INT");
    assert_eq!(client.wait().status, Some(130));
}

#[test]
fn what_waits_is_bounded() {
    let federation = Federation::new(&[("south", "limits.inputs = '1 kB'")]);
    federation.submit(&format!("{MEAN_AGE}\n# {}", "x".repeat(1 << 20)), "--wait").assert_fails(3, &["over 1 MiB"]);

    federation.hub.folder.write("work/large.csv", "1\n".repeat(1000));
    let hash = refused(&federation.submit(&format!("w = read('large.csv')\n{MEAN_AGE}"), "--input large.csv"));
    let shown = federation.steward("south", &format!("show {hash}"));
    assert_has(shown.printed(), &["large.csv, 2.0 kB", "over `limits.inputs`", "did not finish"]);

    for number in 1..20 {
        refused(&federation.submit(&format!("{MEAN_AGE} # {number}"), ""));
    }
    federation.submit(MEAN_AGE, "").assert_fails(3, &["20 of them from one analyst"]);
    refused(&federation.submit_as_bob(MEAN_AGE));
    assert_eq!(federation.steward("south", "list").printed().matches("waiting").count(), 21);
}
