//! A cohort whose sites dial out over TLS, and one of which restarts.

use super::*;
use crate::support::cohort::{Keys, MEMBERS};
use crate::support::study::{patients, script};

#[test]
fn a_member_that_is_killed_in_mid_training_comes_back_to_the_same_bits() {
    let (keys, scratch, front) = (Keys::new(), Scratch::new(), Cable::new());
    scratch.write("federation.toml", keys.tls("hub") + &MEMBERS.map(|site| format!("[sites.{site}]\n")).concat());
    for (place, site) in MEMBERS.into_iter().enumerate() {
        scratch.write(&format!("sites/{site}/patients.csv"), patients(1_000 * place, 300 + 70 * place));
        let settings = format!("connect = '{}'\nallow = ['hub']\nrequire_approval = false\n", front.address);
        let table = "data_sets.patients = {file = 'patients.csv', model_updates = true}";
        scratch.write(&format!("sites/{site}/site.toml"), settings + &keys.member(site) + table);
    }
    let start = |site: &str| Worker::spawn(&mut tool(&scratch, &format!("worker --config sites/{site}/site.toml")));
    let mut workers = MEMBERS.map(start);

    // `val` pauses after each epoch, and a filter's rows live on at the sites through all of them.
    let training = script("training")
        .replace("epochs=2, batchsize=500", "epochs=4, batchsize=50, val='score', val_features=old, val_labels=old");
    let script = format!(
        "score = function(Matrix[Double] val_features, List[Unknown] model) return (Double total) {{
           {PAUSE}total = sum(val_features %*% as.matrix(model[1]))
           if (total != 0) print(total + pause)
         }}\n{}",
        training.replace("y = D[, \"died\"]", "y = D[, \"died\"]; old = X[X[, 1] > 88, ]")
    );
    let job = || {
        let job = Running::start(&scratch, &script, "--listen 127.0.0.1:0");
        front.cut();
        front.lead_to(job.await_notice("listening on ").split(' ').next().unwrap());
        job
    };
    let undisturbed = job().finish();
    assert_eq!(undisturbed.printed().lines().count(), 5);

    // The first member draws the group key, so its restart differs from another's.
    let mut job = job();
    for place in [1, 0, 2] {
        job.read_to_pause();
        workers[place].process.kill().unwrap();
        workers[place].process.wait().unwrap();
        workers[place] = start(MEMBERS[place]);
    }
    let ran = job.finish();
    assert_eq!(ran.printed(), undisturbed.stdout);
    assert_eq!(ran.stderr.matches("its values are rebuilt").count(), 3, "{}", ran.stderr);
}
