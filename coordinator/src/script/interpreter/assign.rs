//! Assigning to parts of matrices, frames and lists. A column whose name is new is added on the right.

use std::ops::Range;
use std::rc::Rc;

use fedra_common::data::frame::ColumnType;
use fedra_common::op::Axis;
use fedra_common::{Error, Result, Shape, bail, ensure};
use fedra_planner::graph::Tensor;

use super::index::{Subscripts, slice};
use super::subscript::{Picked, Subscript, cells_of, lacks_column};
use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script::builtins::filled;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

const IF_MISSING: &str = "does not change";

impl Subscripts {
    pub fn assign(&self, cx: &mut Context, target: Value, value: Value) -> ScriptResult<Value> {
        match target {
            Value::Matrix(_) | Value::Frame(_) => {
                let rows = self.rows.pick(cx, &target, Axis::Rows, IF_MISSING)?;
                if let Picked::Where(mask) = &rows {
                    mask.verify(cx)?;
                }
                assign_columns(cx, target, &rows, &self.cols, value)
            }
            Value::List(list) => {
                let positions = self.of_list(cx, &list)?;
                // Indexing gives a list, so a list as long as the index stands for its entries.
                let new = match &value {
                    Value::List(new) if new.len() == 1 || positions.len() != 1 => cx.get::<Vec<Value>>(value)?,
                    _ => vec![value],
                };
                ensure!(new.len() == positions.len(), "cannot assign {} entries to {}", new.len(), positions.len());
                let mut list = list.owned()?;
                for (position, value) in positions.zip(new) {
                    list.replace(position, value)?;
                }
                Ok(list.into())
            }
            other => Err(other.type_error("a matrix or list to index").into()),
        }
    }
}

fn assign_columns(
    cx: &mut Context,
    target: Value,
    rows: &Picked,
    cols: &Subscript,
    value: Value,
) -> ScriptResult<Value> {
    let each: Vec<Subscript> = match cols {
        Subscript::Name(name) if lacks_column(&target, name)? => return add_column(cx, target, rows, name, value),
        Subscript::List(list) => list.values().map(|it| Subscript::of_entry(cx, it)).collect::<ScriptResult<_>>()?,
        _ => match cols.pick(cx, &target, Axis::Cols, IF_MISSING)? {
            Picked::Run(cols) => return assign_block(cx, target, rows, cols, value),
            Picked::Runs(runs) => {
                runs.into_iter().flatten().map(|col| Subscript::Between(col as i64 + 1, col as i64 + 1)).collect()
            }
            Picked::Where(_) => unreachable!("a condition on columns gives their positions"),
        },
    };
    if value.has_cells() {
        let given = cells_of(&value).shape().cols;
        ensure!(given == each.len(), "cannot assign {given} columns to {}", each.len());
    }
    each.iter().enumerate().try_fold(target, |target, (at, col)| {
        let part =
            if value.has_cells() { slice(&mut cx.graph, &value, Axis::Cols, at..at + 1)? } else { value.clone() };
        assign_columns(cx, target, rows, col, part)
    })
}

/// Adds a column, which is missing in the rows that are not assigned.
fn add_column(cx: &mut Context, target: Value, rows: &Picked, name: &str, value: Value) -> ScriptResult<Value> {
    ensure!(!name.trim().is_empty(), "a new column needs a name");
    let shape = cells_of(&target).shape();
    let missing = cx.graph.filled(f64::NAN, Shape::new(shape.rows, 1))?.named(&[name])?;
    let mut column = match target {
        Value::Frame(_) => Frame::of_numbers(&mut cx.graph, missing, ColumnType::Unknown)?.into(),
        _ => Value::Matrix(missing),
    };
    // Single rows are assigned once the column lies at the sites, which take no operand that tells rows apart.
    let is_whole = matches!(rows, Picked::Run(run) if run.len() == shape.rows) || matches!(rows, Picked::Where(_));
    if is_whole {
        column = assign_block(cx, column, rows, 0..1, value.clone())?;
    }
    let wider = match (target, column) {
        (Value::Frame(frame), Value::Frame(column)) => {
            Rc::unwrap_or_clone(frame).followed_by(&mut cx.graph, Axis::Cols, std::slice::from_ref(&column))?.into()
        }
        (matrix, column) => {
            Value::Matrix(cx.graph.bind(Axis::Cols, &[cells_of(&matrix).clone(), cells_of(&column).clone()])?)
        }
    };
    if is_whole { Ok(wider) } else { assign_block(cx, wider, rows, shape.cols..shape.cols + 1, value) }
}

fn assign_block(
    cx: &mut Context,
    target: Value,
    rows: &Picked,
    cols: Range<usize>,
    value: Value,
) -> ScriptResult<Value> {
    let (rows, mask) = match rows {
        Picked::Run(rows) => (rows.clone(), None),
        Picked::Where(mask) => (0..cells_of(&target).shape().rows, Some(&mask.cells)),
        Picked::Runs(_) => bail!("a list cannot pick the rows that are assigned to"),
    };
    let shape = Shape::new(rows.len(), cols.len());
    if value.has_cells() {
        ensure_fits(&value, shape, mask.is_some())?;
    }
    match target {
        Value::Frame(frame) => {
            let (frame, is_scalar) = (Rc::unwrap_or_clone(frame), !value.has_cells());
            let (block, graph) = (value.into_frame_like(cx, &frame.columns.picked([cols.clone()])?)?, &mut cx.graph);
            let block = match mask {
                Some(mask) => frame.slice(graph, Axis::Cols, cols.clone())?.unless(graph, mask, &block)?,
                None if is_scalar => block.repeated(graph, shape.rows)?,
                None => block,
            };
            Ok(frame.assign(graph, rows.start, cols.start, &block)?.into())
        }
        matrix => {
            let matrix: Tensor = cx.get(matrix)?;
            let block = match mask {
                Some(mask) => {
                    let (new, old) = (cx.get(value)?, cx.graph.slice(&matrix, Axis::Cols, cols.clone())?);
                    cx.graph.select(mask.clone(), new, old)?
                }
                None if value.has_cells() => cx.get(value)?,
                None => filled(cx, value, shape)?,
            };
            Ok(Value::Matrix(cx.graph.assign(matrix, rows.start, cols.start, &block)?))
        }
    }
}

fn ensure_fits(value: &Value, place: Shape, has_condition: bool) -> Result<()> {
    let shape = cells_of(value).shape();
    if shape == place || (has_condition && shape == Shape::SCALAR) {
        return Ok(());
    }
    let help = if shape == place.transposed() {
        Some("did you mean to transpose it with `t()`?")
    } else if has_condition {
        Some("under a condition, assign a scalar or whole columns, or write the same condition on both sides")
    } else {
        None
    };
    let message = format!("cannot assign {} to an index of {place}", value.describe());
    Err(Error { help: help.map(String::from), ..Error::invalid(message) })
}
