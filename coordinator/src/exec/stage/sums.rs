//! The reducing ops of a stage whose rows lie in a cohort. Its members keep their partial results, and send shares of
//! one total after another until the result is known.

use std::collections::{BTreeMap, HashMap};

use fedra_common::data::Datum;
use fedra_common::data::frame::Dictionary;
use fedra_common::exec::Partial;
use fedra_common::exec::total::{self, Progress, Round};
use fedra_common::kernel::quantile;
use fedra_common::op::{Aggregate, MergeKind, Op, Over, QuantileQuery, Summand};
use fedra_common::policy::suppress::{self, Withholding};
use fedra_common::protocol::sums::{Encoding, Gate, Share, Sum};
use fedra_common::protocol::udf::{Request, ValueId};
use fedra_common::{Error, ErrorKind, Result, Shape};
use fedra_masking::{Outcome, PooledCount};
use fedra_planner::graph::Graph;
use fedra_planner::{PendingOp, SiteId};

use crate::sites::WHOLE_COHORT;

/// A total of no more numbers than this is asked for in the form that always works, since a second try would cost more
/// than the bytes.
const FEW_NUMBERS: usize = 32;

/// The most categories that are counted at once, so that they fit in a request.
const MAX_CATEGORIES: usize = 1 << 19;

/// The most texts that are counted as categories only because the job has met them.
const MAX_GUESSED_TEXTS: usize = 256;

/// What a job has learnt that spares its sums a second try, or a refusal.
#[derive(Default)]
pub struct SumHistory {
    /// Whether some site has had a small cell.
    needs_gates: bool,
    /// The encodings that totals have needed, by their op's name and their shape.
    encodings: HashMap<(String, Shape), Encoding>,
    /// The codes of texts that may be categories.
    known_texts: Vec<f64>,
}

impl SumHistory {
    /// Notes the script's own texts and those that the sites have told, so that the next categories need not be common
    /// at any one site if they are among these.
    pub fn expect_categories(&mut self, known: &Dictionary) {
        self.known_texts = known.iter().map(|(code, _)| code).take(MAX_GUESSED_TEXTS + 1).collect();
        if self.known_texts.len() > MAX_GUESSED_TEXTS {
            self.known_texts.clear();
        }
    }
}

/// One op's total, on its way.
pub struct SecureSum {
    op: Op,
    result: Shape,
    /// The shape of the cells that may be withheld, and how, if any may.
    cells: Option<(Shape, Withholding)>,
    /// Whether it is the number of rows that another op gives.
    counts_rows: bool,
    /// The partial results that each member keeps.
    pub ids: BTreeMap<SiteId, Vec<ValueId>>,
    /// Those of the ranges outside the cohort, which come unmasked.
    pub plain: Vec<Partial>,
    /// What the members are asked next, without their ids.
    sum: Sum,
}

impl SecureSum {
    /// Fails if the op is no total, or if the `members` do not all have the same part in it.
    pub fn new(graph: &Graph, pending: &PendingOp, members: &[SiteId], history: &SumHistory) -> Result<Self> {
        let (op, result, first) = (pending.tasks[0].op.clone(), pending.node.shape, &graph.sites[members[0]]);
        total::check(&op).map_err(|refusal| first.attribute(refusal))?;
        let mut ids = BTreeMap::from_iter(members.iter().map(|&site| (site, Vec::new())));
        for (range, task) in pending.tasks.iter().enumerate() {
            ids.entry(task.site).and_modify(|own| own.push(pending.node.value_id(range)));
        }
        if ids.values().any(|own| own.len() != ids[&members[0]].len()) {
            let reason = format!("it sums only together with its whole `cohort`, and some have no rows for `{op}`");
            return Err(first.attribute(Error::new(ErrorKind::Refused, reason).with_help(WHOLE_COHORT)));
        }

        let kind = op.merge_kind().expect("it is a reducing op");
        let hint = match (kind, pending.inputs.get(2).and_then(|searches| graph.cells(searches, 0))) {
            (MergeKind::Quantiles(QuantileQuery::Count), Some(searches)) => vec![quantile::counted_bins(&searches)?],
            _ => Vec::new(),
        };
        let has_few = Round { op: &op, result, hint: &hint }.terms(&[])?.count.max(result.cols) <= FEW_NUMBERS;
        let cells = withholdable_cells(pending);
        // Small cells are common in counts, and their tallies are few beside the flags of an extreme or of a search.
        let is_count = matches!(
            kind,
            MergeKind::MatrixSum(Summand::Table | Summand::Histogram) | MergeKind::Quantiles(_) | MergeKind::Distinct
        );
        let gate = match cells {
            Some((cells, way)) if way.fits(cells) => Gate::ByCell,
            _ if has_few || is_count || history.needs_gates => Gate::Pooled,
            _ => Gate::None,
        };
        let encoding = match kind {
            MergeKind::Quantiles(QuantileQuery::Count) | MergeKind::MatrixSum(Summand::Histogram) => Encoding::Whole,
            MergeKind::Distinct => Encoding::Narrow,
            _ if has_few => Encoding::Wide,
            _ => Encoding::Narrow,
        };
        let encoding =
            history.encodings.get(&(op.to_string(), result)).map_or(encoding, |&needed| needed.max(encoding));
        let sum = Sum { number: 0, ids: Vec::new(), hint, encoding, min_rows: pending.node.pooled_min_rows, gate };
        Ok(Self { op, result, cells, counts_rows: graph.is_bookkeeping(&pending.node), ids, plain: Vec::new(), sum })
    }

    /// Whether the members first name the categories that are to be counted.
    pub fn needs_offers(&self) -> bool {
        self.op == Op::Distinct
    }

    /// Sets the categories to count: those that the members have offered, those of the other ranges, and some guesses.
    pub fn count_categories(&mut self, offers: &[Partial], history: &SumHistory) -> Result<()> {
        let mut values = Vec::from_iter((-1..=i8::MAX).map(f64::from).chain(history.known_texts.iter().copied()));
        if let Datum::Distinct(named) = total::of(&self.op, self.result, &[offers, &self.plain].concat())? {
            if named.values().len() > MAX_CATEGORIES {
                let message = format!("a cohort counts at most {MAX_CATEGORIES} categories at once");
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            values.extend(named.values());
        }
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        self.sum.hint = values.into_iter().map(f64::to_bits).collect();
        Ok(())
    }

    /// Asks each member for its share of the next total, and returns the id that the shares will have.
    pub fn ask(&mut self, graph: &mut Graph, requests: &mut BTreeMap<SiteId, Request>) -> ValueId {
        self.sum.number = graph.reserve()(0);
        for (&site, ids) in &self.ids {
            requests.entry(site).or_default().masking.sums.push(Sum { ids: ids.clone(), ..self.sum.clone() });
        }
        self.sum.number
    }

    /// Takes in the members' shares. Returns the result, or None if they must be asked again.
    pub fn advance(&mut self, shares: &[Share], history: &mut SumHistory) -> Result<Option<Datum>> {
        let round = Round { op: &self.op, result: self.result, hint: &self.sum.hint };
        let (plain, cells) = (round.terms(&self.plain)?, self.cells.map_or(Shape::default(), |(cells, _)| cells));
        let outcome = match fedra_masking::open(&self.sum, &plain, cells.cells(), shares)? {
            Outcome::Total(masked) => Ok(round.finish(&plain.plus(masked))?),
            other => {
                drop(plain);
                Err(other)
            }
        };
        match (outcome, &self.sum.gate, self.sum.encoding.wider()) {
            (Ok(Progress::Done(result)), ..) => return Ok(Some(result)),
            (Ok(Progress::Again(hint)), ..) => self.sum.hint = hint,
            (Err(Outcome::SmallAtASite), Gate::None, _) => (self.sum.gate, history.needs_gates) = (Gate::Pooled, true),
            (Err(Outcome::SmallAtASite), ..) => {
                let message = "the cohort refuses: at some site, all the rows behind a cell count as no one (`min_rows`), \
                               as those with no `person` do";
                return Err(Error::new(ErrorKind::Refused, message)
                    .with_help("widen the selection, or ask the stewards to leave such rows out of their exports"));
            }
            (Err(Outcome::OutOfRange), _, Some(wider)) => {
                self.sum.encoding = wider;
                history.encodings.insert((self.op.to_string(), self.result), wider);
            }
            (Err(Outcome::OutOfRange), ..) => {
                let message = format!(
                    "`{}` needs a sum so far beyond the range of doubles that a cohort cannot mask it",
                    self.op
                );
                return Err(Error::invalid(message).with_help("change the units of the data"));
            }
            (Err(Outcome::Shut(counts)), Gate::ByCell, _) => self.sum.gate = self.gate_without_small(&counts, cells),
            (Err(_), ..) => return Err(self.too_few()),
        }
        Ok(None)
    }

    /// The gate that withholds the small cells and, unless they go alone, enough others that no total gives those away.
    fn gate_without_small(&self, counts: &[PooledCount], cells: Shape) -> Gate {
        if let Some((_, Withholding::Alone)) = self.cells {
            let small = (0..).zip(counts).filter(|(_, count)| matches!(count, PooledCount::Small));
            return Gate::WithoutColumns(small.map(|(cell, _)| cell).collect());
        }
        let count = |count: &PooledCount| match count {
            PooledCount::Zero => 0,
            PooledCount::Small => 1,
            PooledCount::Enough => self.sum.min_rows,
        };
        let pattern = suppress::pattern_unseen(&Vec::from_iter(counts.iter().map(count)), cells, self.sum.min_rows);
        Gate::Without((0..).zip(pattern).filter(|&(_, is_blank)| is_blank).map(|(cell, _)| cell).collect())
    }

    fn too_few(&self) -> Error {
        let min_rows = self.sum.min_rows;
        if let Some(Err(too_large)) = self.cells.map(|(cells, way)| suppress::check_size(way, cells, min_rows)) {
            return too_large.within("the cohort refuses");
        }
        let (rule, help) = if self.counts_rows {
            (
                format!("how many rows are left only if they are of no one or of at least {min_rows} people"),
                "widen the selection",
            )
        } else if self.needs_offers() {
            (
                format!("a category only if at least {min_rows} people hold it"),
                "merge rare values with `cut` or `replace`, or give `transformapply` your own list of categories",
            )
        } else {
            (
                format!("a total only if each of its cells has no one behind it, or at least {min_rows} people"),
                "widen the selection, merge rare categories, or drop rare columns, which `describe(X)` shows as \
                 withheld; `withheld(...)` around a table or group statistic gives small cells as NaN",
            )
        };
        let message =
            format!("the cohort refuses: it tells {rule} at all its sites together (`min_rows`), and this has too few");
        Error::new(ErrorKind::Refused, message).with_help(help)
    }
}

/// The shape in which the sites count the cells of an op's result, and how single ones are withheld, if they are.
fn withholdable_cells(pending: &PendingOp) -> Option<(Shape, Withholding)> {
    let (result, op) = (pending.node.shape, &pending.tasks[0].op);
    let way = pending.withholding?.of(op)?;
    let shape = match op.aggregate()? {
        Aggregate::Reduce(_, Over::All) => Shape::SCALAR,
        Aggregate::Reduce(..) => result.transposed(),
        Aggregate::Quantiles => Shape::new(result.rows, 1),
        Aggregate::Grouped(_) => Shape::new(pending.inputs[0].shape.cols, pending.inputs[1].shape.cols),
        _ => result,
    };
    Some((shape, way))
}
