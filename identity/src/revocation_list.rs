//! Reads one revocation list, and checks that a known authority has signed it.

use fedra_common::{Error, Result};
use time::OffsetDateTime;
use tokio_rustls::rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use x509_parser::asn1_rs::Integer;
use x509_parser::num_bigint::BigUint;
use x509_parser::prelude::{CertificateRevocationList, FromDer, ReasonCode, X509Certificate, X509Extension};

use crate::certificate::decode;
use crate::verify::PROVIDER;
use crate::{defects, subject, usage};

const DELTA_INDICATOR: &str = "2.5.29.27";
const DISTRIBUTION_POINT: &str = "2.5.29.28";
const CERTIFICATE_ISSUER: &str = "2.5.29.29";

/// Extensions that cannot change whom a list revokes: the issuer's alternative name, the list's number, an entry's
/// reason, hold instruction and date of invalidity, and the issuer's key identifier.
const HARMLESS: [&str; 6] = ["2.5.29.18", "2.5.29.20", "2.5.29.21", "2.5.29.23", "2.5.29.24", "2.5.29.35"];

#[derive(Debug)]
pub struct RevocationList {
    /// The issuer's short name, for messages.
    pub issuer_name: String,
    /// The issuer's subject and public key, in DER.
    pub signer: (Vec<u8>, Vec<u8>),
    /// Its issuing distribution point, which tells an authority's partial lists apart. It never excuses an entry.
    pub partition: Vec<u8>,
    /// For a delta list, the number of the full list that it adds to.
    pub base: Option<BigUint>,
    pub number: Option<BigUint>,
    pub this_update: OffsetDateTime,
    pub next_update: Option<OffsetDateTime>,
    /// The revoked certificates, each as a [`crate::Certificate`]'s `id`.
    pub revoked: Vec<Vec<u8>>,
}

impl RevocationList {
    pub fn new(der: &CertificateRevocationListDer, known: &[CertificateDer]) -> Result<Self> {
        let malformed = || usage("`revoked` has a list that is malformed").with_help("copy it again");
        let (_, list) = x509_parser::parse_x509_crl(der).map_err(|_| malformed())?;
        let signer = find_signer(&list, known)?;
        check_extensions(&list)?;

        let extension = |oid| list.extensions().iter().find(|it| it.oid.to_id_string() == oid).map(|it| it.value);
        let base = extension(DELTA_INDICATOR).map(Integer::from_der).transpose().map_err(|_| malformed())?;
        let issuer = list.issuer().as_raw();
        let entries = list.iter_revoked_certificates();
        let entries = entries.filter(|it| it.reason_code().is_none_or(|(_, code)| code != ReasonCode::RemoveFromCRL));
        Ok(Self {
            issuer_name: subject::short(list.issuer()),
            signer: (issuer.into(), signer.public_key().raw.into()),
            partition: extension(DISTRIBUTION_POINT).unwrap_or_default().into(),
            base: base.map(|(_, number)| BigUint::from_bytes_be(number.as_ref())),
            number: list.crl_number().cloned(),
            this_update: list.last_update().to_datetime(),
            next_update: list.next_update().map(|time| time.to_datetime()),
            revoked: entries.map(|entry| [issuer, entry.raw_serial()].concat()).collect(),
        })
    }

    /// Whether this is a later issue of the other list. A full list also takes the place of earlier delta lists.
    pub fn supersedes(&self, other: &Self) -> bool {
        let covers = self.partition == other.partition && (self.base.is_none() || other.base.is_some());
        covers && self.signer == other.signer && (self.this_update, &self.number) > (other.this_update, &other.number)
    }
}

fn refusal(list: &CertificateRevocationList, cause: &str, remedy: &str) -> Error {
    usage(format!("`revoked` has a list from {:?} that {cause}", subject::short(list.issuer()))).with_help(remedy)
}

fn find_signer<'a>(list: &CertificateRevocationList, known: &'a [CertificateDer]) -> Result<X509Certificate<'a>> {
    let known = known.iter().filter_map(|der| decode(der).ok());
    // An authority that has changed its key has several certificates under one name.
    let named: Vec<_> = known.filter(|it| it.subject().as_raw() == list.issuer().as_raw()).collect();
    if named.is_empty() {
        return Err(refusal(
            list,
            "would have no effect, since that authority is not known here",
            "add its certificate to `authority` if it is to be trusted, or to `certificate` if it only revokes",
        ));
    }
    if let Some(hash) = defects::weak_hash(&list.signature_algorithm) {
        let remedy = "ask for one that is signed with SHA-256, as `openssl ca -gencrl -md sha256` does";
        return Err(refusal(list, &format!("is signed with {hash}"), remedy));
    }
    let defect = named.iter().find_map(defects::key_defect);
    named.into_iter().find(|issuer| is_signed_by(list, issuer)).ok_or_else(|| match defect {
        Some(defect) => {
            refusal(list, &format!("cannot be checked: its issuer {defect}"), "the authority needs a new key")
        }
        None => refusal(
            list,
            "does not bear that authority's signature",
            "it is damaged, or from another authority of the same name; copy it again",
        ),
    })
}

fn is_signed_by(list: &CertificateRevocationList, issuer: &X509Certificate) -> bool {
    let (key, stated) = (&issuer.public_key().subject_public_key.data, list.signature_algorithm.algorithm.as_bytes());
    PROVIDER.signature_verification_algorithms.all.iter().any(|algorithm| {
        // An algorithm's identifier begins with the tag and the length of its OID.
        algorithm.signature_alg_id().get(2..).is_some_and(|oid| oid.starts_with(stated))
            && algorithm.verify_signature(key, list.tbs_cert_list.as_ref(), &list.signature_value.data).is_ok()
    })
}

/// Refuses a list whose entries may mean something other than "the issuer has revoked this serial number".
fn check_extensions(list: &CertificateRevocationList) -> Result<()> {
    let of_entries = list.iter_revoked_certificates().flat_map(|entry| entry.extensions());
    for X509Extension { oid, critical, .. } in list.extensions().iter().chain(of_entries) {
        let oid = oid.to_id_string();
        if oid == CERTIFICATE_ISSUER {
            let cause = "is indirect: it revokes certificates of other authorities";
            return Err(refusal(list, cause, "use the list that each authority signs itself"));
        }
        if *critical && ![DELTA_INDICATOR, DISTRIBUTION_POINT].iter().chain(&HARMLESS).any(|known| *known == oid) {
            let cause = format!("has a critical extension that is not supported ({oid})");
            return Err(refusal(list, &cause, "ask the authority for a list without it"));
        }
    }
    Ok(())
}
