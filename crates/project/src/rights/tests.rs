use super::*;
use crate::testing::{Folder, WATCH};

const ROLES: &str = r#"
{{- if .Capabilities.APIVersions.Has "route.openshift.io/v1" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ .Release.Name }}}
rules:
  - apiGroups: [""]
    resources:
      - pods
      {{- if .Values.logs }}
      - pods/log
      {{- end }}
    verbs: [get]
  {{- toYaml .Values.moreRules | nindent 2 }}
  - {apiGroups: [batch], resources: [jobs], resourceNames: ["{{ .Release.Name }}"], verbs: [delete]}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [anyuid], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .Release.Name }}}
roleRef:
  kind: ClusterRole
  name: system:auth-delegator
{{- end }}
"#;

fn rights_of(folder: &Folder) -> Vec<String> {
    Needs::of(&folder.load()).all().iter().map(Right::to_string).collect()
}

#[track_caller]
fn assert_rights(folder: &Folder, held: &[&str], withheld: &[&str]) {
    let rights = rights_of(folder);
    let has = |right: &&&str| rights.iter().any(|held| held == **right);
    assert_eq!(held.iter().chain(withheld).filter(has).collect::<Vec<_>>(), Vec::from_iter(held), "{rights:#?}");
}

#[test]
fn the_watched_kind_goes_by_its_crds_plural_and_nothing_has_a_wildcard() {
    let folder = Folder::with_chart(&[]);
    assert_rights(&folder, &["patch widgetry/status.example.com"], &["delete widgetry.example.com", "get pods"]);
    assert!(rights_of(&folder).iter().all(|right| !right.contains('*')));
}

#[test]
fn what_a_role_grants_is_held_even_if_no_render_shows_it() {
    let held = [
        "get pods/log",
        "delete jobs.batch",
        "use securitycontextconstraints.security.openshift.io named anyuid",
        "list nodes",
        "bind clusterroles.rbac.authorization.k8s.io named system:auth-delegator",
    ];
    assert_rights(
        &Folder::with_chart(&[("templates/roles.yaml", ROLES)]),
        &held,
        &["escalate roles.rbac.authorization.k8s.io"],
    );
}

#[test]
fn a_watch_confined_to_its_namespace_gets_nothing_for_the_cluster() {
    let folder = Folder::with_chart(&[("templates/roles.yaml", ROLES)]);
    folder.write("watches.yaml", &WATCH.replace('}', ", reach: namespace}"));
    let withheld = ["create clusterroles.rbac.authorization.k8s.io", "list nodes"];
    assert_rights(&folder, &["create roles.rbac.authorization.k8s.io", "get pods"], &withheld);
}

#[test]
fn a_kind_that_only_a_turned_switch_shows_is_found() {
    let template = "{{ if .Values.a }}{{ if eq .Values.mode \"timed\" }}{{ toYaml .Values.job }}{{ end }}{{ end }}";
    let values = "{a: false, mode: plain, job: {apiVersion: batch/v1, kind: CronJob}}";
    let folder = Folder::with_chart(&[("templates/a.yaml", template), ("values.yaml", values)]);
    assert_rights(&folder, &["create cronjobs.batch"], &[]);
    assert!(rights_of(&folder).iter().all(|right| !right.contains(opwright_explore::MADE_UP)));
}

#[test]
fn escalation_is_allowed_only_for_an_aggregation_that_the_chart_spells_out() {
    let role = "{{ with .Values.selectors }}\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\n\
                aggregationRule: {clusterRoleSelectors: {{ toJson . }} }\n{{ end }}";
    let with = |values| Folder::with_chart(&[("templates/a.yaml", role), ("values.yaml", values)]);
    let escalate = ["escalate clusterroles.rbac.authorization.k8s.io"];
    assert_rights(&with("selectors: [{matchLabels: {a: b}}]"), &escalate, &[]);
    assert_rights(&with("selectors: []"), &[], &escalate);
}

#[test]
fn lookups_crds_and_subcharts_count() {
    let folder = Folder::with_chart(&[
        ("templates/_a.tpl", r#"{{ define "a" }}{{ lookup "v1" "Service" "" "" }}{{ end }}"#),
        ("crds/a.yaml", "{spec: {group: a.io, names: {kind: Mouse, plural: mice}}}"),
        ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"),
        ("charts/sub/templates/a.yaml", "{{ if false }}\napiVersion: a.io/v1\nkind: Mouse\n{{ end }}"),
    ]);
    let held = ["watch services", "create customresourcedefinitions.apiextensions.k8s.io", "create mice.a.io"];
    assert_rights(&folder, &held, &["create services", "delete customresourcedefinitions.apiextensions.k8s.io"]);
}

#[test]
fn the_crds_folder_needs_its_own_crds_patched_and_its_other_kinds_created() {
    let folder = Folder::with_chart(&[
        ("crds/a.yaml", "{spec: {group: a.io, names: {kind: Mouse, plural: mice}}}"),
        ("crds/b.yaml", "{apiVersion: batch/v1, kind: Job, metadata: {name: b}}"),
    ]);
    let any_crd = "patch customresourcedefinitions.apiextensions.k8s.io";
    assert_rights(&folder, &["create jobs.batch"], &["delete jobs.batch", any_crd]);
    let own = serde_json::json!(["mice.a.io"]);
    let rules = Needs::of(&folder.load()).optional.rules();
    assert!(rules.iter().any(|rule| rule["resourceNames"] == own && rule["verbs"][0] == "patch"), "{rules:?}");
}

#[test]
fn objects_given_as_values_need_a_sample_or_an_extra_role() {
    let folder = Folder::with_chart(&[("templates/a.yaml", "{{ range .Values.extra }}{{ toYaml . }}{{ end }}")]);
    let extra = "spec: {extra: [{apiVersion: batch/v1, kind: Job}]}";
    folder.write("config/samples/one.yaml", &crate::testing::SAMPLE.replace("spec: {}", extra));
    let role = "{apiVersion: v1, kind: ClusterRole, rules: [{apiGroups: [a.io], resources: [mice], verbs: [get]}]}";
    folder.write(EXTRA_ROLE_FILE, role);
    assert_rights(&folder, &["create jobs.batch", "get mice.a.io"], &[]);
}

#[test]
fn a_wildcard_of_the_chart_is_passed_on_with_a_warning() {
    let folder = Folder::with_chart(&[("templates/roles.yaml", &ROLES.replace("[list]", "['*']"))]);
    assert_rights(&folder, &["* nodes"], &[]);
    assert!(Needs::of(&folder.load()).warnings[0].contains("`* nodes`"));
}

fn watching_with(fields: &str, template: &str) -> Folder {
    let folder = Folder::with_chart(&[("templates/all.yaml", template)]);
    folder.write("watches.yaml", &WATCH.replace('}', &format!(", {fields}}}")));
    folder
}

#[test]
fn a_needed_kind_is_only_read() {
    let folder = watching_with("needs: [{group: a.io, kind: Database, nameFrom: source}]", "");
    assert_rights(&folder, &["get databases.a.io", "watch databases.a.io"], &["patch databases.a.io"]);
}

#[test]
fn a_borrowed_kind_is_neither_created_nor_deleted() {
    let template = "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ print \"theirs\" }}\n";
    let folder = watching_with("objects: [{match: {name: theirs}, ownership: borrowed}]", template);
    assert_rights(&folder, &["patch services", "watch services"], &["create services", "delete services"]);
    folder.write("helm-charts/widget/templates/own.yaml", &template.replace("theirs", "ours"));
    assert_rights(&folder, &["create services"], &[]);
}

#[test]
fn settings_exceptions_and_the_status_template_count() {
    let template = r#"
{{- define "status" }}nodes: {{ len (lookup "v1" (print "No" "de") "" "") }}{{ end }}
{{- if has .Release.Namespace (splitList "," .Values.settings.trusted) }}
{{ toYaml (dict "apiVersion" "storage.k8s.io/v1" "kind" "StorageClass" "metadata" (dict "name" "a")) }}
{{- end }}"#;
    let exceptions = "[{kind: Node, access: read}, {group: storage.k8s.io, kind: StorageClass, access: write}]";
    let fields = "reach: namespace, statusTemplate: status, settings: {trusted: $TRUSTED}";
    let rights = ["list nodes", "create storageclasses.storage.k8s.io"];
    assert_rights(&watching_with(fields, template), &[], &rights);
    let folder = watching_with(&format!("{fields}, reachExceptions: {exceptions}"), template);
    assert_rights(&folder, &rights, &["patch nodes"]);
}
