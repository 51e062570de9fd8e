//! `summarise`: a row for each group of a site's rows.

use std::collections::HashSet;

use fedra_common::data::frame::ColumnType;
use fedra_common::op::{Axis, KeyKind, Keys, Summary, Unary};
use fedra_common::text::folded;
use fedra_common::{Error, Result, bail};
use fedra_planner::graph::{Graph, Grouping, Tensor};

use super::statistic::{Function, Statistic};
use super::{column, key_matrix, key_positions, with_rows};
use crate::exec::frame::Frame;
use crate::script::builtins::Invocation;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// A key is taken for a category, which several sites share, if no site has more groups than this and the groups are on
/// average as large.
const FEW_GROUPS: usize = 20;

pub fn summarise(call: &mut Invocation) -> ScriptResult<Value> {
    let (table, by): (Frame, Vec<String>) = (call.table("data")?, call.get("by")?);
    let (keys, skips_missing) = (key_positions(&table, &by)?, call.skips_missing()?);
    let (mut names, mut texts) = (Vec::from_iter(keys.iter().map(|&col| table.columns[col].name.clone())), Vec::new());
    for (name, statistic) in call.rest() {
        let Some(name) = name else { bail!("each statistic of `summarise` needs a name, as in `visits=\"count()\"`") };
        texts.push(call.convert::<String>(&name, statistic)?);
        names.push(name.to_string());
    }
    let mut seen = HashSet::new();
    if let Some(repeated) = names.iter().find(|name| !seen.insert(folded(name))) {
        bail!("the summary would have two columns named {repeated:?}");
    }
    let statistics = texts.iter().map(|text| Statistic::parse(text)).collect::<Result<Vec<_>>>()?;

    let kind = |&col: &usize| if table.columns[col].kind.holds_text() { KeyKind::Cell } else { KeyKind::Number };
    let kinds: Keys = keys.iter().map(kind).collect();
    let key_cells = key_matrix(&mut call.cx.graph, &table, &keys, &kinds)?;
    let grouping = call.cx.graph.group(kinds, &key_cells)?;
    let counts = call.cx.resolve(grouping.counts.clone())?;
    let groups = Vec::from_iter(counts.iter().map(|count| count.get(0, 0) as usize));
    let warn = |message| call.cx.log.warn_once(call.cx.graph.reported_span(), message);
    if counts.iter().any(|count| count.get(0, 1) != 0.0) {
        warn("`summarise` leaves out the rows whose key is missing");
    }
    // A cohort gives one count for all its sites.
    let sites = grouping.sites();
    let are_few = groups.iter().all(|&count| count <= FEW_GROUPS * (sites + 1 - groups.len()));
    if sites > 1 && are_few && table.shape().rows > FEW_GROUPS * groups.iter().sum::<usize>() {
        warn(
            "`summarise` groups each site's rows on their own, so a key that several sites have gives several rows; \
             `table` and `aggregate` pool the sites",
        );
    }

    let mut summariser = Summariser { graph: &mut call.cx.graph, table: &table, keys: &keys, grouping, groups };
    let mut parts = keys.iter().map(|&col| summariser.pick(col, false, None, false)).collect::<Result<Vec<_>>>()?;
    for (statistic, text) in statistics.iter().zip(&texts) {
        let part = summariser.statistic(statistic, statistic.skips_missing.unwrap_or(skips_missing));
        parts.push(part.map_err(|error| error.within(format_args!("{text:?}")))?);
    }
    Ok(Frame::bind(&mut call.cx.graph, Axis::Cols, &parts)?.named(names)?.into())
}

/// Makes the columns of one summary.
struct Summariser<'a> {
    graph: &'a mut Graph,
    table: &'a Frame,
    keys: &'a [usize],
    grouping: Grouping,
    /// The number of groups at each site, or in a whole cohort.
    groups: Vec<usize>,
}

impl Summariser<'_> {
    fn statistic(&mut self, statistic: &Statistic, skips_nan: bool) -> Result<Frame> {
        use ColumnType::{Boolean, Date, Duration, Fp64, Int32, Int64};
        let Some(col) = statistic.column.map(|name| self.position(name)).transpose()? else { return self.count(None) };
        let (summary, kind) = match (statistic.function, self.table.columns[col].kind) {
            (Function::Count, _) => return self.count(Some(col)),
            (function @ (Function::First | Function::Last), _) => {
                let order = statistic.order.map(|name| self.position(name)).transpose()?;
                return self.pick(col, function == Function::Last, order, skips_nan);
            }
            (Function::Sum, Date) => bail!("dates have no sum"),
            (Function::Sum, Boolean | Int32) => (Summary::Sum { skips_nan }, Int64),
            (Function::Sum, Duration) => (Summary::Sum { skips_nan }, Duration),
            (Function::Sum, _) => (Summary::Sum { skips_nan }, Fp64),
            (Function::Mean, kind @ (Date | Duration)) => (Summary::Mean { skips_nan }, kind),
            (Function::Mean, _) => (Summary::Mean { skips_nan }, Fp64),
            (Function::Min, kind) => (Summary::Min { skips_nan }, if kind.holds_text() { Fp64 } else { kind }),
            (Function::Max, kind) => (Summary::Max { skips_nan }, if kind.holds_text() { Fp64 } else { kind }),
        };
        let values = self.numbers(col)?;
        self.reduce(summary, values, kind)
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.table.columns.position(name).map_err(|error| match name.contains(|it| "<>=*/+&|!".contains(it)) {
            true => Error {
                help: Some("make it a column first, as in `L[, \"high\"] = L[, \"value\"] > 5`".into()),
                ..error
            },
            false => error,
        })
    }

    fn numbers(&mut self, col: usize) -> Result<Tensor> {
        column(self.graph, self.table, col)?.to_matrix(self.graph, col)
    }

    fn reduce(&mut self, summary: Summary, values: Tensor, kind: ColumnType) -> Result<Frame> {
        let cells = self.graph.summarise(&self.grouping, &self.groups, summary, &[values])?;
        Frame::of_numbers(self.graph, cells.keeping_missing(true), kind)
    }

    /// The number of rows, or of those with a value in a column. A key is never missing within a group.
    fn count(&mut self, col: Option<usize>) -> Result<Frame> {
        let ones = match col.filter(|col| !self.keys.contains(col)) {
            Some(col) => {
                let is_missing = column(self.graph, self.table, col)?.is_missing(self.graph)?;
                self.graph.map(Unary::Not, &is_missing)?
            }
            None => self.graph.filled(1.0, Axis::Cols.resize(self.table.shape(), 1))?,
        };
        self.reduce(Summary::Sum { skips_nan: false }, ones, ColumnType::Int64)
    }

    /// A column's cell in each group's first or `last` row: by the column `order`, or else by position.
    fn pick(&mut self, col: usize, last: bool, order: Option<usize>, skips_missing: bool) -> Result<Frame> {
        let cells = column(self.graph, self.table, col)?;
        let mut order = match order {
            Some(order) => self.numbers(order)?,
            None => self.graph.scalar(0.0)?,
        };
        if skips_missing {
            let (is_missing, passed_over) = (cells.is_missing(self.graph)?, self.graph.scalar(f64::NAN)?);
            order = self.graph.select(is_missing, passed_over, order)?;
        }
        with_rows(self.graph, &cells, |graph, layer, gap| {
            graph.summarise(&self.grouping, &self.groups, Summary::Pick { last, gap }, &[layer.clone(), order.clone()])
        })
    }
}
