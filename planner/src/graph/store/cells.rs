//! The values that the coordinator holds: the cells of ranges, and lists of distinct values.

use fedra_common::Matrix;
use fedra_common::data::Datum;

use super::ByNode;
use crate::Node;
use crate::node::NodeKey;

#[derive(Default)]
pub struct LocalCells(ByNode<Ranges>);

/// The ranges of one node. Most nodes have only one, which then needs no list.
enum Ranges {
    One(Datum),
    Several(Vec<Option<Datum>>),
}

impl LocalCells {
    /// A range, if it is here and is a matrix.
    pub fn get(&self, node: &Node, range: usize) -> Option<&Matrix> {
        match self.value(node, range)? {
            Datum::Matrix(cells) => Some(cells),
            Datum::Distinct(_) => None,
        }
    }

    pub fn value(&self, node: &Node, range: usize) -> Option<&Datum> {
        match self.0.get(node.key)? {
            Ranges::One(value) => Some(value),
            Ranges::Several(ranges) => ranges[range].as_ref(),
        }
    }

    pub fn insert(&mut self, node: &Node, range: usize, value: Datum) {
        if node.range_count() == 1 {
            self.0.insert(node.key, Ranges::One(value));
        } else if let Some(Ranges::Several(ranges)) = self.0.get_mut(node.key) {
            ranges[range] = Some(value);
        } else {
            let mut ranges = vec![None; node.range_count()];
            ranges[range] = Some(value);
            self.0.insert(node.key, Ranges::Several(ranges));
        }
    }

    pub fn remove(&mut self, key: NodeKey) {
        self.0.remove(key);
    }
}
