//! The files of the data folder, or the files and queries that the steward names, each loaded once until it changes.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use cap_std::fs::{Dir, Metadata};
use fedra_common::data::compressed::{CompressionMode, Stored};
use fedra_common::data::frame::ColumnType;
use fedra_common::protocol::udf::{Features, Source};
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result, bail, ensure, memory};
use fedra_source::{Contents, Options, ReadOptions, Reader, SourceFile, Typed, Version};

use crate::config::{DataSet, Origin};
use crate::data::people::People;
use crate::data::snapshots::{Pins, Snapshots};
use crate::data::texts::Texts;
use crate::release::secret::Secret;

pub struct Catalog {
    /// Every file that a script names is opened through this handle, which the kernel keeps from leaving the folder.
    folder: Dir,
    /// The folder's absolute path, as given and with links resolved.
    roots: [PathBuf; 2],
    cache: Mutex<HashMap<TableKey, Arc<Entry>>>,
    pub snapshots: Snapshots,
    secret: Secret,
}

/// Identifies a table in the cache. It holds all that decides what a load gives, but for the source's version.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TableKey {
    origin: Origin,
    /// Whether the path is the steward's, and so may lead anywhere.
    is_trusted: bool,
    /// For a data set, how it is read and the columns asked for.
    data_set: Option<(ReadOptions, Vec<String>)>,
    /// Columns that the file must have, asked for or not.
    required: Vec<String>,
    /// The column that says who each row is about.
    person: Option<String>,
    as_frame: bool,
    mode: CompressionMode,
}

impl TableKey {
    /// The key of some columns of a named data set. With no `columns`, of all that are visible.
    pub fn of(data_set: &DataSet, columns: &[String], as_frame: bool) -> Self {
        let DataSet { origin, read_options, visible, person, .. } = data_set;
        let columns = if columns.is_empty() { visible.as_deref().unwrap_or_default() } else { columns };
        // Columns with missing codes or a type must exist, since the codes of a misspelt column would pass for data.
        // With a list of visible columns, the configuration has already checked their names.
        let required = read_options.described_columns().filter(|_| visible.is_none()).cloned().collect();
        let data_set = Some((read_options.clone(), columns.to_vec()));
        let (origin, person) = (origin.clone(), person.clone());
        Self { origin, is_trusted: true, data_set, required, person, as_frame, mode: CompressionMode::Plain }
    }

    /// The columns to read. Empty for all of them.
    fn columns(&self) -> &[String] {
        self.data_set.as_ref().map_or(&[], |(_, columns)| columns)
    }

    /// The people of this key's table, if it has the `person` column just as a read of that alone would give it.
    fn people_in(&self, table: &Contents) -> Result<Option<People>> {
        let (Contents::Frame(frame), Some(person)) = (table, &self.person) else { return Ok(None) };
        let is_person = |&col: &usize| folded(&frame.columns[col].name) == folded(person);
        match Vec::from_iter((0..frame.columns.len()).filter(is_person))[..] {
            [col] if *self == self.for_frame() => People::of(frame, col).map(Some),
            _ => Ok(None),
        }
    }

    pub fn for_frame(&self) -> Self {
        Self { as_frame: true, ..self.clone() }.with_text_columns(&[])
    }

    /// The same key with the columns at these positions kept as text, if it is of a data set's frame.
    pub fn with_text_columns(self, positions: &[usize]) -> Self {
        let positions = positions.iter().copied().filter(|_| self.as_frame);
        let data_set = self.data_set.map(|(options, columns)| (options.with_text_columns(positions), columns));
        Self { data_set, ..self }
    }

    /// The same key with at least this many features, if it is of a data set's LIBSVM file.
    pub fn with_min_features(self, count: usize) -> Self {
        let data_set = self.data_set.map(|(options, columns)| (options.with_min_features(count), columns));
        Self { data_set, ..self }
    }

    /// The same key with this mode of compression, unless it is of a frame, which is always plain.
    pub fn with_compression(self, mode: CompressionMode) -> Self {
        Self { mode: if self.as_frame { CompressionMode::Plain } else { mode }, ..self }
    }
}

/// A place in the cache. It is locked while its table loads, so that jobs which ask at once share one load.
type Entry = Mutex<Option<(Version, Arc<LoadedTable>)>>;

/// A table in memory, which all the jobs that open it share.
pub struct LoadedTable {
    pub cells: Stored,
    pub column_names: Vec<String>,
    /// As [`Typed::column_types`].
    pub column_types: Vec<ColumnType>,
    /// For each column whose dates are left as text, the reason.
    pub warnings: Vec<Error>,
    pub features: Option<Features>,
    /// The texts, if it is a frame.
    pub texts: Option<Arc<Texts>>,
    /// The person of each row, if the data set has a `person` column.
    pub people: Option<Arc<People>>,
    /// A hash of the source's version and the way it was read. It leaves the site, so no cell can be guessed from it.
    pub fingerprint: u64,
    /// A hash of its [`Origin`].
    pub origin_hash: u64,
    /// A hash of the source's version, however it was read.
    pub version_hash: u64,
}

impl LoadedTable {
    pub fn new(cells: Stored, column_names: Vec<String>, texts: Option<Arc<Texts>>) -> Self {
        let (column_types, warnings) = (texts.iter().flat_map(|it| it.column_types.clone()).collect(), Vec::new());
        Self {
            cells,
            column_names,
            column_types,
            warnings,
            features: None,
            texts,
            people: None,
            fingerprint: 0,
            origin_hash: 0,
            version_hash: 0,
        }
    }

    fn from_typed(Typed { contents, column_types, warnings }: Typed, as_frame: bool) -> Result<Self> {
        let (cells, column_names, texts) = match contents {
            Contents::Matrix { cells, names } => (cells, names.unwrap_or_default(), None),
            Contents::Frame(frame) if as_frame => {
                let names = frame.columns.iter().map(|column| column.name.clone()).collect();
                (frame.numbers.clone(), names, Some(Texts::of(&frame)?))
            }
            Contents::Frame(_) => bail!("it holds a frame, so it needs `type=\"frame\"`"),
            Contents::Scalar { .. } => bail!("it holds a scalar"),
        };
        Ok(Self { column_types, warnings, ..Self::new(cells.into(), column_names, texts) })
    }
}

/// A hash that is the same in every run of one build.
pub fn fingerprint(of: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(of)
}

impl Catalog {
    pub fn open(folder: &Path) -> Result<Arc<Self>> {
        let open = || {
            let roots = [std::path::absolute(folder)?, folder.canonicalize()?];
            Ok(Self {
                folder: Dir::open_ambient_dir(folder, cap_std::ambient_authority())?,
                roots,
                cache: Mutex::default(),
                snapshots: Snapshots::default(),
                secret: Secret::default(),
            })
        };
        let catalog = Arc::new(open().map_err(|cause: io::Error| {
            Error::new(ErrorKind::Usage, format!("cannot open the folder {}: {cause}", folder.display()))
        })?);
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

    /// The table of this key: from the cache if its source is unchanged, and otherwise read and cached.
    pub fn load(&self, key: &TableKey) -> Result<Arc<LoadedTable>> {
        self.load_pinned(key, &Pins::default())
    }

    /// As [`Self::load`], for a job that keeps to the query results in `pins`.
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
        let loaded = self.read_from(&reader, key, pins)?;
        let loaded = Arc::new(LoadedTable {
            fingerprint: self.conceal(&key.origin, fingerprint((key, version, loaded.cells.ratio().is_some()))),
            origin_hash: fingerprint(&key.origin),
            version_hash: fingerprint(version),
            ..loaded
        });
        ensure!(self.reader(key, pins)?.version() == version, "the file changed while it was read; run the job again");
        tracing::info!(file = key.origin.file().map(tracing::field::debug), shape = %loaded.cells.shape(), bytes = loaded.cells.bytes(), "loaded");
        *entry = Some((version, loaded.clone()));
        Ok(loaded)
    }

    /// A hash of a source's version in a form that may leave. A query's version is made from its cells.
    fn conceal(&self, origin: &Origin, hash: u64) -> u64 {
        match origin {
            Origin::File(_) => hash,
            // With no secret, all that is lost is that a job cannot rebuild its values.
            Origin::Postgres(_) => self.secret.conceal(&self.folder, hash).unwrap_or_else(|_| rand::random()),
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

    /// Reads the table of this key, and leaves the cache alone.
    pub fn read(&self, key: &TableKey) -> Result<LoadedTable> {
        let pins = &Pins::default();
        self.read_from(&self.reader(key, pins)?, key, pins)
    }

    fn read_from(&self, reader: &Reader, key: &TableKey, pins: &Pins) -> Result<LoadedTable> {
        let mut loaded = if key.mode == CompressionMode::Plain {
            let typed = reader.read_typed(key.columns())?;
            let people = key.people_in(&typed.contents)?.map(Arc::new);
            LoadedTable { people, ..LoadedTable::from_typed(typed, key.as_frame)? }
        } else if let Some(matrix) = reader.read_compressed(key.columns(), key.mode)? {
            let table = LoadedTable::new(matrix.cells, matrix.names.unwrap_or_default(), None);
            LoadedTable { column_types: matrix.column_types, ..table }
        } else {
            // The plain table comes from the cache, so if it stays plain it is shared with the jobs that ask for that.
            let plain = self.load_pinned(&key.clone().with_compression(CompressionMode::Plain), pins)?;
            let (cells, column_names) = (key.mode.maybe_compress(plain.cells.whole()?)?, plain.column_names.clone());
            let (column_types, features, people) = (plain.column_types.clone(), plain.features, plain.people.clone());
            return Ok(LoadedTable { column_types, features, people, ..LoadedTable::new(cells, column_names, None) });
        };
        loaded.features = reader.features();
        self.check_required_columns(key, pins, &loaded.column_names)?;
        if let (Some(person), None) = (&key.person, &loaded.people) {
            loaded.people = Some(Arc::new(self.read_people(key, pins, person, loaded.cells.shape().rows)?));
        }
        Ok(loaded)
    }

    /// Fails unless each of the key's required columns is among those that were read, is in the header, or can be read.
    fn check_required_columns(&self, key: &TableKey, pins: &Pins, read: &[String]) -> Result<()> {
        let read: BTreeSet<String> = read.iter().map(|name| folded(name)).collect();
        let mut unread: Vec<String> = key.required.iter().filter(|name| !read.contains(*name)).cloned().collect();
        if !unread.is_empty() {
            let header: BTreeSet<String> = self.column_names(key, pins)?.iter().map(|name| folded(name)).collect();
            unread.retain(|name| !header.contains(name));
        }
        if !unread.is_empty() {
            let probe = self.reader(&key.for_frame(), pins)?.read(&unread);
            probe.map_err(|error| error.within("the site's `types` or `missing` does not fit its file"))?;
        }
        Ok(())
    }

    /// Reads the `person` column, which must have `rows` rows.
    fn read_people(&self, key: &TableKey, pins: &Pins, person: &str, rows: usize) -> Result<People> {
        // The column may be hidden, so only the site's own log names it.
        let unfit = |cause: String| Error::invalid("the site's `person` does not fit its file").with_private(cause);
        match self.reader(&key.for_frame(), pins)?.read(&[person.into()]) {
            Ok(Contents::Frame(column)) if column.numbers.shape().rows == rows => People::of(&column, 0),
            Ok(_) => Err(unfit(format!("the column {person:?} does not have a cell in each row"))),
            Err(error) if error.kind == ErrorKind::TooLarge => Err(error),
            Err(error) => Err(unfit(error.to_string())),
        }
    }

    /// Opens the key's source. Every read of a site's data begins here.
    fn reader(&self, key: &TableKey, pins: &Pins) -> Result<Reader> {
        match &key.origin {
            Origin::File(path) => self.file_reader(key, path),
            Origin::Postgres(query) => {
                let (options, _) = key.data_set.as_ref().expect("only a named data set is a query");
                Reader::open_snapshot(self.snapshots.get(query, pins)?, options, key.as_frame)
            }
        }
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
        for entry in self.cache.lock().expect("never poisoned").values() {
            if let Ok(mut entry) = entry.try_lock() {
                entry.take_if(|(_, loaded)| Arc::get_mut(loaded).is_some());
            }
        }
        self.snapshots.evict(needed);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn load(catalog: &Catalog, source: &Source) -> Result<Arc<LoadedTable>> {
        catalog.load(&catalog.key(source, false)?)
    }

    fn by_name(name: &str) -> Source {
        Source::DataSet { name: name.into(), columns: Vec::new() }
    }

    #[test]
    fn a_file_is_loaded_once_until_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("visits.csv"), "age,bmi\n40,22\n").unwrap();
        let catalog = Catalog::open(folder.path()).unwrap();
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
        let catalog = Catalog::open(&data).unwrap();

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
