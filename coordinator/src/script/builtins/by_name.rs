//! `rbind` of named columns, which go below those of the same name.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use fedra_common::op::Axis;
use fedra_common::text::folded;
use fedra_common::{Error, Result};
use fedra_planner::graph::{Graph, Names, Tensor};

use crate::exec::frame::Frame;

/// The matrices, each with its columns in the order of the first that has names.
pub fn matrices(graph: &mut Graph, mut parts: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let Some(reference) = parts.iter().filter_map(Tensor::names).find(|names| !names.is_blank()).cloned() else {
        return Ok(parts);
    };
    for part in &mut parts {
        let Some(names) = part.names().filter(|names| names.width() == reference.width()) else { continue };
        let Some(runs) = runs_in_order(&reference, names, part.keeps_missing())? else { continue };
        let pieces = runs.into_iter().map(|run| graph.slice(part, Axis::Cols, run)).collect::<Result<Vec<_>>>()?;
        *part = graph.bind(Axis::Cols, &pieces)?.with_names(Some(reference.clone()));
    }
    Ok(parts)
}

/// The frames, each with its columns in the order of the first that has names.
pub fn frames(graph: &mut Graph, mut parts: Vec<Frame>) -> Result<Vec<Frame>> {
    let names = parts.iter().map(|part| part.columns.names()).collect::<Result<Vec<_>>>()?;
    let Some(reference) = names.iter().flatten().find(|names| !names.is_blank()) else { return Ok(parts) };
    for (part, names) in parts.iter_mut().zip(&names) {
        let Some(names) = names.as_ref().filter(|names| names.width() == reference.width()) else { continue };
        let Some(runs) = runs_in_order(reference, names, part.layers[0].keeps_missing())? else { continue };
        let pieces = runs.into_iter().map(|run| part.slice(graph, Axis::Cols, run)).collect::<Result<Vec<_>>>()?;
        *part = Frame::bind(graph, Axis::Cols, &pieces)?;
    }
    Ok(parts)
}

/// The runs of columns that, side by side, are in the order of `reference`. None if the two are stacked by position. A
/// mismatch in data from `read` is never an error, since SystemDS stacks it as it is.
fn runs_in_order(reference: &Names, names: &Names, is_from_data_set: bool) -> Result<Option<Vec<Range<usize>>>> {
    let width = reference.width();
    if names == reference || width == 1 {
        return Ok(None);
    }
    let mut unplaced = HashMap::<String, VecDeque<usize>>::new();
    for (col, name) in names.entries() {
        unplaced.entry(folded(&name)).or_default().push_back(col);
    }
    // For each reference column, the column of the same name. A column with no name stays below another with none.
    let column_for = |at: usize| match reference.get(at) {
        Some(name) => unplaced.get_mut(&folded(&name))?.pop_front(),
        None => names.get(at).is_none().then_some(at),
    };
    let order: Vec<Option<usize>> = (0..width).map(column_for).collect();
    if let Some(order) = order.iter().copied().collect::<Option<Vec<usize>>>() {
        return Ok(Some(order.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect()));
    }

    // The names differ. Stacking a column `after` below a column `before` is taken as intended, unless the names show
    // that the script has mixed up its columns.
    let is_moved = |at: usize| order[at].is_some_and(|col| col != at);
    let are_headers = reference.is_header() && names.is_header();
    let is_mistake = |at: usize| if are_headers { !names.share_a_source(reference) } else { is_moved(at) };
    let mut clashes =
        (0..width).filter(|&at| order[at] != Some(at)).filter_map(|at| Some((at, reference.get(at)?, names.get(at)?)));
    match clashes.find(|&(at, ..)| is_mistake(at)).filter(|_| is_from_data_set) {
        Some((_, ours, theirs)) => {
            let message =
                format!("`rbind` goes by name, and one table has the column {ours:?} where another has {theirs:?}");
            Err(Error::invalid(message).with_help("give both the same names with `setNames`"))
        }
        None => Ok(None),
    }
}
