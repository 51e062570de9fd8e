//! The preview of a data set that is a query. The rehearsal has no socket and no password of its own.

use std::path::Path;

use super::*;
use crate::support::Postgres;

/// The text of every file in a folder.
fn all_text(folder: &Path) -> String {
    let read = |path: &Path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { all_text(&path) } else { read(&path) }).collect()
}

#[test]
fn a_query_is_rehearsed_and_leaves_neither_rows_nor_password_behind() {
    let Some(server) = Postgres::shared() else { return };
    let query = "SELECT id, 29 + id AS age, 'pat' || 'ient' || id AS who FROM generate_series(1, 60) AS id";
    let tables = format!(
        "[data_sets.visits]\ncolumns = ['age']\nperson = 'who'\n{}{}",
        server.table("visits", query, "'id'"),
        server.table("unused", "SELECT id FROM absent", "'id'")
    );
    let file = "require_approval = false\n[data_sets.visits]\nfile = 'visits.csv'\ncolumns = ['age']";
    let federation = Federation::new(&[("north", file), ("south", &tables)]);
    let hash = refused(&federation.submit(MEAN_AGE, ""));

    // The steward's own command now needs the variable.
    let (folder, config) = (federation.hub.folder.path("south"), federation.hub.read("south/site.toml"));
    let by_file = format!("password_file = '{}/password'", server.folder.display());
    federation.reconfigure("south", config.replace(&by_file, "password_env = 'CLINIC_PASSWORD'"));
    federation.steward("south", &format!("approve {hash}")).assert_fails(2, &["\"visits\"", "is not set"]);
    let mut show = command(&federation.hub.folder, &format!("approvals show {hash}"));
    let shown = Ran::of(show.current_dir(&folder).env("CLINIC_PASSWORD", Postgres::PASSWORD));
    assert_has(shown.printed(), &["visits: age", "means"]);
    assert!(!shown.stdout.contains("error"), "{}", shown.stdout);

    federation.reconfigure("south", config);
    federation.steward("south", &format!("approve {hash}")).printed();
    assert_eq!(federation.submit(MEAN_AGE, "").printed(), "59.5\n");
    let left = all_text(&folder) + &shown.stdout + &shown.stderr;
    assert!(!left.contains("Heron") && !left.contains("patient1"));
}
