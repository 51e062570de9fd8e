//! A formula's expressions, and the names under which a summary shows them.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use super::Mistake;
use crate::suggest::did_you_mean;

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    /// Its bytes in the formula.
    pub place: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Number(f64),
    Text(String),
    Name(String),
    /// A function's name, and its arguments with theirs.
    Call(String, Vec<(Option<String>, Node)>),
    Parentheses(Box<Node>),
    Unary(&'static str, Box<Node>),
    /// An operand, and then operators that go from left to right, each with its right operand. A long sum is one node,
    /// so that no pass recurses once for each term.
    Chain(Box<Node>, Vec<(&'static str, Node)>),
}

impl Node {
    /// The name of the function that it calls, if it is a call.
    pub fn function(&self) -> Option<&str> {
        if let Kind::Call(name, _) = &self.kind { Some(name) } else { None }
    }

    pub fn is_site(&self) -> bool {
        matches!(&self.kind, Kind::Name(name) if super::is_site(name))
    }

    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake::new(&self.place, message)
    }

    /// A call's argument for each of the parameters, the first `required` of which it must have. As in R, the named
    /// arguments take their parameters first.
    pub fn bind(&self, parameters: &[&str], required: usize) -> Result<Vec<Option<&Node>>, Mistake> {
        let Kind::Call(function, arguments) = &self.kind else { return Err(self.mistake("expected a call")) };
        let mut bound = vec![None; parameters.len()];
        let usage = || format!("write `{function}({})`", parameters.join(", "));
        let (named, unnamed): (Vec<_>, Vec<_>) = arguments.iter().partition(|(name, _)| name.is_some());
        for (name, argument) in named.into_iter().chain(unnamed) {
            let is_wanted = |&at: &usize| name.as_ref().map_or(bound[at].is_none(), |name| parameters[at] == name);
            match ((0..parameters.len()).find(is_wanted), name) {
                (Some(at), _) if bound[at].is_none() => bound[at] = Some(argument),
                (Some(at), _) => return Err(argument.mistake(format!("`{function}` gets `{}` twice", parameters[at]))),
                (None, Some(name)) => {
                    let help = did_you_mean(name, parameters.iter().copied()).unwrap_or_else(usage);
                    return Err(argument.mistake(format!("`{function}` has no parameter `{name}`")).with_help(help));
                }
                (None, None) => {
                    return Err(argument.mistake(format!("`{function}` has too many arguments")).with_help(usage()));
                }
            }
        }
        match bound[..required].iter().position(Option::is_none) {
            Some(at) => Err(self.mistake(format!("`{function}` needs `{}`", parameters[at])).with_help(usage())),
            None => Ok(bound),
        }
    }

    /// Visits the names in it, but for those of functions and arguments.
    pub fn for_names(&self, visit: &mut impl FnMut(&str)) {
        match &self.kind {
            Kind::Number(_) | Kind::Text(_) => {}
            Kind::Name(name) => visit(name),
            Kind::Call(_, arguments) => arguments.iter().for_each(|(_, argument)| argument.for_names(visit)),
            Kind::Parentheses(inner) | Kind::Unary(_, inner) => inner.for_names(visit),
            Kind::Chain(first, rest) => {
                first.for_names(visit);
                rest.iter().for_each(|(_, operand)| operand.for_names(visit));
            }
        }
    }

    /// Its text without the lists of knots, breaks and levels, which would bury a term's name.
    pub fn label(&self) -> String {
        let Kind::Call(function, arguments) = &self.kind else { return self.to_string() };
        let is_list = |node: &Node| matches!(node.function(), Some("c" | "list"));
        let shown = arguments.iter().filter(|(name, node)| !is_list(node) && name.as_deref() != Some("knots"));
        Self { kind: Kind::Call(function.clone(), shown.cloned().collect()), place: 0..0 }.to_string()
    }
}

/// Spaces go where R puts them, so that terms have the names that R gives them.
impl Display for Node {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match &self.kind {
            Kind::Number(number) => write!(out, "{number}"),
            Kind::Text(text) => write!(out, "{text:?}"),
            Kind::Name(name) => out.write_str(name),
            Kind::Parentheses(inner) => write!(out, "({inner})"),
            Kind::Unary(operator, operand) => write!(out, "{operator}{operand}"),
            Kind::Call(function, arguments) => {
                write!(out, "{function}(")?;
                for (at, (name, argument)) in arguments.iter().enumerate() {
                    let name = name.as_ref().map(|name| format!("{name} = ")).unwrap_or_default();
                    write!(out, "{}{name}{argument}", if at > 0 { ", " } else { "" })?;
                }
                out.write_str(")")
            }
            Kind::Chain(first, rest) => {
                write!(out, "{first}")?;
                rest.iter().try_for_each(|(operator, operand)| match *operator {
                    "^" | ":" | "/" | "%%" | "%/%" => write!(out, "{operator}{operand}"),
                    _ => write!(out, " {operator} {operand}"),
                })
            }
        }
    }
}
