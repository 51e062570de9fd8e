//! The column `site`, which every table has unless one of its own has that name.

use fedra_common::op::{Axis, Over, Reduction};
use fedra_common::text::folded;
use fedra_common::{Result, ensure};

use super::{factors, names_of};
use crate::exec::frame::Frame;
use crate::script::Context;

pub const NAME: &str = "site";

pub fn is_name(name: &str) -> bool {
    folded(name) == NAME
}

/// The table, with the column added if this is its name.
pub fn if_named(cx: &mut Context, table: &Frame, name: &str) -> Result<Frame> {
    if !is_name(name) || table.columns.find(NAME)?.is_some() {
        return Ok(table.clone());
    }
    // The column is computed along another. Nothing may leave that comes from the people's, which tends to be the first.
    let count = table.columns.len();
    ensure!(count > 0, "the table has no columns");
    let last = cx.graph.slice(&table.layers[0], Axis::Cols, count - 1..count)?;
    cx.executor.dispatcher.audit_notes.note_results_by_site(&mut cx.graph, &last)?;
    let members = cx.graph.site_indicator(&last, false)?;
    let codes = cx.graph.reduce(Reduction::IndexMax, Over::Cols, std::slice::from_ref(&members))?;
    let column = factors::of_codes(cx, &codes.keeping_missing(true), &names_of(&members)?)?.named(vec![NAME.into()])?;
    table.clone().followed_by(&mut cx.graph, Axis::Cols, &[column])
}
