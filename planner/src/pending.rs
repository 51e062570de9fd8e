//! How to compute a node: its op, divided into tasks.

use std::rc::Rc;

use fedra_common::op::Op;
use fedra_common::policy::suppress::Withholding;

use crate::{Node, NodeOp, SiteId};

/// An op that has been traced and has not yet run. Like a [`Node`], it is plain data that never changes.
#[derive(Debug)]
pub struct PendingOp {
    /// The result.
    pub node: Rc<Node>,
    pub op: NodeOp,
    pub inputs: Vec<Rc<Node>>,
    pub pattern: Pattern,
    /// The op's tasks. A local op that only the coordinator has is not divided, and has none.
    pub tasks: Vec<Task>,
    /// How the sites are to withhold small cells of their partial results. With None they refuse them.
    pub withholding: Option<Withholding>,
    /// If the op is symbolic, the number of ops that make it. A symbolic op is made from generators and scalars alone,
    /// so it waits to see where it is used, and each site can make its own range of it.
    pub(crate) symbolic_size: Option<usize>,
}

/// How an op's tasks relate to its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// One task at the coordinator, on local inputs.
    Local,
    /// One task at the coordinator, which joins the ranges of its input.
    Gather,
    /// A task at the coordinator for each range of the result, which cuts it from the input.
    Scatter,
    /// A task for each range of the result.
    Map,
    /// A task for each range of the inputs, whose partial results merge.
    Reduce,
}

/// The part of an op that one site runs.
#[derive(Clone, Debug)]
pub struct Task {
    /// The site that this range belongs to. It runs the task, unless the plan brings the op to the coordinator.
    pub site: SiteId,
    pub op: Op,
    /// What the task reads: each is a position among the op's inputs, and one of that input's ranges.
    pub inputs: Vec<(usize, usize)>,
}

impl Pattern {
    pub fn can_run_at_sites(self) -> bool {
        match self {
            Self::Map | Self::Reduce => true,
            Self::Local | Self::Gather | Self::Scatter => false,
        }
    }
}

impl PendingOp {
    pub fn is_symbolic(&self) -> bool {
        self.symbolic_size.is_some()
    }

    /// Whether the result is bound for the coordinator, rather than waiting to see where it is used.
    pub fn is_local_result(&self) -> bool {
        !self.node.is_federated() && !self.is_symbolic()
    }

    /// The steps that the op adds to a request: an upper bound on its tasks at any one site, which is exact where the
    /// ranges are in the order of the sites.
    pub fn steps(&self) -> u64 {
        1 + self.tasks.windows(2).filter(|pair| pair[1].site <= pair[0].site).count() as u64
    }
}
