//! Checks what ops take for granted when they pair rows by position.

use std::collections::BTreeMap;
use std::rc::Rc;

use fedra_common::op::{Binary, Over, Reduction};
use fedra_common::protocol::udf::Request;
use fedra_common::{Error, Result};
use fedra_planner::graph::{DataSet, Pairing, Tensor};

use super::Engine;
use crate::script_error::ScriptResult;

impl Engine<'_> {
    /// Fails unless the ops that were traced since the last call pair rows that belong together. Each check takes a
    /// round, and is made once.
    pub fn check_pairings(&mut self) -> ScriptResult<()> {
        for pairing in self.graph.take_pairings() {
            match pairing {
                Pairing::DataSets(data_sets) => self.check_data_sets(&data_sets)?,
                Pairing::Masks(masks) if self.are_equal(&masks)? => {}
                Pairing::Masks(_) | Pairing::FilteredApart => {
                    let message = "these values were filtered apart, so their rows cannot be paired by position";
                    let remedy = "filter them by one condition, or join them with `cbind` before the filter";
                    return Err(Error::invalid(message).with_help(remedy).into());
                }
            }
        }
        Ok(())
    }

    fn check_data_sets(&mut self, [ours, theirs]: &[Rc<DataSet>; 2]) -> Result<()> {
        let mut requests = BTreeMap::new();
        for (position, first) in ours.holders.iter().enumerate() {
            let Some(at) = theirs.holders.iter().position(|second| second.site == first.site) else { continue };
            let (second, before) = (&theirs.holders[at], [&ours.holders[..position], &theirs.holders[..at]]);
            let starts = before.map(|holders| holders.iter().map(|holder| holder.rows).sum::<usize>());
            let cause = match () {
                _ if first.rows != second.rows => Some(format!("they are {} and {} rows", first.rows, second.rows)),
                _ if starts[0] != starts[1] && first.rows > 0 => Some("they come from different sites".into()),
                _ => None,
            };
            if let Some(cause) = cause {
                let message =
                    format!("the rows of {:?} and {:?} are paired by position, but {cause}", first.name, second.name);
                return Err(self.graph.sites[first.site].attribute(Error::invalid(message)));
            }
            if first.name == second.name {
                continue;
            }
            let paired = Some([first.name.clone(), second.name.clone()]);
            requests.insert(first.site, Request { paired, ..Request::default() });
        }
        if requests.is_empty() { Ok(()) } else { self.errand(requests, true).map(drop) }
    }

    fn are_equal(&mut self, masks: &[Tensor; 2]) -> ScriptResult<bool> {
        let graph = &mut self.graph;
        let maps = [graph.in_place(&masks[0])?.map.clone(), graph.in_place(&masks[1])?.map.clone()];
        if matches!(&maps, [Some(ours), Some(theirs)] if ours != theirs) {
            return Ok(false);
        }
        // Every row adds a one or a NaN, so a site has no small count to refuse or to tell.
        let agree = graph.zip(Binary::Equal, masks.to_vec())?;
        let ones = graph.zip(Binary::Divide, vec![agree.clone(), agree])?;
        let total = graph.reduce(Reduction::Sum, Over::All, &[ones])?;
        Ok(!self.cells(&total)?.get(0, 0).is_nan())
    }
}
