//! Foresees what the sites will allow, so that no plan asks for what would be refused. The sites still decide.

use fedra_common::op::Axis;
use fedra_common::policy::{Exposure, Release};
use fedra_common::{Error, Shape};

use super::trace::NewOp;
use super::{Graph, Handle};
use crate::placement::Partitioning;
use crate::{Node, Pattern, SiteId};

/// The terms on which the sites allow an op.
pub(super) struct Permit {
    pub exposure: Exposure,
    /// See [`Node::restricted_by`].
    pub restricted_by: Option<SiteId>,
}

impl Graph {
    /// Checks a new op against the sites' policies. An error has the site that would refuse it, and the reason.
    pub(super) fn check_policy(&mut self, new: &NewOp) -> Result<Permit, (SiteId, Error)> {
        let inputs: Vec<Exposure> = new.inputs.iter().map(|input| self.cache_exposure(input)).collect();
        let inherited = new.inputs.iter().find_map(|input| input.restricted_by);
        let restrictive = || self.first_restrictive(new.tasks.iter().map(|task| task.site));
        let after = || new.op.exposure(&inputs, new.shape);
        let (exposure, restricted_by) = match (new.pattern, inherited) {
            (Pattern::Gather | Pattern::Scatter, _) => (Ok(inputs[0]), inherited),
            (Pattern::Local, _) if new.op.is_random() => (Ok(Exposure::of_shape(new.shape)), None),
            _ if new.op.is_random() => (after(), restrictive()),
            // A slice may leave behind the site that restricted its input.
            (_, Some(site)) if new.tasks.iter().all(|task| task.site != site) => (after(), restrictive()),
            _ => (after(), inherited),
        };
        let exposure = match restricted_by {
            None => exposure.unwrap_or(Exposure::RECORDS),
            Some(site) => {
                let exposure = exposure.map_err(|reason| (site, reason))?;
                if new.partitioning == Partitioning::Local {
                    exposure.may_leave().map_err(|reason| (site, reason))?;
                }
                exposure
            }
        };
        // What reaches the coordinator comes back to a site as an operand like any other.
        let has_left = matches!(new.pattern, Pattern::Gather | Pattern::Reduce);
        Ok(Permit {
            exposure: if has_left { Exposure::of_shape(new.shape) } else { exposure },
            restricted_by: restricted_by.filter(|_| exposure.holds_records()),
        })
    }

    /// The first of these sites that releases only aggregates.
    pub(super) fn first_restrictive(&self, sites: impl IntoIterator<Item = SiteId>) -> Option<SiteId> {
        sites.into_iter().find(|&site| self.sites[site].release == Release::Aggregates)
    }

    /// A node that has already failed with a site's refusal. The script sees that only if it uses the node.
    pub(super) fn refused(&mut self, shape: Shape, partitioning: Partitioning, site: SiteId, reason: Error) -> Handle {
        let node = Node { partitioning, ..self.describe(shape, 1.0) };
        let (handle, refusal) = (self.insert(node), self.refusal(site, reason));
        self.fail(&handle, refusal);
        handle
    }

    /// A refusal in the name of a site that has not been asked. If the analyst gets it, the site is told.
    pub fn refusal(&mut self, site: SiteId, reason: Error) -> Error {
        let refusal = self.sites[site].attribute(reason);
        self.foreseen_refusals.insert((site, refusal.message.clone()));
        refusal
    }

    /// Whether a node has values for single rows of the sites' data: in its ranges or, if it is yet to be merged, in
    /// its partial results.
    pub fn holds_records(&self, node: &Node) -> bool {
        let Some(op) = self.pending_op(node).filter(|op| op.pattern == Pattern::Reduce) else {
            return node.is_federated() && self.exposure(node).holds_records();
        };
        // A reduction over the rows keeps only what runs along its inputs' columns. An input with no recorded exposure
        // is an operand, which has no records at all.
        let mut recorded = op.inputs.iter().filter_map(|input| self.annotations.exposures.get(input.key));
        if !recorded.any(|input| input.has_records_across()) {
            return false;
        }
        let inputs: Vec<Exposure> = op.inputs.iter().map(|input| self.exposure(input)).collect();
        op.op.exposure(&inputs, node.shape).ok().is_none_or(Exposure::holds_records)
    }

    /// A node's recorded exposure, or else that of its cells, which takes a pass over them.
    fn exposure(&self, node: &Node) -> Exposure {
        match (self.annotations.exposures.get(node.key), self.cells.get(node, 0)) {
            (Some(&recorded), _) => recorded,
            (None, Some(cells)) => Exposure::of_operand(cells),
            (None, None) => Exposure::of_shape(node.shape),
        }
    }

    /// Whether a local value is known to be the same in every row.
    pub(super) fn has_equal_rows(&self, node: &Node) -> bool {
        Exposure::line_up([Exposure::RECORDS, self.exposure(node)].into_iter(), Axis::Rows).is_ok()
    }

    fn cache_exposure(&mut self, node: &Node) -> Exposure {
        let exposure = self.exposure(node);
        self.annotations.exposures.insert(node.key, exposure);
        exposure
    }
}
