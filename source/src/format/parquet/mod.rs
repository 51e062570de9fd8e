//! Parquet files, through the library's Arrow reader.
//!
//! The library believes the sizes that a file states, unpacks a page with no limit, and follows a schema's nesting by
//! recursion. So the footer is looked over before it gets it, and it gets the pages from `chunk`, already unpacked and
//! charged to the memory budget.

mod ahead;
mod chunk;
mod codecs;
mod column;
mod fields;
mod footer;
mod nesting;
mod table;
#[cfg(test)]
mod tests;
mod values;
mod write;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use fedra_common::{Error, Result};

use self::footer::Footer;
use self::table::Table;
use super::{Format, Magic, Mtd};
use crate::columns::to_frame;
use crate::settings::Settings;
use crate::source::{BatchSink, Projection, Scan, Scratch, Source};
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
        Ok(fields::offered_names(&fields::of(&Footer::read(&self.file.handle)?)?))
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        Table::open(&self.file.handle, &self.settings, columns)?.read()
    }

    fn stream(&self, columns: Projection, scratch: Scratch, sink: &mut BatchSink) -> Result<bool> {
        Table::open(&self.file.handle, &self.settings, columns)?.stream(scratch, sink).map(|()| true)
    }

    fn scan(&self, columns: Projection) -> Result<Option<Box<dyn Scan + '_>>> {
        let table = Table::open(&self.file.handle, &self.settings, columns)?;
        Ok(if table.needs_no_typing() { Some(Box::new(table)) } else { None })
    }
}

fn damaged(cause: impl ToString) -> Error {
    Error::invalid("the Parquet file is damaged, or uses a feature that fedra lacks")
        .with_help("copy or export the file again, with no encryption")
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
