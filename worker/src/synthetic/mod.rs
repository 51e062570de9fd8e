//! Makes up sites for `--simulate` from their data dictionaries. It is given nothing else, not even a number of rows, so
//! no value of the real data can reach its files.

mod cells;
mod layout;
mod table;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use fedra_common::data::frame::ColumnType;
use fedra_common::protocol::dictionary::{ColumnEntry, DataDictionary};
use fedra_common::text::folded;
use fedra_common::{Error, Result};
use fedra_source::Options;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use sha2::{Digest, Sha256};

use self::layout::Layout;
use self::table::Site;
use crate::config::{Config, DataSetDraft};
use crate::usage;

/// The most cells of all made-up tables together, since a dictionary may ask for any number.
const MAX_CELLS: usize = 200_000_000;

/// The most bytes of a site's or data set's name that go into a file's name.
const MAX_NAME_BYTES: usize = 60;

const HEAD: &str = "# Made up by `fedra synthesize`, for `--simulate`. No value here comes from the site's data.\n";

/// The dictionaries of one site, by the names of its data sets.
pub type Dictionaries = BTreeMap<String, DataDictionary>;

pub struct Synthesized {
    /// The number of people at each site. It is more than was asked for if the thresholds need that.
    pub people: usize,
    /// The sites whose names cannot be those of folders, each with its folder.
    pub renamed: Vec<(String, String)>,
}

/// Makes `folder`, with a folder in it for each site. It leaves nothing behind if it fails.
pub fn synthesize(
    sites: &BTreeMap<String, Dictionaries>,
    folder: &Path,
    people: usize,
    seed: u64,
) -> Result<Synthesized> {
    let filled = fill_gaps(sites);
    let dictionaries = || filled.values().flat_map(BTreeMap::values);
    let people = dictionaries().map(layout::people_needed).fold(people, usize::max);
    let cells = |it: &DataDictionary| layout::most_rows(it, people).saturating_mul(it.width.saturating_add(1));
    if dictionaries().map(cells).fold(0, usize::saturating_add) > MAX_CELLS {
        return Err(usage(format!("with {people} people at each site, the tables could have over {MAX_CELLS} cells"))
            .with_help("lower `--rows`, or take the largest data sets out of a saved dictionary"));
    }
    create_new(folder)?;
    let (mut taken, mut renamed) = (HashSet::new(), Vec::new());
    // Plain names come first, so that a renamed site cannot take one.
    let (plain, others): (Vec<_>, Vec<_>) = sites.keys().partition(|name| file_name(name) == **name);
    for name in plain.into_iter().chain(others) {
        let own = unused(file_name(name), &mut taken);
        let written = Layout::new(people, random(seed, &[name])).and_then(|layout| {
            write_site(&Site { name, dictionaries: &filled[name], layout, seed }, &sites[name], &folder.join(&own))
        });
        if let Err(error) = written {
            drop(fs::remove_dir_all(folder));
            return Err(error.within(format_args!("site {name:?}")));
        }
        if own != *name {
            renamed.push((name.clone(), own));
        }
    }
    Ok(Synthesized { people, renamed })
}

fn create_new(folder: &Path) -> Result<()> {
    if folder.symlink_metadata().is_ok() {
        return Err(usage(format!("{folder:?} exists, and nothing is replaced")).with_help("name a new folder"));
    }
    let created = fs::create_dir_all(fedra_disk::durable::parent(folder)).and_then(|()| fs::create_dir(folder));
    created.map_err(|cause| usage(format!("cannot make the folder {folder:?}: {}", cause.kind())))
}

/// Writes a site's tables, and a `site.toml` that says what its steward has `published`.
fn write_site(site: &Site, published: &Dictionaries, folder: &Path) -> Result<()> {
    let unwritable = |cause: std::io::Error| Error::invalid(format!("cannot write in {folder:?}: {}", cause.kind()));
    fs::create_dir(folder).map_err(unwritable)?;
    let (mut text, mut taken) = (HEAD.to_owned(), HashSet::new());
    for (name, dictionary) in published {
        let (file, has_header) = (unused(file_name(name), &mut taken) + ".csv", !dictionary.columns.is_empty());
        let within = |error: Error| error.within(format_args!("data set {name:?}"));
        let (contents, person) = site.table(name).map_err(within)?;
        let mut read = Options::from_iter([("header".into(), json!(has_header)), ("sep".into(), json!(","))]);
        fedra_source::write(&folder.join(&file), &contents, &read).map_err(within)?;
        // The `.mtd` file would keep an analyst from editing the table.
        fs::remove_file(folder.join(format!("{file}.mtd"))).map_err(unwritable)?;
        read.extend([("dec".into(), json!(".")), ("skip".into(), json!(0)), ("footer".into(), json!(false))]);
        // Only empty cells are missing, so a category such as `NA` stays one.
        read.insert("naStrings".into(), json!([]));

        let mut dictionary = dictionary.clone();
        let (count, mut seen) = (dictionary.columns.len(), HashSet::new());
        // A site that lists no columns can have some that `site.toml` could not name.
        dictionary.columns.retain(|column| !column.name.trim().is_empty() && seen.insert(folded(&column.name)));
        let lists_columns = has_header && dictionary.columns.len() == count;
        let (missing, comments) = Default::default();
        let draft =
            DataSetDraft { name: name.clone(), file, read, person, dictionary, lists_columns, missing, comments };
        text += &format!("\n{}", draft.to_toml());
    }
    let config = folder.join("site.toml");
    fs::write(&config, text).map_err(unwritable)?;
    // A saved dictionary may have been edited into one that no site could have.
    Config::read(&config).map(drop)
}

/// The dictionaries to draw cells from: where a site does not publish a column's type, categories or range, it gets
/// those of the first site that does.
fn fill_gaps(sites: &BTreeMap<String, Dictionaries>) -> BTreeMap<String, Dictionaries> {
    let mut by_column = BTreeMap::<(&String, String), Vec<&ColumnEntry>>::new();
    for (data_set, dictionary) in sites.values().flatten() {
        for column in &dictionary.columns {
            by_column.entry((data_set, folded(&column.name))).or_default().push(column);
        }
    }
    let mut filled = sites.clone();
    for (data_set, dictionary) in filled.values_mut().flatten() {
        for column in &mut dictionary.columns {
            for other in &by_column[&(data_set, folded(&column.name))] {
                if column.kind == ColumnType::Unknown {
                    column.kind = other.kind;
                }
                if column.kind == other.kind || (column.kind.holds_text() && other.kind.holds_text()) {
                    column.range = column.range.or(other.range);
                    if column.categories.is_empty() {
                        column.categories.clone_from(&other.categories);
                    }
                }
            }
        }
    }
    filled
}

/// The random numbers of one site, table or column. They stay the same when other columns come or go.
fn random(seed: u64, names: &[&str]) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(Sha256::digest(json!([seed, names]).to_string()).into())
}

/// A name as that of a file, which can lead to no other folder and is not hidden.
fn file_name(name: &str) -> String {
    let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].trim();
    let keep = |(at, letter): (usize, char)| {
        if letter.is_alphanumeric() || (at > 0 && "-. ".contains(letter)) { letter } else { '_' }
    };
    if name.is_empty() { "_".into() } else { name.char_indices().map(keep).collect() }
}

/// The name, with a number if it is taken. Some file systems ignore case.
fn unused(name: String, taken: &mut HashSet<String>) -> String {
    let mut names = [name.clone()].into_iter().chain((2_usize..).map(|number| format!("{name}_{number}")));
    names.find(|name| taken.insert(name.to_lowercase())).expect("there is no end of numbers")
}
