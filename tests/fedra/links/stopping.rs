//! Slow work is waited for, and work that nobody waits for stops.

use std::io::Write;

use super::*;

/// An expression that is one request, and takes time in proportion to `width` and `depth`.
fn heavy(width: &str, depth: usize) -> String {
    format!("sum({}X %*% matrix(1, 2, {width}){})", "sin(".repeat(depth), ")".repeat(depth))
}

fn with_many_rows(links: &str) -> North {
    let north = North::start(links, "");
    north.scratch.write("visits.csv", "1,2\n".repeat(40_000));
    north
}

/// In hundredths of a second.
fn processor_time(process: &Child) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

#[test]
fn an_op_that_lasts_ten_times_the_grace_completes() {
    let north = with_many_rows("grace_seconds = 1");
    let script = format!(
        "X = federated('visits'); width = 1; seconds = 0
        while (seconds < 10) {{
          if (seconds > 0) width = ceil(width * min(10, 12 / seconds))
          start = time()
          if ({} > 0) seconds = (time() - start) / 1e9
        }}
        print('done')",
        heavy("width", 8)
    );
    let ran = north.job(&script).finish();
    assert!(ran.printed() == "done\n" && !ran.stderr.contains("restart"), "{}", ran.stderr);
}

#[test]
fn a_cancelled_or_abandoned_job_stops_at_the_site() {
    let mut north = with_many_rows("grace_seconds = 6");
    let settings = fs::read_to_string(north.scratch.path("site.toml")).unwrap();
    north.scratch.write("site.toml", settings + "model_updates = true");
    north.kill();
    north.restart();
    // A site goes through all batches of a training to check them, before it trains on any.
    let training = "neuralNetwork(X, X[, 1], list(denseLayer(1)), epochs=10000, batchSize=5)";
    let sum = &format!("print({})", heavy("2000", 60));
    for (name, status, work) in [("INT", Some(130), &**sum), ("TERM", Some(143), training), ("KILL", None, sum)] {
        let mut job = north.paused(&format!("{PAUSE}X = federated('visits')\nprint(pause)\n{work}"));
        job.resume();
        let used = || processor_time(&north.worker.process);
        let idle = used();
        wait_until("work at the site", || used() > idle + 20);
        signal(&job.process, name);
        assert_eq!(job.finish().status, status);
        let at_end = used();
        wait_until("an idle site", || {
            let before = used();
            assert!(before < at_end + 400, "the work goes on after SIG{name}");
            thread::sleep(Duration::from_millis(500));
            used() == before
        });
    }
    assert_eq!(north.worker.log().matches("job done").count(), 2, "{}", north.worker.log());
}

#[test]
fn a_terminal_shows_progress_until_ctrl_c() {
    if !crate::support::is_available("Python 3", Command::new("python3").args(["-c", "import pty"])) {
        return;
    }
    let north = North::start("", "");
    north.scratch.write("endless.dml", "X = federated('visits'); i = 1\nwhile (sum(X * i) > 0) i = i + 1");
    let on_a_terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut command = Command::new("python3");
    command.args(["-c", on_a_terminal, env!("CARGO_BIN_EXE_fedra"), "run", "endless.dml", "--insecure"]);
    command.args(["--federation", "federation.toml"]).current_dir(north.scratch.path("")).env("TERM", "xterm");
    let screen = fs::File::create(north.scratch.path("screen")).unwrap();
    let mut terminal = command.env_remove("NO_COLOR").stdin(Stdio::piped()).stdout(screen).spawn().unwrap();
    let shown = || String::from_utf8_lossy(&fs::read(north.scratch.path("screen")).unwrap()).into_owned();
    wait_until("progress", || shown().contains("slowest site north"));
    let mut keyboard = terminal.stdin.take().unwrap();
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(terminal.wait().unwrap().code(), Some(130));
    assert!(shown().contains(" elapsed, round "), "{}", shown());
    await_log(&north.worker, "job done");
}

#[test]
fn sigterm_lets_running_jobs_finish_and_takes_no_new_ones() {
    let mut north = North::start("", "");
    let mut job = north.paused(&training(10));
    signal(&north.worker.process, "TERM");
    await_log(&north.worker, "draining");
    north.job(&training(1)).finish().assert_fails(4, &["site north", "shutting down"]);
    // Even over a new connection.
    north.cable.cut();
    north.cable.lead_to(&north.worker.address);
    assert_eq!(job.finish().printed().lines().count(), 10);
    assert!(north.worker.process.wait().unwrap().success());

    let mut north = North::start("", "--drain 0");
    let mut job = north.paused(&training(10));
    signal(&north.worker.process, "TERM");
    assert!(north.worker.process.wait().unwrap().success());
    north.restart();
    assert_eq!(job.finish().printed().lines().count(), 10);
}

#[test]
fn of_eight_jobs_only_the_one_over_the_budget_fails() {
    let north = North::start("", "--memory 8MB");
    let script = |width: usize| {
        format!(
            "{PAUSE}W = federated('visits') %*% matrix(1, 2, {width})
            if (sum(W) > 0) print(pause)
            print(sum(sqrt(t(W) %*% W) > 0))"
        )
    };
    let mut jobs = [10, 20, 30, 4000, 40, 50, 60, 70].map(|width| (width, north.paused(&script(width))));
    for (_, job) in jobs.iter_mut() {
        job.resume();
    }
    for (width, job) in &mut jobs {
        match width {
            4000 => job.finish().assert_fails(3, &["site north refuses", "not enough memory"]),
            _ => assert_eq!(job.finish().printed(), format!("{}.0\n", *width * *width)),
        }
    }
}
