//! Follows a guide of the manual as its reader would, so that the output which it shows stays real.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{Scratch, repository};

/// A page of the manual, and the folder in which its commands run.
pub struct Guide {
    text: String,
    pub folder: Scratch,
}

impl Guide {
    /// `page` is a path from the repository's root.
    pub fn open(page: &str) -> Self {
        Self { text: fs::read_to_string(repository().join(page)).unwrap(), folder: Scratch::new() }
    }

    /// A shell in the guide's folder, which finds the `fedra` under test.
    pub fn shell(&self, commands: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_fedra")).parent().unwrap();
        let mut shell = Command::new("sh");
        shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        shell.current_dir(self.folder.path("")).env_remove("RUST_LOG").args(["-ec", commands]);
        shell
    }

    /// Takes the page's code blocks in order, and returns how many outputs it has compared.
    ///
    /// An `r` block is saved under the name in its first comment. An `sh` block goes to `run`, which returns what it
    /// printed. A `text` block must equal that.
    pub fn follow(&self, mut run: impl FnMut(&str) -> String) -> usize {
        let (mut printed, mut compared) = (String::new(), 0);
        for block in self.text.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("r", script) => {
                    let name = script.lines().next().and_then(|line| line.strip_prefix("# "));
                    self.folder.write(name.expect("a script starts with its name in a comment"), script);
                }
                ("sh", commands) => printed = run(commands),
                ("text", expected) => {
                    assert_eq!(printed, expected);
                    compared += 1;
                }
                _ => {}
            }
        }
        compared
    }
}
