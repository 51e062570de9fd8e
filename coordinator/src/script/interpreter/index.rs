//! Reading parts of matrices, frames and lists.

use std::ops::Range;

use fedra_common::op::Axis;
use fedra_common::{Result, ensure};
use fedra_dml::formula::{SITE, is_site};
use fedra_planner::graph::Graph;

use super::subscript::{Picked, Subscript, cells_of, lacks_column};
use crate::exec::frame::Frame;
use crate::script::builtins::site_column;
use crate::script::value::{List, Value};
use crate::script::{Context, filter};
use crate::script_error::ScriptResult;

pub struct Subscripts {
    pub rows: Subscript,
    pub cols: Subscript,
}

impl Subscripts {
    pub(super) fn of_list(&self, cx: &mut Context, list: &List) -> ScriptResult<Range<usize>> {
        ensure!(matches!(self.cols, Subscript::All | Subscript::Between(1, 1)), "a list takes one index");
        match &self.rows {
            Subscript::Name(name) => Ok(list.position(name).map(|position| position..position + 1)?),
            other => other.within(cx, list.len(), "entries"),
        }
    }

    /// A table with the column `site` added, if the index names that and the table has none of its own.
    fn with_site(&self, cx: &mut Context, table: Value) -> ScriptResult<Value> {
        let names_site = |entry: &Value| matches!(entry, Value::String(name) if is_site(name));
        let is_named = match &self.cols {
            Subscript::Name(name) => is_site(name),
            Subscript::List(names) => names.values().any(names_site),
            _ => false,
        };
        if !is_named || cells_of(&table).is_table() || !lacks_column(&table, SITE)? {
            return Ok(table);
        }
        let table = table.into_frame(cx)?;
        Ok(site_column::if_named(cx, &table, SITE)?.into())
    }

    pub fn read(&self, cx: &mut Context, target: Value) -> ScriptResult<Value> {
        match target {
            Value::Matrix(_) | Value::Frame(_) => {
                let target = self.with_site(cx, target)?;
                let cols = (Axis::Cols, self.cols.pick(cx, &target, Axis::Cols, "leaves out")?);
                let rows = (Axis::Rows, self.rows.pick(cx, &target, Axis::Rows, "leaves out")?);
                // A filter copies whatever it keeps, so the columns that are not wanted go before it.
                let is_filter = matches!(rows.1, Picked::Where(_));
                let cols_first = is_filter || cx.graph.cheapest_cut(cells_of(&target)) == Axis::Cols;
                let cuts = if cols_first { [cols, rows] } else { [rows, cols] };
                cuts.into_iter().try_fold(target, |part, (axis, picked)| cut(cx, &part, axis, picked))
            }
            Value::List(list) => {
                let positions = self.of_list(cx, &list)?;
                Ok(list.part(positions)?.into())
            }
            other => Err(other.type_error("a matrix or list to index").into()),
        }
    }
}

fn cut(cx: &mut Context, x: &Value, axis: Axis, picked: Picked) -> ScriptResult<Value> {
    let graph = &mut cx.graph;
    Ok(match (picked, x) {
        (Picked::Run(run), _) => slice(graph, x, axis, run)?,
        (Picked::Runs(runs), Value::Frame(frame)) => {
            let parts = runs.into_iter().map(|run| frame.slice(graph, axis, run)).collect::<Result<Vec<_>>>()?;
            Frame::bind(graph, axis, &parts)?.into()
        }
        (Picked::Runs(runs), _) => {
            let parts = runs.into_iter().map(|run| graph.slice(cells_of(x), axis, run)).collect::<Result<Vec<_>>>()?;
            Value::Matrix(graph.bind(axis, &parts)?)
        }
        (Picked::Where(mask), _) => {
            let kept = match x {
                Value::Frame(frame) => filter::of_frame(cx, frame, axis, &mask.cells).map(Value::from),
                _ => filter::of_matrix(cx, cells_of(x), axis, &mask.cells).map(Value::Matrix),
            };
            // Positions that are taken for a mask pick few rows, so a refusal would hide the real mistake.
            mask.verify(cx)?;
            kept?
        }
    })
}

/// A run of the rows or columns of a matrix or frame.
pub fn slice(graph: &mut Graph, x: &Value, axis: Axis, run: Range<usize>) -> Result<Value> {
    Ok(match x {
        Value::Frame(frame) => frame.slice(graph, axis, run)?.into(),
        _ => Value::Matrix(graph.slice(cells_of(x), axis, run)?),
    })
}
