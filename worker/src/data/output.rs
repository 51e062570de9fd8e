//! Results that stay at the site, as files in the output folder of their data set.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fedra_common::exec::pipeline;
use fedra_common::op::{Axis, Op};
use fedra_common::policy::Release;
use fedra_common::protocol::udf::Store;
use fedra_common::{Error, ErrorKind, Matrix, Result, ensure};
use fedra_source::Contents;
use time::OffsetDateTime;
use time::macros::format_description;

use crate::access::Access;

/// The least number of cells that a file counts as, so that the limit on cells also bounds the number of files.
const CELLS_PER_FILE: usize = 10_000;

/// One job's files.
#[derive(Default)]
pub struct Output {
    /// The job's folder within any output folder. The site chooses its name, so no other job can have it.
    subfolder: Option<PathBuf>,
    /// The cells that have been charged to `limits.output_cells`.
    cells: usize,
}

impl Output {
    /// Writes `parts`, which come from these data sets, and returns the file's path.
    pub fn store(
        &mut self,
        store: &Store,
        parts: &[&Matrix],
        data_sets: &BTreeSet<String>,
        access: &Access,
    ) -> Result<PathBuf> {
        let (name, limit) = (&store.name, access.config.limits.output_cells);
        ensure!(
            (1..=200).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with(['.', '-']),
            "a file at a site needs a plain name: up to 200 letters, digits, `_`, `-` and `.`, with no dot or dash first"
        );
        let folder = folder_for(data_sets, access)?;
        let cells = parts.iter().map(|part| part.shape().cells()).fold(0, usize::saturating_add);
        let remark = store.options.get("description").map_or(0, |remark| remark.to_string().len());
        let texts = remark + store.column_names.iter().map(String::len).sum::<usize>();
        let total = self.cells.saturating_add(cells.max(CELLS_PER_FILE)).saturating_add(texts);
        if total > limit {
            let message = format!("a job may store {limit} cells (`limits.output_cells`)");
            return Err(
                Error::new(ErrorKind::TooLarge, message).with_help("write less, or ask its steward to raise the limit")
            );
        }
        self.cells = total;

        let mut cells = pipeline::apply(&Op::Bind(Axis::Rows), parts)?;
        if store.transposed {
            cells = pipeline::apply(&Op::Transpose, &[&cells])?;
        }
        let names = Some(store.column_names.clone()).filter(|names| names.len() == cells.shape().cols);
        let path = folder.join(self.subfolder.get_or_insert_with(|| new_subfolder(access))).join(name);
        fedra_source::write(&path, &Contents::Matrix { cells, names }, &store.options)?;
        Ok(path)
    }
}

/// The one folder that all these data sets allow. One whose rows may go anywhere allows any.
fn folder_for<'a>(data_sets: &BTreeSet<String>, access: &'a Access) -> Result<&'a Path> {
    // A value that the plan computed at the coordinator comes back with no data set.
    let names = access.data_sets().filter(|name| data_sets.is_empty() || data_sets.contains(*name));
    let mut folders = BTreeSet::new();
    for name in names {
        match access.config.data_set(name).map(|data_set| (data_set.output.as_deref(), data_set.policy.release)) {
            Some((Some(folder), _)) => {
                folders.insert(folder);
            }
            Some((None, Release::Aggregates)) if !data_sets.is_empty() => {
                let message = format!("its data set {name:?} has no output folder (`output`)");
                return Err(Error::new(ErrorKind::Refused, message).with_help(OUTPUT_HELP));
            }
            _ => {}
        }
    }
    let message = match (folders.pop_first(), folders.is_empty()) {
        (Some(only), true) => return Ok(only),
        (Some(_), false) => "this comes from data sets that have different output folders (`output`)",
        (None, _) => "this comes from no data set that has an output folder (`output`)",
    };
    Err(Error::new(ErrorKind::Refused, message).with_help(OUTPUT_HELP))
}

const OUTPUT_HELP: &str = "its steward can give these data sets one `output` folder in site.toml";

fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

/// A new name for a job's folder, such as `alice/2026-03-01T093000Z-5f3a9c1e07b2`.
fn new_subfolder(access: &Access) -> PathBuf {
    let who = access.caller.peer.as_deref().unwrap_or("uncertified");
    let who: String = who.chars().take(48).map(|it| if it.is_alphanumeric() || it == '-' { it } else { '_' }).collect();
    let layout = format_description!("[year]-[month]-[day]T[hour][minute][second]Z");
    let time = OffsetDateTime::now_utc().format(layout).expect("the time has every part");
    Path::new(&who).join(format!("{time}-{:012x}", rand::random::<u64>() >> 16))
}
