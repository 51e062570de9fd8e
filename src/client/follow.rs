//! Shows a job's output, each piece once however often the connection breaks.

use fedra_common::Result;
use fedra_proto::job_event::Event;
use fedra_proto::{FollowRequest, Job};
use tonic::Status;

use super::connection::Coordinator;
use super::report::Report;

/// Gives the job once it has ended or, with `so_far`, as it is now.
pub async fn follow(coordinator: &mut Coordinator, id: &str, so_far: bool, report: Report) -> Result<Job> {
    let mut after = 0;
    let followed = coordinator.call(async |mut jobs| {
        let mut events = jobs.follow(FollowRequest { id: id.into(), after, so_far }).await?.into_inner();
        while let Some(event) = events.message().await? {
            match event.event {
                Some(Event::Output(output)) => {
                    after = output.number;
                    if let Err(error) = report.output(&output) {
                        return Ok(Err(error));
                    }
                }
                Some(Event::Job(job)) if so_far || job.ended.is_some() => return Ok(Ok(job)),
                _ => {}
            }
        }
        Err(Status::unknown("the output broke off"))
    });
    followed.await?
}
