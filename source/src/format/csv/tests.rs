use serde_json::{Value, json};

use crate::tests::{fails, file, matrix, read, read_bytes, read_data_set, show, source_file, written};
use crate::{Contents, Options, ReadOptions, Reader};
use fedra_common::data::compressed::CompressionMode;
use fedra_common::{Result, Shape};

fn csv(text: impl AsRef<[u8]>, arguments: Value) -> Result<Contents> {
    read_bytes(text, "x.csv", arguments)
}

fn data_set(text: impl AsRef<[u8]>) -> Result<Contents> {
    read_data_set(file(text), "x.data", None, false, None)
}

fn data_set_with(text: &str, mtd: Value) -> Result<Contents> {
    read_data_set(file(text), "x.csv", Some(&mtd.to_string()), mtd["data_type"] == "frame", None)
}

fn picked(text: impl AsRef<[u8]>, names: &[&str]) -> Result<Contents> {
    let names: Vec<_> = names.iter().map(|&name| name.into()).collect();
    read_data_set(file(text), "x.csv", None, false, Some(&names))
}

/// As a site reads a data set whose steward has named the `declared` columns.
fn at_site(text: impl AsRef<[u8]>, declared: &[&str], as_frame: bool, wanted: &[&str]) -> Result<Contents> {
    let wanted: Vec<_> = wanted.iter().map(|&name| name.into()).collect();
    open(text, &ReadOptions::default().with_declared_columns(declared), as_frame)?.read(&wanted)
}

fn open(text: impl AsRef<[u8]>, options: &ReadOptions, as_frame: bool) -> Result<Reader> {
    Reader::open_data_set(source_file(file(text), "x.csv", None), options, as_frame)
}

/// Reads a data set in batches, through the compressed form.
fn compressed(text: &str, options: &ReadOptions, wanted: &[String]) -> Result<Contents> {
    let matrix = open(text, options, false)?.read_compressed(wanted, CompressionMode::Compressed)?.unwrap();
    Ok(Contents::Matrix { cells: matrix.cells.whole()?, names: matrix.names })
}

fn shape(contents: Result<Contents>) -> Shape {
    contents.unwrap().numbers().unwrap().shape()
}

#[test]
fn read_keeps_the_defaults_of_dml() {
    assert_eq!(show(csv("1,,3\n,,\n.5,1e2,-Infinity", json!({}))), "1 0 3 | 0 0 0 | 0.5 100 -Infinity");
    let arguments = json!({"header": true, "sep": ";", "naStrings": ["NA", "-9"], "default": -1});
    assert_eq!(show(csv("a;b\nNA;\n-9;-9.5\n", arguments)), "a b | NaN -1 | NaN -9.5");
    assert_eq!(show(read_bytes("1\t2\n", "x.TSV", json!({}))), "1 2");
    fails(csv("1,2\n,\n\n", json!({})), "fill=TRUE");
    assert_eq!(show(csv("1,2\n,\n", json!({"fill": true}))), "1 2 | 0 0");
    assert_eq!(show(csv("1,\n2,\n", json!({}))), "1 0 | 2 0");
    fails(csv("1,NA\n", json!({})), "naStrings");
    fails(csv("a,b\n1,2\n", json!({})), "`header`");
    fails(csv("1,\n", json!({"fill": false})), "empty");
    fails(csv("1,5;2\n3;4,5\n", json!({})), "sep=\";\"");
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "age,dose\n41,0.5\n58,\n";
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [
        clean.as_bytes(),
        &utf16,
        "\u{feff}age,dose\r\n41,0.5\r\n58,NA".as_bytes(),
        b"age,dose\r41,0.5\r58,?\r",
        b"age;dose\n41;0,5\n58;NaN\n",
        b"age\tdose\n41\t0.5\n58\t\n",
        b"sep=;\nage;dose\n41;.5\n58;\n",
        b"\"age\",\"dose\"\n\"41\",\"0,5\"\n\"58\",\"\"\n",
        b" age , \"dose\" \n 41 ,\t+0.5\n58 , \n",
        b"\nage,dose\n\n41,0.5\n,\n \n58,\n\"\",\"\"\n\n",
        b"Doses\nWard 3, May, 2024\n\nage,dose\n41,0.5\n58,\n",
        b"Doses,\n,\nage,dose\n41,0.5\n58,\n",
        b",age,dose,\n,41,0.5,\n,58,,\n",
    ] {
        assert_eq!(show(data_set(text)), "age dose | 41 0.5 | 58 NaN", "{}", text.escape_ascii());
    }
    assert_eq!(show(data_set("?,0.5\n58,TRUE\n")), "NaN 0.5 | 58 1");
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    for (text, option, stated, expected) in [
        ("id,2019\n1,2\n", "`header`", json!({"header": true}), "id 2019 | 1 2"),
        ("0,1,2\n5,3,4\n", "`header`", json!({"header": false}), "0 1 2 | 5 3 4"),
        ("a;b\n1,234;2\n", "dec=", json!({"dec": ","}), "a b | 1.234 2"),
        ("a;b\n1.234;2\n", "dec=", json!({"dec": ","}), "a b | 1234 2"),
        ("a,b\n\"1,234\",\u{2212}2\n", "dec=", json!({"dec": "."}), "a b | 1234 -2"),
        ("a\n1,5\n2,25\n", "dec=", json!({"dec": ","}), "a | 1.5 | 2.25"),
        ("1,5\n-2,25\n3\n", "dec=", json!({"dec": ","}), "1.5 | -2.25 | 3"),
        ("22,50\n31,00\n", "dec=", json!({"cols": 1}), "22.5 | 31"),
        ("41,72\n58,80\n", "sep=", json!({"sep": ","}), "41 72 | 58 80"),
        ("2020,2010,1990\n5,3,4\n", "`header`", json!({"header": true}), "2020 2010 1990 | 5 3 4"),
        ("5,10,50\n0.5,3,4.5\n1,2.5,3\n", "`header`", json!({"header": true}), "5 10 50 | 0.5 3 4.5 | 1 2.5 3"),
        ("400,410,420,430\n5,3,4,9\n", "`header`", json!({"header": true}), "400 410 420 430 | 5 3 4 9"),
        ("Doses,\n1,2\n", "`skip`", json!({"skip": 1}), "1 2"),
        ("1,2,\n3,4,\n", "`cols`", json!({"cols": 2}), "1 2 | 3 4"),
        ("1,2,\n3,4,\n", "`cols`", json!({"cols": 3}), "1 2 NaN | 3 4 NaN"),
        ("a,b\r\n1,2\r\nTotal:,2\r\n,\r\n", "`footer`", json!({"footer": true}), "a b | 1 2"),
        ("Doses\na\n1\n", "`skip`", json!({"skip": 1}), "a | 1"),
    ] {
        fails(data_set(text), option);
        assert_eq!(show(data_set_with(text, stated)), expected);
    }
    fails(data_set_with("a,b\nx,y\n", json!({"data_type": "frame"})), "`header`");
    fails(data_set_with("a;b\n1,5;2.5\n", json!({"dec": ","})), "dec=");
}

#[test]
fn a_row_of_totals_is_known_by_its_sums() {
    let rows = "id,dose,change\n1,0.1,-1\n2,0.7,2\n3,,0\n4,0.4,3\n5,0.3,1\n6,0.2,1\n";
    for totals in [",1.7,6", "21,1.7,", "7,1.7,6"] {
        let text = format!("{rows}{totals}\n");
        fails(data_set(&text), "`footer`");
        fails(picked(&text, &["dose"]), "`footer`");
        assert!(compressed(&text, &ReadOptions::default(), &[]).is_err());
        assert_eq!(show(data_set_with(&text, json!({"footer": true}))), show(data_set(rows)));
        assert_eq!(shape(data_set_with(&text, json!({"footer": false}))).rows, 7);
    }
    fails(at_site(format!("{rows}Alle,1.7,6\n"), &[], true, &[]), "`footer`");
    let by_chance = "dose,age,weight\n5,61,70\n10,45,82\n15,52,66\n20,38,91\n25,70,59\n75,66,77\n";
    assert_eq!(shape(picked(by_chance, &["dose"])).rows, 6);
    for data in ["1\n2\n3", "1\n2\n4\n8\n16\n31", "1\n-1\n2\n-1\n1\n1\n3", "0\n0\n0\n0\n0\n0"] {
        assert_eq!(shape(data_set(format!("x\n{data}\n"))).rows, data.lines().count());
    }
}

#[test]
fn batches_give_the_table_and_the_errors_of_a_whole_read() {
    // Enough lines for several batches, with gaps where a line is blank or a quoted field has a line break.
    let line =
        |row: usize| format!("{},{},\"a\nb\",1\n{}", row % 7, row % 3, if row.is_multiple_of(50) { "\n" } else { "" });
    let rows = format!("x,y,note,one\n{}", String::from_iter((0..6300).map(line)));
    let coded = |options| ReadOptions::new(crate::tests::options(options), [("y".into(), vec!["2".into()])]).unwrap();
    let wanted = ["y".into(), "x".into()];
    for (ending, options, error) in [
        ("", json!({}), None),
        ("18900,6300,,6300\n", json!({}), Some("`footer`")),
        ("18900,6300,,6300\n", json!({"footer": true}), None),
        ("18901,6301,,6300\n", json!({}), None),
        ("", json!({"rows": 6301}), Some("stated number of rows")),
        ("1,two,,1\n", json!({}), Some("not a number")),
    ] {
        let (text, options) = (format!("{rows}{ending}"), coded(options));
        let (whole, batched) =
            (open(&text, &options, false).unwrap().read(&wanted), compressed(&text, &options, &wanted));
        match error {
            Some(cause) => assert_eq!(fails(whole, cause), fails(batched, cause)),
            None => assert_eq!(show(whole), show(batched)),
        }
    }
}

#[test]
fn a_mark_is_as_unclear_far_down_as_at_the_top() {
    let ending_in = |cell: &str| format!("x;y\n{}{cell};2\n", "1;2\n".repeat(300));
    for as_frame in [false, true] {
        fails(at_site(ending_in("1.234"), &[], as_frame, &[]), "thousands");
        assert_eq!(shape(at_site(ending_in("1.234"), &[], as_frame, &["y"])).rows, 301);
    }
    assert!(show(data_set(ending_in("1.5"))).ends_with("| 1.5 2"));
}

#[test]
fn a_first_record_with_a_word_for_missing_is_no_header() {
    for word in ["n/a", "Unknown", "-", "<5"] {
        fails(at_site(format!("Roe,{word}\nPoe,41\nDoe,58\n"), &[], true, &[]), "`header`");
    }
}

#[test]
fn a_data_set_has_the_zeros_and_codes_that_its_writer_meant() {
    let counted = |nnz: i32| json!({"rows": 2, "cols": 2, "nnz": nnz, "header": false});
    assert_eq!(show(data_set_with("1.0,\n,NaN\n", counted(2))), "1 0 | 0 NaN");
    assert_eq!(show(data_set_with("1.0,\n,NaN\n", counted(-1))), "1 NaN | NaN NaN");
    let frame = read_data_set(file("1.0,\n,2.0\n"), "x.csv", Some(&counted(2).to_string()), true, None);
    assert_eq!(show(frame), "C1 C2 | 1 0 | 0 2");
    assert_eq!(show(data_set_with("a;b\n-999,0;1,5\n", json!({"naStrings": [-999]}))), "a b | NaN 1.5");
}

#[test]
fn plain_data_with_no_header_needs_no_option() {
    for text in [
        "41,0\n58,1",
        "41,70\n58,105",
        "41,-72\n58,80",
        "1950,2011,1\n1948,2020,0",
        "1950,2011,2012\n1948,2020,2024",
        "1,2,3,4\n5,6,7,8",
    ] {
        assert_eq!(show(data_set(text)), text.replace(',', " ").replace('\n', " | "));
    }
    assert_eq!(show(data_set("41, 72\n58, 80\n")), "41 72 | 58 80");
    assert_eq!(show(csv("41,72\n58,80\n", json!({}))), "41 72 | 58 80");
}

#[test]
fn a_header_is_found_when_rows_are_stated() {
    let rows = |text, rows: usize| data_set_with(text, json!({"rows": rows}));
    assert_eq!(show(rows("Doses\n\nage,dose\n41,0.5\n58,\n", 2)), "age dose | 41 0.5 | 58 NaN");
    assert_eq!(show(rows("0,1,2\n5,3,4\n", 2)), "0 1 2 | 5 3 4");
    fails(rows("0,1,2\n5,3,4\n", 1), "`header`");
    fails(rows("age,dose\n41,0.5\n", 2), "stated number of rows");
}

#[test]
fn whole_numbers_of_every_length_are_exact() {
    let lengths = (1..=17)
        .flat_map(|len| ["90817263544536271", "10000000000000000", "00000000000000009"].map(|digits| &digits[..len]));
    let texts: Vec<String> = lengths.flat_map(|digits| [digits.into(), format!("-{digits}")]).collect();
    let expected: Vec<f64> = texts.iter().map(|text| text.parse().unwrap()).collect();
    for ending in [",", "\n", "\r\n"] {
        let read = csv(texts.join(ending), json!({})).unwrap();
        assert_eq!(read.numbers().unwrap().stored(), expected, "{ending:?}");
    }
    for almost in ["1:", "1/", "-", "--1", "1-", "1é"] {
        fails(csv(format!("{almost},1,1,1,1,1"), json!({})), "not a number");
    }
}

#[test]
fn a_blank_line_in_one_column_is_a_missing_value() {
    assert_eq!(show(data_set("\nage\n1\n\n3\n\n\n")), "age | 1 | NaN | 3");
    assert_eq!(show(csv("1\r\n\r\n3\r\n\r\n", json!({}))), "1 | 0 | 3");
    assert_eq!(show(csv("\n1\n\n", json!({"rows": 3, "cols": 1}))), "0 | 1 | 0");
    assert_eq!(shape(data_set(format!("1{}2{}", "\n".repeat(3000), "\n".repeat(3000)))), Shape::new(3001, 1));
}

#[test]
fn a_file_with_no_rows_keeps_its_columns() {
    assert_eq!(shape(csv("", json!({}))), Shape::new(0, 0));
    assert_eq!(shape(csv("", json!({"rows": 0, "cols": 3}))), Shape::new(0, 3));
    assert_eq!(shape(data_set("a,b\n")), Shape::new(0, 2));
    assert_eq!(shape(picked("", &["a", "b"])), Shape::new(0, 2));
    fails(csv("", json!({"rows": 2, "cols": 3})), "stated number of rows");
}

#[test]
fn columns_are_picked_by_name() {
    let text = b"Name, AGE ,note,2020\n\"Roe, \"\"Jo\"\"\",41,5\" disk,7\nM\xfcller,58,\"two\nlines\",8\n";
    let declared = |wanted| at_site(text, &["age", "2020"], false, wanted);
    assert_eq!(show(declared(&["2020", " age"])), "2020 AGE | 7 41 | 8 58");
    fails(declared(&["age", "weight"]), "no column `weight`");
    fails(picked("a,A\n1,2\n", &["a"]), "more than one");
    fails(picked("1,2\n", &["a"]), "no header");
    assert_eq!(show(picked("1,2\n", &["c2"])), "C2 | 2");
}

#[test]
fn a_guess_at_the_first_record_does_not_make_it_a_header() {
    for guess in ["63.0", "64.0", "Roe", "Doe"] {
        fails(picked("Roe,63.0,1\nPoe,41.5,0\n", &[guess]), "no header");
    }
}

#[test]
fn an_unclear_layout_is_unclear_whatever_a_script_asks_for() {
    for (text, option) in [
        ("Roe,positive\nPoe,negative\n", "`header`"),
        ("Roe,positive,63\nPoe,12,41\n", "`header`"),
        ("Roe,positive\nNA,NA\n", "`header`"),
        ("Roe,F,positive\nPoe,F,41\n", "`header`"),
        ("Roe,positive\nPoe,345\nDoe,250\nLi,V10\n", "`header`"),
        ("Roe,,positive\nPoe,1,41\n", "`skip`"),
        ("1,2,\n3,4,\n", "`cols`"),
        ("41,72\n58,80\n", "sep="),
    ] {
        let first = fails(at_site(text, &[], false, &[]), option);
        for wanted in [&[][..], &["Roe"], &["positive"], &["absent"], &["C1"], &["C2"]] {
            for as_frame in [false, true] {
                assert_eq!(at_site(text, &[], as_frame, wanted).unwrap_err(), first, "{text} {wanted:?}");
            }
        }
    }
}

#[test]
fn the_only_line_of_a_file_confirms_no_guess() {
    for guess in ["ROE", "Doe"] {
        assert_eq!(show(picked("Roe,positive\n", &[guess])), guess);
    }
    fails(at_site("name,age\n", &["name"], false, &["weight"]), "no column `weight`");
}

#[test]
fn a_script_cannot_make_a_title_of_the_first_lines() {
    let text = "Ward 3\nRoe,positive\nPoe,negative\n";
    assert_eq!(at_site(text, &[], true, &["Roe"]).unwrap_err(), at_site(text, &[], true, &["Doe"]).unwrap_err());
}

#[test]
fn the_decimal_mark_is_the_same_for_every_choice_of_columns() {
    let text = "note;dose;cost\n1.5;0,5;1,234\nnone;2;3\nlate;1;4\n";
    assert_eq!(show(picked(text, &["cost"])), "cost | 1.234 | 3 | 4");
    assert_eq!(show(picked(text, &["dose", "cost"])), "dose cost | 0.5 1.234 | 2 3 | 1 4");
    // With no mark known, only the columns that need one cannot be read.
    assert_eq!(show(picked("age;cost\n41;1,234\n", &["age"])), "age | 41");
    fails(picked("age;cost\n41;1,234\n", &["cost"]), "dec=");
}

#[test]
fn the_columns_that_a_steward_declares_settle_the_layout() {
    for (text, declared, expected) in [
        ("name,town\nRoe,Ely\n", &["town"][..], r#"town | "Ely""#),
        ("Export\nname,town\nRoe,Ely\nPoe,Hull\n", &["town"], r#"town | "Ely" | "Hull""#),
        ("smoker,age\nsmoker,41\n", &["smoker"], r#"smoker | "smoker""#),
        ("2019,2020\n5,3\n", &["2020"], "2020 | 3"),
        ("41,72\n58,80\n", &["C2"], "C2 | 72 | 80"),
        ("C1,41\nT4,58\n", &["C1"], r#"C1 | "C1" | "T4""#),
        ("C1,C2\nRoe,Ely\n", &["C2"], r#"C2 | "Ely""#),
    ] {
        assert_eq!(show(at_site(text, declared, true, declared)), expected);
    }
    assert_eq!(show(at_site("code;dose\n345.1;0,5\n", &["dose"], false, &["dose"])), "dose | 0.5");
    fails(at_site("name,town\nRoe,Ely\n", &["name", "twon"], true, &["twon"]), "no column `twon`");
    let coded = ReadOptions::new(Options::new(), [("Town".into(), vec!["-".into()])]).unwrap();
    assert_eq!(show(open("town\nEly\n-\n", &coded, true).unwrap().read(&[])), r#"town | "Ely" | NaN"#);
}

#[test]
fn frames_follow_their_schema() {
    let frame = |text: &str, schema| csv(text, json!({"data_type": "frame", "schema": schema}));
    let schema = "STRING,INT64,FP32,BOOLEAN,";
    assert_eq!(show(frame("a b,12,0.5,true\n,,,\n", schema)), r#"C1 C2 C3 C4 | "a b" 12 0.5 1 | NaN NaN NaN NaN"#);
    fails(frame("1.5", "INT32"), "does not fit");
    fails(frame("9007199254740993", "INT64"), "does not fit");
    fails(frame("1,2", "FP64"), "one type for each column");
    fails(csv(b"M\xfcller", json!({"data_type": "frame"})), "UTF-8");

    let Ok(Contents::Frame(strings)) = csv("1.0,x", json!({"data_type": "frame"})) else { panic!() };
    assert_eq!((strings.text(0, 0), strings.numbers.get(0, 0)), (Some("1.0"), 1.0));
    assert!(strings.numbers.get(0, 1).is_nan());
}

#[test]
fn the_first_fault_is_reported_and_its_text_stays_private() {
    let rows = "1,\"a\r\nb\"\r\n\r\n".repeat(500);
    let error = fails(picked(format!("n,note\r\n{rows}secret,x\r\n{rows}later,x\r\n"), &["n"]), "column 1");
    assert_eq!(error.private.as_deref(), Some("line 1502: \"secret\""));
    assert!(!format!("{} {:?}", error.message, error.help).contains("secret"));
}

#[test]
fn broken_files_are_errors() {
    fails(data_set("a,b\n1,2\n3\n"), "fewer fields");
    fails(data_set("a,b\n1,2\n3,4,5\n"), "more fields");
    fails(data_set("a,b\n1,\"2\n3,4\n"), "never closed");
    fails(data_set("\"a,b\n1,2\n"), "never closed");
    fails(data_set("a,b\n1,\"2\"3\n"), "closing quote");
    fails(data_set("1".repeat(3 << 20)), "a line is over");
    fails(data_set(b"a\0,\0b\0"), "not text");
    fails(csv("1,2\n", json!({"rows": 1e12})), "stated number of rows");
}

#[test]
fn matrices_are_written_as_dml_writes_them() {
    let cells = matrix(2, 2, &[1.0, 0.0, -4e-7, f64::NAN]);
    assert_eq!(written("x.csv", &cells, json!({})).0, b"1.0,0\n-4.0E-7,NaN\n");
    let (bytes, mtd) = written("x", &cells, json!({"format": "csv", "header": true, "sep": ";", "sparse": true}));
    assert_eq!(bytes, b"C1;C2\n1.0;\n-4.0E-7;NaN\n");
    assert_eq!(show(read_data_set(file(bytes), "x", mtd.as_deref(), false, None)), "C1 C2 | 1 0 | -4.0E-7 NaN");
}

#[test]
fn written_text_is_no_formula_and_reads_back() {
    let saved = "'=1+1,'@x,-2.5,'-a,''=b,it's,\"a;\"\"b\"\"\",\" c\"\n";
    let frame = csv(saved, json!({"data_type": "frame", "sep": ","}));
    assert!(show(frame.clone()).ends_with(r#""=1+1" "@x" "-2.5" "-a" "'=b" "it's" "a;\"b\"" " c""#));
    let (bytes, mtd) = written("x.csv", frame.as_ref().unwrap(), json!({}));
    assert_eq!(bytes, saved.as_bytes());
    assert_eq!(show(read(file(bytes), "x.csv", mtd.as_deref(), &Options::new())), show(frame));
}

#[test]
fn a_comma_in_a_number_means_the_same_in_any_row_of_a_frame() {
    for rows in [1, 300] {
        let ending_in = |cell| at_site(format!("x,y\n{}\"{cell}\",2\n", "1, 2\n".repeat(rows)), &[], true, &[]);
        fails(ending_in("1,234"), "dec=");
        assert!(show(ending_in("1,234.5")).ends_with("| 1234.5 2"));
    }
}

#[test]
fn thousands_are_clear_before_decimals() {
    assert_eq!(show(data_set("a;b\n1.250,75;20 400,1\n")), "a b | 1250.75 20400.1");
    let frame = open("a;b\n0,5;20.400\n", &ReadOptions::default(), true).unwrap().read_typed(&[]).unwrap();
    assert!(matches!(&frame.warnings[..], [only] if only.message.contains(r#""b": it is unclear whether a mark"#)));
}

#[test]
fn a_row_of_units_belongs_to_the_header() {
    let text = |row| format!("id,dose,cost\n{row}\n1,0.5,20\n");
    for as_frame in [false, true] {
        assert_eq!(show(at_site(text(",mg,$"), &[], as_frame, &[])), "id dose cost | 1 0.5 20");
    }
    assert_eq!(shape(at_site(text("7,low,free"), &[], true, &[])).rows, 2);
    let coded = ReadOptions::new(Options::new(), [("dose".into(), vec!["nd".into()])]).unwrap();
    assert_eq!(shape(open(text(",nd,"), &coded, false).unwrap().read(&[])).rows, 2);
}

#[test]
fn other_encodings_are_stated() {
    let stating = |encoding| ReadOptions::new(crate::tests::options(json!({"encoding": encoding})), []);
    let read = |bytes: &[u8], encoding| open(bytes, &stating(encoding)?, true)?.read(&["Größe".into(), "note".into()]);
    let (text, western) = ("Größe,note\n1,5 €\n", b"Gr\xf6\xdfe,note\n1,5 \x80\n");
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
    let marked = format!("\u{feff}{text}");
    for (bytes, encoding) in [
        (&western[..], "windows-1252"),
        (&utf16, "UTF-16BE"),
        (text.as_bytes(), "utf-8"),
        (marked.as_bytes(), "latin1"),
    ] {
        assert_eq!(show(read(bytes, encoding)), r#"Größe note | 1 "5 €""#, "{encoding}");
    }
    fails(read(western, "utf-8"), "`encoding`");
    fails(read(western, "western"), "the name of an encoding");
    fails(picked(western, &["Größe"]), "`encoding`");
    fails(picked(western, &["note"]), "`encoding`");
    fails(at_site(western, &[], true, &["note"]), "`encoding`");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_is_unpacked_whole_or_refused() {
    let text = format!("a\tb\n{}", String::from_iter((0..900).map(|row| format!("{}\t1.5\n", row * 7 % 100))));
    let zipped = [gzip(&text.as_bytes()[..999]), gzip(&text.as_bytes()[999..])].concat();
    assert_eq!(show(read_bytes(&zipped, "x.TSV.gz", json!({"header": true}))), show(data_set(text)));
    assert_eq!(show(read_bytes(gzip(b"1 2:5\n"), "x.libsvm.gz", json!({}))), "0 5 1");
    for len in (3..zipped.len()).step_by(7).filter(|&len| !zipped[len..].starts_with(&zipped[..3])) {
        fails(data_set(&zipped[..len]), "cut short");
    }
    let names = ["d.csv.gz", "d.v2.csv", "d.gz", "d.tar.gz"].map(|name| crate::data_set_name(name.as_ref()));
    assert_eq!(names, [Some("d"), Some("d.v2"), None, None]);
}

#[test]
fn an_mtd_may_end_in_a_comma() {
    let with = |mtd: &str| read(file("a\n1\n"), "x", Some(mtd), &Options::new());
    assert_eq!(show(with("{\"format\": \"csv\",\n\"rows\": 1, \"header\": true,\n}")), "a | 1");
    fails(with(&format!("{{\"author\": {}", "[".repeat(100_000))), "JSON");
}
