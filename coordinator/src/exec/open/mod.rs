//! Opens federated data: has the sites load their parts, and checks that those fit together before any work.

mod cohort;
mod compression;
mod discovery;
mod features;
mod headers;
mod parts;
mod tiling;
mod types;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use fedra_common::data::frame::ColumnType;
use fedra_common::policy::Release;
use fedra_common::protocol::udf::{Open, Request, Source, ValueId};
use fedra_common::{Error, Result, ensure};
use fedra_dml::Program;
use fedra_planner::SiteId;
use fedra_planner::graph::{DataSet, Graph, Holder};

pub use self::compression::Compression;
use self::compression::CompressionAdvisor;
pub use self::parts::FederatedData;
use self::parts::Part;
pub use self::tiling::Tile;
use super::dispatcher::Dispatcher;
use super::stats::RoundKind;
use crate::log::Log;
use crate::sites::malformed_reply;

pub struct DataOpener<'a> {
    compression: CompressionAdvisor<'a>,
    /// For each site, the highest `min_rows` among the opened data sets that release only aggregates.
    min_rows: HashMap<SiteId, u32>,
    /// The sites at which an opened data set has an output folder.
    output_sites: HashSet<SiteId>,
    log: &'a Log<'a>,
}

/// What one site is asked to open.
#[derive(Clone)]
struct File {
    site: SiteId,
    source: Source,
    text_columns: Vec<usize>,
    min_features: usize,
}

impl File {
    fn new(site: SiteId, source: Source) -> Self {
        Self { site, source, text_columns: Vec::new(), min_features: 0 }
    }
}

impl<'a> DataOpener<'a> {
    /// With `explain`, the decision on compression is logged for each read.
    pub fn new(program: &'a Program, compression: Compression, explain: bool, log: &'a Log<'a>) -> Self {
        let compression = CompressionAdvisor::new(compression, program, explain);
        Self { compression, min_rows: HashMap::new(), output_sites: HashSet::new(), log }
    }

    /// The fewest rows that a site takes in a batch of training, by the data sets that the job has opened there.
    pub fn min_rows(&self, site: SiteId) -> usize {
        self.min_rows.get(&site).map_or(1, |&rows| rows as usize)
    }

    pub(super) fn has_output_folder(&self, site: SiteId) -> bool {
        self.output_sites.contains(&site)
    }

    /// Opens the data set of this name at the chosen sites, or else at all that have it, in the order of their names.
    pub fn open_data_set(
        &mut self,
        graph: &mut Graph,
        dispatcher: &mut Dispatcher,
        name: &str,
        mut columns: Vec<String>,
        chosen: Option<Vec<String>>,
        as_frame: bool,
    ) -> Result<FederatedData> {
        let holders = discovery::holders(graph, dispatcher, name, chosen)?;
        let spellings: HashMap<SiteId, String> = holders.iter().cloned().collect();
        let file = |site: SiteId, columns: &[String], min_features| {
            let source = Source::DataSet { name: spellings[&site].clone(), columns: columns.to_vec() };
            File { min_features, ..File::new(site, source) }
        };
        let in_data_set = |error: Error| error.within(format_args!("{name:?}"));
        let files = holders.iter().map(|(site, _)| file(*site, &columns, 0)).collect();
        let mut parts = self.open_files(graph, dispatcher, files, true, as_frame)?;
        cohort::ensure_whole(graph, dispatcher, &parts, true)?;
        let min_features = features::needed(&graph.sites, &parts).map_err(in_data_set)?.unwrap_or(0);
        let file = |site: SiteId, columns: &[String]| file(site, columns, min_features);
        if min_features > 0 {
            parts.iter().for_each(|part| part.free(graph));
            let files = parts.iter().map(|part| file(part.site, &columns)).collect();
            parts = self.open_files(graph, dispatcher, files, true, as_frame)?;
            features::ensure_agreement(&graph.sites, &parts).map_err(in_data_set)?;
        }
        let reorder = headers::need_reordering(&graph.sites, name, &parts)?;
        self.report(graph, dispatcher, name, &parts);
        let holder = |it: &Part| Holder { site: it.site, name: spellings[&it.site].clone(), rows: it.file.shape.rows };
        let data_set = Rc::new(DataSet { holders: parts.iter().map(holder).collect() });

        // The ranges of one matrix have consecutive ids, so leaving out an empty site also means opening again.
        // A member of a cohort stays, since the others' masks need it.
        let masked = HashSet::<SiteId>::from_iter(parts.iter().filter(|it| it.is_masked(graph)).map(|it| it.site));
        let is_empty = |part: &Part| part.file.shape.rows == 0 && !masked.contains(&part.site);
        if reorder || (parts.iter().any(is_empty) && !parts.iter().all(is_empty)) {
            parts.iter().for_each(|part| part.free(graph));
            parts.retain(|part| !is_empty(part));
            if reorder {
                columns =
                    parts.iter().find(|part| part.file.shape.rows > 0).unwrap_or(&parts[0]).file.column_names.clone();
            }
            let files = parts.iter().map(|part| file(part.site, &columns)).collect();
            parts = self.open_files(graph, dispatcher, files, true, as_frame)?;
            headers::need_reordering(&graph.sites, name, &parts)?;
        }
        let files = parts.iter().map(|part| file(part.site, &columns)).collect();
        self.reconcile_types(graph, dispatcher, files, &mut parts).map_err(in_data_set)?;
        parts::stack(graph, &parts, Some(&data_set))
    }

    /// Opens the matrix or frame that these files tile.
    pub fn open_tiles(
        &mut self,
        graph: &mut Graph,
        dispatcher: &mut Dispatcher,
        mut tiles: Vec<Tile>,
        as_frame: bool,
    ) -> Result<FederatedData> {
        let mut shape = tiling::check(&tiles)?;
        let federation = dispatcher.sessions.env.federation;
        if let Some(rehearsal) = &federation.rehearsal {
            tiles = tiling::with_stand_ins(tiles, |site| rehearsal.is_real_site(federation, site))?;
            shape = tiling::check(&tiles)?;
        }
        tiles.sort_by_key(|tile| (tile.shape().cells() == 0, tile.rows.start, tile.cols.start));
        let filled = tiles.iter().filter(|tile| tile.shape().cells() > 0).count().max(1);
        let by_rows = tiles[..filled].iter().all(|tile| tile.cols.len() == shape.cols);

        let (sites, paths): (Vec<_>, Vec<_>) = tiles.iter().map(Tile::site_and_path).collect::<Result<_>>()?;
        let sites = dispatcher.connect(graph, &sites)?;
        let files =
            Vec::from_iter(sites.into_iter().zip(paths).map(|(site, path)| File::new(site, Source::Path(path.into()))));
        let mut parts = self.open_files(graph, dispatcher, files.clone(), by_rows, as_frame)?;
        cohort::ensure_whole(graph, dispatcher, &parts[..filled], by_rows)?;
        headers::ensure_same_order(&tiles, &parts)?;
        if by_rows {
            self.reconcile_types(graph, dispatcher, files, &mut parts)?;
        }
        for (tile, part) in tiles.iter().zip(&mut parts) {
            let (stated, found) = (tile.shape(), part.file.shape);
            ensure!(
                stated == found || (stated.rows, found.rows) == (0, 0),
                "the range of {:?} is {stated}, but the file is {found}",
                tile.address
            );
            part.file.shape = stated;
        }
        self.report(graph, dispatcher, &format!("a {shape} {}", if as_frame { "frame" } else { "matrix" }), &parts);
        if by_rows {
            parts::stack(graph, &parts[..filled], None)
        } else {
            parts::assemble(graph, &tiles, &parts, (0..filled).collect())
        }
    }

    /// Makes each column of parts that are to be stacked mean the same in all. That may take opening their files again.
    fn reconcile_types(
        &mut self,
        graph: &mut Graph,
        dispatcher: &mut Dispatcher,
        mut files: Vec<File>,
        parts: &mut Vec<Part>,
    ) -> Result<()> {
        types::ensure_no_bare_codes(&graph.sites, parts)?;
        let (as_text, warnings) = (types::needed_as_text(parts), types::warnings(&graph.sites, parts));
        if !as_text.is_empty() && parts.iter().all(Part::is_frame) {
            for (file, part) in files.iter_mut().zip(&*parts) {
                let differs = |&col: &usize| !part.kind(col).keeps_spelling() && part.kind(col) != ColumnType::Unknown;
                // A cohort's masks cancel only if all its sites are asked alike.
                file.text_columns =
                    as_text.iter().copied().filter(|col| part.is_masked(graph) || differs(col)).collect();
                part.free(graph);
            }
            *parts = self.open_files(graph, dispatcher, files, true, true)?;
        }
        types::ensure_agreement(&graph.sites, parts)?;
        for warning in warnings {
            self.log.warn_once(graph.reported_span(), &warning);
        }
        Ok(())
    }

    /// Opens files in one round. If they go `together` they become the ranges of one matrix, and else a matrix each.
    fn open_files(
        &mut self,
        graph: &mut Graph,
        dispatcher: &mut Dispatcher,
        files: Vec<File>,
        together: bool,
        as_frame: bool,
    ) -> Result<Vec<Part>> {
        let (mut requests, mut asked) = (BTreeMap::<SiteId, Request>::new(), Vec::new());
        let shared: Vec<_> = (0..if as_frame { 3 } else { 1 }).map(|_| graph.reserve()).collect();
        for (position, File { site, source, text_columns, min_features }) in files.into_iter().enumerate() {
            let ids: Vec<ValueId> =
                shared.iter().map(|shared| if together { shared(position) } else { graph.reserve()(0) }).collect();
            let (texts, mode) = (ids[1..].try_into().ok(), self.compression.mode(graph.span));
            requests.entry(site).or_default().opens.push(Open {
                id: ids[0],
                source,
                texts,
                mode,
                text_columns,
                min_features,
            });
            asked.push((site, ids));
        }
        let mut opened = HashMap::new();
        for (site, reply) in dispatcher.control_round(graph, requests, RoundKind::Opening)? {
            opened.extend(reply.opened.into_iter().map(|file| ((site, file.id), file)));
        }
        for (&(site, _), file) in &opened {
            if file.policy.release == Release::Aggregates {
                let least = self.min_rows.entry(site).or_default();
                *least = file.policy.min_rows.max(*least);
            }
            for warning in &file.warnings {
                self.log.warn_once(graph.reported_span(), &format!("site {}: {warning}", graph.sites[site].name));
            }
            if file.has_output {
                self.output_sites.insert(site);
            }
        }
        let part = |(site, ids): (SiteId, Vec<ValueId>)| {
            let layers = ids.iter().map(|&id| opened.remove(&(site, id))).collect::<Option<Vec<_>>>();
            let part = layers.and_then(|layers| Part::new(site, layers));
            part.ok_or_else(|| graph.sites[site].attribute(malformed_reply(Error::invalid("a file was not opened"))))
        };
        asked.into_iter().map(part).collect()
    }

    /// Tells the analyst how many rows each site holds of `what`, and records how it holds them.
    fn report(&mut self, graph: &Graph, dispatcher: &mut Dispatcher, what: &str, parts: &[Part]) {
        let mut shares = Vec::new();
        for part in parts {
            let site = &graph.sites[part.site].name;
            shares.push(format!("{site} ({} rows)", part.file.shape.rows));
            if let Some(ratio) = part.file.compression {
                dispatcher.stats.record_compression(what, site, ratio);
            }
        }
        self.log.line(format_args!("{}: {}", what.escape_debug(), shares.join(", ")));
        self.compression.explain(graph.span, &graph.sites, parts, self.log);
    }
}
