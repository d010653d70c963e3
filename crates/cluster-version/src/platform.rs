//! Reconciles the ClusterVersion: gathers what a pass needs, runs it, and reports what it found.

use std::sync::Arc;
use std::time::Instant;

use opwright_apply::Mode;
use opwright_cluster::{Cache, Detail, Name, Query, Resource, Waker};
use opwright_engine::{
    Context, Event, Failure, Host, MetadataEdit, Progress, Reconcile, RunError, ServeOptions, Served, Severity, Shard,
    StatusPatch, Workers, patiently,
};
use opwright_manifest::PodPaths;
use serde::Deserialize;

use crate::error::Error;
use crate::gates::Component;
use crate::objects::Objects;
use crate::pass::{self, Pass};
use crate::payload::{Archive, Metadata};
use crate::record::Record;
use crate::status::{ACCEPTED, FAILING, Status};
use crate::store::Store;
use crate::subject::{Content, HOME, Subject, Waking};
use crate::{GROUP, KIND, NAME, OPERATOR_KIND, Settings, VERSION_NAME};

/// A request that fails no more often than this in a row is not worth a mention in the status.
const QUIET_FAILURES: u32 = 2;

pub struct Platform {
    pub host: Arc<Host>,
    pub settings: Settings,
    /// The operator's own release and its version, as read at the start.
    pub own: Option<Result<(Arc<Archive>, String), String>>,
    pub waker: Waker,
    pub served: Arc<Served<Content>>,
    pub component_resource: Arc<Resource>,
    pub components: Cache<Waking<Component>>,
}

#[derive(Default)]
pub struct Memo {
    pass: pass::Memo,
    objects: opwright_apply::Memo,
    store: Option<Store>,
}

impl Platform {
    pub async fn start(host: Arc<Host>, settings: Settings) -> Result<Self, RunError> {
        let resource = host.resource_of_builtin(NAME, GROUP, KIND)?;
        let options =
            ServeOptions::new(&host, resource, Shard::Singleton { name: VERSION_NAME, title: NAME }, Content::of);
        let served = Served::start(&host, ServeOptions { workers: Workers::Total(1), ..options }).await?;
        let waker = served.waker(&name());
        let component_resource = host.resource_of_builtin(NAME, GROUP, OPERATOR_KIND)?;
        let components = watch_components(&host, component_resource.clone(), waker.clone()).await?;
        let own = settings.payload_dir.as_deref().map(|folder| {
            let archive = Archive::of_folder(folder)?;
            Metadata::of(&archive).map(|metadata| (Arc::new(archive), metadata.version))
        });
        match &own {
            Some(Ok((_, version))) => tracing::info!(version, "the operator's own release"),
            Some(Err(cause)) => tracing::error!("the operator's own release is refused: {cause}"),
            None => {}
        }
        if served.subject(&name()).is_none() {
            tracing::info!("nothing is done until there is a {KIND} named {VERSION_NAME}");
        }
        Ok(Self { host, settings, own, waker, served, component_resource, components })
    }

    pub fn own_archive(&self) -> Option<&Arc<Archive>> {
        self.own.as_ref()?.as_ref().ok().map(|(archive, _)| archive)
    }

    /// Names the inventory's namespace on the ClusterVersion, unless it names one.
    pub async fn annotate_namespace(&self, subject: &Subject, namespace: &str) -> Result<(), Error> {
        let edit = |latest: &Subject| MetadataEdit {
            annotations: Vec::from_iter(latest.home.is_none().then(|| (HOME, Some(namespace.to_owned())))),
            ..MetadataEdit::default()
        };
        self.served.edit_metadata(&name(), &subject.uid, edit).await.map_err(Error::of("annotate the ClusterVersion"))
    }

    pub async fn record(&self, subject: &Subject, event: Event<'_>) {
        self.served.record(&name(), &subject.uid, event).await;
    }

    /// Fills in the status, and says when to look again.
    async fn serve(&self, subject: &Subject, memo: &mut Memo, status: &mut Status) -> Result<Option<Instant>, Error> {
        let spec = subject.spec.as_ref().map_err(|cause| Error::Input(cause.clone()))?;
        let home = subject.home.as_deref().unwrap_or(&self.host.namespace);
        memo.store.take_if(|store| store.namespace != home && subject.home.is_some());
        let store = memo.store.get_or_insert_with(|| Store::open(&self.host.client, home, self.waker.clone()));
        let record = store.load().await?.unwrap_or_else(|| inherited(subject));
        let (informers, period) = (&self.host.informers, self.host.serving.reconcile_period);
        let mut pass = Pass {
            platform: self,
            subject,
            spec,
            memo: &mut memo.pass,
            store,
            objects: Objects::new(
                informers,
                (Mode::Apply, period),
                subject.may_recreate,
                &mut memo.objects,
                &self.waker,
            ),
            record,
            failures: Vec::new(),
            notices: Vec::new(),
            news: Vec::new(),
            again: None,
        };
        let findings = pass.run().await;
        let is_waiting = pass.record.progress.iter().any(|chain| !chain.awaited.is_empty());
        let mut ending = pass.objects.applier.finish(findings.is_ok(), is_waiting);
        if findings.is_err() {
            // What the record has lost of them is found out again.
            pass.memo.tombstoned.clear();
        }
        let findings = findings?;
        for id in pass.objects.repaired() {
            let message = format!("{id} had drifted, and was repaired");
            self.record(subject, Event { severity: Severity::Normal, reason: "Repaired", message }).await;
        }
        let shipped: Vec<_> = pass.record.shipped.iter().map(|member| member.id()).collect();
        self.served.count_workloads(&name(), shipped, &PodPaths::default()).await;
        pass.notices.append(&mut ending.notices);
        status.report(&pass, &findings);
        Ok(pass.again.into_iter().chain(ending.again).min())
    }
}

fn name() -> Name {
    Name::new("", VERSION_NAME)
}

/// Without a record, the history and capabilities are those that the status shows: another operator's, or a lost record's.
fn inherited(subject: &Subject) -> Record {
    let history = Deserialize::deserialize(&subject.status["history"]).unwrap_or_default();
    let capabilities =
        Deserialize::deserialize(&subject.status["capabilities"]["enabledCapabilities"]).unwrap_or_default();
    Record { history, capabilities, ..Record::default() }
}

async fn watch_components(
    host: &Host,
    resource: Arc<Resource>,
    waker: Waker,
) -> Result<Cache<Waking<Component>>, RunError> {
    let query = Query { resource, namespace: String::new(), labels: String::new(), detail: Detail::Full };
    let cache = Cache::start(host.client.clone(), query, Arc::new(Waking { of: Component::of, waker }));
    patiently(|| cache.filled()).await.map_err(|cause| RunError::Watch { kind: OPERATOR_KIND.to_owned(), cause })?;
    Ok(cache)
}

/// There is no finalizer: without its ClusterVersion the platform stays as it is, and a new one carries on from the
/// inventory.
impl Reconcile for Platform {
    type Content = Content;
    type Memo = Memo;

    async fn apply(&self, context: &mut Context<Content>, memo: &mut Memo) -> Result<Progress, Failure> {
        let mut status = Status::of(&context.subject);
        let served = self.serve(&context.subject, memo, &mut status).await;
        if let Err(error) = &served {
            if matches!(error, Error::Cluster { .. } | Error::Object(_)) && context.failures() < QUIET_FAILURES {
                return Err(Failure::Error(error.to_string()));
            }
            status.mark(FAILING, true, "ReconcileError", &error.to_string());
        }
        let wanted = status.to_json();
        // A merge patch would drop the nulls that the history must have.
        let edit = |stored: &Subject, _| (stored.status != wanted).then(|| StatusPatch::Replace(wanted.clone()));
        let written = context.write_status(&wanted, edit).await;
        let trouble = |kind, bad| status.conditions.get(kind).filter(|condition| condition.status == bad);
        if written.is_ok() {
            context.warn_if_new(ACCEPTED, trouble(ACCEPTED, "False")).await;
            context.warn_if_new(FAILING, trouble(FAILING, "True")).await;
        }
        let again = served.map_err(|error| Failure::Error(error.to_string()))?;
        written.map_err(Failure::of_status)?;
        context.requeue_at(again);
        match (trouble(FAILING, "True"), trouble("Progressing", "True")) {
            (Some(_), _) => Err(Failure::Persistent),
            (None, Some(_)) => Ok(Progress::Waiting),
            (None, None) => Ok(Progress::Done),
        }
    }
}
