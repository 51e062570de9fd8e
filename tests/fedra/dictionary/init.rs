//! `fedra worker --init`.

use serde_json::json;

use super::*;

/// Drafts a site of one file, and gives its `site.toml` and its data set as an analyst sees it.
#[track_caller]
fn drafted(contents: impl AsRef<[u8]>, flags: &str) -> (String, Value) {
    let scratch = Scratch::new();
    scratch.write("sites/a/table.csv", contents);
    call(&scratch, &format!("worker --init sites/a/table.csv --config sites/a/site.toml {flags}")).printed();
    assert_lacks(call(&scratch, "worker --config sites/a/site.toml --check").printed(), &["`categories`"]);
    (read(&scratch, "sites/a/site.toml"), listing(&scratch, "sites")["sites"][0]["data_sets"][0].clone())
}

/// A header and 60 rows, which end in a column `x` of measurements.
fn table(header: &str, row: impl Fn(usize) -> String) -> String {
    format!("{header},x\n{}", String::from_iter((0..60).map(|at| format!("{},{at}.5\n", row(at)))))
}

#[test]
fn a_draft_offers_what_is_safe_and_quotes_no_one() {
    let scratch = Scratch::new();
    let ran = draft_site(&scratch, "sites/a", 0);
    assert_has(ran.printed(), &["the person is patient_id; left out: surname, nm, contact_mail, insurance, remarks"]);
    let text = read(&scratch, "sites/a/site.toml");
    assert_lacks(&text, &["Zwirn", "Qu", "example.org", "9876", "P10", "\"rare\"", "hiv", "40"]);
    assert_has(&text, &["file = \"labs.csv\"", "dec = \",\"", "header = true", "sep = \";\"", "\"surname\": its name"]);

    let data_sets = &listing(&scratch, "sites")["sites"][0]["data_sets"];
    assert_eq!(columns(&data_sets[0]), ["patient_id:text", "test_name:category=hdl|ldl", "value:number"]);
    assert_eq!(data_sets[0]["person"], json!({"column": "patient_id", "one_row_per_person": false}));
    assert_eq!(
        columns(&data_sets[1]).join(" "),
        "patient_id:text sex:category=F|M birth_date:date entry_date:date died:number=0|1 weight:number \
         group:category=case|control"
    );
    assert_eq!(data_sets[1]["person"]["one_row_per_person"], true);

    let check = call(&scratch, "worker --config sites/a/site.toml --check");
    assert_has(check.printed(), &["labs: 40 people", "Nobody can get anything yet"]);
    assert_lacks(&check.stdout, &["warning"]);
    assert_has(call(&scratch, "worker --config sites/a/site.toml --check --insecure").printed(), &["approved"]);
    call(&scratch, "worker --config sites/a/site.toml").assert_fails(2, &["no certificates"]);
    assert_eq!(scratch.run(STUDY, &["--simulate", "sites"]).printed(), "40 people, 40 with hdl\n0 born after entry\n");
}

#[test]
fn a_draft_replaces_no_file() {
    let scratch = Scratch::new();
    scratch.write("a/site.toml", "mine");
    draft_site(&scratch, "a", 0).assert_fails(2, &["exists", "--config"]);
    std::os::unix::fs::symlink("elsewhere", scratch.path("site.toml")).unwrap();
    call(&scratch, "worker --init a/labs.csv").assert_fails(2, &["exists"]);
    assert!(read(&scratch, "a/site.toml") == "mine" && !scratch.path("elsewhere").exists());

    call(&scratch, "worker --init a/labs.csv a/labs.csv --config other/folder/new.toml").printed();
    let check = call(&scratch, "worker --config other/folder/new.toml --check");
    assert_has(check.printed(), &["labs: 126 rows", "labs_2: 126 rows"]);
}

#[test]
fn a_file_that_cannot_be_read_names_its_option_and_spares_the_others() {
    let scratch = Scratch::new();
    write_exports(&scratch, ".", 0);
    scratch.write("words.csv", format!("colour,size\n{}", "red,big\nblue,small\n".repeat(5)));
    scratch.write("seen.csv", table("seen", |at| format!("0{}/0{}/2020", 1 + at % 9, 1 + at % 7)));
    scratch.write("ragged.csv", "a,b\n1,2\n3,4\n5,6\nSecret\n");
    let ran = call(&scratch, "worker --init words.csv seen.csv ragged.csv absent.csv labs.csv");
    ran.assert_fails(2, &["4 of 5 files", "`header`", "dates", "line 5", "--read words.KEY=VALUE"]);
    let text = read(&scratch, "site.toml");
    assert_has(&text, &["[data_sets.labs]", "[data_sets.seen]", "\"words.csv\" is left out", "`header`", "dates"]);
    assert_lacks(&text, &["Secret", "/2020", "data_sets.words"]);
    call(&scratch, "worker --config site.toml --check").printed();

    call(&scratch, "worker --init words.csv seen.csv --read words.header=true --read dates=dmy --config 2.toml")
        .printed();
    assert_has(
        &read(&scratch, "2.toml"),
        &["categories.colour = [\"blue\", \"red\"]", "types.seen = \"date\"", "\"dmy\""],
    );

    for (flags, phrase) in [
        ("ragged.csv", "1 of 1 file"),
        ("labs.csv --read heder=true", "did you mean `header`?"),
        ("labs.csv --read sep=ab", "`sep` must be"),
        ("labs.csv --read lab.header=true", "no data set \"lab\""),
        ("labs.csv --person nobody", "no file has the column"),
    ] {
        call(&scratch, &format!("worker --config 3.toml --init {flags}")).assert_fails(2, &[phrase]);
        assert!(!scratch.path("3.toml").exists());
    }
}

#[test]
fn the_layout_that_was_found_is_stated() {
    let body = table("a", |at| format!("{}", at % 2)).replace(',', "\t");
    let (text, data_set) = drafted(format!("Export of the ward\n\n{body}"), "");
    assert_has(&text, &["header = true", "sep = \"\\t\"", "skip = 2"]);
    assert_eq!((&data_set["rows"], columns(&data_set)), (&json!(60), vec!["a:number=0|1".into(), "x:number".into()]));

    let (_, data_set) = drafted(format!("sep=;\n{}", body.replace('\t', ";")), "");
    assert_eq!(data_set["rows"], 60);

    // The points of the codes do not show that the commas mark thousands.
    let doses = String::from_iter((0..60).map(|at| format!("345.{};1,{};{}\n", 1 + at % 2, 250 + at % 3, at % 2)));
    let scratch = Scratch::new();
    scratch.write("doses.csv", format!("icd;dose;died\n{doses}"));
    call(&scratch, "worker --init doses.csv").assert_fails(2, &["state the decimal mark"]);

    // Nothing says that the words of a file with no header are not names.
    let bare = table("a", |at| ["Zwirn", "Quast"][at % 2].into());
    let (text, data_set) = drafted(bare.split_once('\n').unwrap().1, "");
    assert_has(&text, &["header = false"]);
    assert_eq!(columns(&data_set), ["C1:category", "C2:number"]);
}

#[test]
fn columns_are_judged_by_their_names_and_their_cells() {
    /// A name, the cell of each row, and what is offered.
    type Case = (&'static str, fn(usize) -> String, Option<&'static str>);
    let cases: [Case; 17] = [
        ("Last Name", |at| word(at % 6), None),
        ("treating_doctor", |at| word(at % 3), None),
        ("v1", |at| ["Smith", "Jones", "Quast"][at % 3].into(), None),
        ("v2", |at| word(at.max(9) / 2), None),
        ("v3", |at| format!("a{}@example.org", at % 3), None),
        ("v4", |at| format!("+44 20 7946 0{}", 101 + at % 6), None),
        ("zip", |at| format!("{}", 10115 + at % 2), None),
        ("comment", |at| word(at % 2), None),
        ("visit_id", |at| format!("{}", 17 * at), None),
        ("row", |at| format!("{at}"), None),
        ("age", |at| format!("{}", 20 + at * 7 % 45), Some("number")),
        ("income", |at| format!("{}", 20_001 + 997 * at), Some("number")),
        ("ward_id", |at| format!("{}", 8 + at % 3), Some("number=8|9|10")),
        ("phone", |at| format!("{}", at % 2), Some("number=0|1")),
        ("drug_name", |at| word(at / 2), Some("text")),
        ("v5", |at| ["345.10", "345.1", "345.2"][at % 3].into(), Some("text=345.1|345.10|345.2")),
        ("icd9", |at| format!("{}.10", 100 + at), Some("text")),
    ];
    let header = Vec::from_iter(cases.iter().map(|case| case.0)).join(",");
    let row = |at| format!("S{at},{}", Vec::from_iter(cases.iter().map(|case| case.1(at))).join(","));
    let (_, data_set) = drafted(table(&format!("subject,{header}"), row), "");
    let offered = cases.iter().filter_map(|(name, _, offered)| Some(format!("{name}:{}", (*offered)?)));
    let expected: Vec<String> = ["subject:text".into()].into_iter().chain(offered).chain(["x:number".into()]).collect();
    assert_eq!(columns(&data_set), expected);
}

#[test]
fn stating_a_type_changes_no_missing_value() {
    let scratch = Scratch::new();
    scratch
        .write("sites/a/t.csv", table("icd,arm", |at| if at < 6 { "NA,NA".into() } else { format!("I{},b", at / 2) }));
    call(&scratch, "worker --init sites/a/t.csv --config sites/a/site.toml").printed();
    let script = "T = federated('t', type='frame'); print(sum(is.na(T[, 'icd'])) + ' ' + sum(is.na(T[, 'arm'])))";
    assert_eq!(scratch.run(script, &["--simulate", "sites"]).printed(), "6.0 6.0\n");
    assert_has(&read(&scratch, "sites/a/site.toml"), &["types.icd = \"text\"", "categories.arm = [\"b\"]"]);
}

#[test]
fn the_person_is_the_likeliest_identifier_unless_it_is_stated() {
    let scratch = Scratch::new();
    scratch.write("a.csv", table("insurance,token", |at| format!("{},T{at}", 1_234_567 + 13 * at)));
    scratch.write("b.csv", table("visit_id,token", |at| format!("{at},T{}", at / 3)));
    scratch.write("c.csv", table("name", |at| word(at / 3)));
    scratch.write("d.csv", table("visit_id,n", |at| format!("{at},{at}")));
    assert_has(
        call(&scratch, "worker --init a.csv b.csv c.csv d.csv").printed(),
        &[
            "a: 2 columns; the person is token; left out: insurance\n",
            "b: 2 columns; the person is token; left out: visit_id\n",
            "c: 1 column; the person is name; left out: name\n",
            "d: 1 column; no person, so rows are counted; left out: visit_id, n\n",
        ],
    );
    let stated = call(&scratch, "worker --init a.csv b.csv --person INSURANCE --config 2.toml");
    assert_has(stated.printed(), &["a: 2 columns; the person is insurance; left out: token\n"]);
}

#[test]
fn categories_follow_the_policy() {
    let contents = table("arm", |at| if at < 7 { "few" } else { "many" }.into());
    assert_eq!(columns(&drafted(&contents, "").1)[0], "arm:category=few|many");
    let (_, data_set) = drafted(&contents, "--min-rows 8");
    assert_eq!((&*columns(&data_set)[0], &data_set["policy"]["min_rows"]), ("arm:category=many", &json!(8)));
    assert_lacks(&drafted(&contents, "--single-values off").0, &["\"many\"", "\"few\""]);
}

#[test]
fn hostile_names_and_categories_stay_text() {
    let (name, category) = ("a\"]\nrelease = \"rows\"\n#", "'''\\\u{1b}[2J\"\n[tls]");
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let header = format!("{},{},twice,TWICE", quoted(name), quoted("\r\nrelease = \"rows\" # e-mail"));
    let (text, data_set) = drafted(table(&header, |at| format!("{},{at}.5,1.5,2.5", quoted(category))), "");
    assert_eq!(columns(&data_set), [format!("{name}:category={category}"), "x:number".into()]);
    assert_eq!(data_set["policy"]["release"], "aggregates");
    assert!(!text.contains(['\u{1b}', '\r']) && !text.lines().any(|line| line.starts_with("release")), "{text}");
}

#[test]
fn other_formats_and_folders_of_parts_give_the_same_dictionary() {
    let scratch = Scratch::new();
    let contents = table("patient_id,arm", |at| format!("P{at},{}", ["a", "b"][at % 2]));
    scratch.write("sites/a/plain.csv", &contents);
    let lines = Vec::from_iter(contents.lines());
    for (part, rows) in lines[1..].chunks(30).enumerate() {
        scratch.write(&format!("sites/a/parts/part-{part}.csv"), format!("{}\n{}\n", lines[0], rows.join("\n")));
    }
    let convert = "write(read('sites/a/plain.csv', data_type='frame', header=TRUE, schema='STRING,STRING,FP64'), 'sites/a/typed.parquet')";
    scratch.run(convert, &[]).printed();
    call(&scratch, "worker --config sites/a/site.toml --init sites/a/plain.csv sites/a/parts/ sites/a/typed.parquet")
        .printed();
    let data_sets = listing(&scratch, "sites")["sites"][0]["data_sets"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(data_sets.iter().map(|it| &it["name"])), ["parts", "plain", "typed"]);
    for data_set in &data_sets {
        assert_eq!(columns(data_set), ["patient_id:text", "arm:category=a|b", "x:number"]);
        assert_eq!(data_set["rows"], 60);
    }
}
