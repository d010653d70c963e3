//! Artifacts on disk.

use std::sync::Arc;

use tempfile::TempPath;

#[derive(Debug)]
pub struct Artifact {
    /// A chart's version for a HelmChart; `<tag>@sha256:<hex>`, or the bare digest, for an OCIRepository.
    pub revision: String,
    /// Of the file, as `sha256:<hex>`.
    pub digest: String,
    pub(super) file: Arc<TempPath>,
}

impl PartialEq for Artifact {
    fn eq(&self, other: &Self) -> bool {
        (&self.revision, &self.digest) == (&other.revision, &other.digest)
    }
}
