//! What a study's hash covers.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::Study;

impl Study {
    /// What sites know a study by. The names of the script's files are left out, so it is the same on any machine.
    /// `docs/reference/audit.md` states the layout.
    pub fn hash(&self) -> String {
        let mut hash = Sha256::new();
        let add = |hash: &mut Sha256, text: &str| {
            hash.update(format!("{}\n", text.len()));
            hash.update(text);
        };
        if let Some(script) = &self.script {
            hash.update(format!("{}\n", script.files.len()));
            for file in script.files.iter() {
                add(&mut hash, &file.text);
            }
            for (name, value) in BTreeMap::from_iter(&script.arguments) {
                add(&mut hash, name);
                add(&mut hash, value);
            }
        }
        // No length starts with a letter, so none of the following can pass for an argument.
        for repeat in &self.repeats {
            hash.update(format!("source {} {}\n", repeat.statement, repeat.file));
        }
        for input in &self.inputs {
            hash.update("input\n");
            add(&mut hash, &input.path);
            add(&mut hash, &input.sha256);
        }
        format!("{:x}", hash.finalize())
    }

    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.bytes).fold(0, u64::saturating_add)
    }
}
