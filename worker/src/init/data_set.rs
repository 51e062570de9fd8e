//! Drafts the data set of one export: which columns are visible, and their types and categories.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fedra_common::data::frame::ColumnType;
use fedra_common::policy::Policy;
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary, PersonEntry};
use fedra_common::{Error, Result};

use super::export::{Export, Table};
use super::person::Choice;
use super::profile::Profile;
use super::{cause, is_wide_matrix};
use crate::config::DataSetDraft;
use crate::data::people::People;
use crate::data::values::ColumnView;

/// A column of fractions with more distinct values than this is a measurement, and is not searched for codes.
const MAX_CODES: usize = 20_000;

pub struct Drafted {
    pub draft: DataSetDraft,
    /// The names of the columns that look like they would tell who someone is.
    pub left_out: Vec<String>,
    /// The columns that cannot be read with the options as they are, each with its cause.
    pub unreadable: Vec<(String, Error)>,
}

/// A visible column, and what is still to be found out about it.
struct Visible {
    col: usize,
    entry: ColumnEntry,
    /// Whether it has few values, and these may be published.
    lists_categories: bool,
    /// Whether its numbers may turn out to be codes, once their spellings are known.
    may_be_codes: bool,
    is_named_as_code: bool,
}

struct Drafter<'a> {
    export: &'a Export<'a>,
    table: &'a Table,
    people: Option<People>,
    policy: Policy,
    missing: BTreeMap<String, Vec<String>>,
    /// Remarks on visible columns, for the steward.
    remarks: Vec<String>,
}

pub fn draft(name: String, file: String, export: &Export, person: Option<Choice>, policy: Policy) -> Result<Drafted> {
    let (table, has_names) = (export.table()?, export.has_names()?);
    let read_people = |person: &Choice| People::of(&export.read(std::slice::from_ref(&person.column), &[])?, 0);
    let people = person.as_ref().map(read_people).transpose()?;
    let mut drafter = Drafter { export, table: &table, people, policy, missing: BTreeMap::new(), remarks: Vec::new() };
    let (mut visible, mut left_out, mut unreadable) = (Vec::new(), Vec::new(), table.unreadable.clone());

    let lists_columns = !is_wide_matrix(&table, has_names);
    for (col, is_nameable) in table.nameable().into_iter().enumerate().filter(|_| lists_columns) {
        let column = ColumnView { frame: &table.frame, col };
        let (name, profile) = (column.name().to_owned(), Profile::new(column, drafter.people.as_ref())?);
        match (person.as_ref().filter(|person| person.column == name), profile.suspicion()) {
            _ if !is_nameable => left_out.push((name, "it has no name of its own")),
            (Some(person), _) if person.is_visible => visible.push(Visible::key(col, column)),
            (Some(_), _) => left_out.push((name, "it holds the people's names, which serve only to count them")),
            _ if let Some(error) = drafter.unclear_dates(&profile) => unreadable.push((name, error)),
            (None, Some(suspicion)) => left_out.push((name, suspicion.reason())),
            (None, None) => visible.push(drafter.offer(col, &profile, has_names)),
        }
    }
    if lists_columns && visible.is_empty() {
        let reasons = left_out.iter().take(5).map(|(name, reason)| format!("{name:?}: {reason}"));
        return Err(Error::invalid(format!("no column can be offered ({})", Vec::from_iter(reasons).join("; ")))
            .with_help("if that is mistaken, write its data set yourself"));
    }
    drafter.complete(&mut visible)?;

    let mut comments = drafter.comments(lists_columns);
    if !left_out.is_empty() || !unreadable.is_empty() {
        comments.push("Left out. To offer one, add it to `columns`.".into());
    }
    comments.extend(left_out.iter().map(|(name, reason)| format!("  {name:?}: {reason}")));
    comments.extend(unreadable.iter().map(|(name, error)| format!("  {name:?}: {}", cause(error))));
    let has_one_row = drafter.people.as_ref().map(|people| people.most_rows <= 1);
    let dictionary = DataDictionary {
        width: if lists_columns { visible.len() } else { table.frame.columns.len() },
        columns: visible.into_iter().map(|column| column.entry).collect(),
        person: person.as_ref().map(|it| PersonEntry { column: it.is_visible.then(|| it.column.clone()), has_one_row }),
        policy,
        has_output: false,
    };
    let (read, person, missing) = (export.options.clone(), person.map(|person| person.column), drafter.missing);
    let draft = DataSetDraft { name, file, read, person, dictionary, lists_columns, missing, comments };
    Ok(Drafted { draft, left_out: left_out.into_iter().map(|(name, _)| name).collect(), unreadable })
}

impl Visible {
    /// A column that is offered with its type alone.
    fn key(col: usize, column: ColumnView) -> Self {
        let entry = ColumnEntry::new(column.name().into(), column.kind());
        Self { col, entry, lists_categories: false, may_be_codes: false, is_named_as_code: false }
    }
}

impl Drafter<'_> {
    /// Why a column of texts that look like dates is not read as dates.
    fn unclear_dates(&self, profile: &Profile) -> Option<Error> {
        if !profile.looks_like_dates() || profile.name.is_code() {
            return None;
        }
        let name = profile.column.name().to_owned();
        self.export.read(std::slice::from_ref(&name), &[(name.clone(), ColumnType::Date)]).err()
    }

    fn offer(&mut self, col: usize, profile: &Profile, has_names: bool) -> Visible {
        let mut visible = Visible::key(col, profile.column);
        let (has_few_values, is_number) = (profile.has_few_values(), visible.entry.kind == ColumnType::Fp64);
        let is_mixed = profile.column.kind() == ColumnType::String && profile.is_mostly_numbers();
        let is_measured = is_mixed && !profile.name.is_code() && (profile.has_fractions() || !has_few_values);
        if is_measured {
            self.remarks.push(format!(
                "{:?} has numbers and words. If the words mean missing, list them in `missing` and state \"number\".",
                visible.entry.name
            ));
        } else if has_few_values && visible.entry.kind.holds_text() {
            visible.entry.kind = ColumnType::Category;
        }
        // Without a header, nothing says that the words are not names.
        visible.lists_categories = has_few_values && !is_measured && (has_names || is_number);
        visible.is_named_as_code = profile.name.is_code();
        visible.may_be_codes = is_number && profile.has_fractions() && profile.values.len() <= MAX_CODES;
        visible
    }

    /// Reads the columns that are or may be text again, as text, and settles their types and categories.
    fn complete(&mut self, visible: &mut [Visible]) -> Result<()> {
        let respelt = visible.iter().filter(|column| column.may_be_codes || column.entry.kind.holds_text());
        let stated = |kind: ColumnType| if kind.holds_text() { kind } else { ColumnType::Text };
        let types: Vec<_> = respelt.map(|column| (column.entry.name.clone(), stated(column.entry.kind))).collect();
        let names: Vec<String> = types.iter().map(|(name, _)| name.clone()).collect();
        let spelled = (!names.is_empty()).then(|| self.export.read(&names, &types)).transpose()?;
        let positions: HashMap<&String, usize> = names.iter().zip(0..).collect();

        for column in visible {
            let found = ColumnView { frame: &self.table.frame, col: column.col };
            let as_text = spelled.as_ref().zip(positions.get(&column.entry.name));
            let as_text = as_text.map(|(frame, &col)| ColumnView { frame, col });
            if let Some(as_text) = as_text.filter(|_| column.may_be_codes)
                && (column.is_named_as_code || has_two_spellings(found, as_text)?)
            {
                column.entry.kind = ColumnType::Text;
                column.lists_categories = Profile::new(as_text, self.people.as_ref())?.has_few_values();
                self.remarks
                    .push(format!("{:?} seems to hold codes, so it is text: 1.10 is not 1.1.", column.entry.name));
            }
            let stated = as_text.filter(|_| column.entry.kind.holds_text()).unwrap_or(found);
            self.settle_values(column, found, stated)?;
        }
        Ok(())
    }

    /// Finds a column's missing codes and categories. It is `found` with no type stated, and `stated` with its type.
    fn settle_values(&mut self, column: &mut Visible, found: ColumnView, stated: ColumnView) -> Result<()> {
        if !column.lists_categories && !column.entry.kind.holds_text() {
            return Ok(());
        }
        let (mut codes, mut categories) = (BTreeSet::new(), Vec::new());
        let lists_categories = column.lists_categories && self.policy.single_values;
        for value in stated.value_counts(self.people.as_ref())?.iter() {
            // A column that is stated to be text keeps `NA` as a word, unless it is listed.
            if found.is_missing(value.row) {
                codes.insert(stated.label(value.row));
            } else if lists_categories && value.people >= self.policy.min_rows as usize {
                categories.push((stated.number(value.row), stated.label(value.row)));
            }
        }
        // The order of the rows or of the counts would tell of the data.
        categories.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        column.entry.categories = categories.into_iter().map(|(_, label)| label).collect();
        if !codes.is_empty() {
            self.missing.insert(column.entry.name.clone(), codes.into_iter().collect());
        }
        Ok(())
    }

    fn comments(&mut self, lists_columns: bool) -> Vec<String> {
        let mut comments = Vec::new();
        if !lists_columns {
            comments.push(
                "This is a wide matrix with no names. All its columns are visible, and none was examined.".into(),
            );
        }
        if self.people.is_none() {
            comments.push("No column seems to say who a row is about, so `min_rows` counts rows.".into());
            comments.push("If a person can have several, state the column as `person`, and run `--check`.".into());
        }
        comments.append(&mut self.remarks);
        comments
    }
}

/// Whether two texts with decimals are one number, as `345.10` and `345.1` are.
fn has_two_spellings(numbers: ColumnView, texts: ColumnView) -> Result<bool> {
    let mut seen = BTreeSet::new();
    let values = texts.value_counts(None)?;
    let decimals = values.iter().filter(|it| !numbers.is_missing(it.row) && texts.label(it.row).contains(['.', ',']));
    Ok(decimals.into_iter().any(|value| !seen.insert(numbers.number(value.row).to_bits())))
}
