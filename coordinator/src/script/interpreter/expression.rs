//! Evaluates expressions.

use fedra_common::op::Op;
use fedra_common::{Error, Shape};
use fedra_dml::Span;
use fedra_dml::ast::{self, Callee, Expr, ExprKind, Index, Link, Literal, Operator};
use fedra_dml::builtins::{Builtin, Class};
use fedra_planner::graph::Tensor;

use super::index::Subscripts;
use super::subscript::Subscript;
use super::{Interpreter, Scope, Variable};
use crate::exec::pairing;
use crate::script::operators;
use crate::script::value::{List, Value};
use crate::script_error::{ScriptError, ScriptResult};

impl Interpreter<'_, '_> {
    pub(super) fn evaluate(&mut self, expr: &Expr, scope: &mut Scope<'_>) -> ScriptResult<Value> {
        let value = self.evaluate_kind(expr, scope);
        // A pairing error comes first, since mismatched rows would be the cause of any other error here.
        pairing::check(&mut self.cx.graph, &mut self.cx.executor).and(value).map_err(|error| error.at(expr.span))
    }

    fn evaluate_kind(&mut self, expr: &Expr, scope: &mut Scope<'_>) -> ScriptResult<Value> {
        match &expr.kind {
            ExprKind::Literal(Literal::Integer(integer)) => Ok(Value::Integer(*integer)),
            ExprKind::Literal(Literal::Double(double)) => Ok(Value::Double(*double)),
            ExprKind::Literal(Literal::Boolean(boolean)) => Ok(Value::Boolean(*boolean)),
            ExprKind::Literal(Literal::String(text)) => Ok(Value::string(text)?),
            ExprKind::Variable(slot) => scope.get(*slot),
            ExprKind::Argument { name, default } => match (self.arguments.get(name), default) {
                (Some(text), _) => Ok(Value::parse(text)?),
                (None, Some(default)) => self.evaluate(default, scope),
                (None, None) => Err(self.missing_argument(name).into()),
            },
            ExprKind::Exists(slot) => {
                Ok(Value::Boolean(slot.is_some_and(|slot| !matches!(scope.variables[slot], Variable::Unset))))
            }
            ExprKind::Unary(operator, operand) => {
                let operand = self.evaluate(operand, scope)?;
                self.cx.graph.span = expr.span;
                operators::unary(self.cx, *operator, operand)
            }
            ExprKind::Chain(first, links) if links[0].operator == Operator::MatrixProduct => {
                self.products(first, links, scope)
            }
            ExprKind::Chain(first, links) => self.chain(first, links, scope),
            ExprKind::Index(target, index) => {
                let (target, mut subscripts) = (self.evaluate(target, scope)?, self.subscripts(index, scope)?);
                if self.unfiltered.contains(&expr.span) {
                    subscripts.rows = Subscript::All;
                }
                self.cx.graph.span = expr.span;
                subscripts.read(self.cx, target)
            }
            ExprKind::Call(call) => Ok(self.call(call, expr.span, 1, scope)?.swap_remove(0)),
            ExprKind::List(items) => {
                let entries = items.iter().map(|item| Ok((None, self.evaluate(item, scope)?)));
                Ok(List::value(entries.collect::<ScriptResult<_>>()?)?)
            }
        }
    }

    fn chain(&mut self, first: &Expr, links: &[Link], scope: &mut Scope<'_>) -> ScriptResult<Value> {
        let mut value = self.evaluate(first, scope)?;
        for (position, link) in links.iter().enumerate() {
            let operand = self.evaluate(&link.operand, scope)?;
            self.cx.graph.span = link.span;
            value = operators::binary(self.cx, link.operator, value, operand).map_err(|error| error.at(link.span))?;
            // One generated statement can be longer than a whole graph should be.
            if position % 256 == 255 {
                self.cx.executor.poll(&mut self.cx.graph)?;
            }
        }
        Ok(value)
    }

    /// Evaluates a chain of `%*%`. All factors go to the graph together, so that it can choose their order.
    fn products(&mut self, first: &Expr, links: &[Link], scope: &mut Scope<'_>) -> ScriptResult<Value> {
        let mut factors: Vec<Tensor> = vec![self.evaluate_as(first, scope)?];
        let mut shape = factors[0].shape();
        for link in links {
            let factor: Tensor = self.evaluate_as(&link.operand, scope)?;
            shape = Op::Product.shape(&[shape, factor.shape()]).map_err(|error| {
                let transposes =
                    [(shape.rows == factor.shape().rows, "left"), (shape.cols == factor.shape().cols, "right")];
                let hint = transposes
                    .iter()
                    .find(|(fits, _)| *fits)
                    .map(|(_, side)| format!("did you mean to transpose the {side} side with `t()`?"));
                Box::<ScriptError>::from(Error { help: hint, ..error }).at(link.span)
            })?;
            factors.push(factor);
            self.cx.graph.span = link.span;
        }
        Ok(Value::Matrix(self.cx.graph.product_chain(&factors)?))
    }

    pub(super) fn subscripts(&mut self, index: &Index, scope: &mut Scope<'_>) -> ScriptResult<Subscripts> {
        Ok(Subscripts {
            rows: self.subscript(index.rows.as_ref(), scope)?,
            cols: self.subscript(index.cols.as_ref(), scope)?,
        })
    }

    fn subscript(&mut self, range: Option<&ast::Range>, scope: &mut Scope<'_>) -> ScriptResult<Subscript> {
        let Some(ast::Range { from, to }) = range else { return Ok(Subscript::All) };
        let first = self.evaluate(from, scope)?;
        let subscript = match to {
            None => Subscript::of(self.cx, first),
            Some(to) => {
                self.cx.get(first).and_then(|first| Ok(Subscript::Between(first, self.evaluate_as(to, scope)?)))
            }
        };
        subscript.map_err(|error| error.with_subject("an index").at(from.span))
    }

    /// Evaluates the value for an indexed assignment. In `P[old, "x"] = P[old, "y"] * 2` the value is computed for all
    /// rows and the assignment picks among them, since rows that have been filtered cannot be put back.
    pub(super) fn evaluate_for(
        &mut self,
        value: &Expr,
        index: &Index,
        subscripts: &Subscripts,
        scope: &mut Scope<'_>,
    ) -> ScriptResult<Value> {
        let (Subscript::Condition(cells), Some(condition)) = (&subscripts.rows, &index.rows) else {
            return self.evaluate(value, scope);
        };
        let sources = self.cx.log.sources();
        let is_repeat = |rows: &ast::Range| {
            let words = |rows: &ast::Range| sources.text(rows.from.span).split_whitespace();
            cells.shape() != Shape::SCALAR && rows.to.is_none() && words(rows).eq(words(condition))
        };
        let mut repeats = Vec::new();
        find_in_element_wise(value, &is_repeat, &mut repeats);
        let outer = std::mem::replace(&mut self.unfiltered, repeats);
        let value = self.evaluate(value, scope);
        self.unfiltered = outer;
        value
    }

    fn missing_argument(&self, name: &str) -> Error {
        let flag = if name.parse::<u32>().is_ok() { "-args ...".into() } else { format!("-nvargs {name}=...") };
        let help = match fedra_dml::closest(name, self.arguments.keys().map(String::as_str)) {
            Some(likely) if flag.starts_with("-nvargs") => {
                format!("the command line has `{likely}`; did you mean that?")
            }
            _ => format!("pass it with `{flag}`, or give it a default with `ifdef(${name}, ...)`"),
        };
        Error::invalid(format!("the argument `${name}` was not given")).with_help(help)
    }
}

/// Finds the indices with wanted rows whose cells reach the expression's value only row by row.
fn find_in_element_wise(expr: &Expr, is_wanted: &impl Fn(&ast::Range) -> bool, found: &mut Vec<Span>) {
    let operands: Vec<&Expr> = match &expr.kind {
        ExprKind::Index(_, index) if index.rows.as_ref().is_some_and(is_wanted) => return found.push(expr.span),
        ExprKind::Unary(_, operand) => vec![operand],
        ExprKind::Chain(first, links) if links[0].operator != Operator::MatrixProduct => {
            [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).collect()
        }
        ExprKind::Call(call) => {
            let Callee::Builtin(builtin) = call.callee else { return };
            let arguments = call.arguments.iter().map(|argument| &argument.value);
            let unnamed = call.arguments.iter().filter(|argument| argument.name.is_none()).count();
            match builtin.class() {
                Class::Map | Class::Zip => arguments.collect(),
                Class::Extreme if unnamed > 1 => arguments.collect(),
                _ if matches!(builtin, Builtin::AsDate | Builtin::AsMatrix) => arguments.collect(),
                _ => return,
            }
        }
        _ => return,
    };
    for operand in operands {
        find_in_element_wise(operand, is_wanted, found);
    }
}
