//! The script's functions that `paramserv` calls: finding them by name, and passing them what they declare.

use std::path::{Component, Path, PathBuf};

use fedra_common::{Error, Result, ensure};
use fedra_dml::Span;
use fedra_dml::ast::Function;

use crate::script::interpreter::Interpreter;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

fn normalised(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

/// Finds a function by the name that `eval` takes or, as in SystemDS, by `"path/file.dml::name"`.
pub(super) fn function_for<'a>(
    interpreter: &Interpreter<'a, '_>,
    role: &str,
    name: &str,
    span: Span,
) -> Result<&'a Function> {
    let (program, name) = (interpreter.program, name.trim_start_matches(".defaultNS::"));
    let visible = &program.visible[span.file as usize];
    let by_path = || {
        let (path, name) = name.rsplit_once("::")?;
        let file_of = |span| normalised(Path::new(interpreter.cx.log.sources().location(span).file));
        let find = |fits: &dyn Fn(PathBuf) -> bool| {
            program.functions.iter().find(|function| function.name == name && fits(file_of(function.span)))
        };
        // Only names are compared, since a submitted script's files are on no disk here.
        let (written, beside) = (normalised(Path::new(path)), normalised(&file_of(span).with_file_name(path)));
        find(&|file| file == written)
            .or_else(|| find(&|file| file == beside))
            .or_else(|| find(&|file| file.ends_with(&written)))
    };
    interpreter.visible_function(name, span).or_else(by_path).ok_or_else(|| {
        let help = fedra_dml::closest(name, visible.keys().map(String::as_str)).map_or(
            "give a function of this file or of one that it sources: \"f\", \"ns::f\" or \"file.dml::f\"".into(),
            |likely| format!("did you mean {likely:?}?"),
        );
        Error::invalid(format!("`{role}` of `paramserv`: the script has no function {name:?}")).with_help(help)
    })
}

/// Calls a function and gives all its results, of which there is at least one. Each parameter takes the value of its
/// name in `offered`.
pub(super) fn call_with(
    interpreter: &mut Interpreter,
    function: &Function,
    offered: &[(&str, &Value)],
    span: Span,
) -> ScriptResult<Vec<Value>> {
    ensure!(!function.results.is_empty(), "`paramserv` needs a result from `{}`", function.name);
    let mut arguments = Vec::new();
    for (position, parameter) in function.parameters.iter().enumerate() {
        match offered.iter().find(|(name, _)| *name == parameter.name) {
            Some(&(_, value)) => arguments.push((position, value.clone())),
            None if parameter.default.is_some() => {}
            None => {
                let names: Vec<&str> = offered.iter().map(|(name, _)| *name).collect();
                let message = format!("`paramserv` has no `{}` to give to `{}`", parameter.name, function.name);
                let error = Error::invalid(message).with_help(format!("it gives `{}`", names.join("`, `")));
                return ScriptResult::Err(error.into()).map_err(|error| error.at(parameter.span).called_from(span));
            }
        }
    }
    let results = interpreter.run_function(function, arguments, span, usize::MAX);
    interpreter.cx.graph.span = span;
    results
}
