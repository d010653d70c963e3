//! Stands in for Flux's source-controller and helm-controller, from the same objects.

mod events;
mod feature_gates;
mod interval;
mod release;
mod settings;
mod sources;
mod status;
mod subject;

use std::sync::Arc;

use opwright_engine::{FrontEnd, Host, Starting};
use tokio::task::JoinSet;

pub use feature_gates::{FeatureGate, FeatureGates};
pub use release::Comparer;
pub use settings::Settings;
use sources::Sources;

/// The front end for Flux's kinds.
pub struct Flux(pub Settings);

impl FrontEnd for Flux {
    fn operators(&self) -> Vec<String> {
        vec![release::OPERATOR.to_owned()]
    }

    fn start(self: Box<Self>, host: Arc<Host>, controllers: &mut JoinSet<()>) -> Starting<'_> {
        Box::pin(async move {
            let settings = Arc::new(self.0);
            let sources = Sources::start(&host, &settings, controllers).await?;
            release::start(&host, settings, sources, controllers).await
        })
    }
}
