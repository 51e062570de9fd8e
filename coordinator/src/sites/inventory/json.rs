//! An inventory as JSON. Programs read it, a coordinator daemon sends it, and analysts keep it in files, so it is a
//! stored format. `docs/reference/data-dictionary.md` describes it.

use std::path::Path;
use std::time::Duration;

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary, Description, PersonEntry, checked_range};
use fedra_common::{Error, ErrorKind, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Disagreement, Inventory, SiteListing};
use crate::sites::{SiteCertificate, StatedCohort, Survey};

/// It rises when a field changes its meaning or goes away.
const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Document {
    version: u32,
    sites: Vec<SiteJson>,
    /// They follow from the sites.
    #[serde(skip_deserializing)]
    disagreements: Vec<Disagreement>,
}

#[derive(Serialize, Deserialize)]
struct SiteJson {
    name: String,
    address: Option<String>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
struct DataSetJson {
    name: String,
    #[serde(flatten)]
    outcome: Outcome,
}

/// An error, or else the fields of a [`SurveyJson`] or a [`DescriptionJson`].
#[derive(Serialize, Deserialize)]
struct Outcome {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorJson>,
    #[serde(flatten)]
    fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
struct ErrorJson {
    #[serde(with = "ErrorKindJson")]
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind", rename_all = "snake_case")]
enum ErrorKindJson {
    Invalid,
    TooLarge,
    Usage,
    Refused,
    Unavailable,
}

#[derive(Serialize, Deserialize)]
struct SurveyJson {
    round_trip_seconds: f64,
    fedra_version: String,
    certificate: Option<SiteCertificate>,
    cohort: Option<StatedCohort>,
    data_sets: Vec<DataSetJson>,
}

#[derive(Serialize, Deserialize)]
struct DescriptionJson {
    rows: usize,
    columns: usize,
    #[serde(skip_deserializing)]
    column_names: Vec<String>,
    #[serde(skip_deserializing)]
    text_columns: Vec<String>,
    #[serde(with = "PolicyJson")]
    policy: Policy,
    dictionary: Vec<ColumnJson>,
    person: Option<PersonJson>,
    has_output: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Policy")]
struct PolicyJson {
    #[serde(with = "ReleaseJson")]
    release: Release,
    min_rows: u32,
    single_values: bool,
    model_updates: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Release", rename_all = "lowercase")]
enum ReleaseJson {
    Rows,
    Aggregates,
}

#[derive(Serialize, Deserialize)]
struct ColumnJson {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    categories: Vec<String>,
    description: Option<String>,
    unit: Option<String>,
    range: Option<[RangeEnd; 2]>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum RangeEnd {
    Number(f64),
    Date(String),
}

#[derive(Serialize, Deserialize)]
struct PersonJson {
    column: Option<String>,
    one_row_per_person: Option<bool>,
}

impl Inventory {
    pub fn to_json(&self) -> String {
        let site = |(name, listing): (&String, &SiteListing)| SiteJson {
            name: name.clone(),
            address: listing.address.clone(),
            outcome: Outcome::new(&listing.survey, SurveyJson::new),
        };
        let sites = self.sites.iter().map(site).collect();
        let document = Document { version: VERSION, sites, disagreements: self.disagreements() };
        serde_json::to_string_pretty(&document).expect("all keys are text")
    }

    /// Reads a file that has what [`Self::to_json`] gave.
    pub fn read(file: &Path) -> Result<Self> {
        Self::from_json(&fedra_disk::read_text(file)?)
    }

    pub fn from_json(text: &str) -> Result<Self> {
        let Versioned { version } = serde_json::from_str(text).map_err(malformed)?;
        if version != VERSION {
            let message = format!("it has version {version} of the list of sites, and this fedra reads {VERSION}");
            return Err(Error::invalid(message).with_help("upgrade fedra"));
        }
        let mut inventory = Self { sites: Default::default() };
        for SiteJson { name, address, outcome } in serde_json::from_str::<Document>(text).map_err(malformed)?.sites {
            let survey = outcome.read(SurveyJson::read).map_err(|error| error.within(format_args!("site {name:?}")))?;
            if inventory.sites.insert(name.clone(), SiteListing { address, survey }).is_some() {
                bail!("it lists the site {name:?} twice");
            }
        }
        Ok(inventory)
    }
}

fn malformed(cause: serde_json::Error) -> Error {
    Error::invalid(format!("it is not what `fedra sites --json` prints: {}", cause.to_string().escape_debug()))
}

impl Outcome {
    fn new<T, J: Serialize>(outcome: &Result<T>, convert: fn(&T) -> J) -> Self {
        match outcome {
            Ok(value) => {
                let fields = serde_json::to_value(convert(value)).and_then(serde_json::from_value);
                Self { ok: true, error: None, fields: fields.expect("a struct is an object") }
            }
            Err(error) => {
                let Error { kind, message, help, .. } = error.clone();
                Self { ok: false, error: Some(ErrorJson { kind, message, help }), fields: Default::default() }
            }
        }
    }

    /// The outer error is a fault in the JSON, and the inner one is what the JSON reports.
    fn read<J: for<'de> Deserialize<'de>, T>(self, convert: fn(J) -> Result<T>) -> Result<Result<T>> {
        match self.error {
            Some(ErrorJson { kind, message, help }) => Ok(Err(Error { help, ..Error::new(kind, message) })),
            None => convert(serde_json::from_value(self.fields.into()).map_err(malformed)?).map(Ok),
        }
    }
}

impl SurveyJson {
    fn new(survey: &Survey<Description>) -> Self {
        let data_set = |(name, part): (&String, _)| DataSetJson {
            name: name.clone(),
            outcome: Outcome::new(part, DescriptionJson::new),
        };
        Self {
            round_trip_seconds: survey.round_trip.as_secs_f64(),
            fedra_version: survey.version.clone(),
            certificate: survey.certificate.clone(),
            cohort: survey.cohort.clone(),
            data_sets: survey.data_sets.iter().map(data_set).collect(),
        }
    }

    fn read(self) -> Result<Survey<Description>> {
        let data_set = |DataSetJson { name, outcome }| {
            let part = outcome.read(DescriptionJson::read);
            let part = part.map_err(|error| error.within(format_args!("data set {name:?}")))?;
            Ok((name, part))
        };
        Ok(Survey {
            round_trip: Duration::try_from_secs_f64(self.round_trip_seconds).unwrap_or_default(),
            version: self.fedra_version,
            certificate: self.certificate,
            cohort: self.cohort,
            data_sets: self.data_sets.into_iter().map(data_set).collect::<Result<_>>()?,
        })
    }
}

impl DescriptionJson {
    fn new(Description { rows, dictionary }: &Description) -> Self {
        let DataDictionary { width, columns, person, policy, has_output } = dictionary.clone();
        Self {
            rows: *rows,
            columns: width,
            column_names: columns.iter().map(|column| column.name.clone()).collect(),
            text_columns: columns.iter().filter(|it| it.kind.holds_text()).map(|it| it.name.clone()).collect(),
            policy,
            dictionary: columns.into_iter().map(ColumnJson::new).collect(),
            person: person.map(|it| PersonJson { column: it.column, one_row_per_person: it.has_one_row }),
            has_output,
        }
    }

    fn read(self) -> Result<Description> {
        let columns: Vec<_> = self.dictionary.into_iter().map(ColumnJson::read).collect::<Result<_>>()?;
        ensure!(self.policy.min_rows > 0, "`min_rows` is at least 1");
        let dictionary = DataDictionary {
            width: if columns.is_empty() { self.columns } else { columns.len() },
            columns,
            person: self.person.map(|it| PersonEntry { column: it.column, has_one_row: it.one_row_per_person }),
            policy: self.policy,
            has_output: self.has_output,
        };
        Ok(Description { rows: self.rows, dictionary })
    }
}

impl ColumnJson {
    fn new(ColumnEntry { name, kind, categories, description, unit, range }: ColumnEntry) -> Self {
        let end = |end| match date::moment(end) {
            Some(moment) if kind == ColumnType::Date && moment.year() >= 0 => RangeEnd::Date(date::format(end)),
            _ => RangeEnd::Number(end),
        };
        Self { name, kind: kind.noun().into(), categories, description, unit, range: range.map(|it| it.map(end)) }
    }

    fn read(self) -> Result<ColumnEntry> {
        let Self { name, kind, categories, description, unit, range } = self;
        let within = |error: Error| error.within(format_args!("column {name:?}"));
        let end = |end| match end {
            RangeEnd::Number(number) => number,
            RangeEnd::Date(text) => date::parse(&text).unwrap_or(f64::NAN),
        };
        let range = range.map(|range| checked_range(range.map(end))).transpose().map_err(within)?;
        let kind = kind.parse().map_err(|_| within(Error::invalid(format!("there is no type {kind:?}"))))?;
        Ok(ColumnEntry { categories, description, unit, range, ..ColumnEntry::new(name, kind) })
    }
}
