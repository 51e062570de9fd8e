//! A job goes on to the same bits, or ends with the site's name and the cause.

use super::*;

#[test]
fn a_broken_link_resumes_and_nothing_is_applied_twice() {
    let north = North::start("grace_seconds = 15", "");
    let script = training(30) + "\nif (size > 0) print(pause)\nwrite(R, 'r.csv')";
    let undisturbed = north.job(&script).finish();
    assert!(undisturbed.printed().lines().count() == 30 && north.audited("stored") == 1);
    let released = north.audited("released");

    let mut job = north.paused(&script);
    north.cable.cut();
    job.resume();
    job.await_notice("notice: site north: the connection was lost");
    north.cable.lead_to(&north.worker.address);

    job.read_to_pause();
    north.cable.lose_answers();
    job.read_to_pause();

    signal(&north.worker.process, "STOP");
    let remarks = |job: &Running| job.stderr.lock().unwrap().matches("; waiting").count();
    let before = remarks(&job);
    job.resume();
    wait_until("a notice of silence", || remarks(&job) > before);
    signal(&north.worker.process, "CONT");

    let ran = job.finish();
    assert_eq!(ran.printed(), undisturbed.stdout);
    assert!(ran.stderr.contains("it is back, and") && !ran.stderr.contains("restart"), "{}", ran.stderr);
    assert_eq!((north.audited("released"), north.audited("stored")), (2 * released, 2));
}

#[test]
fn a_restarted_site_gets_its_values_back() {
    let mut north = North::start("", "");
    // So few steps fit a request that the lineage takes several.
    north.scratch.write(
        "site.toml",
        "require_approval = false\nlimits.steps = 24\n[data_sets.visits]\nfile = 'visits.csv'\noutput = 'out'",
    );
    north.restart();
    let script = training(30) + "\nwrite(R, 'first.csv')\nprint(pause)\nwrite(R, 'second.csv')";
    let undisturbed = north.job(&script).finish();

    let mut job = north.job(&script);
    for _ in 0..4 {
        job.read_to_pause();
        north.restart();
    }
    let ran = job.finish();
    assert_eq!(ran.printed(), undisturbed.printed());
    assert_eq!(ran.stderr.matches("site north: its values are rebuilt").count(), 4, "{}", ran.stderr);
    let stderr = undisturbed.stderr + &ran.stderr;
    let paths = stderr.lines().filter_map(|line| Some(line.split_once("keeps its part in ")?.1.trim_matches('"')));
    let files: Vec<_> = paths.map(|path| fs::read(north.scratch.path(path)).unwrap()).collect();
    assert!(files.len() == 4 && files.iter().all(|file| *file == files[0]) && north.audited("stored") == 4);
}

#[test]
fn frames_and_compressed_matrices_are_rebuilt_too() {
    let mut north = North::start("", "");
    let rows: String = (0..600).map(|row| format!("{},{}\n", ["east", "west", "hill"][row % 3], row % 7)).collect();
    north.scratch.write("visits.csv", format!("region,grade\n{rows}"));
    let script = format!(
        "{PAUSE}F = federated('visits', type='frame')
        G = federated('visits', columns=list('grade')) / 3
        [X, M] = transformencode(target=F, spec='{{recode: [region]}}')
        if (sum(X) + sum(G) > 0) print(pause)
        print(t(X) %*% G); print(sum(G ^ 2)); print(M)
        [Y, N] = transformencode(target=F, spec='{{dummycode: [region]}}')
        print(colSums(Y)); print(N)"
    );
    let start = |north: &North| Running::start(&north.scratch, &script, "--insecure --compress on");
    let (undisturbed, mut job) = (start(&north).finish(), start(&north));
    job.read_to_pause();
    north.restart();
    let ran = job.finish();
    assert_eq!(ran.printed(), undisturbed.printed());
    assert!(ran.stdout.contains("hill") && ran.stderr.contains("its values are rebuilt"), "{ran:?}");
}

#[test]
fn values_are_not_rebuilt_from_anything_that_has_changed() {
    let policy = "require_approval = false\n[data_sets.visits]\nfile = 'visits.csv'\nmin_rows = 6\n";
    let changed_data = "the data or the policy of \"visits\" has changed";
    for (file, contents, cause) in [
        ("visits.csv", visits(31), changed_data),
        ("visits.csv", visits(30) + "1,2\n", changed_data),
        ("site.toml", policy.into(), changed_data),
        ("site.toml", "require_approval = false".into(), "does not name one of them"),
        (".fedra-secret", "7".repeat(32), "random numbers has changed"),
    ] {
        let mut north = North::start("", "");
        let mut job = north.paused(&training(10));
        north.scratch.write(file, contents);
        north.restart();
        let ran = job.finish();
        ran.assert_fails(4, &["site north", "cannot be rebuilt", cause]);
        assert_eq!(ran.stdout.lines().count(), 5);
    }
}

#[test]
fn lineage_is_bounded_by_what_live_values_descend_from() {
    let mut north = North::start("lineage = '20 kB'", "");
    let forgetful = format!(
        "{PAUSE}X = federated('visits'); total = 0
        for (i in 1:100) {{ Y = X + i; if (sum(Y) > 0) total = total + sum(Y * Y) }}
        if (total > 0) print(pause)
        print(sum(Y))"
    );
    let mut jobs = [north.paused(&forgetful), north.paused(&training(30))];
    for _ in 0..2 {
        jobs[1].read_to_pause();
    }
    north.restart();
    assert_eq!(jobs[0].finish().printed(), "3107.0\n");
    jobs[1].finish().assert_fails(4, &["site north", "lineage has outgrown its limit of 20.0 kB", "[links]"]);
}

#[test]
fn a_dead_or_frozen_site_ends_the_job() {
    for is_frozen in [false, true] {
        let mut north = North::start("grace_seconds = 3", "");
        let mut job = north.paused(&training(10));
        if is_frozen {
            signal(&north.worker.process, "STOP")
        } else {
            north.kill()
        }
        let ran = job.finish();
        ran.assert_fails(4, &["site north", "not regained in 3 s"]);
        assert_eq!(ran.stdout.lines().count(), 5);
    }
}

#[test]
fn wrong_settings_are_named() {
    let scratch = Scratch::new();
    for (links, cause) in [
        ("grace_seconds = 0", "from 0.1 to 86400"),
        ("grace_seconds = nan", "from 0.1 to 86400"),
        ("grace_seconds = '30 s'", "expected a number"),
        ("lineage = 100", "with its unit"),
        ("grace = 30", "grace_seconds"),
    ] {
        scratch.write("federation.toml", format!("[links]\n{links}"));
        scratch.run("print(1)", &["--federation", "federation.toml"]).assert_fails(2, &[cause]);
    }
}
