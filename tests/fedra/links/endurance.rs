//! Sizes and lengths that are too much for every run: `cargo test --release --test fedra endurance -- --ignored`.

use super::*;

/// Sends a matrix of 1000 rows to a site, and fetches one of the same size.
fn cross_the_wire(cols: u64) {
    let scratch = Scratch::new();
    scratch.write("data/ones.csv", "1\n".repeat(1000));
    let worker = Worker::start(&scratch.path("data"), &["--release", "rows"]);
    scratch.write("federation.toml", format!("sites.north.address = '{}'", worker.address));
    let flags = ["--insecure", "--federation", "federation.toml", "--planner", "federated"];
    let (bytes, total) = (8000 * cols, (1000 * cols * (cols + 1) / 2) as f64);

    let fetch = format!("write(federated('ones') %*% t(seq(1, {cols})), 'wide', format='binary')");
    let (_, stats) = scratch.run_with_stats(&fetch, &flags);
    assert!(stats["sites"][0]["bytes_from"].as_u64().unwrap() > bytes, "{stats}");
    let (ran, stats) = scratch.run_with_stats("print(sum(abs(read('wide') * federated('ones'))))", &flags);
    assert!(stats["sites"][0]["bytes_to"].as_u64().unwrap() > bytes, "{stats}");
    assert_eq!(ran.stdout.trim().parse(), Ok(total));
    assert!(!ran.stderr.contains("lost"), "{}", ran.stderr);
}

#[test]
fn a_matrix_of_several_chunks_crosses_the_wire() {
    cross_the_wire(300);
}

#[test]
#[ignore = "needs 5 GB of memory and 2.2 GB of disk"]
fn a_matrix_over_two_gibibytes_crosses_the_wire() {
    cross_the_wire(270_000);
}

/// Resident megabytes, and open files.
fn footprint(process: &Child) -> (f64, usize) {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let kilobytes: f64 = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    (kilobytes / 1000.0, fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().count())
}

#[test]
#[ignore = "slow"]
fn memory_and_open_files_stay_flat_over_20_000_rounds() {
    let north = North::start("", "");
    let mut job = north.paused(&format!(
        "{PAUSE}X = federated('visits'); v = matrix(1, 2, 50); total = 0
        for (i in 1:22000) {{
          Y = X %*% (v * i)
          if (sum(Y * Y) > 0) total = total + sum(sqrt(Y))
          if (i == 2000 | i == 22000) print(pause)
        }}
        print(total > 0); print(sum(Y))"
    ));
    let early = [&job.process, &north.worker.process].map(footprint);
    job.read_to_pause();
    let late = [&job.process, &north.worker.process].map(footprint);
    println!("MB and files of coordinator and worker: {early:?}, and 20,000 rounds later {late:?}");
    assert!(early.iter().zip(late).all(|(early, late)| late.0 < early.0 + 4.0 && late.1 == early.1));
    assert!(job.finish().printed().starts_with("TRUE\n") && north.audited("released") >= 22_000);
}

#[test]
#[ignore = "slow"]
fn memory_and_open_files_stay_flat_over_200_jobs_half_of_them_abandoned() {
    let north = North::start("grace_seconds = 3", "");
    // Each keeps 2 MB at the site.
    let script = format!(
        "{PAUSE}Y = federated('visits') %*% matrix(1, 2, 20000)\nif (sum(Y) > 0) print(pause)\nprint(sum(Y * Y))"
    );
    let run = || {
        for _ in 0..100 {
            drop(north.paused(&script));
            north.job(&script).finish().printed();
        }
        // Until the last lease has run out.
        thread::sleep(Duration::from_secs(3));
        footprint(&north.worker.process)
    };
    // The allocator keeps room for the abandoned jobs of one lease, so the first 200 only bring it to that level.
    let (early, late) = (run(), run());
    println!("MB and files of the worker: {early:?}, and 200 jobs later {late:?}");
    assert!(late.0 < early.0 + 50.0 && late.1 == early.1);
}
