//! The command line is a contract: its spellings, its exit statuses, and what goes to which stream.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Ran, Scratch, fedra};

fn call(scratch: &Scratch, line: &str) -> Ran {
    Ran::of(fedra().current_dir(scratch.path("")).args(line.split_whitespace()))
}

fn with_a_site() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("sites/only/visits.csv", "age\n30\n40\n50\n60\n70\n");
    scratch
}

#[test]
fn both_spellings_pass_arguments() {
    let scratch = Scratch::new();
    scratch.write("named.dml", "print($k * 2 + \" \" + $name + \" \" + ifdef($absent, TRUE))");
    scratch.write("placed.dml", "print($1 + $2)");
    let cases = [
        ("run named.dml -nvargs k=-4 name=a=b", "-8 a=b TRUE\n"),
        ("run --seed 1 named.dml -nvargs name=x k=0.5 --stats", "1.0 x TRUE\n"),
        ("-f named.dml -nvargs k=2 name=x -stats -explain -exec singlenode", "4 x TRUE\n"),
        ("-exec singlenode -f placed.dml -args -1 2.5", "1.5\n"),
        ("run placed.dml -args a b", "ab\n"),
    ];
    for (line, wanted) in cases {
        assert_eq!(call(&scratch, line).printed(), wanted, "{line}");
    }
    call(&scratch, "run named.dml -nvargs k=1 nmae=x").assert_fails(1, &["`$name`", "nmae"]);
}

#[test]
fn a_wrong_call_has_status_2() {
    let scratch = with_a_site();
    scratch.write("a.dml", "print(sum(federated(\"visits\")))");
    let cases = [
        ("run absent.dml", "absent.dml"),
        ("check absent.dml", "absent.dml"),
        ("run sites", "sites"),
        ("run a.dml", "--simulate"),
        ("run a.dml --simulate absent", "absent"),
        ("run a.dml --simulate sites/only", "one folder of data for each site"),
        ("run a.dml --federation absent.toml", "absent.toml"),
        ("run a.dml --planner best", "federated"),
        ("run a.dml -nvargs k", "NAME=VALUE"),
        ("run a.dml --stats-json absent/stats.json", "cannot write"),
        ("worker --listen 127.0.0.1:0 --data sites/only", "--insecure"),
        ("worker --listen 127.0.0.1:0 --data absent --insecure", "absent"),
        ("walk a.dml", "walk"),
    ];
    for (line, phrase) in cases {
        let ran = call(&scratch, line);
        ran.assert_fails(2, &[phrase]);
        assert_eq!(ran.stdout, "", "{line}");
    }
}

#[test]
fn check_finds_errors_without_data_and_runs_nothing() {
    let scratch = Scratch::new();
    scratch.write("right.dml", "X = federated(\"visits\")\nprint(colMeans(X) * $k)");
    let ran = call(&scratch, "check right.dml");
    assert_eq!((ran.printed(), ran.stderr.as_str()), ("", ""));
    scratch.write("wrong.dml", "X = federated(\"visits\")\nprint(colMean(X))");
    call(&scratch, "check wrong.dml").assert_fails(1, &["wrong.dml:2:7", "print(colMean(X))", "`colMeans`"]);
}

#[test]
fn standard_output_has_only_what_the_script_prints() {
    let flags = ["--simulate", "sites", "--explain", "--stats"];
    let ran = with_a_site().run("print(mean(federated(\"visits\")))", &flags);
    assert_eq!(ran.printed(), "50.0\n");
    for phrase in ["only (5 rows)", "plan 1", "round trips"] {
        assert!(ran.stderr.contains(phrase), "no {phrase:?} in:\n{}", ran.stderr);
    }
}

#[test]
fn a_seed_makes_random_numbers_repeat() {
    let draw = |flags: &[&str]| Scratch::new().run("print(sum(rand(rows=9, cols=9)))", flags).printed().to_owned();
    assert_eq!(draw(&["--seed", "1"]), draw(&["--seed", "1"]));
    assert_ne!(draw(&["--seed", "1"]), draw(&["--seed", "2"]));
    assert_ne!(draw(&[]), draw(&[]));
}

#[test]
fn a_closed_pipe_ends_the_job() {
    let scratch = Scratch::new();
    let mut command = scratch.command("while (TRUE) print(\"line\")");
    let mut job = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(job.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "line");
    let output = job.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("cannot print"));
}

#[test]
fn with_json_a_run_prints_only_events() {
    let scratch = with_a_site();
    let events = |script| {
        let ran = scratch.run(script, &["--simulate", "sites", "--json"]);
        let all = ran.stdout.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        (ran.status, Vec::from_iter(all.filter(|event| event["event"] != "progress")))
    };
    let (status, done) = events("print('sum \"' + sum(federated('visits')))");
    assert_eq!(Vec::from_iter(done.iter().map(|event| event["event"].as_str().unwrap())), ["log", "output", "done"]);
    assert_eq!((status, done[1]["text"].as_str()), (Some(0), Some("sum \"250.0\n")));

    let (status, refused) = events("X = federated('visits')\nprint(toString(X))");
    let error = refused.last().unwrap();
    assert_eq!((status, &error["exit_status"], &error["failure"]["kind"]), (Some(3), &3.into(), &"refused".into()));
    assert_eq!(error["failure"]["diagnostics"][0]["location"]["line"], 2);
}
