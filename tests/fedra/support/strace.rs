//! The order of a command's system calls, which is how a test can tell what would outlast a power cut.

use std::process::{Command, Stdio};

use super::{Scratch, is_available};

/// The calls that are traced: those that sync, name or write a file, or write to a socket.
const CALLS: &str = "trace=/^(f(data)?sync|rename.*|link.*|mkdir.*|p?write.*|send.*)$";

pub struct Strace(Scratch);

impl Strace {
    /// `None` if the test is to be skipped, since `strace` cannot run here.
    pub fn new() -> Option<Self> {
        is_available("strace, with permission to trace", Command::new("strace").arg("true"))
            .then(|| Self(Scratch::new()))
    }

    /// The command with its arguments, folder and variables, traced. Its calls replace those of an earlier one.
    pub fn trace(&self, command: &Command) -> Command {
        let mut traced = Command::new("strace");
        // With `-D` the child is the command itself, so signals reach it. `-y` shows the path of each open file.
        traced.args(["-D", "-f", "-y", "-e", CALLS, "-o"]).arg(self.0.path("calls"));
        traced.arg(command.get_program()).args(command.get_args()).stdin(Stdio::null());
        if let Some(folder) = command.get_current_dir() {
            traced.current_dir(folder);
        }
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => traced.env(name, value),
                None => traced.env_remove(name),
            };
        }
        traced
    }

    /// Asserts that `forbidden` is never made after `first` and before the next `second`.
    #[track_caller]
    pub fn assert_never_between(&self, first: (&str, &str), second: (&str, &str), forbidden: (&str, &str)) {
        let (log, mut is_between) = (std::fs::read_to_string(self.0.path("calls")).unwrap(), false);
        for (call, arguments) in log.lines().filter_map(|line| line.split_once('(')) {
            let is = |(name, argument): (&str, &str)| call.contains(name) && arguments.contains(argument);
            assert!(!(is_between && is(forbidden)), "{forbidden:?} between {first:?} and {second:?}:\n{log}");
            is_between = (is_between || is(first)) && !is(second);
        }
    }

    /// Asserts that these calls have been made in this order. Each is a part of its name and a part of its arguments,
    /// among which an open file shows as `3</its/path>`.
    #[track_caller]
    pub fn assert_order(&self, calls: &[(&str, &str)]) {
        let log = std::fs::read_to_string(self.0.path("calls")).unwrap();
        let mut made = log.lines().filter_map(|line| line.split_once('('));
        for (name, argument) in calls {
            let is_made = made.any(|(call, arguments)| call.contains(name) && arguments.contains(argument));
            assert!(is_made, "no {name} with {argument:?} in its turn among {calls:?}:\n{log}");
        }
    }
}
