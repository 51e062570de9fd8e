//! `writeOnnx`, which traces a model's predictions on a made-up table and writes that graph to a file.

use std::path::PathBuf;

use fedra_dml::Span;
use fedra_planner::graph::Tensor;

use super::Interpreter;
use super::layout::{Layout, Numbers};
use crate::script::builtins::{Features, ModelInputs, names_of};
use crate::script::onnx;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// The function takes the fit and the features.
pub fn write_onnx(
    interpreter: &mut Interpreter,
    (name, fit, features, path): (String, Value, Features, PathBuf),
    span: Span,
) -> ScriptResult<()> {
    let function = interpreter.function_named(&name, span)?;
    let cx = &mut *interpreter.cx;
    let (layout, matrices) = Layout::of(cx, &fit, Numbers::AreFixed)?;
    let matrices =
        matrices.iter().map(|matrix| Ok((matrix.clone(), cx.cells(matrix)?))).collect::<ScriptResult<Vec<_>>>()?;

    interpreter.cx.is_exporting = true;
    let traced = interpreter.in_body(|interpreter| {
        let cx = &mut *interpreter.cx;
        let constants = matrices.into_iter().map(|(matrix, cells)| cx.graph.constant(cells).described_as(&matrix));
        let constants = Vec::from_iter(constants);
        let inputs = ModelInputs::new(cx, features, onnx::ROWS)?;
        let arguments = vec![(None, layout.fill_with(cx, &constants)?), (None, inputs.value.clone())];
        let result = interpreter.call_function(function, arguments, span, 1)?.remove(0);
        let result: Tensor = interpreter.cx.get(result)?;
        let subgraph = interpreter.cx.graph.subgraph(&inputs.placeholders, std::slice::from_ref(&result))?;
        Ok((subgraph, inputs.inputs, names_of(&result)?))
    });
    interpreter.cx.is_exporting = false;

    let (subgraph, inputs, columns) = traced?;
    interpreter.cx.write_document(&path, onnx::model(&subgraph, &inputs, &columns)?)
}
