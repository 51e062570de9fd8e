//! The description of one value of a script.

use fedra_common::Shape;
use fedra_common::protocol::udf::ValueId;
use fedra_dml::Span;

use crate::placement::Partitioning;
use crate::{FederationMap, HERE, Media, SiteId};

/// A [`ValueId`] is its node's serial number, followed by this many bits for the range.
pub(crate) const RANGE_BITS: u32 = 16;

/// The most ranges in one federation map.
pub const MAX_RANGES: usize = 1 << RANGE_BITS;

const BYTES_PER_DISTINCT_VALUE: f64 = 24.0;

slotmap::new_key_type! {
    /// A node's key in the tables that hold its state.
    pub struct NodeKey;
}

/// A value as it was traced. It never changes, and holding it keeps nothing alive: the
/// [graph](crate::graph::Graph) stores the value's state, and a [`Handle`](crate::graph::Handle) keeps that.
#[derive(Debug)]
pub struct Node {
    pub(crate) key: NodeKey,
    /// The node's number in the order of tracing, so that inputs have lower ones.
    pub serial: u64,
    pub shape: Shape,
    /// The estimated share of cells that are stored.
    pub density: f64,
    /// For a list of distinct values, which is no matrix, its estimated length.
    pub(crate) distinct_count: Option<usize>,
    pub partitioning: Partitioning,
    pub media: Media,
    /// A site that releases only aggregates, and so will not let this value go.
    pub restricted_by: Option<SiteId>,
    /// If a cohort releases its rows, or those that it is reduced from, only as a total: the threshold on that. Else 0.
    pub pooled_min_rows: u32,
    /// The place in the script to show for the node. Within a library function that is the script's call to it.
    pub span: Span,
    /// The expression that traced the node, also within a library function.
    pub(crate) expression: Span,
    /// If this matrix is another with each row multiplied by a weight, the other's serial number. The Gram rewrite
    /// reads it here, so that it does not depend on whether the op is still pending.
    pub(crate) scaled_rows_of: Option<u64>,
}

impl Node {
    pub fn is_federated(&self) -> bool {
        self.map().is_some()
    }

    /// Whether it has rows that a cohort releases only as masked shares of a total.
    pub fn is_masked(&self) -> bool {
        self.is_federated() && self.pooled_min_rows > 0
    }

    /// The federation map, if the value is federated.
    pub fn map(&self) -> Option<&FederationMap> {
        self.partitioning.map()
    }

    /// The number of ranges. A local value counts as one.
    pub fn range_count(&self) -> usize {
        self.map().map_or(1, |map| map.ranges().len())
    }

    /// The site that a range belongs to, wherever its cells are.
    pub fn site_of(&self, range: usize) -> SiteId {
        self.map().map_or(HERE, |map| map.ranges()[range].site)
    }

    pub fn shape_of(&self, range: usize) -> Shape {
        self.map().map_or(self.shape, |map| self.shape.with_rows(map.ranges()[range].rows))
    }

    /// The estimated size of a range. A matrix is taken to be in the smaller of its sparse and dense forms.
    pub fn bytes_of(&self, range: usize) -> f64 {
        match self.distinct_count {
            Some(count) => BYTES_PER_DISTINCT_VALUE * count as f64,
            None => self.shape_of(range).cells() as f64 * (12.0 * self.density).min(8.0),
        }
    }

    /// The name of a range, or of a task's partial result, at every site.
    pub fn value_id(&self, range: usize) -> ValueId {
        value_id(self.serial, range)
    }
}

pub(crate) fn value_id(serial: u64, range: usize) -> ValueId {
    serial << RANGE_BITS | range as u64
}
