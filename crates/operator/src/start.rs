//! Starts a controller for each entry that names a chart.

use std::sync::Arc;

use opwright_engine::{Controller, FrontEnd, Host, Starting, assign, operator_label};
use opwright_watches::Watch;
use tokio::task::JoinSet;

use crate::Served;
use crate::helm::HelmKind;

/// The front end for the entries of `watches.yaml` that name a chart.
pub struct Helm(pub Vec<Watch>);

impl FrontEnd for Helm {
    fn operators(&self) -> Vec<String> {
        self.0.iter().map(|watch| operator_label(&watch.group, &watch.kind)).collect()
    }

    fn start(self: Box<Self>, host: Arc<Host>, controllers: &mut JoinSet<()>) -> Starting<'_> {
        Box::pin(async move {
            for (watch, resource, shard) in assign(self.0, Watch::selection, &host.discovery.catalog(), &host.serving)?
            {
                let workers = host.serving.workers;
                let served = Served::start(host.clone(), resource, shard, workers, None).await?;
                let (kind, api_version) = (&served.resource.kind, served.resource.api_version());
                tracing::info!(kind, apiVersion = api_version, chart = watch.chart.name(), "watching");
                let kind = Arc::new(HelmKind { served, watch });
                Served::publish(kind.clone(), |kind| &kind.served, kind.watch.cluster_operator.as_ref());
                let controller = Controller { queue: kind.served.queue.clone(), workers, reconciler: kind };
                controllers.spawn(controller.run(host.stop.clone()));
            }
            Ok(())
        })
    }
}
