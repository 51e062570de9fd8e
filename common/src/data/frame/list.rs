//! A list of texts in the form in which a site sends it.

use std::sync::Arc;

use crate::memory::Buffer;
use crate::{Error, Result};

/// Texts end to end, each after its length, as they travel. Clones share the bytes.
#[derive(Clone, Debug, Default)]
pub struct TextList(pub(crate) Arc<Buffer<u8>>);

impl TextList {
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut bytes = Buffer::new();
        for text in texts {
            let length = u32::try_from(text.len()).map_err(|_| Error::invalid("a text is longer than 4 GiB"))?;
            bytes.extend_from_slice(&length.to_le_bytes())?;
            bytes.extend_from_slice(text.as_bytes())?;
        }
        Ok(Self(Arc::new(bytes)))
    }

    pub fn from_bytes(bytes: Buffer<u8>) -> Self {
        Self(Arc::new(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Iterates over the texts. The bytes may come from a peer, so malformed ones give an error, which is the last
    /// item.
    pub fn iter(&self) -> impl Iterator<Item = Result<&str>> {
        let mut unread = &self.0[..];
        std::iter::from_fn(move || {
            let bytes = Some(std::mem::take(&mut unread)).filter(|bytes| !bytes.is_empty())?;
            let text = bytes.split_first_chunk().and_then(|(length, rest)| {
                let (text, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                str::from_utf8(text).ok().inspect(|_| unread = rest)
            });
            Some(text.ok_or_else(|| Error::invalid("a text is cut short, or is not UTF-8")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_texts_reads_back_unless_it_is_cut() {
        let list = TextList::new(["", "Zürich"]).unwrap();
        assert_eq!(list.iter().collect::<Result<Vec<_>>>().unwrap(), ["", "Zürich"]);
        for length in [2, 9] {
            let cut = TextList(Arc::new(Buffer::copied(&list.0[..length]).unwrap()));
            assert!(cut.iter().last().unwrap().is_err());
        }
    }
}
