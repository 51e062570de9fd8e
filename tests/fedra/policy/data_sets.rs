//! What a script can reach of a site's files, and under which policy.

use super::*;

fn by_address(path: &str, cols: usize) -> String {
    format!("print(sum(federated(addresses=list('north/{path}'), ranges=list(list(0, 0), list(8, {cols})))))")
}

#[test]
fn only_the_visible_columns_of_named_data_sets_can_be_reached() {
    let site = Site::start(PLAIN);
    site.scratch.write("north/other.csv", "1\n".repeat(8));
    assert_eq!(site.run("X = federated('visits')\nprint(ncol(X) + ' ' + sum(X))").printed(), "2 1560.0\n");
    let own = site.scratch.path("north/visits.csv").canonicalize().unwrap().display().to_string();
    for path in ["visits", "visits.csv", &own] {
        assert_eq!(site.run(&by_address(path, 2)).printed(), "1560.0\n");
    }
    for path in ["other.csv", "absent.csv", "site.toml", "audit.jsonl", "../north/other.csv"] {
        site.run(&by_address(path, 1)).assert_fails(3, &["site north refuses", "only its named data sets"]);
    }
    site.run(&by_address("visits.csv", 4)).assert_fails(1, &["the file is 8 x 2"]);
    site.run("X = federated('other')").assert_fails(1, &["no site has a data set \"other\""]);

    let asking = |column: &str| site.run(&format!("X = federated('visits', columns=list('{column}'))"));
    let (hidden, absent) = (asking("hiv_status"), asking("hiv_statux"));
    hidden.assert_fails(1, &["site north", "there is no column `hiv_status`", "[\"age\", \"chol\"]"]);
    assert_eq!(hidden.stderr, absent.stderr.replace("statux", "status"));
    assert!(!absent.stderr.contains("hiv_status") && !absent.stderr.contains("patient"), "{}", absent.stderr);
}

#[test]
fn bad_data_is_quoted_only_in_the_log_of_its_site() {
    let site = Site::start(PLAIN);
    site.scratch.write("north/visits.csv", VISITS.replace("Cy,30", "Cy,thirty"));
    let ran = site.run(SUM_OF_AGES);
    ran.assert_fails(1, &["site north", "a cell holds text"]);
    wait_until(|| site.worker.log().contains("thirty"));
    for text in [ran.stderr, Value::from(site.entries()).to_string()] {
        assert!(["thirty", "Cy", "hiv_status"].iter().all(|secret| !text.contains(secret)), "{text}");
    }
}

#[test]
fn missing_codes_hold_for_one_column_of_one_data_set() {
    let site = Site::start(
        "[data_sets]\nraw = { file = 'visits.csv', release = 'rows' }\n\
         coded = { file = 'visits.csv', release = 'rows', missing = { ' CHOL' = [0, 280.0] } }\n\
         worded = { file = 'worded.csv', release = 'rows', read = { skip = 1 }, missing = { a = ['n/a', -1] } }\n\
         miscoded = { file = 'visits.csv', missing = { cholesterol = 0 } }",
    );
    site.scratch.write("north/worded.csv", "7;7\na;b;c\n1,5;-1;1\nn/a;2;n/a\n-1,0;3;1\n4;4;1\n");
    let count = |name: &str, columns: &str| {
        format!("print(toString(colSums(is.nan(federated('{name}', columns=list({columns})))), decimal=0))\n")
    };
    let both = "'chol', 'hiv_status'";
    let script = [count("raw", both), count("coded", both), count("raw", both), count("worded", "'a', 'b'")].concat();
    let ran = site.run(&script);
    assert_eq!(ran.printed().split_whitespace().collect::<Vec<_>>(), ["0", "0", "4", "0", "0", "0", "2", "0"]);
    site.run(&count("worded", "'c'")).assert_fails(1, &["a cell holds text"]);
    site.run(&count("miscoded", "'chol'")).assert_fails(1, &["`missing` does not fit", "`cholesterol`"]);
    site.run(&by_address("visits.csv", 4)).assert_fails(3, &["does not name one of them"]);
}

#[test]
fn a_value_takes_the_strictest_policy_of_its_sources() {
    let data_set = |name, policy| format!("{}{policy}\n", PLAIN.replace(".visits", name));
    let site = Site::start(
        &[(".open", "release = 'rows'"), (".lax", "min_rows = 2"), (".strict", "min_rows = 6\nsingle_values = false")]
            .map(|(name, policy)| data_set(name, policy))
            .concat(),
    );
    let run = |line: &str| {
        site.run(&format!(
            "O = federated('open')[, 1]; L = federated('lax')[, 1]; S = federated('strict')[, 1]\n{line}"
        ))
    };
    let allowed = "print(as.scalar(O[1, 1]) + ' ' + sum(L > 50) + ' ' + max(L + O) + ' ' + sum(S > 20))";
    assert_eq!(run(allowed).printed(), "10.0 3.0 160.0 6.0\n");
    let small = run("print(sum(L + S > 100))");
    small.assert_fails(3, &["site north refuses", "at least 6 rows", "`min_rows`", "script.dml:2:", "help: widen"]);
    assert!(!small.stderr.contains(" 3 "), "{}", small.stderr);
    run("print(max(O + S))").assert_fails(3, &["`single_values`"]);
    run("print(as.scalar((O + L)[1, 1]))").assert_fails(3, &["site north refuses"]);

    // Numbers that were drawn for one data set could be drawn again for another.
    let random = "R = rand(rows=8, cols=1, min=1, max=2, seed=7)\n";
    assert_eq!(run(&format!("{random}print(sum(L * R > 0))")).printed(), "8.0\n");
    run(&format!("{random}print(sum((L > 50) * R))")).assert_fails(3, &["at least 6 rows"]);
    run(&format!("{random}print(toString(O * R))")).assert_fails(3, &["only aggregates"]);
}

#[test]
fn a_simulation_follows_each_site_toml_and_matches_columns_by_name() {
    let scratch = Scratch::new();
    scratch.write("sites/north/visits.csv", VISITS);
    let ignored = "listen = 'nowhere'\nallow = ['hub']\n[tls]\nauthority = 'a'\ncertificate = 'b'\nkey = 'c'\n";
    scratch.write("sites/north/site.toml", format!("{ignored}{PLAIN}allow = ['hub']\nmin_rows = 8\nmissing.chol = 0"));
    scratch.write("sites/south/visits.csv", format!(" CHOL ;Age\n{}", "100;1\n".repeat(5)));
    let run = |script: &str| scratch.run(script, &["--simulate", "sites"]);
    assert_eq!(run("X = federated('visits')\nprint(sum(X[, 1]) + ' ' + sum(X[, 2]))").printed(), "365.0 NaN\n");
    run("print(sum(federated('visits')[, 1] > 10))").assert_fails(3, &["site north refuses", "at least 8 rows"]);
    assert!(!scratch.path("sites/north/audit.jsonl").exists());

    scratch.write("sites/south/visits.csv", format!("Age\n{}", "1\n".repeat(5)));
    run("X = federated('visits')").assert_fails(1, &["\"chol\" at site north but not at site south"]);
    run("X = federated('visits', columns=list('chol'))").assert_fails(1, &["site south", "no column `chol`"]);
    scratch.write("sites/north/site.toml", "min_rows = 3");
    run(SUM_OF_AGES).assert_fails(2, &["sites/north/site.toml", "unknown field `min_rows`"]);
}
