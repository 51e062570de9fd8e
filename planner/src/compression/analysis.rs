//! Follows every read through a program by abstract interpretation: both ways at a branch, and around loops and
//! recursion to a fixed point. A function is analysed once for each distinct set of arguments.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fedra_dml::ast::{Block, Call, Callee, Expr, ExprKind, FunctionId, Index, Slot, Statement, StatementKind};
use fedra_dml::{Operator, Program, Span, Type};

use super::Uses;
use super::domain::{AbstractValue, Extent, OpClass};

/// The analysis gives up past this many steps, some tens of milliseconds, or this many nested calls.
const MAX_STEPS: usize = 1 << 20;
const MAX_CALL_DEPTH: usize = 64;

/// The uses of each read, by its span, or `None` if the analysis gave up.
pub fn uses(program: &Program) -> Option<BTreeMap<Span, Uses>> {
    let mut analysis = Analysis {
        program,
        uses: BTreeMap::new(),
        results: HashMap::new(),
        entered: HashSet::new(),
        callers: Vec::new(),
        used_provisional: false,
        steps_left: MAX_STEPS,
    };
    loop {
        let known = analysis.results.clone();
        analysis.block(&program.main.block, &mut Frame::new(program.main.variables.len(), false))?;
        if !analysis.used_provisional || analysis.results == known {
            return Some(analysis.uses);
        }
        (analysis.uses, analysis.entered) = Default::default();
    }
}

/// A function, its arguments, and whether the call repeats.
type Context = (FunctionId, Vec<AbstractValue>, bool);

struct Analysis<'a> {
    program: &'a Program,
    uses: BTreeMap<Span, Uses>,
    results: HashMap<Context, Vec<AbstractValue>>,
    entered: HashSet<Context>,
    callers: Vec<FunctionId>,
    /// Whether a recursive call may have used results that were not final.
    used_provisional: bool,
    steps_left: usize,
}

#[derive(Clone)]
struct Frame {
    variables: Vec<AbstractValue>,
    /// The reads that variables held on entering the branches and loops around this point. An assignment to such a
    /// variable is a conditional update.
    held_on_entry: BTreeSet<(Slot, Span)>,
    in_loop: bool,
}

impl Frame {
    fn new(variables: usize, in_loop: bool) -> Self {
        Self { variables: vec![AbstractValue::default(); variables], held_on_entry: BTreeSet::new(), in_loop }
    }

    /// The frame for code that may or may not run.
    fn conditional(&self) -> Self {
        let mut inner = self.clone();
        for (slot, value) in self.variables.iter().enumerate() {
            inner.held_on_entry.extend(value.derivations.iter().map(|derivation| (slot, derivation.read)));
        }
        inner
    }

    fn join(&mut self, other: &Self) {
        for (ours, theirs) in self.variables.iter_mut().zip(&other.variables) {
            ours.join(theirs);
        }
    }

    fn forget(&mut self, dead: &[Slot]) {
        for &slot in dead {
            self.variables[slot] = AbstractValue::default();
        }
    }
}

impl Analysis<'_> {
    /// Takes steps from the budget. Here and below, `None` means that the analysis gives up.
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    fn block(&mut self, block: &Block, frame: &mut Frame) -> Option<()> {
        self.spend(
            frame.variables.iter().map(|value| 1 + value.derivations.len()).sum::<usize>() + frame.held_on_entry.len(),
        )?;
        frame.forget(&block.dead_on_entry);
        for statement in &block.statements {
            self.statement(statement, frame)?;
            frame.forget(&statement.dead_after);
        }
        Some(())
    }

    fn statement(&mut self, statement: &Statement, frame: &mut Frame) -> Option<()> {
        let at = statement.span;
        match &statement.kind {
            StatementKind::Assign { target, value } => {
                let value = self.expression(value, frame)?;
                self.assign(*target, value, at, frame);
            }
            StatementKind::AssignIndex { target, index, value } => {
                self.bounds(index, frame)?;
                let arguments = [frame.variables[*target].clone(), self.expression(value, frame)?];
                let value = self.apply(OpClass::Unsupported, &arguments, at, frame)?;
                self.assign(*target, value, at, frame);
            }
            StatementKind::Call { targets, call, span } => {
                let results = self.call(call, *span, frame)?;
                // A built-in's results are all alike.
                for (&target, value) in targets.iter().zip(results.iter().cycle()) {
                    self.assign(target, value.clone(), at, frame);
                }
            }
            StatementKind::If { branches, otherwise } => {
                for (condition, _) in branches {
                    self.expression(condition, frame)?;
                }
                let before = frame.conditional();
                frame.variables.fill(AbstractValue::default());
                for block in branches.iter().map(|(_, block)| block).chain([otherwise]) {
                    let mut inner = before.clone();
                    self.block(block, &mut inner)?;
                    frame.join(&inner);
                }
            }
            StatementKind::While { condition, body } => self.repeat(Some(condition), body, frame)?,
            StatementKind::For { variable, from, to, step, body } => {
                for bound in [from, to].into_iter().chain(step) {
                    self.expression(bound, frame)?;
                }
                frame.variables[*variable] = AbstractValue::default();
                self.repeat(None, body, frame)?;
            }
        }
        Some(())
    }

    fn repeat(&mut self, condition: Option<&Expr>, body: &Block, frame: &mut Frame) -> Option<()> {
        let mut inner = Frame { in_loop: true, ..frame.conditional() };
        loop {
            if let Some(condition) = condition {
                self.expression(condition, &inner)?;
            }
            self.block(body, &mut inner)?;
            inner.join(frame);
            if inner.variables == frame.variables {
                return Some(());
            }
            frame.variables.clone_from(&inner.variables);
        }
    }

    fn assign(&mut self, target: Slot, value: AbstractValue, at: Span, frame: &mut Frame) {
        for &(_, read) in frame.held_on_entry.range((target, Span::default())..(target + 1, Span::default())) {
            self.uses.entry(read).or_default().conditional_update.get_or_insert(at);
        }
        frame.variables[target] = value;
    }

    fn expression(&mut self, expression: &Expr, frame: &Frame) -> Option<AbstractValue> {
        let at = expression.span;
        match &expression.kind {
            ExprKind::Variable(slot) => Some(frame.variables[*slot].clone()),
            ExprKind::Literal(_) | ExprKind::Exists(_) | ExprKind::Argument { default: None, .. } => {
                Some(AbstractValue::default())
            }
            ExprKind::Argument { default: Some(default), .. } => self.expression(default, frame),
            ExprKind::Unary(_, operand) => {
                let operand = self.expression(operand, frame)?;
                self.apply(OpClass::ElementWise, &[operand], at, frame)
            }
            ExprKind::Chain(first, links) => links.iter().try_fold(self.expression(first, frame)?, |left, link| {
                let class =
                    if link.operator == Operator::MatrixProduct { OpClass::Extract } else { OpClass::ElementWise };
                let right = self.expression(&link.operand, frame)?;
                self.apply(class, &[left, right], link.span, frame)
            }),
            ExprKind::Index(value, index) => {
                self.bounds(index, frame)?;
                // `l[i]` may as well be a list's entry, and so is followed further.
                let is_one_column = index.cols.as_ref().is_some_and(|cols| cols.to.is_none());
                let value = self.expression(value, frame)?;
                self.apply(if is_one_column { OpClass::Extract } else { OpClass::Slice }, &[value], at, frame)
            }
            ExprKind::Call(call) => Some(self.call(call, at, frame)?.into_iter().next().unwrap_or_default()),
            ExprKind::List(items) => {
                let items = items.iter().map(|item| self.expression(item, frame)).collect::<Option<Vec<_>>>()?;
                self.apply(OpClass::PassThrough, &items, at, frame)
            }
        }
    }

    fn bounds(&mut self, index: &Index, frame: &Frame) -> Option<()> {
        for bound in index.bounds() {
            self.expression(bound, frame)?;
        }
        Some(())
    }

    fn apply(&mut self, class: OpClass, arguments: &[AbstractValue], at: Span, frame: &Frame) -> Option<AbstractValue> {
        if class == OpClass::Read {
            self.uses.entry(at).or_default();
        }
        for argument in arguments {
            self.spend(1 + argument.derivations.len() * arguments.len())?;
            for derivation in &argument.derivations {
                let uses = self.uses.entry(derivation.read).or_default();
                if frame.in_loop && class.reads_cells() {
                    uses.in_loop.get_or_insert(at);
                }
                if !class.supports(derivation, argument, arguments) {
                    uses.unsupported_op.get_or_insert(at);
                }
            }
        }
        Some(class.result(arguments, at))
    }

    fn call(&mut self, call: &Call, at: Span, frame: &Frame) -> Option<Vec<AbstractValue>> {
        let arguments = call.arguments.iter().map(|argument| self.expression(&argument.value, frame));
        let arguments = arguments.collect::<Option<Vec<_>>>()?;
        let id = match call.callee {
            Callee::Builtin(builtin) => {
                return Some(vec![self.apply(OpClass::of(builtin, &arguments), &arguments, at, frame)?]);
            }
            Callee::Unknown => return Some(vec![self.apply(OpClass::Unsupported, &arguments, at, frame)?]),
            Callee::Function(id) => id,
        };
        let parameters = &self.program.functions[id].parameters;
        let of_default = |kind| AbstractValue::plain(if is_scalar(kind) { Extent::Scalar } else { Extent::Any });
        let mut passed: Vec<AbstractValue> = parameters.iter().map(|parameter| of_default(parameter.kind)).collect();
        for (position, value) in call.arguments.iter().map(|argument| argument.parameter).zip(arguments) {
            if let Some(position) = position.filter(|&position| !is_scalar(parameters[position].kind)) {
                passed[position] = value;
            }
        }
        // Recursion repeats as a loop does.
        let recurses = self.callers.contains(&id);
        self.used_provisional |= recurses;
        let context = (id, passed, frame.in_loop || recurses);
        if self.entered.insert(context.clone()) {
            self.enter(&context)?;
        }
        Some(self.results.get(&context).cloned().unwrap_or_default())
    }

    fn enter(&mut self, context @ (id, arguments, in_loop): &Context) -> Option<()> {
        let function = &self.program.functions[*id];
        let mut frame = Frame::new(function.body.variables.len(), *in_loop);
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            frame.variables[parameter.slot] = argument.clone();
        }
        self.callers.push(*id);
        if self.callers.len() > MAX_CALL_DEPTH {
            return None;
        }
        self.block(&function.body.block, &mut frame)?;
        self.callers.pop();
        let known = self
            .results
            .entry(context.clone())
            .or_insert_with(|| vec![AbstractValue::default(); function.results.len()]);
        for (known, result) in known.iter_mut().zip(&function.results) {
            known.join(&frame.variables[result.slot]);
        }
        Some(())
    }
}

fn is_scalar(kind: Type) -> bool {
    matches!(kind, Type::Double | Type::Integer | Type::Boolean | Type::String)
}
