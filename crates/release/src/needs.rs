//! The other resources that must be ready before a release gets a new revision.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Detail, Name, Resource, Subscription};
use opwright_manifest::{Health, ObjectId, health, is_unreported};

use crate::{Error, Release};

/// How often a resource is looked for that cannot be watched.
const POLL: Duration = Duration::from_secs(5);

/// The need that was last found unmet.
pub(crate) struct Unmet {
    need: ObjectId,
    message: String,
    watch: Subscription,
}

/// Says what the first unmet need lacks, and has the release woken when that may have changed.
pub(crate) async fn unmet(release: &mut Release<'_>) -> Result<Option<String>, Error> {
    let needs = release.front.needs().map_err(Error::Input)?;
    let earlier = release.memo.unmet.take();
    let is_current = |it: &Unmet| needs.contains(&it.need) && !it.watch.has_changed() && !it.watch.is_blind();
    if let Some(current) = earlier.as_ref().filter(|earlier| is_current(earlier)) {
        let message = current.message.clone();
        release.memo.unmet = earlier;
        return Ok(Some(message));
    }
    for need in needs {
        let catalog = release.catalog();
        let catalog = match catalog.preferred(&need.group, &need.kind) {
            Some(_) => catalog,
            None => release.discovery().no_older_than(POLL).await?,
        };
        let Some(resource) = catalog.preferred(&need.group, &need.kind) else {
            release.objects.again_in(POLL);
            return Ok(Some(release.describe(&format!("it needs {need}, and the cluster does not serve that kind"))));
        };
        let name = Name::new(if resource.namespaced { &need.namespace } else { "" }, &need.name);
        if lack_of(release, resource, &name).await?.is_none() {
            continue;
        }
        let watch = release.releases.informers.changes.subscribe(resource, name.clone(), release.waker.clone()).await;
        // It may have become ready before the watch began.
        let Some(lack) = lack_of(release, resource, &name).await? else { continue };
        if watch.is_blind() {
            release.objects.again_in(POLL);
        }
        let message = release.describe(&format!("it needs {}, which {lack}", resource.id(&name)));
        release.memo.unmet = Some(Box::new(Unmet { need, message: message.clone(), watch }));
        return Ok(Some(message));
    }
    Ok(None)
}

/// The other's own message is left out: two resources that need each other would quote each other without end.
async fn lack_of(release: &Release<'_>, resource: &Arc<Resource>, name: &Name) -> Result<Option<&'static str>, Error> {
    let read = release.target.client.get(resource, name, Detail::Full).await;
    let Some(other) = read.map_err(Error::of("read", &resource.id(name)))? else { return Ok(Some("does not exist")) };
    let is_ready = health(&other) == Health::Ready && !(resource.has_status && is_unreported(&other));
    Ok((!is_ready).then_some("is not ready"))
}
