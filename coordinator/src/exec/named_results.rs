//! The results that a script has named with `output`. They become one JSON file when it ends, which reaches a client as
//! any file that the job has written does.

use std::collections::HashSet;

use fedra_common::memory::Buffer;
use fedra_common::{Error, ErrorKind, Result, Shape, ensure};

/// The file's name, unless the job states another.
pub const OUTPUTS_FILE: &str = "outputs.json";

const VERSION: u32 = 1;

#[derive(Default)]
pub struct NamedResults {
    names: HashSet<String>,
    /// The results' objects, with commas between them.
    json: JsonText,
}

impl NamedResults {
    pub fn add(&mut self, name: &str, object: &JsonText) -> Result<()> {
        ensure!(!self.names.contains(name), "the script has an output named `{name}` already");
        self.json.push(&format!("{}\n{}", if self.names.is_empty() { "" } else { "," }, object.text()))?;
        self.names.insert(name.into());
        Ok(())
    }

    /// The file's text, if the script has named any result.
    pub fn document(&self) -> Option<String> {
        (!self.names.is_empty()).then(|| format!("{{\"version\":{VERSION},\"outputs\":[{}\n]}}\n", self.json.text()))
    }
}

/// A text of limited size that is charged to the memory budget.
#[derive(Default)]
pub struct JsonText(Buffer<u8>);

impl JsonText {
    pub const MAX_BYTES: usize = 256 << 20;

    pub fn push(&mut self, text: &str) -> Result<()> {
        if self.0.len() + text.len() > Self::MAX_BYTES {
            return Err(too_large());
        }
        self.0.extend_from_slice(text.as_bytes())
    }

    /// Fails for a value that could not fit, before it is fetched.
    pub fn check_cells(shape: Shape) -> Result<()> {
        if shape.cells().max(shape.rows).max(shape.cols) > Self::MAX_BYTES / 8 { Err(too_large()) } else { Ok(()) }
    }

    fn text(&self) -> &str {
        std::str::from_utf8(&self.0).expect("it is made of strings")
    }

    pub fn into_bytes(self) -> Buffer<u8> {
        self.0
    }
}

fn too_large() -> Error {
    let message = format!("a model, or a script's outputs, may take {} MB as JSON", JsonText::MAX_BYTES >> 20);
    Error::new(ErrorKind::TooLarge, message).with_help("`write` a large matrix to a file of its own")
}
