use super::*;
use crate::Severity;

#[test]
fn what_the_image_leaves_out_is_missing() {
    Folder::helm_project().edit("Dockerfile", "COPY watches.yaml .\n", "").finds(
        Rule::MissingFile,
        "Dockerfile:2",
        "watches.yaml",
    );
    let folder = Folder::helm_project();
    folder.write(".dockerignore", "**/*.json\n").finds(Rule::MissingFile, "Dockerfile:3", "boards/dark.json");
    folder.write(".dockerignore", "**/*.json\n!helm-charts\n").is_silent();
}

#[test]
fn a_watched_chart_that_is_absent_is_missing() {
    Folder::helm_project().edit("watches.yaml", "helm-charts/app", "helm-charts/gone").finds(
        Rule::MissingFile,
        "watches.yaml:1",
        "gone",
    );
}

#[test]
fn a_probe_that_the_image_does_not_serve_is_found() {
    for (file, from, to, words) in [
        ("Dockerfile", "v1.38.0", "v1.3.0", "has no port for probes"),
        (MANAGER_FILE, "/readyz", "/ping", "serves only /healthz and /readyz"),
        (MANAGER_FILE, "8081", "6789", "on port 8081"),
        (MANAGER_FILE, "8081", "health", "does not declare"),
        (MANAGER_FILE, "--leader-elect", "'--health-probe-bind-address=:9000'", "on port 9000"),
    ] {
        Folder::helm_project().edit(file, from, to).finds(Rule::ProbeMismatch, "manager.yaml:13", words);
    }
}

#[test]
fn a_patch_counts_for_probes_once_kustomize_applies_it() {
    let folder = Folder::helm_project();
    let patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: controller-manager, namespace: system}\nspec: {template: {spec: {containers: [{name: manager, args: ['--health-probe-bind-address=:9000']}]}}}";
    folder.write("config/default/patch.yaml", patch).is_silent();
    folder.kustomize("patches: [{path: patch.yaml}]").finds(Rule::ProbeMismatch, "manager.yaml:13", "9000");
}

#[test]
fn probes_on_a_vendors_image_are_unchecked() {
    let folder = Folder::helm_project();
    folder.edit("Dockerfile", "quay.io/operator-framework/helm-operator:v1.38.0", "vendor.example/helm-operator:v4.15");
    assert_eq!(folder.finds(Rule::ProbeMismatch, "Dockerfile:1", "unchecked").severity, Severity::Warning);
}

#[test]
fn a_right_that_only_a_switch_needs_is_named_with_its_verbs() {
    let finding = Folder::helm_project().edit(ROLE_FILE, ", configmaps", "").finds(
        Rule::MissingRbac,
        "role.yaml:4",
        "patch and watch configmaps",
    );
    assert_eq!(finding.resource.unwrap()["spec"]["board"]["enabled"], true);
    Folder::helm_project().edit(ROLE_FILE, " patch,", "").finds(
        Rule::MissingRbac,
        "role.yaml:4",
        "may not patch deployments.apps",
    );
    Folder::helm_project().edit(ROLE_FILE, ", apps/status", "").finds(Rule::MissingRbac, "role.yaml:4", "apps/status");
}

#[test]
fn a_role_without_a_binding_is_taken_for_the_operators() {
    let folder = Folder::helm_project();
    folder.write(ROLE_FILE, ROLE.split("---").next().unwrap()).is_silent();
    folder.edit(ROLE_FILE, " patch,", "").finds(Rule::MissingRbac, "role.yaml:4", "may not patch deployments.apps");
}

#[test]
fn a_right_that_the_chart_grants_must_be_held() {
    let folder = Folder::helm_project();
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: a}\nrules: [{apiGroups: [''], resources: [pods], verbs: [get]}]";
    let rule = "rules:\n- {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [create, delete, get, list, patch, watch]}";
    folder.write("helm-charts/app/templates/role.yaml", role).edit(ROLE_FILE, "rules:", rule).finds(
        Rule::MissingRbac,
        "role.yaml:4",
        "get pods",
    );
    folder.edit(ROLE_FILE, "[roles], verbs: [", "[roles], verbs: [escalate, ").is_silent();

    let binding = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: a}\n\
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}";
    folder.write("helm-charts/app/templates/binding.yaml", binding).edit(ROLE_FILE, "[roles]", "[roles, rolebindings]");
    folder.finds(Rule::MissingRbac, "role.yaml:4", "get pods");
    folder.edit("Dockerfile", "quay.io/operator-framework/helm-operator:v1.38.0", "opwright:1");
    folder.edit(MANAGER_FILE, "--leader-elect", "").finds(Rule::MissingRbac, "role.yaml:4", "get pods");
    folder.edit(ROLE_FILE, "escalate", "escalate, bind").is_silent();
}

#[test]
fn a_project_on_opwright_is_held_to_opwrights_needs() {
    let folder = Folder::helm_project();
    folder.edit("Dockerfile", "quay.io/operator-framework/helm-operator:v1.38.0", "opwright:1");
    folder.edit(MANAGER_FILE, "--leader-elect", "--leader-elect=false").is_silent();
    folder.edit(ROLE_FILE, "apps/status], verbs: ['*']", "apps/status], verbs: [get, list, watch, update]");
    assert!(folder.report().findings.iter().any(|finding| finding.message.contains("may not patch apps.example.com")));
}

#[test]
fn an_old_role_without_leases_is_found_once_the_image_is_opwrights() {
    let folder = Folder::helm_project();
    folder.edit(MANAGER_FILE, "--leader-elect", "--enable-leader-election").is_silent();
    folder.edit("Dockerfile", "quay.io/operator-framework/helm-operator:v1.38.0", "opwright:1");
    folder.finds(Rule::MissingRbac, "role.yaml:4", "may not create, get and update leases.coordination.k8s.io");

    let patch = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: controller-manager, namespace: system}, \
                 spec: {template: {spec: {containers: [{name: manager, args: [--enable-leader-election]}]}}}}";
    folder.edit(MANAGER_FILE, "--enable-leader-election", "").is_silent();
    folder.write("config/default/patch.yaml", patch).kustomize("patches: [{path: patch.yaml}]");
    folder.finds(Rule::MissingRbac, "role.yaml:4", "leases");
    let rule = "rules:\n- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}";
    folder.edit(ROLE_FILE, "rules:", rule).is_silent();
}

#[test]
fn a_watch_that_no_crd_serves_is_found() {
    Folder::helm_project().edit("watches.yaml", "v1", "v2").finds(
        Rule::WatchWithoutCrd,
        "watches.yaml:1",
        "no version v2",
    );
    Folder::helm_project().remove(CRD_FILE).finds(Rule::WatchWithoutCrd, "watches.yaml:1", "no CRD");
}

#[test]
fn a_crd_is_unused_until_the_chart_mentions_it() {
    let folder = Folder::helm_project();
    let other = CRD.replace("apps", "tools").replace("App", "Tool");
    folder.write("config/crd/bases/tools.yaml", &other).finds(Rule::UnusedCrd, "tools.yaml:3", "tools.example.com");
    folder.write("helm-charts/app/templates/NOTES.txt", "Now make a Tool of example.com/v1.").is_silent();
}

#[test]
fn a_kind_whose_rendered_pods_cannot_be_placed_is_found() {
    let folder = Folder::helm_project();
    let field =
        "              tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}\n";
    folder.edit(CRD_FILE, field, "").edit(SERVER_FILE, ".Values.tolerations", "list").finds(
        Rule::NoPlacement,
        "apps.yaml:3",
        "App makes pods",
    );
}

#[test]
fn a_sample_is_held_against_its_crd() {
    Folder::helm_project().edit(SAMPLE_FILE, "replicas", "replica").finds(
        Rule::DeadField,
        "app.yaml:5",
        "spec.replica,",
    );
    Folder::helm_project().edit(SAMPLE_FILE, "replicas: 2", "board: {theme: blue}").finds(
        Rule::InvalidObject,
        "app.yaml:5",
        "must be one of",
    );
}

#[test]
fn the_rights_in_a_bundles_base_do_not_count() {
    let base = "kind: ClusterServiceVersion\nspec: {install: {spec: {deployments: [{}], permissions: [{rules: []}]}}}";
    let folder = Folder::helm_project();
    folder.write("config/manifests/bases/app.yaml", base).is_silent();
    assert!(!folder.rename("config/manifests/bases/app.yaml", "bundle/app.yaml").report().findings.is_empty());
}

#[test]
fn the_examples_in_a_bundles_base_do_not_count() {
    let base = "kind: ClusterServiceVersion\nmetadata: {annotations: {alm-examples: '[{},]'}}";
    let folder = Folder::helm_project();
    folder.write("config/manifests/bases/app.yaml", base).is_silent();
    folder.rename("config/manifests/bases/app.yaml", "bundle/app.yaml").finds(
        Rule::Unreadable,
        "app.yaml:2",
        "not JSON",
    );
}

#[test]
fn a_program_in_go_may_watch_other_crds_or_replace_the_charts() {
    let folder = Folder::helm_project();
    let other = CRD.replace("apps", "tools").replace("App", "Tool");
    folder.write("main.go", "").write("config/crd/bases/tools.yaml", &other).is_silent();
    folder.remove(MANAGER_FILE).edit(ROLE_FILE, ", configmaps", "").write("Dockerfile", "FROM scratch\nCOPY main.go .");
    folder.finds(Rule::Incomplete, "Dockerfile:2", "built from Go");
}

#[test]
fn a_sample_in_the_operators_namespace_is_a_warning() {
    let folder = Folder::helm_project();
    folder.edit(
        MANAGER_FILE,
        "  template:\n",
        "  template:\n    metadata: {labels: {control-plane: controller-manager}}\n",
    );
    folder.edit(SAMPLE_FILE, "name: web", "name: web, namespace: shop").is_silent();

    folder.edit(SAMPLE_FILE, "shop", "system").finds(Rule::OperatorNamespace, "app.yaml:3", "both in system");

    folder.remove("Dockerfile").remove(ROLE_FILE).write("PROJECT", "projectName: demo");
    std::fs::remove_dir_all(folder.path("config/manager")).unwrap();
    folder.edit(SAMPLE_FILE, "system", "demo-system").finds(Rule::OperatorNamespace, "app.yaml:3", "demo-system");
}

#[test]
fn an_operator_that_watches_its_own_namespace_is_a_warning() {
    for source in ["value: 'shop, system'", "valueFrom: {fieldRef: {fieldPath: metadata.namespace}}"] {
        let variable = format!("env: [{{name: WATCH_NAMESPACE, {source}}}]\n        args:");
        Folder::helm_project().edit(MANAGER_FILE, "args:", &variable).finds(
            Rule::OperatorNamespace,
            "manager.yaml:5",
            "its own namespace",
        );
    }
}
