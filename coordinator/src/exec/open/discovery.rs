//! Finds the sites that hold a data set of some name.

use std::collections::BTreeSet;

use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_planner::SiteId;
use fedra_planner::graph::Graph;

use crate::exec::dispatcher::Dispatcher;

/// Connects to the sites that have the data set, and gives each with its own spelling of the name. Every `chosen` site
/// must have it.
pub fn holders(
    graph: &mut Graph,
    dispatcher: &mut Dispatcher,
    data_set: &str,
    chosen: Option<Vec<String>>,
) -> Result<Vec<(SiteId, String)>> {
    let env = dispatcher.sessions.env;
    let members = &env.federation.members;
    if members.is_empty() {
        let remedy = if env.federation.is_closed {
            "the coordinator's configuration needs a `[sites.NAME]` table for each"
        } else {
            "add `--simulate DIR` or `--federation FILE`"
        };
        return Err(Error::new(ErrorKind::Usage, "this run has no sites to look for data sets at").with_help(remedy));
    }
    if let Some(unknown) = chosen.iter().flatten().find(|&site| !members.contains_key(site)) {
        return Err(not_found(format!("there is no site {unknown:?}"), unknown, members.keys()));
    }
    ensure!(chosen.as_ref().is_none_or(|chosen| !chosen.is_empty()), "`sites` must name at least one site");
    let is_chosen = |site: &&String| chosen.as_ref().is_none_or(|chosen| chosen.contains(site));
    let names: Vec<&str> = members.keys().filter(is_chosen).map(String::as_str).collect();
    dispatcher.sessions.connect(&mut graph.sites, &names)?;

    let sessions = &dispatcher.sessions;
    let (mut holders, mut spellings, mut lacking) = (Vec::new(), Vec::new(), Vec::new());
    for site in names {
        match spelling(data_set, sessions.data_sets(site)).map_err(|it| it.within(format_args!("site {site}")))? {
            Some(name) => {
                holders.push(site);
                spellings.push(name.clone());
            }
            None => lacking.push(site),
        }
    }
    if let Some(site) = lacking.first() {
        if chosen.is_some() {
            let message = format!("site {site} has no data set {data_set:?}");
            return Err(not_found(message, data_set, sessions.data_sets(site).iter()));
        }
        if holders.is_empty() {
            let known = lacking.iter().flat_map(|site| sessions.data_sets(site));
            return Err(not_found(format!("no site has a data set {data_set:?}"), data_set, known));
        }
    }

    let sites = dispatcher.connect(graph, &holders)?;
    if !lacking.is_empty() {
        let (noun, lacking) = (if lacking.len() == 1 { "site" } else { "sites" }, lacking.join(", "));
        let message = format!(
            "there is no data set {data_set:?} at {noun} {lacking}, so the results are of the other sites; \
             `sites=list(...)` says which are meant"
        );
        env.log.warn_once(graph.reported_span(), &message);
    }
    Ok(sites.into_iter().zip(spellings).collect())
}

/// The one of a site's data sets that has this name: exactly, or else in another case.
fn spelling<'a>(name: &str, data_sets: &'a [String]) -> Result<Option<&'a String>> {
    let alike: Vec<&String> = data_sets.iter().filter(|own| folded(own) == folded(name)).collect();
    let exact = alike.iter().copied().find(|own| *own == name);
    ensure!(exact.is_some() || alike.len() < 2, "{name:?} could be any of its data sets {alike:?}");
    Ok(exact.or(alike.first().copied()))
}

/// An error for a name that is not among `known`. Its help gives the likely one, or else all of them.
fn not_found<'a>(message: String, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let known: BTreeSet<&str> = known.map(String::as_str).collect();
    Error::invalid(message).with_help(match fedra_dml::closest(name, known.iter().copied()) {
        Some(likely) => format!("did you mean {likely:?}?"),
        None => format!("the choices are {known:?}"),
    })
}
