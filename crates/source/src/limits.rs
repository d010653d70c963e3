//! How large a source may be. The limits inside a chart are [`opwright_chart::limits`].

use std::io::{self, Read};

use crate::{Error, Fault};

/// A Git pack or an OCI layer, as it is sent.
pub const MAX_DOWNLOAD_BYTES: u64 = 256 << 20;
/// The same, unpacked.
pub const MAX_UNPACKED_BYTES: u64 = 512 << 20;
/// Files and folders in a tree.
pub const MAX_FILES: usize = 100_000;
/// What is read whole: a manifest, a Git commit or folder, a file of ignore rules.
pub const MAX_RECORD_BYTES: u64 = 4 << 20;

/// The limits that can be set.
#[derive(Clone, Copy, Debug)]
pub struct HelmLimits {
    pub index_bytes: u64,
    pub chart_bytes: u64,
}

impl Default for HelmLimits {
    fn default() -> Self {
        Self { index_bytes: 50 << 20, chart_bytes: 10 << 20 }
    }
}

pub(crate) fn too_large(what: &str, limit: u64) -> Error {
    let size = if limit.is_multiple_of(1 << 20) { format!("{} MiB", limit >> 20) } else { format!("{limit} bytes") };
    Fault::Content.because(format_args!("over the size limit: {what} may be {size}"))
}

/// Fails where [`Read::take`] would end.
pub(crate) struct Limited<R> {
    source: R,
    what: &'static str,
    limit: u64,
    count: u64,
}

impl<R: Read> Limited<R> {
    pub fn new(source: R, what: &'static str, limit: u64) -> Self {
        Self { source, what, limit, count: 0 }
    }

    pub fn whole(mut self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.count += count as u64;
        if self.count > self.limit { Err(too_large(self.what, self.limit).into()) } else { Ok(count) }
    }
}
