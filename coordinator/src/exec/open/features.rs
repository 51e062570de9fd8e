//! Compares the LIBSVM files of a data set. They list only the features that are not zero, so no file shows by itself
//! how many there are, or that the first is numbered 0.

use fedra_common::protocol::udf::Features;
use fedra_common::{Error, Result};
use fedra_planner::SiteProfile;

use super::Part;

/// The number of features that all sites must have, if some lack the last ones. The error is for sites whose features
/// cannot be matched.
pub fn needed(sites: &[SiteProfile], parts: &[Part]) -> Result<Option<usize>> {
    let filled = parts.iter().filter(|part| part.file.shape.rows > 0);
    let files: Vec<(&str, Features)> =
        filled.filter_map(|part| Some((sites[part.site].name.as_str(), part.file.features?))).collect();
    let counting_from = |first_index| files.iter().find(|(_, it)| it.first_index == first_index && it.count > 0);
    if let Some(((from_zero, _), (unclear, _))) = counting_from(Some(0)).zip(counting_from(None)) {
        let message =
            format!("its features count from 0 at site {from_zero}, and may count from 0 or from 1 at site {unclear}");
        return Err(Error::invalid(message)
            .with_help(format!("the steward of site {unclear} can state the read option `first_index`, as 0 or 1")));
    }
    let counts = || files.iter().map(|(_, features)| features.count);
    Ok(counts().max().filter(|&most| counts().any(|count| count < most)))
}

/// Fails if the sites differ even though they were told the number of features.
pub fn ensure_agreement(sites: &[SiteProfile], parts: &[Part]) -> Result<()> {
    let Some(most) = needed(sites, parts)? else { return Ok(()) };
    let is_narrow = |part: &&Part| part.file.shape.rows > 0 && part.file.features.is_some_and(|it| it.count < most);
    let site = &sites[parts.iter().find(is_narrow).expect("some site has fewer").site].name;
    Err(Error::invalid(format!("site {site} has fewer features than the {most} of another site")).with_help(
        "its steward has stated their number, or has named columns by their places, and can state the read option \
         `cols` anew",
    ))
}
