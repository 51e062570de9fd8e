//! Files and folders with the contents that SystemDS 3.4.0 writes.

use crate::support::Scratch;

const SIMULATED: &[&str] = &["--simulate", "sites", "--release", "rows"];
const WRITER: &str = r#""author": "root", "created": "2026-01-31 12:00:00 UTC""#;
const MATRIX: &str = r#""data_type": "matrix", "value_type": "double", "rows": 4, "cols": 3"#;
const ROWS: &str = "1.000 0.000 0.000\n0.000 0.000 0.000\n0.000 NaN 7.000\n0.000 0.000 0.000\n\n";

/// Writes a table as one file, or as a folder if it has several parts.
fn write(scratch: &Scratch, path: &str, parts: &[&str], mtd: &str) {
    for (number, part) in parts.iter().enumerate() {
        let name = if parts.len() == 1 { path.into() } else { format!("{path}/0-m-{number:05}") };
        scratch.write(&name, part);
    }
    scratch.write(&format!("{path}.mtd"), format!("{{{mtd}}}"));
}

/// What `read` and a named data set give, which must be the same.
fn printed(parts: &[&str], mtd: &str, as_frame: bool) -> String {
    let scratch = Scratch::new();
    write(&scratch, "sites/a/X", parts, mtd);
    scratch.write("sites/a/site.toml", "[data_sets.d]\nfile = 'X'\nrelease = 'rows'");
    let local = scratch.run("print(read('sites/a/X'))", &[]).printed().to_owned();
    let script = if as_frame { "print(federated('d', type='frame'))" } else { "print(federated('d'))" };
    let at_site = scratch.run(script, &["--simulate", "sites"]);
    // A data set's STRING is TEXT.
    assert_eq!(at_site.printed().replace("TEXT", "STRING"), local, "{parts:?}");
    local
}

#[test]
fn a_folder_of_parts_is_the_matrix_that_was_written() {
    let cases: [(&str, &[&str]); 5] = [
        (r#""csv", "header": true, "sep": ",""#, &["C1,C2,C3\n1.0,0,0\n", "0,0,0\n", "0,NaN,7.0\n0,0,0\n"]),
        (r#""csv", "header": false, "sep": ",""#, &["1.0,,\n", ",,\n", ",NaN,7.0\n", ",,\n"]),
        (r#""csv", "header": false, "sep": ",""#, &["1.0,,", "", ",,\n,NaN,7.0", ",,"]),
        (r#""text""#, &["1 1 1.0\n", "", "3 2 NaN\n3 3 7.0\n", ""]),
        (r#""mm""#, &["%%MatrixMarket matrix coordinate real general\n4 3 3\n1 1 1.0\n", "3 2 NaN\n3 3 7.0\n"]),
    ];
    for (format, parts) in cases {
        assert_eq!(printed(parts, &format!(r#"{MATRIX}, "nnz": 3, "format": {format}, {WRITER}"#), false), ROWS);
    }
    let column = format!(r#""data_type": "matrix", "rows": 4, "cols": 1, "nnz": 1, "format": "csv", {WRITER}"#);
    assert_eq!(printed(&["\n", "2.0\n", "\n", "\n"], &column, false), "0.000\n2.000\n0.000\n0.000\n\n");
}

/// SystemDS counts the label in `cols` when it writes, and not when it reads.
#[test]
fn libsvm_reads_back_as_it_does_in_systemds() {
    let mtd = format!(r#"{MATRIX}, "nnz": 3, "format": "libsvm", {WRITER}"#);
    let rows = "1.000 0.000 0.000 0.000\n0.000 0.000 0.000 0.000\n0.000 NaN 0.000 7.000\n0.000 0.000 0.000 0.000\n\n";
    assert_eq!(printed(&["0.0,1:1.0\n", "0.0\n", "7.0,2:NaN\n0.0\n"], &mtd, false), rows);
}

#[test]
fn a_missing_part_is_an_error() {
    let scratch = Scratch::new();
    write(&scratch, "X", &["1.0,,\n", ",,\n", ",,\n"], &format!(r#"{MATRIX}, "format": "csv""#));
    scratch.run("print(read('X'))", &[]).assert_fails(1, &["stated number of rows"]);
}

#[test]
fn a_sparse_csv_has_zeros_even_if_they_were_not_counted() {
    let run = |keys: &str| {
        let scratch = Scratch::new();
        write(&scratch, "sites/a/d.csv", &["1.0,,\n,,\n,NaN,7.0\n,,\n"], &format!("{MATRIX}, {keys}"));
        scratch.run("print(federated('d'))", SIMULATED)
    };
    for keys in [r#""nnz": -1"#, WRITER, r#""default": 0"#] {
        assert_eq!(run(keys).printed(), ROWS, "{keys}");
    }
    run(r#""format": "csv""#).assert_fails(1, &["missing, or a zero", "`default`"]);
    assert_eq!(run(r#""default": "NaN""#).printed(), ROWS.replace("0.000", "NaN"));
}

#[test]
fn a_text_frame_is_the_frame_that_its_csv_is() {
    let frame = r#""data_type": "frame", "schema": "STRING,INT64,FP64,BOOLEAN,", "rows": 3, "cols": 4"#;
    let csv = ["north,12,80.5,true\n", "old town,0,0.25,false\n,30,0.0,false\n"];
    let expected = printed(&csv, &format!(r#"{frame}, "format": "csv", "header": false, {WRITER}"#), true);
    assert!(expected.contains("old town"), "{expected}");
    let mtd = format!(r#"{frame}, "format": "text", "description": "-1", {WRITER}"#);
    let parts =
        ["-1 1 2\n-2 1 null\n1 1 north\n1 2 12\n1 3 80.5\n1 4 true\n", "0 0 0\n", "2 1 old town\n2 3 0.25\n3 2 30\n"];
    assert_eq!(printed(&parts, &mtd, true), expected);
    assert_eq!(printed(&[&parts.concat()], &mtd, true), expected);

    for (lines, cause) in [("1 2 0.5\n", "does not fit the type INT64"), ("1 1 a\n1 1 b\n", "more than once")] {
        let scratch = Scratch::new();
        write(&scratch, "F", &[lines], &mtd);
        scratch.run("print(read('F'))", &[]).assert_fails(1, &[cause]);
    }
}
