//! Expressions, by precedence climbing.

use super::{Parsed, Parser};
use crate::ast::{Argument, Call, Callee, Expr, ExprKind, Index, Link, Literal, Operator, Range, UnaryOperator};
use crate::diagnostic::Diagnostic;
use crate::lexer::{Kind, unquote};
use crate::source::Span;

/// How tightly an operator binds, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    None,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Modulus,
    MatrixProduct,
    Sign,
    Power,
}

fn precedence(operator: Operator) -> Precedence {
    use Operator::*;
    match operator {
        Or => Precedence::Or,
        And => Precedence::And,
        Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual => Precedence::Comparison,
        Add | Subtract => Precedence::Sum,
        Multiply | Divide => Precedence::Product,
        Remainder | Quotient => Precedence::Modulus,
        MatrixProduct => Precedence::MatrixProduct,
        Power => Precedence::Power,
    }
}

pub(super) fn constant(name: &str) -> Option<f64> {
    match name {
        "pi" => Some(std::f64::consts::PI),
        "Inf" => Some(f64::INFINITY),
        "NaN" => Some(f64::NAN),
        _ => None,
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.operand(Precedence::None)
    }

    fn operand(&mut self, floor: Precedence) -> Parsed<Expr> {
        self.nested(|parser| parser.operators_above(floor))
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn operators_above(&mut self, floor: Precedence) -> Parsed<Expr> {
        let start = self.next().span;
        let mut left = self.prefixed()?;
        while let Kind::Operator(operator) = self.next().kind
            && precedence(operator) > floor
        {
            self.deepen()?;
            let links = self.links(precedence(operator), start)?;
            left = Expr { kind: ExprKind::Chain(Box::new(left), links), span: self.since(start) };
        }
        Ok(left)
    }

    /// `+ b - c`
    fn links(&mut self, level: Precedence, start: Span) -> Parsed<Vec<Link>> {
        // `^` groups to the right, so its operand takes any further `^`.
        let floor = if level == Precedence::Power { Precedence::Sign } else { level };
        let mut links = Vec::with_capacity(1);
        while let Kind::Operator(operator) = self.next().kind
            && precedence(operator) == level
        {
            self.take();
            let operand = self.operand(floor)?;
            links.push(Link { operator, span: self.since(start), operand });
        }
        Ok(links)
    }

    /// `-x`, `!x`
    fn prefixed(&mut self) -> Parsed<Expr> {
        let (operator, floor) = match self.next().kind {
            Kind::Operator(Operator::Add) => (UnaryOperator::Plus, Precedence::Sign),
            Kind::Operator(Operator::Subtract) => (UnaryOperator::Minus, Precedence::Sign),
            Kind::Not => (UnaryOperator::Not, Precedence::Not),
            _ => return self.indexed(),
        };
        let start = self.take().span;
        let operand = Box::new(self.operand(floor)?);
        Ok(Expr { kind: ExprKind::Unary(operator, operand), span: self.since(start) })
    }

    /// `f(x)[1, ][, 2]`
    fn indexed(&mut self) -> Parsed<Expr> {
        let start = self.next().span;
        let mut value = if self.at(Kind::OpenParen) { self.parenthesized() } else { self.primary() }?;
        while self.at(Kind::OpenBracket) && !self.at_detached_targets() {
            self.deepen()?;
            let index = self.index()?;
            value = Expr { kind: ExprKind::Index(Box::new(value), index), span: self.since(start) };
        }
        Ok(value)
    }

    /// In `x = y [a, b] = f()` the brackets start a statement. In `if (y[a, b] = 1)` they are an index and a typo.
    fn at_detached_targets(&self) -> bool {
        self.previous().span.end < self.next().span.start && self.at_targets()
    }

    fn parenthesized(&mut self) -> Parsed<Expr> {
        self.check_nesting(self.open_parentheses + 1)?;
        self.take();
        self.open_parentheses += 1;
        let inner = self.operators_above(Precedence::None);
        self.open_parentheses -= 1;
        let inner = inner?;
        self.expect(Kind::CloseParen, "`)`")?;
        Ok(inner)
    }

    fn primary(&mut self) -> Parsed<Expr> {
        let start = self.next().span;
        let kind = if self.at_call() {
            ExprKind::Call(self.call()?)
        } else if self.eat(Kind::OpenBracket) {
            ExprKind::List(self.list(Kind::CloseBracket, Self::expression)?)
        } else {
            self.atom()?
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    /// `x`, `$x`, `1.5`, `"text"`
    fn atom(&mut self) -> Parsed<ExprKind> {
        let token = self.next();
        let text = self.text(token.span);
        let literal = match token.kind {
            Kind::Boolean(value) => Some(Literal::Boolean(value)),
            Kind::String => Some(Literal::String(unquote(text))),
            Kind::Integer => text.parse().ok().map(Literal::Integer),
            Kind::Double => text.parse().ok().map(Literal::Double),
            Kind::Name if let Some(value) = constant(text) => Some(Literal::Double(value)),
            Kind::Name => return self.name("a name").map(|name| ExprKind::Variable(self.variables.slot(name))),
            Kind::Argument => {
                self.take();
                return Ok(ExprKind::Argument { name: text[1..].to_owned(), default: None });
            }
            _ => return Err(self.unexpected("an expression")),
        };
        self.take();
        literal.map(ExprKind::Literal).ok_or_else(|| {
            let error = Diagnostic::new("this integer does not fit in 64 bits").at(token.span);
            self.error(error.with_help("add `.0` to make it a double"))
        })
    }

    pub(super) fn at_call(&self) -> bool {
        self.at(Kind::Name) && matches!(self.ahead(1).kind, Kind::OpenParen | Kind::DoubleColon)
    }

    /// `namespace::f(1, by=2)`
    pub(super) fn call(&mut self) -> Parsed<Call> {
        let mut name = self.name("a function call")?.to_owned();
        if self.eat(Kind::DoubleColon) {
            name.push_str("::");
            name.push_str(self.name("a function name")?);
        }
        self.expect(Kind::OpenParen, "`(`")?;
        self.called.insert(name.clone());
        Ok(Call { name, callee: Callee::Unknown, arguments: self.list(Kind::CloseParen, Self::argument)? })
    }

    fn argument(&mut self) -> Parsed<Argument> {
        let mut name = None;
        if self.at(Kind::Name) && self.ahead(1).kind == Kind::Equals {
            name = Some(self.name("a name")?.to_owned());
            self.take();
        }
        Ok(Argument { name, parameter: None, value: self.expression()? })
    }

    /// `[1:n, ]`
    pub(super) fn index(&mut self) -> Parsed<Box<Index>> {
        self.take();
        let mut index = Box::new(Index { rows: None, cols: None });
        self.range(&mut index.rows)?;
        if self.eat(Kind::Comma) {
            self.range(&mut index.cols)?;
        }
        self.expect(Kind::CloseBracket, "`]`")?;
        Ok(index)
    }

    /// Fills `range` in place, since a range is large and this frame recurs.
    fn range(&mut self, range: &mut Option<Range>) -> Parsed<()> {
        if !matches!(self.next().kind, Kind::Comma | Kind::CloseBracket) {
            let range = range.insert(Range { from: self.bound()?, to: None });
            if self.eat(Kind::Colon) {
                range.to = Some(self.bound()?);
            }
        }
        Ok(())
    }

    fn bound(&mut self) -> Parsed<Expr> {
        self.refuse_open_range()?;
        let bound = self.expression()?;
        self.refuse_negative_index(&bound)?;
        Ok(bound)
    }

    fn refuse_open_range(&mut self) -> Parsed<()> {
        if !matches!(self.next().kind, Kind::Colon | Kind::Comma | Kind::CloseBracket) {
            return Ok(());
        }
        let help = "write `X[2:nrow(X), ]`; an empty place, as in `X[, 1]`, takes the whole axis";
        Err(self.error(Diagnostic::new("a range needs both ends").at(self.next().span).with_help(help)))
    }

    fn refuse_negative_index(&mut self, bound: &Expr) -> Parsed<()> {
        if let ExprKind::Unary(UnaryOperator::Minus, operand) = &bound.kind
            && let ExprKind::Literal(_) = operand.kind
        {
            let help = "the last row is `X[nrow(X), ]`, and all but the first are `X[2:nrow(X), ]`";
            return Err(self.error(Diagnostic::new("an index cannot be negative").at(bound.span).with_help(help)));
        }
        Ok(())
    }
}
