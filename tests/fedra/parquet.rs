//! Parquet files from another writer: whole, damaged, and far larger than they look. `parquet/make.py` wrote them.

use crate::support::{Scratch, repository};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository().join(format!("tests/fedra/parquet/{name}.parquet"))).unwrap()
}

const SUMS: &str = "print(colSums(replace(target=read('x.parquet'), pattern=NaN, replacement=0)))";

#[test]
fn every_kind_of_page_is_read() {
    let scratch = Scratch::new();
    for name in ["checksums", "version-1", "uncompressed"] {
        scratch.write("x.parquet", fixture(name));
        assert_eq!(scratch.run(SUMS, &[]).printed(), "1272.000 36120.000 8955050.000\n\n", "{name}");
    }
}

#[test]
fn a_data_set_has_durations_in_days_single_precision_as_written_and_no_index() {
    let scratch = Scratch::new();
    scratch.write("sites/a/d.parquet", fixture("types"));
    scratch.write(
        "sites/a/site.toml",
        "[data_sets.d]\nfile = 'd.parquet'\nrelease = 'rows'\nread = { naStrings = ['-9'] }\nmissing = { single = [999.9] }",
    );
    let ran = scratch.run("D = federated('d'); print(D); print(as.scalar(D[1, 'single']))", &["--simulate", "sites"]);
    let rows =
        "400.000 400.000 400.000 400.000 6.100 NaN\n0.500 0.500 0.500 0.500 NaN 2.000\nNaN NaN NaN NaN 0.333 3.000";
    assert_eq!(ran.printed(), format!("{rows}\n\n6.1\n"));
}

#[test]
fn a_page_must_match_its_checksum() {
    let (scratch, mut bytes) = (Scratch::new(), fixture("checksums"));
    bytes[40] ^= 1;
    scratch.write("x.parquet", bytes);
    scratch.run(SUMS, &[]).assert_fails(1, &["does not match its checksum"]);
}

#[test]
fn a_page_is_charged_whatever_size_the_footer_states() {
    let (scratch, mut bytes) = (Scratch::new(), fixture("huge-page"));
    // Sizes near 200 MB are the only numbers of five bytes that end so. This makes each of them small.
    for at in 0..bytes.len() - 5 {
        if bytes[at + 2..at + 5] == [0xde, 0xbe, 0x01] {
            bytes[at + 2..at + 5].copy_from_slice(&[0x80, 0x80, 0]);
        }
    }
    assert_ne!(bytes, fixture("huge-page"));
    scratch.write("x.parquet", bytes);
    scratch.run(SUMS, &["--memory", "20MB"]).assert_fails(1, &["not enough memory"]);
}

#[test]
fn damage_that_makes_the_library_panic_is_a_plain_error() {
    let (scratch, mut bytes) = (Scratch::new(), fixture("uncompressed"));
    // This makes the position of a column negative.
    bytes[2819] ^= 1;
    scratch.write("x.parquet", bytes);
    let ran = scratch.run(SUMS, &[]);
    ran.assert_fails(1, &["the Parquet file is damaged", "the decoder gave up"]);
    assert!(!ran.stderr.contains("panic"), "{}", ran.stderr);
}

#[test]
fn a_folder_of_parts_is_one_table_at_a_site_and_for_read() {
    let scratch = Scratch::new();
    for part in ["year=2020/part-0.parquet", "year=2021/part-0.parquet"] {
        scratch.write(&format!("sites/a/d.parquet/{part}"), fixture("checksums"));
    }
    scratch.write("sites/a/d.parquet/_SUCCESS", "");
    let script = "print(mean(federated('d', columns=list('year')))); print(nrow(read('sites/a/d.parquet')))";
    assert_eq!(scratch.run(script, &["--simulate", "sites"]).printed(), "2020.5\n600\n");

    let outside = scratch.write("secret.parquet", fixture("checksums"));
    std::os::unix::fs::symlink(outside, scratch.path("sites/a/d.parquet/year=2021/part-1.parquet")).unwrap();
    scratch.run(script, &["--simulate", "sites"]).assert_fails(3, &["leads outside"]);
}
