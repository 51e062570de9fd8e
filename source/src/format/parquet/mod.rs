//! Parquet files with flat columns of numbers, booleans and text.

mod durations;
mod pages;
mod read;
mod write;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use fedra_common::{Error, Result};

use super::{Format, Magic, Mtd};
use crate::columns::{to_frame, to_matrix};
use crate::settings::{DataType, Settings};
use crate::source::{Projection, Source};
use crate::{Contents, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "parquet",
    extensions: &["parquet"],
    // The byte after `PAR1` tells the file from a CSV header that starts with such a name.
    magic: Magic::Bytes(b"PAR1\x15"),
    open: |file, settings| Box::new(Parquet { file, settings }),
    write_matrix: Some(|out, cells, names, _| write::write(out, &to_frame(cells.clone(), names.map(Vec::from))?)),
    write_frame: Some(|out, frame, _| write::write(out, frame)),
    mtd: Mtd::Standard,
};

struct Parquet {
    file: SourceFile,
    settings: Settings,
}

impl Source for Parquet {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        catching_panics(|| read::column_names(&self.file.handle))
    }

    /// A null is NaN. The result is a matrix unless a frame is asked for.
    fn read(&self, columns: Projection) -> Result<Contents> {
        let frame = catching_panics(|| read::read_frame(&self.file.handle, &self.settings, columns))?;
        if self.settings.data_type == Some(DataType::Frame) { Ok(Contents::Frame(frame)) } else { to_matrix(frame) }
    }
}

fn damaged(cause: impl ToString) -> Error {
    Error::invalid("the Parquet file is damaged, or uses a feature that fedra lacks")
        .with_help(
            "fedra reads Parquet files that are not encrypted, and compressed with snappy, gzip, zstd or nothing",
        )
        .with_private(cause.to_string())
}

/// Runs `decode`, in which the library may panic on a damaged file. That is an error like any other, so the process's
/// panic hook stays quiet.
fn catching_panics<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    let was_decoding = IS_DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    outcome.unwrap_or_else(|_| Err(damaged("the decoder gave up")))
}
