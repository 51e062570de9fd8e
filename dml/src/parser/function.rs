//! Function definitions.

use std::mem;

use super::{Parsed, Parser};
use crate::ast::{Block, Body, Function, Parameter, Type};
use crate::diagnostic::Diagnostic;
use crate::lexer::Kind;
use crate::limits;

impl Parser<'_> {
    /// `f = function(Double x, Double by = 2) return (Double y) { ... }`
    pub(super) fn function(&mut self) -> Parsed<()> {
        let span = self.next().span;
        if self.depth > 0 {
            self.error(Diagnostic::new("a function can be defined only at the top level of a file").at(span));
        }
        let name = self.name("a name")?.to_owned();
        self.take();
        self.take();
        let outer = mem::take(&mut self.variables);
        let definition = self.definition();
        let variables = mem::replace(&mut self.variables, outer).names;
        let (parameters, results, block) = definition?;
        self.functions.push(Function { name, span, parameters, results, body: Body { variables, block } });
        Ok(())
    }

    fn definition(&mut self) -> Parsed<(Vec<Parameter>, Vec<Parameter>, Block)> {
        let parameters = self.declarations("parameter", Self::parameter)?;
        let results = if self.eat(Kind::Return) { self.declarations("result", Self::typed_name)? } else { Vec::new() };
        if !self.at(Kind::OpenBrace) {
            return Err(self.unexpected("`{`"));
        }
        Ok((parameters, results, self.body()?))
    }

    fn declarations(&mut self, noun: &str, declaration: fn(&mut Self) -> Parsed<Parameter>) -> Parsed<Vec<Parameter>> {
        self.expect(Kind::OpenParen, "`(`")?;
        let declared = self.list(Kind::CloseParen, declaration)?;
        if let Some(extra) = declared.get(limits::PARAMETERS) {
            let message = format!("a function can have at most {} {noun}s", limits::PARAMETERS);
            return Err(self.error(Diagnostic::new(message).at(extra.span).with_help("pass a list")));
        }
        for (index, later) in declared.iter().enumerate() {
            if declared[..index].iter().any(|earlier| earlier.slot == later.slot) {
                self.error(Diagnostic::new(format!("the {noun} `{}` is declared twice", later.name)).at(later.span));
            }
        }
        Ok(declared)
    }

    /// `Double by = 2`
    fn parameter(&mut self) -> Parsed<Parameter> {
        let mut parameter = self.typed_name()?;
        if self.eat(Kind::Equals) {
            parameter.default = Some(self.expression()?);
        }
        Ok(parameter)
    }

    /// `Matrix[Double] X`
    fn typed_name(&mut self) -> Parsed<Parameter> {
        if self.at(Kind::Name) && matches!(self.ahead(1).kind, Kind::Comma | Kind::CloseParen | Kind::Equals) {
            let error = Diagnostic::new("a parameter or result needs a type and a name").at(self.next().span);
            return Err(self.error(error.with_help("write, for example, `Double x` or `Matrix[Double] X`")));
        }
        let kind = self.full_type()?;
        let span = self.next().span;
        let slot = self.target()?;
        Ok(Parameter { name: self.text(span).to_owned(), slot, kind, default: None, span })
    }

    /// `Double`, `Scalar[Double]`, `Matrix[Double]`. The type of cells or entries is not enforced.
    fn full_type(&mut self) -> Parsed<Type> {
        if self.at_word("Scalar") || self.at_word("scalar") {
            self.take();
            return self.bracketed_type();
        }
        let kind = self.type_name()?;
        if matches!(kind, Type::Matrix | Type::Frame | Type::List) && self.at(Kind::OpenBracket) {
            self.bracketed_type()?;
        }
        Ok(kind)
    }

    fn bracketed_type(&mut self) -> Parsed<Type> {
        self.expect(Kind::OpenBracket, "`[`")?;
        let kind = self.type_name()?;
        self.expect(Kind::CloseBracket, "`]`")?;
        Ok(kind)
    }

    fn type_name(&mut self) -> Parsed<Type> {
        let name = self.name("a type")?;
        Type::named(name).ok_or_else(|| {
            let help = "the types are Double, Integer, Boolean, String, Matrix[Double], Frame[Unknown], \
                        List[Unknown] and Unknown";
            self.error(Diagnostic::new(format!("unknown type `{name}`")).at(self.previous().span).with_help(help))
        })
    }
}
