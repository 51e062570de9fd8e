//! Turns an encoded matrix back into a frame, where it lies. A code that names nothing gives a missing cell.

use fedra_common::data::frame::{Cell, ColumnType, date};
use fedra_common::op::{Axis, Binary, Over, Reduction};
use fedra_common::{Result, ensure};
use fedra_planner::graph::{Graph, Tensor};

use super::apply::highest_code;
use super::meta::Meta;
use super::spec::{Coding, ColumnSpec};
use super::{runs, stored_like};
use crate::exec::frame::{Frame, search_table, with_scalar};
use crate::script::Context;
use crate::script::builtins::statistics::extreme_position;

pub fn decode(cx: &mut Context, encoded: &Tensor, specs: &[ColumnSpec], meta: &Meta) -> Result<Frame> {
    let widths = runs(specs).map(|(cols, spec)| match spec.coding {
        Coding::Recode if spec.dummies => Ok(highest_code(&meta.categories(cols.start)?)),
        Coding::Bin { count, .. } | Coding::Hash { buckets: count } if spec.dummies => Ok(count),
        _ => Ok(cols.len()),
    });
    let widths = widths.collect::<Result<Vec<_>>>()?;
    let (found, expected) = (encoded.shape().cols, widths.iter().sum::<usize>());
    ensure!(found == expected, "`target` has {found} columns, but this `spec` and `meta` give {expected}");

    let (mut parts, mut start) = (Vec::new(), 0);
    for ((cols, spec), width) in runs(specs).zip(widths) {
        let mut codes = cx.graph.slice(encoded, Axis::Cols, start..start + width)?;
        start += width;
        if spec.dummies {
            codes = position_of_largest(&mut cx.graph, codes)?;
        }
        let part = match spec.coding {
            Coding::Recode => categories(cx, &codes, meta.categories(cols.start)?)?,
            Coding::Bin { count, .. } => {
                let edges = meta.edges(cols.start, count)?;
                let middles = edges.windows(2).zip(1..).map(|(bin, code)| (f64::from(code), bin[0].midpoint(bin[1])));
                let middles = cx.graph.search(&codes, search_table(&middles.collect::<Vec<_>>())?, true)?;
                Frame::of_numbers(&mut cx.graph, middles, ColumnType::Fp64)?
            }
            Coding::Number | Coding::Hash { .. } => Frame::of_numbers(&mut cx.graph, codes, ColumnType::Fp64)?,
        };
        parts.push(part.map(|_, layer| stored_like(&mut cx.graph, encoded, layer.clone()))?);
    }
    let names = meta.columns.iter().map(|column| column.name.clone()).collect();
    Frame::bind(&mut cx.graph, Axis::Cols, &parts)?.named(names)
}

/// The column of each row's largest cell, or NaN for a row with nothing above zero.
fn position_of_largest(graph: &mut Graph, dummies: Tensor) -> Result<Tensor> {
    let largest = graph.reduce(Reduction::Max, Over::Cols, std::slice::from_ref(&dummies))?;
    let is_set = with_scalar(graph, &largest, Binary::Greater, 0.0)?;
    let position = extreme_position(graph, dummies, Reduction::IndexMax, Reduction::Max)?;
    let none = graph.scalar(f64::NAN)?;
    graph.select(is_set, position, none)
}

fn categories(cx: &mut Context, codes: &Tensor, mut categories: Vec<(&str, f64)>) -> Result<Frame> {
    categories.sort_by(|a, b| a.1.total_cmp(&b.1));
    let kind = if codes.keeps_missing() { type_of(&categories) } else { ColumnType::String };
    let cells = categories.iter().map(|&(name, code)| match kind.holds_text() {
        true => Ok((code, cx.strings.encode_in(name, kind)?)),
        false => Ok((code, Cell::of_category(name, kind))),
    });
    let cells = cells.collect::<Result<Vec<_>>>()?;
    Frame::of_codes(&mut cx.graph, codes, kind, &cells)
}

/// The type of a named data set's column with these categories, which is all that `meta` tells of it.
fn type_of(categories: &[(&str, f64)]) -> ColumnType {
    let all = |test: fn(&str) -> bool| categories.iter().all(|(name, _)| test(name));
    if all(|name| matches!(name, "TRUE" | "FALSE")) {
        ColumnType::Boolean
    } else if all(|name| date::parse(name).is_some()) {
        ColumnType::Date
    } else if all(|name| Cell::of_text(name).is_word() == Cell::of_text_in(name, ColumnType::Text).is_word()) {
        ColumnType::String
    } else {
        ColumnType::Text
    }
}
