//! The bounds that keep time, memory and stack small for any input.

/// The height of a syntax tree, so every pass may recurse. Parentheses make no node and have a count of their own.
pub const NESTING: usize = 200;

/// The bytes in a script and all the files that it sources.
pub const SOURCE_BYTES: usize = 16 << 20;

/// The files that a script sources, at any depth.
pub const SOURCED_FILES: usize = 1000;

/// The `namespace::function` names that all `source` statements bring in.
pub const IMPORTED_NAMES: usize = 250_000;

/// The characters in a name.
pub const NAME_LENGTH: usize = 255;

/// The parameters of one function, and likewise its results.
pub const PARAMETERS: usize = 255;

/// The errors reported by one run.
pub const ERRORS: usize = 20;
