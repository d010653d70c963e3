//! A platform loses nothing to a deletion of its ClusterVersion, or to an inventory that cannot be read.

use serde_json::{Value as Json, json};

use crate::harness::manifests::{TOMBSTONE, deployment, job, marker, object};
use crate::harness::{Object, Operator, Platform};

const CLAIM: &str = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
const INVENTORY: &str = "cluster-version-inventory";

fn installed() -> (Platform, Operator) {
    let platform = Platform::new(json!({}));
    let claim = object("v1", "PersistentVolumeClaim", "data", "", CLAIM);
    let objects = [claim, marker("settings", ""), deployment("server", ""), job("restore", "")];
    platform.write("1.0.0", &[("10_web_1", &objects.concat())]);
    let operator = platform.operator("1.0.0").ticking().start();
    platform.wait_completed("1.0.0");
    platform.case.object("Job", "restore").wait_for("/status/succeeded", 1);
    (platform, operator)
}

/// The UID of each object, and whether it is being deleted.
fn lives(platform: &Platform) -> Vec<[Json; 2]> {
    let objects = [
        ("PersistentVolumeClaim", "data"),
        ("ConfigMap", "settings"),
        ("Deployment", "server"),
        ("Job", "restore"),
        ("Secret", INVENTORY),
    ];
    let life = |object: Object| [object.uid(), object.at("/metadata/deletionTimestamp")];
    objects.into_iter().map(|(kind, name)| life(platform.case.object(kind, name))).collect()
}

#[test]
fn deleting_the_cluster_version_removes_nothing_with_any_cascade() {
    let (platform, _operator) = installed();
    let before = lives(&platform);

    for cascade in ["background", "foreground", "orphan"] {
        platform.case.kubectl(&["delete", "clusterversion/version", &format!("--cascade={cascade}"), "--timeout=90s"]);
        platform.version.create(json!({"spec": {}}));

        platform.wait_completed("1.0.0");
        assert_eq!(platform.history(), ["1.0.0 Completed"]);
        assert_eq!(lives(&platform), before, "after --cascade={cascade}");
    }
}

#[test]
fn an_inventory_that_cannot_be_read_changes_nothing_until_it_can() {
    let (platform, first) = installed();
    drop(first);
    let before = lives(&platform);
    let inventory = platform.case.object("Secret", INVENTORY);
    let whole = inventory.at("/data");
    inventory.patch(json!({"stringData": {"content": "damaged"}}));
    platform.write("1.1.0", &[("10_web_1", &marker("new", ""))]);

    let operator = platform.operator("1.1.0").start();

    platform.wait("Failing", "True", &["cannot use the inventory"]);
    operator.wait_passes(1);
    assert_eq!(lives(&platform), before);
    assert!(!platform.case.object("ConfigMap", "new").exists());

    inventory.patch(json!({"data": whole}));
    platform.wait_completed("1.1.0");
    platform.case.object("ConfigMap", "settings").wait_gone();
    platform.wait("Notice", "True", &["/data is no longer shipped, but stays"]);
}

#[test]
fn a_finished_job_that_is_deleted_is_not_run_again_even_without_the_inventory() {
    let (platform, first) = installed();
    let restore = platform.case.object("Job", "restore");
    first.assert_stops_writing();

    restore.delete();
    first.assert_stops_writing();
    assert!(!restore.exists());

    drop(first);
    let inventory = platform.case.object("Secret", INVENTORY);
    inventory.delete();
    let second = platform.operator("1.0.0").ticking().start();
    inventory.wait_exists();
    second.assert_stops_writing();
    platform.wait_completed("1.0.0");
    assert!(!restore.exists());

    drop(second);
    platform.write("1.1.0", &[("10_web_1", &job("restore", ""))]);
    let _third = platform.operator("1.1.0").start();
    platform.wait_completed("1.1.0");
    assert_eq!(restore.at("/status/succeeded"), 1, "a release that changes the Job runs it");
}

#[test]
fn a_stateful_set_that_would_take_its_claims_along_stays_until_a_tombstone_names_it() {
    let platform = Platform::new(json!({}));
    let spec = "spec: {serviceName: db, selector: {matchLabels: {app: db}}, \
        persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, \
        template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: example.com/db}]}}}";
    let database = |annotations| object("apps/v1", "StatefulSet", "db", annotations, spec);
    platform.write("1.0.0", &[("10_db_1", &(database("") + &object("v1", "Secret", "plain", "", "")))]);
    platform.write("1.1.0", &[("10_db_1", &marker("new", ""))]);
    platform.write("1.2.0", &[("10_db_1", &(database(TOMBSTONE) + &marker("new", "")))]);
    let go_to = |version| {
        let operator = platform.operator(version).start();
        platform.wait_completed(version);
        operator
    };
    let stateful_set = platform.case.object("StatefulSet", "db");
    drop(go_to("1.0.0"));

    let operator = go_to("1.1.0");
    platform.case.object("Secret", "plain").wait_gone();
    platform.wait("Notice", "True", &["/db is no longer shipped, but stays", "only a tombstone"]);
    assert_eq!(stateful_set.at("/metadata/deletionTimestamp"), Json::Null);

    drop(operator);
    let _operator = go_to("1.2.0");
    stateful_set.wait_gone();
}
