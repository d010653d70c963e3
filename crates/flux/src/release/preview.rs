//! What applying a HelmRelease would change in the cluster. Every write is a dry run.

use std::collections::HashSet;
use std::sync::Arc;

use opwright_apply::Diff;
use opwright_cluster::{Client, Detail, Error, Name, Query};
use opwright_engine::Host;
use opwright_engine::preview::{as_stored, notices_of_dropped_fields};
use opwright_engine::values_from::Referenced;
use opwright_manifest::{ObjectId, Policy, Secrets, text};
use opwright_release::{Actions, Command, Phase, Release, Releases};
use opwright_source::helm::Package;
use serde_json::{Value as Json, json};

use super::chart::{already_says, helm_chart, source_of};
use super::front::ReleaseFront;
use super::ledger::Ledger;
use super::next::{Next, next};
use super::spec::{Spec, ValuesReference};
use super::{Controller, GROUP, Halt, KIND, Memo, OPERATOR, Visit, check, namespace, options, values_of};
use crate::Settings;
use crate::dependencies::Dependents;
use crate::sources::{self, Artifact, SourceKind, SourceRef, Sources};
use crate::subject::{Context, Kind, unwatched};

/// Compares HelmReleases with their releases.
pub struct Comparer {
    controller: Controller,
    /// They may stand in a HelmRelease's own values.
    secrets: Secrets,
    /// Takes the place of each HelmRelease's chart.
    chart: Option<Arc<Artifact>>,
    /// The namespaces whose sources have been read.
    read: HashSet<String>,
}

impl From<Halt> for String {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Stall(_, message) | Halt::Wait(_, message) | Halt::Fail(_, message) => message,
            Halt::Pending => "its source has not been fetched".into(),
        }
    }
}

impl Comparer {
    /// Whether the object is a HelmRelease.
    pub fn compares(object: &Json) -> bool {
        ObjectId::of(object).is(GROUP, KIND)
    }

    /// Whether the object is a source, which counts in the place of the cluster's.
    pub fn is_source(object: &Json) -> bool {
        SourceKind::of(object).is_some()
    }

    /// The sources, Secrets and ConfigMaps `beside` the HelmReleases would be applied too, and must name their namespace.
    pub async fn start(
        client: &Client,
        (settings, policies): (Settings, Vec<Arc<Policy>>),
        beside: Vec<Json>,
        chart: Option<&Package>,
    ) -> Result<Self, String> {
        let host = Host::for_preview(client, OPERATOR, policies).await.map_err(|error| error.to_string())?;
        let sources = Sources::for_preview(Some(host.client.clone()), &settings)?;
        beside.into_iter().for_each(|object| sources.objects.add(object));
        let chart = chart.map(|chart| sources.keep_chart(chart)).transpose()?;
        Ok(Self { chart, ..Self::on(&host, Arc::new(settings), sources, Secrets::default())? })
    }

    /// The objects that `sources` has as written would be applied too.
    pub(crate) fn on(
        host: &Arc<Host>,
        settings: Arc<Settings>,
        sources: Arc<Sources>,
        secrets: Secrets,
    ) -> Result<Self, String> {
        let kind = unwatched(host, GROUP, KIND).map_err(|error| error.to_string())?;
        let controller = Controller {
            dependents: Dependents::new(kind.clone(), settings.feature_gates),
            kind,
            releases: Releases::new(host.informers.clone(), &[OPERATOR.to_owned()]),
            sources,
            settings,
        };
        Ok(Self { controller, secrets, chart: None, read: HashSet::new() })
    }

    /// `written` must name its namespace. The error holds no secret.
    pub async fn compare(&mut self, written: &Json) -> Result<Diff, String> {
        let (kind, name) = (self.controller.kind.clone(), Name::of(written));
        // Another HelmRelease may have the release already.
        match assume_listed(&kind, "").await {
            Err(error) if error.is_forbidden() => assume_listed(&kind, &name.namespace).await,
            outcome => outcome,
        }
        .map_err(|error| error.to_string())?;
        let stored = stored_form(&kind.host, written).await?;
        kind.assume(&stored);
        let mut context = Context::for_preview(&kind, &name).ok_or("the API server shows it under another name")?;
        let subject = context.subject.clone();
        let spec = Arc::new(subject.spec::<Spec>()?.with_defaults(self.controller.settings.feature_gates));
        check(&spec)?;
        let source = source_of(&self.controller.settings, &name, &spec)?;
        let artifact = match &self.chart {
            Some(chart) => chart.clone(),
            None => self.fetch(&source, &spec, &name.namespace).await?,
        };

        let ledger = Ledger::new(subject.status());
        let mut visit =
            Visit { context: &mut context, name: &name, subject: &subject, spec, ledger, needs_retry: false };
        let mut diff = Box::pin(self.compare_with(&mut visit, &artifact)).await?;
        let notices = &mut diff.notices;
        notices.extend(notices_of_dropped_fields(&written["spec"], &stored["spec"]).chain(visit.spec.notices()));
        notices.extend(subject.is_suspended.then(|| "nothing changes while spec.suspend is set".into()));
        notices.extend(kind.host.policies.why_unread().await.map(|it| format!("WorkloadPolicies are unread: {it}")));
        if self.chart.is_some() && stored["spec"]["chart"]["spec"]["valuesFiles"][0].is_string() {
            notices.push("spec.chart.spec.valuesFiles is not applied to a local chart".into());
        }
        Ok(diff)
    }

    async fn fetch(&mut self, source: &SourceRef, spec: &Spec, user: &str) -> Result<Arc<Artifact>, String> {
        let (sources, namespace) = (&self.controller.sources, &source.name.namespace);
        if self.read.insert(namespace.clone()) {
            let host = &self.controller.kind.host;
            sources.assume_listed(host, namespace).await.map_err(|error| error.to_string())?;
            for written in sources.objects.all_written(|id| id.group == sources::GROUP && id.namespace == *namespace) {
                if let Some(kind) = SourceKind::of(&written) {
                    sources.assume(kind, &stored_form(host, &written).await?);
                }
            }
        }
        if let Some(template) = &spec.chart {
            assume_helm_chart(sources, helm_chart(&source.name, spec, template));
        }
        sources.check_access(source, user).await?;
        sources.fetch_now(source).await?.ok_or_else(|| format!("{source} has no artifact"))
    }

    /// The steps of a pass, from the artifact to the first action.
    async fn compare_with(&self, visit: &mut Visit<'_>, artifact: &Arc<Artifact>) -> Result<Diff, String> {
        let (controller, mut memo) = (&self.controller, Memo::default());
        let (name, subject, spec, client) =
            (visit.name, visit.subject, visit.spec.clone(), &controller.kind.host.client);
        let references: Vec<_> = spec.values_from.iter().map(ValuesReference::reference).collect();
        let is_named = |id: &ObjectId| id.namespace == name.namespace && references.iter().any(|it| it.name == id.name);
        let beside = controller.sources.objects.all_written(is_named);
        let referenced = Referenced::read_preferring(&beside, client, &name.namespace, &references).await;
        let mut values = values_of(&spec, &referenced.map_err(|error| error.to_string())?)?;
        values.secrets.extend(&self.secrets);
        let skips_schemas = visit.ledger.skips_schemas(&spec);
        let mut chart = controller.sources.chart(artifact, skips_schemas, None).await?;
        if let Some(old) = controller.outdated_place(visit, &chart) {
            return Ok(not_shown(&format!("the release {} would be uninstalled, and another installed", old.release)));
        }
        visit.ledger.aim_at(subject.generation, chart.version(), artifact.oci_digest(), &values.map);
        if let Some(preserved) = controller.preserved(visit, &mut memo, (&chart, &values)).await? {
            chart = controller.sources.chart(artifact, skips_schemas, Some(preserved.defaults.clone())).await?;
            values = preserved.under(values);
        }

        let options = options::of_actions(&spec, &visit.ledger.status, subject.generation)?;
        let target = controller.target(name, subject, &spec, spec.place(name))?;
        let source = options::chart_source(chart, name, &spec);
        let front = ReleaseFront::new(&controller.kind, subject, &spec, &target.storage_namespace);
        let mut memo = Default::default();
        let release = Release::for_diff(&controller.releases, &target, &front, &mut memo);
        let mut actions = Actions::new(release, &source, &values, &options);
        let latest = actions.latest().await?;
        visit.ledger.reset_if_requested(subject);
        let attempts = visit.ledger.attempts(subject);
        let step = next(&spec, latest.as_ref(), attempts, jiff::Timestamp::now().as_second());
        let is_revised = matches!(step, Next::Run(Command::Revise) | Next::Retry(_));
        match step {
            // Whoever gives a chart wants to see what it would change.
            _ if self.chart.is_some() => {}
            Next::Run(Command::Revise) | Next::Retry(_) | Next::BackOff(_) => {}
            Next::Run(Command::Proceed | Command::Test) => return actions.diff_as_it_stands().await,
            Next::Run(Command::RollBack(revision)) => {
                return Ok(not_shown(&format!("the release would be rolled back to revision {revision}")));
            }
            Next::Uninstall => return Ok(not_shown("the release would be uninstalled")),
            Next::Stall(reason) => {
                let refusal = format!("it is stalled with {reason:?}, and this gives it no further attempt");
                return Ok(Diff { refusals: vec![refusal], ..Diff::default() });
            }
        }
        let is_install = latest.is_none_or(|latest| latest.phase == Phase::Uninstalled);
        let namespace = match is_install && spec.install.create_namespace {
            true => namespace::to_create(&target.client, &target.release.namespace).await,
            false => None,
        };
        let mut diff = actions.diff_of_revision(namespace).await?;
        if !is_revised && !diff.differences.is_empty() {
            diff.notices.push("the operator would make no upgrade until the chart has another version".into());
        }
        Ok(diff)
    }
}

fn not_shown(action: &str) -> Diff {
    Diff { refusals: vec![format!("{action}; the objects of that are not shown")], ..Diff::default() }
}

/// An empty namespace stands for all.
async fn assume_listed(kind: &Kind, namespace: &str) -> Result<(), Error> {
    let (resource, namespace) = (kind.resource.clone(), namespace.to_owned());
    let query = Query { resource, namespace, labels: String::new(), detail: Detail::Full };
    kind.host.client.list_each(&query, usize::MAX, |object| kind.assume(&object)).await.map(drop)
}

/// The object as the API server would store it.
async fn stored_form(host: &Host, written: &Json) -> Result<Json, String> {
    let stored = async {
        let resource = host.discovery.resolve(text(&written["apiVersion"]), text(&written["kind"])).await?;
        as_stored(&host.client, &resource, written.clone()).await
    };
    stored.await.map_err(|error| error.to_string())
}

/// The generation counts, as it joins the version of a chart with `valuesFiles`.
fn assume_helm_chart(sources: &Sources, mut wanted: Json) {
    let live = sources.subject(&SourceRef { kind: SourceKind::HelmChart, name: Name::of(&wanted) });
    let is_same = |spec: Json| already_says(&json!({"spec": spec}), &json!({"spec": wanted["spec"]}));
    if live.as_ref().is_none_or(|live| !live.spec().is_ok_and(is_same)) {
        wanted["metadata"]["generation"] = live.map_or(1, |live| live.generation + 1).into();
        sources.assume(SourceKind::HelmChart, &wanted);
    }
}
