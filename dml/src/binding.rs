//! Matches the arguments of a call to parameters.

use std::collections::HashSet;

use crate::ast::{Function, Parameter};
use crate::builtins::Builtin;
use crate::diagnostic::{Diagnostic, counted};
use crate::suggest::did_you_mean;

/// A parameter as a caller sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FormalParameter<'a> {
    pub name: &'a str,
    pub optional: bool,
    /// Whether only an argument with its name can fill it.
    pub by_name: bool,
}

/// What a caller needs to know of a built-in or script function.
pub(crate) struct Signature<'a> {
    name: &'a str,
    parameters: Vec<FormalParameter<'a>>,
    is_variadic: bool,
    pub results: usize,
}

/// Why a call does not fit, with the index of the argument at fault or of the missing parameter.
#[derive(Clone, Copy)]
pub(crate) enum Mismatch {
    TooMany { argument: usize },
    UnknownName { argument: usize },
    Repeated { argument: usize },
    Missing { parameter: usize },
}

impl Mismatch {
    pub fn argument(self) -> Option<usize> {
        match self {
            Self::TooMany { argument } | Self::UnknownName { argument } | Self::Repeated { argument } => Some(argument),
            Self::Missing { .. } => None,
        }
    }
}

impl Function {
    /// The index of the parameter that takes each argument, given the arguments' names. An error has no span.
    pub fn bind(&self, names: &[Option<&str>]) -> Result<Vec<usize>, Diagnostic> {
        let signature = Signature::of_function(self);
        match signature.bind(names) {
            Ok(parameters) => Ok(parameters.into_iter().flatten().collect()),
            Err(mismatch) => Err(signature.explain(mismatch, names)),
        }
    }
}

impl<'a> Signature<'a> {
    pub fn of_function(function: &'a Function) -> Self {
        let formal =
            |it: &'a Parameter| FormalParameter { name: &it.name, optional: it.default.is_some(), by_name: false };
        Signature {
            name: &function.name,
            parameters: function.parameters.iter().map(formal).collect(),
            is_variadic: false,
            results: function.results.len(),
        }
    }

    /// A built-in's signature. Messages use `alias`, the name that the script chose.
    pub fn of_builtin(builtin: Builtin, alias: &'a str) -> Self {
        Signature {
            name: alias,
            parameters: builtin.parameters().to_vec(),
            is_variadic: builtin.is_variadic(),
            results: builtin.results(),
        }
    }

    /// Gives each argument's parameter. From left to right, a named argument takes its parameter and any other takes
    /// the first that is free. A variadic function keeps what is left over, so `eval("f", name="x")` passes `name` on
    /// to `f`.
    pub fn bind(&self, names: &[Option<&str>]) -> Result<Vec<Option<usize>>, Mismatch> {
        let mut is_free = vec![true; self.parameters.len()];
        let mut seen = HashSet::new();
        let mut bound = Vec::with_capacity(names.len());
        for (argument, &name) in names.iter().enumerate() {
            let wanted = match name {
                Some(name) if !seen.insert(name) => return Err(Mismatch::Repeated { argument }),
                Some(name) => self.parameters.iter().position(|parameter| parameter.name == name),
                None => self.parameters.iter().zip(&is_free).position(|(parameter, &free)| free && !parameter.by_name),
            };
            bound.push(match wanted {
                Some(parameter) if is_free[parameter] => {
                    is_free[parameter] = false;
                    Some(parameter)
                }
                _ if self.is_variadic => None,
                Some(_) => return Err(Mismatch::Repeated { argument }),
                None if name.is_some() => return Err(Mismatch::UnknownName { argument }),
                None => return Err(Mismatch::TooMany { argument }),
            });
        }
        match self.parameters.iter().zip(is_free).position(|(parameter, free)| free && !parameter.optional) {
            Some(parameter) => Err(Mismatch::Missing { parameter }),
            None => Ok(bound),
        }
    }

    pub fn explain(&self, mismatch: Mismatch, names: &[Option<&str>]) -> Diagnostic {
        let function = self.name;
        let name = mismatch.argument().and_then(|argument| names[argument]).unwrap_or_default();
        let mut guess = None;
        let message = match mismatch {
            Mismatch::TooMany { .. } => {
                let positional = || self.parameters.iter().filter(|it| !it.by_name);
                let at_most = if positional().any(|it| it.optional) { "at most " } else { "" };
                let expected = counted(positional().count(), "argument");
                format!("`{function}` takes {at_most}{expected}, but the call has {}", names.len())
            }
            Mismatch::UnknownName { .. } => {
                guess = did_you_mean(name, self.parameters.iter().map(|parameter| parameter.name));
                format!("`{function}` has no parameter `{name}`")
            }
            Mismatch::Repeated { .. } => format!("`{function}` gets the argument `{name}` twice"),
            Mismatch::Missing { parameter } => {
                format!("`{function}` needs the argument `{}`", self.parameters[parameter].name)
            }
        };
        Diagnostic::new(message).with_help(guess.unwrap_or_else(|| self.usage()))
    }

    fn usage(&self) -> String {
        let parameters = self.parameters.iter().map(|it| match (it.by_name, it.optional) {
            (true, _) => format!("{}=", it.name),
            (_, true) => format!("{}?", it.name),
            _ => it.name.to_owned(),
        });
        let words: Vec<_> = parameters.chain(self.is_variadic.then(|| "...".to_owned())).collect();
        format!("its signature is `{}({})`", self.name, words.join(", "))
    }
}
