//! Keeps `.Capabilities` current without polling: a change to any CRD says when to look again.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_chart::{Capabilities, Chart};
use opwright_cluster::{Catalog, Name, Resource, Subscription, lock};
use opwright_manifest::Fingerprint;
use tokio::sync::OnceCell;

use crate::{Error, Release};

/// Discovery follows a change to a CRD within this time, and such changes come in bursts.
const SETTLING: Duration = Duration::from_secs(1);
/// How old a catalog may be for a render, where CRDs may not be watched.
const BLIND_FRESHNESS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct CapabilityFeed {
    crds: OnceCell<Subscription>,
    changed_at: Arc<Mutex<Option<Instant>>>,
    converted: Mutex<Option<(Fingerprint, Arc<Capabilities>)>>,
}

impl CapabilityFeed {
    pub fn of(&self, catalog: &Catalog) -> Arc<Capabilities> {
        let mut converted = lock(&self.converted);
        converted.take_if(|(fingerprint, _)| *fingerprint != catalog.capabilities);
        let convert = || {
            let server = &catalog.server;
            let capabilities =
                Capabilities::of_cluster(&server.git_version, &server.major, &server.minor, catalog.api_versions());
            (catalog.capabilities, Arc::new(capabilities))
        };
        converted.get_or_insert_with(convert).1.clone()
    }
}

/// Whether `.Capabilities` cannot answer one of the questions that it `denied`, because `api` is down. It never knows
/// that API's kinds. The API itself counts as absent, as with Helm, unless the release `may_rely_on_it`.
pub(crate) fn is_unanswerable(denied: &[String], api: &str, may_rely_on_it: bool) -> bool {
    let is_its_kind = |question: &str| question.rsplit_once('/').is_some_and(|(of, _)| of == api);
    denied.iter().any(|question| is_its_kind(question) || (may_rely_on_it && question == api))
}

/// The catalog, as fresh as the chart needs it. Only a render is worth a read amid a burst of changes.
pub(crate) async fn current_catalog(
    release: &mut Release<'_>,
    chart: &Chart,
    for_render: bool,
) -> Result<Arc<Catalog>, Error> {
    let (informers, feed) = (&release.releases.informers, &release.releases.capabilities);
    if std::mem::take(&mut release.memo.awaits_api) {
        informers.discovery.no_older_than(SETTLING).await?;
    }
    if !chart.reads_capabilities() {
        return Ok(informers.discovery.catalog());
    }
    let subscribe = || async {
        let (changed_at, wakers) = (feed.changed_at.clone(), informers.wakers.clone());
        let on_change = Arc::new(move || {
            *lock(&changed_at) = Some(Instant::now());
            wakers.wake_all();
        });
        let subscription = informers.changes.subscribe(&Arc::new(Resource::crds()), Name::new("", ""), on_change).await;
        // A CRD may have come since the program started.
        informers.discovery.no_older_than(SETTLING).await.ok();
        subscription
    };
    let is_blind = feed.crds.get_or_init(subscribe).await.is_blind();
    let changed_at = *lock(&feed.changed_at);
    let age = match changed_at.map(|at| at.elapsed()) {
        _ if is_blind && for_render => BLIND_FRESHNESS,
        _ if is_blind => release.target.options.period.max(BLIND_FRESHNESS),
        Some(since) if since >= SETTLING => since - SETTLING,
        Some(since) => {
            release.objects.again_in(SETTLING - since);
            if for_render { since } else { return Ok(informers.discovery.catalog()) }
        }
        None => return Ok(informers.discovery.catalog()),
    };
    Ok(informers.discovery.no_older_than(age).await?)
}
