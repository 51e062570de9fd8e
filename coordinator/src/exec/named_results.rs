//! The results that a script has named with `output`. They become one JSON file when it ends, which reaches a client as
//! any file that the job has written does.

use std::collections::HashSet;

use fedra_common::memory::Buffer;
use fedra_common::{Error, ErrorKind, Result, Shape, ensure};

/// The file's name, unless the job states another.
pub const OUTPUTS_FILE: &str = "outputs.json";

const VERSION: u32 = 1;
const MAX_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct NamedResults {
    names: HashSet<String>,
    /// The results' objects, with commas between them.
    json: Buffer<u8>,
    /// The length of the ones that are whole.
    finished: usize,
}

impl NamedResults {
    /// Opens a result's object, and writes its name.
    pub fn begin(&mut self, name: &str) -> Result<()> {
        ensure!(self.names.insert(name.into()), "the script has an output named `{name}` already");
        self.push(&format!("{}\n{{\"name\":{},", if self.finished > 0 { "," } else { "" }, serde_json::json!(name)))
    }

    pub fn push(&mut self, text: &str) -> Result<()> {
        if self.json.len() + text.len() > MAX_BYTES {
            return Err(too_large());
        }
        self.json.extend_from_slice(text.as_bytes())
    }

    /// Keeps what has been written since [`begin`](Self::begin), if it is whole.
    pub fn end(&mut self, is_whole: bool) {
        self.finished = if is_whole { self.json.len() } else { self.finished };
        self.json.truncate(self.finished);
    }

    /// Fails for a value that could not fit, before it is fetched.
    pub fn check_cells(shape: Shape) -> Result<()> {
        if shape.cells().max(shape.rows).max(shape.cols) > MAX_BYTES / 8 { Err(too_large()) } else { Ok(()) }
    }

    /// The file's text, if the script has named any result.
    pub fn document(&self) -> Option<String> {
        let outputs = std::str::from_utf8(&self.json[..self.finished]).expect("it is made of strings");
        (self.finished > 0).then(|| format!("{{\"version\":{VERSION},\"outputs\":[{outputs}\n]}}\n"))
    }
}

fn too_large() -> Error {
    Error::new(ErrorKind::TooLarge, format!("a script's outputs may take {} MB as JSON", MAX_BYTES >> 20))
        .with_help("`write` a large result to a file of its own")
}
