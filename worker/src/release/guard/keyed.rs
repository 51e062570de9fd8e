//! Follows a data set's rows through groups and joins.
//!
//! The numbers in an index tell of other rows than their own, so no other op may read one. An index is also made only
//! if the number of rows that it gives may be told, or in a cohort with a count of their people. The ops that read it
//! then need no check of their own, and their results have the rows of each group, or of both sides of each pair, behind them.

use std::sync::{Arc, Mutex};

use fedra_common::data::Stored;
use fedra_common::kernel::keyed::{for_pieces, greatest, position};
use fedra_common::memory::Buffer;
use fedra_common::op::{Axis, Join, Keyed, Op, Side};
use fedra_common::policy::{Exposure, Policy, Release};
use fedra_common::{Error, ErrorKind, Result};
use fedra_masking::Tally;

use super::contributors::ContributorCounts;
use super::recorded::{GroupMembers, IndexWatcher, PairPositions, Pairs};
use super::row_flow::RowFlow;
use super::row_provenance::RowProvenance;
use super::{PrivacyLabel, Threshold, threshold};

/// What the site knows of an index.
pub enum Index {
    Groups(Arc<GroupMembers>),
    Matches(Join, [JoinSide; 2]),
    Pairs(Arc<PairPositions>, [JoinSide; 2]),
}

/// The keys of one side of a join.
#[derive(Clone)]
pub struct JoinSide {
    rows: usize,
    exposure: Exposure,
    provenance: Option<RowProvenance>,
}

/// What becomes of the rows in a keyed op, whose inputs have passed its shape rule and have this policy together.
pub fn follow(op: &Keyed, inputs: &[&PrivacyLabel], policy: Policy, threshold: Threshold) -> Result<RowFlow> {
    let rule = match (policy.release, threshold) {
        (Release::Rows, _) => CountRule { min_rows: 0, people: None },
        (Release::Aggregates, Threshold::Own { .. }) => CountRule { min_rows: policy.min_rows, people: None },
        (Release::Aggregates, Threshold::Pooled { count_to }) => {
            CountRule { min_rows: policy.min_rows.max(count_to), people: Some(Arc::default()) }
        }
    };
    let rows_of = |input: &&PrivacyLabel| input.rows_behind(Axis::Rows).cloned();
    if inputs[1..].iter().any(|input| input.index.is_some()) {
        return Err(misused_index(&Op::Keyed(op.clone())));
    }
    let mut flow = RowFlow::default();
    match (op, inputs[0].index.as_deref()) {
        (Keyed::Group(_), None) => {
            let (members, provenance) = (Arc::new(GroupMembers::default()), rows_of(&inputs[0]));
            flow.people = rule.people.clone();
            let check = GroupCheck { members: members.clone(), provenance, rule };
            flow.result_watcher = Some(Arc::new(IndexWatcher(move |index: &Stored| check.run(index))));
            (flow.index, flow.provenance[0]) = (Some(Index::Groups(members)), rows_of(&inputs[0]));
        }
        (Keyed::CountGroups, Some(Index::Groups(_))) => flow.people = inputs[0].pooled_people.clone(),
        (Keyed::Summarise { .. }, Some(Index::Groups(members))) => {
            let rows = inputs[0].shape.rows;
            let lined_up = inputs.iter().filter_map(|input| Some(rows_of(input)?.scaled(input.shape.rows, rows)));
            flow.provenance[0] = RowProvenance::union(lined_up).map(|all| all.grouped(members.clone()));
        }
        (Keyed::Take { side: Side::Left, .. }, Some(Index::Groups(members))) => {
            // Any other table would be read at the groups' numbers, which tell of the rows before.
            let of_peers = rows_of(&inputs[1]).and_then(|groups| groups.back_at_rows(members));
            if of_peers.is_none() && policy.release == Release::Aggregates {
                return Err(misused_index(&Op::Keyed(op.clone())));
            }
            flow.provenance[0] = RowProvenance::union(rows_of(&inputs[0]).into_iter().chain(of_peers));
        }
        (&Keyed::Match { join, .. }, None) => {
            let sides = [0, 1].map(|at| JoinSide {
                rows: inputs[at].shape.rows,
                exposure: inputs[at].exposure,
                provenance: rows_of(&inputs[at]),
            });
            flow.people = rule.people.clone();
            let check = JoinCheck { join, sides: sides.clone(), rule };
            flow.result_watcher = Some(Arc::new(IndexWatcher(move |index: &Stored| check.run(index))));
            flow.index = Some(Index::Matches(join, sides));
        }
        (Keyed::CountPairs(join), Some(Index::Matches(checked, _))) if join == checked => {
            flow.people = inputs[0].pooled_people.clone();
        }
        (Keyed::Pair { join, .. }, Some(Index::Matches(checked, sides))) if join == checked => {
            let pairs = Arc::new(PairPositions::default());
            let recorded = pairs.clone();
            let record = move |index: &Stored| Pairs::of(index).map(|pairs| recorded.record(pairs));
            flow.result_watcher = Some(Arc::new(IndexWatcher(record)));
            flow.index = Some(Index::Pairs(pairs, sides.clone()));
        }
        (&Keyed::Take { side, .. }, Some(Index::Pairs(pairs, sides)))
            if sides[side as usize].rows == inputs[1].shape.rows =>
        {
            // The table is paired with its keys by position.
            Exposure::line_up([sides[side as usize].exposure, inputs[1].exposure].into_iter(), Axis::Rows)?;
            let taken = rows_of(&inputs[1]).map(|table| table.joined(pairs.clone(), side));
            flow.provenance[0] = those_that_count(joined(sides, pairs).chain(taken));
        }
        _ => return Err(misused_index(&Op::Keyed(op.clone()))),
    }
    Ok(flow)
}

pub fn misused_index(op: &Op) -> Error {
    let reason =
        format!("it releases only aggregates, and cannot follow its rows through `{op}` on this index of keys");
    Error::new(ErrorKind::Refused, reason)
}

/// The rows of each side's keys behind the pairs.
fn joined(sides: &[JoinSide; 2], pairs: &Arc<PairPositions>) -> impl Iterator<Item = RowProvenance> {
    let sides = sides.iter().zip([Side::Left, Side::Right]);
    sides.filter_map(|(keys, side)| Some(keys.provenance.as_ref()?.joined(pairs.clone(), side)))
}

/// The union of the parts. Beside protected rows the others are left out, so that people who share a row of a public
/// list of codes still count apart.
fn those_that_count(parts: impl Iterator<Item = RowProvenance>) -> Option<RowProvenance> {
    let (protected, others): (Vec<_>, Vec<_>) = parts.partition(RowProvenance::is_protected);
    RowProvenance::union(if protected.is_empty() { others } else { protected })
}

/// The threshold on the number of rows that an index gives.
struct CountRule {
    min_rows: u32,
    /// In a cohort, where to put the count of people in place of a verdict.
    people: Option<Arc<Mutex<Tally>>>,
}

impl CountRule {
    /// Fails with the `refusal` unless there are no positions, or `min_rows` of them that share no row.
    fn apply(&self, provenance: RowProvenance, positions: usize, refusal: Error) -> Result<()> {
        if self.people.is_none() && (positions == 0 || self.min_rows <= 1) {
            return Ok(());
        }
        if provenance.is_lost() {
            return Err(threshold::untracked(self.min_rows));
        }
        let found = ContributorCounts::people_in(provenance.clone(), positions, self.min_rows)?;
        match &self.people {
            Some(tally) => *tally.lock().expect("never poisoned") = found,
            None if found.people < self.min_rows => return Err(provenance.explain(refusal)),
            None => {}
        }
        Ok(())
    }
}

/// Records the members of each group, and fails unless the number of groups may be told.
struct GroupCheck {
    members: Arc<GroupMembers>,
    provenance: Option<RowProvenance>,
    rule: CountRule,
}

impl GroupCheck {
    fn run(&self, index: &Stored) -> Result<()> {
        let (groups, min_rows) = (self.members.record(index)?, self.rule.min_rows);
        let Some(provenance) = self.provenance.as_ref().map(|rows| rows.grouped(self.members.clone())) else {
            return Ok(());
        };
        let message =
            format!("it summarises its rows only into no groups or at least {min_rows} that share no row (`min_rows`)");
        let refusal = Error::new(ErrorKind::Refused, message).with_help(
            "`summarise` is for a row for each person, at the site; widen the selection or, for a statistic of each \
             category over all sites, use `table` or `aggregate`",
        );
        self.rule.apply(provenance, groups, refusal)
    }
}

/// Fails unless the number of rows in a join may be told.
struct JoinCheck {
    join: Join,
    sides: [JoinSide; 2],
    rule: CountRule,
}

impl JoinCheck {
    /// The pairs that decide: each row of a protected side that is in the join, with its first match. Its other matches
    /// share that row. Rows that stay whatever they match are counted alone.
    fn first_pairs(&self, index: &Stored) -> Result<Buffer<[u32; 2]>> {
        let (left, right) = (0..self.join.left_rows, self.join.left_rows..index.shape().rows);
        let is_left_protected = self.sides[0].provenance.as_ref().is_some_and(RowProvenance::is_protected);
        let all_stay = self.join.keeps_unmatched && is_left_protected;
        let mut first_match = Buffer::filled(greatest(index)?, 0_u32)?;
        let (own, others) = if is_left_protected { (left, right) } else { (right, left) };
        for_pieces(index, if all_stay { 0..0 } else { others }, |first, numbers| {
            for (row, &number) in (first as u32 + 1..).zip(numbers.cells()) {
                if let Some(key) = position(number).filter(|&key| first_match[key] == 0) {
                    first_match[key] = row;
                }
            }
            Ok(())
        })?;
        let mut pairs = Buffer::with_capacity(own.len())?;
        for_pieces(index, own, |first, numbers| {
            for (row, &number) in (first as u32 + 1..).zip(numbers.cells()) {
                let other = position(number).map_or(0, |key| first_match[key]);
                if other > 0 || all_stay {
                    pairs.push(if is_left_protected { [row, other] } else { [other, row] })?;
                }
            }
            Ok(())
        })?;
        Ok(pairs)
    }

    fn run(&self, index: &Stored) -> Result<()> {
        let (pairs, min_rows) = (Arc::new(PairPositions::default()), self.rule.min_rows);
        let Some(provenance) = those_that_count(joined(&self.sides, &pairs)).filter(|_| min_rows > 0) else {
            return Ok(());
        };
        let first_pairs = self.first_pairs(index)?;
        let count = first_pairs.len();
        pairs.record(Pairs::Listed(first_pairs));
        let message = format!(
            "it tells how many rows a join has only if there are none, or at least {min_rows} that share no row of \
             either table (`min_rows`)"
        );
        let refusal = Error::new(ErrorKind::Refused, message).with_help(
            "widen the selection, or keep all rows of the first table with `all.x=TRUE`; if a table is a list of \
             codes, `read` it in the script, or ask the steward to give it `release = \"rows\"`",
        );
        self.rule.apply(provenance, count, refusal)
    }
}
