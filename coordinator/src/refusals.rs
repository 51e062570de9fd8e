//! Makes one error of those that several sites gave for the same step, so that an analyst need not find them one by
//! one.

use fedra_common::{Error, ErrorKind};

/// The most distinct reasons that are spelled out. Sites with yet other reasons are only named.
const MAX_REASONS: usize = 4;

/// The first of these errors, which are already attributed to their sites. If it is a refusal, it names every other
/// site that refused too.
pub fn combine(errors: impl IntoIterator<Item = Error>) -> Option<Error> {
    let mut errors = errors.into_iter();
    let first = errors.next()?;
    let Some((site, reason)) = site_and_reason(&first) else { return Some(first) };
    let others = Vec::from_iter(errors);
    let (mut reasons, mut unexplained) = (vec![(reason, vec![site])], Vec::new());
    for (site, reason) in others.iter().filter_map(site_and_reason) {
        // A site that holds several ranges refuses each.
        if reasons.iter().any(|(_, sites)| sites.contains(&site)) || unexplained.contains(&site) {
            continue;
        }
        match reasons.iter().position(|(known, _)| *known == reason) {
            Some(known) => reasons[known].1.push(site),
            None if reasons.len() < MAX_REASONS => reasons.push((reason, vec![site])),
            None => unexplained.push(site),
        }
    }

    let mut parts = Vec::new();
    for (reason, sites) in &reasons {
        parts.push(format!("{} refuses: {reason}", sites[0]));
        if sites.len() > 1 {
            parts.push(format!("the same at {}", sites[1..].join(", ")));
        }
    }
    if !unexplained.is_empty() {
        parts.push(format!("refused for other reasons at {}", unexplained.join(", ")));
    }
    Some(Error { message: parts.join("; "), ..first })
}

/// The first error, naming also the sites that gave one of the others as a refusal for the same reason.
pub fn with_alike<'a>(first: &'a Error, others: impl Iterator<Item = &'a Error>) -> Error {
    let reason = |error: &'a Error| Some(site_and_reason(error)?.1);
    let alike = others.filter(|&other| reason(other) == reason(first));
    combine([first].into_iter().chain(alike).cloned()).expect("there is a first")
}

fn site_and_reason(error: &Error) -> Option<(&str, &str)> {
    error.message.split_once(" refuses: ").filter(|_| error.kind == ErrorKind::Refused)
}
