//! Noticing that a project's files were saved.
//!
//! The files are polled. That works on every file system, shared folders too, and with every editor's way of saving.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use opwright_source::working_files;

/// Deep enough for nested subcharts. It also ends a loop of symbolic links.
const MAX_DEPTH: usize = 12;

/// For each file its inode, size and time of last change.
type Stamps = BTreeMap<PathBuf, (u64, u64, i64, i64)>;

#[derive(Default)]
pub struct Edits {
    roots: Vec<PathBuf>,
    working_tree: Option<PathBuf>,
    reported: Stamps,
    latest: Stamps,
}

impl Edits {
    /// Follows these files and folders too. They need not exist yet.
    pub fn follow(&mut self, roots: impl IntoIterator<Item = PathBuf>) {
        for root in roots {
            if !self.roots.contains(&root) {
                stamp(&root, MAX_DEPTH, &mut self.reported);
                self.roots.push(root);
            }
        }
    }

    /// Follows the files that a commit would have. What Git ignores, such as a log or a build's products, is not read.
    pub fn follow_working_tree(&mut self, root: &Path) {
        stamp_working_tree(root, &mut self.reported);
        self.working_tree = Some(root.to_owned());
    }

    /// A file that was written, added or removed. Nothing is reported until two polls agree, so that a save or a
    /// checkout is seen whole.
    pub fn poll(&mut self) -> Option<PathBuf> {
        let mut now = Stamps::new();
        self.roots.iter().for_each(|root| stamp(root, MAX_DEPTH, &mut now));
        self.working_tree.iter().for_each(|root| stamp_working_tree(root, &mut now));
        if now != self.latest {
            self.latest = now;
            return None;
        }
        let edited = now.keys().chain(self.reported.keys()).find(|file| now.get(*file) != self.reported.get(*file));
        let edited = edited.cloned();
        self.reported = now;
        edited
    }
}

fn stamp(path: &Path, depth: usize, stamps: &mut Stamps) {
    let Ok(file) = fs::metadata(path) else { return };
    if !file.is_dir() {
        stamps.insert(path.to_owned(), (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
    } else if depth > 0 {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| !is_passed_over(&entry.file_name().to_string_lossy())) {
            stamp(&entry.path(), depth - 1, stamps);
        }
    }
}

/// If the files cannot be listed they count as removed, and whoever then reads them tells why.
fn stamp_working_tree(root: &Path, stamps: &mut Stamps) {
    let files = working_files(root).unwrap_or_default();
    let is_saved = |file: &&String| !is_editors_own(file.rsplit('/').next().unwrap_or_default());
    files.iter().filter(is_saved).for_each(|file| stamp(&root.join(file), 0, stamps));
}

fn is_editors_own(name: &str) -> bool {
    let is_swap_file = name.starts_with('.') && name.rsplit('.').next().is_some_and(|ending| ending.starts_with("sw"));
    is_swap_file || name.starts_with('#') || name.starts_with(".#") || name.ends_with('~')
}

/// Of a project's hidden files, only one is read.
fn is_passed_over(name: &str) -> bool {
    is_editors_own(name) || (name.starts_with('.') && name != ".helmignore")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_save_is_reported_once_and_swap_files_never() {
        let folder = tempfile::tempdir().unwrap();
        let (samples, sample) = (folder.path().join("samples"), folder.path().join("samples/a.yaml"));
        let mut edits = Edits::default();
        edits.follow([samples.clone()]);
        let mut three_polls = || [edits.poll(), edits.poll(), edits.poll()];

        fs::create_dir(&samples).unwrap();
        fs::write(&sample, "a: 1").unwrap();
        assert_eq!(three_polls(), [None, Some(sample.clone()), None]);

        fs::write(samples.join(".a.yaml.swp"), "").unwrap();
        assert_eq!(three_polls(), [None, None, None]);

        fs::remove_file(&sample).unwrap();
        assert_eq!(three_polls(), [None, Some(sample), None]);
    }

    #[test]
    fn in_a_working_tree_a_hidden_file_counts_unless_it_is_an_editors() {
        let (folder, mut edits) = (tempfile::tempdir().unwrap(), Edits::default());
        edits.follow_working_tree(folder.path());
        for (name, counts) in [(".env", true), (".env.swp", false), (".#a.yaml", false), ("a.yaml~", false)] {
            fs::write(folder.path().join(name), "a=1").unwrap();
            assert_eq!([edits.poll(), edits.poll()], [None, counts.then(|| folder.path().join(name))], "{name}");
        }
    }
}
