//! The one place where a fetch begins, and where a working tree takes the place of a server.

use opwright_source::Tree;
use serde_json::{Map, Value as Json};

use super::spec::{FETCH_FAILED, Failure, Fetched, Spec};
use super::work::Work;
use super::{Artifact, SourceKind, SourceRef, Sources};
use crate::subject::Subject;

impl Sources {
    /// Whether the working tree stands in for the source.
    pub(super) fn is_own<S: Spec>(&self, spec: &S, source: &SourceRef) -> bool {
        matches!(S::KIND, SourceKind::GitRepository | SourceKind::OciRepository)
            && self.working_tree.as_ref().is_some_and(|tree| tree.stands_in_for(&source.name, spec.followed_url()))
    }

    /// The source's spec. The working tree needs no login and has no signature, so what asks for those is left out.
    pub(super) fn spec_for<S: Spec>(&self, subject: &Subject, source: &SourceRef) -> Result<S, String> {
        let spec = subject.spec()?;
        if !self.is_own(&spec, source) {
            return Ok(spec);
        }
        let mut fields: Map<String, Json> = subject.spec()?;
        fields.retain(|name, _| !["provider", "serviceAccountName", "verify"].contains(&name.as_str()));
        serde_json::from_value(fields.into()).map_err(|error| format!("cannot read the spec: {error}"))
    }

    pub fn is_offline(&self) -> bool {
        self.working_tree.as_ref().is_some_and(|tree| tree.is_offline)
    }
}

impl Work {
    pub fn fetch<S: Spec>(&self, spec: &S, source: &SourceRef) -> Result<Fetched, Failure> {
        let Some(own) = self.sources.working_tree.as_ref().filter(|_| self.sources.is_own(spec, source)) else {
            // A chart may be packaged from the working tree. One that needs a repository is stopped where that is opened.
            if S::KIND != SourceKind::HelmChart {
                self.check_online()?;
            }
            return spec.fetch(self);
        };
        let storage = &self.sources.storage;
        let tree = Tree::of_folder(&own.root, &storage.folder).map_err(Failure::of_archiving)?;
        let packed = storage.keep_tree(spec.shape(tree, self)?).map_err(Failure::of_archiving)?;
        // Without `sha256:`, which marks a chart from a registry.
        let id = packed.0.digest.trim_start_matches("sha256:").to_owned();
        let artifact = Artifact::with_links(format!("working-tree:{}", &id[..12]), &format!("{id}.tar.gz"), packed);
        Ok(Fetched::new(artifact, id, Vec::new()))
    }

    pub fn check_online(&self) -> Result<(), Failure> {
        match self.sources.is_offline() {
            true => Err(Failure::new(FETCH_FAILED, "Offline", "it needs a server, and --offline is given").stalling()),
            false => Ok(()),
        }
    }
}
