//! Random and malformed graphs: no panic, no hang, and no reply that holds a marked value.
//!
//! Every measurement in the data is a mark: a number that no other cell has, and that no aggregate hits by chance.

use std::collections::{HashMap, HashSet};

use fedra_common::op::{Form, Op};
use fedra_common::protocol::udf::{Reply, Request};
use fedra_common::{Error, Matrix, Result};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::draw::Drawing;
use super::training::as_trainings;
use super::{configured, matrix};
use crate::support::{Raw, Scratch, Udf, Worker, numbers, repository};

const GRAPHS: u64 = 100;
const STEPS: usize = 20;

struct Marked {
    cells: Matrix,
    /// In billionths.
    marks: HashSet<u64>,
}

impl Marked {
    /// Four columns of marks, one of labels and one that picks two rows.
    fn new(rows: usize, density: f64) -> Self {
        let (mut random, mut marks) = (ChaCha8Rng::seed_from_u64(0), HashSet::new());
        let cells = matrix(rows, 6, |row, col| match col {
            _ if !random.random_bool(density) => 0.0,
            4 => (1 + row % 3) as f64,
            5 => f64::from(row == 3 || row == 17),
            _ => {
                let mark = random.random_range(100_000_000..900_000_000) * 10 + 7;
                marks.insert(mark);
                mark as f64 / 1e9
            }
        });
        Self { cells: cells.by_density().unwrap(), marks }
    }

    fn csv(&self) -> String {
        let row = |row| (0..6).map(|col| self.cells.get(row, col).to_string()).collect::<Vec<_>>().join(",") + "\n";
        (0..self.cells.shape().rows).map(row).fold("a,b,c,d,label,pick\n".to_owned(), |text, row| text + &row)
    }

    fn is_mark(&self, value: f64) -> bool {
        let billionths = value.abs() * 1e9;
        (billionths - billionths.round()).abs() < 1e-4 && self.marks.contains(&(billionths.round() as u64))
    }

    fn is_quoted(&self, error: &Error) -> bool {
        let text = format!("{error:?}");
        let mut numerals = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        numerals.any(|numeral| numeral.trim_matches('.').parse().is_ok_and(|value| self.is_mark(value)))
    }

    /// The first value or fault that holds a mark, with 0 for the request as a whole.
    fn find_in(&self, reply: &Result<Reply>) -> Option<u64> {
        let Ok(reply) = reply else { return reply.as_ref().err().filter(|error| self.is_quoted(error)).map(|_| 0) };
        let values =
            reply.values.iter().filter(|(_, value)| numbers(value).stored().iter().any(|&cell| self.is_mark(cell)));
        let faults = reply.faults.iter().filter(|(_, error)| self.is_quoted(error));
        values.map(|(id, _)| *id).chain(faults.map(|(id, _)| *id)).next()
    }
}

/// Asks for every value.
fn greedy(udf: Udf) -> Request {
    let Request { opens, steps, .. } = &udf.request;
    let fetch = opens.iter().map(|open| open.id).chain(steps.iter().map(|step| step.id)).collect();
    Request { fetch, ..udf.request }
}

fn damage(request: &mut Request, random: &mut ChaCha8Rng) {
    let (other, id) =
        (request.steps.choose(random).unwrap().clone(), random.random_range(0..=request.fetch.len() as u64));
    let at = random.random_range(0..request.steps.len());
    let step = &mut request.steps[at];
    match random.random_range(0..7) {
        0 => step.op = other.op,
        1 => step.inputs = other.inputs,
        2 => step.inputs.push(id),
        3 => drop(step.inputs.pop()),
        4 => step.id = id,
        5 => request.keep.push(id),
        _ => request.operands.push((id, matrix(2, 2, |row, _| row as f64))),
    }
}

/// The steps that a value is made from, for a failure's report.
fn history(request: &Request, id: u64) -> String {
    let (mut needed, mut lines) = (HashSet::from([id]), Vec::new());
    for step in request.steps.iter().rev() {
        if needed.contains(&step.id) {
            needed.extend(&step.inputs);
            lines.insert(0, format!("{step:?}"));
        }
    }
    lines.join("\n")
}

fn ops_in_the_protocol() -> usize {
    let proto = std::fs::read_to_string(repository().join("proto/fedra/v1/op.proto")).unwrap();
    let fields = proto.split_once("oneof op {").unwrap().1.split_once("\n  }").unwrap().0;
    fields.lines().filter(|line| line.ends_with(';') && !line.trim().starts_with("//")).count()
}

fn ask(worker: &Worker, request: &Request) -> Result<Reply> {
    let mut raw = Raw::connect(&worker.address);
    let reply = raw.ask(request.clone());
    raw.close();
    reply
}

#[test]
fn no_graph_gets_a_marked_value_out() {
    let (mut served_ops, mut deep_graphs, mut refusals) = (HashMap::new(), 0, 0);
    let data = [Marked::new(36, 1.0), Marked::new(300, 1.0), Marked::new(120, 0.15)];
    for (data, first_seed) in data.iter().zip([0, 1 << 20, 2 << 20]) {
        let scratch = Scratch::new();
        // Extremes and quantiles are marks by right, so the site that lets them go is only watched for failures.
        let strict = configured(&scratch, "strict", &data.csv(), "single_values = false");
        let usual = configured(&scratch, "usual", &data.csv(), "model_updates = true");
        let open = Worker::start(&scratch.path("usual"), &["--release", "rows", "--memory", "64MB"]);
        let mut seen_in_the_open = 0;
        for seed in first_seed..first_seed + GRAPHS {
            let random = &mut ChaCha8Rng::seed_from_u64(seed);
            let mut drawing = Drawing::valid(random, &data.cells, STEPS);
            let valid = greedy(drawing.udf.clone());
            drawing.add_wild_step();
            let (wild, mut damaged) = (greedy(drawing.udf), valid.clone());
            damage(&mut damaged, random);
            for request in [&valid, &wild, &damaged] {
                if let Some(id) = data.find_in(&ask(&strict, request)) {
                    panic!("seed {seed}: value {id} holds a mark\n{}", history(request, id));
                }
            }

            let Reply { values, faults, .. } =
                ask(&usual, &valid).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            refusals += faults.len();
            let (mut depths, mut deepest_served) = (HashMap::from([(1, 0)]), 0);
            for step in &valid.steps {
                let depth = step.inputs.iter().filter_map(|id| depths.get(id)).max().map(|depth| depth + 1);
                depths.extend(depth.map(|depth| (step.id, depth)));
                let is_served = values.iter().any(|(id, _)| *id == step.id);
                let is_read = |id| values.iter().any(|(served, _)| *served == id + 1);
                deepest_served = deepest_served.max(depth.filter(|_| is_served).unwrap_or(0));
                if is_served || (step.op.form() != Form::Reducing && is_read(step.id)) {
                    // Each form of a partial likelihood or a quantile query is an op of its own in the protocol.
                    let skips_nan = matches!(step.op, Op::QuantileQuery { skips_nan: true, .. });
                    let form = if let Op::PartialLikelihood(_, form) = step.op { Some(form) } else { None };
                    served_ops.insert((std::mem::discriminant(&step.op), form, skips_nan), step.op.to_string());
                }
            }
            deep_graphs += usize::from(deepest_served >= 4);

            // The same search must find marks in computed values where the site lets them go.
            let computed = Request { fetch: valid.fetch[1..].to_vec(), ..valid };
            seen_in_the_open += u64::from(seed % 5 == 0 && data.find_in(&ask(&open, &computed)).is_some());
        }
        assert!(seen_in_the_open > GRAPHS / 10, "{seen_in_the_open}");
        for worker in [strict, usual, open] {
            assert!(!worker.log().contains("panicked"), "{}", worker.log());
        }
    }
    println!("{deep_graphs} deep graphs, {refusals} refusals, served: {:?}", served_ops.values());
    assert_eq!(served_ops.len(), ops_in_the_protocol(), "`Drawing::op` must draw every op, and some must be served");
    assert!(deep_graphs > 3 * GRAPHS as usize / 2, "only {deep_graphs} graphs had a value served from 4 steps deep");
}

#[test]
fn no_training_gets_a_marked_value_out_by_its_position() {
    let (scratch, data) = (Scratch::new(), Marked::new(36, 1.0));
    let guarded = configured(&scratch, "site", &data.csv(), "model_updates = true");
    let open = Worker::start(&scratch.path("site"), &["--release", "rows"]);
    let (mut served, mut seen_in_the_open) = (0, 0);
    // Some of the ops that are drawn cannot run in a training at all, so this takes more graphs.
    for seed in 0..GRAPHS + GRAPHS / 2 {
        let graph = Drawing::valid(&mut ChaCha8Rng::seed_from_u64(seed), &data.cells, STEPS).udf.request;
        let request = as_trainings(&graph, data.cells.shape());
        let reply = ask(&guarded, &request);
        if let Some(id) = data.find_in(&reply) {
            panic!("seed {seed}: value {id} holds a mark\n{}", history(&graph, id));
        }
        served += reply.unwrap().values.len();
        seen_in_the_open += u64::from(seed % 5 == 0 && data.find_in(&ask(&open, &request)).is_some());
    }
    assert!(served > 2 * GRAPHS as usize && seen_in_the_open > GRAPHS / 10, "{served} and {seen_in_the_open}");
}

#[test]
fn bad_data_is_quoted_in_the_sites_log_alone() {
    let (scratch, data) = (Scratch::new(), Marked::new(36, 1.0));
    let mark = data.cells.get(0, 0);
    assert!(data.find_in(&Err(Error::invalid(format!("cannot read \"{mark} mg\".")))).is_some());
    for (site, last_line) in
        [("text", format!("{mark} mg,1,1,1,1,1")), ("ragged", format!("{mark},1")), ("quote", format!("1,\"{mark}"))]
    {
        let (worker, mut udf) = (configured(&scratch, site, &data.csv(), ""), Udf::default());
        scratch.write(&format!("{site}/x.csv"), data.csv() + &last_line);
        udf.open("x");
        let reply = ask(&worker, &udf.request);
        assert_eq!((data.find_in(&reply), reply.unwrap().faults.len()), (None, 1), "{site}");
        let is_logged = |_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            worker.log().contains(&mark.to_string())
        };
        assert!((0..3000).any(is_logged), "{site}: {}", worker.log());
    }
}
