//! Parquet files with flat columns of numbers, booleans and text.

mod read;
mod write;

pub use read::read;
pub use write::write;
