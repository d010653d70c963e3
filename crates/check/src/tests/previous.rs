//! One release of a project against the one before.

use super::*;
use crate::Severity;

const VALUES_FILE: &str = "helm-charts/app/values.yaml";
const OPEN: &str = "            x-kubernetes-preserve-unknown-fields: true\n";

/// A project on Opwright, with derived rights and a CRD that takes any spec.
fn open_project() -> Folder {
    let folder = Folder::helm_project();
    folder.remove("Dockerfile").remove(ROLE_FILE);
    fs::remove_dir_all(folder.path("config/manager")).unwrap();
    let (head, _) = CRD.split_once("            properties:\n              image").unwrap();
    folder.write(CRD_FILE, &[head, OPEN].concat()).is_silent();
    folder
}

fn against(previous: &Folder, next: &Folder) -> Report {
    next.report_with(&Settings { previous: vec![Input::Path(previous.path(""))], ..Settings::default() })
}

#[track_caller]
fn assert_follows(previous: &Folder, next: &Folder) {
    assert_eq!(crate::output::text(&against(previous, next)), "");
}

fn with_members_for_replicas(folder: Folder) -> Folder {
    folder.edit(SERVER_FILE, ".Values.replicas", ".Values.members").edit(VALUES_FILE, "replicas", "members");
    folder.edit(SAMPLE_FILE, "replicas", "members");
    folder
}

fn rename<'f>(folder: &'f Folder, renames: &str) -> &'f Folder {
    let entry = format!("- {{group: example.com, version: v1, kind: App, chart: helm-charts/app, renamed: {renames}}}");
    folder.write("watches.yaml", &entry)
}

#[test]
fn a_field_that_the_chart_no_longer_reads_is_found_in_an_open_crd_until_it_is_renamed() {
    let (previous, next) = (open_project(), with_members_for_replicas(open_project()));
    assert_follows(&previous, &open_project());
    let finding = only(against(&previous, &next), Rule::CrdUpgrade, "watches.yaml:1", "no longer reads spec.replicas");
    assert_eq!(finding.severity, Severity::Error);

    only(against(&previous, rename(&next, "{replicas: membres}")), Rule::CrdUpgrade, ":1", "spec.replicas");
    assert_follows(&previous, rename(&next, "{replicas: members}"));
    next.edit(SAMPLE_FILE, "members", "replicas").is_silent();
}

#[test]
fn a_rename_that_is_withdrawn_or_a_new_override_loses_a_field_too() {
    let [previous, next] = [open_project(), open_project()].map(with_members_for_replicas);
    only(against(rename(&previous, "{replicas: members}"), &next), Rule::CrdUpgrade, ":1", "spec.replicas");

    let next = open_project();
    next.edit("watches.yaml", "}", ", overrideValues: {image: fixed}}");
    only(against(&open_project(), &next), Rule::CrdUpgrade, ":1", "spec.image");
}

#[test]
fn what_a_renamed_map_leaves_behind_is_found_by_its_old_path() {
    let (previous, next) = (open_project(), open_project());
    next.edit(BOARD_FILE, ".Values.board", ".Values.panel").edit(VALUES_FILE, "board", "panel");
    only(against(&previous, &next), Rule::CrdUpgrade, ":1", "reads spec.board,");
    only(against(&previous, rename(&next, "{board.theme: panel.theme}")), Rule::CrdUpgrade, ":1", "spec.board.enabled");
    assert_follows(&previous, rename(&next, "{board: panel}"));
    next.edit(BOARD_FILE, ".enabled", ".shown").edit(VALUES_FILE, "enabled", "shown");
    only(against(&previous, &next), Rule::CrdUpgrade, ":1", "spec.board.enabled");
}

#[test]
fn a_chart_on_its_own_is_compared_too() {
    let [previous, next] = [open_project(), with_members_for_replicas(open_project())];
    let chart = |folder: &Folder| vec![Input::Path(folder.path("helm-charts/app"))];
    let report = check(&chart(&next), &Settings { previous: chart(&previous), ..Settings::default() });
    only(report, Rule::CrdUpgrade, "Chart.yaml:1", "no longer reads replicas");
}

#[test]
fn an_old_path_must_be_stored() {
    let folder = with_members_for_replicas(Folder::helm_project());
    rename(&folder, "{replicas: members}").edit(CRD_FILE, "replicas:", "members:");
    folder.finds(Rule::DeadField, "apps.yaml:16", "prunes it before that");
    folder.edit(CRD_FILE, "members:", "replicas: {type: integer}\n              members:").is_silent();
    assert_follows(&Folder::helm_project(), &folder);
}

#[test]
fn a_kind_that_left_the_chart_keeps_its_rights_in_the_extra_role() {
    let (previous, next) = (open_project(), open_project());
    previous.write("helm-charts/app/templates/job.yaml", "{apiVersion: batch/v1, kind: CronJob, metadata: {name: a}}");
    let finding = only(against(&previous, &next), Rule::MissingRbac, "watches.yaml:1", "cronjobs.batch");

    let rule = &finding.help[finding.help.find('{').unwrap()..=finding.help.rfind('}').unwrap()];
    let role = format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{rule}]}}");
    assert_follows(&previous, next.write("config/rbac/extra_role.yaml", &role));
}

#[test]
fn a_written_role_that_still_has_a_dropped_kind_is_enough() {
    let (previous, next) = (Folder::helm_project(), Folder::helm_project());
    next.write(BOARD_FILE, "{{ $_ := list .Values.board.enabled .Values.board.theme }}");
    assert_follows(&previous, &next);
    only(
        against(&previous, next.edit(ROLE_FILE, ", configmaps", "")),
        Rule::MissingRbac,
        ":1",
        "no longer create, delete and patch configmaps",
    );
}

/// A CRD that stores v1, and serves a v2 with this change.
fn two_versions(from: &str, to: &str, more: &str) -> Report {
    let (head, version) = CRD.split_once("  versions:\n").unwrap();
    let second = version.replace("v1", "v2").replace("storage: true", "storage: false").replace(from, to);
    let next = Folder::with(&[("apps.yaml", &format!("{head}  versions:\n{version}{second}{more}"))]);
    against(&Folder::with(&[("apps.yaml", CRD)]), &next)
}

#[test]
fn versions_that_differ_with_nothing_to_convert_them_are_found() {
    let added = "size: {type: integer}\n              image:";
    for (from, to, words, severity) in [
        ("image:", added, "spec.size is in v2 but not in v1, which stores it", Severity::Error),
        ("{type: integer}", "{type: string}", "spec.replicas is of type string in v2", Severity::Error),
        ("              image: {type: string}\n", "", "a write through that version loses it", Severity::Warning),
    ] {
        assert_eq!(only(two_versions(from, to, ""), Rule::CrdUpgrade, "", words).severity, severity);
        assert_eq!(two_versions(from, to, "  conversion: {strategy: Webhook}\n").findings, []);
    }
    assert_eq!(two_versions("{type: integer}", "{type: integer, maximum: 5}", "").findings, []);
}

#[test]
fn open_versions_that_name_a_field_differently_need_a_rename() {
    let next = with_members_for_replicas(open_project());
    let open = fs::read_to_string(next.path(CRD_FILE)).unwrap();
    let (_, version) = open.split_once("  versions:\n").unwrap();
    let older = version.replace("v1", "v1alpha1").replace("storage: true", "storage: false");
    let listing = |field: &str| format!("            properties: {{{field}: {{type: integer}}}}\n");
    next.write(CRD_FILE, &[&open, &listing("members"), &older, &listing("replicas")].map(String::as_str).concat());
    let previous = with_members_for_replicas(open_project());
    only(against(&previous, &next), Rule::CrdUpgrade, "", "spec.replicas is in v1alpha1 but not in v1");
    assert_follows(&previous, rename(&next, "{replicas: members}"));
}
