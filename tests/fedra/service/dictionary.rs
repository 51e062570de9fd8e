//! An analyst who can only submit jobs gets from the stewards' files to a script that runs.

use super::*;
use crate::dictionary::{STUDY, write_exports};

/// Drafts a site's configuration, fills in what it leaves open, and starts the worker, which dials in.
fn start_drafted(deployment: &Deployment, name: &str, more: &str) -> Process {
    let folder = &deployment.folder;
    write_exports(folder, name, 0);
    let init = format!("worker --init {name}/patients.csv {name}/labs.csv --config {name}/site.toml");
    Ran::of(&mut command(folder, &init)).printed();
    let draft = deployment.read(&format!("{name}/site.toml"));
    let head = format!("connect = '{}'\nallow = ['hub']\n{TLS}", deployment.address);
    folder.write(&format!("{name}/site.toml"), format!("{head}{draft}{more}"));
    let site = Process::start(&mut command(folder, &format!("worker --config {name}/site.toml")));
    site.await_log("joined 127.");
    site
}

#[test]
fn a_study_is_written_on_made_up_sites_before_any_steward_is_asked() {
    // It takes each connection and drops it, as a site that is down behind a proxy does.
    let down = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sites = format!("[sites.north]\n[sites.south]\n[sites.east]\naddress = '{}'", down.local_addr().unwrap());
    std::thread::spawn(move || down.incoming().for_each(drop));
    let deployment = Deployment::new(&sites);
    let barred = "[data_sets.barred]\nfile = 'patients.csv'\ncategories.sex = ['secret']\nallow = ['other']\n";
    let _sites = [start_drafted(&deployment, "north", ""), start_drafted(&deployment, "south", barred)];

    let ran = deployment.ada("sites");
    ran.assert_fails(4, &["1 of 3 sites"]);
    for phrase in
        ["east: cannot connect", "sex (category)", "\"case\", \"control\"", "south: \"barred\": it does not let"]
    {
        assert!(ran.stdout.contains(phrase), "no {phrase:?} in:\n{}", ran.stdout);
    }
    let json = deployment.ada("sites --json").stdout;
    let south = &serde_json::from_str::<Value>(&json).unwrap()["sites"][2];
    assert_eq!((&south["certificate"]["name"], &south["data_sets"][0]["ok"]), (&"south".into(), &false.into()));
    assert!(!south.to_string().contains("secret") && !json.contains("surname") && !json.contains("Zwirn"), "{json}");
    assert!(deployment.read("north/audit.jsonl").contains(r#""analyst":"ada""#));

    let ran = deployment.ada("synthesize made --rows 100");
    assert_eq!(
        (ran.printed(), ran.stderr.matches("is left out").count()),
        ("made up 2 sites of 100 people each in \"made\"\n", 2)
    );
    deployment.folder.write("work/study.dml", STUDY);
    assert!(deployment.ada("run study.dml --simulate made").printed().starts_with("200 people"));
    assert!(!deployment.folder.path("north/approvals/studies").read_dir().is_ok_and(|mut it| it.next().is_some()));

    deployment.folder.write("north/fedra.toml", format!("coordinator = '{}'\n{TLS}", deployment.address));
    Ran::of(&mut deployment.command("north", "sites")).assert_fails(3, &["for analysts"]);
}
