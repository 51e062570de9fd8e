//! What a steward reads of a study. Each text in it has its control and invisible characters spelled out.

use std::path::PathBuf;

use fedra_common::table;

use super::{Request, one_line};
use crate::approval::{Approvals, Input, ScriptFile, escape_unprintable};

/// An input file of text up to this size is shown whole.
const MAX_SHOWN_INPUT_BYTES: u64 = 2000;

/// Tells the files of fedra's own library. This crate does not have them, since it knows no DML.
#[derive(Clone, Copy)]
pub struct Library {
    /// Whether a name is of the kind that the library's files have.
    pub is_library_name: fn(&str) -> bool,
    /// Whether the library has a file of this name with exactly this text.
    pub has: fn(&str, &str) -> bool,
}

pub struct Listing {
    /// A line for each argument, such as `$k = "3"`.
    pub arguments: Vec<String>,
    pub files: Vec<ListedFile>,
    /// How many files are left out, since this site's library has the same text.
    pub library_files: usize,
    pub inputs: Vec<ListedInput>,
}

pub struct ListedFile {
    pub name: String,
    /// Whether it has the name of a file of the library, and another text.
    pub is_altered: bool,
    pub lines: Vec<String>,
}

pub struct ListedInput {
    pub name: String,
    pub size: String,
    pub contents: InputContents,
}

pub enum InputContents {
    Lines(Vec<String>),
    /// It is too large to show, or is no text.
    KeptIn(PathBuf),
    /// The inputs were over `limits.inputs`.
    NotSent,
}

impl Listing {
    pub fn of(Request { id, study, .. }: &Request, approvals: &Approvals, library: Library) -> Self {
        let own = study.files.iter().filter(|file| !(library.has)(&file.name, &file.text));
        let files = Vec::from_iter(own.map(|ScriptFile { name, text }| ListedFile {
            name: one_line(name),
            is_altered: (library.is_library_name)(name),
            lines: lines(text),
        }));
        let mut kept = approvals.inputs(id, study).into_iter().flatten();
        Self {
            arguments: study.arguments.iter().map(|(name, value)| format!("${} = {value:?}", one_line(name))).collect(),
            library_files: study.files.len() - files.len(),
            files,
            inputs: study.inputs.iter().map(|input| ListedInput::of(input, kept.next())).collect(),
        }
    }
}

impl ListedInput {
    fn of(input: &Input, kept: Option<PathBuf>) -> Self {
        let is_small = input.bytes <= MAX_SHOWN_INPUT_BYTES;
        let contents = match kept {
            None => InputContents::NotSent,
            Some(file) if is_small && let Ok(text) = std::fs::read_to_string(&file) => {
                InputContents::Lines(lines(&text))
            }
            Some(file) => InputContents::KeptIn(file),
        };
        Self { name: one_line(&input.path), size: table::bytes(input.bytes as f64), contents }
    }
}

fn lines(text: &str) -> Vec<String> {
    text.split_terminator('\n').map(escape_unprintable).collect()
}
