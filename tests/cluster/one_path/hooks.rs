//! Hooks are updated and deleted as Helm 4 does it.

use serde_json::json;

use super::{installed, object, switch, table};
use crate::harness::manifests::definition;
use crate::site::{Front, Site, as_hook, for_both};
use crate::templates::{SETTINGS, held_hook, instant_hook};

table!(a_kept_hook_is_updated_in_place {
    under_hook_failed("pre", "hook-failed"),
    under_an_unknown_policy("pre", "never"),
    after_the_objects("post", "hook-failed"),
});
for_both!(
    a_hook_without_a_policy_is_made_anew,
    a_crd_hook_is_updated_and_never_deleted,
    a_claim_hook_is_updated_and_keeps_its_volume,
    a_failure_deletes_the_earlier_hooks_that_ask_for_it,
);

fn marks(stage: &str, policy: &str) -> String {
    format!("helm.sh/hook: '{stage}-install,{stage}-upgrade', helm.sh/hook-delete-policy: '{policy}'")
}

fn a_kept_hook_is_updated_in_place(front: Front, stage: &str, policy: &str) {
    let data = format!("data: {{ {} }}", switch("both: b25l, old: b25l", "both: dHdv, new: dHdv"));
    let hooks = ["ConfigMap", "Secret"].map(|kind| as_hook(&object("v1", kind, &data), &marks(stage, policy)));
    let (site, _operator) = installed(front, &[SETTINGS, &hooks[0], &hooks[1]]);
    let hooks = ["ConfigMap", "Secret"].map(|kind| site.case.object(kind, "it"));
    hooks.iter().for_each(|hook| hook.patch(json!({"data": {"theirs": "b25l"}})));
    let uids = hooks.each_ref().map(|hook| hook.uid());

    site.upgrade(json!({"next": true}));

    for (hook, uid) in hooks.iter().zip(uids) {
        assert_eq!((hook.at("/data"), hook.uid()), (json!({"both": "dHdv", "new": "dHdv", "theirs": "b25l"}), uid));
    }
    site.resource().uninstall();
    assert!(hooks.iter().all(|hook| hook.exists()));
}

fn a_hook_without_a_policy_is_made_anew(front: Front) {
    let (site, _operator) = installed(front, &[SETTINGS, &instant_hook("step", "pre-install,pre-upgrade", "")]);
    let hook = site.case.object("ConfigMap", "web-step");
    let uid = hook.uid();

    site.upgrade(json!({"greeting": "bye"}));

    assert_eq!(hook.at("/data/greeting"), "bye");
    assert_ne!(hook.uid(), uid);
}

fn a_crd_hook_is_updated_and_never_deleted(front: Front) {
    let annotations = format!("annotations: {{{}}}", marks("pre", "before-hook-creation,hook-succeeded"));
    let crd = |fields| definition("Thing", "GROUP", fields).replace("annotations: {}", &annotations);
    let hook = format!("{{{{ if .Values.next }}}}\n{}{{{{ else }}}}\n{}{{{{ end }}}}", crd(&["a", "b"]), crd(&["a"]));
    let (site, _operator) = installed(front, &[SETTINGS, &hook]);
    let crd = site.case.definition("Thing");
    let uid = crd.uid();

    site.upgrade(json!({"next": true}));

    let field = crd.at("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/b/type");
    assert_eq!((field, crd.uid()), (json!("string"), uid));
}

fn a_claim_hook_is_updated_and_keeps_its_volume(front: Front) {
    let spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }";
    let annotations = "helm.sh/hook: 'pre-install,pre-upgrade', greeting: {{ .Values.greeting }} ";
    let (site, _operator) =
        installed(front, &[SETTINGS, &as_hook(&object("v1", "PersistentVolumeClaim", spec), annotations)]);
    let claim = site.case.object("PersistentVolumeClaim", "it");
    let uid = claim.uid();

    site.upgrade(json!({"greeting": "bye"}));

    assert_eq!((claim.at("/metadata/annotations/greeting"), claim.uid()), (json!("bye"), uid));
}

/// Three hooks that succeed, one that the test ends, and one more.
fn chain(front: Front) -> Site {
    let marks = |weight, policy| format!("helm.sh/hook-weight: '{weight}', helm.sh/hook-delete-policy: {policy}");
    let templates = [
        instant_hook("if-succeeded", "pre-install", &marks(0, "hook-succeeded")),
        instant_hook("if-failed", "pre-install", &marks(0, "hook-failed")),
        instant_hook("plain", "pre-install", ""),
        held_hook("work", "pre-install", &marks(1, "hook-succeeded")),
        instant_hook("later", "pre-install", &marks(2, "hook-failed")),
        SETTINGS.to_owned(),
    ];
    Site::new(front, &templates.each_ref().map(String::as_str))
}

fn a_failure_deletes_the_earlier_hooks_that_ask_for_it(front: Front) {
    let site = chain(front);
    let (case, operator) = (&site.case, site.start());
    let app = site.create(json!({}));
    let (work, helper) = (case.object("Pod", "web-work"), case.object("ConfigMap", "web-if-succeeded"));
    work.wait_exists();
    assert!(helper.exists());

    work.enter_phase("Failed");

    app.wait_condition("Ready", false, &["web-work", "failed"]);
    helper.wait_gone();
    drop(operator);
    let exists = ["web-if-failed", "web-plain", "web-later"].map(|name| case.object("ConfigMap", name).exists());
    assert_eq!((exists, work.exists()), ([true, true, false], true));
}

#[test]
fn a_hook_that_is_tried_again_finds_the_earlier_hooks_in_place() {
    let site = chain(Front::Watch);
    let (case, _operator) = (&site.case, site.start());
    let app = site.create(json!({}));
    let (work, helper) = (case.object("Pod", "web-work"), case.object("ConfigMap", "web-if-succeeded"));
    let uid = work.wait_exists()["metadata"]["uid"].take();

    work.enter_phase("Failed");
    work.wait_replaced(&uid);

    assert!(helper.exists());
    work.enter_phase("Succeeded");
    app.wait_ready();
    assert!(!helper.exists() && !work.exists());
}

#[test]
fn a_helm_releases_timeout_deletes_the_earlier_hooks_that_ask_for_it() {
    let site = chain(Front::HelmRelease);
    let (app, _operator) = (site.resource(), site.start());
    let mut spec = site.spec(json!({}));
    spec["timeout"] = "2s".into();

    app.create(json!({"spec": spec}));

    app.wait_condition("Ready", false, &["web-work", "has not finished"]);
    site.case.object("ConfigMap", "web-if-succeeded").wait_gone();
    assert!(site.case.object("Pod", "web-work").exists());
}
