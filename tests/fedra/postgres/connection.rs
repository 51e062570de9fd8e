//! TLS, the password, and servers that are down.

use std::fs;

use super::*;

const NUMBERS: &str = "SELECT n AS id FROM generate_series(1, 10) AS n";
const SUM: &str = "print(sum(federated('t')))";

/// The table with the line of this key replaced by `line`.
fn with(table: &str, key: &str, line: &str) -> String {
    table
        .lines()
        .map(|old| if old.starts_with(&format!("{key} =")) { line } else { old })
        .collect::<Vec<_>>()
        .join("\n")
        + "\n"
}

#[test]
fn the_server_must_have_the_hosts_name_from_the_authority() {
    let Some(server) = Postgres::shared() else { return };
    let table = server.table("t", NUMBERS, "'id'");
    assert_has(Site::new(&table).check().printed(), &["10 rows"]);

    Site::new(&table.replace("authority.pem", "other-authority.pem"))
        .assert_faulty(&["no verified TLS", "certificate"]);
    Site::new(&table.replace("localhost", "127.0.0.1")).assert_faulty(&["no verified TLS", "not valid for name"]);
    Site::new(&table.replace("authority.pem", "password")).assert_faulty(&["no certificate in PEM form"]);

    let by_system_roots = Site::new(&with(&table, "authority", ""));
    by_system_roots.assert_faulty(&["no verified TLS"]);
    let mut check = by_system_roots.command(&["--check"]);
    assert_has(Ran::of(check.env("SSL_CERT_FILE", server.folder.join("authority.pem"))).printed(), &["10 rows"]);
}

#[test]
fn a_server_without_tls_is_used_only_when_the_steward_says_so_and_its_end_is_a_clear_error() {
    let Some(server) = Postgres::without_tls() else { return };
    let table = server.table("t", NUMBERS, "'id'");
    Site::new(&table).assert_faulty(&["no verified TLS", "does not support TLS"]);
    let socket = with(&with(&table, "authority", ""), "host", &format!("host = {:?}", server.folder));
    assert_has(Site::new(&with(&socket, "password_file", "")).check().printed(), &["10 rows"]);

    let plain = with(&table, "authority", "tls = false");
    let site = Site::new(&(with(&plain, "password_file", "password_file = 'secret'") + "refresh_seconds = 0"));
    site.0.write("sites/north/secret", format!("{}\r\n", Postgres::PASSWORD));
    let (worker, port) = (site.start(), format!("port {}", server.port));
    assert_eq!(site.run(SUM).printed(), "55.0\n");
    drop(server);
    let ran = site.run(SUM);
    ran.assert_fails(4, &["north", "its database cannot be reached"]);
    assert_lacks(&ran.stderr, &["localhost", &port, "refused"]);
    await_log(&worker, 0, &port);
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let table = format!(
        "[data_sets.t.postgres]\nhost = '127.0.0.1'\nport = {}\ntls = false\ndatabase = 'd'\nuser = 'u'\n\
         query = 'SELECT 1 AS id'\nkey = 'id'\ntimeout_seconds = 1",
        silent.local_addr().unwrap().port()
    );
    Site::new(&table).assert_faulty(&["cannot be reached", "no answer in 1 s"]);
}

#[test]
fn no_output_has_the_password_whether_it_is_right_or_wrong() {
    let Some(server) = Postgres::shared() else { return };
    let table = server.table("t", NUMBERS, "'id'");
    Site::new(&with(&table, "password_file", "")).assert_faulty(&["cannot log in", "state `password_file`"]);
    let site = Site::new(&with(&table, "password_file", "password_env = 'CLINIC_PASSWORD'"));
    site.assert_faulty(&["cannot log in", "is not set"]);

    for (password, status) in [(Postgres::PASSWORD, 0), ("wrong Heron", 4)] {
        let command = |flags: &[&str]| {
            let mut command = site.command(flags);
            command.env("CLINIC_PASSWORD", password).env("RUST_LOG", "trace");
            command
        };
        let (checked, worker) = (Ran::of(&mut command(&["--check"])), site.start_with(&mut command(&[])));
        let ran = site.run(SUM);
        assert_eq!(ran.status, Some(status), "{ran:?}");
        await_log(&worker, 0, if status == 0 { "loaded" } else { "password authentication failed" });
        let audit = fs::read_to_string(site.0.path("sites/north/audit.jsonl")).unwrap();
        assert_lacks(&format!("{checked:?} {ran:?} {audit} {}", worker.log()), &["Heron"]);
        assert_lacks(&format!("{ran:?} {audit}"), &["authentication", "localhost", "generate_series"]);
    }
}

#[test]
fn a_faulty_table_is_refused_without_quoting_a_password() {
    let table = |keys: &str| format!("postgres = {{ database = 'd', user = 'u', query = 'q', key = 'k', {keys} }}");
    for (data_set, phrase) in [
        (table("host = 'localhost', password = 'Heron'"), "name that as `password_file`"),
        (table("host = 'localhost', pasword = 'Heron'"), "did you mean `password_"),
        (table("host = 'localhost', password = Heron"), "line 3"),
        (table("host = 'localhost' pwd = 'Heron'"), "line 3"),
        ("[data_sets.t.postgres]\nPassword = Heron".into(), "line 4"),
        ("postgres = 'postgresql://u:Heron@localhost/d'".into(), "no URL"),
        (table("host = 'u:Heron@localhost'"), "a name or an address alone"),
        (table("host = 'localhost', password_file = 'a', password_env = 'B'"), "not both"),
        (table("host = 'localhost', tls = false, authority = 'a.pem'"), "cannot hold"),
        (table("host = 'localhost'") + "\nfile = 'a.csv'", "one of `file`, `postgres` and `spark`"),
        (table("host = 'localhost'") + "\nread = { sep = ';' }", "`sep`"),
        ("min_rows = 9".into(), "one of `file`, `postgres` and `spark`"),
    ] {
        let ran = Site::new(&format!("[data_sets.t]\n{data_set}")).check();
        ran.assert_fails(2, &[phrase]);
        assert_lacks(&ran.stderr, &["Heron"]);
    }
}
