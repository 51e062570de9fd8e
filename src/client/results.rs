//! Brings a job's files back. The coordinator names them, and is not trusted to stay within the folder.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use fedra_common::{Error, Result, ensure};
use fedra_coordinator::folder::{MAX_FILES, result_path};
use fedra_proto::{FilePiece, JobId};
use tempfile::TempPath;

use super::connection::Coordinator;

/// No file is replaced until all have arrived.
pub async fn fetch(coordinator: &mut Coordinator, id: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    let fetched = coordinator.call(async |mut jobs| {
        let mut pieces = jobs.fetch(JobId { id: id.into() }).await?.into_inner();
        let mut arrivals = Arrivals { folder, drafts: Vec::new(), open: None };
        while let Some(piece) = pieces.message().await? {
            if let Err(error) = arrivals.add(&piece) {
                return Ok(Err(error.within(format_args!("cannot keep the result {:?}", piece.path))));
            }
        }
        Ok(arrivals.publish())
    });
    let remedy = format!("the coordinator still has the results: `fedra fetch {id} --into DIR`");
    fetched.await?.map_err(|error| error.with_help(remedy))
}

struct Arrivals<'a> {
    folder: &'a Path,
    /// Each with the place that it is to take.
    drafts: Vec<(TempPath, PathBuf)>,
    open: Option<(String, File)>,
}

impl Arrivals<'_> {
    fn add(&mut self, FilePiece { path, data }: &FilePiece) -> Result<()> {
        if self.open.as_ref().is_none_or(|(open, _)| open != path) {
            ensure!(self.drafts.len() < MAX_FILES, "a job has at most {MAX_FILES} results");
            let place = result_path(self.folder, Path::new(path))?;
            let existing = place.metadata().ok();
            ensure!(existing.as_ref().is_none_or(|it| it.is_file()), "a folder or a device has that name");
            let parent = place.parent().expect("it is within the folder");
            fs::create_dir_all(parent).map_err(unwritable)?;
            // Made like any new file, since a temporary one would be readable by its owner alone.
            let draft = tempfile::Builder::new().make_in(parent, |path| File::create_new(path));
            let (file, draft) = draft.map_err(unwritable)?.into_parts();
            existing.into_iter().try_for_each(|it| file.set_permissions(it.permissions())).map_err(unwritable)?;
            self.drafts.push((draft, place));
            self.open = Some((path.clone(), file));
        }
        self.open.as_mut().expect("it was just opened").1.write_all(data).map_err(unwritable)
    }

    fn publish(self) -> Result<Vec<PathBuf>> {
        let places: Vec<PathBuf> = self.drafts.iter().map(|(_, place)| place.clone()).collect();
        for (draft, place) in self.drafts {
            let mtd = place.with_added_extension("mtd");
            let published = File::open(&draft).and_then(|file| file.sync_all()).and_then(|()| {
                draft.persist(&place)?;
                // As `write` does: an earlier file's description would contradict a file that describes itself.
                if mtd.is_file() && !places.contains(&mtd) { fs::remove_file(mtd) } else { Ok(()) }
            });
            published.map_err(|cause| unwritable(cause).within(format_args!("cannot keep the result {place:?}")))?;
        }
        Ok(places.into_iter().map(|place| place.strip_prefix(".").unwrap_or(&place).into()).collect())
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
        [&folder, &outside].into_iter().for_each(|it| fs::create_dir(it).unwrap());
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();

        let mut arrivals = Arrivals { folder: &folder, drafts: Vec::new(), open: None };
        let mut add = |path: &str| arrivals.add(&FilePiece { path: path.into(), data: "1".into() });
        let absolute = outside.join("x");
        for path in ["../outside/x", "a/../../outside/x", absolute.to_str().unwrap(), "link/x", ".profile", "", "."] {
            assert!(add(path).is_err(), "{path}");
        }
        add("out/x").unwrap();
        assert_eq!(arrivals.publish().unwrap(), [folder.join("out/x")]);
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}
