//! A control plane that goes away, and one that comes back with older data.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{be_very_patient, control_plane, use_restarting_cluster, wait_until};
use crate::site::{Front, Site};
use crate::templates::{CLAIM, PASSWORD, SETTINGS};

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

#[test]
fn after_etcd_is_restored_edits_and_new_resources_are_served_and_no_data_is_lost() {
    let _turn = use_restarting_cluster();
    be_very_patient();
    let sites = [Front::Watch, Front::HelmRelease].map(|front| Site::new(front, &[SETTINGS, CLAIM, PASSWORD]));
    let [watch, flux] = &sites;
    let operators = [watch.case.operator().args(super::NO_PERIOD).direct().start(), flux.case.flux().direct().start()];
    let data = |site: &Site| {
        let claim = site.case.object("PersistentVolumeClaim", "web-data");
        (claim.uid(), site.case.object("Secret", "web-password").secret("password"))
    };
    let before = sites.each_ref().map(|site| {
        site.install(json!({"greeting": "in the snapshot"}));
        data(site)
    });
    let snapshot = watch.case.folder().join("snapshot");

    let take_snapshot = |data: &Path| {
        copy(data, &snapshot);
        for operator in &operators {
            wait_until("the outage to show", || operator.metric("opwright_broken_watches") > 0.0);
            operator.wait_log("a watch broke");
            assert_eq!(operator.probe("/healthz"), Some(200));
        }
    };
    control_plane().restart(take_snapshot).unwrap();
    // The versions that the operators have seen must be far ahead of those after the restore.
    let counter = watch.case.object("ConfigMap", "counter").create(json!({}));
    (0..500).for_each(|count| counter.patch(json!({"data": {"count": count.to_string()}})));
    sites.iter().for_each(|site| site.upgrade(json!({"greeting": "lost with the cluster"})));
    let restore = |data: &Path| {
        fs::remove_dir_all(data).unwrap();
        copy(&snapshot, data);
    };
    control_plane().restart(restore).unwrap();

    assert!(!counter.exists());
    for (site, before) in sites.iter().zip(before) {
        site.upgrade(json!({"greeting": "after the restore"}));
        let settings = site.case.object("ConfigMap", "web-settings");
        assert_eq!(settings.at("/data/greeting"), "after the restore");
        settings.patch(json!({"data": {"greeting": "by hand"}}));
        settings.wait_for("/data/greeting", "after the restore");
        assert_eq!(data(site), before);
        assert_eq!(site.latest_revision(), 2);
    }
    watch.case.install("new", json!({}));
    for operator in &operators {
        wait_until("every watch to run", || operator.metric("opwright_broken_watches") == 0.0);
    }
}
