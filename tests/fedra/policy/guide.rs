//! Runs the commands of `docs/guides/site-guide.md`, on a free port of loopback.

use super::*;
use crate::support::Guide;

#[test]
fn the_site_guide_leads_to_a_running_worker() {
    let guide = Guide::open("docs/guides/site-guide.md");
    let (mut worker, mut printed) = (None::<Worker>, String::new());
    let compared = guide.follow(|commands| {
        match &worker {
            _ if commands == "fedra worker --config north/site.toml\n" => {
                let file = std::fs::read_to_string(guide.folder.path("north/site.toml")).unwrap();
                guide.folder.write("north/site.toml", file.replace("\nconsole = 8002", "\nconsole = 0"));
                worker = Some(Worker::spawn(&mut guide.shell(&format!("exec {commands}"))));
            }
            Some(worker) if commands.contains("kill -HUP") => {
                hang_up(worker, &format!("cd '{}'\n{commands}", guide.folder.path("").display()));
                assert!(!worker.log().contains("not reloaded"), "{}", worker.log());
            }
            _ => {
                let address = worker.as_ref().map_or("", |worker| &worker.address);
                let commands = commands.replace("0.0.0.0:8001", "127.0.0.1:0").replace("localhost:8001", address);
                printed = Ran::of(&mut guide.shell(&commands)).printed().into();
            }
        }
        printed.clone()
    });
    assert!(worker.is_some() && compared == 5);
    assert_has(&printed, &["hub", "The chain holds"]);
}
