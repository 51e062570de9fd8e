//! The `.proto` files are enough for a client in another language.

use std::process::Command;

use super::Deployment;
use crate::support::{Ran, is_available, repository};

#[test]
fn a_python_client_submits_follows_and_fetches() {
    let python = repository().join("target/venv/bin/python");
    let packages = "the Python packages of .ci/requirements.txt in target/venv, where .ci/run installs them";
    if !is_available(packages, Command::new(&python).args(["-c", "import grpc_tools"])) {
        return;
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
