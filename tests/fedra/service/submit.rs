//! A submitted job does what `fedra run` does.

use std::fs;

use super::{Deployment, Process, SUM, certified, command, json_lines, site};
use crate::support::{Ran, Scratch};

#[test]
fn both_kinds_of_site_give_the_pooled_answer_and_each_exit_status() {
    let folder = certified();
    let north = site(&folder, "north", "listen = '127.0.0.1:0'", &[]);
    let address = north.address_after("listening on ");
    let hub = Deployment::in_folder(folder, &format!("[sites.north]\naddress = '{address}'\n[sites.south]"), &[]);
    let _south = hub.join("south", "", &[]);

    let ran = hub.submit(SUM, "--explain --stats --stats-json stats.json --planner federated --compress off");
    assert_eq!(ran.printed(), "165.0\n");
    for phrase in ["north (5 rows), south (5 rows)", "plan 1:", "round"] {
        assert!(ran.stderr.contains(phrase), "{}", ran.stderr);
    }
    let stats: serde_json::Value = serde_json::from_str(&hub.read("work/stats.json")).unwrap();
    assert_eq!(stats["sites"][1]["name"], "south");
    assert!(hub.read("north/audit.jsonl").contains(r#""peer":"hub","analyst":"ada""#));

    let by_address =
        format!("print(sum(federated(addresses=list('{address}/visits.csv'), ranges=list(list(0,0), list(5,1)))))");
    assert_eq!(hub.submit(&by_address, "").printed(), "15.0\n");
    hub.submit("print(toString(federated('visits')))", "").assert_fails(3, &["script.dml:1:", "north"]);
    drop(north);
    hub.submit(SUM, "").assert_fails(4, &["north"]);
}

#[test]
fn named_results_reach_the_client() {
    let hub = Deployment::new("");
    hub.submit("output(both=list(count=3, word='x'))", "").printed();
    let named: serde_json::Value = serde_json::from_str(&hub.read("work/outputs.json")).unwrap();
    assert_eq!(named["outputs"][0]["entries"][0], serde_json::json!({"name": "count", "type": "integer", "value": 3}));
}

#[test]
fn output_errors_and_files_are_those_of_a_local_run() {
    let hub = Deployment::new("");
    let script = r#"
        source("../shared/twice.dml") as twice
        source("lib/scale.dml") as scale
        X = read("data/x.csv")
        print("é " + twice::of(sum(X)) + " " + scale::by(sum(read("more/y.csv", format="csv")), $k) + " " + $1)
        print(sum(rand(rows=3, cols=3)) + sum(colMeans(scale(X, TRUE, FALSE))))
        for (i in 1:3000) print(i)
        write(X * 2, "out/deep/y.csv", format="csv")
        write(read("out/deep/y.csv") + 1, "data/x.csv", format="csv")
        print(sum(read("data/x.csv")))
        write(matrix(1.5, 300000, 1), "big.csv", format="csv")
        write(X, "x.mtx", format="mm")
        scale::fail()
    "#;
    let prepare = |folder: &Scratch| {
        folder.write("shared/twice.dml", "of = function(double x) return (double y) { y = 2 * x }");
        folder.write("work/lib/other.dml", "\u{feff}one = function() return (int y) { y = 1 }\r\n");
        let scale = "source('other.dml') as other\nsource('./lib/../lib/scale.dml') as itself\n\
                     by = function(double x, double k) return (double y) { y = k * x * other::one() }\n\
                     fail = function() { stop('the end') }";
        folder.write("work/lib/scale.dml", scale);
        folder.write("work/data/x.csv", "1;2\n3;4\n");
        folder.write("work/data/x.csv.mtd", r#"{"format": "csv", "sep": ";"}"#);
        folder.write("work/more/y.csv", "5\n6\n");
        folder.write("work/more/empty", "");
        folder.write("work/x.mtx.mtd", "stale");
        folder.write("work/script.dml", script);
    };
    let (local, flags) = (Scratch::new(), "--seed 7 -nvargs k=3 -args -4");
    [&local, &hub.folder].into_iter().for_each(prepare);

    let expected = Ran::of(command(&local, &format!("run script.dml {flags}")).current_dir(local.path("work")));
    expected.assert_fails(1, &["the end", "lib/scale.dml:4:"]);
    assert!(expected.stdout.starts_with("é 20.0 33.0 -4\n") && expected.stdout.ends_with("3000\n24.0\n"));
    let ran = hub.submit(script, &format!("--input data/x.csv --input ./more {flags}"));
    assert_eq!((ran.status, &ran.stdout), (expected.status, &expected.stdout));
    assert_eq!(ran.stderr.split_once('\n').unwrap().1, expected.stderr);
    for file in ["out/deep/y.csv", "out/deep/y.csv.mtd", "data/x.csv", "big.csv", "x.mtx", "x.mtx.mtd"] {
        let [here, there] = [&local, &hub.folder].map(|folder| fs::read(folder.path(&format!("work/{file}"))).ok());
        assert!(here == there, "{file}");
    }
    hub.submit(SUM, "").assert_fails(2, &["no sites", "`[sites.NAME]`"]);
    hub.submit("print(1 +)", "").assert_fails(1, &["script.dml:1:"]);
}

#[test]
fn a_detached_job_is_its_analysts_alone() {
    let hub = Deployment::new("");
    let id = hub.detach("print('one'); write(2.5, 'out/x')");
    assert_eq!(hub.ada(&format!("logs {id} --follow")).printed(), "one\n");
    assert!(!hub.folder.path("work/out").exists());

    for action in ["logs", "cancel", "fetch", "delete"] {
        Ran::of(&mut hub.command("bob", &format!("{action} {id}"))).assert_fails(2, &["you have no job"]);
    }
    assert_eq!(Ran::of(&mut hub.command("bob", "jobs --json")).printed(), "");
    hub.folder.write("north/fedra.toml", hub.read("ada/fedra.toml"));
    Ran::of(&mut hub.command("north", "jobs")).assert_fails(3, &["jobs are for analysts"]);
    hub.ada("jobs --insecure").assert_fails(4, &["certificates"]);
    hub.folder.write("bob/fedra.toml", format!("certified_name = 'other'\n{}", hub.read("ada/fedra.toml")));
    Ran::of(&mut hub.command("bob", "jobs")).assert_fails(4, &["other", "hub"]);

    assert_eq!(hub.ada(&format!("fetch {id} --into got")).printed(), "got/out/x\ngot/out/x.mtd\n");
    assert_eq!(hub.read("work/got/out/x"), "2.5\n");
    assert_eq!(hub.ada(&format!("cancel {id}")).printed(), format!("job {id}: done\n"));

    let failed = hub.submit("print('two'); write(1, 'y'); stop('no')", "--json");
    let events = json_lines(&failed.stdout);
    let kinds: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!((failed.status, &kinds[..]), (Some(1), &["job", "output", "result", "result", "job"][..]));
    assert_eq!((&events[1]["text"], &events[4]["exit_status"]), (&"two\n".into(), &1.into()));
    let listed = json_lines(hub.ada("jobs --json").printed());
    assert_eq!(Vec::from_iter(listed.iter().map(|job| &job["state"])), ["done", "failed"]);
    assert!(hub.ada("jobs").printed().contains(&format!("{id}  done")));

    hub.ada(&format!("delete {id}")).printed();
    hub.ada(&format!("logs {id}")).assert_fails(2, &["you have no job"]);
    assert!(!hub.folder.path(&format!("hub/state/jobs/{id}")).exists());
}

#[test]
fn plain_text_takes_a_flag_and_a_wrong_setting_is_named() {
    let folder = Scratch::new();
    let start = |settings: &str| {
        folder.write("hub.toml", format!("listen = '127.0.0.1:0'\n{settings}"));
        command(&folder, "coordinator --config hub.toml")
    };
    Ran::of(&mut start("")).assert_fails(2, &["no certificates", "--insecure"]);
    Ran::of(&mut start("stat = 'x'")).assert_fails(2, &["hub.toml", "unknown field `stat`"]);
    Ran::of(&mut start("[limits]\nrunning = 0")).assert_fails(2, &["running"]);
    Ran::of(&mut start("[limits]\nupload = 5")).assert_fails(2, &["with its unit"]);

    let hub = Process::start(start("").arg("--insecure"));
    let address = hub.address_after("listening on ");
    hub.await_log("plain text");
    Ran::of(start("").arg("--insecure")).assert_fails(2, &["another coordinator is using it"]);
    folder.write("one.dml", "print(1)");
    let submit = |flags: &str| Ran::of(&mut command(&folder, &format!("submit one.dml {flags}")));
    submit("").assert_fails(2, &["no coordinator is named", "FEDRA_CONFIG"]);
    submit(&format!("--coordinator {address}")).assert_fails(2, &["--insecure"]);
    assert_eq!(submit(&format!("--coordinator {address} --insecure")).printed(), "1\n");
}
