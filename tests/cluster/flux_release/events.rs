//! What Flux's dashboards and notification-controller get.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};

use super::Site;
use crate::harness::servers::{Answer, Web};
use crate::harness::{assert_mentions, eventually, text, wait_until};
use crate::templates::{PASSWORD, SERVICE, SETTINGS};

/// Takes events as notification-controller does.
struct Receiver {
    web: Web,
    events: Arc<Mutex<Vec<Json>>>,
    is_down: Arc<AtomicBool>,
}

impl Receiver {
    fn start() -> Self {
        let receiver = Self { web: Web::start(), events: Arc::default(), is_down: Arc::default() };
        let (events, is_down) = (receiver.events.clone(), receiver.is_down.clone());
        receiver.web.meddle(move |asked| {
            if is_down.load(Ordering::SeqCst) {
                return Some(Answer::of(503, ""));
            }
            events.lock().unwrap().push(serde_json::from_slice(&asked.body).unwrap());
            Some(Answer::of(202, ""))
        });
        receiver
    }

    fn flag(&self) -> String {
        format!("--events-addr={}/", self.web.url)
    }

    fn of_kind(&self, kind: &str) -> Vec<Json> {
        self.events.lock().unwrap().iter().filter(|event| event["involvedObject"]["kind"] == kind).cloned().collect()
    }

    #[track_caller]
    fn wait(&self, kind: &str, reason: &str) -> Json {
        eventually(&format!("the event {reason} of a {kind}"), || {
            let events = self.of_kind(kind);
            events.iter().find(|event| event["reason"] == reason).cloned().ok_or(json!(events).to_string())
        })
    }
}

#[test]
fn events_are_posted_with_fluxs_metadata_and_no_secret() {
    let (site, receiver) = (Site::new(&[SETTINGS, SERVICE, PASSWORD]), Receiver::start());
    let _operator = site.case.flux().args(&[&receiver.flag()]).start();
    let release = site.install("web", json!({"values": {"password": "correct-horse"}}));
    let [revision, token] = ["revision", "token"].map(|key| format!("helm.toolkit.fluxcd.io/{key}"));

    let installed = receiver.wait("HelmRelease", "InstallSucceeded");
    let first_digest = release.at("/status/history/0/configDigest");
    assert_eq!(installed["metadata"], json!({&revision: "1.0.0", &token: first_digest}));
    let about = &installed["involvedObject"];
    assert_eq!(
        json!([
            about["apiVersion"],
            about["name"],
            about["uid"],
            installed["severity"],
            installed["reportingController"]
        ]),
        json!(["helm.toolkit.fluxcd.io/v2", "web", release.uid(), "info", "helm-controller"])
    );
    let recorded = eventually("the Kubernetes Event", || {
        let mut events = site.case.list("Event", "").into_iter();
        events.find(|event| event["reason"] == "InstallSucceeded").ok_or(String::new())
    });
    assert_eq!(recorded["metadata"]["annotations"], installed["metadata"]);
    assert_eq!(recorded["source"]["component"], "helm-controller");
    let pulled = receiver.wait("HelmChart", "ChartPullSucceeded");
    assert_eq!(pulled["metadata"]["source.toolkit.fluxcd.io/revision"], "1.0.0");

    release.annotate("event.toolkit.fluxcd.io/ticket", "OPS-7");
    site.publish("app", "1.1.0", &[SETTINGS, &SERVICE.replace("80", "70000"), PASSWORD], &[]);
    release.set(json!({"upgrade": {"remediation": {"remediateLastFailure": true}}}));
    site.refresh();
    let failed = receiver.wait("HelmRelease", "UpgradeFailed");
    assert_eq!(failed["severity"], "error");
    let ticket = "event.toolkit.fluxcd.io/ticket";
    assert_eq!(failed["metadata"], json!({&revision: "1.1.0", &token: first_digest, ticket: "OPS-7"}));
    assert_eq!(receiver.wait("HelmRelease", "RollbackSucceeded")["metadata"][&revision], "1.0.0");

    release.uninstall();
    assert_eq!(receiver.wait("HelmRelease", "UninstallSucceeded")["metadata"][&revision], "1.0.0");
    site.case.flux_object("v1", "HelmRepository", "repo").set(json!({"url": format!("{}/none", site.web.url)}));
    let unfetched = receiver.wait("HelmRepository", "Failed");
    assert_eq!(json!([unfetched["severity"], unfetched["metadata"]]), json!(["error", {}]));
    assert!(!json!(*receiver.events.lock().unwrap()).to_string().contains("correct-horse"));
}

#[test]
fn a_receiver_that_is_down_holds_up_no_release_and_gets_the_events_later() {
    let (site, receiver) = (Site::new(&[SETTINGS]), Receiver::start());
    receiver.is_down.store(true, Ordering::SeqCst);
    let operator = site.case.flux().args(&[&receiver.flag()]).start();
    let release = site.install("web", json!({}));
    release.upgrade(json!({"values": {"greeting": "bye"}}));
    operator.wait_log("cannot post events");

    receiver.is_down.store(false, Ordering::SeqCst);

    receiver.wait("HelmRelease", "UpgradeSucceeded");
    let events = receiver.of_kind("HelmRelease");
    let reasons = events.iter().map(|event| text(&event["reason"])).filter(|reason| reason.ends_with("Succeeded"));
    assert_eq!(Vec::from_iter(reasons), ["InstallSucceeded", "UpgradeSucceeded"]);
}

#[test]
fn metrics_and_logs_have_fluxs_names_and_a_stall_is_an_error() {
    let site = Site::new(&[SETTINGS, SERVICE]);
    let operator = site.case.flux().start();
    let release = site.install("web", json!({}));
    let passes = |controller: &str, result: &str| {
        operator.metric(&format!(r#"controller_runtime_reconcile_total{{controller="{controller}",result="{result}""#))
    };
    let timed = format!(
        r#"gotk_reconcile_duration_seconds_count{{kind="HelmRelease",name="web",namespace="{}"}}"#,
        site.case.namespace
    );
    wait_until("passes of each kind", || {
        ["helmrelease", "helmchart", "helmrepository"].iter().all(|controller| passes(controller, "success") > 0.0)
    });
    assert!(operator.metric(&timed) > 0.0);
    assert_mentions(&operator.metrics(), &[r#"controller="gitrepository",name="gitrepository""#]);
    assert_eq!(passes("helmrelease", "error"), 0.0);

    release.set(json!({"values": {"port": 70_000}}));
    release.wait_condition("Stalled", true, &["RetriesExceeded"]);
    wait_until("the stall to count as an error", || passes("helmrelease", "error") > 0.0);
    assert_mentions(&operator.log(), &[r#""controllerKind":"HelmRelease""#]);

    release.uninstall();
    wait_until("its series to end", || !operator.metrics().contains(&timed));
}
