//! What goes past a limit costs that job alone.

use super::{Deployment, ENDLESS};
use crate::support::Ran;

#[test]
fn each_limit_on_size_is_named() {
    let hub = Deployment::new(
        "memory = '50 MB'\n[limits]\nupload = '100 kB'\noutput = '10 kB'\nresults = '50 kB'\nstored = '200 kB'",
    );
    hub.folder.write("work/big.csv", "1\n".repeat(3_000_000));
    hub.submit("print(1)", "--input big.csv").assert_fails(3, &["100.0 kB", "limits.upload"]);

    let chatty = hub.submit("while (TRUE) print('again')", "");
    chatty.assert_fails(1, &["limits.output"]);
    assert!((9_000..=10_000).contains(&chatty.stdout.len()));
    hub.submit("print(sum(cumsum(rand(rows=1e8, cols=1))))", "").assert_fails(1, &["memory"]);

    // A file that is written again counts once.
    let script = "for (i in 1:5) write(matrix(1, 5000, 1), 'a.csv'); write(matrix(1, 5000, 1), 'b.csv'); \
                  write(matrix(1, 5000, 1), 'c.csv')";
    hub.submit(script, "").assert_fails(1, &["c.csv", "limits.results"]);
    assert_eq!(["a", "b", "c"].map(|name| hub.folder.path(&format!("work/{name}.csv")).exists()), [true, true, false]);

    let mut ids = Vec::new();
    let refused = loop {
        let ran = hub.submit("print(1)", "--detach");
        match ran.status {
            Some(0) if ids.len() < 20 => ids.push(ran.stdout.trim().to_owned()),
            _ => break ran,
        }
    };
    refused.assert_fails(3, &["limits.stored", "fedra delete"]);
    assert_eq!(Ran::of(&mut hub.command("bob", "submit script.dml")).printed(), "1\n");
    hub.await_state(&ids[0], "done");
    hub.ada(&format!("delete {}", ids[0])).printed();
    assert_eq!(hub.submit("print(2)", "").printed(), "2\n");
}

#[test]
fn jobs_wait_their_turn_in_a_queue_of_bounded_length() {
    let hub = Deployment::new("[limits]\nrunning = 1\nqueued = 2");
    let first = hub.detach(ENDLESS);
    hub.await_state(&first, "running");
    let [second, third] = ["print(2)", "print(3)"].map(|script| hub.detach(script));
    hub.submit("print(4)", "").assert_fails(3, &["limits.queued"]);
    assert_eq!(hub.job(&third)["state"], "queued");
    hub.ada(&format!("fetch {first}")).assert_fails(2, &["has not ended"]);
    hub.ada(&format!("delete {first}")).assert_fails(2, &["has not ended"]);

    for id in [&second, &first] {
        assert_eq!(hub.ada(&format!("cancel {id}")).printed(), format!("job {id}: cancelled\n"));
    }
    assert!(hub.job(&second)["started"].is_null());
    assert_eq!(hub.ada(&format!("logs {third} --follow")).printed(), "3\n");
}

#[test]
fn a_job_that_runs_too_long_is_stopped() {
    Deployment::new("[limits]\nrun_seconds = 1").submit(ENDLESS, "").assert_fails(1, &["limits.run_seconds"]);
}
