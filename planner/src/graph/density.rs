//! Estimates of how many cells a result stores, for the cost model.

use fedra_common::op::{Binary, Density, Op};

use super::Handle;
use super::trace::NewOp;

/// The share of stored cells in an op's result.
pub fn estimate(new: &NewOp) -> f64 {
    let NewOp { op, inputs, shape, .. } = new;
    let densities = || inputs.iter().map(|input| input.density);
    match op.density() {
        Density::Fixed(density) => density,
        Density::OfInput(position) => inputs[position].density,
        Density::Mean => {
            let cells = |input: &Handle| input.shape.cells() as f64;
            inputs.iter().map(|input| input.density * cells(input)).sum::<f64>()
                / inputs.iter().map(cells).sum::<f64>().max(1.0)
        }
        Density::Map(function) if function.of(0.0) == 0.0 => inputs[0].density,
        Density::Zip(Binary::Multiply | Binary::Term | Binary::And | Binary::AndOrMissing) => {
            densities().fold(1.0, f64::min)
        }
        Density::Zip(Binary::Divide | Binary::Power) => inputs[0].density,
        Density::Zip(function) if function.of(0.0, 0.0) == 0.0 => densities().sum(),
        Density::Product if densities().all(|density| density < 1.0) => {
            densities().product::<f64>() * inputs[0].shape.cols as f64
        }
        Density::Map(_) | Density::Zip(_) | Density::Product => 1.0,
        Density::CellPerRow => inputs[0].shape.rows as f64 / shape.cells().max(1) as f64,
        Density::FewValues => 4.0 / inputs[0].shape.rows as f64,
    }
    .min(1.0)
}

/// For an op that finds distinct values, a guess at their number: the root of the number of cells.
pub fn distinct_count(new: &NewOp) -> Option<usize> {
    (new.op.shared() == Some(&Op::Distinct)).then(|| new.inputs[0].shape.cells().isqrt())
}
