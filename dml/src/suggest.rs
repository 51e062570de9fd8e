//! Guesses what a misspelt name was meant to be.

use crate::limits;

/// The candidate nearest to `word`, if one is near enough to be a likely typo. Case counts only in a tie.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 2 * limits::NAME_LENGTH {
        return None;
    }
    let folded = word.to_lowercase();
    let tolerance = ((word.len() + 1) / 3).min(3);
    candidates
        .into_iter()
        .filter(|candidate| *candidate != word && candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (edits(&folded, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .min_by_key(|&(distance, candidate)| (distance, edits(word, candidate), candidate))
        .map(|(_, candidate)| candidate)
}

pub(crate) fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    closest(word, candidates).map(|name| format!("did you mean `{name}`?"))
}

/// The edit distance between two names. It takes quadratic time, so long names are judged by their ends.
fn edits(left: &str, right: &str) -> usize {
    fn end(name: &str) -> &str {
        &name[name.floor_char_boundary(name.len().saturating_sub(40))..]
    }
    strsim::osa_distance(end(left), end(right))
}
