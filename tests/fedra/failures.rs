//! What goes wrong gives one clear message and the right exit status, and the worker serves the next job.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Ran, Scratch, Worker};

/// A worker with the 10 x 2 file `x.csv`, whose cells add up to 65.
struct Site {
    worker: Worker,
    scratch: Scratch,
}

impl Site {
    fn start(flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        scratch.write("data/x.csv", (1..=10).map(|row| format!("{row},1\n")).collect::<String>());
        Self { worker: Worker::start(&scratch.path("data"), flags), scratch }
    }

    /// A statement that makes `X` of a file, taken to be 10 x 2.
    fn open(&self, path: &str) -> String {
        format!(
            "X = federated(addresses=list(\"{}/{path}\"), ranges=list(list(0, 0), list(10, 2)))\n",
            self.worker.address
        )
    }

    fn run(&self, script: &str) -> Ran {
        self.scratch.run(script, &["--insecure"])
    }

    #[track_caller]
    fn assert_serves(&self) {
        assert_eq!(self.run(&(self.open("x.csv") + "print(sum(X))")).printed(), "65.0\n");
    }
}

#[test]
fn a_site_that_is_down_is_named() {
    let site = Site::start(&[]);
    // The port of a connection's own end is taken, and nothing listens on it.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let down = connection.local_addr().unwrap().to_string();
    let ran = site.run(&format!(
        "print(\"before\")
        X = federated(addresses=list(\"{}/x.csv\", \"{down}/x.csv\"), ranges=list(list(0, 0), list(10, 2), list(10, 0), list(20, 2)))
        print(sum(X))",
        site.worker.address
    ));
    ran.assert_fails(4, &[&down, "cannot connect", "script.dml:2:"]);
    assert_eq!(ran.stdout, "before\n");
    site.assert_serves();
}

/// Starts a job that never ends by itself, and does something once it has printed a result.
fn interrupt(site: &mut Site, interruption: impl FnOnce(&mut Site, &mut std::process::Child)) -> Ran {
    let script = site.open("x.csv") + "k = 1\nwhile (sum(X * k) > 0) { print(k); k = k + 1 }";
    let mut command = site.scratch.command(&script);
    site.scratch.write("quick.toml", "links.grace_seconds = 5");
    command.args(["--federation", "quick.toml"]);
    let mut job = command.arg("--insecure").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(job.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "1");
    interruption(site, &mut job);
    for (line, k) in lines.zip(2..) {
        assert_eq!(line, k.to_string());
    }
    let output = job.wait_with_output().unwrap();
    Ran { status: output.status.code(), stdout: String::new(), stderr: String::from_utf8(output.stderr).unwrap() }
}

#[test]
fn a_site_that_dies_in_mid_job_is_named() {
    let mut site = Site::start(&[]);
    let ran = interrupt(&mut site, |site, _| site.worker.process.kill().unwrap());
    ran.assert_fails(4, &[&site.worker.address, "script.dml:3:"]);
}

#[test]
fn a_coordinator_that_dies_does_not_harm_the_site() {
    let mut site = Site::start(&[]);
    assert_eq!(interrupt(&mut site, |_, job| job.kill().unwrap()).status, None);
    site.assert_serves();
}

#[test]
fn a_script_nested_100_000_deep_is_refused() {
    let nested = |open: &str, inside: &str, close: &str| open.repeat(100_000) + inside + &close.repeat(100_000);
    let expressions = [("(", ")"), ("-", ""), ("!", ""), ("abs(", ")"), ("2^", ""), ("x[", "]")];
    let scripts = expressions.map(|(open, close)| format!("x = 1\ny = {}", nested(open, "1", close)));
    for script in
        scripts.into_iter().chain([nested("if (TRUE) {", "x = 1", "}"), nested("while (FALSE) ", "x = 1", "")])
    {
        let ran = Scratch::new().run(&script, &[]);
        ran.assert_fails(1, &["nested", "script.dml:"]);
        assert!(ran.stderr.len() < 2000, "the report shows too much of the line");
    }
    let endless = "f = function(Integer k) return (Integer r) { r = f(k + 1) }\nprint(f(1))";
    Scratch::new().run(endless, &[]).assert_fails(1, &["nested too deeply", "script.dml:1:"]);
}

#[test]
fn a_matrix_too_large_for_the_coordinator_is_refused() {
    let scripts = [
        "print(sum(rand(rows=1e6, cols=1e6)))",
        "x = rand(rows=1e6, cols=1); print(max(x %*% t(x)))",
        "X = matrix(1, 2, 2); while (TRUE) X = rbind(X, X + max(X))",
        "s = \"text\"; while (TRUE) s = s + s",
    ];
    for script in scripts {
        Scratch::new().run(script, &["--memory", "20MB"]).assert_fails(1, &["not enough memory", "script.dml:1:"]);
    }
}

#[test]
fn a_matrix_too_large_for_a_site_is_refused() {
    let site = Site::start(&["--memory", "4MB", "--spool-quota", "0"]);
    let ran = site.run(&(site.open("x.csv") + "W = X %*% matrix(1, 2, 4000)\nprint(sum(t(W) %*% W))"));
    ran.assert_fails(3, &["not enough memory", &site.worker.address, "script.dml:3:"]);
    site.assert_serves();

    site.scratch.write("data/large.csv", "1,2\n".repeat(500_000));
    site.run(&site.open("large.csv")).assert_fails(3, &["not enough memory", "large.csv"]);
    site.assert_serves();
}

#[test]
fn ranges_must_tile_the_matrix_and_fit_the_files() {
    let site = Site::start(&[]);
    let cases = [
        ("list(9, 0), list(19, 2)", "overlap at list(9, 0)"),
        ("list(11, 0), list(21, 2)", "leave a gap at list(10, 0)"),
        ("list(10, 0), list(20, 1)", "leave a gap at list(10, 1)"),
        ("list(10, 0), list(21, 2)", "but the file is 10"),
        ("list(20, 2), list(10, 0)", "ends before it begins"),
        ("list(10, 0)", "4 entries, not 3"),
        ("list(10, 0), list(20)", "list(row, column)"),
    ];
    for (second, phrase) in cases {
        let file = format!("\"{}/x.csv\"", site.worker.address);
        let ranges = format!("list(0, 0), list(10, 2), {second}");
        let ran = site.run(&format!("X = federated(addresses=list({file}, {file}), ranges=list({ranges}))\nprint(1)"));
        ran.assert_fails(1, &[phrase, "script.dml:1:"]);
        assert_eq!(ran.stdout, "");
    }
    site.assert_serves();
}

#[test]
fn files_whose_headers_disagree_are_not_stacked_by_position() {
    let site = Site::start(&[]);
    for (name, header) in [("a", "age,weight"), ("b", "Weight,age"), ("c", "alter,gewicht")] {
        site.scratch.write(&format!("data/{name}.csv"), format!("{header}\n{}", "1,2\n".repeat(10)));
        site.scratch.write(&format!("data/{name}.csv.mtd"), r#"{"format": "csv", "header": true}"#);
    }
    let stacked_with = |name: &str| {
        let (at, ranges) = (&site.worker.address, "list(0, 0), list(10, 2), list(10, 0), list(20, 2)");
        site.run(&format!(
            "print(sum(federated(addresses=list('{at}/a.csv', '{at}/{name}.csv'), ranges=list({ranges}))))"
        ))
    };
    stacked_with("b").assert_fails(1, &["\"weight\" is column 2 in", "but column 1 in"]);
    assert_eq!(stacked_with("c").printed(), "60.0\n");
}

#[test]
fn a_site_opens_nothing_outside_its_folder() {
    let site = Site::start(&["--release", "rows"]);
    let outside = site.scratch.write("outside.csv", "1,2\n".repeat(10));
    std::os::unix::fs::symlink(&outside, site.scratch.path("data/link.csv")).unwrap();
    std::os::unix::fs::symlink("..", site.scratch.path("data/up")).unwrap();
    for path in ["../outside.csv", "../absent.csv", "link.csv", "up/outside.csv", outside.to_str().unwrap()] {
        site.run(&(site.open(path) + "print(X)")).assert_fails(3, &["outside the data folder"]);
    }
    site.run(&site.open("absent.csv")).assert_fails(1, &["absent.csv", "no such file"]);
    let inside = site.open(site.scratch.path("data/x.csv").to_str().unwrap());
    assert_eq!(site.run(&(inside + "print(sum(X))")).printed(), "65.0\n");
}

#[test]
fn a_changed_file_is_loaded_again() {
    let site = Site::start(&[]);
    let script = site.open("x.csv") + "print(sum(X))";
    site.assert_serves();
    site.scratch.write("data/x.csv", "2,oops\n".repeat(10));
    let ran = site.run(&script);
    ran.assert_fails(1, &["x.csv"]);
    assert!(!ran.stderr.contains("oops"), "{}", ran.stderr);
    site.scratch.write("data/x.csv", "2,3\n".repeat(10));
    assert_eq!(site.run(&script).printed(), "50.0\n");
}

#[test]
fn jobs_at_once_do_not_mix() {
    let site = Site::start(&[]);
    std::thread::scope(|scope| {
        for job in 1..=12 {
            let ending = if job % 4 == 0 { "print(X)" } else { "print(sum(Y))" };
            let script =
                site.open("x.csv") + &format!("Y = X\nwhile (sum(Y) < 1000 * {job}) Y = Y + X * {job}\n{ending}");
            scope.spawn(move || {
                let ran = Scratch::new().run(&script, &["--insecure"]);
                if job % 4 == 0 {
                    return ran.assert_fails(3, &["script.dml:4:"]);
                }
                let total = (65..).step_by(65 * job).find(|&total| total >= 1000 * job).unwrap();
                assert_eq!(ran.printed(), format!("{total}.0\n"));
            });
        }
    });
    site.assert_serves();
}
