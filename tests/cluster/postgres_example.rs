//! `examples/postgres` with simulated pods. `tools/real-node-test` runs it with a real server.

use std::process::Command;

use serde_json::json;

use crate::harness::{Case, assert_mentions, wait_until};
use crate::steps::Started;

const API: &str = "postgres.examples.opwright.dev/v1alpha1";

#[test]
fn it_passes_the_check_and_keeps_its_data_through_a_rotation_a_new_chart_and_a_deletion() {
    let case = Case::new(&[]);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/postgres/.");
    assert!(Command::new("cp").args(["-R", example]).arg(case.folder()).status().unwrap().success());
    std::fs::remove_dir_all(case.folder().join("chart")).unwrap();
    case.opwright(&["check", "--strict"]).success();
    let [crds, samples] = ["config/crd/bases", "config/samples"].map(|it| case.folder().join(it).display().to_string());
    case.kubectl(&["apply", "--filename", &crds]);
    case.kubectl(&["wait", "--for=condition=Established", "--filename", &crds]);
    let operator = case.start();
    case.kubectl(&["apply", "--filename", &samples]);
    let all = [("Database", "shop"), ("Backup", "monday"), ("Restore", "back-to-monday")];
    let [database, backup, restore] = all.map(|(kind, name)| case.resource_of(API, kind, name));
    restore.wait_ready();
    let (secret, server) = (case.object("Secret", "shop"), case.object("StatefulSet", "shop"));
    let (password, pods) = (secret.secret("password"), server.at("/spec/template"));

    database.annotate("opwright.dev/rotate", "1");
    wait_until("new pods", || server.at("/spec/template") != pods);
    assert_ne!(secret.secret("password"), password);
    database.wait_history(&["1 superseded", "2 deployed"]);
    database.wait_ready();
    assert_eq!(Started::by(&operator).images().len(), 3);
    drop(operator);

    case.write("helm-charts/database/migrations/002.sql", "SELECT 1;");
    assert_mentions(&case.opwright(&["diff", "--all"]).stdout, &["Hooks or Jobs would run for 1", "shop-migrate"]);
    let operator = case.start();
    database.wait_for("/status/migration", json!("002"));
    assert_eq!(Started::by(&operator).images().len(), 1);

    [restore, backup, database].iter().for_each(|resource| resource.uninstall());
    for name in ["shop-data", "monday-backup"] {
        assert!(case.object("PersistentVolumeClaim", name).at("/metadata/deletionTimestamp").is_null(), "{name}");
    }
}
