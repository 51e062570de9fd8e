//! The column `site`, which every table has unless one of its own has that name.

use fedra_common::Result;
use fedra_common::op::{Axis, Over, Reduction};
use fedra_dml::formula::{SITE, is_site};

use super::{factors, names_of};
use crate::exec::frame::Frame;
use crate::script::Context;

/// The table, with the column added if this is its name.
pub fn if_named(cx: &mut Context, table: &Frame, name: &str) -> Result<Frame> {
    if !is_site(name) || table.columns.find(SITE)?.is_some() {
        return Ok(table.clone());
    }
    // It is made from the rows alone, so that it needs no column's approval and is not taken to tell of any.
    let none = cx.graph.slice(&table.layers[0], Axis::Cols, 0..0)?;
    let zeros = cx.graph.reduce(Reduction::Sum, Over::Cols, &[none])?;
    cx.executor.dispatcher.audit_notes.note_results_by_site(&mut cx.graph, &zeros)?;
    let members = cx.graph.site_indicator(&zeros, false)?;
    let codes = cx.graph.reduce(Reduction::IndexMax, Over::Cols, std::slice::from_ref(&members))?;
    let column = factors::of_codes(cx, &codes.keeping_missing(true), &names_of(&members)?)?.named(vec![SITE.into()])?;
    table.clone().followed_by(&mut cx.graph, Axis::Cols, &[column])
}
