//! The fields that Kubernetes has gained since the version whose types are compiled in.

/// By type: what `k8s-openapi` has in its later versions, up to 1.37, and lacks in its earliest. Statuses are left out.
const FIELDS: [(&str, &[&str]); 18] = [
    ("ClusterTrustBundleProjection", &["user"]),
    ("ConfigMapVolumeSource", &["defaultUser"]),
    ("Container", &["restartPolicyRules"]),
    ("DownwardAPIVolumeFile", &["user"]),
    ("DownwardAPIVolumeSource", &["defaultUser"]),
    ("EmptyDirVolumeSource", &["mode"]),
    ("EnvVarSource", &["fileKeyRef"]),
    ("EphemeralContainer", &["restartPolicyRules"]),
    ("GRPCAction", &["mode"]),
    ("HTTPGetAction", &["protocol"]),
    ("JobSpec", &["scheduling"]),
    ("KeyToPath", &["user"]),
    ("PodSpec", &["evictionResponders", "hostnameOverride", "schedulingGroup", "workloadRef"]),
    ("ProjectedVolumeSource", &["defaultUser"]),
    ("SecretVolumeSource", &["defaultUser"]),
    ("ServiceAccountTokenProjection", &["user"]),
    ("VolumeMount", &["bindMountOptions"]),
    ("VolumeProjection", &["podCertificate"]),
];

pub(super) fn has_field(type_name: &str, field: &str) -> bool {
    FIELDS.iter().any(|(name, fields)| *name == type_name && fields.contains(&field))
}
