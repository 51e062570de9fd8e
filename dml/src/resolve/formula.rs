//! Calls that take a formula.

use super::Resolver;
use crate::ast::{Argument, Call, Callee, ExprKind, Literal};
use crate::diagnostic::Diagnostic;
use crate::formula::{Formula, span_in};
use crate::library;

impl Resolver<'_> {
    /// The form of a library function that takes a formula, if the call names a table or starts with a string.
    pub(super) fn formula_form(&self, call: &Call) -> Option<Callee> {
        let &id = self.visible.get(&format!("{}{}", call.name, library::FORMULA_MARK))?;
        let names_table = call.arguments.iter().any(|it| matches!(it.name.as_deref(), Some("data" | "formula")));
        let starts_with_text = matches!(
            call.arguments.first(),
            Some(Argument { name: None, value, .. }) if matches!(value.kind, ExprKind::Literal(Literal::String(_)))
        );
        (names_table || starts_with_text).then_some(Callee::Function(id))
    }

    /// Reports a mistake in a formula that a call of the library spells out. Its names are known only at run time.
    pub(super) fn check_formula(&mut self, call: &Call) {
        let Callee::Function(id) = call.callee else { return };
        let function = &self.functions[id];
        let takes_formula = function.parameters.first().is_some_and(|first| first.name == "formula");
        let Some(Argument { value, .. }) = call.arguments.iter().find(|argument| argument.parameter == Some(0)) else {
            return;
        };
        if let ExprKind::Literal(Literal::String(text)) = &value.kind
            && takes_formula
            && self.library_files.contains(&function.span.file)
            // Two columns stand in for the table's, so that `.^2` has terms to cross.
            && let Err(mistake) = Formula::parse(text, &["a".into(), "b".into()])
        {
            let span = span_in(value, text, &mistake.place).filter(|_| !mistake.place.is_empty());
            self.error(|_| {
                Diagnostic::new(mistake.message).at(span.unwrap_or(value.span)).with_optional_help(mistake.help)
            });
        }
    }

    /// Advice for a call that does not fit a function's matrix form, and may have meant a formula.
    pub(super) fn formula_advice(&self, call: &Call, callee: Callee) -> Option<&'static str> {
        let Callee::Function(id) = callee else { return None };
        let other = self.visible.get(&format!("{}{}", call.name, library::FORMULA_MARK));
        let first = call.arguments.first().map(|argument| &argument.value.kind);
        match (other, first) {
            (Some(&other), Some(ExprKind::Variable(_))) if other != id && call.arguments.len() == 2 => {
                Some("for a formula, name the table, as in `data=P`")
            }
            (None, Some(ExprKind::Literal(Literal::String(text))))
                if matches!(&call.name[..], "lm" | "glm") && text.contains('~') =>
            {
                Some("`regression` takes a formula")
            }
            _ => None,
        }
    }
}
