//! Malformed requests, broken streams, and jobs side by side.

use std::time::Duration;

use fedra_common::protocol::udf::Request;
use fedra_common::{Error, ErrorKind};
use fedra_proto::op::Op as Wire;
use fedra_proto::to_site::Message;
use fedra_proto::{self as proto, Hello, Plain, Size, Value, Welcome};
use tonic::Code;

use super::{SUM, matrix, people};
use crate::support::{Raw, Scratch, Udf, Worker};

fn site() -> (Scratch, Worker) {
    let scratch = Scratch::new();
    scratch.write("data/people.csv", people(1..=60));
    let worker = Worker::start(&scratch.path("data"), &["--memory", "64MB"]);
    (scratch, worker)
}

#[track_caller]
fn assert_serves(raw: &mut Raw) {
    let mut udf = Udf::default();
    let ones = udf.operand(matrix(3, 2, |_, _| 1.0));
    let sum = udf.step(SUM, &[ones]);
    udf.request.free = vec![ones, sum];
    assert_eq!(raw.fetch(&udf, sum).unwrap().get(0, 0), 6.0);
}

/// Steps on the 1 x 1 operand 1, of which the last is fetched.
fn steps(steps: Vec<(u64, Wire, Vec<u64>)>) -> proto::Request {
    let fetch = steps.last().map(|(id, ..)| *id).into_iter().collect();
    let steps =
        steps.into_iter().map(|(id, op, inputs)| proto::Step { id, op: Some(proto::Op { op: Some(op) }), inputs });
    proto::Request { steps: steps.collect(), fetch, ..operand(1, 1, None, vec![0; 8]) }
}

fn step(op: Wire, inputs: &[u64]) -> proto::Request {
    steps(vec![(2, op, inputs.to_vec())])
}

fn operand(rows: u64, cols: u64, stored: Option<u64>, payload: Vec<u8>) -> proto::Request {
    let operands = vec![Value { id: 1, rows, cols, stored }];
    proto::Request { number: 1, operands, payload: payload.into(), ..proto::Request::default() }
}

/// One row of three columns, with two stored cells.
fn sparse(count: u32, columns: [u32; 2], value: f64) -> proto::Request {
    let positions = [count, columns[0], columns[1]].into_iter().flat_map(u32::to_le_bytes);
    operand(1, 3, Some(2), positions.chain([value; 2].into_iter().flat_map(f64::to_le_bytes)).collect())
}

fn fill(rows: u64, cols: u64) -> Wire {
    let generator = Some(proto::generate::Generator::Fill(1.0));
    Wire::Generate(proto::Generate { generator, first_row: 0, size: Some(Size { rows, cols }) })
}

#[test]
fn a_malformed_request_gives_one_error_and_the_session_goes_on() {
    let (_scratch, worker) = site();
    let abs = || Wire::Map("abs".into());
    let sum = |over| Wire::Reduce(proto::Reduce { reduction: 0, over });
    for (cause, request) in [
        ("no value 7", step(abs(), &[7])),
        ("no value 7", proto::Request { fetch: vec![7], ..step(abs(), &[1]) }),
        ("no value 7", proto::Request { keep: vec![7], ..step(abs(), &[1]) }),
        ("no value 2", step(abs(), &[2])),
        ("no value 3", steps(vec![(2, abs(), vec![3]), (3, abs(), vec![2])])),
        ("defined twice", steps(vec![(1, abs(), vec![1])])),
        ("defined twice", steps(vec![(2, abs(), vec![1]), (2, abs(), vec![1])])),
        ("cannot be an input", steps(vec![(2, sum(2), vec![1]), (3, abs(), vec![2])])),
        ("cannot be kept", proto::Request { keep: vec![2], ..step(sum(2), &[1]) }),
        ("takes 2 inputs", step(Wire::Product(Plain {}), &[1])),
        ("no cell function", step(Wire::Map("system".into()), &[1])),
        ("not a known Over", step(sum(9), &[1])),
        ("`op` is missing", proto::Request { steps: vec![proto::Step::default()], ..step(abs(), &[1]) }),
        ("`source` is missing", proto::Request { opens: vec![proto::Open::default()], ..step(abs(), &[1]) }),
        ("not within", step(Wire::Slice(proto::Slice { axis: 0, start: u64::MAX, end: 1 }), &[1])),
        ("does not fit", step(Wire::Assign(proto::Cell { row: u64::MAX, col: u64::MAX }), &[1, 1])),
        ("too large", step(Wire::Reshape(Size { rows: 1 << 32, cols: 1 << 32 }), &[1])),
        ("too large", step(Wire::OneHot(u64::MAX), &[1, 1])),
        ("too large", operand(u64::MAX, 0, None, Vec::new())),
        ("too large", steps(vec![(2, fill(u32::MAX.into(), 1), vec![]), (3, Wire::Bind(0), vec![2, 2])])),
        ("memory", step(fill(1 << 31, 1 << 31), &[])),
        ("memory", step(fill(1 << 20, 100), &[])),
        ("steps", steps((2..70_000).map(|id| (id, abs(), vec![1])).collect())),
        ("sparse", sparse(2, [0, 3], 1.0)),
        ("sparse", sparse(2, [1, 1], 1.0)),
        ("sparse", sparse(2, [2, 0], 1.0)),
        ("sparse", sparse(u32::MAX, [0, 1], 1.0)),
        ("sparse", sparse(2, [0, 1], 0.0)),
    ] {
        let mut raw = Raw::connect(&worker.address);
        raw.send(Message::Request(request));
        let errors: Vec<Error> = match raw.reply().expect(cause) {
            Ok(reply) => reply.faults.into_iter().map(|(_, error)| error).collect(),
            Err(error) => vec![error],
        };
        let [error] = &errors[..] else { panic!("{cause}: {errors:?}") };
        assert!(error.message.contains(cause), "{cause}: {error:?}");
        assert!(matches!(error.kind, ErrorKind::Invalid | ErrorKind::TooLarge), "{error:?}");
        raw.number = 1;
        assert_serves(&mut raw);
        raw.close();
    }
    assert!(!worker.log().contains("panicked"), "{}", worker.log());
}

#[test]
fn a_stream_that_is_out_of_step_ends_and_the_next_job_is_served() {
    let (_scratch, worker) = site();
    let short = || Message::Request(operand(2, 2, None, vec![0; 8]));
    let numbered = |number| Message::Request(proto::Request { number, ..proto::Request::default() });
    let chunk = |bytes| Message::Chunk(vec![0; bytes].into());
    for (cause, messages) in [
        ("out of turn", vec![Message::Hello(Raw::hello())]),
        ("out of turn", vec![chunk(8)]),
        ("out of turn", vec![short(), numbered(2)]),
        ("longer than its matrices", vec![short(), chunk(25)]),
        ("longer than its matrices", vec![Message::Request(operand(1, 1, None, vec![0; 9]))]),
        ("larger than any stream", vec![Message::Request(operand(1 << 40, 1 << 40, None, Vec::new()))]),
        ("number 2 follows 0", vec![numbered(2)]),
        ("number 0 follows 0", vec![numbered(0)]),
        ("too large", vec![short(), chunk(proto::MAX_MESSAGE_BYTES + 1)]),
    ] {
        let mut raw = Raw::connect(&worker.address);
        for message in messages {
            raw.send(message);
        }
        let status = raw.receive().expect_err(cause);
        assert!(status.code() == Code::InvalidArgument && status.message().contains(cause), "{cause}: {status:?}");
    }

    let mut rude = Raw::dial(&worker.address);
    rude.send(numbered(1));
    assert!(rude.receive().unwrap_err().message().contains("must start with Hello"));
    let newer = Raw::dial(&worker.address).greet(Hello { protocol_version: 99, ..Raw::hello() });
    assert!(newer.unwrap_err().message().contains("protocol version"));

    // A payload that never comes holds up no one else.
    let stalled = Raw::connect(&worker.address);
    stalled.send(short());
    assert_serves(&mut Raw::connect(&worker.address));
    assert!(!worker.log().contains("panicked"), "{}", worker.log());
}

/// A session in which value 1 is this number.
fn holding(worker: &Worker, number: f64) -> (Raw, Welcome) {
    let (mut raw, mut udf) = (Raw::dial(&worker.address), Udf::default());
    let welcome = raw.greet(Raw::hello()).unwrap();
    let id = udf.operand(matrix(1, 1, |_, _| number));
    assert_eq!((id, raw.fetch(&udf, id).unwrap().get(0, 0)), (1, number));
    (raw, welcome)
}

fn resume(worker: &Worker, session: &str) -> Result<Raw, Code> {
    let mut raw = Raw::dial(&worker.address);
    raw.greet(Hello { session: session.into(), ..Raw::hello() }).map(|_| raw).map_err(|status| status.code())
}

fn held(raw: &mut Raw) -> Result<f64, String> {
    raw.fetch(&Udf::default(), 1).map(|value| value.get(0, 0)).map_err(|error| error.message)
}

#[test]
fn a_session_outlives_its_stream_until_it_is_closed() {
    let (_scratch, worker) = site();
    let (broken, welcome) = holding(&worker, 7.0);
    drop(broken);
    let mut second = resume(&worker, &welcome.session).unwrap();
    assert_eq!(second.number, 1);

    // The last request, sent again, is answered again and not applied again.
    second.number = 0;
    let repeated = second.ask(Request { free: vec![1], ..Request::default() }).unwrap();
    assert_eq!(crate::support::numbers(&repeated.values[0].1).get(0, 0), 7.0);
    assert_eq!(held(&mut second), Ok(7.0));

    let mut third = resume(&worker, &welcome.session).unwrap();
    assert!(!matches!(second.receive(), Ok(Some(_))), "the stream that was taken over ends");
    assert_eq!(held(&mut third), Ok(7.0));
    third.close();
    assert_eq!(resume(&worker, &welcome.session).err(), Some(Code::NotFound));
}

#[test]
fn a_session_ends_when_its_lease_runs_out() {
    let (_scratch, worker) = site();
    let ((mut idle, _), (broken, welcome)) = (holding(&worker, 1.0), holding(&worker, 2.0));
    drop(broken);
    // Asking renews the lease, so each try waits for a whole one.
    let has_ended = |margin| {
        std::thread::sleep(Duration::from_millis(welcome.lease_millis) + Duration::from_secs(margin));
        resume(&worker, &welcome.session).err() == Some(Code::NotFound)
    };
    assert!([1, 10, 60].into_iter().any(has_ended));
    assert_eq!(held(&mut idle), Ok(1.0), "an open stream needs no renewing");
}

#[test]
fn jobs_cannot_see_each_others_values() {
    let (_scratch, worker) = site();
    let ((mut first, one), (mut second, other)) = (holding(&worker, 1.0), holding(&worker, 2.0));
    assert_ne!(one.session, other.session);
    // It gives the same job and analyst as they did.
    let mut third = Raw::connect(&worker.address);
    assert!(held(&mut third).unwrap_err().contains("no value 1"));
    third.ask(Request { free: vec![1], ..Request::default() }).unwrap();
    assert_eq!([held(&mut first), held(&mut second)], [Ok(1.0), Ok(2.0)]);
    assert_eq!(resume(&worker, &"0".repeat(one.session.len())).err(), Some(Code::NotFound));
}
