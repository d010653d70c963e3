//! Sorts the objects of a Kustomize tree into the parts of a bundle.

use std::collections::{BTreeMap, BTreeSet};

use opwright_manifest::{items, split_api_version, text};
use serde_json::json;

use super::CSV;
use crate::image::Reference;
use crate::install::manager::{account_of, other_objects};
use crate::install::webhooks::{self, CONFIGURATIONS, Server, Webhook};
use crate::install::{Deployment, TARGET_NAMESPACES};
use crate::kustomize::{Tree, is_among_samples, is_scorecard};
use crate::rights::Needs;
use crate::rights::granted::{Grant, Lacking, binds, grants, is_account};
use crate::{Document, Error, Json, Project};

pub(super) const SCORECARD_FOLDER: &str = "tests/scorecard/";

/// What OLM installs from a file of its own, beside CRDs.
const FILE_KINDS: [&str; 20] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "ConsoleCLIDownload",
    "ConsoleLink",
    "ConsolePlugin",
    "ConsoleQuickStart",
    "ConsoleYAMLSample",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "PodMonitor",
    "PriorityClass",
    "PrometheusRule",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "ServiceMonitor",
    "VerticalPodAutoscaler",
];
/// The fields of an admission webhook that a ClusterServiceVersion has under the same name.
const WEBHOOK_FIELDS: [&str; 8] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "reinvocationPolicy",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

/// Every object of the tree is in one of these, or is named in a warning. Namespaces are OLM's business.
#[derive(Default)]
pub(super) struct Parts {
    pub examples: Vec<Json>,
    /// Those beside the operator's.
    pub deployments: Vec<Json>,
    pub permissions: Vec<Json>,
    pub cluster_permissions: Vec<Json>,
    pub webhooks: Vec<Json>,
    /// By their paths in the bundle.
    pub files: BTreeMap<String, Json>,
}

impl Parts {
    pub fn of(
        project: &Project,
        tree: &Tree,
        image: &Reference,
        operator: &Deployment,
        needs: &mut Needs,
    ) -> Result<Self, Error> {
        let mut parts = Self::default();
        let accounts: BTreeSet<_> = tree.of_kind("Deployment").map(account_of).collect();
        accounts.iter().for_each(|account| parts.add_permissions(project, tree, account, operator, needs));
        let warnings = &mut needs.warnings;
        parts.webhooks = webhooks::all(tree).iter().filter_map(|webhook| definition(webhook, warnings)).collect();
        for mut document in other_objects(tree, image, warnings) {
            let kind = document.kind().to_owned();
            if project.is_resource(&document) {
                parts.examples.push(document.object);
            } else if kind == "Deployment" {
                parts.deployments.push(deployment_of(document));
            } else if is_scorecard(&document) {
                parts.add_file(format!("{SCORECARD_FOLDER}config.yaml"), document)?;
            } else if FILE_KINDS.contains(&kind.as_str()) {
                if needs_file(&mut document, tree, &accounts, warnings) {
                    parts.add_file(file_name(&document), document)?;
                }
            } else if ![CSV, "Namespace"].contains(&kind.as_str()) && !CONFIGURATIONS.contains(&kind.as_str()) {
                warnings
                    .push(document.remark("kind", &format!("{document} is left out: a bundle cannot hold that kind")));
            }
        }
        Ok(parts)
    }

    /// OLM gives the rules to the account in whichever namespace it installs the operator.
    fn add_permissions(&mut self, project: &Project, tree: &Tree, account: &str, operator: &Deployment, needs: &Needs) {
        let granted = grants(tree, account);
        let (wide, local): (Vec<_>, Vec<_>) = granted.iter().partition(|grant| grant.is_cluster_wide());
        let [mut wide, mut local] =
            [wide, local].map(|grants| Vec::from_iter(grants.into_iter().flat_map(Grant::rules).cloned()));
        if account == operator.account {
            let lacking = Lacking::of(project, needs, &operator.lease, &granted);
            wide.extend(lacking.everywhere.rules());
            local.extend(lacking.at_home.rules());
        }
        for (list, rules) in [(&mut self.cluster_permissions, wide), (&mut self.permissions, local)] {
            list.extend((!rules.is_empty()).then(|| json!({"serviceAccountName": account, "rules": rules})));
        }
    }

    fn add_file(&mut self, path: String, mut document: Document) -> Result<(), Error> {
        if self.files.contains_key(&path) {
            let message = format!("a bundle has one namespace, so this and another object would both be {path}");
            return Err(document.error("metadata.name", message).into());
        }
        document.object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("namespace"));
        self.files.insert(path, document.object);
        Ok(())
    }
}

/// False for the accounts, roles and bindings that the permissions stand for. A binding loses the subjects that they do.
fn needs_file(document: &mut Document, tree: &Tree, accounts: &BTreeSet<&str>, warnings: &mut Vec<String>) -> bool {
    let is_ours = |subject: &Json| accounts.iter().any(|account| is_account(subject, account));
    let has_rules = |role: &Document| role.object["aggregationRule"].is_null();
    match document.kind() {
        "ServiceAccount" if accounts.contains(document.name()) => {
            let object = &document.object;
            if !object["imagePullSecrets"].is_null() || !object["metadata"]["annotations"].is_null() {
                let message = format!("OLM makes {document} itself, with no annotations and no pull secrets");
                warnings.push(document.remark("kind", &message));
            }
            false
        }
        "Role" | "ClusterRole" => {
            let bindings = tree.objects.iter().filter(|binding| binds(binding, document));
            let subjects: Vec<_> = bindings.flat_map(|binding| items(&binding.object["subjects"])).collect();
            // Another role may gather its rules by a label.
            let labels = document.object["metadata"]["labels"].as_object().into_iter().flatten();
            let is_gathered = labels.map(|(key, _)| key).any(|key| key.contains("aggregate-to"));
            subjects.is_empty() || !subjects.into_iter().all(is_ours) || !has_rules(document) || is_gathered
        }
        "RoleBinding" | "ClusterRoleBinding" if items(&document.object["subjects"]).iter().any(is_ours) => {
            if !tree.objects.iter().any(|role| binds(document, role) && has_rules(role)) {
                let message = format!(
                    "the rules that {document} grants are not in the tree, so it is shipped as it is, and holds only \
                     for the namespace that its subject names"
                );
                warnings.push(document.remark("roleRef", &message));
                return true;
            }
            let home = document.namespace_or("");
            let is_elsewhere = tree.of_kind("Deployment").all(|deployment| deployment.namespace_or("") != home);
            if document.kind() == "RoleBinding" && !home.is_empty() && is_elsewhere {
                let message = format!("OLM grants the rules of {document} in the operator's namespaces, not in {home}");
                warnings.push(document.remark("metadata.namespace", &message));
            }
            let others = Vec::from_iter(items(&document.object["subjects"]).iter().filter(|to| !is_ours(to)).cloned());
            document.object["subjects"] = others.clone().into();
            !others.is_empty()
        }
        _ => {
            if is_among_samples(document) {
                let message = format!("{document} is no example, so it is installed with the operator");
                warnings.push(document.remark("kind", &message));
            }
            true
        }
    }
}

/// The name is Operator SDK's, so that the file replaces the one that `make bundle` wrote.
fn file_name(document: &Document) -> String {
    let (group, version) = split_api_version(document.api_version());
    let kind = document.kind().to_lowercase();
    let words = Vec::from_iter([document.name(), group, version, &kind].into_iter().filter(|word| !word.is_empty()));
    format!("manifests/{}.yaml", words.join("_").replace('/', "-"))
}

fn deployment_of(mut document: Document) -> Json {
    let containers = document.object.pointer_mut("/spec/template/spec/containers").and_then(Json::as_array_mut);
    let lists = containers.into_iter().flatten().filter_map(|container| container.get_mut("env")?.as_array_mut());
    for variable in lists.flatten().filter(|variable| variable["name"] == "WATCH_NAMESPACE") {
        *variable = json!({"name": "WATCH_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": TARGET_NAMESPACES}}});
    }
    entry(document.name(), &document.object["metadata"]["labels"], &document.object["spec"])
}

/// A Deployment as a ClusterServiceVersion lists it.
pub(super) fn entry(name: &str, labels: &Json, spec: &Json) -> Json {
    let mut entry = json!({"name": name, "spec": spec});
    if labels.is_object() {
        entry["label"] = labels.clone();
    }
    entry
}

/// OLM makes the configuration, the Service and the certificate from it.
fn definition(webhook: &Webhook, warnings: &mut Vec<String>) -> Option<Json> {
    let Webhook { owner, settings, server } = webhook;
    let name = settings["name"].as_str().unwrap_or(owner.name());
    let Some(Server { service, deployment }) = server else {
        let message = format!("OLM will not set up the webhook {name}: no Deployment of the tree answers it");
        warnings.push(owner.remark("kind", &message));
        return None;
    };
    let called = &settings["clientConfig"]["service"];
    let port = called["port"].as_u64().unwrap_or(443);
    let listed = items(&service.object["spec"]["ports"]).iter().find(|listed| listed["port"] == port);
    let target = listed.and_then(|listed| listed.get("targetPort")).cloned().unwrap_or(port.into());
    let mut definition = json!({
        "generateName": name,
        "deploymentName": deployment.name(),
        "containerPort": port,
        "targetPort": target,
        "webhookPath": called["path"].as_str().unwrap_or("/"),
        "sideEffects": "None",
    });
    if owner.is_crd() {
        definition["type"] = "ConversionWebhook".into();
        definition["conversionCRDs"] = json!([owner.name()]);
        definition["admissionReviewVersions"] = settings["conversionReviewVersions"].clone();
        return Some(definition);
    }
    definition["type"] = text(&owner.object["kind"]).replace("WebhookConfiguration", "AdmissionWebhook").into();
    for (key, value) in settings.as_object()? {
        if WEBHOOK_FIELDS.contains(&key.as_str()) {
            definition[key] = value.clone();
        } else if !["name", "clientConfig"].contains(&key.as_str()) {
            warnings.push(owner.remark("webhooks", &format!("the webhook {name} loses its {key}, which OLM lacks")));
        }
    }
    Some(definition)
}
