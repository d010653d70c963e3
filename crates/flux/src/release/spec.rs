//! A HelmRelease's spec, in any of its versions.

use opwright_cluster::Name;
use opwright_engine::values_from;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::digest;
use crate::FeatureGates;
use crate::common::{Kustomize, Metadata, Reference, namespace_or};
use crate::dependencies::Dependency;
use crate::health_checks::HealthChecks;
use crate::selection::IgnoreRules;

const LONGEST_NAME: usize = 53;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub chart: Option<ChartTemplate>,
    pub chart_ref: Option<Reference>,
    pub interval: Option<String>,
    pub timeout: Option<String>,
    release_name: String,
    target_namespace: String,
    storage_namespace: String,
    pub max_history: Option<usize>,
    pub service_account_name: String,
    pub kube_config: Option<Json>,
    pub depends_on: Vec<Dependency>,
    pub values: Option<Map<String, Json>>,
    pub values_from: Vec<ValuesReference>,
    pub install: Action,
    pub upgrade: Action,
    pub rollback: Action,
    pub uninstall: Action,
    pub test: Test,
    pub drift_detection: DriftDetection,
    pub post_renderers: Vec<PostRenderer>,
    pub post_render_strategy: String,
    pub common_metadata: Option<Metadata>,
    pub health_check_exprs: HealthChecks,
    pub wait_strategy: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChartTemplate {
    pub metadata: Metadata,
    /// It becomes a HelmChart's spec.
    pub spec: Map<String, Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ValuesReference {
    kind: values_from::Kind,
    name: String,
    values_key: Option<String>,
    target_path: Option<String>,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    literal: bool,
}

/// What `install`, `upgrade`, `rollback` and `uninstall` can hold between them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Action {
    pub timeout: Option<String>,
    pub disable_hooks: bool,
    pub disable_wait: bool,
    pub disable_wait_for_jobs: bool,
    pub disable_take_ownership: bool,
    pub disable_schema_validation: bool,
    pub cleanup_on_fail: bool,
    pub create_namespace: bool,
    pub crds: String,
    #[serde(rename = "skipCRDs")]
    pub skip_crds: bool,
    pub remediation: Remediation,
    pub strategy: Strategy,
    pub server_side_apply: Json,
    pub preserve_values: bool,
    pub chart_name_change_strategy: String,
    pub keep_history: bool,
    pub deletion_propagation: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Remediation {
    /// Below zero for no end.
    pub retries: i64,
    pub ignore_test_failures: Option<bool>,
    pub remediate_last_failure: Option<bool>,
    pub strategy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub name: String,
    pub retry_interval: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Test {
    pub enable: bool,
    pub ignore_failures: bool,
    pub timeout: Option<String>,
    pub filters: Vec<TestFilter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TestFilter {
    pub name: String,
    pub exclude: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DriftDetection {
    pub mode: String,
    pub ignore: IgnoreRules,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct PostRenderer {
    pub kustomize: Kustomize,
}

/// Where a release is. A change of any part makes it another release.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub release: Name,
    pub storage_namespace: String,
}

impl Spec {
    /// Fills in what feature gates change the default of.
    pub fn with_defaults(mut self, gates: FeatureGates) -> Self {
        for strategy in [&mut self.install.strategy, &mut self.upgrade.strategy] {
            if gates.default_to_retry_on_failure && strategy.name.is_empty() {
                strategy.name = "RetryOnFailure".into();
            }
        }
        if gates.use_helm3_defaults && self.post_render_strategy.is_empty() {
            self.post_render_strategy = "nohooks".into();
        }
        self
    }

    pub fn place(&self, own: &Name) -> Place {
        let mut name = match (self.release_name.as_str(), self.target_namespace.as_str()) {
            ("", "") => own.name.clone(),
            ("", target) => format!("{target}-{}", own.name),
            (name, _) => name.to_owned(),
        };
        if name.len() > LONGEST_NAME {
            name = format!(
                "{}-{}",
                &name[..name.floor_char_boundary(40)],
                &digest::of_text(&name)["sha256:".len()..][..12]
            );
        }
        Place {
            release: Name::new(namespace_or(&self.target_namespace, own), &name),
            storage_namespace: namespace_or(&self.storage_namespace, own).to_owned(),
        }
    }

    /// A field that is set and that we do not implement.
    pub fn unsupported(&self) -> Option<&'static str> {
        let template = |field| self.chart.as_ref().and_then(|chart| chart.spec.get(field)).unwrap_or(&Json::Null);
        let verify = template("verify");
        let fields = [
            ("spec.kubeConfig", self.kube_config.is_some()),
            ("spec.chart.spec.verify without a secretRef", verify.is_object() && verify["secretRef"].is_null()),
            ("spec.chart.spec.verify.provider notation", verify["provider"] == "notation"),
            ("spec.chart.spec.sourceRef.kind Bucket", template("sourceRef")["kind"] == "Bucket"),
        ];
        fields.into_iter().find(|(_, is_set)| *is_set).map(|(field, _)| field)
    }

    /// For what is asked for and done in another way, to the same end.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let actions = [("install", &self.install), ("upgrade", &self.upgrade), ("rollback", &self.rollback)];
        let is_client_side =
            |action: &Action| action.server_side_apply == false || action.server_side_apply == "disabled";
        let applies = actions.into_iter().filter(move |(_, action)| is_client_side(action));
        let legacy = (self.wait_strategy["name"] == "legacy")
            .then_some("spec.waitStrategy has no effect: readiness goes by kstatus");
        applies
            .map(|(name, _)| {
                format!("spec.{name}.serverSideApply has no effect: objects are always applied server-side")
            })
            .chain(legacy.map(str::to_owned))
    }
}

impl ValuesReference {
    pub fn reference(&self) -> values_from::Reference {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        values_from::Reference {
            kind: self.kind,
            name: self.name.clone(),
            values_key: given(&self.values_key),
            target_path: given(&self.target_path),
            optional: self.optional,
            is_typed: !self.literal,
            is_label_waived: true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_as_flux_cuts_it() {
        let spec = Spec { target_namespace: "a-very-lengthy-target-namespace".into(), ..Spec::default() };
        let place = spec.place(&Name::new("own", "with-a-nice-object-name"));
        assert_eq!(place.release.name, "a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3");
        assert_eq!(place.storage_namespace, "own");
    }
}
