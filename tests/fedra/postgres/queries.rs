//! What a query and its key may be.

use super::*;

#[test]
fn a_query_can_only_read() {
    let Some(server) = Postgres::shared() else { return };
    server.run(
        "CREATE TABLE kept AS SELECT 1 AS id; CREATE SEQUENCE tickets; \
         CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM kept RETURNING id'",
    );
    for (query, cause) in [
        ("DELETE FROM kept", "must be one SELECT"),
        ("DELETE FROM kept RETURNING id", "must be one SELECT"),
        ("WITH gone AS (DELETE FROM kept RETURNING id) SELECT * FROM gone", "must be one SELECT"),
        ("SELECT wipe() AS id", "read-only transaction"),
        ("SELECT nextval('tickets') AS id", "read-only transaction"),
        ("SELECT 1 AS id; COMMIT; DELETE FROM kept", "multiple commands"),
        ("SELECT 1 AS id) AS a, (SELECT 2", "syntax error"),
        ("SELECT $1::int AS id", "no parameters"),
        ("SELECT id FROM absent", "does not exist"),
    ] {
        Site::new(&server.table("t", query, "'id'")).assert_faulty(&["its query failed", cause]);
    }
    assert_eq!(server.run("SELECT count(*), nextval('tickets') FROM kept"), "1|1");
    let slow = server.table("t", "SELECT 1 AS id FROM pg_sleep(600)", "'id'") + "timeout_seconds = 1";
    Site::new(&slow).assert_faulty(&["`timeout_seconds`"]);
}

#[test]
fn each_row_needs_a_key_of_its_own() {
    let Some(server) = Postgres::shared() else { return };
    let site = |rows: &str, key| Site::new(&server.table("t", &format!("SELECT * FROM (VALUES {rows}) v(a, b)"), key));
    site("(1, 1), (2, 1), (1, 2)", "'a'").assert_faulty(&["does not tell all rows", "rows 1 and 2"]);
    site("(1.0, 1), (1.00, 2)", "'a'").assert_faulty(&["the same key"]);
    site("(1, 1), (2, NULL)", "['a', 'b']").assert_faulty(&["row 2", "has NULL"]);
    site("(1, 1)", "'c'").assert_faulty(&["`key` does not fit", "no column `c`"]);
    assert_has(site("(1, 1), (2, 1), (1, 2)", "['A', 'b']").check().printed(), &["3 rows"]);
}

#[test]
fn names_are_never_sql_and_a_query_may_end_as_people_end_it() {
    let Some(server) = Postgres::shared() else { return };
    let query = r#"SELECT 3 - n AS "the ""id""; --", n AS c0, 0 AS twice, 0 AS twice FROM generate_series(1, 2) AS n"#;
    let tables = [("t", " ORDER BY n; "), ("u", " -- a remark"), ("none", " WHERE false")].map(|(name, end)| {
        OPEN.replace(".t]", &format!(".{name}]")) + &server.table(name, &format!("{query}{end}"), r#"'the "id"; --'"#)
    });
    let site = Site::new(&tables.concat());
    let worker = site.start();
    let mut job = Job::at(&worker);
    assert_eq!(job.column("t", "c0").unwrap(), [2.0, 1.0]);
    assert_eq!(job.column("u", r#"the "id"; --"#).unwrap(), [1.0, 2.0]);
    assert!(job.column("none", "c0").unwrap().is_empty());
    assert_has(&job.column("t", "c0) FROM pg_authid --").unwrap_err().message, &["there is no column"]);
}

#[test]
fn a_query_is_a_data_set_like_any_other() {
    let Some(server) = Postgres::shared() else { return };
    let query = "SELECT n AS id, 'p' || (n - 1) / 2 AS who, n % 4 + 1 AS dose, '{}'::jsonb AS notes FROM generate_series(1, 12) n";
    let reversed = "SELECT -n AS place, 'p' || (n - 1) / 2 AS who, n AS y FROM generate_series(1, 12) n";
    let site = Site::new(&format!(
        "[data_sets.t]\ncolumns = ['id', 'dose']\nperson = 'who'\nmissing = {{ dose = 4 }}\n{}\
         [data_sets.same]\ncolumns = ['y']\nperson = 'who'\n{}[data_sets.reversed]\ncolumns = ['y']\nperson = 'who'\n{}",
        server.table("t", query, "'id'"),
        server.table("same", reversed, "'y'"),
        server.table("reversed", reversed, "'place'"),
    ));
    assert_has(site.check().printed(), &["12 rows", "6 people"]);
    let total = "print(sum(federated('t', columns=list('dose')), na.rm=TRUE))";
    assert_eq!(site.0.run(total, &["--simulate", "sites"]).printed(), "18.0\n");

    let worker = site.start();
    site.run("X = federated('t')\nprint(sum(X[, 'id'] * (X[, 'id'] <= 8)))")
        .assert_fails(3, &["at least 5 rows", "`person`"]);
    let paired =
        |other: &str| site.run(&format!("print(sum(federated('t', columns=list('id')) * federated('{other}')))"));
    assert_eq!(paired("same").printed(), "650.0\n");
    paired("reversed").assert_fails(1, &["paired by position"]);
    let by_address =
        format!("X = federated(addresses=list('{}/same'), ranges=list(list(0, 0), list(12, 1)))", worker.address);
    assert_eq!(site.0.run(&format!("{by_address}\nprint(sum(X))"), &["--insecure"]).printed(), "78.0\n");
}
