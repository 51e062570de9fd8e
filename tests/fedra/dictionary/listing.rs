//! What a site publishes, what `--check` says of it, and how `fedra sites` shows it.

use fedra_common::ErrorKind;
use fedra_common::protocol::udf::Request;
use serde_json::json;

use super::*;
use crate::support::{Raw, Worker};

/// Six people in twelve rows. Five have `F`, and one has all the seven rows of `M`.
fn write_visits(scratch: &Scratch, site: &str, keys: &str) {
    let rows =
        (0..12).map(|at| format!("{},{},{at},2020-01-{},no\n", at.min(5), if at < 5 { "F" } else { "M" }, 13 + at));
    scratch.write(&format!("sites/{site}/visits.csv"), format!("who,sex,dose,seen,hiv\n{}", String::from_iter(rows)));
    scratch.write(&format!("sites/{site}/site.toml"), format!("[data_sets.visits]\nfile = 'visits.csv'\n{keys}\n"));
}

#[test]
fn without_stated_types_each_column_has_the_type_of_its_cells() {
    let scratch = Scratch::new();
    write_visits(&scratch, "a", "");
    let data_set = &listing(&scratch, "sites")["sites"][0]["data_sets"][0];
    assert_eq!(columns(data_set), ["who:number", "sex:text", "dose:number", "seen:date", "hiv:text"]);
    assert_eq!((&data_set["text_columns"], &data_set["columns"]), (&json!(["sex", "hiv"]), &json!(5)));
    assert_eq!((&data_set["column_names"][3], &data_set["person"]), (&json!("seen"), &Value::Null));
    assert_has(
        call(&scratch, "sites --simulate sites").printed(),
        &["5: who, sex (text), dose, seen (date), hiv (text)"],
    );
}

#[test]
fn nothing_of_a_hidden_column_is_published() {
    let scratch = Scratch::new();
    let keys = "columns = ['sex', 'dose']\nperson = 'who'\ncategories = { sex = ['F'], hiv = ['no'], who = [5] }\n\
                descriptions.hiv = 'status'\ntypes.sex = 'category'";
    write_visits(&scratch, "a", keys);
    write_visits(&scratch, "b", &format!("{keys}\nsingle_values = false"));
    for flags in ["", "--json"] {
        assert_lacks(call(&scratch, &format!("sites --simulate sites {flags}")).printed(), &["hiv", "who", "\"no\""]);
    }
    let sites = &listing(&scratch, "sites")["sites"];
    assert_eq!(columns(&sites[0]["data_sets"][0]), ["sex:category=F", "dose:number"]);
    assert_eq!(columns(&sites[1]["data_sets"][0]), ["sex:category", "dose:number"]);
    assert_eq!(sites[0]["data_sets"][0]["person"], json!({"column": null, "one_row_per_person": null}));
}

#[test]
fn a_dictionary_needs_no_approval_and_is_in_the_audit_log() {
    let scratch = Scratch::new();
    write_visits(&scratch, "a", "categories.sex = ['F']");
    let flags = ["worker", "--insecure", "--listen", "127.0.0.1:0", "--config", "sites/a/site.toml"];
    let worker = Worker::spawn(fedra().current_dir(scratch.path("")).env_remove("RUST_LOG").args(flags));
    let mut client = Raw::connect(&worker.address);
    let mut describe = |name: &str| client.ask(Request { describe: Some(name.into()), ..Request::default() }).unwrap();
    assert_eq!(describe("visits").description.unwrap().dictionary.columns[1].categories, ["F"]);
    let unknown = describe("visits.csv");
    assert_eq!((unknown.description, unknown.faults[0].1.kind), (None, ErrorKind::Refused));
    assert_has(&read(&scratch, "sites/a/audit.jsonl"), &[r#""opened":[{"data_set":"visits","rows":12"#]);
}

#[test]
fn the_check_tells_where_the_dictionary_no_longer_fits() {
    let scratch = Scratch::new();
    let check = |keys: &str| {
        write_visits(&scratch, "a", keys);
        call(&scratch, "worker --config sites/a/site.toml --check")
    };
    assert_has(
        check(
            "person = 'who'\none_row_per_person = true\ncategories = { SEX = ['M', 'X'], who = [5] }\nunits.dos = 'mg'",
        )
        .printed(),
        &[
            "`categories` of \"sex\" publishes what fewer than 5 people hold: \"M\", \"X\"\n",
            "`categories` of \"sex\" lacks what 5 or more people hold: \"F\"\n",
            "`categories` of \"who\" is not published",
            "`units` of \"dos\" is not published",
            "some people have several rows",
        ],
    );
    assert_lacks(check("categories = { sex = ['M', 'F'], who = [5.0] }").printed(), &["`categories`"]);
    assert_has(check("categories.sex = ['F']\nsingle_values = false").printed(), &["`single_values` is false"]);
    for (keys, phrase) in [
        ("categories.sex = ['F', 'F']", "twice"),
        ("categories.sex = ['']", "not empty"),
        ("ranges.dose = [3, 1]", "the lower one first"),
        ("ranges.dose = [0, inf]", "finite"),
        ("ranges.seen = ['May', 'June']", "two dates"),
        ("one_row_per_person = true", "needs `person`"),
    ] {
        check(keys).assert_fails(2, &[phrase]);
    }
}

#[test]
fn only_the_disagreements_that_stop_a_script_are_errors() {
    let scratch = Scratch::new();
    let first = "person = 'who'\ntypes.sex = 'category'\ncategories.sex = ['F', 'M']\nunits.dose = 'mg'\n\
                 ranges.seen = [2020-01-01, '2020-12-31']\ndescriptions.dose = \"daily\\u001b[2J\\ndose\"";
    write_visits(&scratch, "a", first);
    write_visits(&scratch, "b", "categories.sex = ['F', \"\\u001b]0;\"]\nunits.dose = 'g'");
    let ran = call(&scratch, "sites --simulate sites");
    assert_has(
        ran.printed(),
        &[
            "visits: `person` is \"who\" at a; no `person` at b\n",
            "visits, column \"dose\": in \"g\" at b; in \"mg\" at a\n",
            "visits, column \"sex\": categories at a; text at b\n",
            "visits, column \"sex\": no \"M\" at b; no \"\\u{1b}]0;\" at a\n",
            "daily\\u{1b}[2J\\ndose, in mg, in g\n",
            "from 2020-01-01 to 2020-12-31\n",
        ],
    );
    assert_lacks(&ran.stdout, &["\u{1b}"]);

    write_visits(&scratch, "b", "person = 'who'\ntypes = { seen = 'text', sex = 'category' }");
    call(&scratch, "sites --simulate sites").assert_fails(1, &["columns disagree"]);
    let sites = json!({"dates": ["a"], "text": ["b"]});
    let seen = json!({"data_set": "visits", "column": "seen", "subject": "types", "is_error": true, "sites": sites});
    assert_eq!(listing(&scratch, "sites")["disagreements"], json!([seen]));
}
