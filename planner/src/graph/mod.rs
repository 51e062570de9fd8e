//! The graph that a script traces. An op whose inputs are materialised at the coordinator runs at once, and any other
//! becomes a pending node.
//!
//! | from the script to a node | |
//! | --- | --- |
//! | `tensor` | the plain ops, as a script has them |
//! | `assemble`, `categories`, `filter`, `keyed`, `missing`, `selection`, `strata`, `training`, `withhold` | the other ops |
//! | `subgraph`, `gradient` | a function as a list of ops, and its derivative |
//! | `rewrite` | cheaper forms of some of them |
//! | `divide`, `repartition`, `scan`, `cohort` | their tasks, as the [placement rules](crate::placement::rules) say |
//! | `trace` | the new node, after `lineage` has looked for an equal one and `policy` has asked what the sites allow |
//!
//! A [`Node`] never changes. Its mutable state is in the `store`s, which the executor reads and updates through
//! `state`.

mod assemble;
mod categories;
mod cohort;
mod density;
mod divide;
mod filter;
mod gradient;
mod keyed;
mod lineage;
mod metadata;
mod missing;
mod names;
mod policy;
mod random;
mod repartition;
mod rewrite;
mod rows;
mod scan;
mod selection;
mod state;
mod store;
mod strata;
mod subgraph;
mod tensor;
mod trace;
mod training;
mod withhold;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fedra_common::policy::Release;
use fedra_dml::Span;

pub use self::filter::Filter;
pub use self::keyed::{Grouping, Matching, Pairs};
use self::lineage::LineageCache;
pub use self::names::Names;
pub use self::rewrite::Rewrite;
use self::rows::Pairings;
pub use self::rows::{DataSet, Holder, Pairing};
pub use self::state::Failure;
pub use self::store::Handle;
use self::store::{Annotations, ByNode, LocalCells, Nodes, RemoteCopies};
pub use self::subgraph::{OuterScope, Subgraph};
pub use self::tensor::Tensor;
pub use self::trace::compute;
pub use self::training::TrainingTask;
use crate::node::NodeKey;
use crate::plan::Progress;
use crate::{Node, PendingOp, SiteId, SiteProfile};

pub struct Graph {
    /// The job's sites, with the coordinator first.
    pub sites: Vec<SiteProfile>,
    /// The expression of the script that is being traced.
    pub span: Span,
    /// While a library function runs, the script's call to it.
    pub library_call: Option<Span>,
    /// The refusals that the coordinator has made in a site's name, as the analyst would read them. Most belong to
    /// values that the script never uses.
    pub foreseen_refusals: BTreeSet<(SiteId, String)>,
    next_serial: u64,
    memory_limit: usize,
    scope: Scope,

    nodes: Nodes,
    pending: ByNode<Rc<PendingOp>>,
    cells: LocalCells,
    copies: RemoteCopies,
    failures: ByNode<Rc<Failure>>,
    annotations: Annotations,
}

/// The state of one trace: that of the script, or that of a function's body.
struct Scope {
    is_body: bool,
    /// The nodes that were left pending, in the order of tracing. Some have been computed or freed since.
    traced: Vec<NodeKey>,
    /// See [`Progress::steps`].
    steps: u64,
    lineage_cache: LineageCache,
    pairings: Pairings,
    rewrites: BTreeMap<Rewrite, u64>,
}

impl Scope {
    fn new(is_body: bool, memory_limit: usize) -> Self {
        Self {
            is_body,
            traced: Vec::new(),
            steps: 0,
            lineage_cache: LineageCache::new(memory_limit),
            pairings: Pairings::default(),
            rewrites: BTreeMap::new(),
        }
    }
}

impl Graph {
    /// An empty graph for a coordinator that may use `memory_limit` bytes, which bounds what the graph caches.
    pub fn new(memory_limit: usize) -> Self {
        let coordinator = SiteProfile {
            name: "coordinator".into(),
            release: Release::Rows,
            member: None,
            latency: 0.0,
            bandwidth: f64::INFINITY,
        };
        Self {
            sites: vec![coordinator],
            span: Span::default(),
            library_call: None,
            foreseen_refusals: BTreeSet::new(),
            next_serial: 1,
            memory_limit,
            scope: Scope::new(false, memory_limit),
            nodes: Nodes::default(),
            pending: ByNode::new(),
            cells: LocalCells::default(),
            copies: RemoteCopies::default(),
            failures: ByNode::new(),
            annotations: Annotations::default(),
        }
    }

    /// The place in the script to show for what is traced now.
    pub fn reported_span(&self) -> Span {
        self.library_call.unwrap_or(self.span)
    }

    #[inline]
    pub fn progress(&self) -> Progress {
        Progress { next_serial: self.next_serial, steps: self.scope.steps }
    }

    /// How often each rewrite has fired.
    pub fn rewrites(&self) -> &BTreeMap<Rewrite, u64> {
        &self.scope.rewrites
    }

    /// Runs `trace` with its new nodes attributed to the place in the script that made `node`.
    fn on_behalf_of<T>(&mut self, node: &Node, trace: impl FnOnce(&mut Self) -> T) -> T {
        let current = (self.span, self.library_call);
        (self.span, self.library_call) = (node.expression, Some(node.span));
        let result = trace(self);
        (self.span, self.library_call) = current;
        result
    }
}
