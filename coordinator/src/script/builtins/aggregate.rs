//! `aggregate`: a statistic of the rows that share a label.

use fedra_common::op::{Axis, Binary, Op, Over, Reduction};
use fedra_common::{Result, Shape, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::placement::Placement;

use super::Invocation;
use super::groups::{column, largest_labels, warn_of_missing_labels};
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// The most columns for a statistic that traces separate ops for each column.
const MAX_SINGLE_COLUMNS: usize = 10_000;

pub(super) fn aggregate(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, labels, function): (Tensor, Value, String) = (call.get("target")?, call.get("groups")?, call.get("fn")?);
    let labels = labels.into_numbers(call.cx)?;
    let x = if x.shape().rows == 1 && matches!(&labels, Value::Matrix(labels) if labels.shape().cells() > 1) {
        x.t()
    } else {
        x
    };
    let labels = column(call, "groups", labels, x.shape().rows)?;
    let weights =
        call.optional("weights")?.map(|weights| column(call, "weights", weights, x.shape().rows)).transpose()?;
    let count = match call.optional("ngroups")? {
        Some(count) => count,
        None => largest_labels(call, [&labels])?[0],
    };
    let order = match call.optional::<Value>("order")? {
        Some(order) if order.is_string() => Value::parse(&call.convert::<String>("order", order)?)?.as_cell(),
        order => order.map(|order| call.convert("order", order)).transpose()?,
    };
    warn_of_missing_labels(call, &labels, "leaves out")?;
    let (skips_missing, graph) = (call.skips_missing()?, &mut call.cx.graph);
    let statistic = |graph: &mut Graph, x: &Tensor, weights: Option<&Tensor>| {
        Groups::new(graph, &labels, weights.cloned(), count)?.statistic(x, &function, order)
    };
    let result = if skips_missing {
        ensure!(x.shape().cols <= MAX_SINGLE_COLUMNS, "with `na.rm`, groups take at most {MAX_SINGLE_COLUMNS} columns");
        graph.by_column_skipping_nan(&x, weights.as_ref(), statistic)?
    } else {
        statistic(graph, &x, weights.as_ref())?
    };
    let names = x.names().filter(|names| names.width() == result.shape().cols).cloned();
    Ok(Value::Matrix(result.with_names(names)))
}

/// The groups that the labels make. Each statistic has a row for each group.
struct Groups<'a> {
    graph: &'a mut Graph,
    /// Each row's weight, in its group's column.
    members: Tensor,
    labels: Tensor,
    is_weighted: bool,
}

impl<'a> Groups<'a> {
    fn new(graph: &'a mut Graph, labels: &Tensor, weights: Option<Tensor>, count: usize) -> Result<Self> {
        let is_weighted = weights.is_some();
        let members = graph.one_hot(labels.clone(), weights, count)?;
        Ok(Self { graph, members, labels: labels.clone(), is_weighted })
    }

    /// The statistic that `function` names. A group with too few rows for the statistic gets 0, as in SystemDS, or NaN
    /// in a named data set.
    fn statistic(&mut self, x: &Tensor, function: &str, order: Option<f64>) -> Result<Tensor> {
        let (result, too_few) = match (function.to_lowercase().as_str(), order) {
            ("count", _) => return self.count(x.shape().cols),
            ("sum", _) => return self.sum(x),
            ("mean", _) => (self.reduce(x, Reduction::Mean, 0)?, 0.0),
            ("min", _) => (self.extreme(x, Reduction::Min, f64::INFINITY)?, 0.0),
            ("max", _) => (self.extreme(x, Reduction::Max, f64::NEG_INFINITY)?, 0.0),
            ("variance", _) => (self.reduce(x, Reduction::Variance, 0)?, 1.0),
            ("sd", _) => (self.reduce(x, Reduction::Deviation, 0)?, 1.0),
            ("centralmoment", Some(order @ (2.0 | 3.0 | 4.0))) => {
                (self.reduce(x, Reduction::Moments, order as usize - 2)?, 0.0)
            }
            ("centralmoment", _) => bail!("a central moment needs `order`: 2, 3 or 4"),
            _ => bail!("`fn` is count, sum, mean, min, max, variance, sd or centralmoment, not {function:?}"),
        };
        if !result.keeps_missing() {
            return Ok(result);
        }
        let weight = self.weight()?;
        self.graph.nan_if_too_few(&weight, too_few, result)
    }

    /// A reduction of each column within each group. `row` picks among its results, if it has several.
    fn reduce(&mut self, x: &Tensor, reduction: Reduction, row: usize) -> Result<Tensor> {
        // Where the columns lie apart, those of each range are reduced at its site.
        let ranges = self.graph.stored_node(x)?.map().cloned().filter(|_| x.placement() == Placement::Columns);
        let ranges = ranges.map_or(vec![0..x.shape().cols; 1], |map| map.spans().map(|(_, cols)| cols).collect());
        let parts = ranges.into_iter().map(|cols| {
            let shape = Shape::new(self.members.shape().cols, cols.len());
            let part = self.graph.slice(x, Axis::Cols, cols)?;
            let results = self.graph.apply(Op::Grouped(reduction), &[self.members.clone(), part])?;
            let result = self.graph.slice(&results, Axis::Rows, row..row + 1)?;
            self.graph.reshape(&result, shape)
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        self.graph.bind(Axis::Cols, &parts)
    }

    /// Each group's total weight. Weights go through a reduction that checks them. Without any, a table is faster.
    fn weight(&mut self) -> Result<Tensor> {
        if self.is_weighted {
            let ones = self.graph.filled(1.0, Shape::new(self.members.shape().rows, 1))?;
            return self.reduce(&ones, Reduction::Sum, 0);
        }
        let (one, size) = (self.graph.scalar(1.0)?, Shape::new(self.members.shape().cols, 1));
        self.graph.apply(Op::Table(size), &[self.labels.clone(), one.clone(), one])
    }

    fn count(&mut self, cols: usize) -> Result<Tensor> {
        let weight = self.weight()?;
        let zeros = self.graph.filled(0.0, Shape::new(weight.shape().rows, cols.max(1)))?;
        self.graph.zip(Binary::Add, vec![zeros, weight])
    }

    fn sum(&mut self, x: &Tensor) -> Result<Tensor> {
        if self.is_weighted { self.reduce(x, Reduction::Sum, 0) } else { self.graph.product(&self.members.t(), x) }
    }

    fn extreme(&mut self, x: &Tensor, reduction: Reduction, neutral: f64) -> Result<Tensor> {
        ensure!(x.shape().cols <= MAX_SINGLE_COLUMNS, "groups' extremes take at most {MAX_SINGLE_COLUMNS} columns");
        let (neutral, zero, weight) = (self.graph.scalar(neutral)?, self.graph.scalar(0.0)?, self.weight()?);
        let columns = (0..x.shape().cols).map(|col| {
            let column = self.graph.slice(x, Axis::Cols, col..col + 1)?;
            let spread = self.graph.select(self.members.clone(), column, neutral.clone())?;
            Ok(self.graph.reduce(reduction, Over::Rows, &[spread])?.t())
        });
        let extremes = columns.collect::<Result<Vec<_>>>()?;
        let extremes = self.graph.bind(Axis::Cols, &extremes)?;
        self.graph.select(weight, extremes, zero)
    }
}
