use fedra_common::data::frame::{Cell, ColumnType as Type};
use rand::{Rng, SeedableRng};

use super::Value::*;
use super::*;
use crate::{Options, ReadOptions};

fn build(settings: &Settings, kind: Type, cells: &[Value]) -> Result<Frame> {
    let mut builder = FrameBuilder::new(settings);
    builder.columns(vec![Column { name: "n".into(), kind: Type::Int64 }, Column { name: "X".into(), kind }])?;
    cells.iter().try_for_each(|&cell| builder.row(&[Integer(1), cell]))?;
    let Contents::Frame(frame) = builder.finish()? else { panic!("not a frame") };
    Ok(frame)
}

/// The type and the cells of a column, with texts in quotes.
fn shown(settings: &Settings, kind: Type, cells: &[Value]) -> String {
    let frame = build(settings, kind, cells).unwrap();
    let cell = |row| frame.text(row, 1).map_or(frame.numbers.get(row, 1).to_string(), |text| format!("'{text}'"));
    format!("{} {}", frame.columns[1].kind, Vec::from_iter((0..cells.len()).map(cell)).join(" "))
}

fn data_set(codes: &[&str], stated: Option<Type>) -> Settings {
    let codes = [("x".to_string(), codes.iter().map(|&code| code.into()).collect())];
    let options = ReadOptions::new(Options::default(), codes).unwrap().with_types(stated.map(|kind| ("x", kind)));
    options.settings(None).unwrap().for_data_set(true)
}

#[test]
fn cells_with_their_own_types_give_a_column_theirs_if_they_agree() {
    let untyped = |cells: &[Value]| shown(&data_set(&[], None), Type::String, cells);
    assert_eq!(untyped(&[Missing, Date(1.5), Text("")]), "DATE NaN 1.5 NaN");
    assert_eq!(untyped(&[Boolean(true), Boolean(false)]), "BOOLEAN 1 0");
    assert_eq!(untyped(&[Duration(0.25)]), "DURATION 0.25");
    assert_eq!(untyped(&[Integer(2), Number(0.5), Single(0.1)]), "FP64 2 0.5 0.1");
    assert_eq!(untyped(&[Missing]), "UNKNOWN NaN");
    assert_eq!(untyped(&[Date(1.0), Missing, Text("NA"), Date(0.0)]), "STRING '1970-01-02' NaN 'NA' '1970-01-01'");
    assert_eq!(untyped(&[Boolean(true), Number(3.0), Boolean(false)]), "STRING 'TRUE' 3 'FALSE'");
    assert_eq!(untyped(&[Number(3.0), Date(0.0)]), "STRING 3 '1970-01-01'");
}

#[test]
fn a_labelled_value_is_its_label_unless_its_code_is_asked_for() {
    let cells = [Labelled(1.0, "male"), Number(3.0), Labelled(9.0, "refused"), Labelled(8.0, "unknown")];
    let column = |stated| shown(&data_set(&["9", "unknown"], stated), Type::Category, &cells);
    assert_eq!(column(None), "CATEGORY 'male' 3 NaN NaN");
    assert_eq!(column(Some(Type::Fp64)), "FP64 1 3 NaN NaN");
}

#[test]
fn a_label_that_is_a_number_is_never_mistaken_for_a_code() {
    let cells = [Labelled(0.0, "1"), Labelled(1.0, "2"), Labelled(2.0, "3")];
    assert_eq!(shown(&data_set(&["2"], None), Type::Category, &cells), "CATEGORY '1' NaN '3'");
    let error = build(&data_set(&[], Some(Type::Fp64)), Type::Category, &cells).unwrap_err();
    assert!(error.to_string().contains("other numbers than their codes"), "{error}");
}

#[test]
fn a_data_set_drops_the_padding_of_its_texts() {
    assert_eq!(shown(&data_set(&[], None), Type::Text, &[Text("DE  "), Text("DE")]), "TEXT 'DE' 'DE'");
}

#[test]
fn a_long_integer_is_the_cell_that_its_digits_are_and_no_part_of_a_matrix() {
    let cells = [Integer(7), Integer((1 << 53) + 1), Integer((1 << 53) + 2)];
    let settings = data_set(&[], None);
    assert_eq!(shown(&settings, Type::Int64, &cells), "TEXT 7 '9007199254740993' '9007199254740994'");
    let frame = build(&settings, Type::Int64, &cells).unwrap();
    for (row, digits) in [(1, "9007199254740993"), (2, "9007199254740994")] {
        assert_eq!(frame.checks().unwrap().get(row, 1), Cell::of_text(digits).check);
    }
    let as_matrix = Settings { data_type: Some(DataType::Matrix), ..settings };
    assert!(build(&as_matrix, Type::Int64, &cells).unwrap_err().to_string().contains("too large to be held exactly"));
}

#[test]
fn numbers_alone_take_no_codes_and_must_have_the_stated_size() {
    let settings = Settings { rows: Some(2), ..data_set(&["99999999"], None) };
    assert_eq!(shown(&settings, Type::Fp32, &[Single(6.1), Single(99999999.0)]), "FP64 6.1 NaN");
    assert!(build(&data_set(&[], None), Type::Fp64, &[Number(1.0); 300]).unwrap().texts.stored().is_empty());
    assert!(build(&settings, Type::Fp64, &[Number(1.0)]).unwrap_err().to_string().contains("stated number of rows"));
}

#[test]
fn a_single_becomes_a_decimal_as_short_as_the_one_printed_for_it() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for _ in 0..100_000 {
        let single = f32::from_bits(random.next_u32());
        if single.fract().abs() > 0.0 {
            let decimal = single::short_decimal(single);
            assert_eq!((decimal as f32, decimal.to_string().len()), (single, single.to_string().len()));
        }
    }
    assert_eq!(single::short_decimal(123456792.0), 123456792.0);
}
