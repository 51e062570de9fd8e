//! `write` of a value for each row, such as predictions: each site keeps its own part in a file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fedra_common::protocol::udf::{Request, Store};
use fedra_common::{Error, ErrorKind, Result, bail};
use fedra_planner::SiteId;
use fedra_planner::graph::{Node, Tensor};
use fedra_planner::plan::batch::Speculation;
use fedra_source::Options;

use super::Engine;
use crate::script_error::ScriptResult;

#[derive(Default)]
pub struct Outputs {
    /// The sites at which the job has opened a data set that has an output folder.
    pub sites: HashSet<SiteId>,
    /// For each file name at the sites, the script's path.
    paths: HashMap<String, PathBuf>,
}

impl Engine<'_> {
    /// Returns false if the matrix is to be fetched and written here.
    pub fn store_at_sites(&mut self, matrix: &Tensor, path: &Path, options: &Options) -> ScriptResult<bool> {
        let node = self.graph.in_place(matrix)?;
        if node.failure().is_some() || !node.holds_records() {
            return Ok(false);
        }
        let homes: Vec<SiteId> = (0..node.range_count()).map(|range| node.home(range)).collect();
        if let Some(&lacking) = homes.iter().find(|site| !self.outputs.sites.contains(site)) {
            return node.kept_by.map_or(Ok(false), |keeper| Err(self.nowhere_to_write(keeper, lacking).into()));
        }
        let name = self.outputs.name(path)?;
        // An earlier statement that fails must stop the write.
        self.flush()?;
        self.force(vec![node.clone()], Speculation::Within(0))?;

        let transposed = matrix.is_transposed();
        let column_names = matrix.header().filter(|_| !transposed).unwrap_or_default();
        let store = Store { ids: Vec::new(), transposed, name, options: options.clone(), column_names };
        let (stored, errors) = self.store(&node, &store)?;
        for (site, file) in &stored {
            let site = self.graph.sites[*site].name.clone();
            self.note(format_args!("{path:?}: site {site} keeps its part in {file:?}"));
        }
        // The folders that the job has seen belong to other data sets.
        if stored.is_empty() && node.kept_by.is_none() && errors.iter().all(|(kind, _)| *kind == ErrorKind::Refused) {
            return Ok(false);
        }
        crate::refusals::combine(errors.into_iter().map(|(_, error)| error)).map_or(Ok(true), |error| Err(error.into()))
    }

    /// One round. Gives the files that were written, and each failure with the kind that it had at its site.
    #[expect(clippy::type_complexity, reason = "used in one place")]
    fn store(&mut self, node: &Rc<Node>, store: &Store) -> Result<(Vec<(SiteId, String)>, Vec<(ErrorKind, Error)>)> {
        let mut requests = BTreeMap::<SiteId, Request>::new();
        for range in 0..node.range_count() {
            let (site, id) = (node.home(range), node.id(range));
            let request =
                requests.entry(site).or_insert_with(|| Request { stores: vec![store.clone()], ..Request::default() });
            request.stores[0].ids.push(id);
            if !node.is_at(site, range) {
                request.operands.push((id, node.part(range).expect("it was computed here")));
                self.graph.copied(node, site, range);
            }
        }
        let exchanges = self.sites.exchange(&mut self.graph, requests, self.log)?;
        self.stats.round(&exchanges, false);
        let (mut stored, mut errors) = (Vec::new(), Vec::new());
        for (site, exchange) in exchanges {
            let file = exchange.reply.and_then(|mut reply| match (reply.faults.pop(), reply.stored.pop()) {
                (Some((_, error)), _) => Err(error),
                (None, file) => file.ok_or_else(|| crate::sites::breach(Error::invalid("a file was not stored"))),
            });
            match file {
                Ok(file) => stored.push((site, file)),
                Err(error) => errors.push((error.kind, self.graph.sites[site].attribute(error))),
            }
        }
        Ok((stored, errors))
    }

    fn nowhere_to_write(&mut self, keeper: SiteId, lacking: SiteId) -> Error {
        let place = if self.outputs.sites.contains(&keeper) { &self.graph.sites[lacking].name } else { "it" };
        let message = format!(
            "it releases only aggregates, this needs a value for each of its rows, and {place} has no output folder to keep them in"
        );
        self.graph.refusal(
            keeper,
            Error::new(ErrorKind::Refused, message).with_help(
                "write an aggregate, or ask the steward to set `output = \"FOLDER\"` for the data set in site.toml",
            ),
        )
    }
}

impl Outputs {
    /// The folders of a path are the coordinator's, so a site gets only its last part.
    fn name(&mut self, path: &Path) -> Result<String> {
        let Some(name) = path.file_name().map(|name| name.to_string_lossy().into_owned()) else {
            bail!("cannot write {path:?}: it does not name a file");
        };
        let earlier = self.paths.entry(name.clone()).or_insert_with(|| path.into());
        if earlier != path {
            return Err(Error::invalid(format!("at the sites, {path:?} would replace {earlier:?}"))
                .with_help("a site keeps all of a job's files in one folder, so give them different names"));
        }
        Ok(name)
    }
}
