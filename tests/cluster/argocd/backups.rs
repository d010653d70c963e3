//! When ArgoCDExport and `import` run their Jobs. `tools/real-node-argocd` shows what the Jobs do.

use serde_json::{Value as Json, json};

use super::instance::wait_settled;
use super::takeover::{controlled_by, leave};
use super::{create, new_case, operator, wait_available, without_pods};
use crate::harness::{Case, Resource, assert_mentions};

fn with_controller(spec: Json) -> Json {
    let mut spec = without_pods(spec);
    spec["controller"]["enabled"] = true.into();
    spec
}

fn export(case: &Case, name: &str, mut spec: Json) -> Resource {
    let export = case.resource_of("argoproj.io/v1alpha1", "ArgoCDExport", name);
    spec["argocd"] = "cd".into();
    export.create(json!({"metadata": {"labels": {"case": case.namespace}}, "spec": spec}));
    export
}

#[test]
fn an_export_waits_for_its_instance_runs_once_and_leaves_its_backup_behind() {
    let case = new_case();
    let operator = operator(&case).env("ARGOCD_CLUSTER_CONFIG_NAMESPACES", &case.namespace).ticking().start();
    let export = export(&case, "backup", json!({}));
    export.wait_condition("Ready", false, &["no ArgoCD named"]);
    assert_eq!(export.at("/status/phase"), "Pending");

    let placed =
        json!({"nodePlacement": {"tolerations": [{"operator": "Exists"}]}, "sourceNamespaces": ["no-such-*", "none"]});
    let argocd = create(&case, "v1beta1", with_controller(placed));
    export.wait_ready();
    export.wait_for("/status/phase", "Completed");
    let (job, key) = (case.object("Job", "backup"), case.object("Secret", "backup-export").secret("backup.key"));
    let pod = job.at("/spec/template/spec");
    assert_eq!(pod["serviceAccountName"], "cd-argocd-application-controller");
    assert_eq!(pod["initContainers"][0]["args"][0], "--application-namespaces=no-such-*,none");
    assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));

    case.kubectl(&["delete", "job/backup"]);
    argocd.uninstall();
    wait_settled(&operator);
    export.wait_ready();
    wait_available(&create(&case, "v1beta1", with_controller(json!({"version": "v9"}))));
    wait_settled(&operator);
    assert!(!job.exists());
    assert_eq!(export.at("/status/phase"), "Completed");

    export.uninstall();
    assert_eq!(case.object("Secret", "backup-export").secret("backup.key"), key);
    for kept in [case.object("Secret", "backup-export"), case.object("PersistentVolumeClaim", "backup")] {
        assert_eq!(
            [kept.at("/metadata/ownerReferences"), kept.at("/metadata/deletionTimestamp")],
            [Json::Null, Json::Null]
        );
    }
}

#[test]
fn a_key_that_was_added_to_a_users_secret_stays_there_and_an_unknown_backend_is_refused() {
    let case = new_case();
    let _operator = operator(&case).start();
    let theirs = case.object("Secret", "cloud").create(json!({"stringData": {"aws.bucket.name": "b"}}));
    create(&case, "v1beta1", with_controller(json!({})));
    let export = export(&case, "backup", json!({"storage": {"backend": "s3", "secretName": "cloud"}}));
    export.wait_condition("Ready", false, &["must be local, aws, azure or gcp"]);

    export.set(json!({"storage": {"backend": "aws"}}));
    export.wait_ready();
    assert_mentions(
        &case.object("Job", "backup").at("/spec").to_string(),
        &["argocd-operator-util@", "aws.secret.access.key"],
    );
    assert!(case.list("PersistentVolumeClaim", "").is_empty());
    let key = theirs.secret("backup.key");
    export.uninstall();
    assert_eq!([theirs.secret("backup.key"), theirs.secret("aws.bucket.name")], [key, "b".into()]);
}

#[test]
fn an_import_runs_once_and_no_backup_is_made_before_it_has_succeeded() {
    let case = new_case();
    let operator = operator(&case).ticking().start();
    let hanging = json!({"annotations": {"opwright.dev/simulate": "hang"}});
    let argocd =
        create(&case, "v1beta1", with_controller(json!({"import": {"name": "nightly"}, "podOverrides": hanging})));
    argocd.wait_condition("Reconciled", false, &["not started", "nightly", "does not exist"]);

    let export = export(&case, "nightly", json!({"schedule": "0 2 * * *"}));
    let (job, schedule) = (case.object("Job", "cd-import"), case.object("CronJob", "nightly"));
    job.wait_for("/status/active", 1);
    export.wait_condition("Notice", true, &["has restored its spec.import"]);
    wait_settled(&operator);
    assert!(!schedule.exists());
    assert_eq!(argocd.at("/status/phase"), "Pending");

    let pods = case.list("Pod", "job-name=cd-import");
    case.object("Pod", pods[0]["metadata"]["name"].as_str().unwrap())
        .patch_subresource("status", json!({"status": {"phase": "Succeeded"}}));
    wait_available(&argocd);
    schedule.wait_for("/spec/schedule", "0 2 * * *");

    case.kubectl(&["delete", "job/cd-import"]);
    argocd.upgrade(json!({"version": "v9"}));
    export.uninstall();
    argocd.wait_condition("Notice", true, &["does not exist"]);
    self::export(&case, "nightly", json!({"schedule": "0 3 * * *"}));
    schedule.wait_for("/spec/schedule", "0 3 * * *");
    wait_settled(&operator);
    assert!(!job.exists());

    argocd.uninstall();
    schedule.wait_gone();
}

#[test]
fn a_take_over_repeats_neither_an_export_nor_an_import() {
    let case = new_case();
    let home = &case.namespace;
    let argocd = create(&case, "v1beta1", with_controller(json!({"import": {"name": "backup"}})));
    let export = export(&case, "backup", json!({"storage": {"backend": "local"}}));
    export.patch_subresource("status", json!({"status": {"phase": "Completed"}}));
    let pods = json!({"app.kubernetes.io/name": "cd-application-controller"});
    let template = json!({"metadata": {"labels": pods}, "spec": {"containers": [{"name": "argocd-application-controller", "image": "old"}]}});
    let controller = json!({"spec": {"serviceName": "cd-application-controller", "selector": {"matchLabels": pods}, "template": template}});
    leave(
        &format!("/apis/apps/v1/namespaces/{home}/statefulsets"),
        "cd-application-controller",
        &controlled_by(&argocd),
        controller,
    );
    let key = json!({"stringData": {"backup.key": "their key"}});
    leave(&format!("/api/v1/namespaces/{home}/secrets"), "backup-export", &controlled_by(&export), key);
    let claim = json!({"spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "5Gi"}}}});
    leave(&format!("/api/v1/namespaces/{home}/persistentvolumeclaims"), "backup", &controlled_by(&export), claim);

    let operator = operator(&case).ticking().start();
    wait_available(&argocd);
    export.wait_ready();
    argocd.wait_condition("Notice", true, &["spec.import is not run"]);
    argocd.upgrade(json!({"helpChatText": "Ask us"}));
    wait_settled(&operator);
    assert!(case.list("Job", "").is_empty());
    assert_eq!(export.at("/status/phase"), "Completed");
    assert_eq!(case.object("Secret", "backup-export").secret("backup.key"), "their key");

    argocd.upgrade(json!({"import": null}));
    argocd.upgrade(json!({"import": {"name": "backup"}}));
    case.object("Job", "cd-import").wait_for("/status/succeeded", 1);

    export.uninstall();
    for kept in [case.object("Secret", "backup-export"), case.object("PersistentVolumeClaim", "backup")] {
        assert_eq!(
            [kept.at("/metadata/ownerReferences"), kept.at("/metadata/deletionTimestamp")],
            [Json::Null, Json::Null]
        );
    }
}
