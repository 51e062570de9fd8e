//! A site whose reply has a value of the wrong kind or shape ends the job with an error that names it.

use std::pin::Pin;

use fedra_proto::partial::Kind;
use fedra_proto::site_client::SiteClient;
use fedra_proto::site_server::{Site, SiteServer};
use fedra_proto::{DistinctValues, FromSite, Partial, Reply, ToSite, Value, from_site};
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use super::{configured, people};
use crate::support::{Ran, Scratch};

/// Stands in front of a worker, and changes the head of each reply.
struct FaultySite {
    worker: String,
    change: fn(&mut Reply),
}

#[tonic::async_trait]
impl Site for FaultySite {
    type SessionStream = Pin<Box<dyn Stream<Item = Result<FromSite, Status>> + Send>>;

    async fn session(&self, request: Request<Streaming<ToSite>>) -> Result<Response<Self::SessionStream>, Status> {
        let mut worker = SiteClient::connect(format!("http://{}", self.worker)).await.unwrap();
        let replies = worker.session(request.into_inner().map_while(Result::ok)).await?.into_inner();
        let change = self.change;
        Ok(Response::new(Box::pin(replies.map(move |mut next| {
            if let Ok(FromSite { message: Some(from_site::Message::Reply(reply)) }) = &mut next {
                change(reply);
            }
            next
        }))))
    }
}

fn run_with(expression: &str, change: fn(&mut Reply)) -> Ran {
    let scratch = Scratch::new();
    let worker = configured(&scratch, "a", &people(1..=60), "");
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let _context = runtime.enter();
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    scratch.write("federation.toml", format!("[sites.a]\naddress = '{}'\n", incoming.local_addr().unwrap()));
    let site = SiteServer::new(FaultySite { worker: worker.address.clone(), change });
    runtime.spawn(fedra_proto::server().add_service(site).serve_with_incoming(incoming));
    scratch.run(&format!("X = federated('x')\nprint({expression})"), &["--federation", "federation.toml", "--insecure"])
}

#[test]
fn a_value_of_the_wrong_kind_or_shape_is_an_error_that_names_its_site() {
    assert_eq!(run_with("sum(X[, 4])", |_| {}).printed(), "120.0\n");
    let assert_breach = |expression, change, reason| run_with(expression, change).assert_fails(4, &["site a", reason]);

    assert_breach(
        "sum(X[, 4])",
        |reply| reply.partials.iter_mut().for_each(|partial| partial.set_kind(Kind::Max)),
        "the partial result of a sum was expected, and this is that of a maximum",
    );
    assert_breach(
        "sum(X[, 4])",
        |reply| {
            for cells in reply.partials.iter_mut().flat_map(|partial| &mut partial.cells) {
                (cells.rows, cells.cols) = (cells.cols, cells.rows);
            }
        },
        "a partial result is 1 x 2 where 2 x 1 was expected",
    );
    assert_breach(
        "sum(X[, 4])",
        |reply| reply.values.extend(reply.partials.drain(..).flat_map(|partial| partial.cells)),
        "a partial result was expected, and this is a matrix",
    );
    assert_breach(
        "countDistinct(X[, 4])",
        |reply| {
            for DistinctValues { id, count } in reply.distinct_values.drain(..) {
                let cells = Some(Value { id, rows: 2, cols: count, stored: None });
                reply.partials.push(Partial { kind: Kind::Sum.into(), cells });
            }
        },
        "the partial result of distinct values was expected, and this is that of a sum",
    );
}
