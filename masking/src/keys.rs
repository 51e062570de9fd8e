//! The keys that a cohort's members agree for one job. They are never stored.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey, X25519};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use fedra_common::protocol::sums::Introduction;
use fedra_common::{Error, Result, ensure};

use crate::cohort::{Cohort, Member};
use crate::digest::{Digest, Hasher, random_key};
use crate::refusal;

/// What a site shares with one other member.
pub struct Pair {
    pub place: usize,
    pub mask_key: Digest,
    seal_key: Digest,
}

pub struct Keys {
    pub pairs: Vec<Pair>,
    /// The key that all members share, and the coordinator never has. The first member draws it.
    pub group: Option<Digest>,
    /// The highest threshold that any member has signed.
    pub min_rows: u32,
}

impl Keys {
    /// Checks that the roster has exactly the members of `cohort`, and derives a key with each from all of it.
    pub fn agree(cohort: &Cohort, place: usize, own: &PrivateKey, roster: &[Introduction]) -> Result<Self> {
        let names = cohort.members().keys();
        ensure!(roster.len() == names.len(), "it has {} sites, and the cohort {}", roster.len(), names.len());
        let transcript = Hasher::new("roster").with_all(roster.iter().map(|it| &it.statement)).finish();
        let (mut pairs, mut min_rows) = (Vec::new(), 0);
        for (at, (introduction, name)) in roster.iter().zip(names).enumerate() {
            let member = Member::read(introduction)?;
            ensure!(member.name == *name, "it has {:?} in the place of {name:?}", member.name);
            ensure!(member.cohort == *cohort, "{name:?} states another cohort");
            min_rows = member.min_rows.max(min_rows);
            if at != place {
                let key = UnparsedPublicKey::new(&X25519, &member.exchange_key);
                let unusable = Error::invalid(format!("the key of {name:?} cannot be used"));
                pairs.push(agreement::agree(own, key, unusable, |secret| Ok(Pair::new(at, secret, &transcript)))?);
            }
        }
        Ok(Self { pairs, group: (place == 0).then(random_key), min_rows })
    }

    /// The group key for each other member in turn, if this site has drawn it.
    pub fn seal_group_key(&self) -> Vec<Vec<u8>> {
        let seal = |pair: &Pair, group: &Digest| {
            let mut sealed = group.to_vec();
            let nonce = pair.cipher().seal_in_place_append_tag(Aad::empty(), &mut sealed).expect("the text is short");
            [&nonce.as_ref()[..], &sealed].concat()
        };
        self.group.iter().flat_map(|group| self.pairs.iter().map(|pair| seal(pair, group))).collect()
    }

    pub fn unseal_group_key(&mut self, sealed: &[u8]) -> Result<()> {
        let unsealed = sealed.split_first_chunk::<NONCE_LEN>().and_then(|(nonce, sealed)| {
            let mut text = sealed.to_vec();
            let first = self.pairs.first().filter(|pair| pair.place == 0)?;
            let key = first.cipher().open_in_place(Nonce::from(nonce), Aad::empty(), &mut text).ok()?;
            Digest::try_from(&*key).ok()
        });
        self.group = Some(unsealed.ok_or_else(|| refusal("the group key is not from its cohort's first site"))?);
        Ok(())
    }
}

impl Pair {
    fn new(place: usize, secret: &[u8], transcript: &Digest) -> Self {
        let root = Salt::new(HKDF_SHA256, transcript).extract(secret);
        let [mask_key, seal_key] = [b"masks", b"seals"].map(|purpose| {
            let mut key = Digest::default();
            root.expand(&[purpose], HKDF_SHA256).and_then(|it| it.fill(&mut key)).expect("the key has 32 bytes");
            key
        });
        Self { place, mask_key, seal_key }
    }

    fn cipher(&self) -> RandomizedNonceKey {
        RandomizedNonceKey::new(&AES_256_GCM, &self.seal_key).expect("the key has 32 bytes")
    }
}
