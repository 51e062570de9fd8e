//! The value of each of PostgreSQL's types.

use super::*;

#[test]
fn each_type_gives_its_numbers() {
    let Some(server) = Postgres::shared() else { return };
    server.run("CREATE DOMAIN score AS numeric(5, 2); CREATE DOMAIN high_score AS score");
    let infinity = f64::INFINITY;
    let cases = [
        ("boolean", ["t", "f"], [1.0, 0.0]),
        ("smallint", ["-32768", "32767"], [-32768.0, 32767.0]),
        ("integer", ["-1", "2147483647"], [-1.0, 2147483647.0]),
        ("bigint", ["-9007199254740991", "255"], [-9007199254740991.0, 255.0]),
        ("real", ["0.1", "-6.1"], [0.1, -6.1]),
        ("float8", ["0.30000000000000004", "-Infinity"], [0.30000000000000004, -infinity]),
        ("numeric", ["-0.1234567890123456789", "12.000"], [-0.123_456_789_012_345_68, 12.0]),
        ("numeric", ["NaN", "1e-30"], [f64::NAN, 1e-30]),
        ("high_score", ["345.10", "-1"], [345.1, -1.0]),
        ("date", ["2020-03-01", "1957-07-02"], [18322.0, -4566.0]),
        ("date", ["infinity", "-infinity"], [infinity, -infinity]),
        ("timestamp", ["2020-03-01 12:00", "1969-12-31 18:00"], [18322.5, -0.25]),
        ("timestamp", ["infinity", "-infinity"], [infinity, -infinity]),
        ("timestamptz", ["2020-03-01 08:00+02", "2020-03-01 09:00"], [18322.25, 18322.0]),
        ("time", ["06:00", "24:00"], [0.25, 1.0]),
        ("interval", ["2 days 12 hours", "-6 hours"], [2.5, -0.25]),
        ("varchar(9)", ["7", "1.5"], [7.0, 1.5]),
    ];
    let row = |row: usize| cases.map(|(kind, texts, _)| format!("'{}'::{kind}", texts[row])).join(", ");
    let query = format!("VALUES ({}, 1), ({}, 2), ({}3)", row(0), row(1), "NULL, ".repeat(cases.len()));
    let site = Site::new(&format!("{OPEN}{}", server.table("t", &query, &format!("'column{}'", cases.len() + 1))));
    let worker = site.start();
    let mut job = Job::at(&worker);
    for (position, (kind, _, [first, second])) in cases.into_iter().enumerate() {
        let cells = job.column("t", &format!("column{}", position + 1)).unwrap();
        assert_eq!(format!("{cells:?}"), format!("{:?}", [first, second, f64::NAN]), "{kind}");
    }
}

#[test]
fn a_table_is_the_same_table_as_its_csv() {
    let Some(server) = Postgres::shared() else { return };
    server.run(
        "CREATE EXTENSION citext; CREATE TYPE sex AS ENUM ('male', 'female'); \
         CREATE TABLE people (id int, sex sex, seen date, at timestamp, ill bool, bmi real, icd numeric(5, 2), \
           ward char(6), town citext, tag uuid, note text); \
         INSERT INTO people VALUES \
           (1, 'male', '2020-03-01', '2020-03-01 08:15:30', true, 22.1, 345.10, 'A', 'Köln', \
            'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'fine'), \
           (2, 'female', '1957-07-02', NULL, false, NULL, 7.25, 'B 2', 'Ulm', NULL, ''), \
           (3, NULL, NULL, '1999-12-31 23:59:59', NULL, 30.5, NULL, NULL, NULL, NULL, 'two words')",
    );
    let site = Site::new(&format!(
        "{OPEN}types = {{ icd = 'text' }}\n{}\
         [data_sets.file]\nrelease = 'rows'\nfile = 'people.csv'\ntypes = {{ icd = 'text', sex = 'category' }}\n",
        server.table("t", "SELECT * FROM people", "'id'")
    ));
    site.0.write(
        "sites/north/people.csv",
        "id,sex,seen,at,ill,bmi,icd,ward,town,tag,note\n\
         1,male,2020-03-01,2020-03-01 08:15:30,TRUE,22.1,345.10,A,Köln,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,fine\n\
         2,female,1957-07-02,,FALSE,,7.25,B 2,Ulm,,\n\
         3,,,1999-12-31 23:59:59,,30.5,,,,,two words\n",
    );
    let _worker = site.start();
    let [from_query, from_file] = ["t", "file"].map(|name| {
        let script = format!(
            "write(federated('{name}', type='frame'), '{name}.csv', format='csv', header=TRUE)\n\
             print(toString(federated('{name}', columns=list('seen', 'at', 'ill', 'bmi')), decimal=15))"
        );
        site.run(&script).printed().to_owned() + &std::fs::read_to_string(site.0.path(&format!("{name}.csv"))).unwrap()
    });
    assert_eq!(from_query, from_file);
    assert_has(&from_query, &["345.10,A,Köln,a0eebc99", "female,1957-07-02"]);
}

#[test]
fn a_column_that_cannot_be_read_fails_only_those_who_want_it() {
    let Some(server) = Postgres::shared() else { return };
    let query = "SELECT 1 AS id, '{}'::jsonb AS doc, 1::money AS fee, interval '1 month' AS wait, \
                 repeat('é', 600000) AS letter, 9007199254740993 AS long, 9007199254740993.0 AS long_numeric, \
                 123456789012345678901234 AS longer";
    let site = Site::new(&format!("{OPEN}{}", server.table("t", query, "'id'")));
    let worker = site.start();
    let mut job = Job::at(&worker);
    assert_eq!(job.column("t", "id").unwrap(), [1.0]);
    for (column, problem, remedy) in [
        ("doc", "a type that fedra does not read", "::text"),
        ("fee", "a type that fedra does not read", "::numeric"),
        ("wait", "months or years", "extract(epoch FROM"),
        ("letter", "more than 1 MiB", "left("),
        ("long", "too large to be held exactly", ""),
        ("long_numeric", "too large to be held exactly", ""),
        ("longer", "too large to be held exactly", ""),
    ] {
        assert_has(&job.column("t", column).unwrap_err().message, &[problem]);
        await_log(&worker, 0, remedy);
    }
}
