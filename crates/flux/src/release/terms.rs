//! From a HelmRelease's spec to the terms of its release.

use std::sync::Arc;
use std::time::Duration;

use opwright_chart::{Chart, Rendered};
use opwright_cluster::{Name, Propagation};
use opwright_engine::Expression;
use opwright_manifest::{Fingerprint, Health, ObjectId, split_api_version};
use opwright_release::{CrdPolicy, Drift, Manner, Options, Owner, PRUNE_DATA, ROTATE, Supervision, Supervisor, Target};
use serde_json::Value as Json;

use super::post_render::post_render;
use super::spec::{Action, HealthCheck, Place, Spec};
use super::{Controller, OPERATOR, digest};
use crate::interval::duration;
use crate::status::Status;
use crate::subject::{Kind, Subject};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_HISTORY: usize = 5;
const DRIFT_DETECTION: &str = "helm.toolkit.fluxcd.io/driftDetection";

/// The status fields that say what changed the deployed output, each with what it should hold.
pub fn output_digests(spec: &Spec) -> [(&'static str, Option<String>); 2] {
    let post_renderers = Some(&spec.post_renderers).filter(|renderers| !renderers.is_empty());
    [
        ("observedPostRenderersDigest", post_renderers.map(digest::of_setting)),
        ("observedCommonMetadataDigest", spec.common_metadata.as_ref().map(digest::of_setting)),
    ]
}

impl Controller {
    /// The account whose rights the release has, if not ours.
    pub(super) fn account<'a>(&'a self, spec: &'a Spec) -> Option<&'a str> {
        let named = Some(spec.service_account_name.as_str()).filter(|name| !name.is_empty());
        named.or(self.settings.default_service_account.as_deref()).filter(|name| !name.is_empty())
    }

    pub(super) fn target(
        &self,
        (name, subject): (&Name, &Subject),
        spec: &Arc<Spec>,
        status: &Status,
        place: Place,
        chart: Arc<Chart>,
    ) -> Result<Target, String> {
        let timeout = duration("spec.timeout", spec.timeout.as_deref(), DEFAULT_TIMEOUT)?;
        let period = duration("spec.interval", spec.interval.as_deref(), Duration::ZERO)?;
        let manner = |field: &str, action: &Action, crds| {
            Ok::<_, String>(Manner {
                timeout: duration(&format!("spec.{field}.timeout"), action.timeout.as_deref(), timeout)?,
                runs_hooks: !action.disable_hooks,
                waits: !action.disable_wait,
                waits_for_jobs: !action.disable_wait_for_jobs,
                takes_ownership: !action.disable_take_ownership && matches!(field, "install" | "upgrade"),
                cleans_up: action.cleanup_on_fail,
                crds: match action.crds.as_str() {
                    "CreateReplace" => CrdPolicy::CreateReplace,
                    "Create" => CrdPolicy::Create,
                    "" if !action.skip_crds => crds,
                    _ => CrdPolicy::Skip,
                },
            })
        };
        let digests = output_digests(spec);
        let released = status.conditions.get("Released").filter(|released| released.status == "True");
        let host = &self.kind.host;
        let user = |account| format!("system:serviceaccount:{}:{account}", name.namespace);
        let supervision = Supervision {
            storage_namespace: place.storage_namespace.clone(),
            client: self.account(spec).map_or_else(|| host.client.clone(), |it| host.client.impersonating(&user(it))),
            max_history: spec.max_history.unwrap_or(DEFAULT_HISTORY),
            further_inputs: Fingerprint::of(&digests),
            trusts_record: digests.iter().all(|(field, digest)| status.get(field).as_str() == digest.as_deref())
                || released.is_some_and(|released| released.observed_generation == Some(subject.generation)),
            drift: match spec.drift_detection.mode.as_str() {
                "enabled" => Drift::Repaired,
                "warn" => Drift::Reported,
                _ => Drift::Ignored,
            },
            install: manner("install", &spec.install, CrdPolicy::Create)?,
            upgrade: manner("upgrade", &spec.upgrade, CrdPolicy::Skip)?,
            rollback: manner("rollback", &spec.rollback, CrdPolicy::Skip)?,
            uninstall: manner("uninstall", &spec.uninstall, CrdPolicy::Skip)?,
            test_timeout: duration("spec.test.timeout", spec.test.timeout.as_deref(), timeout)?,
            keeps_history: spec.uninstall.keep_history,
            propagation: match spec.uninstall.deletion_propagation.as_str() {
                "foreground" => Propagation::Foreground,
                "orphan" => Propagation::Orphan,
                _ => Propagation::Background,
            },
            supervisor: Arc::new(Rules {
                own: name.clone(),
                storage_namespace: place.storage_namespace,
                spec: spec.clone(),
                kind: self.kind.clone(),
            }),
        };
        let owner = Owner {
            id: self.kind.resource.id(name),
            api_version: self.kind.resource.api_version(),
            uid: subject.uid.clone(),
            operator: OPERATOR.to_owned(),
            // Deleting a suspended HelmRelease leaves its release.
            is_referenced: false,
        };
        let options = Options {
            repairs_at_once: true,
            period: if period.is_zero() { Duration::MAX } else { period.max(Duration::from_millis(100)) },
            hook_timeout: timeout,
            prunes_data: subject.annotation(PRUNE_DATA).is_some_and(|text| text.trim().eq_ignore_ascii_case("true")),
            rotation: subject.annotation(ROTATE).filter(|text| !text.is_empty()).map(Fingerprint::of),
            cascade: Propagation::of(&subject.finalizers),
            ..Options::default()
        };
        Ok(Target {
            release: place.release,
            owner,
            chart,
            rules: Arc::default(),
            options,
            supervision: Some(supervision),
        })
    }
}

/// The first expression of the spec that does not parse.
pub fn check_expressions(spec: &Spec) -> Result<(), String> {
    let check = |field: String, source: &str| match source {
        "" => Ok(()),
        _ => Expression::parse(source).map(drop).map_err(|cause| format!("{field}: {cause}")),
    };
    for (index, dependency) in spec.depends_on.iter().enumerate() {
        check(format!("spec.dependsOn[{index}].readyExpr"), &dependency.ready_expr)?;
    }
    for (index, health) in spec.health_check_exprs.iter().enumerate() {
        for (field, source) in health.expressions() {
            check(format!("spec.healthCheckExprs[{index}].{field}"), source)?;
        }
    }
    Ok(())
}

pub fn check_drift_rules(spec: &Spec) -> Result<(), String> {
    for (index, rule) in spec.drift_detection.ignore.iter().enumerate() {
        let fault = |cause| format!("spec.driftDetection.ignore[{index}].{cause}");
        rule.target.matches(&Json::Null).map_err(fault)?;
        if let Some(path) = rule.paths.iter().find(|path| !path.is_empty() && !path.starts_with('/')) {
            return Err(fault(format!("paths: {path:?} is no JSON pointer, which starts with /")));
        }
    }
    Ok(())
}

impl HealthCheck {
    fn expressions(&self) -> [(&str, &str); 3] {
        [("inProgress", &self.in_progress), ("failed", &self.failed), ("current", &self.current)]
    }
}

struct Rules {
    own: Name,
    storage_namespace: String,
    spec: Arc<Spec>,
    kind: Arc<Kind>,
}

impl Rules {
    /// One for the kind comes before one for its whole group.
    fn health_check(&self, id: &ObjectId) -> Option<&HealthCheck> {
        let of_group =
            || self.spec.health_check_exprs.iter().filter(|it| split_api_version(&it.api_version).0 == id.group);
        of_group().find(|check| check.kind == id.kind).or_else(|| of_group().find(|check| check.kind.is_empty()))
    }
}

impl Supervisor for Rules {
    fn post_render(&self, rendered: &mut Rendered) -> Result<(), String> {
        post_render(&self.spec, &self.own, rendered)
    }

    fn ignored_paths(&self, object: &Json) -> Vec<String> {
        if ["labels", "annotations"].iter().any(|section| object["metadata"][section][DRIFT_DETECTION] == "disabled") {
            return vec![String::new()];
        }
        let rules = self.spec.drift_detection.ignore.iter().filter(|rule| rule.target.matches(object) == Ok(true));
        rules.flat_map(|rule| rule.paths.iter().cloned()).collect()
    }

    fn runs_test(&self, name: &str) -> bool {
        let named = |exclude| self.spec.test.filters.iter().filter(move |filter| filter.exclude == exclude);
        self.spec.test.enable
            && named(true).all(|filter| filter.name != name)
            && (named(false).next().is_none() || named(false).any(|filter| filter.name == name))
    }

    fn judges(&self, id: &ObjectId) -> bool {
        self.health_check(id).is_some()
    }

    fn health(&self, object: &Json) -> Health {
        let (Some(check), Some(fields)) = (self.health_check(&ObjectId::of(object)), object.as_object()) else {
            return Health::Progressing("does not exist".into());
        };
        let observed = &object["status"]["observedGeneration"];
        if observed.is_number() && *observed != object["metadata"]["generation"] {
            return Health::Progressing("its controller has not seen the latest change".into());
        }
        for (field, source) in check.expressions().into_iter().filter(|(_, source)| !source.is_empty()) {
            match (Expression::parse(source).and_then(|expression| expression.holds(fields)), field) {
                (Ok(false), _) => {}
                (Ok(true), "current") => return Health::Ready,
                (Ok(true), "failed") => return Health::Failed("its health check `failed` holds".into()),
                (Ok(true), _) => return Health::Progressing("its health check `inProgress` holds".into()),
                // Its status may have yet to be written.
                (Err(cause), _) => return Health::Progressing(format!("its health check `{field}`: {cause}")),
            }
        }
        Health::Progressing("its health check `current` does not hold".into())
    }

    fn owner_with(&self, uid: &str) -> Option<String> {
        let name = self.kind.name_of(uid)?;
        // Where its own records are elsewhere, these are restored copies.
        let status = self.kind.subject(&name)?.status();
        let is_elsewhere = status.get("storageNamespace").as_str().is_some_and(|its| its != self.storage_namespace);
        (!is_elsewhere).then(|| format!("the HelmRelease {name}"))
    }
}
