//! `opwright status`

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, control_plane, eventually, wait_until};
use crate::templates::{BREAKABLE, JOB, SERVER, SETTINGS, held_hook};

fn simulating(state: &str) -> Json {
    json!({"podOverrides": {"annotations": {"opwright.dev/simulate": state}}})
}

#[track_caller]
fn wait_for_status(case: &Case, parts: &[&str]) {
    eventually(&format!("a status that mentions {parts:?}"), || {
        let tree = case.opwright(&["status", &case.qualified("web")]).success();
        if parts.iter().all(|part| tree.contains(part)) { Ok(()) } else { Err(tree) }
    });
}

#[test]
fn json_gives_the_tree_down_to_the_pods() {
    let case = Case::new(&[SETTINGS, SERVER]);
    let _operator = case.start();
    case.install("web", json!({"replicas": 2}));

    let tree: Json =
        case.opwright(&["status", &format!("apps.{}/web", case.group), "-o", "json"]).success().parse().unwrap();
    let summary = |node: &Json| json!([node["kind"], node["health"], node["children"].as_array().unwrap().len()]);
    assert_eq!(summary(&tree), json!(["App", "Ready", 2]));
    assert_eq!(summary(&tree["children"][0]), json!(["ConfigMap", "Ready", 0]));
    assert_eq!(summary(&tree["children"][1]), json!(["Deployment", "Ready", 2]));
}

#[test]
fn an_image_that_cannot_be_pulled_is_named() {
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    case.create("web", simulating("image-pull-error"));
    wait_for_status(&case, &["0 of 1 replicas ready", "container main cannot pull image example.com/server:1"]);
}

#[test]
fn a_failing_probe_is_told_in_the_kubelets_words() {
    let case =
        Case::new(&[&SERVER.replace("env:", "readinessProbe: {httpGet: {path: /ready, port: 80}}\n          env:")]);
    let _operator = case.start();
    case.create("web", simulating("unready"));
    wait_for_status(&case, &["the readiness probe of container main (GET /ready) has not passed"]);

    // The simulated node runs no probe, so the test writes the event that a kubelet would.
    let pod = &case.list("Pod", "app=web")[0]["metadata"];
    case.object("Event", "probe").create(json!({
        "involvedObject": {"kind": "Pod", "namespace": case.namespace, "name": pod["name"], "uid": pod["uid"]},
        "type": "Warning", "reason": "Unhealthy", "message": "Readiness probe failed: statuscode 503",
    }));
    wait_for_status(&case, &["Readiness probe failed: statuscode 503"]);
}

#[test]
fn a_running_hook_is_shown_with_what_it_holds_up() {
    let case = Case::new(&[SETTINGS, &JOB.replace("-job\"}", "-job\", annotations: {helm.sh/hook: pre-install}}")]);
    let _operator = case.start();
    case.create("web", simulating("hang"));
    wait_for_status(
        &case,
        &["Job/web-job (pre-install hook)", "Progressing  running", "ConfigMap/web-settings", "Missing"],
    );
}

#[test]
fn a_failure_to_render_is_the_roots_cause() {
    let case = Case::new(&[BREAKABLE]);
    case.create("web", json!({"broken": true}));
    wait_for_status(&case, &["no operator has reported on it"]);
    let _operator = case.start();
    wait_for_status(&case, &["Failed", "the spec asks for a failure"]);
}

#[test]
fn someone_who_may_not_read_secrets_still_gets_the_tree() {
    let case = Case::new(&[SETTINGS, SERVER]);
    let _operator = case.start();
    case.install("web", json!({}));
    let token =
        case.account(json!([{"apiGroups": [case.group, "apps"], "resources": ["*"], "verbs": ["get", "list"]}]));
    case.write("viewer.yaml", &control_plane().kubeconfig_for(&token));

    let tree =
        case.opwright(&["--kubeconfig=viewer.yaml", "-n", &case.namespace, "status", &case.qualified("web")]).success();
    assert_mentions(
        &tree,
        &["Deployment/web-server", "Unknown", "cannot get resource \"configmaps\"", "are not shown"],
    );
}

#[test]
fn watch_follows_the_resource_until_it_is_deleted() {
    let case = Case::new(&[SETTINGS, &held_hook("step", "post-install", "")]);
    let _operator = case.start();
    let app = case.create("web", json!({}));
    let mut command = case.opwright_command(&["status", &case.qualified("web"), "--watch", "-ojson"]);
    let mut watch =
        control_plane().process_group().spawn(command.stdout(Stdio::piped()).stderr(Stdio::null())).unwrap();
    let mut trees =
        BufReader::new(watch.stdout.take().unwrap()).lines().map(|line| line.unwrap().parse::<Json>().unwrap());

    assert_ne!(trees.next().unwrap()["health"], "Ready");
    case.object("Pod", "web-step").enter_phase("Succeeded");
    assert!(trees.any(|tree| tree["health"] == "Ready"));
    app.uninstall();
    trees.for_each(drop);
    assert!(watch.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_a_watch_quietly() {
    let case = Case::new(&[SETTINGS]);
    case.create("web", json!({}));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = case.opwright_command(&["status", &case.qualified("web"), "--watch"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_kind_may_be_named_without_its_group_or_by_its_short_name() {
    let (case, same_kind_elsewhere) = (Case::new(&[]), Case::new(&[]));
    let short_name = case.namespace.replace('-', "");
    case.create("web", json!({}));
    // The API server refuses requests for a moment while it takes in a changed CRD.
    case.definition("App").patch(json!({"spec": {"names": {"shortNames": [short_name]}}}));
    for arguments in [["status", "App/web"].as_slice(), &["status", "apps", "web"], &["status", &short_name, "web"]] {
        wait_until(&format!("{arguments:?} to find it"), || case.opwright(arguments).stdout.contains("App/web"));
    }
    assert_mentions(&same_kind_elsewhere.opwright(&["status", "app/web"]).failure(), &["none of", &case.group]);
}

#[test]
fn what_does_not_exist_is_named() {
    let case = Case::new(&[SETTINGS]);
    assert_mentions(&case.opwright(&["status", &case.qualified("absent")]).failure(), &["there is no App", "absent"]);
    assert_mentions(&case.opwright(&["status", "nothing/web"]).failure(), &["serves no kind `nothing`"]);
    assert_mentions(&case.opwright(&["status", &case.qualified("web"), "--context=absent"]).failure(), &["absent"]);
    assert_eq!(case.opwright(&["status", "web/"]).code, Some(2));
    assert_eq!(case.opwright(&["status", "-A", "app/web"]).code, Some(2));
}

#[test]
fn a_kind_is_listed_with_the_health_of_each_resource() {
    let case = Case::new(&[SETTINGS, BREAKABLE]);
    let (kind, _operator) = (format!("apps.{}", case.group), case.start());
    let none = case.opwright(&["status", &kind]);
    assert_mentions(&none.stderr, &["There is no App in the namespace"]);
    assert_eq!(none.success(), "");

    let web = case.install("web", json!({}));
    case.create("bad", json!({"broken": true})).wait_condition("Ready", false, &["asks for a failure"]);
    let list = case.opwright(&["status", "app"]).success();
    let rows: Vec<Vec<_>> = list.lines().map(|line| line.split_whitespace().take(2).collect()).collect();
    assert_eq!(rows, [["App/bad", "Failed"], ["App/web", "Ready"]], "{list}");
    assert_mentions(&list, &["asks for a failure"]);
    let everywhere = case.neighbour().opwright(&["status", &kind, "-A"]).success();
    assert_mentions(&everywhere, &[&format!("App/web in {}", case.namespace)]);

    let mut command = case.opwright_command(&["status", &kind, "-A", "--watch", "-ojson"]);
    let mut watching = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(watching.stdout.take().unwrap()).lines();
    let mut counts = lines.map(|line| line.unwrap().parse::<Json>().unwrap().as_array().unwrap().len());
    let before = counts.next();
    web.uninstall();
    let after = counts.find(|count| *count != 2);
    watching.kill().and_then(|()| watching.wait()).unwrap();
    assert_eq!((before, after), (Some(2), Some(1)));
}
