//! Files of Stata, SPSS and SAS, whole and damaged, through the real child process. `packages/make.py` wrote them.

use std::fs::{self, File};

use fedra_common::data::frame::{Frame, date};
use fedra_source::{Contents, Options, Reader, SourceFile};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Ran, Scratch, Worker, fedra, repository};

const FILES: [&str; 12] = [
    "pandas-114.dta",
    "pandas-117.dta",
    "pandas-118.dta",
    "pandas-119.dta",
    "pyreadstat-8.dta",
    "pyreadstat-14.dta",
    "plain.sav",
    "bytecode.sav",
    "zlib.zsav",
    "old.sav",
    "plain-32.sas7bdat",
    "compressed-64.sas7bdat",
];

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository().join("tests/fedra/packages").join(name)).unwrap()
}

/// Reads a file in this process, which is quick enough to try every cut.
fn read_here(scratch: &Scratch, name: &str) -> fedra_common::Result<Frame> {
    let file = SourceFile::new(File::open(scratch.path(name)).unwrap(), name, None)?;
    match Reader::open(file, &Options::from_iter([("data_type".into(), "frame".into())]))?.read(&[])? {
        Contents::Frame(frame) => Ok(frame),
        other => panic!("not a frame: {other:?}"),
    }
}

/// A line for each column, with its name, its type and its cells.
fn described(frame: &Frame) -> Vec<String> {
    let cell = |row, col| {
        let number = frame.numbers.get(row, col).to_string();
        frame.text(row, col).filter(|text| *text != number).map_or(number, |text| format!("'{text}"))
    };
    let line = |col: usize| {
        let cells = Vec::from_iter((0..frame.numbers.shape().rows).map(|row| cell(row, col)));
        format!("{} {} {}", frame.columns[col].name, frame.columns[col].kind.noun(), cells.join("|"))
    };
    (0..frame.columns.len()).map(line).collect()
}

/// What pandas or pyreadstat read from a file, in the form of [`described`].
fn expected(name: &str) -> Vec<String> {
    let line = |line: &str| {
        let [name, kind, cells @ ..] = &Vec::from_iter(line.split('\t'))[..] else { panic!("{line}") };
        let cell = |&cell: &&str| match *kind {
            _ if cell.is_empty() => "NaN".into(),
            _ if cell.starts_with('\'') => cell.into(),
            "date" => date::parse(cell).unwrap().to_string(),
            "duration" => date::days_in((cell.parse::<f64>().unwrap() * 1e6) as i128).to_string(),
            _ => cell.parse::<f64>().unwrap().to_string(),
        };
        format!("{name} {kind} {}", Vec::from_iter(cells.iter().map(cell)).join("|"))
    };
    String::from_utf8(fixture(&format!("{name}.expected"))).unwrap().lines().map(line).collect()
}

/// Runs a script that makes the frame `F`, and describes that.
#[track_caller]
fn frame_of(scratch: &Scratch, script: &str, flags: &[&str]) -> Vec<String> {
    scratch.run(&format!("{script}\nwrite(F, 'out', format='binary')"), flags).printed();
    described(&read_here(scratch, "out").unwrap())
}

/// Makes a file the data set `d` of a site that releases rows.
fn site_with(name: &str, settings: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(&format!("sites/a/{name}"), fixture(name));
    scratch.write("sites/a/site.toml", format!("[data_sets.d]\nfile = '{name}'\nrelease = 'rows'\n{settings}"));
    scratch
}

#[track_caller]
fn data_set(name: &str, settings: &str, columns: &str) -> Vec<String> {
    let script = format!("F = federated('d', type='frame', columns=list({columns}))");
    frame_of(&site_with(name, settings), &script, &["--simulate", "sites"])
}

#[test]
fn every_value_is_the_one_that_pandas_or_pyreadstat_reads() {
    let scratch = Scratch::new();
    for name in FILES {
        scratch.write(name, fixture(name));
        assert_eq!(
            frame_of(&scratch, &format!("F = read('{name}', data_type='frame')"), &[]),
            expected(name),
            "{name}"
        );
    }
}

#[test]
fn a_format_is_known_by_its_first_bytes_or_its_name_and_numbers_make_a_matrix() {
    let scratch = Scratch::new();
    for (name, format) in [("pandas-118.dta", ""), ("plain.sav", ""), ("plain-32.sas7bdat", ""), ("zlib.zsav", "spss")]
    {
        scratch.write("x", fixture(name));
        let format = if format.is_empty() { String::new() } else { format!(", format='{format}'") };
        assert_eq!(frame_of(&scratch, &format!("F = read('x', data_type='frame'{format})"), &[]), expected(name));
    }
    scratch.write("x", fixture("visits.dta"));
    assert_eq!(scratch.run("print(mean(read('x', rows=60, cols=1)))", &[]).printed(), "59.5\n");
    scratch.run("print(mean(read('x', cols=2)))", &[]).assert_fails(1, &["stated number of columns"]);
    scratch.write("x.dta.gz", [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    scratch.run("print(mean(read('x.dta.gz')))", &[]).assert_fails(1, &["packed with gzip"]);
    scratch.write("x", "HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!");
    scratch.run("print(mean(read('x')))", &[]).assert_fails(1, &["SAS transport file"]);
}

#[test]
fn a_data_set_has_picked_columns_short_singles_and_the_stewards_codes_and_types() {
    assert_eq!(
        data_set("pandas-118.dta", "missing = { single = [999.9], pain = [-1] }", "'PAIN', 'single'"),
        ["pain category 'none|3|'worst|NaN|'none", "single number 0.1|6.1|NaN|-2.5|NaN"]
    );
    // With all its labels missing, a column is one of numbers. A code for all columns does not hit a date.
    assert_eq!(
        data_set(
            "pandas-118.dta",
            "read = { naStrings = ['-1'] }\nmissing = { pain = ['none', 10] }",
            "'pain', 'date_td'"
        ),
        ["pain number NaN|3|NaN|NaN|NaN", "date_td date 18322|-3654|NaN|-25385|47481"]
    );
    assert_eq!(
        data_set("pandas-114.dta", "types = { pain = 'number', date_ty = 'number' }", "'pain', 'date_ty'"),
        ["pain number 0|3|10|-1|0", "date_ty number 2020|1959|NaN|1900|2099"]
    );
    assert_eq!(
        data_set("pandas-119.dta", "types = { sex = 'boolean' }\nmissing = { sex = ['männlich'] }", "'sex'"),
        ["sex boolean 0|1|NaN|0|NaN"]
    );
    assert_eq!(
        data_set("zlib.zsav", "types = { ward = 'text' }\nmissing = { region = ['north-east'] }", "'ward', 'region'"),
        ["ward text 'a|'b|NaN|NaN|'c", "region category NaN|'SW|NaN|NaN|NaN"]
    );
}

#[test]
fn a_stated_encoding_replaces_the_files_own() {
    let scratch = Scratch::new();
    for (name, encoding, first) in [
        ("pandas-114.dta", "windows-1251", "'Zoл|"),
        ("pandas-118.dta", "windows-1252", "'ZoÃ«|"),
        ("plain.sav", "windows-1252", "'ZoÃ«|"),
        ("plain-32.sas7bdat", "windows-1252", "'ZoÃ«|"),
    ] {
        scratch.write(name, fixture(name));
        let columns = frame_of(&scratch, &format!("F = read('{name}', data_type='frame', encoding='{encoding}')"), &[]);
        assert!(columns.iter().any(|line| line.starts_with(&format!("name text {first}"))), "{name}: {columns:?}");
    }
    let script = "print(nrow(read('pandas-114.dta', data_type='frame', encoding='utf-8')))";
    scratch.run(script, &[]).assert_fails(1, &["not in the encoding", "`encoding`"]);

    // Some programs put UTF-8 in a format that has no place to say so.
    let mut bytes = fixture("pandas-114.dta");
    let name = bytes.windows(4).position(|name| name == b"Zo\xeb\0").unwrap();
    bytes[name..name + 4].copy_from_slice("Zoë".as_bytes());
    scratch.write("x.dta", bytes);
    scratch
        .run("print(nrow(read('x.dta', data_type='frame')))", &[])
        .assert_fails(1, &["may be in UTF-8", "`encoding`"]);
}

#[test]
fn a_file_that_is_cut_short_is_an_error_and_never_fewer_rows() {
    let scratch = Scratch::new();
    // `old.sav` does not count its cases, so a cut between two of them leaves a sound file.
    for name in FILES.into_iter().filter(|&name| name != "old.sav") {
        let whole = fixture(name);
        let step = whole.len() / 150;
        for length in (0..whole.len()).filter(|length| length % step == 0 || whole.len() - length < 100) {
            scratch.write(name, &whole[..length]);
            let Ok(frame) = read_here(&scratch, name) else { continue };
            // Before Stata 13, nothing marks the end of the labels, which come last.
            let may_lack_labels = ["pandas-114.dta", "pyreadstat-8.dta"].contains(&name);
            assert_eq!(frame.numbers.shape().rows, 5, "{name} at {length}");
            assert!(may_lack_labels || described(&frame) == expected(name), "{name} at {length}");
        }
    }
}

/// Flips bits, cuts the file, or makes a count huge. Only bytes near others that are not zero are worth changing.
fn damaged(mut bytes: Vec<u8>, random: &mut ChaCha8Rng) -> Vec<u8> {
    let used = Vec::from_iter((0..bytes.len() - 8).filter(|&at| bytes[at] != 0 && bytes[at] != b' '));
    for _ in 0..random.random_range(1..4) {
        let at = used[random.random_range(0..used.len())];
        match random.random_range(0..7) {
            0 => return bytes[..at].into(),
            1..=3 => bytes[at] ^= 1 << random.random_range(0..8),
            _ => bytes[at..at + 4].copy_from_slice(&[0xff, 0xff, 0xff, 0x7f]),
        }
    }
    bytes
}

fn children_of(worker: &Worker) -> String {
    let threads = fs::read_dir(format!("/proc/{}/task", worker.process.id())).unwrap();
    threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok()).collect()
}

/// Counts the rows of a file at a worker.
fn count_at(scratch: &Scratch, worker: &Worker, name: &str) -> Ran {
    scratch.write("fedra.toml", format!("sites.a.address = '{}'", worker.address));
    let data_set = name.split('.').next().unwrap();
    scratch.run(
        &format!("print(nrow(federated('{data_set}', type='frame')))"),
        &["--federation", "fedra.toml", "--insecure"],
    )
}

#[test]
fn damage_never_ends_a_worker() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(1));
    for name in FILES.into_iter().chain(["visits.dta"]) {
        scratch.write(&format!("data/{name}"), fixture(name));
    }
    let mut worker = Worker::start(&scratch.path("data"), &["--release", "rows"]);
    let mut refused = 0;
    for name in FILES.into_iter().cycle().take(FILES.len() * 8) {
        scratch.write(&format!("data/{name}"), damaged(fixture(name), &mut random));
        let ran = count_at(&scratch, &worker, name);
        assert!(matches!(ran.status, Some(0 | 1)) && !ran.stderr.contains("panic"), "{name}: {ran:?}");
        refused += usize::from(ran.status == Some(1));
    }
    assert!(refused > FILES.len() && refused < FILES.len() * 8, "{refused}");

    // The library allocates the 4 GB that this set of labels claims to have.
    let mut bytes = fixture("pandas-118.dta");
    let length = bytes.windows(5).position(|tag| tag == b"<lbl>").unwrap() + 5;
    bytes[length..length + 4].fill(0xff);
    scratch.write("data/pandas-118.dta", bytes);
    let ran = count_at(&scratch, &worker, "pandas-118.dta");
    ran.assert_fails(1, &["the Stata file is damaged, or needs more memory"]);
    assert!(!ran.stderr.contains("allocation"), "{}", ran.stderr);

    assert_eq!(count_at(&scratch, &worker, "visits.dta").printed(), "60\n");
    assert_eq!((worker.process.try_wait().unwrap(), children_of(&worker)), (None, String::new()));
}

#[test]
fn a_worker_reads_on_after_its_binary_is_replaced() {
    let scratch = Scratch::new();
    scratch.write("data/visits.dta", fixture("visits.dta"));
    // A link needs no copy, but must be on the binary's own file system.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = folder.path().join("fedra");
    fs::hard_link(fedra().get_program(), &binary).unwrap();
    let worker =
        Worker::spawn(std::process::Command::new(&binary).args(Worker::command(&scratch.path("data")).get_args()));
    fs::remove_file(&binary).unwrap();
    fs::write(&binary, "another release").unwrap();
    assert_eq!(count_at(&scratch, &worker, "visits.dta").printed(), "60\n");
}

#[test]
fn the_hidden_command_is_not_for_people() {
    Ran::of(fedra().arg(fedra_source::child::COMMAND)).assert_fails(2, &["only fedra itself may ask for"]);
}
