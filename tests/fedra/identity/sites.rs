//! `fedra sites`.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Federation, tls};
use crate::support::Ran;

#[track_caller]
fn assert_shows(ran: &Ran, phrases: &[&str]) {
    let words = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases.iter() {
        assert!(words.contains(phrase), "no {phrase:?} in:\n{}", ran.stdout);
    }
}

#[test]
fn a_failed_site_is_shown_beside_the_others() {
    let federation = Federation::new();
    federation.0.write("visits.csv", "id,age\n1,40\n2,50\n");
    let rules = "[data_sets.guarded]\nfile = '../visits.csv'\ncolumns = ['age']\nmin_rows = 11\nsingle_values = false";
    let worker = federation.worker_with("north", &format!("{}{rules}", tls("")));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sites = format!(
        "[sites.north]\naddress = '{}'\n[sites.east]\naddress = '{}'",
        worker.address,
        listener.local_addr().unwrap()
    );
    federation.0.write("sites.toml", tls("hub/") + &sites);
    std::thread::spawn(move || listener.incoming().for_each(drop));

    let ran = Ran::of(&mut federation.command("sites --federation sites.toml"));
    ran.assert_fails(4, &["1 of 2 sites"]);
    assert_shows(&ran, &["FAILED", "east: cannot connect", env!("CARGO_PKG_VERSION"), "(in 364 days)"]);
    assert_shows(&ran, &["north 2 aggregates, min_rows 11, no single values, no model updates 1: age", "2: id, age"]);

    let ran = Ran::of(&mut federation.command("sites --federation sites.toml --json"));
    let sites = &serde_json::from_str::<Value>(&ran.stdout).unwrap()["sites"];
    assert_eq!((ran.status, &sites[0]["ok"], &sites[1]["ok"]), (Some(4), &json!(false), &json!(true)));
    assert!(sites[1]["round_trip_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(sites[1]["data_sets"][0]["policy"]["min_rows"], 11);
}

#[test]
fn columns_are_compared_as_a_script_would_match_them() {
    let federation = Federation::empty();
    let sites = |flags: &str| Ran::of(&mut federation.command(&format!("sites --simulate sites{flags}")));
    federation.0.write("sites/a/visits.csv", "age,bmi\n40,22\n");
    federation.0.write("sites/b/visits.csv", " BMI ,Age\n23,41\n");
    let ran = sites("");
    assert_eq!((ran.printed().contains("disagree"), ran.stderr.as_str()), (false, ""));

    federation.0.write("sites/c/visits.csv", "age,x\u{1b}[2J\nold,1\nyoung,2\n");
    federation.0.write("sites/a/bare.csv", "1,2\n");
    federation.0.write("sites/b/bare.csv", "1,2,3\n");
    let ran = sites(" --insecure");
    ran.assert_fails(1, &["columns disagree"]);
    assert_shows(
        &ran,
        &[
            "visits, column \"age\": numbers at a, b; text at c",
            "visits, column \"bmi\": missing at c; numbers at a, b",
            "bare: 2 columns and no header at a; 3 columns and no header at b",
            "age (text), x\\u{1b}[2J",
        ],
    );
    assert!(!ran.stdout.contains('\u{1b}') && !ran.stdout.contains("young") && !ran.stderr.contains("warning"));
    let report: Value = serde_json::from_str(&sites(" --json").stdout).unwrap();
    let findings = json!({"missing": ["c"], "numbers": ["a", "b"]});
    let bmi = json!({"data_set": "visits", "column": "bmi", "subject": "names", "is_error": true, "sites": findings});
    assert_eq!(report["disagreements"][2], bmi);

    federation.0.write("sites/a/broken.parquet", "PAR1");
    let ran = sites("");
    ran.assert_fails(1, &["not every data set can be opened"]);
    assert_shows(&ran, &["data set broken site rows policy columns a FAILED"]);
}
