use std::path::PathBuf;

use opwright_cluster::Name;
use opwright_source::Url;
use opwright_source::limits::HelmLimits;

use crate::sources::SourceRef;
use crate::{FeatureGates, WorkingTree};

/// What the flags of Flux's controllers say, beyond [`opwright_engine::Serving`].
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Where artifacts are kept; by default, among temporary files.
    pub storage_path: Option<PathBuf>,
    /// Where the artifact server listens; `0` for nowhere.
    pub storage_address: String,
    /// The host in the URLs of artifacts; by default, that of `storage_address`.
    pub advertised_address: Option<String>,
    /// Where notification-controller takes events.
    pub events_address: Option<Url>,
    pub helm_limits: HelmLimits,
    pub feature_gates: FeatureGates,
    pub no_cross_namespace_refs: bool,
    /// Impersonated by a HelmRelease or Kustomization that names none.
    pub default_service_account: Option<String>,
    /// By default they are served unless Flux's own kustomize-controller runs.
    pub serves_kustomizations: Option<bool>,
    pub no_remote_bases: bool,
    /// The Secret in the operator's namespace whose age keys serve a Kustomization that names none.
    pub sops_age_secret: Option<String>,
    /// The repository that `render`, `diff` or `dev` tries.
    pub working_tree: Option<WorkingTree>,
}

impl Settings {
    /// Says why the object `own` may not refer to the source.
    pub(crate) fn check_reference(&self, source: &SourceRef, own: &Name) -> Result<(), String> {
        match self.no_cross_namespace_refs && source.name.namespace != own.namespace {
            true => Err(format!("cannot use {source}: references to other namespaces are not allowed")),
            false => Ok(()),
        }
    }
}
