//! The files of a payload as one compressed tar, which is how they are held in memory and stored in the cluster.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use opwright_source::digest_of;

/// The operator's own objects, as templates.
pub const OWN_FOLDER: &str = "manifests";
pub const RELEASE_FOLDER: &str = "release-manifests";
pub const FOLDERS: [&str; 2] = [OWN_FOLDER, RELEASE_FOLDER];
pub(super) const METADATA: &str = "release-manifests/release-metadata";
pub(super) const IMAGE_REFERENCES: &str = "release-manifests/image-references";

const LARGEST_FILE: u64 = 16 << 20;
const LARGEST_UNPACKED: usize = 128 << 20;
const LARGEST_PACKED: usize = 16 << 20;
const MOST_FILES: usize = 10_000;

pub struct Archive {
    pub(crate) packed: Vec<u8>,
    pub(crate) digest: String,
}

impl Archive {
    pub(crate) fn new(packed: Vec<u8>) -> Self {
        Self { digest: digest_of(&packed), packed }
    }

    /// Whether the folder is meant as a payload.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(RELEASE_FOLDER).is_dir()
    }

    pub fn of_folder(root: &Path) -> Result<Self, String> {
        let mut paths = BTreeSet::new();
        for folder in FOLDERS {
            let unreadable = |error| format!("cannot read the folder {}: {error}", root.join(folder).display());
            for entry in fs::read_dir(root.join(folder)).map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?;
                let path = format!("{folder}/{}", entry.file_name().to_string_lossy());
                if counts(&path) && !entry.path().is_dir() {
                    paths.insert(path);
                }
            }
        }
        Self::pack(paths, |path| {
            // Opening a pipe would wait for ever.
            if !fs::metadata(root.join(path))?.is_file() {
                return Err(io::Error::other("it is not a plain file"));
            }
            read_file(File::open(root.join(path))?)
        })
    }

    /// The same files give the same bytes. The two that describe the release come first, as the others need them.
    pub(super) fn pack(
        mut paths: BTreeSet<String>,
        mut read: impl FnMut(&str) -> io::Result<Vec<u8>>,
    ) -> Result<Self, String> {
        let described = [METADATA, IMAGE_REFERENCES];
        if let Some(missing) = described.iter().find(|path| !paths.remove(**path)) {
            return Err(format!("{missing} is missing"));
        }
        let mut allowance = Allowance::default();
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for path in described.into_iter().chain(paths.iter().map(String::as_str)) {
            let mut append = || {
                let content = read(path)?;
                allowance.spend(content.len())?;
                let mut header = tar::Header::new_gnu();
                header.set_mode(0o644);
                header.set_size(content.len() as u64);
                tar.append_data(&mut header, path, &content[..])
            };
            append().map_err(|error| format!("{path}: {error}"))?;
        }
        let mut packed = tar.into_inner().and_then(GzEncoder::finish).map_err(|error| error.to_string())?;
        if packed.len() > LARGEST_PACKED {
            return Err(format!("the payload is over the limit of {} MiB when compressed", LARGEST_PACKED >> 20));
        }
        packed.shrink_to_fit();
        Ok(Self::new(packed))
    }

    /// Visits each file in the order in which they count, holding one at a time.
    pub fn each(&self, mut visit: impl FnMut(&str, Vec<u8>) -> Result<(), String>) -> Result<(), String> {
        let damaged = |error| format!("the payload's archive is damaged: {error}");
        let mut tar = tar::Archive::new(GzDecoder::new(&self.packed[..]));
        for entry in tar.entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            visit(&path, read_file(entry).map_err(damaged)?)?;
        }
        Ok(())
    }
}

/// Whether a path within an image or a payload's folder names a part of the payload.
pub(super) fn counts(path: &str) -> bool {
    let is_manifest =
        |name: &str| !name.contains('/') && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
    [METADATA, IMAGE_REFERENCES].contains(&path)
        || path.split_once('/').is_some_and(|(folder, name)| FOLDERS.contains(&folder) && is_manifest(name))
}

pub(super) fn read_file(file: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    if file.take(LARGEST_FILE + 1).read_to_end(&mut content)? as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", LARGEST_FILE >> 20)));
    }
    Ok(content)
}

/// What the files so far have used of a payload's limits.
#[derive(Default)]
pub(super) struct Allowance {
    files: usize,
    bytes: usize,
}

impl Allowance {
    pub fn spend(&mut self, bytes: usize) -> io::Result<()> {
        (self.files, self.bytes) = (self.files + 1, self.bytes + bytes);
        if self.files > MOST_FILES || self.bytes > LARGEST_UNPACKED {
            let mebibytes = LARGEST_UNPACKED >> 20;
            return Err(io::Error::other(format!("a payload may have {MOST_FILES} files and {mebibytes} MiB")));
        }
        Ok(())
    }
}
