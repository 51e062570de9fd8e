//! SIGHUP.

use fedra_common::ErrorKind;
use fedra_common::Shape;
use fedra_common::op::{Generator, Number, RandomDistribution};

use super::*;

#[test]
fn a_bad_file_keeps_the_old_rules_and_a_good_one_binds_new_jobs() {
    let site = Site::start(PLAIN);
    let mut running = site.job();
    site.reload(&format!("{PLAIN}min_row = 9"));
    wait_until(|| site.worker.log().contains("did you mean `min_rows`?"));
    assert_has(&site.worker.log(), &["the old rules stay in force"]);
    assert_eq!(site.run(SUM_OF_AGES).printed(), "360.0\n");
    assert_eq!(total(&mut running, 1), Ok(1560.0));

    site.reload(&format!("audit = 'elsewhere.jsonl'\n{PLAIN}min_rows = 9"));
    assert_has(&site.worker.log(), &["when the worker is restarted"]);
    site.run(SUM_OF_AGES).assert_fails(3, &["at least 9 rows"]);
    let hashes: Vec<_> = site.entries().iter().filter_map(|entry| entry.get("config").cloned()).collect();
    assert!(hashes.len() == 2 && hashes[0] != hashes[1], "{hashes:?}");
}

#[test]
fn tighter_rules_bind_a_running_job_and_other_changes_leave_it_alone() {
    let site = Site::start(PLAIN);
    let other = "[data_sets.other]\nfile = 'visits.csv'\nmin_rows = 100\n";
    for (config, reason) in [
        (format!("{PLAIN}min_rows = 6"), Some("tightened the policy of the data set \"visits\"")),
        (format!("{PLAIN}single_values = false"), Some("tightened")),
        (PLAIN.replace(", 'chol'", ""), Some("tightened")),
        (format!("{PLAIN}allow = ['hub']"), Some("withdrew the data set")),
        (other.into(), Some("withdrew the data set")),
        (format!("allow = []\n{PLAIN}"), Some("withdrew the access")),
        (format!("{PLAIN}min_rows = 2"), None),
        (format!("{PLAIN}{other}"), None),
    ] {
        site.reload(PLAIN);
        let mut job = site.job();
        site.reload(&config);
        match (total(&mut job, 1), reason) {
            (Err(error), Some(reason)) => {
                assert_eq!(error.kind, ErrorKind::Refused);
                assert_has(&error.message, &[reason]);
                assert_has(&site.entries().pop().unwrap()["refused"].to_string(), &["while this job ran"]);
            }
            (outcome, reason) => assert_eq!((outcome, reason), (Ok(1560.0), None), "{config}"),
        }
    }
}

#[test]
fn random_numbers_that_were_open_cannot_meet_a_guarded_data_set_later() {
    let open = format!("{PLAIN}release = 'rows'\n");
    let site = Site::start(&open);
    let (mut job, mut udf) = (Raw::connect(&site.worker.address), Udf::default());
    let generator = Generator::Random { distribution: RandomDistribution::Normal, density: Number(1.0), seed: 1 };
    let random = udf.step(Op::Generate { generator, first_row: 0, shape: Shape::new(8, 1) }, &[]);
    udf.request.keep.push(random);
    job.fetch(&udf, random).unwrap();
    site.reload(&format!("{open}[data_sets.guarded]\nfile = 'visits.csv'"));
    assert_has(&total(&mut job, random).unwrap_err().message, &["its random numbers"]);
}
