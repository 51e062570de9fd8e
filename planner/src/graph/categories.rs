//! Ops on categories and texts. None needs the cells in any order, so all run on a matrix as it is stored.

use fedra_common::op::{Axis, Op};
use fedra_common::{Error, ErrorKind, Matrix, Result};

use super::{Graph, Handle, Tensor};
use crate::{HERE, SiteId};

impl Tensor {
    /// A function from a cell's row and column to the site that it belongs to.
    pub fn cell_sites(&self) -> impl Fn(usize, usize) -> SiteId + use<> {
        let spans: Vec<_> = self.node.map().map_or_else(Vec::new, |map| map.spans().collect());
        let transposed = self.transposed;
        move |row, col| {
            let stored_row = if transposed { col } else { row };
            spans.get(spans.partition_point(|(_, rows)| rows.end <= stored_row)).map_or(HERE, |&(site, _)| site)
        }
    }
}

impl Graph {
    /// The node of a matrix's [distinct values](Self::distinct_values). For a column, their counts are of its rows.
    pub fn distinct(&mut self, x: &Tensor) -> Result<Handle> {
        let stored = self.oriented(x, x.transposed && x.shape().cols != 1)?;
        self.add_op(Op::Distinct, vec![stored])
    }

    /// Looks each cell up in `table`, as [`Op::SearchSorted`] does.
    pub fn search(&mut self, x: &Tensor, table: Matrix, exact: bool) -> Result<Tensor> {
        let inputs = vec![x.node.clone(), self.insert_value(table)];
        let node = self.add_op(Op::SearchSorted { exact }, inputs)?;
        Ok(Tensor { node, transposed: x.transposed, metadata: x.metadata.unnamed() })
    }

    /// A frame's numbers, checked against its codes as [`Op::Numbers`] does. The op knows no column's name, so its
    /// error gets the message of `context` before it, and the help of `context`.
    pub fn numbers(&mut self, numbers: Tensor, codes: Tensor, first: usize, context: Error) -> Result<Tensor> {
        let [op, on_transposes] = [Axis::Cols, Axis::Rows].map(|columns| Op::Numbers { columns, first });
        let checked = self.apply_either(op, on_transposes, &[numbers, codes]);
        let checked = checked.map_err(|error| in_context(error, &context))?;
        self.annotations.error_contexts.insert(checked.node.key, Box::new(context));
        Ok(checked)
    }
}

/// An error about the data, in its context. Refusals and other failures stay as they are.
pub(super) fn in_context(error: Error, context: &Error) -> Error {
    if error.kind != ErrorKind::Invalid {
        return error;
    }
    Error { help: context.help.clone(), ..error.within(&context.message) }
}
