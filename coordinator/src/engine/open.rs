//! Opens federated data: has the sites load their parts, and checks that those fit together before any work.

use std::collections::{BTreeMap, HashMap};

use fedra_common::disclosure::Release;
use fedra_common::op::{Axis, Op};
use fedra_common::udf::{Open, Opened, Request, Source};
use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_planner::graph::Tensor;
use fedra_planner::{Range, SiteId};

use super::Engine;
use super::tiling::{self, Tile};
use crate::sites::breach;

/// A file that a site has opened.
struct Part {
    site: SiteId,
    file: Opened,
}

impl Engine<'_> {
    /// The data set of this name, from the chosen sites or else all that have it, in the order of their names.
    pub fn open_data_set(
        &mut self,
        name: &str,
        mut columns: Vec<String>,
        chosen: Option<Vec<String>>,
    ) -> Result<Tensor> {
        let mut holders = self.holders(name, chosen)?;
        let source = |columns: &[String]| Source::DataSet { name: name.into(), columns: columns.to_vec() };
        let mut parts = self.open(holders.iter().map(|&site| (site, source(&columns))).collect(), true)?;
        let reorder = self.compare_columns(name, &parts)?;
        self.announce(name, &parts);

        // The ranges of one matrix have ids in a row, so leaving out an empty site also means opening again.
        let is_empty = |part: &Part| part.file.shape.rows == 0;
        if reorder || (parts.iter().any(is_empty) && !parts.iter().all(is_empty)) {
            self.graph.unneeded.borrow_mut().extend(parts.iter().map(|part| (part.site, part.file.id)));
            parts.retain(|part| !is_empty(part));
            holders = parts.iter().map(|part| part.site).collect();
            if reorder {
                columns = parts[0].file.column_names.clone();
            }
            parts = self.open(holders.iter().map(|&site| (site, source(&columns))).collect(), true)?;
            self.compare_columns(name, &parts)?;
        }
        self.stack(&parts)
    }

    fn holders(&mut self, data_set: &str, chosen: Option<Vec<String>>) -> Result<Vec<SiteId>> {
        let members = &self.sites.federation.members;
        if members.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "this run has no sites to look for data sets at")
                .with_help("add `--simulate DIR` or `--federation FILE`"));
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
        let sites = self.sites.connect(&mut self.graph, &names)?;

        let (holders, others): (Vec<SiteId>, Vec<SiteId>) =
            sites.iter().partition(|&&site| self.sites.data_sets(site).iter().any(|name| name == data_set));
        let (who, asked) = match others.first() {
            Some(&site) if chosen.is_some() => (format!("site {} has no", self.graph.sites[site].name), &others[..1]),
            Some(_) if holders.is_empty() => ("no site has a".into(), &others[..]),
            _ => return Ok(holders),
        };
        Err(absent(
            format!("{who} data set {data_set:?}"),
            data_set,
            asked.iter().flat_map(|&site| self.sites.data_sets(site)),
        ))
    }

    /// Whether the sites have their columns in different orders. It is an error if they have different columns.
    fn compare_columns(&self, data_set: &str, parts: &[Part]) -> Result<bool> {
        let names =
            |part: &Part| part.file.column_names.iter().map(|name| name.trim().to_lowercase()).collect::<Vec<_>>();
        let site = |part: &Part| &self.graph.sites[part.site].name;
        let mut filled = parts.iter().filter(|part| part.file.shape.rows > 0);
        let Some(first) = filled.next() else { return Ok(false) };
        let mut reorder = false;
        for part in filled {
            for (has, lacks) in [(first, part), (part, first)] {
                let theirs = names(lacks);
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

    /// The matrix that these files tile.
    pub fn open_tiles(&mut self, mut tiles: Vec<Tile>) -> Result<Tensor> {
        let shape = tiling::check(&tiles)?;
        tiles.sort_by_key(|tile| (tile.shape().cells() == 0, tile.rows.start, tile.cols.start));
        let filled = tiles.iter().filter(|tile| tile.shape().cells() > 0).count().max(1);
        let by_rows = tiles[..filled].iter().all(|tile| tile.cols.len() == shape.cols);

        let places = tiles.iter().map(Tile::place).collect::<Result<Vec<_>>>()?;
        let sites = self.sites.connect(&mut self.graph, &places.iter().map(|(site, _)| *site).collect::<Vec<_>>())?;
        let mut parts = self.open(
            sites.into_iter().zip(places).map(|(site, (_, path))| (site, Source::Path(path.into()))).collect(),
            by_rows,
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
        self.announce(&format!("a {shape} matrix"), &parts);
        if by_rows { self.stack(&parts[..filled]) } else { self.assemble(&tiles, &parts, (0..filled).collect()) }
    }

    fn assemble(&mut self, tiles: &[Tile], parts: &[Part], positions: Vec<usize>) -> Result<Tensor> {
        if let [only] = positions[..] {
            return self.stack(&parts[only..=only]);
        }
        let (axis, bands) = tiling::bands(tiles, positions)?;
        // Files side by side are transposed where they lie, which makes them ranges of rows of the transpose.
        let is_split_by_columns = axis == Axis::Cols && bands.iter().all(|band| band.len() == 1);
        let pieces = bands.into_iter().map(|band| {
            let piece = self.assemble(tiles, parts, band)?;
            if is_split_by_columns { Ok(self.graph.apply(Op::Transpose, &[piece])?.t()) } else { Ok(piece) }
        });
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        self.graph.bind(axis, &pieces)
    }

    /// One round. The files get the ids of one matrix's ranges if they go `together`, else each those of its own.
    fn open(&mut self, files: Vec<(SiteId, Source)>, together: bool) -> Result<Vec<Part>> {
        let (mut requests, mut asked, shared) = (BTreeMap::<SiteId, Request>::new(), Vec::new(), self.graph.reserve());
        for (position, (site, source)) in files.into_iter().enumerate() {
            let id = if together { shared(position) } else { self.graph.reserve()(0) };
            requests.entry(site).or_default().opens.push(Open { id, source, texts: None });
            asked.push((site, id));
        }
        let exchanges = self.sites.exchange(&mut self.graph, requests)?;
        self.stats.round(&exchanges, true);
        self.pace.waited();

        let mut opened = HashMap::new();
        for (site, exchange) in exchanges {
            let reply = exchange
                .reply
                .and_then(|mut reply| reply.faults.drain(..).next().map_or(Ok(reply.opened), |(_, error)| Err(error)));
            opened.extend(
                reply
                    .map_err(|error| self.graph.sites[site].attribute(error))?
                    .into_iter()
                    .map(|file| ((site, file.id), file)),
            );
        }
        self.outputs.sites.extend(opened.iter().filter(|(_, file)| file.has_output).map(|((site, _), _)| *site));
        let part = |(site, id): (SiteId, _)| match opened.remove(&(site, id)) {
            Some(file) => Ok(Part { site, file }),
            None => Err(self.graph.sites[site].attribute(breach(Error::invalid("a file was not opened")))),
        };
        asked.into_iter().map(part).collect()
    }

    /// Parts that were opened together, one below the other.
    fn stack(&mut self, parts: &[Part]) -> Result<Tensor> {
        let map = parts.iter().map(|part| Range { site: part.site, rows: part.file.shape.rows }).collect();
        let cols = parts.iter().map(|part| part.file.shape.cols).max().unwrap_or(0);
        if parts.iter().all(|part| part.file.shape.rows == 0) {
            return Ok(self.graph.constant(fedra_common::Matrix::zeros(fedra_common::Shape::new(0, cols))?));
        }
        let density = parts.iter().map(|part| part.file.density).fold(0.0, f64::max);
        let keeper = parts.iter().find(|part| part.file.policy.release == Release::Aggregates);
        self.graph.source(parts[0].file.id, map, cols, density, keeper.map(|part| part.site))
    }

    fn announce(&mut self, what: &str, parts: &[Part]) {
        let shares: Vec<String> = parts
            .iter()
            .map(|part| format!("{} ({} rows)", self.graph.sites[part.site].name, part.file.shape.rows))
            .collect();
        self.note(format_args!("{}: {}", what.escape_debug(), shares.join(", ")));
    }
}

/// An error for a name that is not among `known`, with the likely one or else all of them.
fn absent<'a>(message: String, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let known: std::collections::BTreeSet<&str> = known.map(String::as_str).collect();
    Error::invalid(message).with_help(match fedra_dml::closest(name, known.iter().copied()) {
        Some(likely) => format!("did you mean {likely:?}?"),
        None => format!("the choices are {known:?}"),
    })
}
