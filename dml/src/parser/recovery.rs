//! Reports syntax errors, and finds the place to carry on.

use super::{Failed, Parser};
use crate::diagnostic::Diagnostic;
use crate::hints;
use crate::lexer::{Kind, Token};

impl Parser<'_> {
    pub(super) fn error(&mut self, error: Diagnostic) -> Failed {
        if !self.gave_up && self.last_error != error.span {
            self.last_error = error.span;
            self.report.add(error);
        }
        if self.report.is_full() { self.skip_file() } else { Failed }
    }

    /// Reports an error after which the rest of the file would only mislead.
    pub(super) fn give_up(&mut self, error: Diagnostic) -> Failed {
        self.error(error);
        self.skip_file()
    }

    fn skip_file(&mut self) -> Failed {
        self.gave_up = true;
        self.position = self.tokens.len() - 1;
        Failed
    }

    /// Reports that the next token is not what the grammar needs.
    pub(super) fn unexpected(&mut self, expected: &str) -> Failed {
        let (previous, found) = (self.previous(), self.next());
        let text = self.text(found.span);
        if self.is_runaway_string(previous, found) {
            let error = Diagnostic::new("this string runs on into later lines").at(previous.span);
            return self.give_up(error.with_help("is its closing quote missing?"));
        }
        if found.kind == Kind::Invalid {
            let error = hints::invalid_token(text).at(found.span);
            // An unclosed string or comment has taken the rest of the file.
            return if text.contains('\n') { self.give_up(error) } else { self.error(error) };
        }
        let description = match found.kind {
            Kind::End => "the end of the file".to_owned(),
            Kind::String => "a string".to_owned(),
            _ => format!("`{text:.40}`"),
        };
        let error = Diagnostic::new(format!("expected {expected}, found {description}"));
        // What is missing at the end of a line belongs there, and not to the statement that follows.
        let is_cut_short = found.starts_line && self.position > 0 && self.at_statement();
        let span = if is_cut_short { previous.span } else { found.span };
        self.error(error.at(span).with_optional_help(self.hint(previous, found)))
    }

    /// A string with no closing quote ends at the opening quote of the next, whose text then looks like code.
    fn is_runaway_string(&self, previous: Token, found: Token) -> bool {
        previous.kind == Kind::String && !found.starts_line && self.text(previous.span).contains('\n')
    }

    fn hint(&self, previous: Token, found: Token) -> Option<&'static str> {
        match found.kind {
            Kind::Colon if self.ahead(1).starts_line => Some("a body goes in braces, as in `if (x > 0) { ... }`"),
            Kind::Colon => Some("`a:b` works only in an index or a `for` loop; write `seq(a, b)` for a column"),
            Kind::Arrow => Some("`<-` assigns; write `< -` with a space to compare with a negative number"),
            Kind::Equals if previous.starts_line => Some("does the line before end in the middle of an expression?"),
            Kind::Equals => Some("`=` assigns; write `==` to compare"),
            Kind::Argument if previous.kind == Kind::Name => Some("write `l[\"key\"]` for an entry of a list"),
            Kind::If if !found.starts_line => Some("`if` has no value; write `ifelse(test, yes, no)`"),
            Kind::Function => Some("a function is defined by `name = function(...)` at the top level"),
            _ => hints::operator(self.text(found.span)).or(hints::operator(self.text(previous.span))),
        }
    }

    /// Skips the rest of the broken statement that began at token `start`. Its blocks are still searched for errors.
    pub(super) fn recover(&mut self, start: usize) {
        if self.position == start && !self.at(Kind::OpenBrace) {
            self.take();
        }
        self.leave_brackets(start);
        loop {
            match self.next().kind {
                Kind::End | Kind::CloseBrace => return,
                Kind::OpenBrace => _ = self.body(),
                _ if self.at_fresh_statement() => return,
                _ => _ = self.take(),
            }
        }
    }

    /// Moves past the closers of the brackets that are open, if they have any: `rows = 2` in there is no statement.
    fn leave_brackets(&mut self, start: usize) {
        let change = |token: &Token| match token.kind {
            Kind::OpenParen | Kind::OpenBracket => 1,
            Kind::CloseParen | Kind::CloseBracket => -1,
            _ => 0,
        };
        let mut depth: isize = self.tokens[start..self.position].iter().map(change).sum();
        let mut still_open = depth;
        for (index, token) in self.tokens.iter().enumerate().skip(self.position) {
            if still_open <= 0 || matches!(token.kind, Kind::OpenBrace | Kind::CloseBrace) {
                return;
            }
            depth += change(token);
            if depth < still_open {
                still_open = depth;
                self.position = index + 1;
            }
        }
    }

    fn at_fresh_statement(&self) -> bool {
        match self.previous().kind {
            Kind::Semicolon => self.at_statement(),
            Kind::Comma | Kind::OpenParen | Kind::OpenBracket => false,
            Kind::Operator(_) if self.ahead(1).kind != Kind::Equals => false,
            _ => self.next().starts_line && self.at_statement(),
        }
    }

    fn at_statement(&self) -> bool {
        match (self.next().kind, self.ahead(1).kind) {
            (Kind::If | Kind::While | Kind::For | Kind::Parfor, _) => true,
            (Kind::Name, Kind::Equals | Kind::Arrow | Kind::PlusEquals) => true,
            (Kind::Name, Kind::OpenParen | Kind::OpenBracket | Kind::DoubleColon | Kind::Invalid) => true,
            (Kind::Name, _) => hints::statement(self.text(self.next().span)).is_some(),
            _ => self.at_targets(),
        }
    }
}
