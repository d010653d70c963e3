//! A field without effect may not make a new instance emptier or more open than was asked.

use serde_json::json;

use super::{create, new_case, operator, wait_available, without_pods};

#[test]
fn a_first_install_waits_while_it_would_lack_content_or_a_restriction() {
    let case = new_case();
    let _operator = operator(&case).start();
    let argocd = create(&case, "v1beta1", json!({"import": {"name": "backup"}}));
    let dex = json!({"provider": "dex", "dex": {"config": "connectors: []", "groups": ["staff"]}});
    for (spec, cause) in [
        (json!({"import": {"name": "backup"}}), "spec.import"),
        (json!({"initialRepositories": "- url: https://git.example.com"}), "spec.initialRepositories"),
        (json!({"repositoryCredentials": "- url: https://git.example.com"}), "spec.repositoryCredentials"),
        (json!({"configManagementPlugins": "- name: own"}), "spec.configManagementPlugins"),
        (json!({"resourceCustomizations": "Secret: {}"}), "spec.resourceCustomizations"),
        (json!({"sso": dex}), "Dex's groups"),
        (json!({"redis": {"autotls": "openshift"}}), "spec.redis.autotls"),
        (json!({"cmdParams": {"server.tls.minversion": "1.3"}}), "server.tls.minversion"),
    ] {
        let replacement = json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string();
        case.kubectl(&["patch", "argocd/cd", "--type=json", "--patch", &replacement]);

        argocd.wait_condition("Reconciled", false, &["not started", cause]);
        argocd.wait_condition("Ready", false, &[cause]);
        assert_eq!(argocd.at("/status/phase"), "Pending");
        for kind in ["Deployment", "StatefulSet", "Secret"] {
            assert!(case.list(kind, "").is_empty(), "{kind} with {cause}");
        }
    }

    let reference = json!({"configMapKeyRef": {"name": "argocd-cmd-params-cm", "key": "server.tls.minversion"}});
    argocd.set(json!({
        "server": {"env": [{"name": "ARGOCD_TLS_MIN_VERSION", "valueFrom": reference}]},
        "imageUpdater": {"enabled": true},
        "prometheus": {"size": 2},
    }));
    wait_available(&argocd);
    argocd.wait_condition("Notice", true, &["spec.imageUpdater", "spec.prometheus.size"]);
}

#[test]
fn an_instance_that_runs_goes_on_with_a_notice_even_without_its_record() {
    let case = new_case();
    let first = operator(&case).start();
    let argocd = create(&case, "v1beta1", without_pods(json!({"applicationSet": {}})));
    wait_available(&argocd);

    argocd.upgrade(json!({"initialRepositories": "- url: https://git.example.com"}));
    drop(first);
    case.kubectl(&["delete", "secrets", "--selector=owner=helm"]);
    argocd.set(json!({"helpChatText": "Ask us"}));
    let _operator = operator(&case).start();

    wait_available(&argocd);
    argocd.wait_condition("Notice", true, &["spec.initialRepositories is deprecated"]);
    assert_eq!(case.object("ConfigMap", "argocd-cm").at("/data/help.chatText"), "Ask us");
}
