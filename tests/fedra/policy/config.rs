//! Reading `site.toml`, and the start-up check.

use super::*;

fn check(scratch: &Scratch, config: impl AsRef<[u8]>) -> Ran {
    scratch.write("north/site.toml", config);
    Ran::of(&mut worker(scratch, &["--check", "--insecure"]))
}

#[test]
fn a_mistake_in_the_file_is_named() {
    let scratch = Scratch::new();
    let within = |line: &str| format!("{PLAIN}{line}\n");
    for (config, phrases) in [
        (within("min_row = 3"), &["site.toml", "line 4", "did you mean `min_rows`?"][..]),
        (within("release = 'aggregate'"), &["did you mean `aggregates`?"]),
        (within("read = { heder = true }"), &["did you mean `header`?"]),
        (within("read = { sep = 'ab' }"), &["\"visits\"", "`sep` must be"]),
        (within("min_rows = 0"), &["line 4", "nonzero"]),
        (within("missing = { col = 0 }"), &["not in `columns`", "did you mean `chol`?"]),
        (within("missing = { chol = true }"), &["a number or a string"]),
        (within("release = 'rows'\nmin_rows = 10"), &["lets anything leave"]),
        (within("release = 'rows'\nperson = 'patient'"), &["lets anything leave"]),
        (format!("require_approval = false\ntrusted = ['ada']\n{PLAIN}"), &["`trusted` cannot hold"]),
        ("[datasets.visits]\nfile = 'visits.csv'".into(), &["did you mean `data_sets`?"]),
        ("[limits]\njob = 3".into(), &["did you mean `jobs`?"]),
        ("[tls]\ncertficate = 'a.pem'".into(), &["did you mean `certificate`?"]),
        ("memory = 8".into(), &["\"8 GB\""]),
        ("[data_sets.visits]\nfile = 'a'\ncolumns = ['age', ' Age']".into(), &["twice"]),
        ("[data_sets.visits]\ncolumns = ['age']".into(), &["one of `file`, `postgres` and `spark`"]),
        (format!("allow = ['hub']\n{PLAIN}"), &["`allow` names certificates"]),
        (String::new(), &["no data sets"]),
    ] {
        check(&scratch, config).assert_fails(2, phrases);
    }
    scratch.write("north/site.toml", PLAIN);
    Ran::of(&mut worker(&scratch, &[])).assert_fails(2, &["no certificates", "[tls]"]);
    Ran::of(&mut tool(&scratch, &["worker", "--insecure", "--config", "north/site.toml"]))
        .assert_fails(2, &["listen ="]);
}

#[test]
fn the_file_is_read_as_people_save_it() {
    let scratch = Scratch::new();
    scratch.write("north/visits.csv", VISITS);
    let clean = check(&scratch, PLAIN);
    assert_has(clean.printed(), &["visits: 8 rows, 2 columns: age, chol\n", "min_rows = 5", "model_updates = false"]);
    let windows = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for saved in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(check(&scratch, saved).printed(), clean.printed());
    }
}

#[test]
fn the_check_tells_what_would_surprise_an_analyst() {
    let scratch = Scratch::new();
    scratch.write("north/odd.csv", "age,chol,sex,zeros,note\n1,0,1,0,2\n2,0,1,0,n/a\n3,?,1,0,4\n");
    scratch.write("north/ragged.csv", "a,b\n1,2\n3,4\n5\n6,7\n");
    let ran = check(
        &scratch,
        "[data_sets]\nodd = { file = 'odd.csv', missing = { chol = 0 } }\nragged = { file = 'ragged.csv' }\n\
         gone = { file = 'gone.csv' }\nmiscoded = { file = 'odd.csv', missing = { cholesterol = 0 } }",
    );
    ran.assert_fails(2, &["3 of the data sets cannot be read"]);
    assert_has(
        &ran.stdout,
        &[
            "odd: 3 rows, 5 columns",
            "odd: too few rows",
            "odd: wholly missing: chol\n",
            "odd: constant: sex, zeros\n",
            "odd: holds text: note\n",
            "gone: cannot be read: its file is missing (north/gone.csv)",
            "ragged: cannot be read: a row has fewer fields",
            "line 4",
            "miscoded: cannot be read: the site's `types` or `missing` does not fit its file: there is no column `cholesterol`",
        ],
    );
    assert!(!scratch.path("north/audit.jsonl").exists());

    let folder = Ran::of(&mut tool(&scratch, &["worker", "--check", "--data", "north", "--model-updates", "off"]));
    assert_has(&folder.stdout, &["odd: constant: chol, sex, zeros\n", "model_updates = false"]);
}

#[test]
fn model_updates_are_off_unless_stated_or_on_trial() {
    let allows = |address: &str, name: &str| {
        let mut udf = Udf::default();
        udf.open(name);
        Raw::connect(address).ask(udf.request).unwrap().opened[0].policy.model_updates
    };
    let site = Site::start(&format!("{PLAIN}{}model_updates = true", PLAIN.replace(".visits", ".training")));
    assert_eq!(["visits", "training"].map(|name| allows(&site.worker.address, name)), [false, true]);
    site.scratch.write("trial/visits.csv", "age\n1\n");
    assert!(allows(&Worker::start(&site.scratch.path("trial"), &[]).address, "visits"));
}
