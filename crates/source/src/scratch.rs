//! Holds many contents in one nameless file, so that no path from a source ever reaches the file system.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::Error;
use crate::limits::{Limited, MAX_RECORD_BYTES, MAX_UNPACKED_BYTES, too_large};

pub(crate) struct Scratch {
    file: Arc<File>,
    length: u64,
}

impl Scratch {
    pub fn new(folder: &Path) -> Result<Self, Error> {
        let file = tempfile::tempfile_in(folder).map_err(|error| Error::from(error).about(folder.display()))?;
        Ok(Self { file: Arc::new(file), length: 0 })
    }

    /// Keeps what `fill` writes.
    pub fn add(&mut self, fill: impl FnOnce(&mut dyn Write) -> Result<(), Error>) -> Result<Piece, Error> {
        let start = self.length;
        let mut out = io::BufWriter::new(&mut *self);
        fill(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Piece { file: self.file.clone(), start, length: self.length - start })
    }

    pub fn copy(&mut self, mut content: impl Read) -> Result<Piece, Error> {
        self.add(|out| Ok(io::copy(&mut content, out).map(drop)?))
    }
}

impl Write for Scratch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.length + bytes.len() as u64 > MAX_UNPACKED_BYTES {
            return Err(too_large("the unpacked files", MAX_UNPACKED_BYTES).into());
        }
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One content. Reading uses it up, so read a clone.
#[derive(Clone)]
pub(crate) struct Piece {
    file: Arc<File>,
    start: u64,
    pub length: u64,
}

impl Piece {
    pub fn part(&self, offset: u64, length: u64) -> Option<Self> {
        let fits = offset.checked_add(length)? <= self.length;
        fits.then(|| Self { file: self.file.clone(), start: self.start + offset, length })
    }

    pub fn record(&self, what: &'static str) -> Result<Vec<u8>, Error> {
        Limited::new(self.clone(), what, MAX_RECORD_BYTES).whole()
    }
}

impl Read for Piece {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.length.min(buffer.len() as u64) as usize;
        let count = if room == 0 { 0 } else { self.file.read_at(&mut buffer[..room], self.start)? };
        self.start += count as u64;
        self.length -= count as u64;
        Ok(count)
    }
}
