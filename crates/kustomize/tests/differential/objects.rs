//! Random objects. They draw on few names, so that they often refer to each other and collide.

use serde_json::{Value as Json, json};

use crate::dice::{Dice, joined};

pub const NAMES: [&str; 3] = ["a", "b", "default"];
pub const NAMESPACES: [&str; 3] = ["default", "one", "two"];
pub const IMAGES: [&str; 5] =
    ["app", "app:1", "example.com:5000/app:2", "example.com/db@sha256:abc", "db:1@sha256:abc"];
pub const KINDS: [(&str, &str); 17] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "CronJob"),
    ("v1", "Service"),
    ("v1", "Pod"),
    ("example.com/v1", "Widget"),
    ("apps/v1", "ReplicaSet"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "ServiceAccount"),
    ("v1", "Namespace"),
    ("rbac.authorization.k8s.io/v1", "Role"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    ("networking.k8s.io/v1", "Ingress"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
];

pub fn scalar(dice: &mut Dice) -> Json {
    dice.pick(&[
        json!("x"),
        json!("y z"),
        json!("1"),
        json!(2),
        json!(true),
        json!("yes"),
        json!(1.5),
        json!("a: b"),
        json!("l\nm\n"),
        json!("$(V)"),
        json!("$$-$(V)"),
    ])
}

pub fn pairs(dice: &mut Dice) -> Json {
    let mut value = || dice.pick(&["x", "y", "1", "true"]);
    let all = json!({"app": value(), "tier": value(), "example.com/team": value()});
    dice.some_of(50, all)
}

fn ports(dice: &mut Dice, key: &str) -> Json {
    dice.list(3, |dice| {
        let more = json!({"protocol": dice.pick(&["TCP", "UDP"]), "name": dice.pick(&NAMES)});
        joined(json!({key: dice.pick(&[53, 80])}), dice.some_of(65, more))
    })
}

fn container(dice: &mut Dice) -> Json {
    let more = json!({
        "image": dice.pick(&IMAGES),
        "args": dice.list(2, |dice| dice.pick(&["-v", "--to=$(V)"]).into()),
        "env": dice.list(3, |dice| json!({"name": dice.pick(&["A", "B", "C"]), "value": scalar(dice)})),
        "envFrom": [{dice.pick(&["configMapRef", "secretRef"]): {"name": dice.pick(&NAMES)}}],
        "ports": ports(dice, "containerPort"),
        "resources": {"limits": {"cpu": dice.pick(&[json!(1), json!("1"), json!("5m")])}},
    });
    joined(json!({"name": dice.pick(&NAMES)}), dice.some_of(55, more))
}

fn pod(dice: &mut Dice) -> Json {
    let volume = |dice: &mut Dice| {
        let name = dice.pick(&NAMES);
        joined(
            json!({"name": dice.pick(&NAMES)}),
            dice.pick(&[json!({"configMap": {"name": name}}), json!({"secret": {"secretName": name}})]),
        )
    };
    let more = json!({
        "initContainers": if dice.chance(25) { Json::Null } else { dice.list(1, container) },
        "serviceAccountName": dice.pick(&NAMES),
        "volumes": dice.list(2, volume),
        "tolerations": dice.list(2, |dice| json!({"key": dice.pick(&NAMES)})),
    });
    joined(json!({"containers": dice.list(2, container)}), dice.some_of(45, more))
}

fn workload(dice: &mut Dice) -> Json {
    let more = json!({"replicas": dice.pick(&[1, 1_000_000]), "selector": {"matchLabels": pairs(dice)}, "serviceName": dice.pick(&NAMES)});
    joined(json!({"template": {"metadata": {"labels": pairs(dice)}, "spec": pod(dice)}}), dice.some_of(60, more))
}

fn reference(dice: &mut Dice) -> Json {
    let namespace = json!({"namespace": dice.pick(&NAMESPACES)});
    joined(json!({"name": dice.pick(&NAMES)}), dice.some_of(60, namespace))
}

fn body(dice: &mut Dice, kind: &str) -> Json {
    let name = dice.pick(&NAMES);
    match kind {
        "Deployment" | "StatefulSet" | "ReplicaSet" | "Widget" => json!({"spec": workload(dice)}),
        "CronJob" => json!({"spec": {"jobTemplate": {"spec": workload(dice)}}}),
        "Pod" => json!({"spec": pod(dice)}),
        "Service" => json!({"spec": {"ports": ports(dice, "port"), "selector": pairs(dice)}}),
        "ConfigMap" | "Secret" => json!({"data": joined(pairs(dice), json!({"other": scalar(dice)}))}),
        "Role" => json!({"rules": [{"resourceNames": [name, dice.pick(&NAMES)]}]}),
        "RoleBinding" | "ClusterRoleBinding" => json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": dice.pick(&["Role", "ClusterRole"]), "name": name},
            "subjects": dice.list(3, |dice| joined(json!({"kind": dice.pick(&["ServiceAccount", "ServiceAccount", "User"])}), reference(dice))),
        }),
        "Ingress" => json!({"spec": {"defaultBackend": {"service": {"name": name}}, "tls": [{"secretName": name}]}}),
        "HorizontalPodAutoscaler" => json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": name}}}),
        "ValidatingWebhookConfiguration" => {
            json!({"webhooks": [{"name": name, "clientConfig": {"service": reference(dice)}}]})
        }
        _ => json!({}),
    }
}

pub fn object(dice: &mut Dice, (api_version, kind): (&str, &str), name: &str) -> Json {
    let more = json!({
        "labels": pairs(dice),
        "annotations": joined(pairs(dice), json!({"other": scalar(dice)})),
        "finalizers": dice.list(3, |dice| dice.pick(&NAMES).into()),
    });
    let metadata = joined(json!({"name": name}), dice.some_of(45, more));
    joined(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), body(dice, kind))
}

/// Block style or JSON, and nulls spelt or left empty: each changes what some patch does.
pub fn spelt(dice: &mut Dice, value: &Json) -> String {
    match dice.below(5) {
        0 => format!("{value}\n"),
        1 => opwright_yaml::from_json(value).replace(": null\n", ":\n"),
        _ => opwright_yaml::from_json(value),
    }
}
