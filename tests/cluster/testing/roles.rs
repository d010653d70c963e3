//! `opwright test` for an Ansible role.

use std::env;

use super::{Project, assert_findings, outcome, report};

const TASKS: &str = r#"
- kubernetes.core.k8s_info: {kind: Secret, name: login, namespace: "{{ ansible_operator_meta.namespace }}"}
  register: earlier
- kubernetes.core.k8s:
    namespace: "{{ ansible_operator_meta.namespace }}"
    definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: first}}
  when: earlier.resources | length == 0
- kubernetes.core.k8s:
    namespace: "{{ ansible_operator_meta.namespace }}"
    definition: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "{{ 999999999999 | random | string }}"}}
"#;
const ROLE: &str = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: manager}\n\
    rules: [{apiGroups: [''], resources: [secrets, configmaps], verbs: ['*']}]\n";

#[test]
fn a_role_that_changes_a_password_in_each_run_and_makes_an_object_only_once_is_found_out() {
    let project = Project::new("", "{}");
    project.write("watches.yaml", "- {group: example.com, version: v1, kind: Shop, role: shop}\n");
    project.write("roles/shop/tasks/main.yml", TASKS);
    project.write("config/rbac/role.yaml", ROLE);
    project.write(".opwright-ignore.yaml", "- {rule: unstable-output, reason: it is meant to change}\n");
    let path =
        format!("{}/bin:{}", opwright_sandbox::ansible_environment().unwrap().display(), env::var("PATH").unwrap());
    let found =
        report(&outcome(project.command(&["test", "--format=json"]).env("PATH", path).env("LC_ALL", "C.UTF-8")));
    assert_findings(&found, &[("not-repaired", "ConfigMap default/first")]);
    assert_eq!(
        found["suppressed"][0]["message"],
        "Shop corner does not settle: a second run changes Secret default/login"
    );
}
