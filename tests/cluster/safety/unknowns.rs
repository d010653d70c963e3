//! Not knowing is not absence.

use serde_json::json;

use super::{Front, Site, for_both, when};
use crate::harness::{Case, Object, control_plane, use_outage_cluster, wait_until};
use crate::templates::{CLAIM, SETTINGS};

for_both!(a_render_waits_for_an_api_that_is_down, an_api_that_was_down_at_the_install_is_no_capability);

/// Gives the case's group to an extension server that does not exist.
fn take_down(case: &Case, group: &str) -> Object {
    let service = json!({"namespace": case.namespace, "name": "absent"});
    let spec =
        json!({"group": group, "version": "v1", "service": service, "groupPriorityMinimum": 100, "versionPriority": 1});
    let api = case.object("APIService", &format!("v1.{group}"));
    api.create(json!({"spec": spec}));
    api.wait_for("/status/conditions/0/status", "False");
    wait_until("the API to be listed", || control_plane().api().get("/apis").unwrap().to_string().contains(group));
    api
}

fn a_render_waits_for_an_api_that_is_down(front: Front) {
    use_outage_cluster();
    let tests = [
        r#"lookup "disks.GROUP/v1" "Disk" .Release.Namespace "fast""#,
        r#".Capabilities.APIVersions.Has "disks.GROUP/v1/Disk""#,
        r#".Capabilities.APIVersions.Has "disks.GROUP/v1""#,
    ];
    for test in tests {
        let site = Site::new(front, &[SETTINGS, &when(&format!("not ({test})"), CLAIM)]);
        let operator = site.start();
        let app = site.install(json!({}));
        drop(operator);
        let group = format!("disks.{}", site.case.group);
        let api = take_down(&site.case, &group);
        app.set(site.spec(json!({"greeting": "bye"})));

        let _operator = site.start();

        app.wait("to say what it waits for", |app| {
            app["status"]["conditions"].to_string().contains(&format!("{group}/v1, which"))
        });
        assert_eq!(app.history(), ["1 deployed"]);
        api.delete();
        site.wait_deployed(2);
    }
}

fn an_api_that_was_down_at_the_install_is_no_capability(front: Front) {
    use_outage_cluster();
    let site = Site::new(front, &[SETTINGS, &when(r#".Capabilities.APIVersions.Has "disks.GROUP/v1""#, CLAIM)]);
    let api = take_down(&site.case, &format!("disks.{}", site.case.group));
    let _operator = site.start();

    site.install(json!({}));
    site.upgrade(json!({"greeting": "bye"}));

    assert!(!site.case.object("PersistentVolumeClaim", "web-data").exists());
    api.delete();
}

#[test]
fn silent_watches_do_not_fail_a_healthy_install() {
    let site = Site::new(
        Front::HelmRelease,
        &[
            SETTINGS,
            &CLAIM.replace("spec:\n", "spec:\n  storageClassName: late\n  volumeName: {{ .Release.Namespace }}\n"),
        ],
    );
    let (case, app) = (&site.case, site.resource());
    let operator = site.start();
    let mut spec = site.spec(json!({}));
    (spec["timeout"], spec["install"]) = (json!("10s"), json!({"remediation": {"retries": 3}}));
    app.create(json!({"spec": spec}));
    let claim = case.object("PersistentVolumeClaim", "web-data");
    let uid = claim.wait_exists()["metadata"]["uid"].clone();

    operator.proxy.silence_watches();
    let volume = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "late",
        "hostPath": {"path": "/simulated/late"}, "claimRef": {"namespace": case.namespace, "name": claim.name, "uid": uid},
    });
    case.object("PersistentVolume", &case.namespace).create(json!({"spec": volume})).wait_for("/status/phase", "Bound");
    // Kubernetes looks at a waiting claim only every 15 s, unless it changes.
    claim.patch(json!({"metadata": {"labels": {"volume": "ready"}}}));

    app.wait_condition("Ready", true, &["InstallSucceeded"]);
    assert_eq!((claim.uid(), app.at("/status/installFailures")), (uid, json!(null)));
}
