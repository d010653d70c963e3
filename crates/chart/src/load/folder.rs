//! Reads a chart's folder. As in Helm, symbolic links are followed.

use std::fs::{self, FileType};
use std::io;
use std::path::Path;

use super::Loader;
use super::ignore::HelmIgnore;
use crate::Error;
use crate::chart::File;

pub(super) fn read(root: &Path, loader: &mut Loader) -> Result<Vec<File>, Error> {
    // Checked first, so that a mistyped path does not have some huge folder read.
    if !root.join("Chart.yaml").exists() {
        return Err(Error::new(root.display(), "not a chart: Chart.yaml is missing"));
    }
    let rules_path = root.join(".helmignore");
    let mut rules_text = String::new();
    if rules_path.is_file() {
        let data = fs::File::open(&rules_path).and_then(|file| loader.read_data(file));
        rules_text = data.map_err(|error| Error::new(rules_path.display(), error))?.to_string();
    }
    let mut walk =
        Walk { rules: HelmIgnore::parse(&rules_path.to_string_lossy(), &rules_text)?, loader, files: Vec::new() };
    walk.folder(root, "")?;
    Ok(walk.files)
}

struct Walk<'a> {
    rules: HelmIgnore,
    loader: &'a mut Loader,
    files: Vec<File>,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<(), Error> {
        let listing = fs::read_dir(folder).and_then(|entries| {
            entries.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))).collect()
        });
        let mut entries: Vec<_> = listing.map_err(|error| Error::new(folder.display(), error))?;
        entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        for (name, kind) in entries {
            let (location, path) = (folder.join(&name), [prefix, &name.to_string_lossy()].concat());
            if self.entry(&location, &path, kind).map_err(|error| Error::new(location.display(), error))? {
                self.folder(&location, &(path + "/"))?;
            }
        }
        Ok(())
    }

    /// Takes in a file, or tells that it is a folder to be entered. A loop of links ends at the system's limit on them.
    fn entry(&mut self, location: &Path, path: &str, kind: FileType) -> io::Result<bool> {
        let kind = if kind.is_symlink() { fs::metadata(location)?.file_type() } else { kind };
        if self.rules.ignores(path, kind.is_dir()) {
            return Ok(false);
        }
        self.loader.count_entry(path).map_err(io::Error::other)?;
        if kind.is_file() {
            let data = self.loader.read_data(fs::File::open(location)?)?;
            self.files.push(File { path: path.to_owned(), data });
        } else if !kind.is_dir() {
            return Err(io::Error::other("neither a regular file nor a folder"));
        }
        Ok(kind.is_dir())
    }
}
