//! Walks the syntax tree. It computes nothing on matrices itself: each op goes to the graph, which runs or traces it.

mod branches;
mod call;
mod expression;
mod index;
mod training;

use std::collections::HashMap;

use fedra_common::memory::Reservation;
use fedra_common::{Error, bail, ensure};
use fedra_dml::ast::{Block, Body, Expr, Program, Slot, Statement, StatementKind};

pub use self::branches::Branches;
pub use self::call::STACK_BYTES;
use crate::exec::pairing;
use crate::script::Context;
use crate::script::value::{FromValue, Value};
use crate::script_error::ScriptResult;

pub struct Interpreter<'a, 'e> {
    program: &'a Program,
    arguments: &'a HashMap<String, String>,
    cx: &'a mut Context<'e>,
    calls: call::Depth,
    branches: Option<&'a mut Branches>,
}

#[derive(Clone, Default)]
enum Variable {
    #[default]
    Unset,
    Set(Value),
    /// It is read this many more times. The last read takes the value, which can then be changed in place.
    Leaving(Value, usize),
    /// It was assigned, but nothing will read it again, so its value is gone.
    Dead,
}

/// The variables of the main script or of one call.
struct Frame<'a> {
    body: &'a Body,
    variables: Vec<Variable>,
    _room: Reservation,
}

impl<'a> Frame<'a> {
    fn new(body: &'a Body) -> ScriptResult<Self> {
        let _room = Reservation::of::<Variable>(body.variables.len())?;
        Ok(Self { body, variables: vec![Variable::Unset; body.variables.len()], _room })
    }

    fn set(&mut self, slot: Slot, value: Value) {
        self.variables[slot] = Variable::Set(value);
    }

    fn get(&mut self, slot: Slot) -> ScriptResult<Value> {
        match &mut self.variables[slot] {
            Variable::Set(value) => Ok(value.clone()),
            Variable::Leaving(value, reads @ 2..) => {
                *reads -= 1;
                Ok(value.clone())
            }
            _ => self.take(slot),
        }
    }

    fn take(&mut self, slot: Slot) -> ScriptResult<Value> {
        match std::mem::replace(&mut self.variables[slot], Variable::Dead) {
            Variable::Set(value) | Variable::Leaving(value, _) => Ok(value),
            Variable::Unset | Variable::Dead => {
                Err(Error::invalid(format!("`{}` has no value yet", self.body.variables[slot]))
                    .with_help("the script assigns it only in a branch or loop that has not run")
                    .into())
            }
        }
    }

    fn hand_over(&mut self, slots: &[Slot]) {
        for &slot in slots {
            self.variables[slot] = match std::mem::take(&mut self.variables[slot]) {
                Variable::Set(value) => Variable::Leaving(value, 1),
                Variable::Leaving(value, reads) => Variable::Leaving(value, reads + 1),
                other => other,
            };
        }
    }

    /// Lets go of values at their last use, which tells the sites what they need not keep.
    fn retire(&mut self, slots: &[Slot]) {
        for &slot in slots {
            if !matches!(self.variables[slot], Variable::Unset) {
                self.variables[slot] = Variable::Dead;
            }
        }
    }
}

impl<'a, 'e> Interpreter<'a, 'e> {
    pub fn new(program: &'a Program, arguments: &'a HashMap<String, String>, cx: &'a mut Context<'e>) -> Self {
        Self { program, arguments, cx, calls: call::Depth::from_here(), branches: None }
    }

    /// Also notes the branches that it does not take.
    pub fn noting(self, branches: Option<&'a mut Branches>) -> Self {
        Self { branches, ..self }
    }

    pub fn run(mut self) -> ScriptResult<()> {
        let main = &self.program.main;
        self.block(&main.block, &mut Frame::new(main)?)
    }

    fn block(&mut self, block: &Block, frame: &mut Frame<'_>) -> ScriptResult<()> {
        frame.retire(&block.dead_on_entry);
        block.statements.iter().try_for_each(|statement| {
            if let Some(branches) = &mut self.branches {
                branches.reach(statement);
            }
            frame.hand_over(&statement.last_read);
            let done = self.statement(statement, frame);
            pairing::check(&mut self.cx.graph, &mut self.cx.executor)
                .and(done)
                .map_err(|stop| stop.at(statement.span))?;
            frame.retire(&statement.dead_after);
            self.cx.executor.poll(&mut self.cx.graph).map_err(|stop| stop.at(statement.span))
        })
    }

    fn statement(&mut self, statement: &Statement, frame: &mut Frame<'_>) -> ScriptResult<()> {
        match &statement.kind {
            StatementKind::Assign { target, value } => {
                let value = self.evaluate(value, frame)?;
                frame.set(*target, value);
            }
            StatementKind::AssignIndex { target, index, value } => {
                let (value, subscripts) = (self.evaluate(value, frame)?, self.subscripts(index, frame)?);
                self.cx.graph.span = statement.span;
                let changed = subscripts.assign(self.cx, frame.take(*target)?, value)?;
                frame.set(*target, changed);
            }
            StatementKind::Call { targets, call, span } => {
                let results = self.call(call, *span, targets.len(), frame).map_err(|stop| stop.at(*span))?;
                targets.iter().zip(results).for_each(|(&target, value)| frame.set(target, value));
            }
            StatementKind::If { branches, otherwise } => {
                for (condition, block) in branches {
                    if self.evaluate_as(condition, frame)? {
                        return self.block(block, frame);
                    }
                }
                self.block(otherwise, frame)?;
            }
            StatementKind::While { condition, body } => {
                self.cx.executor.enter_loop(&self.cx.graph, None);
                while self.evaluate_as(condition, frame)? {
                    self.block(body, frame)?;
                    self.cx.executor.end_iteration(&mut self.cx.graph)?;
                }
                self.cx.executor.leave_loop();
            }
            StatementKind::For { variable, from, to, step, body } => {
                let (from, to) = (self.evaluate(from, frame)?, self.evaluate(to, frame)?);
                let step = step.as_ref().map(|step| self.evaluate_as(step, frame)).transpose()?;
                let counter = Counter::new(self.cx, from, to, step)?;
                self.cx.executor.enter_loop(&self.cx.graph, Some(counter.count));
                for iteration in 0..counter.count {
                    frame.set(*variable, counter.at(iteration));
                    self.block(body, frame)?;
                    self.cx.executor.end_iteration(&mut self.cx.graph)?;
                }
                self.cx.executor.leave_loop();
            }
        }
        Ok(())
    }

    fn evaluate_as<T: FromValue>(&mut self, expr: &Expr, frame: &mut Frame<'_>) -> ScriptResult<T> {
        let value = self.evaluate(expr, frame)?;
        self.cx.get(value).map_err(|stop| stop.at(expr.span))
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
