//! Trainings as a peer can send them.

use std::collections::HashMap;
use std::sync::Arc;

use fedra_common::op::{Batching, Binary, Body, Instruction, Number, Op, Precision, Stage, Training};
use fedra_common::protocol::udf::{Request, Step};
use fedra_common::protocol::wire;
use fedra_common::{ErrorKind, Result, Shape};
use fedra_proto::{op, to_site};

use super::{COLUMN_SUMS, SUM, configured, matrix, people};
use crate::support::{Raw, Scratch, Udf, Worker};

/// A training whose model becomes the last step's value. Values 0 and 1 are the batch, 2 the model, and the constants
/// come next.
pub fn carrying_last(batches: usize, inputs: Vec<Shape>, steps: Vec<Instruction>) -> Result<Training> {
    let last = inputs.len() + steps.len() - 1;
    let stages = vec![Stage { batches, body: Arc::new(Body::new(inputs, steps, vec![last])?) }];
    Ok(Training { batching: from_row(0), stages, reported: 1, seed: 0, precision: Precision::Double })
}

pub fn from_row(first_row: usize) -> Batching {
    Batching::InOrder { first_row, weight: Number(1.0) }
}

fn step(op: Op, inputs: &[usize]) -> Instruction {
    Instruction { op, inputs: inputs.to_vec() }
}

/// Adds up the columns of `people`, batch by batch.
fn summing(batches: usize, rows: usize) -> Training {
    let inputs = vec![Shape::new(rows, 5), Shape::new(rows, 5), Shape::new(1, 5)];
    carrying_last(batches, inputs, vec![step(COLUMN_SUMS, &[0]), step(Op::Zip(Binary::Add), &[2, 3])]).unwrap()
}

fn asking(training: Training) -> (Udf, u64) {
    let (mut udf, model) = (Udf::default(), training.stages.first().map(|stage| stage.body.shapes()[2]));
    let Shape { rows, cols } = model.unwrap_or(Shape::SCALAR);
    let (x, model) = (udf.open("x"), udf.operand(matrix(rows, cols, |_, _| 0.0)));
    let id = udf.step(Op::Train(training.into()), &[x, x, model]);
    (udf, id)
}

#[test]
fn the_site_itself_checks_each_training() {
    let scratch = Scratch::new();
    let willing = configured(&scratch, "willing", &people(1..=40), "model_updates = true");
    let unwilling = configured(&scratch, "unwilling", &people(1..=40), "");
    let ask = |address: &str, training| {
        let (udf, id) = asking(training);
        Raw::connect(address).fetch(&udf, id)
    };
    assert_eq!(ask(&willing.address, Training { batching: from_row(10), ..summing(2, 5) }).unwrap().get(0, 0), 155.0);
    assert!(ask(&unwilling.address, summing(2, 5)).unwrap_err().message.contains("`model_updates`"));

    let mut short_end = summing(1, 39);
    short_end.stages.extend(summing(1, 1).stages);
    let batch = Shape::new(5, 5);
    // The model starts as zeros, which could be lined up with rows, but might be anything by the second batch.
    let weighted = vec![step(Op::Zip(Binary::Multiply), &[0, 2]), step(SUM, &[3]), step(Op::Zip(Binary::Add), &[2, 4])];
    let flattened = vec![step(Op::Reshape(Shape::new(1, 25)), &[0]), step(COLUMN_SUMS, &[3])];
    for (training, reason) in [
        (Ok(summing(10, 4)), "`min_rows`"),
        (Ok(short_end), "`min_rows`"),
        (carrying_last(1, vec![batch; 3], vec![step(Op::Transpose, &[0])]), "for each row of a batch"),
        (carrying_last(2, vec![batch, batch, Shape::new(5, 1)], weighted), "lined up with its rows"),
        (carrying_last(1, vec![batch, batch, Shape::new(1, 25)], flattened), "`reshape` could single out"),
    ] {
        let error = ask(&willing.address, training.unwrap()).unwrap_err();
        assert!(error.kind == ErrorKind::Refused && error.message.contains(reason), "{reason}: {error}");
    }

    let damages: [fn(&mut fedra_proto::Train); 12] = [
        |it| it.first_row = u64::MAX,
        |it| it.reported = 2,
        |it| it.shuffled_passes = Some(1.0),
        |it| (it.shuffled_passes, it.stages[0].batches) = (Some(f64::NAN), 0),
        |it| (it.shuffled_passes, it.stages[0].batches) = (Some(1e300), 0),
        |it| it.stages.clear(),
        |it| it.stages[0].batches = u64::MAX,
        |it| it.stages[0].inputs[..2].iter_mut().for_each(|size| size.rows = 0),
        |it| it.stages[0].inputs.truncate(1),
        |it| it.stages[0].next[0] = 99,
        |it| it.stages[0].steps[0].inputs[0] = 4,
        |it| it.stages[0].steps[0].op = Some(fedra_proto::Op { op: Some(op::Op::Train(it.clone())) }),
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        let (mut raw, (udf, id)) = (Raw::connect(&willing.address), asking(summing(2, 5)));
        let mut messages = wire::send_request(1, Request { fetch: vec![id], ..udf.request }).unwrap();
        let Some(to_site::Message::Request(mut request)) = messages.next().unwrap().message else { panic!() };
        let Some(op::Op::Train(train)) = &mut request.steps[0].op.as_mut().unwrap().op else { panic!() };
        damage(train);
        raw.send(to_site::Message::Request(request));
        assert_eq!(raw.reply().unwrap().unwrap_err().kind, ErrorKind::Invalid, "damage {number}");
    }
}

#[test]
fn a_site_shuffles_by_a_secret_of_its_own() {
    let scratch = Scratch::new();
    let first_batch = |site: &str| {
        let worker = configured(&scratch, site, &people(1..=400), "model_updates = true");
        let (udf, id) = asking(Training { batching: Batching::Shuffled { passes: Number(0.01) }, ..summing(0, 10) });
        Raw::connect(&worker.address).fetch(&udf, id).unwrap().stored().to_vec()
    };
    assert!(["b", "c"].map(first_batch) != [(); 2].map(|()| first_batch("a")));
}

#[test]
fn the_audit_log_names_a_model_update() {
    let scratch = Scratch::new();
    let log = scratch.path("audit.jsonl");
    scratch.write("site/x.csv", people(1..=40));
    let worker = Worker::start(&scratch.path("site"), &["--audit", log.to_str().unwrap()]);
    let (udf, id) = asking(summing(4, 10));
    Raw::connect(&worker.address).fetch(&udf, id).unwrap();
    assert_eq!(std::fs::read_to_string(log).unwrap().matches(r#""kind":"model update""#).count(), 1);
}

/// Turns a graph on the data set inside out: for each step that only moves, masks or adds up cells, a training of
/// one batch whose model becomes that step's value. A step that picks rows by their values is left out, since no
/// look at the graph can tell how many it picks.
pub fn as_trainings(graph: &Request, data: Shape) -> Request {
    let (x, mut request) = (graph.opens[0].id, Request { steps: Vec::new(), withhold: Vec::new(), ..graph.clone() });
    let mut shapes: HashMap<_, _> = graph.operands.iter().map(|(id, cells)| (*id, cells.shape())).collect();
    shapes.insert(x, data);
    // The steps that lead to each value that comes from the data.
    let mut histories: HashMap<u64, Vec<&Step>> = HashMap::from([(x, Vec::new())]);
    for last in &graph.steps {
        let Some(inputs) = last.inputs.iter().map(|id| shapes.get(id).copied()).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let earlier: Vec<_> = last.inputs.iter().filter_map(|id| histories.get(id)).collect();
        let is_plain = match last.op {
            Op::Slice(..) | Op::Reshape(_) | Op::Transpose | Op::Bind(_) | Op::Assign { .. } | Op::Reverse(_) => true,
            Op::Band { .. } | Op::Diagonal { .. } | Op::Scan(..) | Op::Reduce(..) => true,
            Op::RowMedians { .. } => true,
            Op::Zip(Binary::Add | Binary::Multiply) | Op::Product | Op::Cross { .. } | Op::ConvOrPool(..) => {
                earlier.len() == 1
            }
            _ => false,
        };
        if !is_plain || earlier.is_empty() {
            continue;
        }
        let mut history: Vec<&Step> = earlier.into_iter().flatten().copied().chain([last]).collect();
        history.sort_by_key(|step| step.id);
        history.dedup_by_key(|step| step.id);
        let shape = last.op.shape(&inputs).unwrap();
        shapes.insert(last.id, shape);

        let (model, read) = (last.id + (1 << 32), history.iter().flat_map(|step| &step.inputs));
        let constants = read.copied().filter(|id| !histories.contains_key(id));
        let inputs: Vec<u64> = [x, x, model].into_iter().chain(constants).collect();
        shapes.insert(model, shape);
        let numbers: HashMap<_, _> = inputs.iter().copied().chain(history.iter().map(|it| it.id)).zip(0..).collect();
        let steps =
            history.iter().map(|it| step(it.op.clone(), &Vec::from_iter(it.inputs.iter().map(|id| numbers[id]))));
        let training = carrying_last(1, inputs.iter().map(|id| shapes[id]).collect(), steps.collect()).unwrap();
        request.operands.push((model, matrix(shape.rows, shape.cols, |_, _| 0.0)));
        request.steps.push(Step { id: last.id, op: Op::Train(training.into()), inputs });
        request.fetch.push(last.id);
        histories.insert(last.id, history);
    }
    request
}
