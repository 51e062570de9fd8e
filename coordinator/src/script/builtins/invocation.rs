//! One call of a built-in, whose arguments are taken by the names of its parameters.

use std::rc::Rc;

use fedra_common::{Error, ensure};
use fedra_dml::ast::Argument;
use fedra_dml::builtins::Builtin;

use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script::value::{FromValue, Value};
use crate::script_error::ScriptResult;

pub struct Invocation<'a, 'e> {
    pub(super) cx: &'a mut Context<'e>,
    pub(super) builtin: Builtin,
    /// The built-in's name as the script spells it.
    pub(super) name: &'a str,
    /// The arguments that have not been taken yet, by parameter.
    given: Vec<Option<Value>>,
    rest: Vec<(Option<Rc<str>>, Value)>,
}

impl<'a, 'e> Invocation<'a, 'e> {
    pub fn new<'t>(
        cx: &'a mut Context<'e>,
        builtin: Builtin,
        name: &'a str,
        arguments: impl Iterator<Item = (&'t Argument, Value)>,
    ) -> Self {
        let (mut given, mut rest) = (vec![None; builtin.parameters().len()], Vec::new());
        for (argument, value) in arguments {
            match argument.parameter {
                Some(parameter) => given[parameter] = Some(value),
                None => rest.push((argument.name.as_deref().map(Rc::from), value)),
            }
        }
        Self { cx, builtin, name, given, rest }
    }

    /// A call that has these arguments, one for each parameter.
    pub(super) fn by_parameter(
        cx: &'a mut Context<'e>,
        builtin: Builtin,
        name: &'a str,
        given: Vec<Option<Value>>,
    ) -> Self {
        Self { cx, builtin, name, given, rest: Vec::new() }
    }

    /// Takes an argument that is a frame, or a matrix that stands for one.
    pub(super) fn table(&mut self, parameter: &str) -> ScriptResult<Frame> {
        match self.get(parameter)? {
            table @ (Value::Frame(_) | Value::Matrix(_)) => table.into_frame(self.cx),
            other => Err(other.type_error("a frame").within(format_args!("`{parameter}` of `{}`", self.name)).into()),
        }
    }

    /// Takes an argument, if the call has it.
    pub(super) fn optional<T: FromValue>(&mut self, parameter: &str) -> ScriptResult<Option<T>> {
        let position = self.builtin.parameters().iter().position(|formal| formal.name == parameter);
        let value = position.and_then(|position| self.given[position].take());
        value.map(|value| self.convert(parameter, value)).transpose()
    }

    pub fn get<T: FromValue>(&mut self, parameter: &str) -> ScriptResult<T> {
        Ok(self.optional(parameter)?.ok_or_else(|| Error::invalid(format!("`{}` needs `{parameter}`", self.name)))?)
    }

    pub(super) fn get_or<T: FromValue>(&mut self, parameter: &str, default: T) -> ScriptResult<T> {
        Ok(self.optional(parameter)?.unwrap_or(default))
    }

    /// Takes an argument that is one of `choices`, and by default the first.
    pub(super) fn choice(&mut self, parameter: &str, choices: &[&'static str]) -> ScriptResult<&'static str> {
        let given: String = self.get_or(parameter, choices[0].into())?;
        let known = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&given));
        Ok(*known.ok_or_else(|| {
            Error::invalid(format!("`{}` does not support `{parameter}={given:?}`", self.name))
                .with_help(format!("use \"{}\"", choices.join("\" or \"")))
        })?)
    }

    /// Takes an argument that is at least 1.
    pub(super) fn count(&mut self, parameter: &str, default: Option<usize>) -> ScriptResult<usize> {
        let count = match default {
            Some(default) => self.get_or(parameter, default)?,
            None => self.get(parameter)?,
        };
        ensure!(count > 0, "`{parameter}` of `{}` must be at least 1", self.name);
        Ok(count)
    }

    /// Whether the call has an argument that has not been taken yet.
    pub(super) fn has(&self, parameter: &str) -> bool {
        self.builtin
            .parameters()
            .iter()
            .zip(&self.given)
            .any(|(formal, given)| formal.name == parameter && given.is_some())
    }

    /// Whether any argument that has not been taken yet is a date, or a frame of dates.
    pub(super) fn has_dates(&self) -> bool {
        self.given.iter().flatten().chain(self.rest.iter().map(|(_, value)| value)).any(Value::is_date)
    }

    /// Whether the call has `na.rm=TRUE`.
    pub(super) fn skips_missing(&mut self) -> ScriptResult<bool> {
        self.get_or("na.rm", false)
    }

    /// Converts an argument that was taken as a plain value first.
    pub(super) fn convert<T: FromValue>(&mut self, parameter: &str, value: Value) -> ScriptResult<T> {
        self.cx.get(value).map_err(|error| error.with_subject(format_args!("`{parameter}` of `{}`", self.name)))
    }

    /// Takes the arguments beyond the parameters.
    pub fn rest(&mut self) -> Vec<(Option<Rc<str>>, Value)> {
        std::mem::take(&mut self.rest)
    }

    /// Takes all arguments that are left, in order. Those beyond the parameters must have no name.
    pub(super) fn all<T: FromValue>(&mut self) -> ScriptResult<Vec<T>> {
        if let Some(name) = self.rest.iter().find_map(|(name, _)| name.as_ref()) {
            return Err(Error::invalid(format!("`{}` has no parameter `{name}`", self.name)).into());
        }
        let given: Vec<Value> = self.given.iter_mut().filter_map(Option::take).collect();
        let values = given.into_iter().chain(self.rest().into_iter().map(|(_, value)| value));
        values
            .map(|value| self.cx.get(value).map_err(|error| error.with_subject(format_args!("`{}`", self.name))))
            .collect()
    }
}
