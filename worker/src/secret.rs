//! The lasting secret that a site mixes into the seed of `rand`. Without it, an analyst would know each row's
//! random number, and could use them to single rows out.

use std::io::{self, Read, Write};
use std::sync::Mutex;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use fedra_common::{Error, ErrorKind, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

/// Beside the audit log, or else in the data folder, where its leading dot keeps it from being served.
const FILE: &str = ".fedra-secret";

#[derive(Default)]
pub struct Secret(Mutex<Option<[u8; 32]>>);

impl Secret {
    /// The first call reads the secret, or makes it.
    pub fn mix(&self, folder: &Dir, seed: u64) -> Result<u64> {
        let mut known = self.0.lock().expect("never poisoned");
        let secret = match *known {
            Some(secret) => secret,
            None => *known.insert(read_or_create(folder).map_err(|cause| {
                Error::new(ErrorKind::Refused, format!("random numbers for its rows need its file `{FILE}`: {cause}"))
                    .with_help(format!("the site's steward can make it with `head -c 32 /dev/urandom > {FILE}`"))
            })?),
        };
        let mut cipher = ChaCha20Rng::from_seed(secret);
        cipher.set_stream(seed);
        Ok(cipher.next_u64())
    }
}

fn read_or_create(folder: &Dir) -> io::Result<[u8; 32]> {
    let mut secret: [u8; 32] = rand::random();
    if folder.exists(FILE) {
        folder.open(FILE)?.read_exact(&mut secret)?;
    } else {
        let mut file = folder.open_with(FILE, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
        file.write_all(&secret).and_then(|()| file.sync_all())?;
    }
    Ok(secret)
}
