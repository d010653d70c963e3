//! Reads a chart's folder. As in Helm, symbolic links are followed.

use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use super::Loader;
use super::ignore::HelmIgnore;
use crate::chart::File;
use crate::{Error, Private};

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
    let rules = HelmIgnore::parse(&rules_path.to_string_lossy(), &rules_text)?;
    let mut walk = Walk { rules, loader, files: Vec::new() };
    walk.folder(root, "", &Place::of_chart(root)?)?;
    Ok(walk.files)
}

/// Where the walk is, so that it can tell where a link leads.
#[derive(Clone)]
struct Place {
    /// The real path of the innermost chart. A subchart may be linked in as a whole.
    chart: PathBuf,
    is_behind_link: bool,
}

impl Place {
    fn of_chart(folder: &Path) -> Result<Self, Error> {
        let chart = folder.canonicalize().map_err(|error| Error::new(folder.display(), error))?;
        Ok(Self { chart, is_behind_link: false })
    }

    fn private_target(&self, file: &Path) -> io::Result<Option<Private>> {
        if !self.is_behind_link {
            return Ok(None);
        }
        let target = file.canonicalize()?;
        let inside = target.strip_prefix(&self.chart);
        Ok(inside.map_or(Some(Private::Outside), |path| Private::of(&path.to_string_lossy(), &[])))
    }
}

struct Walk<'a> {
    rules: HelmIgnore,
    loader: &'a mut Loader,
    files: Vec<File>,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str, place: &Place) -> Result<(), Error> {
        let listing = fs::read_dir(folder).and_then(|entries| {
            entries.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))).collect()
        });
        let mut entries: Vec<_> = listing.map_err(|error| Error::new(folder.display(), error))?;
        entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        for (name, kind) in entries {
            let (location, path) = (folder.join(&name), [prefix, &name.to_string_lossy()].concat());
            let place = Place { is_behind_link: place.is_behind_link || kind.is_symlink(), ..place.clone() };
            if self.entry(&location, &path, kind, &place).map_err(|error| Error::new(location.display(), error))? {
                let is_subchart = folder.ends_with("charts") && location.join("Chart.yaml").exists();
                let place = if is_subchart { Place::of_chart(&location)? } else { place };
                self.folder(&location, &(path + "/"), &place)?;
            }
        }
        Ok(())
    }

    /// Takes in a file, or tells that it is a folder to be entered. A loop of links ends at the system's limit on them.
    fn entry(&mut self, location: &Path, path: &str, kind: FileType, place: &Place) -> io::Result<bool> {
        let kind = if kind.is_symlink() { fs::metadata(location)?.file_type() } else { kind };
        if self.rules.ignores(path, kind.is_dir()) {
            return Ok(false);
        }
        self.loader.count_entry(path).map_err(io::Error::other)?;
        if kind.is_file() {
            let data = self.loader.read_data(fs::File::open(location)?)?;
            self.files.push(File { path: path.to_owned(), data, private_target: place.private_target(location)? });
        } else if !kind.is_dir() {
            return Err(io::Error::other("neither a regular file nor a folder"));
        }
        Ok(kind.is_dir())
    }
}
