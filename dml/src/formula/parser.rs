//! Reads a formula, with R's operators and their precedence.

use std::ops::Range;

use logos::Logos;

use super::{Kind, Mistake, Node};

/// The longest formula. One that names 5,000 columns fits.
const MAX_BYTES: usize = 100_000;

/// The deepest nesting of parentheses, calls and signs.
const MAX_DEPTH: usize = 50;

/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 7] = [
    &["|", "||"],
    &["&", "&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["+", "-"],
    &["*", "/"],
    &["%in%", "%%", "%/%"],
    &[":"],
];

/// The level of what `!` applies to.
const COMPARISONS: usize = 2;

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"\s+")]
enum Token {
    #[regex(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?", priority = 5)]
    Number,
    #[regex(r"[\p{L}_.][\p{L}\p{M}\p{N}_.]*")]
    Name,
    #[regex(r"`[^`]+`")]
    QuotedName,
    #[regex(r#""[^"]*"|'[^']*'"#)]
    Text,
    #[regex(r"[-+*/:^~(),]|[=!<>]=?|\|\|?|&&?|%(in|/)?%")]
    Symbol,
}

/// The outcome, if there is one, and the right side.
pub fn parse(text: &str) -> Result<(Option<Node>, Node), Mistake> {
    if text.len() > MAX_BYTES {
        return Err(Mistake::new(&(0..0), format!("a formula may have at most {MAX_BYTES} bytes")));
    }
    let mut tokens = Vec::new();
    for (token, place) in Token::lexer(text).spanned() {
        let message = match text[place.start..].chars().next() {
            Some('"' | '\'' | '`') => "this quote is never closed",
            _ => "a formula cannot have this character",
        };
        let help = "put a column's name in backticks if it has signs or spaces";
        tokens.push((token.map_err(|()| Mistake::new(&place, message).with_help(help))?, place));
    }
    tokens.reverse();
    let mut parser = Parser { text, tokens, end: 0, depth: 0 };
    let outcome = if parser.next_is("~") { None } else { Some(parser.binary(0)?) };
    if !parser.take("~") {
        return Err(parser.unexpected("`~`").with_help("a formula reads `outcome ~ term + term`"));
    }
    let terms = parser.binary(0)?;
    if parser.tokens.is_empty() { Ok((outcome, terms)) } else { Err(parser.unexpected("`+` or another operator")) }
}

struct Parser<'a> {
    text: &'a str,
    /// Those that are left, with the next one last.
    tokens: Vec<(Token, Range<usize>)>,
    /// Where the last token that was taken ends.
    end: usize,
    depth: usize,
}

impl Parser<'_> {
    fn next_is(&self, symbol: &str) -> bool {
        self.tokens.last().is_some_and(|(_, place)| &self.text[place.clone()] == symbol)
    }

    fn advance(&mut self) {
        self.end = self.tokens.pop().map_or(self.end, |(_, place)| place.end);
    }

    fn take(&mut self, symbol: &str) -> bool {
        let is_next = self.next_is(symbol);
        if is_next {
            self.advance();
        }
        is_next
    }

    fn take_any(&mut self, symbols: &[&'static str]) -> Option<&'static str> {
        symbols.iter().copied().find(|symbol| self.take(symbol))
    }

    fn unexpected(&self, wanted: &str) -> Mistake {
        let Some((_, place)) = self.tokens.last() else {
            let last = self.text.floor_char_boundary(self.end.saturating_sub(1))..self.end;
            return Mistake::new(&last, format!("the formula ends where it needs {wanted}"));
        };
        let found = &self.text[place.clone()];
        let help = (found == "=").then(|| "write `==` to compare".into());
        Mistake { help, ..Mistake::new(place, format!("expected {wanted}, found `{found}`")) }
    }

    fn binary(&mut self, level: usize) -> Result<Node, Mistake> {
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        let (first, mut rest) = (self.binary(level + 1)?, Vec::new());
        while let Some(operator) = self.take_any(operators) {
            rest.push((operator, self.binary(level + 1)?));
        }
        let place = first.place.start..self.end;
        Ok(if rest.is_empty() { first } else { Node { kind: Kind::Chain(first.into(), rest), place } })
    }

    /// A power, perhaps after signs. Every recursion passes through here.
    fn signed(&mut self) -> Result<Node, Mistake> {
        let start = self.tokens.last().map_or(self.end..self.end, |(_, place)| place.clone());
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Mistake::new(&start, format!("a formula may be nested at most {MAX_DEPTH} deep")));
        }
        let kind = match self.take_any(&["-", "+", "!"]) {
            Some("!") => Kind::Unary("!", self.binary(COMPARISONS)?.into()),
            Some(sign) => Kind::Unary(sign, self.signed()?.into()),
            None => match (Node { kind: self.operand()?, place: start.start..self.end }) {
                base if self.take("^") => Kind::Chain(base.into(), vec![("^", self.signed()?)]),
                base => base.kind,
            },
        };
        self.depth -= 1;
        Ok(Node { kind, place: start.start..self.end })
    }

    fn operand(&mut self) -> Result<Kind, Mistake> {
        if self.take("(") {
            let (opening, inner) = (self.end - 1..self.end, self.binary(0)?);
            return self.close(&opening).map(|()| Kind::Parentheses(inner.into()));
        }
        let Some((token, place)) = self.tokens.last().filter(|(token, _)| *token != Token::Symbol).cloned() else {
            return Err(self.unexpected("a term"));
        };
        self.advance();
        let word = &self.text[place];
        Ok(match token {
            Token::Number => Kind::Number(word.trim_end_matches('L').parse().expect("the token is a number")),
            Token::Text => Kind::Text(word[1..word.len() - 1].into()),
            Token::QuotedName => Kind::Name(word[1..word.len() - 1].into()),
            _ if self.take("(") => Kind::Call(word.into(), self.arguments()?),
            _ => Kind::Name(word.into()),
        })
    }

    fn arguments(&mut self) -> Result<Vec<(Option<String>, Node)>, Mistake> {
        let (opening, mut arguments) = (self.end - 1..self.end, Vec::new());
        while !self.next_is(")") {
            arguments.push(match self.binary(0)? {
                Node { kind: Kind::Name(name), .. } if self.take("=") => (Some(name), self.binary(0)?),
                value => (None, value),
            });
            if !self.take(",") {
                break;
            }
        }
        self.close(&opening).map(|()| arguments)
    }

    fn close(&mut self, opening: &Range<usize>) -> Result<(), Mistake> {
        match self.take(")") {
            true => Ok(()),
            false if self.tokens.is_empty() => Err(Mistake::new(opening, "this parenthesis is never closed")),
            false => Err(self.unexpected("`)`")),
        }
    }
}
