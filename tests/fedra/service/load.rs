//! Many jobs, at once and one after another.

use fedra_proto::job::State;
use fedra_proto::job_event::Event;
use fedra_proto::jobs_client::JobsClient;
use fedra_proto::upload::Part;
use fedra_proto::{Complete, FollowRequest, JobId, Script, SourceFile, Submission, Upload};
use tonic::transport::Channel;

use super::monitoring::scrape;
use super::{Deployment, Process, SUM, certified, eventually, site};

#[test]
fn of_eight_jobs_at_once_only_the_one_over_the_budget_fails() {
    let hub = Deployment::new("limits.reserved = 0\n[sites.south]");
    let _south = hub.join("south", "memory = '64 MB'", &[]);
    let script = "X = federated('visits'); Y = X %*% matrix(1, 1, $cols); print(sum(cumsum(Y)) / $cols)";
    let widths = [1, 2, 3, 4, 5, 6, 7, 2_000_000];
    let held = widths.map(|cols| hub.hold(script, &format!("--planner federated -nvargs cols={cols}")));
    let [fitting @ .., mut greedy] = held.map(|(client, go_on)| {
        go_on();
        client
    });
    greedy.wait().assert_fails(3, &["south", "memory"]);
    for mut client in fitting {
        assert_eq!(client.wait().printed(), "begun\n350.0\n");
    }
}

async fn submit(jobs: &mut JobsClient<Channel>, text: &str, attended: bool) -> String {
    let files = vec![SourceFile { name: "main.dml".into(), text: text.into() }];
    let script = Some(Script { files, ..Script::default() });
    let parts =
        [Part::Submission(Submission { script, attended, ..Submission::default() }), Part::Complete(Complete {})];
    jobs.submit(tokio_stream::iter(parts.map(|part| Upload { part: Some(part) }))).await.unwrap().into_inner().id
}

/// Runs this many jobs to their end, and then abandons as many, of which some run and most wait.
async fn run_and_abandon(address: &str, count: usize) {
    let mut jobs = JobsClient::connect(format!("http://{address}")).await.unwrap();
    for _ in 0..count {
        let id = submit(&mut jobs, SUM, false).await;
        let mut events = jobs.follow(FollowRequest { id, ..FollowRequest::default() }).await.unwrap().into_inner();
        let mut printed = String::new();
        while let Some(Event::Output(output)) = events.message().await.unwrap().and_then(|it| it.event) {
            printed.extend((!output.is_log).then_some(output.text));
        }
        assert_eq!(printed, "150.0\n");
    }
    let (endless, mut abandoned) = ("X = federated('visits'); i = 0; while (sum(X + i) > 0) { i = i + 1 }", Vec::new());
    for _ in 0..count {
        abandoned.push(submit(&mut jobs, endless, true).await);
    }
    for id in abandoned {
        let state = loop {
            match jobs.get(JobId { id: id.clone() }).await.unwrap().get_ref().state() {
                State::Queued | State::Running => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
                ended => break ended,
            }
        };
        assert_eq!(state, State::Cancelled);
    }
}

/// Open files, and resident memory in MB.
fn footprint(daemon: &Process) -> (usize, usize) {
    let folder = format!("/proc/{}", daemon.child.id());
    let status = std::fs::read_to_string(format!("{folder}/status")).unwrap();
    let kilobytes: usize = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    (std::fs::read_dir(format!("{folder}/fd")).unwrap().count(), kilobytes / 1000)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn two_hundred_jobs_leave_nothing_behind_though_half_are_abandoned() {
    let (folder, metrics) = (certified(), "metrics = '127.0.0.1:0'");
    let south = site(&folder, "south", &format!("listen = '127.0.0.1:0'\n{metrics}"), &["--insecure"]);
    let sites = format!("[sites.south]\naddress = '{}'", south.address_after("listening on "));
    let settings = format!("{metrics}\n[limits]\nrunning = 4\nabandon_seconds = 1\n{sites}");
    let hub = Deployment::in_folder(folder, &settings, &["--insecure"]);
    let (runtime, daemons) = (tokio::runtime::Runtime::new().unwrap(), [&hub.hub, &south]);
    let settled_after = |count| {
        let jobs = async { tokio::time::timeout(super::TIMEOUT, run_and_abandon(&hub.address, count)).await };
        runtime.block_on(jobs).unwrap();
        daemons.map(|daemon| {
            eventually(|| scrape(daemon).contains("fedra_jobs_running 0\n").then_some(()), || scrape(daemon));
            footprint(daemon)
        })
    };
    let before = settled_after(10);
    settled_after(90);
    for (daemon, (files, megabytes)) in daemons.into_iter().zip(before) {
        let is_flat = |now: &(usize, usize)| now.0 <= files && now.1 <= megabytes + 48;
        eventually(|| Some(footprint(daemon)).filter(is_flat), || format!("{:?} after {before:?}", footprint(daemon)));
        println!("{:?} after {:?}", footprint(daemon), (files, megabytes));
    }
}
