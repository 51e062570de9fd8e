//! The right side of a formula as the columns of a model.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use fedra_common::op::{Axis, Binary};
use fedra_common::{Error, Shape, ensure};
use fedra_dml::formula::Formula;
use fedra_planner::graph::Tensor;

use super::expression::Scope;
use super::rows::CompleteRows;
use super::variable::{Coding, Variable, combined};
use crate::script::Context;
use crate::script_error::ScriptResult;

/// A fit solves a system of this size in every step.
const MAX_COLUMNS: usize = 10_000;

pub struct Predictors {
    /// The variables of the terms, by their positions in the formula.
    pub variables: BTreeMap<usize, Variable>,
    pub offsets: Vec<Variable>,
}

impl Predictors {
    pub fn new(cx: &mut Context, scope: &Scope, formula: &Formula) -> ScriptResult<Self> {
        let used = BTreeSet::from_iter(formula.terms.iter().flatten().copied());
        let mut variables = BTreeMap::new();
        // A variable that is only taken out again is computed too, since a misspelt one would take out nothing.
        for (at, node) in formula.variables.iter().enumerate() {
            let variable = Variable::new(cx, scope, node)?;
            variables.extend(used.contains(&at).then_some((at, variable)));
        }
        let offsets =
            formula.offsets.iter().map(|node| Ok(Variable::coded(node, scope.column(cx, node)?, Coding::Number)));
        Ok(Self { variables, offsets: offsets.collect::<ScriptResult<_>>()? })
    }

    /// The sum of the offsets, or a lone 0.
    pub fn offset(&self, cx: &mut Context) -> ScriptResult<Tensor> {
        let mut sum = cx.graph.scalar(0.0)?;
        for offset in &self.offsets {
            let numbers = offset.numbers(&mut cx.graph)?;
            sum = cx.graph.zip(Binary::Add, vec![sum, numbers])?;
        }
        Ok(sum)
    }

    /// For each term that has factors, a column of zeros and ones for each combination of their levels.
    pub fn cells(&self, cx: &mut Context, formula: &Formula, rows: &CompleteRows) -> ScriptResult<Tensor> {
        let factors_of =
            |term: &BTreeSet<usize>| Vec::from_iter(term.iter().copied().filter(|at| self.variables[at].is_factor()));
        let mut blocks = vec![];
        for factors in BTreeSet::from_iter(formula.terms.iter().map(factors_of)).iter().filter(|it| !it.is_empty()) {
            let factors = Vec::from_iter(factors.iter().map(|at| &self.variables[at]));
            let (codes, names) = combined(cx, &factors)?;
            let codes = rows.of_matrix(cx, &codes)?;
            blocks.push(cx.graph.one_hot(codes, None, names.len())?);
        }
        let none = Shape::new(rows.count(cx)?, 0);
        Ok(if blocks.is_empty() { cx.graph.filled(0.0, none) } else { cx.graph.bind(Axis::Cols, &blocks) }?)
    }

    /// The variables side by side, with a factor as one column of codes, and for each column its number of levels or 0.
    pub fn codes(&self, cx: &mut Context, scope: &Scope) -> ScriptResult<(Tensor, Vec<f64>)> {
        ensure!(!self.variables.is_empty(), "the formula needs a column after its `~`");
        let (mut blocks, mut names, mut levels) = (Vec::new(), Vec::new(), Vec::new());
        for variable in self.variables.values() {
            let columns = match variable.is_factor() {
                true => variable.codes(cx).map(|codes| (codes, vec![variable.node.label()])),
                false => variable.columns(cx, false),
            };
            let (block, own_names) = scope.at(&variable.node, columns)?;
            // A factor with no level at all has only missing codes.
            levels.extend(own_names.iter().map(|_| variable.levels.len().max(variable.is_factor().into()) as f64));
            names.extend(own_names);
            blocks.push(block);
        }
        Ok((cx.graph.bind(Axis::Cols, &blocks)?.named(&names)?.boolean_if(false), levels))
    }

    /// The model's columns but the intercept, with their names, and the number of each one's term, from 1.
    pub fn matrix(&self, cx: &mut Context, scope: &Scope, formula: &Formula) -> ScriptResult<(Tensor, Vec<f64>)> {
        let (mut blocks, mut names, mut terms) = (Vec::new(), Vec::new(), Vec::new());
        let (mut has_constant, mut made) = (formula.has_intercept, HashMap::new());
        for (number, term) in formula.terms.iter().enumerate() {
            let mut product: Option<(Tensor, Vec<String>)> = None;
            for at in term {
                let variable = &self.variables[at];
                // With no intercept, the first factor keeps all its levels in its place.
                let has_reference = variable.is_factor()
                    && std::mem::replace(&mut has_constant, true)
                    && formula.has_margin(number, *at);
                if let Entry::Vacant(entry) = made.entry((at, has_reference)) {
                    let columns = variable.columns(cx, has_reference);
                    entry.insert(scope.at(&variable.node, columns)?);
                }
                let own = &made[&(at, has_reference)];
                let width = product.as_ref().map_or(1, |(_, names)| names.len()) * own.1.len();
                if names.len() + width > MAX_COLUMNS {
                    let error = Error::invalid(format!("a model may have at most {MAX_COLUMNS} columns"));
                    return scope.at(&variable.node, Err(error.into()));
                }
                product = Some(product.map_or_else(|| Ok(own.clone()), |product| interaction(cx, product, own))?);
            }
            let (block, own_names) = product.expect("a term has a variable");
            terms.extend(own_names.iter().map(|_| number as f64 + 1.0));
            names.extend(own_names);
            blocks.push(block);
        }
        let x = match blocks.is_empty() {
            true => cx.graph.filled(0.0, Shape::new(scope.table.shape().rows, 0))?,
            false => cx.graph.bind(Axis::Cols, &blocks)?,
        };
        ensure!(x.shape().cols == names.len(), "the fit's design does not suit its formula");
        Ok((x.named(&names)?.boolean_if(false), terms))
    }
}

/// Each column of one times each of the other. Those of the first change fastest.
fn interaction(
    cx: &mut Context,
    (left, left_names): (Tensor, Vec<String>),
    (right, right_names): &(Tensor, Vec<String>),
) -> ScriptResult<(Tensor, Vec<String>)> {
    let (mut blocks, mut names) = (Vec::new(), Vec::new());
    for (col, name) in right_names.iter().enumerate() {
        let column = cx.graph.slice(right, Axis::Cols, col..col + 1)?;
        blocks.push(cx.graph.zip(Binary::Multiply, vec![left.clone(), column])?);
        names.extend(left_names.iter().map(|first| format!("{first}:{name}")));
    }
    Ok((cx.graph.bind(Axis::Cols, &blocks)?, names))
}
