//! One defect, in the several ways in which people lay out an operator.

use super::*;

fn on_an_early_image() -> Folder {
    let folder = Folder::helm_project();
    folder.edit("Dockerfile", "v1.38.0", "v1.3.0");
    folder
}

#[test]
fn files_are_found_under_other_names() {
    for name in ["operator.Dockerfile", "docker/Dockerfile", "Dockerfile.ubi"] {
        on_an_early_image().rename("Dockerfile", name).finds(Rule::ProbeMismatch, ":13", "no port");
    }
    on_an_early_image().rename(MANAGER_FILE, "k8s/all.yml").finds(Rule::ProbeMismatch, "all.yml:13", "no port");
    on_an_early_image().rename(MANAGER_FILE, "tests/all.yml").is_silent();
    let folder = Folder::helm_project();
    folder.rename("watches.yaml", "watches-k8s.yml").finds(Rule::MissingFile, "Dockerfile:3", "watches-k8s.yml");
}

#[test]
fn a_dockerfile_may_have_an_ignore_file_of_its_own() {
    Folder::helm_project().write("Dockerfile.dockerignore", "**/boards").finds(Rule::MissingFile, ":3", "dark.json");
}

#[test]
fn a_dockerfile_goes_with_the_manifests_that_are_named_beside_it() {
    let folder = on_an_early_image();
    let report = |names: &[&str]| {
        check(&Vec::from_iter(names.iter().map(|name| Input::Path(folder.path(name)))), &Settings::default())
    };
    only(report(&["Dockerfile", MANAGER_FILE]), Rule::ProbeMismatch, ":13", "no port");
    only(report(&["Dockerfile"]), Rule::Unreadable, "Dockerfile:1", "no manifest");
}

#[test]
fn an_operator_without_watches_is_found_below_the_folder() {
    let base = "FROM quay.io/operator-framework/helm-operator:v1.3.0";
    Folder::with(&[("op/Dockerfile", base), ("op/config/manager/manager.yaml", MANAGER)]).finds(
        Rule::ProbeMismatch,
        ":13",
        "no port",
    );
}

#[test]
fn the_operators_container_is_known_under_other_names() {
    on_an_early_image().edit(MANAGER_FILE, "controller:", "haproxy-operator:").finds(
        Rule::ProbeMismatch,
        ":13",
        "no port",
    );
    let folder = on_an_early_image();
    let renamed = MANAGER.replace("manager", "cache").replace("controller:", "cache-operator:");
    folder.write(MANAGER_FILE, &(renamed + "      - {name: logs}\n")).finds(Rule::ProbeMismatch, ":13", "no port");
}

#[test]
fn probes_that_only_connect_or_are_patched_in_count() {
    let folder = on_an_early_image();
    folder.edit(MANAGER_FILE, "httpGet: {path: /readyz,", "tcpSocket: {").finds(
        Rule::ProbeMismatch,
        ":13",
        "a connection",
    );
    folder.edit(MANAGER_FILE, "8081", "8080").is_silent();
    folder
        .write("config/overlay/patch.yaml", MANAGER)
        .write("config/overlay/kustomization.yaml", "patches: [{path: patch.yaml}]");
    folder.finds(Rule::ProbeMismatch, "patch.yaml:13", "no port");
}

#[test]
fn a_chart_that_ships_an_operator_is_held_to_the_rules_for_manifests() {
    let tolerant = CRD.replace("apps", "tools").replace("App", "Tool");
    let operator = MANAGER.replace(
        "spec:\n  template:\n",
        "spec:\n  selector: {matchLabels: {a: b}}\n  template:\n    metadata: {labels: {a: b}}\n",
    );
    let chart = || {
        Folder::sound(&[
            ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            ("crds/apps.yaml", CRD),
            ("crds/tools.yaml", &tolerant),
            ("templates/operator.yaml", &operator.replace("latest", "{{ .Chart.Version }}")),
        ])
    };
    chart()
        .edit(
            "crds/apps.yaml",
            "tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
            "",
        )
        .finds(Rule::NoPlacement, "apps.yaml:3", "App");
    chart().write("crds/twin.yaml", &CRD.replace(".com", ".org")).finds(Rule::UnusedCrd, "twin.yaml:3", "dead twin");
    chart().edit("templates/operator.yaml", "--leader-elect", "--probe-addr=:1234").finds(
        Rule::ProbeMismatch,
        "operator.yaml:15",
        "1234",
    );
}
