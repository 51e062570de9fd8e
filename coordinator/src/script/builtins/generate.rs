//! `matrix`, `seq`, `rand` and `sample`. Their results stay symbolic until used, so a site can make its own part.

use fedra_common::memory::Reservation;
use fedra_common::op::{Binary, Generator, Number, RandomDistribution, Unary};
use fedra_common::text::double;
use fedra_common::{Error, Matrix, Result, Shape, bail, ensure};
use fedra_planner::graph::Tensor;
use rand::Rng;

use super::Invocation;
use crate::script::Context;
use crate::script::value::{Numeric, Text, Value};
use crate::script_error::ScriptResult;

/// A matrix with this number in every cell.
pub fn filled(cx: &mut Context, number: Value, shape: Shape) -> ScriptResult<Tensor> {
    if let Some(cell) = number.as_cell() {
        return Ok(cx.graph.filled(cell, shape)?);
    }
    let (zeros, pending) = (cx.graph.filled(0.0, shape)?, cx.get(number)?);
    Ok(cx.graph.zip(Binary::Add, vec![zeros, pending])?)
}

/// How many values there are from `from` to `to`. An end that is missed only by rounding counts.
pub fn sequence_length(from: f64, to: f64, step: f64) -> Result<u64> {
    let steps = (to - from) / step;
    ensure!(
        steps.is_finite() && step.is_finite(),
        "there is no sequence from {} to {} by {}",
        double(from),
        double(to),
        double(step)
    );
    // The ends were rounded at their own size, which may be far above their distance.
    let rounding = (4.0 * f64::EPSILON * from.abs().max(to.abs()) / step.abs()).min(1e-3);
    Ok((steps + rounding + 1.0).floor() as u64)
}

pub(super) fn matrix(call: &mut Invocation) -> ScriptResult<Value> {
    let (data, shape): (Value, _) = (call.get("data")?, Shape::new(call.get("rows")?, call.get("cols")?));
    let by_row = call.get_or("byrow", true)?;
    let data = data.into_numbers(call.cx)?;
    Ok(Value::Matrix(match data {
        Value::Matrix(cell) if cell.shape() == Shape::SCALAR && shape != Shape::SCALAR => {
            filled(call.cx, Value::Matrix(cell), shape)?
        }
        Value::Matrix(matrix) if by_row => call.cx.graph.reshape(&matrix, shape)?,
        Value::Matrix(matrix) => {
            fedra_common::op::Op::Reshape(shape).shape(&[matrix.shape()])?;
            call.cx.graph.reshape(&matrix.t(), shape.transposed())?.t()
        }
        _ if data.is_string() => {
            let cells = parse(&call.convert::<Text>("data", data)?, if by_row { shape } else { shape.transposed() })?;
            let matrix = call.cx.graph.constant(cells);
            if by_row { matrix } else { matrix.t() }
        }
        _ => filled(call.cx, data, shape)?,
    }))
}

pub(super) fn seq(call: &mut Invocation) -> ScriptResult<Value> {
    let (from, to): (f64, f64) = (call.get("from")?, call.get("to")?);
    let step = call.get_or("incr", if from <= to { 1.0 } else { -1.0 })?;
    let rows = if from == to && from.is_finite() { 1 } else { sequence_length(from, to, step)? };
    ensure!(rows > 0, "a step of {} leads away from {} to {}", double(step), double(from), double(to));
    let generator = Generator::Sequence { from: Number(from), step: Number(step) };
    Ok(Value::Matrix(call.cx.graph.generate(generator, Shape::new(rows as usize, 1))?))
}

pub(super) fn rand(call: &mut Invocation) -> ScriptResult<Value> {
    let shape = Shape::new(call.get_or("rows", 1)?, call.get_or("cols", 1)?);
    let distribution = match call.get_or("pdf", String::from("uniform"))?.to_lowercase().as_str() {
        "uniform" => {
            RandomDistribution::Uniform { min: Number(call.get_or("min", 0.0)?), max: Number(call.get_or("max", 1.0)?) }
        }
        "normal" => RandomDistribution::Normal,
        "poisson" => RandomDistribution::Poisson { mean: Number(call.get_or("lambda", 1.0)?) },
        other => bail!("`pdf` is \"uniform\", \"normal\" or \"poisson\", not {other:?}"),
    };
    let seed = call.optional("seed")?;
    let density = Number(call.get_or("sparsity", 1.0)?);
    let generator = match distribution {
        RandomDistribution::Uniform { min, max } if min == max && density.0 == 1.0 => Generator::Fill(min),
        _ => Generator::Random { distribution, density, seed: seed_or_next(call, seed) },
    };
    Ok(Value::Matrix(call.cx.graph.generate(generator, shape)?))
}

/// `sample(range, size [, replace] [, seed])`: a column of whole numbers from 1 to `range`.
pub(super) fn sample(call: &mut Invocation) -> ScriptResult<Value> {
    let (range, shape): (i64, _) = (call.get("range")?, Shape::new(call.get("size")?, 1));
    ensure!(range >= 1, "`range` must be at least 1");
    let (replace, seed) = match (call.optional::<Value>("replace")?, call.optional("seed")?) {
        (Some(seed), None) if seed.numeric() != Some(Numeric::Boolean) => (false, Some(call.convert("seed", seed)?)),
        (replace, seed) => (replace.map_or(Ok(false), |replace| call.convert("replace", replace))?, seed),
    };
    let (seed, graph) = (seed_or_next(call, seed), &mut call.cx.graph);
    if !replace {
        return Ok(Value::Matrix(graph.generate(Generator::Permutation { range: range as u64, seed }, shape)?));
    }
    let distribution = RandomDistribution::Uniform { min: Number(0.0), max: Number(range as f64) };
    let drawn = graph.generate(Generator::Random { distribution, density: Number(1.0), seed }, shape)?;
    Ok(Value::Matrix(graph.map(Unary::Ceil, &drawn)?))
}

/// The seed for a call. A seed of -1, the default, means a new one for each call.
fn seed_or_next(call: &mut Invocation, given: Option<i64>) -> u64 {
    given.filter(|&seed| seed != -1).map_or_else(|| call.cx.seeds.next_u64(), |seed| seed as u64)
}

fn parse(text: &str, shape: Shape) -> Result<Matrix> {
    let words = text.split_whitespace();
    let _reservation = Reservation::of::<f64>(words.clone().count())?;
    let cells = words.map(|word| {
        word.parse().map_err(|_| {
            Error::invalid(format!("{word:?} is not a number")).with_help("separate the cells with spaces")
        })
    });
    match cells.collect::<Result<Vec<f64>>>()?[..] {
        [only] => Ok(fedra_common::Dense::filled(shape, only)?.into()),
        ref cells if cells.len() == shape.cells() => Matrix::from_cells(shape, cells),
        ref cells => bail!("the text has {} numbers, and the matrix {} cells", cells.len(), shape.cells()),
    }
}
