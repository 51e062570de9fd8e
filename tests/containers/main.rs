//! docker-compose.yml on a real engine. The scenarios share one federation, since it takes a while to come up.

#[path = "../fedra/support/prerequisite.rs"]
mod prerequisite;
#[path = "../fedra/support/ran.rs"]
mod ran;
mod stack;

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::ran::Ran;
use crate::stack::{REPOSITORY, Stack};

const SITES: [&str; 3] = ["north", "east", "west"];
const EXAMPLE: &str = "examples/breast-cancer/logistic.dml";

#[test]
fn the_compose_file_gives_a_federation_that_outlasts_its_faults() {
    let Some(stack) = Stack::new() else { return };
    let answer = the_demo_prints_the_pooled_answer(&stack);
    a_site_refuses_a_row(&stack);
    the_members_are_confined(&stack);
    a_disturbed_training_prints_the_same(&stack);
    jobs_outlive_the_coordinator(&stack, &answer);
    the_keys_are_made_once(&stack);
    a_site_that_is_gone_ends_the_job(&stack);
}

fn the_demo_prints_the_pooled_answer(stack: &Stack) -> String {
    let read = |site| fs::read_to_string(format!("{REPOSITORY}/examples/breast-cancer/sites/{site}/tumours.csv"));
    let [first, rest @ ..] = SITES.map(|site| read(site).unwrap());
    let pooled = rest.iter().fold(first, |all, file| all + file.split_once('\n').unwrap().1);
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("all")).unwrap();
    fs::write(folder.path().join("all/tumours.csv"), pooled).unwrap();
    let mut run = Command::new(env!("CARGO_BIN_EXE_fedra"));
    let expected = Ran::of(run.current_dir(REPOSITORY).args(["run", EXAMPLE, "--simulate"]).arg(folder.path()));

    assert!(expected.printed().starts_with("569 tumours"));
    let demo = stack.demo();
    assert_eq!(demo.printed(), expected.stdout);
    assert!(demo.stderr.contains("site west: not approved yet") && !demo.stderr.contains("did not finish"), "{demo:?}");
    assert_eq!(demo.stderr.matches("What would leave this site").count(), SITES.len());
    expected.stdout
}

fn approve(stack: &Stack, script: &str) {
    let ran = Ran::of(&mut stack.analyst(&format!("submit /tests/{script}")));
    ran.assert_fails(3, &["require_approval"]);
    let hash = &ran.stderr.split_once("approvals approve ").unwrap().1[..64];
    for site in SITES {
        stack.docker(&format!(
            "exec {} fedra approvals --config /etc/fedra/site.toml approve {hash}",
            stack.container(site)
        ));
    }
}

fn a_site_refuses_a_row(stack: &Stack) {
    approve(stack, "row.dml");
    let ran = Ran::of(&mut stack.analyst("submit /tests/row.dml"));
    ran.assert_fails(3, &["site east", "only aggregates", "row.dml:2:"]);
    assert_eq!(ran.stdout, "");
}

fn the_members_are_confined(stack: &Stack) {
    for site in SITES {
        let container = stack.inspect(site);
        assert_eq!(container["Config"]["User"], "65532:65532");
        let networks: Vec<_> = container["NetworkSettings"]["Networks"].as_object().unwrap().keys().collect();
        assert_eq!(networks, [&stack.network(site)]);
        let data = container["Mounts"].as_array().unwrap().iter().find(|mount| mount["Destination"] == "/data");
        assert_eq!(data.unwrap()["RW"], false);
    }
    // Only north has a port. It logs a caller that speaks plain text, as it does for the coordinator.
    let north = stack.inspect("north");
    let address = north["NetworkSettings"]["Networks"][stack.network("north")]["IPAddress"].as_str().unwrap();
    let callers =
        || stack.try_docker(&format!("logs {}", stack.container("north"))).stderr.matches("plain text").count();
    let call = |from| {
        let line = format!("exec {} fedra health --insecure --coordinator {address}:8001", stack.container(from));
        assert_eq!(stack.try_docker(&line).status, Some(1));
    };
    call("east");
    call("west");
    assert_eq!(callers(), 0);
    call("coordinator");
    assert!(callers() > 0);
}

fn a_disturbed_training_prints_the_same(stack: &Stack) {
    approve(stack, "training.dml");
    let undisturbed = stack.begin_training().finish();
    assert_eq!(undisturbed.printed().lines().count(), 60);
    // One site that listens, and one that dials out.
    for site in ["north", "east"] {
        let (container, network) = (stack.container(site), stack.network(site));
        let restart = [format!("restart -t 0 {container}")];
        let cut = ["disconnect".into(), format!("connect --alias {site}")];
        let cut = cut.map(|verb: String| format!("network {verb} {network} {container}"));
        let pause = ["pause", "unpause"].map(|verb| format!("{verb} {container}"));
        for (commands, notice) in [(&restart[..], "its values are rebuilt"), (&cut, ""), (&pause, "")] {
            let training = stack.begin_training();
            stack.docker(&commands[0]);
            if let Some(undo) = commands.get(1) {
                sleep(Duration::from_secs(5));
                stack.docker(undo);
            }
            let ran = training.finish();
            assert_eq!(ran.printed(), undisturbed.stdout, "{commands:?}");
            assert!(ran.stderr.contains(&format!("notice: site {site}: {notice}")), "{commands:?}: {}", ran.stderr);
        }
    }
}

fn jobs_outlive_the_coordinator(stack: &Stack, answer: &str) {
    let training = stack.begin_training();
    stack.docker(&format!("restart -t 0 {}", stack.container("coordinator")));
    training.finish().assert_fails(4, &["interrupted"]);

    let listed = Ran::of(&mut stack.analyst("jobs --json"));
    let jobs: Vec<serde_json::Value> = listed.printed().lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(jobs.iter().filter(|job| job["state"] == "interrupted").count(), 1);
    let is_demo = |job: &&serde_json::Value| job["script"].as_str().unwrap().ends_with("logistic.dml");
    let demo = jobs.iter().filter(is_demo).find(|job| job["state"] == "done").unwrap();
    assert_eq!(Ran::of(&mut stack.analyst(&format!("logs {}", demo["id"].as_str().unwrap()))).printed(), answer);

    for site in SITES {
        stack.await_health(site);
    }
    assert_eq!(Ran::of(&mut stack.analyst("")).printed(), answer);
}

fn the_keys_are_made_once(stack: &Stack) {
    let show = format!("exec {} fedra pki show tls/certificate.pem", stack.container("west"));
    let before = stack.docker(&show);
    Ran::of(&mut stack.compose("run --rm -T west-certificate")).printed();
    assert_eq!(stack.docker(&show), before);
}

fn a_site_that_is_gone_ends_the_job(stack: &Stack) {
    let training = stack.begin_training();
    stack.docker(&format!("rm --force {}", stack.container("west")));
    let removed = Instant::now();
    let ran = training.finish();
    ran.assert_fails(4, &["site west", "not regained in 30 s"]);
    assert!(ran.stdout.lines().count() < 60);
    println!("the job ended {:.1?} after its site", removed.elapsed());
}
