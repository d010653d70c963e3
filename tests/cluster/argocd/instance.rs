//! One instance in its own namespace.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{create, new_case, operator, wait_available, without_pods};
use crate::harness::{Operator, assert_mentions, text, wait_until};

/// Reads do not count: the chart is rendered again, with its lookups, whenever another test adds a kind.
#[track_caller]
pub fn wait_settled(operator: &Operator) {
    wait_until("ten passes without a write", || {
        let before = operator.proxy.writes().len();
        operator.wait_passes(10);
        operator.proxy.writes().len() == before
    });
}

#[test]
fn grafana_comes_and_goes_and_no_credential_changes() {
    let case = new_case();
    let first = operator(&case).start();
    let spec = json!({
        "grafana": {"enabled": true, "ingress": {"enabled": true}},
        "dex": {"openShiftOAuth": true},
        "server": {"route": {"enabled": true}, "service": {"type": ""}},
        "rbac": {"defaultPolicy": ""},
    });
    let argocd = create(&case, "v1alpha1", spec);
    let secret = |name| case.object("Secret", name);
    secret("argocd-secret").wait("to have Dex's token", |secret| secret["data"]["oidc.dex.clientSecret"].is_string());
    wait_available(&argocd);
    argocd.wait_condition("Notice", true, &["no Prometheus", "not OpenShift", "no Route", "AppProject"]);
    let grafana = ["Deployment", "Service", "Ingress"].map(|kind| case.object(kind, "cd-grafana"));
    assert!(grafana.iter().all(|object| object.exists()));
    assert_eq!(secret("cd-grafana").secret("admin.password"), secret("cd-cluster").secret("admin.password"));
    assert_eq!(secret("argocd-secret").secret("tls.crt"), secret("cd-tls").secret("tls.crt"));
    assert_eq!(case.object("ConfigMap", "argocd-rbac-cm").at("/data/policy.default"), "");
    let names = ["argocd-secret", "cd-ca", "cd-cluster", "cd-redis-initial-password", "cd-tls"];
    let credentials = || names.map(|name| secret(name).at("/data"));
    let (before, server) = (credentials(), case.object("Deployment", "cd-server"));

    argocd.upgrade(json!({"grafana": {"enabled": false}}));
    grafana.iter().for_each(|object| object.wait_gone());
    drop(first);
    let settling = operator(&case).ticking().start();
    wait_settled(&settling);
    drop(settling);
    operator(&case).ticking().start().assert_never_wrote();

    assert_eq!(credentials(), before);
    assert_eq!(server.at("/metadata/generation"), 1);
}

#[test]
fn a_renewed_token_reaches_dex() {
    let case = new_case();
    let _operator = operator(&case).start();
    let dex = json!({"openShiftOAuth": true, "enableSATokenRenewal": true});
    create(&case, "v1beta1", json!({"sso": {"provider": "dex", "dex": dex}}));
    let token = case.object("Secret", "cd-dex-server-token");
    let passed_on = || {
        let issued = token.wait("to be filled in", |secret| secret["data"]["token"].is_string());
        case.object("Secret", "argocd-secret").wait_for("/data/oidc.dex.clientSecret", issued["data"]["token"].clone());
        issued
    };
    let first = passed_on();
    assert_eq!(first["metadata"]["annotations"]["opwright.dev/renew-after-seconds"], "3600");

    // What the engine does after that hour.
    token.delete();
    token.wait_replaced(&first["metadata"]["uid"]);

    assert_ne!(passed_on()["data"]["token"], first["data"]["token"]);
}

#[test]
fn a_changed_secret_takes_effect_at_once() {
    let case = new_case();
    let _operator = operator(&case).start();
    let reference = json!({"webhookSecretRef": {"name": "hooks", "key": "github"}});
    let argocd =
        create(&case, "v1beta1", json!({"grafana": {"enabled": true}, "webhookSecrets": {"github": reference}}));
    wait_available(&argocd);
    argocd.wait_condition("Notice", true, &["webhook.github.secret", "hooks"]);
    let shared = case.object("Secret", "argocd-secret");
    assert_eq!(shared.secret("webhook.github.secret").len(), 40, "Argo CD would accept unsigned calls");
    shared.patch(json!({"stringData": {"accounts.ci.tokens": "[]"}}));

    let hooks = case.object("Secret", "hooks").create(json!({"stringData": {"github": "signing-key"}}));
    shared.wait_for("/data/webhook.github.secret", BASE64_STANDARD.encode("signing-key"));
    hooks.delete();

    case.object("Secret", "cd-cluster").patch(json!({"stringData": {"admin.password": "chosen-by-hand"}}));
    case.object("Secret", "cd-grafana").wait_for("/data/admin.password", BASE64_STANDARD.encode("chosen-by-hand"));
    case.object("Deployment", "cd-grafana").wait_for("/metadata/generation", 2);

    let certificate = json!({"stringData": {"tls.crt": "certificate", "tls.key": "private"}});
    case.object("Secret", "argocd-operator-redis-tls").create(certificate);
    for (name, flag) in [("cd-redis", "--tls-port"), ("cd-server", "--redis-use-tls")] {
        case.object("Deployment", name).wait("to use TLS", |workload| workload["spec"].to_string().contains(flag));
    }
    argocd.wait("to have a checksum", |argocd| argocd["status"]["redisTLSChecksum"].is_string());

    let kept = ["accounts.ci.tokens", "webhook.github.secret"].map(|key| shared.secret(key));
    assert_eq!(kept, ["[]", "signing-key"]);
}

#[test]
fn each_config_map_yields_to_edits_as_far_as_it_should() {
    let case = new_case();
    let operator = operator(&case).ticking().start();
    let spec = without_pods(json!({"rbac": {"scopes": "[email]"}, "notifications": {"enabled": true}}));
    let argocd = create(&case, "v1beta1", spec);
    wait_available(&argocd);
    let [settings, rbac, hosts, notifications] = ["cm", "rbac-cm", "ssh-known-hosts-cm", "notifications-cm"]
        .map(|name| case.object("ConfigMap", &format!("argocd-{name}")));
    assert_eq!(rbac.at("/data"), json!({"policy.csv": "", "policy.default": "role:readonly", "scopes": "[email]"}));

    hosts.patch(json!({"data": {"ssh_known_hosts": "ours"}}));
    rbac.patch(json!({"data": {"policy.csv": "g, team, role:admin", "scopes": "edited"}}));
    settings.patch(json!({"data": {"admin.enabled": "false", "foreign": "key"}}));
    case.resource_of("argoproj.io/v1alpha1", "NotificationsConfiguration", "default-notifications-configuration")
        .set(json!({"services": {"service.slack": "token: $slack"}, "triggers": {"trigger.on-created": null}}));

    rbac.wait_for("/data/scopes", "[email]");
    settings.wait_for("/data/admin.enabled", "true");
    settings.wait_for("/data/foreign", json!(null));
    notifications.wait_for("/data/service.slack", "token: $slack");
    wait_settled(&operator);
    assert_eq!(notifications.at("/data/trigger.on-created"), json!(null));
    assert_eq!(rbac.at("/data/policy.csv"), "g, team, role:admin");
    assert_eq!(hosts.at("/data/ssh_known_hosts"), "ours");
}

#[test]
fn status_tells_of_a_refused_spec_an_unready_component_and_a_field_without_effect() {
    let case = new_case();
    let _operator = operator(&case).start();
    let argocd = create(&case, "v1beta1", json!({"sso": {"provider": "keycloak"}}));
    argocd.wait_condition("Reconciled", false, &["ErrorOccurred", "keycloak"]);
    assert_eq!([argocd.at("/status/phase"), argocd.at("/status/sso")], ["Failed", "Failed"]);

    let unready = json!({"annotations": {"opwright.dev/simulate": "unready"}});
    argocd.set(json!({"sso": null, "repo": unready, "imageUpdater": {"enabled": true}}));
    argocd.wait_for("/status/server", "Running");
    argocd.wait_condition("Notice", true, &["spec.imageUpdater is not supported"]);
    assert_eq!([argocd.at("/status/phase"), argocd.at("/status/repo")], ["Pending", "Pending"]);

    argocd.set(json!({"repo": {"remote": "elsewhere:8081"}}));
    wait_available(&argocd);
    assert_eq!(argocd.condition("Reconciled")["message"], "");

    let second = case.resource_of("argoproj.io/v1beta1", "ArgoCD", "second");
    second.create(json!({"metadata": {"labels": {"case": case.namespace}}}));
    assert_mentions(text(&second.wait_condition("Reconciled", false, &[])["message"]), &["argocd-c"]);
}
