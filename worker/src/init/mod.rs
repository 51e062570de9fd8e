//! `fedra worker --init`: drafts a `site.toml` from a steward's files. Each `export` is read, the `profile` of each column
//! says whether it looks like it would tell who someone is, `person` picks the column that does, and `data_set` puts
//! the rest into a dictionary.

mod data_set;
mod export;
mod person;
mod profile;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fedra_common::policy::Policy;
use fedra_common::text::folded;
use fedra_common::{Error, Result};
use fedra_disk::durable;
use fedra_source::Options;

use self::data_set::Drafted;
use self::export::{Export, Table};
use self::person::{Candidate, Choice};
use self::profile::Profile;
use crate::config::{check_read_options, comment};
use crate::data::values::ColumnView;
use crate::usage;

/// The most columns that are listed for a matrix with no names.
const MAX_UNNAMED_COLUMNS: usize = 1000;

const HEAD: &str = r#"# A draft from `fedra worker --init`. Read all of it before you start the worker.
# Analysts see each data set's columns, types and categories without your approval, and no script can reach a column
# that is not in `columns`. After each edit, run `fedra worker --config` with this file and `--check`.

# To serve, fill in these lines and take away their `#`. For a site that opens no port, put `connect = "HOST:PORT"` in
# place of `listen`. `allow` has the names in the certificates of the coordinators that you trust.
#listen = "0.0.0.0:8001"
#allow = ["COORDINATOR"]

# The port of the steward's page, which only this machine can reach.
#console = 8002

#[tls]
#authority = "authority.pem"
#certificate = "certificate.pem"
#key = "key.pem"
#revoked = "revoked.pem"

# Agree on the names of the data sets with the other sites. In each, `min_rows` is the fewest people behind any result,
# and nothing from the `person` column leaves. You can add lines such as these:
#   missing.chol = [0, "n/a"]
#   descriptions.chol = "total cholesterol"
#   units.chol = "mmol/L"
#   ranges.chol = [2, 12]
"#;

/// What the steward has asked for.
pub struct InitOptions {
    pub files: Vec<PathBuf>,
    /// The file to write.
    pub config: PathBuf,
    /// Read options as `KEY=VALUE` for all files, or `NAME.KEY=VALUE` for one data set.
    pub read: Vec<String>,
    /// The columns that say who a row is about. A file that has none of them gets its likeliest.
    pub person: Vec<String>,
    pub policy: Policy,
}

/// What became of one file.
pub struct FileReport {
    pub file: PathBuf,
    pub data_set: String,
    pub outcome: Result<Summary>,
}

pub struct Summary {
    pub visible: usize,
    pub person: Option<String>,
    pub left_out: Vec<String>,
    /// The columns that cannot be read, each with its cause.
    pub unreadable: Vec<(String, Error)>,
}

/// Writes the draft, unless no file can be read. A file that cannot is left out, with a comment.
pub fn init(options: &InitOptions) -> Result<Vec<FileReport>> {
    let InitOptions { files, config, policy, .. } = options;
    if config.symlink_metadata().is_ok() {
        return Err(cannot_write(config, &io::ErrorKind::AlreadyExists.into()));
    }
    let names = data_set_names(files);
    let exports = files.iter().zip(read_options(&options.read, &names)?);
    let mut exports: Vec<Export> = exports.map(|(path, options)| Export { path, options }).collect();
    // Each file is read now and again later, so that only one is in memory at a time.
    let (mut surveys, mut candidates) = (Vec::new(), Vec::new());
    for export in &mut exports {
        let (columns, found) = survey(export).map_or_else(|error| (Err(error), Vec::new()), |(a, b)| (Ok(a), b));
        surveys.push(columns);
        candidates.push(found);
    }
    let has = |columns: &[String], person: &str| columns.iter().find(|it| folded(it) == folded(person)).cloned();
    let is_unknown = |person: &&String| surveys.iter().all(|it| it.as_ref().is_ok_and(|it| has(it, person).is_none()));
    if let Some(unknown) = options.person.iter().find(is_unknown) {
        return Err(usage(format!("`--person`: no file has the column {unknown:?}")));
    }

    let (mut text, mut reports) = (HEAD.to_owned(), Vec::new());
    for (at, (columns, name)) in surveys.into_iter().zip(names).enumerate() {
        let drafted = columns.and_then(|columns| {
            let stated = options.person.iter().find_map(|person| has(&columns, person));
            let person =
                stated.map(|column| Choice { column, is_visible: true }).or_else(|| person::choose(&candidates, at));
            data_set::draft(name.clone(), path_from(config, &files[at])?, &exports[at], person, *policy)
        });
        text += &match &drafted {
            Ok(drafted) => format!("\n{}", drafted.draft.to_toml()),
            Err(error) => format!("\n{}\n", comment(&format!("{:?} is left out: {}", files[at], cause(error)))),
        };
        let outcome = drafted.map(|Drafted { draft, left_out, unreadable }| Summary {
            visible: draft.dictionary.width,
            person: draft.person,
            left_out,
            unreadable,
        });
        reports.push(FileReport { file: files[at].clone(), data_set: name, outcome });
    }
    if reports.iter().any(|report| report.outcome.is_ok()) {
        write_new(config, &text).map_err(|cause| cannot_write(config, &cause))?;
    }
    Ok(reports)
}

/// States an export's layout. Gives the names of its columns, and those of them that could be its `person`.
fn survey(export: &mut Export) -> Result<(Vec<String>, Vec<Candidate>)> {
    export.state_layout()?;
    let (table, mut names, mut candidates) = (export.table()?, Vec::new(), Vec::new());
    if is_wide_matrix(&table, export.has_names()?) {
        return Ok((names, candidates));
    }
    for (col, _) in table.nameable().into_iter().enumerate().filter(|&(_, is_nameable)| is_nameable) {
        let column = ColumnView { frame: &table.frame, col };
        names.push(column.name().into());
        candidates.extend(Candidate::of(&Profile::new(column, None)?));
    }
    Ok((names, candidates))
}

fn is_wide_matrix(table: &Table, has_names: bool) -> bool {
    let columns = &table.frame.columns;
    !has_names && columns.len() > MAX_UNNAMED_COLUMNS && !columns.iter().any(|column| column.kind.holds_text())
}

/// An error with its remedy, and without its private part, which may quote a cell.
fn cause(error: &Error) -> String {
    [&error.message].into_iter().chain(&error.help).cloned().collect::<Vec<_>>().join("; ")
}

/// The name of each file without its endings. A name that is taken gets a number.
fn data_set_names(files: &[PathBuf]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |file: &PathBuf| {
        let stem = fedra_source::data_set_name(file).or_else(|| file.file_stem()?.to_str()).unwrap_or("data");
        let mut names = [stem.to_owned()].into_iter().chain((2_usize..).map(|number| format!("{stem}_{number}")));
        names.find(|name| taken.insert(folded(name))).expect("there is no end of numbers")
    };
    files.iter().map(name).collect()
}

/// The options that the steward has given for each data set. One for a single data set overrides one for all.
fn read_options(stated: &[String], names: &[String]) -> Result<Vec<Options>> {
    let (mut for_all, mut own) = (Options::new(), vec![Options::new(); names.len()]);
    for option in stated {
        let Some((target, value)) = option.split_once('=') else {
            return Err(usage(format!("`--read {option}` is not KEY=VALUE or NAME.KEY=VALUE")));
        };
        // What is no TOML value, such as `;` or `dmy`, is a string.
        let parsed = value.parse::<toml::Value>().ok().filter(|value| !value.is_datetime());
        let value = parsed.and_then(|value| serde_json::to_value(value).ok()).unwrap_or_else(|| value.into());
        let (name, key) = target.rsplit_once('.').map_or((None, target), |(name, key)| (Some(name), key));
        let options = match name.map(|name| names.iter().position(|it| it == name).ok_or(name)) {
            None => &mut for_all,
            Some(Ok(at)) => &mut own[at],
            Some(Err(name)) => {
                let help = format!("the data sets are {names:?}");
                return Err(usage(format!("`--read`: there is no data set {name:?}")).with_help(help));
            }
        };
        options.insert(key.into(), value);
    }
    let merged = own.into_iter().map(|own| {
        let options: Options = for_all.clone().into_iter().chain(own).collect();
        check_read_options(&options)
            .map_err(|error| Error { help: error.help, ..usage(error.message).within("`--read`") })?;
        Ok(options)
    });
    merged.collect()
}

/// The path by which the configuration names a file: relative if the file is in or below its folder, and else absolute.
/// Links in the file's path stay, since a steward may point one at each new export.
fn path_from(config: &Path, file: &Path) -> Result<String> {
    let absolute = |path: &Path| std::path::absolute(path).map_err(fedra_disk::unreadable);
    let (folder, file) = (absolute(durable::parent(config))?, absolute(file)?);
    let path = file.strip_prefix(folder).unwrap_or(&file).to_str();
    path.map(Into::into).ok_or_else(|| Error::invalid("its path is not UTF-8").with_help("rename it"))
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    let folder = durable::parent(path);
    durable::create_folder(folder)?;
    // Made like any new file, since a temporary one would be readable by its owner alone.
    let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    durable::sync_parent(path)
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::AlreadyExists if path.symlink_metadata().is_ok() => {
            usage(format!("{path:?} exists, and `--init` replaces no file"))
                .with_help("move it away, or name another with `--config FILE`")
        }
        kind => usage(format!("cannot write {path:?}: {kind}")),
    }
}
