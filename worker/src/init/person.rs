//! Picks the column of each file that most likely says who a row is about.

use std::cmp::Reverse;

use fedra_common::text::folded;

use super::profile::{Profile, Suspicion};

/// What a column would identify a person by, from the weakest evidence to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Numbers that never repeat. They may only number the rows, so they count only if another file has them too.
    Serial,
    /// A name or an e-mail address.
    Name,
    /// Cells like those of an identifier.
    Cells,
    /// A name such as `id`.
    PlainIdentifier,
    /// A name such as `patient_id`.
    Subject,
}

/// A column that could say who a row is about.
pub struct Candidate {
    pub name: String,
    /// None if only another file can show it to be an identifier, since here its values repeat.
    evidence: Option<Evidence>,
    distinct: usize,
}

pub struct Choice {
    pub column: String,
    /// Whether scripts may open it. A person's name is visible only where it is the key between files.
    pub is_visible: bool,
}

impl Candidate {
    pub fn of(profile: &Profile) -> Option<Self> {
        let Profile { name, column, values, .. } = profile;
        let is_mostly_filled = 2 * profile.filled_rows() >= column.rows();
        if !is_mostly_filled || !profile.may_identify() || profile.has_fractions() || profile.looks_like_dates() {
            return None;
        }
        let evidence = match profile.suspicion() {
            _ if name.is_subject() => Some(Evidence::Subject),
            _ if name.is_event() || name.is_other_person() => None,
            Some(Suspicion::NamedAsIdentifier) if name.is_plain_identifier() => Some(Evidence::PlainIdentifier),
            Some(Suspicion::NamedAsIdentifier | Suspicion::LongDigits) => Some(Evidence::Cells),
            Some(Suspicion::SerialNumbers) => Some(Evidence::Serial),
            Some(Suspicion::Distinct) if profile.looks_like_codes() => Some(Evidence::Cells),
            Some(Suspicion::NamedAsName | Suspicion::Emails) => Some(Evidence::Name),
            _ => None,
        };
        Some(Self { name: column.name().into(), evidence, distinct: values.len() })
    }
}

/// The likeliest of the candidates of the file `at`. A column that other files have too goes before others, unless the
/// name of one of those leaves no doubt.
pub fn choose(files: &[Vec<Candidate>], at: usize) -> Option<Choice> {
    let others = || files.iter().enumerate().filter(|&(file, _)| file != at).flat_map(|(_, candidates)| candidates);
    let identifiers: Vec<_> = others().filter_map(|it| Some((folded(&it.name), it.evidence?))).collect();
    let ranked = files[at].iter().enumerate().filter_map(|(position, candidate)| {
        let name = folded(&candidate.name);
        let elsewhere = identifiers.iter().filter(|(other, _)| *other == name).map(|&(_, evidence)| evidence).max();
        let evidence = candidate.evidence.max(elsewhere)?;
        let is_shared = others().any(|other| folded(&other.name) == name);
        if evidence == Evidence::Serial && !is_shared {
            return None;
        }
        // Of two names, the one that tells more people apart is the better.
        let distinct = if evidence == Evidence::Name { candidate.distinct } else { 0 };
        Some((evidence == Evidence::Subject, is_shared, evidence, distinct, Reverse(position)))
    });
    let (_, is_shared, evidence, _, Reverse(position)) = ranked.max()?;
    Some(Choice { column: files[at][position].name.clone(), is_visible: is_shared || evidence != Evidence::Name })
}
