//! Holds back the rows that may be notes or totals, until a record below them or the sheet's end shows what they are.

use fedra_common::{Error, Result};

use super::layout::Layout;
use super::rows::Row;
use crate::format::csv::number::is_number_in_any_notation;
use crate::header::may_stand_for_number;
use crate::settings::Settings;
use crate::totals::{self, Terms};
use crate::typing::dates::is_date_or_duration;

/// The most rows that a footer has. A longer run of such rows is data.
const MAX_ROWS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Record,
    Totals,
    /// A text that no record of this table would have alone.
    Note,
    /// A lone text that is merged across columns. It heads a section or ends the sheet.
    Heading,
    /// Words below a blank row, which could also be a record whose other cells are missing.
    Doubtful,
}

pub struct Footer<'a> {
    layout: &'a Layout,
    settings: &'a Settings,
    /// The last record if nothing is below it, and else the rows below it.
    held: Vec<(Row, Kind)>,
    /// By column of the table, the numbers in the records so far.
    terms: Vec<Terms>,
}

impl<'a> Footer<'a> {
    pub fn new(layout: &'a Layout, settings: &'a Settings) -> Self {
        Self { layout, settings, held: Vec::new(), terms: vec![Terms::default(); layout.columns.len()] }
    }

    /// Takes the next row, and passes on those above it that have turned out to be data.
    pub fn push(&mut self, row: Row, emit: &mut impl FnMut(&Row) -> Result<()>) -> Result<()> {
        if !self.is_started() || self.held.len() == MAX_ROWS {
            self.release(emit)?;
        }
        let kind = self.kind(&row);
        if kind == Kind::Record {
            self.release(emit)?;
        }
        self.held.push((row, kind));
        Ok(())
    }

    /// Decides on the rows that are held at the end of the sheet.
    pub fn finish(mut self, emit: &mut impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let Some(&(ref first, first_kind)) = self.held.first() else { return Ok(()) };
        let has = |wanted| self.held.iter().any(|&(_, kind)| kind == wanted);
        let in_row = |error: Error| error.with_private(format!("row {}", first.index + 1));
        match self.settings.footer {
            Some(true) => Ok(()),
            Some(false) => self.release(emit),
            None if !self.is_started() => self.release(emit),
            None if has(Kind::Totals) => Err(in_row(totals::unclear())),
            None if self.held.iter().all(|&(_, kind)| kind == Kind::Heading) => Ok(()),
            None if first_kind != Kind::Doubtful && first.follows_gap && self.terms.len() > 1 => Ok(()),
            None => Err(in_row(
                Error::invalid("the last rows of the sheet seem to be notes, not data")
                    .with_help("state `footer`: true leaves them out, and false keeps them"),
            )),
        }
    }

    /// Whether the rows that are held may be a footer.
    fn is_started(&self) -> bool {
        self.held.first().is_some_and(|&(_, kind)| kind != Kind::Record)
    }

    fn release(&mut self, emit: &mut impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let keeps_all = self.settings.footer == Some(false);
        for (row, _) in self.held.drain(..).filter(|&(_, kind)| keeps_all || kind != Kind::Heading) {
            if !keeps_all && row.cells.iter().any(|cell| cell.is_summary) {
                return Err(Error::invalid("the table has subtotals among its rows")
                    .with_help("delete them, or state `footer` as false to keep every row")
                    .with_private(format!("row {}", row.index + 1)));
            }
            for cell in &row.cells {
                if let Ok(at) = self.layout.columns.binary_search(&cell.col) {
                    self.terms[at].add(cell.content.number());
                }
            }
            emit(&row)?;
        }
        Ok(())
    }

    fn kind(&self, row: &Row) -> Kind {
        let (is_wide, is_apart) = (self.terms.len() > 1, row.follows_gap || self.is_started());
        let is_average = ["mean", "average", "median"].iter().any(|word| word.eq_ignore_ascii_case(bare_label(row)));
        if row.cells.iter().any(|cell| cell.is_summary)
            || (is_wide && (totals::is_label(bare_label(row).as_bytes()) || (is_apart && is_average)))
            || self.adds_up(row)
        {
            Kind::Totals
        } else if row.has_wide_cell && row.lone_text().is_some() {
            Kind::Heading
        } else if self.is_note(row) {
            Kind::Note
        } else if is_wide && is_apart && self.lacks_values(row) {
            Kind::Doubtful
        } else {
            Kind::Record
        }
    }

    fn adds_up(&self, row: &Row) -> bool {
        totals::adds_up(row.cells.iter().filter_map(|cell| {
            Some((cell.content.number(), self.terms[self.layout.columns.binary_search(&cell.col).ok()?]))
        }))
    }

    /// Whether the row is like `Source: the registry`: a caption and its value, or a lone text with more words than the
    /// cells of its column have.
    fn is_note(&self, row: &Row) -> bool {
        let Some(text) = row.lone_text() else { return row.cells.len() == 2 && row.label().ends_with(':') };
        let first = &row.cells[0];
        let most_words = self.layout.columns.binary_search(&first.col).map_or(0, |at| self.layout.most_words[at]);
        let words = text.split_whitespace().count();
        // In a table of one column every record is alone in its row, so only a sentence among numbers stands out.
        let stands_out = if self.terms.len() > 1 { words > most_words } else { most_words == 0 && words > 2 };
        stands_out && self.is_words(text)
    }

    /// Whether the row is a lone word, or has only words where the records have numbers or dates too.
    fn lacks_values(&self, row: &Row) -> bool {
        (row.cells.len() == 1 || self.layout.most_words.contains(&0))
            && row.cells.iter().all(|cell| cell.content.text().is_some_and(|text| self.is_words(text)))
    }

    /// Whether a text is no number, no date and no way to say "missing".
    fn is_words(&self, text: &str) -> bool {
        let bytes = text.as_bytes();
        text.contains(char::is_alphabetic)
            && !self.settings.is_na_string(bytes)
            && !self.settings.is_default_mark(bytes)
            && !may_stand_for_number(bytes)
            && !is_number_in_any_notation(bytes)
            && !is_date_or_duration(bytes)
    }
}

fn bare_label(row: &Row) -> &str {
    row.label().trim_end_matches(':')
}

/// Whether a row starts with a word such as `Total`, or a caption such as `Exported:`.
pub fn is_labelled(row: &Row) -> bool {
    totals::is_label(row.label().as_bytes()) || row.label().ends_with(':')
}
