//! Objects that are not simply enforced: generated once, shared, borrowed, patched, or left by a predecessor.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, text};
use crate::templates::{SERVER, SETTINGS};

const LOGIN: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: {{ randAlphaNum 20 }}, greeting: {{ .Values.greeting }}}
"#;

const COMMON: &str = r#"
{{- if ne .Values.greeting "none" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: common}
data: {both: same, {{ .Release.Name }}: here}
{{- end }}
"#;

const LABELLED: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Values.elsewhere }}
  labels: {app.kubernetes.io/managed-by: {{ .Release.Name }}}
data: {greeting: {{ .Values.greeting }}}
"#;

#[test]
fn a_generated_key_outlasts_upgrades_deletion_and_yields_to_whoever_changes_it() {
    let case = Case::new(&[LOGIN]);
    case.watch_with("objects: [{match: {kind: Secret}, generateOnce: [password]}]");
    let operator = case.start_ticking();
    let (app, login) = (case.install("web", json!({})), case.object("Secret", "login"));
    let (first, uid) = (login.secret("password"), login.uid());

    app.upgrade(json!({"greeting": "hi"}));
    login.delete();
    login.wait_replaced(&uid);
    assert_eq!((login.secret("password"), login.secret("greeting")), (first, "hi".into()));

    login.patch(json!({"stringData": {"password": "chosen-by-hand", "greeting": "edited"}}));
    login.wait_for("/data/greeting", BASE64_STANDARD.encode("hi"));
    app.upgrade(json!({"greeting": "hey"}));
    assert_eq!(login.secret("password"), "chosen-by-hand");
    operator.assert_idle();
}

#[test]
fn a_secret_is_made_anew_at_the_age_that_it_asks_for() {
    let case = Case::new(&[
        "{apiVersion: v1, kind: Secret, metadata: {name: token, annotations: {opwright.dev/renew-after-seconds: '3'}}}",
    ]);
    let _operator = case.start();
    let (app, token) = (case.create("web", json!({})), case.object("Secret", "token"));

    let first = token.wait_exists();
    token.wait_replaced(&first["metadata"]["uid"]);

    app.wait_history(&["1 deployed"]);
}

#[test]
fn an_object_that_is_written_once_is_left_alone_until_it_is_missing() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("objects: [{match: {template: '0.*'}, write: once}]");
    let operator = case.start_ticking();
    let (app, settings) = (case.install("web", json!({})), case.object("ConfigMap", "web-settings"));

    settings.patch(json!({"data": {"greeting": null, "theirs": "yes"}}));
    app.upgrade(json!({"greeting": "hi"}));
    operator.assert_idle();
    assert_eq!(settings.at("/data"), json!({"theirs": "yes"}));

    settings.delete();
    settings.wait_for("/data/greeting", "hi");
    app.uninstall();
    settings.wait_gone();
}

#[test]
fn an_object_that_is_written_whole_loses_the_keys_of_others() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("objects: [{match: {name: '*-settings'}, write: whole}]");
    let operator = case.start_ticking();
    case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");

    settings.patch(json!({"metadata": {"labels": {"theirs": "yes"}}, "data": {"theirs": "yes"}}));

    settings.wait_for("/data", json!({"greeting": "hello"}));
    assert_eq!(settings.at("/metadata/labels/theirs"), "yes");
    operator.assert_idle();
}

#[test]
fn a_shared_object_is_repaired_and_goes_with_its_last_sharer() {
    let case = Case::new(&[COMMON]);
    case.watch_with("objects: [{match: {name: common}, ownership: shared}]");
    let operator = case.start();
    let apps = ["a", "b", "c"].map(|name| case.install(name, json!({})));
    let (common, all) =
        (case.object("ConfigMap", "common"), json!({"both": "same", "a": "here", "b": "here", "c": "here"}));
    assert_eq!(common.at("/data"), all);

    let uid = common.uid();
    common.delete();
    common.wait_replaced(&uid);
    common.wait_for("/data", all);

    apps[0].uninstall();
    assert_eq!(common.at("/data"), json!({"both": "same", "b": "here", "c": "here"}));
    drop(operator);
    let operator = case.start_ticking();
    operator.assert_never_wrote();
    apps[1].delete();
    apps[2].upgrade(json!({"greeting": "none"}));
    common.wait_gone();
}

#[test]
fn somebody_elses_object_is_borrowed_and_given_back() {
    for ownership in ["shared", "borrowed", "ownedOrBorrowed"] {
        let case = Case::new(&[COMMON]);
        case.watch_with(&format!("objects: [{{match: {{name: common}}, ownership: {ownership}}}]"));
        let common = case.object("ConfigMap", "common").create(json!({"data": {"theirs": "yes"}}));
        let _operator = case.start();
        let app = case.install("web", json!({}));

        common.patch(json!({"data": {"web": "edited"}}));
        common.wait_for("/data", json!({"theirs": "yes", "both": "same", "web": "here"}));
        assert_eq!(common.at("/metadata/ownerReferences"), Json::Null);

        app.record(1).delete();
        app.uninstall();
        assert_eq!((common.at("/data"), common.at("/metadata/labels")), (json!({"theirs": "yes"}), Json::Null));
    }
}

#[test]
fn an_object_that_is_only_borrowed_is_never_created() {
    let case = Case::new(&[COMMON]);
    case.watch_with("objects: [{match: {name: common}, ownership: borrowed}]");
    let operator = case.start_ticking();
    let (app, common) = (case.install("web", json!({})), case.object("ConfigMap", "common"));
    assert!(!common.exists());

    common.create(json!({})).wait_for("/data/web", "here");
    common.delete();
    operator.wait_passes(5);

    assert!(!common.exists());
    app.wait_ready();
}

#[test]
fn patches_come_before_policy_make_no_revision_and_a_bad_one_changes_nothing() {
    let case = Case::new(&[SERVER]);
    case.watch_with(
        "objects: [{match: {kind: Deployment}, patches: [{from: outer, root: spec}, {from: pod, root: spec.template.spec}]}]",
    );
    let policy = json!({"apiVersion": "opwright.dev/v1alpha1", "kind": "WorkloadPolicy", "metadata": {"name": "p"}, "spec": {
        "namespaces": ["*"], "set": {"resources": {"requests": {"cpu": 0}}}, "denyOverrides": ["priorityClassName"],
    }});
    case.write("policy.yaml", &policy.to_string());
    let operator = case.operator().args(&["--policy", "policy.yaml"]).ticking().start();
    let (app, server) = (case.install("web", json!({})), case.object("Deployment", "web-server"));

    app.upgrade(json!({
        "outer": [{"patchType": "json", "patch": r#"[{"op": "replace", "path": "/replicas", "value": 2}]"#}],
        "pod": [
            {"patch": "containers: [{name: main, resources: {requests: {cpu: 1, memory: 1Mi}}}]"},
            {"patchType": "merge", "patch": "tolerations: [{operator: Exists}]"},
        ],
    }));
    let spec = server.at("/spec");
    let pod = &spec["template"]["spec"];
    assert_eq!((&spec["replicas"], &pod["tolerations"]), (&json!(2), &json!([{"operator": "Exists"}])));
    assert_eq!(pod["containers"][0]["resources"]["requests"], json!({"cpu": "0", "memory": "1Mi"}));
    assert_eq!(app.history(), ["1 deployed"]);
    operator.assert_idle();

    for (patch, complaint) in [
        (json!({"patchFile": "/etc/passwd"}), "spec.pod[0].patchFile"),
        (json!({"patch": "a: ["}), "spec.pod[0].patch: line 1"),
        (json!({"patch": "containers: [{image: x}]"}), "needs its `name`"),
        (json!({"patch": "priorityClassName: high"}), "denies a change of priorityClassName"),
    ] {
        app.set(json!({"pod": [patch]}));
        app.wait_condition("Ready", false, &[complaint]);
        assert_eq!(server.at("/spec"), spec);
    }
    app.upgrade(json!({"pod": null, "outer": null}));
    assert_eq!((server.at("/spec/replicas"), server.at("/spec/template/spec/tolerations")), (json!(1), Json::Null));
}

#[test]
fn strategic_patches_give_what_kubectl_gives() {
    let case = Case::new(&[]);
    let mut random = fastrand::Rng::with_seed(8);
    let mut list = |deletes: bool, item: &dyn Fn(&str, u8) -> Json| -> Json {
        let mut names = ["a", "b", "c", "d", "e"];
        random.shuffle(&mut names);
        let count = random.usize(1..=names.len());
        let one = |name: &&str| match deletes && random.u8(..5) == 0 {
            true => json!({"name": name, "$patch": "delete"}),
            false => item(name, random.u8(1..4)),
        };
        names[..count].iter().map(one).collect()
    };
    for _ in 0..12 {
        let mut pod = |is_patch| {
            let env = list(is_patch, &|name, value| json!({"name": name, "value": value.to_string()}));
            let container = |name: &str, port| json!({"name": name, "env": env, "args": [port], "ports": [{"containerPort": port}]});
            // Kubernetes leaves the directives in an item that it adds, so only `a`, which is always there, has any.
            let containers = match is_patch {
                true => json!([{"name": "new", "image": "x"}, container("a", 2)]),
                false => json!([container("z", 1), container("a", 1), container("y", 3)]),
            };
            let volumes = list(is_patch, &|name, size| json!({"name": name, "emptyDir": {"sizeLimit": size}}));
            json!({"spec": {"containers": containers, "volumes": volumes, "tolerations": [{"key": is_patch.to_string()}]}})
        };
        let (mut object, patch) = (pod(false), pod(true));
        (object["apiVersion"], object["kind"], object["metadata"]) = ("v1".into(), "Pod".into(), json!({"name": "p"}));
        case.write("pod.json", &object.to_string());
        let theirs = case.kubectl(&["patch", "--local", "-f", "pod.json", "-o", "json", "-p", &patch.to_string()]);
        opwright_manifest::PatchType::Strategic.apply(&mut object, &patch).unwrap();
        assert_eq!(object["spec"], serde_json::from_str::<Json>(&theirs).unwrap()["spec"], "{patch}");
    }
}

const SUCCESSOR: &str =
    "reach: cluster, keepManagedBy: true, predecessor: {finalizers: [example.com/old], fieldManagers: [old]}";

fn left_by_predecessor(elsewhere: &Case, name: &str, managed_by: &str) -> crate::harness::Object {
    let object = elsewhere.object("ConfigMap", name);
    let metadata = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": managed_by}});
    let data = json!({"greeting": "old", "obsolete": "yes"});
    object.apply_as("old", &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
    object
}

#[test]
fn a_predecessors_objects_are_adopted_and_its_finalizer_is_released() {
    let case = Case::new(&[LABELLED]);
    case.watch_with(SUCCESSOR);
    let elsewhere = case.neighbour();
    let create = |name| {
        case.create_with(name, json!({"finalizers": ["example.com/old"]}), json!({"elsewhere": elsewhere.namespace}))
    };
    let [(app, left), (doomed, orphan), (clashing, foreign)] =
        [("web", "web"), ("doomed", "doomed"), ("clash", "other")]
            .map(|(name, managed_by)| (create(name), left_by_predecessor(&elsewhere, name, managed_by)));
    let uid = left.uid();
    doomed.delete();

    let _operator = case.start();

    app.wait_ready();
    assert_eq!((left.uid(), left.at("/data")), (uid, json!({"greeting": "hello"})));
    assert_eq!(left.at("/metadata/labels/app.kubernetes.io~1managed-by"), "web");
    doomed.wait_gone();
    assert!(!orphan.exists());
    assert_mentions(text(&clashing.wait_condition("Ready", false, &["exists"])["message"]), &["clash"]);
    [app, clashing].iter().for_each(|resource| resource.uninstall());
    assert!(!left.exists() && foreign.exists());
}
