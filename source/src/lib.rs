//! Reads and writes tables in every file format. `docs/reference/files.md` describes the formats and their options.
//!
//! The caller opens a file itself, since a worker must control what is opened, and hands it over as a [`SourceFile`]. A
//! [`Reader`] finds its format in the table of `format/mod.rs`, and reads it through that format's `Source`. What holds
//! for every format, such as missing codes, column types and compression, is done once, by the reader.
//!
//! Errors name a cause and no path. A line and its text go in the error's private part.

mod blocks;
mod builder;
pub mod child;
mod columns;
mod compress;
pub mod credentials;
mod entries;
mod file;
mod folder;
mod format;
mod header;
mod missing;
mod output;
pub mod postgres;
mod read_options;
mod reader;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod totals;
mod typing;

use fedra_common::Matrix;
use fedra_common::data::frame::Frame;
pub use fedra_common::protocol::udf::Options;

pub use compress::CompressedMatrix;
pub use file::SourceFile;
pub use format::federated::{FederatedPart, federated_parts};
pub use format::{data_set_name, has_known_extension};
pub use output::{write, write_document, write_with_quota};
pub use read_options::ReadOptions;
pub use reader::{Reader, TableSink, Typed};
pub use source::Version;

/// What a read gives and a write takes.
#[derive(Clone, Debug)]
pub enum Contents {
    Matrix { cells: Matrix, names: Option<Vec<String>> },
    Frame(Frame),
    Scalar { text: String, value_type: String },
}

impl Contents {
    fn unnamed(cells: Matrix) -> Self {
        Self::Matrix { cells, names: None }
    }

    /// The cells of a matrix, or the numbers of a frame.
    pub fn numbers(&self) -> Option<&Matrix> {
        match self {
            Self::Matrix { cells, .. } => Some(cells),
            Self::Frame(frame) => Some(&frame.numbers),
            Self::Scalar { .. } => None,
        }
    }
}
