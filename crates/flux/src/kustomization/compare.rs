//! What a Kustomization's next pass would change in the cluster. Every write is a dry run.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Applier, ChangeSet, Data, Diff, Marks, Mode, ObjectSet, Outcome, Prerequisites, PruneOptions};
use opwright_cluster::{Client, Detail, Name, Resource, Waker};
use opwright_engine::Host;
use opwright_engine::preview::as_stored;
use opwright_manifest::{ObjectId, PodPaths, Secrets, text};
use serde_json::Value as Json;

use super::preview::{Planned, Written};
use super::spec::Spec;
use super::sync::{has_consent, notice_of_retained};
use super::{GROUP, KIND, identity_of, inventory};
use crate::Settings;
use crate::account::Account;
use crate::subject::{Content, Subject};

/// Compares the Kustomizations of one repository, in the order in which they would be applied.
pub struct Comparison<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
    /// Those of the whole repository, as one Kustomization may hand its variables to the next.
    pub secrets: &'a Secrets,
    /// The objects that would be created or changed so far, and all Namespaces. A dry run sees none of them.
    pub changing: Vec<Json>,
}

fn describe(error: impl std::fmt::Display) -> String {
    error.to_string()
}

impl<'c> Comparison<'c> {
    pub async fn compare(&mut self, written: &Written, planned: &Planned) -> Result<Diff, String> {
        let (host, Written { name, spec, .. }) = (self.host, written);
        let resource = host.discovery.resolve(text(&written.object["apiVersion"]), KIND).await.map_err(describe)?;
        let stored = as_stored(&host.client, &resource, written.object.clone()).await.map_err(describe)?;
        let subject = Subject::new(&stored, Content::of(&stored));
        let (client, mut memo, catalog) = (self.client(name, spec), Default::default(), host.discovery.catalog());
        let mut applier = self.applier((&subject, name, &resource), &client, &mut memo);
        let mut diff = Diff { notices: planned.notices.clone(), ..Diff::default() };
        diff.notices.extend(subject.is_suspended.then(|| "nothing changes while spec.suspend is set".into()));

        let (objects, mut set) = (&planned.plan.objects, ObjectSet::default());
        let (served, unserved): (Vec<_>, Vec<_>) =
            objects.iter().partition(|object| catalog.preferred(&object.id().group, &object.id().kind).is_some());
        set.aim_at(served.iter().map(|object| object.entry.clone()));
        let changes = applier.apply(&mut set, objects, &spec.apply_options()).await.map_err(describe)?;
        let failures: Vec<_> = changes.failures().map(|(id, failure)| (id.clone(), failure.clone())).collect();
        diff.add_changes(changes, &PodPaths::default());
        for object in &unserved {
            diff.add(object.id(), Json::Null, object.json.clone(), &PodPaths::default());
            diff.notices.push(format!("{} is shown unchecked: the cluster does not serve its kind yet", object.id()));
        }
        self.changing.extend(diff.differences.iter().map(|difference| difference.after.clone()));
        let has_failed = |id: &ObjectId| failures.iter().any(|(failed, _)| failed == id);
        self.changing.extend(objects.iter().filter(|it| has_failed(it.id())).map(|object| object.json.clone()));
        let others = Prerequisites { changing: self.changing.iter().collect(), ..Prerequisites::default() };
        for (id, failure) in &failures {
            let Some(wanted) = objects.iter().find(|it| it.id() == id).filter(|_| others.may_mend(id, failure)) else {
                diff.refusals.push(failure.message.clone());
                continue;
            };
            diff.notices.push(format!("{id} is shown unchecked: {}", failure.answer));
            let live = applier.reader.read_whole(id, wanted.api_version()).await.map_err(describe)?;
            diff.add(id, live, wanted.json.clone(), &PodPaths::default());
        }
        diff.notices.extend(set.inventory.iter().filter_map(|entry| entry.notice.clone()));

        set.stale = inventory::stale(&subject, &subject.status(), &planned.plan.outline.listed, &catalog);
        if spec.prune {
            let options = PruneOptions { has_consent: has_consent(&subject), is_automatic: false };
            let pruned = applier.gate().prune(&mut set, options).await.map_err(describe)?;
            diff.notices.extend(set.stale.iter().filter(|it| it.retained.is_some()).map(notice_of_retained));
            self.add_deletions(pruned, &mut diff).await?;
        } else {
            let left = set.stale.iter().map(|it| format!("{} has left the source, but spec.prune is not set", it.id));
            diff.notices.extend(left);
        }
        diff.mask(&applier);
        Ok(diff)
    }

    /// Adds what is pruned, and what each Kustomization among that would take along.
    async fn add_deletions(&self, pruned: ChangeSet, diff: &mut Diff) -> Result<(), String> {
        let (mut pending, mut met) = (vec![pruned], HashSet::new());
        while let Some(mut changes) = pending.pop() {
            changes.0.retain(|change| change.outcome == Outcome::Pruned && met.insert(change.id.clone()));
            for id in changes.0.iter().map(|change| &change.id) {
                if id.is(GROUP, KIND) {
                    pending.push(self.objects_going_with(&Name::from(id)).await?);
                } else if id.is(crate::release::GROUP, crate::release::KIND) {
                    diff.notices.push(format!("{id} would go with its release, whose objects are not shown"));
                }
            }
            diff.add_changes(changes, &PodPaths::default());
        }
        Ok(())
    }

    async fn objects_going_with(&self, name: &Name) -> Result<ChangeSet, String> {
        let (catalog, mut changes) = (self.host.discovery.catalog(), ChangeSet::default());
        let Some(resource) = catalog.preferred(GROUP, KIND) else { return Ok(changes) };
        let live = self.host.client.get(resource, name, Detail::Full).await.map_err(describe)?;
        let Some(subject) = live.map(|live| Subject::new(&live, Content::of(&live))) else { return Ok(changes) };
        let spec: Spec = subject.spec()?;
        if spec.deletes_objects() && !subject.is_suspended {
            let (client, mut memo) = (self.client(name, &spec), Default::default());
            let mut applier = self.applier((&subject, name, resource), &client, &mut memo);
            for entry in inventory::recorded(&subject, &subject.status(), &[], &catalog).iter().rev() {
                applier.gate().remove_into(entry, Data::Delete, &mut changes).await.map_err(describe)?;
            }
        }
        Ok(changes)
    }

    fn client(&self, name: &Name, spec: &Spec) -> Client {
        let account = Account::of(self.settings, name, &spec.service_account_name);
        account.client(&self.host.client).as_manager(Marks::Kustomization.manager())
    }

    fn applier<'a>(
        &self,
        (subject, name, resource): (&Subject, &Name, &Resource),
        client: &'a Client,
        memo: &'a mut opwright_apply::Memo,
    ) -> Applier<'a>
    where
        'c: 'a,
    {
        let settings = opwright_apply::Settings { mode: Mode::Diff, period: Duration::MAX, repairs_at_once: true };
        let (identity, waker): (_, Waker) = (identity_of(subject, name, resource), Arc::new(|| {}));
        let mut applier = Applier::new((&self.host.informers, client), identity, settings, memo, &waker);
        applier.reader.secrets.extend(self.secrets);
        applier
    }
}
