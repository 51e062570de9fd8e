//! One variable of a formula: the column that it computes, what it learns from the data, and the columns that it gives
//! the model.

use fedra_common::data::frame::ColumnType;
use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::{Dense, Result, Shape, bail, ensure};
use fedra_dml::formula::{Kind, Node};
use fedra_planner::graph::{Graph, Tensor};

use super::expression::Scope;
use super::{polynomial, spline};
use crate::exec::frame::{Frame, with_scalar};
use crate::script::Context;
use crate::script::builtins::factors;
use crate::script::builtins::quantiles::{Weighted, quantiles};
use crate::script_error::ScriptResult;

const MAX_KNOTS: usize = 100;
const MAX_DEGREE: usize = 10;
const MAX_COMBINATIONS: usize = 10_000;

pub struct Variable {
    pub node: Node,
    pub column: Frame,
    pub coding: Coding,
    /// Whether it is a factor by the script's word, whatever its column holds.
    pub is_stated_factor: bool,
    /// A factor's levels, with the reference first.
    pub levels: Vec<String>,
    /// The knots, the recurrence, or the mean and deviation.
    pub parameters: Vec<f64>,
}

pub enum Coding {
    Number,
    Factor {
        reference: Option<String>,
    },
    /// With no stated `inner` knots, `columns` - 1 of them lie at evenly spaced quantiles.
    Spline {
        columns: usize,
        inner: Option<Vec<f64>>,
        boundary: Option<Vec<f64>>,
    },
    Orthogonal {
        degree: usize,
    },
    Powers {
        degree: usize,
    },
    Standardised,
}

impl Coding {
    /// A factor whose first level is its reference.
    pub const FACTOR: Self = Self::Factor { reference: None };
}

impl Variable {
    /// A variable whose coding follows from its function, or else from the type of its column.
    pub fn new(cx: &mut Context, scope: &Scope, node: &Node) -> ScriptResult<Self> {
        let coded = coding_of(cx, scope, node);
        let (inner, coding) = scope.at(node, coded)?;
        let column = scope.column(cx, inner)?;
        let is_factor = column.has_texts() || column.columns.are_all(ColumnType::Boolean);
        let coding = coding.unwrap_or(if is_factor { Coding::FACTOR } else { Coding::Number });
        Ok(Self::coded(node, column, coding))
    }

    pub fn coded(node: &Node, column: Frame, coding: Coding) -> Self {
        let is_stated_factor = node.function().is_some();
        Self { node: node.clone(), column, coding, is_stated_factor, levels: Vec::new(), parameters: Vec::new() }
    }

    pub fn is_factor(&self) -> bool {
        matches!(self.coding, Coding::Factor { .. })
    }

    /// Whether `reference=list(name=...)` means this variable.
    pub fn answers_to(&self, name: &str) -> bool {
        let inner = match &self.node.kind {
            Kind::Call(function, arguments) if matches!(&function[..], "factor" | "as.factor" | "relevel" | "cut") => {
                &arguments[0].1
            }
            _ => &self.node,
        };
        inner.to_string().to_lowercase() == name.to_lowercase()
    }

    pub fn numbers(&self, graph: &mut Graph) -> Result<Tensor> {
        Ok(self.column.to_matrix(graph, 0)?.with_names(None).keeping_missing(true))
    }

    /// Traces the pooled statistics that its parameters follow from, as a column. As in R, they come from all rows that
    /// have this variable, whatever else those lack.
    pub fn statistics(&self, graph: &mut Graph) -> Result<Option<Tensor>> {
        if matches!(self.coding, Coding::Number | Coding::Factor { .. } | Coding::Powers { .. }) {
            return Ok(None);
        }
        let x = self.numbers(graph)?;
        let total = |graph: &mut Graph, reduction| graph.reduce_present(reduction, Over::All, std::slice::from_ref(&x));
        let mut parts = Vec::new();
        match &self.coding {
            Coding::Spline { columns, inner, boundary } => {
                if boundary.is_none() {
                    parts.extend([total(graph, Reduction::Min)?, total(graph, Reduction::Max)?]);
                }
                if inner.is_none() && *columns > 1 {
                    parts.push(inner_knots(graph, &x, *columns, boundary.as_deref())?);
                }
            }
            Coding::Orthogonal { degree } => {
                let mean = total(graph, Reduction::Mean)?;
                let centred = graph.zip(Binary::Subtract, vec![x.clone(), mean.clone()])?;
                let (ones, powers) = (is_present(graph, &x)?, polynomial::powers(graph, &centred, 1..=2 * degree)?);
                let powers = graph.bind(Axis::Cols, &[ones, powers])?;
                parts.extend([mean, graph.reduce_present(Reduction::Sum, Over::Rows, &[powers])?.t()]);
            }
            _ => parts.extend([total(graph, Reduction::Mean)?, total(graph, Reduction::Deviation)?]),
        }
        if parts.is_empty() { Ok(None) } else { graph.bind(Axis::Rows, &parts).map(Some) }
    }

    /// Takes the values of its [statistics](Self::statistics).
    pub fn learn(&mut self, found: &[f64]) -> Result<()> {
        self.parameters = match &self.coding {
            Coding::Spline { inner, boundary, .. } => {
                let (ends, quantiles) = boundary.as_deref().map_or_else(|| found.split_at(2), |ends| (ends, found));
                [&ends[..1], inner.as_deref().unwrap_or(quantiles), &ends[1..]].concat()
            }
            Coding::Orthogonal { .. } => polynomial::recurrence(found[0], &found[1..])?,
            _ => found.to_vec(),
        };
        Ok(())
    }

    /// Takes the levels that the rows of the fit have, in their order.
    pub fn learn_levels(&mut self, mut levels: Vec<String>) -> Result<()> {
        if let Coding::Factor { reference: Some(reference) } = &self.coding {
            let Some(at) = levels.iter().position(|level| level == reference) else {
                let shown = &levels[..levels.len().min(20)];
                bail!("the reference {reference:?} is no level of `{}`, whose complete rows have {shown:?}", self.node)
            };
            levels[..=at].rotate_right(1);
        }
        self.levels = levels;
        Ok(())
    }

    /// Each row's level, from 1.
    pub fn codes(&self, cx: &mut Context) -> ScriptResult<Tensor> {
        factors::codes(cx, &self.column, &self.levels)
    }

    /// Its columns in a term, with their names. A factor has one for each level, or each but the reference.
    pub fn columns(&self, cx: &mut Context, has_reference: bool) -> ScriptResult<(Tensor, Vec<String>)> {
        let label = self.node.label();
        if self.is_factor() {
            let (first, count) = (usize::from(has_reference), self.levels.len());
            ensure!(count > 1, "`{label}` has only one level among the complete rows, so it has no effect to estimate");
            let (codes, graph) = (self.codes(cx)?, &mut cx.graph);
            let all = graph.one_hot(codes.clone(), None, count)?;
            let shown = graph.slice(&all, Axis::Cols, first..count)?;
            let names = self.levels[first..].iter().map(|level| format!("{label}{level}")).collect();
            return Ok((graph.missing_where(&codes, shown)?, names));
        }
        ensure!(self.parameters.len() <= MAX_KNOTS + 1, "the fit's design does not suit its formula");
        let (x, graph) = (self.numbers(&mut cx.graph)?, &mut cx.graph);
        let columns = match (&self.coding, &self.parameters[..]) {
            (Coding::Spline { .. }, knots) => spline::basis(graph, &x, knots)?,
            (Coding::Orthogonal { .. }, recurrence) => polynomial::basis(graph, &x, recurrence)?,
            (Coding::Powers { degree }, _) => polynomial::powers(graph, &x, 1..=*degree)?,
            (Coding::Standardised, &[mean, deviation]) if deviation > 0.0 => {
                let centred = with_scalar(graph, &x, Binary::Subtract, mean)?;
                with_scalar(graph, &centred, Binary::Divide, deviation)?
            }
            (Coding::Standardised, _) => bail!("the column is constant, so it cannot be scaled"),
            _ => x,
        };
        let count = columns.shape().cols;
        let name = |number: usize| if count == 1 { label.clone() } else { format!("{label}{number}") };
        Ok((columns.with_names(None), (1..=count).map(name).collect()))
    }
}

/// Each row's combination of the factors' levels, from 1, and the names of all combinations.
pub fn combined(cx: &mut Context, factors: &[&Variable]) -> ScriptResult<(Tensor, Vec<String>)> {
    let (mut codes, mut names) = (cx.graph.scalar(1.0)?, vec![String::new()]);
    for factor in factors {
        let (count, label) = (factor.levels.len(), factor.node.label());
        ensure!(
            names.len() * count <= MAX_COMBINATIONS,
            "there may be at most {MAX_COMBINATIONS} combinations of levels"
        );
        let (own, before) = (factor.codes(cx)?, with_scalar(&mut cx.graph, &codes, Binary::Subtract, 1.0)?);
        let skipped = with_scalar(&mut cx.graph, &before, Binary::Multiply, count as f64)?;
        codes = cx.graph.zip(Binary::Add, vec![skipped, own])?;
        let extended = |name: &String| {
            let start = if name.is_empty() { format!("{label}=") } else { format!("{name}, {label}=") };
            factor.levels.iter().map(move |level| format!("{start}{level}"))
        };
        names = names.iter().flat_map(extended).collect();
    }
    Ok((codes, names))
}

/// The expression inside a call such as `ns(x, 3)`, and the coding that the call states.
fn coding_of<'n>(cx: &mut Context, scope: &Scope, node: &'n Node) -> ScriptResult<(&'n Node, Option<Coding>)> {
    let whole = |cx: &mut Context, argument: Option<&Node>, most: usize| {
        let Some(argument) = argument else { return Ok(1) };
        let number: f64 = scope.constant(cx, argument)?;
        let is_sound = number.fract() == 0.0 && (1.0..=most as f64).contains(&number);
        let mistake = || scope.fail(argument.mistake(format!("expected a whole number from 1 to {most}")));
        if is_sound { Ok(number as usize) } else { Err(mistake()) }
    };
    let sorted = |cx: &mut Context, argument: &Node| {
        let mut numbers: Vec<f64> = scope.constant(cx, argument)?;
        numbers.sort_by(f64::total_cmp);
        ScriptResult::Ok(numbers)
    };
    let (x, coding) = match (node.function(), &node.kind) {
        (Some("factor" | "as.factor"), Kind::Call(_, arguments)) if arguments.len() == 1 => {
            (scope.bind(node, ["x"], 1)?[0], Coding::FACTOR)
        }
        (Some("relevel"), _) => {
            let [x, reference] = scope.bind(node, ["x", "ref"], 2)?.map(|argument| argument.expect("it is required"));
            let reference = Some(factors::level_name(&scope.constant(cx, reference)?)?);
            match coding_of(cx, scope, x)? {
                (inner, None | Some(Coding::Factor { .. })) => (Some(inner), Coding::Factor { reference }),
                _ => bail!("`relevel` takes a factor"),
            }
        }
        (Some("ns"), _) => {
            let [x, df, knots, boundary] = scope.bind(node, ["x", "df", "knots", "Boundary.knots"], 1)?;
            let [inner, boundary] = [knots, boundary].map(|it| it.map(|it| sorted(cx, it)).transpose());
            let (inner, boundary) = (inner?, boundary?);
            ensure!(boundary.as_ref().is_none_or(|ends| ends.len() == 2), "`Boundary.knots` must be two numbers");
            ensure!(inner.as_ref().is_none_or(|inner| inner.len() < MAX_KNOTS), "`ns` takes under {MAX_KNOTS} knots");
            (x, Coding::Spline { columns: whole(cx, df, MAX_KNOTS)?, inner, boundary })
        }
        (Some("poly"), _) => {
            let [x, degree, raw] = scope.bind(node, ["x", "degree", "raw"], 1)?;
            let (degree, is_raw) =
                (whole(cx, degree, MAX_DEGREE)?, raw.map_or(Ok(false), |it| scope.constant(cx, it))?);
            (x, if is_raw { Coding::Powers { degree } } else { Coding::Orthogonal { degree } })
        }
        (Some("scale"), _) => (scope.bind(node, ["x"], 1)?[0], Coding::Standardised),
        _ => return Ok((node, None)),
    };
    Ok((x.expect("it is required"), Some(coding)))
}

fn is_present(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    let is_missing = graph.map(Unary::IsNan, x)?;
    graph.map(Unary::Not, &is_missing)
}

/// The quantiles that cut the values within the boundary into equal parts. Each lies between two values, by the
/// seventh rule of Hyndman and Fan (1996), which is R's.
fn inner_knots(graph: &mut Graph, x: &Tensor, parts: usize, boundary: Option<&[f64]>) -> Result<Tensor> {
    let mut counts = is_present(graph, x)?;
    for (&end, side) in boundary.into_iter().flatten().zip([Binary::GreaterOrEqual, Binary::LessOrEqual]) {
        let is_within = with_scalar(graph, x, side, end)?;
        counts = graph.zip(Binary::And, vec![counts, is_within])?;
    }
    let count = graph.reduce(Reduction::Sum, Over::All, std::slice::from_ref(&counts))?;
    let numbers = graph.constant(Dense::from_fn(Shape::new(parts - 1, 1), |knot, _| knot as f64 + 1.0)?.into());
    let gaps = with_scalar(graph, &count, Binary::Subtract, 1.0)?;
    let product = graph.zip(Binary::Multiply, vec![numbers, gaps])?;
    let position = with_scalar(graph, &product, Binary::Divide, parts as f64)?;
    let [below, above] = [graph.map(Unary::Floor, &position)?, graph.map(Unary::Ceil, &position)?];
    // The value at a position from 0 is the first to reach half a row more than that.
    let positions = graph.bind(Axis::Rows, &[below.clone(), above])?;
    let ranks = with_scalar(graph, &positions, Binary::Add, 0.5)?;
    // With no value inside the boundary there is no share, and the knots come out as NaN.
    let shares = graph.zip(Binary::Divide, vec![ranks, count])?;
    let shares = with_scalar(graph, &shares, Binary::Min, 1.0)?;
    let (shares, values) = (with_scalar(graph, &shares, Binary::Max, 0.0)?, graph.nan_as(x, 0.0)?);
    let found = quantiles(graph, Weighted { x: &values, weights: Some(&counts), skips_nan: false }, &shares)?;
    let lower = graph.slice(&found, Axis::Rows, 0..parts - 1)?;
    let upper = graph.slice(&found, Axis::Rows, parts - 1..2 * (parts - 1))?;
    let step = graph.zip(Binary::Subtract, vec![upper, lower.clone()])?;
    let fraction = graph.zip(Binary::Subtract, vec![position, below])?;
    let rise = graph.zip(Binary::Multiply, vec![step, fraction])?;
    graph.zip(Binary::Add, vec![lower, rise])
}
