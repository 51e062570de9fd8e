//! What tracing learns of a node after it is made. Each table belongs to the module that its comment names.

use fedra_common::Error;
use fedra_common::policy::Exposure;

use super::{ByNode, Handle};
use crate::fingerprint::Fingerprint;
use crate::graph::assemble::Edits;
use crate::graph::random::DrawnBy;
use crate::graph::rows::RowSet;
use crate::graph::selection::Selection;
use crate::node::NodeKey;

#[derive(Default)]
pub(in crate::graph) struct Annotations {
    /// `policy`: what the value would tell of a site's records.
    pub exposures: ByNode<Exposure>,
    /// `lineage`: the hash by which an equal value is found.
    pub lineages: ByNode<Fingerprint>,
    /// `repartition`: the same value in other partitionings, which live as long as the node so that each moves once.
    pub repartitioned: ByNode<Vec<Handle>>,
    /// `rows`: which of the sites' rows the value has.
    pub row_sets: ByNode<RowSet>,
    /// `selection`: what a one-hot or diagonal matrix was made from.
    pub selections: ByNode<Box<Selection>>,
    /// `random`: who draws a random matrix.
    pub draws: ByNode<DrawnBy>,
    /// `assemble`: the assignments and binds that made the value.
    pub edits: ByNode<Edits>,
    /// `tensor`: the nodes that the script made as their transpose, as it does where a matrix is split by columns.
    pub transposed: ByNode<()>,
    /// `scan`: the summaries of one range that other ops need and the script never sees, such as a filter's counts.
    pub bookkeeping: ByNode<()>,
    /// `categories`: what to say before the node's error, and which help to give.
    pub error_contexts: ByNode<Box<Error>>,
}

impl Annotations {
    pub fn remove(&mut self, key: NodeKey) {
        // The pattern names every table, so that a new one cannot be left out.
        let Self {
            exposures,
            lineages,
            repartitioned,
            row_sets,
            selections,
            draws,
            edits,
            transposed,
            bookkeeping,
            error_contexts,
        } = self;
        exposures.remove(key);
        lineages.remove(key);
        repartitioned.remove(key);
        row_sets.remove(key);
        selections.remove(key);
        draws.remove(key);
        edits.remove(key);
        transposed.remove(key);
        bookkeeping.remove(key);
        error_contexts.remove(key);
    }
}
