//! Workbooks that other programs wrote: whole, damaged, and far larger than they look. `excel/make.py` wrote them.

use rand::{RngExt, SeedableRng};

use crate::support::{Scratch, Worker, repository};

/// One table, in each kind of workbook and with different surroundings.
const VISITS: [&str; 5] = ["openpyxl.xlsx", "from-1904.xlsx", "xlwt.xls", "by-hand.xlsb", "odfpy.ods"];
const SIMULATED: &[&str] = &["--simulate", "sites", "--release", "rows"];
const PRINT_CELLS: &str = "for (i in 1:nrow(X)) { for (j in 1:ncol(X)) { print(as.scalar(X[i, j])) } }";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/fedra/excel").join(name)).unwrap()
}

/// The numbers in a text, with `None` for NaN.
fn numbers(text: &str) -> Vec<Option<f64>> {
    text.split_whitespace().map(|word| Some(word.parse::<f64>().unwrap()).filter(|number| !number.is_nan())).collect()
}

fn read(name: &str) -> Vec<Option<f64>> {
    let scratch = Scratch::new();
    scratch.write(name, fixture(name));
    numbers(scratch.run(&format!("X = read('{name}'); {PRINT_CELLS}"), &[]).printed())
}

#[test]
fn every_kind_of_workbook_has_the_values_that_pandas_reads() {
    let scratch = Scratch::new();
    for (site, name) in VISITS.iter().enumerate() {
        let ending = name.split_once('.').unwrap().1;
        scratch.write(&format!("sites/s{site}/visits.{ending}"), fixture(name));
    }
    let script =
        format!("X = federated('visits', columns=list('id', 'dose', 'born', 'seen', 'insured')); {PRINT_CELLS}");
    let expected = numbers(&String::from_utf8(fixture("visits.txt")).unwrap());
    assert_eq!(numbers(scratch.run(&script, SIMULATED).printed()), expected.repeat(VISITS.len()));

    let script = "V = federated('visits', type='frame')
        print(nrow(V[V[, 'town'] == 'Malmö', ]) + ' ' + nrow(V[V[, 'born'] < as.Date('1960-01-01'), ]))";
    assert_eq!(scratch.run(script, SIMULATED).printed(), "10 10\n");
}

#[test]
fn times_and_durations_are_days() {
    for name in ["times.xlsx", "times.ods"] {
        assert_eq!(read(name), numbers("0.25 1.5  0.75 0.125"), "{name}");
    }
}

#[test]
fn a_merged_cell_holds_for_all_its_rows() {
    for name in ["merged.xlsx", "merged.ods"] {
        assert_eq!(read(name), numbers("7 1 0.5  7 2 1.5  7 3 2.5  8 1 3.5  8 2 4.5"), "{name}");
    }
}

#[test]
fn a_formula_that_no_program_has_calculated_is_an_error() {
    for name in ["formulas-openpyxl.xlsx", "formulas-xlsxwriter.xlsx", "formulas-xlwt.xls"] {
        let scratch = Scratch::new();
        scratch.write("sites/a/d.xlsx", fixture(name));
        scratch.run("print(sum(federated('d')))", SIMULATED).assert_fails(1, &["column 2", "without its value"]);
        assert_eq!(scratch.run("print(sum(federated('d', columns=list('dose'))))", SIMULATED).printed(), "4.0\n");
    }
}

#[test]
fn a_sheet_can_be_stated_by_a_steward_and_in_read() {
    let scratch = Scratch::new();
    scratch.write("sites/a/d.xlsx", fixture("from-1904.xlsx"));
    scratch.write("sites/a/site.toml", "[data_sets.d]\nfile = 'd.xlsx'\nread = { sheet = 'visits' }");
    let script = "print(nrow(federated('d', type='frame')))
        print(nrow(read('sites/a/d.xlsx', data_type='frame', sheet=1)) + ' ' + nrow(read('sites/a/d.xlsx', sheet=2)))";
    assert_eq!(scratch.run(script, &["--simulate", "sites"]).printed(), "5\n5 0\n");
}

#[test]
fn a_password_is_named_as_the_cause() {
    let scratch = Scratch::new();
    scratch.write("x.xlsx", fixture("protected.xlsx"));
    scratch.run("print(read('x.xlsx'))", &[]).assert_fails(1, &["protected by a password"]);
}

#[test]
fn a_worker_outlives_workbooks_that_are_damaged_or_huge() {
    let scratch = Scratch::new();
    let mut worker = Worker::start(&scratch.path("data"), &["--release", "rows", "--memory", "50MB"]);
    scratch.write("federation.toml", format!("[sites.a]\naddress = '{}'\n", worker.address));
    let run = |name: &str, bytes: Vec<u8>| {
        scratch.write(&format!("data/{name}.xlsx"), bytes);
        let script = format!("print(sum(federated('{name}', columns=list('id', 'insured'))))");
        scratch.run(&script, &["--federation", "federation.toml", "--insecure"])
    };
    run("huge", fixture("huge.ods")).assert_fails(3, &["not enough memory"]);

    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for (round, name) in VISITS.iter().cycle().take(40).enumerate() {
        let mut bytes = fixture(name);
        for _ in 0..random.random_range(1..6) {
            let at = random.random_range(0..bytes.len());
            bytes[at] = random.random();
        }
        if random.random_bool(0.2) {
            bytes.truncate(random.random_range(1..bytes.len()));
        }
        let ran = run(&format!("d{round}"), bytes);
        if ran.status != Some(0) {
            // Status 3 is the site's refusal of a file that asks for too much memory.
            ran.assert_fails(if ran.status == Some(3) { 3 } else { 1 }, &[]);
            assert!(!ran.stderr.contains("panic"), "{}", ran.stderr);
        } else if !name.ends_with(".xls") {
            // The others have checksums, so what is read at all is right.
            assert_eq!(ran.printed(), "18.0\n", "round {round}");
        }
    }
    assert_eq!(run("whole", fixture(VISITS[0])).printed(), "18.0\n");
    assert!(worker.process.try_wait().unwrap().is_none(), "{}", worker.log());
}
