//! `onFailure: rollback`

use super::*;

const ROLLING_BACK: &str = "deadline: 1s, onFailure: rollback";

#[test]
fn a_resource_is_taken_back_with_its_password_and_stays_there_until_the_chart_is_corrected() {
    let (case, apps) = fleet(&[SERVER, PASSWORD], ROLLING_BACK, 2);
    let secret = case.object("Secret", "app-00");
    let password = secret.secret("password");
    ship(&case, "2.0.1");
    case.set_templates(&[SERVER, &PASSWORD.replace("p{{ randAlphaNum 24 }}", "fixed-by-mistake")]);

    // The record to go back to is kept beyond that limit.
    let launch = || case.operator().args(&["--max-history=1"]);
    let operator = launch().start();

    apps[0].wait_condition(UP_TO_DATE, false, &["RolledBack", "version 1.0.0 again", "with version 2.0.1"]);
    apps[0].wait_ready();
    apps[1].wait_condition(UP_TO_DATE, false, &["Halted"]);
    assert_eq!(secret.secret("password"), password);
    apps[0].wait_history(&["3 deployed"]);
    drop(operator);
    case.start_ticking().assert_never_wrote();

    ship(&case, "2.0.2");
    case.set_templates(&[SERVER, PASSWORD]);
    case.watch_with("rollout: {onFailure: rollback}");
    let _operator = launch().start();
    wait_all_at(&apps, "2.0.2");
    assert_eq!(secret.secret("password"), password);
    apps[0].wait_history(&["4 deployed"]);
}

#[test]
fn the_old_operator_has_nothing_to_do_for_a_resource_that_was_taken_back() {
    let (case, apps) = fleet(&[SERVER, PASSWORD], ROLLING_BACK, 1);
    ship(&case, "2.0.1");
    let operator = case.start();
    apps[0].wait_condition(UP_TO_DATE, false, &["RolledBack"]);
    drop(operator);

    ship(&case, "1.0.0");
    let _operator = case.start();

    wait_all_at(&apps, "1.0.0");
    apps[0].wait_history(&["1 superseded", "2 superseded", "3 deployed"]);
}

#[test]
fn an_edit_that_is_taken_back_with_the_chart_is_not_called_ready_and_no_other_brings_the_bad_chart_back() {
    let (case, apps) = fleet(&[SERVER], ROLLING_BACK, 1);
    apps[0].set(json!({"greeting": "bye"}));
    ship(&case, "2.0.1");
    let operator = case.start();

    apps[0].wait_condition(UP_TO_DATE, false, &["RolledBack"]);
    apps[0].wait_condition("Ready", false, &["its change needs the new chart"]);
    drop(operator);

    case.watch_with("rollout: {onFailure: rollback}");
    let operator = case.start_ticking();
    apps[0].set(json!({"simulate": "hang"}));
    operator.wait_passes(10);
    assert_eq!(versions(&case), ["1.0.0"]);
    apps[0].annotate(ROLLOUT, "now");
    wait_all_at(&apps, "2.0.1");
}

#[test]
fn a_password_that_was_rotated_with_the_move_is_not_brought_back() {
    let (case, apps) = fleet(&[SERVER, PASSWORD], ROLLING_BACK, 1);
    let secret = case.object("Secret", "app-00");
    let password = secret.secret("password");
    apps[0].annotate("opwright.dev/rotate", "1");
    ship(&case, "2.0.1");

    let operator = case.start_ticking();

    apps[0].wait_condition(UP_TO_DATE, false, &["DeadlineExceeded"]);
    operator.wait_passes(10);
    assert_eq!(apps[0].history(), ["1 superseded", "2 deployed"]);
    assert_ne!(secret.secret("password"), password);
}

#[test]
fn a_migration_at_work_is_not_rolled_back_and_may_still_pass() {
    let (case, apps) = fleet(&[SERVER], ROLLING_BACK, 1);
    let migration = crate::steps::job("migrate").replace("{{ .Values.migrate }}", "hang");
    case.set_templates(&[SERVER, &migration]);
    let start_with = |deadline: &str| {
        let rules = "objects: [{match: {kind: Job}, run: onChange}]";
        case.watch_with(&format!("{rules}, rollout: {{deadline: {deadline}, onFailure: rollback}}"));
        case.start_ticking()
    };
    let operator = start_with("1h");
    case.object("Job", "web-migrate").wait_for("/status/ready", 1);
    drop(operator);

    let operator = start_with("1s");

    apps[0].wait_condition(UP_TO_DATE, false, &["DeadlineExceeded"]);
    operator.wait_passes(10);
    assert_eq!(apps[0].history(), ["1 superseded", "2 deployed"]);

    drop(operator);
    let _operator = start_with("1h");
    case.kubectl(&["annotate", "pods", "--selector", "app=migrate", "opwright.dev/simulate-"]);
    wait_all_at(&apps, "1.0.0");
    apps[0].wait_history(&["1 superseded", "2 deployed"]);
}

/// One member, and a claim that grows with the chart's major version.
fn database() -> String {
    let claim = r#"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: {{ .Release.Name }}}, spec: {storageClassName: {{ .Release.Namespace }}, accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ trunc 1 .Chart.Version }}Gi}}}}"#;
    format!(
        "{}\n---\n{claim}",
        SERVER.replace("Deployment", "StatefulSet").replace("  strategy: {type: Recreate}\n", "")
    )
}

#[test]
fn a_statefulset_leaves_a_crashing_pod_behind_and_a_grown_claim_keeps_its_size() {
    for (rollout, next) in [(ROLLING_BACK, None), ("deadline: 1s", Some("1.0.0")), ("deadline: 1s", Some("2.0.2"))] {
        let case = Case::new(&[&database()]);
        case.object("StorageClass", &case.namespace)
            .create(json!({"provisioner": "example.com/none", "allowVolumeExpansion": true}));
        case.watch_with(&format!("rollout: {{{rollout}}}"));
        let apps = install(&case, &case, 1);
        let (pod, claim) = (case.object("Pod", "app-00-0"), case.object("PersistentVolumeClaim", "app-00"));
        ship(&case, "2.0.1");
        case.watch_with(&format!("rollout: {{{}}}", rollout.replace("1s", "1h")));
        let operator = case.start();
        pod.wait_for("/spec/containers/0/image", "server:2.0.1");
        claim.patch_subresource("status", json!({"status": {"capacity": {"storage": "2Gi"}}}));
        drop(operator);

        next.inspect(|version| ship(&case, version));
        case.watch_with(&format!("rollout: {{{rollout}}}"));
        let _operator = case.start();

        pod.wait_for("/spec/containers/0/image", format!("server:{}", next.unwrap_or("1.0.0")));
        apps[0].wait_ready();
        assert_eq!(claim.at("/spec/resources/requests/storage"), "2Gi");
    }
}
