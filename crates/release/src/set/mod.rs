//! Objects that no chart renders and no Helm record lists. Their front end orders them and stores their entries; each
//! goes through the apply and removal paths as a revision of one object.

mod rehearse;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_chart::Chart;
use opwright_cluster::{Catalog, Name, Waker};
use opwright_manifest::{Fingerprint, Health, ObjectId, Shape};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::child::Claim;
use crate::jobs::End;
use crate::observe::detail_for;
use crate::owner::{RELEASE_NAME, RELEASE_NAMESPACE};
use crate::plan::{Plan, Planned, runs_to_completion};
use crate::remove::Data;
use crate::revision::{Revision, Stored};
use crate::state::{Entry, Stage, State};
use crate::{Error, Front, Memo, Options, Owner, Pass, Releases, Removal, Report, Target, Write};

/// The field managers with which people start a workload that a set then takes over.
const BY_KUBECTL: [&str; 3] = ["kubectl", "kubectl-client-side-apply", "kubectl-create"];
const RETRY: Duration = Duration::from_secs(5);

/// A set adopts objects that bear nobody's marks, and nothing refers to it, so its objects outlive any resource.
pub struct ObjectSet {
    target: Target,
    /// For a Job or Pod, which is run again when its spec changes.
    target_of_runs: Target,
}

/// An object as it should be. It names a namespace if and only if it has one.
pub struct Wanted {
    pub object: Json,
    pub is_create_only: bool,
    /// Of its spec before it was shaped: a change of policy alone runs no Job again.
    pub own_spec: Fingerprint,
}

/// What must be stored of one object, before it is first applied and whenever a pass has changed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member(Entry);

pub struct Sighting {
    pub health: Health,
    pub is_running_job: bool,
    /// Its spec is no longer the one that it was created with.
    pub has_changed: bool,
}

pub struct SetPass<'a> {
    set: &'a ObjectSet,
    pass: Pass<'a, NoOwner>,
}

impl Member {
    pub fn id(&self) -> &ObjectId {
        &self.0.id
    }

    pub fn rename(&mut self, id: ObjectId) {
        self.0.id = id;
    }

    pub fn is_applied(&self) -> bool {
        self.0.fields.is_some()
    }

    pub fn apply_again(&mut self) {
        self.0.fields = None;
    }

    pub fn is_create_only(&self) -> bool {
        self.0.write == Write::Once
    }

    pub fn notice(&self) -> Option<&str> {
        self.0.notice.as_deref()
    }

    /// Whether both stand for the same object with the same content.
    pub fn says_as(&self, other: &Self) -> bool {
        (&self.0.id, self.0.body) == (&other.0.id, other.0.body)
    }

    /// Nothing is drawn for a set, so its Secrets can be made again.
    fn to_remove(&self, is_named: bool) -> (Entry, Data) {
        let entry = Entry { inherited: is_named, is_plain: true, ..self.0.clone() };
        (entry, if is_named { Data::Delete } else { Data::Keep })
    }

    /// `wanted`, with what is known of the object so far.
    pub fn aimed_at(&self, wanted: &Self) -> Self {
        Self(Entry { id: wanted.0.id.clone(), ..self.0.aimed_at(wanted.0.clone()) })
    }
}

impl ObjectSet {
    /// `name` is the value of both labels of ownership. What cannot be watched is looked at once a `period`.
    pub fn new(name: &str, period: Duration) -> Self {
        let no_chart = [("Chart.yaml", &b"{apiVersion: v2, name: none, version: 0.0.0}"[..])];
        let chart = Arc::new(Chart::from_files(name, no_chart.into_iter()).expect("the empty chart is valid"));
        let owner = Owner {
            id: ObjectId::of(&Json::Null),
            api_version: String::new(),
            uid: name.to_owned(),
            operator: name.to_owned(),
            is_referenced: false,
        };
        let target = |may_recreate| Target {
            release: Name::new("", ""),
            owner: owner.clone(),
            chart: chart.clone(),
            rules: Arc::default(),
            options: Options {
                repairs_at_once: true,
                period: if period.is_zero() { Duration::MAX } else { period },
                may_recreate,
                skips_delete_hooks: true,
                ..Options::default()
            },
            supervision: None,
        };
        Self { target: target(false), target_of_runs: target(true) }
    }

    pub fn member(&self, wanted: Wanted) -> Result<Member, Error> {
        self.plan(wanted).map(|planned| Member(planned.entry))
    }

    /// For an object that was applied before its entry was lost. If it is a Job and has gone, it is not run again.
    pub fn member_applied_before(&self, wanted: Wanted) -> Result<Member, Error> {
        self.plan(wanted).map(|planned| Member(Entry { fixed_spec: planned.fixed_spec, ..planned.entry }))
    }

    pub fn pass<'a>(&'a self, releases: &'a Releases, memo: &'a mut Memo, waker: &Waker) -> SetPass<'a> {
        let mut pass = Pass::new(releases, &self.target, &NoOwner, memo, waker);
        pass.forget_old_fights();
        SetPass { set: self, pass }
    }

    fn plan(&self, Wanted { object, is_create_only, own_spec }: Wanted) -> Result<Planned, Error> {
        let mut planned = Planned::new(object, &self.target.release, 0, &Catalog::default())?;
        let metadata = &mut planned.json["metadata"];
        if planned.entry.id.namespace.is_empty() {
            metadata.as_object_mut().and_then(|fields| fields.remove("namespace"));
        }
        // They would make the object a Helm release's, and so no longer the set's.
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Json::as_object_mut) {
            annotations.retain(|key, _| key != RELEASE_NAME && key != RELEASE_NAMESPACE);
        }
        self.target.owner.label(&mut planned.json, &planned.entry.id);
        planned.fixed_spec = planned.fixed_spec.and(Some(own_spec));
        planned.entry.write = if is_create_only { Write::Once } else { Write::Fields };
        planned.entry.body = Fingerprint::of(&(&planned.json, is_create_only));
        Ok(planned)
    }

    fn target_for(&self, id: &ObjectId) -> &Target {
        if runs_to_completion(id) { &self.target_of_runs } else { &self.target }
    }
}

impl SetPass<'_> {
    /// Creates, changes or repairs the object if that is due. `wanted` is asked only then.
    pub async fn converge(
        &mut self,
        member: &mut Member,
        wanted: impl FnOnce() -> Result<Wanted, String>,
    ) -> Result<(), Error> {
        match self.converge_if_due(&mut member.0, wanted).await {
            Err(Error::Failed(message)) => Err(Error::Failed(explained(member.id(), message))),
            Err(wait @ Error::Waiting(_)) => Err(wait),
            Err(error) => {
                self.pass.again_in(RETRY);
                Err(Error::Failed(self.pass.describe(&error)))
            }
            Ok(()) => Ok(()),
        }
    }

    async fn converge_if_due(
        &mut self,
        entry: &mut Entry,
        wanted: impl FnOnce() -> Result<Wanted, String>,
    ) -> Result<(), Error> {
        let live = self.pass.observe(&entry.id).await?;
        self.pass.note_end(entry, true).await?;
        // A platform cannot go on past a Job that has failed, and deleting it is the one way to ask for another run.
        if live.is_none() && !entry.expires && matches!(entry.end, Some(End::Failed(_))) {
            entry.end = None;
        }
        if entry.write == Write::Once && live.is_none() && self.is_there_already(entry).await? {
            return Ok(());
        }
        let mut revision = revision_of(entry);
        if entry.fields.is_some() && !self.pass.has_drifted(&revision, entry, live.as_deref()).await {
            self.pass.memo.troubles.remove(&entry.id);
            return Ok(());
        }
        let planned = self.set.plan(wanted().map_err(Error::Input)?)?;
        if live.is_none() && entry.id.group == "apps" {
            self.take_from_kubectl(&entry.id).await?;
        }
        self.pass.secrets.add_object(&planned.json);
        self.pass.secrets.forget_parts_of(&entry.id.to_string());
        self.pass.target = self.set.target_for(&entry.id);
        let plan = Plan { objects: vec![planned], hooks: Vec::new(), is_current: true, notices: Vec::new() };
        revision.plan = Some(Arc::new(plan));
        self.pass.converge_entry(&mut revision, 0).await?;
        *entry = Entry { inherited: false, ..revision.state.inventory.swap_remove(0) };
        Ok(())
    }

    /// A create-only object that somebody else has made gets not even our label, so no watch shows it.
    async fn is_there_already(&mut self, entry: &mut Entry) -> Result<bool, Error> {
        let was_there = entry.fields.is_some_and(|fields| fields.is_unknown());
        let is_there = (was_there && !self.pass.is_poll_due) || self.pass.read(&entry.id).await?.is_some();
        if is_there || was_there {
            entry.fields = is_there.then(Fingerprint::default);
        }
        Ok(is_there)
    }

    /// Otherwise no later version could take a probe or a variable out of a workload that was first applied by hand.
    async fn take_from_kubectl(&mut self, id: &ObjectId) -> Result<(), Error> {
        let is_unmarked = self.pass.read(id).await?.is_some_and(|live| self.pass.claim(&live) == Claim::Unmarked);
        if let Some(resource) = self.pass.resource_of(id).filter(|_| is_unmarked) {
            let (name, managers) = (id.into(), BY_KUBECTL.map(str::to_owned));
            let folded = self.pass.client().fold_managers(&resource, &name, &managers, detail_for(id)).await;
            folded.map_err(Error::of("take over", id))?;
        }
        Ok(())
    }

    /// The object as last seen. A Job that has ended and gone still counts.
    pub async fn see(&mut self, member: &Member) -> Result<Option<Sighting>, Error> {
        Ok(match self.pass.observe(member.id()).await? {
            Some(live) => Some(Sighting {
                health: live.health.clone(),
                is_running_job: live.is_running_job,
                has_changed: live.has_changed,
            }),
            None if member.0.end.is_some() => {
                Some(Sighting { health: member.0.health_when_absent(), is_running_job: false, has_changed: false })
            }
            None => None,
        })
    }

    /// Whether the object exists and bears the set's marks.
    pub async fn is_ours(&mut self, member: &Member) -> Result<bool, Error> {
        Ok(self.pass.find(member.id()).await?.is_some_and(|live| self.pass.is_ours(&member.0, &live)))
    }

    pub async fn is_deleting(&mut self, member: &Member) -> Result<bool, Error> {
        // Keeps the watch that tells of its end.
        self.pass.observe(member.id()).await?;
        Ok(self.pass.read(member.id()).await?.is_some_and(|live| live.is_deleting))
    }

    /// Deletes the object if it bears the set's marks and holds no data. One that a person has named goes with its data,
    /// and also if it bears nobody's marks.
    pub async fn remove(&mut self, member: &Member, is_named: bool) -> Result<Removal, Error> {
        self.pass.memo.troubles.remove(member.id());
        let (entry, data) = member.to_remove(is_named);
        self.pass.remove(&entry, data).await
    }

    /// Whether what is not watched should be looked at in this pass.
    pub fn is_poll_due(&self) -> bool {
        self.pass.is_poll_due
    }

    /// A pass that `is_whole` has seen every object that matters, so the watches that it did not use may end.
    pub fn conclude(&mut self, is_whole: bool, is_waiting: bool) -> Report {
        self.pass.notice_fights();
        self.pass.report.waiting = is_waiting.then(String::new);
        self.pass.conclude(if is_whole { Ok(()) } else { Err(Error::Waiting(String::new())) })
    }
}

/// As one that Helm wrote, its object may lack every mark.
fn revision_of(entry: &Entry) -> Revision {
    let inventory = vec![Entry { inherited: true, ..entry.clone() }];
    Revision::new(Arc::new(Stored::of(&Json::Null)), State { stage: Stage::Apply, inventory, ..State::default() }, None)
}

/// Helm's annotations are no way into a set.
fn explained(id: &ObjectId, message: String) -> String {
    match message == Error::NotOurs(Box::new(id.clone())).to_string() {
        true => format!("{id} belongs to a Helm release or another controller, so it is not taken over"),
        false => message,
    }
}

/// A set's objects come shaped, and no resource is held for them.
struct NoOwner;

impl Front for NoOwner {
    async fn shape(&self, _: &BTreeSet<String>) -> Result<Shape, String> {
        Ok(Shape::default())
    }

    fn overrides(&self) -> Fingerprint {
        Fingerprint::default()
    }

    fn rollout_slot(&self) -> Instant {
        Instant::now()
    }

    async fn announce(&self, _: BTreeSet<(String, String)>) -> Result<(), opwright_cluster::Error> {
        Ok(())
    }

    fn announced_kinds(&self) -> BTreeSet<(String, String)> {
        BTreeSet::new()
    }

    async fn published_manifest(&self) -> Result<String, opwright_cluster::Error> {
        Ok(String::new())
    }
}
