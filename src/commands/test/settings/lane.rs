//! A namespace in which one resource after another is installed, edited and removed without a trace.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use opwright_apply::{OWNER_LABEL, holds_data, is_kept};
use opwright_cluster::{Detail, Name, Query, Resource};
use opwright_explore::{RELEASE_NAME, RELEASE_NAMESPACE};
use opwright_manifest::{ObjectId, text};
use opwright_operator::SKIP_DELETE_HOOKS;
use serde_json::{Value as Json, json};

use super::edits::Spec;
use crate::commands::test::bench::Bench;
use crate::commands::test::objects::{Child, Children};
use crate::commands::test::settle::{Goal, Verdict};
use crate::commands::test::subject::Subject;
use crate::local::install::Installed;

pub struct Lane<'a> {
    bench: &'a Bench<'a>,
    subject: &'a Subject<'a>,
    resource: Arc<Resource>,
    /// Where the release is.
    namespace: String,
    name: String,
    /// The samples of other kinds that the resource may need.
    companions: Vec<Installed>,
    /// The claims that are not the resource's.
    other_claims: BTreeSet<ObjectId>,
    installed: RefCell<Option<Installed>>,
    /// Every child that the resource has had, and whether it may outlive the resource.
    made: RefCell<BTreeMap<ObjectId, bool>>,
    /// The children have been read since the last write.
    is_surveyed: Cell<bool>,
}

/// What came of an install or an edit.
pub enum Step {
    Done(Children),
    /// The CRD does not allow it.
    Forbidden(String),
    Failed(String),
    Stuck(String),
    TimedOut(String),
}

impl<'a> Lane<'a> {
    /// There is only one where resources cannot be kept apart by their namespaces.
    pub async fn open_all(
        bench: &'a Bench<'a>,
        subject: &'a Subject<'a>,
        watch: usize,
        most: usize,
    ) -> Result<Vec<Self>> {
        let (project, sample) = (subject.project, subject.sample);
        let resource = bench.discovery.resolve(sample.api_version(), sample.kind()).await?;
        let looks_up = |kind: &str| subject.trial().is_some_and(|trial| trial.lookups.iter().any(|(_, it)| it == kind));
        let needs_others = subject.watch.is_some_and(|watch| !watch.needs.is_empty())
            || project.selections.iter().any(|it| it.kind != sample.kind() && looks_up(&it.kind));
        let (home, is_confined, own) = {
            let account = bench.account.borrow();
            (bench.home(), !account.watched.is_empty(), account.namespace.clone())
        };
        let is_alone = is_confined || needs_others || !resource.namespaced || !subject.tracks_generations();
        let mut lanes = Vec::new();
        for number in 0..if is_alone { most.min(1) } else { most } {
            let namespace = match resource.namespaced {
                true if is_alone => sample.namespace_or(&home).to_owned(),
                true => format!("lane-{watch}-{number}"),
                false => own.clone(),
            };
            let mut installer = bench.installer(&namespace);
            installer.create_namespace(&namespace).await?;
            let beside = project.supporting.iter().filter(|it| it.namespace_or(&home) == sample.namespace_or(&home));
            for mut document in beside.filter(|_| !is_alone).cloned() {
                document.object["metadata"]["namespace"].take();
                installer.install(&document).await?;
            }
            let mut companions = Vec::new();
            let others: Vec<_> =
                project.samples.iter().filter(|it| needs_others && it.kind() != sample.kind()).collect();
            for other in &others {
                companions.push(installer.install(other).await?);
            }
            if !others.is_empty() {
                bench.rest(others.len()).await?;
            }
            let name = if is_alone { RELEASE_NAME.to_owned() } else { format!("{RELEASE_NAME}{number}") };
            let (other_claims, installed, made, is_surveyed) = Default::default();
            let resource = resource.clone();
            let mut lane = Self {
                bench,
                subject,
                resource,
                namespace,
                name,
                companions,
                other_claims,
                installed,
                made,
                is_surveyed,
            };
            lane.other_claims = lane.claims().await?;
            lanes.push(lane);
        }
        Ok(lanes)
    }

    pub async fn close(&self) -> Result<()> {
        let wait = self.bench.wait();
        for Installed { resource, name, .. } in self.companions.iter().rev() {
            while self.bench.delete(&resource.id(name)).await? && wait.goes_on().await {}
        }
        Ok(())
    }

    /// A text as it would be for the resource that findings show.
    pub fn as_shown(&self, text: &str) -> String {
        let text = text.replace(&format!("{}/", self.namespace), "").replace(&self.name, RELEASE_NAME);
        if self.namespace.starts_with("lane-") { text.replace(&self.namespace, RELEASE_NAMESPACE) } else { text }
    }

    pub async fn install(&self, spec: &Spec) -> Result<Step> {
        let mut object = self.subject.shown(&self.name, spec);
        for section in ["labels", "annotations"] {
            object["metadata"][section] = self.subject.sample.object["metadata"][section].clone();
        }
        object["metadata"]["namespace"] = self.resource.namespaced.then_some(self.namespace.as_str()).into();
        let stored = self.bench.client.create(&self.resource, &object, Detail::Metadata).await;
        if let Ok(stored) = &stored {
            self.installed.replace(Some(Installed::of(self.resource.clone(), stored)));
        }
        self.outcome(stored).await
    }

    pub async fn edit(&self, spec: &Spec) -> Result<Step> {
        let patch = json!([{"op": "add", "path": "/spec", "value": spec}]);
        self.outcome(self.bench.client.patch(&self.resource.path(&self.own_name()), &patch).await).await
    }

    fn own_name(&self) -> Name {
        Name::new(if self.resource.namespaced { &self.namespace } else { "" }, &self.name)
    }

    async fn outcome(&self, written: Result<Json, opwright_cluster::Error>) -> Result<Step> {
        self.is_surveyed.set(false);
        let installed = match written {
            Err(error) if error.code() == Some(422) => return Ok(Step::Forbidden(self.as_shown(&error.to_string()))),
            written => Installed::of(self.resource.clone(), &written?),
        };
        Ok(match self.bench.settle(self.subject, &installed, Goal::Deployed).await? {
            Verdict::Reached(resource) => Step::Done(self.children(&resource).await?),
            Verdict::Failed(message) => Step::Failed(self.as_shown(&message)),
            Verdict::Stuck(message) => Step::Stuck(self.as_shown(&message)),
            Verdict::TimedOut(message) => Step::TimedOut(self.as_shown(&message)),
        })
    }

    /// Under the names that a render gives them.
    async fn children(&self, resource: &Json) -> Result<Children> {
        let earlier = self.made.borrow().clone();
        let children = self.bench.children(resource, earlier.keys()).await?;
        let may_stay = |id: &ObjectId, it: &Child| {
            it.is_hook || !it.is_listed || is_kept(&it.json) || holds_data(id) || id.is_crd()
        };
        self.made.borrow_mut().extend(children.iter().map(|(id, child)| (id.clone(), may_stay(id, child))));
        self.is_surveyed.set(true);
        let renamed = children.into_iter().map(|(mut id, mut child)| {
            id.name = self.as_shown(&id.name);
            if id.namespace == self.namespace {
                id.namespace.clear();
            }
            child.json = serde_json::from_str(&self.as_shown(&child.json.to_string()))?;
            Ok((id, child))
        });
        renamed.collect()
    }

    /// Deletes the resource, and all that it would leave: hooks, claims, and what it asks to keep.
    pub async fn clear(&self) -> Result<()> {
        let Some(installed) = self.installed.take() else { return Ok(()) };
        let (bench, path) = (self.bench, self.resource.path(&installed.name));
        // Deletion has had its test with the samples, and a made-up value must not block it.
        let no_hooks = json!({"metadata": {"annotations": {SKIP_DELETE_HOOKS: "true"}}});
        let resource = bench.client.merge(&path, &no_hooks, Detail::Full).await?;
        if !self.is_surveyed.take() {
            self.children(&resource).await?;
        }
        bench.client.delete(&self.resource, &installed.name, &installed.uid).await?;
        if !matches!(bench.settle(self.subject, &installed, Goal::Deleted).await?, Verdict::Reached(_)) {
            let released =
                bench.client.merge(&path, &json!({"metadata": {"finalizers": null}}), Detail::Metadata).await;
            released.map(drop).or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })?;
        }
        let spared = self.made.take().into_iter().filter(|(_, may_stay)| *may_stay);
        let (wait, mut left) = (bench.wait(), BTreeSet::from_iter(spared.map(|(id, _)| id)));
        left.extend(self.claims().await?);
        loop {
            let mut staying = BTreeSet::new();
            for id in left.into_iter().filter(|id| !self.other_claims.contains(id)) {
                let live = bench.find(&id, Detail::Metadata).await?;
                // What is shared or borrowed does not bear the label.
                let is_its = |live: &Json| {
                    id.is("", "PersistentVolumeClaim") || live["metadata"]["labels"][OWNER_LABEL] == *installed.uid
                };
                if live.as_ref().is_some_and(is_its) && bench.delete(&id).await? {
                    staying.insert(id);
                }
            }
            left = staying;
            let Some(first) = left.first() else { return Ok(()) };
            if !wait.goes_on().await {
                bail!("{first} does not go when it is deleted, so the tests cannot go on");
            }
        }
    }

    async fn claims(&self) -> Result<BTreeSet<ObjectId>> {
        let resource = Arc::new(Resource::built_in("v1", "PersistentVolumeClaim", true));
        let query =
            Query { resource, namespace: self.namespace.clone(), labels: String::new(), detail: Detail::Metadata };
        let claims = self.bench.client.list(&query).await?;
        Ok(claims
            .iter()
            .map(|claim| query.resource.id(&Name::new(&self.namespace, text(&claim["metadata"]["name"]))))
            .collect())
    }
}
