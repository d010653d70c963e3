//! The HelmRelease controller: gathers a release's inputs, and reports on it.

mod act;
mod chart;
pub(crate) mod digest;
mod front;
mod ledger;
mod namespace;
mod next;
mod offline;
mod options;
mod post_render;
mod preserve;
mod preview;
mod removal;
mod spec;
mod summary;
pub(crate) mod values;
mod without_chart;

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_apply::Registration;
use opwright_chart::Chart;
use opwright_cluster::Name;
use opwright_engine::values_from::{Followed, Referenced};
use opwright_engine::{Backoff, Failure, Host, Progress, Reconcile, RunError, Severity, drive};
use opwright_manifest::Fingerprint;
use opwright_release::{Releases, Values};
use tokio::task::JoinSet;

use self::act::Supply;
use self::ledger::{Ledger, Request};
pub use self::offline::{chart_of, sketch};
use self::preserve::Preserved;
pub use self::preview::Comparer;
use self::spec::Spec;
use crate::Settings;
use crate::dependencies::Dependents;
use crate::health_checks::check_expressions;
use crate::sources::{ChartError, Following, SourceState, Sources};
use crate::status::{READY, RECONCILING};
use crate::subject::{Content, Context, FINALIZER, Kind, Subject, watch};
use crate::suspension;

pub const GROUP: &str = "helm.toolkit.fluxcd.io";
pub const KIND: &str = "HelmRelease";
/// The label of every object and record that a HelmRelease has.
pub const OPERATOR: &str = "helmrelease.helm.toolkit.fluxcd.io";
const ARTIFACT_FAILED: &str = "ArtifactFailed";
/// For what is awaited and may not be watched, such as another shard's release.
const POLL: Duration = Duration::from_secs(30);

pub async fn start(
    host: &Arc<Host>,
    settings: Arc<Settings>,
    sources: Arc<Sources>,
    controllers: &mut JoinSet<()>,
) -> Result<(), RunError> {
    let kind = watch(host, &settings, (GROUP, KIND), crate::events::metadata::of_release).await?;
    let releases = Releases::new(host.informers.clone(), &[OPERATOR.to_owned()]);
    let dependents = Dependents::new(kind.clone(), settings.feature_gates);
    drive(kind.clone(), Controller { kind, releases, sources, settings, dependents }, controllers);
    Ok(())
}

struct Controller {
    kind: Arc<Kind>,
    releases: Releases,
    sources: Arc<Sources>,
    settings: Arc<Settings>,
    dependents: Dependents,
}

#[derive(Default)]
struct Memo {
    release: opwright_release::Memo,
    references: Followed,
    source: Option<Following>,
    /// Since when the source has been waited for, with no word of how it stands.
    pending_since: Option<Instant>,
    /// Holding it saves every release that uses the chart from compiling that at each pass.
    outline: Option<Arc<Chart>>,
    preserved: Option<Arc<Preserved>>,
    helm_chart: Fingerprint,
    suspension: Option<Registration>,
    /// Of the object as its dependents last saw it.
    shown: Fingerprint,
    /// When the next attempt is due, after so many failures of the release.
    retry: Option<Backoff>,
}

/// Why a pass ends before it reaches the release.
enum Halt {
    /// For what only a change of the spec can mend. Each has its reason and message.
    Stall(&'static str, String),
    Wait(&'static str, String),
    Fail(&'static str, String),
    /// The source has yet to be looked at, as after a restart. It will wake us.
    Pending,
}

impl Halt {
    fn invalid(message: impl Into<String>) -> Self {
        Self::Stall("InvalidSpec", message.into())
    }
}

/// One pass over one HelmRelease.
struct Visit<'a> {
    context: &'a mut Context,
    name: &'a Name,
    subject: &'a Subject,
    spec: Arc<Spec>,
    ledger: Ledger,
    /// The status tells of a failure that has no time of its own for the next attempt.
    needs_retry: bool,
}

impl Visit<'_> {
    async fn save(&mut self) -> Result<(), opwright_cluster::Error> {
        self.ledger.status.publish(self.context, &mut self.ledger.news).await
    }
}

impl Reconcile for Controller {
    type Content = Content;
    type Memo = Memo;

    async fn apply(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        self.visit(context, memo).await
    }

    async fn cleanup(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        self.visit(context, memo).await?;
        Ok(if context.is_finalized() { Progress::Done } else { Progress::Waiting })
    }

    async fn forget(&self, name: &Name, _: Memo) {
        self.dependents.forget(name);
    }
}

impl Controller {
    async fn visit(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        let (name, subject) = (&context.name.clone(), &*context.subject.clone());
        let (spec, fault) =
            subject.spec::<Spec>().map_or_else(|fault| (Spec::default(), Some(fault)), |spec| (spec, None));
        let (spec, ledger) = (Arc::new(spec.with_defaults(self.settings.feature_gates)), Ledger::new(subject.status()));
        let mut visit = Visit { context, name, subject, spec, ledger, needs_retry: false };
        let outcome = match fault {
            // Without the spec, nobody knows whose rights an uninstall would have.
            Some(fault) if !(subject.is_deleting && subject.is_suspended) => Err(Halt::invalid(fault)),
            _ if subject.is_deleting => self.finalize(&mut visit, memo).await,
            _ => Box::pin(self.serve(&mut visit, memo)).await,
        };
        let ledger = &mut visit.ledger;
        if !matches!(outcome, Err(Halt::Pending)) && !subject.is_suspended && subject.requested_at().is_some() {
            ledger.note_handled(subject, Request::Reconcile);
        }
        let result = match outcome {
            Ok(again) => {
                visit.context.requeue_at(again);
                match ledger.status.holds(RECONCILING) {
                    _ if visit.needs_retry => Err(Failure::Transient),
                    true => Ok(Progress::Waiting),
                    false => Ok(Progress::Done),
                }
            }
            Err(Halt::Pending) => {
                if ledger.status.conditions.get(READY).is_none() {
                    ledger.progress("waiting for the chart");
                }
                Ok(Progress::Waiting)
            }
            Err(Halt::Stall(reason, message)) => {
                ledger.stall(reason, &message);
                Ok(Progress::Waiting)
            }
            Err(Halt::Wait(reason, message)) => {
                ledger.set_back(reason, &message, Severity::Normal);
                visit.context.requeue_at(Some(Instant::now() + POLL));
                Ok(Progress::Waiting)
            }
            Err(Halt::Fail(reason, message)) => {
                ledger.set_back(reason, &message, Severity::Warning);
                Err(Failure::Transient)
            }
        };
        let saved = visit.save().await.map_err(Failure::of_status);
        let shown = Fingerprint::of(&visit.context.latest().map(|latest| latest.resource_version.clone()));
        if std::mem::replace(&mut memo.shown, shown) != shown {
            self.dependents.wake(name);
        }
        saved.and(result)
    }

    /// Returns when the next pass is due.
    async fn serve(&self, visit: &mut Visit<'_>, memo: &mut Memo) -> Result<Option<Instant>, Halt> {
        let (name, subject, spec) = (visit.name, visit.subject, visit.spec.clone());
        let held = visit.context.add_finalizer(FINALIZER).await;
        held.map_err(|error| Halt::Fail("FinalizerError", format!("cannot add the finalizer: {error}")))?;
        if subject.is_suspended {
            // As in Flux, so that whatever waits for it goes by its conditions.
            visit.ledger.status.set("observedGeneration", subject.generation);
            memo.suspension = Some(suspension::count_workloads(&self.kind, name, subject).await);
            return Ok(None);
        }
        memo.suspension = None;
        check(&spec)?;
        let source = chart::source_of(&self.settings, name, &spec)?;
        let waker = self.kind.waker(name);
        if memo.source.as_ref().is_none_or(|following| following.source != source) {
            memo.source = Some(self.sources.follow(&source, waker.clone()));
        }
        let kept = self.keep_helm_chart(Some((&source.name, &spec)), &mut visit.ledger, &mut memo.helm_chart).await;
        kept.map_err(|error| Halt::Fail(ARTIFACT_FAILED, format!("cannot write {source}: {error}")))?;
        let awaited = self.dependents.await_all(name, &spec.depends_on, |_, _| None).await;
        awaited.map_err(|message| Halt::Wait("DependencyNotReady", message))?;

        let artifact = match self.sources.state(&source) {
            SourceState::Ready(artifact) => artifact,
            state => return self.serve_without_chart(visit, memo, &source, state).await,
        };
        memo.pending_since = None;
        let access = self.sources.check_access(&source, &name.namespace).await;
        access.map_err(|cause| Halt::Fail("AccessDenied", cause))?;
        let mut values = self.values(visit, memo).await.map_err(|cause| Halt::Fail("ValuesError", cause))?;
        let skips_schemas = visit.ledger.skips_schemas(&spec);
        let outline = self.sources.outline(&artifact, skips_schemas).await.map_err(|error| {
            let reason = if matches!(error, ChartError::WrongTag(_)) { "ChartMutateError" } else { ARTIFACT_FAILED };
            Halt::Fail(reason, format!("cannot load the chart of {source}: {error}"))
        })?;
        memo.outline = Some(outline.clone());

        if let Some(old) = self.outdated_place(visit, &outline) {
            return self.make_way(visit, memo, old).await;
        }
        if visit.ledger.aim_at(subject.generation, outline.version(), artifact.reported_digest(), &values.map) {
            memo.release.forget_refusal();
            memo.retry = None;
        }
        let preserved = Box::pin(self.preserved(visit, memo, (&outline, &values))).await?;
        if let Some(preserved) = &preserved {
            values = preserved.under(values);
        }
        let supply = Supply::Stored { artifact, skips_schemas, defaults: preserved.map(|it| it.defaults.clone()) };
        Box::pin(self.act(visit, memo, outline, &values, supply)).await
    }

    async fn values(&self, visit: &Visit<'_>, memo: &mut Memo) -> Result<Values, String> {
        let references = visit.spec.values_from.iter().map(spec::ValuesReference::reference).collect();
        let (host, waker) = (&self.kind.host, self.kind.waker(visit.name));
        let referenced = memo.references.follow(host, &visit.name.namespace, references, POLL, &waker).await?;
        values_of(&visit.spec, referenced)
    }
}

/// Finds what no attempt can get past.
fn check(spec: &Spec) -> Result<(), Halt> {
    if let Some(field) = spec.unsupported() {
        return Err(Halt::Stall("Unsupported", format!("{field} is not supported, so nothing is done")));
    }
    let expressions = check_expressions(&spec.depends_on, &spec.health_check_exprs);
    expressions.map_err(|cause| Halt::Stall("InvalidCELExpression", cause))?;
    spec.drift_detection.ignore.check("spec.driftDetection.ignore").map_err(Halt::invalid)
}

fn values_of(spec: &Spec, referenced: &Referenced) -> Result<Values, String> {
    let map = values::merge(&referenced.parts, spec.values.as_ref())?;
    let mut secrets = referenced.secrets.clone();
    map.iter().for_each(|(key, value)| secrets.add_if_named_so(key, value));
    Ok(Values { map: Arc::new(map), secrets })
}
