//! Brings a job's files back. The coordinator names them, and is not trusted to stay within the folder.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use fedra_common::{Error, Result, ensure};
use fedra_coordinator::OUTPUTS_FILE;
use fedra_coordinator::folder::{MAX_FILES, result_path};
use fedra_proto::{FilePiece, JobId};
use tempfile::TempPath;

use super::connection::Connection;

pub async fn fetch(
    connection: &mut Connection,
    id: &str,
    folder: &Path,
    outputs: Option<&Path>,
) -> Result<Vec<PathBuf>> {
    let fetched = connection.call_with_retries(async |mut jobs| {
        let mut pieces = jobs.fetch(JobId { id: id.into() }).await?.into_inner();
        let mut downloads = Downloads { folder, outputs, temporaries: Vec::new(), open: None };
        while let Some(piece) = pieces.message().await? {
            if let Err(error) = downloads.add(&piece) {
                return Ok(Err(error.within(format_args!("cannot keep the result {:?}", piece.path))));
            }
        }
        Ok(downloads.persist())
    });
    let remedy = format!("the coordinator still has the results: `fedra fetch {id} --into DIR`");
    fetched.await?.map_err(|error| error.with_help(remedy))
}

/// The results that have arrived so far, in temporary files.
struct Downloads<'a> {
    folder: &'a Path,
    /// The place of the named results, if it is not their usual one in `folder`.
    outputs: Option<&'a Path>,
    /// Each temporary file, with its destination.
    temporaries: Vec<(TempPath, PathBuf)>,
    /// The result that is arriving, with the name that the coordinator gave it.
    open: Option<(String, File)>,
}

impl Downloads<'_> {
    fn add(&mut self, FilePiece { path, data }: &FilePiece) -> Result<()> {
        if self.open.as_ref().is_none_or(|(open, _)| open != path) {
            ensure!(self.temporaries.len() < MAX_FILES, "a job has at most {MAX_FILES} results");
            let destination = match self.outputs {
                Some(chosen) if path == OUTPUTS_FILE => chosen.into(),
                _ => result_path(self.folder, Path::new(path))?,
            };
            let existing = destination.metadata().ok();
            ensure!(existing.as_ref().is_none_or(|it| it.is_file()), "a folder or a device has that name");
            let parent = fedra_disk::durable::parent(&destination);
            fs::create_dir_all(parent).map_err(unwritable)?;
            // Made like any new file, since a temporary one would be readable by its owner alone.
            let temporary = tempfile::Builder::new().make_in(parent, |path| File::create_new(path));
            let (file, temporary) = temporary.map_err(unwritable)?.into_parts();
            if let Some(existing) = existing {
                file.set_permissions(existing.permissions()).map_err(unwritable)?;
            }
            self.temporaries.push((temporary, destination));
            self.open = Some((path.clone(), file));
        }
        self.open.as_mut().expect("it was just opened").1.write_all(data).map_err(unwritable)
    }

    fn persist(self) -> Result<Vec<PathBuf>> {
        let destinations: Vec<PathBuf> = self.temporaries.iter().map(|(_, destination)| destination.clone()).collect();
        for (temporary, destination) in self.temporaries {
            let mtd = destination.with_added_extension("mtd");
            let persisted = File::open(&temporary).and_then(|file| file.sync_all()).and_then(|()| {
                temporary.persist(&destination)?;
                // As after `write`, a result that has no `.mtd` of its own must not inherit an earlier file's.
                if mtd.is_file() && !destinations.contains(&mtd) { fs::remove_file(mtd) } else { Ok(()) }
            });
            persisted
                .map_err(|cause| unwritable(cause).within(format_args!("cannot keep the result {destination:?}")))?;
        }
        Ok(destinations
            .into_iter()
            .map(|destination| destination.strip_prefix(".").unwrap_or(&destination).into())
            .collect())
    }
}

fn unwritable(cause: std::io::Error) -> Error {
    Error::invalid(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coordinator_cannot_name_a_file_outside_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let [folder, outside] = ["work", "outside"].map(|name| root.path().join(name));
        fs::create_dir(&folder).unwrap();
        fs::create_dir(&outside).unwrap();
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();

        let mut downloads = Downloads { folder: &folder, outputs: None, temporaries: Vec::new(), open: None };
        let mut add = |path: &str| downloads.add(&FilePiece { path: path.into(), data: "1".into() });
        let absolute = outside.join("x");
        for path in ["../outside/x", "a/../../outside/x", absolute.to_str().unwrap(), "link/x", ".profile", "", "."] {
            assert!(add(path).is_err(), "{path}");
        }
        add("out/x").unwrap();
        assert_eq!(downloads.persist().unwrap(), [folder.join("out/x")]);
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}
