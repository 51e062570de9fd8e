//! The Python and R packages, the steward's page and the tutorial. The tests beside this file are pytest's. They run
//! in `target/venv`, into which the first run installs `requirements.txt`.

#[path = "../fedra/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the other tests use the rest")]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use self::support::site::{eventually, signal};
use self::support::{Guide, Ran, is_available, repository};

/// The folder of a Python that has the tests' packages, unless it cannot be made.
fn python_folder() -> Option<PathBuf> {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock();
    let install = "{ test -x target/venv/bin/pip || python3 -m venv target/venv; } &&
        target/venv/bin/pip install --quiet --requirement tests/clients/requirements.txt";
    let mut command = Command::new("sh");
    command.current_dir(repository()).args(["-c", install]);
    is_available("Python 3.11 or later, with venv and pip", &mut command).then(|| repository().join("target/venv/bin"))
}

#[test]
fn the_packages_and_the_stewards_page_pass_their_tests() {
    let Some(folder) = python_folder() else { return };
    let mut pytest = Command::new(folder.join("python"));
    pytest.current_dir(repository()).env("FEDRA_BINARY", env!("CARGO_BIN_EXE_fedra"));
    let ran = Ran::of(pytest.args(["-m", "pytest", "--quiet"]));
    assert_eq!(ran.status, Some(0), "{}{}", ran.stdout, ran.stderr);
    // The test harness would hide the output of `eprintln`.
    for line in ran.stdout.lines().filter(|line| line.starts_with("SKIPPED")) {
        writeln!(std::io::stderr(), "{line}").unwrap();
    }
}

/// The practice federation, which ends its daemons when it is dropped.
struct Practice(Child);

impl Drop for Practice {
    fn drop(&mut self) {
        signal("TERM", self.0.id());
        drop(self.0.wait());
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let Some(python) = python_folder() else { return };
    let guide = Guide::open("docs/guides/tutorial.md");
    let shell = |commands: &str| {
        let settings = r#"PATH="$PYTHON:$PATH"; export FEDRA_CONFIG=practice/ada/fedra.toml"#;
        let mut shell = guide.shell(&format!("{settings}\n{}", commands.replace("~/fedra/", "\"$CHECKOUT\"/")));
        shell
            .env("PYTHON", &python)
            .env("CHECKOUT", repository())
            .env("PYTHONPATH", repository().join("clients/python"));
        shell.env("MPLBACKEND", "agg").env_remove("FEDRA_BINARY");
        shell
    };
    let steward = |line: &str| {
        Ran::of(&mut shell(&format!("fedra approvals --config practice/north/site.toml {line}"))).printed().to_owned()
    };

    let (mut practice, mut statuses) = (None, Vec::new());
    let compared = guide.follow(|commands| {
        if commands.contains("practice.py") {
            let mut started = shell(&format!("exec {commands}")).stdout(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(started.stdout.take().unwrap()).lines();
            practice = Some(Practice(started));
            assert!(lines.any(|line| line.unwrap().contains("?secret=")));
            return String::new();
        }
        let ran = std::thread::scope(|scope| {
            let running = scope.spawn(|| Ran::of(&mut shell(commands)));
            if commands.contains("--wait") {
                let hash =
                    eventually("a study that waits", || Some(steward("list").lines().nth(1)?.trim()[..12].to_owned()));
                steward(&format!("approve {hash}"));
            }
            running.join().unwrap()
        });
        statuses.push(ran.status.unwrap());
        // Of a command that fails, the page shows the error.
        if ran.status == Some(0) { ran.stdout } else { ran.stderr }
    });
    assert_eq!((compared, statuses), (4, vec![0, 0, 3, 0, 0, 0]));
    assert!(std::fs::read(guide.folder.path("survival.png")).unwrap().starts_with(b"\x89PNG"));
}
