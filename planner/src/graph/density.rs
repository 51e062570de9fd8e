//! Estimates of how many cells a result stores, for the cost model.

use fedra_common::levels;
use fedra_common::op::{Binary, Generator, Op, QuantileQuery, QuantileUpdate};

use super::node::PendingOp;

pub fn estimate(pending_op: &PendingOp) -> f64 {
    let inputs = &pending_op.inputs;
    let densities = || inputs.iter().map(|input| input.density);
    match pending_op.op {
        Op::Generate { generator: Generator::Fill(value), .. } => f64::from(value.0 != 0.0),
        Op::Generate { generator: Generator::Random { density, .. }, .. } => density.0,
        Op::Map(function) if function.of(0.0) == 0.0 => inputs[0].density,
        Op::Zip(Binary::Multiply | Binary::Term | Binary::And | Binary::AndOrMissing) => {
            densities().fold(1.0, f64::min)
        }
        Op::Zip(Binary::Divide | Binary::Power) => inputs[0].density,
        Op::Zip(function) if function.of(0.0, 0.0) == 0.0 => densities().sum(),
        Op::Product if densities().all(|density| density < 1.0) => {
            densities().product::<f64>() * inputs[0].shape.cols as f64
        }
        Op::Transpose | Op::Slice(..) | Op::Reshape(_) | Op::Reverse(_) | Op::Filter { .. } | Op::Band { .. } => {
            inputs[0].density
        }
        Op::Bind(_) | Op::Assign { .. } => {
            let cells = |input: &std::rc::Rc<super::Node>| input.shape.cells() as f64;
            inputs.iter().map(|input| input.density * cells(input)).sum::<f64>()
                / inputs.iter().map(cells).sum::<f64>().max(1.0)
        }
        Op::Lookup => inputs[1].density,
        Op::Table(shape) => inputs[0].shape.rows as f64 / shape.cells().max(1) as f64,
        Op::OneHot { cols } => 1.0 / cols as f64,
        Op::Numbers { .. } => inputs[0].density,
        // A guess: the root of the number of cells.
        Op::Distinct => inputs[0].shape.cells().isqrt() as f64 / levels::SHAPE.cols as f64,
        // Searches, and the replies to them, fill a few cells of the room that they have.
        Op::QuantileQuery(QuantileQuery::Count)
        | Op::QuantileUpdate(
            QuantileUpdate::Start { .. } | QuantileUpdate::Narrow { .. } | QuantileUpdate::Repivot { .. },
        ) => 0.01,
        Op::QuantileQuery(query) if !query.takes_shares() => 4.0 / inputs[0].shape.rows as f64,
        _ => 1.0,
    }
    .min(1.0)
}
