//! A job as a site's steward sees it: its script, its arguments, and the files that it reads at the coordinator.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use fedra_common::{Error, Result};
use fedra_dml::{FederatedCall, Program, References, Sources};
use fedra_proto::{self as proto, Script, SourceFile, to_site};
use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};

use crate::folder::{Folder, pieces_of, plain};

/// A study before its inputs are hashed. It also keeps track of the files that the running script reads and writes.
pub struct StudyBuilder {
    /// The study without its inputs.
    message: proto::Study,
    pub federated_calls: BTreeSet<FederatedCall>,
    /// The paths that the script is known to read. None where it can read only the files that were sent with it.
    named: Option<BTreeSet<PathBuf>>,
    written: BTreeSet<PathBuf>,
    unlisted: Option<PathBuf>,
}

/// A study with its hash, which is what a steward approves. The default is that of a session with no script.
#[derive(Default)]
pub struct Study {
    pub hash: String,
    message: proto::Study,
    /// Where each input is on the disk.
    files: Vec<PathBuf>,
}

/// What a site's rehearsal needs to know of the federation around it.
#[derive(Default)]
pub struct SiteContext {
    pub address: Option<String>,
    pub other_sites: Vec<proto::OtherSite>,
}

impl StudyBuilder {
    /// `inputs` are the files that the script reads by a path which it computes.
    pub fn new(
        program: &Program,
        sources: &Sources,
        arguments: &HashMap<String, String>,
        inputs: &[PathBuf],
        folder: &Folder,
    ) -> Self {
        let files = sources.files().map(|(name, text)| SourceFile { name: name.into(), text: text.into() });
        let script = Script { files: files.collect(), arguments: arguments.clone() };
        let References { reads, writes, federated_calls } = References::of(program, arguments);
        // Files that the script also writes are left out, or the last run's output would give each run another hash.
        let named = reads.difference(&writes).map(Path::new).chain(inputs.iter().map(PathBuf::as_path));
        let named = matches!(folder, Folder::Anywhere).then(|| named.map(plain).collect());
        let repeats = sources.repeats.iter().map(|&(statement, file)| proto::Repeat { statement, file }).collect();
        let message = proto::Study { script: Some(script), repeats, ..Default::default() };
        Self { message, federated_calls, named, written: BTreeSet::new(), unlisted: None }
    }

    pub fn record_write(&mut self, path: &Path) {
        self.written.insert(plain(path));
    }

    pub fn record_read(&mut self, path: &Path) {
        let path = plain(path);
        if self.named.as_ref().is_some_and(|named| !named.contains(&path)) && !self.written.contains(&path) {
            self.unlisted.get_or_insert(path);
        }
    }

    /// The first file that the script has read and that its study does not list.
    pub fn unlisted_read(&self) -> Option<&Path> {
        self.unlisted.as_deref()
    }

    /// Completes the study with the hashes that its inputs have now.
    pub fn build(&self, folder: &Folder) -> Result<Study> {
        let found = folder.inputs(self.named.iter().flatten().cloned());
        let found = found.map_err(|cause| Error::invalid(format!("cannot list the job's inputs: {}", cause.kind())))?;
        let (mut inputs, mut files) = (Vec::new(), Vec::new());
        for (path, file) in found {
            let mut hash = Sha256::new();
            let bytes = File::open(&file).and_then(|mut file| std::io::copy(&mut file, &mut hash));
            let bytes = bytes.map_err(|cause| unreadable(&path, &cause))?;
            inputs.push(proto::Input {
                path: path.to_string_lossy().into(),
                bytes,
                sha256: format!("{:x}", hash.finalize()),
            });
            files.push(file);
        }
        let message = proto::Study { inputs, ..self.message.clone() };
        Ok(Study { hash: message.hash(), message, files })
    }
}

impl Study {
    /// What to send to a site: the study, and its input files if they are within `max_input_bytes`.
    pub fn messages(
        &self,
        max_input_bytes: u64,
        site_context: SiteContext,
    ) -> impl Stream<Item = Result<to_site::Message>> {
        let head = proto::Study {
            sends_inputs: self.message.input_bytes() <= max_input_bytes,
            other_sites: site_context.other_sites,
            address: site_context.address,
            ..self.message.clone()
        };
        let sent = if head.sends_inputs { self.files.len() } else { 0 };
        let chunks = stream::iter(self.files.iter().zip(&self.message.inputs).take(sent)).flat_map(|(file, input)| {
            let pieces = pieces_of(file.clone(), PathBuf::new());
            pieces
                .map_ok(|piece| to_site::Message::Chunk(piece.data))
                .map_err(|cause| unreadable(Path::new(&input.path), &cause))
        });
        stream::once(std::future::ready(Ok(to_site::Message::Study(head)))).chain(chunks)
    }
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    Error::invalid(format!("cannot read the input {path:?}: {}", cause.kind()))
}
