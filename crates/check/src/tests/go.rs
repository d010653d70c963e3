//! Operators that are written in Go, wholly or in part.

use super::*;

const CONTROLLER_FILE: &str = "internal/controller/app.go";
const TYPES: &str = "package v1\ntype AppSpec struct {\n\tCount int `json:\"replicas,omitempty\"`\n}\n";

fn program() -> Folder {
    Folder::sound(&[("go.mod", ""), (CRD_FILE, CRD), (MANAGER_FILE, MANAGER), (ROLE_FILE, ROLE)])
}

#[test]
fn a_field_that_the_code_reads_is_alive() {
    let folder = Folder::helm_project();
    folder.edit(SERVER_FILE, "{{ .Values.replicas }}", "1").write("main.go", "").write("api/v1/types.go", TYPES);
    folder.write("main_test.go", "app.Spec.Count").write(CONTROLLER_FILE, "// app.Spec.Count\napp.Spec.Counter");
    folder.finds(Rule::DeadField, "apps.yaml:20", "spec.replicas");
    folder.write(CONTROLLER_FILE, "scale(app.Spec.Count)").is_silent();
    folder.write(CONTROLLER_FILE, r#"NestedInt64(app.Object, "spec", "replicas")"#).is_silent();
}

#[test]
fn a_watch_that_the_program_has_replaced_is_judged_only_while_its_chart_is_there() {
    let folder = Folder::helm_project();
    folder.remove(MANAGER_FILE).write("main.go", "").write("Dockerfile", "FROM scratch\nCOPY main.go .");
    folder.edit("watches.yaml", "v1", "v0");
    assert!(folder.report().findings.iter().any(|finding| finding.rule == Rule::WatchWithoutCrd));
    folder.edit("watches.yaml", "helm-charts/app", "helm-charts/gone").finds(Rule::Incomplete, ":2", "built from Go");
}

#[test]
fn a_kind_makes_pods_only_if_its_code_builds_them() {
    let folder = program();
    folder.edit(
        CRD_FILE,
        "tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
        "",
    );
    folder.write(CONTROLLER_FILE, "func inject(app v1.App, pod corev1.Pod) {}").is_silent();
    folder.write(CONTROLLER_FILE, "func pod(app v1.App) { corev1.PodSpec{} }").finds(Rule::NoPlacement, ":3", "App");
}

#[test]
fn a_namespace_is_held_up_only_by_code_that_adds_a_finalizer() {
    let folder = program();
    folder.edit(MANAGER_FILE, "args:", "env: [{name: WATCH_NAMESPACE, value: system}]\n        args:");
    folder.write("internal/controller/tool.go", "package controller\nAddFinalizer(tool, name)\n");
    folder.write(CONTROLLER_FILE, "package controller\nFor(&v1.App{})\n").is_silent();
    folder.edit(CONTROLLER_FILE, "For", "AddFinalizer(app, name)\nFor").finds(Rule::OperatorNamespace, ":5", "its own");
}

#[test]
fn a_crd_is_in_use_if_the_code_names_it_or_may_grant_it() {
    let with_tools = || {
        let folder = program();
        folder.write("config/crd/bases/tools.yaml", &CRD.replace("apps", "tools").replace("App", "Tool"));
        folder
    };
    with_tools().finds(Rule::UnusedCrd, "tools.yaml:3", "no role");
    with_tools().write(CONTROLLER_FILE, "var tool v1.Tool").is_silent();
    let rule = "rules:\n- {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: ['*']}";
    with_tools().edit(ROLE_FILE, "rules:", rule).is_silent();
}

#[test]
fn only_the_newest_of_the_releases_in_a_source_tree_is_checked() {
    let broken = MANAGER.replace("8081", "health");
    let folder = program();
    folder.write("catalog/0.9.0/all.yaml", &broken).write("releases/app-1.2.yaml", &broken);
    folder.write("catalog/0.10.0/all.yaml", MANAGER).write("releases/app-1.3.yaml", MANAGER).is_silent();
    folder.write("assets/k8s-1.30/all.yaml", &broken).write("assets/k8s-1.31/all.yaml", MANAGER);
    folder.finds(Rule::ProbeMismatch, "k8s-1.30/all.yaml:13", "health");
}

#[test]
fn the_pods_of_tools_and_examples_are_not_shipped_unless_no_others_are() {
    let broken = MANAGER.replace("8081", "health");
    let folder = program();
    folder.write("hack/debug.yaml", &broken).write("test/pod.yaml", &broken).is_silent();
    folder.remove("hack/debug.yaml").write("examples/operator.yaml", &broken).is_silent();
    folder.remove(MANAGER_FILE).finds(Rule::ProbeMismatch, "examples/operator.yaml:13", "health");
}
