//! The roles, playbooks and collections of an image, without the private files that lie among them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use opwright_chart::Private;

use super::layer::{Entry, Layer};
use crate::files::read_text;
use crate::{Error, Project};

/// Past this, links are taken to lead in a circle.
const DEEPEST: usize = 24;
/// Folders from which Ansible loads files that no task names.
const LOADED_FOLDERS: [&str; 6] = ["defaults", "handlers", "meta", "playbooks", "tasks", "vars"];
const LOADED_EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
/// Likewise, with any extension. So are those whose names end in `plugins`.
const WHOLLY_LOADED_FOLDERS: [&str; 4] = ["group_vars", "host_vars", "library", "module_utils"];

struct Source {
    /// From the folder of the watches file.
    path: PathBuf,
    content: Vec<u8>,
    is_program: bool,
    private: Option<Private>,
}

/// Adds each source where it is in the project. Returns a warning for each private file.
pub(super) fn add_sources(layer: &mut Layer, project: &Project, home: &Path) -> Result<Vec<String>, Error> {
    let file = path::absolute(&project.watches_file).map_err(Error::reading(&project.watches_file))?;
    let folder = file.parent().unwrap_or(&file);
    let collections = Some(folder.join("collections")).filter(|path| !project.ansible.is_empty() && path.is_dir());
    let roots: BTreeSet<_> = project.ansible.iter().flat_map(|watch| &watch.sources).chain(&collections).collect();
    let real_folder = folder.canonicalize().map_err(Error::reading(folder))?;
    let mut walk = Walk { folder, real_folder, sources: Vec::new() };
    for root in roots {
        let outside = |_| Error::unusable(root, "it is outside the folder of the watches file, so it cannot be packed");
        walk.add(root.strip_prefix(folder).map_err(outside)?, DEEPEST)?;
    }

    let mut text = read_text(&project.watches_file)?;
    for source in walk.sources.iter().filter(|source| may_name_files(&source.path)) {
        text.extend(["\n", &String::from_utf8_lossy(&source.content)]);
    }
    let mut warnings = Vec::new();
    for Source { path, content, is_program, private } in walk.sources {
        if let Some(private) = private.filter(|_| !is_loaded(&path)) {
            if !is_named_in(&text, &path) {
                warnings.push(format!("{} {private}, so it is left out", path.display()));
                continue;
            }
            warnings.push(format!("{} {private}, but is kept because a task may read it", path.display()));
        }
        layer.add(home.join(path), if is_program { Entry::Program(content) } else { Entry::File(content) })?;
    }
    warnings.sort();
    Ok(warnings)
}

struct Walk<'a> {
    folder: &'a Path,
    real_folder: PathBuf,
    sources: Vec<Source>,
}

impl Walk<'_> {
    fn add(&mut self, path: &Path, depth: usize) -> Result<(), Error> {
        let location = self.folder.join(path);
        let about = fs::metadata(&location).map_err(Error::reading(&location))?;
        if about.is_file() {
            let content = fs::read(&location).map_err(Error::reading(&location))?;
            let target = location.canonicalize().map_err(Error::reading(&location))?;
            let judge = |path: &Path| Private::of(&path.to_string_lossy(), &content);
            let private = judge(path).or(target.strip_prefix(&self.real_folder).map_or(Some(Private::Outside), judge));
            let is_program = about.permissions().mode() & 0o111 != 0;
            self.sources.push(Source { path: path.to_owned(), content, is_program, private });
            return Ok(());
        }
        let too_deep = || Error::unusable(&location, "its folders are nested too deeply");
        let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
        for entry in fs::read_dir(&location).map_err(Error::reading(&location))? {
            let name = entry.map_err(Error::reading(&location))?.file_name();
            let inner = path.join(&name);
            // Hidden files are often credentials, or a repository. Tasks read them only from these two folders.
            let is_hidden = name.as_encoded_bytes().starts_with(b".");
            let may_be_read = path.iter().any(|part| part == "files" || part == "templates");
            if name != "__pycache__" && (!is_hidden || may_be_read && self.folder.join(&inner).is_file()) {
                self.add(&inner, depth)?;
            }
        }
        Ok(())
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found == *extension))
}

fn may_name_files(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml", "j2"]) || path.iter().any(|part| part == "templates")
}

fn is_loaded(path: &Path) -> bool {
    let mut folders = path.parent().into_iter().flatten().filter_map(|folder| folder.to_str());
    let loads = |folder: &str| {
        WHOLLY_LOADED_FOLDERS.contains(&folder)
            || folder.ends_with("plugins")
            || LOADED_FOLDERS.contains(&folder) && has_extension(path, &LOADED_EXTENSIONS)
    };
    folders.any(loads) || path.ends_with("MANIFEST.json")
}

/// Whether the text has the file's name, a pattern for its ending, or its folder with a pattern or alone.
/// Only its name counts for a hidden file.
fn is_named_in(text: &str, path: &Path) -> bool {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let name = name_of(path);
    let folder = path.parent().map(name_of).unwrap_or_default();
    let is_in_name = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    // Before a colon it is a key, such as a Secret's `tls.key`.
    let ends_here = |rest: &str| !rest.starts_with(|next| is_in_name(next) || next == ':');
    let has_word = |word: &str, ends: &dyn Fn(&str) -> bool| {
        text.match_indices(word).any(|(at, _)| !text[..at].ends_with(is_in_name) && ends(&text[at + word.len()..]))
    };
    let has_ending = |(dot, _): (usize, &str)| {
        let ending = &name[dot..];
        let is_pattern = |at: usize| text[..at].ends_with(['*', '}']) && ends_here(&text[at + ending.len()..]);
        text.match_indices(ending).any(|(at, _)| is_pattern(at))
    };
    let is_any_file = |rest: &str| {
        let rest = rest.strip_prefix("{{").and_then(|rest| Some(rest.split_once("}}")?.1)).unwrap_or(rest);
        ends_here(rest.trim_start_matches('*'))
    };
    let is_among_others = || name.match_indices('.').any(has_ending) || has_word(&format!("{folder}/"), &is_any_file);
    has_word(&name, &ends_here) || !name.starts_with('.') && is_among_others()
}
