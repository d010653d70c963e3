//! `opwright test --upgrade-from`

use opwright_manifest::items;

use super::{Project, assert_findings, deployment, report};
use crate::harness::assert_mentions;

const BUDGET: &str =
    "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec: {maxUnavailable: 1}\n";

fn shop(field: &str, secret: &str) -> Project {
    let project = Project::new(&format!("{field}: 1\n"), &format!("{{{field}: 3}}"));
    let password = format!("env: [{{name: PASSWORD, valueFrom: {{secretKeyRef: {{name: {secret}, key: word}}}}}}]");
    project.template("web", &format!("{}  replicas: {{{{ .Values.{field} }}}}\n", deployment("web", "", &password)));
    let word = "{{ randAlphaNum 12 | quote }}";
    project.template(
        secret,
        &format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {secret}}}\nstringData: {{word: {word}}}\n"),
    );
    project
}

fn upgrade(from: &Project, to: &Project) -> crate::harness::Outcome {
    to.run(&["test", "--format=json", "--upgrade-from", from.path().to_str().unwrap()])
}

#[test]
fn a_renamed_field_and_a_changed_password_are_found() {
    let (old, new) = (shop("size", "login"), shop("tills", "credentials"));
    // The operator would carry a generated password over to the new Secret.
    new.template(
        "credentials",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: credentials}\nstringData: {word: fixed}\n",
    );
    let outcome = upgrade(&old, &new);
    let password = ("secret-changed", "word of Secret default/login");
    assert_findings(
        &report(&outcome),
        &[("crd-upgrade", "the new chart does not read spec.size"), ("crd-upgrade", "size"), password],
    );
    assert_eq!(outcome.code, Some(1));
}

#[test]
fn a_dropped_right_is_found_to_stop_the_upgrade_and_the_deletion() {
    let (old, new) = (shop("size", "login"), shop("size", "login"));
    old.template("budget", BUDGET);
    let stopped = ["does not take the upgrade", "does not go when it is deleted"].map(|what| ("missing-rbac", what));
    assert_findings(&report(&upgrade(&old, &new)), &stopped);
}

#[test]
fn a_sound_upgrade_passes_and_says_what_it_restarts_and_prunes() {
    let (old, new) = (shop("size", "login"), shop("tills", "login"));
    old.template("budget", BUDGET);
    new.template("other", &deployment("other", "", "args: [two]"));
    old.template("other", &deployment("other", "", "args: [one]"));
    new.write(
        "watches.yaml",
        "- {group: example.com, version: v1, kind: Shop, chart: helm-charts/shop, renamed: {size: tills}}\n",
    );
    let rule = "{apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, delete]}";
    let role = format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: extra}}\nrules: [{rule}]\n"
    );
    new.write("config/rbac/extra_role.yaml", &role);
    let outcome = upgrade(&old, &new);
    let found = report(&outcome);
    assert_findings(&found, &[]);
    let notes = found["notes"].to_string();
    assert_mentions(
        &notes,
        &["restarts the pods of Deployment default/corner-other", "prunes PodDisruptionBudget default/web"],
    );
    assert_eq!((outcome.code, items(&found["notes"]).len()), (Some(0), 2), "{notes}");
}
