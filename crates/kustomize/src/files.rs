//! Where a build gets its files.

use std::collections::BTreeMap;
use std::io;

/// A tree of files. A build cannot leave it.
pub trait Files {
    /// What lies at a path, with its real path: one that starts with `/`, and has no links, `.` or `..` in it.
    ///
    /// The folder to build is passed as the caller gave it. Every other path starts with `/`.
    fn find(&self, path: &str) -> io::Result<Option<Found>>;

    /// The content of a file that was found. A larger file than `limit` may be cut off anywhere past the limit.
    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    File(String),
    Folder(String),
}

/// Opens the files that must be plain before the build: a patch is parsed, and a Secret's data makes its name.
pub trait Decrypt {
    /// A file that is not encrypted comes back as it is. `name` is its path, or the key that it gets in a Secret.
    fn decrypt(&self, usage: Usage, name: &str, content: Vec<u8>) -> Result<Vec<u8>, String>;
}

/// What a file is read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Patch,
    /// One value of a Secret.
    SecretFile,
    /// The keys and values of a Secret.
    SecretEnv,
}

/// Files in memory, by themselves or laid over another tree whose files they hide.
#[derive(Default)]
pub struct Overlay<'a> {
    files: BTreeMap<String, Vec<u8>>,
    below: Option<&'a dyn Files>,
}

impl<'a> Overlay<'a> {
    pub fn over(below: &'a dyn Files) -> Self {
        Self { files: BTreeMap::new(), below: Some(below) }
    }

    /// The path is from the root. One that leaves the root is ignored, as no build can read it.
    pub fn insert(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.files.extend(join("/", path).map(|path| (path, content.into())));
    }
}

impl Files for Overlay<'_> {
    fn find(&self, path: &str) -> io::Result<Option<Found>> {
        let own = join("/", path).ok_or_else(|| io::Error::other("it leaves the source"))?;
        if self.files.contains_key(&own) {
            return Ok(Some(Found::File(own)));
        }
        let found = self.below.map_or(Ok(None), |below| below.find(path))?;
        let prefix = format!("{}/", own.trim_end_matches('/'));
        let is_folder = self.files.range(prefix.clone()..).next().is_some_and(|(file, _)| file.starts_with(&prefix));
        Ok(found.or(is_folder.then_some(Found::Folder(own))))
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        match (self.files.get(path), self.below) {
            (Some(content), _) => Ok(content[..content.len().min(limit.saturating_add(1))].to_vec()),
            (None, Some(below)) => below.read(path, limit),
            (None, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

/// A path without `.` and spare slashes, and with `..` only at its start.
pub(crate) fn clean(path: &str) -> String {
    let mut kept = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => _ = kept.pop(),
            _ => kept.push(part),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, kept.join("/"))
}

/// Where `path` leads from `folder`; nowhere if it leaves the root.
pub(crate) fn join(folder: &str, path: &str) -> Option<String> {
    let joined = if path.starts_with('/') { clean(path) } else { clean(&format!("{folder}/{path}")) };
    (!is_within(&joined, "/..")).then_some(joined)
}

/// The same for paths that are only shown, and may start with `..`.
pub(crate) fn append(folder: &str, path: &str) -> String {
    if folder.is_empty() || path.starts_with('/') { clean(path) } else { clean(&format!("{folder}/{path}")) }
}

pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
