//! CRDs that take anything, for the kinds of other operators that a chart makes.

use anyhow::Result;
use opwright_explore::apis::is_built_in_group;
use opwright_explore::{MADE_UP, Trial};
use opwright_manifest::names::{is_label, is_subdomain};
use opwright_manifest::{ObjectId, plural_of, split_api_version, text};
use serde_json::{Value as Json, json};

use super::bench::Bench;

/// Kinds without a namespace whose names do not say so.
const CLUSTER_SCOPED: [&str; 3] = ["SecurityContextConstraints", "GatewayClass", "ConsoleLink"];

impl Bench<'_> {
    /// Defines each kind of the trial's that neither the cluster nor the chart does.
    pub async fn stand_in_for(&self, trial: &Trial) -> Result<()> {
        let objects = || trial.objects.iter().map(|object| &object.json);
        for object in objects() {
            let (id, api_version) = (ObjectId::of(object), text(&object["apiVersion"]));
            let defines_it = |crd: &Json| crd["spec"]["group"] == *id.group && crd["spec"]["names"]["kind"] == *id.kind;
            let (group, version) = split_api_version(api_version);
            let is_custom = group.contains('.') && !is_built_in_group(group) && !api_version.contains(MADE_UP);
            let is_well_named = is_subdomain(group) && is_label(version) && is_label(&id.kind.to_lowercase());
            let is_served = self.discovery.catalog().preferred(group, &id.kind).is_some();
            if !is_custom || !is_well_named || is_served || objects().any(defines_it) {
                continue;
            }
            self.put(&[definition(&id, version)], "").await?;
            let wait = self.wait();
            while self.discovery.resolve(api_version, &id.kind).await.is_err() && wait.goes_on().await {}
            self.note(format!("{} of {group} is not installed, so a CRD that takes anything stood in for it", id.kind));
        }
        Ok(())
    }
}

fn definition(ObjectId { group, kind, .. }: &ObjectId, version: &str) -> Json {
    let is_cluster_scoped = kind.starts_with("Cluster") || CLUSTER_SCOPED.contains(&kind.as_str());
    let (plural, schema) = (plural_of(kind), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        // The groups of Kubernetes' own projects need this annotation.
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": if is_cluster_scoped { "Cluster" } else { "Namespaced" },
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
