//! Parquet files with flat columns of numbers, booleans and text.

mod durations;
mod pages;
mod read;
mod write;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub use read::{column_names_of, read};
pub use write::write;

use fedra_common::{Error, Result};

fn damaged(cause: impl ToString) -> Error {
    Error::invalid("the Parquet file is damaged, or uses a feature that fedra lacks")
        .with_help(
            "fedra reads Parquet files that are not encrypted, and compressed with snappy, gzip, zstd or nothing",
        )
        .with_private(cause.to_string())
}

/// The library panics on some damaged files. That is an error like any other, so the process's panic hook stays quiet.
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
