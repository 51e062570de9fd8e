//! What one analyst asks to run: a script with its files and arguments.

use std::collections::BTreeMap;

use fedra_common::text::folded;
use fedra_proto::{self as proto, Script, SourceFile};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::{VERSION, now};
use crate::audit::Caller;

/// The most other sites that are kept with a study, since a rehearsal plays them all in one process.
const MAX_OTHER_SITES: usize = 500;

/// The file `study.json`. Its field names are a stored format.
#[derive(Serialize, Deserialize)]
pub struct Study {
    pub(super) v: u32,
    #[serde(with = "time::serde::rfc3339")]
    pub received: OffsetDateTime,
    /// The coordinator, as its certificate names it.
    pub peer: Option<String>,
    pub analyst: String,
    pub arguments: BTreeMap<String, String>,
    /// The script, and then the files that it sources.
    pub files: Vec<ScriptFile>,
    /// The `source` statements that name an earlier file, as pairs of the statement's number and the file's.
    #[serde(default)]
    pub repeats: Vec<(u32, u32)>,
    #[serde(default)]
    pub inputs: Vec<Input>,
    /// What the coordinator calls this site, if it said.
    #[serde(default)]
    pub site: String,
    /// Where the coordinator finds this site, unless it dials out.
    pub address: Option<String>,
    #[serde(default)]
    pub other_sites: Vec<OtherSite>,
}

#[derive(Serialize, Deserialize)]
pub struct ScriptFile {
    /// The file's name, which is no part of the study's hash.
    pub name: String,
    pub text: String,
}

/// A file that the script may read at the coordinator.
#[derive(Serialize, Deserialize)]
pub struct Input {
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OtherSite {
    pub name: String,
    /// The data sets that the script may open there. `None` if the site could not be asked.
    pub data_sets: Option<BTreeMap<String, Outline>>,
}

/// The size and columns of a data set at another site.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    pub rows: Option<u64>,
    /// Its columns, in its own order. Empty if that is this site's order.
    pub columns: Vec<String>,
}

impl Study {
    /// What the coordinator calls this site. A study from the first release does not say.
    pub fn site_name(&self) -> &str {
        if self.site.is_empty() { "this site" } else { &self.site }
    }

    pub(super) fn new(caller: &Caller, sent: proto::Study) -> Self {
        let Script { files, arguments } = sent.script.unwrap_or_default();
        let input = |proto::Input { path, bytes, sha256 }| Input { path, bytes, sha256 };
        Self {
            v: VERSION,
            received: now(),
            peer: caller.peer.clone(),
            analyst: caller.analyst.clone(),
            arguments: arguments.into_iter().collect(),
            files: files.into_iter().map(|SourceFile { name, text }| ScriptFile { name, text }).collect(),
            repeats: sent.repeats.iter().map(|repeat| (repeat.statement, repeat.file)).collect(),
            inputs: sent.inputs.into_iter().map(input).collect(),
            site: caller.site.clone(),
            address: sent.address,
            other_sites: sent.other_sites.into_iter().take(MAX_OTHER_SITES).map(OtherSite::from).collect(),
        }
    }

    pub(super) fn hash(&self) -> String {
        let files = self.files.iter().map(|file| SourceFile { name: String::new(), text: file.text.clone() });
        let script = Script { files: files.collect(), arguments: self.arguments.clone().into_iter().collect() };
        let input = |it: &Input| proto::Input { path: it.path.clone(), bytes: it.bytes, sha256: it.sha256.clone() };
        let repeats = self.repeats.iter().map(|&(statement, file)| proto::Repeat { statement, file }).collect();
        proto::Study {
            script: Some(script),
            repeats,
            inputs: self.inputs.iter().map(input).collect(),
            ..Default::default()
        }
        .hash()
    }

    /// The size of its names, texts and arguments. An entry takes room even if it is empty.
    pub(super) fn text_bytes(&self) -> usize {
        let files = self.files.iter().map(|file| (&file.name, &file.text));
        let inputs = self.inputs.iter().map(|input| (&input.path, &input.sha256));
        let pairs = files.chain(&self.arguments).chain(inputs).map(|(name, text)| name.len() + text.len());
        let pairs = pairs.chain(self.repeats.iter().map(|_| 0));
        pairs.map(|bytes| bytes + 64).sum()
    }
}

impl OtherSite {
    pub(crate) fn outline(&self, data_set: &str) -> Option<&Outline> {
        let data_sets = self.data_sets.as_ref()?;
        let in_any_case = || data_sets.iter().find(|(name, _)| folded(name) == folded(data_set)).map(|(_, it)| it);
        data_sets.get(data_set).or_else(in_any_case)
    }
}

impl From<proto::OtherSite> for OtherSite {
    fn from(proto::OtherSite { name, is_known, data_sets }: proto::OtherSite) -> Self {
        let data_sets =
            data_sets.into_iter().map(|(name, proto::Outline { rows, columns })| (name, Outline { rows, columns }));
        Self { name, data_sets: is_known.then(|| data_sets.collect()) }
    }
}
