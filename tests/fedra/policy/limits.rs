//! A job past a limit fails alone.

use fedra_common::op::Unary;
use fedra_common::{Dense, ErrorKind, Shape};
use fedra_proto::to_site::Message;

use super::*;

#[test]
fn each_limit_refuses_one_request_and_names_its_key() {
    let site = Site::start(&format!("memory = '20 MB'\n[limits]\nsteps = 10\nvalues = 20\nrequest = '1 MB'\n{PLAIN}"));
    let (mut bystander, mut job) = (site.job(), site.job());
    let operands = |count, rows| Request {
        operands: (0..count).map(|id| (100 + id, Dense::filled(Shape::new(rows, 1), 1.0).unwrap().into())).collect(),
        ..Request::default()
    };
    let steps = (100..111).map(|id| Step { id, op: Op::Map(Unary::Abs), inputs: vec![1] }).collect();
    for (request, key) in [
        (Request { steps, ..Request::default() }, "`limits.steps`"),
        (operands(20, 1), "`limits.values`"),
        (operands(2, 70_000), "`limits.request`"),
    ] {
        let error = job.ask(request).unwrap_err();
        assert!(error.kind == ErrorKind::TooLarge && error.help.is_some(), "{error:?}");
        assert_has(&error.message, &[key]);
        assert_has(&site.entries().pop().unwrap()["refused"].to_string(), &[key]);
    }
    job.ask(operands(1, 70_000)).unwrap();

    let wide = "X = federated('visits')\nZ = X %*% matrix(1, rows=2, cols=4000)\nprint(sum((t(Z) %*% Z)^2))";
    let flags = ["--federation", "federation.toml", "--insecure", "--planner", "federated"];
    site.scratch
        .run(wide, &flags)
        .assert_fails(3, &["site north refuses", "20.0 MB budget", "more `memory`", "script.dml:3:"]);
    assert_eq!([total(&mut job, 1), total(&mut bystander, 1)], [Ok(1560.0), Ok(1560.0)]);
}

#[test]
fn jobs_are_counted_and_cannot_see_each_others_values() {
    let site = Site::start(&format!("[limits]\njobs = 2\n{PLAIN}"));
    let (mut first, mut second) = (site.job(), Raw::connect(&site.worker.address));
    assert_has(&total(&mut second, 1).unwrap_err().message, &["there is no value 1"]);
    second.ask(Request { free: vec![1], ..Request::default() }).unwrap();
    site.run(SUM_OF_AGES).assert_fails(3, &["site north refuses", "`limits.jobs`", "try again later"]);
    assert_eq!(total(&mut first, 1), Ok(1560.0));

    second.send(Message::Close(fedra_proto::Close {}));
    wait_until(|| site.run(SUM_OF_AGES).status == Some(0));
}
