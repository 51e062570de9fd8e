//! Whatever a script makes many of is charged to the memory budget.

use std::process::Stdio;
use std::time::Duration;

use super::{AT_SITES, sites, total};
use crate::support::Scratch;

/// The most memory that the process had, in MB, and its report. It is asked until it ends.
fn peak_and_report(scratch: &Scratch, script: &str, flags: &[&str]) -> (usize, String) {
    let mut child = scratch.command(script).args(flags).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        peak = kilobytes.map_or(peak, |kilobytes| kilobytes.parse::<usize>().unwrap() / 1000);
        std::thread::sleep(Duration::from_millis(2));
    }
    (peak, String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap())
}

#[test]
fn a_list_of_small_values_ends_at_the_budget() {
    let scratch = sites(5, 2);
    let flags = [&AT_SITES[..], &["--memory", "30MB"]].concat();
    let fill = |entry: &str, count: &str| {
        format!(
            "X = federated('d'); s = '' + sum(X); for (i in 1:100) s = s + i + sum(X)
             l = list(); for (i in 1:{count}) l = append(l, {entry})\nprint(length(l))"
        )
    };
    let (idle, _) = peak_and_report(&scratch, &fill("i", "20000"), &flags);
    for entry in ["matrix(i, 1, 1)", "matrix(i, 2, 2)", "'a' + i", "list(name=i)", "as.frame(i)", "s + i", "X * i"] {
        let peak = || {
            let (peak, report) = peak_and_report(&scratch, &fill(entry, "1e9"), &flags);
            assert!(report.contains("not enough memory"), "{entry}: {report}");
            peak
        };
        // In one run of ten, the allocator holds 20 MB more that other threads have freed. What is not charged shows in all.
        assert!((0..3).any(|_| peak() < idle + 75), "{entry}: {} MB, of which {idle} MB are needed anyway", peak());
    }
}

#[test]
fn a_long_text_is_refused_before_it_is_made() {
    let long = "s = 'x'; for (i in 1:20) s = s + s\n";
    for statement in [
        "print(toString(matrix(1, 100, 2), sep=s))",
        "print(toString(as.frame(matrix(1, 1, 100)), sep=s))",
        "l = list(); for (i in 1:200) l = append(l, s)\nprint(l)",
        "l = list(); for (i in 1:200) l = append(l, s)\nprint(toTable(matrix(1, 200, 1), rowNames=l))",
    ] {
        let (peak, report) = peak_and_report(&Scratch::new(), &format!("{long}{statement}"), &["--memory", "10MB"]);
        assert!(report.contains("not enough memory") && peak < 100, "{statement}: {peak} MB, {report}");
    }
}

/// A chain would pass the budget, and a longer one would overflow the stack when it is dropped.
#[test]
fn a_loop_makes_no_chain_of_values() {
    let script = "
        same = function(String text) return (String text) {}
        s = 'total ' + sum(federated('d')); x = matrix(2, 1, 1)
        for (i in 1:30000) { s = same(s); x = diag(x) }
        print(s + ' ' + sum(x))";
    let flags = [&AT_SITES[..], &["--memory", "4MB"]].concat();
    assert_eq!(sites(5, 1).run(script, &flags).printed(), format!("total {}.0 2.0\n", total(10, 1)));
}

#[test]
fn billions_of_empty_rows_or_columns_cost_nothing() {
    for shape in ["4e9, 0", "0, 4e9"] {
        let script = format!(
            "X = matrix(0, {shape})
             for (i in 1:20) Y = rev(exp(X) * X + i)
             print(length(Y) + ' ' + sum(Y) + ' ' + prod(Y) + ' ' + countDistinct(Y))"
        );
        assert_eq!(Scratch::new().run(&script, &["--memory", "10MB"]).printed(), "0 0.0 1.0 0\n", "{shape}");
    }
}
