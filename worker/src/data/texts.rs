//! The texts of a loaded frame.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fedra_common::Result;
use fedra_common::data::Stored;
use fedra_common::data::frame::{ColumnType, Dictionary, Frame, TextList, text_code};
use fedra_common::data::streamed::{SpoolFile, Storage};
use fedra_common::memory::Buffer;

/// What a frame has beside its numbers and names.
pub struct Texts {
    pub column_types: Vec<ColumnType>,
    /// Each cell's [code](fedra_common::data::frame::Cell::code).
    pub codes: Stored,
    /// Each cell's [check](fedra_common::data::frame::Cell::check).
    pub checks: Stored,
    pub store: Arc<TextStore>,
}

/// The text of each code.
pub enum TextStore {
    InMemory(Arc<Dictionary>),
    Spooled(SpooledTexts),
}

impl Texts {
    pub fn of(frame: &Frame) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            column_types: frame.columns.iter().map(|column| column.kind).collect(),
            codes: frame.texts.clone().into(),
            checks: frame.checks()?.into(),
            store: TextStore::InMemory(frame.dictionary.clone()).into(),
        }))
    }

    /// Applies `change` to both `codes` and `checks`, for example to repeat their rows.
    pub fn map(&self, change: impl Fn(&Stored) -> Result<Stored>) -> Result<Arc<Self>> {
        let (codes, checks) = (change(&self.codes)?, change(&self.checks)?);
        Ok(Arc::new(Self { column_types: self.column_types.clone(), codes, checks, store: self.store.clone() }))
    }

    /// As [`Stored::for_job`].
    pub fn for_job(&self, cancelled: &Arc<AtomicBool>) -> Arc<Self> {
        self.map(|cells| Ok(cells.for_job(cancelled))).expect("the change cannot fail")
    }

    /// A dictionary with at least those of these codes that the frame has.
    pub fn dictionary_for(&self, codes: &[f64]) -> Result<Arc<Dictionary>> {
        match &*self.store {
            TextStore::InMemory(dictionary) => Ok(dictionary.clone()),
            TextStore::Spooled(texts) => texts.find(codes).map(Arc::new),
        }
    }
}

/// The texts of a streamed frame, which may have a different one in every row. They are only needed to name the few
/// codes that leave, so they lie on disk with no index: the list of each batch, one after the other.
#[derive(Default)]
pub struct SpooledTexts {
    file: Option<Arc<dyn SpoolFile>>,
    /// The offset and length of each list.
    lists: Vec<(u64, usize)>,
}

impl SpooledTexts {
    pub fn add(&mut self, batch: &Dictionary, storage: &dyn Storage) -> Result<()> {
        let list = TextList::new(batch.iter().map(|(_, text)| text))?;
        if !list.bytes().is_empty() {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(storage.create()?),
            };
            self.lists.push((file.append(&[list.bytes()])?, list.bytes().len()));
        }
        Ok(())
    }

    fn find(&self, codes: &[f64]) -> Result<Dictionary> {
        let (mut wanted, mut found) =
            (Buffer::collect(codes.iter().map(|code| code.to_bits()))?, Dictionary::default());
        wanted.sort_unstable();
        let Some(file) = self.file.as_ref().filter(|_| !codes.is_empty()) else { return Ok(found) };
        for &(offset, length) in &self.lists {
            let mut bytes = Buffer::filled(length, 0)?;
            file.read_at(&mut bytes, offset)?;
            for text in TextList::from_bytes(bytes).iter() {
                let text = text?;
                if wanted.binary_search(&text_code(text).to_bits()).is_ok() {
                    found.insert(text)?;
                }
            }
        }
        Ok(found)
    }
}
