//! Source files, and places in them.

use std::fmt;

/// A range of bytes in one of a program's [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }
}

/// Where a span starts. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub file: &'a str,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The text of a script (file 0) and of the files that it sources.
#[derive(Debug, Default)]
pub struct Sources {
    files: Vec<File>,
    /// Each path by which a file was opened, and the file's number.
    pub(crate) paths: Vec<(String, u32)>,
    /// For each `source` statement outside the library that led to a file which was already loaded: the number of such
    /// statements before it, repeated or not, and that file's number. With the files' texts this decides what the
    /// program is, whatever the files are called.
    pub repeats: Vec<(u32, u32)>,
}

#[derive(Debug)]
struct File {
    name: String,
    text: String,
    /// The offset of each `\n`.
    line_breaks: Vec<usize>,
}

/// The line on which a span starts, split at that point.
pub(crate) struct Line<'a> {
    pub number: usize,
    pub before: &'a str,
    pub rest: &'a str,
}

impl Sources {
    /// Stores a file with no byte order mark and with `\n` for every line ending, and returns its number and text.
    pub(crate) fn add(&mut self, name: &str, text: &str) -> (u32, &str) {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let line_breaks = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let number = self.files.len();
        self.files.push(File { name: name.to_owned(), text, line_breaks });
        (number as u32, &self.files[number].text)
    }

    /// The name and text of each file, in the order of loading.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|file| (file.name.as_str(), file.text.as_str()))
    }

    /// The path and text of each file outside the library, once for each path by which it was opened.
    pub fn opened(&self) -> impl Iterator<Item = (&str, &str)> {
        self.paths.iter().map(|(path, file)| (path.as_str(), self.files[*file as usize].text.as_str()))
    }

    pub fn location(&self, span: Span) -> Location<'_> {
        let line = self.line(span);
        Location { file: &self.file(span).name, line: line.number, column: line.before.chars().count() + 1 }
    }

    pub fn text(&self, span: Span) -> &str {
        self.file(span).text.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    /// The whole line on which a span starts.
    pub fn line_text(&self, span: Span) -> String {
        let Line { before, rest, .. } = self.line(span);
        [before, rest].concat()
    }

    pub(crate) fn line(&self, span: Span) -> Line<'_> {
        let File { text, line_breaks, .. } = self.file(span);
        let offset = text.floor_char_boundary(span.start as usize);
        let index = line_breaks.partition_point(|&line_break| line_break < offset);
        let start = line_breaks[..index].last().map_or(0, |line_break| line_break + 1);
        let end = line_breaks.get(index).copied().unwrap_or(text.len());
        Line { number: index + 1, before: &text[start..offset], rest: &text[offset..end] }
    }

    /// The file of a span. A span from another program reads as empty: reporting one error must not cause another.
    fn file(&self, span: Span) -> &File {
        static MISSING: File = File { name: String::new(), text: String::new(), line_breaks: Vec::new() };
        self.files.get(span.file as usize).unwrap_or(&MISSING)
    }
}
