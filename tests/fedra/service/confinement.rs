//! A submitted script stays in its own folder and its own federation, and its results in the working folder.

use std::fs;
use std::net::TcpListener;

use fedra_proto::jobs_client::JobsClient;
use fedra_proto::upload::Part;
use fedra_proto::{Complete, FilePiece, Script, SourceFile, Submission, Upload};
use tonic::Code;

use super::{Deployment, Process, command, eventually, json_lines};
use crate::support::{Ran, Scratch};

#[test]
fn paths_and_addresses_lead_nowhere_else() {
    let hub = Deployment::new("");
    let secret = hub.folder.write("hub/state/secret.csv", "42\n");
    for path in ["../../../secret.csv", "a/../../../../secret.csv", secret.to_str().unwrap()] {
        hub.submit(&format!("print(sum(read('{path}')))"), "").assert_fails(1, &["within its own folder"]);
        hub.submit(&format!("write(1, '{path}')"), "").assert_fails(1, &["within its own folder"]);
    }
    assert_eq!(hub.read("hub/state/secret.csv"), "42\n");
    hub.submit("print(sum(read('hub/coordinator.toml')))", "").assert_fails(1, &["no such file", "--input"]);
    hub.submit("write(1, '.profile')", "").assert_fails(1, &["start with a dot"]);
    hub.submit("print(1)", "--input ../ada/key.pem").assert_fails(2, &["within its own folder"]);

    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = stranger.local_addr().unwrap();
    let script = format!("X = federated(addresses=list('{address}/x.csv'), ranges=list(list(0,0), list(5,1)))");
    hub.submit(&script, "").assert_fails(1, &["no site of this federation"]);
    let parts =
        format!(r#"[{{"address": "{address}", "filepath": "x", "dataType": "MATRIX", "begin": [0,0], "end": [5,1]}}]"#);
    hub.folder.write("work/parts.json", parts);
    let script = "X = read('parts.json', format='federated')";
    hub.submit(script, "--input parts.json").assert_fails(1, &["no site of this federation"]);
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.accept().is_err());

    fs::create_dir(hub.folder.path("elsewhere")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", hub.folder.path("work/link")).unwrap();
    hub.submit("write(1, 'a'); write(1, 'link/x')", "").assert_fails(1, &["leads out of the folder", "fedra fetch"]);
    assert_eq!(fs::read_dir(hub.folder.path("elsewhere")).unwrap().count(), 0);
    assert!(!hub.folder.path("work/a").exists());
}

#[test]
fn an_upload_is_checked_whatever_client_sends_it() {
    let folder = Scratch::new();
    folder.write("hub.toml", "listen = '127.0.0.1:0'");
    let hub = Process::start(&mut command(&folder, "coordinator --config hub.toml --insecure"));
    let address = hub.address_after("listening on ");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut jobs = runtime.block_on(JobsClient::connect(format!("http://{address}"))).unwrap();
    let mut submit = |parts: Vec<Part>| {
        let parts = tokio_stream::iter(parts.into_iter().map(|part| Upload { part: Some(part) }));
        runtime.block_on(jobs.submit(parts)).map(|job| job.into_inner().id).map_err(|status| status.code())
    };
    let script = |text: &str, key: &str| {
        let files = vec![SourceFile { name: "main.dml".into(), text: text.into() }];
        let script = Some(Script { files, ..Script::default() });
        Part::Submission(Submission { script, key: key.into(), ..Submission::default() })
    };
    let input = |path: &str| Part::Input(FilePiece { path: path.into(), data: "1\n".into() });
    let (one, end, escape) = (|| script("print(1)", ""), || Part::Complete(Complete {}), folder.path("escaped"));
    for parts in [
        vec![],
        vec![input("x"), end()],
        vec![Part::Submission(Submission::default()), end()],
        vec![one(), input("cut short")],
        vec![one(), input("../../../../escaped"), end()],
        vec![one(), input(escape.to_str().unwrap()), end()],
        vec![one(), input("a"), input("b"), input("a"), end()],
    ] {
        assert_eq!(submit(parts), Err(Code::InvalidArgument));
    }
    assert!(!escape.exists());
    let is_empty = || fs::read_dir(folder.path("state/jobs")).unwrap().next().is_none();
    eventually(|| is_empty().then_some(()), String::new);

    let library = folder.write("library.dml", "f = function() { print('read from the disk') }");
    let sourcing = || vec![script(&format!("source({library:?}) as it\nit::f()"), "once"), end()];
    let id = submit(sourcing()).unwrap();
    assert_eq!(submit(sourcing()).unwrap(), id);
    let ask = |line: &str| {
        Ran::of(command(&folder, &format!("{line} --coordinator {address} --insecure")).env("USER", "anonymous"))
    };
    ask(&format!("logs {id} --follow")).assert_fails(1, &["no such file"]);
    assert_eq!(json_lines(ask("jobs --json").printed()).len(), 1);
}
