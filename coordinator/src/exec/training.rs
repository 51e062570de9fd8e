//! What `paramserv` needs of the engine.

use fedra_common::{Error, Result};
use fedra_dml::Sources;
use fedra_planner::SiteId;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::Engine;

impl Engine<'_> {
    /// Nothing that is pending in a batch has a value until a worker runs it.
    pub(super) fn ensure_not_in_batch(&self) -> Result<()> {
        if !self.graph.is_body() {
            return Ok(());
        }
        Err(Error::invalid("`paramserv` traces this function once for all batches, so it cannot branch on data")
            .with_help(
                "conditions, sizes and positions must not depend on the batch or the model: use `ifelse` for `if`",
            ))
    }

    /// The fewest rows that a site takes in a batch, by the data sets that the job has opened there.
    pub fn min_rows(&self, site: SiteId) -> usize {
        self.min_rows.get(&site).map_or(1, |&rows| rows as usize)
    }

    pub fn sources(&self) -> &Sources {
        self.sources
    }

    /// Makes all further seeds follow from this one, and gives the source that they had.
    pub fn seed_with(&mut self, seed: u64) -> ChaCha8Rng {
        std::mem::replace(&mut self.seeds, ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn restore_seeds(&mut self, seeds: ChaCha8Rng) {
        self.seeds = seeds;
    }
}
