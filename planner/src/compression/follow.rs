//! Follows every read through a program by running it on [`Flow`]s in place of values: both ways at a branch, and
//! around loops and recursion until nothing changes. A function is followed once for each distinct set of arguments.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fedra_dml::ast::{Block, Call, Callee, Expr, ExprKind, FunctionId, Index, Slot, Statement, StatementKind};
use fedra_dml::{Operator, Program, Span, Type};

use super::Uses;
use super::flow::{Extent, Flow, Role};

/// The analysis gives up past this many steps, some tens of milliseconds, or this many nested calls.
const MAX_STEPS: usize = 1 << 20;
const MAX_CALL_DEPTH: usize = 64;

/// `None` if it gave up.
pub fn uses(program: &Program) -> Option<BTreeMap<Span, Uses>> {
    let mut follower = Follower {
        program,
        uses: BTreeMap::new(),
        results: HashMap::new(),
        entered: HashSet::new(),
        callers: Vec::new(),
        guessed: false,
        steps_left: MAX_STEPS,
    };
    loop {
        let known = follower.results.clone();
        follower.block(&program.main.block, &mut Frame::new(program.main.variables.len(), false))?;
        if !follower.guessed || follower.results == known {
            return Some(follower.uses);
        }
        (follower.uses, follower.entered) = Default::default();
    }
}

/// A function, its arguments, and whether the call repeats.
type Context = (FunctionId, Vec<Flow>, bool);

struct Follower<'a> {
    program: &'a Program,
    uses: BTreeMap<Span, Uses>,
    results: HashMap<Context, Vec<Flow>>,
    entered: HashSet<Context>,
    callers: Vec<FunctionId>,
    /// Whether a recursive call may have used results that were not final.
    guessed: bool,
    steps_left: usize,
}

#[derive(Clone)]
struct Frame {
    variables: Vec<Flow>,
    /// The reads that variables held on entering the branches and loops around this point.
    at_stake: BTreeSet<(Slot, Span)>,
    in_loop: bool,
}

impl Frame {
    fn new(variables: usize, in_loop: bool) -> Self {
        Self { variables: vec![Flow::default(); variables], at_stake: BTreeSet::new(), in_loop }
    }

    /// For code that may or may not run.
    fn conditional(&self) -> Self {
        let mut inner = self.clone();
        for (slot, flow) in self.variables.iter().enumerate() {
            inner.at_stake.extend(flow.descents.iter().map(|descent| (slot, descent.read)));
        }
        inner
    }

    fn absorb(&mut self, other: &Self) {
        self.variables.iter_mut().zip(&other.variables).for_each(|(ours, theirs)| ours.absorb(theirs));
    }

    fn forget(&mut self, dead: &[Slot]) {
        dead.iter().for_each(|&slot| self.variables[slot] = Flow::default());
    }
}

impl Follower<'_> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    fn block(&mut self, block: &Block, frame: &mut Frame) -> Option<()> {
        self.spend(frame.variables.iter().map(|flow| 1 + flow.descents.len()).sum::<usize>() + frame.at_stake.len())?;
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
                let value = self.apply(Role::Unsupported, &arguments, at, frame)?;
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
                branches.iter().try_for_each(|(condition, _)| self.expression(condition, frame).map(drop))?;
                let before = frame.conditional();
                frame.variables.fill(Flow::default());
                for block in branches.iter().map(|(_, block)| block).chain([otherwise]) {
                    let mut inner = before.clone();
                    self.block(block, &mut inner)?;
                    frame.absorb(&inner);
                }
            }
            StatementKind::While { condition, body } => self.repeat(Some(condition), body, frame)?,
            StatementKind::For { variable, from, to, step, body } => {
                [from, to].into_iter().chain(step).try_for_each(|bound| self.expression(bound, frame).map(drop))?;
                frame.variables[*variable] = Flow::default();
                self.repeat(None, body, frame)?;
            }
        }
        Some(())
    }

    fn repeat(&mut self, condition: Option<&Expr>, body: &Block, frame: &mut Frame) -> Option<()> {
        let mut inner = Frame { in_loop: true, ..frame.conditional() };
        loop {
            condition.into_iter().try_for_each(|condition| self.expression(condition, &inner).map(drop))?;
            self.block(body, &mut inner)?;
            inner.absorb(frame);
            if inner.variables == frame.variables {
                return Some(());
            }
            frame.variables.clone_from(&inner.variables);
        }
    }

    fn assign(&mut self, target: Slot, value: Flow, at: Span, frame: &mut Frame) {
        for &(_, read) in frame.at_stake.range((target, Span::default())..(target + 1, Span::default())) {
            self.uses.entry(read).or_default().conditional_update.get_or_insert(at);
        }
        frame.variables[target] = value;
    }

    fn expression(&mut self, expression: &Expr, frame: &Frame) -> Option<Flow> {
        let at = expression.span;
        match &expression.kind {
            ExprKind::Variable(slot) => Some(frame.variables[*slot].clone()),
            ExprKind::Literal(_) | ExprKind::Exists(_) | ExprKind::Argument { default: None, .. } => {
                Some(Flow::default())
            }
            ExprKind::Argument { default: Some(default), .. } => self.expression(default, frame),
            ExprKind::Unary(_, operand) => {
                let operand = self.expression(operand, frame)?;
                self.apply(Role::CellWise, &[operand], at, frame)
            }
            ExprKind::Chain(first, links) => links.iter().try_fold(self.expression(first, frame)?, |left, link| {
                let role = if link.operator == Operator::MatrixProduct { Role::Extract } else { Role::CellWise };
                let right = self.expression(&link.operand, frame)?;
                self.apply(role, &[left, right], link.span, frame)
            }),
            ExprKind::Index(value, index) => {
                self.bounds(index, frame)?;
                // `l[i]` may as well be a list's entry, and so is followed further.
                let is_one_column = index.cols.as_ref().is_some_and(|cols| cols.to.is_none());
                let value = self.expression(value, frame)?;
                self.apply(if is_one_column { Role::Extract } else { Role::Slice }, &[value], at, frame)
            }
            ExprKind::Call(call) => Some(self.call(call, at, frame)?.into_iter().next().unwrap_or_default()),
            ExprKind::List(items) => {
                let items = items.iter().map(|item| self.expression(item, frame)).collect::<Option<Vec<_>>>()?;
                self.apply(Role::Carry, &items, at, frame)
            }
        }
    }

    fn bounds(&mut self, index: &Index, frame: &Frame) -> Option<()> {
        index.bounds().try_for_each(|bound| self.expression(bound, frame).map(drop))
    }

    fn apply(&mut self, role: Role, arguments: &[Flow], at: Span, frame: &Frame) -> Option<Flow> {
        if role == Role::Read {
            self.uses.entry(at).or_default();
        }
        for holder in arguments {
            self.spend(1 + holder.descents.len() * arguments.len())?;
            for descent in &holder.descents {
                let uses = self.uses.entry(descent.read).or_default();
                if frame.in_loop && role.is_a_use() {
                    uses.in_loop.get_or_insert(at);
                }
                if !role.supports(descent, holder, arguments) {
                    uses.unsupported_op.get_or_insert(at);
                }
            }
        }
        Some(role.result(arguments, at))
    }

    fn call(&mut self, call: &Call, at: Span, frame: &Frame) -> Option<Vec<Flow>> {
        let arguments = call.arguments.iter().map(|argument| self.expression(&argument.value, frame));
        let arguments = arguments.collect::<Option<Vec<_>>>()?;
        let id = match call.callee {
            Callee::Builtin(builtin) => {
                return Some(vec![self.apply(Role::of(builtin, &arguments), &arguments, at, frame)?]);
            }
            Callee::Unknown => return Some(vec![self.apply(Role::Unsupported, &arguments, at, frame)?]),
            Callee::Function(id) => id,
        };
        let parameters = &self.program.functions[id].parameters;
        let of_default = |kind| Flow::plain(if is_scalar(kind) { Extent::Scalar } else { Extent::Any });
        let mut passed: Vec<Flow> = parameters.iter().map(|parameter| of_default(parameter.kind)).collect();
        for (position, flow) in call.arguments.iter().map(|argument| argument.parameter).zip(arguments) {
            if let Some(position) = position.filter(|&position| !is_scalar(parameters[position].kind)) {
                passed[position] = flow;
            }
        }
        // Recursion repeats as a loop does.
        let recurses = self.callers.contains(&id);
        self.guessed |= recurses;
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
        (self.callers.len() <= MAX_CALL_DEPTH).then_some(())?;
        self.block(&function.body.block, &mut frame)?;
        self.callers.pop();
        let known =
            self.results.entry(context.clone()).or_insert_with(|| vec![Flow::default(); function.results.len()]);
        known.iter_mut().zip(&function.results).for_each(|(known, result)| known.absorb(&frame.variables[result.slot]));
        Some(())
    }
}

fn is_scalar(kind: Type) -> bool {
    matches!(kind, Type::Double | Type::Integer | Type::Boolean | Type::String)
}
