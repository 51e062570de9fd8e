//! Walks the syntax tree. It computes nothing on matrices itself: each op goes to the graph, which runs or traces it.

mod assign;
mod branches;
mod call;
mod expression;
mod index;
mod subscript;
mod training;

use std::collections::HashMap;

use fedra_common::memory::Reservation;
use fedra_common::{Error, bail, ensure};
use fedra_dml::Span;
use fedra_dml::ast::{Block, Body, Expr, Program, Slot, Statement, StatementKind};

pub use self::branches::BranchCoverage;
pub use self::call::STACK_BYTES;
use crate::exec::pairing;
use crate::script::Context;
use crate::script::value::{FromValue, Value};
use crate::script_error::ScriptResult;

pub struct Interpreter<'a, 'e> {
    program: &'a Program,
    arguments: &'a HashMap<String, String>,
    cx: &'a mut Context<'e>,
    calls: call::CallDepth,
    branches: Option<&'a mut BranchCoverage>,
    /// While a value is evaluated to be assigned under a condition, its indices that repeat that condition.
    unfiltered: Vec<Span>,
}

#[derive(Clone, Default)]
enum Variable {
    #[default]
    Unset,
    Set(Value),
    /// The value is read this many more times. The last read takes the value, which can then be changed in place.
    Expiring(Value, usize),
    /// The variable was assigned, but nothing will read it again, so its value is gone.
    Dead,
}

/// The variables of the main script or of one call.
struct Scope<'a> {
    body: &'a Body,
    variables: Vec<Variable>,
    _reservation: Reservation,
}

impl<'a> Scope<'a> {
    fn new(body: &'a Body) -> ScriptResult<Self> {
        let _reservation = Reservation::of::<Variable>(body.variables.len())?;
        Ok(Self { body, variables: vec![Variable::Unset; body.variables.len()], _reservation })
    }

    fn set(&mut self, slot: Slot, value: Value) {
        self.variables[slot] = Variable::Set(value);
    }

    fn get(&mut self, slot: Slot) -> ScriptResult<Value> {
        match &mut self.variables[slot] {
            Variable::Set(value) => Ok(value.clone()),
            Variable::Expiring(value, reads @ 2..) => {
                *reads -= 1;
                Ok(value.clone())
            }
            _ => self.take(slot),
        }
    }

    fn take(&mut self, slot: Slot) -> ScriptResult<Value> {
        match std::mem::replace(&mut self.variables[slot], Variable::Dead) {
            Variable::Set(value) | Variable::Expiring(value, _) => Ok(value),
            Variable::Unset | Variable::Dead => {
                Err(Error::invalid(format!("`{}` has no value yet", self.body.variables[slot]))
                    .with_help("the script assigns it only in a branch or loop that has not run")
                    .into())
            }
        }
    }

    /// Counts the last reads that the next statement makes. A slot is listed once for each.
    fn expire(&mut self, slots: &[Slot]) {
        for &slot in slots {
            self.variables[slot] = match std::mem::take(&mut self.variables[slot]) {
                Variable::Set(value) => Variable::Expiring(value, 1),
                Variable::Expiring(value, reads) => Variable::Expiring(value, reads + 1),
                other => other,
            };
        }
    }

    /// Drops values after their last use, which tells the sites what they need not keep.
    fn kill(&mut self, slots: &[Slot]) {
        for &slot in slots {
            if !matches!(self.variables[slot], Variable::Unset) {
                self.variables[slot] = Variable::Dead;
            }
        }
    }
}

impl<'a, 'e> Interpreter<'a, 'e> {
    pub fn new(program: &'a Program, arguments: &'a HashMap<String, String>, cx: &'a mut Context<'e>) -> Self {
        Self { program, arguments, cx, calls: call::CallDepth::from_here(), branches: None, unfiltered: Vec::new() }
    }

    /// Also records which branches the run takes.
    pub fn with_coverage(self, branches: Option<&'a mut BranchCoverage>) -> Self {
        Self { branches, ..self }
    }

    pub fn run(mut self) -> ScriptResult<()> {
        let main = &self.program.main;
        self.block(&main.block, &mut Scope::new(main)?)
    }

    fn block(&mut self, block: &Block, scope: &mut Scope<'_>) -> ScriptResult<()> {
        scope.kill(&block.dead_on_entry);
        for statement in &block.statements {
            if let Some(branches) = &mut self.branches {
                branches.reach(statement);
            }
            scope.expire(&statement.last_read);
            let done = self.statement(statement, scope);
            pairing::check(&mut self.cx.graph, &mut self.cx.executor)
                .and(done)
                .map_err(|error| error.at(statement.span))?;
            scope.kill(&statement.dead_after);
            self.cx.executor.poll(&mut self.cx.graph).map_err(|error| error.at(statement.span))?;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement, scope: &mut Scope<'_>) -> ScriptResult<()> {
        match &statement.kind {
            StatementKind::Assign { target, value } => {
                let value = self.evaluate(value, scope)?;
                scope.set(*target, value);
            }
            StatementKind::AssignIndex { target, index, value } => {
                let subscripts = self.subscripts(index, scope)?;
                let value = self.evaluate_for(value, index, &subscripts, scope)?;
                self.cx.graph.span = statement.span;
                let changed = subscripts.assign(self.cx, scope.take(*target)?, value)?;
                scope.set(*target, changed);
            }
            StatementKind::Call { targets, call, span } => {
                let results = self.call(call, *span, targets.len(), scope).map_err(|error| error.at(*span))?;
                for (&target, value) in targets.iter().zip(results) {
                    scope.set(target, value);
                }
            }
            StatementKind::If { branches, otherwise } => {
                for (condition, block) in branches {
                    if self.evaluate_as(condition, scope)? {
                        return self.block(block, scope);
                    }
                }
                self.block(otherwise, scope)?;
            }
            StatementKind::While { condition, body } => {
                self.cx.executor.enter_loop(&self.cx.graph, None);
                while self.evaluate_as(condition, scope)? {
                    self.block(body, scope)?;
                    self.cx.executor.end_iteration(&mut self.cx.graph)?;
                }
                self.cx.executor.leave_loop();
            }
            StatementKind::For { variable, from, to, step, body } => {
                let (from, to) = (self.evaluate(from, scope)?, self.evaluate(to, scope)?);
                let step = step.as_ref().map(|step| self.evaluate_as(step, scope)).transpose()?;
                let counter = Counter::new(self.cx, from, to, step)?;
                self.cx.executor.enter_loop(&self.cx.graph, Some(counter.count));
                for iteration in 0..counter.count {
                    scope.set(*variable, counter.at(iteration));
                    self.block(body, scope)?;
                    self.cx.executor.end_iteration(&mut self.cx.graph)?;
                }
                self.cx.executor.leave_loop();
            }
        }
        Ok(())
    }

    fn evaluate_as<T: FromValue>(&mut self, expr: &Expr, scope: &mut Scope<'_>) -> ScriptResult<T> {
        let value = self.evaluate(expr, scope)?;
        self.cx.get(value).map_err(|error| error.at(expr.span))
    }
}

/// The values of a `for` loop's variable: integers, unless the step is a fraction.
struct Counter {
    count: u64,
    steps: Steps,
}

enum Steps {
    Whole { from: i128, step: i128 },
    Fractional { from: f64, step: f64 },
}

impl Counter {
    fn new(cx: &mut Context, from: Value, to: Value, step: Option<f64>) -> ScriptResult<Self> {
        if let Some(step) = step.filter(|step| step.fract() != 0.0) {
            let (from, to) = (cx.get(from)?, cx.get(to)?);
            return Ok(Self {
                count: crate::script::builtins::sequence_length(from, to, step)?,
                steps: Steps::Fractional { from, step },
            });
        }
        let (from, to) = (i128::from(cx.get::<i64>(from)?), i128::from(cx.get::<i64>(to)?));
        let step = step.map_or(if from <= to { 1 } else { -1 }, |step| step as i128);
        ensure!(step != 0, "the step of a loop cannot be 0");
        let Ok(count) = u64::try_from(((to - from) * step.signum()).div_euclid(step.saturating_abs()).max(-1) + 1)
        else {
            bail!("the loop is too long to count");
        };
        Ok(Self { count, steps: Steps::Whole { from, step } })
    }

    fn at(&self, iteration: u64) -> Value {
        match self.steps {
            Steps::Whole { from, step } => Value::Integer((from + step * i128::from(iteration)) as i64),
            Steps::Fractional { from, step } => Value::Double(from + step * iteration as f64),
        }
    }
}
