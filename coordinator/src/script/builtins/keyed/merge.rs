//! `merge`: a join of two tables within each site.

use std::collections::HashSet;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::op::{Axis, KeyKind, Keys, Relationship, Side};
use fedra_common::text::folded;
use fedra_common::{Error, Result, bail, ensure};
use fedra_planner::graph::Graph;
use fedra_planner::placement::Placement;

use super::{column, key_matrix, key_positions, with_rows};
use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script::builtins::Invocation;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// One of the two tables, with the positions of its keys.
struct Keyed {
    table: Frame,
    keys: Vec<usize>,
}

pub fn merge(call: &mut Invocation) -> ScriptResult<Value> {
    let [x, y] = keyed_tables(call)?;
    let keeps_all = call.get_or("all", false)?;
    let (keeps_x, keeps_y) = (call.get_or("all.x", keeps_all)?, call.get_or("all.y", keeps_all)?);
    ensure!(!(keeps_x && keeps_y), "`merge` keeps the unmatched rows of one table only, so state `all.x` or `all.y`");
    let suffixes: Vec<String> = call.get_or("suffixes", vec![".x".into(), ".y".into()])?;
    let Ok(suffixes) = <[String; 2]>::try_from(suffixes) else { bail!("`suffixes` must be a list of two strings") };
    let (holders, others) = (&x.table.holders, &y.table.holders);
    ensure!(
        holders.is_empty() || others.is_empty() || !holders.is_disjoint(others),
        "`merge` joins the rows within each site, and no site has both of these tables"
    );

    // The rows of the result follow the leading table, which must be at the sites if the other is.
    let is_local = |side: &Keyed| side.table.layers[0].placement() == Placement::Local && side.table.shape().rows > 0;
    let is_at_sites = |side: &Keyed| side.table.layers[0].placement() != Placement::Local;
    let y_leads = keeps_y || (!keeps_x && is_local(&x) && is_at_sites(&y));
    let [leader, follower] = if y_leads { [&y, &x] } else { [&x, &y] };
    if is_local(leader) && is_at_sites(follower) {
        let message =
            "`merge` cannot keep the unmatched rows of a table at the coordinator, since each site would add them";
        return Err(Error::invalid(message).with_help("keep the rows of the table that is at the sites").into());
    }
    let relationship = relationship(call.optional::<String>("relationship")?.as_deref(), y_leads)?;
    let [leading, following] = join(call.cx, [leader, follower], keeps_x || keeps_y, relationship)?;

    let graph = &mut call.cx.graph;
    let mut parts = leader.keys.iter().map(|&col| column(graph, &leading, col)).collect::<Result<Vec<_>>>()?;
    let [joined_x, joined_y] = if y_leads { [following, leading] } else { [leading, following] };
    parts.extend(without_keys(graph, &joined_x, &x.keys)?);
    parts.extend(without_keys(graph, &joined_y, &y.keys)?);
    Ok(Frame::bind(graph, Axis::Cols, &parts)?.named(names([&x, &y], &suffixes))?.into())
}

/// Takes the tables and the names of their keys. Those are the names that both have, unless they are stated.
fn keyed_tables(call: &mut Invocation) -> ScriptResult<[Keyed; 2]> {
    let (x, y) = (call.table("x")?, call.table("y")?);
    let by: Vec<String> = call.optional("by")?.unwrap_or_else(|| {
        let names_of_y: HashSet<String> = y.columns.iter().map(|column| folded(&column.name)).collect();
        x.columns.iter().map(|column| column.name.clone()).filter(|name| names_of_y.contains(&folded(name))).collect()
    });
    let (by_x, by_y) = (call.get_or("by.x", by.clone())?, call.get_or("by.y", by)?);
    ensure!(by_x.len() == by_y.len(), "`by.x` and `by.y` must name as many columns");
    let keyed = |table: Frame, names: &[String], parameter: &str| {
        let keys =
            key_positions(&table, names).map_err(|error| error.within(format_args!("`{parameter}` of `merge`")))?;
        Ok::<_, Error>(Keyed { table, keys })
    };
    Ok([keyed(x, &by_x, "x")?, keyed(y, &by_y, "y")?])
}

/// The relationship of the leading table to the other, from that of `x` to `y`.
fn relationship(stated: Option<&str>, y_leads: bool) -> Result<Relationship> {
    Ok(match (stated, y_leads) {
        (None, _) => Relationship::NotManyToMany,
        (Some("one-to-one"), _) => Relationship::OneToOne,
        (Some("one-to-many"), false) | (Some("many-to-one"), true) => Relationship::OneToMany,
        (Some("many-to-one"), false) | (Some("one-to-many"), true) => Relationship::ManyToOne,
        (Some("many-to-many"), _) => Relationship::ManyToMany,
        (Some(other), _) => {
            bail!(r#"`relationship` is "one-to-one", "one-to-many", "many-to-one" or "many-to-many", not {other:?}"#)
        }
    })
}

/// Both tables, each with a row for each row of their join.
fn join(
    cx: &mut Context,
    sides: [&Keyed; 2],
    keeps_unmatched: bool,
    relationship: Relationship,
) -> ScriptResult<[Frame; 2]> {
    let [left, right] = sides;
    let columns = left.keys.iter().zip(&right.keys).map(|(&a, &b)| (&left.table.columns[a], &right.table.columns[b]));
    let kinds = columns.map(|(a, b)| key_kind(a, b)).collect::<Result<Keys>>()?;
    let [left_keys, right_keys] = sides.map(|side| key_matrix(&mut cx.graph, &side.table, &side.keys, &kinds));
    let matching = cx.graph.match_keys(kinds, [left_keys?, right_keys?], keeps_unmatched, relationship)?;
    let rows = Vec::from_iter(cx.resolve(matching.counts.clone())?.iter().map(|count| count.get(0, 0) as usize));
    let pairs = cx.graph.pairs(matching, &rows)?;
    let mut take =
        |of: &Keyed, side| with_rows(&mut cx.graph, &of.table, |graph, it, gap| graph.take(&pairs, side, it, gap));
    Ok([take(left, Side::Left)?, take(right, Side::Right)?])
}

/// How to compare two columns' cells. Beside numbers a text goes by its number, so that `007` finds the 7 that a
/// spreadsheet has made of it.
fn key_kind(a: &Column, b: &Column) -> Result<KeyKind> {
    let kinds = [a.kind, b.kind];
    if kinds.contains(&ColumnType::Date) && a.kind != b.kind && !kinds.contains(&ColumnType::Unknown) {
        let (ours, theirs) = (a.kind.noun(), b.kind.noun());
        bail!(
            "the key {:?} has the type {ours} in one table, and {:?} has the type {theirs} in the other",
            a.name,
            b.name
        );
    }
    Ok(if !kinds.iter().all(|kind| kind.holds_text()) {
        KeyKind::Number
    } else if kinds.iter().any(|kind| kind.keeps_spelling()) {
        KeyKind::Spelling
    } else {
        KeyKind::Cell
    })
}

/// The runs of columns between the keys.
fn without_keys(graph: &mut Graph, table: &Frame, keys: &[usize]) -> Result<Vec<Frame>> {
    let mut ends = [keys, &[table.columns.len()]].concat();
    ends.sort_unstable();
    let starts = [0].into_iter().chain(ends.iter().map(|key| key + 1));
    let runs = starts.zip(&ends).map(|(start, &end)| start..end).filter(|run| !run.is_empty());
    runs.map(|run| table.slice(graph, Axis::Cols, run)).collect()
}

/// The names of the keys, and then of each table's other columns, with a suffix where the other table has that name too.
fn names([x, y]: [&Keyed; 2], suffixes: &[String; 2]) -> Vec<String> {
    let others = |side: &Keyed| {
        let columns = side.table.columns.iter().enumerate().filter(|(col, _)| !side.keys.contains(col));
        Vec::from_iter(columns.map(|(_, column)| column.name.clone()))
    };
    let (keys, of_x, of_y) =
        (Vec::from_iter(x.keys.iter().map(|&col| x.table.columns[col].name.clone())), others(x), others(y));
    let mut names = keys.clone();
    for (own, theirs, suffix) in [(&of_x, &of_y, &suffixes[0]), (&of_y, &of_x, &suffixes[1])] {
        let taken: HashSet<String> = keys.iter().chain(theirs).map(|name| folded(name)).collect();
        names.extend(
            own.iter().map(|name| if taken.contains(&folded(name)) { format!("{name}{suffix}") } else { name.clone() }),
        );
    }
    names
}
