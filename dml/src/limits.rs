//! The bounds that keep time, memory and stack small for any input.

/// The greatest height of a syntax tree, so that every pass may recurse. Parentheses make no node, and are counted
/// separately against the same limit.
pub const NESTING: usize = 200;

/// The most bytes in a script and all the files that it sources.
pub const SOURCE_BYTES: usize = 16 << 20;

/// The most files that a script may source, at any depth.
pub const SOURCED_FILES: usize = 1000;

/// The most `namespace::function` names that all `source` statements may bring in.
pub const IMPORTED_NAMES: usize = 250_000;

/// The most characters in a name.
pub const NAME_LENGTH: usize = 255;

/// The most parameters of one function, and likewise the most results.
pub const PARAMETERS: usize = 255;

/// The most errors that one run reports.
pub const ERRORS: usize = 20;
