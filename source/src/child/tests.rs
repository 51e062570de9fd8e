//! The parent against children that misbehave. Shell commands play them, since no file makes a decoder do each of these.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use fedra_common::ErrorKind;
use fedra_common::data::frame::ColumnType;
use rand::{RngExt, SeedableRng};

use super::process::Process;
use super::wire::{Failure, Sender, receive};
use super::*;

const DECODER: Decoder = Decoder { name: "test", decode: |_, _, _| Ok(()) };

const CELLS: [Value; 9] = [
    Value::Missing,
    Value::Number(-0.1),
    Value::Single(0.1),
    Value::Integer(i64::MIN),
    Value::Boolean(true),
    Value::Date(18322.5),
    Value::Duration(0.25),
    Value::Text("Zoë"),
    Value::Labelled(2.0, "female"),
];

/// Keeps what it is given as text, and takes up to 100 rows.
#[derive(Debug, Default, PartialEq)]
struct Log(Vec<String>);

impl RowSink for Log {
    fn columns(&mut self, columns: Vec<Column>) -> Result<()> {
        self.0.push(format!("{columns:?}"));
        Ok(())
    }

    fn row(&mut self, cells: &[Value]) -> Result<()> {
        self.0.push(format!("{cells:?}"));
        if self.0.len() > 100 { Err(Error::new(ErrorKind::TooLarge, "the sink is full")) } else { Ok(()) }
    }
}

fn give_table(sink: &mut dyn RowSink) {
    sink.columns(CELLS.map(|_| Column { name: "größe".into(), kind: ColumnType::Category }).into()).unwrap();
    sink.row(&CELLS).unwrap();
}

fn messages(outcome: Result<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut sender = Sender::new(&mut bytes);
    give_table(&mut sender);
    sender.finish(outcome).unwrap();
    bytes
}

/// Runs a shell script as the child, with `input` as its file.
fn run_script(script: &str, input: &[u8], patience: Duration) -> Result<Log> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    let (mut command, mut log) = (Command::new("/bin/sh"), Log::default());
    command.args(["-c", &format!("ulimit -c 0; read -r assignment <&1; {script}")]);
    Process::start(command, rewound(&file)?, &(), patience).unwrap().receive(&DECODER, &mut log).map(|()| log)
}

const PATIENT: Duration = Duration::from_secs(600);

#[test]
fn every_value_and_error_arrives_as_it_was_sent() {
    let mut expected = Log::default();
    give_table(&mut expected);
    assert_eq!(run_script("cat", &messages(Ok(())), PATIENT), Ok(expected));
    for error in [DECODER.damaged("row 7"), Error::new(ErrorKind::TooLarge, "too wide")] {
        assert_eq!(run_script("cat", &messages(Err(error.clone())), PATIENT), Err(error));
    }
}

#[test]
fn a_child_that_ends_early_is_an_error_and_its_words_are_private() {
    let whole = messages(Ok(()));
    for (script, phrase, private) in [
        ("cat", "damaged or cut short", "exit status: 0"),
        ("cat; echo panicked at Smith >&2; exit 101", "damaged or cut short", "Smith"),
        ("echo memory allocation of 17 bytes by Smith >&2; kill -ABRT $$", "needs more memory", "SIGABRT"),
        ("kill -XCPU $$", "damaged or cut short", "SIGXCPU"),
        ("kill -KILL $$", "was killed", "SIGKILL"),
        ("yes Smith", "damaged or cut short", "malformed"),
    ] {
        let error = run_script(script, &whole[..whole.len() - 5], PATIENT).unwrap_err();
        assert!(error.message.contains(phrase) && !error.message.contains("Smith"), "{script}: {error}");
        assert!(error.private.as_ref().unwrap().contains(private), "{script}: {error}");
    }
}

#[test]
fn a_child_that_hangs_or_never_ends_is_killed_and_reaped() {
    let folder = tempfile::tempdir().unwrap();
    let id_file = folder.path().join("id");
    let endless = format!(r"echo $$ > {id_file:?}; cat; while :; do printf 'R\011\0\0\0---------'; done");
    let whole = messages(Ok(()));
    assert_eq!(run_script(&endless, &whole[..whole.len() - 5], PATIENT).unwrap_err().message, "the sink is full");
    let id = std::fs::read_to_string(id_file).unwrap().trim().parse().unwrap();
    assert!(!std::path::Path::new("/proc").join(u32::to_string(&id)).exists());

    let error = run_script("exec sleep 1000", &[], Duration::from_millis(50)).unwrap_err();
    assert_eq!(error, DECODER.damaged("the decoder stopped answering"));
}

#[test]
fn messages_that_are_cut_short_never_pass_and_damaged_ones_never_panic() {
    let whole = messages(Ok(()));
    for length in 0..whole.len() {
        assert!(matches!(receive(&whole[..length], &mut Log::default()), Err(Failure::Io(_))), "{length}");
    }
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let is_refused = |_: &usize| {
        let mut bytes = whole.clone();
        bytes[random.random_range(0..whole.len())] ^= 1 << random.random_range(0..8);
        receive(&bytes[..], &mut Log::default()).is_err()
    };
    assert!((0..300).filter(is_refused).count() > 100);
}
