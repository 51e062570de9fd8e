//! The lasting secret that a site mixes into the seed of `rand`. Without it, an analyst would know each row's
//! random number, and could use them to single rows out. It also conceals a hash of cells, which could be guessed at.

use std::io::{self, Read, Write};
use std::sync::Mutex;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use fedra_common::{Error, ErrorKind, Result};
use fedra_disk::durable;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

/// The secret's file. It lies beside the audit log, or else in the data folder, where its leading dot keeps it
/// from being served.
const FILE: &str = ".fedra-secret";

/// The secret, once it has been read.
#[derive(Default)]
pub struct Secret(Mutex<Option<[u8; 32]>>);

impl Secret {
    /// The seed that the site uses in place of `seed`. The first call reads the secret from `folder`, or creates it.
    pub fn mix(&self, folder: &Dir, seed: u64) -> Result<u64> {
        Ok(self.stream(folder, seed)?.next_u64())
    }

    /// A stand-in for a hash that only this site can compute. It is another word of the stream than [`Self::mix`]
    /// gives, so that a seed of the analyst's choosing cannot test a guess at the hash.
    pub fn conceal(&self, folder: &Dir, hash: u64) -> Result<u64> {
        let mut stream = self.stream(folder, hash)?;
        stream.set_word_pos(2);
        Ok(stream.next_u64())
    }

    fn stream(&self, folder: &Dir, number: u64) -> Result<ChaCha20Rng> {
        let mut known = self.0.lock().expect("never poisoned");
        let secret = match *known {
            Some(secret) => secret,
            None => *known.insert(read_or_create(folder).map_err(|cause| {
                Error::new(ErrorKind::Refused, format!("random numbers for its rows need its file `{FILE}`: {cause}"))
                    .with_help(format!("the site's steward can make it with `head -c 32 /dev/urandom > {FILE}`"))
            })?),
        };
        let mut cipher = ChaCha20Rng::from_seed(secret);
        cipher.set_stream(number);
        Ok(cipher)
    }
}

fn read_or_create(folder: &Dir) -> io::Result<[u8; 32]> {
    if !folder.exists(FILE) {
        create(folder)?;
    }
    let mut secret = [0; 32];
    folder.open(FILE)?.read_exact(&mut secret)?;
    Ok(secret)
}

/// Writes a new secret. The file gets its name only once it is whole, so that a power cut cannot leave an empty one.
fn create(folder: &Dir) -> io::Result<()> {
    let draft = format!("{FILE}.{:016x}", rand::random::<u64>());
    let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
    let written = file.write_all(&rand::random::<[u8; 32]>()).and_then(|()| file.sync_all());
    // A link, unlike a rename, keeps a secret that another process has just made. Not every file system has links.
    let published = written.and_then(|()| match folder.hard_link(&draft, folder, FILE) {
        Err(_) if !folder.exists(FILE) => folder.rename(&draft, folder, FILE),
        _ => Ok(()),
    });
    drop(folder.remove_file(&draft));
    published?;
    folder.open(".").and_then(|folder| folder.sync_all()).or_else(durable::ignore_unsyncable)
}
