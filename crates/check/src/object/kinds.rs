//! What Kubernetes demands of metadata and of each built-in kind, beyond the types of its fields.

use opwright_manifest::{names, text};

use super::{At, Fault, Violations, pods};

pub(super) fn check_metadata(root: &At, kind: &str, found: &mut Violations) {
    let metadata = root.key("metadata");
    if metadata.key("generateName").is_empty() {
        found.require(&metadata, &["name"]);
    }
    let name = metadata.key("name");
    match kind {
        "Service" | "Namespace" => found.text(&name, names::is_label, "at most 63 lower-case letters, digits and `-`"),
        "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" | "PodDisruptionBudget" | "CSIDriver" | "" => {
            found.text(&name, |name| !name.contains(['/', '%']), "free of `/` and `%`");
        }
        _ => found.text(&name, names::is_subdomain, "lower-case letters, digits, `-` and `.`"),
    }
    found.labels(&metadata.key("labels"));
    for (key, value) in metadata.key("annotations").entries() {
        found.unless(
            names::is_label_key(&key.to_lowercase()),
            &value,
            Fault::WrongValue,
            "has a key that is not valid",
        );
    }
}

pub(super) fn check(root: &At, kind: &str, found: &mut Violations) {
    let spec = root.key("spec");
    match kind {
        "Pod" => pods::check(&spec, found),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => workload(&spec, found),
        "Job" => job(&spec, found),
        "CronJob" => {
            found.require(&spec, &["schedule"]);
            found.one_of(&spec.key("concurrencyPolicy"), &["Allow", "Forbid", "Replace"]);
            job(&spec.key("jobTemplate").key("spec"), found);
        }
        "Service" => service(&spec, found),
        "Ingress" => ingress(&spec, found),
        "PersistentVolumeClaim" => {
            found.require(&spec, &["accessModes"]);
            found.require(&spec.key("resources").key("requests"), &["storage"]);
            for mode in spec.key("accessModes").items() {
                found.one_of(&mode, &["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]);
            }
        }
        "PodDisruptionBudget" => {
            let has_both = !spec.value["minAvailable"].is_null() && !spec.value["maxUnavailable"].is_null();
            found.unless(
                !has_both,
                &spec.key("maxUnavailable"),
                Fault::Inconsistent,
                "cannot be set together with minAvailable",
            );
        }
        "HorizontalPodAutoscaler" => {
            found.require(&spec, &["maxReplicas"]);
            found.require(&spec.key("scaleTargetRef"), &["kind", "name"]);
        }
        "ConfigMap" | "Secret" => {
            let is_key = |key: &str| {
                !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
            };
            for (key, value) in root.key("data").entries().chain(root.key("stringData").entries()) {
                found.unless(is_key(key), &value, Fault::WrongValue, "has a key that is not valid");
            }
        }
        "RoleBinding" | "ClusterRoleBinding" => {
            found.require(&root.key("roleRef"), &["kind", "name"]);
            for subject in root.key("subjects").items() {
                let needs_namespace = kind == "ClusterRoleBinding" && subject.value["kind"] == "ServiceAccount";
                found.require(&subject, &["kind", "name", "namespace"][..2 + usize::from(needs_namespace)]);
            }
        }
        "Role" | "ClusterRole" => {
            for rule in root.key("rules").items() {
                let is_for_urls = !rule.key("nonResourceURLs").is_empty();
                found.require(&rule, &["verbs", "apiGroups", "resources"][..if is_for_urls { 1 } else { 3 }]);
            }
        }
        _ => {}
    }
}

fn workload(spec: &At, found: &mut Violations) {
    let (template, selector) = (spec.key("template"), spec.key("selector"));
    let has_terms = ["matchLabels", "matchExpressions"].iter().any(|key| !selector.value[key].is_null());
    found.unless(has_terms, &selector, Fault::Inconsistent, "must select the pods by their labels");
    for (key, wanted) in selector.key("matchLabels").entries() {
        let label = &template.value["metadata"]["labels"][key];
        found.unless(
            wanted.value.is_null() || label == wanted.value,
            &wanted,
            Fault::Inconsistent,
            "does not match the labels of the pod template",
        );
    }
    let strategy = spec.key("strategy");
    let is_mixed = strategy.value["type"] == "Recreate" && !strategy.value["rollingUpdate"].is_null();
    found.unless(
        !is_mixed,
        &strategy.key("rollingUpdate"),
        Fault::Inconsistent,
        "cannot be set when the type is Recreate",
    );
    found.one_of(&template.key("spec").key("restartPolicy"), &["Always"]);
    found.labels(&template.key("metadata").key("labels"));
    let claims = spec.key("volumeClaimTemplates");
    let claims: Vec<_> = claims.items().map(|claim| text(&claims.value[claim.index()]["metadata"]["name"])).collect();
    pods::check_with_claims(&template.key("spec"), &claims, found);
}

fn job(spec: &At, found: &mut Violations) {
    let template = spec.key("template");
    let (pod, allowed) = (template.key("spec"), ["OnFailure", "Never"]);
    let policy = pod.key("restartPolicy");
    found.unless(allowed.contains(&text(policy.value)), &policy, Fault::WrongValue, "must be OnFailure or Never");
    found.labels(&template.key("metadata").key("labels"));
    pods::check(&pod, found);
}

fn service(spec: &At, found: &mut Violations) {
    let (kind, is_headless) = (text(&spec.value["type"]), spec.value["clusterIP"] == "None");
    let is_inside = ["", "ClusterIP"].contains(&kind);
    found.one_of(&spec.key("type"), &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]);
    found.unless(
        !is_headless || is_inside,
        &spec.key("clusterIP"),
        Fault::Inconsistent,
        "can be None only for the type ClusterIP",
    );
    match kind {
        "ExternalName" => found.require(spec, &["externalName"]),
        _ if !is_headless => found.require(spec, &["ports"]),
        _ => {}
    }
    found.labels(&spec.key("selector"));
    let ports = spec.key("ports");
    found.unique(&ports, "name");
    for port in ports.items() {
        found.port(&port.key("port"));
        found.one_of(&port.key("protocol"), pods::PROTOCOLS);
        found.text(&port.key("name"), names::is_label, "lower-case letters, digits and `-`");
        found.text(&port.key("targetPort"), pods::is_port_name, "a number without quotes, or a port's name");
        if ports.items().count() > 1 {
            found.require(&port, &["name"]);
        }
        let has_node_port = port.value["nodePort"].as_i64().is_some_and(|number| number != 0);
        found.unless(
            !has_node_port || !is_inside,
            &port.key("nodePort"),
            Fault::Inconsistent,
            "cannot be set for the type ClusterIP",
        );
    }
}

fn ingress(spec: &At, found: &mut Violations) {
    if spec.key("defaultBackend").is_empty() {
        found.require(spec, &["rules"]);
    }
    for rule in spec.key("rules").items() {
        let http = rule.key("http");
        if !http.is_empty() {
            found.require(&http, &["paths"]);
        }
        for path in http.key("paths").items() {
            found.require(&path, &["pathType"]);
            found.one_of(&path.key("pathType"), &["Exact", "Prefix", "ImplementationSpecific"]);
            let backend = path.key("backend");
            if backend.key("resource").is_empty() {
                found.require(&backend.key("service"), &["name"]);
            }
        }
    }
}
