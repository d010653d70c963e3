//! One watched kind: reads each resource, hands it to its release, and reports.

use std::time::{Duration, Instant};

use opwright_cluster::{Name, Waker};
use opwright_engine::annotations::VALUES_FROM;
use opwright_engine::values_from::{Followed, Reference};
use opwright_engine::{Outcome, Reconciler};
use opwright_manifest::POD_OVERRIDES_ANNOTATION;
use opwright_release::{Failure, Pass, Report, Step, Target, Values};
use opwright_watches::Watch;
use serde_json::json;
use tracing::Instrument;

use crate::Served;
use crate::front::ResourceFront;
use crate::inputs::{Spec, own_values};
use crate::own_status::OwnStatus;
use crate::status::{Written, readiness};
use crate::subject::Subject;

/// For a write to the resource itself, or a read of its references, that failed.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct HelmKind {
    pub served: Served,
    pub watch: Watch,
}

#[derive(Default)]
pub(crate) struct Memo {
    release: opwright_release::Memo,
    references: Followed,
    /// The schema that the references must fit could not be read.
    lacks_schema: bool,
    written: Option<Written>,
    failed_reports: u32,
    /// The UID of the resource once we have let it go, which the watch may take a moment to show.
    finalized: Option<String>,
}

impl HelmKind {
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
        memo.lacks_schema = false;
        let referenced = memo.references.follow(&self.served.host, namespace, references, period, waker).await?;
        let schema = if referenced.is_empty() { Ok(Default::default()) } else { self.served.schema(period).await };
        memo.lacks_schema = schema.is_err();
        spec.take_values(referenced, &*schema?, &self.watch)
    }

    async fn serve(&self, name: &Name, subject: &Subject, memo: &mut Memo) -> Outcome {
        let (target, notices) = subject.target(
            name,
            &self.watch,
            &self.served.resource,
            &self.served.host.namespace,
            self.served.host.serving.reconcile_period,
        );
        let waker = self.served.queue.waker(name);
        let mut spec = Spec::new(subject.read_spec(), subject.annotation(POD_OVERRIDES_ANNOTATION), &self.watch);
        let values = self.values(subject, &mut spec, &target, &waker, memo).await;
        // Faulty overrides must not block a deletion.
        let overrides =
            spec.overrides.or_else(|fault| if subject.is_deleting { Ok(Default::default()) } else { Err(fault) });
        let front = ResourceFront { kind: self, name, subject, overrides };
        let mut pass = Pass::new(&self.served.host.releases, &target, &front, &mut memo.release, &waker);
        let mut report = match subject.is_deleting {
            false => pass.reconcile(values.as_ref().map_err(String::clone)).await,
            true => self.finalize(&mut pass, name, subject, values.as_ref().ok()).await,
        };
        if subject.is_deleting && report.is_complete() {
            memo.finalized = Some(subject.uid.clone());
        }
        report.notices.extend(notices.into_iter().chain(spec.notices));
        self.served.count_workloads(name, &report.objects, &self.watch.pod_paths).await;
        let own = self.own_status(&mut pass, subject, values.ok(), &mut report).await;
        let reported = self.report(&target, subject, &report, own.as_ref(), &mut pass, &mut memo.written).await;

        let must_retry = reported.is_err() || memo.references.is_unreachable() || memo.lacks_schema;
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

    async fn finalize(
        &self,
        pass: &mut Pass<'_, ResourceFront<'_>>,
        name: &Name,
        subject: &Subject,
        values: Option<&Values>,
    ) -> Report {
        let mut report = pass.uninstall(values).await;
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
        let Some(subject) = self.served.subject(name).filter(|subject| !subject.is_deleting || self.holds(subject))
        else {
            self.served.forget(name).await;
            return Outcome::Gone;
        };
        if memo.finalized.as_ref() == Some(&subject.uid) {
            return Outcome::Succeeded(None);
        }
        self.served.count(name, &subject);
        let kind = &self.served.resource.kind;
        let span = tracing::error_span!("pass", kind, namespace = name.namespace, name = name.name);
        self.serve(name, &subject, memo).instrument(span).await
    }
}
