//! From a steward's files to an analyst's first script: `--init`, the data dictionary, and made-up sites.

mod init;
mod listing;
mod synthetic;

use std::fs;

use serde_json::Value;

use crate::support::{Ran, Scratch, fedra};

/// Joins the two tables of [`write_exports`].
pub const STUDY: &str = r#"
P = federated("patients", type="frame")
L = federated("labs", type="frame")
H = summarise(L[L[, "test_name"] == "hdl", ], by="patient_id", hdl="mean(value)")
J = merge(P, H, by="patient_id", all.x=TRUE)
print("%d people, %d with hdl", nrow(J), sum(!is.na(J[, "hdl"])))
print("%d born after entry", sum(P[, "birth_date"] > P[, "entry_date"], na.rm=TRUE))
"#;

/// Writes 40 patients and their 126 laboratory values. `shift` changes every value that no dictionary has.
///
/// Five patients are named Zwirn. One has the diagnosis `rare`, and one has all six rows of the test `hiv`.
pub fn write_exports(scratch: &Scratch, folder: &str, shift: usize) {
    let mut patients =
        "patient_id,surname,nm,contact_mail,insurance,sex,birth_date,entry_date,died,weight,group,remarks\n".to_owned();
    let mut labs = "sample_id;patient_id;test_name;value\n".to_owned();
    for at in 0..40 {
        let (id, name) = (1000 + 7 * at + shift, if at < 5 { "Zwirn".into() } else { word(at + shift) });
        let (sex, group) = (["F", "M"][at % 2], if at == 39 { "rare" } else { ["case", "control"][at / 20] });
        let (year, day, insurance) = (1940 + at + shift, 1 + at % 28, 987_654_321 + 1013 * at + shift);
        patients += &format!(
            "P{id},{name},{name},u{id}@example.org,{insurance},{sex},{year}-03-{day:02},2015-01-{day:02},{},{}.5,{group},seen {name}\n",
            at % 3 / 2,
            60 + (at * 7 + shift) % 31
        );
        for (position, test) in
            ["hdl", "hdl", "ldl"].iter().chain(if at == 0 { &["hiv"; 6][..] } else { &[] }).enumerate()
        {
            labs += &format!("{};P{id};{test};{},25\n", 10 * at + position, 40 + (at + position + shift) % 17);
        }
    }
    scratch.write(&format!("{folder}/patients.csv"), patients);
    scratch.write(&format!("{folder}/labs.csv"), labs);
}

/// A word of its own for each number.
fn word(number: usize) -> String {
    format!("Qu{}", String::from_iter(number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a'))))
}

/// Runs `fedra` with these words.
fn call(scratch: &Scratch, line: &str) -> Ran {
    Ran::of(fedra().current_dir(scratch.path("")).env_remove("FEDRA_CONFIG").args(line.split_whitespace()))
}

/// Writes the exports into a folder, and drafts its `site.toml`.
fn draft_site(scratch: &Scratch, folder: &str, shift: usize) -> Ran {
    write_exports(scratch, folder, shift);
    call(scratch, &format!("worker --init {folder}/patients.csv {folder}/labs.csv --config {folder}/site.toml"))
}

fn read(scratch: &Scratch, file: &str) -> String {
    fs::read_to_string(scratch.path(file)).unwrap()
}

/// What `fedra sites --json` prints of the simulated sites in a folder.
fn listing(scratch: &Scratch, folder: &str) -> Value {
    let ran = call(scratch, &format!("sites --simulate {folder} --json"));
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr))
}

/// Each column of one of a listing's data sets as `name:type`, with any categories after a `=`.
fn columns(data_set: &Value) -> Vec<String> {
    let column = |column: &Value| {
        let categories = Vec::from_iter(column["categories"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        let line = format!("{}:{}", column["name"].as_str().unwrap(), column["type"].as_str().unwrap());
        if categories.is_empty() { line } else { format!("{line}={}", categories.join("|")) }
    };
    data_set["dictionary"].as_array().unwrap_or_else(|| panic!("{data_set}")).iter().map(column).collect()
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

#[track_caller]
fn assert_lacks(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(!text.contains(phrase), "{phrase:?} is in:\n{text}");
    }
}
