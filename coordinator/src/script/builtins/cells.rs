//! Built-ins that work cell by cell.

use fedra_common::op::{Binary, Over, Reduction, Unary};
use fedra_common::{Error, ensure};
use fedra_dml::ast::Operator;
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::interpreter::operators;
use crate::script::value::{Numeric, Text, Value};
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    pub(super) fn map(&mut self, function: Unary) -> ScriptResult<Value> {
        match self.get("x")? {
            Value::Frame(frame) if function == Unary::IsNan => {
                Ok(Value::Matrix(frame.is_missing(&mut self.engine.graph)?.with_names(frame.columns.names()?)))
            }
            x => operators::map(self.engine, function, x),
        }
    }

    pub(super) fn zip(&mut self, function: Binary) -> ScriptResult<Value> {
        let operands = self.all()?;
        operators::zip(self.engine, function, operands)
    }

    pub(super) fn log(&mut self) -> ScriptResult<Value> {
        let natural = self.map(Unary::Log)?;
        let Some(base) = self.optional("base")? else { return Ok(natural) };
        let divisor = operators::map(self.engine, Unary::Log, base)?;
        operators::zip(self.engine, Binary::Divide, vec![natural, divisor])
    }

    /// Of all cells of one argument, or cell by cell among several.
    pub(super) fn extreme(&mut self, reduction: Reduction, function: Binary) -> ScriptResult<Value> {
        let (skips_missing, mut operands): (_, Vec<Value>) = (self.skips_missing()?, self.all()?);
        if operands.len() == 1 {
            let x: Tensor = self.convert("x", operands.remove(0))?;
            return self.reduced(reduction, Over::All, &[x], skips_missing);
        }
        if !skips_missing {
            return operators::zip(self.engine, function, operands);
        }
        let has_matrix = operands.iter().any(|operand| matches!(operand, Value::Matrix(_)));
        let operands = operands.into_iter().map(|it| self.convert("x", it)).collect::<ScriptResult<Vec<Tensor>>>()?;
        operators::ensure_no_outer(&Vec::from_iter(operands.iter().map(Tensor::shape)))?;
        let (graph, mut best) = (&mut self.engine.graph, operands[0].clone());
        for next in &operands[1..] {
            let [lacks_best, lacks_next] = [graph.map(Unary::IsNan, &best)?, graph.map(Unary::IsNan, next)?];
            let of_both = graph.zip(function, vec![best.clone(), next.clone()])?;
            let unless_next_lacks = graph.select(lacks_next, best, of_both)?;
            best = graph.select(lacks_best, next.clone(), unless_next_lacks)?;
        }
        Ok(if has_matrix { Value::Matrix(best) } else { self.engine.scalar(&best, Numeric::Double)? })
    }

    pub(super) fn if_else(&mut self) -> ScriptResult<Value> {
        let [test, yes, no]: [Value; 3] = [self.get("test")?, self.get("yes")?, self.get("no")?];
        let has_matrix = [&test, &yes, &no].iter().any(|value| matches!(value, Value::Matrix(_)));
        // A pending test need not be forced if the result's type is the same either way.
        let numeric = yes.numeric().filter(|&numeric| Some(numeric) == no.numeric() && numeric != Numeric::Integer);
        // In a batch of training it cannot be, and any two numbers give a double.
        let numeric = numeric.or(yes
            .numeric()
            .and(no.numeric())
            .filter(|_| self.engine.graph.is_body())
            .map(|_| Numeric::Double));
        let same_kind = matches!((&yes, &no), (Value::Matrix(yes), Value::Matrix(no)) if yes.shape() == no.shape())
            || numeric.is_some();
        let is_mixed = has_matrix && (yes.numeric().is_some() != no.numeric().is_some());
        if !matches!(test, Value::Matrix(_)) && !is_mixed && (test.as_cell().is_some() || !same_kind) {
            let may_be_missing = matches!(&test, Value::PendingNumber(cell, _) if cell.keeps_missing());
            let holds =
                if may_be_missing { self.convert("test", test)? } else { self.convert::<f64>("test", test)? != 0.0 };
            return Ok(if holds { yes } else { no });
        }
        let [test, yes, no]: [Tensor; 3] =
            [self.convert("test", test)?, self.convert("yes", yes)?, self.convert("no", no)?];
        operators::ensure_no_outer(&[test.shape(), yes.shape(), no.shape()])?;
        let chosen = self.engine.graph.select(test.clone(), yes, no)?;
        let chosen = self.engine.graph.missing_where(&test, chosen)?;
        Ok(match numeric {
            Some(numeric) if !has_matrix => self.engine.scalar(&chosen, numeric)?,
            _ => Value::Matrix(chosen),
        })
    }

    pub(super) fn replace(&mut self) -> ScriptResult<Value> {
        let (target, replacement): (Tensor, _) = match self.get("target")? {
            Value::Frame(frame) => return self.replace_in_frame(&frame),
            target => (self.convert("target", target)?, self.get("replacement")?),
        };
        let found = self.matches(target.clone())?;
        Ok(Value::Matrix(self.engine.graph.select(found, replacement, target)?))
    }

    pub(super) fn contains(&mut self) -> ScriptResult<Value> {
        let target = self.get("target")?;
        let found = self.matches(target)?;
        let (count, zero) = (self.reduced(Reduction::Sum, Over::All, &[found], false)?, Value::Integer(0));
        operators::zip(self.engine, Binary::Greater, vec![count, zero])
    }

    /// Where `target` equals the pattern. NaN matches itself.
    fn matches(&mut self, target: Tensor) -> ScriptResult<Tensor> {
        let pattern: Tensor = self.get("pattern")?;
        ensure!(pattern.shape().cells() == 1, "the pattern of `{}` must be one number", self.name);
        Ok(self.engine.graph.zip(Binary::Matches, vec![target, pattern])?)
    }

    pub(super) fn outer(&mut self) -> ScriptResult<Value> {
        let (x, y, function): (Tensor, Tensor, _) = (self.get("x")?, self.get("y")?, self.operator()?);
        // Existing scripts also give each row of `x` a row of its own.
        ensure!(
            x.shape().cols == 1
                && [1, x.shape().rows].contains(&y.shape().rows)
                && (y.shape().rows == 1 || y.shape().cols > 1),
            "`outer` takes a column and a row, not {} and {}",
            x.shape(),
            y.shape()
        );
        Ok(Value::Matrix(self.engine.graph.zip_as_written(function, vec![x, y])?))
    }

    pub(super) fn named_operator(&mut self) -> ScriptResult<Value> {
        let function = self.operator()?;
        self.zip(function)
    }

    fn operator(&mut self) -> ScriptResult<Binary> {
        let symbol: Text = self.get("op")?;
        let named = Binary::ALL.iter().copied().find(|function| function.name() == &*symbol);
        let function =
            Operator::from_symbol(&symbol).and_then(|operator| operators::cell_function(operator).ok()).or(named);
        Ok(function.ok_or_else(|| Error::invalid(format!("{:?} is not an operator", &*symbol)))?)
    }
}
