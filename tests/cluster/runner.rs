//! The built-in GitLab Runner operator, under the rights that `opwright manifests` derives for it.

mod first_install;
mod pod;

use opwright_manifest::{items, objects_of};
use serde_json::{Value as Json, json};

use crate::harness::{Case, Launch, Operator, Resource, assert_mentions, control_plane, text};

const BUILTIN: &str = "--builtin=gitlab-runner";
const TOKEN: &str = "glrt-not-a-real-token";
const POD: &str = "/spec/template/spec";

/// Installs the CRD and the rights, once, and returns the token of an account that has them.
pub fn install(case: &Case) -> &'static str {
    crate::harness::common::once_for_control_plane("the Runner's account", || {
        let objects = objects_of(&case.opwright(&["manifests", BUILTIN]).success()).unwrap();
        let first = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        case.write("crd.json", &first("CustomResourceDefinition").to_string());
        case.kubectl(&["apply", "--filename=crd.json"]);
        case.kubectl(&["wait", "--for=condition=Established", "--timeout=60s", "--filename=crd.json"]);
        case.account(first("ClusterRole")["rules"].clone())
    })
}

/// Each test's operator keeps to its own namespace.
pub fn operator(case: &Case) -> Launch<'_> {
    case.operator().args(&[BUILTIN, "--watches-file="]).env("WATCH_NAMESPACE", &case.namespace).token(install(case))
}

fn start() -> (Case, Operator) {
    let case = Case::new(&[]);
    let operator = operator(&case).start();
    add_token(&case, "token");
    (case, operator)
}

fn add_token(case: &Case, name: &str) {
    case.object("Secret", name).create(json!({"stringData": {"runner-token": TOKEN}}));
}

fn runner_in(case: &Case, group: &str, name: &str) -> Resource {
    case.resource_of(&format!("{group}/v1beta2"), "Runner", name)
}

fn with_basics(mut spec: Json) -> Json {
    spec["gitlabUrl"] = "https://gitlab.example.com".into();
    spec.as_object_mut().unwrap().entry("token").or_insert("token".into());
    spec
}

fn create(case: &Case, name: &str, spec: Json) -> Resource {
    let runner = runner_in(case, "apps.gitlab.com", name);
    runner.create(json!({"spec": with_basics(spec)}));
    runner
}

#[track_caller]
pub fn wait_running(runner: &Resource) {
    runner.wait("to be running", |seen| {
        let status = &seen["status"];
        status["observedGeneration"] == seen["metadata"]["generation"]
            && (&status["phase"], &status["registration"]) == (&json!("Running"), &json!("succeeded"))
            && status["message"].is_null()
    });
}

#[track_caller]
fn wait_pending(runner: &Resource, words: &str) {
    runner.wait(&format!("to be pending, as {words}"), |seen| {
        seen["status"]["phase"] == "Pending" && seen["status"]["message"].as_str().is_some_and(|m| m.contains(words))
    });
}

fn patch(kind: &str, body: Json) -> Json {
    json!({"name": kind, "patchType": kind, "patch": body.to_string()})
}

#[test]
fn placement_arrives_by_pod_spec_and_by_overrides_and_stays() {
    let (case, _operator) = start();
    let pool = json!({"matchExpressions": [{"key": "pool", "operator": "DoesNotExist"}]});
    let placement = json!({
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pool]}}},
    });
    for (name, spec) in [
        ("patched", json!({"podSpec": [patch("strategic", placement.clone())]})),
        ("overridden", json!({"podOverrides": placement})),
    ] {
        let (runner, deployment) =
            (create(&case, name, json!({})), case.object("Deployment", &format!("{name}-runner")));
        let is_placed = |seen: &Json| {
            ["tolerations", "affinity"].iter().all(|field| seen.pointer(POD).unwrap()[field] == placement[field])
        };
        wait_running(&runner);
        runner.set(spec);
        deployment.wait("to be placed", is_placed);

        deployment.patch(json!({"spec": {"template": {"spec": {"tolerations": null, "affinity": null}}}}));
        deployment.wait("to be placed again", is_placed);
        runner.set(json!({"concurrent": 3}));
        wait_running(&runner);
        assert!(is_placed(&deployment.read()));
    }
}

#[test]
fn patches_apply_in_order_and_a_bad_one_is_named() {
    let (case, _operator) = start();
    let limited = json!({"name": "runner", "resources": {"limits": {"memory": "1Gi"}}});
    let spec = json!({
        "deploymentSpec": [
            patch("merge", json!({"template": {"spec": {"hostname": "first"}}})),
            patch("json", json!([{"op": "add", "path": "/revisionHistoryLimit", "value": 2}])),
        ],
        "podSpec": [patch("strategic", json!({"hostname": "second", "containers": [limited]}))],
    });
    let runner = create(&case, "ci", spec);
    wait_running(&runner);
    let deployment = case.object("Deployment", "ci-runner");
    let pod = deployment.at(POD);
    assert_eq!((deployment.at("/spec/revisionHistoryLimit"), &pod["hostname"]), (json!(2), &json!("second")));
    assert_eq!(pod["containers"][0]["resources"]["limits"]["memory"], "1Gi");

    runner.set(json!({"podSpec": [{"name": "file", "patchType": "merge", "patchFile": "patch.yaml"}]}));
    wait_pending(&runner, "spec.podSpec[0].patchFile");
    assert_eq!(deployment.at(POD), pod);
}

#[test]
fn missing_secret_is_named_and_each_change_of_it_takes_effect() {
    let (case, operator) = start();
    let runner = create(&case, "ci", json!({"token": "late", "tags": "linux"}));
    let (secret, deployment) = (case.object("Secret", "late"), case.object("Deployment", "ci-runner"));
    wait_pending(&runner, r#"the Secret "late" (spec.token) does not exist"#);
    secret.create(json!({"stringData": {"runner-token": ""}}));
    wait_pending(&runner, "has no key runner-token");
    assert!(!deployment.exists());

    secret.patch(json!({"stringData": {"runner-token": TOKEN}}));
    wait_running(&runner);
    runner.wait_condition("Notice", true, &["spec.tags has no effect"]);
    let first = deployment.at("/spec/template");
    secret.patch(json!({"stringData": {"runner-token": "glrt-rotated"}}));
    deployment.wait("to restart", |seen| seen["spec"]["template"] != first);

    secret.patch(json!({"stringData": {"runner-registration-token": "legacy-token"}}));
    wait_pending(&runner, "has both");
    secret.patch(json!({"stringData": {"runner-token": ""}}));
    deployment.wait("to send its tags", |seen| seen.to_string().contains("RUNNER_TAG_LIST"));
    wait_running(&runner);
    let said = format!("{}{}{}", runner.read(), deployment.read(), operator.log());
    assert!(!said.contains("glrt-") && !said.contains("legacy-token"), "{said}");

    secret.delete();
    wait_pending(&runner, r#""late" (spec.token) does not exist"#);
    runner.wait_condition("Ready", false, &[r#""late""#]);
    runner.set(json!({"token": "glrt-Pasted_Token"}));
    wait_pending(&runner, "spec.token must be the name of a Secret");
    assert!(!format!("{}{}", runner.at("/status"), operator.log()).contains("Pasted"));
    assert!(deployment.exists());
    runner.uninstall();
    deployment.wait_gone();
}

#[test]
fn runner_whose_pod_does_not_register_is_pending() {
    let (case, _operator) = start();
    let runner = create(&case, "ci", json!({"podOverrides": {"annotations": {"opwright.dev/simulate": "unready"}}}));
    wait_pending(&runner, "0 of 1");
    assert!(runner.at("/status/registration").is_null());
}

#[test]
fn runners_share_their_rights_until_the_last_goes() {
    let (case, _operator) = start();
    let runners = ["one", "2.two"].map(|name| create(&case, name, json!({})));
    runners.iter().for_each(wait_running);
    let shared = [("ServiceAccount", "sa"), ("Role", "role"), ("RoleBinding", "rolebinding")];
    let shared = shared.map(|(kind, ending)| case.object(kind, &format!("gitlab-runner-app-{ending}")));
    let before = shared.each_ref().map(|object| object.uid());
    shared[0].patch(json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": null}}}));
    shared[0].wait_for("/metadata/labels/app.kubernetes.io~1managed-by", "gitlab-runner-operator");

    runners[0].uninstall();
    case.object("Deployment", "one-runner").wait_gone();
    assert_eq!(shared.each_ref().map(|object| object.uid()), before);
    let account = format!("--as=system:serviceaccount:{}:gitlab-runner-app-sa", case.namespace);
    assert_eq!(case.kubectl(&["auth", "can-i", "create", "pods", "--subresource=attach", &account]), "yes\n");
    wait_running(&runners[1]);

    runners[1].uninstall();
    shared.iter().for_each(|object| object.wait_gone());
    assert!(case.object("Secret", "token").exists());
}

#[test]
fn a_manager_keeps_its_rights_until_its_pod_has_gone() {
    for is_deleted in [true, false] {
        let (case, _operator) = start();
        let runner = create(&case, "ci", json!({}));
        wait_running(&runner);
        let binding = case.object("RoleBinding", "gitlab-runner-app-rolebinding");
        let pod = case.object("Pod", text(&case.list("Pod", "")[0]["metadata"]["name"]));
        pod.patch(json!({"metadata": {"finalizers": ["example.com/job"]}}));

        if is_deleted {
            runner.delete();
            runner.wait_condition("Ready", false, &["ci-runner is still being deleted"]);
        } else {
            runner.set(json!({"serviceaccount": "own"}));
            wait_pending(&runner, r#"the ServiceAccount "own" does not exist"#);
            case.object("ServiceAccount", "own").create(json!({}));
            wait_running(&runner);
        }

        assert!(binding.exists());
        pod.patch(json!({"metadata": {"finalizers": null}}));
        binding.wait_gone();
    }
}

#[test]
fn what_has_no_effect_in_the_template_gets_a_notice_without_its_value() {
    let (case, _operator) = start();
    let template = r#"
        concurrent = 4
        [[runners]]
        kubernetes = {namespace = "private", helper_image = "private", image = "same"}
        cache = {shared = false}
    "#;
    let config = case.object("ConfigMap", "jobs").create(json!({"data": {"config.toml": template}}));
    let spec =
        json!({"config": "jobs", "namespace": "ours", "buildImage": "same", "concurrent": 2, "cacheShared": true});
    let runner = create(&case, "ci", spec);

    let conflicts = [
        "concurrent in spec.config has no effect beside spec.concurrent",
        "kubernetes.namespace in spec.config has no effect beside spec.namespace",
        "cache.Shared in spec.config has no effect beside spec.cacheShared",
    ];
    runner.wait_condition("Notice", true, &conflicts);
    assert_eq!(text(&runner.condition("Notice")["message"]).matches("no effect").count(), conflicts.len());
    assert!(!runner.at("/status").to_string().contains("private"));

    for (template, mistake) in
        [("\n[[runners]", "not valid TOML, at line 2"), ("runners = 1", "exactly one [[runners]]")]
    {
        config.patch(json!({"data": {"config.toml": template}}));
        runner.wait_condition("Notice", true, &[mistake]);
    }
}

#[test]
fn a_log_level_that_shows_secrets_gets_a_notice() {
    let (case, _operator) = start();
    case.object("ConfigMap", "jobs").create(json!({"data": {"config.toml": "log_level = 'debug'\n[[runners]]"}}));
    let runner = create(&case, "ci", json!({"config": "jobs"}));
    runner.wait_condition("Notice", true, &["log shows the token"]);

    runner.set(json!({"config": null}));

    runner.wait_cleared("Notice");
}

#[test]
fn administrators_binding_is_used_and_left_alone() {
    for name in ["gitlab-runner-app-rolebinding", "gitlab-runner-rolebinding"] {
        let (case, _operator) = start();
        case.object("ServiceAccount", "theirs").create(json!({}));
        let binding = case.object("RoleBinding", name).create(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
            "subjects": [{"kind": "User", "name": "auditor"}, {"kind": "ServiceAccount", "name": "theirs"}],
        }));
        let before = binding.read();
        let runner = create(&case, "ci", json!({}));
        wait_running(&runner);
        assert_eq!(case.object("Deployment", "ci-runner").at(POD)["serviceAccountName"], "theirs");
        assert!(!case.object("Role", "gitlab-runner-app-role").exists());
        runner.uninstall();
        assert_eq!(binding.read(), before);
    }
}

#[test]
fn predecessors_deployment_keeps_its_selector_and_its_finalizer_is_released() {
    let case = Case::new(&[]);
    let launch = operator(&case);
    add_token(&case, "token");
    let [runner, doomed] = ["ci", "doomed"].map(|name| runner_in(&case, "apps.gitlab.com", name));
    for each in [&runner, &doomed] {
        each.create(json!({"metadata": {"finalizers": ["finalizer.gitlab.com"]}, "spec": with_basics(json!({}))}));
    }
    doomed.delete();
    let owners = json!([{"apiVersion": "apps.gitlab.com/v1beta2", "kind": "Runner", "name": "ci", "uid": runner.uid(), "controller": true}]);
    let labels = json!({"app.kubernetes.io/managed-by": "gitlab-operator", "generation": "old"});
    let metadata = |name: &str| json!({"name": name, "labels": labels, "ownerReferences": owners});
    let container =
        json!({"name": "runner", "image": "old", "env": [{"name": "RUNNER_OUTPUT_LIMIT", "value": "4096"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let old = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata("gitlab-runner-app-sa")},
        {
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata("ci-runner"),
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        },
    ]});
    case.write("old.json", &old.to_string());
    case.kubectl(&["create", "--field-manager=manager", "--validate=false", "--filename=old.json"]);
    let (deployment, account) =
        (case.object("Deployment", "ci-runner"), case.object("ServiceAccount", "gitlab-runner-app-sa"));
    let uids = (deployment.uid(), account.uid());

    let _operator = launch.start();
    doomed.wait_gone();
    wait_running(&runner);
    assert_eq!((deployment.uid(), deployment.at("/spec/selector/matchLabels")), (uids.0, labels));
    deployment.wait("to lose the old variable", |seen| !seen["spec"].to_string().contains("RUNNER_OUTPUT_LIMIT"));
    assert_eq!(case.object("Service", "ci-runner-metrics").at("/spec/selector/generation"), "old");
    assert!(!items(&runner.at("/metadata/finalizers")).contains(&json!("finalizer.gitlab.com")));

    let heir = create(&case, "heir", json!({}));
    wait_running(&heir);
    runner.uninstall();
    deployment.wait_gone();
    assert_eq!(account.uid(), uids.1);
}

#[test]
fn definition_replaces_one_whose_webhook_is_gone() {
    for verb in ["apply", "replace"] {
        let case = Case::new(&[]);
        let printed = case.opwright(&["manifests", BUILTIN, "--crds-only"]).success();
        let ours = objects_of(&printed.replace("apps.gitlab.com", &case.group)).unwrap().remove(0);
        let service = json!({"namespace": case.namespace, "name": "gone", "path": "/convert"});
        let mut theirs = ours.clone();
        theirs["spec"]["conversion"] = json!({
            "strategy": "Webhook",
            "webhook": {"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]},
        });
        let definition = case.definition("Runner").create(theirs);
        case.write("crd.json", &ours.to_string());
        case.kubectl(&["wait", "--for=condition=Established", "--timeout=60s", "--filename=crd.json"]);
        let runner = runner_in(&case, &case.group, "ci").create(json!({"spec": with_basics(json!({"tags": "a"}))}));
        let stored = runner.read();

        case.kubectl(&[verb, "--filename=crd.json"]);

        assert_eq!(definition.at("/spec/conversion"), json!({"strategy": "None"}));
        assert_eq!(runner.read(), stored);
    }
}

#[test]
fn idle_and_restarted_operators_write_nothing_and_previews_agree() {
    let case = Case::new(&[]);
    let launch = || operator(&case).env("RELATED_IMAGE_GITLAB_RUNNER", "mirror.example.com/runner:1").ticking();
    let first = launch().start();
    let sample = include_str!("../../operators/gitlab-runner/config/samples/tuned.yaml");
    let sample = sample.replace("  podOverrides:", "  runnerImage: runner:2\n  podOverrides:");
    let runners = format!("/apis/apps.gitlab.com/v1beta2/namespaces/{}/runners", case.namespace);
    let runner = objects_of(&sample).unwrap().pop().unwrap();
    control_plane().api().create(&format!("{runners}?dryRun=All&fieldValidation=Strict"), &runner).unwrap();
    case.write("sample.yaml", &sample);
    case.kubectl(&["apply", "--validate=false", "--filename=sample.yaml"]);
    add_token(&case, "token");
    let runners = [runner_in(&case, "apps.gitlab.com", "tuned"), create(&case, "plain", json!({}))];
    runners.iter().for_each(wait_running);
    let image = |name| case.object("Deployment", name).at(POD)["containers"][0]["image"].clone();
    assert_eq!([image("plain-runner"), image("tuned-runner")], ["mirror.example.com/runner:1", "runner:2"]);
    first.assert_stops_writing();
    drop(first);

    launch().start().assert_never_wrote();

    assert_eq!(case.opwright(&["diff", "sample.yaml", BUILTIN]).success(), "");
    case.write("sample.yaml", &sample.replace("9252", "9253"));
    assert_mentions(
        &case.opwright(&["diff", "sample.yaml", BUILTIN]).stdout,
        &["containerPort: 9253", "Would restart"],
    );
    let tree: Json =
        serde_json::from_str(&case.opwright(&["status", "runner.apps.gitlab.com/tuned", "-ojson"]).success()).unwrap();
    assert_eq!(items(&tree["children"]).iter().map(|child| text(&child["health"])).collect::<Vec<_>>(), ["Ready"; 6]);
}
