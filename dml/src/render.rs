//! Shows a diagnostic the way rustc does.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::diagnostic::Diagnostic;
use crate::source::{Sources, Span};

/// The most characters shown before, within and after a span.
const CONTEXT: usize = 80;

impl Sources {
    /// Plain text with no final line break. Of a span over several lines, only the first is shown.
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
        // Lines are cut already, so the renderer gets room for the widest, which is all tabs.
        Renderer::plain().term_width(16 * CONTEXT).render(&groups)
    }

    fn quote<'a>(&self, group: Group<'a>, span: Span) -> Group<'a> {
        let line = self.line(span);
        let length = line.rest.floor_char_boundary(span.end.saturating_sub(span.start) as usize);
        let (marked, after) = line.rest.split_at(length);
        let (before, marked, after) = (tail(line.before), head(marked), head(after));
        let snippet = Snippet::source(format!("{before}{marked}{after}"))
            .line_start(line.number)
            .annotation(AnnotationKind::Primary.span(before.len()..before.len() + marked.len()));
        // A snippet would count its column in the cut line, so the place is given separately.
        let place = self.location(span);
        group.element(Origin::path(printable(place.file)).line(place.line).char_column(place.column)).element(snippet)
    }
}

fn head(text: &str) -> String {
    match text.char_indices().nth(CONTEXT) {
        Some((cut, _)) => printable(&text[..cut]) + "...",
        None => printable(text),
    }
}

fn tail(text: &str) -> String {
    match text.char_indices().nth_back(CONTEXT) {
        Some((cut, _)) => format!("...{}", printable(&text[cut..])),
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
