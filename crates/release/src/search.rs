//! Finds a release's objects without its record.

use opwright_apply::{Entry, OPERATOR_LABEL, OWNER_LABEL, RECORD_LABEL, Summary};
use opwright_cluster::{Detail, Query, Scope};
use opwright_manifest::{Access, ObjectId};

use crate::{Error, Release, Target};

/// Looks among the kinds that the owner has announced.
pub(crate) async fn by_label(release: &Release<'_>) -> Result<Vec<Entry>, Error> {
    let Target { owner, rules, client, .. } = release.target;
    // What is shared or borrowed bears only the operator's label.
    let may_share = rules.objects.iter().any(|rule| rule.ownership.is_some());
    let (label, value) = if may_share { (OPERATOR_LABEL, &owner.operator) } else { (OWNER_LABEL, &owner.uid) };
    let mut entries = Vec::new();
    for (group, kind) in release.front.announced_kinds() {
        let Some(resource) = release.catalog().known(&group, &kind)?.cloned() else { continue };
        let is_local =
            release.releases.informers.scope == Scope::Namespace || !rules.reaches_beyond(&group, &kind, Access::Write);
        let namespace = if is_local { release.target.release.namespace.clone() } else { String::new() };
        let is_ours = |live: &Summary| live.was_written_for(owner) && live.hook.is_none();
        // To list by label costs the API server as much as to list all.
        if let Some(watched) = release.objects.reader.select(&resource, &namespace, is_ours) {
            entries.extend(watched.into_iter().map(Entry::new));
            continue;
        }
        let labels = format!("{label}={value},!{RECORD_LABEL}");
        let found = match client.list(&Query { resource, namespace, labels, detail: Detail::Metadata }).await {
            Err(error) if error.is_forbidden() || error.is_not_found() => continue,
            found => found?,
        };
        entries.extend(found.iter().filter(|it| is_ours(&Summary::of(it))).map(|it| Entry::new(ObjectId::of(it))));
    }
    Ok(entries)
}
