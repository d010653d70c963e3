//! The closed list of what an override may set, described down to its leaves.

use super::glob;
use super::schema::Schema::{self, Any, Integer, List, Map, Object, OneOf, Quantity, Text};
use super::schema::unknown;
use crate::names::{is_label_key, is_label_value, is_subdomain};

pub const OVERRIDES: Schema = Object(&with_pod_fields(("workloads", List(&WORKLOAD))), &[]);

const WORKLOAD: Schema = Object(&with_pod_fields(("match", MATCH)), &["match"]);

const MATCH: Schema = Object(&[("kind", TEXT), ("name", PATTERN), ("container", PATTERN)], &[]);

const fn with_pod_fields(extra: (&'static str, Schema)) -> [(&'static str, Schema); 10] {
    [
        ("affinity", AFFINITY),
        ("annotations", Map(annotation_key, &TEXT)),
        ("imagePullSecrets", List(&PULL_SECRET)),
        ("labels", Map(pod_label_key, &LABEL_VALUE)),
        ("nodeSelector", LABELS),
        ("priorityClassName", Text(class_name)),
        ("resources", Object(&[("limits", AMOUNTS), ("requests", AMOUNTS)], &[])),
        ("tolerations", List(&TOLERATION)),
        ("topologySpreadConstraints", List(&SPREAD)),
        extra,
    ]
}

/// Fields of a pod that would lend it rights or change what it runs. They get a plainer refusal than a typo.
pub const FORBIDDEN: [&str; 17] = [
    "args",
    "automountServiceAccountToken",
    "command",
    "containers",
    "env",
    "envFrom",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "image",
    "initContainers",
    "nodeName",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "volumeMounts",
    "volumes",
];

pub const POLICY_SPEC: Schema = Object(
    &[
        ("namespaces", NAMESPACES),
        ("namespaceSelector", SELECTOR),
        ("scope", OneOf(&["ManagedPods", "AllPods"])),
        ("set", Any),
        ("require", Object(&[("limits", RESOURCE_NAMES), ("requests", RESOURCE_NAMES)], &[])),
        ("denyOverrides", List(&OneOf(DENIABLE))),
    ],
    &[],
);

pub const DENIABLE: &[&str] = &[
    "affinity",
    "annotations",
    "imagePullSecrets",
    "labels",
    "nodeSelector",
    "priorityClassName",
    "resources",
    "resources.limits",
    "resources.requests",
    "tolerations",
    "topologySpreadConstraints",
];

/// Of those, the ones with which a pod can displace others, choose its nodes, or use a Secret.
pub const PRIVILEGED: [&str; 5] = ["affinity", "imagePullSecrets", "nodeSelector", "priorityClassName", "tolerations"];

pub const NAMESPACES: Schema = List(&PATTERN);

const TEXT: Schema = Text(|_| Ok(()));
const TEXTS: Schema = List(&TEXT);
const PATTERN: Schema = Text(pattern);
const LABEL_KEY: Schema = Text(label_key);
const LABEL_KEYS: Schema = List(&LABEL_KEY);
const LABEL_VALUE: Schema = Text(label_value);
const LABELS: Schema = Map(label_key, &LABEL_VALUE);
const AMOUNTS: Schema = Map(resource_name, &Quantity);
const RESOURCE_NAMES: Schema = List(&Text(resource_name));
const PULL_SECRET: Schema = Object(&[("name", Text(object_name))], &["name"]);
const POSITIVE: Schema = Integer(1..=i32::MAX as i64);
const WEIGHT: Schema = Integer(1..=100);

const TOLERATION: Schema = Object(
    &[
        ("key", Text(|key| if key.is_empty() { Ok(()) } else { label_key(key) })),
        ("operator", OneOf(&["", "Equal", "Exists", "Gt", "Lt"])),
        ("value", LABEL_VALUE),
        ("effect", OneOf(&["", "NoSchedule", "PreferNoSchedule", "NoExecute"])),
        ("tolerationSeconds", Integer(i64::MIN..=i64::MAX)),
    ],
    &[],
);

const SPREAD: Schema = Object(
    &[
        ("maxSkew", POSITIVE),
        ("topologyKey", LABEL_KEY),
        ("whenUnsatisfiable", OneOf(&["DoNotSchedule", "ScheduleAnyway"])),
        ("labelSelector", SELECTOR),
        ("minDomains", POSITIVE),
        ("matchLabelKeys", LABEL_KEYS),
        ("nodeAffinityPolicy", OneOf(&["Honor", "Ignore"])),
        ("nodeTaintsPolicy", OneOf(&["Honor", "Ignore"])),
    ],
    &["maxSkew", "topologyKey", "whenUnsatisfiable"],
);

const SELECTOR: Schema = Object(&[("matchLabels", LABELS), ("matchExpressions", List(&EXPRESSION))], &[]);

const EXPRESSION: Schema = Object(
    &[("key", LABEL_KEY), ("operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist"])), ("values", TEXTS)],
    &["key", "operator"],
);

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

const AFFINITY: Schema =
    Object(&[("nodeAffinity", NODE_AFFINITY), ("podAffinity", POD_AFFINITY), ("podAntiAffinity", POD_AFFINITY)], &[]);

const NODE_AFFINITY: Schema = Object(
    &[
        (REQUIRED, Object(&[("nodeSelectorTerms", List(&NODE_TERM))], &["nodeSelectorTerms"])),
        (PREFERRED, List(&Object(&[("weight", WEIGHT), ("preference", NODE_TERM)], &["weight", "preference"]))),
    ],
    &[],
);

const NODE_TERM: Schema =
    Object(&[("matchExpressions", List(&NODE_EXPRESSION)), ("matchFields", List(&NODE_EXPRESSION))], &[]);

const NODE_EXPRESSION: Schema = Object(
    &[
        ("key", LABEL_KEY),
        ("operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])),
        ("values", TEXTS),
    ],
    &["key", "operator"],
);

const POD_AFFINITY: Schema = Object(&[(REQUIRED, List(&POD_TERM)), (PREFERRED, List(&WEIGHTED_POD_TERM))], &[]);

const WEIGHTED_POD_TERM: Schema =
    Object(&[("weight", WEIGHT), ("podAffinityTerm", POD_TERM)], &["weight", "podAffinityTerm"]);

const POD_TERM: Schema = Object(
    &[
        ("topologyKey", LABEL_KEY),
        ("labelSelector", SELECTOR),
        ("namespaces", TEXTS),
        ("namespaceSelector", SELECTOR),
        ("matchLabelKeys", LABEL_KEYS),
        ("mismatchLabelKeys", LABEL_KEYS),
    ],
    &["topologyKey"],
);

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn pattern(text: &str) -> Result<(), String> {
    require(glob::is_plain(text), "expected a name in lower case, in which `*` and `?` may stand for others")
}

fn object_name(name: &str) -> Result<(), String> {
    require(is_subdomain(name), "not a valid object name")
}

/// The empty name takes the chart's class away.
fn class_name(name: &str) -> Result<(), String> {
    if name.is_empty() { Ok(()) } else { object_name(name) }
}

fn label_key(key: &str) -> Result<(), String> {
    require(is_label_key(key), "not a valid key: expected a name such as `tier` or `example.com/tier`")
}

fn label_value(value: &str) -> Result<(), String> {
    require(is_label_value(value), "not a valid label value: up to 63 letters and digits, with `-_.` between them")
}

fn pod_label_key(key: &str) -> Result<(), String> {
    const SET_BY_CONTROLLERS: [&str; 8] = [
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-name",
        "controller-revision-hash",
        "controller-uid",
        "job-name",
        "pod-template-hash",
        "statefulset.kubernetes.io/pod-name",
    ];
    require(!SET_BY_CONTROLLERS.contains(&key), "Kubernetes' controllers select pods by this label")?;
    not_a_mark(key)?;
    label_key(key)
}

fn annotation_key(key: &str) -> Result<(), String> {
    let is_security = key.contains("apparmor.security.") || key.contains("seccomp.security.");
    require(!is_security, "overrides may not set a security context")?;
    not_a_mark(key)?;
    label_key(&key.to_lowercase())
}

/// A bare Pod's labels and annotations are also its marks of ownership and its hook settings.
fn not_a_mark(key: &str) -> Result<(), String> {
    let reserved = ["helm.sh/", "meta.helm.sh/", "opwright.dev/"].iter().any(|prefix| key.starts_with(prefix));
    // The simulated node of `opwright dev` reads this one.
    require(!reserved || key == "opwright.dev/simulate", "this prefix is reserved for the release's own marks")
}

fn resource_name(name: &str) -> Result<(), String> {
    const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
    let is_extended = (name.contains('/') || name.starts_with("hugepages-")) && is_label_key(name);
    if STANDARD.contains(&name) || is_extended { Ok(()) } else { Err(unknown("resource", name, STANDARD.into_iter())) }
}
