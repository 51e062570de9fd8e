//! A recursive-descent parser that reports an error and carries on at the next statement.
//!
//! It gives each variable its slot. Calls stay [`Callee::Unknown`](crate::ast::Callee) until all files are read.

mod expression;
mod function;
mod recovery;
mod statement;

use std::collections::{HashMap, HashSet};
use std::mem;

use crate::ast::{Body, Function, Slot};
use crate::diagnostic::{Diagnostic, Report};
use crate::lexer::{Kind, Token, tokenize};
use crate::limits;
use crate::source::Span;

/// One parsed file.
pub struct Module {
    pub main: Body,
    pub functions: Vec<Function>,
    pub imports: Vec<Import>,
    /// The names in all its calls.
    pub called: HashSet<String>,
}

/// `source("path") as namespace`
pub struct Import {
    pub path: String,
    pub namespace: String,
    pub span: Span,
}

/// Parses a file. The module lacks whatever had a syntax error.
pub fn parse(file: u32, text: &str, report: &mut Report) -> Module {
    let mut parser = Parser {
        text,
        tokens: tokenize(file, text),
        position: 0,
        depth: 0,
        deepest: 0,
        open_parentheses: 0,
        variables: Variables::default(),
        functions: Vec::new(),
        imports: Vec::new(),
        called: HashSet::new(),
        report,
        last_error: None,
        gave_up: false,
    };
    let block = parser.statements_until(Kind::End);
    let main = Body { variables: parser.variables.names, block };
    Module { main, functions: parser.functions, imports: parser.imports, called: parser.called }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    position: usize,
    /// How far below the root of the tree the node being parsed is.
    depth: usize,
    /// The greatest depth within that node so far.
    deepest: usize,
    open_parentheses: usize,
    /// The variables of the function being parsed, or else of the main script.
    variables: Variables,
    functions: Vec<Function>,
    imports: Vec<Import>,
    called: HashSet<String>,
    report: &'a mut Report,
    last_error: Option<Span>,
    gave_up: bool,
}

/// A syntax error that is in the report already.
struct Failed;

type Parsed<T> = Result<T, Failed>;

#[derive(Default)]
struct Variables {
    names: Vec<String>,
    slots: HashMap<String, Slot>,
}

impl Variables {
    fn slot(&mut self, name: &str) -> Slot {
        if let Some(&slot) = self.slots.get(name) {
            return slot;
        }
        self.slots.insert(name.to_owned(), self.names.len());
        self.names.push(name.to_owned());
        self.names.len() - 1
    }
}

impl<'a> Parser<'a> {
    fn ahead(&self, distance: usize) -> Token {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn next(&self) -> Token {
        self.ahead(0)
    }

    fn previous(&self) -> Token {
        self.tokens[self.position.saturating_sub(1)]
    }

    fn text(&self, span: Span) -> &'a str {
        &self.text[span.start as usize..span.end as usize]
    }

    /// The span from `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.previous().span)
    }

    fn at(&self, kind: Kind) -> bool {
        self.next().kind == kind
    }

    /// Whether this word is next. It serves words such as `in`, which are keywords only in their place.
    fn at_word(&self, word: &str) -> bool {
        self.text(self.next().span) == word
    }

    fn take(&mut self) -> Token {
        let token = self.next();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    fn eat(&mut self, kind: Kind) -> bool {
        let found = self.at(kind);
        if found {
            self.take();
        }
        found
    }

    fn expect(&mut self, kind: Kind, expected: &str) -> Parsed<Span> {
        if self.at(kind) { Ok(self.take().span) } else { Err(self.unexpected(expected)) }
    }

    fn expect_word(&mut self, word: &str) -> Parsed<Span> {
        if self.at_word(word) { Ok(self.take().span) } else { Err(self.unexpected(&format!("`{word}`"))) }
    }

    fn name(&mut self, expected: &str) -> Parsed<&'a str> {
        let span = self.expect(Kind::Name, expected)?;
        let name = self.text(span);
        if name.len() > limits::NAME_LENGTH {
            let message = format!("this name is longer than the limit of {} characters", limits::NAME_LENGTH);
            return Err(self.error(Diagnostic::new(message).at(span)));
        }
        Ok(name)
    }

    /// `item, item, ...` up to and including `close`, which is `)` or `]`.
    fn list<T>(&mut self, close: Kind, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        if !self.eat(close) {
            items.push(item(self)?);
            while self.eat(Kind::Comma) {
                items.push(item(self)?);
            }
            self.expect(close, if close == Kind::CloseParen { "`,` or `)`" } else { "`,` or `]`" })?;
        }
        items.shrink_to_fit();
        Ok(items)
    }

    /// Parses a child of the current node.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let siblings = mem::replace(&mut self.deepest, self.depth);
        let child = self.check_nesting(self.depth).and_then(|()| parse(self));
        self.depth -= 1;
        self.deepest = self.deepest.max(siblings);
        child
    }

    /// Notes that the node just parsed becomes the first child of a new one, as `x[1]` does in `x[1][2]`.
    /// The tree grows deeper although the parser does not.
    fn deepen(&mut self) -> Parsed<()> {
        self.deepest += 1;
        self.check_nesting(self.deepest)
    }

    fn check_nesting(&mut self, depth: usize) -> Parsed<()> {
        if depth <= limits::NESTING {
            return Ok(());
        }
        let error = Diagnostic::new(format!("this code is nested deeper than the limit of {} levels", limits::NESTING));
        Err(self.give_up(error.at(self.next().span).with_help("move inner parts into variables or functions")))
    }
}
