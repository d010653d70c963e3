//! Finds the Kustomization that applies a cluster's folder, and what a new cluster needs before that can run.

use opwright_cluster::Name;
use opwright_manifest::{ObjectId, plural_of};
use serde_json::{Value as Json, json};

use super::{Repository, Trouble};
use crate::kustomization::{self, Written};
use crate::sources::{SourceKind, generator};
use crate::working_tree::FLUX_SYSTEM;

/// For a folder that no Kustomization applies, where Flux's usual name is taken.
const SPARE_NAME: &str = "working-tree";
/// What the first Kustomization may need of its own objects: its rights and its variables.
const NEEDED_FIRST: [&str; 8] =
    ["Namespace", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ConfigMap", "Secret"];

const NOTIFICATION: &str = "notification.toolkit.fluxcd.io";
const IMAGE: &str = "image.toolkit.fluxcd.io";
/// The kinds of Flux's for which we have no CRD: group, kind and versions, the stored one first.
const OTHER_KINDS: [(&str, &str, &[&str]); 7] = [
    (NOTIFICATION, "Alert", &["v1beta3", "v1beta2"]),
    (NOTIFICATION, "Provider", &["v1beta3", "v1beta2"]),
    (NOTIFICATION, "Receiver", &["v1", "v1beta2"]),
    (IMAGE, "ImagePolicy", &["v1", "v1beta2"]),
    (IMAGE, "ImageRepository", &["v1", "v1beta2"]),
    (IMAGE, "ImageUpdateAutomation", &["v1", "v1beta2"]),
    (generator::GROUP, generator::KIND, &["v1beta1"]),
];

/// Takes any object of the kind. With flux-operator, a repository has such objects without their CRDs.
fn loose_crd(group: &str, kind: &str, versions: &[&str]) -> Json {
    let (plural, schema) = (plural_of(kind), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let version = |name: &&str| {
        json!({
            "name": name,
            "served": true,
            "storage": *name == versions[0],
            "schema": {"openAPIV3Schema": schema},
            "subresources": {"status": {}},
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": Vec::from_iter(versions.iter().map(version)),
        },
    })
}

/// The sources that flux-operator or `flux bootstrap` would make. Their URLs are never asked.
pub(super) fn usual_sources() -> [Json; 2] {
    [("GitRepository", "https"), ("OCIRepository", "oci")].map(|(kind, scheme)| {
        json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": kind,
            "metadata": {"name": FLUX_SYSTEM, "namespace": FLUX_SYSTEM},
            "spec": {"url": format!("{scheme}://working-tree.invalid/repository"), "interval": "10m"},
        })
    })
}

fn usual_kustomization(name: &str, folder: &str) -> Result<Written, String> {
    Written::read(&json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": name, "namespace": FLUX_SYSTEM},
        "spec": {
            "sourceRef": {"kind": "GitRepository", "name": FLUX_SYSTEM},
            "path": format!("./{folder}"),
            "interval": "10m",
            "prune": true,
            "decryption": {"provider": "sops"},
        },
    }))
}

impl Repository {
    /// It is the folder's own, else the cluster's, else one as Flux would make it.
    pub(super) async fn entry(&self) -> Result<Written, String> {
        let (site, folder) = (&self.site, &self.folder);
        let objects = usual_kustomization(FLUX_SYSTEM, folder)?.peek(site).await.map_err(Trouble::into_message)?;
        objects.iter().filter(|object| SourceKind::of(object).is_some()).for_each(|source| site.add(source));
        let live = site.live(kustomization::GROUP, kustomization::KIND).await?;
        let all = objects.iter().filter(|object| Written::is_one(object)).chain(&live);
        let mut all: Vec<_> = all.filter_map(|object| Written::read(object).ok()).collect();
        let is_taken = all.iter().any(|written| written.name == Name::new(FLUX_SYSTEM, FLUX_SYSTEM));
        let Some(position) = all.iter().position(|written| written.applies(site, folder)) else {
            return usual_kustomization(if is_taken { SPARE_NAME } else { FLUX_SYSTEM }, folder);
        };
        let entry = all.swap_remove(position);
        if !entry.has_variables(site, true) {
            // They may be among its own objects. If this fails, so does its build, which tells why.
            let own = entry.peek(site).await.unwrap_or_default();
            own.iter().filter(|it| it["kind"] == "ConfigMap" || it["kind"] == "Secret").for_each(|it| site.add(it));
        }
        Ok(entry)
    }

    /// What an empty cluster must be given, in order, so that the operator applies the rest.
    pub async fn seeds(&self) -> Result<Vec<Json>, String> {
        let entry = self.entry().await?;
        let planned = entry.plan(&self.site).await.map_err(Trouble::into_message)?;
        let is_needed = |object: &&Json| {
            let id = ObjectId::of(object);
            let is_near = id.namespace.is_empty() || id.namespace == entry.name.namespace;
            let is_own_source = SourceKind::of(object).is_some() && self.is_working_tree(object);
            is_own_source || (is_near && !id.is_crd() && NEEDED_FIRST.contains(&id.kind.as_str()))
        };
        let mut seeds: Vec<Json> = planned.objects().filter(is_needed).cloned().collect();
        let crds: Vec<_> = planned.objects().filter(|object| ObjectId::of(object).is_crd()).cloned().collect();
        let defined = self.site.objects().kinds(&crds);
        for (group, kind, versions) in OTHER_KINDS {
            seeds.extend(defined.preferred(group, kind).is_none().then(|| loose_crd(group, kind, versions)));
        }
        for source in usual_sources() {
            if !seeds.iter().any(|seed| ObjectId::of(seed) == ObjectId::of(&source)) {
                seeds.push(source);
            }
        }
        let own = planned.objects().find(|object| ObjectId::of(object) == ObjectId::of(&entry.object));
        seeds.push(own.unwrap_or(&entry.object).clone());
        Ok(seeds)
    }
}
