//! A site that runs only the scripts that its steward has approved.

use std::fs;

use fedra_proto::site_client::SiteClient;
use fedra_proto::{Hello, Script, SourceFile, ToSite, to_site};
use tokio_stream::StreamExt;

use super::{Deployment, Process, SUM, TLS, certified, command, eventually, json_lines, site};
use crate::support::{Ran, Raw, Scratch, Udf, repository};

const SCRIPT: &str = "source('lib.dml') as lib # \u{1b}[2K\u{202e}\nprint(lib::total(federated('visits')) * $k)";
const LIBRARY: &str = "total = function(matrix[double] X) return (double s) { s = sum(X) }";

fn steward(folder: &Scratch, line: &str) -> Ran {
    Ran::of(command(folder, &format!("approvals {line}")).current_dir(folder.path("south")))
}

/// The hash that a refusal asks the steward to approve.
#[track_caller]
fn refused(ran: &Ran) -> String {
    ran.assert_fails(3, &["south", "require_approval", "fedra approvals approve "]);
    ran.stderr.split_once("approvals approve ").unwrap().1[..64].into()
}

#[test]
fn a_script_waits_is_read_approved_and_withdrawn() {
    let hub = Deployment::new("[sites.south]");
    let mut south = hub.join("south", "require_approval = true", &[]);
    let steward = |line: &str| steward(&hub.folder, line);
    hub.folder.write("work/lib.dml", LIBRARY);
    let hash = refused(&hub.submit(SCRIPT, "-nvargs k=2"));
    assert_eq!(refused(&hub.submit(SCRIPT, "-nvargs k=2")), hash);
    assert!(steward("list").printed().contains(&format!("{hash}  waiting")));
    let shown = steward(&format!("show {}", &hash[..12])).printed().to_owned();
    for phrase in
        ["coordinator hub, for the analyst ada", "$k = \"2\"", r"# \u{1b}[2K\u{202e}", "file 2 of 2: lib.dml", LIBRARY]
    {
        assert!(shown.contains(phrase), "no {phrase:?} in {shown}");
    }
    steward("approve 1").assert_fails(2, &["12 digits"]);
    steward(&format!("approve {hash} --by grace")).printed();
    assert_eq!(hub.submit(SCRIPT, "-nvargs k=2").printed(), "300.0\n");

    let other_argument = refused(&hub.submit(SCRIPT, "-nvargs k=3"));
    hub.folder.write("work/lib.dml", LIBRARY.replace("sum", "max"));
    let other_file = refused(&hub.submit(SCRIPT, "-nvargs k=2"));
    assert!(other_argument != hash && other_file != hash);
    assert!(steward(&format!("withdraw {other_argument}")).printed().starts_with("Turned down"));
    let waiting = format!("south/approvals/waiting/{other_file}");
    hub.folder.write(&waiting, hub.read(&waiting).replace("max", "sum"));
    steward(&format!("approve {other_file}")).assert_fails(1, &["do not have this hash"]);

    // A withdrawal stops a running job, and one made while the worker is down is logged when it is back.
    let training = "X = federated('visits'); i = 0; while (sum(X + i) > 0) { i = i + 1; if (i == 1) print('begun') }";
    let endless = refused(&hub.submit(training, ""));
    steward(&format!("approve {endless}")).printed();
    let (mut client, _) = hub.begin(training, "");
    steward(&format!("withdraw {endless}")).printed();
    client.wait().assert_fails(3, &["no longer"]);
    let decisions = || {
        let entries = json_lines(&hub.read("south/audit.jsonl"));
        let decided = entries.iter().filter(|entry| entry["event"] == "approved" || entry["event"] == "withdrawn");
        Vec::from_iter(decided.map(|entry| format!("{} {}", entry["event"], entry["script"]).replace('"', "")))
    };
    eventually(|| (decisions().len() == 3).then_some(()), || format!("{:?}", decisions()));
    south.end();
    steward(&format!("withdraw {hash}")).printed();
    let _south = hub.join("south", "require_approval = true", &[]);
    hub.folder.write("work/lib.dml", LIBRARY);
    assert_eq!(refused(&hub.submit(SCRIPT, "-nvargs k=2")), hash);
    let expected = [("approved", &hash), ("approved", &endless), ("withdrawn", &endless), ("withdrawn", &hash)];
    assert_eq!(decisions(), expected.map(|(event, hash)| format!("{event} {hash}")));
    assert!(Ran::of(&mut command(&hub.folder, "audit south/audit.jsonl")).printed().contains("grace"));
}

#[test]
fn an_approval_of_version_1_holds_for_run_and_submit_alike() {
    let folder = certified();
    let fixture = fs::read_dir(repository().join("worker/fixtures/approval.v1")).unwrap().next().unwrap().unwrap();
    folder.write(
        &format!("south/approvals/approved/{}", fixture.file_name().display()),
        fs::read(fixture.path()).unwrap(),
    );
    let south = site(&folder, "south", "listen = '127.0.0.1:0'\nrequire_approval = true", &[]);
    let sites = format!("[sites.south]\naddress = '{}'\n", south.address_after("listening on "));
    folder.write("hub/federation.toml", format!("{sites}{TLS}"));
    let federation = ["--federation", "hub/federation.toml"];

    assert_eq!(folder.run(SUM, &federation).printed(), "150.0\n");
    let modelling = "X = federated('visits'); print(sum(scale(X, TRUE, TRUE)))";
    let hash = refused(&folder.run(modelling, &federation));
    assert!(steward(&folder, &format!("show {hash}")).printed().contains("<library>/scale.dml"));
    assert!(Ran::of(command(&folder, "sites").args(federation)).printed().contains("visits"));
    let hub = Deployment::in_folder(folder, &sites, &[]);
    assert_eq!(hub.submit(SUM, "").printed(), "150.0\n");
    assert_eq!(refused(&hub.submit(modelling, "")), hash);
}

#[test]
fn what_waits_is_bounded_and_is_what_its_hash_says() {
    let folder = Scratch::new();
    folder.write("south/visits.csv", "age\n1\n2\n3\n4\n5\n");
    folder.write("south/site.toml", "require_approval = true\n[data_sets.visits]\nfile = 'visits.csv'");
    let south =
        Process::start(&mut command(&folder, "worker --config south/site.toml --insecure --listen 127.0.0.1:0"));
    let address = south.address_after("listening on ");
    folder.write("federation.toml", format!("[sites.south]\naddress = '{address}'"));
    let run = |script: &str| folder.run(script, &["--federation", "federation.toml", "--insecure"]);

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let refusal = runtime.block_on(async {
        let hello = to_site::Message::Hello(Hello { script_hash: "a".repeat(64), ..Raw::hello() });
        let files = vec![SourceFile { name: "harmless.dml".into(), text: "print(1)".into() }];
        let messages = [hello, to_site::Message::Script(Script { files, ..Script::default() })];
        let messages =
            tokio_stream::iter(messages.map(|it| ToSite { message: Some(it) })).chain(tokio_stream::pending());
        let mut client = SiteClient::connect(format!("http://{address}")).await.unwrap();
        client.session(messages).await.unwrap().into_inner().filter_map(Result::err).next().await.unwrap()
    });
    assert!(refusal.message().contains("do not have the hash"), "{refusal}");

    let (mut nameless, mut udf) = (Raw::connect(&address), Udf::default());
    let visits = udf.open("visits");
    assert!(nameless.fetch(&udf, visits).unwrap_err().message.contains("require_approval"));

    run(&format!("{SUM}\n# {}", "x".repeat(1 << 20))).assert_fails(3, &["over 1 MiB"]);
    (0..20).for_each(|number| drop(refused(&run(&format!("{SUM} # {number}")))));
    run(SUM).assert_fails(3, &["20 of them from one analyst"]);
    assert_eq!(steward(&folder, "list").printed().matches("waiting").count(), 20);
}
