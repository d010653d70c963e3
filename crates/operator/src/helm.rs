//! One watched kind: reads each resource, hands it to its release, and reports.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Cache, Detail, Name, Query, Resource, Waker};
use opwright_engine::{Outcome, Queue, Reconciler};
use opwright_manifest::{ObjectId, POD_OVERRIDES_ANNOTATION};
use opwright_release::{Failure, Pass, Report, Step, Target, Values};
use serde_json::{Value as Json, json};
use tracing::Instrument;

use crate::Host;
use crate::annotations::VALUES_FROM;
use crate::front::ResourceFront;
use crate::inputs::{Spec, own_values};
use crate::own_status::OwnStatus;
use crate::status::{Written, readiness};
use crate::subject::{Share, Subject, Subjects, operator_label};
use crate::values_from::{Followed, Reference};
use crate::watches::Watch;

/// For a write to the resource itself, or a read of its references, that failed.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct HelmKind {
    pub host: Arc<Host>,
    pub watch: Watch,
    pub resource: Arc<Resource>,
    pub share: Share,
    pub queue: Arc<Queue>,
    /// Tells this controller from every other in the cluster, shards of the same kind included.
    title: Arc<str>,
    /// By namespace; one with none where all are watched.
    caches: Vec<(String, Cache<Subjects>)>,
}

#[derive(Default)]
pub(crate) struct Memo {
    release: opwright_release::Memo,
    references: Followed,
    written: Option<Written>,
    failed_reports: u32,
    /// The UID of the resource once we have let it go, which the watch may take a moment to show.
    finalized: Option<String>,
}

impl HelmKind {
    pub fn start(host: Arc<Host>, watch: Watch, resource: Arc<Resource>, share: Share) -> Self {
        let queue = Queue::new(host.metrics.controller(&resource.kind, host.serving.workers));
        let subjects = Arc::new(Subjects { share: share.clone(), queue: queue.clone() });
        let watches_all = host.serving.namespaces.is_empty() || !resource.namespaced;
        let namespaces = if watches_all { vec![String::new()] } else { host.serving.namespaces.clone() };
        let start = |namespace: String| {
            let query = Query {
                resource: resource.clone(),
                namespace: namespace.clone(),
                labels: String::new(),
                detail: Detail::Full,
            };
            (namespace, Cache::start(host.client.clone(), query, subjects.clone()))
        };
        let caches = namespaces.into_iter().map(start).collect();
        let within = Some(host.serving.namespaces.join(",")).filter(|_| !watches_all).map(|all| format!(" in {all}"));
        let with = share.mark.as_ref().map(|selector| format!(" with {selector}"));
        let title = [operator_label(&resource), within.unwrap_or_default(), with.unwrap_or_default()].concat().into();
        host.policies.serve(&title);
        Self { host, watch, resource, share, queue, title, caches }
    }

    pub async fn filled(&self) -> Result<(), opwright_cluster::Error> {
        for (_, cache) in &self.caches {
            cache.filled().await?;
        }
        Ok(())
    }

    fn cache(&self, namespace: &str) -> Option<&Cache<Subjects>> {
        self.caches.iter().find(|(covered, _)| covered.is_empty() || covered == namespace).map(|(_, cache)| cache)
    }

    pub fn subject(&self, name: &Name) -> Option<Arc<Subject>> {
        self.cache(&name.namespace)?.get(name).filter(|subject| subject.is_served)
    }

    pub fn wrote(&self, object: &Json) -> Option<Arc<Subject>> {
        self.cache(&Name::of(object).namespace).map(|cache| cache.wrote(object))
    }

    /// Tells the policies which workloads a resource has.
    async fn count_workloads(&self, name: &Name, objects: &[ObjectId]) {
        let workloads = objects.iter().filter(|id| self.watch.pod_paths.kind_has_pods(&id.group, &id.kind));
        self.host.policies.count(&self.title, name, workloads.map(|id| id.namespace.as_str()).collect()).await;
    }

    async fn values(
        &self,
        subject: &Subject,
        spec: &mut Spec,
        target: &Target,
        waker: &Waker,
        memo: &mut Memo,
    ) -> Result<Values, String> {
        let references = Reference::list(subject.annotation(VALUES_FROM).unwrap_or_default())?;
        let (namespace, period) = (&target.release.namespace, target.options.period);
        spec.take_values(memo.references.follow(&self.host, namespace, references, period, waker).await?, &self.watch)
    }

    async fn serve(&self, name: &Name, subject: &Subject, memo: &mut Memo) -> Outcome {
        let (target, notices) =
            subject.target(name, &self.watch, &self.resource, &self.host.namespace, self.host.serving.reconcile_period);
        let waker = self.queue.waker(name);
        let mut spec = Spec::new(subject.read_spec(), subject.annotation(POD_OVERRIDES_ANNOTATION), &self.watch);
        let values = match subject.is_deleting {
            true => None,
            false => Some(self.values(subject, &mut spec, &target, &waker, memo).await),
        };
        // Faulty overrides must not block a deletion.
        let overrides =
            spec.overrides.or_else(|fault| if subject.is_deleting { Ok(Default::default()) } else { Err(fault) });
        let front = ResourceFront { kind: self, name, subject, overrides };
        let mut pass = Pass::new(&self.host.releases, &target, &front, &mut memo.release, &waker);
        let mut report = match &values {
            Some(values) => pass.reconcile(values.as_ref().map_err(String::clone)).await,
            None => self.finalize(&mut pass, name, subject).await,
        };
        if subject.is_deleting && report.is_complete() {
            memo.finalized = Some(subject.uid.clone());
        }
        report.notices.extend(notices);
        self.count_workloads(name, &report.objects).await;
        let own = self.own_status(&mut pass, subject, values.and_then(Result::ok), &mut report).await;
        let reported = self.report(&target, subject, &report, own.as_ref(), &mut pass, &mut memo.written).await;

        let must_retry = reported.is_err() || memo.references.is_unreachable();
        if let Err(error) = reported {
            tracing::error!(%error, "cannot write the resource's status");
        }
        memo.failed_reports = if must_retry { memo.failed_reports + 1 } else { 0 };
        let retry = must_retry.then(|| Instant::now() + RETRY * memo.failed_reports.min(30));
        let again = report.again.into_iter().chain(retry).min();
        if must_retry || report.failure.is_some() { Outcome::Failed(again) } else { Outcome::Succeeded(again) }
    }

    /// What the status template prints, if there is one and it works. Its notices join the report's.
    async fn own_status(
        &self,
        pass: &mut Pass<'_, ResourceFront<'_>>,
        subject: &Subject,
        values: Option<Values>,
        report: &mut Report,
    ) -> Option<OwnStatus> {
        let template = self.watch.status_template.as_ref()?;
        if subject.is_deleting && report.is_complete() {
            return None;
        }
        let values = values.unwrap_or_else(|| own_values(subject.read_spec(), &self.watch));
        let ready = readiness(report, subject.is_deleting);
        let told = json!({
            "ready": ready.status == "True", "message": ready.message, "deleting": subject.is_deleting,
            "failure": report.failure.as_ref().map_or("", |failure| &failure.message),
        });
        let printed = Box::pin(pass.own_status(template, &values, told)).await;
        report.again = report.again.into_iter().chain(pass.status_due()).min();
        let own = printed.and_then(|printed| OwnStatus::read(&printed));
        report.notices.extend(match &own {
            Ok(own) => own.notices.clone(),
            Err(cause) => vec![format!("the status template {template} failed: {cause}")],
        });
        own.ok()
    }

    async fn finalize(&self, pass: &mut Pass<'_, ResourceFront<'_>>, name: &Name, subject: &Subject) -> Report {
        let values = self.watch.rules.predecessor.as_ref().map(|_| own_values(subject.read_spec(), &self.watch));
        let mut report = pass.uninstall(values.as_ref()).await;
        if report.is_complete()
            && let Err(error) = self.let_go(name, &subject.uid).await
        {
            report.failure =
                Some(Failure { step: Step::Uninstall, message: format!("cannot remove the finalizer: {error}") });
            report.again = Some(Instant::now() + RETRY);
        }
        report
    }
}

impl Reconciler for HelmKind {
    type Memo = Memo;

    async fn reconcile(&self, name: &Name, memo: &mut Memo) -> Outcome {
        let Resource { group, version, kind, .. } = &*self.resource;
        let metrics = &self.host.metrics;
        let Some(subject) = self.subject(name).filter(|subject| !subject.is_deleting || self.holds(subject)) else {
            metrics.resource_gone(group, version, kind, &name.namespace, &name.name);
            self.count_workloads(name, &[]).await;
            return Outcome::Gone;
        };
        if memo.finalized.as_ref() == Some(&subject.uid) {
            return Outcome::Succeeded(None);
        }
        metrics.resource_seen(group, version, kind, &name.namespace, &name.name, subject.created);
        let span = tracing::error_span!("pass", kind, namespace = name.namespace, name = name.name);
        self.serve(name, &subject, memo).instrument(span).await
    }
}
