//! The client library, and the typed views that it gets from a real daemon.

use std::path::Path;

use fedra_common::ErrorKind;
use fedra_proto::jobs_client::JobsClient;
use fedra_proto::upload::Part;
use fedra_proto::{Complete, Script, SourceFile, Upload};
use fedra_service::client::{Client, JobOptions, Settings, Submission, Until};
use fedra_service::view::{JobState, JobView, Location, Wait};
use serde_json::json;

use super::{Deployment, ENDLESS, SUM, certified};
use crate::support::repository;

async fn connect(hub: &Deployment) -> Client {
    let settings = Settings::load(Some(hub.folder.path("ada/fedra.toml")), None, false).unwrap();
    Client::connect(settings, |warning| panic!("{warning}")).await.unwrap()
}

async fn submit(hub: &Deployment, client: &mut Client, script: &str) -> JobView {
    let file = hub.folder.write("work/script.dml", script);
    client.submit(&Submission::new(&file, JobOptions::default()).unwrap()).await.unwrap()
}

/// The job once it has ended, and what its script printed.
async fn follow(client: &mut Client, id: &str) -> (JobView, String) {
    let mut printed = String::new();
    let followed = client.follow(id, Until::JobEnds, |output| {
        if !output.is_log {
            printed += &output.text;
        }
        Ok(())
    });
    (followed.await.unwrap(), printed)
}

fn place(Location { file, line, column }: &Location) -> (&str, u64, u64) {
    (Path::new(file).file_name().unwrap().to_str().unwrap(), *line, *column)
}

#[tokio::test]
async fn a_failure_has_its_place_and_its_calls_and_outlasts_a_restart() {
    let mut hub = Deployment::new("");
    let mut client = connect(&hub).await;
    let script = "check = function(double x) {\n  stop('too large: ' + x)\n}\nprint('begun')\n  check(7.5)\n";
    let id = submit(&hub, &mut client, script).await.id;
    let (job, printed) = follow(&mut client, &id).await;
    assert_eq!((job.state, job.exit_status, &printed[..]), (JobState::Failed, Some(1), "begun\n"));

    let failure = job.failure.clone().unwrap();
    let [diagnostic] = &failure.diagnostics[..] else { panic!("{failure:?}") };
    let [note] = &diagnostic.notes[..] else { panic!("{failure:?}") };
    assert_eq!(failure.kind, ErrorKind::Invalid);
    assert!(diagnostic.message.ends_with("too large: 7.5"), "{failure:?}");
    assert_eq!(place(diagnostic.location.as_ref().unwrap()), ("script.dml", 2, 3));
    assert_eq!((&note.message[..], place(&note.location)), ("called from here", ("script.dml", 5, 3)));

    let local = hub.ada(&format!("run {}", hub.folder.path("work/script.dml").display()));
    assert_eq!(format!("{}\n", job.error.as_ref().unwrap()), local.stderr);
    let serialised = serde_json::to_value(&job).unwrap();
    assert_eq!((&serialised["state"], &serialised["failure"]["kind"]), (&json!("failed"), &json!("invalid")));

    hub.restart();
    let mut client = connect(&hub).await;
    assert_eq!(follow(&mut client, &id).await.0.failure, Some(failure));
    client.delete(&id).await.unwrap();
    assert!(client.list().await.unwrap().is_empty());
}

/// The fixture has one job of Ada's, which stopped at its second line.
#[tokio::test]
async fn a_stored_failure_of_version_1_opens() {
    let (folder, fixture) = (certified(), repository().join("service/fixtures/state.v1-failure/jobs.sqlite"));
    folder.write("hub/state/jobs.sqlite", std::fs::read(fixture).unwrap());
    let hub = Deployment::in_folder(folder, "[limits]\nkeep_days = 1000000", &[]);
    let (job, printed) = follow(&mut connect(&hub).await, "67d466a2fceb7868").await;
    let failure = job.failure.unwrap();
    let [diagnostic] = &failure.diagnostics[..] else { panic!("{failure:?}") };
    assert_eq!((&printed[..], failure.kind, &diagnostic.message[..]), ("begun\n", ErrorKind::Invalid, "too large"));
    assert_eq!(place(diagnostic.location.as_ref().unwrap()), ("script.dml", 2, 3));
}

#[tokio::test]
async fn a_done_job_has_statistics_and_results_and_a_refused_one_has_help() {
    let hub = Deployment::new("[sites.south]");
    let _south = hub.join("south", "", &[]);
    let mut client = connect(&hub).await;

    let id = submit(&hub, &mut client, &format!("{SUM}; write(7, 'seven')")).await.id;
    let (job, printed) = follow(&mut client, &id).await;
    assert_eq!((job.state, job.failure, &printed[..]), (JobState::Done, None, "150.0\n"));
    let stats = job.stats.unwrap();
    assert_eq!((stats.rounds, &stats.sites[0].name[..]), (1, "south"));
    let folder = hub.folder.path("work");
    assert_eq!(client.fetch(&id, &folder, None).await.unwrap(), [folder.join("seven"), folder.join("seven.mtd")]);

    let id = submit(&hub, &mut client, "X = federated('visits')\nprint(toString(X))").await.id;
    let job = follow(&mut client, &id).await.0;
    let failure = job.failure.unwrap();
    assert_eq!((job.exit_status, failure.kind), (Some(3), ErrorKind::Refused));
    assert_eq!(failure.diagnostics[0].location.as_ref().unwrap().line, 2);
    assert!(job.error.unwrap().contains(failure.diagnostics[0].help.as_ref().unwrap()));
}

#[tokio::test]
async fn a_queued_job_has_what_it_waits_for_and_a_stopped_one_has_its_reason() {
    let mut hub = Deployment::new("[limits]\nrunning = 1");
    let mut client = connect(&hub).await;
    let running = submit(&hub, &mut client, ENDLESS).await;
    let queued = submit(&hub, &mut client, ENDLESS).await;
    assert_eq!(queued.wait, Some(Wait::Slot { slots: 1, taken: 1, taken_by_analyst: 1, own_jobs_ahead: 0 }));
    assert_eq!(Vec::from_iter(client.list().await.unwrap().iter().map(|job| job.wait)), [None, queued.wait]);

    let cancelled = client.cancel(&queued.id).await.unwrap();
    assert_eq!((cancelled.state, cancelled.wait), (JobState::Cancelled, None));
    let reason = &cancelled.failure.unwrap().diagnostics[0];
    assert_eq!((&reason.message[..], &reason.location), ("the job was cancelled", &None));

    hub.await_state(&running.id, "running");
    hub.restart();
    let interrupted = follow(&mut connect(&hub).await, &running.id).await.0;
    assert_eq!((interrupted.state, interrupted.failure.unwrap().kind), (JobState::Interrupted, ErrorKind::Unavailable));
}

/// Only a client that does not load the script itself can submit one that does not parse.
#[tokio::test]
async fn a_stock_client_gets_each_syntax_error_as_a_diagnostic() {
    let hub = Deployment::in_folder(certified(), "", &["--insecure"]);
    let mut jobs = JobsClient::connect(format!("http://{}", hub.address)).await.unwrap();
    let file = SourceFile { name: "a.dml".into(), text: "x = 1 +* 2\ny = 1\nz = 3 +* 4\n".into() };
    let script = Some(Script { files: vec![file], ..Script::default() });
    let parts =
        [Part::Submission(fedra_proto::Submission { script, ..Default::default() }), Part::Complete(Complete {})];
    let id =
        jobs.submit(tokio_stream::iter(parts.map(|part| Upload { part: Some(part) }))).await.unwrap().into_inner().id;

    let request = fedra_proto::FollowRequest { id, ..Default::default() };
    let event = jobs.follow(request).await.unwrap().into_inner().message().await.unwrap().unwrap().event;
    let Some(fedra_proto::job_event::Event::Job(job)) = event else { panic!("{event:?}") };
    let places = job.failure.unwrap().diagnostics.into_iter().map(|it| it.location.map(|at| (at.file, at.line)));
    assert_eq!(Vec::from_iter(places), [Some(("a.dml".into(), 1)), Some(("a.dml".into(), 3))]);
    assert_eq!(job.error.matches("error: ").count(), 2);
}
