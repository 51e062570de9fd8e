//! The options of a read or a write, from the `.mtd` file and the arguments.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Options;
use crate::format::{FORMATS, Format};
use crate::missing::MissingCodes;
use crate::typing::dates::DateOrder;
use fedra_common::data::frame::ColumnType;
use fedra_common::text::folded;
use fedra_common::{Error, Result, Shape, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    Matrix,
    Frame,
    Scalar,
}

const DATA_TYPES: [(&str, DataType); 3] =
    [("matrix", DataType::Matrix), ("frame", DataType::Frame), ("scalar", DataType::Scalar)];

/// What an empty cell of a named data set's CSV file stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EmptyCell {
    /// What `default` states, or else a missing value.
    #[default]
    Ordinary,
    /// A zero that a program left out, in a frame too.
    Zero,
    /// Either of them.
    Unclear,
}

/// One sheet of a workbook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sheet {
    Named(String),
    /// The place among the visible sheets, counted from 1.
    Numbered(usize),
}

const DATE_ORDERS: [(&str, DateOrder); 2] = [("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst)];

/// Keys that SystemDS writes and that have no effect on values.
const IGNORED_KEYS: [&str; 5] = ["author", "created", "description", "rows_in_block", "cols_in_block"];

/// The checked options. `None` is an option that was not stated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub data_type: Option<DataType>,
    pub value_type: Option<String>,
    pub format: Option<&'static Format>,
    pub rows: Option<usize>,
    pub cols: Option<usize>,
    pub non_zeros: Option<usize>,
    pub schema: Option<Vec<ColumnType>>,
    /// The types that the steward has stated, by the folded names of their columns.
    pub types: BTreeMap<String, ColumnType>,
    /// The positions, among the columns that are read, of those to keep as text because other sites have text there.
    pub text_columns: BTreeSet<usize>,
    pub date_order: Option<DateOrder>,
    pub encoding: Option<&'static Encoding>,
    pub header: Option<bool>,
    pub separator: Option<u8>,
    pub index_separator: Option<u8>,
    /// The index of the first feature in a LIBSVM file.
    pub first_index: Option<usize>,
    /// The number of features that a LIBSVM data set has at other sites.
    pub min_features: usize,
    pub sheet: Option<Sheet>,
    pub decimal_mark: Option<u8>,
    /// Lines to ignore at the top.
    pub skip: Option<usize>,
    /// Whether the last line is to be ignored.
    pub footer: Option<bool>,
    pub fill: Option<bool>,
    pub default: Option<f64>,
    /// The texts that are stated to mean missing in every column.
    pub na_strings: Vec<String>,
    /// Whether `naStrings` is stated as an empty list, which switches the default marks off.
    pub has_no_marks: bool,
    pub missing_codes: MissingCodes,
    /// The folded names of columns that the site's steward says the file has. They help to find its layout, which the
    /// names that a script asks for must never do.
    pub declared_columns: BTreeSet<String>,
    pub sparse: bool,
    pub empty_cell: EmptyCell,
    /// Whether the `.mtd` file has keys that only a program writes.
    pub is_described_by_program: bool,
    /// Whether the file is a site's named data set, and not the argument of DML's `read`.
    pub is_data_set: bool,
    /// Whether the file is one part of a folder, and so does not show all of a column.
    pub is_part: bool,
}

impl Settings {
    pub fn new(mtd: Option<&str>, arguments: &Options) -> Result<Self> {
        let mtd = mtd.map(parse_mtd).transpose()?.unwrap_or_default();
        let is_described_by_program = ["nnz", "created"].iter().any(|&key| mtd.contains_key(key));
        let mut settings = Self { is_described_by_program, ..Self::default() };
        for (key, value) in &mtd {
            settings.set(key, value).map_err(|error| error.within("the .mtd file"))?;
        }
        for (key, value) in arguments {
            let before = settings.clone();
            settings.set(key, value)?;
            // A size of -1 states nothing, so it neither conflicts nor overrides.
            if is_unknown_size(key, value) {
                settings = before;
            } else if mtd.get(key).is_some_and(|stated| !is_unknown_size(key, stated)) {
                ensure!(settings == before, "the argument `{key}` conflicts with the .mtd file");
            }
        }
        Ok(settings)
    }

    /// Adds the defaults of a site's named data set.
    pub fn for_data_set(self, as_frame: bool) -> Self {
        let data_type = Some(if as_frame { DataType::Frame } else { DataType::Matrix });
        let empty_cell = self.find_empty_cell();
        let default = self.default.or(Some(if empty_cell == EmptyCell::Zero { 0.0 } else { f64::NAN }));
        Self { data_type, default, empty_cell, is_data_set: true, ..self }
    }

    /// SystemDS may leave the zeros of a matrix empty, and its `.mtd` file does not say so. It writes a missing value
    /// as `NaN`.
    fn find_empty_cell(&self) -> EmptyCell {
        let Some(cells) = self.rows.zip(self.cols).map(|(rows, cols)| rows.saturating_mul(cols)) else {
            return EmptyCell::Ordinary;
        };
        if self.data_type == Some(DataType::Frame) || self.default.is_some_and(|default| default != 0.0) {
            return EmptyCell::Ordinary;
        }
        match self.non_zeros {
            Some(non_zeros) if non_zeros < cells => EmptyCell::Zero,
            None if self.data_type == Some(DataType::Matrix) => {
                if self.is_described_by_program || self.default.is_some() {
                    EmptyCell::Zero
                } else if self.value_type.is_some() {
                    EmptyCell::Unclear
                } else {
                    EmptyCell::Ordinary
                }
            }
            _ => EmptyCell::Ordinary,
        }
    }

    /// The numbers that mean missing in a column of a named data set, however they are written.
    pub fn missing_numbers_in(&self, column: &str) -> Vec<f64> {
        let marks = self.na_strings.iter().chain(self.missing_codes.get(&folded(column)).into_iter().flatten());
        marks.filter_map(|mark| mark.parse().ok()).filter(|number: &f64| self.is_data_set && !number.is_nan()).collect()
    }

    /// Whether the file is taken for an export whose header, separators and totals must be inferred. One whose `rows`
    /// are stated was written by a program.
    pub fn infers_layout(&self) -> bool {
        self.is_data_set && self.rows.is_none()
    }

    pub fn is_na_string(&self, text: &[u8]) -> bool {
        self.na_strings.iter().any(|mark| mark.as_bytes() == text)
    }

    /// The texts that mean missing in a named data set without being stated, except in a column of text.
    pub fn default_marks(&self) -> &'static [&'static str] {
        if self.is_data_set && !self.has_no_marks { &["NA", "NaN", "?"] } else { &[] }
    }

    pub fn is_default_mark(&self, text: &[u8]) -> bool {
        self.default_marks().iter().any(|mark| mark.as_bytes() == text)
    }

    /// The type that is stated for a named data set's column, which has this position among all the table's columns.
    pub fn stated_type(&self, name: &str, position: usize) -> Option<ColumnType> {
        let by_position = || self.schema.as_ref()?.get(position);
        let by_name = if self.types.is_empty() { None } else { self.types.get(&folded(name)) };
        match *by_name.or_else(by_position)? {
            ColumnType::String => Some(ColumnType::Text),
            ColumnType::Unknown => None,
            kind => Some(kind),
        }
    }

    pub fn states_types(&self) -> bool {
        self.is_data_set && (self.schema.is_some() || !self.types.is_empty())
    }

    /// The separator of a CSV file, as stated or by DML's default.
    pub fn separator_for(&self, path: &Path) -> u8 {
        let is_tsv = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"));
        self.separator.unwrap_or(if is_tsv { b'\t' } else { b',' })
    }

    /// The size of a table that was found to have the shape `found`, if that agrees with `rows` and `cols`.
    pub fn confirm_size(&self, found: Shape) -> Result<Shape> {
        let stated = Shape::new(self.rows.unwrap_or(found.rows), self.cols.unwrap_or(found.cols));
        // A file with no cells cannot always show its other dimension.
        if stated == found || (found == Shape::default() && stated.cells() == 0) {
            return stated.checked();
        }
        let what = if stated.cols == found.cols { "rows" } else { "columns" };
        Err(Error::invalid(format!("the file does not have the stated number of {what}"))
            .with_help("correct `rows` and `cols`, or check that the file is complete and `header` and `sep` are right")
            .with_private(format!("stated {stated}, found {found}")))
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        let option = OptionValue { key, value };
        match key {
            "data_type" => self.data_type = Some(option.one_of(&DATA_TYPES)?),
            "value_type" => self.value_type = Some(option.text()?.to_ascii_lowercase()),
            "format" => self.format = Some(option.one_of(&Vec::from_iter(FORMATS.iter().map(|&it| (it.name, it))))?),
            "rows" => self.rows = option.count()?,
            "cols" => self.cols = option.count()?,
            "nnz" => self.non_zeros = option.count()?,
            "schema" => self.schema = Some(option.schema()?),
            "header" => self.header = Some(option.flag()?),
            "sep" => self.separator = Some(option.separator()?),
            "indSep" => self.index_separator = Some(option.separator()?),
            "first_index" => self.first_index = Some(option.first_index()?),
            "sheet" => self.sheet = Some(option.sheet()?),
            "dec" => self.decimal_mark = Some(option.one_of(&[(".", b'.'), (",", b',')])?),
            "skip" => self.skip = option.count()?,
            "footer" => self.footer = Some(option.flag()?),
            "fill" => self.fill = Some(option.flag()?),
            "default" => self.default = Some(option.number()?),
            "naStrings" => {
                self.na_strings = option.texts();
                self.has_no_marks = self.na_strings.is_empty();
            }
            "dates" => self.date_order = Some(option.one_of(&DATE_ORDERS)?),
            "encoding" => self.encoding = Some(option.encoding()?),
            "sparse" => self.sparse = option.flag()?,
            "privacy" | "fine_grained_privacy" => option.require_no_constraint()?,
            _ if IGNORED_KEYS.contains(&key) => {}
            _ => {
                return Err(Error::invalid(format!("there is no option `{key}`")).with_help(
                    "the options are data_type, value_type, format, rows, cols, nnz, schema, header, sep, indSep, dec, \
                     skip, footer, fill, default, naStrings, dates, encoding, sheet, first_index, sparse and description",
                ));
            }
        }
        Ok(())
    }
}

/// Parses JSON that may have a comma after its last key, as SystemDS accepts.
fn parse_mtd(text: &str) -> Result<Options> {
    // The parser recurses, so deep nesting would overflow the stack.
    const MAX_NESTING: usize = 64;
    let has_few_brackets = text.matches(['[', '{']).count() <= MAX_NESTING;
    serde_json::from_str(text)
        .or_else(|cause| has_few_brackets.then(|| json5::from_str(text).ok()).flatten().ok_or(cause))
        .map_err(|cause| Error::invalid("the .mtd file is not a valid JSON object").with_private(cause.to_string()))
}

fn is_unknown_size(key: &str, value: &Value) -> bool {
    matches!(key, "rows" | "cols" | "nnz") && value.as_f64() == Some(-1.0)
}

/// One option, to be read as the type that its key calls for.
struct OptionValue<'a> {
    key: &'a str,
    value: &'a Value,
}

impl OptionValue<'_> {
    fn expected(&self, what: &str) -> Error {
        Error::invalid(format!("`{}` must be {what}", self.key))
    }

    fn text(&self) -> Result<&str> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    /// The items of a list, or a single item, as texts.
    fn texts(&self) -> Vec<String> {
        let items = self.value.as_array().map_or(std::slice::from_ref(self.value), Vec::as_slice);
        items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), |text| text.trim().into())).collect()
    }

    fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
            self.expected(&format!("one of {}", names.join(", ")))
        })
    }

    fn flag(&self) -> Result<bool> {
        let spelled = || self.value.as_str()?.to_ascii_lowercase().parse().ok();
        self.value.as_bool().or_else(spelled).ok_or_else(|| self.expected("TRUE or FALSE"))
    }

    /// The value as a number. JSON has no NaN, so that comes as a string, or as the null that serialisers put in its
    /// place.
    fn number(&self) -> Result<f64> {
        let number = match self.value {
            Value::Null => Some(f64::NAN),
            Value::String(text) => text.parse().ok(),
            other => other.as_f64(),
        };
        number.ok_or_else(|| self.expected("a number"))
    }

    fn count(&self) -> Result<Option<usize>> {
        match self.number()? {
            -1.0 => Ok(None),
            count if count >= 0.0 && count.fract() == 0.0 => Ok(Some(count as usize)),
            _ => Err(self.expected("a whole number, 0 or more")),
        }
    }

    fn first_index(&self) -> Result<usize> {
        self.count().ok().flatten().filter(|&index| index <= 1).ok_or_else(|| self.expected("0 or 1"))
    }

    fn sheet(&self) -> Result<Sheet> {
        if let Some(name) = self.value.as_str() {
            return Ok(Sheet::Named(name.into()));
        }
        let number = self.count().ok().flatten().filter(|&number| number >= 1);
        number.map(Sheet::Numbered).ok_or_else(|| self.expected("a sheet's name, or its number, counted from 1"))
    }

    fn encoding(&self) -> Result<&'static Encoding> {
        Encoding::for_label_no_replacement(self.text()?.as_bytes())
            .ok_or_else(|| self.expected(r#"the name of an encoding, such as "windows-1252", "shift_jis" or "utf-8""#))
    }

    fn separator(&self) -> Result<u8> {
        match *self.text()?.as_bytes() {
            [b'\\', b't'] => Ok(b'\t'),
            [mark] | [mark, b' '] if !mark.is_ascii_alphanumeric() && !b"\"'\r\n.+-".contains(&mark) => Ok(mark),
            _ => Err(self.expected("one ASCII character that is not a quote, a line break or part of a number")),
        }
    }

    /// Fails if the option states one of SystemDS's privacy constraints, which are a level or lists of cell ranges by
    /// level. fedra does not track them, so data that has one is not used at all.
    fn require_no_constraint(&self) -> Result<()> {
        let is_unconstrained = match self.value {
            Value::String(level) => level.eq_ignore_ascii_case("none"),
            Value::Object(ranges) => ranges.values().all(|list| list.as_array().is_some_and(Vec::is_empty)),
            _ => false,
        };
        if is_unconstrained {
            return Ok(());
        }
        Err(Error::invalid(format!("`{}` states a constraint that fedra does not enforce", self.key)).with_help(
            "what may leave a site is set by `release`, `min_rows` and `columns` in its site.toml; the data's owner \
             can state the rule there, and then remove this option",
        ))
    }

    fn schema(&self) -> Result<Vec<ColumnType>> {
        self.texts().iter().flat_map(|list| list.split_terminator(',')).map(str::parse).collect()
    }
}
