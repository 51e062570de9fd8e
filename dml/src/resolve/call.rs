//! Calls, and the two forms that only look like calls.

use std::collections::BTreeSet;

use super::{Resolver, name_span};
use crate::ast::{Argument, Call, Callee, ExprKind, Literal};
use crate::binding::Signature;
use crate::builtins::Builtin;
use crate::diagnostic::{Diagnostic, counted};
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::{hints, library};

const EXISTS: &str = "exists";
const IFDEF: &str = "ifdef";

impl Resolver<'_> {
    /// What a name calls. A script function hides a built-in.
    pub(super) fn callee(&self, name: &str) -> Option<Callee> {
        self.visible.get(name).map(|&id| Callee::Function(id)).or_else(|| Builtin::named(name).map(Callee::Builtin))
    }

    /// Resolves a call from which the caller takes `wanted` results. After any error the callee stays unknown.
    pub(super) fn call(&mut self, call: &mut Call, span: Span, wanted: usize) {
        let is_special = matches!(call.name.as_str(), EXISTS | IFDEF) && !self.visible.contains_key(&call.name);
        if is_special {
            return self.error(|_| misused_form(&call.name).at(span));
        }
        for argument in &mut call.arguments {
            self.expression(&mut argument.value);
        }
        self.bind(call, span, wanted);
    }

    fn bind(&mut self, call: &mut Call, span: Span, wanted: usize) {
        let name = call.name.as_str();
        let (callee, signature) = match self.formula_form(call).or_else(|| self.callee(name)) {
            Some(callee @ Callee::Builtin(builtin)) => (callee, Signature::of_builtin(builtin, name)),
            Some(callee @ Callee::Function(id)) => {
                self.callees.push(id);
                (callee, Signature::of_function(&self.functions[id]))
            }
            _ => return self.error(|this| this.unknown_function(name).at(name_span(span, name))),
        };
        let names: Vec<_> = call.arguments.iter().map(|argument| argument.name.as_deref()).collect();
        match signature.bind(&names) {
            Err(mismatch) => {
                let span = mismatch.argument().map_or(span, |argument| call.arguments[argument].value.span);
                self.error(|this| {
                    let error = signature.explain(mismatch, &names).at(span);
                    match this.formula_advice(call, callee) {
                        Some(advice) => error.with_help(advice),
                        None => error,
                    }
                });
            }
            Ok(_) if wanted > signature.results => {
                self.error(|_| too_few_results(name, signature.results, wanted).at(span));
            }
            Ok(parameters) => {
                call.callee = callee;
                for (argument, bound) in call.arguments.iter_mut().zip(parameters) {
                    argument.parameter = bound;
                }
                self.check_formula(call);
            }
        }
    }

    /// Lowers `exists(x)`, `exists("x")` and `ifdef($x, default)`.
    pub(super) fn special_form(&mut self, call: &mut Call) -> Option<ExprKind> {
        if self.visible.contains_key(&call.name) {
            return None;
        }
        match (call.name.as_str(), call.arguments.as_slice()) {
            (EXISTS, [Argument { name: None, value, .. }]) => {
                let name = match &value.kind {
                    ExprKind::Variable(slot) => &self.variables[*slot],
                    ExprKind::Literal(Literal::String(name)) => name,
                    _ => return None,
                };
                Some(ExprKind::Exists(self.targets.get(name.as_str()).copied().filter(|_| !self.in_default)))
            }
            (IFDEF, [Argument { name: None, value, .. }, Argument { name: None, .. }]) => {
                let ExprKind::Argument { name, .. } = &value.kind else { return None };
                let name = name.clone();
                let mut default = call.arguments.pop()?.value;
                self.expression(&mut default);
                Some(ExprKind::Argument { name, default: Some(Box::new(default)) })
            }
            _ => None,
        }
    }

    fn unknown_function(&self, name: &str) -> Diagnostic {
        let visible = || self.visible.keys().map(|name| name.trim_end_matches(library::FORMULA_MARK));
        let imported = || visible().filter_map(|name| name.split_once("::"));
        if let Some((namespace, _)) = name.split_once("::") {
            let namespaces: BTreeSet<_> = imported().map(|(namespace, _)| namespace).collect();
            if !namespaces.contains(namespace) {
                let advice = || format!("`source(\"file.dml\") as {namespace}` names a file of functions");
                return Diagnostic::new(format!("unknown namespace `{namespace}`"))
                    .with_help(did_you_mean(namespace, namespaces).unwrap_or_else(advice));
            }
        }
        let in_namespace = imported().filter(|&(_, function)| function == name).min();
        let builtins = Builtin::all().flat_map(|builtin| builtin.names().iter().copied()).chain(library::exports());
        let help = in_namespace
            .map(|(namespace, _)| format!("did you mean `{namespace}::{name}`?"))
            .or_else(|| hints::function(name).map(str::to_owned))
            .or_else(|| {
                self.targets.contains_key(name).then(|| format!("`{name}` is a variable: index it as `{name}[i, j]`"))
            })
            .or_else(|| did_you_mean(name, visible().chain(builtins.map(|name| name as &str)).chain([EXISTS, IFDEF])));
        Diagnostic::new(format!("unknown function `{name}`")).with_optional_help(help)
    }
}

fn misused_form(name: &str) -> Diagnostic {
    if name == EXISTS {
        Diagnostic::new("`exists` takes the name of one variable, and gives a value")
            .with_help("write `if (exists(x))` or `if (exists(\"x\"))`")
    } else {
        Diagnostic::new("`ifdef` takes a command-line argument and its default, and gives a value")
            .with_help("write `k = ifdef($k, 10)`")
    }
}

fn too_few_results(name: &str, results: usize, wanted: usize) -> Diagnostic {
    if results == 0 {
        Diagnostic::new(format!("`{name}` has no result")).with_help("call it as a statement of its own")
    } else {
        Diagnostic::new(format!("`{name}` has {}, but there are {wanted} targets", counted(results, "result")))
            .with_help("remove the extra targets")
    }
}
