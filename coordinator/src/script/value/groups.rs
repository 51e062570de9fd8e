//! The groups of a model's rows, such as its clusters, and sums within them.

use fedra_common::op::{Axis, KeyKind, Summary};
use fedra_common::{Result, ensure};
use fedra_planner::graph::{Graph, Grouping, Tensor};

use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script_error::ScriptResult;

pub enum Groups {
    /// A column of zeros and ones for each group. Their sums are pooled, and come to the coordinator.
    Pooled(Tensor),
    /// Groups by key, whose sums stay at the sites as a row for each. `counts` has their number at each site or cohort.
    WithinSites { grouping: Grouping, counts: Vec<usize>, rows: usize },
}

impl Groups {
    /// Groups the rows by one column, and tells whether some row has no key.
    pub fn within_sites(cx: &mut Context, key: &Frame) -> ScriptResult<(Self, bool)> {
        let kind = if key.has_texts() { KeyKind::Cell } else { KeyKind::Number };
        let cells = cx.graph.bind(Axis::Cols, &key.layers[..kind.width()])?;
        let grouping = cx.graph.group([kind].into(), &cells)?;
        let found = cx.resolve(grouping.counts.clone())?;
        let counts = found.iter().map(|count| count.get(0, 0) as usize).collect();
        let groups = Self::WithinSites { grouping, counts, rows: cells.shape().rows };
        Ok((groups, found.iter().any(|count| count.get(0, 1) != 0.0)))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Pooled(members) => members.shape().cols,
            Self::WithinSites { counts, .. } => counts.iter().sum(),
        }
    }

    /// A row of sums for each group.
    pub fn sums(&self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Pooled(members) => graph.product(&members.t(), x),
            Self::WithinSites { grouping, counts, rows } => {
                ensure!(x.shape().rows == *rows, "the groups have {rows} rows, and the matrix has {}", x.shape().rows);
                graph.summarise(grouping, counts, Summary::Sum { skips_nan: false }, std::slice::from_ref(x))
            }
        }
    }

    /// From a row for each group, that row for each of its members.
    pub fn at_rows(&self, graph: &mut Graph, of_groups: &Tensor) -> Result<Tensor> {
        let (count, given) = (self.count(), of_groups.shape().rows);
        ensure!(given == count, "there are {count} groups, and the matrix has {given} rows");
        match self {
            Self::Pooled(members) => graph.product(members, of_groups),
            Self::WithinSites { grouping, .. } => graph.back_at_rows(grouping, of_groups),
        }
    }
}
