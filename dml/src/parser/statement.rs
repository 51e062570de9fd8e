//! Statements and blocks.

use std::mem;

use super::expression::constant;
use super::{Failed, Import, Parsed, Parser};
use crate::ast::{Block, Expr, ExprKind, Index, Link, Operator, Range, Slot, Statement, StatementKind};
use crate::binding::Signature;
use crate::builtins::Builtin;
use crate::diagnostic::Diagnostic;
use crate::hints;
use crate::lexer::{Kind, unquote};
use crate::source::Span;

impl Parser<'_> {
    pub(super) fn statements_until(&mut self, close: Kind) -> Block {
        let mut block = Block::default();
        self.skip_semicolons();
        while !self.at(close) && !self.at(Kind::End) {
            self.statement(&mut block);
        }
        block.statements.shrink_to_fit();
        block
    }

    /// One statement, or any number in braces.
    pub(super) fn body(&mut self) -> Parsed<Block> {
        self.nested(|parser| {
            let start = parser.next();
            let mut block = Block::default();
            match start.kind {
                Kind::OpenBrace => {
                    parser.take();
                    block = parser.statements_until(Kind::CloseBrace);
                    parser.close_brace(start.span)?;
                }
                Kind::CloseBrace | Kind::End => return Err(parser.unexpected("a statement or `{`")),
                _ => parser.statement(&mut block),
            }
            Ok(block)
        })
    }

    fn close_brace(&mut self, open: Span) -> Parsed<()> {
        if !self.eat(Kind::CloseBrace) {
            return Err(self.give_up(Diagnostic::new("this `{` is never closed").at(open)));
        }
        self.skip_semicolons();
        Ok(())
    }

    fn skip_semicolons(&mut self) {
        while self.eat(Kind::Semicolon) {}
    }

    /// Adds a statement to `block`, or reports it and skips it. Either way it makes progress.
    fn statement(&mut self, block: &mut Block) {
        let start = self.position;
        let parsed = match (self.next().kind, self.ahead(1).kind) {
            (Kind::If, _) => self.if_chain(block),
            (Kind::While, _) => self.while_loop(block),
            (Kind::For | Kind::Parfor, _) => self.for_loop(block),
            (Kind::Name, Kind::Equals | Kind::Arrow) if self.ahead(2).kind == Kind::Function => self.function(),
            (Kind::Name, Kind::OpenParen) if self.at_word("source") => self.import(),
            (Kind::Name, Kind::OpenParen | Kind::DoubleColon) | (Kind::OpenBracket, _) => self.call_statement(block),
            (Kind::Name, Kind::Equals | Kind::Arrow | Kind::PlusEquals | Kind::OpenBracket) => self.assignment(block),
            _ => Err(self.not_a_statement()),
        };
        if parsed.is_err() {
            self.recover(start);
        }
        self.skip_semicolons();
    }

    fn push(&self, block: &mut Block, start: Span, kind: StatementKind) {
        let last = self.tokens[..self.position].iter().rfind(|token| token.kind != Kind::Semicolon);
        let span = last.map_or(start, |last| start.to(last.span));
        block.statements.push(Statement { kind, span, dead_after: Vec::new(), last_read: Vec::new() });
    }

    fn not_a_statement(&mut self) -> Failed {
        let token = self.next();
        let word = self.text(token.span);
        let foreign = |help| Diagnostic::new(format!("DML has no `{word}` statement")).at(token.span).with_help(help);
        match token.kind {
            // The matching `if` or `{` was most likely skipped along with an earlier error.
            Kind::Else | Kind::CloseBrace if self.last_error.is_some() => Failed,
            Kind::Return => self.error(foreign(hints::RETURN)),
            Kind::Name if let Some(help) = hints::statement(word) => self.error(foreign(help)),
            Kind::Name if self.ahead(1).kind == Kind::Invalid => {
                self.take();
                self.unexpected("`=`")
            }
            Kind::Name if hints::operator(word).is_none() && self.previous().kind != Kind::String => {
                let error = Diagnostic::new(format!("expected `=` or `(` after `{word:.40}`")).at(token.span);
                self.error(error.with_help("a statement assigns a value or calls a function; `print(x)` shows a value"))
            }
            _ => self.unexpected("a statement"),
        }
    }

    /// `if (a) ... else if (b) ... else ...`
    fn if_chain(&mut self, block: &mut Block) -> Parsed<()> {
        let start = self.take().span;
        let mut branches = Vec::with_capacity(1);
        loop {
            branches.push((self.condition()?, self.body()?));
            if !self.eat_else_if() {
                break;
            }
        }
        let otherwise = if self.eat(Kind::Else) { self.body()? } else { Block::default() };
        self.push(block, start, StatementKind::If { branches, otherwise });
        Ok(())
    }

    fn eat_else_if(&mut self) -> bool {
        let is_misspelt = ["elif", "elseif", "elsif"].iter().any(|word| self.at_word(word));
        if is_misspelt && self.ahead(1).kind == Kind::OpenParen {
            let span = self.take().span;
            self.error(
                Diagnostic::new(format!("DML has no `{}`", self.text(span))).at(span).with_help("write `else if`"),
            );
            return true;
        }
        self.ahead(1).kind == Kind::If && self.eat(Kind::Else) && self.eat(Kind::If)
    }

    fn condition(&mut self) -> Parsed<Expr> {
        self.expect(Kind::OpenParen, "`(`")?;
        let condition = self.expression()?;
        self.expect(Kind::CloseParen, "`)`")?;
        Ok(condition)
    }

    /// `while (a) ...`
    fn while_loop(&mut self, block: &mut Block) -> Parsed<()> {
        let start = self.take().span;
        let kind = StatementKind::While { condition: self.condition()?, body: self.body()? };
        self.push(block, start, kind);
        Ok(())
    }

    /// `for (i in 1:n) ...`, `parfor (i in seq(1, n, 2), check=0) ...`
    fn for_loop(&mut self, block: &mut Block) -> Parsed<()> {
        let start = self.take().span;
        self.expect(Kind::OpenParen, "`(`")?;
        let variable = self.target()?;
        self.expect_word("in")?;
        let (from, to, step) = self.sequence()?;
        self.skip_options()?;
        let body = self.body()?;
        self.push(block, start, StatementKind::For { variable, from, to, step, body });
        Ok(())
    }

    fn sequence(&mut self) -> Parsed<(Expr, Expr, Option<Expr>)> {
        let first = self.expression()?;
        if self.eat(Kind::Colon) {
            return Ok((first, self.expression()?, None));
        }
        if let ExprKind::Call(call) = first.kind
            && call.name == "seq"
        {
            let signature = Signature::of_builtin(Builtin::Seq, "seq");
            let names: Vec<_> = call.arguments.iter().map(|argument| argument.name.as_deref()).collect();
            let parameters = signature
                .bind(&names)
                .map_err(|mismatch| self.error(signature.explain(mismatch, &names).at(first.span)))?;
            let mut bounds: Vec<_> = parameters.into_iter().zip(call.arguments).collect();
            bounds.sort_by_key(|&(parameter, _)| parameter);
            let mut bounds = bounds.into_iter().map(|(_, argument)| argument.value);
            if let (Some(from), Some(to)) = (bounds.next(), bounds.next()) {
                return Ok((from, to, bounds.next()));
            }
        }
        let error = Diagnostic::new("a `for` loop runs over `from:to` or `seq(from, to, step)`").at(first.span);
        Err(self.error(error.with_help("to visit the rows of `X`, write `for (i in 1:nrow(X))`")))
    }

    /// `, par=2, mode=LOCAL)`. Options change no result, and their bare words are not variables.
    fn skip_options(&mut self) -> Parsed<()> {
        while self.eat(Kind::Comma) {
            self.name("an option")?;
            self.expect(Kind::Equals, "`=`")?;
            let variables = mem::take(&mut self.variables);
            let value = self.expression();
            self.variables = variables;
            value?;
        }
        self.expect(Kind::CloseParen, "`)`").map(drop)
    }

    /// `source("file.dml") as name`
    fn import(&mut self) -> Parsed<()> {
        let start = self.take().span;
        self.take();
        let path = self.expect(Kind::String, "a path in quotes")?;
        self.expect(Kind::CloseParen, "`)`")?;
        if !self.at_word("as") {
            let error = Diagnostic::new("`source` needs a namespace").at(self.since(start));
            return Err(self.error(error.with_help("add `as name`, and call the file's functions as `name::f(...)`")));
        }
        self.take();
        let namespace = self.name("a namespace")?.to_owned();
        self.imports.push(Import { path: unquote(self.text(path)), namespace, span: self.since(start) });
        Ok(())
    }

    /// Whether `[a, b] =` comes next.
    pub(super) fn at_targets(&self) -> bool {
        let kind = |distance| self.ahead(distance).kind;
        if kind(0) != Kind::OpenBracket {
            return false;
        }
        let mut last = 1;
        while kind(last) == Kind::Name && kind(last + 1) == Kind::Comma {
            last += 2;
        }
        matches!(
            (kind(last), kind(last + 1), kind(last + 2)),
            (Kind::Name, Kind::CloseBracket, Kind::Equals | Kind::Arrow)
        )
    }

    /// `f(x)`, `[a, b] = f(x)`
    fn call_statement(&mut self, block: &mut Block) -> Parsed<()> {
        let start = self.next().span;
        let mut targets = Vec::new();
        if self.eat(Kind::OpenBracket) {
            targets = self.list(Kind::CloseBracket, Self::target)?;
            self.assignment_sign()?;
            if !self.at_call() {
                return Err(self.unexpected("a function call"));
            }
        }
        let name = self.next().span;
        let call = self.call()?;
        self.push(block, start, StatementKind::Call { targets, call, span: self.since(name) });
        Ok(())
    }

    pub(super) fn target(&mut self) -> Parsed<Slot> {
        let name = self.name("a variable name")?;
        if constant(name).is_some() {
            let error = Diagnostic::new(format!("`{name}` is a constant and cannot be assigned"));
            self.error(error.at(self.previous().span).with_help("choose another name"));
        }
        Ok(self.variables.slot(name))
    }

    fn assignment_sign(&mut self) -> Parsed<()> {
        if self.eat(Kind::Arrow) { Ok(()) } else { self.expect(Kind::Equals, "`=`").map(drop) }
    }

    /// `x = e`, `x += e`, `X[i, j] = e`, `X[i, j] += e`
    fn assignment(&mut self, block: &mut Block) -> Parsed<()> {
        let start = self.next().span;
        let target = self.target()?;
        let mut index = if self.at(Kind::OpenBracket) { Some(self.index()?) } else { None };
        let place = self.since(start);
        let value = if self.eat(Kind::PlusEquals) {
            let mut old = Expr { kind: ExprKind::Variable(target), span: start };
            if let Some(index) = &mut index {
                let copy = Box::new(self.share_index(index, block));
                old = Expr { kind: ExprKind::Index(Box::new(old), copy), span: place };
            }
            let operand = self.nested(Self::expression)?;
            let span = self.since(start);
            Expr { kind: ExprKind::Chain(Box::new(old), vec![Link { operator: Operator::Add, span, operand }]), span }
        } else {
            self.assignment_sign()?;
            self.expression()?
        };
        let kind = match index {
            Some(index) => StatementKind::AssignIndex { target, index: *index, value },
            None => StatementKind::Assign { target, value },
        };
        self.push(block, start, kind);
        Ok(())
    }

    /// Copies the index of `X[i, j] += e`. A computed bound, which may be random or may print, must be evaluated
    /// only once, so it first moves to a variable that no script can name.
    fn share_index(&mut self, index: &mut Index, block: &mut Block) -> Index {
        let mut share = |bound: &mut Expr, name: &str| {
            let span = bound.span;
            let kind = match &bound.kind {
                ExprKind::Literal(literal) => ExprKind::Literal(literal.clone()),
                ExprKind::Variable(slot) => ExprKind::Variable(*slot),
                _ => {
                    let target = self.variables.slot(name);
                    let value = mem::replace(bound, Expr { kind: ExprKind::Variable(target), span });
                    let kind = StatementKind::Assign { target, value };
                    block.statements.push(Statement { kind, span, dead_after: Vec::new(), last_read: Vec::new() });
                    ExprKind::Variable(target)
                }
            };
            Expr { kind, span }
        };
        let mut share_range = |range: &mut Range, [from, to]: [&str; 2]| Range {
            from: share(&mut range.from, from),
            to: range.to.as_mut().map(|bound| share(bound, to)),
        };
        Index {
            rows: index.rows.as_mut().map(|rows| share_range(rows, ["(first row)", "(last row)"])),
            cols: index.cols.as_mut().map(|cols| share_range(cols, ["(first column)", "(last column)"])),
        }
    }
}
