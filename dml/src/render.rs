//! Shows a diagnostic the way rustc does.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::diagnostic::Diagnostic;
use crate::source::{Sources, Span};

/// The most characters shown within and after a span.
const CONTEXT: usize = 120;

impl Sources {
    /// Renders a diagnostic as plain text with no final line break. Of a span over several lines, only the first is
    /// shown.
    pub fn render(&self, diagnostic: &Diagnostic) -> String {
        let mut error = Group::with_title(Level::ERROR.secondary_title(printable(&diagnostic.message)));
        if let Some(span) = diagnostic.span {
            error = self.quote(error, span);
        }
        if let Some(help) = &diagnostic.help {
            error = error.element(Level::HELP.message(printable(help)));
        }
        let notes = diagnostic
            .notes
            .iter()
            .map(|(span, note)| self.quote(Group::with_title(Level::NOTE.secondary_title(printable(note))), *span));
        let groups: Vec<_> = [error].into_iter().chain(notes).collect();
        Renderer::plain().render(&groups)
    }

    fn quote<'a>(&self, group: Group<'a>, span: Span) -> Group<'a> {
        let line = self.line(span);
        let length = line.rest.floor_char_boundary(span.end.saturating_sub(span.start) as usize);
        let (marked, after) = line.rest.split_at(length);
        // The renderer counts the column from the start of the line, so it cuts that side itself.
        let (before, marked, after) = (printable(line.before), head(marked), head(after));
        let snippet = Snippet::source(format!("{before}{marked}{after}"))
            .path(printable(self.location(span).file))
            .line_start(line.number)
            .annotation(AnnotationKind::Primary.span(before.len()..before.len() + marked.len()));
        group.element(snippet)
    }
}

fn head(text: &str) -> String {
    match text.char_indices().nth(CONTEXT) {
        Some((cut, _)) => printable(&text[..cut]) + "...",
        None => printable(text),
    }
}

/// Replaces the characters that could steer a terminal or reorder what it shows.
fn printable(text: &str) -> String {
    let harmless = |character: char| match character {
        '\n' | '\t' => character,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().map(harmless).collect()
}
