use fedra_common::data::compressed::CompressionMode;
use fedra_common::data::frame::{Cell, Column, Dictionary};
use fedra_common::{Dense, Result};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::tests::{fails, file, options, show, source_file};
use crate::{Contents, ReadOptions, Reader, Typed};
use ColumnType::{Boolean, Category, Date, Duration, Fp32, Fp64, Int64, Text, Unknown};

const STRING: ColumnType = ColumnType::String;

fn stating(read: Value, missing: &[&str], kind: Option<ColumnType>) -> ReadOptions {
    let codes = (!missing.is_empty()).then(|| ("x".into(), missing.iter().map(|&it| it.into()).collect()));
    ReadOptions::new(options(read), codes).unwrap().with_types(kind.map(|kind| ("X", kind)))
}

fn reader(text: &str, options: &ReadOptions, as_frame: bool) -> Reader {
    Reader::open_data_set(source_file(file(text), "d.csv", None), options, as_frame).unwrap()
}

/// A CSV file whose column `x` has these cells.
fn table(cells: &[&str]) -> String {
    format!(
        "x,one\n{}",
        String::from_iter(cells.iter().map(|cell| match cell.contains(',') {
            true => format!("\"{cell}\",1\n"),
            false => format!("{cell},1\n"),
        }))
    )
}

fn read(cells: &[&str], options: &ReadOptions, as_frame: bool) -> Result<Typed> {
    reader(&table(cells), options, as_frame).read_typed(&["x".into()])
}

/// The type and the cells of a frame's only column, with texts quoted and dates in their ISO form.
fn describe(frame: &Frame) -> (ColumnType, String) {
    let kind = frame.columns[0].kind;
    let cell = |row| match (frame.text(row, 0), frame.numbers.get(row, 0)) {
        (Some(text), _) => format!("{text:?}"),
        (None, days) if kind == Date => date::format(days),
        (None, number) => number.to_string(),
    };
    (kind, Vec::from_iter((0..frame.numbers.shape().rows).map(cell)).join(" "))
}

#[track_caller]
fn check(cells: &[&str], options: &ReadOptions, kind: ColumnType, expected: &str) {
    let Contents::Frame(frame) = read(cells, options, true).unwrap().contents else { panic!() };
    assert_eq!(describe(&frame), (kind, expected.into()), "{cells:?}");
}

/// Types a column as a format with types of its own gives it.
fn type_file_column(kind: ColumnType, cells: &[Cell], texts: &[&str], options: &ReadOptions) -> (ColumnType, String) {
    let mut dictionary = Dictionary::default();
    texts.iter().for_each(|text| drop(dictionary.insert(text)));
    let layer =
        |at: usize| Dense::from_fn(Shape::new(cells.len(), 1), |row, _| cells[row].layers()[at]).unwrap().into();
    let columns = vec![Column { name: "x".into(), kind }];
    let mut frame = Frame { columns, numbers: layer(0), texts: layer(1), dictionary: Arc::new(dictionary) };
    let settings = options.settings(None).unwrap().for_data_set(true);
    type_columns(&mut frame, &[settings.stated_type("x", 0)], &mut [Default::default()], &settings).unwrap();
    describe(&frame)
}

#[test]
fn a_column_has_the_type_that_all_its_cells_share() {
    for (cells, kind, expected) in [
        (&["", "NA", "?"][..], Unknown, "NaN NaN NaN"),
        (&["1", "0", "NA"], Int64, "1 0 NaN"),
        (&["-3", "2.0", "1e+03"], Int64, "-3 2 1000"),
        (&["1.50", "inf", "nan", "0.10000000000000001"], Fp64, "1.5 inf NaN 0.1"),
        (&["TRUE", "false", "True", "1", "0.0", "NA"], Boolean, "1 0 1 1 0 NaN"),
        (&["2020-03-01", "NA", "1957-07-02 18:00"], Date, "2020-03-01 NaN 1957-07-02 18:00:00"),
        (&["30 days 00:00:00", "-1 days +18:00:00", "1 day, 12:00:00", "2 days"], Duration, "30 -0.25 1.5 2"),
        (&["7", "007", "NA"], STRING, r#""7" "007" NaN"#),
        (&["1", "12345678901234567890"], STRING, r#""1" "12345678901234567890""#),
        (&["1.50", "2E10"], STRING, r#""1.50" "2E10""#),
        (&["345.10", "345.1", "V10.3", "NA"], Text, r#""345.10" "345.1" "V10.3" NaN"#),
        (&["1.10", "1.1", "<0.5"], STRING, r#""1.10" "1.1" "<0.5""#),
        (&["\" DE \"", "DE\u{a0}", "\" \""], STRING, r#""DE" "DE" NaN"#),
        (&["TRUE", "2"], STRING, r#""TRUE" "2""#),
        (&["2020-03-01", "2021-02-29"], STRING, r#""2020-03-01" "2021-02-29""#),
        (&["2020-03-01", "5"], STRING, r#""2020-03-01" "5""#),
    ] {
        check(cells, &stating(json!({"header": true}), &[], None), kind, expected);
    }
}

#[test]
fn dates_are_read_in_the_forms_that_people_write() {
    for (expected, forms) in [
        (
            "2020-03-14",
            "2020/03/14|2020.3.14|14.03.2020|14. 3. 2020|14/3/2020|3/14/2020|14-03-2020|14MAR2020|14-Mar-2020|\
             14 March 2020|Mar 14, 2020|March 14 2020|2020-03-14T00:00:00Z|3/14/2020 12:00 AM",
        ),
        (
            "2020-03-14 13:05:00",
            "2020-03-14T13:05|2020-03-14 13:05:00.000|2020-03-14 14:05:00+01:00|2020-03-14T12:35:00-0030|\
             2020-03-15 00:05:00+11|2020-03-14 13:05:00 UTC|14MAR2020:13:05:00|3/14/2020 1:05:00 PM|\
             Mar 14, 2020, 1:05pm|14.03.2020 13:05",
        ),
    ] {
        for form in forms.split('|') {
            check(&[form], &ReadOptions::default(), Date, expected);
        }
    }
    for word in ["2020-03", "2020-13-01", "14/14/2020", "2020-03-14 25:00", "3/14/2020 13:00 PM", "14 Marsh 2020"] {
        assert!(!dates::is_date_or_duration(word.as_bytes()), "{word}");
    }
}

#[test]
fn the_order_of_day_and_month_comes_from_all_rows_or_from_the_option() {
    let [unstated, dmy, mdy] =
        [json!({}), json!({"dates": "dmy"}), json!({"dates": "mdy"})].map(|read| stating(read, &[], None));
    check(&["01/02/2020", "13/02/2020"], &unstated, Date, "2020-02-01 2020-02-13");
    check(&["01/02/2020", "02/13/2020"], &unstated, Date, "2020-01-02 2020-02-13");
    check(&["02/02/2020"], &unstated, Date, "2020-02-02");
    check(&["01/02/2020"], &dmy, Date, "2020-02-01");
    check(&["01/02/2020"], &mdy, Date, "2020-01-02");
    for (cells, options, cause) in [
        (&["01/02/2020", "2020-02-13"][..], &unstated, "dates = \"dmy\""),
        (&["13/02/2020", "02/13/2020"], &unstated, "others the month"),
        (&["13/02/2020"], &mdy, "that `dates` states"),
        (&["13/02/20"], &dmy, "two digits"),
        (&["13-Feb-20"], &unstated, "two digits"),
    ] {
        let error = fails(read(cells, options, false).map(|it| it.contents), cause);
        assert!(error.message.contains(r#"column "x""#), "{error}");
        let frame = read(cells, options, true).unwrap();
        assert_eq!((frame.column_types, frame.warnings), (vec![STRING], vec![error]));
        assert!(reader(&table(cells), options, false).read(&["one".into()]).is_ok());
    }
    fails(read(&["01/02/2020"], &stating(json!({}), &[], Some(Date)), true).map(|it| it.contents), "swapped");
}

#[test]
fn a_stated_type_holds_or_is_an_error() {
    let stated = |kind| stating(json!({}), &[], Some(kind));
    check(&["345.10", "NA", "", "1,234"], &stated(Text), Text, r#""345.10" "NA" NaN "1,234""#);
    check(&["2020-03-01"], &stated(STRING), Text, r#""2020-03-01""#);
    check(&["1", "NA"], &stated(Category), Category, r#""1" NaN"#);
    check(&["007", "0.1"], &stated(Fp32), Fp64, "7 0.1");
    check(&["1", "0"], &stated(Boolean), Boolean, "1 0");
    check(&["20200301", ""], &stated(Date), Date, "2020-03-01 NaN");
    check(&["36:00", "2.5"], &stated(Duration), Duration, "1.5 2.5");
    check(&["1.0"], &stating(json!({"schema": "STRING,INT64"}), &[], None), Text, r#""1.0""#);
    for (cell, kind) in
        [("secret", Fp64), ("2020-03-01", Fp64), ("1.5", Int64), ("2", Boolean), ("43891", Date), ("x", Duration)]
    {
        for as_frame in [false, true] {
            let error = fails(read(&[cell], &stated(kind), as_frame).map(|it| it.contents), r#""x""#);
            assert!(!error.message.contains("secret"));
        }
    }
    fails(
        read(&["1"], &stating(json!({"schema": "DATE"}), &[], None), true).map(|it| it.contents),
        "one type for each",
    );
}

#[test]
fn missing_codes_match_by_text_by_value_and_by_date() {
    let coded = |codes| stating(json!({}), codes, None);
    check(&["1", "-9.0", "refused"], &coded(&["-9", "refused"]), Int64, "1 NaN NaN");
    check(&["1.5", "999.9000244140625"], &coded(&["999.9"]), Fp64, "1.5 NaN");
    check(&["100000000"], &coded(&["99999999"]), Int64, "100000000");
    check(&["1967-04-08", "-999", "9999-12-31 23:59"], &coded(&["-999", "9999-12-31"]), Date, "1967-04-08 NaN NaN");
    check(&["14.03.2020", "01.01.1900"], &coded(&["1900-01-01"]), Date, "2020-03-14 NaN");
    check(&["345.1", "345.10"], &stating(json!({}), &["345.1"], Some(Text)), Text, r#"NaN "345.10""#);
    check(&["NA", "ZA"], &stating(json!({"naStrings": []}), &[], None), STRING, r#""NA" "ZA""#);
    check(&["NA", "-", "1"], &stating(json!({"naStrings": ["-"]}), &[], None), Int64, "NaN NaN 1");
    let with_comma = stating(json!({"dec": ","}), &["999,9"], None);
    assert_eq!(show(reader("x;y\n999,9;1,5\n", &with_comma, false).read(&[])), "x y | NaN 1.5");
    fails(read(&["2020-03-01", "unknown"], &ReadOptions::default(), false).map(|it| it.contents), "`missing`");
}

#[test]
fn a_column_that_its_file_types_follows_the_same_rules() {
    let unstated = ReadOptions::default();
    for (texts, kind, expected) in [
        (&["ZA", "NA", " "][..], Text, r#""ZA" "NA" NaN"#),
        (&["345.10", "NA"], Text, r#""345.10" NaN"#),
        (&["2020-03-01", "NA"], Date, "2020-03-01 NaN"),
        (&["True", "FALSE"], Boolean, "1 0"),
    ] {
        let cells = Vec::from_iter(texts.iter().map(|text| Cell::of_text_in(text, Text)));
        assert_eq!(type_file_column(Text, &cells, texts, &unstated), (kind, expected.into()));
    }
    let numbers = |kind, values: [f64; 2], options| type_file_column(kind, &values.map(Cell::of_number), &[], options);
    let (coded, as_text) = (stating(json!({}), &["0", "1900-01-01"], None), unstated.clone().with_text_columns([0]));
    assert_eq!([Fp64, Boolean].map(|kind| numbers(kind, [f64::NAN; 2], &unstated).0), [Unknown; 2]);
    assert_eq!(numbers(Date, [0.0, -25567.0], &coded), (Date, "1970-01-01 NaN".into()));
    assert_eq!(numbers(Date, [0.0, f64::NAN], &as_text), (Text, r#""1970-01-01" NaN"#.into()));
    assert_eq!(numbers(Boolean, [0.0, 1.0], &as_text), (Text, r#""FALSE" "TRUE""#.into()));
}

#[test]
fn a_column_that_other_sites_have_as_text_keeps_its_spelling_and_its_gaps() {
    let as_text = ReadOptions::default().with_text_columns([0]);
    check(&["345.10", "NA"], &as_text, Text, r#""345.10" NaN"#);
    check(&["2020-03-01"], &as_text, Text, r#""2020-03-01""#);
    check(&["345.10"], &as_text.with_types([("x", Fp64)]), Fp64, "345.1");
}

#[test]
fn plain_numbers_and_dates_need_no_texts() {
    let rows = "7,2020-03-01,-1.25,2020-03-01T12:00:00\n,NA,1e-3,\n".repeat(300);
    let contents = reader(&format!("id,day,dose,at\n{rows}"), &ReadOptions::default(), true).read(&[]).unwrap();
    let Contents::Frame(frame) = contents else { panic!() };
    assert_eq!(Vec::from_iter(frame.columns.iter().map(|it| it.kind)), [Int64, Date, Fp64, Date]);
    assert_eq!(frame.numbers.stored_in_row(598), [7.0, 18322.0, -1.25, 18322.5]);
    assert!(frame.texts.stored().is_empty() && frame.dictionary.iter().next().is_none());
}

#[test]
fn a_column_that_begins_with_no_value_is_typed_by_its_later_rows() {
    let cells = [vec![""; 3000], vec!["14.03.2020"]].concat();
    let matrix = read(&cells, &ReadOptions::default(), false).unwrap();
    assert_eq!((matrix.column_types, matrix.contents.numbers().unwrap().get(3000, 0)), (vec![Date], 18335.0));
    let batched = |cells| {
        reader(&table(cells), &ReadOptions::default(), false).read_compressed(&[], CompressionMode::Compressed).unwrap()
    };
    assert!(batched(&cells).is_none());
    assert_eq!(batched(&cells[..3000]).unwrap().column_types, [Unknown, Fp64]);
}

/// The first rows choose how a file is parsed, so the same cells are put both there and far below.
#[test]
fn no_cell_depends_on_its_row_or_on_being_in_a_matrix() {
    let groups: [&[&str]; 6] = [
        &["1", "0", "-12", "1.50", "123456789012", "1e-3", "+4"],
        &["2020-03-01", "2020/3/14", "1999-12-31 23:59:59"],
        &["14.03.2020", "01.02.2020", "1 May 2020"],
        &["TRUE", "false", "1"],
        &["007", "2E10", "12345678901234567890", "-01"],
        &["word", "3 days", "nan", "NA", "", "-9"],
    ];
    let options = stating(json!({"header": true, "footer": false}), &["-9"], None);
    for seed in 0..200 {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let (usual, rare) = (*groups.choose(rng).unwrap(), *groups.choose(rng).unwrap());
        let mut cells = vec![*usual.choose(rng).unwrap(); 210];
        cells.extend((0..rng.random_range(1..4)).map(|_| *rare.choose(rng).unwrap()));
        let reversed = Vec::from_iter(cells.iter().rev().copied());
        let [down, up] = [&cells, &reversed].map(|cells| read(cells, &options, true).unwrap());
        assert_eq!(down.column_types, up.column_types, "seed {seed}");
        let matrix = read(&cells, &options, false).map(|it| it.contents.numbers().unwrap().clone());
        let (Contents::Frame(down), Contents::Frame(up)) = (down.contents, up.contents) else { panic!() };
        let cell = |frame: &Frame, row| format!("{:?} {}", frame.text(row, 0), frame.numbers.get(row, 0));
        for row in 0..cells.len() {
            assert_eq!(cell(&down, row), cell(&up, cells.len() - 1 - row), "seed {seed}");
        }
        match matrix {
            Ok(matrix) => assert_eq!(format!("{:?}", matrix.stored()), format!("{:?}", down.numbers.stored())),
            Err(_) => assert_eq!(down.columns[0].kind, STRING, "seed {seed}"),
        }
    }
}

#[test]
fn a_name_above_dates_or_booleans_makes_a_header() {
    let matrix = |text| reader(text, &ReadOptions::default(), false).read(&[]);
    assert_eq!(show(matrix("came,left\n1970-01-02,14.01.1970\n")), "came left | 1 13");
    assert_eq!(show(matrix("smoker\nTRUE\nFalse\n")), "smoker | 1 | 0");
    assert_eq!(show(matrix("1970-01-02,1970-01-03\n1970-01-04,1970-01-05\n")), "1 2 | 3 4");
    assert_eq!(show(matrix("id,2020-03-01\n5,7\n")), "id 2020-03-01 | 5 7");
}

const PANDAS: &str = include_str!("../../fixtures/pandas.csv");

#[test]
fn csv_from_pandas_has_the_values_that_pandas_holds() {
    let expected: Vec<(String, Vec<String>)> =
        serde_json::from_str(include_str!("../../fixtures/pandas.json")).unwrap();
    let [frame, matrix] =
        [true, false].map(|as_frame| reader(PANDAS, &ReadOptions::default(), as_frame).read_typed(&[]).unwrap());
    assert_eq!(frame.column_types.len(), expected.len());
    for (col, (kind, values)) in expected.iter().enumerate() {
        assert_eq!(frame.column_types[col].to_string(), *kind);
        // pandas divides by the length of a day in one step, which may round the last bit otherwise.
        let tolerance = if matches!(frame.column_types[col], Date | Duration) { 1e-11 } else { 0.0 };
        for (row, value) in values.iter().map(|value| value.parse::<f64>().unwrap()).enumerate() {
            for read in [&frame, &matrix].map(|table| table.contents.numbers().unwrap().get(row, col)) {
                assert!((read - value).abs() <= tolerance || (read.is_nan() && value.is_nan()), "{row} {col}: {read}");
            }
        }
    }
}

#[test]
fn damage_to_typed_columns_causes_no_panic() {
    let mut readable = 0;
    for seed in 0..300 {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let mut text = PANDAS.to_owned().into_bytes();
        for _ in 0..rng.random_range(1..6) {
            let at = rng.random_range(0..text.len());
            let pieces = ["9", "99999999999", "-", "+", ":", "/", ".", " ", "T", " PM", "é", " days", "e9", "0", ""];
            text.splice(at..=at, pieces.choose(rng).unwrap().bytes());
        }
        let kind = *[Date, Duration, Boolean, Int64, Text, Category].choose(rng).unwrap();
        let name = PANDAS.lines().next().unwrap().split(',').nth(rng.random_range(0..9));
        let options = ReadOptions::default().with_types(name.map(|name| (name, kind)).filter(|_| seed % 2 == 0));
        let reader = Reader::open_data_set(source_file(file(text), "d.csv", None), &options, rng.random());
        readable += usize::from(reader.unwrap().read(&[]).is_ok());
    }
    assert!((30..270).contains(&readable), "{readable}");
}

#[test]
fn a_first_record_with_a_placeholder_for_its_date_is_not_taken_for_a_header() {
    for placeholder in ["0000-00-00", "00.00.0000", "2020-02-30", "NaT", "__/__/____"] {
        let text = format!("Smith,{placeholder}\nJones,2020-03-01\nEvans,2020-03-02\n");
        fails(reader(&text, &ReadOptions::default(), true).read(&[]), "`header`");
    }
}
