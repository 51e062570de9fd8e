//! The part of a request that only a member of a cohort takes: keys, kept partial results and shares.

use std::collections::HashMap;
use std::sync::Arc;

use fedra_common::data::DistinctValues;
use fedra_common::exec::{Output, Partial};
use fedra_common::protocol::sums::{Masking, Sum};
use fedra_common::protocol::udf::{Step, ValueId};
use fedra_common::{Error, Result, bail, ensure};
use fedra_masking::MAX_MIN_ROWS;

use super::Session;
use super::admit::AdmittedStep;
use crate::cohort::{Input, Recipe, localise};
use crate::release::reply::ReplyBuilder;

impl Session {
    /// Takes in a request's keys, and returns its sums.
    pub(super) fn agree_keys(&mut self, masking: Masking, reply: &mut ReplyBuilder) -> Result<Vec<Sum>> {
        let Masking { count_to, roster, sealed_key, sums } = masking;
        let Some(membership) = &mut self.membership else {
            ensure!(roster.is_empty() && sums.is_empty(), "this site is in no cohort");
            return Ok(sums);
        };
        ensure!(sums.iter().all(|sum| !sum.ids.is_empty()), "a sum needs a partial result");
        membership.count_to = count_to.min(MAX_MIN_ROWS);
        if !roster.is_empty() {
            reply.add_sealed_keys(membership.party.accept_roster(&roster));
        }
        if !sealed_key.is_empty() {
            membership.party.accept_group_key(&sealed_key);
        }
        Ok(sums)
    }

    /// In a cohort, fits a step to the site's own rows and gives the recipe of its result.
    pub(super) fn localise(
        &self,
        step: &mut Step,
        earlier: &HashMap<ValueId, AdmittedStep>,
    ) -> Result<Option<Arc<Recipe>>> {
        let Some(membership) = &self.membership else { return Ok(None) };
        let input = |id: &ValueId| {
            let (recipe, label, cells) = match (earlier.get(id), self.values.get(id)) {
                (Some(step), _) => (&step.recipe, &step.label, None),
                (None, Some(value)) => (&value.recipe, &value.label, Some(&value.matrix)),
                (None, None) => bail!("there is no value {id}"),
            };
            let recipe = recipe.as_deref().expect("in a cohort every value has one");
            Ok::<_, Error>(Input { recipe, shape: label.shape(), is_protected: label.is_protected(), cells })
        };
        let inputs = step.inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
        localise(&mut step.op, &inputs, membership.party.place()).map(|recipe| Some(Arc::new(recipe)))
    }

    /// Releases the categories that the site may name by itself, with their texts.
    pub(super) fn offer(
        &mut self,
        id: ValueId,
        distinct: &DistinctValues,
        step: &AdmittedStep,
        reply: &mut ReplyBuilder,
    ) {
        let (Some(membership), columns) = (&self.membership, step.provenance.columns()) else { return };
        let declared = || membership.categories.of(columns);
        let offered = step.label.offer(distinct, declared().flat_map(|(_, cell)| [cell.number, cell.code]));
        reply.release(id, offered, &step.label, &step.provenance, &mut self.usage, self.monitor.as_mut());
        let Some((_, Output::Partial(Partial::Distinct(offered)))) =
            reply.released().next_back().filter(|&(own, _)| own == id)
        else {
            return;
        };
        let named =
            self.decoder.unlock(offered, columns).and_then(|()| self.decoder.decode(offered.values(), &mut self.usage));
        let added = named.and_then(|(texts, _)| {
            let texts = texts.iter().chain(declared().map(|(name, _)| Ok(name))).collect::<Result<Vec<_>>>()?;
            reply.add_texts(&texts, (*step.provenance.data_sets).clone(), self.usage.names(columns))
        });
        reply.report(id, added);
    }

    /// Adds the site's share of each sum to the reply, or else why it has none.
    pub(super) fn share(&mut self, sums: Vec<Sum>, reply: &mut ReplyBuilder) {
        let Some(membership) = &mut self.membership else { return };
        let is_stand_in = self.access.config.stand_in(&self.access.caller.site).is_some();
        let failed = reply.failed();
        for sum in sums {
            // A step that has failed has its fault in the reply already.
            if sum.ids.iter().any(|id| failed.contains(id)) {
                continue;
            }
            let share =
                membership.share(&sum, is_stand_in).and_then(|share| Ok((share, membership.partials_of(&sum)?)));
            if let Some((share, kept)) = reply.report(sum.number, share) {
                reply.release_share(&sum, share, &kept, &mut self.usage, self.monitor.as_mut());
            }
        }
    }
}
