//! `summarise` and `merge`, which work by keys within each site, and what they share.

mod merge;
mod statistic;
mod summarise;

use std::collections::HashSet;

use fedra_common::op::{Axis, Gap, KeyKind};
use fedra_common::{Result, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};

pub(super) use self::merge::merge;
pub(super) use self::summarise::summarise;
use crate::exec::frame::{Frame, layers};

/// The positions of the columns that these names call keys.
fn key_positions(table: &Frame, names: &[String]) -> Result<Vec<usize>> {
    ensure!(!names.is_empty(), "`by` must name at least one column");
    let positions = names.iter().map(|name| table.columns.position(name)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    if let Some(at) = positions.iter().position(|&col| !seen.insert(col)) {
        bail!("`by` names {:?} twice", names[at]);
    }
    Ok(positions)
}

/// The layers of the key columns, side by side. They are only moved, so a `person` column may be among them.
fn key_matrix(graph: &mut Graph, table: &Frame, positions: &[usize], kinds: &[KeyKind]) -> Result<Tensor> {
    let mut columns = Vec::new();
    for (&col, kind) in positions.iter().zip(kinds) {
        for layer in &table.layers[..kind.width()] {
            columns.push(graph.slice(layer, Axis::Cols, col..col + 1)?);
        }
    }
    graph.bind(Axis::Cols, &columns)
}

/// A frame with other rows. `rows_of` gives those of one layer, with a gap for a missing cell.
fn with_rows(
    graph: &mut Graph,
    table: &Frame,
    mut rows_of: impl FnMut(&mut Graph, &Tensor, Gap) -> Result<Tensor>,
) -> Result<Frame> {
    let numbers = rows_of(graph, &table.layers[0], Gap::Nan)?;
    let layers = layers(|at| {
        let layer = match at {
            0 => Ok(numbers.clone()),
            _ if table.has_texts() => rows_of(graph, &table.layers[at], Gap::Zero),
            _ => graph.filled(0.0, numbers.shape()),
        };
        layer.map(|layer| layer.keeping_missing(true))
    })?;
    Ok(Frame { layers, ..table.clone() })
}

fn column(graph: &mut Graph, table: &Frame, col: usize) -> Result<Frame> {
    table.slice(graph, Axis::Cols, col..col + 1)
}
