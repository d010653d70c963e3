//! Starts a controller for each entry that names a chart.

use std::sync::Arc;

use opwright_engine::{FrontEnd, Host, ServeOptions, Served, Starting, assign, drive, operator_label};
use opwright_release::{ChartSource, Releases};
use opwright_watches::Watch;
use tokio::task::JoinSet;

use crate::front::finalizers_of;
use crate::helm::HelmKind;
use crate::rollout::Fleet;
use crate::schema::FollowedSchema;
use crate::subject::Content;
use crate::unread::Vocabulary;

/// The front end for the entries of `watches.yaml` that name a chart.
pub struct Helm(pub Vec<Watch>);

impl FrontEnd for Helm {
    fn operators(&self) -> Vec<String> {
        self.0.iter().map(|watch| operator_label(&watch.group, &watch.kind)).collect()
    }

    fn start(self: Box<Self>, host: Arc<Host>, controllers: &mut JoinSet<()>) -> Starting<'_> {
        Box::pin(async move {
            let releases = Arc::new(Releases::new(host.informers.clone(), &self.operators()));
            for (watch, resource, shard) in assign(self.0, Watch::selection, &host.discovery.catalog(), &host.serving)?
            {
                let options = ServeOptions {
                    finalizers: finalizers_of(&watch),
                    cluster_operator: watch.cluster_operator.clone(),
                    ..ServeOptions::new(&host, resource, shard, Content::of)
                };
                let served = Served::start(&host, options).await?;
                opwright_engine::migrate_storage(&host, &served.resource, controllers);
                let (kind, api_version) = (&served.resource.kind, served.resource.api_version());
                tracing::info!(kind, apiVersion = api_version, chart = watch.chart.name(), "watching");
                let (releases, source) = (releases.clone(), ChartSource::new(watch.chart.clone()));
                let (schema, vocabulary) = (FollowedSchema::default(), Vocabulary::of(&watch));
                let fleet = Fleet::new(&served, &watch);
                let kind = HelmKind { served: served.clone(), watch, source, releases, schema, vocabulary, fleet };
                drive(served, kind, controllers);
            }
            Ok(())
        })
    }
}
