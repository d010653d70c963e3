//! What applying a resource would change in the cluster. Every write is a dry run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use opwright_apply::{Diff, Informers, RUNS};
use opwright_cluster::{Client, Detail, Discovery, Name, Query, Resource, Scope};
use opwright_engine::annotations::{PAUSED, VALUES_FROM};
use opwright_engine::operator_label;
use opwright_engine::policy::PolicySnapshot;
use opwright_engine::preview::{as_stored, notices_of_dropped_fields};
use opwright_engine::values_from::{Reference, Referenced};
use opwright_manifest::{Fingerprint, ObjectId, POD_OVERRIDES_ANNOTATION, Policy, Shape, text};
use opwright_release::preview::diff;
use opwright_release::{ChartSource, Front, Releases};
use opwright_watches::Watch;
use serde_json::Value as Json;

use super::{PreviewError, watch_for};
use crate::inputs::{Overrides, Spec, needs_of};
use crate::rollout::{Directive, ROLLOUT};
use crate::schema::Schema;
use crate::subject::{Defaults, subject_of, target_of};
use crate::unread::Vocabulary;

/// Compares resources with the cluster, under the given policies.
pub struct Comparer {
    pub client: Client,
    pub discovery: Arc<Discovery>,
    pub policies: PolicySnapshot,
}

impl Comparer {
    /// Reads the cluster's kinds, and its policies beside those of the files.
    pub async fn start(client: Client, from_files: Vec<Arc<Policy>>) -> Result<Self, PreviewError> {
        let discovery = Arc::new(Discovery::start(client.clone()).await?);
        let policies = PolicySnapshot::read(&client, from_files).await?;
        Ok(Self { client, discovery, policies })
    }

    /// `written` must name a namespace. For a cluster-scoped resource that is the operator's own.
    pub async fn compare(&self, watch: &Watch, written: &Json) -> Result<Diff, PreviewError> {
        let resource = self.discovery.resolve(text(&written["apiVersion"]), &watch.kind).await?;
        let stored = as_stored(&self.client, &resource, written.clone()).await?;
        let mut comparison = self.compare_live(watch, &stored, &Name::of(written).namespace).await?;
        comparison.notices.extend(notices_of_dropped_fields(&written["spec"], &stored["spec"]));
        Ok(comparison)
    }

    /// The resources that the watches would serve, each with its watch. An empty namespace stands for all.
    pub async fn live_resources<'w>(
        &self,
        watches: &'w [Watch],
        namespace: &str,
    ) -> Result<Vec<(&'w Watch, Json)>, PreviewError> {
        let (mut found, mut uids) = (Vec::new(), BTreeSet::new());
        for watch in watches {
            let Some(resource) = self.served_form(watch) else { continue };
            let namespace = if resource.namespaced { namespace.to_owned() } else { String::new() };
            let query = Query { resource, namespace, labels: String::new(), detail: Detail::Full };
            let listed = self.client.list_each(&query, usize::MAX, |mut object| {
                let is_its = watch_for(watches, &object).is_ok_and(|chosen| std::ptr::eq(chosen, watch));
                let metadata = &object["metadata"];
                if is_its && metadata["deletionTimestamp"].is_null() && uids.insert(text(&metadata["uid"]).to_owned()) {
                    // Its manifest would take most of the memory.
                    object["status"].take();
                    found.push((watch, object));
                }
            });
            listed.await?;
        }
        Ok(found)
    }

    /// A project may watch a version that only its own CRD will bring.
    fn served_form(&self, watch: &Watch) -> Option<Arc<Resource>> {
        let catalog = self.discovery.catalog();
        let watched = catalog.find(&format!("{}/{}", watch.group, watch.version), &watch.kind);
        watched.or(catalog.preferred(&watch.group, &watch.kind)).cloned()
    }

    /// For a resource as the API server shows it. The release of a cluster-scoped one is in `operator_namespace`.
    pub async fn compare_live(
        &self,
        watch: &Watch,
        stored: &Json,
        operator_namespace: &str,
    ) -> Result<Diff, PreviewError> {
        let subject = subject_of(stored);
        let unserved = || PreviewError::Input(format!("the cluster serves no kind {} in {}", watch.kind, watch.group));
        let served = self.served_form(watch).ok_or_else(unserved)?;
        let defaults =
            Defaults { client: &self.client, namespace: operator_namespace, period: Duration::ZERO, max_history: 0 };
        let (target, mut notices) = target_of(&subject, &Name::of(stored), watch, &served, defaults);
        let home = target.release.namespace.clone();
        let is_held = Directive::of(&subject) == Some(Directive::Hold);
        notices.extend(is_held.then(|| format!("it takes no new chart while the annotation {ROLLOUT} holds it")));
        notices.extend(target.options.is_paused.then(|| format!("nothing changes until the annotation {PAUSED} goes")));

        let references =
            Reference::list(subject.annotation(VALUES_FROM).unwrap_or_default()).map_err(PreviewError::Input)?;
        let referenced = Referenced::read(&self.client, &home, &references).await;
        let referenced = referenced.map_err(|error| PreviewError::Input(error.to_string()))?;
        let schema = match referenced.is_empty() && !Spec::needs_schema(&stored["spec"], watch) {
            true => Schema::default(),
            false => Schema::read(&self.client, &served).await.map_err(PreviewError::Input)?,
        };
        let mut spec = Spec::new(stored["spec"].clone(), subject.annotation(POD_OVERRIDES_ANNOTATION), &schema, watch);
        let own = spec.own();
        let values = spec.take_values(&referenced, &schema, watch).map_err(PreviewError::Input)?;
        notices.extend(spec.notices.into_iter().chain(Vocabulary::of(watch).notices(own, &values.map).await));
        let front = PreviewFront {
            comparer: self,
            watch,
            overrides: spec.overrides.map_err(PreviewError::Input)?,
            needs: needs_of(&target.owner.id, &home, &values, watch).map_err(PreviewError::Input)?,
            runs: subject.annotation(RUNS),
        };

        let operators = vec![operator_label(&served.group, &served.kind)];
        let informers = Informers::new(self.client.clone(), self.discovery.clone(), Scope::Namespace, &operators);
        let (releases, source) =
            (Releases::new(Arc::new(informers), &operators), ChartSource::new(watch.chart.clone()));
        let mut comparison = diff((&releases, &target, &front), &source, &values, &watch.pod_paths).await?;
        comparison.notices.extend(notices);
        Ok(comparison)
    }
}

/// A comparison only asks: it neither rolls out nor holds the resource.
struct PreviewFront<'a> {
    comparer: &'a Comparer,
    watch: &'a Watch,
    overrides: Overrides,
    needs: Vec<ObjectId>,
    runs: Option<&'a str>,
}

impl Front for PreviewFront<'_> {
    fn shape<'a>(&'a self, namespaces: &'a BTreeSet<String>) -> BoxFuture<'a, Result<Shape, String>> {
        Box::pin(
            async move { Ok(self.overrides.shape(self.watch, self.comparer.policies.governing(namespaces).await?)) },
        )
    }

    fn overrides(&self) -> Fingerprint {
        self.overrides.fingerprint()
    }

    fn runs(&self) -> Option<&str> {
        self.runs
    }

    fn needs(&self) -> Result<Vec<ObjectId>, String> {
        Ok(self.needs.clone())
    }
}
