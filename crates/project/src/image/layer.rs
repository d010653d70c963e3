//! A layer whose bytes depend on nothing but the paths and contents of its files.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use super::{Blob, digest_of};
use crate::Error;

#[derive(PartialEq)]
pub(super) enum Entry {
    Folder {
        mode: u32,
    },
    /// A folder in which this user and root's group may write.
    Home {
        user: u64,
    },
    File(Vec<u8>),
    Program(Vec<u8>),
    Link(&'static str),
}

/// By path, without the leading slash.
#[derive(Default)]
pub(super) struct Layer(BTreeMap<PathBuf, Entry>);

impl Layer {
    /// Adds the folders above it too.
    pub fn add(&mut self, path: impl AsRef<Path>, entry: Entry) -> Result<(), Error> {
        let inside = resolved(path.as_ref());
        let clash = || Error::unusable(path.as_ref(), "two different files would have this path in the image");
        for folder in inside.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            let above = self.0.entry(folder.to_owned()).or_insert(Entry::Folder { mode: 0o755 });
            if !matches!(above, Entry::Folder { .. } | Entry::Home { .. }) {
                return Err(clash());
            }
        }
        if self.0.get(&inside).is_some_and(|existing| *existing != entry) {
            return Err(clash());
        }
        self.0.insert(inside, entry);
        Ok(())
    }

    /// The compressed layer, and the digest of the plain one.
    pub fn pack(&self) -> Result<(Blob, String), Error> {
        let pack = || {
            let mut archive = Builder::new(Vec::new());
            self.0.iter().try_for_each(|(path, entry)| append(&mut archive, path, entry))?;
            let plain = archive.into_inner()?;
            let mut compressor = GzEncoder::new(Vec::new(), Compression::default());
            compressor.write_all(&plain)?;
            Ok((Blob::new("application/vnd.oci.image.layer.v1.tar+gzip", compressor.finish()?), digest_of(&plain)))
        };
        pack().map_err(Error::writing(Path::new("a layer")))
    }
}

fn append(archive: &mut Builder<Vec<u8>>, path: &Path, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::Folder { mode } => archive.append_data(&mut header(EntryType::Directory, *mode, 0), path, io::empty()),
        Entry::Home { user } => {
            let mut header = header(EntryType::Directory, 0o775, 0);
            header.set_uid(*user);
            archive.append_data(&mut header, path, io::empty())
        }
        Entry::File(content) => append_file(archive, path, 0o644, content),
        Entry::Program(content) => append_file(archive, path, 0o755, content),
        Entry::Link(target) => archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target),
    }
}

pub(super) fn append_file(archive: &mut Builder<impl Write>, path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, mode, content.len()), path, content)
}

/// Root owns it and anybody may read it, so the image runs as any user.
fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

fn resolved(path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    inside
}
