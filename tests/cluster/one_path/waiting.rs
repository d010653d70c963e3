//! A rollout that only a person can move on is not awaited, as with Helm.

use serde_json::json;

use crate::site::{Front, Site, for_both};
use crate::templates::SERVER;

for_both!(a_paused_deployment_is_not_awaited, a_daemon_set_that_updates_on_delete_is_not_awaited);

fn a_paused_deployment_is_not_awaited(front: Front) {
    let site = Site::new(front, &[&SERVER.replacen("spec:\n", "spec:\n  paused: true\n", 1)]);
    let _operator = site.start();

    site.install(json!({}));
    site.upgrade(json!({"image": "example.com/server:2"}));

    assert!(site.case.list("Pod", "").is_empty());
}

fn a_daemon_set_that_updates_on_delete_is_not_awaited(front: Front) {
    let replicas = "replicas: {{ .Values.replicas | default 1 }}";
    let daemons = SERVER.replace("Deployment", "DaemonSet").replace(replicas, "updateStrategy: {type: OnDelete}");
    let site = Site::new(front, &[&daemons]);
    let _operator = site.start();
    site.install(json!({}));
    site.case.kubectl(&["wait", "daemonset/web-server", "--for=jsonpath={.status.numberReady}=1"]);

    site.upgrade(json!({"image": "example.com/server:2"}));

    assert_eq!(site.case.list("Pod", "")[0]["spec"]["containers"][0]["image"], "example.com/server:1");
}
