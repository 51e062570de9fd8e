//! Prints a tree as DML, with each chain in parentheses and each argument under the name of its parameter.

use crate::ast::*;

/// With `show_deaths`, `†x` marks where `x` dies.
pub fn print(program: &Program, show_deaths: bool) -> String {
    let body = |body: &Body| Printer { program, variables: &body.variables, show_deaths }.lines(&body.block).join("\n");
    let own = program.functions.iter().filter(|function| !program.is_in_library(function.span));
    let functions = own.map(|function| format!("{}:\n{}", function.name, body(&function.body)));
    [body(&program.main)].into_iter().chain(functions).collect::<Vec<_>>().join("\n").trim().to_owned()
}

struct Printer<'a> {
    program: &'a Program,
    variables: &'a [String],
    show_deaths: bool,
}

fn joined<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(separator)
}

impl Printer<'_> {
    fn deaths(&self, slots: &[Slot]) -> Option<String> {
        (self.show_deaths && !slots.is_empty())
            .then(|| joined(slots, " ", |&slot| format!("†{}", self.variables[slot])))
    }

    fn lines(&self, block: &Block) -> Vec<String> {
        let statements = block.statements.iter().map(|statement| {
            let deaths = self.deaths(&statement.dead_after).map(|deaths| format!(" {deaths}"));
            self.statement(&statement.kind) + &deaths.unwrap_or_default()
        });
        self.deaths(&block.dead_on_entry).into_iter().chain(statements).collect()
    }

    fn block(&self, block: &Block) -> String {
        format!("{{{}}}", self.lines(block).join("; "))
    }

    fn statement(&self, statement: &StatementKind) -> String {
        let name = |slot: &Slot| self.variables[*slot].clone();
        match statement {
            StatementKind::Assign { target, value } => format!("{} = {}", name(target), self.expr(value)),
            StatementKind::AssignIndex { target, index, value } => {
                format!("{}{} = {}", name(target), self.index(index), self.expr(value))
            }
            StatementKind::Call { targets, call, .. } if targets.is_empty() => self.call(call),
            StatementKind::Call { targets, call, .. } => {
                format!("[{}] = {}", joined(targets, ", ", name), self.call(call))
            }
            StatementKind::If { branches, otherwise } => {
                let branch =
                    |(test, block): &(Expr, Block)| format!("if {} {} else ", self.expr(test), self.block(block));
                joined(branches, "", branch) + &self.block(otherwise)
            }
            StatementKind::While { condition, body } => format!("while {} {}", self.expr(condition), self.block(body)),
            StatementKind::For { variable, from, to, step, body } => {
                let step = step.as_ref().map(|step| format!(" by {}", self.expr(step))).unwrap_or_default();
                format!("for {} in {}:{}{step} {}", name(variable), self.expr(from), self.expr(to), self.block(body))
            }
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Literal(Literal::Integer(value)) => value.to_string(),
            ExprKind::Literal(Literal::Double(value)) => format!("{value:?}"),
            ExprKind::Literal(Literal::Boolean(value)) => value.to_string(),
            ExprKind::Literal(Literal::String(value)) => format!("{value:?}"),
            ExprKind::Variable(slot) => self.variables[*slot].clone(),
            ExprKind::Argument { name, default: None } => format!("${name}"),
            ExprKind::Argument { name, default: Some(default) } => format!("(${name} or {})", self.expr(default)),
            ExprKind::Exists(slot) => format!("exists({})", slot.map_or("never", |slot| &self.variables[slot])),
            ExprKind::Unary(operator, operand) => format!("{operator:?}({})", self.expr(operand)),
            ExprKind::Chain(first, links) => {
                let link = |link: &Link| format!(" {} {}", link.operator.symbol(), self.expr(&link.operand));
                format!("({}{})", self.expr(first), joined(links, "", link))
            }
            ExprKind::Index(value, index) => self.expr(value) + &self.index(index),
            ExprKind::Call(call) => self.call(call),
            ExprKind::List(items) => format!("[{}]", joined(items, ", ", |item| self.expr(item))),
        }
    }

    fn index(&self, index: &Index) -> String {
        let range = |range: &Option<Range>| match range {
            None => String::new(),
            Some(Range { from, to: None }) => self.expr(from),
            Some(Range { from, to: Some(to) }) => format!("{}:{}", self.expr(from), self.expr(to)),
        };
        format!("[{},{}]", range(&index.rows), range(&index.cols))
    }

    fn call(&self, call: &Call) -> String {
        let argument = |argument: &Argument| {
            let value = self.expr(&argument.value);
            match (call.callee, argument.parameter, &argument.name) {
                (Callee::Function(id), Some(index), _) => {
                    format!("{}={value}", self.program.functions[id].parameters[index].name)
                }
                (_, None, Some(name)) => format!("...{name}={value}"),
                _ => value,
            }
        };
        let unknown = if call.callee == Callee::Unknown { "?" } else { "" };
        format!("{}{unknown}({})", call.name, joined(&call.arguments, ", ", argument))
    }
}
