//! Files as people save them: each gives the clean result, or a message that names the cause.

use crate::support::{Scratch, Worker};

const VISITS: &str = "\
name,age,bmi,cost
Ana Müller,41,22.5,1250.75
Bo Li,58,31.25,980
Cy Roe,37,,15300.5
Di Poe,66,27.8,2400
Ed Fox,29,19.4,-310.2
Flo Yu,73,25,7125
";

/// What editors and operating systems do to any text.
fn encodings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let texts = [
        marked.clone(),
        text.replace('\n', "\r"),
        text.replacen('\n', "\r\n", 1),
        text.trim_end().into(),
        format!("{text}\n \n\n"),
    ];
    texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]).collect()
}

fn each_row(change: impl Fn(Vec<&str>) -> String) -> String {
    VISITS.lines().map(|line| change(line.split(',').collect()) + "\n").collect()
}

fn summary(name: &str) -> String {
    let columns = "columns=list('age', 'bmi', 'cost')";
    format!(
        "X = federated('{name}', {columns}); print(nrow(X) + ' ' + toString(colSums(replace(target=X, pattern=NaN, replacement=1000)), decimal=2))\n"
    )
}

fn site(scratch: &Scratch) -> Worker {
    let worker = Worker::start(&scratch.path("data"), &[]);
    scratch.write("federation.toml", format!("[sites.a]\naddress = '{}'\n", worker.address));
    worker
}

const FEDERATED: &[&str] = &["--federation", "federation.toml", "--insecure"];

#[test]
fn everyday_forms_of_a_site_file_give_the_clean_result() {
    let forms = [
        VISITS.to_owned(),
        VISITS.replace(',', ";"),
        VISITS.replace(',', "\t"),
        VISITS.replace(',', ", "),
        VISITS.replace(',', ";").replace('.', ","),
        format!("sep=;\n{}", VISITS.replace(',', ";")),
        format!("Visits in 2024\n\n{VISITS}"),
        format!("Exported by Jo,,,\nVisits in 2024,,,\n,,,\n{VISITS}"),
        format!("Export,May\nWard,3\n\n{VISITS}"),
        format!("{VISITS},,,\n,,,\n"),
        VISITS.replace("\nCy", "\n\n  \n,,,\nCy"),
        VISITS.replace("name,age,bmi,cost", "Name , AGE,Bmi\u{a0},\"cost\""),
        VISITS.replace("Bo Li", "\"Li, \"\"Bo\"\"\nWard 3\""),
        VISITS.replace("cost\n", "cost\n,years,kg/m2,EUR\n"),
        VISITS.replace("15300.5", "\"15,300.5\""),
        VISITS.replace(",,", ",NA,"),
        VISITS.replace(",,", ",NaN,"),
        VISITS.replace(",,", ", ? ,"),
        VISITS.replace("980", "9.8E+02").replace("41", "41.0").replace('-', "\u{2212}"),
        each_row(|cells| format!("\"{}\"", cells.join("\",\""))),
        each_row(|cells| format!("\"{}\"", cells.join("\",\"").replace('.', ","))),
        each_row(|cells| cells.join(",") + ","),
        each_row(|cells| cells.join(",") + ",note"),
        each_row(|cells| cells.into_iter().rev().collect::<Vec<_>>().join(",")),
    ];
    let latin1 = VISITS.chars().map(|letter| letter as u8).collect();
    let forms: Vec<Vec<u8>> =
        forms.map(String::into_bytes).into_iter().chain(encodings(VISITS)).chain([latin1]).collect();

    let scratch = Scratch::new();
    let _worker = site(&scratch);
    let mut script = String::new();
    for (number, form) in forms.iter().enumerate() {
        scratch.write(&format!("data/form{number}.{}", ["csv", "CSV"][number % 2]), form);
        script += &summary(&format!("form{number}"));
    }
    assert_eq!(scratch.run(&script, FEDERATED).printed(), "6 304.00 1125.95 26746.05\n\n".repeat(forms.len()));
}

#[test]
fn other_forms_name_their_cause_and_quote_no_data() {
    let scratch = Scratch::new();
    let _worker = site(&scratch);
    for (number, (form, cause)) in [
        (VISITS.replace("31.25", "n/a"), "`naStrings`"),
        (VISITS.replace("31.25", "31.25 kg"), r#"column 3 ("bmi"): a cell holds text"#),
        (VISITS.replace("-310.2", "(310.2)"), r#"column 4 ("cost"): a cell holds text"#),
        (VISITS.replace("15300.5", "\"15,300\""), "dec="),
        (VISITS.replace("bmi", "weight"), "no column `bmi`"),
        (VISITS.replace("Bo Li", "Li, Bo"), "a cell holds text"),
        (VISITS.replace(",980", ""), "fewer fields"),
        (VISITS.replace("Bo Li", "\"Bo Li"), "never closed"),
        (format!("{VISITS}Total,304,,26746.05\n"), "`footer`"),
        (format!("PK\u{3}\u{4}\0\0{VISITS}"), "Excel file is damaged"),
    ]
    .into_iter()
    .enumerate()
    {
        scratch.write(&format!("data/form{number}.csv"), form);
        let ran = scratch.run(&summary(&format!("form{number}")), FEDERATED);
        ran.assert_fails(1, &["site a", cause]);
        for data in ["31.25", "310.2", "300.5", "Bo Li", "n/a", "kg/m2"] {
            assert!(!ran.stderr.contains(data), "{}", ran.stderr);
        }
    }
}

#[test]
fn every_text_format_reads_in_every_encoding() {
    let formats = [
        ("csv", "1,0\n2.5,3\n", r#""header": false"#),
        ("text", "1 1 1\n2 1 2.5\n2 2 3\n", r#""rows": 2, "cols": 2"#),
        ("mm", "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1\n2 1 2.5\n2 2 3\n", r#""rows": 2"#),
        ("libsvm", "0 1:1\n3 1:2.5\n", r#""cols": 1"#),
    ];
    let (scratch, mut script, mut count) = (Scratch::new(), String::new(), 0);
    for (format, text, options) in formats {
        for (data, mtd) in
            encodings(text).into_iter().zip(encodings(&format!("{{\n\"format\": \"{format}\",\n{options}\n}}\n")))
        {
            count += 1;
            scratch.write(&format!("x{count}"), &data);
            scratch.write(&format!("x{count}.mtd"), mtd);
            script += &format!("print(toString(read('x{count}'), linesep=';', decimal=1))\n");
            // Its first line tells the format.
            if format == "mm" {
                count += 1;
                scratch.write(&format!("x{count}"), &data);
                script += &format!("print(toString(read('x{count}'), linesep=';', decimal=1))\n");
            }
        }
    }
    assert_eq!(scratch.run(&script, &[]).printed(), "1.0 0.0;2.5 3.0;\n".repeat(count));
}

#[test]
fn scripts_and_federation_files_read_in_every_encoding() {
    let scratch = Scratch::new();
    scratch.write("data/visits.csv", VISITS);
    let worker = site(&scratch);
    let script = "# Größe\nX = federated('visits', columns=list('age')) # ages\nprint('Σ ' + sum(X))\n";
    let federation = format!("# Zürich\n[sites.a]\naddress = '{}'\n", worker.address);
    for (script, federation) in encodings(script).into_iter().zip(encodings(&federation)) {
        let mut command = scratch.command("");
        scratch.write("script.dml", script);
        scratch.write("federation.toml", federation);
        assert_eq!(crate::support::Ran::of(command.args(FEDERATED)).printed(), "Σ 304.0\n");
    }
}

#[test]
fn a_script_cannot_confirm_a_cell_by_asking_for_it_as_a_column() {
    let scratch = Scratch::new();
    let others: String = (0..9).map(|row| format!("name{row},negative\n")).collect();
    scratch.write("data/tests.csv", format!("Okonkwo,positive\n{others}"));
    let _worker = site(&scratch);
    for kind in ["matrix", "frame"] {
        for guess in ["Okonkwo", "Adeyemi"] {
            let script = format!("print(nrow(federated('tests', type='{kind}', columns=list('{guess}'))))");
            scratch.run(&script, FEDERATED).assert_fails(1, &["unclear whether the first row", "state `header`"]);
        }
    }
}

#[test]
fn the_columns_in_a_site_file_show_which_row_is_the_header() {
    let scratch = Scratch::new();
    scratch.write("sites/a/towns.csv", format!("name,town\n{}", "Roe,Ely\n".repeat(6)));
    let site = "require_approval = false\n[data_sets.towns]\nfile = 'towns.csv'\ncolumns = ['town']";
    scratch.write("sites/a/site.toml", site);
    let ran = scratch.run("print(nrow(federated('towns', type='frame')))", &["--simulate", "sites"]);
    assert_eq!(ran.printed(), "6\n");
}

#[test]
fn a_privacy_constraint_is_refused_wherever_it_is_stated() {
    let scratch = Scratch::new();
    scratch.write("data/x.csv", "1\n2\n3\n4\n5\n");
    let worker = site(&scratch);
    let by_address = format!("addresses=list('{}/x.csv'), ranges=list(list(0, 0), list(5, 1))", worker.address);
    let reads = ["federated('x')".into(), format!("federated({by_address})"), "read('data/x.csv')".into()];
    for (mtd, is_constrained) in [
        (r#""privacy": "Private""#, true),
        (r#""privacy": "PrivateAggregation""#, true),
        (r#""privacy": true"#, true),
        (r#""privacy": "None", "fine_grained_privacy": {"Private": [[[0, 0], [0, 0]]]}"#, true),
        (r#""privacy": "None", "fine_grained_privacy": {"Private": [], "PrivateAggregation": []}"#, false),
    ] {
        scratch.write("data/x.csv.mtd", format!("{{{mtd}}}"));
        for read in &reads {
            let ran = scratch.run(&format!("print(sum({read}))"), FEDERATED);
            if is_constrained {
                ran.assert_fails(1, &["the .mtd file", "privacy` states a constraint", "site.toml"]);
            } else {
                assert_eq!(ran.printed(), "15.0\n");
            }
        }
    }
    for script in ["print(sum(read('data/x.csv', privacy='Private')))", "write(seq(1, 3), 'y', privacy='Private')"] {
        scratch.run(script, &[]).assert_fails(1, &["`privacy` states a constraint"]);
    }
    assert!(!scratch.path("y").exists());
}
