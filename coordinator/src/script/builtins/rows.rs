//! Built-ins that depend on the order of rows, or change it: running values, `rev`, `removeEmpty`, `order`, and
//! the triangles.

use fedra_common::op::{Axis, Binary, CoordinatorOp, Op, Over, Reduction, Scan, Unary};
use fedra_common::{bail, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::exec::Engine;
use crate::script::frame::with;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    pub(super) fn scan(&mut self, scan: Scan) -> ScriptResult<Value> {
        let x = self.get("x")?;
        Ok(Value::Matrix(self.engine.graph.scan(scan, &x)?))
    }

    pub(super) fn row_scan(&mut self, scan: Scan) -> ScriptResult<Value> {
        let x: Tensor = self.get("x")?;
        Ok(Value::Matrix(self.engine.graph.scan(scan, &x.t())?.t()))
    }

    /// Moves each row down, and the last ones round to the top. Only the map of ranges changes.
    pub(super) fn roll(&mut self) -> ScriptResult<Value> {
        let (x, shift): (Tensor, i64) = (self.get("x")?, self.get("shift")?);
        let (rows, graph) = (x.shape().rows, &mut self.engine.graph);
        let cut = rows - shift.rem_euclid(rows.max(1) as i64) as usize;
        if cut == rows {
            return Ok(Value::Matrix(x));
        }
        let parts = [graph.slice(&x, Axis::Rows, cut..rows)?, graph.slice(&x, Axis::Rows, 0..cut)?];
        Ok(Value::Matrix(graph.bind(Axis::Rows, &parts)?))
    }

    pub(super) fn reverse(&mut self) -> ScriptResult<Value> {
        let x = self.get("x")?;
        Ok(Value::Matrix(self.engine.graph.reverse(&x)?))
    }

    pub(super) fn remove_empty(&mut self) -> ScriptResult<Value> {
        let (x, axis): (Tensor, _) = match self.get("target")? {
            Value::Frame(frame) => return self.remove_empty_in_frame(&frame),
            target => (self.convert("target", target)?, self.margin()?),
        };
        let mask = self.selection(&x, axis)?;
        let kept = keep(self.engine, &x, axis, &mask)?;
        if axis.length(kept.shape()) > 0 || !self.fills_empty_result(&x)? {
            return Ok(Value::Matrix(kept));
        }
        Ok(Value::Matrix(self.engine.graph.filled(0.0, axis.resize(x.shape(), 1))?))
    }

    /// Whether a filter that keeps nothing gives one blank row or column, as in SystemDS. In a named data set that would
    /// count as a person.
    pub(super) fn fills_empty_result(&mut self, x: &Tensor) -> ScriptResult<bool> {
        self.get_or("empty.return", !x.keeps_missing())
    }

    pub(super) fn margin(&mut self) -> ScriptResult<Axis> {
        match self.get::<String>("margin")?.as_str() {
            "rows" => Ok(Axis::Rows),
            "cols" => Ok(Axis::Cols),
            other => bail!("`margin` is \"rows\" or \"cols\", not {other:?}"),
        }
    }

    /// What is not zero at the rows or columns to keep: from the `select` argument, or else how many of their cells are
    /// not zero.
    pub(super) fn selection(&mut self, x: &Tensor, axis: Axis) -> ScriptResult<Tensor> {
        let wanted = axis.other().resize(x.shape(), 1);
        if let Some(select) = self.optional::<Tensor>("select")? {
            let is_turned = select.shape() != wanted && select.shape() == wanted.transposed();
            return self.known_to_hold(if is_turned { select.t() } else { select }, axis);
        }
        let zero = self.engine.graph.scalar(0.0)?;
        let filled = self.engine.graph.zip(Binary::NotEqual, vec![x.clone(), zero])?;
        Ok(self.engine.graph.reduce(
            Reduction::Sum,
            if axis == Axis::Rows { Over::Cols } else { Over::Rows },
            &[filled],
        )?)
    }

    /// A missing condition is not true, and the analyst is told.
    fn known_to_hold(&mut self, condition: Tensor, axis: Axis) -> ScriptResult<Tensor> {
        if !condition.keeps_missing() {
            return Ok(condition);
        }
        let graph = &mut self.engine.graph;
        let holds = with(graph, &condition, Binary::NotEqualOrMissing, 0.0)?;
        let message = format!("`{}` leaves out the {} whose condition is missing", self.name, axis.noun());
        self.engine.warn_unless_finite(&holds, message)?;
        Ok(with(&mut self.engine.graph, &holds, Binary::Equal, 1.0)?)
    }

    /// Only the columns that are sorted by come to the coordinator for `index.return`.
    pub(super) fn order(&mut self) -> ScriptResult<Value> {
        let (x, by): (Tensor, Option<Tensor>) = (self.get("target")?, self.optional("by")?);
        let by =
            by.map_or(Ok(vec![1.0]), |by| Ok::<_, Box<_>>(self.engine.cells(&by)?.to_dense()?.cells().to_vec()))?;
        let cols = x.shape().cols;
        ensure!(
            (1..=cols).contains(&by.len()) && by.iter().all(|&col| col >= 1.0 && col as usize <= cols),
            "`by` must name columns from 1 to {cols}"
        );
        let (decreasing, as_index) = (self.get_or("decreasing", false)?, self.get_or("index.return", false)?);

        let graph = &mut self.engine.graph;
        let keys = by
            .into_iter()
            .map(|col| graph.slice(&x, Axis::Cols, col as usize - 1..col as usize))
            .collect::<Result<Vec<_>, _>>()?;
        let keys = graph.bind(Axis::Cols, &keys)?;
        // NaN sorts as the greatest value, and a missing one goes last in either direction.
        let is_negated = decreasing && keys.keeps_missing();
        let keys = if is_negated { graph.map(Unary::Negate, &keys)? } else { keys };
        let index =
            graph.apply_at_coordinator(CoordinatorOp::Order { decreasing: decreasing && !is_negated }, &[keys])?;
        let names = x.names().cloned();
        Ok(Value::Matrix(if as_index { index } else { graph.apply(Op::Lookup, &[index, x])?.with_names(names) }))
    }

    /// `side` is -1 for the triangle below the diagonal, and 1 for the one above.
    pub(super) fn triangle(&mut self, side: i64) -> ScriptResult<Value> {
        let x: Tensor = self.get("target")?;
        let (near, far) = (if self.get_or("diag", false)? { 0 } else { side }, side * i64::from(u32::MAX));
        let cells = if self.get_or("values", false)? { x } else { self.engine.graph.filled(1.0, x.shape())? };
        Ok(Value::Matrix(self.engine.graph.band(&cells, near.min(far), near.max(far))?))
    }
}

/// The rows or columns at which `select` is not zero. Their number decides the shape, so it is forced.
pub(super) fn keep(engine: &mut Engine<'_>, x: &Tensor, axis: Axis, select: &Tensor) -> ScriptResult<Tensor> {
    let zero = engine.graph.scalar(0.0)?;
    let mask = engine.graph.zip(Binary::NotEqual, vec![select.clone(), zero])?;
    // The mask tells which names stay, and comes in the round that its count would take.
    if axis == Axis::Cols && x.names().is_some() && mask.split().is_none() {
        engine.cells(&mask)?;
    }
    let filter = engine.graph.filter(x, axis, &mask)?;
    let kept: Vec<usize> =
        engine.resolve(filter.counts.clone())?.iter().map(|count| count.get(0, 0) as usize).collect();
    Ok(engine.graph.filtered(filter, &kept)?)
}
