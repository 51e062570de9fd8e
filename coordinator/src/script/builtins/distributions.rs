//! Distribution functions and quantiles, of numbers or cell by cell.

use fedra_common::op::{Distribution, Op, Probability};
use fedra_common::text::double;
use fedra_common::{Error, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::interpreter::operators::ensure_no_outer;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    pub(super) fn cdf(&mut self, distribution: Option<Distribution>) -> ScriptResult<Value> {
        self.probability(distribution, false)
    }

    pub(super) fn icdf(&mut self, distribution: Option<Distribution>) -> ScriptResult<Value> {
        self.probability(distribution, true)
    }

    fn probability(&mut self, distribution: Option<Distribution>, inverse: bool) -> ScriptResult<Value> {
        let distribution = distribution.map_or_else(|| self.named_law(), Ok)?;
        let mut operands: Vec<Value> = vec![self.get("target")?];
        if inverse {
            self.ensure_within("target", &operands[0], "from 0 to 1", |p| (0.0..=1.0).contains(&p))?;
        }
        for &(name, default) in distribution.parameters() {
            let value = match default {
                Some(default) => self.get_or(name, Value::Double(default))?,
                None => self.get(name)?,
            };
            if name != "mean" {
                self.ensure_within(name, &value, "above 0", |parameter| parameter > 0.0)?;
            }
            operands.push(value);
        }
        for (name, _) in Distribution::ALL.iter().flat_map(|other| other.parameters()) {
            ensure!(
                self.optional::<Value>(name)?.is_none(),
                "the {} distribution has no `{name}`",
                distribution.name()
            );
        }

        let op = Op::Probability(Probability { distribution, inverse, upper: !self.get_or("lower.tail", true)? });
        let has_matrix = operands.iter().any(|operand| matches!(operand, Value::Matrix(_)));
        let inputs =
            operands.into_iter().map(|operand| self.engine.get(operand)).collect::<ScriptResult<Vec<Tensor>>>()?;
        ensure_no_outer(&inputs.iter().map(Tensor::shape).collect::<Vec<_>>())?;
        let result = self.engine.graph.apply_either(op.clone(), op, &inputs)?;
        Ok(if has_matrix { Value::Matrix(result) } else { self.engine.scalar(&result, Numeric::Double)? })
    }

    fn named_law(&mut self) -> ScriptResult<Distribution> {
        let name: String = self.get("dist")?;
        let distribution =
            Distribution::ALL.into_iter().find(|distribution| distribution.name().eq_ignore_ascii_case(&name));
        Ok(distribution.ok_or_else(|| {
            Error::invalid(format!("`dist` is one of {:?}, not {name:?}", Distribution::ALL.map(Distribution::name)))
        })?)
    }

    /// A number out of range is a mistake in the script. In a matrix it is data, and gives NaN.
    fn ensure_within(
        &mut self,
        parameter: &str,
        value: &Value,
        range: &str,
        holds: fn(f64) -> bool,
    ) -> ScriptResult<()> {
        if !matches!(value, Value::Matrix(_)) {
            let (number, name): (f64, _) = (self.convert(parameter, value.clone())?, self.name);
            ensure!(
                number.is_nan() || holds(number),
                "`{parameter}` of `{name}` must be {range}, not {}",
                double(number)
            );
        }
        Ok(())
    }
}
