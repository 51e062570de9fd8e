//! The members of a cohort, as each steward lists them and as each site introduces itself.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::protocol::sums::Introduction;
use fedra_common::{Error, Result, ensure};
use fedra_identity::{Credentials, Signed, is_fingerprint};
use fedra_proto::Statement;
use prost::Message;

use crate::refusal;

/// With two members, each could take its own share from a total and have the other's.
const MIN_MEMBERS: usize = 3;

/// The encodings leave room for the sum of this many shares.
pub const MAX_MEMBERS: usize = 256;

/// The highest threshold in a cohort. A gate takes 32 bytes for each count below it.
pub const MAX_MIN_ROWS: u32 = 1000;

/// A site's key also signs its TLS handshakes, none of which starts like this.
const SIGNED_PREFIX: &[u8] = b"fedra secure sums 1: introduction\0";

/// The fingerprint of each member's key, by the member's name. A member's *place* is the position of its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cohort(BTreeMap<String, String>);

impl Cohort {
    pub fn new(members: BTreeMap<String, String>) -> Result<Self> {
        let count = members.len();
        ensure!(
            (MIN_MEMBERS..=MAX_MEMBERS).contains(&count),
            "a cohort has from {MIN_MEMBERS} to {MAX_MEMBERS} sites, not {count}"
        );
        let mut keys = BTreeSet::new();
        for (name, key) in &members {
            if !is_fingerprint(key) {
                return Err(Error::invalid(format!("the key of {name:?} is no fingerprint such as \"SHA256:...\""))
                    .with_help("`fedra pki cohort` prints the cohort from the sites' certificates"));
            }
            ensure!(keys.insert(key), "{name:?} has the key of another site");
        }
        Ok(Self(members))
    }

    pub fn members(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    /// The place and the name of the member that has these credentials.
    pub fn find(&self, credentials: &Credentials) -> Result<(usize, &str)> {
        let own = credentials.fingerprint();
        let found = self.0.iter().enumerate().find(|(_, (_, key))| **key == own);
        found.map(|(place, (name, _))| (place, name.as_str())).ok_or_else(|| {
            refusal(format!("its `cohort` does not have its own key, {own}"))
                .with_help("a site's new key must go into the `cohort` of every member")
        })
    }

    /// The members' names, for a message.
    pub fn names(&self) -> String {
        Vec::from_iter(self.0.keys().map(|name| name.escape_debug().to_string())).join(", ")
    }
}

/// What a site says of itself for one session.
pub struct Member {
    pub name: String,
    pub cohort: Cohort,
    /// The highest threshold of its data sets.
    pub min_rows: u32,
    pub(crate) exchange_key: Vec<u8>,
}

impl Member {
    pub(crate) fn introduce(self, credentials: &Credentials) -> Result<Introduction> {
        let Self { name, cohort, min_rows, exchange_key } = self;
        let cohort = cohort.0.into_iter().collect();
        let statement = Statement { name, cohort, min_rows, exchange_key: exchange_key.into() }.encode_to_vec();
        let Signed { certificate, signature } = credentials.sign(&[SIGNED_PREFIX, &statement].concat())?;
        Ok(Introduction { statement: statement.into(), certificate: certificate.into(), signature: signature.into() })
    }

    /// Reads an introduction, and checks that it is signed with the key which its own cohort has for its name. Whether
    /// that is the right cohort is for the caller to check.
    pub fn read(introduction: &Introduction) -> Result<Self> {
        let Introduction { statement, certificate, signature } = introduction;
        let Statement { name, cohort, min_rows, exchange_key } =
            Statement::decode(&statement[..]).map_err(|_| Error::invalid("an introduction cannot be read"))?;
        let cohort = Cohort::new(cohort.into_iter().collect())?;
        let signed = Signed { certificate: certificate.to_vec(), signature: signature.to_vec() };
        let signer = signed.signer_of(&[SIGNED_PREFIX, statement].concat());
        ensure!(
            signer.is_some() && signer.as_ref() == cohort.0.get(&name),
            "the introduction of {name:?} is not signed with that site's key"
        );
        ensure!(min_rows <= MAX_MIN_ROWS, "in a cohort, `min_rows` is at most {MAX_MIN_ROWS}");
        Ok(Self { name, cohort, min_rows, exchange_key: exchange_key.into() })
    }
}
