//! Hashes, and the streams of random words that keys expand to.

use aws_lc_rs::cipher::{AES_256, EncryptingKey, EncryptionContext, UnboundCipherKey};
use aws_lc_rs::{digest, hmac};
use fedra_common::Result;
use fedra_common::memory::Buffer;

/// A SHA-256 hash, or a key of that size.
pub type Digest = [u8; 32];

/// Hashes a list of fields. Each comes with its length, so no two lists give the same bytes.
pub struct Hasher(digest::Context);

impl Hasher {
    /// `purpose` keeps hashes that are made for different uses apart.
    pub fn new(purpose: &str) -> Self {
        Self(digest::Context::new(&digest::SHA256)).with(purpose)
    }

    pub fn with(mut self, field: impl AsRef<[u8]>) -> Self {
        self.0.update(&(field.as_ref().len() as u64).to_le_bytes());
        self.0.update(field.as_ref());
        self
    }

    pub fn with_number(self, number: usize) -> Self {
        self.with((number as u64).to_le_bytes())
    }

    pub fn with_all<T: AsRef<[u8]>>(self, fields: impl ExactSizeIterator<Item = T>) -> Self {
        let counted = self.with_number(fields.len());
        fields.fold(counted, Self::with)
    }

    pub fn finish(self) -> Digest {
        self.0.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }
}

/// The key that a longer-lived one gives for one context.
pub fn derive(key: &Digest, context: &Digest) -> Digest {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), context).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

pub fn random_key() -> Digest {
    let mut key = Digest::default();
    aws_lc_rs::rand::fill(&mut key).expect("the system has random numbers");
    key
}

/// The first words of AES-256 in counter mode. Each key serves one stream, so the counter starts at zero.
pub fn stream(key: &Digest, length: usize) -> Result<Buffer<u64>> {
    let mut words = Buffer::filled(length, 0)?;
    let cipher = UnboundCipherKey::new(&AES_256, key).and_then(EncryptingKey::ctr).expect("the key has 32 bytes");
    let counter = EncryptionContext::Iv128([0; 16].into());
    cipher.less_safe_encrypt(bytemuck::cast_slice_mut(&mut words), counter).expect("counter mode takes any length");
    Ok(words)
}
