//! Makes up one table: which columns are keys, and which people lack which values.

use std::sync::Arc;

use fedra_common::data::frame::{Column, ColumnType, Dictionary, Frame, spelling};
use fedra_common::memory::Buffer;
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary};
use fedra_common::text::folded;
use fedra_common::{Dense, Result, Shape};
use fedra_source::Contents;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::cells::Cells;
use super::layout::{Layout, Row, people_missing};
use super::{Dictionaries, random};
use crate::column_name::ColumnName;

/// The first identifier of a person and of a row. They are whole numbers, so a key that is text in one table joins with
/// one that is a number in another.
const FIRST_PERSON: usize = 100_001;
const FIRST_ROW: usize = 1;

pub struct Site<'a> {
    pub name: &'a str,
    pub dictionaries: &'a Dictionaries,
    pub layout: Layout,
    pub seed: u64,
}

impl Site<'_> {
    /// The table of a data set, and the name of its `person` column.
    pub fn table(&self, name: &str) -> Result<(Contents, Option<String>)> {
        let dictionary = &self.dictionaries[name];
        let rows = self.layout.rows(dictionary)?;
        if dictionary.columns.is_empty() {
            let mut random = random(self.seed, &[self.name, name]);
            let cell = |_, _| f64::from(random.random_range(1..=1000)) / 10.0;
            let cells = Dense::from_fn(Shape::new(rows.len(), dictionary.width), cell)?.into();
            // With no header, a hidden column could not be told from the others.
            return Ok((Contents::Matrix { cells, names: None }, None));
        }
        let (entries, person) = with_person(dictionary);
        let shape = Shape::new(rows.len(), entries.len());
        let (mut numbers, mut texts) = (Buffer::filled(shape.cells(), 0.0)?, Buffer::filled(shape.cells(), 0.0)?);
        let (mut columns, mut words) = (Vec::new(), Dictionary::default());
        for (col, entry) in entries.iter().enumerate() {
            let (cells, labels) = self.column(name, entry, person.as_deref(), &rows)?;
            let is_whole = cells.iter().all(|&cell| ColumnType::Int64.fit(cell).is_some());
            let kind = match entry.kind {
                kind if kind.holds_text() => ColumnType::Text,
                ColumnType::Date | ColumnType::Boolean => entry.kind,
                _ if is_whole => ColumnType::Int64,
                _ => ColumnType::Fp64,
            };
            for (row, &cell) in cells.iter().enumerate() {
                numbers[row * shape.cols + col] = cell;
                if kind.holds_text() && !cell.is_nan() {
                    let label = labels.get(cell as usize).cloned().unwrap_or_else(|| spelling(cell));
                    texts[row * shape.cols + col] = words.insert(&label)?;
                }
            }
            columns.push(Column { name: entry.name.clone(), kind });
        }
        let (numbers, texts) = (Dense::new(shape, numbers).into(), Dense::new(shape, texts).into());
        Ok((Contents::Frame(Frame { columns, numbers, texts, dictionary: Arc::new(words) }), person))
    }

    /// The cells of a column. If it has labels, the cells are positions among them.
    fn column(
        &self,
        data_set: &str,
        entry: &ColumnEntry,
        person: Option<&str>,
        rows: &[Row],
    ) -> Result<(Buffer<f64>, Vec<String>)> {
        let (name, can_be_key) =
            (folded(&entry.name), entry.categories.is_empty() && entry.kind != ColumnType::Boolean);
        let is_named = |other: &str| folded(other) == name;
        let mut people_elsewhere = self.dictionaries.values().filter_map(|it| it.person.as_ref()?.column.as_deref());
        let key =
            |number: fn(&Row) -> usize| Ok((Buffer::collect(rows.iter().map(|it| number(it) as f64))?, Vec::new()));
        if person.is_some_and(is_named) || (can_be_key && people_elsewhere.any(is_named)) {
            return key(|row| FIRST_PERSON + row.person);
        }
        let words = ColumnName::new(&entry.name);
        let is_shared =
            || self.dictionaries.values().filter(|it| it.columns.iter().any(|it| is_named(&it.name))).count() > 1;
        if can_be_key && entry.range.is_none() && (words.is_key() || words.is_subject()) && is_shared() {
            return key(|row| FIRST_ROW + row.number);
        }

        let (cells, mut random) = (Cells::of(entry), random(self.seed, &[self.name, data_set, &name]));
        // Values are missing among a few people only, so that most rows are complete however many columns there are.
        let missing = people_missing(&self.dictionaries[data_set], self.layout.people);
        let mut ranks = Buffer::collect(0..self.layout.people)?;
        let (complete, incomplete) = ranks.split_at_mut(self.layout.people - 2 * missing);
        complete.shuffle(&mut random);
        incomplete.shuffle(&mut random);
        let cell = |row: &Row| match ranks[row.person] {
            _ if !row.is_first => cells.draw(None, &mut random),
            rank if rank >= self.layout.people - missing => f64::NAN,
            rank => cells.draw(Some(rank), &mut random),
        };
        Ok((Buffer::collect(rows.iter().map(cell))?, cells.into_labels()))
    }
}

/// The columns of a table's file, and which of them is the `person`. A hidden one gets a name that no other has.
fn with_person(dictionary: &DataDictionary) -> (Vec<ColumnEntry>, Option<String>) {
    let mut entries = dictionary.columns.clone();
    let Some(person) = &dictionary.person else { return (entries, None) };
    let has = |name: &str| dictionary.columns.iter().any(|column| folded(&column.name) == folded(name));
    let mut name = person.column.clone().unwrap_or("hidden_person".into());
    while person.column.is_none() && has(&name) {
        name.push('_');
    }
    if !has(&name) {
        entries.push(ColumnEntry::new(name.clone(), ColumnType::Fp64));
    }
    (entries, Some(name))
}
