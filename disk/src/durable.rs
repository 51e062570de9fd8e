//! Changes to files that outlast a power cut. A new or renamed file is on the disk only once its folder is synced too.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// Syncs the names in a folder.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).or_else(ignore_unsyncable)
}

/// Passes over the failure to sync a folder that cannot be synced at all: one that may be written but not read, or one
/// on a network file system that lacks the call.
pub fn ignore_unsyncable(cause: io::Error) -> io::Result<()> {
    match cause.kind() {
        ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(cause),
    }
}

/// Syncs the folder that holds `path`, and with it the file's name.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    sync_folder(parent(path))
}

/// Syncs a folder's own name and all the names below it, but not the contents of files.
pub fn sync_tree(root: &Path) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
        sync_folder(&folder)?;
    }
    sync_parent(root)
}

/// Makes a folder and those above it that are missing.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    create_folder_with_mode(folder, 0o777)
}

/// As [`create_folder`], with these permissions, less the umask, for each new folder.
pub fn create_folder_with_mode(folder: &Path, mode: u32) -> io::Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|it| *it != Path::new("") && !it.exists()).collect();
    DirBuilder::new().recursive(true).mode(mode).create(folder)?;
    missing.into_iter().try_for_each(sync_parent)
}

/// Writes a whole file, so that a reader finds the old one or the new one and never a part.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Made like any new file, since a temporary one would be readable by its owner alone.
    let mut draft = tempfile::Builder::new().make_in(parent(path), |path| File::create_new(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_parent(path)
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}
