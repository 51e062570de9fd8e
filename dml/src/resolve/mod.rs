//! Binds calls to their callees, and checks that each variable can have a value where it is read.

mod call;
mod formula;

use std::collections::HashMap;
use std::mem;

use crate::ast::{
    Block, Body, Expr, ExprKind, Function, FunctionId, Literal, Parameter, Program, Slot, Statement, StatementKind,
};
use crate::diagnostic::{Diagnostic, Report};
use crate::hints;
use crate::source::Span;
use crate::suggest::did_you_mean;

/// The functions whose errors are reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// Those in the script's own file and whatever they call, so that one broken function does not spoil a whole
    /// library.
    Reachable,
    Everything,
}

pub fn resolve(program: &mut Program, main_file: u32, coverage: Coverage) -> Result<(), Vec<Diagnostic>> {
    let mut report = Report::default();
    let counts = |function: &Function| coverage == Coverage::Everything || function.span.file == main_file;
    let mut pending: Vec<_> = (0..program.functions.len()).rev().filter(|&id| counts(&program.functions[id])).collect();

    let mut block = mem::take(&mut program.main.block);
    let mut resolver = Resolver::new(program, main_file, &program.main, &block, Some(&mut report));
    resolver.block(&mut block);
    pending.extend(resolver.callees);
    program.main.block = block;

    let mut is_resolved = vec![false; program.functions.len()];
    while let Some(id) = pending.pop() {
        if !mem::replace(&mut is_resolved[id], true) {
            pending.extend(resolve_function(program, id, main_file, Some(&mut report)));
        }
    }
    for id in (0..program.functions.len()).filter(|&id| !is_resolved[id]) {
        resolve_function(program, id, main_file, None);
    }
    report.finish()
}

/// Resolves one function, and returns those that it calls.
fn resolve_function(
    program: &mut Program,
    id: FunctionId,
    main_file: u32,
    report: Option<&mut Report>,
) -> Vec<FunctionId> {
    // The code moves out while it changes, because a recursive call needs to see the function's signature.
    let function = &mut program.functions[id];
    let mut block = mem::take(&mut function.body.block);
    let stand_in = || Expr { kind: ExprKind::Literal(Literal::Integer(0)), span: Span::default() };
    let mut defaults: Vec<_> = defaults_of(function).map(|default| mem::replace(default, stand_in())).collect();

    let function = &program.functions[id];
    let mut resolver = Resolver::new(program, function.span.file, &function.body, &block, report);
    resolver.globals = if function.span.file == main_file { &program.main.variables } else { &[] };
    resolver.function(function, &mut defaults, &mut block);
    let callees = resolver.callees;

    let function = &mut program.functions[id];
    function.body.block = block;
    for (place, default) in defaults_of(function).zip(defaults) {
        *place = default;
    }
    callees
}

fn defaults_of(function: &mut Function) -> impl Iterator<Item = &mut Expr> {
    function.parameters.iter_mut().filter_map(|parameter| parameter.default.as_mut())
}

/// Resolves one body.
struct Resolver<'a> {
    functions: &'a [Function],
    visible: &'a HashMap<String, FunctionId>,
    library_files: &'a [u32],
    variables: &'a [String],
    /// The variables of the main script, if this body is a function whose author may have counted on them.
    globals: &'a [String],
    /// The variables that the body assigns anywhere.
    targets: HashMap<&'a str, Slot>,
    /// For each slot, whether some path to the current point assigns it.
    is_assigned: Vec<bool>,
    /// The assigned slots in order, so that a branch's assignments can be undone.
    assigned: Vec<Slot>,
    is_reported: Vec<bool>,
    in_loop: bool,
    in_default: bool,
    callees: Vec<FunctionId>,
    /// Where errors go. None in a function whose errors are not reported.
    report: Option<&'a mut Report>,
}

impl<'a> Resolver<'a> {
    fn new(program: &'a Program, file: u32, body: &'a Body, block: &Block, report: Option<&'a mut Report>) -> Self {
        let mut targets = HashMap::new();
        block.for_each_target(&mut |slot| {
            targets.insert(body.variables[slot].as_str(), slot);
        });
        Resolver {
            functions: &program.functions,
            visible: &program.visible[file as usize],
            library_files: &program.library_files,
            variables: &body.variables,
            globals: &[],
            targets,
            is_assigned: vec![false; body.variables.len()],
            assigned: Vec::new(),
            is_reported: vec![false; body.variables.len()],
            in_loop: false,
            in_default: false,
            callees: Vec::new(),
            report,
        }
    }

    /// Reports an error. Finding a likely fix is slow, so only an error that will be shown is built.
    fn error(&mut self, build: impl FnOnce(&Self) -> Diagnostic) {
        if let Some(report) = self.report.take() {
            if !report.is_full() {
                report.add(build(self));
            }
            self.report = Some(report);
        }
    }

    fn function(&mut self, function: &'a Function, defaults: &mut [Expr], block: &mut Block) {
        let mut defaults = defaults.iter_mut();
        for parameter in &function.parameters {
            self.in_default = true;
            if parameter.default.is_some() {
                self.expression(defaults.next().expect("one for each such parameter"));
            }
            self.in_default = false;
            self.targets.insert(&parameter.name, parameter.slot);
            self.assign(parameter.slot);
        }
        self.block(block);
        for Parameter { name, slot, span, .. } in &function.results {
            if !self.is_assigned[*slot] && !self.is_reported[*slot] {
                self.error(|this| {
                    Diagnostic::new(format!("`{}` never assigns its result `{name}`", function.name))
                        .at(*span)
                        .with_help(this.similar_variable(name).unwrap_or_else(|| format!("add `{name} = ...`")))
                });
            }
        }
    }

    fn block(&mut self, block: &mut Block) {
        for statement in &mut block.statements {
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &mut Statement) {
        match &mut statement.kind {
            StatementKind::Assign { target, value } => {
                self.expression(value);
                self.assign(*target);
            }
            StatementKind::AssignIndex { target, index, value } => {
                self.read(*target, name_span(statement.span, &self.variables[*target]));
                for part in index.bounds_mut().chain([value]) {
                    self.expression(part);
                }
            }
            StatementKind::Call { targets, call, span } => {
                self.call(call, *span, targets.len());
                for &target in &*targets {
                    self.assign(target);
                }
            }
            StatementKind::If { branches, otherwise } => {
                let mut in_any_branch = Vec::new();
                for (condition, block) in branches {
                    self.expression(condition);
                    let before = self.assigned.len();
                    self.block(block);
                    for slot in self.assigned.drain(before..) {
                        self.is_assigned[slot] = false;
                        in_any_branch.push(slot);
                    }
                }
                self.block(otherwise);
                for slot in in_any_branch {
                    self.assign(slot);
                }
            }
            StatementKind::While { condition, body } => {
                self.expression(condition);
                self.loop_body(body);
            }
            StatementKind::For { variable, from, to, step, body } => {
                for bound in [from, to].into_iter().chain(step) {
                    self.expression(bound);
                }
                self.assign(*variable);
                self.loop_body(body);
            }
        }
    }

    /// Resolves a loop's body, in which one pass may read what the pass before assigned. The outermost loop marks those
    /// variables for the loops inside it too.
    fn loop_body(&mut self, body: &mut Block) {
        let was_in_loop = mem::replace(&mut self.in_loop, true);
        if !was_in_loop {
            body.for_each_target(&mut |slot| self.assign(slot));
        }
        self.block(body);
        self.in_loop = was_in_loop;
    }

    fn expression(&mut self, expression: &mut Expr) {
        match &mut expression.kind {
            ExprKind::Literal(_) | ExprKind::Exists(_) | ExprKind::Argument { .. } => {}
            ExprKind::Variable(slot) => self.read(*slot, expression.span),
            ExprKind::Unary(_, operand) => self.expression(operand),
            ExprKind::Chain(first, links) => {
                self.expression(first);
                for link in links {
                    self.expression(&mut link.operand);
                }
            }
            ExprKind::Index(value, index) => {
                self.expression(value);
                for bound in index.bounds_mut() {
                    self.expression(bound);
                }
            }
            ExprKind::List(items) => {
                for item in items {
                    self.expression(item);
                }
            }
            ExprKind::Call(call) => match self.special_form(call) {
                Some(lowered) => expression.kind = lowered,
                None => self.call(call, expression.span, 1),
            },
        }
    }

    fn assign(&mut self, slot: Slot) {
        if !mem::replace(&mut self.is_assigned[slot], true) {
            self.assigned.push(slot);
        }
    }

    fn read(&mut self, slot: Slot, span: Span) {
        if !self.is_assigned[slot] && !mem::replace(&mut self.is_reported[slot], true) {
            self.error(|this| this.unknown_variable(&this.variables[slot]).at(span));
        }
    }

    fn unknown_variable(&self, name: &str) -> Diagnostic {
        let unknown = Diagnostic::new(format!("unknown variable `{name}`"));
        if self.targets.contains_key(name) && !self.in_default {
            let error = Diagnostic::new(format!("`{name}` is read before it is assigned"));
            error.with_help("no path to this point gives it a value")
        } else if let Some(help) = hints::variable(name) {
            unknown.with_help(help)
        } else if self.in_default {
            Diagnostic::new(format!("a default value cannot use the variable `{name}`"))
                .with_help("it can use the parameters before its own")
        } else if self.globals.iter().any(|global| global == name) {
            unknown.with_help(format!(
                "a function cannot see the variables of the main script: pass `{name}` as an argument"
            ))
        } else {
            let as_function = || self.callee(name).map(|_| format!("`{name}` is a function: call it as `{name}(...)`"));
            unknown.with_optional_help(self.similar_variable(name).or_else(as_function))
        }
    }

    fn similar_variable(&self, name: &str) -> Option<String> {
        did_you_mean(name, self.assigned.iter().map(|&slot| self.variables[slot].as_str()))
    }
}

/// The part of `span` that holds the name that it starts with.
fn name_span(span: Span, name: &str) -> Span {
    Span { end: span.start + name.len() as u32, ..span }
}
