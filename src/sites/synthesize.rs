//! `fedra synthesize`.

use std::collections::BTreeMap;
use std::io::{Write, stderr, stdout};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use fedra_common::table::counted;
use fedra_common::{Error, ErrorKind, Result};
use fedra_coordinator::Inventory;
use fedra_worker::synthetic::{Dictionaries, Synthesized, synthesize};

use super::SiteArguments;
use super::text::escaped;
use crate::usage;

#[derive(Args)]
pub struct Arguments {
    /// The folder to make, with a folder in it for each site
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Take the dictionaries from what `fedra sites --json` has printed, and ask no site
    #[arg(long, value_name = "FILE", conflicts_with_all = ["federation", "simulate", "config", "coordinator"])]
    dictionary: Option<PathBuf>,
    #[command(flatten)]
    sites: SiteArguments,
    /// The people at each site: the rows of a table that has one for each
    #[arg(long, value_name = "N", default_value = "1000")]
    rows: NonZeroUsize,
    /// The same seed and dictionaries give the same files
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
}

pub fn run(Arguments { folder, dictionary, sites, rows, seed }: Arguments) -> Result<()> {
    let inventory = match dictionary {
        Some(file) => read(&file)?,
        None => sites.inventory()?,
    };
    let sites = dictionaries(&inventory);
    if sites.is_empty() {
        return inventory.verdict().and(Err(usage("no site has a data set")));
    }
    let Synthesized { people, renamed } = synthesize(&sites, &folder, rows.get(), seed)?;
    for (site, folder) in renamed {
        warn(&format!("the site {site:?} is named {folder:?}, since its name cannot be a folder's"));
    }
    if people > rows.get() {
        warn(&format!("it takes {people} people for every category to pass the thresholds"));
    }
    drop(writeln!(stdout(), "made up {} of {people} people each in {folder:?}", counted(sites.len(), "site")));
    if !inventory.cohort().is_empty() {
        drop(writeln!(stdout(), "the real sites are a cohort, so add `--secure-sums` to `--simulate`"));
    }
    Ok(())
}

fn read(file: &Path) -> Result<Inventory> {
    Inventory::read(file).map_err(|error| Error { kind: ErrorKind::Usage, ..error.within(file.display()) })
}

/// The dictionaries of each site that gave any. What is left out gets a warning.
fn dictionaries(inventory: &Inventory) -> BTreeMap<String, Dictionaries> {
    let mut sites = BTreeMap::<String, Dictionaries>::new();
    for (site, listing) in &inventory.sites {
        if let Err(error) = &listing.survey {
            warn(&format!("the site {site:?} is left out: {error}"));
        }
        for (name, part) in listing.survey.iter().flat_map(|survey| &survey.data_sets) {
            match part {
                Ok(part) => drop(sites.entry(site.clone()).or_default().insert(name.clone(), part.dictionary.clone())),
                Err(error) => warn(&format!("the data set {name:?} of the site {site:?} is left out: {error}")),
            }
        }
    }
    sites
}

fn warn(text: &str) {
    drop(writeln!(stderr(), "warning: {}", escaped(text)));
}
