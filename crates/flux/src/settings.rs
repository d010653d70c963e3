use std::path::PathBuf;

use opwright_source::Url;
use opwright_source::limits::HelmLimits;

use crate::FeatureGates;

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
    /// Impersonated by a release that names none.
    pub default_service_account: Option<String>,
}
