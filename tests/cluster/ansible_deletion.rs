//! What stays and what goes when a role's resource is deleted.

use serde_json::{Value as Json, json};

use crate::harness::{Case, Object, Resource, wait_until};

/// Makes the objects of the spec, by server-side apply if it says `applied`. The finalizer waits for the file `go`.
const TASKS: &str = r#"
- kubernetes.core.k8s:
    definition: "{{ objects }}"
    apply: "{{ applied | default(false) }}"
    server_side_apply: "{{ {'field_manager': 'role'} if applied is defined else omit }}"
  when: leaving is undefined
- {copy: {content: "", dest: "{{ lookup('env', 'HOME') }}/began"}, when: leaving is defined}
- {wait_for: {path: "{{ lookup('env', 'HOME') }}/go"}, when: leaving is defined}
"#;
const PLAIN: &str = "snakeCaseParameters: false";
const WITH_FINALIZER: &str = "snakeCaseParameters: false, finalizer: {name: example.com/backup, vars: {leaving: true}}";

fn object(case: &Case, kind: &str, name: &str) -> Json {
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": case.namespace}});
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
    match kind {
        "PersistentVolumeClaim" => object["spec"] = json!({"accessModes": modes, "resources": {"requests": size}}),
        "PersistentVolume" => {
            let path = json!({"path": "/data"});
            object["spec"] =
                json!({"accessModes": modes, "capacity": size, "hostPath": path, "storageClassName": name});
        }
        "ClusterRole" => object["apiVersion"] = json!("rbac.authorization.k8s.io/v1"),
        _ => {}
    }
    object
}

/// The spec that makes these objects, and their addresses.
fn making<const N: usize>(objects: [(&Case, &str, &str); N]) -> (Json, [Object; N]) {
    let written = Vec::from(objects.map(|(case, kind, name)| object(case, kind, name)));
    (json!({"objects": written}), objects.map(|(case, kind, name)| case.object(kind, name)))
}

fn run(case: &Case, name: &str, spec: Json) -> Resource {
    let app = case.create(name, spec);
    app.wait_condition("Successful", true, &[]);
    app
}

fn delete(case: &Case, cascade: &str) {
    case.kubectl(&["delete", &case.qualified("web"), "--wait=false", &format!("--cascade={cascade}")]);
}

fn wait_collector_done(app: &Resource) {
    let is_ours = |finalizer: &Json| crate::harness::text(finalizer).contains('/');
    app.wait("to have only the operator's finalizers", |app| {
        opwright_manifest::items(&app["metadata"]["finalizers"]).iter().all(is_ours)
    });
}

fn wait_no_helpers(case: &Case) {
    wait_until("the operator's Secrets to go", || case.list("Secret", "opwright.dev/cascade").is_empty());
}

/// With no owner, the garbage collector cannot take it later either.
#[track_caller]
fn assert_stays(object: &Object) {
    let metadata = object.wait_for("/metadata/ownerReferences", Json::Null)["metadata"].take();
    assert_eq!(metadata["deletionTimestamp"], Json::Null, "{metadata}");
}

#[test]
fn what_holds_data_outside_the_namespace_stays_and_the_rest_goes() {
    let case = Case::with_role(TASKS, PLAIN);
    let (other, name) = (case.neighbour(), format!("{}-made", case.namespace));
    case.define("Database", "Namespaced", &["v1"]);
    let (mut spec, [settings, data @ ..]) = making([
        (&other, "ConfigMap", "settings"),
        (&other, "PersistentVolumeClaim", "data"),
        (&other, "Secret", "password"),
        (&case, "PersistentVolume", &name),
        (&case, "Namespace", &name),
    ]);
    let mut database = object(&other, "Database", "orders");
    database["apiVersion"] = json!(format!("{}/v1", case.group));
    spec["objects"].as_array_mut().unwrap().push(database);
    let _operator = case.ansible().start();

    run(&case, "web", spec).uninstall();

    settings.wait_gone();
    data.iter().chain([&*other.resource("Database", "orders")]).for_each(assert_stays);
    wait_no_helpers(&case);
}

#[test]
fn a_claim_that_was_applied_stays_and_one_that_was_posted_goes_as_under_ansible_operator() {
    let case = Case::with_role(TASKS, PLAIN);
    let (mut spec, [applied]) = making([(&case, "PersistentVolumeClaim", "applied")]);
    spec["applied"] = json!(true);
    let (other_spec, [posted]) = making([(&case, "PersistentVolumeClaim", "posted")]);
    let _operator = case.ansible().start();

    [run(&case, "web", spec), run(&case, "other", other_spec)].iter().for_each(Resource::uninstall);

    posted.wait_gone();
    assert_stays(&applied);
}

#[test]
fn a_claim_that_two_resources_write_goes_with_the_last_of_them() {
    let case = Case::with_role(TASKS, PLAIN);
    let (spec, [claim]) = making([(&case, "PersistentVolumeClaim", "shared")]);
    let operator = case.ansible().start();
    let [first, second] = ["first", "second"].map(|name| run(&case, name, spec.clone()));
    let uid = claim.uid();
    operator.settled_runs();

    first.uninstall();

    claim.wait_for("/metadata/ownerReferences/0/uid", second.uid());
    assert_eq!([claim.uid(), claim.at("/metadata/deletionTimestamp")], [uid, Json::Null]);
    second.uninstall();
    claim.wait_gone();
}

#[test]
fn the_namespace_of_a_cluster_scoped_resource_stays() {
    let case = Case::with_role(TASKS, PLAIN);
    case.define("Tenant", "Cluster", &["v1"]);
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: Tenant, role: app, snakeCaseParameters: false}");
    let name = format!("{}-made", case.namespace);
    let (spec, [namespace, role]) = making([(&case, "Namespace", &name), (&case, "ClusterRole", &name)]);
    let _operator = case.ansible().start();
    let tenant = case.cluster_resource("Tenant", "web");
    tenant.create(json!({"spec": spec}));
    tenant.wait_ready();

    tenant.uninstall();

    role.wait_gone();
    assert_stays(&namespace);
}

#[test]
fn an_orphaning_deletion_leaves_every_child_even_if_the_operator_learns_of_it_late() {
    for fields in [PLAIN, WITH_FINALIZER] {
        let case = Case::with_role(TASKS, fields);
        let (mut spec, [far, near]) = making([(&case, "ClusterRole", &case.namespace), (&case, "ConfigMap", "near")]);
        // Without a child in the namespace, none shows what the collector has done.
        let has_near = fields == WITH_FINALIZER;
        spec["objects"].as_array_mut().unwrap().truncate(1 + usize::from(has_near));
        let operator = case.ansible().start();
        let app = run(&case, "web", spec);
        drop(operator);

        delete(&case, "orphan");
        wait_collector_done(&app);
        let _operator = case.ansible().start();

        app.wait_gone();
        wait_no_helpers(&case);
        [far].into_iter().chain(has_near.then_some(near)).for_each(|child| assert_stays(&child));
        assert!(!case.folder().join("began").exists());
    }
}

#[test]
fn a_foreground_deletion_takes_the_children_only_after_the_finalizer() {
    let case = Case::with_role(TASKS, WITH_FINALIZER);
    let (spec, children) = making([
        (&case, "PersistentVolumeClaim", "data"),
        (&case, "ConfigMap", "settings"),
        (&case, "ClusterRole", &case.namespace),
    ]);
    let _operator = case.ansible().start();
    let app = run(&case, "web", spec);

    delete(&case, "foreground");
    wait_collector_done(&app);
    wait_until("the finalizer to run", || case.folder().join("began").exists());

    children.iter().for_each(|child| assert_eq!(child.at("/metadata/deletionTimestamp"), Json::Null));
    case.write("go", "");
    app.wait_gone();
    children.iter().for_each(Object::wait_gone);
    wait_no_helpers(&case);
}

#[test]
fn the_children_go_when_somebody_removes_the_finalizer() {
    let case = Case::with_role(TASKS, WITH_FINALIZER);
    let (spec, [settings]) = making([(&case, "ConfigMap", "settings")]);
    let _operator = case.ansible().start();
    let app = run(&case, "web", spec);

    app.delete();
    app.patch(json!({"metadata": {"finalizers": null}}));

    settings.wait_gone();
    wait_no_helpers(&case);
}

#[test]
fn a_child_that_was_handed_over_or_marked_to_be_kept_stays() {
    for fields in [PLAIN, WITH_FINALIZER] {
        let case = Case::with_role(TASKS, fields);
        let other = case.neighbour();
        let (spec, [goes, for_release, for_resource, kept, far_for_release, far_owned]) = making([
            (&case, "ConfigMap", "goes"),
            (&case, "PersistentVolumeClaim", "for-release"),
            (&case, "PersistentVolumeClaim", "for-resource"),
            (&case, "PersistentVolumeClaim", "kept"),
            (&other, "ConfigMap", "for-release"),
            (&other, "ConfigMap", "owned"),
        ]);
        case.write("go", "");
        let operator = case.ansible().start();
        let app = run(&case, "web", spec);
        drop(operator);

        let annotate = |object: &Object, key: &str, value: &str| {
            object.patch(json!({"metadata": {"annotations": {key: value}}}));
        };
        annotate(&for_release, "meta.helm.sh/release-name", "heir");
        annotate(&far_for_release, "meta.helm.sh/release-name", "heir");
        annotate(&for_resource, "operator-sdk/primary-resource", "elsewhere/heir");
        annotate(&kept, "helm.sh/resource-policy", "keep");
        let heir = other.object("ConfigMap", "heir").create(json!({}));
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "heir", "uid": heir.uid()});
        far_owned.patch(json!({"metadata": {"ownerReferences": [reference]}}));
        app.delete();
        let _operator = case.ansible().start();

        app.wait_gone();
        goes.wait_gone();
        [for_release, for_resource, kept, far_for_release].iter().for_each(assert_stays);
        assert!(far_owned.exists());
    }
}

#[test]
fn a_resource_restored_into_another_namespace_leaves_the_old_one_alone() {
    let case = Case::with_role(TASKS, WITH_FINALIZER);
    let (restored, other) = (case.neighbour(), case.neighbour());
    let (spec, originals) = making([(&case, "ConfigMap", "near"), (&other, "ConfigMap", "far")]);
    case.write("go", "");
    let operator = case.ansible().start();
    let app = run(&case, "web", spec);
    let before = originals.each_ref().map(Object::read);
    let writes = operator.proxy.writes().len();

    let metadata =
        json!({"annotations": app.at("/metadata/annotations"), "finalizers": app.at("/metadata/finalizers")});
    let (spec, [near]) = making([(&restored, "ConfigMap", "near")]);
    let copy = restored.create_with("web", metadata, spec);
    copy.wait_ready();
    copy.uninstall();

    near.wait_gone();
    assert_eq!(originals.each_ref().map(Object::read), before);
    let is_astray = |path: &str| path.contains("/configmaps") && !path.contains(&restored.namespace);
    assert!(!operator.proxy.writes()[writes..].iter().any(|write| is_astray(&write.path)));
}
