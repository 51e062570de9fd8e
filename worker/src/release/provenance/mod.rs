//! Where each value at a site comes from: its data sets, and which of their columns. That holds a job to the columns
//! that were approved, keeps a `person` column at the site, and names the columns in the audit log.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod columns;
mod identifiers;
mod naming;
mod sources;
mod usage;

use std::collections::BTreeSet;
use std::sync::Arc;

use fedra_common::Shape;
use fedra_common::op::{Keyed, Op};

pub use self::columns::ColumnSet;
use self::identifiers::Identifiers;
pub use self::naming::InputColumns;
use self::sources::ColumnSources;
pub use self::usage::Usage;

/// The data sets and columns behind one value.
#[derive(Clone, Default)]
pub struct Provenance {
    pub data_sets: Arc<BTreeSet<String>>,
    sources: ColumnSources,
    identifiers: Identifiers,
    /// Whether random numbers that the site has drawn lie behind it too.
    pub is_random: bool,
    /// The op that made the value. None for a file or an operand.
    op: Option<Op>,
}

impl Provenance {
    /// The provenance of a file whose columns have these numbers in the job's [`Usage`].
    fn of_file(data_set: &str, columns: std::ops::Range<usize>) -> Self {
        Self {
            data_sets: Arc::new([data_set.to_owned()].into()),
            sources: ColumnSources::of_file(columns),
            ..Self::default()
        }
    }

    /// Notes the positions at which a file has people's identifiers.
    pub fn with_identifiers(self, positions: impl Iterator<Item = usize>, shape: Shape) -> Self {
        let positions = ColumnSet::of(positions.map(|at| at..at + 1));
        Self { identifiers: Identifiers { columns: self.sources.behind(&positions, shape), positions }, ..self }
    }

    /// The provenance of an op's result, and the columns that the op computes on. One that only moves cells computes on
    /// none, so a script can pick its columns out of a whole table.
    pub fn after(op: &Op, inputs: &[(&Self, Shape)], shape: Shape) -> (Self, ColumnSet) {
        let sources: Vec<_> = inputs.iter().map(|(input, shape)| (&input.sources, *shape)).collect();
        let (sources, used) = if compares_keys(op) {
            let revealed = revealed_by_keys(inputs);
            (ColumnSources::uniform(revealed.clone()), revealed)
        } else {
            ColumnSources::after(op, &sources, shape)
        };
        let identifiers = match inputs.iter().all(|(input, _)| input.identifiers.positions.is_empty()) {
            true => Identifiers::default(),
            false => {
                Identifiers::after(op, &Vec::from_iter(inputs.iter().map(|(it, shape)| (&it.identifiers, *shape))))
            }
        };
        let data_sets = Self::data_sets_of(inputs.iter().map(|(input, _)| *input));
        let is_random = op.is_random() || inputs.iter().any(|(input, _)| input.is_random);
        (Self { data_sets, sources, identifiers, is_random, op: Some(op.clone()) }, used)
    }

    pub fn data_sets_of<'a>(values: impl Iterator<Item = &'a Self>) -> Arc<BTreeSet<String>> {
        // Most steps read one data set, and share the set that names it.
        let union = |a: Arc<BTreeSet<String>>, b: Arc<BTreeSet<String>>| {
            if b.is_subset(&a) {
                a
            } else if a.is_subset(&b) {
                b
            } else {
                Arc::new(&*a | &*b)
            }
        };
        let data_sets = values.map(|value| value.data_sets.clone()).reduce(union);
        data_sets.unwrap_or_default()
    }

    /// The columns behind any of the value's cells.
    pub fn columns(&self) -> &ColumnSet {
        &self.sources.all
    }

    /// What the audit log calls the value.
    pub fn kind(&self) -> String {
        let source_kind = if self.data_sets.is_empty() { "operand" } else { "data set" };
        self.op.as_ref().map_or_else(|| source_kind.into(), Op::to_string)
    }
}

/// Whether an op's inputs are keys, which it only compares with each other.
pub fn compares_keys(op: &Op) -> bool {
    matches!(op, Op::Keyed(Keyed::Group(_) | Keyed::Match { .. }))
}

/// The columns that a comparison of these keys tells of. Identifiers that meet only identifiers tell nothing but which
/// rows are one person's.
fn revealed_by_keys(keys: &[(&Provenance, Shape)]) -> ColumnSet {
    let all_positions = ColumnSet::of(Some(0..keys[0].1.cols));
    // A table with no rows at this site is sent as an empty operand, which names no one.
    let sides = keys.iter().filter(|(_, shape)| shape.rows > 0);
    let exempt = sides.fold(all_positions.clone(), |all, (side, _)| all.intersection(&side.identifiers.positions));
    let revealed = keys.iter().flat_map(|(side, shape)| {
        let behind = |positions: &ColumnSet| side.sources.behind(positions, *shape);
        [behind(&exempt).without(&side.identifiers.columns), behind(&all_positions.without(&exempt))]
    });
    ColumnSet::union(&Vec::from_iter(revealed))
}
