//! Approvals as each version has stored them, and what a site will not store.

use std::fs;
use std::path::Path;

use fedra_proto::{Hello, Input, Script, SourceFile, Study, to_site};

use super::*;
use crate::service::SUM;
use crate::support::{Raw, Scratch, repository};

/// Of [`SUM`].
const HASH: &str = "2675e7132b3bdaee73766a4c229bad741739ea87143b20033ed78099b2f05e3a";

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A site in plain text, with a fixture at this place in its folder.
fn site(fixture: &str, place: &str) -> Scratch {
    let folder = Scratch::new();
    folder.write("visits.csv", "age\n1\n2\n3\n4\n5\n");
    folder.write("site.toml", "require_approval = true\ndata_sets.visits.file = 'visits.csv'");
    copy(&repository().join("worker/fixtures").join(fixture), &folder.path(place));
    folder
}

fn serve(folder: &Scratch) -> (Process, String) {
    let worker = Process::start(&mut command(folder, "worker --config site.toml --insecure --listen 127.0.0.1:0"));
    let address = worker.address_after("listening on ");
    folder.write("federation.toml", format!("sites.south.address = '{address}'"));
    (worker, address)
}

fn run(folder: &Scratch, script: &str) -> Ran {
    Ran::of(folder.command(script).args(["--federation", "federation.toml", "--insecure"]).env("USER", "ada"))
}

fn steward(folder: &Scratch, line: &str) -> Ran {
    Ran::of(&mut command(folder, &format!("approvals {line}")))
}

#[test]
fn version_1_is_listed_and_shown_and_allows_nothing_until_it_is_approved_again() {
    for (state, status, is_worker_first) in
        [("approved", "expired", true), ("approved", "expired", false), ("waiting", "waiting", false)]
    {
        let folder = site("approval.v1", &format!("approvals/{state}"));
        let withdrawn = folder.write(&format!("approvals/logged/{}", "b".repeat(64)), "");
        let early = is_worker_first.then(|| serve(&folder));
        assert_has(
            steward(&folder, "list").printed(),
            &[&format!("{HASH}  {status}  2026-12-25T22:03:20Z"), "ada", "sum.dml"],
        );
        let shown = steward(&folder, &format!("show {HASH}"));
        assert_has(shown.printed(), &[SUM, "visits: age"]);
        assert_eq!(shown.stdout.contains("by grace"), state == "approved");

        let _worker = early.unwrap_or_else(|| serve(&folder));
        assert_eq!(refused(&run(&folder, SUM)), HASH);
        steward(&folder, &format!("approve {HASH}")).printed();
        assert_eq!(run(&folder, SUM).printed(), "15.0\n");
        assert_has(&fs::read_to_string(folder.path("audit.jsonl")).unwrap(), &["\"withdrawn\",\"script\":\"bbbb"]);
        assert!(!withdrawn.exists());
    }
}

#[test]
fn version_2_holds_as_it_was_stored() {
    let folder = site("approvals.v2", "approvals");
    assert_has(steward(&folder, "list").printed(), &["approved", "1 of 5", "rejected"]);
    let _worker = serve(&folder);
    folder.write("limit.csv", "0\n");
    assert_eq!(run(&folder, "print(sum(federated('visits') > as.scalar(read('limit.csv'))))").printed(), "5.0\n");
    run(&folder, "X = federated('visits'); print(sum(X) - sum(X * (X != 2)))")
        .assert_fails(3, &["too close to one person"]);
}

#[test]
fn what_is_kept_is_what_its_hash_says() {
    let folder = site("approval.v1", "approvals/waiting");
    let (_worker, address) = serve(&folder);
    let offer = |study: Study, hash: String, bytes: &'static [u8]| {
        let mut raw = Raw::dial(&address);
        raw.send(to_site::Message::Hello(Hello { script_hash: hash, ..Raw::hello() }));
        raw.send(to_site::Message::Study(study));
        raw.send(to_site::Message::Chunk(bytes.into()));
        raw.receive().unwrap();
        raw.receive().unwrap_err().message().to_owned()
    };
    let study = |name: &str, inputs| {
        let files = [("a.dml", "print(1)"), (name, "f = function() { print('hidden') }")];
        let files = files.map(|(name, text)| SourceFile { name: name.into(), text: text.into() }).into();
        Study { script: Some(Script { files, ..Script::default() }), inputs, sends_inputs: true, ..Study::default() }
    };
    assert_has(&offer(study("b.dml", vec![]), "a".repeat(64), b""), &["texts do not have the hash"]);
    let forged = study("b.dml", vec![Input { path: "w.csv".into(), bytes: 1, sha256: "c".repeat(64) }]);
    assert_has(&offer(forged.clone(), forged.hash(), b"1"), &["input file does not have the hash"]);
    let huge = study("b.dml", vec![Input { path: "w.csv".into(), bytes: u64::MAX, sha256: "c".repeat(64) }]);
    assert_has(&offer(huge.clone(), huge.hash(), b"1"), &["`limits.inputs`"]);

    // A file cannot hide behind the library's name.
    let disguised = study("<library>/scale.dml", vec![]);
    assert_has(&offer(disguised.clone(), disguised.hash(), b""), &["now waits there"]);
    let shown = steward(&folder, &format!("show {}", disguised.hash()));
    assert_has(shown.printed(), &["not as this site's fedra has it", "print('hidden')", "did not finish"]);

    let stored =
        fs::read_dir(folder.path("approvals/studies")).unwrap().map(|it| it.unwrap().path().join("study.json"));
    for file in stored {
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("print", "stop")).unwrap();
    }
    steward(&folder, &format!("approve {HASH}")).assert_fails(1, &["do not have this hash"]);
    assert_has(steward(&folder, "list").printed(), &["damaged"]);
}
