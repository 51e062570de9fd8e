//! The audit log, and `fedra audit`.

use std::fs;

use serde_json::json;

use super::*;

/// Written by a worker, with every kind of entry and a torn line.
const VERSION_1: &str = include_str!("audit.v1.jsonl");

fn review(scratch: &Scratch, arguments: &[&str]) -> Ran {
    Ran::of(tool(scratch, &["audit"]).args(arguments))
}

fn sha256(text: &str) -> String {
    Ran::of(Command::new("sh").args(["-c", "printf %s \"$0\" | sha256sum", text])).printed()[..64].into()
}

#[test]
fn each_release_and_refusal_is_on_record_with_who_asked() {
    let site = Site::start(&format!("{PLAIN}{}release = 'rows'", PLAIN.replace(".visits", ".open")));
    let helper = "twice = function(matrix[double] X) return (matrix[double] Y) { Y = 2 * X }\n";
    site.scratch.write("helper.dml", helper.replace('\n', "\r\n"));
    let script = "source('helper.dml') as h\nX = federated('visits'); O = federated('open')\n\
                  print(toString(t(X) %*% h::twice(O)))\nprint(toString(O))\nprint(sum(X[, 1] > $age))";
    let analyst = "ann\"}\n\u{1b}[2J";
    let flags = ["--federation", "federation.toml", "--insecure", "-nvargs", "age=70"];
    Ran::of(site.scratch.command(script).args(flags).env("USER", analyst)).assert_fails(3, &["`min_rows`"]);

    let entries = site.entries();
    let hash = sha256(&format!("2\n{}\n{script}{}\n{helper}3\nage2\n70", script.len(), helper.len()));
    for entry in &entries[1..] {
        assert_eq!(
            [&entry["analyst"], &entry["script"], &entry["job"]],
            [&json!(analyst), &json!(hash), &entries[1]["job"]]
        );
    }
    let all =
        |key: &str| -> Vec<&Value> { entries.iter().filter_map(|entry| entry[key].as_array()).flatten().collect() };
    assert_eq!(*all("opened")[0], json!({"data_set": "visits", "rows": 8, "cols": 2, "columns": ["age", "chol"]}));
    let released = all("released");
    let product = released.iter().find(|value| value["kind"] == "t(A) %*% B").unwrap();
    assert_eq!((&product["data_sets"], &product["row_level"]), (&json!(["open", "visits"]), &json!(false)));
    let rows = json!({"kind": "data set", "rows": 8, "cols": 2, "row_level": true, "data_sets": ["open"]});
    assert!(released.len() == 2 && released.contains(&&rows), "{released:?}");
    assert_has(&json!(all("refused")).to_string(), &["`min_rows`"]);

    let summary = review(&site.scratch, &["north/audit.jsonl", "--jobs"]);
    assert_has(summary.printed(), &[r#"ann"}\n\u{1b}[2J"#, &hash, "open, visits", "`min_rows`", "The chain holds"]);
}

#[test]
fn nothing_is_released_while_the_log_cannot_be_written() {
    let site = Site::start(PLAIN);
    let (mut job, log) = (site.job(), site.scratch.path("north/audit.jsonl"));
    fs::rename(&log, site.scratch.path("old.jsonl")).unwrap();
    fs::create_dir(&log).unwrap();
    assert_has(&total(&mut job, 1).unwrap_err().message, &["cannot write its audit log"]);
    site.run(SUM_OF_AGES).assert_fails(3, &["site north refuses", "audit log"]);

    fs::remove_dir(&log).unwrap();
    assert_eq!(total(&mut job, 1), Ok(1560.0));
    assert_eq!(site.entries().pop().unwrap()["released"][0]["kind"], "sum");
    review(&site.scratch, &["north/audit.jsonl", "old.jsonl"]).printed();
}

#[test]
fn the_chain_survives_a_crash_a_torn_line_and_both_ways_of_rotating() {
    let site = Site::start(PLAIN);
    site.job();
    Ran::of(&mut worker(&site.scratch, &["--insecure"])).assert_fails(2, &["audit.jsonl", "another worker"]);
    let Site { mut scratch, worker: killed } = site;
    drop(killed);
    let log = scratch.path("north/audit.jsonl");
    for lost_bytes in [0, 1, 40] {
        let whole = fs::read(&log).unwrap();
        fs::write(&log, &whole[..whole.len() - lost_bytes]).unwrap();
        review(&scratch, &["north/audit.jsonl"]).printed();
        scratch = Site::resume(scratch).scratch;
    }
    assert_has(review(&scratch, &["north/audit.jsonl"]).printed(), &["audit.jsonl:5: a write was cut short"]);

    let site = Site::resume(scratch);
    let mut job = site.job();
    fs::rename(&log, site.scratch.path("2.jsonl")).unwrap();
    total(&mut job, 1).unwrap();
    fs::copy(&log, site.scratch.path("1.jsonl")).unwrap();
    fs::write(&log, "").unwrap();
    total(&mut job, 1).unwrap();
    assert_has(review(&site.scratch, &["north/audit.jsonl", "1.jsonl", "2.jsonl"]).printed(), &["up to entry 12,"]);
    assert_has(
        review(&site.scratch, &["north/audit.jsonl"]).printed(),
        &["before 11 are in a file that was not given"],
    );
    review(&site.scratch, &["north/audit.jsonl", "2.jsonl"]).assert_fails(1, &["entry 11 follows entry 8"]);
}

#[test]
fn a_folder_is_audited_on_request_and_no_other_file_is_appended_to() {
    let scratch = Scratch::new();
    let (data, log) = (scratch.write("data/visits.csv", VISITS), scratch.path("log.jsonl"));
    let command = |log| {
        let mut command = Worker::command(&scratch.path("data"));
        command.arg("--audit").arg(log);
        command
    };
    Ran::of(&mut command(&data)).assert_fails(2, &["it holds something else"]);
    assert_eq!(fs::read_to_string(&data).unwrap(), VISITS);

    fs::write(&log, VERSION_1).unwrap();
    let worker = Worker::spawn(&mut command(&log));
    scratch.write("federation.toml", format!("sites.north.address = '{}'", worker.address));
    scratch.run(SUM_OF_AGES, &["--federation", "federation.toml", "--insecure"]).printed();
    assert_has(review(&scratch, &["log.jsonl"]).printed(), &[&format!("{} entries", VERSION_1.lines().count() + 3)]);
}

#[test]
fn version_1_is_read_and_any_change_to_it_shows() {
    let scratch = Scratch::new();
    let lines: Vec<&str> = VERSION_1.lines().collect();
    let review_of = |lines: &[&str], flags: &[&str]| {
        scratch.write("log.jsonl", lines.join("\n") + "\n");
        review(&scratch, &[&["log.jsonl"], flags].concat())
    };
    let last: Value = serde_json::from_str(lines[lines.len() - 1]).unwrap();
    let expect = ["--expect", last["hash"].as_str().unwrap()];
    assert_has(review_of(&lines, &expect).printed(), &["ada", "visits", "`limits.jobs`", "cut short", expect[1]]);

    for at in 0..lines.len() {
        let (mut edited, mut removed, mut swapped) = (lines.clone(), lines.clone(), lines.clone());
        let edit = lines[at].replacen("\"time\":\"2", "\"time\":\"1", 1);
        edited[at] = &edit;
        removed.remove(at);
        swapped.swap(at, (at + 1) % lines.len());
        review_of(&edited, &[]).assert_fails(1, &[&format!("log.jsonl:{}: ", at + 1)]);
        review_of(&removed, &expect).assert_fails(1, &["not as it was written"]);
        review_of(&swapped, &[]).assert_fails(1, &["not as it was written"]);
    }

    // Someone who seals an edited line again is given away by the next.
    let resealed = |from, to| {
        let body = lines[1].rsplit_once(",\"hash\"").unwrap().0.replace(from, to);
        let line = format!("{body},\"hash\":\"{}\"}}", sha256(&body));
        review_of(&[lines[0], &line, lines[2]], &[])
    };
    resealed("ada", "bob").assert_fails(1, &["log.jsonl:3: the entry before this one was replaced"]);
    resealed("\"v\":1", "\"v\":2").assert_fails(2, &["version 2"]);
    review_of(&["age,chol"], &[]).assert_fails(1, &["log.jsonl:1: this is not an entry"]);
}
