//! Turns the partial results that a job has kept into the site's share of a sum.

use std::sync::Arc;

use fedra_common::exec::Partial;
use fedra_common::exec::total::Round;
use fedra_common::op::Op;
use fedra_common::protocol::sums::{Share, Sum};
use fedra_common::{Error, Result, ensure};
use fedra_masking::{Hasher, Tally};

use super::{Membership, Recipe};
use crate::release::guard::PrivacyLabel;
use crate::release::provenance::Provenance;

/// The partial result of one range, with all that the site knows of it.
pub struct KeptPartial {
    pub op: Op,
    pub partial: Partial,
    pub label: PrivacyLabel,
    pub provenance: Provenance,
    pub recipe: Arc<Recipe>,
}

impl Membership {
    /// The partial results that a sum names.
    pub fn partials_of(&self, sum: &Sum) -> Result<Vec<&KeptPartial>> {
        let find = |id| self.partials.get(id).ok_or_else(|| Error::invalid(format!("there is no partial result {id}")));
        sum.ids.iter().map(find).collect()
    }

    /// The site's share. A stand-in counts enough people in every cell, since its rows say nothing of the site that it
    /// plays.
    pub fn share(&mut self, sum: &Sum, is_stand_in: bool) -> Result<Share> {
        let kept = self.partials_of(sum)?;
        let (op, result) = (kept[0].op.clone(), kept[0].label.shape());
        let tallies_of = |it: &KeptPartial| it.label.tallies(&it.partial, sum, it.recipe.hides_rows());
        let mut tallies = tallies_of(kept[0])?;
        for other in &kept[1..] {
            ensure!(other.label.shape() == result, "these partial results do not add");
            tallies.merge(tallies_of(other)?)?;
        }
        if is_stand_in {
            tallies.counters.iter_mut().for_each(|counter| counter.fill(Tally::of(sum.min_rows)));
            tallies.rows = tallies.rows.map(|_| Tally::of(sum.min_rows));
        }
        let blanks = sum.gate.blanks().map(|cells| tallies.blanks(cells)).transpose()?;
        let shown =
            |it: &&KeptPartial| blanks.as_ref().map_or(Ok(it.partial.clone()), |blanks| it.partial.withhold(blanks));
        let partials = kept.iter().map(shown).collect::<Result<Vec<_>>>()?;
        let label = Hasher::new("ranges").with_all(kept.iter().map(|it| it.recipe.digest)).finish();
        self.party.share(sum, &label, &Round { op: &op, result, hint: &sum.hint }.terms(&partials)?, &tallies)
    }
}
