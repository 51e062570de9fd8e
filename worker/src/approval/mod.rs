//! The steward's decisions on what may run at a site. A `study` is what one analyst asks to run, its `ledger` holds the
//! decisions on it, and a `scope` is the columns that an approval covers. Both are files in the `store`, so the
//! steward's commands and the worker's `authorizer` need no other channel. The worker never parses or runs a study's
//! texts.

mod authorizer;
mod ledger;
mod preview;
mod scope;
mod store;
mod study;
mod upgrade;

pub(crate) use self::authorizer::{Authorizer, CachedApproval, Submission};
pub use self::ledger::{ApprovalStatus, Decision, Ledger, Terms, Verdict};
pub use self::preview::Preview;
pub use self::scope::Scope;
pub use self::store::{Approvals, StudyId};
pub use self::study::{Input, OtherSite, ScriptFile, Study};

/// The format version of every file in the store.
const VERSION: u32 = 2;

/// Escapes each character that could control a terminal, reorder a line or be invisible.
pub fn escape_unprintable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\t' | ' '..='~' => shown.push(character),
            // These count as letters or signs, and are drawn as nothing.
            '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' => shown.extend(character.escape_unicode()),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// The current time, to the second.
pub fn now() -> time::OffsetDateTime {
    time::OffsetDateTime::now_utc().truncate_to_second()
}
