//! Regular files by path, on their way from a source to an archive. Links are kept beside them.

mod chart;
pub(crate) mod copy;
pub(crate) mod folder;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Bound;
use std::path::Path;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use opwright_chart::limits::MAX_PATH_BYTES;

use crate::ignore::Rules;
use crate::limits::{Limited, MAX_FILES, MAX_RECORD_BYTES, MAX_UNPACKED_BYTES, too_large};
use crate::scratch::{Piece, Scratch};
use crate::{Error, Fault, Links};

const IGNORE_FILE: &str = ".sourceignore";

#[derive(Default)]
pub struct Tree {
    files: BTreeMap<String, Entry>,
    pub links: Links,
    /// Entries of any kind that were met, and their bytes. One stored content can stand at any number of paths.
    count: usize,
    bytes: u64,
}

#[derive(Clone)]
struct Entry {
    content: Piece,
    is_executable: bool,
}

/// A path from the root, without `.`, `..` and spare slashes; none if it leaves the root.
pub fn clean_path(path: &str) -> Option<String> {
    let mut kept = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(kept.pop()?),
            _ => kept.push(part),
        }
    }
    Some(kept.join("/"))
}

fn inside(path: &str) -> Result<String, Error> {
    clean_path(path).ok_or_else(|| Fault::Reference.because(format_args!("the path {path:?} lies outside the source")))
}

/// What is left of `path` below `folder`; nothing, for `folder` itself.
pub(crate) fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// What a map has at `folder` or below it: each path, what is left of it there, and its value.
pub(crate) fn below<'a, T>(
    map: &'a BTreeMap<String, T>,
    folder: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str, &'a T)> {
    let alike = map.range::<str, _>((Bound::Included(folder), Bound::Unbounded));
    let alike = alike.take_while(move |(path, _)| path.starts_with(folder));
    alike.filter_map(move |(path, value)| Some((path.as_str(), within(folder, path)?, value)))
}

impl Tree {
    /// Reads a gzipped tar archive. `scratch` is a folder for temporary files.
    pub fn unpack(compressed: impl Read, scratch: &Path) -> Result<Self, Error> {
        // The tar reader's own messages quote the broken header.
        let damaged = |error: io::Error| match Error::from(error) {
            error if error.fault == Fault::Content => error,
            _ => Fault::Content.because("not a gzipped tar archive, or a damaged one"),
        };
        let (mut tree, mut scratch) = (Self::default(), Scratch::new(scratch)?);
        let unpacked = Limited::new(MultiGzDecoder::new(compressed), "the unpacked files", MAX_UNPACKED_BYTES);
        let mut archive = tar::Archive::new(unpacked);
        // Raw, because the tar reader would hold a long name of any size in memory.
        let mut long_name = None;
        for entry in archive.entries().map_err(damaged)?.raw(true) {
            let entry = entry.map_err(damaged)?;
            let kind = entry.header().entry_type();
            if kind.is_gnu_longname() || kind.is_pax_local_extensions() {
                let record = Limited::new(entry, "an entry's header", MAX_RECORD_BYTES).whole()?;
                long_name = name_in(&record, kind.is_gnu_longname()).or(long_name);
                continue;
            }
            let name = long_name.take().unwrap_or_else(|| String::from_utf8_lossy(&entry.path_bytes()).into_owned());
            tree.meet(&name, entry.size())?;
            let escapes = || Fault::Content.because(format_args!("the entry {name:?} lies outside the archive"));
            let path = clean_path(&name).filter(|_| !name.starts_with('/')).ok_or_else(escapes)?;
            if kind.is_file() && !path.is_empty() && !name.ends_with('/') {
                let (size, is_executable) = (entry.size(), entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0));
                let content = scratch.copy(entry)?;
                if content.length != size {
                    return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
                }
                tree.insert(path, content, is_executable);
            } else if kind.is_symlink() || kind.is_hard_link() {
                // Nothing follows an archive's links, so their targets are not read.
                tree.links.add(path, "/")?;
            }
        }
        Ok(tree)
    }

    /// Counts an entry against the limits.
    pub(crate) fn meet(&mut self, path: &str, size: u64) -> Result<(), Error> {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(size);
        if self.count > MAX_FILES {
            let limit = format!("over the file count limit: a source may have {MAX_FILES} files and folders");
            return Err(Fault::Content.because(limit));
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(too_large("a path", MAX_PATH_BYTES as u64));
        }
        if self.bytes > MAX_UNPACKED_BYTES { Err(too_large("the unpacked files", MAX_UNPACKED_BYTES)) } else { Ok(()) }
    }

    pub(crate) fn insert(&mut self, path: String, content: Piece, is_executable: bool) {
        self.files.insert(path, Entry { content, is_executable });
    }

    fn entry(&self, path: &str) -> Result<Option<&Entry>, Error> {
        Ok(self.links.resolve(&inside(path)?).and_then(|path| self.files.get(&path)))
    }

    /// The path must be clean, as for the next.
    pub(crate) fn has_file(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub(crate) fn has_folder(&self, path: &str) -> bool {
        let prefix = format!("{path}/");
        path.is_empty() || self.files.range(prefix.clone()..).next().is_some_and(|(file, _)| file.starts_with(&prefix))
    }

    /// The paths of the files in a folder and below it, from there. The folder's path must be clean.
    pub fn paths_in<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a str> {
        below(&self.files, folder).map(|(_, relative, _)| relative)
    }

    /// A file's content, if it is there and no larger than `limit`.
    pub fn read(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        let read = |entry: &Entry| Limited::new(entry.content.clone(), "the file", limit).whole();
        self.entry(path)?.map(read).transpose().map_err(|error| error.about(path))
    }

    /// Drops each path that begins with none of these folders' names: as in Flux, `app` keeps `apps/` too, and `app/`
    /// does not. Each folder must hold a file, as whoever prunes by the result would take a misspelt one for an empty one.
    pub fn keep_only(&mut self, folders: &[String]) -> Result<(), Error> {
        let prefix_of = |given: &String| {
            let folder = inside(given)?;
            if below(&self.files, &folder).next().is_none() {
                return Err(Fault::Reference.because(format_args!("there is no file in {folder:?}")));
            }
            Ok(if given.ends_with('/') && !folder.is_empty() && self.has_folder(&folder) {
                folder + "/"
            } else {
                folder
            })
        };
        let prefixes = folders.iter().map(prefix_of).collect::<Result<Vec<_>, _>>()?;
        self.retain(|path| prefixes.iter().any(|prefix| path.starts_with(prefix)));
        Ok(())
    }

    fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.files.retain(|path, _| keep(path));
        self.links.retain(keep);
    }

    /// Puts the file or folder `from` of another tree at `to`.
    pub fn graft(&mut self, other: &Self, from: &str, to: &str) -> Result<(), Error> {
        let (folder, to, count) = (inside(from)?, inside(to)?, self.count);
        for (path, entry) in &other.files {
            if let Some(relative) = within(&folder, path) {
                let path = Some(inside(&format!("{to}/{relative}"))?).filter(|path| !path.is_empty());
                let path = path.unwrap_or_else(|| folder.rsplit('/').next().unwrap_or_default().to_owned());
                self.meet(&path, entry.content.length)?;
                self.check_room_for(&path)?;
                self.files.insert(path, entry.clone());
            }
        }
        self.links.graft(&other.links, &folder, &to)?;
        match self.count == count && !folder.is_empty() {
            true => Err(Fault::Reference.because(format_args!("there is nothing at {from:?}"))),
            false => Ok(()),
        }
    }

    /// No program could unpack an archive in which one path is both a file and a folder.
    fn check_room_for(&self, file: &str) -> Result<(), Error> {
        let mut folders = file.match_indices('/').map(|(end, _)| &file[..end]);
        match folders.find(|folder| self.has_file(folder)).or(self.has_folder(file).then_some(file)) {
            Some(path) => Err(Fault::Reference.because(format_args!("{path:?} would be both a file and a folder"))),
            None => Ok(()),
        }
    }

    /// Applies the `.sourceignore` files, and then `last_word`.
    pub fn ignore(&mut self, last_word: &str) -> Result<(), Error> {
        let mut rule_files: Vec<_> =
            self.files.iter().filter(|(path, _)| path.rsplit('/').next() == Some(IGNORE_FILE)).collect();
        rule_files.sort_by_key(|(path, _)| path.len());
        let mut rules = Rules::default();
        for (path, entry) in rule_files {
            let text = entry.content.record("a file of ignore rules")?;
            rules.add(path.trim_end_matches(IGNORE_FILE), &String::from_utf8_lossy(&text))?;
        }
        rules.add("", last_word)?;
        let rules = rules.with_defaults()?;
        self.retain(|path| !rules.ignores(path));
        Ok(())
    }

    /// Writes a gzipped tar archive, whose bytes depend on nothing but the files.
    pub fn pack(&self, out: impl Write) -> Result<(), Error> {
        let entries = self.files.iter();
        pack(
            entries.map(|(path, file)| (path.clone(), file.is_executable, file.content.length, file.content.clone())),
            out,
        )
    }
}

/// The path that a GNU or PAX header gives to the next entry.
fn name_in(record: &[u8], is_gnu: bool) -> Option<String> {
    let mut fields = tar::PaxExtensions::new(record).map_while(Result::ok);
    let name = match is_gnu {
        true => record.split(|byte| *byte == 0).next()?,
        false => fields.find(|field| field.key_bytes() == b"path")?.value_bytes(),
    };
    Some(String::from_utf8_lossy(name).into_owned())
}

/// Each entry is a path, whether it is executable, its size and its content.
pub(crate) fn pack(
    entries: impl Iterator<Item = (String, bool, u64, impl Read)>,
    out: impl Write,
) -> Result<(), Error> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
    for (path, is_executable, size, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(if is_executable { 0o755 } else { 0o644 });
        header.set_size(size);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, path, content)?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn tree_of(files: &[(&str, &str)]) -> Tree {
        let mut archive = Vec::new();
        let entries = files.iter().map(|(path, text)| (path.to_string(), false, text.len() as u64, text.as_bytes()));
        pack(entries, &mut archive).unwrap();
        Tree::unpack(&archive[..], &std::env::temp_dir()).unwrap()
    }

    fn paths(tree: &Tree) -> Vec<&str> {
        tree.files.keys().map(String::as_str).collect()
    }

    #[test]
    fn the_same_files_give_the_same_bytes_in_any_order() {
        let long = "folder/".repeat(30) + "file";
        let packed = |files: &[(&str, &str)]| {
            let (tree, mut bytes) = (tree_of(files), Vec::new());
            assert_eq!(paths(&tree), ["a", &long]);
            tree.pack(&mut bytes).unwrap();
            bytes
        };
        assert_eq!(packed(&[("a", "1"), (&long, "2")]), packed(&[(&long, "2"), ("a", "1")]));
    }

    #[test]
    fn a_graft_takes_a_folder_or_a_file_and_cannot_leave_the_tree() {
        let (mut tree, other) = (Tree::default(), tree_of(&[("a/b", ""), ("ab", "")]));
        tree.graft(&other, "./a/", "x").unwrap();
        tree.graft(&other, "ab", "y/z").unwrap();
        assert_eq!(paths(&tree), ["x/b", "y/z"]);
        assert!(tree.graft(&other, "a", "../x").is_err() && tree.graft(&other, "none", "x").is_err());
    }

    #[test]
    fn a_graft_replaces_a_file_but_makes_no_path_both_a_file_and_a_folder() {
        let (mut tree, other) = (tree_of(&[("file", "old"), ("folder/a", "")]), tree_of(&[("d/e/f", "new")]));
        for (from, to) in [("d", "file"), ("d/e/f", "folder"), ("d/e/f", "folder/a/b")] {
            assert!(tree.graft(&other, from, to).unwrap_err().to_string().contains("both a file and a folder"), "{to}");
        }
        tree.graft(&other, "d/e/f", "file").unwrap();
        assert_eq!((paths(&tree), tree.read("file", 3).unwrap()), (vec!["file", "folder/a"], Some(b"new".to_vec())));
    }

    #[test]
    fn a_sparse_folder_keeps_what_begins_like_it_unless_it_ends_in_a_slash() {
        let all = ["apps-base/x", "apps.yaml", "apps/a", "docs/apps/b"];
        for (folder, kept) in [("./apps", &all[..3]), ("apps/", &all[2..3]), ("apps.yaml/", &all[1..2]), ("./", &all)] {
            let mut tree = tree_of(&all.map(|path| (path, "")));
            tree.keep_only(&[folder.to_owned()]).unwrap();
            assert_eq!(paths(&tree), kept, "{folder}");
        }
    }

    #[test]
    fn deeper_ignore_files_and_then_the_spec_have_the_last_word() {
        let mut tree = tree_of(&[
            (".sourceignore", "*.md\n.s*"),
            ("a.md", ""),
            ("b.md", ""),
            ("d/.sourceignore", "!c.md"),
            ("d/c.md", ""),
            ("c.md", ""),
        ]);
        tree.ignore("!/b.md").unwrap();
        assert_eq!(paths(&tree), ["b.md", "d/c.md"]);
    }
}
