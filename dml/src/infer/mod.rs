//! Follows kinds, constants and shapes through a program, to find the lines that must fail if they run.
//!
//! It errs towards silence: a loop forgets whatever it assigns, a call or a file gives an unknown value, and code
//! that a constant condition rules out is skipped.

mod builtin;
mod value;

use std::collections::HashMap;
use std::mem;

use value::{Shape, Size, Value};

use crate::ast::{
    Block, Body, Call, Callee, Expr, ExprKind, Function, Index, Link, Operator, Parameter, Program, Range, Slot,
    StatementKind, Type,
};
use crate::diagnostic::{Diagnostic, Report, counted};
use crate::source::Span;

pub fn check(program: &Program) -> Result<(), Vec<Diagnostic>> {
    let mut report = Report::default();
    let mut check_body = |body: &Body, parameters: &[Parameter]| {
        let mut variables = vec![Value::Unknown; body.variables.len()];
        for parameter in parameters {
            variables[parameter.slot] = declared(parameter.kind);
        }
        Inference { functions: &program.functions, variables, history: Vec::new(), report: &mut report }
            .block(&body.block);
    };
    check_body(&program.main, &[]);
    for function in &program.functions {
        check_body(&function.body, &function.parameters);
    }
    report.finish()
}

fn declared(kind: Type) -> Value {
    match kind {
        Type::Double | Type::Integer | Type::Boolean => Value::Scalar(None),
        Type::String => Value::String,
        Type::Matrix => Value::Matrix(Shape::UNKNOWN),
        Type::Frame | Type::List | Type::Any => Value::Unknown,
    }
}

struct Inference<'a> {
    functions: &'a [Function],
    variables: Vec<Value>,
    /// The values that assignments replaced, so that a branch can be undone.
    history: Vec<(Slot, Value)>,
    report: &'a mut Report,
}

impl Inference<'_> {
    fn set(&mut self, slot: Slot, value: Value) {
        if self.variables[slot] != value {
            self.history.push((slot, mem::replace(&mut self.variables[slot], value)));
        }
    }

    /// Takes an operator's result, or reports its failure. The value is then unknown, so no further error follows from
    /// it.
    fn outcome(&mut self, span: Span, result: Result<Value, Diagnostic>) -> Value {
        result.unwrap_or_else(|error| {
            self.report.add(error.at(span));
            Value::Unknown
        })
    }

    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            match &statement.kind {
                StatementKind::Assign { target, value } => {
                    let value = self.expression(value);
                    self.set(*target, value);
                }
                StatementKind::AssignIndex { target, index, value } => self.assign_index(*target, index, value),
                StatementKind::Call { targets, call, .. } => {
                    self.call(call);
                    for &target in targets {
                        self.set(target, Value::Unknown);
                    }
                }
                StatementKind::If { branches, otherwise } => self.if_chain(branches, otherwise),
                StatementKind::While { condition, body } => {
                    if self.condition(condition) != Some(false) {
                        self.loop_body(body);
                    }
                }
                StatementKind::For { variable, from, to, step, body } => {
                    let (from, to) = (self.expression(from).constant(), self.expression(to).constant());
                    let step = step.as_ref().and_then(|step| self.expression(step).constant());
                    let is_empty = from.zip(to).zip(step).is_some_and(|((from, to), step)| (to - from) * step < 0.0);
                    if !is_empty {
                        self.set(*variable, Value::Scalar(None));
                        self.loop_body(body);
                    }
                    self.set(*variable, Value::Unknown);
                }
            }
        }
    }

    fn assign_index(&mut self, target: Slot, index: &Index, value: &Expr) {
        let (place, may_add_columns) = self.index(self.variables[target], index);
        if let (Value::Matrix(place), Value::Matrix(shape)) = (place, self.expression(value))
            && shape.is_not_one_cell()
            && shape.differs_from(place)
        {
            let message = format!("cannot assign a {shape} matrix to a {place} block");
            self.report.add(Diagnostic::new(message).at(value.span));
        }
        if let (Value::Matrix(shape), true) = (self.variables[target], may_add_columns) {
            self.set(target, Value::matrix(shape.rows, None));
        }
    }

    fn if_chain(&mut self, branches: &[(Expr, Block)], otherwise: &Block) {
        let mut possible = 0;
        // For each variable, what the branches that change it leave there, and how many they are.
        let mut changes = HashMap::<Slot, (Value, usize)>::new();
        let arms = branches.iter().map(|(condition, block)| (Some(condition), block)).chain([(None, otherwise)]);
        for (condition, block) in arms {
            let is_taken = condition.map_or(Some(true), |condition| self.condition(condition));
            if is_taken != Some(false) {
                possible += 1;
                for (slot, value) in self.check_and_undo(block) {
                    let (joined, count) = changes.entry(slot).or_insert((value, 0));
                    (*joined, *count) = (joined.or(value), *count + 1);
                }
            }
            if is_taken == Some(true) {
                break;
            }
        }
        for (slot, (value, count)) in changes {
            self.set(slot, if count == possible { value } else { value.or(self.variables[slot]) });
        }
    }

    /// Checks a block, undoes its assignments, and returns the values that it left.
    fn check_and_undo(&mut self, block: &Block) -> HashMap<Slot, Value> {
        let before = self.history.len();
        self.block(block);
        let mut left = HashMap::new();
        for (slot, old) in self.history.drain(before..).rev() {
            left.entry(slot).or_insert(mem::replace(&mut self.variables[slot], old));
        }
        left
    }

    fn loop_body(&mut self, body: &Block) {
        body.for_each_target(&mut |slot| self.set(slot, Value::Unknown));
        self.check_and_undo(body);
    }

    /// Whether a condition holds, if that is certain. One operand of `&` or `|` can decide it.
    fn condition(&mut self, condition: &Expr) -> Option<bool> {
        if let ExprKind::Chain(first, links) = &condition.kind
            && let Some(Link { operator: operator @ (Operator::And | Operator::Or), .. }) = links.first()
        {
            let decisive = Some(*operator == Operator::Or);
            return links.iter().fold(self.condition(first), |left, link| {
                let right = self.condition(&link.operand);
                if left == decisive || right == decisive { decisive } else { left.and(right) }
            });
        }
        self.expression(condition).truth()
    }

    fn expression(&mut self, expression: &Expr) -> Value {
        match &expression.kind {
            ExprKind::Literal(literal) => Value::of_literal(literal),
            ExprKind::Variable(slot) => self.variables[*slot],
            ExprKind::Exists(_) => Value::Scalar(None),
            ExprKind::Argument { .. } | ExprKind::List(_) => Value::Unknown,
            ExprKind::Unary(operator, operand) => {
                let operand = self.expression(operand);
                self.outcome(expression.span, value::unary(*operator, operand))
            }
            ExprKind::Chain(first, links) => {
                let first = self.expression(first);
                links.iter().fold(first, |left, link| {
                    let right = self.expression(&link.operand);
                    self.outcome(link.span, value::binary(link.operator, left, right))
                })
            }
            ExprKind::Index(value, index) => {
                let value = self.expression(value);
                self.index(value, index).0
            }
            ExprKind::Call(call) => self.call(call),
        }
    }

    /// The part that an index picks, and whether its columns may go by name.
    fn index(&mut self, value: Value, index: &Index) -> (Value, bool) {
        let shape = value.shape();
        let (rows, _) = self.range(index.rows.as_ref(), shape.rows, "row");
        let (cols, may_be_names) = self.range(index.cols.as_ref(), shape.cols, "column");
        (if let Value::Matrix(_) = value { Value::matrix(rows, cols) } else { Value::Unknown }, may_be_names)
    }

    /// The length of a range on an axis of this size, and whether it may be a name or a list of names.
    fn range(&mut self, range: Option<&Range>, size: Size, axis: &str) -> (Size, bool) {
        let Some(range) = range else { return (size, false) };
        let first = self.expression(&range.from);
        let from = self.position(first, range.from.span, size, axis);
        let Some(last) = &range.to else {
            return match first {
                Value::Scalar(_) => (Some(1), false),
                Value::String => (Some(1), true),
                // A condition or a list may pick any number.
                Value::Matrix(_) => (None, false),
                Value::Unknown => (None, true),
            };
        };
        let to = self.expression(last);
        let Some((from, to)) = from.zip(self.position(to, last.span, size, axis)) else { return (None, false) };
        if to < from {
            self.report
                .add(Diagnostic::new(format!("the range {from}:{to} is reversed")).at(range.from.span.to(last.span)));
        }
        (to.checked_sub(from).map(|steps| steps + 1), false)
    }

    /// A bound, if it is constant and valid.
    fn position(&mut self, bound: Value, span: Span, size: Size, axis: &str) -> Size {
        let position = bound.constant()?.trunc();
        let help = match size {
            _ if position < 1.0 => "indices start at 1".to_owned(),
            Some(size) if position as u64 > size => format!("the matrix has {}", counted(size as usize, axis)),
            _ => return Some(position as u64),
        };
        self.report.add(Diagnostic::new(format!("index {position} is out of range")).at(span).with_help(help));
        None
    }

    fn call(&mut self, call: &Call) -> Value {
        let values: Vec<_> = call.arguments.iter().map(|argument| self.expression(&argument.value)).collect();
        match call.callee {
            Callee::Builtin(builtin) => return builtin::result(builtin, &call.arguments, &values),
            Callee::Function(id) => self.check_arguments(call, &self.functions[id], &values),
            Callee::Unknown => {}
        }
        Value::Unknown
    }

    fn check_arguments(&mut self, call: &Call, function: &Function, values: &[Value]) {
        for (argument, value) in call.arguments.iter().zip(values) {
            let Some(parameter) = argument.parameter.map(|index| &function.parameters[index]) else { continue };
            let Parameter { name, kind, span, .. } = parameter;
            let shape = value.shape();
            if shape.is_not_one_cell() && matches!(declared(*kind), Value::Scalar(_) | Value::String) {
                let message = format!("`{}` takes a scalar for `{name}`, but gets a {shape} matrix", call.name);
                let error = Diagnostic::new(message).at(argument.value.span);
                self.report.add(error.with_note(*span, format!("declared as {kind} here")));
            }
        }
    }
}
