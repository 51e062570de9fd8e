//! `transformencode`, `transformapply` and `transformdecode`.
//!
//! Encoding learns a [`Meta`] and then applies it, as any later call would, so the two cannot disagree.

mod apply;
mod decode;
mod learn;
mod meta;
mod spec;

use std::ops::Range;
use std::rc::Rc;

use fedra_common::op::Op;
use fedra_common::{Result, ensure};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::placement::Placement;

use self::meta::Meta;
use self::spec::{Coding, ColumnSpec};
use super::Invocation;
use crate::exec::frame::{Frame, columns};
use crate::script::Context;
use crate::script::value::{Text, Value};
use crate::script_error::ScriptResult;

pub(super) fn transform_encode(call: &mut Invocation) -> ScriptResult<Vec<Value>> {
    let frame: Rc<Frame> = call.get("target")?;
    let specs = specs(call, &frame)?;
    let meta = learn::learn(call.cx, &frame, &specs)?;
    let encoded = apply::apply(call.cx, &frame, &specs, &meta)?;
    Ok(vec![Value::Matrix(encoded), meta.to_frame(call.cx)?.into()])
}

pub(super) fn transform_apply(call: &mut Invocation) -> ScriptResult<Value> {
    let (frame, meta): (Rc<Frame>, Rc<Frame>) = (call.get("target")?, call.get("meta")?);
    let (ours, theirs) = (frame.columns.len(), meta.columns.len());
    ensure!(ours == theirs, "`target` has {ours} columns, but `meta` describes {theirs}");
    columns::ensure_same_order(&frame.columns, &meta.columns)?;
    let (specs, meta) = (specs(call, &frame)?, Meta::of(&call.cx.fetch(&meta)?));
    for (col, _) in specs.iter().enumerate().filter(|(_, spec)| spec.coding == Coding::Recode) {
        meta.ensure_categories(col)?;
    }
    Ok(Value::Matrix(apply::apply(call.cx, &frame, &specs, &meta)?))
}

pub(super) fn transform_decode(call: &mut Invocation) -> ScriptResult<Value> {
    let (encoded, meta): (Tensor, Rc<Frame>) = (call.get("target")?, call.get("meta")?);
    let (specs, meta) = (specs(call, &meta)?, Meta::of(&call.cx.fetch(&meta)?));
    Ok(decode::decode(call.cx, &encoded, &specs, &meta)?.into())
}

/// The names of each column's categories, in their order, and each cell's position among them.
pub(super) fn recode(cx: &mut Context, frame: &Frame) -> ScriptResult<(Vec<Vec<String>>, Tensor)> {
    let specs = recoding(frame);
    let meta = learn::learn(cx, frame, &specs)?;
    Ok((meta.category_names()?, apply::apply(cx, frame, &specs, &meta)?))
}

/// Each cell's position among these categories of one column.
pub(super) fn recode_as(cx: &mut Context, column: &Frame, categories: &[String]) -> ScriptResult<Tensor> {
    let lines = categories.iter().zip(1u64..).map(|(category, code)| meta::line(category, code)).collect();
    apply::apply(cx, column, &recoding(column), &Meta { columns: column.columns.clone(), lines: vec![lines] })
}

/// The names of each column's categories, in their order.
pub(super) fn category_names(cx: &mut Context, frame: &Frame) -> ScriptResult<Vec<Vec<String>>> {
    Ok(learn::learn(cx, frame, &recoding(frame))?.category_names()?)
}

fn recoding(frame: &Frame) -> Vec<ColumnSpec> {
    vec![ColumnSpec { coding: Coding::Recode, ..ColumnSpec::default() }; frame.columns.len()]
}

fn specs(call: &mut Invocation, frame: &Frame) -> ScriptResult<Vec<ColumnSpec>> {
    ensure!(!frame.columns.is_empty(), "`{}` needs a frame with columns", call.name);
    let text: Text = call.get("spec")?;
    Ok(spec::parse(&text, &frame.columns).map_err(|error| error.within("`spec`"))?)
}

/// Groups the columns into runs: each transformed column alone, and neighbours that only pass through together.
fn runs(specs: &[ColumnSpec]) -> impl Iterator<Item = (Range<usize>, &ColumnSpec)> {
    specs.chunk_by(|a, b| *a == ColumnSpec::default() && a == b).scan(0, |end, run| {
        *end += run.len();
        Some((*end - run.len()..*end, &run[0]))
    })
}

/// Columns made from a matrix that is split by columns are stored as its own are, so that joining moves none.
fn stored_like(graph: &mut Graph, source: &Tensor, columns: Tensor) -> Result<Tensor> {
    if source.placement() != Placement::Columns || columns.is_transposed() {
        return Ok(columns);
    }
    Ok(graph.apply(Op::Transpose, &[columns])?.t())
}
