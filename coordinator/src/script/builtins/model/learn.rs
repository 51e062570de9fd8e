//! Learns a formula's levels, knots and scales from the data, or takes them from an earlier fit.

use std::rc::Rc;

use fedra_common::data::frame::ColumnType;
use fedra_common::op::{Binary, Unary};
use fedra_common::{Error, Result, bail};
use fedra_dml::formula::is_site;
use fedra_planner::graph::Tensor;

use super::design::Design;
use super::expression::Scope;
use super::variable::{Coding, Variable};
use crate::script::Context;
use crate::script::builtins::factors;
use crate::script::value::List;
use crate::script_error::ScriptResult;

/// Takes the columns of text that only hold numbers for numbers, unless the formula makes factors of them.
pub fn find_numbers(cx: &mut Context, scope: &Scope, variables: &mut [&mut Variable]) -> ScriptResult<()> {
    let is_open = |variable: &Variable| variable.is_factor() && !variable.is_stated_factor;
    let mut open = Vec::from_iter(variables.iter_mut().filter(|variable| is_open(variable)));
    let are_numbers =
        factors::hold_numbers(cx, &scope.table, &Vec::from_iter(open.iter().map(|variable| &variable.column)))?;
    for (variable, _) in open.iter_mut().zip(are_numbers).filter(|(_, is_number)| *is_number) {
        variable.coding = Coding::Number;
    }
    Ok(())
}

/// Gives the factors their stated references. A column that the formula does not use may have one too, so that one list
/// serves several models.
pub fn set_references(scope: &Scope, variables: &mut [&mut Variable], references: &Rc<List>) -> ScriptResult<()> {
    for (name, level) in references.entries() {
        let Some(name) = name else {
            bail!("each entry of `reference` needs a column's name, as in `list(arm=\"placebo\")`")
        };
        let mut meant = Vec::from_iter(variables.iter_mut().filter(|variable| variable.answers_to(name)));
        if meant.is_empty() && !is_site(name) {
            scope.table.columns.position(name).map_err(|error| error.within("`reference`"))?;
        }
        if let Some(number) = meant.first().filter(|_| !meant.iter().any(|variable| variable.is_factor())) {
            let mistake = number.node.mistake(format!("`{name}` holds numbers, so it has no reference level"));
            return Err(scope.fail(mistake.with_help(format!("write `factor({name})` if they stand for categories"))));
        }
        for variable in &mut meant {
            if let Coding::Factor { reference } = &mut variable.coding {
                *reference = Some(factors::level_name(level)?);
            }
        }
    }
    Ok(())
}

/// Asks the sites about all variables at once. A level that only incomplete rows have is no level of the fit.
pub fn from_rows(
    cx: &mut Context,
    scope: &Scope,
    variables: &mut [&mut Variable],
    is_complete: &Tensor,
    design: &mut Design,
) -> ScriptResult<()> {
    let statistics = variables.iter().map(|variable| variable.statistics(&mut cx.graph)).collect::<Result<Vec<_>>>()?;
    let factors = variables.iter().filter(|variable| variable.is_factor());
    let columns = factors.map(|factor| factor.column.blanked_unless(&mut cx.graph, is_complete));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut levels = factors::levels(cx, &columns)?.into_iter();
    for (variable, statistics) in variables.iter_mut().zip(statistics) {
        let found = statistics.map(|it| ScriptResult::Ok(cx.cells(&it)?.to_dense()?.cells().to_vec())).transpose()?;
        let learned = match variable.is_factor() {
            true => variable.learn_levels(levels.next().expect("one list for each factor")),
            false => variable.learn(&found.unwrap_or_default()),
        };
        scope.at(&variable.node, learned.map_err(Into::into))?;
        if variable.is_factor() {
            design.levels.insert(variable.node.to_string(), variable.levels.clone());
        } else if !variable.parameters.is_empty() {
            design.parameters.insert(variable.node.to_string(), variable.parameters.clone());
        }
    }
    Ok(())
}

/// Codes the variables as a fit did. A level that the fit lacks is an error in the rows that count, and that check waits
/// for the next round trip.
pub fn from_design(
    cx: &mut Context,
    variables: &mut [&mut Variable],
    counts: &Tensor,
    design: &Design,
) -> ScriptResult<()> {
    for variable in variables {
        let name = variable.node.to_string();
        variable.parameters = design.parameters.get(&name).cloned().unwrap_or_default();
        let Some(levels) = design.levels.get(&name) else {
            if variable.is_factor() {
                variable.coding = Coding::Number;
            }
            continue;
        };
        (variable.coding, variable.levels) = (Coding::FACTOR, levels.clone());
        if variable.column.columns.are_all(ColumnType::Boolean) && levels.len() == 2 {
            continue;
        }
        let (codes, graph) = (variable.codes(cx)?, &mut cx.graph);
        let (is_missing, is_uncoded) = (variable.column.is_missing(graph)?, graph.map(Unary::IsNan, &codes)?);
        let is_new = graph.zip(Binary::Greater, vec![is_uncoded, is_missing])?;
        let is_new = graph.zip(Binary::And, vec![is_new, counts.clone()])?;
        let verdict = factors::nan_if_any(graph, &is_new)?;
        let message =
            format!("`{name}` has a level that the fit has not seen; it knows {:?}", &levels[..levels.len().min(20)]);
        let needs = vec![graph.local(&verdict)?.0];
        cx.queue_effect(
            needs,
            Box::new(move |cells| if cells[0].get(0, 0).is_nan() { Err(Error::invalid(message)) } else { Ok(None) }),
        )?;
    }
    Ok(())
}
