//! The files of the data folder, or the files and queries that the steward names, each loaded once until it changes.

mod load;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use cap_std::fs::{Dir, Metadata};
use fedra_common::data::compressed::CompressionMode;
use fedra_common::data::streamed::Storage;
use fedra_common::protocol::udf::Source;
use fedra_common::{Error, ErrorKind, Result, bail, ensure, memory};
use fedra_source::{Options, ReadOptions, Reader, SourceFile, Version};

use crate::config::{Config, Origin};
use crate::data::snapshots::{Pins, QueryRows, Snapshots};
use crate::data::spark::Clusters;
use crate::data::spool::LocalSpool;
use crate::data::table::{LoadedTable, TableKey};
use crate::release::secret::Secret;

pub struct Catalog {
    /// Every file that a script names is opened through this handle, which the kernel keeps from leaving the folder.
    folder: Dir,
    /// The folder's absolute path, as given and with links resolved.
    roots: [PathBuf; 2],
    cache: Mutex<HashMap<TableKey, Arc<Entry>>>,
    pub snapshots: Snapshots,
    /// Where rows go that do not fit in memory.
    pub spool: Arc<LocalSpool>,
    secret: Secret,
}

/// A place in the cache. It is locked while its table loads, so that jobs which ask at once share one load.
type Entry = Mutex<Option<(Version, Arc<LoadedTable>)>>;

/// A hash that is the same in every run of one build.
pub fn fingerprint(of: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(of)
}

impl Catalog {
    /// The catalog of a site's home folder.
    pub fn open(config: &Config) -> Result<Arc<Self>> {
        let folder = &config.home;
        let open = || {
            let roots = [std::path::absolute(folder)?, folder.canonicalize()?];
            Ok((Dir::open_ambient_dir(folder, cap_std::ambient_authority())?, roots))
        };
        let (folder, roots) = open().map_err(|cause: io::Error| {
            Error::new(ErrorKind::Usage, format!("cannot open the folder {}: {cause}", folder.display()))
        })?;
        let catalog = Arc::new_cyclic(|catalog: &Weak<Self>| {
            let catalog = catalog.clone();
            let evict = move || catalog.upgrade().into_iter().for_each(|it| it.evict(LoadedTable::is_streamed));
            let spool = LocalSpool::new(config.spool_folder(), config.spool.quota);
            spool.quota.on_shortage(evict.clone());
            let snapshots = Snapshots::new(spool.clone(), Clusters::new(config.spool.quota, evict));
            Self { folder, roots, cache: Mutex::default(), snapshots, spool, secret: Secret::default() }
        });
        memory::register(Arc::<Self>::downgrade(&catalog));
        Ok(catalog)
    }

    /// Derives a seed from `seed` and the site's secret. The result is repeatable, but only this site can compute it.
    pub fn secret_seed(&self, seed: u64) -> Result<u64> {
        self.secret.mix(&self.folder, seed)
    }

    pub fn data_sets(&self) -> Vec<String> {
        self.data_set_files().map(|(name, _)| name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The files and folders that have the extension of a format, each with its stem, which names it as a data set.
    fn data_set_files(&self) -> impl Iterator<Item = (String, PathBuf)> {
        self.folder.entries().into_iter().flatten().filter_map(|entry| {
            let file = PathBuf::from(entry.ok()?.file_name());
            let name = fedra_source::data_set_name(&file).filter(|name| !name.starts_with('.'))?;
            Some((name.to_owned(), file))
        })
    }

    /// The key of what a script asks of the data folder, if that exists and is served.
    pub fn key(&self, source: &Source, as_frame: bool) -> Result<TableKey> {
        let (file, data_set) = match source {
            Source::DataSet { name, columns } => (self.find(name)?, Some((ReadOptions::default(), columns.clone()))),
            Source::Path(path) => (self.relative(Path::new(path)), None),
        };
        let key = TableKey {
            origin: Origin::File(file.clone()),
            is_trusted: false,
            data_set,
            required: Vec::new(),
            person: None,
            as_frame,
            mode: CompressionMode::Plain,
        };
        let is_hidden = |part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b"."));
        self.locate(&key, &file)?;
        if file.components().any(is_hidden) {
            let message = "files and folders whose names start with a dot are not served";
            return Err(Error::new(ErrorKind::Refused, message));
        }
        Ok(key)
    }

    fn find(&self, name: &str) -> Result<PathBuf> {
        let mut files = self.data_set_files().filter(|(found, _)| found == name);
        let Some((_, file)) = files.next() else { bail!("there is no such data set") };
        ensure!(files.next().is_none(), "several files have this name and different endings");
        Ok(file)
    }

    /// The path relative to the folder. An absolute path from elsewhere stays as it is, for the folder's handle to
    /// refuse.
    fn relative(&self, path: &Path) -> PathBuf {
        self.roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path).to_owned()
    }

    /// The table of this key, for a job that keeps to the query results in `pins`. It comes from the cache if its source
    /// is unchanged, and is otherwise read and cached.
    pub fn load_pinned(&self, key: &TableKey, pins: &Pins) -> Result<Arc<LoadedTable>> {
        let reader = self.reader(key, pins)?;
        let (version, entry) = (reader.version(), self.entry(key));
        let mut entry = entry.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((cached_version, loaded)) = &*entry
            && *cached_version == version
        {
            return Ok(loaded.clone());
        }
        *entry = None;
        let loaded = self.read(&reader, key, pins)?;
        let loaded = Arc::new(LoadedTable {
            fingerprint: self.conceal(&key.origin, fingerprint((key, version, loaded.cells.ratio().is_some()))),
            origin_hash: fingerprint(&key.origin),
            version_hash: fingerprint(version),
            ..loaded
        });
        ensure!(self.reader(key, pins)?.version() == version, "the file changed while it was read; run the job again");
        tracing::info!(file = key.origin.file().map(tracing::field::debug), shape = %loaded.cells.shape(), bytes = loaded.cells.bytes(), streamed = loaded.is_streamed(), "loaded");
        *entry = Some((version, loaded.clone()));
        Ok(loaded)
    }

    /// A hash of a source's version in a form that may leave. A query's version is made from its cells.
    fn conceal(&self, origin: &Origin, hash: u64) -> u64 {
        match origin {
            Origin::File(_) => hash,
            // With no secret, all that is lost is that a job cannot rebuild its values.
            Origin::Postgres(_) | Origin::Spark(_) => {
                self.secret.conceal(&self.folder, hash).unwrap_or_else(|_| rand::random())
            }
        }
    }

    fn entry(&self, key: &TableKey) -> Arc<Entry> {
        let mut cache = self.cache.lock().expect("never poisoned");
        // Failed loads and evictions leave empty entries, which must not pile up.
        cache.retain(|_, entry| match Arc::get_mut(entry) {
            Some(idle) => idle.get_mut().is_ok_and(|cached| cached.is_some()),
            None => true,
        });
        cache.entry(key.clone()).or_default().clone()
    }

    /// The names in the header of a data set's file, hidden ones too.
    pub fn column_names(&self, key: &TableKey, pins: &Pins) -> Result<Vec<String>> {
        self.reader(key, pins)?.column_names()
    }

    /// Opens the key's source. Every read of a site's data begins here.
    fn reader(&self, key: &TableKey, pins: &Pins) -> Result<Reader> {
        let reader = match &key.origin {
            Origin::File(path) => self.file_reader(key, path)?,
            Origin::Postgres(_) | Origin::Spark(_) => self.query_reader(key, pins)?,
        };
        Ok(reader.with_scratch(self.spool.clone()))
    }

    fn query_reader(&self, key: &TableKey, pins: &Pins) -> Result<Reader> {
        let (options, _) = key.data_set.as_ref().expect("only a named data set is a query");
        match &*self.snapshots.get(&key.origin, pins)? {
            QueryRows::Postgres(snapshot) => Reader::open_snapshot(snapshot.clone(), options, key.as_frame),
            QueryRows::Spark(staged) => staged.reader(options, key.as_frame),
        }
    }

    /// Where an origin's rows are spooled: on its cluster's shared folder if it has one.
    fn storage_for(&self, origin: &Origin, pins: &Pins) -> Result<Arc<dyn Storage>> {
        let on_cluster = match origin {
            Origin::Spark(_) => self.snapshots.get(origin, pins)?.storage(),
            Origin::File(_) | Origin::Postgres(_) => None,
        };
        Ok(on_cluster.unwrap_or_else(|| self.spool.clone()))
    }

    /// Drops the cached tables that no job has open, and that `picks` chooses.
    fn evict(&self, picks: impl Fn(&LoadedTable) -> bool) {
        for entry in self.cache.lock().expect("never poisoned").values() {
            if let Ok(mut entry) = entry.try_lock() {
                entry.take_if(|(_, loaded)| Arc::get_mut(loaded).is_some_and(|loaded| picks(loaded)));
            }
        }
    }

    /// Drops every copy on disk of data that the site no longer serves: of a data set that is not in `config`, and of a
    /// file or query whose rows have changed. A job that has one open keeps it until it ends.
    pub fn drop_withdrawn(&self, config: &Config) {
        let is_served = |origin: &Origin| config.data_sets().any(|(_, data_set)| data_set.origin == *origin);
        let entries = Vec::from_iter(self.cache.lock().expect("never poisoned").clone());
        for (key, entry) in entries {
            let Ok(mut entry) = entry.try_lock() else { continue };
            entry.take_if(|(version, loaded)| {
                let is_current = || match &key.origin {
                    Origin::File(path) => self.file_reader(&key, path).is_ok_and(|file| file.version() == *version),
                    Origin::Postgres(_) | Origin::Spark(_) => self.snapshots.may_be_latest(&key.origin, *version),
                };
                loaded.is_streamed() && !((is_served(&key.origin) || !key.is_trusted) && is_current())
            });
        }
        self.snapshots.keep_only(is_served);
    }

    fn file_reader(&self, key: &TableKey, path: &Path) -> Result<Reader> {
        let mtd = self.locate(key, path)?.map(|mtd| self.open_file(key, &mtd)).transpose()?;
        let file = SourceFile::new(self.open_file(key, path)?, path, mtd)?;
        match &key.data_set {
            Some((options, _)) => Reader::open_data_set(file, options, key.as_frame),
            None if key.as_frame => Reader::open(file, &Options::from_iter([("data_type".into(), "frame".into())])),
            None => Reader::open(file, &Options::new()),
        }
    }

    /// Checks that the key's file exists, and gives the path of its `.mtd` if it has one. Both must be regular files,
    /// since opening a pipe would wait for its other end, or the data a folder of parts below the data folder.
    fn locate(&self, key: &TableKey, file: &Path) -> Result<Option<PathBuf>> {
        let exists = |path: &Path| match self.metadata(key, path) {
            Ok(metadata) if metadata.is_file() => Ok(true),
            Ok(metadata) if metadata.is_dir() && path == file && path.file_name().is_some() => Ok(true),
            Ok(_) => bail!("it is not a regular file"),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(unreadable(cause)),
        };
        let mtd = file.with_added_extension("mtd");
        match (exists(file)?, exists(&mtd)?) {
            (true, has_mtd) => Ok(has_mtd.then_some(mtd)),
            (false, _) if key.is_trusted => {
                Err(Error::invalid("its file is missing").with_private(file.display().to_string()))
            }
            (false, _) => bail!("there is no such file in the data folder"),
        }
    }

    fn open_file(&self, key: &TableKey, path: &Path) -> Result<File> {
        if key.is_trusted { File::open(path) } else { self.folder.open(path).map(cap_std::fs::File::into_std) }
            .map_err(unreadable)
    }

    /// The size of the key's file or of its parts in bytes, or 0 if it has none or that cannot be found.
    pub fn size(&self, key: &TableKey) -> u64 {
        let Some(path) = key.origin.file() else { return 0 };
        let open = || self.locate(key, path).and_then(|_| SourceFile::new(self.open_file(key, path)?, path, None));
        open().map_or(0, |file| file.bytes())
    }

    fn metadata(&self, key: &TableKey, path: &Path) -> io::Result<Metadata> {
        if key.is_trusted { path.metadata().map(Metadata::from_just_metadata) } else { self.folder.metadata(path) }
    }
}

fn unreadable(cause: io::Error) -> Error {
    // The folder's handle reports an escape as a denial that does not come from the system.
    if cause.kind() == io::ErrorKind::PermissionDenied && cause.raw_os_error().is_none() {
        return Error::new(ErrorKind::Refused, "the path leads outside the data folder")
            .with_help("give a path relative to the site's data folder, or an absolute one inside it");
    }
    Error::invalid(format!("the file cannot be read: {cause}"))
}

/// Evicts the tables that only the cache holds. Dropping one that a job has open would free nothing. Query
/// results go last, since they may not be had again.
impl memory::Cache for Catalog {
    fn shrink(&self, needed: usize) {
        self.evict(|table| !table.is_streamed());
        // A spool takes long to write, and holds memory only for its people.
        if memory::available() < needed {
            self.evict(|table| table.people.is_some());
        }
        self.snapshots.evict(needed);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn load(catalog: &Catalog, source: &Source) -> Result<Arc<LoadedTable>> {
        catalog.load_pinned(&catalog.key(source, false)?, &Pins::default())
    }

    fn open(folder: &Path) -> Arc<Catalog> {
        Catalog::open(&Config::of_folder(folder, fedra_common::policy::Policy::OPEN)).unwrap()
    }

    fn by_name(name: &str) -> Source {
        Source::DataSet { name: name.into(), columns: Vec::new() }
    }

    #[test]
    fn a_file_is_loaded_once_until_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("visits.csv"), "age,bmi\n40,22\n").unwrap();
        let catalog = open(folder.path());
        assert_eq!(catalog.data_sets(), ["visits"]);

        let first = load(&catalog, &by_name("visits")).unwrap();
        assert!(Arc::ptr_eq(&first, &load(&catalog, &by_name("visits")).unwrap()));
        fs::write(folder.path().join("visits.csv"), "age,bmi\n41,22\n50,30\n").unwrap();
        assert_eq!(
            load(&catalog, &by_name("visits")).unwrap().cells.whole().unwrap().stored(),
            [41.0, 22.0, 50.0, 30.0]
        );
        assert_eq!(
            first.cells.whole().unwrap().stored(),
            [40.0, 22.0],
            "a running job keeps the version that it opened"
        );
    }

    #[test]
    fn nothing_outside_the_folder_is_opened() {
        let top = tempfile::tempdir().unwrap();
        let (data, secret) = (top.path().join("data"), top.path().join("secret.csv"));
        fs::create_dir(&data).unwrap();
        fs::write(&secret, "1,2\n").unwrap();
        fs::write(data.join("own.csv"), "3,4\n").unwrap();
        std::os::unix::fs::symlink(&secret, data.join("link.csv")).unwrap();
        std::os::unix::fs::symlink("..", data.join("up")).unwrap();
        let catalog = open(&data);

        let inside = |name: &str| data.join(name).display().to_string();
        let paths = [
            "../secret.csv".into(),
            "../absent.csv".into(),
            "up/secret.csv".into(),
            inside("../secret.csv"),
            secret.display().to_string(),
        ];
        for source in paths.into_iter().map(Source::Path).chain([by_name("link")]) {
            assert_eq!(load(&catalog, &source).err().map(|error| error.kind), Some(ErrorKind::Refused), "{source:?}");
        }
        assert_eq!(
            load(&catalog, &Source::Path(inside("own.csv"))).unwrap().cells.whole().unwrap().stored(),
            [3.0, 4.0]
        );
    }
}
