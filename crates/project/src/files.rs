//! Reads a project's files, and writes new ones without losing any that exist.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::{Error, Json};

const MAX_TEXT_BYTES: u64 = 32 << 20;

pub(crate) fn read_text(file: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(Error::reading(file))? as u64 > MAX_TEXT_BYTES {
        return Err(Error::unusable(file, format!("the file is larger than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    let drawn =
        |bad: opwright_yaml::Error| bad.diagnostic(file.display().to_string(), &String::from_utf8_lossy(&bytes));
    Ok(opwright_yaml::decode(&bytes).map_err(drawn)?.into_owned())
}

/// The first document of a file's text.
pub(crate) fn parse_yaml(file: &Path, text: &str) -> Result<Json, Error> {
    let documents = opwright_yaml::documents_to_json(text);
    Ok(documents
        .map_err(|bad| bad.diagnostic(file.display().to_string(), text))?
        .into_iter()
        .next()
        .unwrap_or_default())
}

/// `folder/path`, without the `./` that would clutter messages.
pub(crate) fn within(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    if folder == Path::new(".") { path.as_ref().to_owned() } else { folder.join(path) }
}

/// Leaves the file as it was or complete, never half written.
pub(crate) fn write_whole(file: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    let write = || {
        // A device, a pipe or a link must stay what it is.
        let existing = fs::symlink_metadata(file).ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return fill(&mut File::create(file)?);
        }
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
        let mut partial = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        fill(partial.as_file_mut())?;
        partial.persist(file).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(Error::writing(file))
}

/// Files to write together. All are checked before the first is written.
#[derive(Default)]
pub(crate) struct Changes {
    new: BTreeMap<PathBuf, Vec<u8>>,
    /// Made from what the file held, so nothing of it is lost.
    edited: Vec<(PathBuf, Vec<u8>)>,
    /// Left over from an earlier version of what is being written.
    stale: Vec<PathBuf>,
}

impl Changes {
    pub fn create(&mut self, file: PathBuf, content: impl Into<Vec<u8>>) {
        self.new.insert(file, content.into());
    }

    pub fn edit(&mut self, file: PathBuf, content: String) {
        self.edited.push((file, content.into()));
    }

    /// Has no effect on a file that is also created.
    pub fn remove(&mut self, file: PathBuf) {
        self.stale.push(file);
    }

    /// Without `force`, no file that holds something else is replaced or removed.
    pub fn write(mut self, force: bool) -> Result<(), Error> {
        self.stale.retain(|file| !self.new.contains_key(file));
        self.new.retain(|file, content| !fs::read(file).is_ok_and(|held| held == *content));
        if let Some(file) = self.new.keys().chain(&self.stale).find(|file| !force && file.symlink_metadata().is_ok()) {
            return Err(Error::Exists(file.clone()));
        }
        for file in &self.stale {
            fs::remove_file(file).map_err(Error::writing(file))?;
        }
        // Edits go last: they list what the other files hold.
        let mut all = self.new.into_iter().chain(self.edited);
        all.try_for_each(|(file, content)| write_whole(&file, |opened| opened.write_all(&content)))
    }
}
