//! Ops on categories and texts. None needs the cells in any order, so all run on a matrix as it is stored.

use std::rc::Rc;

use fedra_common::op::{Axis, Op};
use fedra_common::{Matrix, Result};

use super::{Graph, Node, Tensor};
use crate::{HERE, SiteId};

impl Tensor {
    /// The site of the cell in each row and column.
    pub fn homes(&self) -> impl Fn(usize, usize) -> SiteId + use<> {
        let (spans, transposed): (Vec<_>, _) =
            (self.node.map.iter().flat_map(|map| map.spans()).collect(), self.transposed);
        move |row, col| {
            let stored_row = if transposed { col } else { row };
            spans.get(spans.partition_point(|(_, rows)| rows.end <= stored_row)).map_or(HERE, |&(site, _)| site)
        }
    }
}

impl Graph {
    /// The node of a matrix's [distinct values](Node::distinct_values). For a column, their counts are of its rows.
    pub fn distinct(&mut self, x: &Tensor) -> Result<Rc<Node>> {
        let stored = self.oriented(x, x.transposed && x.shape().cols != 1)?;
        self.node(Op::Distinct, vec![stored])
    }

    /// See [`Op::SearchSorted`].
    pub fn search(&mut self, x: &Tensor, table: Matrix, exact: bool) -> Result<Tensor> {
        let inputs = vec![x.node.clone(), self.at_hand(table)];
        Ok(Tensor {
            node: self.node(Op::SearchSorted { exact }, inputs)?,
            transposed: x.transposed,
            labels: x.labels.unnamed(),
        })
    }

    /// See [`Op::Numbers`].
    pub fn numbers(&mut self, numbers: Tensor, codes: Tensor, first: usize) -> Result<Tensor> {
        let [op, mirrored] = [Axis::Cols, Axis::Rows].map(|columns| Op::Numbers { columns, first });
        self.apply_either(op, mirrored, &[numbers, codes])
    }
}
