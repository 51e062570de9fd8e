//! Tests that need a program or a service are skipped where it is missing, except in CI, where they fail.

use std::io::Write;
use std::process::{Command, Stdio};

/// The variable that `.ci/run` sets, once it has installed and started everything.
const NO_SKIP: &str = "FEDRA_TEST_NO_SKIP";

/// Whether a test that needs `what` can go on, which it can if `probe` succeeds. If not, the test should return: this
/// has said that it is skipped, or has failed it if [`NO_SKIP`] is set.
#[must_use]
#[track_caller]
pub fn is_available(what: &str, probe: &mut Command) -> bool {
    if probe.stdin(Stdio::null()).output().is_ok_and(|ran| ran.status.success()) {
        return true;
    }
    assert!(std::env::var_os(NO_SKIP).is_none(), "this test needs {what}, and {NO_SKIP} is set: {probe:?} failed");
    let notice = format!("SKIPPED {}: it needs {what}\n", std::thread::current().name().unwrap_or("a test"));
    // The test harness would hide the output of `eprintln`.
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
    false
}
