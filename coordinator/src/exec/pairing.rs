//! Checks that ops which pair rows by position pair rows that belong together.

use std::collections::BTreeMap;
use std::rc::Rc;

use fedra_common::op::{Binary, Over, Reduction};
use fedra_common::protocol::udf::Request;
use fedra_common::{Error, Result};
use fedra_planner::graph::{DataSet, Graph, Pairing, Tensor};

use super::Executor;
use super::dispatcher::Dispatcher;
use super::stats::RoundKind;
use crate::script_error::ScriptResult;

/// Checks the ops that were traced since the last call. Each check takes a round, and is made once.
pub fn check(graph: &mut Graph, executor: &mut Executor) -> ScriptResult<()> {
    for pairing in graph.take_pairings() {
        match pairing {
            Pairing::DataSets(data_sets) => check_data_sets(graph, &mut executor.dispatcher, &data_sets)?,
            Pairing::Masks(masks) if are_equal(graph, executor, &masks)? => {}
            Pairing::Masks(_) | Pairing::DifferentFilters => {
                let message = "these values were filtered apart, or come from different joins or summaries, so their \
                               rows cannot be paired by position";
                let remedy =
                    "filter them by one condition, join them with `cbind` before the filter, or `merge` them by a key";
                return Err(Error::invalid(message).with_help(remedy).into());
            }
        }
    }
    Ok(())
}

/// Compares where two data sets' rows lie, and then has each site that holds both check that its files belong together.
fn check_data_sets(graph: &mut Graph, dispatcher: &mut Dispatcher, [ours, theirs]: &[Rc<DataSet>; 2]) -> Result<()> {
    let mut requests = BTreeMap::new();
    for (position, first) in ours.holders.iter().enumerate() {
        let Some(at) = theirs.holders.iter().position(|second| second.site == first.site) else { continue };
        let (second, before) = (&theirs.holders[at], [&ours.holders[..position], &theirs.holders[..at]]);
        let starts = before.map(|holders| holders.iter().map(|holder| holder.rows).sum::<usize>());
        let mismatch = |cause: &str| {
            let message =
                format!("the rows of {:?} and {:?} are paired by position, but {cause}", first.name, second.name);
            graph.sites[first.site].attribute(Error::invalid(message))
        };
        if first.rows != second.rows {
            return Err(mismatch(&format!("they are {} and {} rows", first.rows, second.rows)));
        }
        if starts[0] != starts[1] && first.rows > 0 {
            return Err(mismatch("they come from different sites"));
        }
        if first.name != second.name {
            let paired = Some([first.name.clone(), second.name.clone()]);
            requests.insert(first.site, Request { paired, ..Request::default() });
        }
    }
    if !requests.is_empty() {
        dispatcher.control_round(graph, requests, RoundKind::Opening)?;
    }
    Ok(())
}

/// Whether two filters keep the same rows.
fn are_equal(graph: &mut Graph, executor: &mut Executor, masks: &[Tensor; 2]) -> ScriptResult<bool> {
    let maps = [graph.stored_node(&masks[0])?.map().cloned(), graph.stored_node(&masks[1])?.map().cloned()];
    if matches!(&maps, [Some(ours), Some(theirs)] if ours != theirs) {
        return Ok(false);
    }
    // Every row adds a one or a NaN, so the sum is never a small cell that a site would refuse.
    let agree = graph.zip(Binary::Equal, masks.to_vec())?;
    let ones = graph.zip(Binary::Divide, vec![agree.clone(), agree])?;
    let total = graph.reduce(Reduction::Sum, Over::All, &[ones])?;
    Ok(!executor.cells(graph, &total)?.get(0, 0).is_nan())
}
