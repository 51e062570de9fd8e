//! The strings behind the codes in a job's frames. The coordinator asks the sites for one only when it must show, write
//! or sort it.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::data::frame::{self, Cell, ColumnType, Dictionary, TextList};
use fedra_common::memory::Buffer;
use fedra_common::protocol::udf::Request;
use fedra_common::{Dense, Error, ErrorKind, Matrix, Result, Shape};
use fedra_planner::graph::Graph;
use fedra_planner::{HERE, SiteId};

use super::Executor;
use super::dispatcher::Dispatcher;
use super::frame::{Columns, FetchedFrame, Frame, layers};
use super::stats::RoundKind;
use crate::script_error::ScriptResult;
use crate::sites::malformed_reply;

#[derive(Default)]
pub struct StringDictionary {
    known: Dictionary,
}

impl StringDictionary {
    /// The strings that the coordinator knows so far.
    pub fn known(&self) -> &Dictionary {
        &self.known
    }

    /// Encodes a string as a cell of a `STRING` column, and remembers it so that the cell can be shown.
    pub fn encode(&mut self, text: &str) -> Result<Cell> {
        self.encode_in(text, ColumnType::String)
    }

    /// As [`encode`](Self::encode), for any type of column that holds text.
    pub fn encode_in(&mut self, text: &str, kind: ColumnType) -> Result<Cell> {
        self.known.insert(text)?;
        Ok(Cell::of_text_in(text, kind))
    }

    /// Takes in the strings of a frame that the coordinator has read, and puts its cells into the graph.
    pub fn import(&mut self, graph: &mut Graph, file: frame::Frame) -> Result<Frame> {
        for (_, text) in file.dictionary.iter() {
            self.known.insert(text)?;
        }
        let checks = file.checks()?;
        let layers = [file.numbers, file.texts, checks].map(|layer| graph.constant(layer));
        Ok(Frame { columns: Columns::new(file.columns)?, layers, holders: BTreeSet::new() })
    }

    /// Computes a frame now, and brings its cells and their strings to the coordinator.
    pub fn fetch(
        &mut self,
        graph: &mut Graph,
        executor: &mut Executor,
        frame: &Frame,
    ) -> ScriptResult<FetchedFrame<'_>> {
        let wanted = &frame.layers[..if frame.has_texts() { 3 } else { 1 }];
        let nodes = wanted.iter().map(|layer| Ok(graph.local(layer)?.0)).collect::<Result<_>>()?;
        let mut cells = executor.resolve(graph, nodes)?.into_iter();
        let cells = layers(|_| cells.next().map_or_else(|| Matrix::zeros(frame.shape()), Ok))?;

        if !frame.holders.is_empty() {
            // Each site is asked for its own cells first, so it sees another's codes only if cells have moved.
            let mut by_site = self.unknown_codes(&cells, frame.layers[1].cell_sites())?;
            by_site.retain(|site, _| frame.holders.contains(site));
            self.request(graph, &mut executor.dispatcher, by_site)?;
            if let Some(rest) = self.unknown_codes(&cells, |_, _| HERE)?.remove(&HERE) {
                self.decode(graph, &mut executor.dispatcher, rest.stored(), &frame.holders)?;
            }
            if !self.unknown_codes(&cells, |_, _| HERE)?.is_empty() {
                return Err(withheld(graph, &frame.holders).into());
            }
        }
        Ok(FetchedFrame { columns: frame.columns.distinct()?, layers: cells, dictionary: &self.known })
    }

    /// Learns the strings of these codes. Every holder is asked, so that two strings with one code are found out. The
    /// members of a cohort have sent theirs already, with the codes.
    pub fn decode(
        &mut self,
        graph: &mut Graph,
        dispatcher: &mut Dispatcher,
        codes: &[f64],
        holders: &BTreeSet<SiteId>,
    ) -> Result<()> {
        for (site, texts) in std::mem::take(&mut dispatcher.offered_texts) {
            self.learn(graph, site, &texts)?;
        }
        let were_offered = holders.iter().all(|&site| graph.is_member(site));
        if codes.iter().any(|&code| !were_offered || self.known.get(code).is_none()) {
            let asked = sorted_distinct(Buffer::copied(codes)?)?;
            self.request(graph, dispatcher, holders.iter().map(|&site| (site, asked.clone())).collect())?;
        }
        if codes.iter().all(|&code| self.known.get(code).is_some()) { Ok(()) } else { Err(withheld(graph, holders)) }
    }

    /// The codes of the cells whose own string is not known, by the site that `site_of` gives for each cell.
    fn unknown_codes(
        &self,
        [numbers, codes, checks]: &[Matrix; 3],
        site_of: impl Fn(usize, usize) -> SiteId,
    ) -> Result<BTreeMap<SiteId, Matrix>> {
        let mut unknown = BTreeMap::<SiteId, Buffer<f64>>::new();
        for row in 0..codes.shape().rows {
            codes.try_for_non_zeros(row, |col, code| {
                let cell = Cell { number: numbers.get(row, col), code, check: checks.get(row, col) };
                let is_known = self.known.get(code).is_some_and(|text| cell.has_text(text));
                if is_known { Ok(()) } else { unknown.entry(site_of(row, col)).or_default().push(code) }
            })?;
        }
        unknown.into_iter().map(|(site, codes)| Ok((site, sorted_distinct(codes)?))).collect()
    }

    /// Asks each site for the strings of its codes, in one round, and keeps those that come back.
    fn request(
        &mut self,
        graph: &mut Graph,
        dispatcher: &mut Dispatcher,
        codes: BTreeMap<SiteId, Matrix>,
    ) -> Result<()> {
        let (id, sites) = (graph.reserve()(0), codes.keys().copied().collect::<Vec<_>>());
        let request = |codes| Request { operands: vec![(id, codes)], decode_strings: Some(id), ..Request::default() };
        let requests = codes.into_iter().map(|(site, codes)| (site, request(codes))).collect();
        let replies = dispatcher.control_round(graph, requests, RoundKind::Work);
        for site in sites {
            graph.free_at_site(site, id);
        }
        replies?.into_iter().try_for_each(|(site, reply)| self.learn(graph, site, &reply.texts))
    }

    fn learn(&mut self, graph: &Graph, site: SiteId, texts: &TextList) -> Result<()> {
        for text in texts.iter() {
            self.known.insert(text.map_err(|error| graph.sites[site].attribute(malformed_reply(error)))?)?;
        }
        Ok(())
    }
}

/// The refusal for a string that no site gave. A reply does not say whether a string is withheld or absent, so any of
/// the holders may be the one that refuses.
fn withheld(graph: &mut Graph, holders: &BTreeSet<SiteId>) -> Error {
    let message = "the sites will not tell one of these texts";
    graph.foreseen_refusals.extend(holders.iter().map(|&site| (site, message.into())));
    Error::new(ErrorKind::Refused, message)
        .with_help("a site that releases only aggregates tells a text only if `min_rows` rows of one file hold it")
}

/// The distinct codes, as a rising column.
fn sorted_distinct(mut codes: Buffer<f64>) -> Result<Matrix> {
    codes.sort_unstable_by(f64::total_cmp);
    let mut distinct = Buffer::new();
    for same in codes.chunk_by(|a, b| a == b) {
        distinct.push(same[0])?;
    }
    Ok(Dense::new(Shape::new(distinct.len(), 1), distinct).into())
}
