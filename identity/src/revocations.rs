//! What the revocation lists say together. A certificate that any of them names is revoked.
//!
//! The TLS library's own check is not used. It skips a list whose distribution point it cannot match, reads one list
//! for each authority, and refuses the version 1 lists that `openssl ca -gencrl` makes.

use std::collections::HashSet;

use fedra_common::Result;
use time::OffsetDateTime;
use tokio_rustls::rustls::pki_types::{CertificateDer, CertificateRevocationListDer};

use crate::revocation_list::RevocationList;
use crate::{date, usage};

/// The first byte of a packed chain. A lone certificate's `id`, which older job stores hold, begins with DER's 0x30.
const PACKED: u8 = 0;

#[derive(Debug)]
pub struct Revocations {
    pub lists: Vec<RevocationList>,
    /// The certificates that any list revokes, each as a [`crate::Certificate`]'s `id`.
    revoked: HashSet<Vec<u8>>,
}

impl Revocations {
    /// Parses and combines revocation lists. Each must be signed by one of the `known` certificates.
    pub fn new(lists: &[CertificateRevocationListDer], known: &[CertificateDer]) -> Result<Self> {
        let lists = lists.iter().map(|list| RevocationList::new(list, known)).collect::<Result<Vec<_>>>()?;
        for delta in lists.iter().filter(|list| list.base.is_some()) {
            let is_base = |it: &RevocationList| {
                it.base.is_none()
                    && (&it.signer, &it.partition) == (&delta.signer, &delta.partition)
                    && it.number >= delta.base
            };
            if !lists.iter().any(is_base) {
                let issuer = &delta.issuer_name;
                return Err(usage(format!(
                    "`revoked` has a delta list from {issuer:?}, but not the list that it adds to"
                ))
                .with_help("put the authority's latest full list in the same file"));
            }
        }
        let revoked = lists.iter().flat_map(|list| list.revoked.iter().cloned()).collect();
        Ok(Self { lists, revoked })
    }

    pub fn contains(&self, id: &[u8]) -> bool {
        self.revoked.contains(id)
    }

    /// Whether any certificate is revoked in a chain that [`pack`] gave.
    pub fn contains_any(&self, chain: &[u8]) -> bool {
        unpack(chain).any(|id| self.contains(id))
    }

    /// Fails if these lists would lift a revocation of `in_force`. Only a later list may: an old copy that is put back
    /// must not, nor a file that lacks the list.
    pub fn check_keeps(&self, in_force: &RevocationList) -> Result<()> {
        if in_force.revoked.iter().all(|id| self.contains(id)) || self.lists.iter().any(|it| it.supersedes(in_force)) {
            return Ok(());
        }
        let issuer = &in_force.issuer_name;
        Err(usage(format!("`revoked` is older than the list in force from {issuer:?}, or lacks that list")))
    }

    /// A warning for each list whose successor should have come by now.
    pub fn overdue(&self) -> impl Iterator<Item = String> {
        let latest = self.lists.iter().filter(|list| !self.lists.iter().any(|other| other.supersedes(list)));
        latest.filter_map(|list| {
            let due = list.next_update.filter(|due| *due < OffsetDateTime::now_utc())?;
            Some(format!(
                "the revocation list from {:?} was due to be replaced on {} (its nextUpdate), so later revocations are \
                 unknown here; copy the latest one to `revoked` under [tls]",
                list.issuer_name,
                date(due)
            ))
        })
    }
}

/// The `id`s of a chain's certificates as one value, which is stored with a job.
pub fn pack<'a>(ids: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut packed = vec![PACKED];
    for id in ids {
        packed.extend((id.len() as u32).to_be_bytes());
        packed.extend(id);
    }
    packed
}

/// The `id`s in a packed chain, the holder's own first.
pub fn unpack(chain: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (lone, mut rest) = chain.strip_prefix(&[PACKED]).map_or((Some(chain), &[][..]), |rest| (None, rest));
    lone.into_iter().chain(std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        let (id, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        rest = after;
        Some(id)
    }))
}
