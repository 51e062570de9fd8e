//! Jobs when a client, a connection or the coordinator goes away.

use std::fs;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

use super::{Deployment, ENDLESS, Process, SUM, certified, command, eventually, json_lines, site};
use crate::support::{Ran, Scratch, repository};

const SAVED_SUM: &str = "s = sum(federated('visits')); print(s); write(s, 'sum')";

#[test]
fn a_job_ends_with_its_client() {
    let hub = Deployment::new("[limits]\nabandon_seconds = 2\n[sites.south]");
    let south = hub.join("south", "", &[]);
    let training = "X = federated('visits'); i = 0; while (sum(X + i) > 0) { i = i + 1; if (i == 1) print('begun') }";
    let (mut client, id) = hub.begin(training, "");
    client.signal("INT");
    client.wait().assert_fails(130, &["the job was cancelled"]);
    assert_eq!(hub.job(&id)["state"], "cancelled");
    south.await_log("job done");

    let (client, id) = hub.begin(ENDLESS, "");
    drop(client);
    assert!(hub.await_state(&id, "cancelled")["error"].as_str().unwrap().contains("abandoned"));
}

#[test]
fn the_jobs_of_a_revoked_analyst_end_whether_they_run_or_wait() {
    let mut hub = Deployment::new("[limits]\nrunning = 1");
    hub.folder.write("hub/coordinator.toml", hub.read("hub/coordinator.toml") + "revoked = '../authority/revoked.pem'");
    hub.restart();
    let ids = [hub.detach(ENDLESS), hub.detach(ENDLESS)];
    hub.await_state(&ids[0], "running");
    hub.hub.signal("HUP");
    for line in ["pki revoke ada", "pki issue analyst ada --out again"] {
        Ran::of(&mut command(&hub.folder, line)).printed();
    }
    for file in ["key.pem", "certificate.pem"] {
        hub.folder.write(&format!("ada/{file}"), hub.read(&format!("again/{file}")));
    }
    for id in ids {
        assert!(hub.await_state(&id, "cancelled")["error"].as_str().unwrap().contains("revoked"));
    }
}

#[test]
fn a_second_worker_waits_until_the_first_of_its_name_has_left() {
    let hub = Deployment::new("[sites.south]");
    let first = hub.join("south", "", &[]);
    for file in ["key.pem", "certificate.pem"] {
        hub.folder.write(&format!("north/{file}"), hub.read(&format!("south/{file}")));
    }
    let second = site(&hub.folder, "north", &format!("connect = '{}'", hub.address), &[]);
    second.await_log("another worker is joined");
    assert_eq!(hub.submit(SUM, "").printed(), "150.0\n");
    drop(first);
    assert_eq!(hub.submit(SUM, "").printed(), "15.0\n");
}

#[test]
fn a_job_does_not_mix_two_exports_of_a_data_set() {
    let hub = Deployment::new("[sites.south]");
    let _south = hub.join("south", "", &[]);
    let script = "a = federated('visits'); if (sum(a) > 0) print('begun')\n\
                  while (TRUE) if (sum(a * federated('visits')) != 5500) stop('mixed')";
    let (mut client, _) = hub.begin(script, "");
    let next = hub.folder.write("south/next.csv", "age\n50\n40\n30\n20\n10\n");
    fs::rename(next, hub.folder.path("south/visits.csv")).unwrap();
    client.wait().assert_fails(1, &["site south", "changed", "run the job again"]);
}

/// Passes connections on, and hands over each so that it can be cut.
fn relay(target: String) -> (String, mpsc::Receiver<TcpStream>) {
    let (listener, (opened, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    drop(std::io::copy(&mut from, &mut to));
                    drop(to.shutdown(Shutdown::Both));
                });
            }
            drop(opened.send(near));
        }
    });
    (address, connections)
}

#[test]
fn a_dropped_connection_loses_and_repeats_nothing() {
    let hub = Deployment::new("[sites.south]");
    let (address, connections) = relay(hub.address.clone());
    let _south = hub.join("south", "", &[]);
    let (mut client, go_on) = hub.hold(SAVED_SUM, &format!("--coordinator {address}"));
    connections.recv().unwrap().shutdown(Shutdown::Both).unwrap();
    go_on();
    let ran = client.wait();
    assert_eq!((ran.printed(), &hub.read("work/sum")[..]), ("begun\n150.0\n", "150.0\n"));
    assert!(ran.stderr.contains("lost the coordinator"), "{}", ran.stderr);
}

#[test]
fn jobs_outlive_a_crash_and_the_running_one_says_so() {
    let mut hub = Deployment::new("[limits]\nrunning = 1");
    let done = hub.detach("print('kept'); write(7, 'seven')");
    let (mut client, _) = hub.begin(&format!("write(1, 'early'); {ENDLESS}"), "");
    hub.folder.write("work/x.csv", "1\n2\n");
    let queued = hub.submit("print(sum(read('x.csv')))", "--detach --input x.csv").printed().trim().to_owned();
    hub.restart();

    let ran = client.wait();
    ran.assert_fails(4, &["interrupted", "submit it again"]);
    assert_eq!((&ran.stdout[..], &hub.read("work/early")[..]), ("begun\n", "1\n"));
    assert_eq!(hub.ada(&format!("logs {queued} --follow")).printed(), "3.0\n");
    assert_eq!(hub.ada(&format!("logs {done}")).printed(), "kept\n");
    hub.ada(&format!("fetch {done}")).printed();
    assert_eq!(hub.read("work/seven"), "7\n");
}

#[test]
fn sigterm_lets_running_jobs_end_and_keeps_the_queue() {
    let mut hub = Deployment::new("health = 'health.sock'\n[limits]\nrunning = 1\ndrain_seconds = 600\n[sites.south]");
    let _south = hub.join("south", "", &[]);
    let (mut client, go_on) = hub.hold(SAVED_SUM, "");
    let queued = hub.detach(ENDLESS);
    hub.hub.signal("TERM");
    hub.hub.await_log("draining");
    go_on();
    hub.hub.wait().printed();
    hub.restart();
    assert_eq!((client.wait().printed(), &hub.read("work/sum")[..]), ("begun\n150.0\n", "150.0\n"));

    hub.await_state(&queued, "running");
    hub.hub.signal("TERM");
    hub.hub.await_log("draining");
    hub.submit("print(1)", "").assert_fails(4, &["shutting down"]);
    let health = Ran::of(&mut command(&hub.folder, "health hub/health.sock"));
    assert_eq!((health.status, &health.stdout[..]), (Some(1), "not serving\n"));
    hub.hub.signal("TERM");
    hub.hub.wait().printed();
    hub.restart();
    assert_eq!(hub.job(&queued)["state"], "interrupted");
}

/// The fixture has a job of Ada's that is done, one that was running and one that was queued.
fn with_fixture() -> Scratch {
    let (folder, fixture) = (certified(), repository().join("service/fixtures/state.v1"));
    for (file, _) in fedra_coordinator::folder::files_in(&fixture).unwrap() {
        folder.write(&format!("hub/state/{}", file.display()), fs::read(fixture.join(&file)).unwrap());
    }
    folder
}

#[test]
fn a_state_folder_of_version_1_opens_and_a_later_one_does_not() {
    let mut hub = Deployment::in_folder(with_fixture(), "[limits]\nkeep_days = 1000000", &[]);
    let ids = Vec::from_iter(
        json_lines(hub.ada("jobs --json").printed()).iter().map(|job| job["id"].as_str().unwrap().to_owned()),
    );
    assert_eq!(hub.ada(&format!("logs {}", ids[0])).printed(), "kept\n");
    assert_eq!(hub.ada(&format!("fetch {}", ids[0])).printed(), "seven\nseven.mtd\n");
    assert_eq!(hub.job(&ids[1])["state"], "interrupted");
    assert_eq!(hub.ada(&format!("logs {} --follow", ids[2])).printed(), "6.0\n");
    hub.hub.end();

    let later = with_fixture();
    let mut database = fs::read(later.path("hub/state/jobs.sqlite")).unwrap();
    // The last byte of `user_version` in SQLite's header.
    database[63] = 2;
    later.write("hub/state/jobs.sqlite", database);
    later.write("hub/coordinator.toml", "listen = '127.0.0.1:0'");
    let mut refusing = Process::start(&mut command(&later, "coordinator --config hub/coordinator.toml --insecure"));
    refusing.wait().assert_fails(2, &["version 2"]);
}

/// The fixture's first job is dated 2020.
#[test]
fn old_jobs_are_removed() {
    let hub = Deployment::in_folder(with_fixture(), "", &[]);
    let folders = || fedra_coordinator::folder::files_in(&hub.folder.path("hub/state/jobs")).ok();
    eventually(|| folders().filter(Vec::is_empty), || format!("{:?}", folders()));
    assert_eq!(json_lines(hub.ada("jobs --json").printed()).len(), 2);
}
