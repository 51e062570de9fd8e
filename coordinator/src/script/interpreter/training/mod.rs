//! The built-ins that trace a function of the script as a graph, in place of running it: `paramserv`, `trainAtSites`,
//! `gradient` and `writeOnnx`.

mod at_sites;
mod export;
mod finite;
mod functions;
mod gradient;
mod layout;
mod paramserv;
mod workers;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use self::at_sites::train_at_sites;
pub use self::export::write_onnx;
pub use self::gradient::gradient;
pub use self::paramserv::paramserv;
use super::Interpreter;
use crate::script_error::ScriptResult;

impl Interpreter<'_, '_> {
    /// Runs `trace` in a scope of its own. No value of the outer graph may enter it, and none of its own may leave.
    fn in_body<T>(&mut self, trace: impl FnOnce(&mut Self) -> ScriptResult<T>) -> ScriptResult<T> {
        let outer = self.cx.graph.enter_body();
        let traced = trace(self);
        self.cx.graph.leave_body(outer);
        traced
    }

    /// With a seed of its own, `run` leaves the script's source of seeds as it was.
    fn with_seed<T>(&mut self, seed: Option<u64>, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = seed.map(|seed| std::mem::replace(&mut self.cx.seeds, ChaCha8Rng::seed_from_u64(seed)));
        let result = run(self);
        if let Some(seeds) = outer {
            self.cx.seeds = seeds;
        }
        result
    }
}
