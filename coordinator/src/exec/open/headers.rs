//! Compares the column names of the files that make up one matrix or frame.

use std::collections::{HashMap, HashSet};

use fedra_common::text::folded;
use fedra_common::{Error, Result, ensure};
use fedra_planner::SiteProfile;

use super::{Part, Tile};
use crate::exec::frame::columns::moved_name;

/// Whether the sites have a data set's columns in different orders. It is an error if they have different columns.
pub fn need_reordering(sites: &[SiteProfile], data_set: &str, parts: &[Part]) -> Result<bool> {
    let names = |part: &Part| part.file.column_names.iter().map(|name| folded(name)).collect::<Vec<_>>();
    let site = |part: &Part| &sites[part.site].name;
    let mut filled = parts.iter().filter(|part| part.file.shape.rows > 0);
    let Some(first) = filled.next() else { return Ok(false) };
    let mut reorder = false;
    for part in filled {
        for (has, lacks) in [(first, part), (part, first)] {
            let theirs: HashSet<String> = names(lacks).into_iter().collect();
            let Some(missing) = names(has).into_iter().find(|name| !theirs.contains(name)) else { continue };
            let (has, lacks) = (site(has), site(lacks));
            ensure!(
                !theirs.is_empty(),
                "{data_set:?} has a header at site {has} but none at site {lacks}, so its columns cannot be matched"
            );
            let message = format!("{data_set:?} has the column {missing:?} at site {has} but not at site {lacks}");
            return Err(Error::invalid(message).with_help("name the columns that all sites have: `columns=list(...)`"));
        }
        let (ours, theirs) = (first.file.shape.cols, part.file.shape.cols);
        ensure!(
            ours == theirs,
            "{data_set:?} has {ours} columns at site {} but {theirs} at site {}",
            site(first),
            site(part)
        );
        reorder |= names(first) != names(part);
    }
    Ok(reorder)
}

/// Files that are opened by address are stacked by position, so their headers must not show that to be wrong.
pub fn ensure_same_order(tiles: &[Tile], parts: &[Part]) -> Result<()> {
    let mut firsts = HashMap::new();
    for (tile, part) in tiles.iter().zip(parts).filter(|(_, part)| !part.file.column_names.is_empty()) {
        let names: Vec<_> = part.file.column_names.iter().map(|name| Some(folded(name))).collect();
        let (first, theirs) = firsts.entry(&tile.cols).or_insert_with(|| (tile, names.clone()));
        if let Some((name, here, there)) = moved_name(&names, theirs) {
            let cause =
                format!("{name:?} is column {there} in {:?} but column {here} in {:?}", first.address, tile.address);
            return Err(Error::invalid(cause).with_help("`federated(\"NAME\")` matches columns by their names"));
        }
    }
    Ok(())
}
