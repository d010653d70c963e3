//! The fields that Kustomize knows in Kubernetes' kinds.
//!
//! The lists have gaps, such as a ReplicaSet's service account. They are kept, because output must not differ.
//! A kind is written `Kind`, `group/Kind` or `group/version/Kind`, and a path may have alternatives in braces.

use std::sync::{LazyLock, OnceLock};

use super::{FieldSpec, NameReference, SECTIONS, Section, Specs, sorted};
use crate::id::{FIRST_KINDS, Gvk, LAST_KINDS};

/// Kinds, separated by spaces, and a path that they all have.
type Row<'a> = (&'a str, &'a str);

const ANY: &str = "*";
const BINDINGS: &str = "rbac.authorization.k8s.io/RoleBinding rbac.authorization.k8s.io/ClusterRoleBinding";

const TEMPLATE_LABELS: [Row; 4] = [
    (ANY, "metadata/labels"),
    (
        "/v1/ReplicationController Deployment ReplicaSet DaemonSet apps/StatefulSet batch/Job",
        "spec/template/metadata/labels",
    ),
    ("apps/StatefulSet", "spec/volumeClaimTemplates[]/metadata/labels"),
    ("batch/CronJob", "spec/jobTemplate/{,spec/template/}metadata/labels"),
];
const REQUIRED_SELECTORS: [Row; 2] = [
    ("/v1/Service /v1/ReplicationController", "spec/selector"),
    ("Deployment ReplicaSet DaemonSet apps/StatefulSet", "spec/selector/matchLabels"),
];
const OPTIONAL_SELECTORS: [Row; 5] = [
    (
        "apps/Deployment apps/StatefulSet",
        "spec/template/spec/affinity/pod{,Anti}Affinity/{preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm,\
         requiredDuringSchedulingIgnoredDuringExecution}/labelSelector/matchLabels",
    ),
    ("apps/Deployment apps/StatefulSet", "spec/template/spec/topologySpreadConstraints/labelSelector/matchLabels"),
    ("batch/Job policy/PodDisruptionBudget", "spec/selector/matchLabels"),
    ("batch/CronJob", "spec/jobTemplate/spec/selector/matchLabels"),
    ("networking.k8s.io/NetworkPolicy", "spec/{,ingress/from/,egress/to/}podSelector/matchLabels"),
];
const ANNOTATIONS: [Row; 3] = [
    (ANY, "metadata/annotations"),
    (
        "/v1/ReplicationController Deployment ReplicaSet DaemonSet StatefulSet batch/Job",
        "spec/template/metadata/annotations",
    ),
    ("batch/CronJob", "spec/jobTemplate/{,spec/template/}metadata/annotations"),
];

/// Each list is made when it is first needed, since making them all takes longer than a small build does.
pub fn section(section: Section) -> &'static Specs {
    static MADE: [OnceLock<Specs>; SECTIONS.len()] = [const { OnceLock::new() }; _];
    MADE[section as usize].get_or_init(|| sorted(make_section(section)))
}

pub static NAME_REFERENCES: LazyLock<Vec<NameReference>> = LazyLock::new(make_name_references);

fn make_section(section: Section) -> Vec<FieldSpec> {
    let both = |created: &[Row<'_>], optional: &[Row<'_>]| [specs(created, true), specs(optional, false)].concat();
    match section {
        Section::NamePrefix | Section::NameSuffix => specs(&[(ANY, "metadata/name")], false),
        Section::Namespace => both(
            &[("Namespace", "metadata/name"), ("apiregistration.k8s.io/APIService", "spec/service/namespace")],
            &[(
                "apiextensions.k8s.io/CustomResourceDefinition",
                "spec/conversion/webhook/clientConfig/service/namespace",
            )],
        ),
        Section::CommonLabels => both(&[&REQUIRED_SELECTORS[..], &TEMPLATE_LABELS].concat(), &OPTIONAL_SELECTORS),
        Section::Labels => Vec::new(),
        Section::TemplateLabels => specs(&TEMPLATE_LABELS, true),
        Section::CommonAnnotations => specs(&ANNOTATIONS, true),
        Section::VarReference => var_references(),
        Section::Images => specs(
            &[(ANY, "spec/{,template/spec/}{containers[]/image,initContainers[]/image,volumes[]/image/reference}")],
            true,
        ),
        Section::Replicas => {
            specs(&[("Deployment ReplicationController ReplicaSet StatefulSet", "spec/replicas")], true)
        }
    }
}

fn var_references() -> Vec<FieldSpec> {
    let in_containers = "{containers,initContainers}/{args,command,env/value,volumeMounts/mountPath}";
    specs(
        &[
            ("Pod", &format!("spec/{in_containers}")),
            ("DaemonSet Deployment Job ReplicaSet StatefulSet", &format!("spec/template/spec/{in_containers}")),
            ("CronJob", &format!("spec/jobTemplate/spec/template/spec/{in_containers}")),
            ("Pod", "spec/volumes/nfs/server"),
            ("DaemonSet Deployment Job ReplicaSet", "spec/template/spec/volumes/nfs/server"),
            ("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server"),
            ("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server"),
            ("PersistentVolume", "spec/nfs/server"),
            ("Deployment", "spec/template/metadata/annotations"),
            ("Ingress", "spec/{rules/host,tls/hosts,tls/secretName}"),
            ("Service", "spec/ports/{port,targetPort}"),
            (ANY, "metadata/{labels,annotations}"),
        ],
        false,
    )
}

fn make_name_references() -> Vec<NameReference> {
    let in_pods = |pods: &[Row<'_>], paths: &[&str]| -> Vec<FieldSpec> {
        let rows = pods.iter().flat_map(|(kinds, pod)| paths.iter().map(move |path| (*kinds, format!("{pod}/{path}"))));
        rows.flat_map(|(kinds, path)| specs(&[(kinds, &path)], false)).collect()
    };
    let cron_job = ("CronJob", "spec/jobTemplate/spec/template/spec");
    let workloads = ("Deployment ReplicaSet DaemonSet StatefulSet Job", "spec/template/spec");
    let data_users = [("/v1/Pod", "spec"), ("PodTemplate", "template/spec"), workloads, cron_job];
    let controllers = ("StatefulSet Deployment ReplicationController Job DaemonSet", "spec/template/spec");
    let other_users = [("Pod", "spec"), controllers, cron_job];

    let config_maps = in_pods(
        &data_users,
        &[
            "volumes/{,projected/sources/}configMap/name",
            "{containers,initContainers}/{env/valueFrom/configMapKeyRef,envFrom/configMapRef}/name",
        ],
    );
    let secrets = in_pods(
        &data_users,
        &[
            "{volumes/secret/secretName,volumes/projected/sources/secret/name,imagePullSecrets/name}",
            "{containers,initContainers}/{env/valueFrom/secretKeyRef,envFrom/secretRef}/name",
        ],
    );
    let mut references = Vec::new();
    let mut add = |targets: &str, mut referrers: Vec<FieldSpec>, rows: &[Row<'_>]| {
        referrers.extend(specs(rows, false));
        let referrers = Specs::from(referrers);
        references.extend(
            targets.split(' ').map(|target| NameReference { target: gvk(target).into(), referrers: referrers.clone() }),
        );
    };
    add(
        "Deployment ReplicationController ReplicaSet StatefulSet",
        vec![],
        &[("HorizontalPodAutoscaler", "spec/scaleTargetRef/name")],
    );
    add(
        "/v1/ConfigMap",
        config_maps,
        &[
            ("Node", "spec/configSource/configMap"),
            ("Role ClusterRole", "rules/resourceNames"),
            ("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap"),
        ],
    );
    add(
        "/v1/Secret",
        secrets,
        &[
            ("Ingress", "spec/tls/secretName"),
            ("Ingress", r"metadata/annotations/{,nginx.}ingress.kubernetes.io\/auth-secret"),
            ("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret"),
            ("ServiceAccount", "imagePullSecrets/name"),
            ("StorageClass", "parameters/{secretName,adminSecretName,userSecretName,secretRef}"),
            ("Role ClusterRole", "rules/resourceNames"),
            ("serving.knative.dev/v1/Service", "spec/template/spec/containers/env/valueFrom/secretKeyRef/name"),
            ("PersistentVolume", "spec/azureFile/secretName"),
        ],
    );
    add(
        "/v1/Service",
        vec![],
        &[
            ("apps/StatefulSet", "spec/serviceName"),
            ("Ingress", "spec/{,rules/http/paths/}backend/serviceName"),
            ("Ingress", "spec/{defaultBackend,rules/http/paths/backend}/service/name"),
            ("apiregistration.k8s.io/APIService", "spec/service/name"),
            ("admissionregistration.k8s.io/ValidatingWebhookConfiguration", "webhooks/clientConfig/service"),
            ("admissionregistration.k8s.io/MutatingWebhookConfiguration", "webhooks/clientConfig/service"),
        ],
    );
    add("rbac.authorization.k8s.io/Role", vec![], &[("rbac.authorization.k8s.io/RoleBinding", "roleRef/name")]);
    add("rbac.authorization.k8s.io/ClusterRole", vec![], &[(BINDINGS, "roleRef/name")]);
    add("/v1/ServiceAccount", in_pods(&other_users, &["serviceAccountName"]), &[(BINDINGS, "subjects")]);
    add("/v1/PersistentVolumeClaim", in_pods(&other_users, &["volumes/persistentVolumeClaim/claimName"]), &[]);
    add(
        "/v1/PersistentVolume",
        vec![],
        &[("PersistentVolumeClaim", "spec/volumeName"), ("ClusterRole", "rules/resourceNames")],
    );
    add(
        "storage.k8s.io/v1/StorageClass",
        vec![],
        &[
            ("PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
            ("StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
        ],
    );
    add("scheduling.k8s.io/v1/PriorityClass", in_pods(&other_users, &["priorityClassName"]), &[]);
    add(
        "admissionregistration.k8s.io/ValidatingAdmissionPolicy",
        vec![],
        &[("admissionregistration.k8s.io/ValidatingAdmissionPolicyBinding", "spec/policyName")],
    );
    references.sort_by_cached_key(|reference| reference.target.sort_key(&FIRST_KINDS, &LAST_KINDS));
    references
}

fn specs(rows: &[Row<'_>], creates: bool) -> Vec<FieldSpec> {
    let mut specs = Vec::new();
    for (kinds, paths) in rows {
        for path in alternatives(paths) {
            let spec = FieldSpec::new(Gvk::default(), &path, creates);
            specs.extend(kinds.split(' ').map(|kind| spec.for_kind(gvk(kind))));
        }
    }
    specs
}

fn gvk(written: &str) -> Gvk {
    let (api, kind) = written.rsplit_once('/').unwrap_or(("", written.trim_start_matches(ANY)));
    let (group, version) = api.split_once('/').unwrap_or((api, ""));
    Gvk::new(group, version, kind)
}

fn alternatives(path: &str) -> Vec<String> {
    match path.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?))) {
        Some((head, (choices, tail))) => {
            choices.split(',').flat_map(|choice| alternatives(&format!("{head}{choice}{tail}"))).collect()
        }
        None => vec![path.to_owned()],
    }
}
