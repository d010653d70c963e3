//! Starts to serve Kustomizations once the cluster has the kind, and for as long as no other controller does.

use std::sync::Arc;

use opwright_cluster::lock;
use opwright_engine::{Host, drive};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::rivals::Rivals;
use super::{Controller, building};
use crate::Settings;
use crate::dependencies::Dependents;
use crate::sources::Sources;
use crate::subject::{await_kind, watch};

pub const GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub const KIND: &str = "Kustomization";

pub fn start(host: &Arc<Host>, settings: Arc<Settings>, sources: Arc<Sources>, controllers: &mut JoinSet<()>) {
    if settings.serves_kustomizations == Some(false) {
        return;
    }
    let host = host.clone();
    controllers.spawn(async move {
        let mut driver = JoinSet::new();
        tokio::select! {
            () = host.stop.asked() => {}
            () = serve(&host, settings, sources, &mut driver) => {}
        }
        driver.join_all().await;
    });
}

async fn serve(host: &Arc<Host>, settings: Arc<Settings>, sources: Arc<Sources>, driver: &mut JoinSet<()>) {
    await_kind(host, &format!("{GROUP}/v1"), KIND).await;
    let rivals = Arc::new(if settings.serves_kustomizations.is_some() { Rivals::none() } else { Rivals::watch(host) });
    let kind = loop {
        rivals.outlast().await;
        match watch(host, &settings, (GROUP, KIND), super::report::event_metadata).await {
            Ok(kind) => break kind,
            Err(error) => tracing::error!("{error}"),
        }
        tokio::time::sleep(super::POLL).await;
    };
    let yielded = Arc::default();
    let controller = Controller {
        dependents: Dependents::new(kind.clone(), settings.feature_gates),
        builds: Arc::new(Semaphore::new(building::AT_ONCE)),
        kind: kind.clone(),
        rivals: rivals.clone(),
        yielded: Arc::clone(&yielded),
        sources,
        settings,
    };
    drive(kind.clone(), controller, driver);
    loop {
        rivals.arrival().await;
        rivals.outlast().await;
        tracing::info!("Kustomizations are served again");
        std::mem::take(&mut *lock(&yielded)).iter().for_each(|name| kind.enqueue(name));
        host.informers.wakers.wake_all();
    }
}
