//! One watched kind: reads each resource, hands it to its release, and reports.

use std::sync::Arc;

use opwright_cluster::{Name, Waker};
use opwright_engine::annotations::VALUES_FROM;
use opwright_engine::values_from::{Followed, Reference};
use opwright_engine::{Failure, Progress, Reconcile, Served};
use opwright_manifest::{Fingerprint, POD_OVERRIDES_ANNOTATION};
use opwright_release::{ChartSource, Reconciler, Release, Releases, Report, Step, Target, Values};
use opwright_watches::Watch;
use serde_json::json;

use crate::front::ResourceFront;
use crate::inputs::{Spec, needs_of, own_values};
use crate::own_status::OwnStatus;
use crate::rollout::{Fleet, Outcome};
use crate::schema::{FollowedSchema, Schema};
use crate::status::readiness;
use crate::subject::{Content, Defaults, Subject, target_of};
use crate::unread::Vocabulary;

pub(crate) type Context = opwright_engine::Context<Content>;

pub(crate) struct HelmKind {
    pub served: Arc<Served<Content>>,
    pub watch: Watch,
    pub source: ChartSource,
    pub releases: Arc<Releases>,
    pub schema: FollowedSchema,
    pub vocabulary: Arc<Vocabulary>,
    pub fleet: Fleet,
}

#[derive(Default)]
pub(crate) struct Memo {
    release: opwright_release::Memo,
    references: Followed,
    /// The digest of what the references held when they were last read.
    referenced: Fingerprint,
    /// The CRD's schema was needed, and could not be read.
    lacks_schema: bool,
    /// The digest of the values, and the notices about their keys that the chart never reads.
    unread: (Fingerprint, Vec<String>),
}

impl Reconcile for HelmKind {
    type Content = Content;
    type Memo = Memo;

    async fn apply(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        self.reconcile(context, memo).await
    }

    async fn cleanup(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        self.fleet.forget(&context.name);
        self.reconcile(context, memo).await
    }

    async fn forget(&self, name: &Name, _: Memo) {
        self.fleet.forget(name);
    }
}

impl HelmKind {
    /// The resource's spec, and the chart's values.
    async fn inputs(
        &self,
        subject: &Subject,
        target: &Target,
        waker: &Waker,
        memo: &mut Memo,
    ) -> (Spec, Result<Values, String>) {
        let written = subject.read_spec();
        let schema = self.schema_if(Spec::needs_schema(&written, &self.watch), target).await;
        let (overrides, known) = (subject.annotation(POD_OVERRIDES_ANNOTATION), schema.clone().unwrap_or_default());
        let mut spec = Spec::new(written, overrides, &known, &self.watch);
        memo.lacks_schema = schema.is_err();
        let own = spec.own();
        let values = match schema {
            Ok(_) => self.values(subject, &mut spec, target, waker, memo).await,
            Err(cause) => Err(cause),
        };
        if let Some(values) = values.as_ref().ok().filter(|_| !subject.is_deleting) {
            let digest = Fingerprint::of(&(&own, &*values.map));
            if memo.unread.0 != digest {
                memo.unread = (digest, self.vocabulary.notices(own, &values.map).await);
            }
            spec.notices.extend(memo.unread.1.iter().cloned());
        }
        (spec, values)
    }

    async fn schema_if(&self, is_needed: bool, target: &Target) -> Result<Arc<Schema>, String> {
        match is_needed {
            true => self.schema.get(&self.served.host, &self.served.resource, target.options.period).await,
            false => Ok(Default::default()),
        }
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
        let referenced = memo.references.follow(&self.served.host, namespace, references, period, waker).await?;
        memo.referenced = referenced.digest();
        let schema = self.schema_if(!referenced.is_empty(), target).await;
        memo.lacks_schema = schema.is_err();
        spec.take_values(referenced, &*schema?, &self.watch)
    }

    /// Installs, upgrades or repairs the release, or uninstalls it if the resource is being deleted.
    async fn reconcile(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        let (name, subject) = (&context.name.clone(), &*context.subject.clone());
        let Served { host, resource, .. } = &*self.served;
        let (period, max_history) = (host.serving.reconcile_period, host.serving.max_history);
        let defaults = Defaults { client: &host.client, namespace: &host.namespace, period, max_history };
        let (mut target, notices) = target_of(subject, name, &self.watch, resource, defaults);
        target.options.urgency = self.served.urgency(name, subject);
        let waker = self.served.waker(name);
        let (spec, values) = self.inputs(subject, &target, &waker, memo).await;
        target.options.staging = Some(self.fleet.staging(name, subject, spec.digest, memo.referenced));
        let needs = values.as_ref().map_err(String::clone);
        let needs = needs.and_then(|values| needs_of(&target.owner.id, &target.release.namespace, values, &self.watch));
        // Faulty overrides must not block a deletion.
        let overrides =
            spec.overrides.or_else(|fault| if subject.is_deleting { Ok(Default::default()) } else { Err(fault) });
        let front = ResourceFront { kind: self, name, subject, overrides, needs, announced_runs: Default::default() };
        let release = Release::new(&self.releases, &target, &front, &mut memo.release, &waker);
        let mut reconciler = Reconciler::new(release, &self.source);
        let mut report = match subject.is_deleting {
            false => reconciler.reconcile(values.as_ref().map_err(String::clone)).await,
            true => reconciler.uninstall(values.as_ref().ok()).await,
        };
        if subject.is_deleting
            && report.is_complete()
            && let Err(error) = context.remove_finalizers().await
        {
            let message = format!("cannot remove the finalizer: {error}");
            report.failure = Some(opwright_release::Failure { step: Step::Uninstall, message, needs_retry: true });
        }
        // What the new chart makes of the spec is no advice for a resource that has the old one.
        let is_behind = report.position.as_ref().is_some_and(|position| position.progress.keeps_earlier_chart());
        report.notices.extend(notices.into_iter().chain(spec.notices.into_iter().filter(|_| !is_behind)));
        self.served.count_workloads(name, &report.objects, &self.watch.pod_paths).await;
        self.record_changes(context, &report).await;
        let is_faulty = front.overrides.is_err();
        let up_to_date = match (!subject.is_deleting).then(|| self.fleet.hear(name, subject, &mut report, is_faulty)) {
            // A turn that keeps failing must go on backing off.
            Some(Outcome::Admitted) if context.failures() > 0 => return Err(Failure::Transient),
            Some(Outcome::Admitted) => return Ok(Progress::Waiting),
            Some(Outcome::Shown(condition)) => condition,
            None => None,
        };
        let own = self.own_status(&mut reconciler, subject, values.ok(), &mut report).await;
        context.requeue_at(report.again);
        let reported = self.report(context, &target, (&report, up_to_date), own.as_ref(), &mut reconciler).await;
        reported.map_err(Failure::of_status)?;
        match (&report.failure, &report.waiting) {
            _ if memo.references.is_unreachable() || memo.lacks_schema => Err(Failure::Transient),
            (Some(failure), _) if failure.needs_retry => Err(Failure::Transient),
            (Some(_), _) => Err(Failure::Persistent),
            (None, Some(_)) => Ok(Progress::Waiting),
            (None, None) => Ok(Progress::Done),
        }
    }

    /// What the status template prints, if there is one and it works. Its notices join the report's.
    async fn own_status(
        &self,
        reconciler: &mut Reconciler<'_>,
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
        let printed = Box::pin(reconciler.own_status(template, &values, told)).await;
        report.again = report.again.into_iter().chain(reconciler.status_due()).min();
        let own = printed.and_then(|printed| OwnStatus::read(&printed));
        report.notices.extend(match &own {
            Ok(own) => own.notices.clone(),
            Err(cause) => vec![format!("the status template {template} failed: {cause}")],
        });
        own.ok()
    }
}
