//! Artifacts on disk. Equal contents share a file, which stays while an artifact has it or a record names it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use opwright_cluster::lock;
use opwright_source::{Digesting, Error, Links, Tree, digest_of};
use tempfile::{NamedTempFile, TempDir};

use super::SourceRef;

/// Below the storage path, which may hold other things too.
const FOLDER: &str = "opwright-artifacts";
/// Below that: contents by their digest, and a record for each source.
const FILES: &str = "files";
const RECORDS: &str = "sources";

#[derive(Debug)]
pub struct Artifact {
    /// A chart's version for a HelmChart; `<tag>@sha256:<hex>`, or the bare digest, for an OCIRepository.
    pub revision: String,
    /// Of the file, as `sha256:<hex>`.
    pub digest: String,
    /// The last part of its URL.
    pub(super) file_name: String,
    pub(super) blob: Arc<Blob>,
    /// Those that the file leaves out.
    pub(super) links: Arc<Links>,
}

impl Artifact {
    pub(super) fn new(revision: String, file_name: &str, blob: Arc<Blob>) -> Arc<Self> {
        Self::with_links(revision, file_name, (blob, Arc::default()))
    }

    pub(super) fn with_links(revision: String, file_name: &str, (blob, links): (Arc<Blob>, Arc<Links>)) -> Arc<Self> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ".-_+:".contains(letter);
        let file_name = file_name.replace(|letter| !is_plain(letter), "-");
        Arc::new(Self { revision, digest: blob.digest.clone(), file_name, blob, links })
    }

    /// Blocks.
    pub(super) fn unpack(&self, scratch: &Path) -> Result<Tree, Error> {
        let mut tree = Tree::unpack(self.blob.open()?, scratch)?;
        tree.links = Links::clone(&self.links);
        Ok(tree)
    }
}

impl PartialEq for Artifact {
    fn eq(&self, other: &Self) -> bool {
        (&self.revision, &self.digest, &self.links) == (&other.revision, &other.digest, &other.links)
    }
}

#[derive(Debug)]
pub(super) struct Blob {
    pub digest: String,
    pub size: u64,
    files: Arc<Files>,
}

impl Blob {
    pub fn path(&self) -> PathBuf {
        self.files.path_of(&self.digest)
    }

    pub fn open(&self) -> io::Result<File> {
        File::open(self.path())
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        self.files.remove_if_unused(&self.digest);
    }
}

#[derive(Debug)]
struct Files {
    folder: PathBuf,
    users: Mutex<Users>,
}

#[derive(Debug, Default)]
struct Users {
    blobs: HashMap<String, Weak<Blob>>,
    /// The digest that each record names. These files outlast the process.
    records: HashMap<SourceRef, String>,
}

impl Files {
    fn path_of(&self, digest: &str) -> PathBuf {
        self.folder.join(file_name_of(digest))
    }

    fn remove_if_unused(&self, digest: &str) {
        let mut users = lock(&self.users);
        if users.blobs.get(digest).is_some_and(|blob| blob.strong_count() > 0) {
            return;
        }
        users.blobs.remove(digest);
        if !users.records.values().any(|recorded| recorded == digest) {
            fs::remove_file(self.path_of(digest)).ok();
        }
    }

    /// The blob with this digest. If there is none, or its file is gone, `place` must leave the file at the path, and
    /// return its size.
    fn share(self: &Arc<Self>, digest: &str, place: impl FnOnce(&Path) -> io::Result<u64>) -> io::Result<Arc<Blob>> {
        let mut users = lock(&self.users);
        let (path, known) = (self.path_of(digest), users.blobs.get(digest).cloned().unwrap_or_default());
        if path.exists()
            && let Some(same) = known.upgrade()
        {
            return Ok(same);
        }
        // No blob is held meanwhile: after a failure, dropping it could wait for this very lock.
        let size = place(&path)?;
        if let Some(same) = known.upgrade() {
            return Ok(same);
        }
        let blob = Arc::new(Blob { digest: digest.to_owned(), size, files: self.clone() });
        users.blobs.insert(digest.to_owned(), Arc::downgrade(&blob));
        Ok(blob)
    }
}

fn file_name_of(digest: &str) -> String {
    digest.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

pub(super) struct Storage {
    /// Also for temporary files.
    pub folder: PathBuf,
    files: Arc<Files>,
    _temporary: Option<TempDir>,
}

impl Storage {
    pub fn open(path: Option<&Path>) -> Result<Self, String> {
        let place = path.map_or_else(std::env::temp_dir, Path::to_owned);
        let open = || {
            let temporary = path.is_none().then(|| TempDir::with_prefix(FOLDER)).transpose()?;
            let folder = temporary.as_ref().map_or_else(|| place.join(FOLDER), |folder| folder.path().to_owned());
            make_folders(&folder)?;
            // The folders may be there already, on a volume that cannot be written to.
            tempfile::tempfile_in(&folder)?;
            let files = Arc::new(Files { folder: folder.join(FILES), users: Mutex::default() });
            Ok(Self { folder, files, _temporary: temporary })
        };
        open().map_err(|error: io::Error| {
            format!("cannot keep artifacts in {}: {error}; set --storage-path", place.display())
        })
    }

    /// Brings back the folders, if somebody has deleted them.
    pub fn prepare(&self) -> Result<(), Error> {
        make_folders(&self.folder).map_err(|error| Error::from(error).about("cannot store the artifact"))
    }

    /// Keeps what `fill` writes, unless it fails.
    pub fn keep(&self, fill: impl FnOnce(&mut dyn Write) -> Result<(), Error>) -> Result<Arc<Blob>, Error> {
        let file = NamedTempFile::new_in(&self.folder)
            .map_err(|error| Error::from(error).about("cannot store the artifact"))?;
        let mut out = Digesting::new(BufWriter::new(file.as_file()));
        fill(&mut out)?;
        let digest = out.finish()?;
        Ok(self.files.share(&digest, |path| Ok(file.persist(path)?.metadata()?.len()))?)
    }

    /// Keeps a tree's archive, and returns it with the links that it leaves out.
    pub fn keep_tree(&self, tree: Tree) -> Result<(Arc<Blob>, Arc<Links>), Error> {
        Ok((self.keep(|out| tree.pack(out))?, Arc::new(tree.links)))
    }

    fn path_of_record(&self, source: &SourceRef) -> PathBuf {
        self.folder.join(RECORDS).join(file_name_of(&digest_of(source.to_string().as_bytes())) + ".json")
    }

    /// Replaces a source's record, which names `blob`. After a power cut, a record is whole and so is its file.
    pub fn write_record(&self, source: &SourceRef, record: &[u8], blob: &Blob) -> io::Result<()> {
        blob.open()?.sync_all()?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(record)?;
        file.as_file().sync_all()?;
        file.persist(self.path_of_record(source))?;
        let replaced = lock(&self.files.users).records.insert(source.clone(), blob.digest.clone());
        replaced.inspect(|digest| self.files.remove_if_unused(digest));
        Ok(())
    }

    pub fn remove_record(&self, source: &SourceRef) {
        let Some(digest) = lock(&self.files.users).records.remove(source) else { return };
        fs::remove_file(self.path_of_record(source)).ok();
        self.files.remove_if_unused(&digest);
    }

    /// The records that an earlier process left.
    pub fn read_records(&self) -> impl Iterator<Item = Vec<u8>> {
        paths_in(&self.folder.join(RECORDS)).into_iter().filter_map(|path| fs::read(path).ok())
    }

    /// Takes up the file that a source's record names, if it still has that digest.
    pub fn reopen(&self, source: &SourceRef, digest: &str) -> io::Result<Arc<Blob>> {
        let blob = self.files.share(digest, |path| {
            let mut read = Digesting::new(io::sink());
            let size = io::copy(&mut File::open(path)?, &mut read)?;
            if read.finish()? == digest { Ok(size) } else { Err(io::Error::other("its file has another digest")) }
        })?;
        lock(&self.files.users).records.insert(source.clone(), digest.to_owned());
        Ok(blob)
    }

    /// Removes whatever was not [reopened](Self::reopen). No fetch may have begun.
    pub fn remove_leftovers(&self) {
        let users = lock(&self.files.users);
        let folders = [self.folder.clone(), self.folder.join(FILES), self.folder.join(RECORDS)];
        let used =
            users.records.iter().flat_map(|(source, digest)| [self.path_of_record(source), self.files.path_of(digest)]);
        let used: HashSet<_> = used.chain(folders.clone()).collect();
        for path in folders.iter().flat_map(|folder| paths_in(folder)).filter(|path| !used.contains(path)) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        }
    }
}

fn make_folders(folder: &Path) -> io::Result<()> {
    [FILES, RECORDS].iter().try_for_each(|part| fs::create_dir_all(folder.join(part)))
}

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
