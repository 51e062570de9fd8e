//! Calls of script functions and built-ins. A script function is simply run, so its ops join the caller's graph.

use std::rc::Rc;

use fedra_common::{Error, ensure};
use fedra_dml::Span;
use fedra_dml::ast::{Call, Callee, Function};
use fedra_dml::builtins::Builtin;
use fedra_planner::graph::Tensor;

use super::{Interpreter, Scope, training};
use crate::script::builtins::{self, Invocation};
use crate::script::value::{List, Text, Value};
use crate::script_error::ScriptResult;

/// The size of the interpreter's stack. Only what is used takes memory.
pub const STACK_BYTES: usize = 256 << 20;

/// The stack that is left for the deepest expression of the last call, and for dropping the longest chain of nodes.
const STACK_RESERVE: usize = 32 << 20;

const MAX_CALL_DEPTH: usize = 10_000;

pub struct CallDepth {
    calls: usize,
    stack_top: usize,
}

impl CallDepth {
    pub fn from_here() -> Self {
        Self { calls: 0, stack_top: stack_position() }
    }

    /// Whether one more call is too many. Calls from deeply nested code take more stack each, so the stack is checked
    /// too.
    fn is_exceeded(&self) -> bool {
        self.calls >= MAX_CALL_DEPTH || self.stack_top.abs_diff(stack_position()) > STACK_BYTES - STACK_RESERVE
    }
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

impl<'a> Interpreter<'a, '_> {
    /// Makes a call, and gives at least its first `wanted` results.
    pub(super) fn call(
        &mut self,
        call: &Call,
        span: Span,
        wanted: usize,
        scope: &mut Scope<'_>,
    ) -> ScriptResult<Vec<Value>> {
        let values = call
            .arguments
            .iter()
            .map(|argument| self.evaluate(&argument.value, scope))
            .collect::<ScriptResult<Vec<_>>>()?;
        let arguments = call.arguments.iter().zip(values);
        self.cx.graph.span = span;
        match call.callee {
            Callee::Function(id) => {
                let bound = arguments
                    .map(|(argument, value)| (argument.parameter.expect("functions take no further arguments"), value));
                let results = self.run_function(&self.program.functions[id], bound.collect(), span, wanted);
                results.map_err(|error| error.among(&call.arguments))
            }
            Callee::Builtin(builtin) if self.cx.graph.is_body() && builtin.class().has_effect() => {
                let message =
                    format!("this function is traced once and then run many times, so it cannot call `{}`", call.name);
                Err(Error::invalid(message).with_help("pass values in as arguments, and print after the call").into())
            }
            Callee::Builtin(builtin) => {
                // A built-in such as `read` may need the memory of what this statement has dropped so far.
                self.cx.graph.reclaim();
                let mut invocation = Invocation::new(self.cx, builtin, &call.name, arguments);
                // These call a function of the script, which only the interpreter can.
                match builtin {
                    Builtin::Eval | Builtin::EvalList => {
                        let (name, arguments) = (invocation.get("name")?, invocation.rest());
                        Ok(vec![self.eval(name, arguments, span, builtin == Builtin::EvalList)?])
                    }
                    Builtin::Paramserv => {
                        let options = builtins::training_options(&mut invocation)?;
                        Ok(vec![training::paramserv(self, options, span)?])
                    }
                    Builtin::TrainAtSites => {
                        let options = builtins::round_options(&mut invocation)?;
                        Ok(vec![training::train_at_sites(self, options, span)?])
                    }
                    Builtin::Gradient => {
                        let (name, at): (Text, _) = (invocation.get("name")?, invocation.get("at")?);
                        let others = invocation.rest();
                        training::gradient(self, &name, at, others, span)
                    }
                    Builtin::WriteOnnx => {
                        let (name, path): (_, String) = (invocation.get("name")?, invocation.get("path")?);
                        let arguments = (name, invocation.get("fit")?, invocation.get("features")?, path.into());
                        training::write_onnx(self, arguments, span).map(|()| Vec::new())
                    }
                    _ => builtins::run(&mut invocation).map_err(|error| error.among(&call.arguments)),
                }
            }
            Callee::Unknown => Err(Error::invalid(format!("`{}` cannot be called like this", call.name))
                .with_help("`fedra check` tells why")
                .into()),
        }
    }

    /// Runs a script function. Whatever happens inside the library is attributed to the script's call.
    pub(super) fn run_function(
        &mut self,
        function: &Function,
        arguments: Vec<(usize, Value)>,
        span: Span,
        wanted: usize,
    ) -> ScriptResult<Vec<Value>> {
        let (program, outer) = (self.program, self.cx.graph.library_call);
        let is_library = program.is_in_library(function.span);
        self.cx.graph.library_call = outer.or(Some(span)).filter(|_| is_library);
        let results = self.run_body(function, arguments, span, wanted);
        self.cx.graph.library_call = outer;
        if is_library && outer.is_none() {
            return results.map_err(|error| error.hide_library_frames(&function.name, |it| program.is_in_library(it)));
        }
        results
    }

    fn run_body(
        &mut self,
        function: &Function,
        arguments: Vec<(usize, Value)>,
        span: Span,
        wanted: usize,
    ) -> ScriptResult<Vec<Value>> {
        if self.calls.is_exceeded() {
            return Err(Error::invalid(format!("calls are nested too deeply; the limit is {MAX_CALL_DEPTH}"))
                .with_help("check that the recursion ends, or use a loop")
                .into());
        }
        let mut given = vec![None; function.parameters.len()];
        for (parameter, value) in arguments {
            given[parameter] = Some(value);
        }
        let mut scope = Scope::new(&function.body)?;
        self.calls.calls += 1;
        for (parameter, value) in function.parameters.iter().zip(given) {
            let default = || parameter.default.as_ref().expect("arguments were bound to the parameters");
            let value = value.map_or_else(|| self.evaluate(default(), &mut scope), Ok)?;
            let value = value.conform(self.cx, parameter.kind);
            scope.set(
                parameter.slot,
                value
                    .map_err(|error| error.with_subject(format_args!("`{}` of `{}`", parameter.name, function.name)))?,
            );
        }
        self.block(&function.body.block, &mut scope).map_err(|error| error.called_from(span))?;
        self.calls.calls -= 1;

        let results = function.results.iter().take(wanted).map(|result| {
            let value = scope.get(result.slot).and_then(|value| value.conform(self.cx, result.kind));
            value.map_err(|error| {
                error.with_subject(format_args!("the result of `{}`", function.name)).at(result.span).called_from(span)
            })
        });
        results.collect()
    }

    /// The function of this name that the file of `span` sees, or else the script.
    pub(super) fn visible_function(&self, name: &str, span: Span) -> Option<&'a Function> {
        let program = self.program;
        let &id = program.visible[span.file as usize].get(name).or_else(|| program.visible[0].get(name))?;
        Some(&program.functions[id])
    }

    /// The [visible function](Self::visible_function), or an error that suggests a similar name.
    pub(super) fn function_named(&self, name: &str, span: Span) -> Result<&'a Function, Error> {
        self.visible_function(name, span).ok_or_else(|| {
            let visible = &self.program.visible;
            let known = visible[span.file as usize].keys().chain(visible[0].keys()).map(String::as_str);
            let help = fedra_dml::closest(name, known).map(|likely| format!("did you mean {likely:?}?"));
            Error { help, ..Error::invalid(format!("the script has no function {name:?}")) }
        })
    }

    /// Runs a function whose arguments are known only now, and so have yet to be bound to its parameters.
    pub(super) fn call_function(
        &mut self,
        function: &Function,
        arguments: Vec<(Option<Rc<str>>, Value)>,
        span: Span,
        wanted: usize,
    ) -> ScriptResult<Vec<Value>> {
        let names: Vec<Option<&str>> = arguments.iter().map(|(name, _)| name.as_deref()).collect();
        let parameters =
            function.bind(&names).map_err(|wrong| Error { help: wrong.help, ..Error::invalid(wrong.message) })?;
        let bound = parameters.into_iter().zip(arguments.into_iter().map(|(_, value)| value)).collect();
        let results = self.run_function(function, bound, span, wanted);
        self.cx.graph.span = span;
        results
    }

    /// Calls a function by name, with plain arguments or one list of them. Gives the first result, with a number
    /// as a matrix, or else a list of all results.
    fn eval(
        &mut self,
        name: Text,
        mut arguments: Vec<(Option<Rc<str>>, Value)>,
        span: Span,
        as_list: bool,
    ) -> ScriptResult<Value> {
        let function = self.function_named(&name, span)?;
        if let [(None, Value::List(list))] = &arguments[..]
            && !matches!(&function.parameters[..], [only] if only.kind == fedra_dml::ast::Type::List && list.len() != 1)
        {
            arguments = list.entries().cloned().collect();
        }
        ensure!(as_list || !function.results.is_empty(), "`{}` has no result", function.name);
        let mut results = self.call_function(function, arguments, span, if as_list { usize::MAX } else { 1 })?;
        if as_list {
            return Ok(List::value(
                function.results.iter().map(|result| Some(result.name.as_str().into())).zip(results).collect(),
            )?);
        }
        match results.swap_remove(0) {
            number if number.numeric().is_some() => Ok(Value::Matrix(self.cx.get::<Tensor>(number)?)),
            other => Ok(other),
        }
    }
}
