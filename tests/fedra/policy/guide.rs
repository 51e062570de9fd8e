//! Runs the commands of `docs/guides/site-guide.md`, on a free port of loopback.

use std::path::Path;

use super::*;
use crate::support::repository;

#[test]
fn the_site_guide_leads_to_a_running_worker() {
    let guide = std::fs::read_to_string(repository().join("docs/guides/site-guide.md")).unwrap();
    let scratch = Scratch::new();
    let binaries = Path::new(env!("CARGO_BIN_EXE_fedra")).parent().unwrap();
    let shell = |commands: &str| {
        let mut shell = Command::new("sh");
        shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        shell.current_dir(scratch.path("")).env_remove("RUST_LOG").args(["-ec", commands]);
        shell
    };
    let (mut worker, mut printed, mut compared) = (None::<Worker>, String::new(), 0);
    for block in guide.split("```").skip(1).step_by(2) {
        match (block.split_once('\n').unwrap(), &worker) {
            (("sh", start @ "fedra worker --config north/site.toml\n"), _) => {
                worker = Some(Worker::spawn(&mut shell(&format!("exec {start}"))));
            }
            (("sh", commands), Some(worker)) if commands.contains("kill -HUP") => {
                hang_up(worker, &format!("cd '{}'\n{commands}", scratch.path("").display()));
                assert!(!worker.log().contains("not reloaded"), "{}", worker.log());
            }
            (("sh", commands), _) => {
                let address = worker.as_ref().map_or("", |worker| &worker.address);
                let commands = commands.replace("0.0.0.0:8001", "127.0.0.1:0").replace("localhost:8001", address);
                printed = Ran::of(&mut shell(&commands)).printed().into();
            }
            (("text", expected), _) => {
                assert_eq!(printed, expected);
                compared += 1;
            }
            _ => {}
        }
    }
    assert!(worker.is_some() && compared == 4);
    assert_has(&printed, &["hub", "The chain holds"]);
}
