//! The texts behind a job's codes. The coordinator learns one only when it must show, write or sort it.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::data::frame::{self, Cell, Column, ColumnType};
use fedra_common::memory::Buffer;
use fedra_common::protocol::udf::Request;
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};
use fedra_planner::{HERE, SiteId};

use super::Engine;
use crate::script::frame::{Columns, Fetched, Frame, columns, layers};
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;
use crate::sites::breach;

impl Engine<'_> {
    /// A text as a cell, which can later be shown.
    pub fn text_cell(&mut self, text: &str) -> Result<Cell> {
        self.dictionary.insert(text).map(|_| Cell::of_text(text))
    }

    /// A scalar that is at hand as a column of this type holds it, if it can. NaN and "" are missing.
    pub fn typed_cell(&mut self, scalar: &Value, kind: ColumnType) -> Result<Option<Cell>> {
        let text = scalar.printed().ok_or_else(|| scalar.is_not("a scalar"))?;
        if text.is_empty() || scalar.as_cell().is_some_and(f64::is_nan) {
            return Ok(Some(Cell::MISSING));
        }
        if kind == ColumnType::String {
            return self.text_cell(&text).map(Some);
        }
        let number = scalar.as_cell().or_else(|| kind.parse(&text));
        Ok(number.and_then(|number| kind.fit(number + 0.0)).map(Cell::of_number))
    }

    /// A row that has the scalar in each column: in that column's type if it fits, and else in its own.
    pub fn scalar_row(&mut self, scalar: Value, columns: &[Column]) -> ScriptResult<Frame> {
        let scalar = self.at_hand(scalar)?;
        let (mut columns, mut cells) = (columns.to_vec(), Vec::new());
        for column in &mut columns {
            if self.typed_cell(&scalar, column.kind)?.is_none() {
                column.kind = if scalar.is_string() { ColumnType::String } else { ColumnType::Fp64 };
            }
            cells.push(self.typed_cell(&scalar, column.kind)?.expect("any scalar fits its own type"));
        }
        Ok(Frame::of_cells(&mut self.graph, Columns::new(columns)?, 1, &cells)?)
    }

    /// A matrix or a scalar as a frame.
    pub fn frame_of(&mut self, value: Value) -> ScriptResult<Frame> {
        let kind = match (&value, value.numeric()) {
            (Value::Frame(frame), _) => return Ok(Frame::clone(frame)),
            (Value::Matrix(x), _) => return Ok(Frame::of_numbers(&mut self.graph, x.clone(), ColumnType::Fp64)?),
            (_, Some(Numeric::Integer)) => ColumnType::Int64,
            (_, Some(Numeric::Double)) => ColumnType::Fp64,
            (_, Some(Numeric::Boolean)) => ColumnType::Boolean,
            (_, None) => ColumnType::String,
        };
        self.scalar_row(value, &columns::unnamed(1, |_| kind)?)
    }

    /// A frame that the coordinator has read.
    pub fn adopt(&mut self, file: frame::Frame) -> Result<Frame> {
        file.dictionary.iter().try_for_each(|(_, text)| self.dictionary.insert(text).map(drop))?;
        let checks = file.checks()?;
        let layers = [file.numbers, file.texts, checks].map(|layer| self.graph.constant(layer));
        Ok(Frame { columns: Columns::new(file.columns)?, layers, holders: BTreeSet::new() })
    }

    /// A frame's cells and texts, now.
    pub fn fetch(&mut self, frame: &Frame) -> ScriptResult<Fetched<'_>> {
        let wanted = &frame.layers[..if frame.has_texts() { 3 } else { 1 }];
        let nodes = wanted.iter().map(|layer| Ok(self.graph.local(layer)?.0)).collect::<Result<_>>()?;
        let mut cells = self.resolve(nodes)?.into_iter();
        let cells = layers(|_| cells.next().map_or_else(|| Matrix::zeros(frame.shape()), Ok))?;

        if !frame.holders.is_empty() {
            // A site is shown another's codes only if cells have moved between them.
            let mut asked = self.unknown_codes(&cells, frame.layers[1].homes())?;
            asked.retain(|site, _| frame.holders.contains(site));
            self.ask(asked)?;
            if let Some(rest) = self.unknown_codes(&cells, |_, _| HERE)?.remove(&HERE) {
                self.learn(rest.stored(), &frame.holders)?;
            }
            if !self.unknown_codes(&cells, |_, _| HERE)?.is_empty() {
                return Err(self.untold(&frame.holders).into());
            }
        }
        Ok(Fetched { columns: frame.columns.distinct()?, layers: cells, dictionary: &self.dictionary })
    }

    /// By site, the codes of the cells whose own text is not in the dictionary.
    fn unknown_codes(
        &self,
        [numbers, codes, checks]: &[Matrix; 3],
        home: impl Fn(usize, usize) -> SiteId,
    ) -> Result<BTreeMap<SiteId, Matrix>> {
        let mut unknown = BTreeMap::<SiteId, Buffer<f64>>::new();
        for row in 0..codes.shape().rows {
            codes.try_for_non_zeros(row, |col, code| {
                let cell = Cell { number: numbers.get(row, col), code, check: checks.get(row, col) };
                let is_known = self.dictionary.get(code).is_some_and(|text| cell.has_text(text));
                if is_known { Ok(()) } else { unknown.entry(home(row, col)).or_default().push(code) }
            })?;
        }
        unknown.into_iter().map(|(site, codes)| Ok((site, each_once(codes)?))).collect()
    }

    /// Learns the texts of these codes. Every holder is asked, so that two texts with one code are found out.
    pub fn learn(&mut self, codes: &[f64], holders: &BTreeSet<SiteId>) -> Result<()> {
        if !codes.is_empty() {
            let asked = each_once(Buffer::copied(codes)?)?;
            self.ask(holders.iter().map(|&site| (site, asked.clone())).collect())?;
        }
        if codes.iter().all(|&code| self.dictionary.get(code).is_some()) { Ok(()) } else { Err(self.untold(holders)) }
    }

    /// A site leaves out a locked text and one that it lacks alike, so any of the holders may be the one that refuses.
    fn untold(&mut self, holders: &BTreeSet<SiteId>) -> Error {
        let message = "the sites will not tell one of these texts";
        self.graph.foreseen_refusals.extend(holders.iter().map(|&site| (site, message.into())));
        Error::new(ErrorKind::Refused, message)
            .with_help("a site that releases only aggregates tells a text only if `min_rows` rows of one file hold it")
    }

    /// One round.
    fn ask(&mut self, codes: BTreeMap<SiteId, Matrix>) -> Result<()> {
        let (id, sites) = (self.graph.reserve()(0), codes.keys().copied().collect::<Vec<_>>());
        let request = |codes| Request { operands: vec![(id, codes)], tell: Some(id), ..Request::default() };
        let replies = self.errand(codes.into_iter().map(|(site, codes)| (site, request(codes))).collect(), false);
        self.graph.unneeded.borrow_mut().extend(sites.into_iter().map(|site| (site, id)));
        for (site, reply) in replies? {
            for text in reply.texts.iter() {
                self.dictionary.insert(text.map_err(|error| self.graph.sites[site].attribute(breach(error)))?)?;
            }
        }
        Ok(())
    }
}

fn each_once(mut codes: Buffer<f64>) -> Result<Matrix> {
    codes.sort_unstable_by(f64::total_cmp);
    let mut once = Buffer::new();
    codes.chunk_by(|a, b| a == b).try_for_each(|same| once.push(same[0]))?;
    Ok(fedra_common::Dense::new(Shape::new(once.len(), 1), once).into())
}
