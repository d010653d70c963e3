//! The operator's own Deployment, for manifests and bundles alike.

use opwright_engine::{LIVENESS_PATH, PROBE_PORT, READINESS_PATH};
use opwright_manifest::{items, text};
use serde_json::json;

use super::{FLUX_LEASE, artifacts};
use crate::image::{Reference, digest_of};
use crate::project::manager_container;
use crate::{Document, Json, Project};

pub(super) const POLICY_FILE: &str = "policy.yaml";
const POLICY_FOLDER: &str = "/etc/opwright";
pub(super) const METRICS_PORT: u16 = 8443;

/// What is taken over from the Deployment of an existing project.
const KEPT_POD_FIELDS: [&str; 5] = ["affinity", "imagePullSecrets", "nodeSelector", "priorityClassName", "tolerations"];
const KEPT_FLAGS: [&str; 16] = [
    "--ansible-",
    "--default-service-account",
    "--events-addr",
    "--feature-gates",
    "--inject-owner-ref",
    "--max-concurrent-reconciles",
    "--max-history",
    "--no-cross-namespace-refs",
    "--no-remote-bases",
    "--policy-rollout-rate",
    "--reconcile-period",
    "--serve-kustomizations",
    "--sops-age-secret",
    "--suppress-override-values",
    "--watch-label-selector",
    "--zap-",
];

pub(crate) struct Deployment {
    pub name: String,
    pub account: String,
    pub lease: String,
    /// Its own, and not those of its pods.
    pub labels: Json,
    pub spec: Json,
    /// Of the operator's container.
    pub(super) index: usize,
}

impl Deployment {
    pub(super) fn of(project: &Project, image: &Reference) -> Self {
        let name = format!("{}-controller-manager", project.name);
        let (old, old_container) = match &project.manager {
            Some(manager) => (&manager.object["spec"], manager_container(manager)),
            None => (&Json::Null, &Json::Null),
        };
        let old_flags = flags_of(old_container);
        // With one lease, the old operator and the new one never work at the same time.
        let usual = if project.serves_flux() && project.manager.is_none() { FLUX_LEASE } else { &project.name };
        let lease = old_flags.iter().find_map(|flag| flag.strip_prefix("--leader-election-id=")).unwrap_or(usual);
        // A Deployment's selector cannot change.
        let labels = Some(old["selector"]["matchLabels"].clone())
            .filter(Json::is_object)
            .unwrap_or_else(|| json!({"app.kubernetes.io/name": project.name, "control-plane": "controller-manager"}));
        let kept_flags = old_flags.iter().filter(|flag| KEPT_FLAGS.iter().any(|kept| flag.starts_with(kept)));
        let flags = project.builtin_flags().into_iter().chain(own_flags(lease)).chain(kept_flags.cloned());
        let mut pod = json!({
            "containers": [container(image, flags.collect())],
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "serviceAccountName": name,
            "terminationGracePeriodSeconds": 10,
        });
        copy_fields(&KEPT_POD_FIELDS, &old["template"]["spec"], &mut pod);
        copy_fields(&["env", "envFrom"], old_container, &mut pod["containers"][0]);
        let spec = json!({
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        let labels = json!({"app.kubernetes.io/name": project.name});
        let mut deployment = Self { account: name.clone(), name, lease: lease.to_owned(), labels, spec, index: 0 };
        deployment.set_variable("POD_NAMESPACE", "metadata.namespace");
        if let Some(service) = artifacts::service_name(project) {
            deployment.serve_artifacts(&service);
        }
        if !project.ansible.is_empty() {
            deployment.make_room_for_ansible(project.manager.is_none());
        }
        deployment
    }

    fn make_room_for_ansible(&mut self, is_new: bool) {
        self.mount(json!({"name": "tmp", "emptyDir": {}}), json!({"name": "tmp", "mountPath": "/tmp"}));
        let container = self.container();
        container["resources"] = json!({"requests": {"cpu": "0", "memory": "256Mi"}, "limits": {"memory": "1Gi"}});
        if is_new {
            append(&mut container["env"], json!({"name": "ANSIBLE_GATHERING", "value": "explicit"}));
        } else {
            // Roles that were written for a writable home may use it.
            container["securityContext"]["readOnlyRootFilesystem"] = false.into();
        }
    }

    /// It takes the place of a volume of the same name, and of a mount at the same path.
    pub(super) fn mount(&mut self, volume: Json, mount: Json) {
        retain(&mut self.spec["template"]["spec"]["volumes"], |old| old["name"] != volume["name"]);
        let is_other = |old: &Json| ["name", "mountPath"].iter().all(|key| old[key] != mount[key]);
        retain(&mut self.container()["volumeMounts"], is_other);
        append(&mut self.spec["template"]["spec"]["volumes"], volume);
        append(&mut self.container()["volumeMounts"], mount);
    }

    /// Gives the container a variable that holds a field of its pod.
    pub fn set_variable(&mut self, name: &str, field: &str) {
        let variable = json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
        let others = self.variables().iter().filter(|other| other["name"] != name).cloned();
        self.container()["env"] = [variable].into_iter().chain(others).collect();
    }

    pub fn variables(&self) -> &[Json] {
        items(&self.spec["template"]["spec"]["containers"][self.index]["env"])
    }

    pub fn metrics_service(&self) -> Json {
        let port = json!({"name": "https", "port": METRICS_PORT, "targetPort": "metrics"});
        json!({"selector": self.spec["selector"]["matchLabels"], "ports": [port]})
    }

    pub fn mount_policy(&mut self, config_map: &str, policy: &str) {
        retain(&mut self.container()["args"], |flag| !text(flag).starts_with("--policy="));
        let template = &mut self.spec["template"];
        // The file is read at start, so a new policy needs a new pod.
        template["metadata"]["annotations"]["opwright.dev/policy-digest"] = digest_of(policy.as_bytes()).into();
        let mount = json!({"name": "policy", "mountPath": POLICY_FOLDER, "readOnly": true});
        self.mount(json!({"name": "policy", "configMap": {"name": config_map}}), mount);
        self.add_flag(&format!("--policy={POLICY_FOLDER}/{POLICY_FILE}"));
    }

    /// The flag is passed as it is, whatever in it looks like a variable to the kubelet.
    pub fn add_flag(&mut self, flag: &str) {
        append(&mut self.container()["args"], flag.replace('$', "$$").into());
    }

    pub(super) fn container(&mut self) -> &mut Json {
        &mut self.spec["template"]["spec"]["containers"][self.index]
    }
}

pub(super) fn append(list: &mut Json, item: Json) {
    *list = items(list).iter().cloned().chain([item]).collect();
}

fn retain(list: &mut Json, is_kept: impl Fn(&Json) -> bool) {
    *list = items(list).iter().filter(|item| is_kept(item)).cloned().collect();
}

fn own_flags(lease: &str) -> [String; 6] {
    [
        "--leader-elect".to_owned(),
        format!("--leader-election-id={lease}"),
        format!("--health-probe-bind-address=:{PROBE_PORT}"),
        format!("--metrics-bind-address=:{METRICS_PORT}"),
        "--metrics-secure".to_owned(),
        "--metrics-require-rbac".to_owned(),
    ]
}

fn container(image: &Reference, flags: Vec<String>) -> Json {
    let probe =
        |path: &str| json!({"httpGet": {"path": path, "port": PROBE_PORT}, "periodSeconds": 10, "timeoutSeconds": 5});
    let mut liveness = probe(LIVENESS_PATH);
    // A pod that reserves no CPU can be slow on a busy node, and a restart would not help it.
    liveness["failureThreshold"] = 6.into();
    json!({
        "name": "manager",
        "image": image.to_string(),
        "args": flags,
        "ports": [{"name": "probes", "containerPort": PROBE_PORT}, {"name": "metrics", "containerPort": METRICS_PORT}],
        "livenessProbe": liveness,
        "readinessProbe": probe(READINESS_PATH),
        // The zero is written out, or a namespace's LimitRange would fill in a request.
        "resources": {"requests": {"cpu": "0", "memory": "32Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

/// Whether the project's own Deployment hands the operator a policy, in a volume that is not taken over.
pub(super) fn has_policy_flag(manager: &Document) -> bool {
    flags_of(manager_container(manager)).iter().any(|flag| flag.starts_with("--policy="))
}

/// Each as one word, `--flag=value`.
fn flags_of(container: &Json) -> Vec<String> {
    let word = |argument: &Json| if argument.is_string() { text(argument).to_owned() } else { argument.to_string() };
    let words: Vec<_> = items(&container["args"]).iter().map(word).collect();
    words.chunk_by(|_, next| !next.starts_with('-')).map(|flag| flag.join("=")).collect()
}

fn copy_fields(fields: &[&str], from: &Json, to: &mut Json) {
    for field in fields.iter().filter(|field| !from[field].is_null()) {
        to[field] = from[field].clone();
    }
}
