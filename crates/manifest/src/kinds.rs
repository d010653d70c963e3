//! What is known of kinds without asking a cluster.

/// The kinds of Kubernetes itself that a chart may hold: the group, those with a namespace, and those without.
const BUILT_IN: [(&str, &[&str], &[&str]); 18] = [
    (
        "",
        &[
            "ConfigMap",
            "Endpoints",
            "LimitRange",
            "PersistentVolumeClaim",
            "Pod",
            "PodTemplate",
            "ReplicationController",
            "ResourceQuota",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
        &["Namespace", "Node", "PersistentVolume"],
    ),
    (
        "admissionregistration.k8s.io",
        &[],
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &[], &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &[], &["APIService"]),
    ("apps", &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"], &[]),
    ("autoscaling", &["HorizontalPodAutoscaler"], &[]),
    ("batch", &["CronJob", "Job"], &[]),
    ("certificates.k8s.io", &[], &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("coordination.k8s.io", &["Lease"], &[]),
    ("discovery.k8s.io", &["EndpointSlice"], &[]),
    ("flowcontrol.apiserver.k8s.io", &[], &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["Ingress", "NetworkPolicy"], &["IngressClass", "IPAddress", "ServiceCIDR"]),
    ("node.k8s.io", &[], &["RuntimeClass"]),
    ("policy", &["PodDisruptionBudget"], &[]),
    ("rbac.authorization.k8s.io", &["Role", "RoleBinding"], &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["ResourceClaim", "ResourceClaimTemplate"], &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &[], &["PriorityClass"]),
    (
        "storage.k8s.io",
        &["CSIStorageCapacity"],
        &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"],
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuiltInKind {
    pub group: &'static str,
    pub kind: &'static str,
    pub namespaced: bool,
}

/// No two of them have the same name.
pub fn built_in_kinds() -> impl Iterator<Item = BuiltInKind> {
    BUILT_IN.into_iter().flat_map(|(group, namespaced, cluster_scoped)| {
        let of = move |kinds: &'static [&str], namespaced| {
            kinds.iter().map(move |&kind| BuiltInKind { group, kind, namespaced })
        };
        of(namespaced, true).chain(of(cluster_scoped, false))
    })
}

/// The name that a kind has in paths and roles, by the convention that Kubernetes and its generators follow.
pub fn plural_of(kind: &str) -> String {
    let word = kind.to_ascii_lowercase();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    match word.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ends_in(&["ss", "us", "is", "as", "x", "z", "ch", "sh"]) => format!("{word}es"),
        // Such as Endpoints, which is a plural already.
        _ if word.ends_with('s') => word,
        _ => format!("{word}s"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn plurals_follow_english() {
        let kinds = ["NetworkPolicy", "Gateway", "Ingress", "Prometheus", "Endpoints", "Nginx", "Redis", "Pod"];
        let plurals =
            ["networkpolicies", "gateways", "ingresses", "prometheuses", "endpoints", "nginxes", "redises", "pods"];
        assert_eq!(kinds.map(super::plural_of), plurals);
    }
}
