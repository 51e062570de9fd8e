//! What the revocation lists say, for the questions that arise outside a handshake.

use std::collections::{HashMap, HashSet};

use fedra_common::Result;
use time::OffsetDateTime;
use tokio_rustls::rustls::pki_types::{CertificateDer, CertificateRevocationListDer};

use crate::{Certificate, usage};

#[derive(Debug, Default)]
pub struct Revocations {
    /// Each as a [`Certificate`]'s `id`.
    certificates: HashSet<Vec<u8>>,
    /// By issuer, when its list was made and, since that counts only seconds, its length.
    editions: HashMap<Vec<u8>, (OffsetDateTime, usize)>,
}

impl Revocations {
    /// Refuses a stranger's list, and an authority's second one, which rustls would pass over without a word.
    pub fn new<'a>(
        lists: &[CertificateRevocationListDer],
        known: impl Iterator<Item = &'a CertificateDer<'static>>,
    ) -> Result<Self> {
        let mut without_list: HashSet<_> =
            known.filter_map(|der| Some(Certificate::parse(der).ok()?.subject)).collect();
        let mut all = Self::default();
        for list in lists {
            let (_, list) = x509_parser::parse_x509_crl(list).map_err(|_| usage("`revoked` is malformed"))?;
            let issuer = list.issuer().as_raw();
            if !without_list.remove(issuer) {
                let issuer = list.issuer().to_string();
                return Err(usage(format!("`revoked` has a list from {issuer:?} that would have no effect"))
                    .with_help(
                        "it may hold one list, the latest, from each authority in `authority` or `certificate`",
                    ));
            }
            let entries = || list.iter_revoked_certificates().map(|entry| [issuer, entry.raw_serial()].concat());
            all.editions.insert(issuer.into(), (list.last_update().to_datetime(), entries().count()));
            all.certificates.extend(entries());
        }
        Ok(all)
    }

    pub fn contains(&self, certificate: &[u8]) -> bool {
        self.certificates.contains(certificate)
    }

    /// An old copy that is put back must not lift a revocation.
    pub fn check_follows(&self, earlier: &Self) -> Result<()> {
        let is_older = |(issuer, edition)| earlier.editions.get(issuer).is_some_and(|in_force| edition < in_force);
        if self.editions.iter().any(is_older) {
            Err(usage("`revoked` is older than the list in force"))
        } else {
            Ok(())
        }
    }
}
