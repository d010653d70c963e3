//! The machine's file system, as a build reads it.

use std::fs::{self, File};
use std::io::{self, Read};

use opwright_kustomize::{Files, Found};

pub struct Disk;

impl Files for Disk {
    fn find(&self, path: &str) -> io::Result<Option<Found>> {
        let real = match fs::canonicalize(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            outcome => outcome?,
        };
        let kind = fs::metadata(&real)?.file_type();
        let real = real.into_os_string().into_string().map_err(|_| io::Error::other("its path is not UTF-8"))?;
        match (kind.is_dir(), kind.is_file()) {
            (true, _) => Ok(Some(Found::Folder(real))),
            (_, true) => Ok(Some(Found::File(real))),
            // Opening a pipe could wait for ever.
            _ => Err(io::Error::other("it is neither a file nor a folder")),
        }
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        File::open(path)?.take(limit as u64 + 1).read_to_end(&mut content)?;
        Ok(content)
    }
}
