//! A release's records: finding them, whose they are, reading and writing each, and keeping them few.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_apply::{OPERATOR_LABEL, OWNER_LABEL, RECORD_LABEL, now};
use opwright_cluster::{Cache, Detail, Name, NameParts, Query, Uid};
use opwright_manifest::{Fingerprint, ObjectId};
use serde_json::{Value as Json, json};

use crate::deflated::Deflated;
use crate::record::Body;
use crate::revision::{Records, Revision, STATE_ANNOTATION, Status, Stored};
use crate::state::State;
use crate::{Error, Front, Releases, Target};

const LONGEST_NAME: usize = 53;
/// Helm keeps ten records unless it is told otherwise.
const MOST_READ_BY_NAME: usize = 20;
/// If a quota is still full this long after a record has made way, another must go.
const UNTIL_NEXT_EVICTION: Duration = Duration::from_secs(5);

pub(crate) fn check_name(release: &Name) -> Result<(), Error> {
    if release.name.len() > LONGEST_NAME { Err(Error::NameTooLong(release.name.clone())) } else { Ok(()) }
}

#[derive(Default)]
pub(crate) struct HistoryMemo {
    /// Holding the cache keeps its watch running.
    cache: Option<Arc<Cache<Records>>>,
    distrusts_cache: bool,
    /// The UIDs of records that we have deleted and that the watch may still show.
    deleted: Vec<Uid>,
    last_eviction: Option<Instant>,
}

/// Helm's storage, for one release.
pub(crate) struct History<'a> {
    releases: &'a Releases,
    target: &'a Target,
    memo: &'a mut HistoryMemo,
    /// Oldest first; empty until [`Self::read`].
    pub records: Vec<Arc<Stored>>,
    /// Whether the API server has named them, rather than a watch.
    pub was_listed: bool,
}

impl<'a> History<'a> {
    pub fn new(releases: &'a Releases, target: &'a Target, memo: &'a mut HistoryMemo) -> Self {
        Self { releases, target, memo, records: Vec::new(), was_listed: false }
    }

    /// Finds the records, and checks that the release is ours to work on.
    pub async fn read(&mut self, front: &dyn Front) -> Result<(), Error> {
        let (Releases { records, secrets, .. }, release) = (self.releases, &self.target.release);
        check_name(release)?;
        let cache =
            self.memo.cache.insert(records.share(secrets, &self.target.storage_namespace, Detail::Metadata)).clone();
        // Even an urgent pass waits for this list, since one of its own would cost the API server as much again.
        let is_watched = cache.filled().await.is_ok();
        let mut found = cache.starting_with(&self.name_of(""));
        self.memo.deleted.retain(|uid| found.iter().any(|stored| stored.uid == *uid));
        found.retain(|stored| *stored.release == release.name && !self.memo.deleted.contains(&stored.uid));
        found.sort_by_key(|stored| stored.number);
        // That watch sees only records with our label.
        if !is_watched || self.memo.distrusts_cache || found.last().is_none_or(|last| last.state.is_none()) {
            let has_past = self.memo.distrusts_cache || front.was_deployed() || !front.announced_kinds().is_empty();
            let numbers = found.iter().map(|stored| stored.number).collect();
            let by_name = if is_watched { Box::pin(self.find_by_name(numbers, has_past)).await? } else { None };
            self.was_listed = by_name.is_none();
            found = match by_name {
                Some(found) => found,
                None => Box::pin(self.find_by_label()).await?,
            };
            self.memo.distrusts_cache = false;
        }
        found.iter().try_for_each(|stored| self.check_owner(stored, front))?;
        self.records = found;
        Ok(())
    }

    /// Reads the records that the watches name, and any that follow them. None if only a list can tell.
    ///
    /// A new resource that they know no record of costs no request: were they late, the first record could not be
    /// created. That the records of one with a past are lost is not for a watch to say.
    async fn find_by_name(
        &self,
        mut numbers: BTreeSet<u32>,
        has_past: bool,
    ) -> Result<Option<Vec<Arc<Stored>>>, Error> {
        let (release, foreign) = (&self.target.release, self.releases.foreign_records(&self.target.storage_namespace));
        if foreign.filled().await.is_err() {
            return Ok(None);
        }
        let (name, listed) = (Fingerprint::of(&release.name), foreign.starting_with(&self.name_of("")));
        numbers.extend(listed.iter().filter(|record| record.0 == name).map(|record| record.1));
        if numbers.is_empty() || numbers.len() > MOST_READ_BY_NAME {
            return Ok((numbers.is_empty() && !has_past).then(Vec::new));
        }
        let mut found = Vec::new();
        let mut next = numbers.last().and_then(|last| last.checked_add(1));
        while let Some(number) = numbers.pop_first().or_else(|| next.take()) {
            let secret =
                self.target.client.get(&self.releases.secrets, &self.name_of(number), Detail::Metadata).await?;
            let stored = secret.filter(|it| it["metadata"]["labels"]["owner"] == "helm").as_ref().map(Stored::of);
            if let Some(stored) = stored.filter(|stored| *stored.release == release.name) {
                next = next.or(number.checked_add(1));
                found.push(Arc::new(stored));
            }
        }
        Ok(Some(found).filter(|found| !found.is_empty()))
    }

    /// For this, the API server goes through every Secret of the namespace.
    async fn find_by_label(&self) -> Result<Vec<Arc<Stored>>, Error> {
        let query = Query {
            resource: self.releases.secrets.clone(),
            namespace: self.target.storage_namespace.clone(),
            labels: format!("owner=helm,name={}", self.target.release.name),
            detail: Detail::Metadata,
        };
        let mut found = Vec::from_iter(self.target.client.list(&query).await?.iter().map(Stored::of).map(Arc::new));
        found.sort_by_key(|stored| stored.number);
        Ok(found)
    }

    fn check_owner(&self, stored: &Stored, front: &dyn Front) -> Result<(), Error> {
        let owner = &self.target.owner;
        let rival = stored.owner.as_deref().filter(|uid| *uid != owner.uid).and_then(|uid| front.owner_with(uid));
        let reason = match (&stored.controller, &stored.operator) {
            _ if let Some(rival) = rival => format!("belongs to {rival}"),
            (Some((group, kind)), _) if !owner.id.is(group, kind) => format!("belongs to a {kind} of that name"),
            (None, Some(operator)) if **operator != owner.operator => format!("belongs to the operator of {operator}"),
            _ => return Ok(()),
        };
        Err(Error::NameTaken { name: self.target.release.name.clone(), reason })
    }

    pub fn deployed(&self) -> Option<&Arc<Stored>> {
        self.records.iter().rfind(|stored| stored.status == Status::Deployed)
    }

    pub fn deployed_before(&self, number: u32) -> Option<u32> {
        self.records.iter().rfind(|stored| stored.number < number && stored.was_deployed()).map(|stored| stored.number)
    }

    pub fn was_ever_deployed(&self) -> bool {
        self.records.iter().any(|stored| stored.was_deployed())
    }

    /// Whether the records end too early: we have superseded a revision, and the one that did so is gone.
    pub fn lacks_deployed(&self) -> bool {
        let last_served = self.records.iter().rfind(|it| it.was_deployed() || it.status == Status::Uninstalled);
        last_served.is_some_and(|stored| stored.status == Status::Superseded && stored.owner.is_some())
    }

    pub fn name_of(&self, number: impl std::fmt::Display) -> Name {
        Name::new(&self.target.storage_namespace, &format!("sh.helm.release.v1.{}.v{number}", self.target.release.name))
    }

    pub fn id_of(&self, number: u32) -> ObjectId {
        let NameParts { namespace, name } = self.name_of(number).into_parts();
        ObjectId { group: String::new(), kind: "Secret".into(), namespace, name }
    }

    /// None for a record that Helm wrote last.
    pub fn open(&self, stored: &Arc<Stored>) -> Result<Option<Revision>, Error> {
        let unreadable = |cause| Error::Unreadable { name: self.name_of(stored.number).into_parts().name, cause };
        let state = stored.state.as_ref().map(|state| State::parse(&state.text())).transpose().map_err(unreadable)?;
        Ok(state.map(|state| Revision::new(stored.clone(), state, None)))
    }

    pub async fn read_body(&self, number: u32) -> Result<Body, Error> {
        let id = self.id_of(number);
        let secret = self.target.client.get(&self.releases.secrets, &Name::from(&id), Detail::Full).await;
        let gone = || Error::Unreadable { name: id.name.clone(), cause: "it was deleted just now".into() };
        let mut body = Body::decode(&secret.map_err(Error::of("read", &id))?.ok_or_else(gone)?)?;
        self.releases.share(&mut body.record.chart);
        Ok(body)
    }

    /// The revision's body, which is read when it is first needed.
    pub async fn body<'r>(&self, revision: &'r mut Revision) -> Result<&'r mut Body, Error> {
        let body = match revision.body.take() {
            Some(body) => body,
            None => self.read_body(revision.number()).await?,
        };
        Ok(revision.body.insert(body))
    }

    /// Stores a new revision. Nothing of it may be applied before this has succeeded.
    pub async fn create(
        &mut self,
        number: u32,
        status: Status,
        state: &State,
        data: Json,
    ) -> Result<Arc<Stored>, Error> {
        let (id, owner) = (self.id_of(number), &self.target.owner);
        let has_earlier = self.records.iter().any(|stored| stored.owner.as_deref() == Some(&owner.uid));
        if state.is_record_referenced(owner) && !state.is_install && (!has_earlier || self.target.max_history == 1) {
            self.check_owner_stays().await?;
        }
        let mut secret = json!({"type": "helm.sh/release.v1", "metadata": self.metadata(number, status, Some(state))});
        secret["data"] = data;
        secret["metadata"]["namespace"] = id.namespace.as_str().into();
        secret["metadata"]["name"] = id.name.as_str().into();
        let written = self.target.client.create(&self.releases.secrets, &secret, Detail::Metadata).await;
        self.memo.last_eviction.take_if(|_| written.is_ok());
        self.wrote(written.map_err(Error::of("create", &id)))
    }

    /// Writes whatever has changed about the revision, if anything has.
    pub async fn save(&mut self, revision: &mut Revision) -> Result<(), Error> {
        self.write(revision, true).await
    }

    /// As [`Self::save`]. Without its state, a record gets only its status and our labels.
    pub async fn write(&mut self, revision: &mut Revision, with_state: bool) -> Result<(), Error> {
        let stored = revision.stored.clone();
        let mut metadata = self.metadata(stored.number, revision.status(), with_state.then_some(&revision.state));
        let has_new_data = revision.is_body_changed || revision.status() != stored.status;
        let is_labelled = stored.owner.as_deref() == Some(&self.target.owner.uid);
        let is_referenced = metadata["ownerReferences"].is_array();
        let is_marked = is_labelled && stored.controller.is_some() == is_referenced;
        let state = stored.state.as_ref().map(Deflated::text);
        if !has_new_data && is_marked && metadata["annotations"][STATE_ANNOTATION].as_str() == state.as_deref() {
            return Ok(());
        }
        if is_labelled && is_referenced && !is_marked {
            self.check_owner_stays().await?;
        }
        metadata["resourceVersion"] = (*stored.resource_version).into();
        let mut patch = json!({"metadata": metadata});
        if has_new_data {
            let (status, description) = (revision.status(), revision.description.take());
            let body = self.body(revision).await?;
            body.record.info.insert("status".into(), status.name().into());
            body.record.info.extend(description.map(|description| ("description".into(), description.into())));
            patch["data"] = body.encode()?;
        }
        let id = self.id_of(stored.number);
        let path = self.releases.secrets.path(&Name::from(&id));
        let written = self.target.client.merge(&path, &patch, Detail::Metadata).await;
        revision.stored = self.wrote(written.map_err(Error::of("update", &id)))?;
        revision.is_body_changed = false;
        Ok(())
    }

    /// Comes before an owner reference that would hide an orphaning deletion, of which the watch has yet to tell.
    async fn check_owner_stays(&self) -> Result<(), Error> {
        if self.is_owner_staying().await? {
            Ok(())
        } else {
            Err(Error::Waiting("the resource is being deleted".into()))
        }
    }

    /// Asks the API server.
    pub async fn is_owner_staying(&self) -> Result<bool, Error> {
        let (informers, owner) = (&self.releases.informers, &self.target.owner);
        let resource = informers.discovery.resolve(&owner.api_version, &owner.id.kind).await?;
        let live = informers.client.get(&resource, &Name::from(&owner.id), Detail::Metadata).await?;
        Ok(live.is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null()))
    }

    fn metadata(&self, number: u32, status: Status, state: Option<&State>) -> Json {
        let owner = &self.target.owner;
        let is_referenced = state.map_or(owner.is_referenced, |state| state.is_record_referenced(owner));
        json!({
            "labels": {
                "owner": "helm", "name": self.target.release.name, "version": number.to_string(), "status": status.name(),
                "modifiedAt": now().to_string(),
                OPERATOR_LABEL: owner.operator, OWNER_LABEL: owner.uid, RECORD_LABEL: "true",
            },
            "annotations": {STATE_ANNOTATION: state.map(State::annotation)},
            "ownerReferences": is_referenced.then(|| [owner.reference()]),
        })
    }

    fn wrote(&mut self, written: Result<Json, Error>) -> Result<Arc<Stored>, Error> {
        // The write may have happened unheard, or Helm may have written a record that the watch filters out.
        self.memo.distrusts_cache |= written.is_err();
        let secret = written?;
        let stored = self.memo.cache.as_ref().map_or_else(|| Arc::new(Stored::of(&secret)), |it| it.wrote(&secret));
        self.records.retain(|other| other.number != stored.number);
        self.records.insert(self.records.partition_point(|other| other.number < stored.number), stored.clone());
        Ok(stored)
    }

    /// Brings the revisions before `latest` into line with it, and deletes those beyond the limit.
    pub async fn tidy(&mut self, latest: &Revision, mut predecessor: Option<Revision>) -> Result<(), Error> {
        let is_live = latest.status() == Status::Deployed;
        let serving = self.deployed().filter(|_| !is_live).map(|stored| stored.number);
        let most = self.target.max_history;
        let mut excess = if most == 0 { 0 } else { self.records.len().saturating_sub(most) };
        for stored in self.records.clone().into_iter().filter(|stored| stored.number < latest.number()) {
            if Some(stored.number) == serving && stored.state.is_some() {
                continue;
            }
            if excess > 0 && ![serving, latest.state.fallback()].contains(&Some(stored.number)) {
                excess -= 1;
                self.delete(&stored).await?;
                continue;
            }
            let body = predecessor.take_if(|known| known.number() == stored.number).and_then(|known| known.body);
            let mut earlier = Revision::new(stored, State::default(), body);
            match earlier.status() {
                Status::Deployed if is_live => earlier.set_status(Status::Superseded, None),
                status if status.is_pending() => {
                    earlier.set_status(Status::Failed, Some(format!("Overtaken by revision {}", latest.number())));
                }
                _ => {}
            }
            self.write(&mut earlier, false).await?;
        }
        Ok(())
    }

    /// Frees a place in the quota of Secrets, and says whether one is about to be free. The latest revision, the
    /// deployed one and the one to roll back to never make way.
    pub async fn make_way(&mut self) -> Result<bool, Error> {
        if self.memo.last_eviction.is_some_and(|last| last.elapsed() < UNTIL_NEXT_EVICTION) {
            return Ok(true);
        }
        let latest = self.records.last().map(|stored| self.open(stored)).transpose()?.flatten();
        let [last, deployed] = [self.records.last(), self.deployed()].map(|stored| stored.map(|stored| stored.number));
        let needed = [last, deployed, latest.and_then(|latest| latest.state.fallback())];
        let oldest = self.records.iter().find(|stored| !needed.contains(&Some(stored.number)));
        let Some(oldest) = oldest.cloned() else { return Ok(false) };
        self.delete(&oldest).await?;
        self.memo.last_eviction = Some(Instant::now());
        Ok(true)
    }

    pub async fn delete(&mut self, stored: &Stored) -> Result<(), Error> {
        let id = self.id_of(stored.number);
        let deleted = self.target.client.delete(&self.releases.secrets, &(&id).into(), &stored.uid.to_string()).await;
        self.records.retain(|other| other.number != stored.number);
        self.memo.deleted.extend(deleted.is_ok().then(|| stored.uid.clone()));
        deleted.map_err(Error::of("delete", &id))
    }
}
