//! From a HelmRelease's spec to the options of its release.

use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Drift, HealthOptions, Owner, PRUNE_DATA, RECREATE};
use opwright_chart::{Chart, HelmVersion, Rendered};
use opwright_cluster::{Name, Propagation};
use opwright_manifest::Fingerprint;
use opwright_release::{
    ActionOptions, ActionsOptions, ChartIdentity, ChartSource, CrdPolicy, OnFailure, Options, PostRenderer, ROTATE,
    Target, UninstallOptions,
};

use super::post_render::post_render;
use super::spec::{Action, Place, Spec};
use super::{Controller, OPERATOR, digest};
use crate::account::Account;
use crate::interval::duration;
use crate::status::Status;
use crate::subject::Subject;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_HISTORY: usize = 5;

/// The status fields that say what changed the deployed output, each with what it should hold.
pub fn output_digests(spec: &Spec) -> [(&'static str, Option<String>); 2] {
    let post_renderers = Some(&spec.post_renderers).filter(|renderers| !renderers.is_empty());
    [
        ("observedPostRenderersDigest", post_renderers.map(digest::of_setting)),
        ("observedCommonMetadataDigest", spec.common_metadata.as_ref().map(digest::of_setting)),
    ]
}

impl Controller {
    pub(super) fn target(&self, name: &Name, subject: &Subject, spec: &Spec, place: Place) -> Result<Target, String> {
        let period = duration("spec.interval", spec.interval.as_deref(), Duration::ZERO)?;
        let is_set = |key| subject.annotation(key).is_some_and(|text| text.trim().eq_ignore_ascii_case("true"));
        let options = Options {
            drift: match spec.drift_detection.mode.as_str() {
                "enabled" => Drift::Correct,
                "warn" => Drift::Report,
                _ => Drift::Ignore,
            },
            urgency: self.kind.urgency(name, subject),
            repairs_at_once: true,
            period: if period.is_zero() { Duration::MAX } else { period.max(Duration::from_millis(100)) },
            may_recreate: is_set(RECREATE),
            prunes_data: is_set(PRUNE_DATA),
            rotation: subject.annotation(ROTATE).filter(|text| !text.is_empty()).map(Fingerprint::of),
            cascade: Propagation::of(&subject.finalizers),
            ..Options::default()
        };
        let owner = Owner {
            id: self.kind.resource.id(name),
            api_version: self.kind.resource.api_version(),
            uid: subject.uid.clone(),
            operator: OPERATOR.to_owned(),
            // Deleting a suspended HelmRelease leaves its release.
            is_referenced: false,
        };
        Ok(Target {
            release: place.release,
            storage_namespace: place.storage_namespace,
            owner,
            client: Account::of(&self.settings, name, &spec.service_account_name).client(&self.kind.host.client),
            chart_name: None,
            max_history: spec.max_history.unwrap_or(DEFAULT_HISTORY),
            rules: Arc::default(),
            options,
        })
    }
}

/// The chart as Flux renders it.
pub fn chart_source(chart: Arc<Chart>, name: &Name, spec: &Arc<Spec>) -> ChartSource {
    ChartSource {
        chart,
        identity: ChartIdentity::Version(Fingerprint::of(&output_digests(spec))),
        helm_version: HelmVersion::V4,
        post_renderer: Some(Arc::new(PostRenderers { name: name.clone(), spec: spec.clone() })),
    }
}

pub fn of_actions(spec: &Spec, status: &Status, generation: i64) -> Result<ActionsOptions, String> {
    let of = |field: &str, action: &Action, crds| {
        let check = Arc::new(spec.health_check_exprs.clone());
        let wait = HealthOptions { waits_for_jobs: !action.disable_wait_for_jobs, check: Some(check) };
        Ok::<_, String>(ActionOptions {
            timeout: spec.timeout_of(field, action.timeout.as_deref())?,
            runs_hooks: !action.disable_hooks,
            wait: (!action.disable_wait).then_some(wait),
            takes_ownership: !action.disable_take_ownership,
            on_failure: if action.cleanup_on_fail { OnFailure::FailAndCleanUp } else { OnFailure::Fail },
            crds: match action.crds.as_str() {
                "CreateReplace" => CrdPolicy::CreateReplace,
                "Create" => CrdPolicy::Create,
                "" if !action.skip_crds => crds,
                _ => CrdPolicy::Skip,
            },
        })
    };
    let is_observed = |(field, digest): &(&str, Option<String>)| status.get(field).as_str() == digest.as_deref();
    let released = status.conditions.get("Released").filter(|released| released.status == "True");
    Ok(ActionsOptions {
        install: of("install", &spec.install, CrdPolicy::Create)?,
        upgrade: of("upgrade", &spec.upgrade, CrdPolicy::Skip)?,
        rollback: ActionOptions { takes_ownership: false, ..of("rollback", &spec.rollback, CrdPolicy::Skip)? },
        test_timeout: spec.timeout_of("test", spec.test.timeout.as_deref())?,
        trusts_record: output_digests(spec).iter().all(is_observed)
            || released.is_some_and(|released| released.observed_generation == Some(generation)),
    })
}

pub fn of_uninstall(spec: &Spec) -> Result<UninstallOptions, String> {
    let (uninstall, timeout) = (&spec.uninstall, spec.timeout_of("uninstall", spec.uninstall.timeout.as_deref())?);
    Ok(UninstallOptions {
        hook_timeout: timeout,
        runs_hooks: !uninstall.disable_hooks,
        waits: !uninstall.disable_wait,
        timeout: Some(timeout),
        keeps_history: uninstall.keep_history,
        propagation: match uninstall.deletion_propagation.as_str() {
            "foreground" => Propagation::Foreground,
            "orphan" => Propagation::Orphan,
            _ => Propagation::Background,
        },
    })
}

impl Spec {
    /// The timeout of the action in this field, which falls back on the spec's own.
    fn timeout_of(&self, field: &str, written: Option<&str>) -> Result<Duration, String> {
        let general = duration("spec.timeout", self.timeout.as_deref(), DEFAULT_TIMEOUT)?;
        duration(&format!("spec.{field}.timeout"), written, general)
    }
}

struct PostRenderers {
    name: Name,
    spec: Arc<Spec>,
}

impl PostRenderer for PostRenderers {
    fn post_render(&self, rendered: &mut Rendered) -> Result<(), String> {
        post_render(&self.spec, &self.name, rendered)
    }
}
