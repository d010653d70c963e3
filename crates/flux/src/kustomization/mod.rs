//! The Kustomization controller: gathers what a build needs, has it applied, and reports.

mod build;
mod building;
mod cascade;
mod compare;
mod decrypt;
mod generate;
mod health;
mod inputs;
pub(crate) mod inventory;
mod order;
mod placeholders;
mod plan;
mod preview;
mod removal;
mod report;
mod rivals;
mod spec;
mod stages;
mod start;
mod sync;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_apply::{Applier, Identity, Marks, Mode, Owner, Registration};
use opwright_cluster::{Client, Name, Resource, lock};
use opwright_engine::{Failure, Progress, Reconcile};
use opwright_manifest::{Fingerprint, text};
use tokio::sync::Semaphore;

use self::building::LastBuild;
pub use self::compare::Comparison;
pub use self::preview::{Planned, Written};
use self::report::{Attempt, Report};
use self::rivals::Rivals;
use self::spec::{Spec, Times};
pub use self::start::{GROUP, KIND, start};
use self::sync::{Sync, Target};
use crate::Settings;
use crate::account::Account;
use crate::common::namespace_or;
use crate::dependencies::Dependents;
use crate::health_checks::check_expressions;
use crate::interval::after_interval;
use crate::sources::{Artifact, Following, SourceKind, SourceRef, SourceState, Sources};
use crate::status::READY;
use crate::subject::{Content, Context, FINALIZER, Kind, Subject};
use crate::suspension;

/// For what is awaited and may not be watched, such as another shard's Kustomization.
const POLL: Duration = Duration::from_secs(30);

const ARTIFACT_FAILED: &str = "ArtifactFailed";
const BUILD_FAILED: &str = "BuildFailed";
const APPLY_FAILED: &str = "ReconciliationFailed";
const PRUNE_FAILED: &str = "PruneFailed";
const HEALTH_FAILED: &str = "HealthCheckFailed";

pub struct Controller {
    kind: Arc<Kind>,
    sources: Arc<Sources>,
    settings: Arc<Settings>,
    dependents: Dependents,
    builds: Arc<Semaphore>,
    rivals: Arc<Rivals>,
    /// Those that were left to a rival, and need a pass when it has gone.
    yielded: Arc<Mutex<HashSet<Name>>>,
}

#[derive(Default)]
pub struct Memo {
    source: Option<Following>,
    inputs: inputs::Followed,
    build: Option<LastBuild>,
    target: Target,
    objects: opwright_apply::Memo,
    /// When the last poll was, and the interval after it; none for an interval of zero.
    last_poll: Option<(Instant, Option<Instant>)>,
    has_witness: bool,
    suspension: Option<Registration>,
    deleting_since: Option<Instant>,
    /// Of the object as its dependents last saw it.
    shown: Fingerprint,
}

/// Why a pass ends before the Kustomization is ready. Most have a reason and a message.
#[derive(Clone, Debug)]
pub enum Halt {
    /// For what only a change can mend.
    Stall(&'static str, String),
    /// No attempt can begin yet.
    Hold(&'static str, String),
    /// A change, or a time that was asked for, brings the next attempt.
    Fail(&'static str, String),
    /// The driver brings the next attempt.
    Retry(&'static str, String),
    /// It is under way, and waits for the cluster.
    Progress(String),
    /// The source has yet to be looked at, as after a restart. It will wake us.
    Pending,
    /// Flux's own controller has turned up.
    Yield,
}

impl Halt {
    fn map(self, change: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Stall(reason, message) => Self::Stall(reason, change(message)),
            Self::Hold(reason, message) => Self::Hold(reason, change(message)),
            Self::Fail(reason, message) => Self::Fail(reason, change(message)),
            Self::Retry(reason, message) => Self::Retry(reason, change(message)),
            Self::Progress(message) => Self::Progress(change(message)),
            Self::Pending | Self::Yield => self,
        }
    }
}

/// One pass over one Kustomization.
pub struct Visit<'a> {
    context: &'a mut Context,
    name: &'a Name,
    subject: &'a Subject,
    spec: Arc<Spec>,
    times: Times,
    report: Report,
    attempt: Attempt,
    began: Instant,
    /// The interval has passed or somebody has asked, so what is not watched is looked at too.
    is_poll: bool,
}

impl Visit<'_> {
    async fn save(&mut self) -> Result<(), opwright_cluster::Error> {
        self.report.status.publish(self.context, &mut self.report.news).await
    }
}

impl Reconcile for Controller {
    type Content = Content;
    type Memo = Memo;

    async fn apply(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        self.visit(context, memo).await
    }

    async fn cleanup(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        self.visit(context, memo).await
    }

    async fn forget(&self, name: &Name, _: Memo) {
        self.dependents.forget(name);
    }
}

impl Controller {
    async fn visit(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        let (name, subject) = (&context.name.clone(), &*context.subject.clone());
        let read = subject.spec::<Spec>().and_then(|spec| Ok((spec.times()?, spec)));
        let ((times, spec), fault) = read.map_or_else(|fault| (Default::default(), Some(fault)), |read| (read, None));
        let report = Report { status: subject.status(), news: Vec::new() };
        let is_requested =
            subject.requested_at().is_some_and(|token| report.status.get("lastHandledReconcileAt") != token);
        let is_poll =
            is_requested || memo.next_poll(times, &report).is_none_or(|at| at.is_some_and(|at| at <= Instant::now()));
        let (spec, attempt) = (Arc::new(spec), Attempt { is_requested, ..Attempt::default() });
        let mut visit = Visit { context, name, subject, spec, times, report, attempt, began: Instant::now(), is_poll };
        let outcome = match (self.rivals.check(), fault) {
            (Err(halt), _) => Err(halt),
            // Without the spec, nobody knows what a deletion may delete, or with whose rights.
            (_, Some(fault)) if !(subject.is_deleting && subject.is_suspended) => {
                Err(Halt::Stall("InvalidSpec", fault))
            }
            _ if subject.is_deleting => Box::pin(self.finalize(&mut visit, memo)).await,
            _ => Box::pin(self.serve(&mut visit, memo)).await,
        };
        if matches!(outcome, Err(Halt::Yield)) {
            *memo = Memo::default();
            lock(&self.yielded).insert(name.clone());
            return Ok(Progress::Waiting);
        }
        let was_served = !matches!(outcome, Err(Halt::Pending)) && !subject.is_deleting;
        if was_served {
            subject.requested_at().inspect(|token| visit.report.status.set("lastHandledReconcileAt", token));
            if is_poll {
                memo.last_poll = Some((visit.began, after_interval(times.interval)));
            }
        }
        let result = conclude(&mut visit, outcome);
        visit
            .context
            .requeue_at(memo.next_poll(times, &visit.report).flatten().filter(|_| was_served && !subject.is_suspended));
        let saved = visit.save().await.map_err(Failure::of_status);
        let shown = Fingerprint::of(&visit.context.latest().map(|latest| latest.resource_version.clone()));
        if std::mem::replace(&mut memo.shown, shown) != shown {
            self.dependents.wake(name);
        }
        saved.and(result)
    }

    async fn serve(&self, visit: &mut Visit<'_>, memo: &mut Memo) -> Result<(), Halt> {
        let (name, spec) = (visit.name, visit.spec.clone());
        let held = visit.context.add_finalizer(FINALIZER).await;
        held.map_err(|error| Halt::Retry("FinalizerError", format!("cannot add the finalizer: {error}")))?;
        if visit.subject.is_suspended {
            *memo = Memo::default();
            memo.suspension = Some(suspension::count_workloads(&self.kind, name, visit.subject).await);
            return Ok(());
        }
        memo.suspension = None;
        check(&spec)?;

        if spec.deletes_objects() && (!memo.has_witness || visit.attempt.is_requested) {
            let unmade = |error| Halt::Retry(APPLY_FAILED, format!("cannot make the witness of a deletion: {error}"));
            Box::pin(self.keep_witness(visit)).await.map_err(unmade)?;
            memo.has_witness = true;
        }
        let source = source_of(&self.settings, name, &spec)?;
        let Some(artifact) = self.artifact(visit, memo, &source).await? else { return Ok(()) };
        visit.attempt.revision.clone_from(&artifact.revision);
        visit.attempt.origin_revision = self.sources.origin_revision(&source);
        if visit.is_poll || !visit.report.is_settled_at(visit.subject.generation, &artifact.revision) {
            let lags = |other: &Name, dependency: &Content| {
                let has_our_source = dependency
                    .spec()
                    .is_ok_and(|its| source_of(&self.settings, other, &its).is_ok_and(|its| its == source));
                let is_behind = text(dependency.status().get("lastAppliedRevision")) != artifact.revision;
                (has_our_source && is_behind).then_some("revision is not up to date")
            };
            let awaited = self.dependents.await_all(name, &spec.depends_on, lags).await;
            awaited.map_err(|message| Halt::Hold("DependencyNotReady", message))?;
        }
        visit.report.status.set("lastAttemptedRevision", &artifact.revision);
        let build = self.build(visit, memo, &artifact).await?;
        visit.attempt.digest = Some(build.digest.clone());
        let client = self.client(visit);
        let applier = self.applier(visit, &client, &mut memo.objects);
        Sync { controller: self, visit, applier, target: &mut memo.target, build: &build, objects: None }.run().await
    }

    /// None if the artifact is lost and the Kustomization was ready, which it then stays.
    async fn artifact(
        &self,
        visit: &mut Visit<'_>,
        memo: &mut Memo,
        source: &SourceRef,
    ) -> Result<Option<Arc<Artifact>>, Halt> {
        if memo.source.as_ref().is_none_or(|following| following.source != *source) {
            memo.source = Some(self.sources.follow(source, self.kind.waker(visit.name)));
        }
        match self.sources.state(source) {
            SourceState::Ready(artifact) => {
                let access = self.sources.check_access(source, &visit.name.namespace).await;
                access.map(|()| Some(artifact)).map_err(|cause| Halt::Retry("AccessDenied", cause))
            }
            SourceState::NotReady { is_lost: true, .. } if visit.subject.is_ready() => {
                visit.report.notices(&format!("{source} has no artifact, so no object is changed or repaired"));
                Ok(None)
            }
            SourceState::NotReady { message, .. } => {
                Err(Halt::Hold(ARTIFACT_FAILED, format!("{source} is not ready: {message}")))
            }
            SourceState::Absent => Err(Halt::Hold(ARTIFACT_FAILED, format!("{source} not found"))),
            SourceState::Pending => Err(Halt::Pending),
        }
    }

    fn client(&self, visit: &Visit<'_>) -> Client {
        let account = Account::of(&self.settings, visit.name, &visit.spec.service_account_name);
        account.client(&self.kind.host.client).as_manager(Marks::Kustomization.manager())
    }

    fn applier<'a>(&'a self, visit: &Visit<'_>, client: &'a Client, memo: &'a mut opwright_apply::Memo) -> Applier<'a> {
        let name = visit.name;
        let identity = identity_of(visit.subject, name, &self.kind.resource);
        let settings = opwright_apply::Settings { mode: Mode::Apply, period: Duration::MAX, repairs_at_once: true };
        Applier::new((&self.kind.host.informers, client), identity, settings, memo, &self.kind.waker(name))
    }
}

/// Finds what no attempt can get past.
fn check(spec: &Spec) -> Result<(), Halt> {
    if let Some(field) = spec.unsupported() {
        return Err(Halt::Stall("Unsupported", format!("{field} is not supported, so nothing is done")));
    }
    let expressions = check_expressions(&spec.depends_on, &spec.health_check_exprs);
    expressions.map_err(|cause| Halt::Stall("InvalidCELExpression", cause))?;
    spec.ignore.check("spec.ignore").map_err(|cause| Halt::Stall("InvalidSpec", cause))
}

fn source_of(settings: &Settings, own: &Name, spec: &Spec) -> Result<SourceRef, Halt> {
    let named = &spec.source_ref;
    let kind = SourceKind::of_reference(&named.kind, settings);
    let Some(kind) = kind.filter(|kind| !matches!(kind, SourceKind::HelmRepository | SourceKind::HelmChart)) else {
        return Err(Halt::Stall("Unsupported", format!("spec.sourceRef.kind: {} is not supported", named.kind)));
    };
    let source = SourceRef { kind, name: Name::new(namespace_or(&named.namespace, own), &named.name) };
    settings.check_reference(&source, own).map_err(|cause| Halt::Stall("AccessDenied", cause))?;
    Ok(source)
}

fn identity_of(subject: &Subject, name: &Name, resource: &Resource) -> Identity {
    let owner = Owner { uid: name.to_string(), is_referenced: false, ..subject.owner(name, resource) };
    Identity { marks: Marks::Kustomization, ..Identity::new(owner, name.clone()) }
}

impl Memo {
    /// None before the first poll. While the Kustomization fails, its retry interval counts as well.
    fn next_poll(&self, times: Times, report: &Report) -> Option<Option<Instant>> {
        let (last, regular) = self.last_poll?;
        let has_failed = report.status.conditions.get(READY).is_some_and(|ready| ready.status == "False");
        let retry = times.retry_interval.max(Duration::from_secs(1));
        let retry = last.checked_add(retry).filter(|_| has_failed && !times.retry_interval.is_zero());
        Some(regular.into_iter().chain(retry).min())
    }
}

/// Puts how the pass ended into the status.
fn conclude(visit: &mut Visit<'_>, outcome: Result<(), Halt>) -> Result<Progress, Failure> {
    let Visit { report, attempt, began, context, .. } = visit;
    let Err(halt) = outcome else { return Ok(Progress::Done) };
    match &halt {
        Halt::Stall(reason, message) => report.stall(reason, message),
        Halt::Hold(reason, message) => {
            report.hold(reason, message);
            context.requeue_at(Some(Instant::now() + POLL));
        }
        Halt::Fail(reason, message) | Halt::Retry(reason, message) => {
            report.fail(reason, message, attempt, began.elapsed())
        }
        Halt::Progress(message) => report.progress(message),
        Halt::Pending if report.status.conditions.get(READY).is_none() => report.progress("Waiting for the source"),
        Halt::Pending | Halt::Yield => {}
    }
    match halt {
        Halt::Stall(..) | Halt::Fail(..) => Err(Failure::Persistent),
        Halt::Retry(..) => Err(Failure::Transient),
        _ => Ok(Progress::Waiting),
    }
}
