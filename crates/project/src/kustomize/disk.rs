//! The machine's file system, as a build reads it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};

use opwright_kustomize::{Files, Found};

/// For one build, as it remembers what it has found.
#[derive(Default)]
pub struct Disk {
    /// Resolving a path costs a system call for each of its parts. What lies in one of these, and is no link, takes one.
    real_folders: RefCell<BTreeSet<String>>,
}

impl Disk {
    fn resolve(&self, path: &str) -> io::Result<(String, fs::Metadata)> {
        let is_in_real_folder = path.rsplit_once('/').is_some_and(|(folder, name)| {
            !matches!(name, "" | "." | "..") && self.real_folders.borrow().contains(folder)
        });
        if is_in_real_folder {
            let metadata = fs::symlink_metadata(path)?;
            if !metadata.is_symlink() {
                return Ok((path.to_owned(), metadata));
            }
        }
        let real = fs::canonicalize(path)?.into_os_string();
        let real = real.into_string().map_err(|_| io::Error::other("its path is not UTF-8"))?;
        let folders = real.match_indices('/').map(|(end, _)| real[..end].to_owned());
        self.real_folders.borrow_mut().extend(folders);
        fs::metadata(&real).map(|metadata| (real, metadata))
    }
}

impl Files for Disk {
    fn find(&self, path: &str) -> io::Result<Option<Found>> {
        match self.resolve(path) {
            Ok((real, metadata)) if metadata.is_dir() => {
                self.real_folders.borrow_mut().insert(real.clone());
                Ok(Some(Found::Folder(real)))
            }
            Ok((real, metadata)) if metadata.is_file() => Ok(Some(Found::File(real))),
            // Opening a pipe could wait for ever.
            Ok(_) => Err(io::Error::other("it is neither a file nor a folder")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        let (file, limit) = (File::open(path)?, limit as u64 + 1);
        let mut content = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
        file.take(limit).read_to_end(&mut content)?;
        Ok(content)
    }
}
