//! Checks that data which a cohort masks is opened at all of its sites alike.

use fedra_common::{Error, ErrorKind, Result};
use fedra_planner::graph::Graph;

use super::parts::Part;
use crate::exec::dispatcher::Dispatcher;
use crate::sites::WHOLE_COHORT;

/// Fails if some of the parts are masked, and the cohort cannot sum them. They are stacked if they go `by_rows`.
pub fn ensure_whole(graph: &mut Graph, dispatcher: &Dispatcher, parts: &[Part], by_rows: bool) -> Result<()> {
    let Some(masked) = parts.iter().find(|part| part.is_masked(graph)) else { return Ok(()) };
    let members = dispatcher.sessions.cohort.members(&graph.sites)?;
    let width = parts.iter().map(|part| part.file.shape.cols).max();
    let fault = members.iter().find_map(|&site| {
        let name = &graph.sites[site].name;
        Some(match parts.iter().find(|part| part.site == site) {
            _ if !by_rows => {
                ("this is split by columns".into(), "a cohort's sites have the same columns, for other people")
            }
            None => (format!("this leaves out site {name}"), WHOLE_COHORT),
            Some(part) if !part.is_masked(graph) => (
                format!("site {name} releases the rows of this data set"),
                "give the data set the same `release` at every site of the cohort",
            ),
            Some(part) if part.file.shape.rows == 0 && Some(part.file.shape.cols) != width => {
                (format!("the table at site {name} has no columns"), "a site with no rows needs a file with the header")
            }
            Some(_) => return None,
        })
    });
    let Some((cause, help)) = fault else { return Ok(()) };
    let reason = format!("it sums only together with its whole `cohort`, and {cause}");
    Err(graph.refusal(masked.site, Error::new(ErrorKind::Refused, reason).with_help(help)))
}
