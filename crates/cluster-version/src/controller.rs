//! Watches the ClusterVersion and the ClusterOperators, runs the passes, and writes what they found.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Cache, Detail, Name, Query, Resource, Waker};
use opwright_engine::{Conditions, Event, Host, Outcome, Queue, Reconciler, RunError, Severity, patiently};
use opwright_manifest::{Fingerprint, ObjectId};
use opwright_release::{Change, ObjectSet};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::error::Error;
use crate::gates::Component;
use crate::pass::{self, Pass};
use crate::payload::{Archive, Metadata};
use crate::plan::has_pods;
use crate::record::Record;
use crate::status::{ACCEPTED, FAILING, Status};
use crate::store::Store;
use crate::subject::{HOME, Subject, Waking};
use crate::{GROUP, KIND, NAME, OPERATOR_KIND, Settings, VERSION_NAME};

/// A request that fails no more often than this in a row is not worth a mention in the status.
const QUIET_FAILURES: u32 = 2;

pub struct Platform {
    pub host: Arc<Host>,
    pub settings: Settings,
    /// The operator's own release and its version, as read at the start.
    pub own: Option<Result<(Arc<Archive>, String), String>>,
    pub objects: ObjectSet,
    pub waker: Waker,
    resource: Arc<Resource>,
    subjects: Cache<Waking<Subject>>,
    pub component_resource: Arc<Resource>,
    pub components: Cache<Waking<Component>>,
}

#[derive(Default)]
pub struct Memo {
    pass: pass::Memo,
    objects: opwright_release::Memo,
    store: Option<Store>,
    failures: u32,
    /// Of the last status that we wrote, and what the object showed afterwards: another CRD may drop part of it.
    written: Fingerprint,
}

impl Platform {
    pub async fn start(host: Arc<Host>, settings: Settings, queue: &Arc<Queue>) -> Result<Self, RunError> {
        let waker = queue.waker(&Name::new("", VERSION_NAME));
        let (resource, subjects) = watch(&host, KIND, Waking { of: Subject::of, waker: waker.clone() }).await?;
        let (component_resource, components) =
            watch(&host, OPERATOR_KIND, Waking { of: Component::of, waker: waker.clone() }).await?;
        let own = settings.payload_dir.as_deref().map(|folder| {
            let archive = Archive::of_folder(folder)?;
            Metadata::of(&archive).map(|metadata| (Arc::new(archive), metadata.version))
        });
        match &own {
            Some(Ok((_, version))) => tracing::info!(version, "the operator's own release"),
            Some(Err(cause)) => tracing::error!("the operator's own release is refused: {cause}"),
            None => {}
        }
        if subjects.get(&Name::new("", VERSION_NAME)).is_none() {
            tracing::info!("nothing is done until there is a {KIND} named {VERSION_NAME}");
        }
        host.policies.serve(&NAME.into());
        let objects = ObjectSet::new(NAME, host.serving.reconcile_period);
        Ok(Self { host, settings, own, objects, waker, resource, subjects, component_resource, components })
    }

    pub fn own_archive(&self) -> Option<&Arc<Archive>> {
        self.own.as_ref()?.as_ref().ok().map(|(archive, _)| archive)
    }

    fn path(&self) -> String {
        self.resource.path(&Name::new("", VERSION_NAME))
    }

    pub async fn leave_address(&self, subject: &Subject, namespace: &str) -> Result<(), Error> {
        if subject.home.is_none() {
            let patch = json!({"metadata": {"uid": subject.uid, "annotations": {HOME: namespace}}});
            let written = self.host.client.merge(&self.path(), &patch, Detail::Full).await;
            self.subjects.wrote(&written.map_err(Error::of("annotate the ClusterVersion"))?);
        }
        Ok(())
    }

    /// Logs the news, and records it as an Event.
    pub async fn tell(&self, subject: &Subject, severity: Severity, reason: &str, message: String) {
        match severity {
            Severity::Normal => tracing::info!(reason, "{message}"),
            Severity::Warning => tracing::error!(reason, "{message}"),
        }
        let id =
            ObjectId { group: GROUP.into(), kind: KIND.into(), namespace: String::new(), name: VERSION_NAME.into() };
        Event { severity, reason, message }
            .publish(&self.host.client, &id, &self.resource.api_version(), &subject.uid)
            .await;
    }

    /// Fills in the status, and says when to look again.
    async fn serve(&self, subject: &Subject, memo: &mut Memo, status: &mut Status) -> Result<Option<Instant>, Error> {
        let spec = subject.spec.as_ref().map_err(|cause| Error::Input(cause.clone()))?;
        let home = subject.home.as_deref().unwrap_or(&self.host.namespace);
        memo.store.take_if(|store| store.namespace != home && subject.home.is_some());
        let store = memo.store.get_or_insert_with(|| Store::open(&self.host.client, home, self.waker.clone()));
        let record = store.load().await?.unwrap_or_else(|| inherited(subject));
        let mut pass = Pass {
            platform: self,
            subject,
            spec,
            memo: &mut memo.pass,
            store,
            objects: self.objects.pass(&self.host.releases, &mut memo.objects, &self.waker),
            record,
            failures: Vec::new(),
            notices: Vec::new(),
            news: Vec::new(),
            again: None,
        };
        let findings = pass.run().await;
        let is_waiting = pass.record.progress.iter().any(|chain| !chain.awaited.is_empty());
        let mut report = pass.objects.conclude(findings.is_ok(), is_waiting);
        if findings.is_err() {
            // What the record has lost of them is found out again.
            pass.memo.buried.clear();
        }
        let findings = findings?;
        for change in report.changes {
            if let Change::Repaired(id) = change {
                self.tell(subject, Severity::Normal, "Repaired", format!("{id} had drifted, and was repaired")).await;
            }
        }
        let workloads = pass.record.shipped.iter().map(|member| member.id()).filter(|id| has_pods(id));
        self.host
            .policies
            .count(&NAME.into(), &Name::new("", VERSION_NAME), workloads.map(|id| &*id.namespace).collect())
            .await;
        pass.notices.append(&mut report.notices);
        status.report(&pass, &findings);
        Ok(pass.again.into_iter().chain(report.again).min())
    }

    async fn write_status(&self, subject: &Subject, status: &Status, last: &mut Fingerprint) -> Result<(), Error> {
        let wanted = status.to_json();
        let written = |shown: &Json| Fingerprint::of(&(&subject.uid, &wanted, shown));
        if wanted == subject.status || *last == written(&subject.status) {
            return Ok(());
        }
        // A merge patch would drop the nulls that the history must have.
        let patch = json!([{"op": "test", "path": "/metadata/uid", "value": subject.uid}, {"op": "add", "path": "/status", "value": wanted}]);
        let answer = self.host.client.patch(&format!("{}/status", self.path()), &patch).await;
        *last = written(&self.subjects.wrote(&answer.map_err(Error::of("write the status"))?).status);
        let before = Conditions::of(&json!({"status": subject.status}));
        for (kind, bad) in [(ACCEPTED, "False"), (FAILING, "True")] {
            let now = status.conditions.get(kind).filter(|now| now.status == bad);
            if let Some(now) =
                now.filter(|now| before.get(kind).is_none_or(|was| (&*was.status, &was.reason) != (bad, &now.reason)))
            {
                self.tell(subject, Severity::Warning, &now.reason, now.message.clone()).await;
            }
        }
        Ok(())
    }
}

/// Without a record, the history and capabilities are those that the status shows: another operator's, or a lost record's.
fn inherited(subject: &Subject) -> Record {
    let history = Deserialize::deserialize(&subject.status["history"]).unwrap_or_default();
    let capabilities =
        Deserialize::deserialize(&subject.status["capabilities"]["enabledCapabilities"]).unwrap_or_default();
    Record { history, capabilities, ..Record::default() }
}

async fn watch<T: PartialEq + Send + Sync + 'static>(
    host: &Host,
    kind: &str,
    summarizer: Waking<T>,
) -> Result<(Arc<Resource>, Cache<Waking<T>>), RunError> {
    let Some(resource) = host.discovery.catalog().preferred(GROUP, kind).cloned() else {
        return Err(RunError::FrontEnd(format!(
            "the cluster serves no kind {kind} in {GROUP}; \
             `opwright manifests --builtin {NAME} --crds-only` prints the CustomResourceDefinitions (CRDs) to install"
        )));
    };
    let query =
        Query { resource: resource.clone(), namespace: String::new(), labels: String::new(), detail: Detail::Full };
    let cache = Cache::start(host.client.clone(), query, Arc::new(summarizer));
    patiently(|| cache.filled()).await.map_err(|cause| RunError::Watch { kind: kind.to_owned(), cause })?;
    tracing::info!(kind, apiVersion = resource.api_version(), "watching");
    Ok((resource, cache))
}

impl Reconciler for Platform {
    type Memo = Memo;

    /// Without its ClusterVersion the platform stays as it is, and a new one carries on from the inventory.
    async fn reconcile(&self, name: &Name, memo: &mut Memo) -> Outcome {
        let Some(subject) = self.subjects.get(name) else { return Outcome::Gone };
        let mut status = Status::of(&subject);
        let served = self.serve(&subject, memo, &mut status).await;
        if let Err(error) = &served {
            status.mark(FAILING, true, "ReconcileError", &error.to_string());
        }
        let is_hiccup =
            matches!(served, Err(Error::Cluster { .. } | Error::Object(_))) && memo.failures < QUIET_FAILURES;
        let reported = if is_hiccup { Ok(()) } else { self.write_status(&subject, &status, &mut memo.written).await };
        match served.and_then(|again| reported.map(|()| again)) {
            Ok(again) => {
                memo.failures = 0;
                let is_failing = status.conditions.get(FAILING).is_some_and(|failing| failing.status == "True");
                if is_failing { Outcome::Failed(again) } else { Outcome::Succeeded(again) }
            }
            Err(error) => {
                tracing::error!("{error}");
                memo.failures = memo.failures.saturating_add(1);
                Outcome::Failed(Some(Instant::now() + Duration::from_millis(250 << memo.failures.min(7))))
            }
        }
    }
}
