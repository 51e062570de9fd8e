//! What a script's hash covers.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::Script;

impl Script {
    /// Sites know a script by the SHA-256 of this. File names are left out, so it is the same on any machine.
    /// `docs/audit.md` states the layout.
    pub fn hashed_text(&self) -> String {
        let arguments = BTreeMap::from_iter(&self.arguments).into_iter().flat_map(|(name, value)| [name, value]);
        let mut layout = format!("{}\n", self.files.len());
        for text in self.files.iter().map(|file| &file.text).chain(arguments) {
            write!(layout, "{}\n{text}", text.len()).expect("a string takes any text");
        }
        layout
    }
}
