//! Splits text into tokens. Bad input becomes tokens too, which the parser explains when it meets them.

use logos::{Lexer, Logos};

use crate::ast::Operator;
use crate::source::Span;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    #[regex("[A-Za-z][A-Za-z0-9_.]*")]
    Name,
    #[regex(r"\$[A-Za-z0-9][A-Za-z0-9_]*")]
    Argument,
    #[regex("[0-9]+")]
    Integer,
    #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+", priority = 10)]
    Double,
    #[token("TRUE", |_| true)]
    #[token("FALSE", |_| false)]
    Boolean(bool),
    #[regex(r#"["']"#, string)]
    String,

    #[token("if")]
    If,
    #[token("else")]
    Else,
    #[token("while")]
    While,
    #[token("for")]
    For,
    #[token("parfor")]
    Parfor,
    #[token("function")]
    Function,
    #[token("return")]
    Return,

    #[token("^", |_| Operator::Power)]
    #[token("%*%", |_| Operator::MatrixProduct)]
    #[token("%%", |_| Operator::Remainder)]
    #[token("%/%", |_| Operator::Quotient)]
    #[token("*", |_| Operator::Multiply)]
    #[token("/", |_| Operator::Divide)]
    #[token("+", |_| Operator::Add)]
    #[token("-", |_| Operator::Subtract)]
    #[token("<", |_| Operator::Less)]
    #[token("<=", |_| Operator::LessOrEqual)]
    #[token(">", |_| Operator::Greater)]
    #[token(">=", |_| Operator::GreaterOrEqual)]
    #[token("==", |_| Operator::Equal)]
    #[token("!=", |_| Operator::NotEqual)]
    #[regex("&&?", |_| Operator::And)]
    #[regex(r"\|\|?", |_| Operator::Or)]
    Operator(Operator),
    #[token("!")]
    Not,
    #[token("=")]
    Equals,
    #[token("<-")]
    Arrow,
    #[token("+=")]
    PlusEquals,

    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("::")]
    DoubleColon,

    #[regex(r"[ \t\n\x0c]+")]
    #[token("#", line_comment)]
    #[token("/*", block_comment)]
    Blank,
    /// Not DML. The patterns keep whole what other languages or a word processor would write.
    #[regex(r"\*\*|//|[-*/]=|<<-|%[A-Za-z]+%")]
    #[regex("[0-9]+[A-Za-z_][A-Za-z0-9_]*", priority = 1)]
    #[regex("[“”„‘’]", curly_string)]
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
    /// Whether the token is the first on its line. The grammar ignores lines, but error recovery uses them.
    pub starts_line: bool,
}

/// The tokens of a file, without blanks. The last is [`Kind::End`], placed right after the one before it.
pub fn tokenize(file: u32, text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut starts_line = true;
    let mut end = 0;
    for (kind, range) in Kind::lexer(text).spanned() {
        match kind.unwrap_or(Kind::Invalid) {
            Kind::Blank => starts_line |= text[range].contains('\n'),
            kind => {
                end = range.end as u32;
                tokens.push(Token { kind, span: Span { file, start: range.start as u32, end }, starts_line });
                starts_line = false;
            }
        }
    }
    tokens.push(Token { kind: Kind::End, span: Span { file, start: end, end }, starts_line: true });
    tokens
}

/// The operator that `symbol` spells, with nothing around it.
pub fn operator(symbol: &str) -> Option<Operator> {
    let mut lexer = Kind::lexer(symbol);
    match lexer.next()? {
        Ok(Kind::Operator(operator)) if lexer.remainder().is_empty() => Some(operator),
        _ => None,
    }
}

/// The value of a [`Kind::String`] token. An unknown escape keeps its backslash, as patterns like `"\d"` need.
pub fn unquote(token: &str) -> String {
    let mut value = String::with_capacity(token.len());
    let mut characters = token[1..token.len() - 1].chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            value.push(character);
            continue;
        }
        match characters.next() {
            Some('n') => value.push('\n'),
            Some('r') => value.push('\r'),
            Some('t') => value.push('\t'),
            Some(escaped @ ('"' | '\'' | '\\')) => value.push(escaped),
            other => value.extend(['\\'].into_iter().chain(other)),
        }
    }
    value
}

// Strings and comments are scanned by hand: the generated automaton can recurse once for each character.

fn string(lexer: &mut Lexer<Kind>) -> bool {
    let quote = lexer.slice().as_bytes()[0];
    let mut escaped = false;
    let close = lexer.remainder().bytes().position(|byte| {
        let closes = byte == quote && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    bump_to(lexer, close.map(|offset| offset + 1))
}

fn block_comment(lexer: &mut Lexer<Kind>) -> bool {
    bump_to(lexer, lexer.remainder().find("*/").map(|offset| offset + 2))
}

fn line_comment(lexer: &mut Lexer<Kind>) {
    bump_to(lexer, lexer.remainder().find('\n'));
}

/// Takes the quoted text too, which would otherwise be read as code.
fn curly_string(lexer: &mut Lexer<Kind>) {
    let closers =
        if matches!(lexer.slice(), "‘" | "’") { ['\n', '’', '‘', '\''] } else { ['\n', '”', '“', '"'] };
    let close = lexer.remainder().match_indices(closers).next();
    bump_to(lexer, close.map(|(offset, closer)| offset + closer.trim_end().len()));
}

/// Extends the token by `length`, or else to the end of the file, and says whether it was the former.
fn bump_to(lexer: &mut Lexer<Kind>, length: Option<usize>) -> bool {
    lexer.bump(length.unwrap_or(lexer.remainder().len()));
    length.is_some()
}
