//! A working tree on disk, as a commit of all its changes would have it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::Tree;
use crate::ignore::Rules;
use crate::limits::Limited;
use crate::scratch::Scratch;
use crate::{Error, Fault};

impl Tree {
    /// Reads the [`working_files`] of a folder. No link is followed. `scratch` is a folder for temporary files.
    pub fn of_folder(root: &Path, scratch: &Path) -> Result<Self, Error> {
        let (mut tree, mut scratch) = (Self::default(), Scratch::new(scratch)?);
        for path in working_files(root)? {
            let place = root.join(&path);
            tree.add_from_disk(path, &place, &mut scratch).map_err(|error| error.about(place.display()))?;
        }
        Ok(tree)
    }

    fn add_from_disk(&mut self, path: String, place: &Path, scratch: &mut Scratch) -> Result<(), Error> {
        let file = match fs::symlink_metadata(place) {
            // Git lists a file whose deletion is not staged.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(()),
            file => file?,
        };
        self.meet(&path, file.len())?;
        if file.is_symlink() {
            self.links.add(path, &fs::read_link(place)?.to_string_lossy())?;
        } else if file.is_file() {
            self.insert(path, scratch.copy(File::open(place)?)?, file.permissions().mode() & 0o100 != 0);
        }
        Ok(())
    }
}

/// The paths that `git add --all` would leave in a commit. Outside a checkout, only `.gitignore` files leave any out.
pub fn working_files(root: &Path) -> Result<Vec<String>, Error> {
    if checkout_of(root).is_some() {
        let listed = git(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        return Ok(listed.split_terminator('\0').map(str::to_owned).collect());
    }
    let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
    let (mut rules, mut counted) = (Rules::default(), Tree::default());
    while let Some(folder) = folders.pop() {
        let place = root.join(&folder);
        let unreadable = |error| Error::from(error).about(place.display());
        if let Some(file) = Some(place.join(".gitignore")).filter(|file| file.is_file()) {
            let text =
                Limited::new(File::open(file).map_err(unreadable)?, "a file of ignore rules", 1 << 20).whole()?;
            rules.add(&folder, &String::from_utf8_lossy(&text))?;
        }
        for entry in fs::read_dir(&place).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let path = format!("{folder}{}", entry.file_name().to_string_lossy());
            let is_folder = entry.file_type().map_err(unreadable)?.is_dir();
            if entry.file_name() != ".git" && !rules.ignores_entry(&path, is_folder) {
                counted.meet(&path, 0)?;
                if is_folder { folders.push(path + "/") } else { files.push(path) }
            }
        }
    }
    Ok(files)
}

/// The top of the Git checkout that a folder is in. Its path must be absolute.
pub fn checkout_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// The URLs that the checkout around a folder fetches from and pushes to.
pub fn remotes_of(folder: &Path) -> Result<Vec<String>, Error> {
    let listed = checkout_of(folder).map(|top| git(top, &["remote", "--verbose"])).transpose()?.unwrap_or_default();
    Ok(listed.lines().filter_map(|line| line.split_whitespace().nth(1)).map(str::to_owned).collect())
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String, Error> {
    let failed = |cause: &str| Fault::Content.because(format_args!("cannot run git in {}: {cause}", folder.display()));
    let output = Command::new("git").args(arguments).current_dir(folder).output();
    let output = output.map_err(|error| failed(&error.to_string()))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(String::from_utf8_lossy(&output.stderr).trim())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_gives_the_same_files_with_and_without_git() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        for (path, text) in [
            (".gitignore", "*.key\r\nbuild/\n!build/kept\n"),
            ("a.key", ""),
            ("build/kept", ""),
            ("app/.gitignore", "!public.key\n/local\n"),
            ("app/public.key", ""),
            ("app/local", ""),
            ("app/build", ""),
            ("local", ""),
        ] {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        std::os::unix::fs::symlink("..", root.join("app/loop")).unwrap();
        let check = || {
            let tree = Tree::of_folder(root, &std::env::temp_dir()).unwrap();
            let expected = [".gitignore", "app/.gitignore", "app/build", "app/public.key", "local"];
            assert_eq!(Vec::from_iter(tree.paths_in("")), expected);
            assert_eq!(Vec::from_iter(tree.links.paths()), ["app/loop"]);
        };
        check();
        git(root, &["init", "--quiet"]).unwrap();
        check();
    }
}
