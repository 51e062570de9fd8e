//! Encodes a frame where it lies. Each column becomes a few row-wise ops, which a site fuses into one pass.

use fedra_common::data::frame::{Cell, ColumnType, spelling};
use fedra_common::memory::Reservation;
use fedra_common::op::{Axis, Binary, Unary};
use fedra_common::{Error, Result, bail, ensure};
use fedra_planner::graph::{Graph, Names, Tensor};

use super::meta::Meta;
use super::spec::{Coding, ColumnSpec, Missing};
use super::{runs, stored_like};
use crate::exec::frame::{Frame, search_table, with_scalar};
use crate::script::{Context, filter};
use crate::script_error::ScriptResult;

/// The most dummy columns that get names. More than these stand for words or buckets, which no one reads by name.
const MAX_NAMED_DUMMIES: usize = 1 << 16;

pub fn apply(cx: &mut Context, frame: &Frame, specs: &[ColumnSpec], meta: &Meta) -> ScriptResult<Tensor> {
    let graph = &mut cx.graph;
    let (mut pieces, mut gaps) = (Vec::new(), Vec::new());
    for (cols, spec) in runs(specs) {
        let (part, col) = (frame.slice(graph, Axis::Cols, cols.clone())?, cols.start);
        let column = Encoder { graph, part: &part, col, spec, meta };
        let names = column.names()?;
        let (encoded, is_missing) = column.encode()?;
        if spec.missing == Missing::Omit {
            gaps.push(is_missing);
        }
        pieces.push(stored_like(graph, &frame.layers[0], encoded)?.with_names(names));
    }
    let encoded = graph.bind(Axis::Cols, &pieces)?;
    if gaps.is_empty() {
        return Ok(encoded);
    }
    gaps.push(graph.scalar(0.0)?);
    let has_gap = graph.zip(Binary::Or, gaps)?;
    let is_complete = graph.map(Unary::Not, &has_gap)?;
    filter::of_matrix(cx, &encoded, Axis::Rows, &is_complete)
}

struct Encoder<'a> {
    graph: &'a mut Graph,
    part: &'a Frame,
    col: usize,
    spec: &'a ColumnSpec,
    meta: &'a Meta,
}

impl Encoder<'_> {
    /// The names of the encoded columns. A dummy column is named after its category, bin or bucket, as in `ward_A`.
    fn names(&self) -> Result<Option<Names>> {
        let names = self.part.columns.names()?;
        let Some(name) = names.as_ref().and_then(|names| names.get(0)).filter(|_| self.spec.dummies) else {
            return Ok(names);
        };
        let categories = if self.spec.coding == Coding::Recode { self.meta.categories(self.col)? } else { Vec::new() };
        let count = match self.spec.coding {
            Coding::Bin { count, .. } | Coding::Hash { buckets: count } => count,
            Coding::Recode | Coding::Number => highest_code(&categories),
        };
        if count > MAX_NAMED_DUMMIES {
            return Ok(None);
        }
        let _reservation = Reservation::of::<u8>(count * (name.len() + size_of::<String>()))?;
        let mut names: Vec<String> = (1..=count).map(|code| format!("{name}_{code}")).collect();
        for (category, code) in categories {
            names[code as usize - 1] = format!("{name}_{category}");
        }
        Names::new(names.iter()).map(Some)
    }

    /// The encoded cells, and which were missing.
    fn encode(mut self) -> Result<(Tensor, Tensor)> {
        let (fill, kind) = (self.fill()?, self.part.columns[0].kind);
        let (cells, is_missing) = if self.spec.takes_numbers() {
            let x = self.part.to_matrix(self.graph, self.col)?;
            (Frame::of_numbers(self.graph, x.clone(), ColumnType::Fp64)?, self.graph.map(Unary::IsNan, &x)?)
        } else {
            (self.part.clone(), self.part.is_missing(self.graph)?)
        };
        let (codes, count) = match self.spec.coding {
            Coding::Number => (self.imputed(cells, &is_missing, fill)?.layers[0].clone(), 0),
            Coding::Bin { count, .. } => {
                let edges = self.meta.edges(self.col, count)?;
                let fill = fill.map(|fill| Cell::of_number(fill.number.clamp(edges[0], edges[count])));
                let [mut x, ..] = self.imputed(cells, &is_missing, fill)?.layers;
                // Outside the bins R has no category, and SystemDS takes the nearest.
                if !x.keeps_missing() {
                    x = with_scalar(self.graph, &x, Binary::Max, edges[0])?;
                    x = with_scalar(self.graph, &x, Binary::Min, edges[count])?;
                }
                let bins = edges[1..].iter().zip(1..).map(|(&highest, bin)| (highest, f64::from(bin)));
                let below = [(edges[0].next_down(), f64::NAN)];
                (
                    self.graph.search(&x, search_table(&below.into_iter().chain(bins).collect::<Vec<_>>())?, false)?,
                    count,
                )
            }
            Coding::Hash { buckets } => {
                let cells = self.imputed(cells, &is_missing, fill)?;
                (self.hashed(&cells, buckets)?, buckets)
            }
            Coding::Recode => {
                let (cells, categories) = (self.imputed(cells, &is_missing, fill)?, self.meta.categories(self.col)?);
                (self.recoded(&cells, kind, &categories)?, highest_code(&categories))
            }
        };
        if !self.spec.dummies {
            return Ok((codes, is_missing));
        }
        // A row of zeros would pass for the reference level.
        let dummies = self.graph.one_hot(codes.clone(), None, count)?;
        Ok((self.graph.missing_where(&codes, dummies)?, is_missing))
    }

    fn fill(&self) -> Result<Option<Cell>> {
        let value = match &self.spec.missing {
            Missing::Stays | Missing::Omit => return Ok(None),
            Missing::Constant(value) => value,
            Missing::Mean | Missing::Mode => self.meta.fill(self.col)?,
        };
        let cell = Cell::of_category(value, self.part.columns[0].kind);
        let fits = !self.spec.takes_numbers() || !cell.number.is_nan();
        ensure!(fits, "cannot impute {value:?} in column {}, which is taken as numbers", self.col + 1);
        Ok(Some(cell))
    }

    fn imputed(&mut self, cells: Frame, is_missing: &Tensor, fill: Option<Cell>) -> Result<Frame> {
        let Some(fill) = fill else { return Ok(cells) };
        let mut filled = cells.map(|at, layer| {
            let fill = self.graph.scalar(fill.layers()[at])?;
            self.graph.select(is_missing.clone(), fill, layer.clone())
        })?;
        if fill.is_word() {
            filled.columns = filled.columns.retyped(|_, _| Ok(ColumnType::String))?;
        }
        Ok(filled)
    }

    fn hashed(&mut self, cells: &Frame, buckets: usize) -> Result<Tensor> {
        let ([numbers, codes, _], is_word) = (cells.layers.clone(), cells.is_word(self.graph)?);
        let key = self.graph.select(is_word, codes, numbers)?;
        let hash = self.graph.map(Unary::Hash, &key)?;
        let bucket = with_scalar(self.graph, &hash, Binary::Remainder, buckets as f64)?;
        with_scalar(self.graph, &bucket, Binary::Add, 1.0)
    }

    /// Each cell's category. A word is found by its code and must also have the category's check, so it is never taken
    /// for another.
    fn recoded(&mut self, cells: &Frame, kind: ColumnType, categories: &[(&str, f64)]) -> Result<Tensor> {
        let [numbers, codes, checks] = cells.canonical(self.graph)?;
        let mut named: Vec<_> =
            categories.iter().map(|&(name, code)| (Cell::of_category(name, kind), name, code)).collect();

        // A site that writes decimal commas may hold a word that spells a number here. The plain spelling goes first.
        let mut by_number: Vec<_> = named.iter().filter(|(cell, ..)| !cell.is_word()).collect();
        by_number.sort_by(|a, b| {
            let is_odd = |(cell, name, _): &(Cell, &str, f64)| spelling(cell.number) != *name;
            a.0.number.total_cmp(&b.0.number).then_with(|| is_odd(a).cmp(&is_odd(b)))
        });
        let by_number: Vec<_> = by_number.iter().map(|(cell, _, code)| (cell.number, *code)).collect();
        let of_numbers = self.graph.search(&numbers, search_table(&by_number)?, true)?;

        named.sort_unstable_by(|a, b| a.0.code.total_cmp(&b.0.code));
        match named.windows(2).find(|pair| pair[0].0.code == pair[1].0.code) {
            Some([(_, a, _), (_, b, _)]) if a == b => bail!("column {} of `meta` lists {a:?} twice", self.col + 1),
            Some([(_, a, _), (_, b, _)]) => {
                let message = format!("{a:?} and {b:?} have the same hash, so they cannot be told apart");
                return Err(Error::invalid(message).with_help("change the spelling of one of them"));
            }
            _ if !cells.has_texts() => return Ok(of_numbers),
            _ => {}
        }
        let mut by_code = |value: fn(&(Cell, &str, f64)) -> f64| {
            let pairs: Vec<_> = named.iter().map(|entry| (entry.0.code, value(entry))).collect();
            self.graph.search(&codes, search_table(&pairs)?, true)
        };
        let (of_words, expected) = (by_code(|entry| entry.2)?, by_code(|entry| entry.0.check.abs())?);
        let is_found = self.graph.zip(Binary::Equal, vec![checks, expected])?;
        self.graph.select(is_found, of_words, of_numbers)
    }
}

pub fn highest_code(categories: &[(&str, f64)]) -> usize {
    categories.iter().map(|&(_, code)| code as usize).max().unwrap_or(0)
}
