//! Taking over from the Argo CD operator.

use serde_json::{Value as Json, json};

use super::{ARGOCD_CRD, install_crd, new_case, operator, wait_available};
use crate::harness::{Case, Resource, control_plane, wait_until};

#[test]
fn our_crd_replaces_one_whose_webhook_is_gone() {
    let case = Case::new(&[]);
    let ours = ARGOCD_CRD.replace("argoproj.io", &case.group);
    let mut theirs = opwright_yaml::to_json(&ours).unwrap();
    let service = json!({"namespace": case.namespace, "name": "gone"});
    let webhook = json!({"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]});
    theirs["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    install_crd(&theirs);
    let spec =
        json!({"argoCDAgent": {"principal": {"enabled": true}}, "server": {"env": [{"name": "A", "value": "b"}]}});
    case.resource_of(&format!("{}/v1beta1", case.group), "ArgoCD", "stored").create(json!({"spec": spec}));
    let older = format!("/apis/{}/v1alpha1/namespaces/{}/argocds/stored", case.group, case.namespace);
    assert!(control_plane().api().get(&older).is_err());

    case.write("ours.yaml", &ours);
    case.kubectl(&["apply", "--filename", "ours.yaml"]);

    assert_eq!(case.definition("ArgoCD").at("/spec/conversion"), json!({"strategy": "None"}));
    wait_until("both versions to be served", || control_plane().api().get(&older).is_ok_and(|it| it["spec"] == spec));
}

pub fn controlled_by(resource: &Resource) -> Json {
    let it = resource.read();
    let (name, uid) = (&it["metadata"]["name"], &it["metadata"]["uid"]);
    json!([{"apiVersion": it["apiVersion"], "kind": it["kind"], "name": name, "uid": uid, "controller": true}])
}

/// Creates an object as the predecessor does: under its field manager, with its labels.
pub fn leave(collection: &str, name: &str, owner: &Json, mut object: Json) -> Json {
    let labels = json!({"app.kubernetes.io/managed-by": "cd", "app.kubernetes.io/part-of": "argocd"});
    object["metadata"] = json!({"name": name, "labels": labels, "ownerReferences": owner});
    control_plane().api().create(&format!("{collection}?fieldManager=manager"), &object).unwrap()
}

#[test]
fn the_predecessors_objects_are_adopted_with_their_passwords() {
    let case = new_case();
    let (home, managed) = (&case.namespace, case.neighbour());
    let joined = json!({"metadata": {"labels": {"argocd.argoproj.io/managed-by": home}}});
    case.object("Namespace", &managed.namespace).patch(joined);
    let argocd = case.resource_of("argoproj.io/v1beta1", "ArgoCD", "cd");
    argocd.create(json!({"metadata": {"labels": {"case": home}, "finalizers": ["argoproj.io/finalizer"]}}));
    let owner = controlled_by(&argocd);
    let pair = json!({"tls.crt": "their certificate", "tls.key": "their key"});
    let secrets = [
        ("cd-cluster", json!({"admin.password": "their-password"})),
        ("cd-redis-initial-password", json!({"admin.password": "their-redis-password"})),
        ("argocd-secret", json!({"admin.password": "their-hash", "server.secretkey": "their-session-key"})),
        ("cd-ca", pair.clone()),
        ("cd-tls", pair),
    ];
    for (name, data) in &secrets {
        let kind = if data["tls.crt"].is_null() { "Opaque" } else { "kubernetes.io/tls" };
        leave(&format!("/api/v1/namespaces/{home}/secrets"), name, &owner, json!({"type": kind, "stringData": data}));
    }
    let config_maps = format!("/api/v1/namespaces/{home}/configmaps");
    leave(&config_maps, "argocd-ssh-known-hosts-cm", &owner, json!({"data": {"ssh_known_hosts": "their hosts"}}));
    leave(&config_maps, "argocd-rbac-cm", &owner, json!({"data": {"policy.default": "role:none"}}));
    let pods = json!({"app.kubernetes.io/name": "cd-server"});
    let container =
        json!({"name": "argocd-server", "image": "old", "env": [{"name": "REDIS_PASSWORD", "value": "old"}]});
    let template = json!({"metadata": {"labels": pods}, "spec": {"containers": [container]}});
    let deployment = json!({"spec": {"selector": {"matchLabels": pods}, "template": template}});
    let server = leave(&format!("/apis/apps/v1/namespaces/{home}/deployments"), "cd-server", &owner, deployment);
    let roles = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles", managed.namespace);
    leave(&roles, "cd-argocd-server", &json!([]), json!({}));

    let _operator = operator(&case).start();
    wait_available(&argocd);

    for (name, data) in &secrets {
        for (key, value) in data.as_object().unwrap() {
            assert_eq!(case.object("Secret", name).secret(key), *value, "{key} of {name}");
        }
    }
    assert_eq!(case.object("Secret", "cd-redis-initial-password").secret("auth"), "their-redis-password");
    assert_eq!(case.object("ConfigMap", "argocd-ssh-known-hosts-cm").at("/data/ssh_known_hosts"), "their hosts");
    assert_eq!(case.object("ConfigMap", "argocd-rbac-cm").at("/data/policy.default"), "role:none");
    let adopted = case.object("Deployment", "cd-server").read();
    assert_eq!(adopted["metadata"]["uid"], server["metadata"]["uid"]);
    assert!(!adopted["spec"].to_string().contains("REDIS_PASSWORD"), "{adopted}");

    argocd.uninstall();
    assert!(!managed.object("Role", "cd-argocd-server").exists());
}
