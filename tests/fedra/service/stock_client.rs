//! The `.proto` files are enough for a client in another language.

use std::io::Write;
use std::process::Command;

use super::Deployment;
use crate::support::{Ran, repository};

#[test]
fn a_python_client_submits_follows_and_fetches() {
    let python = repository().join("target/venv/bin/python");
    if !Command::new(&python).args(["-c", "import grpc_tools"]).output().is_ok_and(|ran| ran.status.success()) {
        let lack = "target/venv lacks the Python packages of .ci/requirements.txt, which .ci/run installs";
        assert!(std::env::var_os("FEDRA_TEST_PYTHON").is_none(), "{lack}");
        // Not `eprintln`, which the test harness would hide.
        return writeln!(std::io::stderr(), "SKIPPED the stock gRPC client: {lack}").unwrap();
    }
    let hub = Deployment::new("[sites.south]");
    let _south = hub.join("south", "", &[]);
    let mut generate = Command::new(&python);
    generate.current_dir(hub.folder.path("")).args(["-m", "grpc_tools.protoc", "-I"]).arg(repository().join("proto"));
    generate.args(["--python_out=.", "--grpc_python_out=.", "fedra/v1/jobs.proto", "fedra/v1/script.proto"]);
    Ran::of(&mut generate).printed();

    let submit = |script: &str| {
        hub.folder.write("work/script.dml", script);
        let mut client = Command::new(&python);
        client.current_dir(hub.folder.path("work")).env_clear().env("PYTHONPATH", hub.folder.path(""));
        Ran::of(client.arg(repository().join("examples/client/submit.py")).args([
            &hub.address,
            "../ada",
            "script.dml",
            "k=2",
        ]))
    };
    assert_eq!(submit("s = $k * sum(federated('visits')); print(s); write(s, 'out/s')").printed(), "300.0\n");
    assert_eq!(hub.read("work/out/s"), "300.0\n");
    submit("print(toString(federated('visits')))").assert_fails(3, &["south"]);
}
