//! The ops that group and join, as protocol messages.

use fedra_proto::keyed::{self as wire, Op as Wire, summarise};
use fedra_proto::{self as proto, Plain};

use super::op::{Mirrored, mirror};
use super::present;
use crate::op::{Gap, Join, KeyKind, Keyed, Keys, Relationship, Side, Summary};
use crate::{Result, bail};

mirror!(KeyKind, wire::KeyKind: Number Cell Spelling);
mirror!(Relationship, wire::Relationship: NotManyToMany OneToOne OneToMany ManyToOne ManyToMany Thinned);
mirror!(Side, wire::Side: Left Right);
mirror!(Gap, wire::Gap: Nan Zero);

pub fn encode(op: &Keyed) -> proto::Keyed {
    let keys = |keys: &Keys| wire::Keys { kinds: keys.iter().map(|kind| kind.number()).collect() };
    let join = |&Join { left_rows, keeps_unmatched }| wire::Join { left_rows: left_rows as u64, keeps_unmatched };
    let wire = match op {
        Keyed::Group(it) => Wire::Group(keys(it)),
        Keyed::CountGroups => Wire::CountGroups(Plain {}),
        &Keyed::Summarise { summary, groups } => {
            let summary = match summary {
                Summary::Sum { skips_nan } => summarise::Summary::Sum(skips_nan),
                Summary::Mean { skips_nan } => summarise::Summary::Mean(skips_nan),
                Summary::Min { skips_nan } => summarise::Summary::Min(skips_nan),
                Summary::Max { skips_nan } => summarise::Summary::Max(skips_nan),
                Summary::Pick { last: false, gap } => summarise::Summary::First(gap.number()),
                Summary::Pick { last: true, gap } => summarise::Summary::Last(gap.number()),
            };
            Wire::Summarise(wire::Summarise { groups: groups as u64, summary: Some(summary) })
        }
        Keyed::Match { keys: by, join: it, relationship } => {
            Wire::Match(wire::Match { keys: Some(keys(by)), join: Some(join(it)), relationship: relationship.number() })
        }
        Keyed::CountPairs(it) => Wire::CountPairs(join(it)),
        Keyed::Pair { join: it, rows } => Wire::Pair(wire::Pair { join: Some(join(it)), rows: *rows as u64 }),
        Keyed::Take { side, gap } => Wire::Take(wire::Take { side: side.number(), gap: gap.number() }),
    };
    proto::Keyed { op: Some(wire) }
}

pub fn decode(op: proto::Keyed) -> Result<Keyed> {
    let keys = |keys: wire::Keys| keys.kinds.into_iter().map(KeyKind::from_number).collect::<Result<Keys>>();
    let join = |wire::Join { left_rows, keeps_unmatched }| Join { left_rows: left_rows as usize, keeps_unmatched };
    Ok(match present(op.op, "op")? {
        Wire::Group(it) => Keyed::Group(keys(it)?),
        Wire::CountGroups(_) => Keyed::CountGroups,
        Wire::Summarise(it) => {
            let summary = match present(it.summary, "summary")? {
                summarise::Summary::Sum(skips_nan) => Summary::Sum { skips_nan },
                summarise::Summary::Mean(skips_nan) => Summary::Mean { skips_nan },
                summarise::Summary::Min(skips_nan) => Summary::Min { skips_nan },
                summarise::Summary::Max(skips_nan) => Summary::Max { skips_nan },
                summarise::Summary::First(gap) => Summary::Pick { last: false, gap: Gap::from_number(gap)? },
                summarise::Summary::Last(gap) => Summary::Pick { last: true, gap: Gap::from_number(gap)? },
            };
            Keyed::Summarise { summary, groups: it.groups as usize }
        }
        Wire::Match(it) => Keyed::Match {
            keys: keys(present(it.keys, "keys")?)?,
            join: join(present(it.join, "join")?),
            relationship: Relationship::from_number(it.relationship)?,
        },
        Wire::CountPairs(it) => Keyed::CountPairs(join(it)),
        Wire::Pair(it) => Keyed::Pair { join: join(present(it.join, "join")?), rows: it.rows as usize },
        Wire::Take(it) => Keyed::Take { side: Side::from_number(it.side)?, gap: Gap::from_number(it.gap)? },
    })
}
