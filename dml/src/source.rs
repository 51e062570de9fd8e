//! Source files, and places in them.

/// A range of bytes in one of a program's [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

/// The text of a script (file 0) and of the files that it sources.
#[derive(Debug, Default)]
pub struct Sources {}
