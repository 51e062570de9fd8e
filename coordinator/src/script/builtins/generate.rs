//! `matrix`, `seq`, `rand` and `sample`. Their results stay symbolic until used, so a site can make its own part.

use fedra_common::memory::Reservation;
use fedra_common::op::{Binary, Generator, Number, RandomDistribution, Unary};
use fedra_common::text::double;
use fedra_common::{Error, Matrix, Result, Shape, bail, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::exec::Engine;
use crate::script::value::{Numeric, Text, Value};
use crate::script_error::ScriptResult;

/// A matrix with this number in every cell.
pub fn filled(engine: &mut Engine<'_>, number: Value, shape: Shape) -> ScriptResult<Tensor> {
    if let Some(cell) = number.as_cell() {
        return Ok(engine.graph.filled(cell, shape)?);
    }
    let (zeros, pending) = (engine.graph.filled(0.0, shape)?, engine.get(number)?);
    Ok(engine.graph.zip(Binary::Add, vec![zeros, pending])?)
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

impl Invocation<'_, '_> {
    pub(super) fn matrix(&mut self) -> ScriptResult<Value> {
        let (data, shape): (Value, _) = (self.get("data")?, Shape::new(self.get("rows")?, self.get("cols")?));
        let by_row = self.get_or("byrow", true)?;
        Ok(Value::Matrix(match data {
            Value::Matrix(cell) if cell.shape() == Shape::SCALAR && shape != Shape::SCALAR => {
                filled(self.engine, Value::Matrix(cell), shape)?
            }
            Value::Matrix(matrix) if by_row => self.engine.graph.reshape(&matrix, shape)?,
            Value::Matrix(matrix) => {
                fedra_common::op::Op::Reshape(shape).shape(&[matrix.shape()])?;
                self.engine.graph.reshape(&matrix.t(), shape.transposed())?.t()
            }
            _ if data.is_string() => {
                let cells =
                    parse(&self.convert::<Text>("data", data)?, if by_row { shape } else { shape.transposed() })?;
                let matrix = self.engine.graph.constant(cells);
                if by_row { matrix } else { matrix.t() }
            }
            _ => filled(self.engine, data, shape)?,
        }))
    }

    pub(super) fn seq(&mut self) -> ScriptResult<Value> {
        let (from, to): (f64, f64) = (self.get("from")?, self.get("to")?);
        let step = self.get_or("incr", if from <= to { 1.0 } else { -1.0 })?;
        let rows = if from == to && from.is_finite() { 1 } else { sequence_length(from, to, step)? };
        ensure!(rows > 0, "a step of {} leads away from {} to {}", double(step), double(from), double(to));
        let generator = Generator::Sequence { from: Number(from), step: Number(step) };
        Ok(Value::Matrix(self.engine.graph.generate(generator, Shape::new(rows as usize, 1))?))
    }

    pub(super) fn rand(&mut self) -> ScriptResult<Value> {
        let shape = Shape::new(self.get_or("rows", 1)?, self.get_or("cols", 1)?);
        let distribution = match self.get_or("pdf", String::from("uniform"))?.to_lowercase().as_str() {
            "uniform" => RandomDistribution::Uniform {
                min: Number(self.get_or("min", 0.0)?),
                max: Number(self.get_or("max", 1.0)?),
            },
            "normal" => RandomDistribution::Normal,
            "poisson" => RandomDistribution::Poisson { mean: Number(self.get_or("lambda", 1.0)?) },
            other => bail!("`pdf` is \"uniform\", \"normal\" or \"poisson\", not {other:?}"),
        };
        let seed = self.optional("seed")?;
        let density = Number(self.get_or("sparsity", 1.0)?);
        let generator = match distribution {
            RandomDistribution::Uniform { min, max } if min == max && density.0 == 1.0 => Generator::Fill(min),
            _ => Generator::Random { distribution, density, seed: self.seed(seed) },
        };
        Ok(Value::Matrix(self.engine.graph.generate(generator, shape)?))
    }

    /// `sample(range, size [, replace] [, seed])`: a column of whole numbers from 1 to `range`.
    pub(super) fn sample(&mut self) -> ScriptResult<Value> {
        let (range, shape): (i64, _) = (self.get("range")?, Shape::new(self.get("size")?, 1));
        ensure!(range >= 1, "`range` must be at least 1");
        let (replace, seed) = match (self.optional::<Value>("replace")?, self.optional("seed")?) {
            (Some(seed), None) if seed.numeric() != Some(Numeric::Boolean) => {
                (false, Some(self.convert("seed", seed)?))
            }
            (replace, seed) => (replace.map_or(Ok(false), |replace| self.convert("replace", replace))?, seed),
        };
        let (seed, graph) = (self.seed(seed), &mut self.engine.graph);
        if !replace {
            return Ok(Value::Matrix(graph.generate(Generator::Permutation { range: range as u64, seed }, shape)?));
        }
        let distribution = RandomDistribution::Uniform { min: Number(0.0), max: Number(range as f64) };
        let drawn = graph.generate(Generator::Random { distribution, density: Number(1.0), seed }, shape)?;
        Ok(Value::Matrix(graph.map(Unary::Ceil, &drawn)?))
    }

    /// A seed of -1, the default, means a new one for each call.
    fn seed(&mut self, given: Option<i64>) -> u64 {
        given.filter(|&seed| seed != -1).map_or_else(|| self.engine.next_seed(), |seed| seed as u64)
    }
}

fn parse(text: &str, shape: Shape) -> Result<Matrix> {
    let words = text.split_whitespace();
    let _room = Reservation::of::<f64>(words.clone().count())?;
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
