//! An approval holds for one analyst, one set of files, some columns, some days and some runs.

use fedra_common::op::{Axis, Op, Over, Reduction};
use fedra_common::protocol::udf::{Request, Source};
use fedra_proto::{Hello, from_site, to_site};

use super::*;
use crate::support::{Raw, Scratch, Udf};

const WEIGHTED: &str = "D = federated('visits')\nprint(sum(D[, 'age'] > as.scalar(read('limit.csv'))))";

#[test]
fn it_does_not_carry_over_to_another_analyst() {
    let federation = Federation::new(&[("south", "")]);
    let hash = federation.approved(MEAN_AGE, "", "");
    assert_eq!(federation.submit(MEAN_AGE, "").printed(), "59.5\n");
    assert_eq!(refused(&federation.submit_as_bob(MEAN_AGE)), hash);

    federation
        .steward("south", &format!("approve {hash}"))
        .assert_fails(2, &["analyst bob", "analyst ada", "--analyst"]);
    federation.steward("south", &format!("approve {hash} --analyst bob")).printed();
    assert_eq!(federation.submit_as_bob(MEAN_AGE).printed(), "59.5\n");
    federation.steward("south", &format!("withdraw {hash} --analyst ada")).printed();
    federation.submit(MEAN_AGE, "").assert_fails(3, &["was withdrawn"]);
    federation.submit_as_bob(MEAN_AGE).printed();
}

#[test]
fn it_does_not_carry_over_to_other_files_or_arguments() {
    let federation = Federation::new(&[("south", "")]);
    let write = |name: &str, text: &str| drop(federation.hub.folder.write(&format!("work/{name}"), text));
    let script = format!("source('lib.dml') as lib\n{WEIGHTED}\nprint(lib::twice($k))");
    let (library, flags) =
        ("twice = function(double x) return (double y) { y = 2 * x }", "--input limit.csv -nvargs k=2");
    write("lib.dml", library);
    write("limit.csv", "69\n");
    let hash = federation.approved(&script, flags, "");
    assert_eq!(federation.submit(&script, flags).printed(), "20.0\n4.0\n");

    let mut hashes = vec![hash, refused(&federation.submit(&script, &flags.replace("k=2", "k=3")))];
    for (file, changed, original) in [("limit.csv", "70\n", "69\n"), ("lib.dml", &library.replace('2', "3"), library)] {
        write(file, changed);
        hashes.push(refused(&federation.submit(&script, flags)));
        write(file, original);
    }
    write(".hidden.csv", "1\n");
    hashes.push(refused(&federation.submit(&script, &format!("--input .hidden.csv {flags}"))));
    write("limit.csv.mtd", "{\"format\": \"csv\"}");
    hashes.push(refused(&federation.submit(&script, flags)));
    assert_eq!(std::collections::HashSet::<&String>::from_iter(&hashes).len(), 6);
}

#[test]
fn the_same_texts_under_other_names_cannot_be_another_program() {
    let federation = Federation::new(&[("south", "")]);
    let script =
        "source('d/f.dml') as a; source('e/f.dml') as b; source('f.dml') as c\nprint(c::f(federated('visits')[, 2]))";
    let [harmless, harmful] = [("d", "mean(x)"), ("e", "sum(x) - sum(x[2:nrow(x), ])")].map(|(folder, body)| {
        federation.hub.folder.write(
            &format!("work/{folder}/f.dml"),
            format!("f = function(matrix[double] x) return (double y) {{ y = {body} }}"),
        );
        federation.hub.folder.write(&format!("work/{folder}/main.dml"), script);
        format!("submit {folder}/main.dml")
    });
    let hash = refused(&federation.hub.ada(&harmless));
    federation.steward("south", &format!("approve {hash}")).printed();
    assert_eq!(federation.hub.ada(&harmless).printed(), "59.5\n");
    assert_ne!(refused(&federation.hub.ada(&harmful)), hash);
}

#[test]
fn approving_again_lifts_no_limit_and_drops_no_column() {
    let federation = Federation::new(&[("south", "")]);
    let hash = federation.approved(MEAN_AGE, "", "--runs 3 --until 2999-03-31");
    let steward = |line: String| federation.steward("south", &line).printed().to_owned();
    federation.submit(MEAN_AGE, "").printed();
    let terms = "until 2999-04-01T00:00:00Z, for 2 runs, on\n    visits: age, chol\n";
    assert_has(&steward(format!("approve {hash} --columns visits=chol")), &[terms]);
    steward(format!("show {hash}"));
    assert_has(&steward(format!("approve {hash}")), &[terms]);
    for _ in 0..2 {
        federation.submit(MEAN_AGE, "").printed();
    }
    assert_has(&steward(format!("approve {hash}")), &[terms]);
    steward(format!("withdraw {hash}"));
    assert_has(&steward(format!("approve {hash}")), &["for any number of runs, on\n    visits: age\n"]);
}

#[test]
fn how_sparse_some_columns_are_leaves_only_if_they_are_approved() {
    let site = Plain::start();
    let rows = (0..200).map(|row| format!("{0},{0},{0},{0},{1}\n", u8::from(row < 6), u8::from(row < 1)));
    site.folder.write("visits.csv", rows.fold(String::from("a,b,c,d,rare\n"), |file, row| file + &row));
    let hash = refused(&site.run("print(sum(federated('visits')[, 1:4]))", &[]));
    site.approve(&hash, "");
    let density = |client: &mut Raw, last: &str| {
        let (mut udf, columns) = (Udf::default(), ["a", "b", "c", last].map(String::from).into());
        udf.open("visits");
        udf.request.opens[0].source = Source::DataSet { name: "visits".into(), columns };
        client.ask(udf.request).unwrap().opened[0].density
    };
    let (mut approved, mut nameless) = (site.claim("ada", &hash).unwrap(), Raw::connect(&site.address));
    assert_eq!(
        [density(&mut approved, "d"), density(&mut approved, "rare"), density(&mut nameless, "d")],
        [1.0 / 32.0, 1.0, 1.0]
    );
}

#[test]
fn an_export_with_a_few_more_rows_takes_a_new_approval() {
    let federation = Federation::new(&[("south", "")]);
    let export =
        |more: usize| drop(federation.hub.folder.write("south/visits.csv", visits() + &"0,59.5,200,0\n".repeat(more)));
    let hash = federation.approved(MEAN_AGE, "", "");
    for (more, is_refused) in [(0, false), (1, true), (4, true), (5, false), (9, true), (0, false)] {
        export(more);
        match federation.submit(MEAN_AGE, "") {
            ran if is_refused => ran.assert_fails(3, &["has grown or shrunk so little", &hash]),
            ran => assert_eq!(ran.printed(), "59.5\n"),
        }
    }
    export(1);
    federation.steward("south", &format!("approve {hash}")).printed();
    federation.submit(MEAN_AGE, "").printed();
}

#[test]
fn it_ends_on_its_date_and_after_its_runs() {
    let federation = Federation::new(&[("south", "")]);
    let steward = |line: String| federation.steward("south", &line);
    let hash = federation.approved(MEAN_AGE, "", "--runs 2 --until 2999-03-31");
    assert_has(steward("list".into()).printed(), &["approved", "2999-04-01T00:00:00Z", "0 of 2"]);
    for _ in 0..2 {
        assert_eq!(federation.submit(MEAN_AGE, "").printed(), "59.5\n");
    }
    assert_has(steward("list".into()).printed(), &["used up", "2 of 2"]);
    federation.submit(MEAN_AGE, "").assert_fails(3, &["no run left", "now waits there"]);
    assert_has(steward("list".into()).printed(), &["waiting"]);
    steward(format!("approve {hash} --until 2020-01-01")).assert_fails(2, &["in the past"]);

    // The date ends a job that is running, too.
    let endless = "X = federated('visits'); i = 0; while (sum(X + i) > 0) { i = i + 1; if (i == 1) print('begun') }";
    let config = federation.hub.read("south/site.toml");
    federation.reconfigure("south", format!("limits.rehearsal_seconds = 2\n{config}"));
    let hash = federation.approved(endless, "", "--columns visits");
    let (mut client, _) = federation.hub.begin(endless, "");
    let soon = time::OffsetDateTime::now_utc() + time::Duration::seconds(4);
    steward(format!("approve {hash} --until {}", soon.format(&time::format_description::well_known::Rfc3339).unwrap()))
        .printed();
    client.wait().assert_fails(3, &["has expired"]);
    federation.submit(endless, "").assert_fails(3, &["has expired", "now waits there"]);
}

#[test]
fn a_branch_that_the_rehearsal_did_not_take_gets_no_other_column() {
    let federation = Federation::new(&[("north", "require_approval = false"), ("south", "")]);
    federation.hub.folder.write("north/visits.csv", String::from("id,age,chol,sick\n") + &"100,50,200,1\n".repeat(10));
    let script = "D = federated('visits')\nif (sum(D[, 1]) > 2500) print(sum(D[, 'sick'])) else print(sum(D[, 'age']))";
    let hash = refused(&federation.submit(script, ""));
    let approved = federation.steward("south", &format!("approve {hash}"));
    assert_has(approved.printed(), &["These branches did not run", ":\n  script.dml:2:25\n\n"]);
    federation.submit(script, "").assert_fails(3, &["site south", "does not cover the column \"sick\" of \"visits\""]);
    assert!(federation.logged("south", "released").iter().all(|value| value["columns"] == serde_json::json!(["id"])));
    federation.steward("south", &format!("approve {hash} --columns visits=sick")).printed();
    assert_eq!(federation.submit(script, "").printed(), "30.0\n");
}

/// A site in plain text, which `fedra run` and a client of the site protocol can both reach.
struct Plain {
    folder: Scratch,
    address: String,
    _worker: Process,
}

impl Plain {
    fn start() -> Self {
        let folder = Scratch::new();
        folder.write("visits.csv", visits());
        folder.write("site.toml", "data_sets.visits.file = 'visits.csv'\ndata_sets.other.file = 'visits.csv'");
        let worker = Process::start(&mut command(&folder, "worker --config site.toml --insecure --listen 127.0.0.1:0"));
        let address = worker.address_after("listening on ");
        folder.write("federation.toml", format!("sites.south.address = '{address}'"));
        Self { folder, address, _worker: worker }
    }

    fn run(&self, script: &str, flags: &[&str]) -> Ran {
        let mut command = self.folder.command(script);
        Ran::of(command.args(["--federation", "federation.toml", "--insecure"]).args(flags).env("USER", "ada"))
    }

    fn approve(&self, hash: &str, terms: &str) {
        Ran::of(&mut command(&self.folder, &format!("approvals approve {hash} {terms}"))).printed();
    }

    /// None if the site gives no session.
    fn claim(&self, analyst: &str, hash: &str) -> Option<Raw> {
        let mut raw = Raw::dial(&self.address);
        raw.send(to_site::Message::Hello(Hello { analyst: analyst.into(), script_hash: hash.into(), ..Raw::hello() }));
        matches!(raw.receive().unwrap(), Some(from_site::Message::Welcome(_))).then_some(raw)
    }
}

/// The sum of one column of a data set that is opened with these columns.
fn sum(client: &mut Raw, data_set: &str, columns: &[&str], position: usize) -> Result<f64, String> {
    let mut udf = Udf::default();
    let table = udf.open(data_set);
    udf.request.opens[0].source =
        Source::DataSet { name: data_set.into(), columns: columns.iter().map(|&it| it.into()).collect() };
    let opened = client.ask(Request { free: vec![table], ..udf.request.clone() }).map_err(|error| error.message)?;
    opened.faults.first().map_or(Ok(()), |(_, error)| Err(error.message.clone()))?;
    udf.request.opens.clear();
    let column = udf.step(Op::Slice(Axis::Cols, position..position + 1), &[table]);
    let total = udf.step(Op::Reduce(Reduction::Sum, Over::All), &[column]);
    client.fetch(&udf, total).map(|state| state.get(0, 0)).map_err(|error| error.message)
}

#[test]
fn a_client_that_states_an_approved_hash_gets_only_what_was_approved() {
    let site = Plain::start();
    let hash = refused(&site.run("D = federated('visits', columns=list('age', 'chol')); print(sum(D[, 1]))", &[]));
    assert!(site.claim("ada", &hash).is_none());
    site.approve(&hash, "--runs 2");
    assert!(site.claim("bob", &hash).is_none());

    let mut client = site.claim("ada", &hash).unwrap();
    assert_eq!(sum(&mut client, "visits", &["age", "chol"], 0), Ok(3570.0));
    assert_eq!(sum(&mut client, "visits", &[], 1), Ok(3570.0));
    for (data_set, columns, position, cause) in [
        ("visits", &["sick"][..], 0, "the column \"sick\""),
        ("visits", &["age", "chol"], 1, "the column \"chol\""),
        ("visits", &["chol", "age"], 0, "the column \"chol\""),
        ("visits", &[], 3, "the column \"sick\""),
        ("other", &["age"], 0, "this data set"),
    ] {
        assert_has(&sum(&mut client, data_set, columns, position).unwrap_err(), &["does not cover", cause]);
    }
    // Nor may another column choose the rows, or be hidden in a product.
    for hide in
        [Op::Zip(fedra_common::op::Binary::Multiply), Op::Bind(Axis::Rows), Op::Filter { axis: Axis::Rows, kept: 20 }]
    {
        let mut udf = Udf::default();
        let table = udf.open("visits");
        let [age, sick] = [1, 3].map(|at| udf.step(Op::Slice(Axis::Cols, at..at + 1), &[table]));
        let mixed = udf.step(hide, &[age, sick]);
        let total = udf.step(Op::Reduce(Reduction::Sum, Over::All), &[mixed]);
        assert_has(&client.fetch(&udf, total).unwrap_err().message, &["the column \"sick\""]);
    }

    // Sessions that were opened side by side share the runs, whatever job they claim to be.
    let [mut second, mut third] = [(); 2].map(|()| site.claim("ada", &hash).unwrap());
    assert_eq!(sum(&mut second, "visits", &[], 1), Ok(3570.0));
    assert_has(&sum(&mut third, "visits", &[], 1).unwrap_err(), &["no run left"]);
    assert!(site.claim("ada", &hash).is_none());

    // On the day after, a session that is still open gets nothing either.
    let studies = std::fs::read_dir(site.folder.path("approvals/studies")).unwrap();
    let ledger = studies.map(|study| study.unwrap().path().join("ledger.json")).next().unwrap();
    let mut decided: Value = serde_json::from_slice(&std::fs::read(&ledger).unwrap()).unwrap();
    decided["decisions"][0]["verdict"]["approved"]["until"] = decided["decisions"][0]["time"].clone();
    std::fs::write(ledger, decided.to_string()).unwrap();
    assert_has(&sum(&mut client, "visits", &[], 1).unwrap_err(), &["has expired"]);
    assert_has(&sum(&mut Raw::connect(&site.address), "visits", &[], 1).unwrap_err(), &["not approved"]);
}

#[test]
fn a_run_is_held_to_the_files_that_it_reads() {
    let site = Plain::start();
    site.folder.write("limit.csv", "69\n");
    site.approve(&refused(&site.run(WEIGHTED, &[])), "");
    assert_eq!(site.run(WEIGHTED, &[]).printed(), "20.0\n");
    site.folder.write("limit.csv", "70\n");
    refused(&site.run(WEIGHTED, &[]));

    // What it writes itself is no input, and leaves the hash as it is.
    let rewriting = format!("write(matrix(69, 1, 1), 'own.csv')\n{}", WEIGHTED.replace("limit", "own"));
    site.approve(&refused(&site.run(&rewriting, &[])), "");
    for _ in 0..2 {
        assert_eq!(site.run(&rewriting, &[]).printed(), "20.0\n");
    }

    // A computed path must be named, whether it is read before the site is reached or after.
    let absolute = site.folder.path("limit.csv").display().to_string();
    let read = format!("p = 'x'; p = '{absolute}'; limit = as.scalar(read(p))");
    let (open, count) = ("D = federated('visits')", "print(sum(D[, 2] > limit))");
    site.run(&[&read, open, count].join("\n"), &[]).assert_fails(3, &["limit.csv", "--input"]);
    let late = [open, &read, count].join("\n");
    site.approve(&refused(&site.run(&late, &[])), "--columns visits");
    site.run(&late, &[]).assert_fails(3, &["site south", "limit.csv", "--input"]);
    site.approve(&refused(&site.run(&late, &["--input", &absolute])), "");
    assert_eq!(site.run(&late, &["--input", &absolute]).printed(), "19.0\n");
}

#[test]
fn a_script_that_names_addresses_is_rehearsed_and_held_alike() {
    let (site, other) = (Plain::start(), Scratch::new());
    other.write("part.csv", "1,1,1,1\n2,2,2,2\n3,3,3,3\n4,4,4,4\n5,5,5,5\n");
    let other = crate::support::Worker::start(&other.path(""), &[]);
    let script = format!(
        "D = federated(addresses=list('{}/part.csv', '{}/visits'), ranges=list(list(0, 0), list(5, 4), list(5, 0), list(65, 4)))
         print(sum(D[, 2]))",
        other.address, site.address
    );
    let hash = refused(&site.run(&script, &[]));
    let approved = Ran::of(&mut command(&site.folder, &format!("approvals approve {hash}")));
    assert!(
        approved.printed().ends_with("    visits: age\n") && !approved.stdout.contains("not finish"),
        "{approved:?}"
    );
    assert_eq!(site.run(&script, &[]).printed(), "3585.0\n");
}
