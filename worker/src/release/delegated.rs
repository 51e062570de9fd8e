//! Has the tasks of a cluster do a watcher's work. Each task builds a copy of the watcher from its [`WatcherSpec`], and
//! the original takes in the copies' tallies. Only the original ever decides anything.

use std::any::Any;
use std::sync::Arc;

use fedra_common::exec::pipeline::Watcher;
use fedra_common::op::Op;
use fedra_common::{Matrix, Result};
use serde::{Deserialize, Serialize};

use super::flags::{ExtremeHolders, ExtremesSpec, OneInput, Persons, ProfilerSpec};
use super::flags::{SmallGroupSpec, SmallGroupWatcher, SumProfiler};
use super::guard::{ThresholdCheck, ThresholdSpec};

/// A watcher whose findings on separate rows can be put together.
pub trait Tallying {
    /// What it has found, as numbers.
    fn tally(&self) -> Result<Vec<Matrix>>;

    /// Takes in the tally of a copy that has seen other rows.
    fn absorb(&self, tally: &[Matrix]) -> Result<()>;
}

#[derive(Serialize, Deserialize)]
pub enum WatcherSpec {
    Threshold(ThresholdSpec),
    /// With a position, it is shown only that input.
    Sums(ProfilerSpec, Option<usize>),
    Extremes(ExtremesSpec),
    SmallGroup(SmallGroupSpec),
}

/// A watcher whose work tasks can do.
pub struct Delegated<'a> {
    pub spec: WatcherSpec,
    /// Who is behind each position, if the copies must know.
    pub persons: Option<&'a Persons>,
    pub watcher: &'a dyn Tallying,
}

impl<'a> Delegated<'a> {
    /// None for a watcher that must see the rows itself.
    pub fn of(watcher: &'a Arc<dyn Watcher>) -> Option<Self> {
        let watcher: &dyn Any = &**watcher;
        let sums = |it: &'a SumProfiler, position| {
            Some(Self { spec: WatcherSpec::Sums(it.spec()?, position), persons: Some(&it.persons), watcher: it })
        };
        if let Some(it) = watcher.downcast_ref::<ThresholdCheck>() {
            Some(Self { spec: WatcherSpec::Threshold(it.spec()?), persons: None, watcher: it })
        } else if let Some(it) = watcher.downcast_ref::<ExtremeHolders>() {
            Some(Self { spec: WatcherSpec::Extremes(it.spec()), persons: Some(&it.persons), watcher: it })
        } else if let Some(it) = watcher.downcast_ref::<SmallGroupWatcher>() {
            let persons = it.membership.as_ref().filter(|set| !set.is_done()).map(|set| &set.inside.persons);
            Some(Self { spec: WatcherSpec::SmallGroup(it.spec()?), persons, watcher: it })
        } else if let Some(OneInput(position, it)) = watcher.downcast_ref() {
            sums(it, Some(*position))
        } else {
            sums(watcher.downcast_ref()?, None)
        }
    }
}

/// A task's copy of a watcher, in its two roles.
pub type WatcherCopy = (Arc<dyn Watcher>, Arc<dyn Tallying>);

impl WatcherSpec {
    /// A copy of the watcher of this op.
    pub fn build(&self, op: &Op, persons: impl Fn() -> Persons) -> Result<WatcherCopy> {
        fn both(watcher: impl Watcher + Tallying) -> WatcherCopy {
            let watcher = Arc::new(watcher);
            (watcher.clone(), watcher)
        }
        Ok(match self {
            Self::Threshold(spec) => both(spec.build(op)),
            Self::Sums(spec, None) => both(spec.build(persons())),
            Self::Sums(spec, Some(position)) => {
                let profiler = Arc::new(spec.build(persons()));
                (Arc::new(OneInput(*position, profiler.clone())), profiler)
            }
            Self::Extremes(spec) => both(spec.build(persons())),
            Self::SmallGroup(spec) => both(spec.build(persons)?),
        })
    }
}
