//! A Kustomization's spec, in any of its versions.

use std::collections::BTreeMap;
use std::time::Duration;

use opwright_apply::{ApplyOptions, Drift, TakeOwnership};
use opwright_engine::values_from::Kind;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::common::{Kustomize, Metadata, Reference};
use crate::dependencies::Dependency;
use crate::health_checks::HealthChecks;
use crate::interval::duration;
use crate::selection::IgnoreRules;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub source_ref: Reference,
    pub path: String,
    interval: Option<String>,
    retry_interval: Option<String>,
    timeout: Option<String>,
    pub depends_on: Vec<Dependency>,
    pub service_account_name: String,
    pub kube_config: Option<Json>,

    pub target_namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub components: Vec<String>,
    pub ignore_missing_components: bool,
    #[serde(flatten)]
    pub kustomize: Kustomize,
    pub build_metadata: Vec<String>,
    pub decryption: Option<Decryption>,
    pub post_build: Option<PostBuild>,
    pub common_metadata: Metadata,

    pub force: bool,
    pub ignore: IgnoreRules,
    pub prune: bool,
    pub deletion_policy: DeletionPolicy,
    pub wait: bool,
    pub health_checks: Vec<Reference>,
    pub health_check_exprs: HealthChecks,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Decryption {
    pub secret_ref: Option<Reference>,
    service_account_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PostBuild {
    pub substitute: BTreeMap<String, String>,
    pub substitute_from: Vec<VariablesReference>,
    pub substitute_strategy: String,
}

#[derive(Deserialize)]
pub struct VariablesReference {
    pub kind: Kind,
    pub name: String,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum DeletionPolicy {
    #[default]
    MirrorPrune,
    Delete,
    WaitForTermination,
    Orphan,
}

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub interval: Duration,
    pub retry_interval: Duration,
    pub timeout: Duration,
}

impl Spec {
    pub fn times(&self) -> Result<Times, String> {
        let interval = duration("spec.interval", self.interval.as_deref(), Duration::ZERO)?;
        let timeout = duration("spec.timeout", self.timeout.as_deref(), interval.saturating_sub(SHORTEST_TIMEOUT))?;
        let retry_interval = duration("spec.retryInterval", self.retry_interval.as_deref(), interval)?;
        Ok(Times { interval, retry_interval, timeout: timeout.max(SHORTEST_TIMEOUT) })
    }

    /// The field that asks for what we lack, if there is one.
    pub fn unsupported(&self) -> Option<&'static str> {
        let logs_in = self.decryption.as_ref().is_some_and(|decryption| !decryption.service_account_name.is_empty());
        (self.kube_config.is_some().then_some("spec.kubeConfig"))
            .or(logs_in.then_some("spec.decryption.serviceAccountName"))
    }

    pub fn apply_options(&self) -> ApplyOptions {
        let drift = if self.ignore.is_empty() { Drift::Reapply } else { Drift::Correct };
        ApplyOptions { take_ownership: TakeOwnership::Always, recreate: self.force, drift, ..ApplyOptions::default() }
    }

    pub fn deletes_objects(&self) -> bool {
        match self.deletion_policy {
            DeletionPolicy::MirrorPrune => self.prune,
            DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => true,
            DeletionPolicy::Orphan => false,
        }
    }
}
