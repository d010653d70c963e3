//! One release Secret: as the watch summarises it, and as a pass reads and writes it.

use std::sync::Arc;

use opwright_cluster::{Detail, Name, Summarizer};
use opwright_manifest::{ObjectId, split_api_version, text};
use serde_json::{Value as Json, json};

use crate::owner::{OPERATOR_LABEL, OWNER_LABEL, controller_of};
use crate::plan::Plan;
use crate::record::Body;
use crate::releases::Wakers;
use crate::state::State;
use crate::{Error, Front, Pass};

const STATE_ANNOTATION: &str = "opwright.dev/release";
/// Tells records from the Secrets that charts make.
pub(crate) const RECORD_LABEL: &str = "opwright.dev/record";
const LONGEST_DESCRIPTION: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    Unknown,
}

impl Status {
    const NAMES: [(Self, &str); 8] = [
        (Self::Deployed, "deployed"),
        (Self::Superseded, "superseded"),
        (Self::Failed, "failed"),
        (Self::PendingInstall, "pending-install"),
        (Self::PendingUpgrade, "pending-upgrade"),
        (Self::PendingRollback, "pending-rollback"),
        (Self::Uninstalling, "uninstalling"),
        (Self::Uninstalled, "uninstalled"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(status, _)| *status == self).map_or("unknown", |(_, name)| name)
    }

    fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|(_, known)| *known == name).map_or(Self::Unknown, |(status, _)| *status)
    }

    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }
}

/// The metadata of a release Secret.
#[derive(Debug, PartialEq)]
pub(crate) struct Stored {
    pub release: Box<str>,
    pub number: u32,
    pub status: Status,
    pub uid: Box<str>,
    resource_version: Box<str>,
    /// The UID in our label.
    pub owner: Option<Box<str>>,
    pub operator: Option<Box<str>>,
    /// The group and kind of its controlling owner.
    pub controller: Option<(Box<str>, Box<str>)>,
    /// Absent where Helm wrote the Secret last.
    pub state: Option<Box<str>>,
}

impl Stored {
    pub fn of(secret: &Json) -> Self {
        let metadata = &secret["metadata"];
        let labels = &metadata["labels"];
        let kind_of =
            |owner: &Json| (split_api_version(text(&owner["apiVersion"])).0.into(), text(&owner["kind"]).into());
        Self {
            release: text(&labels["name"]).into(),
            number: text(&labels["version"]).parse().unwrap_or(0),
            status: Status::named(text(&labels["status"])),
            uid: text(&metadata["uid"]).into(),
            resource_version: text(&metadata["resourceVersion"]).into(),
            owner: labels[OWNER_LABEL].as_str().map(Into::into),
            operator: labels[OPERATOR_LABEL].as_str().map(Into::into),
            controller: controller_of(secret).map(kind_of),
            state: metadata["annotations"][STATE_ANNOTATION].as_str().map(Into::into),
        }
    }
}

pub(crate) struct Records(pub Arc<Wakers>);

impl Summarizer for Records {
    type Summary = Stored;

    fn summarize(&self, secret: &Json) -> Stored {
        Stored::of(secret)
    }

    fn changed(&self, _: &Name, stored: &Stored) {
        self.0.wake(stored.owner.as_deref().unwrap_or_default());
    }
}

/// A revision being worked on. Changes reach the cluster with [`Pass::save`].
pub(crate) struct Revision {
    pub stored: Arc<Stored>,
    pub state: State,
    /// Read only when needed.
    pub body: Option<Body>,
    pub is_body_changed: bool,
    pub plan: Option<Arc<Plan>>,
    /// It was made for another namespace, so nothing of it may be applied.
    pub is_restored: bool,
    status: Status,
    description: Option<String>,
}

impl Revision {
    pub fn new(stored: Arc<Stored>, state: State, body: Option<Body>) -> Self {
        let (is_body_changed, plan, is_restored, description) = Default::default();
        Self { status: stored.status, stored, state, body, is_body_changed, plan, is_restored, description }
    }

    pub fn number(&self) -> u32 {
        self.stored.number
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// Takes effect only where the status changes, so that retries do not rewrite the record.
    pub fn set_status(&mut self, status: Status, description: Option<String>) {
        if self.status != status {
            self.status = status;
            self.description = description.map(|text| text.chars().take(LONGEST_DESCRIPTION).collect());
        }
    }
}

impl<F: Front> Pass<'_, F> {
    pub(crate) fn record_name(&self, number: impl std::fmt::Display) -> Name {
        Name::new(
            self.target.storage_namespace(),
            &format!("sh.helm.release.v1.{}.v{number}", self.target.release.name),
        )
    }

    pub(crate) fn record_id(&self, number: u32) -> ObjectId {
        let Name { namespace, name } = self.record_name(number);
        ObjectId { group: String::new(), kind: "Secret".into(), namespace, name }
    }

    pub(crate) fn open(&self, stored: &Arc<Stored>) -> Result<Option<Revision>, Error> {
        let unreadable = |cause| Error::Unreadable { name: self.record_name(stored.number).name, cause };
        let state = stored.state.as_deref().map(State::parse).transpose().map_err(unreadable)?;
        Ok(state.map(|state| Revision::new(stored.clone(), state, None)))
    }

    pub(crate) async fn read_body(&mut self, number: u32) -> Result<Body, Error> {
        let id = self.record_id(number);
        let secret = self.client().get(&self.releases.secrets, &Name::from(&id), Detail::Full).await;
        let gone = || Error::Unreadable { name: id.name.clone(), cause: "it was deleted just now".into() };
        Body::decode(&secret.map_err(Error::of("read", &id))?.ok_or_else(gone)?)
    }

    pub(crate) async fn body<'r>(&mut self, revision: &'r mut Revision) -> Result<&'r mut Body, Error> {
        let body = match revision.body.take() {
            Some(body) => body,
            None => self.read_body(revision.number()).await?,
        };
        Ok(revision.body.insert(body))
    }

    /// Stores a new revision. Nothing of it may be applied before this has succeeded.
    pub(crate) async fn create_record(
        &mut self,
        number: u32,
        status: Status,
        state: &State,
        data: Json,
    ) -> Result<Arc<Stored>, Error> {
        let id = self.record_id(number);
        let mut secret =
            json!({"type": "helm.sh/release.v1", "metadata": self.record_metadata(number, status, Some(state))});
        secret["data"] = data;
        secret["metadata"]["namespace"] = id.namespace.as_str().into();
        secret["metadata"]["name"] = id.name.as_str().into();
        let written = self.client().create(&self.releases.secrets, &secret, Detail::Metadata).await;
        self.wrote_record(written.map_err(Error::of("create", &id)))
    }

    /// Writes whatever has changed about the revision, if anything has.
    pub(crate) async fn save(&mut self, revision: &mut Revision) -> Result<(), Error> {
        self.write_record(revision, true).await
    }

    /// Gives an earlier revision its final status and our labels, and drops its state.
    pub(crate) async fn retire(&mut self, revision: &mut Revision) -> Result<(), Error> {
        self.write_record(revision, false).await
    }

    pub(crate) async fn write_record(&mut self, revision: &mut Revision, with_state: bool) -> Result<(), Error> {
        let stored = revision.stored.clone();
        let mut metadata = self.record_metadata(stored.number, revision.status, with_state.then_some(&revision.state));
        let has_new_data = revision.is_body_changed || revision.status != stored.status;
        let is_labelled = stored.owner.as_deref() == Some(&self.target.owner.uid);
        let is_referenced = metadata["ownerReferences"].is_array();
        let is_marked = is_labelled && stored.controller.is_some() == is_referenced;
        if !has_new_data && is_marked && metadata["annotations"][STATE_ANNOTATION].as_str() == stored.state.as_deref() {
            return Ok(());
        }
        if is_labelled && is_referenced && !is_marked {
            self.check_not_deleting().await?;
        }
        metadata["resourceVersion"] = (*stored.resource_version).into();
        let mut patch = json!({"metadata": metadata});
        if has_new_data {
            let (status, description) = (revision.status, revision.description.take());
            let body = self.body(revision).await?;
            body.record.info.insert("status".into(), status.name().into());
            body.record.info.extend(description.map(|description| ("description".into(), description.into())));
            patch["data"] = body.encode()?;
        }
        let id = self.record_id(stored.number);
        let written =
            self.client().merge(&self.releases.secrets.path(&Name::from(&id)), &patch, Detail::Metadata).await;
        revision.stored = self.wrote_record(written.map_err(Error::of("update", &id)))?;
        revision.is_body_changed = false;
        Ok(())
    }

    fn record_metadata(&self, number: u32, status: Status, state: Option<&State>) -> Json {
        let owner = &self.target.owner;
        let is_referenced = state.map_or(owner.is_referenced, |state| self.is_record_referenced(state));
        json!({
            "labels": {
                "owner": "helm", "name": self.target.release.name, "version": number.to_string(), "status": status.name(),
                "modifiedAt": jiff::Timestamp::now().as_second().to_string(),
                OPERATOR_LABEL: owner.operator, OWNER_LABEL: owner.uid, RECORD_LABEL: "true",
            },
            "annotations": {STATE_ANNOTATION: state.and_then(|state| serde_json::to_string(state).ok())},
            "ownerReferences": is_referenced.then(|| [owner.reference()]),
        })
    }

    fn wrote_record(&mut self, written: Result<Json, Error>) -> Result<Arc<Stored>, Error> {
        // The write may have happened unheard, or Helm may have written a record that the watch filters out.
        self.memo.distrusts_history |= written.is_err();
        let secret = written?;
        let stored =
            self.memo.records.as_ref().map_or_else(|| Arc::new(Stored::of(&secret)), |cache| cache.wrote(&secret));
        self.history.retain(|other| other.number != stored.number);
        self.history.insert(self.history.partition_point(|other| other.number < stored.number), stored.clone());
        Ok(stored)
    }
}
