//! Artifacts on disk. Equal contents share a file, which goes when the last artifact that has it does.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use opwright_cluster::lock;
use opwright_source::{Digesting, Error};
use tempfile::{NamedTempFile, TempDir, TempPath};

/// Below the storage path, which may hold other things too.
const FOLDER: &str = "opwright-artifacts";

#[derive(Debug)]
pub struct Artifact {
    /// A chart's version for a HelmChart; `<tag>@sha256:<hex>`, or the bare digest, for an OCIRepository.
    pub revision: String,
    /// Of the file, as `sha256:<hex>`.
    pub digest: String,
    /// The last part of its URL.
    pub(super) file_name: String,
    pub(super) blob: Arc<Blob>,
}

impl Artifact {
    pub(super) fn new(revision: String, file_name: &str, blob: Arc<Blob>) -> Arc<Self> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ".-_+:".contains(letter);
        let file_name = file_name.replace(|letter| !is_plain(letter), "-");
        Arc::new(Self { revision, digest: blob.digest.clone(), file_name, blob })
    }
}

impl PartialEq for Artifact {
    fn eq(&self, other: &Self) -> bool {
        (&self.revision, &self.digest) == (&other.revision, &other.digest)
    }
}

#[derive(Debug)]
pub(super) struct Blob {
    pub digest: String,
    pub size: u64,
    file: TempPath,
}

impl Blob {
    pub fn path(&self) -> &Path {
        &self.file
    }

    pub fn open(&self) -> io::Result<File> {
        File::open(&self.file)
    }
}

pub(super) struct Storage {
    pub folder: PathBuf,
    blobs: Mutex<HashMap<String, Weak<Blob>>>,
    _temporary: Option<TempDir>,
}

impl Storage {
    /// Starts out empty.
    pub fn open(path: Option<&Path>) -> Result<Self, String> {
        let place = path.map_or_else(std::env::temp_dir, Path::to_owned);
        let open = || {
            let temporary = path.is_none().then(|| TempDir::with_prefix(FOLDER)).transpose()?;
            let folder = temporary.as_ref().map_or_else(|| place.join(FOLDER), |folder| folder.path().to_owned());
            if temporary.is_none() && folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir_all(&folder)?;
            Ok(Self { folder, blobs: Mutex::default(), _temporary: temporary })
        };
        open().map_err(|error: io::Error| {
            format!("cannot keep artifacts in {}: {error}; set --storage-path", place.display())
        })
    }

    /// Keeps what `fill` writes, unless it fails.
    pub fn keep(&self, fill: impl FnOnce(&mut dyn Write) -> Result<(), Error>) -> Result<Arc<Blob>, Error> {
        let file = NamedTempFile::new_in(&self.folder)
            .map_err(|error| Error::from(error).about("cannot store the artifact"))?;
        let mut out = Digesting::new(BufWriter::new(file.as_file()));
        fill(&mut out)?;
        let (digest, size) = (out.finish()?, file.as_file().metadata()?.len());
        let mut blobs = lock(&self.blobs);
        if let Some(same) = blobs.get(&digest).and_then(Weak::upgrade) {
            return Ok(same);
        }
        let blob = Arc::new(Blob { digest: digest.clone(), size, file: file.into_temp_path() });
        blobs.retain(|_, blob| blob.strong_count() > 0);
        blobs.insert(digest, Arc::downgrade(&blob));
        Ok(blob)
    }
}
