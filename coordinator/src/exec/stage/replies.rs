//! Collects the replies to a stage's requests, and checks them against what was asked.

use std::collections::{HashMap, HashSet};

use fedra_common::exec::{Output, Partial};
use fedra_common::op::Op;
use fedra_common::protocol::sums::Share;
use fedra_common::protocol::udf::{Reply, Request, ValueId};
use fedra_common::{Error, Matrix, Result, Shape};
use fedra_planner::SiteId;

/// The ids in a request, which are all that its reply may speak of.
pub struct Expected {
    steps: Vec<ValueId>,
    all: HashSet<ValueId>,
    sums: HashSet<ValueId>,
}

impl Expected {
    pub fn of(request: &Request) -> Self {
        let steps = Vec::from_iter(request.steps.iter().map(|step| step.id));
        let sums = request.masking.sums.iter().map(|sum| sum.number).collect();
        Self { all: steps.iter().chain(&request.fetch).copied().collect(), steps, sums }
    }
}

/// What came back from all sites, by the ids of values.
#[derive(Default)]
pub struct Replies {
    values: HashMap<ValueId, Output>,
    faults: HashMap<ValueId, Error>,
    seconds: HashMap<ValueId, f64>,
    /// Each member's share of each sum, or its fault.
    shares: HashMap<(SiteId, ValueId), Result<Share>>,
}

impl Replies {
    /// Takes from a site's reply only what was expected of it, so that no site can answer for another. A request that
    /// failed as a whole is a fault of each of its values. `attribute` puts the site's name on a fault.
    pub fn add(&mut self, site: SiteId, expected: &Expected, reply: Result<Reply>, attribute: impl Fn(Error) -> Error) {
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => {
                self.faults.extend(expected.all.iter().map(|&id| (id, attribute(error.clone()))));
                self.shares.extend(expected.sums.iter().map(|&id| ((site, id), Err(attribute(error.clone())))));
                return;
            }
        };
        let refused = reply.faults.iter().filter(|(id, _)| expected.sums.contains(id));
        self.shares.extend(refused.map(|(id, error)| ((site, *id), Err(attribute(error.clone())))));
        self.shares.extend(reply.shares.into_iter().map(|(id, share)| ((site, id), Ok(share))));
        self.values.extend(reply.values.into_iter().filter(|(id, _)| expected.all.contains(id)));
        let faults = reply.faults.into_iter().filter(|(id, _)| expected.all.contains(id));
        self.faults.extend(faults.map(|(id, error)| (id, attribute(error))));
        self.seconds.extend(expected.steps.iter().zip(&reply.step_times).map(|(&id, time)| (id, time.as_secs_f64())));
    }

    pub fn fault(&self, id: ValueId) -> Option<Error> {
        self.faults.get(&id).cloned()
    }

    /// The time that a step took at its site.
    pub fn seconds(&self, id: ValueId) -> Option<f64> {
        self.seconds.get(&id).copied()
    }

    pub fn take_share(&mut self, site: SiteId, sum: ValueId) -> Option<Result<Share>> {
        self.shares.remove(&(site, sum))
    }

    /// Takes a value that must be a matrix of this shape.
    pub fn take_matrix(&mut self, id: ValueId, shape: Shape) -> Result<Matrix> {
        let matrix = self.values.remove(&id).map(Output::into_matrix).transpose()?;
        let missing = || Error::invalid(format!("a {shape} value is missing"));
        matrix.filter(|matrix| matrix.shape() == shape).ok_or_else(missing)
    }

    /// Takes a value that must be a partial result of `op`, for a result of this shape.
    pub fn take_partial(&mut self, id: ValueId, op: &Op, result: Shape) -> Result<Partial> {
        let missing = || Error::invalid(format!("the partial result of `{op}` is missing"));
        let partial = self.values.remove(&id).ok_or_else(missing)?.into_partial()?;
        partial.check(op, result)?;
        Ok(partial)
    }
}
