//! Measures a footer's schema before the library builds it by recursion, which a deep one would end with a stack
//! overflow. The schema is a list of Thrift structs in depth-first order, each with its number of children.

use fedra_common::{Error, Result};

use super::codecs::varint;
use super::damaged;

const MAX_DEPTH: usize = 50;

/// A generous guess at what the library keeps for each element of the schema, apart from its path.
const ELEMENT_BYTES: usize = 1024;

// The types of Thrift's compact protocol.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I32: u8 = 5;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

#[derive(Default)]
struct Element {
    name_bytes: usize,
    children: usize,
}

/// The memory that the schema takes once it is decoded. Fails if it is nested too deeply.
pub fn schema_memory(mut footer: &[u8]) -> Result<usize> {
    let unreadable = || damaged("its schema cannot be read");
    // For each group around the next element, the children that are still to come and the size of its path.
    let (mut groups, mut memory) = (Vec::<(usize, usize)>::new(), 0usize);
    for _ in 0..count_elements(&mut footer).ok_or_else(unreadable)? {
        let mut element = Element::default();
        read_struct(&mut footer, &mut Vec::new(), &mut element).ok_or_else(unreadable)?;
        let mut path_bytes = size_of::<String>() + element.name_bytes;
        if let Some((children, above)) = groups.last_mut() {
            *children -= 1;
            path_bytes += *above;
        }
        memory = memory.saturating_add(ELEMENT_BYTES + path_bytes);
        groups.push((element.children, path_bytes));
        while groups.pop_if(|(children, _)| *children == 0).is_some() {}
        if groups.len() > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "the Parquet file has values nested more than {MAX_DEPTH} levels deep"
            ))
            .with_help("export it without its nested columns"));
        }
    }
    Ok(memory)
}

/// Moves to the first element of the schema, which only the file's version may come before.
fn count_elements(bytes: &mut &[u8]) -> Option<usize> {
    let mut field = field_header(bytes, 0)?;
    if field == (1, I32) {
        number(bytes)?;
        field = field_header(bytes, 1)?;
    }
    let header = *bytes.split_off_first().filter(|&header| field == (2, LIST) && header & 15 == STRUCT)?;
    if header >> 4 == 15 { number(bytes) } else { Some(usize::from(header >> 4)) }
}

/// Passes over a struct of an element, which the field numbers of `path` lead to.
///
/// The library reads a field by its number and ignores the stated type. So each field must have the type of the
/// specification, or the library might find other elements in these bytes.
fn read_struct(bytes: &mut &[u8], path: &mut Vec<usize>, element: &mut Element) -> Option<()> {
    // Fields and logical types from these numbers on are unknown to the library, which skips them by their types.
    const LATER_FIELDS: usize = 11;
    const LATER_TYPES: usize = 20;
    let mut last = 0;
    while *bytes.first()? != 0 {
        let (field, kind) = field_header(bytes, last)?;
        path.push(field);
        let is_later = matches!(path[..], [(LATER_FIELDS..), ..] | [10, (LATER_TYPES..), ..]) && path.len() < 8;
        match (&path[..], kind) {
            ([4], BINARY) => element.name_bytes = text(bytes)?.len(),
            ([5], I32) => element.children = number(bytes).filter(|zigzag| zigzag % 2 == 0)? / 2,
            ([1..=3 | 6..=9] | [10, 5, 1 | 2] | [10, 18, 2], I32) => _ = number(bytes)?,
            ([10, 17 | 18, 1], BINARY) => _ = text(bytes)?,
            ([10, 10 | 16, 1], BYTE) => _ = bytes.split_off_first()?,
            ([10, 7 | 8, 1] | [10, 10, 2], TRUE | FALSE) => {}
            ([10] | [10, _] | [10, 7 | 8, 2] | [10, 7 | 8, 2, _], STRUCT) => read_struct(bytes, path, element)?,
            (_, TRUE | FALSE) if is_later => {}
            (_, I32) if is_later => _ = number(bytes)?,
            (_, BINARY) if is_later => _ = text(bytes)?,
            (_, STRUCT) if is_later => read_struct(bytes, path, element)?,
            _ => return None,
        }
        last = path.pop()?;
    }
    bytes.split_off_first().map(drop)
}

/// The number and the type of the field after the one numbered `last`.
fn field_header(bytes: &mut &[u8], last: usize) -> Option<(usize, u8)> {
    let header = *bytes.split_off_first()?;
    let field = match header >> 4 {
        0 => number(bytes).filter(|zigzag| zigzag % 2 == 0)? / 2,
        step => last + usize::from(step),
    };
    (field <= i16::MAX as usize).then_some((field, header & 15))
}

fn number(bytes: &mut &[u8]) -> Option<usize> {
    varint(bytes).filter(|&number| number <= u32::MAX as usize)
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = number(bytes)?;
    bytes.split_off(..length)
}
