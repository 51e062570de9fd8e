//! How a command ended.

use std::process::Command;

#[derive(Debug)]
pub struct Ran {
    /// The exit status. `None` if a signal ended the command.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    /// What it printed, given that it succeeded.
    #[track_caller]
    pub fn printed(&self) -> &str {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        &self.stdout
    }

    /// Asserts that it ended with this status and one error, whose report holds each of the phrases.
    #[track_caller]
    pub fn assert_fails(&self, status: i32, phrases: &[&str]) {
        assert_eq!((self.status, self.stderr.matches("error: ").count()), (Some(status), 1), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
    }
}
