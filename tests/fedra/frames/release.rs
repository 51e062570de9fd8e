//! Which categories and texts leave a site that releases only aggregates.

use fedra_common::data::frame::text_code;
use fedra_common::op::{Axis, Binary, Op};
use fedra_common::protocol::udf::{Open, Reply, Request, Source, Step};
use fedra_common::{ErrorKind, Matrix, Shape};

use super::{AGGREGATES, on_people, people};
use crate::support::{Raw, Scratch, Worker, fedra};

#[test]
fn a_value_that_too_few_rows_hold_is_refused_however_it_is_repeated() {
    let scratch = people();
    let rows: String =
        (0..9).map(|row| format!("{},{},50\n", if row < 5 { "north" } else { "Kerguelen" }, row / 5)).collect();
    scratch.write("sites/c/people.csv", format!("region,grade,age\n{rows}"));
    let encode = |target| format!("[X, M] = transformencode(target={target}, spec=\"{{recode: [1]}}\")\nprint(M)");
    let grades = |form: &str| format!("x = as.matrix(F[, 2])\nprint(unique({form}))");
    for script in [
        encode("F"),
        grades("x"),
        grades("x == 0"),
        grades("t(x)"),
        grades("cbind(x, x)"),
        grades("matrix(cbind(x, x), rows=58, cols=1)"),
    ] {
        let ran = on_people(&scratch, &script, AGGREGATES);
        ran.assert_fails(3, &["site c refuses", "min_rows"]);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("Kerguelen"), "{script}");
    }
    on_people(&scratch, "print(F[1, 1])", AGGREGATES).assert_fails(3, &["only aggregates"]);
}

#[test]
fn a_site_sets_its_own_rules_for_categories() {
    let scratch = people();
    let data_set = |name: &str, rule: &str| format!("[data_sets.{name}]\nfile = \"sites/a/people.csv\"\n{rule}\n");
    let data_sets = [data_set("usual", ""), data_set("six", "min_rows = 6"), data_set("none", "single_values = false")];
    let config = scratch
        .write("site.toml", format!("require_approval = false\nlisten = \"127.0.0.1:0\"\n{}", data_sets.concat()));
    let worker = Worker::spawn(fedra().env_remove("RUST_LOG").args(["worker", "--insecure", "--config"]).arg(config));
    scratch.write("federation.toml", format!("[sites.a]\naddress = \"{}\"\n", worker.address));
    let encode = |name: &str, spec: &str| {
        let script = format!(
            "[X, M] = transformencode(target=federated(\"{name}\", type=\"frame\"), spec=\"{spec}\")\nprint(as.scalar(M[1, 1]) + \" \" + sum(X[, 3]))"
        );
        scratch.run(&script, &["--insecure", "--federation", "federation.toml"])
    };
    assert_eq!(encode("usual", "{recode: [region]}").printed(), "north·1 245.0\n");
    encode("six", "{recode: [region]}").assert_fails(3, &["at least 6"]);
    encode("none", "{recode: [region]}").assert_fails(3, &["single_values"]);
    assert_eq!(encode("none", "{hash: [region], K: 4}").printed(), "4 245.0\n");
}

#[test]
fn a_first_record_is_not_taken_for_column_names() {
    let others: String = (0..9).map(|row| format!("name{row},F,{}\n", 40 + row)).collect();
    for contents in [
        format!("Okonkwo,M,39\n{others}"),
        format!("Okonkwo,M,NA\n{others}"),
        format!("Okonkwo,F,refused\n{others}"),
        format!("Okonkwo,M,refused\n{others}other,F,unknown\n"),
        "Okonkwo,M\nAdeyemi,F\n".into(),
        "Okonkwo,M\n".into(),
    ] {
        let scratch = Scratch::new();
        scratch.write("sites/a/people.csv", &contents);
        let ran = on_people(&scratch, "print(colnames(F))", AGGREGATES);
        // The simulated site's own log, which may quote its file, shares this stream.
        let report = ran.stderr.split_once("error: ").map_or("", |(_, report)| report);
        assert!(!ran.stdout.contains("Okonkwo") && !report.contains("Okonkwo"), "{contents}");
        assert!(ran.stdout.contains("C1 C2") || report.contains("state `header`"), "{ran:?}");
    }
}

#[test]
fn only_the_texts_of_released_common_codes_are_told() {
    const CODES: u64 = 2;
    let scratch = Scratch::new();
    let towns = [["Ely"; 5].as_slice(), &["Hull"; 5], &["Okonkwo"]].concat();
    scratch.write("a/t.csv", format!("town,n\n{}", towns.iter().map(|town| format!("{town},1\n")).collect::<String>()));
    let worker = Worker::start(&scratch.path("a"), &["--release", "aggregates"]);
    let open = |raw: &mut Raw| {
        let source = Source::DataSet { name: "t".into(), columns: vec!["town".into()] };
        raw.ask(Request {
            opens: vec![Open {
                id: 1,
                source,
                texts: Some([CODES, 3]),
                mode: Default::default(),
                text_columns: Vec::new(),
                min_features: 0,
            }],
            ..Request::default()
        })
        .unwrap();
    };
    let texts = |reply: Reply| reply.texts.iter().map(|text| text.unwrap().to_owned()).collect::<Vec<_>>();
    let told = |raw: &mut Raw| {
        let codes = Matrix::from_cells(Shape::new(4, 1), &["Ely", "Hull", "Okonkwo", "absent"].map(text_code)).unwrap();
        let reply =
            raw.ask(Request { operands: vec![(4, codes)], decode_strings: Some(4), ..Request::default() }).unwrap();
        assert!(reply.faults.is_empty());
        texts(reply)
    };
    // Whether the site releases the distinct values of one op's result.
    let releases = |raw: &mut Raw, op: Op, inputs: &[u64]| {
        let steps =
            vec![Step { id: 10, op, inputs: inputs.to_vec() }, Step { id: 11, op: Op::Distinct, inputs: vec![10] }];
        let operands = vec![(5, Matrix::scalar(text_code("Okonkwo")).unwrap()), (6, Matrix::scalar(0.0).unwrap())];
        let reply = raw.ask(Request { operands, steps, fetch: vec![11], ..Request::default() }).unwrap();
        assert!(reply.faults.iter().all(|(_, error)| error.kind == ErrorKind::Refused), "{:?}", reply.faults);
        !reply.values.is_empty()
    };

    let mut raw = Raw::connect(&worker.address);
    open(&mut raw);
    assert!(told(&mut raw).is_empty(), "nothing has been released");
    assert!(!releases(&mut raw, Op::Bind(Axis::Rows), &[CODES]));
    assert!(!releases(&mut raw, Op::Bind(Axis::Rows), &[CODES; 5]), "a stacked row is one row");
    assert!(!releases(&mut raw, Op::Zip(Binary::Equal), &[CODES, 5]));
    assert!(told(&mut raw).is_empty(), "a refusal releases nothing");

    assert!(releases(&mut raw, Op::Slice(Axis::Rows, 0..5), &[CODES]));
    assert!(releases(&mut raw, Op::Select, &[CODES, 5, 6]), "every row now holds the rare code");
    assert_eq!(told(&mut raw), ["Ely"]);
    let in_row_order = raw.ask(Request { decode_strings: Some(CODES), ..Request::default() }).unwrap();
    assert_eq!(in_row_order.faults[0].1.kind, ErrorKind::Refused);
    assert!(texts(in_row_order).is_empty());

    let mut other = Raw::connect(&worker.address);
    open(&mut other);
    assert!(told(&mut other).is_empty(), "another session has released nothing");
}
