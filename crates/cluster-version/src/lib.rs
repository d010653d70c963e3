//! Installs and upgrades a platform from an ordered payload, as OpenShift's cluster-version-operator does, and
//! retires what it no longer ships.

mod accept;
mod error;
mod gates;
mod history;
mod member;
mod objects;
mod offer;
mod order;
mod pass;
mod payload;
mod plan;
mod platform;
mod preconditions;
mod preflight;
pub mod preview;
mod record;
mod retire;
mod status;
mod store;
mod subject;
mod walk;

use std::path::PathBuf;
use std::sync::Arc;

use opwright_engine::{FrontEnd, Host, Starting, drive};
use opwright_source::Access;
use tokio::task::JoinSet;

pub use error::Error;
pub use gates::Urgency;
pub use payload::{Archive, FOLDERS, Filter, Payload, by_digest};
pub use record::{Awaited, Chain};

/// The built-in's name, and the value of the labels on its objects.
pub const NAME: &str = "cluster-version";
pub const GROUP: &str = "config.openshift.io";
pub const KIND: &str = "ClusterVersion";
const OPERATOR_KIND: &str = "ClusterOperator";
/// The one ClusterVersion that is served.
pub const VERSION_NAME: &str = "version";

pub struct Settings {
    /// Holds the operator's own release.
    pub payload_dir: Option<PathBuf>,
    /// The image of the operator's own release.
    pub release_image: Option<String>,
    pub filter: Filter,
    /// For the registries of other releases.
    pub access: Access,
}

/// The front end for ClusterVersion.
pub struct ClusterVersion(pub Settings);

impl FrontEnd for ClusterVersion {
    fn operators(&self) -> Vec<String> {
        vec![NAME.to_owned()]
    }

    fn start(self: Box<Self>, host: Arc<Host>, controllers: &mut JoinSet<()>) -> Starting<'_> {
        Box::pin(async move {
            let platform = platform::Platform::start(host, self.0).await?;
            drive(platform.served.clone(), platform, controllers);
            Ok(())
        })
    }
}
