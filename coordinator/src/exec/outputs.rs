//! `write` of a value for each row, such as predictions: each site keeps its own part in a file.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use fedra_common::protocol::udf::{Reply, Request, Store};
use fedra_common::{Error, ErrorKind, Result, bail};
use fedra_planner::SiteId;
use fedra_planner::graph::{Graph, Handle, Tensor};
use fedra_planner::plan::Speculation;
use fedra_source::Options;

use super::stats::RoundKind;
use super::{DataOpener, Executor};
use crate::log::Log;
use crate::refusals;
use crate::script_error::ScriptResult;
use crate::sites::malformed_reply;

pub struct SiteOutputs<'a> {
    /// For each file name that has been used at the sites, the script's path.
    paths: HashMap<String, PathBuf>,
    log: &'a Log<'a>,
}

impl<'a> SiteOutputs<'a> {
    pub fn new(log: &'a Log<'a>) -> Self {
        Self { paths: HashMap::new(), log }
    }

    /// Has each site write its rows of the matrix. Returns false if the matrix is to be fetched and written here.
    pub fn write(
        &mut self,
        graph: &mut Graph,
        executor: &mut Executor,
        opener: &DataOpener,
        matrix: &Tensor,
        path: &Path,
        options: &Options,
    ) -> ScriptResult<bool> {
        let node = graph.stored_node(matrix)?;
        if graph.failure(&node).is_some() || !graph.holds_records(&node) {
            return Ok(false);
        }
        let mut sites = (0..node.range_count()).map(|range| node.site_of(range));
        if let Some(lacking) = sites.find(|&site| !opener.has_output_folder(site)) {
            return match node.restricted_by {
                Some(restricting_site) => Err(nowhere_to_write(graph, opener, restricting_site, lacking).into()),
                None => Ok(false),
            };
        }
        let name = self.file_name(path)?;
        // An earlier statement that fails must stop the write.
        executor.flush(graph)?;
        executor.force(graph, vec![node.clone()], Speculation::Within(0))?;

        let transposed = matrix.is_transposed();
        let column_names = matrix.header().filter(|_| !transposed).unwrap_or_default();
        let store = Store { ids: Vec::new(), transposed, name, options: options.clone(), column_names };
        let requests = store_requests(graph, &node, &store);
        let (mut errors, mut all_refused) = (Vec::new(), true);
        for (site, exchange) in executor.dispatcher.round(graph, requests, RoundKind::Work)? {
            let (site, file) = (&graph.sites[site], exchange.reply.and_then(stored_file));
            all_refused &= file.as_ref().is_err_and(|error| error.kind == ErrorKind::Refused);
            match file {
                Ok(file) => self.log.line(format_args!("{path:?}: site {} keeps its part in {file:?}", site.name)),
                Err(error) => errors.push(site.attribute(error)),
            }
        }
        // The output folders that the job has seen belong to other data sets, and these rows may leave their sites.
        if all_refused && node.restricted_by.is_none() {
            return Ok(false);
        }
        refusals::combine(errors).map_or(Ok(true), |error| Err(error.into()))
    }

    /// The name of a path's file at the sites. The folders of a path are the coordinator's, so it is only the last
    /// part.
    fn file_name(&mut self, path: &Path) -> Result<String> {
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

/// A request for each site to store its ranges. A range that was computed at the coordinator goes with it.
fn store_requests(graph: &mut Graph, node: &Handle, store: &Store) -> BTreeMap<SiteId, Request> {
    let mut requests = BTreeMap::new();
    for range in 0..node.range_count() {
        let (site, id) = (node.site_of(range), node.value_id(range));
        let request =
            requests.entry(site).or_insert_with(|| Request { stores: vec![store.clone()], ..Request::default() });
        request.stores[0].ids.push(id);
        if !graph.is_at(node, site, range) {
            request.operands.push((id, graph.cells(node, range).expect("it was computed here")));
            graph.record_copy(node, site, range);
        }
    }
    requests
}

fn stored_file(mut reply: Reply) -> Result<String> {
    match reply.faults.pop() {
        Some((_, error)) => Err(error),
        None => reply.stored.pop().ok_or_else(|| malformed_reply(Error::invalid("a file was not stored"))),
    }
}

/// The refusal of `restricting_site`, whose rows may not leave it, because the site `lacking` has no output folder.
fn nowhere_to_write(graph: &mut Graph, opener: &DataOpener, restricting_site: SiteId, lacking: SiteId) -> Error {
    let place = if opener.has_output_folder(restricting_site) { &graph.sites[lacking].name } else { "it" };
    let message = format!(
        "it releases only aggregates, this needs a value for each of its rows, and {place} has no output folder to keep them in"
    );
    let remedy = "write an aggregate, or ask the steward to set `output = \"FOLDER\"` for the data set in site.toml";
    graph.refusal(restricting_site, Error::new(ErrorKind::Refused, message).with_help(remedy))
}
