//! Opens federated data: has the sites load their parts, and checks that those fit together before any work.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use fedra_common::policy::Release;
use fedra_common::protocol::udf::{Open, Reply, Request, Source, ValueId};
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_planner::SiteId;
use fedra_planner::graph::{DataSet, Holder};

use super::Engine;
use super::parts::Part;
use super::tiling::{self, Tile};
use crate::script::frame::columns::moved_name;
use crate::script::value::Value;
use crate::sites::breach;

impl Engine<'_> {
    /// The data set of this name, from the chosen sites or else all that have it, in the order of their names.
    pub fn open_data_set(
        &mut self,
        name: &str,
        mut columns: Vec<String>,
        chosen: Option<Vec<String>>,
        as_frame: bool,
    ) -> Result<Value> {
        let holders = self.holders(name, chosen)?;
        let spellings: HashMap<SiteId, String> = holders.iter().cloned().collect();
        let file = |site: SiteId, columns: &[String]| {
            (site, Source::DataSet { name: spellings[&site].clone(), columns: columns.to_vec() })
        };
        let mut parts = self.open(holders.iter().map(|(site, _)| file(*site, &columns)).collect(), true, as_frame)?;
        let reorder = self.compare_columns(name, &parts)?;
        self.announce(name, &parts);
        let holder = |it: &Part| Holder { site: it.site, name: spellings[&it.site].clone(), rows: it.file.shape.rows };
        let data_set = Rc::new(DataSet { holders: parts.iter().map(holder).collect() });

        // The ranges of one matrix have ids in a row, so leaving out an empty site also means opening again.
        let is_empty = |part: &Part| part.file.shape.rows == 0;
        if reorder || (parts.iter().any(is_empty) && !parts.iter().all(is_empty)) {
            self.graph
                .unneeded
                .borrow_mut()
                .extend(parts.iter().flat_map(|part| part.layers().map(|layer| (part.site, layer.id))));
            parts.retain(|part| !is_empty(part));
            if reorder {
                columns = parts[0].file.column_names.clone();
            }
            parts = self.open(parts.iter().map(|part| file(part.site, &columns)).collect(), true, as_frame)?;
            self.compare_columns(name, &parts)?;
        }
        self.stack(&parts, Some(&data_set))
    }

    /// The sites that have the data set, each with its own spelling of the name.
    fn holders(&mut self, data_set: &str, chosen: Option<Vec<String>>) -> Result<Vec<(SiteId, String)>> {
        let members = &self.sites.federation.members;
        if members.is_empty() {
            let remedy = match self.sites.federation.is_closed {
                true => "the coordinator's configuration needs a `[sites.NAME]` table for each",
                false => "add `--simulate DIR` or `--federation FILE`",
            };
            return Err(
                Error::new(ErrorKind::Usage, "this run has no sites to look for data sets at").with_help(remedy)
            );
        }
        if let Some(unknown) = chosen.iter().flatten().find(|&site| !members.contains_key(site)) {
            return Err(absent(format!("there is no site {unknown:?}"), unknown, members.keys()));
        }
        ensure!(chosen.as_ref().is_none_or(|chosen| !chosen.is_empty()), "`sites` must name at least one site");
        let names: Vec<&str> = members
            .keys()
            .filter(|&site| chosen.as_ref().is_none_or(|chosen| chosen.contains(site)))
            .map(String::as_str)
            .collect();
        self.sites.greet(&mut self.graph, &names)?;

        let (mut holders, mut spellings, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for site in names {
            match spelling(data_set, self.sites.data_sets(site)).map_err(|it| it.within(format_args!("site {site}")))? {
                Some(name) => {
                    holders.push(site);
                    spellings.push(name.clone());
                }
                None => others.push(site),
            }
        }
        let (who, asked) = match others.first() {
            Some(site) if chosen.is_some() => (format!("site {site} has no"), &others[..1]),
            Some(_) if holders.is_empty() => ("no site has a".into(), &others[..]),
            _ => {
                let sites = self.sites.connect(&mut self.graph, &holders, self.log)?;
                if !others.is_empty() {
                    let (them, who) = (if others.len() == 1 { "site" } else { "sites" }, others.join(", "));
                    self.warn_once(&format!(
                        "there is no data set {data_set:?} at {them} {who}, so the results are of the other sites; \
                         `sites=list(...)` says which are meant"
                    ));
                }
                return Ok(sites.into_iter().zip(spellings).collect());
            }
        };
        Err(absent(
            format!("{who} data set {data_set:?}"),
            data_set,
            asked.iter().flat_map(|site| self.sites.data_sets(site)),
        ))
    }

    /// Whether the sites have their columns in different orders. It is an error if they have different columns.
    fn compare_columns(&self, data_set: &str, parts: &[Part]) -> Result<bool> {
        let names = |part: &Part| part.file.column_names.iter().map(|name| folded(name)).collect::<Vec<_>>();
        let site = |part: &Part| &self.graph.sites[part.site].name;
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
                return Err(Error::invalid(format!(
                    "{data_set:?} has the column {missing:?} at site {has} but not at site {lacks}"
                ))
                .with_help("name the columns that all sites have: `columns=list(...)`"));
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

    /// The matrix or frame that these files tile.
    pub fn open_tiles(&mut self, mut tiles: Vec<Tile>, as_frame: bool) -> Result<Value> {
        let mut shape = tiling::check(&tiles)?;
        if let Some(rehearsal) = &self.sites.federation.rehearsal {
            tiles = rehearsal.stand_in_for(self.sites.federation, tiles)?;
            shape = tiling::check(&tiles)?;
        }
        tiles.sort_by_key(|tile| (tile.shape().cells() == 0, tile.rows.start, tile.cols.start));
        let filled = tiles.iter().filter(|tile| tile.shape().cells() > 0).count().max(1);
        let by_rows = tiles[..filled].iter().all(|tile| tile.cols.len() == shape.cols);

        let places = tiles.iter().map(Tile::place).collect::<Result<Vec<_>>>()?;
        let sites =
            self.sites.connect(&mut self.graph, &places.iter().map(|(site, _)| *site).collect::<Vec<_>>(), self.log)?;
        let mut parts = self.open(
            sites.into_iter().zip(places).map(|(site, (_, path))| (site, Source::Path(path.into()))).collect(),
            by_rows,
            as_frame,
        )?;
        for (tile, part) in tiles.iter().zip(&mut parts) {
            let (stated, found) = (tile.shape(), part.file.shape);
            ensure!(
                stated == found || (stated.rows, found.rows) == (0, 0),
                "the range of {:?} is {stated}, but the file is {found}",
                tile.address
            );
            part.file.shape = stated;
        }
        check_order(&tiles, &parts)?;
        self.announce(&format!("a {shape} {}", if as_frame { "frame" } else { "matrix" }), &parts);
        if by_rows { self.stack(&parts[..filled], None) } else { self.assemble(&tiles, &parts, (0..filled).collect()) }
    }

    /// One round. The files get the ids of one matrix's ranges if they go `together`, else each those of its own.
    fn open(&mut self, files: Vec<(SiteId, Source)>, together: bool, as_frame: bool) -> Result<Vec<Part>> {
        let (mut requests, mut asked) = (BTreeMap::<SiteId, Request>::new(), Vec::new());
        let shared: Vec<_> = (0..if as_frame { 3 } else { 1 }).map(|_| self.graph.reserve()).collect();
        for (position, (site, source)) in files.into_iter().enumerate() {
            let ids: Vec<ValueId> =
                shared.iter().map(|shared| if together { shared(position) } else { self.graph.reserve()(0) }).collect();
            let (texts, mode) = (ids[1..].try_into().ok(), self.compressor.mode(self.graph.span));
            requests.entry(site).or_default().opens.push(Open { id: ids[0], source, texts, mode });
            asked.push((site, ids));
        }
        let mut opened = HashMap::new();
        for (site, reply) in self.errand(requests, true)? {
            opened.extend(reply.opened.into_iter().map(|file| ((site, file.id), file)));
        }
        for ((site, _), file) in opened.iter().filter(|(_, file)| file.policy.release == Release::Aggregates) {
            let least = self.min_rows.entry(*site).or_default();
            *least = file.policy.min_rows.max(*least);
        }
        self.outputs.sites.extend(opened.iter().filter(|(_, file)| file.has_output).map(|((site, _), _)| *site));
        let part = |(site, ids): (SiteId, Vec<ValueId>)| {
            let layers = ids.iter().map(|&id| opened.remove(&(site, id))).collect::<Option<Vec<_>>>();
            let part = layers.and_then(|layers| Part::new(site, layers));
            part.ok_or_else(|| self.graph.sites[site].attribute(breach(Error::invalid("a file was not opened"))))
        };
        asked.into_iter().map(part).collect()
    }

    /// A round that is no part of a plan. Any fault in it is an error.
    pub(super) fn errand(&mut self, requests: BTreeMap<SiteId, Request>, opens: bool) -> Result<Vec<(SiteId, Reply)>> {
        let exchanges = self.sites.exchange(&mut self.graph, requests, self.log)?;
        self.stats.round(&exchanges, opens);
        self.flush_policy.waited();
        let faultless = |reply: Reply| reply.faults.first().cloned().map_or(Ok(reply), |(_, error)| Err(error));
        let (mut replies, mut errors) = (Vec::new(), Vec::new());
        for (site, exchange) in exchanges {
            match exchange.reply.and_then(faultless) {
                Ok(reply) => replies.push((site, reply)),
                Err(error) => errors.push(self.graph.sites[site].attribute(error)),
            }
        }
        crate::refusals::combine(errors).map_or(Ok(replies), Err)
    }

    fn announce(&mut self, what: &str, parts: &[Part]) {
        let shares: Vec<String> = parts
            .iter()
            .map(|part| format!("{} ({} rows)", self.graph.sites[part.site].name, part.file.shape.rows))
            .collect();
        self.note(format_args!("{}: {}", what.escape_debug(), shares.join(", ")));
        self.report_compression(what, &Vec::from_iter(parts.iter().map(|part| (part.site, &part.file))));
    }
}

/// Files that are opened by address are stacked by position, so their headers must not show that to be wrong.
fn check_order(tiles: &[Tile], parts: &[Part]) -> Result<()> {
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

/// The one of a site's data sets that has this name: exactly, or else in another case.
fn spelling<'a>(name: &str, data_sets: &'a [String]) -> Result<Option<&'a String>> {
    let alike: Vec<&String> = data_sets.iter().filter(|own| folded(own) == folded(name)).collect();
    let exact = alike.iter().copied().find(|own| *own == name);
    ensure!(exact.is_some() || alike.len() < 2, "{name:?} could be any of its data sets {alike:?}");
    Ok(exact.or(alike.first().copied()))
}

/// An error for a name that is not among `known`, with the likely one or else all of them.
fn absent<'a>(message: String, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let known: std::collections::BTreeSet<&str> = known.map(String::as_str).collect();
    Error::invalid(message).with_help(match fedra_dml::closest(name, known.iter().copied()) {
        Some(likely) => format!("did you mean {likely:?}?"),
        None => format!("the choices are {known:?}"),
    })
}
