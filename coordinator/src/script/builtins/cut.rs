//! `cut`: numbers as the categories of the intervals that they lie in.

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::op::{Over, Reduction};
use fedra_common::{Result, ensure};
use fedra_planner::graph::Tensor;

use super::{Invocation, factors};
use crate::exec::frame::search_table;
use crate::script::compare::date_in;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

const MAX_INTERVALS: usize = 100_000;

pub(super) fn cut(call: &mut Invocation) -> ScriptResult<Value> {
    let x: Value = call.get("x")?;
    let (is_date, x): (_, Tensor) = (x.is_date(), call.convert("x", x)?);
    ensure!(x.shape().cols == 1, "`cut` takes one column, not {}", x.shape().cols);
    let intervals = Intervals {
        breaks: breaks(call, &x, is_date)?,
        // A period starts with its first day.
        right: call.get_or("right", !is_date)?,
        include_lowest: call.get_or("include.lowest", false)?,
    };
    let codes = call.cx.graph.search(&x, search_table(&intervals.upper_ends())?, false)?.with_names(x.names().cloned());
    let labels = match call.optional("labels")? {
        Some(Value::Boolean(false)) => return Ok(Value::Matrix(codes)),
        Some(labels) => given_labels(call, labels)?,
        None if is_date => intervals.breaks[..intervals.count()].iter().map(|&start| date::format(start)).collect(),
        None => intervals.labels(),
    };
    let (given, count) = (labels.len(), intervals.count());
    ensure!(given == count, "{} breaks make {count} intervals, which need as many labels, not {given}", count + 1);
    Ok(factors::of_codes(call.cx, &codes, &labels)?.into())
}

/// The breaks, rising: from a list or a vector, or from a number of intervals of one width.
fn breaks(call: &mut Invocation, x: &Tensor, is_date: bool) -> ScriptResult<Vec<f64>> {
    let mut breaks = match call.get::<Value>("breaks")?.into_numbers(call.cx)? {
        Value::Matrix(cells) => {
            let shape = cells.shape();
            ensure!(shape.rows == 1 || shape.cols == 1, "`breaks` is a list, a row or a column, not {shape}");
            ensure!(shape.cells() <= MAX_INTERVALS + 1, "`cut` makes at most {MAX_INTERVALS} intervals");
            call.cx.cells(&cells)?.to_dense()?.cells().to_vec()
        }
        Value::List(list) => {
            let number = |entry: &Value| match entry {
                Value::String(text) if is_date => Ok(date_in(text)?),
                _ => call.convert("breaks", entry.clone()),
            };
            list.values().map(number).collect::<ScriptResult<_>>()?
        }
        count => {
            let count = call.convert("breaks", count)?;
            equal_widths(call, x, count)?
        }
    };
    ensure!((2..=MAX_INTERVALS + 1).contains(&breaks.len()), "`cut` needs from 2 to {} breaks", MAX_INTERVALS + 1);
    ensure!(!breaks.iter().any(|it| it.is_nan()), "a break of `cut` is missing");
    breaks.sort_by(f64::total_cmp);
    ensure!(breaks.windows(2).all(|pair| pair[0] < pair[1]), "two breaks of `cut` are the same");
    Ok(breaks)
}

/// Divides the range of the values. As in R, the outer breaks lie a thousandth of it further out.
fn equal_widths(call: &mut Invocation, x: &Tensor, count: f64) -> ScriptResult<Vec<f64>> {
    let is_count = count.fract() == 0.0 && (2.0..=MAX_INTERVALS as f64).contains(&count);
    ensure!(
        is_count,
        "one number as `breaks` counts the intervals, from 2 to {MAX_INTERVALS}; give the breaks in a list"
    );
    let graph = &mut call.cx.graph;
    let extremes = [Reduction::Min, Reduction::Max].into_iter().map(|reduction| {
        let extreme = graph.reduce_present(reduction, Over::All, std::slice::from_ref(x))?;
        Ok(graph.local(&extreme)?.0)
    });
    let extremes = extremes.collect::<Result<_>>()?;
    let extremes = call.cx.resolve(extremes)?;
    let (least, greatest) = (extremes[0].get(0, 0), extremes[1].get(0, 0));
    let range = greatest - least;
    ensure!(
        range > 0.0 && range.is_finite(),
        "the values have no finite range to divide, so `cut` needs a list of breaks"
    );
    let inner = (1..count as u32).map(|step| least + f64::from(step) * (range / count));
    Ok([least - range / 1000.0].into_iter().chain(inner).chain([greatest + range / 1000.0]).collect())
}

fn given_labels(call: &mut Invocation, labels: Value) -> ScriptResult<Vec<String>> {
    if let Value::Frame(frame) = &labels {
        return Ok(call.cx.fetch(frame)?.texts()?);
    }
    let entries: Vec<Value> = call.convert("labels", labels)?;
    entries.into_iter().map(|entry| Ok(entry.materialise(call.cx)?.text_in(ColumnType::Category)?)).collect()
}

struct Intervals {
    breaks: Vec<f64>,
    /// Whether an interval includes its upper break, and not its lower one.
    right: bool,
    /// Whether the outer break that would belong to no interval belongs to its neighbour.
    include_lowest: bool,
}

impl Intervals {
    fn count(&self) -> usize {
        self.breaks.len() - 1
    }

    /// Whether the break at this position belongs to the interval below it.
    fn closes_below(&self, at: usize) -> bool {
        let is_outermost = at == if self.right { 0 } else { self.count() };
        self.right != (is_outermost && self.include_lowest)
    }

    /// The greatest number in each interval, with the interval's code. The numbers below the first have NaN.
    fn upper_ends(&self) -> Vec<(f64, f64)> {
        let ends = self.breaks.iter().enumerate().filter_map(|(at, &edge)| {
            let code = if at == 0 { f64::NAN } else { at as f64 };
            match self.closes_below(at) {
                true => Some((edge, code)),
                false => (edge > f64::NEG_INFINITY).then(|| (edge.next_down(), code)),
            }
        });
        ends.collect()
    }

    /// Labels such as `(18.5,25]`, with three digits, or with as many as it takes to tell the breaks apart.
    fn labels(&self) -> Vec<String> {
        let shown = |digits| Vec::from_iter(self.breaks.iter().map(|&edge| significant(edge, digits)));
        let edges = (3..17).map(shown).find(|edges| edges.windows(2).all(|pair| pair[0] != pair[1]));
        let edges = edges.unwrap_or_else(|| shown(17));
        let label = |at: usize| {
            let open = if self.closes_below(at) { '(' } else { '[' };
            let close = if self.closes_below(at + 1) { ']' } else { ')' };
            format!("{open}{},{}{close}", edges[at], edges[at + 1])
        };
        (0..self.count()).map(label).collect()
    }
}

/// A number with at most this many significant digits, as C's `%g` writes it.
fn significant(number: f64, digits: usize) -> String {
    if number.is_infinite() {
        return if number < 0.0 { "-Inf" } else { "Inf" }.into();
    }
    let scientific = format!("{:.*e}", digits - 1, number + 0.0);
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is an integer");
    if (-4..digits as i32).contains(&exponent) {
        return scientific.parse::<f64>().expect("it was written from a number").to_string();
    }
    format!("{}e{exponent:+03}", mantissa.trim_end_matches('0').trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_have_the_digits_that_tell_breaks_apart() {
        let labels = |breaks: &[f64], right, include_lowest| {
            Intervals { breaks: breaks.into(), right, include_lowest }.labels().join(" ")
        };
        assert_eq!(labels(&[0.0, 18.5, 25.0, f64::INFINITY], false, false), "[0,18.5) [18.5,25) [25,Inf)");
        assert_eq!(labels(&[-0.00001, 0.12345, 1000.0], true, true), "[-1e-05,0.123] (0.123,1e+03]");
        assert_eq!(labels(&[1990.0, 1992.0, 2000.0], false, true), "[1990,1992) [1992,2000]");
    }
}
