//! A site's side of the secure sums of one job.

use std::sync::Arc;

use aws_lc_rs::agreement::{PrivateKey, X25519};
use fedra_common::exec::total::Terms;
use fedra_common::protocol::sums::{Introduction, Share, Sum};
use fedra_common::{Result, ensure};
use fedra_identity::Credentials;
use prost::Message;

use crate::cohort::{Cohort, Member};
use crate::digest::{Digest, Hasher, derive, random_key, stream};
use crate::keys::Keys;
use crate::layout::{CHECK, FIRST_CELL, FIRST_FLAG, HAS_SMALL_CELL, Layout, OUT_OF_RANGE, Parts, Sign};
use crate::tallies::Tallies;
use crate::{claim, gate, refusal};

pub struct Party {
    place: usize,
    cohort: Cohort,
    exchange_key: PrivateKey,
    introduction: Introduction,
    /// The keys for the latest roster, or why there are none.
    keys: Result<Keys>,
    last_sum: u64,
}

impl Party {
    /// Draws the session's key, and signs it. `min_rows` is the highest threshold of the site's data sets.
    pub fn new(cohort: &Cohort, credentials: &Credentials, min_rows: u32) -> Result<Self> {
        let (place, name) = cohort.find(credentials)?;
        let exchange_key = PrivateKey::generate(&X25519).expect("the system has random numbers");
        let public = exchange_key.compute_public_key().expect("an X25519 key has one").as_ref().to_vec();
        let member = Member { name: name.into(), cohort: cohort.clone(), min_rows, exchange_key: public };
        let (introduction, keys) = (member.introduce(credentials)?, Err(refusal(NO_KEYS)));
        Ok(Self { place, cohort: cohort.clone(), exchange_key, introduction, keys, last_sum: 0 })
    }

    pub fn introduction(&self) -> &Introduction {
        &self.introduction
    }

    /// The position of the site's name in its cohort.
    pub fn place(&self) -> usize {
        self.place
    }

    /// Agrees keys with the members' sessions, in place of any earlier ones. The first member returns the group key,
    /// sealed for each of the others. If the roster is wrong, each later sum says why.
    pub fn accept_roster(&mut self, roster: &[Introduction]) -> Vec<Vec<u8>> {
        let agree = || {
            let keys = Keys::agree(&self.cohort, self.place, &self.exchange_key, roster)?;
            ensure!(roster[self.place] == self.introduction, "it has another session of this site");
            Ok(keys)
        };
        self.keys = agree().map_err(|error: fedra_common::Error| {
            refusal(format!("the coordinator's roster is not that of its `cohort`: {}", error.message))
        });
        self.keys.as_ref().map(Keys::seal_group_key).unwrap_or_default()
    }

    pub fn accept_group_key(&mut self, sealed: &[u8]) {
        if let Ok(keys) = &mut self.keys
            && let Err(error) = keys.unseal_group_key(sealed)
        {
            self.keys = Err(error);
        }
    }

    /// The site's share of a sum. `label` is a hash of how the terms were computed.
    pub fn share(&mut self, sum: &Sum, label: &Digest, terms: &Terms, tallies: &Tallies) -> Result<Share> {
        // A mask that met two values would give away their difference.
        if sum.number <= self.last_sum {
            return Err(refusal(format!(
                "it takes each sum once, and number {} follows {}",
                sum.number, self.last_sum
            )));
        }
        self.last_sum = sum.number;
        let keys = self.keys.as_ref().map_err(Clone::clone)?;
        // A coordinator that could raise the threshold at will would find a count by where the gate shuts.
        ensure!(sum.min_rows <= keys.min_rows, "the highest `min_rows` in its cohort is {}", keys.min_rows);
        let group_key = keys.group.as_ref().ok_or_else(|| refusal(NO_KEYS))?;

        let gated = tallies.gated(&sum.gate, sum.min_rows)?;
        let slots = gated.counts.len().saturating_mul(gate::slots_per_tally(sum.min_rows));
        let layout = Layout::new(sum.encoding, terms, gated.cell_flags.len(), slots);
        let context = derive(group_key, &context(sum, label, layout));

        // The share starts as noise, which is what a set flag is, and a number that must not be told.
        let mut words = stream(&random_key(), layout.words())?;
        let Parts { signals, slots, value } = layout.parts(&mut words);
        signals[CHECK] = 0;
        keep_set(&mut signals[HAS_SMALL_CELL..], &[gated.is_unsafe]);
        keep_set(&mut signals[FIRST_CELL..], &gated.cell_flags);
        if !gated.is_unsafe {
            write_value(layout, terms, value)?;
        }
        if !slots.is_empty() {
            let is_first = self.place == 0;
            let key =
                gate::lock(&derive(group_key, &context), &gated.counts, gated.group, sum.min_rows, is_first, slots)?;
            if is_first {
                layout.combine_values(value, Sign::Plus, &stream(&key, value.len())?);
            }
        }
        for pair in &keys.pairs {
            let sign = if self.place < pair.place { Sign::Plus } else { Sign::Minus };
            layout.combine(&mut words, sign, &stream(&derive(&pair.mask_key, &context), layout.words())?);
        }
        Ok(Share(Arc::new(words)))
    }
}

const NO_KEYS: &str = "it has agreed no keys with the other sites of its `cohort`";

/// A hash of all that must be the same at two sites for their masks to cancel.
fn context(sum: &Sum, label: &Digest, layout: Layout) -> Digest {
    let asked = fedra_proto::Sum::from(Sum { ids: Vec::new(), ..sum.clone() }).encode_to_vec();
    let sizes = [layout.cell_flags, layout.slots, layout.flags, layout.numbers, layout.claims];
    sizes.into_iter().fold(Hasher::new("sum").with(asked).with(label), Hasher::with_number).finish()
}

/// Turns noise into flags.
fn keep_set(words: &mut [u64], are_set: &[bool]) {
    words.iter_mut().zip(are_set).filter(|(_, is_set)| !**is_set).for_each(|(word, _)| *word = 0);
}

/// Writes the terms over noise. If a number does not fit, it leaves only noise, whose first word is then the flag that
/// says so. Zeros would not do: a later total less this one would be the site's own number.
fn write_value(layout: Layout, terms: &Terms, value: &mut [u64]) -> Result<()> {
    let (rest, claims) = value.split_at_mut(layout.first_claim());
    let (flags, numbers) = rest.split_at_mut(layout.first_number());
    terms.claims.iter().zip(claims.as_chunks_mut().0).for_each(|(&own, words)| claim::write(own, words));
    flags[OUT_OF_RANGE] = 0;
    keep_set(&mut flags[FIRST_FLAG..], &terms.flags);
    let fixed_point = layout.fixed_point;
    for (at, words) in numbers.chunks_exact_mut(fixed_point.words).enumerate() {
        let number = (terms.number)(at);
        let odd = number.non_finite();
        if !odd.map_or_else(|| fixed_point.encode(&number, words), |_| fixed_point.has_flags) {
            value.copy_from_slice(&stream(&random_key(), value.len())?);
            return Ok(());
        }
        if fixed_point.has_flags {
            let are_set =
                [f64::INFINITY, f64::NEG_INFINITY].map(|sign| odd.is_some_and(|odd| odd.is_nan() || odd == sign));
            keep_set(&mut flags[layout.flags_of(at)..], &are_set);
        }
    }
    Ok(())
}
