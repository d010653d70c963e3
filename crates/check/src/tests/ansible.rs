use super::*;

const TASKS_FILE: &str = "roles/app/tasks/main.yml";
const BOARD_TEMPLATE: &str = "roles/app/templates/board.yaml.j2";
const TEMPLATE_FILE: &str = "roles/app/templates/server.yaml.j2";

fn project() -> Folder {
    let apply = "- kubernetes.core.k8s:\n    definition: \"{{ lookup('template', item + '.yaml.j2') }}\"\n  loop: [server, board]\n";
    Folder::sound(&[
        ("watches.yaml", "- {group: example.com, version: v1, kind: App, role: app}\n"),
        (
            "Dockerfile",
            "FROM quay.io/operator-framework/ansible-operator:v1.34.0\nCOPY watches.yaml .\nCOPY roles/ roles/\n",
        ),
        (CRD_FILE, CRD),
        (ROLE_FILE, ROLE),
        (MANAGER_FILE, &MANAGER.replace("8081", "6789")),
        (TASKS_FILE, "- block:\n  - include_tasks: apply.yml\n"),
        ("roles/app/tasks/apply.yml", apply),
        (
            TEMPLATE_FILE,
            "apiVersion: apps/v1\nkind: Deployment\nspec: [{{ replicas }}, {{ image }}, {{ tolerations }}]\n",
        ),
        (BOARD_TEMPLATE, "{% if board.enabled %}{{ board.theme }}{% include 'layout.j2' %}{% endif %}\n"),
        ("roles/app/templates/layout.j2", ""),
    ])
}

#[test]
fn what_a_task_or_template_includes_must_exist() {
    project().remove("roles/app/tasks/apply.yml").finds(Rule::MissingFile, "main.yml:2", "apply.yml");
    project().remove("roles/app/templates/board.yaml.j2").finds(Rule::MissingFile, "apply.yml:2", "board.yaml.j2");
    project().remove("roles/app/templates/layout.j2").finds(Rule::MissingFile, "board.yaml.j2:1", "layout.j2");
    project().edit("watches.yaml", "role: app", "role: gone").finds(Rule::MissingFile, "watches.yaml:1", "role gone");
    project().edit("Dockerfile", "roles/ ", "roles/app/tasks ").finds(
        Rule::MissingFile,
        "Dockerfile:3",
        "server.yaml.j2",
    );
}

#[test]
fn a_name_that_is_only_known_at_run_time_is_not_missed() {
    project().edit(TASKS_FILE, "apply.yml", "'{{ step }}.yml'").is_silent();
}

#[test]
fn readyz_is_not_served_by_an_early_image() {
    project().edit("Dockerfile", "v1.34.0", "v1.3.0").finds(
        Rule::ProbeMismatch,
        "manager.yaml:13",
        "serves only /healthz",
    );
}

#[test]
fn a_field_that_no_task_names_is_dead() {
    project().edit(TEMPLATE_FILE, "{{ replicas }}", "1").finds(Rule::DeadField, "apps.yaml:20", "spec.replicas");
}

#[test]
fn a_kind_in_a_template_needs_its_rights() {
    project().edit(TEMPLATE_FILE, "Deployment", "DaemonSet").finds(Rule::MissingRbac, "role.yaml:4", "daemonsets.apps");
}

#[test]
fn a_block_with_capitals_is_corrupted_unless_renaming_is_off() {
    let folder = project();
    folder.edit(CRD_FILE, "tolerations: {type: array", "affinity: {type: array").edit(
        TEMPLATE_FILE,
        "tolerations",
        "affinity | to_json",
    );
    folder.finds(Rule::SnakeCase, "server.yaml.j2:3", "spec.affinity");
    folder.edit("watches.yaml", "app}", "app, snakeCaseParameters: false}").is_silent();
}

#[test]
fn a_missing_file_is_found_however_a_task_names_it() {
    for task in [
        "k8s: {src: '{{ role_path }}/files/gone.j2'}",
        "template: dest=/tmp/a src=gone.j2",
        "{template: , args: {src: gone.j2}}",
        "{debug: , with_template: [gone.j2]}",
        "{k8s: {template: '{{ part }}.j2'}, with_list: [gone], loop_control: {loop_var: part}}",
    ] {
        project().edit(TASKS_FILE, "- block", &format!("- {task}\n- block")).finds(
            Rule::MissingFile,
            "main.yml:1",
            "gone.j2",
        );
    }
}

#[test]
fn a_file_that_a_task_writes_is_not_missing() {
    let tasks = "- copy: {content: a, dest: '{{ role_path }}/made.yml' }\n- k8s: {src: made.yml}\n- block";
    project().edit(TASKS_FILE, "- block", tasks).is_silent();
}

#[test]
fn a_field_that_any_file_of_the_role_names_is_alive() {
    project().edit(TEMPLATE_FILE, "{{ replicas }}", "1").write("roles/app/flavours/a.j2", "{{ replicas }}").is_silent();
}

#[test]
fn the_plural_of_a_kind_is_its_crds() {
    let folder = project();
    folder.edit(CRD_FILE, "apps", "appz").edit(ROLE_FILE, "apps, apps/", "appz, appz/");
    folder.edit(TASKS_FILE, "- block", "- k8s: {api_version: example.com/v1, kind: App}\n- block").is_silent();
}

#[test]
fn pods_that_a_task_applies_need_a_way_to_be_placed() {
    let folder = project();
    folder.write(CRD_FILE, CRD.split("              image").next().unwrap());
    folder.finds(Rule::NoPlacement, "apps.yaml:3", "a task");
}

#[test]
fn a_twin_is_unused_although_its_group_ends_the_watched_one() {
    let folder = project();
    folder.write("config/crd/bases/twin.yaml", &CRD.replace("example.com", "com"));
    let tasks =
        "- include_role: {name: some.collection.role}\n- k8s_info: {api_version: example.com/v1, kind: App}\n- block";
    folder.edit(TASKS_FILE, "- block", tasks).finds(Rule::UnusedCrd, "twin.yaml:3", "ships apps.com");
}

#[test]
fn a_role_whose_name_is_partly_known_is_followed() {
    let folder = project();
    folder.edit(TASKS_FILE, "- block", "- include_role: {name: '{{ version }}/board'}\n- block").is_silent();
    folder.write("roles/v2/board/tasks/main.yml", "- include_tasks: gone.yml").finds(
        Rule::MissingFile,
        "board/tasks/main.yml:1",
        "gone.yml",
    );
}

#[test]
fn a_field_that_another_role_reads_from_the_cluster_is_alive() {
    let reader = "- debug: {msg: '{{ found.resources[0].spec.replicas }}'}";
    project().edit(TEMPLATE_FILE, "{{ replicas }}", "1").write("roles/runner/tasks/main.yml", reader).is_silent();
}

#[test]
fn a_nested_field_is_dead_unless_it_or_its_holder_is_used() {
    let dead = |folder: &Folder| _ = folder.finds(Rule::DeadField, "apps.yaml:26", "spec.board.theme");
    let folder = project();
    dead(folder.edit(BOARD_TEMPLATE, "{{ board.theme }}", "{{ window.theme }}"));
    dead(folder.edit(TASKS_FILE, "- block", "- {debug: {msg: '{{ board }}'}, vars: {a: 'A {{ board }}'}}\n- block"));
    dead(folder.write("roles/app/vars/main.yml", "all:\n  shown: '{{ _board | combine(board | tidy) }}'"));
    for used in [
        "{{ all.shown['theme'] }}",
        "{{ all | to_json }}",
        "{{ board.get('theme') }}",
        "{{ board[key] }}",
        "{{ {'a': {'b': 1}} | combine({'c': board.theme}) }}",
        "{% for key in board %}{% endfor %}",
        "{% for key, value in board.items() %}{% endfor %}",
        "{% set mine = board %}{{ mine.theme }}",
        "{{ found.resources[0].spec.board.theme }}",
        "{{ _example_com_app_spec.board.theme }}",
    ] {
        folder.write("roles/app/templates/layout.j2", used).is_silent();
    }
}

#[test]
fn a_nested_block_with_capitals_is_corrupted_under_any_name() {
    let folder = project();
    folder.edit(CRD_FILE, "theme: {type: string, enum: [light, dark]}", "affinity: {type: object}");
    folder.edit(TASKS_FILE, "- block", "- set_fact: {merged: '{{ _board | combine(board) }}'}\n- block");
    folder.edit(BOARD_TEMPLATE, "board.theme", "merged.affinity | to_nice_yaml | indent(width=8)");
    folder.finds(Rule::SnakeCase, "board.yaml.j2:1", "spec.board.affinity");
    folder.edit(TASKS_FILE, "combine(board)", "combine(_example_com_app_spec.board)").is_silent();
}

#[test]
fn variables_that_stand_for_each_other_are_not_followed_for_ever() {
    project().write("roles/app/vars/main.yml", "board: {inner: '{{ board }}'}").is_silent();
}

#[test]
fn a_task_needs_no_right_for_a_review_or_for_openshift_elsewhere() {
    let tasks = "- k8s: {api_version: authorization.k8s.io/v1, kind: SelfSubjectAccessReview}\n\
        - k8s: {api_version: route.openshift.io/v1, kind: Route}\n- block";
    let folder = project();
    folder.edit(TASKS_FILE, "- block", tasks).is_silent();
    folder.edit(ROLE_FILE, "[apps], res", "[apps, apps.openshift.io], res").finds(Rule::MissingRbac, ":4", "routes");
}

#[test]
fn a_namespace_is_held_up_only_by_a_watch_with_a_finalizer() {
    let folder = project();
    folder.edit(MANAGER_FILE, "args:", "env: [{name: WATCH_NAMESPACE, value: system}]\n        args:").is_silent();
    folder.edit("watches.yaml", "app}", "app, finalizer: {name: example.com/f, role: app}}");
    folder.finds(Rule::OperatorNamespace, "manager.yaml:5", "its own namespace");
}
