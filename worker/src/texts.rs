//! The texts of the frames that a job has opened, and which of them it may be told.

use std::sync::Arc;

use fedra_common::disclosure::{Policy, Release};
use fedra_common::frame::{ColumnType, Dictionary, Frame, TextList};
use fedra_common::memory::Buffer;
use fedra_common::{Matrix, Result, levels};

/// What a frame has beside its numbers and names.
pub struct Texts {
    pub column_types: Vec<ColumnType>,
    pub codes: Matrix,
    pub checks: Matrix,
    dictionary: Arc<Dictionary>,
}

impl Texts {
    pub fn of(frame: &Frame) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            column_types: frame.columns.iter().map(|column| column.kind).collect(),
            codes: frame.texts.clone(),
            checks: frame.checks()?,
            dictionary: frame.dictionary.clone(),
        }))
    }
}

/// One for each frame. They outlast the frames' values, whose codes live on in other values.
#[derive(Default)]
pub struct Glossaries(Vec<Glossary>);

struct Glossary {
    texts: Arc<Texts>,
    policy: Policy,
    /// The codes that `min_rows` rows hold, rising, each with whether it has left as a distinct value. They are
    /// counted in the file itself, so nothing that a job computes can make a rare text common.
    common: Option<Buffer<(f64, bool)>>,
}

impl Glossaries {
    pub fn add(&mut self, texts: &Arc<Texts>, policy: Policy) {
        if !self.0.iter().any(|known| Arc::ptr_eq(&known.texts, texts) && known.policy == policy) {
            self.0.push(Glossary { texts: texts.clone(), policy, common: None });
        }
    }

    /// Notes distinct values that have passed the release check.
    pub fn unlock(&mut self, released: &Matrix) -> Result<()> {
        let is_locked = |policy: Policy| policy.release == Release::Aggregates && policy.single_values;
        self.0.iter_mut().filter(|it| is_locked(it.policy)).try_for_each(|glossary| glossary.unlock(released))
    }

    /// The texts that may be told. A locked text and one that the site lacks are left out alike.
    pub fn look_up(&self, codes: &[f64]) -> Result<TextList> {
        TextList::new(self.0.iter().flat_map(|glossary| codes.iter().filter_map(|&code| glossary.get(code))))
    }
}

impl Glossary {
    fn unlock(&mut self, released: &Matrix) -> Result<()> {
        let common = match &mut self.common {
            Some(common) => common,
            uncounted => {
                let (all, mut common) = (levels::of(&self.texts.codes)?, Buffer::new());
                let mut enough = levels::iter(&all).filter(|&(_, rows)| rows >= f64::from(self.policy.min_rows));
                enough.try_for_each(|(code, _)| common.push((code, false)))?;
                uncounted.insert(common)
            }
        };
        for (code, _) in levels::iter(released) {
            position(common, code).into_iter().for_each(|at| common[at].1 = true);
        }
        Ok(())
    }

    fn get(&self, code: f64) -> Option<&str> {
        let is_unlocked = |common: &Buffer<_>| position(common, code).is_some_and(|at| common[at].1);
        let may_tell = self.policy.release == Release::Rows || self.common.as_ref().is_some_and(is_unlocked);
        self.texts.dictionary.get(code).filter(|_| may_tell)
    }
}

fn position(common: &[(f64, bool)], code: f64) -> Option<usize> {
    common.binary_search_by(|(other, _)| other.total_cmp(&code)).ok()
}
