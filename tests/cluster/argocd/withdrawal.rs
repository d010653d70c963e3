//! Access ends when its setting leaves the spec or its password is replaced. What people set by hand stays.

use serde_json::{Value as Json, json};

use super::instance::wait_settled;
use super::{create, new_case, operator, wait_available, without_pods};
use crate::harness::{Case, Object, Resource, text, wait_until};

const GRANT: &str = "g, contractors, role:admin";

fn lose_records(argocd: &Resource) {
    (1..=argocd.history().len()).for_each(|revision| argocd.record(revision.try_into().unwrap()).delete());
}

#[track_caller]
fn wait_password(shared: &Object, password: &str) {
    wait_until("Argo CD's password to follow", || {
        bcrypt::verify(password, &shared.secret("admin.password")).unwrap_or(false)
    });
}

fn set_password(case: &Case, password: &str) {
    case.object("Secret", "cd-cluster").patch(json!({"stringData": {"admin.password": password}}));
}

#[test]
fn a_policy_that_leaves_the_spec_ends_and_one_written_by_hand_stays() {
    for is_made_by_hand in [false, true] {
        let case = new_case();
        let rbac = case.object("ConfigMap", "argocd-rbac-cm");
        if is_made_by_hand {
            rbac.create(json!({"data": {"policy.csv": GRANT}}));
        }
        let first = operator(&case).start();
        let granted =
            json!({"policy": GRANT, "defaultPolicy": "role:admin", "scopes": "[email]", "policyMatcherMode": "regex"});
        let argocd = create(&case, "v1beta1", without_pods(json!({"rbac": granted})));
        wait_available(&argocd);
        rbac.patch(json!({"data": {"policy.team.csv": "by hand"}}));
        drop(first);
        lose_records(&argocd);

        argocd.set(json!({"rbac": null}));
        let operator = operator(&case).ticking().start();

        let defaults = json!({
            "policy.csv": "", "policy.default": "role:readonly", "scopes": "[groups]", "policy.team.csv": "by hand",
        });
        rbac.wait_for("/data", defaults);
        rbac.patch(json!({"data": {"policy.csv": "g, team, role:admin"}}));
        argocd.upgrade(json!({"rbac": {"scopes": "[name]"}}));
        wait_settled(&operator);
        assert_eq!(rbac.at("/data/policy.csv"), "g, team, role:admin");
    }
}

#[test]
fn a_grant_that_an_earlier_chart_left_in_force_ends() {
    for (writer, expected) in [("opwright", ""), ("kubectl", GRANT)] {
        let case = new_case();
        let first = operator(&case).start();
        let argocd = create(&case, "v1beta1", without_pods(json!({})));
        wait_available(&argocd);
        drop(first);
        let rbac = case.object("ConfigMap", "argocd-rbac-cm");
        let earlier =
            json!({"metadata": {"annotations": {"opwright.dev/generated-from": null}}, "data": {"policy.csv": GRANT}});
        let manager = format!("--field-manager={writer}");
        case.kubectl(&["patch", "configmap/argocd-rbac-cm", "--type=merge", &manager, "--patch", &earlier.to_string()]);
        lose_records(&argocd);

        wait_settled(&operator(&case).ticking().start());

        assert_eq!(rbac.at("/data/policy.csv"), expected, "written by {writer}");
    }
}

#[test]
fn a_replaced_password_ends_with_its_sessions_and_one_set_in_argo_cd_lasts_until_then() {
    let case = new_case();
    let first = operator(&case).start();
    let argocd = create(&case, "v1beta1", without_pods(json!({})));
    wait_available(&argocd);
    let shared = case.object("Secret", "argocd-secret");
    let session_key = shared.secret("server.secretkey");

    for password in ["second", "third", "second"] {
        let changed_at = || shared.secret("admin.passwordMtime").parse::<jiff::Timestamp>().unwrap().as_second();
        let before = changed_at();
        wait_until("the next second", || jiff::Timestamp::now().as_second() > before);
        let asked_at = jiff::Timestamp::now().as_second();
        set_password(&case, password);
        wait_password(&shared, password);
        assert!(changed_at() >= asked_at, "earlier sessions go on");
    }
    assert_eq!(shared.secret("server.secretkey"), session_key);

    let in_argo_cd = json!({"admin.password": "set-in-argo-cd", "server.secretkey": "a new session key"});
    shared.patch(json!({"stringData": in_argo_cd}));
    argocd.upgrade(json!({"helpChatText": "Ask us"}));
    drop(first);
    lose_records(&argocd);
    wait_settled(&operator(&case).ticking().start());
    assert_eq!(shared.secret("admin.password"), "set-in-argo-cd");

    set_password(&case, "while the operator is down");
    let _operator = operator(&case).start();
    wait_password(&shared, "while the operator is down");
}

#[test]
fn a_rotation_ends_the_passwords_and_leaves_the_keys_consistent() {
    let case = new_case();
    let operator = operator(&case).ticking().start();
    let argocd = create(&case, "v1beta1", without_pods(json!({})));
    wait_available(&argocd);
    let [cluster, shared, redis] =
        ["cd-cluster", "argocd-secret", "cd-redis-initial-password"].map(|name| case.object("Secret", name));
    let before = [cluster.secret("admin.password"), shared.secret("server.secretkey"), redis.secret("auth")];

    argocd.annotate("opwright.dev/rotate", "1");

    wait_until("a second revision", || argocd.history().len() > 1);
    wait_settled(&operator);
    let after = [cluster.secret("admin.password"), shared.secret("server.secretkey"), redis.secret("auth")];
    assert!(before.iter().zip(&after).all(|(old, new)| old != new), "{before:?} became {after:?}");
    wait_password(&shared, &after[0]);
    assert!(redis.secret("users.acl").contains(&after[2]));
}

#[test]
fn a_replaced_password_of_redis_reaches_every_key_and_restarts_its_users() {
    let case = new_case();
    let operator = operator(&case).ticking().start();
    let argocd = create(&case, "v1beta1", json!({"controller": {"enabled": false}, "repo": {"enabled": false}}));
    wait_available(&argocd);
    let secret = case.object("Secret", "cd-redis-initial-password");
    let rules = |password: &str| format!("user default on >{password} ~* &* +@all\n");

    for (generation, password, edit) in [
        (2, "second", json!({"auth": "second"})),
        (3, "third", json!({"admin.password": "third"})),
        (4, "fourth", json!({"auth": "fourth", "admin.password": "fourth", "users.acl": rules("fourth")})),
    ] {
        secret.patch(json!({"stringData": edit}));

        for name in ["cd-redis", "cd-server"] {
            case.object("Deployment", name).wait_for("/metadata/generation", generation);
        }
        wait_settled(&operator);
        let stored = ["auth", "admin.password", "users.acl"].map(|key| secret.secret(key));
        assert_eq!(stored, [password, password, &rules(password)]);
    }
}

#[test]
fn every_way_to_log_in_ends_when_it_leaves_the_spec() {
    let case = new_case();
    let _operator = operator(&case).start();
    case.object("Secret", "hooks").create(json!({"stringData": {"github": "signing-key"}}));
    let spec = json!({
        "sso": {"provider": "dex", "dex": {"openShiftOAuth": true}},
        "usersAnonymousEnabled": true,
        "webTerminalEnabled": true,
        "localUsers": [{"name": "leaver", "login": true}, {"name": "stayer"}],
        "extraConfig": {"accounts.extra": "login", "oidc.config": "issuer: elsewhere"},
        "webhookSecrets": {"github": {"webhookSecretRef": {"name": "hooks", "key": "github"}}},
    });
    let argocd = create(&case, "v1beta1", without_pods(spec));
    let shared = case.object("Secret", "argocd-secret");
    shared.wait("to have Dex's token", |secret| secret["data"]["oidc.dex.clientSecret"].is_string());
    shared.patch(json!({"stringData": {
        "accounts.leaver.password": "hash", "accounts.leaver.tokens": "[{}]", "accounts.extra.password": "hash",
        "accounts.stayer.tokens": "[{}]", "by.hand": "kept",
    }}));

    argocd.upgrade(json!({
        "sso": null, "usersAnonymousEnabled": null, "webTerminalEnabled": null, "extraConfig": null,
        "webhookSecrets": null, "localUsers": [{"name": "stayer"}], "disableAdmin": true,
    }));

    let remaining =
        "accounts.stayer.tokens admin.password admin.passwordMtime by.hand server.secretkey tls.crt tls.key";
    shared
        .wait("to hold only what stays", |secret| secret["data"].as_object().unwrap().keys().eq(remaining.split(' ')));
    let settings = case.object("ConfigMap", "argocd-cm").at("/data");
    for switch in ["users.anonymous.enabled", "exec.enabled", "admin.enabled"] {
        assert_eq!(settings[switch], "false", "{switch}");
    }
    for key in ["dex.config", "accounts.leaver", "accounts.leaver.enabled", "accounts.extra"] {
        assert_eq!(settings[key], Json::Null, "{key}");
    }
    assert_eq!(settings["oidc.config"], "");
    case.object("Secret", "cd-dex-server-token").wait_gone();
}

#[test]
fn a_git_host_that_leaves_the_spec_is_no_longer_trusted_and_the_users_own_stay() {
    let case = new_case();
    let operator = operator(&case).ticking().start();
    let spec = json!({
        "initialSSHKnownHosts": {"keys": "old.example.com  ssh-ed25519 AAAAold a comment\nkept.example.com ssh-ed25519 AAAAkept"},
        "tls": {"initialCerts": {"old.example.com": "old", "renewed.example.com": "first", "edited.example.com": "ours"}},
    });
    let argocd = create(&case, "v1beta1", without_pods(spec));
    wait_available(&argocd);
    let [hosts, certificates] =
        ["ssh-known-hosts", "tls-certs"].map(|name| case.object("ConfigMap", &format!("argocd-{name}-cm")));
    let rewritten = text(&hosts.at("/data/ssh_known_hosts")).replace("  ", " ").replace(" a comment", "");
    hosts.patch(json!({"data": {"ssh_known_hosts": format!("{rewritten}\nown.example.com ssh-ed25519 AAAAown\n")}}));
    certificates.patch(json!({"data": {"own.example.com": "own", "edited.example.com": "theirs"}}));

    let keys = "kept.example.com ssh-ed25519 AAAAkept\nnew.example.com ssh-ed25519 AAAAnew\n";
    argocd.upgrade(json!({
        "initialSSHKnownHosts": {"keys": keys, "excludedefaulthosts": true},
        "tls": {"initialCerts": {"old.example.com": null, "edited.example.com": null, "renewed.example.com": "second"}},
    }));

    wait_settled(&operator);
    let trusted = hosts.at("/data/ssh_known_hosts");
    let trusted: Vec<_> = text(&trusted).lines().map(|line| line.split('.').next().unwrap()).collect();
    assert_eq!(trusted, ["kept", "own", "new"]);
    let expected = json!({"own.example.com": "own", "edited.example.com": "theirs", "renewed.example.com": "second"});
    assert_eq!(certificates.at("/data"), expected);
    certificates.patch(json!({"data": {"renewed.example.com": null, "later.example.com": "later"}}));
    let edited = certificates.at("/data");
    argocd.upgrade(json!({"helpChatText": "Ask us"}));
    assert_eq!(certificates.at("/data"), edited);
}

#[test]
fn a_users_cluster_secret_never_lists_more_than_they_and_the_labels_ask() {
    let case = new_case();
    let home = &case.namespace;
    let theirs = case.object("Secret", "this-cluster").create(json!({
        "metadata": {"labels": {"argocd.argoproj.io/secret-type": "cluster"}},
        "stringData": {"server": "https://kubernetes.default.svc", "namespaces": "allowed,barred"},
    }));
    let first = operator(&case).ticking().start();
    wait_available(&create(&case, "v1beta1", without_pods(json!({}))));
    wait_settled(&first);
    assert_eq!(theirs.secret("namespaces"), format!("allowed,barred,{home}"));

    theirs.patch(json!({"stringData": {"namespaces": "allowed"}}));
    wait_settled(&first);
    assert_eq!(theirs.secret("namespaces"), format!("allowed,{home}"));

    drop(first);
    wait_settled(&operator(&case).env("ARGOCD_CLUSTER_CONFIG_NAMESPACES", home).ticking().start());
    assert_eq!(theirs.secret("namespaces"), "allowed");
}

#[test]
fn a_source_namespace_that_leaves_the_spec_loses_its_rights_and_its_label() {
    let case = new_case();
    let _operator = operator(&case).env("ARGOCD_CLUSTER_CONFIG_NAMESPACES", &case.namespace).start();
    let team = case.neighbour();
    let argocd = create(&case, "v1beta1", without_pods(json!({"sourceNamespaces": [team.namespace]})));
    let binding = team.object("RoleBinding", &format!("cd_{}", team.namespace));
    binding.wait_exists();

    argocd.upgrade(json!({"sourceNamespaces": null}));

    binding.wait_gone();
    let plain = json!({"kubernetes.io/metadata.name": team.namespace});
    team.object("Namespace", &team.namespace).wait_for("/metadata/labels", plain);
}
