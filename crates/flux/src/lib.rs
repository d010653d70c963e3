//! Stands in for Flux's source-controller, helm-controller and kustomize-controller, from the same objects.

mod account;
mod common;
mod dependencies;
mod events;
mod feature_gates;
mod health_checks;
mod interval;
mod kustomization;
mod objects;
mod release;
mod repository;
mod selection;
mod settings;
mod sources;
mod status;
mod subject;
mod suspension;
mod variables;
mod working_tree;

use std::sync::Arc;

use opwright_engine::{FrontEnd, Host, Starting};
use tokio::task::JoinSet;

pub use feature_gates::{FeatureGate, FeatureGates};
pub use release::Comparer;
pub use release::{digest::of_values as digest_of_values, values::merge as merge_values};
pub use repository::{Outcome, Rendering, Repository, Trouble};
pub use settings::Settings;
use sources::Sources;
pub use variables::substitute as substitute_variables;
pub use working_tree::{FLUX_SYSTEM, WorkingTree};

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
            sources::generator::start(&host, settings.clone(), sources.clone(), controllers);
            kustomization::start(&host, settings.clone(), sources.clone(), controllers);
            release::start(&host, settings, sources, controllers).await
        })
    }
}
