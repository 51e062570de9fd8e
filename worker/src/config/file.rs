//! Reads and checks `site.toml`.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use fedra_common::data::frame::ColumnType;
use fedra_common::policy::{Policy, Release};
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result, bail, ensure};
use fedra_disk::durable;
use fedra_identity::TlsFiles;
use fedra_masking::{Cohort, MAX_MIN_ROWS};
use fedra_source::{Options, ReadOptions};
use serde::{Deserialize, Deserializer};

use super::published::{self, Published, by_column};
use super::{Allowed, Config, Data, DataSet, Limits, Origin, SpoolSettings, postgres, server, spark};
use crate::audit::sha256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SiteTable {
    listen: Option<String>,
    connect: Option<String>,
    tls: Option<TlsFiles>,
    #[serde(default)]
    allow: Allowed,
    require_approval: Option<bool>,
    #[serde(default)]
    trusted: Vec<String>,
    cohort: Option<BTreeMap<String, String>>,
    console: Option<ConsoleAddress>,
    metrics: Option<String>,
    health: Option<PathBuf>,
    #[serde(default, deserialize_with = "size")]
    memory: Option<ByteSize>,
    #[serde(default)]
    spool: SpoolSettings,
    audit: Option<PathBuf>,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    data_sets: BTreeMap<String, DataSetTable>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a port such as 8002, which is on loopback, or \"HOST:PORT\"")]
enum ConsoleAddress {
    Port(u16),
    Address(String),
}

impl ConsoleAddress {
    fn resolve(self) -> String {
        match self {
            Self::Port(port) => format!("127.0.0.1:{port}"),
            Self::Address(address) => address,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DataSetTable {
    file: Option<PathBuf>,
    postgres: Option<toml::Value>,
    spark: Option<toml::Value>,
    #[serde(default)]
    read: ReadTable,
    #[serde(default)]
    missing: BTreeMap<String, toml::Value>,
    #[serde(default)]
    types: BTreeMap<String, TypeName>,
    columns: Option<Vec<String>>,
    person: Option<String>,
    #[serde(default)]
    allow: Allowed,
    release: Option<ReleaseName>,
    min_rows: Option<NonZeroU32>,
    single_values: Option<bool>,
    model_updates: Option<bool>,
    output: Option<PathBuf>,
    one_row_per_person: Option<bool>,
    #[serde(default)]
    categories: BTreeMap<String, Vec<toml::Value>>,
    #[serde(default)]
    descriptions: BTreeMap<String, String>,
    #[serde(default)]
    units: BTreeMap<String, String>,
    #[serde(default)]
    ranges: BTreeMap<String, [toml::Value; 2]>,
}

/// The options of DML's `read` that bear on a data set. [`ReadOptions`] checks their values.
type ReadTable = BTreeMap<ReadKey, serde_json::Value>;

#[derive(Deserialize, serde::Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
enum ReadKey {
    Format,
    Header,
    Sep,
    Dec,
    Skip,
    Footer,
    NaStrings,
    Fill,
    Default,
    Schema,
    Rows,
    Cols,
    IndSep,
    #[serde(rename = "first_index")]
    FirstIndex,
    Sheet,
    Dates,
    Encoding,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum TypeName {
    Number,
    Boolean,
    Date,
    Duration,
    Category,
    Text,
}

impl From<TypeName> for ColumnType {
    fn from(name: TypeName) -> Self {
        match name {
            TypeName::Number => Self::Fp64,
            TypeName::Boolean => Self::Boolean,
            TypeName::Date => Self::Date,
            TypeName::Duration => Self::Duration,
            TypeName::Category => Self::Category,
            TypeName::Text => Self::Text,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ReleaseName {
    Aggregates,
    Rows,
}

pub(super) fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<ByteSize>, D::Error> {
    stated_size(input).map(Some)
}

pub(super) fn stated_size<'de, D: Deserializer<'de>>(input: D) -> Result<ByteSize, D::Error> {
    let stated = toml::Value::deserialize(input)?;
    let size = stated.as_str().filter(|text| text.ends_with(char::is_alphabetic)).and_then(|text| text.parse().ok());
    size.ok_or_else(|| serde::de::Error::custom("expected a size with its unit, such as \"8 GB\""))
}

impl Config {
    /// Reads a `site.toml`. The paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let text = fedra_disk::read_text(path)?;
            let table: SiteTable =
                toml::from_str(&text).map_err(|cause| parse_error(&cause, describe(&cause, &text)))?;
            table.resolve(durable::parent(path), (path.into(), sha256(text.as_bytes())))
        };
        read().map_err(|error| Error { kind: ErrorKind::Usage, ..error.within(path.display()) })
    }
}

impl SiteTable {
    fn resolve(self, folder: &Path, origin: (PathBuf, String)) -> Result<Config> {
        let Self {
            listen,
            connect,
            tls,
            allow,
            require_approval,
            trusted,
            cohort,
            console,
            metrics,
            health,
            memory,
            spool,
            audit,
            limits,
            data_sets,
        } = self;
        ensure!(listen.is_none() || connect.is_none(), "a site has `listen` or `connect`, and not both");
        let require_approval = require_approval.unwrap_or(true);
        // A steward who lists some analysts believes that the others are held to approval.
        ensure!(
            require_approval || trusted.is_empty(),
            "`require_approval = false` trusts every analyst, so `trusted` cannot hold"
        );
        ensure!(!trusted.iter().any(String::is_empty), "`trusted` has an empty name");
        let cohort = cohort.map(Cohort::new).transpose().map_err(|error| error.within("`cohort`"))?;
        let data_sets = data_sets.into_iter().map(|(name, table)| {
            let data_set = table.resolve(folder).map_err(|error| error.within(format_args!("data set {name:?}")))?;
            ensure!(
                cohort.is_none() || data_set.policy.min_rows <= MAX_MIN_ROWS,
                "data set {name:?}: in a `cohort`, `min_rows` is at most {MAX_MIN_ROWS}"
            );
            Ok((name, data_set))
        });
        let data = Data::Named(data_sets.collect::<Result<_>>()?);
        let [audit, health] = [audit, health].map(|path| path.map(|path| folder.join(path)));
        let home = audit.as_deref().and_then(Path::parent).unwrap_or(folder).into();
        let spool = SpoolSettings { folder: spool.folder.map(|path| folder.join(path)), ..spool };
        Ok(Config {
            origin: Some(origin),
            listen,
            connect,
            tls,
            allow,
            require_approval,
            trusted,
            cohort,
            console: console.map(ConsoleAddress::resolve),
            metrics,
            health,
            memory,
            spool,
            audit,
            limits,
            data,
            home,
            stand_ins: None,
        })
    }
}

impl DataSetTable {
    fn resolve(self, folder: &Path) -> Result<DataSet> {
        let policy = self.policy()?;
        ensure!(self.one_row_per_person.is_none() || self.person.is_some(), "`one_row_per_person` needs `person`");
        if let Some(columns) = &self.columns {
            ensure!(!columns.is_empty(), "`columns` must name at least one column");
            let mut seen = HashSet::new();
            if let Some(repeated) = columns.iter().find(|name| !seen.insert(folded(name))) {
                bail!("`columns` has {repeated:?} twice");
            }
            let person = self.person.as_deref().map(folded);
            let typed = self.types.keys().filter(|name| Some(folded(name)) != person);
            let coded = self.missing.keys().map(|name| ("`missing` has codes", name));
            let mut described = coded.chain(typed.map(|name| ("`types` has a type", name)));
            if let Some((key, unknown)) = described.find(|(_, name)| !seen.contains(&folded(name))) {
                let error = Error::invalid(format!("{key} for {unknown:?}, which is not in `columns`"));
                return Err(Error { help: suggest(unknown, columns.iter().map(String::as_str)), ..error });
            }
        }
        let missing = self.missing.into_iter().map(|(column, stated)| Ok((column, codes(stated)?)));
        let options: Options = serde_json::to_value(self.read).and_then(serde_json::from_value).expect("keys are text");
        let origin = match (self.file, self.postgres, self.spark) {
            (Some(file), None, None) => Origin::File(folder.join(file)),
            (None, Some(table), None) => {
                server::check_read_options("postgres", &options)?;
                Origin::Postgres(postgres::resolve(table, folder)?.into())
            }
            (None, None, Some(table)) => {
                server::check_read_options("spark", &options)?;
                Origin::Spark(spark::resolve(table, folder)?.into())
            }
            _ => bail!("it needs one of `file`, `postgres` and `spark`"),
        };
        Ok(DataSet {
            origin,
            read_options: ReadOptions::new(options, missing.collect::<Result<Vec<_>>>()?)?
                .with_types(by_column("types", self.types, |name| Ok(name.into()))?)
                .with_declared_columns(self.columns.iter().flatten().chain(&self.person)),
            visible: self.columns,
            person: self.person,
            allow: self.allow,
            policy,
            output: self.output.map(|output| folder.join(output)),
            published: Published {
                categories: by_column("categories", self.categories, published::categories)?,
                descriptions: by_column("descriptions", self.descriptions, Ok)?,
                units: by_column("units", self.units, Ok)?,
                ranges: by_column("ranges", self.ranges, published::range)?,
                one_row_per_person: self.one_row_per_person,
            },
        })
    }

    fn policy(&self) -> Result<Policy> {
        let release = match self.release {
            Some(ReleaseName::Rows) => Release::Rows,
            Some(ReleaseName::Aggregates) | None => Release::Aggregates,
        };
        let default = Policy::default_for(release);
        let stated = Policy {
            release,
            min_rows: self.min_rows.map_or(default.min_rows, NonZeroU32::get),
            single_values: self.single_values.unwrap_or(default.single_values),
            model_updates: self.model_updates.unwrap_or(default.model_updates),
        };
        // A steward who states a restriction believes that it protects something.
        let restricts = stated != default || self.min_rows.is_some() || self.person.is_some();
        ensure!(
            release == Release::Aggregates || !restricts,
            "`release = \"rows\"` lets anything leave, so `min_rows`, `person`, `single_values` and `model_updates` \
             cannot hold"
        );
        Ok(stated)
    }
}

/// Fails unless a data set's `read` can have these options.
pub fn check_read_options(options: &Options) -> Result<()> {
    let table = toml::Value::try_from(options).map_err(|_| Error::invalid("an option has no value"))?;
    table.try_into::<ReadTable>().map_err(|cause| parse_error(&cause, cause.message().into()))?;
    ReadOptions::new(options.clone(), []).map(drop)
}

/// The missing codes of one column, which are stated as one code or a list.
fn codes(stated: toml::Value) -> Result<Vec<String>> {
    let code = |code: &toml::Value| match code {
        toml::Value::String(text) => Ok(text.clone()),
        toml::Value::Integer(number) => Ok(number.to_string()),
        toml::Value::Float(number) => Ok(number.to_string()),
        toml::Value::Datetime(date) => Ok(date.to_string()),
        _ => bail!("a code in `missing` is a date, a number or a string, as in `missing = {{ chol = [0, \"n/a\"] }}`"),
    };
    stated.as_array().map_or(std::slice::from_ref(&stated), Vec::as_slice).iter().map(code).collect()
}

/// Where a file does not parse, and why. The line is quoted, unless the file names a server and so may have a secret.
fn describe(cause: &toml::de::Error, text: &str) -> String {
    match cause.span().and_then(|span| text.get(..span.start)) {
        Some(before) if ["postgres", "spark"].iter().any(|server| text.to_lowercase().contains(server)) => {
            format!("line {}: {}", before.matches('\n').count() + 1, cause.message())
        }
        _ => cause.to_string(),
    }
}

/// The error for a file that does not parse. For a misspelt key it suggests another, from serde's message, which reads
/// "unknown field `a`, expected one of `b`, `c`".
pub(super) fn parse_error(cause: &toml::de::Error, description: String) -> Error {
    let mut quoted = cause.message().split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| cause.message().starts_with("unknown "));
    Error { help: unknown.and_then(|word| suggest(word, quoted)), ..Error::invalid(description.trim_end()) }
}

fn suggest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let scored = known.map(|known| (strsim::jaro_winkler(&folded(word), &folded(known)), known));
    let (_, likely) = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{likely}`?"))
}
