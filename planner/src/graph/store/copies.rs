//! The values that sites hold for the job, and those that they can free.

use std::collections::BTreeMap;

use fedra_common::protocol::udf::ValueId;

use super::ByNode;
use crate::{Node, SiteId};

#[derive(Default)]
pub struct RemoteCopies {
    /// For each node, a sorted list of ranges, each with a site that holds it.
    held: ByNode<Vec<(usize, SiteId)>>,
    /// The values that no node needs any more, until the next request to their site frees them.
    unneeded: BTreeMap<SiteId, Vec<ValueId>>,
}

impl RemoteCopies {
    /// The ranges of a node that sites hold, each with its site, sorted.
    pub fn of(&self, node: &Node) -> &[(usize, SiteId)] {
        self.held.get(node.key).map_or(&[], Vec::as_slice)
    }

    pub fn contains(&self, node: &Node, site: SiteId, range: usize) -> bool {
        self.of(node).binary_search(&(range, site)).is_ok()
    }

    pub fn insert(&mut self, node: &Node, site: SiteId, range: usize) {
        let copy = (range, site);
        let copies = self.held.entry(node.key).expect("the node is live").or_default();
        if let Err(position) = copies.binary_search(&copy) {
            copies.insert(position, copy);
        }
    }

    /// Marks all copies of a dead node as unneeded.
    pub fn remove(&mut self, node: &Node) {
        for (range, site) in self.held.remove(node.key).unwrap_or_default() {
            self.mark_unneeded(site, node.value_id(range));
        }
    }

    pub fn mark_unneeded(&mut self, site: SiteId, id: ValueId) {
        self.unneeded.entry(site).or_default().push(id);
    }

    pub fn take_unneeded(&mut self, site: SiteId) -> Vec<ValueId> {
        self.unneeded.remove(&site).unwrap_or_default()
    }
}
