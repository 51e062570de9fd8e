//! Learns categories, bin edges and the values to impute. The statistics of all columns are computed in one batch, and
//! then all their strings are decoded together.

use std::cmp::Ordering;

use fedra_common::data::DistinctValues;
use fedra_common::data::frame::{Cell, ColumnType, Dictionary, date, spelling};
use fedra_common::op::{Axis, Over, Reduction};
use fedra_common::text::double;
use fedra_common::{Dense, Matrix, Result, Shape, bail, ensure};
use fedra_planner::graph::{Graph, Handle};

use super::meta::{self, Meta};
use super::spec::{Coding, ColumnSpec, Missing};
use crate::exec::frame::{Frame, Levels};
use crate::script::Context;
use crate::script::builtins::quantiles::{Weighted, quantiles};
use crate::script_error::ScriptResult;

/// The statistics that one column's encoding needs, as nodes whose cells are read once they are resolved.
#[derive(Default)]
struct ColumnStats {
    numbers: Option<Handle>,
    /// The distinct codes of words.
    words: Option<Handle>,
    mean: Option<Handle>,
    /// The least and the greatest value, or the least and each quantile.
    bounds: Option<Handle>,
}

fn cells_of(graph: &Graph, node: &Option<Handle>) -> Option<Matrix> {
    node.as_ref().map(|node| graph.cells(node, 0).expect("the statistics are resolved"))
}

fn distinct_values(graph: &Graph, node: &Option<Handle>) -> Option<DistinctValues> {
    node.as_ref().map(|node| graph.distinct_values(node).expect("the statistics are resolved"))
}

pub fn learn(cx: &mut Context, frame: &Frame, specs: &[ColumnSpec]) -> ScriptResult<Meta> {
    let all_stats = specs.iter().enumerate().map(|(col, it)| ColumnStats::of(&mut cx.graph, frame, col, it));
    let all_stats = all_stats.collect::<Result<Vec<_>>>()?;
    let nodes = all_stats.iter().flat_map(|it| [&it.numbers, &it.words, &it.mean, &it.bounds]);
    cx.executor.dispatcher.sum_history.expect_categories(cx.strings.known());
    cx.materialise(&Vec::from_iter(nodes.flatten().cloned()))?;

    let words: Vec<DistinctValues> =
        all_stats.iter().filter_map(|stats| distinct_values(&cx.graph, &stats.words)).collect();
    let codes: Vec<f64> = words.iter().flat_map(DistinctValues::values).copied().collect();
    cx.strings.decode(&mut cx.graph, &mut cx.executor.dispatcher, &codes, &frame.holders)?;

    let lines = all_stats.iter().zip(specs).enumerate().map(|(col, (stats, spec))| {
        let column = &frame.columns[col];
        let lines = stats.lines(&cx.graph, spec, column.kind, frame.columns.levels(col), cx.strings.known());
        lines.map_err(|error| error.within(format_args!("column {:?}", column.name)))
    });
    Ok(Meta { columns: frame.columns.clone(), lines: lines.collect::<Result<_>>()? })
}

impl ColumnStats {
    fn of(graph: &mut Graph, frame: &Frame, col: usize, spec: &ColumnSpec) -> Result<Self> {
        let mut stats = Self::default();
        if *spec == ColumnSpec::default() {
            return Ok(stats);
        }
        let column = frame.slice(graph, Axis::Cols, col..col + 1)?;
        if !spec.takes_numbers() {
            let has_levels = column.columns.levels(0).is_some();
            if (spec.coding == Coding::Recode && !has_levels) || spec.missing == Missing::Mode {
                let [numbers, codes, _] = column.canonical(graph)?;
                stats.numbers = Some(graph.distinct(&numbers)?);
                stats.words = column.has_texts().then(|| graph.distinct(&codes)).transpose()?;
            }
            return Ok(stats);
        }

        let x = column.to_matrix(graph, col)?;
        let total = |graph: &mut Graph, reduction| graph.reduce_present(reduction, Over::All, std::slice::from_ref(&x));
        if spec.missing == Missing::Mode {
            stats.numbers = Some(graph.distinct(&x)?);
        }
        if spec.missing == Missing::Mean {
            let mean = total(graph, Reduction::Mean)?;
            stats.mean = Some(graph.local(&mean)?.0);
        }
        if let Coding::Bin { equal_height, count } = spec.coding {
            let least = total(graph, Reduction::Min)?;
            let rest = if equal_height {
                let shares = Dense::from_fn(Shape::new(count, 1), |bin, _| (bin + 1) as f64 / count as f64)?;
                let shares = graph.constant(shares.into());
                quantiles(graph, Weighted { x: &x, weights: None, skips_nan: true }, &shares)?
            } else {
                total(graph, Reduction::Max)?
            };
            let bounds = graph.bind(Axis::Rows, &[least, rest])?;
            stats.bounds = Some(graph.local(&bounds)?.0);
        }
        Ok(stats)
    }

    fn lines(
        &self,
        graph: &Graph,
        spec: &ColumnSpec,
        kind: ColumnType,
        levels: Option<&Levels>,
        dictionary: &Dictionary,
    ) -> Result<Vec<String>> {
        let mut categories = self.categories(graph, kind, dictionary);
        if let Some(levels) = levels {
            let counted = |level: Category| match categories.binary_search_by(|other| other.order(&level)) {
                Ok(at) => Category { rows: categories[at].rows, ..level },
                Err(_) => level,
            };
            categories = levels.iter().map(|name| counted(Category::named(name, kind))).collect();
        }
        let fill = match &spec.missing {
            Missing::Stays | Missing::Omit => None,
            Missing::Constant(value) => Some(Category::named(value, kind).name),
            Missing::Mean => match cells_of(graph, &self.mean).expect("it was asked for").get(0, 0) {
                mean if mean.is_nan() => bail!("it has no mean to impute"),
                mean => Some(double(mean)),
            },
            Missing::Mode => match categories.iter().rev().max_by_key(|category| category.rows) {
                Some(mode) => Some(mode.name.clone()),
                None => bail!("it has no values, so no mode to impute"),
            },
        };
        let mut lines = match spec.coding {
            Coding::Number => Vec::new(),
            Coding::Hash { buckets } => vec![buckets.to_string()],
            Coding::Bin { equal_height, count } => {
                let edges = edges(cells_of(graph, &self.bounds).expect("it was asked for"), equal_height, count)?;
                edges.windows(2).map(|bin| meta::line(&double(bin[0]), double(bin[1]))).collect()
            }
            Coding::Recode => {
                // Later data may need the imputed value, even if these rows do not.
                if let Some(fill) = fill.as_deref().map(|fill| Category::named(fill, kind))
                    && categories.iter().all(|other| other.order(&fill).is_ne())
                {
                    let at = categories.partition_point(|other| levels.is_some() || other.order(&fill).is_lt());
                    categories.insert(at, fill);
                }
                categories.iter().zip(1u64..).map(|(category, code)| meta::line(&category.name, code)).collect()
            }
        };
        lines.extend(fill.as_deref().map(meta::fill_line));
        Ok(lines)
    }

    /// The categories that the sites have found, sorted.
    fn categories(&self, graph: &Graph, kind: ColumnType, dictionary: &Dictionary) -> Vec<Category> {
        let (numbers, words) = (distinct_values(graph, &self.numbers), distinct_values(graph, &self.words));
        let numbers =
            numbers.iter().flat_map(DistinctValues::iter).map(|(number, rows)| Category::of_number(number, kind, rows));
        let words = words.iter().flat_map(DistinctValues::iter).map(|(code, rows)| Category {
            number: None,
            name: dictionary.get(code).expect("the text was learned").into(),
            rows,
        });
        let mut all: Vec<Category> = numbers.chain(words).collect();
        all.sort_unstable_by(Category::order);
        all
    }
}

struct Category {
    /// The category's number. None for a word.
    number: Option<f64>,
    name: String,
    rows: u64,
}

impl Category {
    fn of_number(number: f64, kind: ColumnType, rows: u64) -> Self {
        let name = match (kind, number) {
            (ColumnType::Boolean, 0.0) => "FALSE".into(),
            (ColumnType::Boolean, 1.0) => "TRUE".into(),
            // A moment that is finer than a millisecond would not be found again by its text.
            (ColumnType::Date, _) if date::parse(&date::format(number)) == Some(number) => date::format(number),
            _ => spelling(number),
        };
        Self { number: Some(number), name, rows }
    }

    fn named(name: &str, kind: ColumnType) -> Self {
        match Cell::of_category(name, kind) {
            word if word.is_word() => Self { number: None, name: name.into(), rows: 0 },
            cell => Self::of_number(cell.number, kind, 0),
        }
    }

    /// Orders numbers by their size, then words by their characters.
    fn order(&self, other: &Self) -> Ordering {
        match (self.number, other.number) {
            (Some(a), Some(b)) => a.total_cmp(&b),
            (a, b) => a.is_none().cmp(&b.is_none()).then_with(|| self.name.cmp(&other.name)),
        }
    }
}

fn edges(bounds: Matrix, equal_height: bool, count: usize) -> Result<Vec<f64>> {
    let bounds = bounds.to_dense()?.cells().to_vec();
    let (least, greatest) = (bounds[0], bounds[bounds.len() - 1]);
    ensure!((greatest - least).is_finite(), "it has no values, or infinite ones, so it cannot be cut into bins");
    let inner = (0..count).map(|bin| greatest.min(least + bin as f64 * (greatest - least) / count as f64));
    Ok(if equal_height { bounds } else { inner.chain([greatest]).collect() })
}
