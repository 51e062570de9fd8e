//! Health, metrics and logs.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Deployment, Process, SUM, certified, command, eventually, json_lines, site};
use crate::support::Ran;

const MONITORED: &str = "metrics = '127.0.0.1:0'\nhealth = 'health.sock'";

pub fn scrape(daemon: &Process) -> String {
    let (mut socket, mut answer) =
        (TcpStream::connect(daemon.address_after("metrics at http://")).unwrap(), String::new());
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn both_daemons_tell_their_health_counts_and_jobs() {
    let json = ["--log-format", "json"];
    let mut hub = Deployment::in_folder(certified(), &format!("{MONITORED}\n[sites.south]"), &json);
    assert!(scrape(&hub.hub).contains("fedra_site_joined{site=\"south\"} 0\n"));
    let south = hub.join("south", MONITORED, &json);
    let health =
        |hub: &Deployment, name: &str| Ran::of(&mut command(&hub.folder, &format!("health {name}/health.sock")));
    for ran in [health(&hub, "hub"), health(&hub, "south"), hub.ada("health")] {
        assert_eq!(ran.printed(), "serving\n");
    }

    let id = hub.detach(SUM);
    hub.await_state(&id, "done");
    hub.submit("stop('secret')", "").assert_fails(1, &[]);
    let expected = [
        (
            &hub.hub,
            [
                "fedra_jobs_ended_total{state=\"done\"} 1",
                "fedra_jobs_ended_total{state=\"failed\"} 1",
                "fedra_jobs_running 0",
                "fedra_site_joined{site=\"south\"} 1",
            ],
        ),
        (
            &south,
            [
                "fedra_jobs_admitted_total 1",
                "fedra_jobs_denied_total 0",
                "fedra_jobs_running 0",
                "fedra_request_seconds_count 2",
            ],
        ),
    ];
    for (daemon, lines) in expected {
        let has_all = |text: &String| lines.iter().all(|line| text.lines().any(|found| found == *line));
        let metrics = eventually(|| Some(scrape(daemon)).filter(has_all), || scrape(daemon));
        assert!(
            metrics.contains("fedra_memory_budget_bytes") && !metrics.contains("ada") && !metrics.contains("visits")
        );
        let log = json_lines(&daemon.read("log"));
        assert!(log.iter().any(|entry| entry["span"]["id"] == id && entry["span"]["analyst"] == "ada"), "{log:?}");
        assert!(!daemon.read("log").contains("secret"));
    }

    // A site that dials out is healthy only while it is joined. A socket that a crash left behind is no obstacle.
    hub.hub.end();
    health(&hub, "hub").assert_fails(1, &["cannot connect"]);
    eventually(|| (health(&hub, "south").stdout == "not serving\n").then_some(()), || south.read("log"));
    hub.restart();
    assert_eq!(health(&hub, "hub").printed(), "serving\n");
    eventually(|| health(&hub, "south").status.filter(|&status| status == 0), || south.read("log"));
}

#[test]
fn a_listening_worker_answers_health_on_its_port_and_has_no_metrics_unasked() {
    let folder = certified();
    let north = site(&folder, "north", "listen = '127.0.0.1:0'", &["--insecure"]);
    let line = format!("health --insecure --coordinator {}", north.address_after("listening on "));
    assert_eq!(Ran::of(&mut command(&folder, &line)).printed(), "serving\n");
    assert!(!north.read("log").contains("metrics"));
}
