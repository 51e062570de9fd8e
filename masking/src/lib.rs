//! Secure sums among the sites of a cohort. Internal to fedra: no stable interface.
//!
//! Each [`Party`] turns its [terms](fedra_common::exec::total) into a share, which is noise by itself. The coordinator
//! [`open`]s the shares of all members and gets their total, if enough people are behind it.
//! `docs/reference/secure-sums.md` states the protocol. Every cryptographic primitive is aws-lc-rs's.
//!
//! | module | its job |
//! | --- | --- |
//! | `cohort` | who the members are, and what each says of itself |
//! | `keys` | the keys that they agree through the coordinator |
//! | `encoding`, `claim`, `layout` | numbers and claims as words, and the words of a share |
//! | `tallies`, `gate`, `field` | the threshold on the pooled count |
//! | `party`, `open` | a site's side of a sum, and the coordinator's |

mod claim;
mod cohort;
mod digest;
mod encoding;
mod field;
mod gate;
mod keys;
mod layout;
mod open;
mod party;
mod tallies;
#[cfg(test)]
mod tests;

use fedra_common::{Error, ErrorKind};

pub use self::cohort::{Cohort, MAX_MIN_ROWS, Member};
pub use self::digest::{Digest, Hasher};
pub use self::open::{Outcome, PooledCount, open};
pub use self::party::Party;
pub use self::tallies::{Tallies, Tally};

fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, reason)
}
