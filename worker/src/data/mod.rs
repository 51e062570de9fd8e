//! The site's data: loading it, checking it, and writing the results that stay at the site.

pub mod catalog;
pub mod eviction;
pub mod inspect;
pub mod output;
pub mod pairing;
pub mod people;
mod published;
pub mod relay;
pub mod snapshots;
pub mod spark;
pub mod spool;
pub mod table;
pub mod texts;
pub mod values;
