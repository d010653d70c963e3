//! The objects that install an operator in a cluster.

pub(crate) mod artifacts;
mod deployment;
mod kustomized;
pub(crate) mod manager;
#[cfg(test)]
mod tests;
pub(crate) mod webhooks;

use std::collections::BTreeMap;
use std::path::PathBuf;

use opwright_engine::METRICS_PATH;
use opwright_manifest::names::is_label;
use opwright_manifest::{ObjectId, PodOverrides, PodPaths, Shape};
use opwright_watches::ClusterOperator;
use serde_json::json;

pub(crate) use deployment::Deployment;
use kustomized::Merge;
pub use manager::RunFlags;

use crate::image::Reference;
use crate::project::default_namespace;
use crate::rights::{self, Needs, RBAC};
use crate::{Error, Json, Project, documents};

/// With it, we never work at the same time as the helm-controller that we replace in its namespace.
pub const FLUX_LEASE: &str = "helm-controller-leader-election";
// A link, because the package of this crate holds nothing from outside its folder.
const POLICY_CRD: &str = include_str!("policy-crd.yaml");
/// The field of a pod in which OLM lists the namespaces to serve.
pub(crate) const TARGET_NAMESPACES: &str = "metadata.annotations['olm.targetNamespaces']";

#[derive(Default)]
pub struct Settings {
    /// By default the name that `opwright image` gives.
    pub image: Option<Reference>,
    /// By default that of the Kustomize tree, which must have been built for this one, or else `<project>-system`.
    pub namespace: Option<String>,
    pub extent: Extent,
    /// Files of WorkloadPolicy documents, which the operator enforces and its own pod obeys.
    pub policy_files: Vec<PathBuf>,
    /// Whether the operator may write the admission policies of `scope: AllPods`.
    pub admission_policies: bool,
    pub cluster_operator: Option<ClusterOperator>,
    /// Further flags for `run`.
    pub flags: Vec<String>,
    /// Any other flag in a Kustomize tree is left out.
    pub accepted_flags: RunFlags,
}

/// Which objects are printed. Whatever is printed may be piped to `kubectl delete`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Extent {
    /// No namespace and no CRD, so nothing whose deletion takes other objects with it.
    OperatorOnly,
    /// Also the project's CRDs, and the namespace if it is named after the project.
    #[default]
    Own,
    /// Also a namespace of any other name.
    WithNamespace,
}

pub struct Installation {
    /// In an order in which they can be applied.
    pub objects: Vec<Json>,
    /// The roles and bindings among them that make up for what the Kustomize tree does not grant.
    pub added_rights: Vec<ObjectId>,
    /// The operator's own Deployment, which is among them.
    pub manager: ObjectId,
    /// Its container.
    pub container: Json,
    pub warnings: Vec<String>,
}

pub(crate) fn policy_crd() -> Json {
    opwright_yaml::to_json(POLICY_CRD).expect("the embedded CRD is valid YAML")
}

/// The project's CRDs, and that of WorkloadPolicy.
pub fn crds(project: &Project) -> Vec<Json> {
    own_crds(project).chain([policy_crd()]).collect()
}

/// Every operator in a cluster shares the CRD of WorkloadPolicy, so it is no part of any one's installation.
fn own_crds(project: &Project) -> impl Iterator<Item = Json> {
    let policy = policy_crd();
    project.crds.iter().filter(move |crd| policy["metadata"]["name"] != crd.name()).map(|crd| crd.object.clone())
}

pub fn installation(project: &Project, settings: &Settings) -> Result<Installation, Error> {
    let name = &project.name;
    let built = project.built_manager();
    let own_namespace = built.map(|(_, manager)| manager.namespace_or("").to_owned());
    let namespace = settings.namespace.clone().or(own_namespace).unwrap_or_else(|| default_namespace(name));
    if !is_label(&namespace) {
        let expected = "at most 63 lower-case letters, digits and dashes";
        return Err(Error::BadName { what: "a namespace", given: namespace, expected });
    }
    if let Some(manager) = project.manager.as_ref().filter(|manager| deployment::has_policy_flag(manager))
        && built.is_none()
        && settings.policy_files.is_empty()
        && settings.extent != Extent::OperatorOnly
    {
        let error = manager.error("spec.template", "this operator enforces a policy, which the manifests would drop");
        return Err(error.help("name the policy's file with --policy").into());
    }
    let policies = opwright_engine::policy::read_policies(&settings.policy_files)?;
    let image = settings.image.clone().unwrap_or_else(|| Reference::local(name));
    let mut needs = Needs::of(project);
    let mut deployment = Deployment::new(project, &image, &settings.accepted_flags, &mut needs.warnings)?;
    if let Some(published) = &settings.cluster_operator {
        deployment.add_flag(&published.flag());
        needs.add_cluster_operator();
    }
    if settings.admission_policies {
        needs.add_admission_policies();
    }
    settings.flags.iter().for_each(|flag| deployment.add_flag(flag));
    let maker = Maker { project: name, namespace: &namespace, account: &deployment.account.clone() };

    let mut objects = Vec::new();
    if settings.extent != Extent::OperatorOnly {
        if settings.extent == Extent::WithNamespace || namespace == default_namespace(name) {
            objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
        }
        objects.extend(own_crds(project));
    }
    let around = match built {
        Some((tree, _)) => maker.additions(project, tree, &deployment, &needs),
        None => maker.surroundings(&deployment, &needs),
    };
    let added_rights = around.iter().map(ObjectId::of).filter(|id| built.is_some() && id.group == RBAC).collect();
    objects.extend(around);
    objects.extend(artifacts::objects(project, &deployment).into_iter().map(|object| maker.place(object)));
    if !policies.is_empty() {
        let documents =
            settings.policy_files.iter().map(|file| documents::read(file)).collect::<Result<Vec<_>, _>>()?;
        let documents: Vec<_> = documents.into_iter().flatten().map(|document| document.object).collect();
        let (config_map, text) = (format!("{name}-policy"), to_yaml(&documents));
        deployment.mount_policy(&config_map, &text);
        objects.push(maker.object("v1", "ConfigMap", &config_map, json!({"data": {deployment::POLICY_FILE: text}})));
    }
    let own = || maker.object("apps/v1", "Deployment", &deployment.name, json!({}));
    let mut workload = [built.map_or_else(own, |(_, manager)| manager.object.clone())];
    workload[0]["spec"] = deployment.spec;
    if deployment.labels.is_object() {
        workload[0]["metadata"]["labels"] = deployment.labels;
    }
    let labels = BTreeMap::from([("kubernetes.io/metadata.name".to_owned(), namespace.clone())]);
    let governing = policies.into_iter().filter(|policy| policy.governs(&namespace, &labels)).collect();
    Shape::new(PodOverrides::default(), PodPaths::default(), [(namespace.clone(), governing)].into())
        .apply(&mut workload)?;
    let manager = ObjectId::of(&workload[0]);
    let container = workload[0]["spec"]["template"]["spec"]["containers"][deployment.index].clone();
    objects.extend(workload);
    if let Some(tree) = &project.tree {
        let is_namespace_shared = settings.namespace.is_some() && namespace != default_namespace(name);
        let (image, extent, namespace) = (&image, settings.extent, &namespace);
        let merge = Merge { project, tree, image, extent, namespace, is_namespace_shared };
        objects = merge.with(objects, &mut needs.warnings);
    }
    Ok(Installation { objects, added_rights, manager, container, warnings: needs.warnings })
}

pub fn to_yaml(objects: &[Json]) -> String {
    objects.iter().map(|object| ["---\n", &opwright_yaml::from_json(object)].concat()).collect()
}

struct Maker<'a> {
    project: &'a str,
    namespace: &'a str,
    account: &'a str,
}

impl Maker<'_> {
    /// The account, the roles and the Service for metrics, where no Kustomize tree has them.
    fn surroundings(&self, deployment: &Deployment, needs: &Needs) -> Vec<Json> {
        let name = self.project;
        let mut objects = vec![self.object("v1", "ServiceAccount", self.account, json!({}))];
        objects.extend(self.role_and_binding("ClusterRole", "manager", needs.all().rules()));
        let at_home = Some(needs.at_home.rules()).filter(|rules| !rules.is_empty());
        objects.extend(at_home.into_iter().flat_map(|rules| self.role_and_binding("Role", "manager", rules)));
        objects.extend(self.role_and_binding("Role", "leader-election", rights::for_lease(&deployment.lease).rules()));
        let reader = json!({"rules": [{"nonResourceURLs": [METRICS_PATH], "verbs": ["get"]}]});
        objects.push(self.object(&format!("{RBAC}/v1"), "ClusterRole", &format!("{name}-metrics-reader"), reader));
        let service = json!({"spec": deployment.metrics_service()});
        objects.push(self.object("v1", "Service", &format!("{name}-metrics"), service));
        objects
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, mut body: Json) -> Json {
        (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
        body["metadata"] = json!({"name": name, "labels": {"app.kubernetes.io/name": self.project}});
        if !kind.starts_with("Cluster") {
            body["metadata"]["namespace"] = self.namespace.into();
        }
        body
    }

    fn place(&self, mut object: Json) -> Json {
        object["metadata"]["namespace"] = self.namespace.into();
        object
    }

    /// The names are Operator SDK's, so that these replace the roles of an operator that it installed.
    fn role_and_binding(&self, kind: &str, purpose: &str, rules: Vec<Json>) -> [Json; 2] {
        let (api_version, role) = (format!("{RBAC}/v1"), format!("{}-{purpose}-role", self.project));
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": self.account, "namespace": self.namespace}],
        });
        [
            self.object(&api_version, kind, &role, json!({"rules": rules})),
            self.object(&api_version, &format!("{kind}Binding"), &format!("{role}binding"), binding),
        ]
    }
}
