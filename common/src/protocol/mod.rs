//! What a coordinator and a site say to each other: requests and replies, and their form on the wire.

pub mod dictionary;
pub mod evaluation;
pub mod sums;
pub mod udf;
pub mod wire;
