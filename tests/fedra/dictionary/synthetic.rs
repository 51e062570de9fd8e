//! `fedra synthesize`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fedra_coordinator::folder::files_in;
use serde_json::json;

use super::*;

const SAVED: &str = include_str!("sites.v1.json");

fn files(scratch: &Scratch, folder: &str) -> BTreeMap<PathBuf, String> {
    let root = scratch.path(folder);
    let with_text = |(file, _): (PathBuf, _)| (file.clone(), fs::read_to_string(root.join(file)).unwrap());
    files_in(&root).unwrap().into_iter().map(with_text).collect()
}

/// A site's data sets, without their numbers of rows.
fn dictionaries(site: &Value) -> Value {
    let mut data_sets = site["data_sets"].clone();
    for data_set in data_sets.as_array_mut().unwrap() {
        data_set["rows"].take();
    }
    data_sets
}

/// A saved list of sites that all have these data sets.
fn saved(names: &[&str], data_sets: Value) -> String {
    let site =
        |name| json!({"name": name, "ok": true, "fedra_version": "", "round_trip_seconds": 0, "data_sets": data_sets});
    json!({"version": 1, "sites": Vec::from_iter(names.iter().map(site))}).to_string()
}

fn data_set(name: &str, person: Value, columns: Value) -> Value {
    let policy = json!({"release": "aggregates", "min_rows": 5, "single_values": true, "model_updates": false});
    json!({"name": name, "ok": true, "rows": 9, "columns": 1, "policy": policy, "has_output": false, "person": person,
           "dictionary": columns})
}

#[test]
fn equal_dictionaries_give_the_same_files_whatever_the_data() {
    let scratch = Scratch::new();
    for (folder, shift) in [("first/a", 0), ("first/b", 1), ("second/a", 5), ("second/b", 9)] {
        draft_site(&scratch, folder, shift).printed();
    }
    scratch.write("second/a/labs.csv", read(&scratch, "second/a/labs.csv") + "999;P1005;ldl;3,5\n");
    assert_ne!(read(&scratch, "first/b/patients.csv"), read(&scratch, "second/b/patients.csv"));
    scratch.write("saved.json", listing(&scratch, "second").to_string());
    for flags in
        ["1 --simulate first", "2 --simulate second", "3 --dictionary saved.json", "4 --simulate first --seed 2"]
    {
        call(&scratch, &format!("synthesize --rows 100 {flags}")).printed();
    }
    let made = files(&scratch, "1");
    assert_eq!(made.len(), 6);
    assert!(made == files(&scratch, "2") && made == files(&scratch, "3") && made != files(&scratch, "4"));
    assert_ne!(read(&scratch, "1/a/patients.csv"), read(&scratch, "1/b/patients.csv"));

    let (real, made_up) = (listing(&scratch, "first"), listing(&scratch, "1"));
    assert_eq!(dictionaries(&made_up["sites"][1]), dictionaries(&real["sites"][1]));
    assert_lacks(call(&scratch, "worker --config 1/a/site.toml --check").printed(), &["warning"]);
    assert_has(scratch.run(STUDY, &["--simulate", "1"]).printed(), &["200 people", "\n0 born after entry"]);
}

#[test]
fn a_dictionary_of_version_1_opens() {
    let scratch = Scratch::new();
    scratch.write("saved.json", SAVED);
    let ran = call(&scratch, "synthesize made --dictionary saved.json");
    assert_eq!(ran.printed(), "made up 1 site of 1000 people each in \"made\"\n");
    assert_has(&ran.stderr, &["the site \"east\" is left out: cannot connect"]);
    let saved: Value = serde_json::from_str(SAVED).unwrap();
    assert_eq!(dictionaries(&listing(&scratch, "made")["sites"][0]), dictionaries(&saved["sites"][1]));
    let script = "X = federated('patients', columns=list('age', 'born'))\n\
                  print(min(X[, 1], na.rm=TRUE) >= 40 & max(X[, 1], na.rm=TRUE) <= 65 & max(X[, 2], na.rm=TRUE) < -3653)\n\
                  print(sum(is.nan(X[, 1])))";
    assert_eq!(scratch.run(script, &["--simulate", "made"]).printed(), "TRUE\n20.0\n");

    call(&scratch, "synthesize made --dictionary saved.json").assert_fails(2, &["exists"]);
    for (text, phrase) in [
        (SAVED.replace("\"version\": 1", "\"version\": 2"), "upgrade fedra"),
        (SAVED.replace("\"boolean\"", "\"truth\""), "column \"smoker\": there is no type"),
        (SAVED.replace("65.0", "5.0"), "the lower one first"),
        (SAVED.replace("\"min_rows\": 10", "\"min_rows\": 4000000000"), "cells"),
        (SAVED.replace("\"columns\": 3", "\"columns\": 18446744073709551615"), "cells"),
        (SAVED.replace("[\"F\", \"M\"]", "[\"F\", \"F\"]"), "twice"),
        (SAVED[..900].into(), "not what `fedra sites --json` prints"),
    ] {
        scratch.write("bad.json", text);
        call(&scratch, "synthesize other --dictionary bad.json").assert_fails(2, &[phrase]);
        assert!(!scratch.path("other").exists());
    }
}

#[test]
fn every_category_passes_the_threshold_and_other_keys_join() {
    let scratch = Scratch::new();
    let (several, key) =
        (json!({"column": "who", "one_row_per_person": false}), json!({"name": "visit_id", "type": "text"}));
    let (who, wards) = (json!({"name": "who", "type": "number"}), Vec::from_iter((0..30).map(word)));
    let visits = data_set(
        "visits",
        several.clone(),
        json!([who, key, {"name": "ward", "type": "category", "categories": wards}]),
    );
    let labs = data_set("labs", several, json!([who, key, {"name": "value", "type": "number"}]));
    let hidden = data_set("hidden", json!({"column": null}), json!([{"name": "hidden_person", "type": "date"}]));
    scratch.write("saved.json", saved(&["a"], json!([visits, labs, hidden])));
    let ran = call(&scratch, "synthesize made --dictionary saved.json --rows 10");
    assert_has(&ran.stderr, &["it takes 176 people"]);
    let check = call(&scratch, "worker --config made/a/site.toml --check");
    assert_has(check.printed(), &["visits: 176 people, with up to 5 rows", "hidden: 176 people"]);
    assert_lacks(&check.stdout, &["warning"]);
    let script = "V = federated('visits', type='frame'); L = federated('labs', type='frame')\n\
                  print(nrow(merge(V, L, by=list('who', 'visit_id'))) == nrow(L))";
    assert_eq!(scratch.run(script, &["--simulate", "made"]).printed(), "TRUE\n");
}

#[test]
fn names_from_the_sites_stay_in_the_folder_and_are_no_formulas() {
    let scratch = Scratch::new();
    let hostile =
        json!([{"name": "=cmd()", "type": "category", "categories": ["@SUM(1)", "-x", "a\"\nb", "NA", "Total"]}]);
    let data_sets = ["../../up", "/root", "site.toml", ""].map(|name| data_set(name, Value::Null, hostile.clone()));
    let outside = scratch.path("outside").display().to_string();
    scratch.write("work/saved.json", saved(&["..", "_.", "../escape", &outside, "", "\u{1b}[2J"], json!(data_sets)));
    let ran = call(&scratch, "synthesize work/made --dictionary work/saved.json --rows 50");
    assert_has(ran.printed(), &["6 sites"]);
    assert_has(&ran.stderr, &["the site \"..\" is named \"_._2\""]);
    assert_lacks(&ran.stderr, &["\u{1b}"]);

    let mut all = files(&scratch, "");
    all.remove(&PathBuf::from("work/saved.json"));
    assert_eq!(all.len(), 6 * 5);
    for (file, text) in &all {
        assert!(file.starts_with("work/made") && file.iter().count() == 4, "{file:?}");
        assert!(!text.lines().any(|line| line.trim_start_matches('"').starts_with(['=', '@', '-', '+'])), "{text}");
    }
    let sites = listing(&scratch, "work/made")["sites"].as_array().unwrap().clone();
    assert!(sites.len() == 6 && sites.iter().all(|site| site["data_sets"][1]["name"] == "../../up"), "{sites:?}");
    assert_eq!(columns(&sites[0]["data_sets"][1]), ["=cmd():category=@SUM(1)|-x|a\"\nb|NA|Total"]);
    assert_lacks(call(&scratch, "worker --config work/made/_./site.toml --check").printed(), &["`categories`"]);
}
