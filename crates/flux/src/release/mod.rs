//! The HelmRelease controller: gathers a release's inputs, and reports on it.

mod act;
mod chart;
mod dependencies;
mod digest;
mod front;
mod ledger;
mod next;
mod post_render;
mod removal;
mod selection;
mod spec;
mod terms;

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_chart::Chart;
use opwright_cluster::Name;
use opwright_engine::values_from::Followed;
use opwright_engine::{Host, Outcome, Reconciler, RunError, Severity};
use opwright_manifest::{Fingerprint, overlay, text};
use opwright_release::Values;
use serde_json::{Map, Value as Json};
use tokio::task::JoinSet;
use tracing::Instrument;

use self::dependencies::Dependents;
use self::ledger::Ledger;
use self::spec::Spec;
use crate::Settings;
use crate::kind::{Kind, Written};
use crate::pace::after_failures;
use crate::sources::{Following, SourceState, Sources};
use crate::status::READY;
use crate::subject::Subject;

/// The label of every object and record that a HelmRelease has.
pub const OPERATOR: &str = "helmrelease.helm.toolkit.fluxcd.io";
/// For what is awaited and may not be watched, such as another shard's release.
const POLL: Duration = Duration::from_secs(30);

pub async fn start(
    host: &Arc<Host>,
    settings: Arc<Settings>,
    sources: Arc<Sources>,
    controllers: &mut JoinSet<()>,
) -> Result<(), RunError> {
    let kind = Kind::watch(host, "helm.toolkit.fluxcd.io", "HelmRelease").await?;
    let title = format!("{OPERATOR} {}", host.serving.selector).trim_end().into();
    host.policies.serve(&title);
    kind.control(
        Controller { kind: kind.clone(), sources, settings, dependents: Dependents::default(), title },
        controllers,
    );
    Ok(())
}

struct Controller {
    kind: Arc<Kind>,
    sources: Arc<Sources>,
    settings: Arc<Settings>,
    dependents: Dependents,
    /// Tells this controller from other shards, in a policy's status.
    title: Arc<str>,
}

#[derive(Default)]
struct Memo {
    release: opwright_release::Memo,
    references: Followed,
    source: Option<Following>,
    /// Holding it keeps it compiled, for every release that uses it.
    chart: Option<Arc<Chart>>,
    helm_chart: Fingerprint,
    written: Written,
    /// Of the object as its dependents last saw it.
    shown: Fingerprint,
    failures: u32,
    /// When the next attempt is due, after so many failures of the release.
    retry: Option<(u32, Instant)>,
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
    name: &'a Name,
    subject: &'a Subject,
    spec: Arc<Spec>,
    ledger: Ledger,
}

impl Reconciler for Controller {
    type Memo = Memo;

    async fn reconcile(&self, name: &Name, memo: &mut Memo) -> Outcome {
        let subject = self.kind.subject(name).filter(|subject| !subject.is_deleting || subject.has_finalizer());
        self.kind.count(name, subject.as_deref());
        let Some(subject) = subject else {
            self.wake_dependents(name);
            self.forget_dependent(name);
            self.kind.host.policies.count(&self.title, name, Vec::new()).await;
            return Outcome::Gone;
        };
        let span = tracing::error_span!("pass", kind = "HelmRelease", namespace = name.namespace, name = name.name);
        let outcome = self.visit(name, &subject, memo).instrument(span).await;
        let shown = Fingerprint::of(&self.kind.subject(name).map(|now| now.resource_version.clone()));
        if std::mem::replace(&mut memo.shown, shown) != shown {
            self.wake_dependents(name);
        }
        outcome
    }
}

impl Controller {
    async fn visit(&self, name: &Name, subject: &Subject, memo: &mut Memo) -> Outcome {
        let (spec, fault) =
            subject.spec::<Spec>().map_or_else(|fault| (Spec::default(), Some(fault)), |spec| (spec, None));
        let mut visit = Visit { name, subject, spec: Arc::new(spec), ledger: Ledger::new(subject.status()) };
        let outcome = match fault {
            // Without the spec, nobody knows whose rights an uninstall would have.
            Some(fault) if !(subject.is_deleting && subject.is_suspended) => Err(Halt::invalid(fault)),
            _ if subject.is_deleting => self.finalize(&mut visit, memo).await,
            _ => Box::pin(self.serve(&mut visit, memo)).await,
        };
        let ledger = &mut visit.ledger;
        if !matches!(outcome, Err(Halt::Pending)) && !subject.is_suspended && subject.requested_at().is_some() {
            ledger.status.set("lastHandledReconcileAt", subject.requested_at());
        }
        let mut has_failed = matches!(outcome, Err(Halt::Fail(..)));
        let again = match outcome {
            Ok(again) => again,
            Err(Halt::Pending) => {
                if ledger.status.conditions.get(READY).is_none() {
                    ledger.progress("waiting for the chart");
                }
                None
            }
            Err(Halt::Stall(reason, message)) => {
                ledger.stall(reason, &message);
                None
            }
            Err(Halt::Wait(reason, message)) => {
                ledger.set_back(reason, &message, Severity::Normal);
                Some(Instant::now() + POLL)
            }
            Err(Halt::Fail(reason, message)) => {
                ledger.set_back(reason, &message, Severity::Warning);
                None
            }
        };
        if let Err(Halt::Fail(_, cause)) = self.save(&mut visit, &mut memo.written).await {
            tracing::error!("{cause}");
            has_failed = true;
        }
        memo.failures = if has_failed { memo.failures.saturating_add(1) } else { 0 };
        match has_failed {
            true => Outcome::Failed(again.into_iter().chain([after_failures(memo.failures)]).min()),
            false => Outcome::Succeeded(again),
        }
    }

    /// Writes the status if it has changed, and then tells the news.
    async fn save(&self, visit: &mut Visit<'_>, written: &mut Written) -> Result<(), Halt> {
        let Visit { name, subject, ledger, .. } = visit;
        let saved = self.kind.write_status(name, &subject.uid, &ledger.status, written).await;
        saved.map_err(|error| Halt::Fail("StatusError", format!("cannot write the status: {error}")))?;
        for (severity, reason, message) in std::mem::take(&mut ledger.news) {
            self.kind.tell(name, &subject.uid, severity, &reason, &message).await;
        }
        Ok(())
    }

    /// Returns when the next pass is due.
    async fn serve(&self, visit: &mut Visit<'_>, memo: &mut Memo) -> Result<Option<Instant>, Halt> {
        let (name, subject, spec) = (visit.name, visit.subject, visit.spec.clone());
        let held = self.kind.hold(name, &subject.uid).await;
        held.map_err(|error| Halt::Fail("FinalizerError", format!("cannot add the finalizer: {error}")))?;
        if subject.is_suspended {
            return Ok(None);
        }
        if let Some(field) = spec.unsupported() {
            return Err(Halt::Stall("Unsupported", format!("{field} is not supported, so nothing is done")));
        }
        terms::check_expressions(&spec).map_err(|cause| Halt::Stall("InvalidCELExpression", cause))?;
        terms::check_drift_rules(&spec).map_err(Halt::invalid)?;
        let source = self.source_of(name, &spec)?;
        let waker = self.kind.queue.waker(name);
        if memo.source.as_ref().is_none_or(|following| following.source != source) {
            memo.source = Some(self.sources.follow(&source, waker.clone()));
        }
        let kept = self.keep_helm_chart(Some((&source.name, &spec)), &mut visit.ledger, &mut memo.helm_chart).await;
        kept.map_err(|error| Halt::Fail("ArtifactFailed", format!("cannot write {source}: {error}")))?;
        self.await_dependencies(name, &spec).await?;

        let artifact = match self.sources.state(&source) {
            SourceState::Ready(artifact) => artifact,
            SourceState::Pending => return Err(Halt::Pending),
            SourceState::Absent => return Err(Halt::Wait("SourceNotReady", format!("{source} does not exist"))),
            SourceState::NotReady { message, .. } => {
                return Err(Halt::Wait("SourceNotReady", format!("{source} is not ready: {message}")));
            }
        };
        let access = self.sources.check_access(&source, &name.namespace).await;
        access.map_err(|cause| Halt::Fail("AccessDenied", cause))?;
        let values = self.values(visit, memo).await.map_err(|cause| Halt::Fail("ValuesError", cause))?;
        let is_installed = !matches!(text(&visit.ledger.head()["status"]), "" | "uninstalled" | "pending-install");
        let action = if is_installed { &spec.upgrade } else { &spec.install };
        let chart = self.sources.chart(&artifact, action.disable_schema_validation).await;
        let chart = chart
            .map_err(|cause| Halt::Fail("ArtifactFailed", format!("cannot load the chart of {source}: {cause}")))?;
        memo.chart = Some(chart.clone());

        if let Some(old) = self.outdated_place(visit, &chart) {
            return self.make_way(visit, memo, old).await;
        }
        if visit.ledger.aim_at(subject.generation, chart.version(), artifact.oci_digest(), &values.map) {
            memo.release.forget_refusal();
            memo.retry = None;
        }
        Box::pin(self.act(visit, memo, chart, &values)).await
    }

    /// Later ones win: referenced files, the spec's values, referenced single values.
    async fn values(&self, visit: &Visit<'_>, memo: &mut Memo) -> Result<Values, String> {
        let references = visit.spec.values_from.iter().map(spec::ValuesReference::reference).collect();
        let (host, waker) = (&self.kind.host, self.kind.queue.waker(visit.name));
        let referenced = memo.references.follow(host, &visit.name.namespace, references, POLL, &waker).await?;
        let mut map: Map<String, Json> = referenced.files.clone();
        overlay(&mut map, visit.spec.values.clone().unwrap_or_default());
        map.values_mut().for_each(with_floats);
        referenced.set_single_values(&mut map)?;
        let mut secrets = referenced.secrets.clone();
        map.iter().for_each(|(key, value)| secrets.add_if_named_so(key, value));
        Ok(Values { map: Arc::new(map), secrets })
    }
}

/// Flux hands every number of YAML or JSON to the chart as a `float64`.
fn with_floats(value: &mut Json) {
    match value {
        Json::Number(number) => *value = number.as_f64().into(),
        Json::Array(members) => members.iter_mut().for_each(with_floats),
        Json::Object(fields) => fields.values_mut().for_each(with_floats),
        _ => {}
    }
}
