//! The files, data sets and sites that a script names, as far as that can be told without running it.

use std::collections::{BTreeSet, HashMap};

use crate::ast::{Block, Body, Call, Callee, Expr, ExprKind, Literal, Operator, Program, Slot, StatementKind};
use crate::builtins::Builtin;

/// The longest string that is followed. No path or name is longer, and a string that doubles line after line would
/// exhaust memory.
const MAX_TEXT_BYTES: usize = 4096;

/// What a script's calls of `read`, `write` and `federated` name.
#[derive(Debug, Default, PartialEq)]
pub struct References {
    /// The paths of `read`.
    pub reads: BTreeSet<String>,
    /// The paths of `write`.
    pub writes: BTreeSet<String>,
    pub federated_calls: BTreeSet<FederatedCall>,
}

/// One call of `federated`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FederatedCall {
    /// A call by name. A name or a list that is not known is None, and stands for any data set or any site.
    DataSet {
        name: Option<String>,
        sites: Option<Vec<String>>,
    },
    Addresses(Vec<String>),
}

impl References {
    /// Scans a program. A string is known if it is made of literals, the script's `arguments` and variables that are
    /// assigned only once.
    pub fn of(program: &Program, arguments: &HashMap<String, String>) -> Self {
        let mut references = Self::default();
        let own = program.functions.iter().filter(|function| !program.is_in_library(function.span));
        let functions = own.map(|it| (&it.body, it.parameters.iter().map(|parameter| parameter.slot).collect()));
        for (body, parameters) in [(&program.main, Vec::new())].into_iter().chain(functions) {
            Scanner::new(body, &parameters, arguments, &mut references).block(&body.block);
        }
        references
    }
}

/// A scalar that is known without running the script.
#[derive(Clone)]
struct Constant {
    text: String,
    is_string: bool,
}

struct Scanner<'a> {
    arguments: &'a HashMap<String, String>,
    /// How often each variable is assigned.
    assignments: Vec<usize>,
    constants: HashMap<Slot, Constant>,
    lists: HashMap<Slot, Vec<String>>,
    references: &'a mut References,
}

impl<'a> Scanner<'a> {
    fn new(
        body: &Body,
        parameters: &[Slot],
        arguments: &'a HashMap<String, String>,
        references: &'a mut References,
    ) -> Self {
        let mut assignments = vec![0; body.variables.len()];
        for &slot in parameters {
            assignments[slot] += 1;
        }
        body.block.for_each_target(&mut |slot| assignments[slot] += 1);
        Self { arguments, assignments, constants: HashMap::new(), lists: HashMap::new(), references }
    }

    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            match &statement.kind {
                StatementKind::Assign { target, value } => {
                    self.expr(value);
                    if self.assignments[*target] == 1 {
                        self.constants.extend(self.constant(value).map(|constant| (*target, constant)));
                        self.lists.extend(self.list(value).map(|list| (*target, list)));
                    }
                }
                StatementKind::AssignIndex { target, index, value } => {
                    self.lists.remove(target);
                    for expr in index.bounds().chain([value]) {
                        self.expr(expr);
                    }
                }
                StatementKind::Call { call, .. } => {
                    self.call(call);
                    for argument in &call.arguments {
                        self.expr(&argument.value);
                    }
                }
                StatementKind::If { branches, otherwise } => {
                    for (condition, block) in branches {
                        self.expr(condition);
                        self.block(block);
                    }
                    self.block(otherwise);
                }
                StatementKind::While { condition, body } => {
                    self.expr(condition);
                    self.block(body);
                }
                StatementKind::For { from, to, step, body, .. } => {
                    for expr in [from, to].into_iter().chain(step) {
                        self.expr(expr);
                    }
                    self.block(body);
                }
            }
        }
    }

    fn expr(&mut self, expr: &Expr) {
        expr.walk(&mut |expr| {
            if let ExprKind::Call(call) = &expr.kind {
                self.call(call);
            }
        });
    }

    fn call(&mut self, call: &Call) {
        let Callee::Builtin(builtin) = call.callee else { return };
        let argument = |name: &str| {
            let parameter = builtin.parameters().iter().position(|formal| formal.name == name)?;
            call.arguments.iter().find(|argument| argument.parameter == Some(parameter)).map(|it| &it.value)
        };
        let text = |name| self.text(argument(name)?);
        let list = |name| self.list(argument(name)?);
        match builtin {
            Builtin::Read => self.references.reads.extend(text("path")),
            Builtin::Write => self.references.writes.extend(text("path")),
            Builtin::Federated => {
                let federated_call = match list("addresses") {
                    Some(addresses) => FederatedCall::Addresses(addresses),
                    None => FederatedCall::DataSet { name: text("name"), sites: list("sites") },
                };
                self.references.federated_calls.insert(federated_call);
            }
            _ => {}
        }
    }

    fn text(&self, expr: &Expr) -> Option<String> {
        Some(self.constant(expr)?.text)
    }

    fn constant(&self, expr: &Expr) -> Option<Constant> {
        let constant = match &expr.kind {
            ExprKind::Literal(Literal::String(text)) => Constant { text: text.clone(), is_string: true },
            ExprKind::Literal(Literal::Integer(number)) => Constant { text: number.to_string(), is_string: false },
            ExprKind::Variable(slot) => self.constants.get(slot)?.clone(),
            ExprKind::Argument { name, default } => match self.arguments.get(name) {
                Some(text) => Constant { text: text.clone(), is_string: text.parse::<f64>().is_err() },
                None => self.constant(default.as_deref()?)?,
            },
            ExprKind::Chain(first, links) => {
                let mut left = self.constant(first)?;
                for link in links {
                    let right = self.constant(&link.operand)?;
                    // Between two numbers `+` adds, and arithmetic is not followed.
                    let joins = link.operator == Operator::Add && (left.is_string || right.is_string);
                    if !joins || left.text.len() > MAX_TEXT_BYTES {
                        return None;
                    }
                    left = Constant { text: left.text + &right.text, is_string: true };
                }
                left
            }
            _ => return None,
        };
        Some(constant).filter(|constant| constant.text.len() <= MAX_TEXT_BYTES)
    }

    fn list(&self, expr: &Expr) -> Option<Vec<String>> {
        match &expr.kind {
            ExprKind::Variable(slot) => self.lists.get(slot).cloned(),
            ExprKind::List(items) => items.iter().map(|item| self.text(item)).collect(),
            ExprKind::Call(call) if call.callee == Callee::Builtin(Builtin::List) => {
                call.arguments.iter().map(|argument| self.text(&argument.value)).collect()
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Sources, load_files};

    #[test]
    fn texts_are_followed_through_arguments_and_variables_that_are_assigned_once() {
        let script = "
            folder = ifdef($in, 'inputs'); both = list('north', $site); i = 1; i = 2
            f = function(string path) return (double s) { s = sum(read(path)) + sum(read('fixed.csv')) }
            X = federated('visits', sites=both); Y = federated('labs' + i)
            if (f('a') > 0) { write(read(folder + '/w' + $k + '.csv'), 'out.csv') }
            Z = federated(addresses=list('a:1/x'), ranges=list(list(0, 0), list(1, 1)))";
        let arguments = [("site", "west"), ("k", "3")].map(|(name, value)| (name.into(), value.into())).into();
        let program = load_files(&[("script.dml", script)], &mut Sources::default()).unwrap();
        let expected = References {
            reads: ["fixed.csv".into(), "inputs/w3.csv".into()].into(),
            writes: ["out.csv".into()].into(),
            federated_calls: BTreeSet::from([
                FederatedCall::DataSet {
                    name: Some("visits".into()),
                    sites: Some(vec!["north".into(), "west".into()]),
                },
                FederatedCall::DataSet { name: None, sites: None },
                FederatedCall::Addresses(vec!["a:1/x".into()]),
            ]),
        };
        assert_eq!(References::of(&program, &arguments), expected);
    }

    #[test]
    fn a_sum_of_numbers_is_not_taken_for_their_digits_in_a_row() {
        let script =
            "k = 1 + 2; A = read('a' + k); B = read('b' + ($n + 1)); C = read('c' + $n + 1); D = read($n + 'd')";
        let arguments = [("n".into(), "4".into())].into();
        let program = load_files(&[("script.dml", script)], &mut Sources::default()).unwrap();
        assert_eq!(References::of(&program, &arguments).reads, ["c41".into(), "4d".into()].into());
    }
}
