//! The control plane and its simulated node, on the real programs.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use opwright_sandbox::{Api, ControlPlane, Controllers, NODE_NAME, Options, SIMULATE_ANNOTATION, SIMULATED_LABEL};
use serde_json::{Value as Json, json};

const CORE: &str = "/api/v1/namespaces/default";
const APPS: &str = "/apis/apps/v1/namespaces/default";

static CLUSTER: LazyLock<ControlPlane> = LazyLock::new(|| {
    let node_taints = vec![json!({"key": "dedicated", "effect": "NoSchedule"})];
    ControlPlane::start(Options { node_taints, ..Options::default() }).unwrap_or_else(|error| panic!("{error}"))
});

fn api() -> &'static Api {
    CLUSTER.api()
}

/// Waits until the object, which is null while absent, meets the condition.
#[track_caller]
fn wait_for(path: &str, condition: impl Fn(&Json) -> bool) -> Json {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        let object = api().find(path).unwrap().unwrap_or_default();
        if condition(&object) {
            return object;
        }
        assert!(Instant::now() < deadline, "{path} stayed as {object:#}");
        thread::sleep(Duration::from_millis(50));
    }
}

fn pod_spec(restart_policy: &str) -> Json {
    json!({
        "restartPolicy": restart_policy,
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "nodeSelector": {"kubernetes.io/os": "linux", SIMULATED_LABEL: "true"},
        "initContainers": [{"name": "init", "image": "init"}],
        "containers": [{"name": "main", "image": "main", "resources": {"requests": {"cpu": 64, "memory": "256Gi"}}}],
    })
}

fn create_pod(name: &str, spec: Json, outcome: &str) -> String {
    let pod = json!({"metadata": {"name": name, "annotations": {SIMULATE_ANNOTATION: outcome}}, "spec": spec});
    api().create(&format!("{CORE}/pods"), &pod).unwrap();
    format!("{CORE}/pods/{name}")
}

fn container(pod: &Json) -> &Json {
    &pod["status"]["containerStatuses"][0]
}

#[test]
fn stateful_set_gets_a_volume_of_any_class_and_both_go_away() {
    let labels = json!({"app": "store"});
    let set = json!({"metadata": {"name": "store"}, "spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod_spec("Always")},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {
            "storageClassName": "never-heard-of",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "5Ti"}},
        }}],
    }});
    api().create(&format!("{APPS}/statefulsets"), &set).unwrap();
    wait_for(&format!("{APPS}/statefulsets/store"), |set| set["status"]["availableReplicas"] == 1);
    let claim_path = format!("{CORE}/persistentvolumeclaims/data-store-0");
    let claim = wait_for(&claim_path, |claim| claim["status"]["phase"] == "Bound");

    api().delete(&format!("{APPS}/statefulsets/store")).unwrap();
    wait_for(&format!("{CORE}/pods/store-0"), Json::is_null);
    api().delete(&claim_path).unwrap();
    wait_for(&format!("/api/v1/persistentvolumes/{}", claim["spec"]["volumeName"].as_str().unwrap()), Json::is_null);
}

#[test]
fn job_completes() {
    let jobs = "/apis/batch/v1/namespaces/default/jobs";
    let job = json!({"metadata": {"name": "once"}, "spec": {"template": {"spec": pod_spec("OnFailure")}}});
    api().create(jobs, &job).unwrap();
    wait_for(&format!("{jobs}/once"), |job| job["status"]["completionTime"].is_string());
}

#[test]
fn load_balancer_gets_an_address() {
    let service = json!({"metadata": {"name": "front"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    api().create(&format!("{CORE}/services"), &service).unwrap();
    wait_for(&format!("{CORE}/services/front"), |front| {
        front["status"]["loadBalancer"]["ingress"][0]["ip"].is_string()
    });
}

#[test]
fn pod_that_does_not_tolerate_the_taint_stays_pending() {
    let path = create_pod("intolerant", json!({"containers": [{"name": "main", "image": "main"}]}), "");
    let pod = wait_for(&path, |pod| {
        pod["status"]["conditions"][0]["message"].as_str().is_some_and(|why| why.contains("untolerated taint"))
    });
    assert_eq!(pod["status"]["phase"], "Pending");
}

#[test]
fn hanging_pod_succeeds_once_released() {
    let path = create_pod("hanging", pod_spec("Never"), "hang");
    let pod = wait_for(&path, |pod| pod["status"]["phase"] == "Running");
    assert_eq!(pod["spec"]["nodeName"], NODE_NAME);

    api().merge_patch(&path, &json!({"metadata": {"annotations": {SIMULATE_ANNOTATION: null}}})).unwrap();
    wait_for(&path, |pod| pod["status"]["phase"] == "Succeeded");
}

#[test]
fn annotation_chooses_how_a_pod_goes_wrong() {
    let cases = [
        ("Never", "fail", "Failed", "/terminated/reason", "Error"),
        ("Always", "fail", "Running", "/waiting/reason", "CrashLoopBackOff"),
        ("Always", "image-pull-error", "Pending", "/waiting/reason", "ImagePullBackOff"),
        ("Always", "misspelt", "Pending", "/waiting/reason", "CreateContainerConfigError"),
    ];
    for (index, (restart_policy, outcome, phase, field, reason)) in cases.into_iter().enumerate() {
        let path = create_pod(&format!("wrong-{index}"), pod_spec(restart_policy), outcome);
        let pod = wait_for(&path, |pod| container(pod).is_object());
        assert_eq!(pod["status"]["phase"], phase, "{outcome}");
        assert_eq!(container(&pod)["state"].pointer(field).unwrap(), reason, "{outcome}");
    }
}

#[test]
fn unready_pod_becomes_ready_once_released_and_goes_when_deleted() {
    let path = create_pod("unready", pod_spec("Always"), "unready");
    let pod = wait_for(&path, |pod| pod["status"]["phase"] == "Running");
    assert_eq!(container(&pod)["ready"], false);

    api().merge_patch(&path, &json!({"metadata": {"annotations": {SIMULATE_ANNOTATION: null}}})).unwrap();
    wait_for(&path, |pod| container(pod)["ready"] == true);
    api().delete(&path).unwrap();
    wait_for(&path, Json::is_null);
}

#[test]
fn api_server_never_dials_the_made_up_pod_network() {
    let path = create_pod("silent", pod_spec("Always"), "");
    wait_for(&path, |pod| pod["status"]["phase"] == "Running");
    let error = api().get(&format!("{path}/log?container=main")).unwrap_err().to_string();
    assert!(error.contains("no-pod-network"), "{error}");
}

#[test]
fn program_that_stops_is_named_with_the_end_of_its_log() {
    let api_server_args = vec!["--no-such-flag".to_owned()];
    let options = Options { api_server_args, controllers: Controllers::None, ..Options::default() };
    let error = ControlPlane::start(options).err().unwrap().to_string();
    assert!(error.starts_with("kube-apiserver stopped") && error.contains("unknown flag: --no-such-flag"), "{error}");
}
